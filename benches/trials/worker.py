"""A warm process for each library, which runs only in its own turn and within a time limit.

Between its turns a process is stopped by a signal, since the threads of OpenMP and BLAS spin for a
while after their work, and would slow the next library.
"""

from __future__ import annotations

import os
import signal
import warnings
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self

from joblib import parallel_config
from threadpoolctl import threadpool_limits

from trials.catalogue import CATALOGUE
from trials.steps import best_time, best_time_of_peer, call, steps
from trials.trial import Recipe, public_module


class Job(NamedTuple):
    recipe: Recipe
    X: Any
    y: Any
    methods: tuple[str, ...]
    queries: int | None
    #: How long a step is repeated for.
    seconds: float


@dataclass
class Timings:
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    #: The step that met the time limit. Its time is that limit, and no later step ran.
    overrun: str | None = None


def run(job: Job, library: str, threads: int | None, parent: Connection) -> None:
    """Sends the name of each step before it starts, and then its time or its error."""
    try:
        estimator = job.recipe.make(library)
    except (ImportError, AttributeError):
        return  # The library does not have this estimator.
    for step, method, rows in steps(estimator, job.methods, job.queries):
        parent.send(step)
        try:
            work = call(estimator, method, job.X, job.y, rows)
            if library == "mlrs":
                parent.send(best_time(work, job.seconds))
            else:
                parent.send(best_time_of_peer(estimator, work, job.seconds, threads or -1))
        except Exception as error:
            parent.send(f"{type(error).__name__}: {error}".splitlines()[0])
            if step == "fit":
                return


def serve(library: str, threads: int | None, parent: Connection) -> None:
    warnings.simplefilter("ignore")
    import_module(library)  # Its threads can be limited only once it is loaded.
    # joblib's other processes would start cold, and could not be stopped with this one.
    with threadpool_limits(threads), parallel_config("threading"):
        while True:
            parent.send(None)
            run(parent.recv(), library, threads, parent)


class Worker:
    def __init__(self, library: str, threads: int | None, limit: float) -> None:
        self.library = library
        self.threads = threads
        self.limit = limit

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self._end()

    def _start(self) -> None:
        # A fork of a process that has made the slow imports replaces a killed one at once.
        context = get_context("forkserver")
        modules = sorted({f"sklearn{public_module(name)}" for name in CATALOGUE})
        context.set_forkserver_preload([*modules, "pandas"])
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(self.library, self.threads, theirs))
        self.process.start()
        theirs.close()
        self.connection.recv()  # It has made its imports.
        self._pause()

    def _pause(self) -> None:
        os.kill(self.process.pid, signal.SIGSTOP)

    def _end(self) -> None:
        self.process.kill()
        self.process.join()

    def measure(self, job: Job) -> Timings:
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send(job)
        timings = Timings()
        while step := self.connection.recv():
            try:
                if not self.connection.poll(self.limit):
                    timings.seconds[step] = self.limit
                    timings.overrun = step
                    break
                outcome = self.connection.recv()
            except EOFError:
                timings.errors[step] = "the process died"
                break
            (timings.errors if isinstance(outcome, str) else timings.seconds)[step] = outcome
        if step:
            self._end()
            self._start()
        else:
            self._pause()
        return timings
