"""How the promise suite runs the estimators of `mlrs.compose`."""

ENTRIES = []
