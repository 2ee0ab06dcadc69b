"""Estimators on synthetic data: what `shapes.py`, `cliffs.py` and `growth.py` share."""
