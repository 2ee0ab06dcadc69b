"""Installs a wheel or an sdist in a new virtual environment outside the checkout, and tests it.

    python scripts/check_dist.py dist/*.whl [--examples-only] [--require "scikit-learn==1.6.*"]

The package's source is not copied, so the tests can only import what was installed.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# Run before the test dependencies are there, to catch one that the package needs by mistake.
BARE = """
from importlib.resources import files
import mlrs
from mlrs import *

for name in "py.typed", "_core/__init__.pyi":
    assert (files(mlrs) / name).is_file(), f"{name} was not installed"
assert mlrs.SVC().fit([[0], [1]], ["no", "yes"]).predict([[0.9]]) == ["yes"]
mlrs.show_versions()
"""


def check(package: Path, requirements: list[str], examples_only: bool, folder: Path) -> None:
    venv.create(folder / "venv", with_pip=True)
    python = folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "python"
    work = folder / "work"
    for name in "tests", "docs", "examples", "benches":
        shutil.copytree(ROOT / name, work / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "README.md", "pyproject.toml":
        shutil.copy(ROOT / name, work)

    def run(*arguments: str | Path) -> None:
        if status := subprocess.run([python, *arguments], cwd=work).returncode:
            raise SystemExit(status)

    install = "-m", "pip", "install", "--quiet"
    run(*install, "pip>=25.1")  # For dependency groups.
    run(*install, package, *requirements)
    run("-c", BARE)
    run(*install, "--group", "dev", *requirements)
    tests = [] if examples_only else ["--numprocesses", "2", "tests"]
    run("-m", "pytest", "--quiet", *tests, "docs", "README.md")
    run("-m", "pytest", "--quiet", "--pyargs", "mlrs")
    print(f"{package.name} passed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("package", type=Path, help="a wheel or an sdist")
    parser.add_argument("--require", action="append", default=[], help="a requirement to add")
    parser.add_argument(
        "--examples-only", action="store_true", help="run only the examples in docs and docstrings"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mlrs-dist-") as folder:
        check(options.package.resolve(), options.require, options.examples_only, Path(folder))


if __name__ == "__main__":
    main()
