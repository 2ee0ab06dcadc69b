"""The command line, which follows Python's own: a script or `-m module`, and then its arguments."""

from __future__ import annotations

import os
import runpy
import sys
from argparse import REMAINDER, ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from mlrs._runner import install, report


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
        if options.is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            _run_script(Path(target))


def _run_script(path: Path) -> None:
    if not sys.flags.safe_path:
        # Python put the working directory here for `-m mlrs`. A script expects its own folder.
        sys.path[0] = str(path.resolve().parent)
    # As under Python, `__file__` is absolute, and so outlasts a change of directory.
    runpy.run_path(str(path.absolute()), run_name="__main__")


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
