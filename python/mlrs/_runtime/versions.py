"""The facts that a bug report needs."""

from __future__ import annotations

import platform
from importlib.metadata import version

from mlrs import _core
from mlrs._runtime.calls import runner


def show_versions() -> None:
    """Print what a bug report needs: versions, the instruction set and the number of threads."""
    facts = {
        "mlrs": _core.__version__,
        "simd": _core.simd_level(),
        "threads": runner()[0],
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in facts.items():
        print(f"{name:>12}: {value}")
