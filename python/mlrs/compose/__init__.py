"""Applying different transformers to different columns."""

__all__: list[str] = []
