"""How one call into the core is to run: on how many threads, and with what progress bar."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import TYPE_CHECKING

from mlrs._runtime.threads import process_threads

if TYPE_CHECKING:
    from mlrs._core import Runner

_limit: ContextVar[int | None] = ContextVar("mlrs_thread_limit", default=None)


@contextmanager
def thread_limit(n: int) -> Iterator[None]:
    """Limit the threads that mlrs uses within a ``with`` block.

    The limit applies to the calls that the current Python thread makes. If there are other limits,
    such as an outer block, `n_jobs` or ``OMP_NUM_THREADS``, the lowest one holds. Results do not
    depend on the number of threads.

    Parameters
    ----------
    n : int
        The maximum number of threads, at least 1.

    Returns
    -------
    context : context manager
        It sets the limit on entry, and restores the previous one on exit.

    Examples
    --------
    >>> import mlrs
    >>> with mlrs.thread_limit(1):
    ...     model = mlrs.KMeans(2).fit([[0], [1], [9]])
    """
    if not isinstance(n, Integral) or n < 1:
        raise ValueError(f"The thread limit must be an int of at least 1. Got {n!r} instead.")
    token = _limit.set(min(int(n), _limit.get() or int(n)))
    try:
        yield
    finally:
        _limit.reset(token)


def _is_dask_task() -> bool:
    """Whether the caller is a Dask task. Dask runs one on each core, so each gets one thread."""
    get_worker = getattr(sys.modules.get("distributed"), "get_worker", None)
    try:
        return get_worker is not None and get_worker() is not None
    except ValueError:
        return False


def runner(n_jobs: int | None = None) -> Runner:
    """Settings for a call that shows no progress. `n_jobs=-1` is all cores, -2 all but one."""
    cores = process_threads()
    threads = 1 if _is_dask_task() else min(cores, _limit.get() or cores)
    if n_jobs is not None:
        asked = int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))
        threads = min(asked, threads)
    return {"threads": threads, "progress": None}


@contextmanager
def progress(title: str, verbose: int, n_jobs: int | None = None) -> Iterator[Runner]:
    """Settings for a fit, which draws a progress bar if `verbose`."""
    if not verbose:
        yield runner(n_jobs)
        return
    from tqdm.auto import tqdm

    with tqdm(desc=title, total=100, bar_format="{l_bar}{bar}| {elapsed}", miniters=0) as bar:

        def show(done: float) -> None:
            bar.update(int(100 * done) - bar.n)

        yield runner(n_jobs) | {"progress": show}
        show(1.0)
