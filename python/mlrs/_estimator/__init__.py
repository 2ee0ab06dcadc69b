"""What an estimator is made of, whatever its family.

| module | its job |
| --- | --- |
| `base` | the base class, and the guard around a fit |
| `state` | how a class declares what it saves |
| `saving` | taking a model apart by that declaration, and rebuilding it, for files and pickles |
| `partitioned` | how a class offers the steps of its fit to `mlrs.dask` |
"""

from mlrs._estimator.base import Estimator, fitting

__all__ = ["Estimator", "fitting"]
