"""What `compare.py` times, on which data, and how it reports."""
