"""Threads and progress. `import mlrs` imports this package, so it must not import scikit-learn."""

from mlrs._runtime.calls import progress, runner, thread_limit
from mlrs._runtime.versions import show_versions

__all__ = ["progress", "runner", "show_versions", "thread_limit"]
