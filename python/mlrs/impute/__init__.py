"""Filling in missing values."""

__all__: list[str] = []
