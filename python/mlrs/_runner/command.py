"""The command line, which follows Python's own: a script or `-m module`, and then its arguments."""

from __future__ import annotations

import builtins
import os
import pkgutil
import runpy
import sys
from argparse import REMAINDER, ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import CodeType, ModuleType
from typing import TypeVar

from mlrs._runner import install, report

Function = TypeVar("Function", bound=Callable[..., None])

#: These fill half a MiB and a little more. A chunk's size is a power of two, so half is left over.
_LARGE_FRAME_SLOTS = 2**16


def main() -> None:
    parser = ArgumentParser(
        prog="python -m mlrs",
        usage="%(prog)s [--report] (script | -m module) [argument ...]",
        description="Run a scikit-learn program unchanged, with mlrs doing the work that it can.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--report", action="store_true", help="print what ran on mlrs, and what did not and why"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("program", nargs=REMAINDER, help="the script or module, and its arguments")
    options = parser.parse_args()
    if not options.program:
        parser.error("give a script, or -m and a module")
    target = options.program[0]
    if not options.is_module and not Path(target).exists():
        parser.error(f"cannot open {target!r}: there is no such file")

    sys.argv[:] = options.program
    with _reporting() if options.report else nullcontext():
        install()
        try:
            _run(target, options.is_module)
        except Exception as error:
            _show(error)
            sys.exit(1)


def _with_room_for_frames(function: Function) -> Function:
    """Gives a function a frame so large that the frames of its calls fit in the rest of its chunk.

    CPython keeps frames in chunks of 16 KiB, and maps and unmaps one whenever a call crosses into
    it. How often depends on the depth at which a program starts. At ours, importing scikit-learn
    took 50,000 page faults in place of 35,000, and a tenth more time.
    """
    function.__code__ = function.__code__.replace(co_stacksize=_LARGE_FRAME_SLOTS)
    return function


@_with_room_for_frames
def _run(target: str, is_module: bool) -> None:
    # This module stays `__main__` to the end, as threads and exit handlers may pickle its classes.
    program = sys.modules["__main__"] = ModuleType("__main__")
    vars(program).update(__builtins__=builtins, __annotations__={})
    # Python itself calls this for `-m`. The public functions put the old `__main__` back.
    run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
    if is_module:
        run_as_main(target)
        return

    # As under Python, `__file__` is absolute, and so outlasts a change of directory.
    path = Path(target).absolute()
    # Python put the working directory first for `-m mlrs`, unless the path is to be safe.
    first = slice(0 if sys.flags.safe_path else 1)
    if pkgutil.get_importer(str(path)):
        # It is a folder or a zip file, with a `__main__.py`.
        sys.path[first] = [str(path)]
        run_as_main("__main__", alter_argv=False)
        return
    if not sys.flags.safe_path:
        sys.path[first] = [str(path.resolve().parent)]
    vars(program).update(__file__=str(path), __cached__=None)
    exec(_code_in(path), vars(program))


def _code_in(path: Path) -> CodeType:
    with path.open("rb") as file:
        compiled = pkgutil.read_code(file) if path.suffix == ".pyc" else None
        return compiled or compile(file.read(), str(path), "exec", dont_inherit=True)


def _show(error: Exception) -> None:
    """Prints an uncaught error as Python would, without the frames that started the program."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals is globals():
        trace = trace.tb_next
    sys.excepthook(type(error), error.with_traceback(trace), trace)


@contextmanager
def _reporting() -> Iterator[None]:
    """Prints the report on standard error when the program ends, however it does."""
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="mlrs-report-")
    report.open_in(folder)
    process = os.getpid()
    try:
        yield
    finally:
        # A child that the program forked may leave through here too.
        if os.getpid() == process:
            sys.stdout.flush()
            print(report.text(), file=sys.stderr)
            shutil.rmtree(folder)
