"""The facts that a bug report needs."""

from __future__ import annotations

import platform
from importlib.metadata import version

from mlrs import _core
from mlrs._runtime.calls import runner


def show_versions() -> None:
    """Print the facts that a bug report needs.

    They are the versions of mlrs, Python, NumPy, SciPy and scikit-learn, the platform, the SIMD
    instruction set in use, and the number of threads that a call may use.
    """
    facts = {
        "mlrs": _core.__version__,
        "simd": _core.simd_level(),
        "threads": runner()["threads"],
        "python": platform.python_version(),
        "platform": platform.platform(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in facts.items():
        print(f"{name:>12}: {value}")
