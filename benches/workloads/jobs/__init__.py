"""How each library does each job.

A job takes a library's name and the data. It imports and prepares what is not to be timed, and
returns the work, which starts from a new estimator every time.
"""
