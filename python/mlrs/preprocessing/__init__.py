"""Scaling numbers, and encoding categories as numbers."""

__all__: list[str] = []
