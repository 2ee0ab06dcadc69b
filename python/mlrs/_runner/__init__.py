"""Runs a program that was written for scikit-learn on mlrs, unchanged.

scikit-learn's classes and functions stay where they are, and are patched in place as their modules
are imported. So identity, `isinstance`, `clone` and earlier imports need no care. `estimators`
gives each fit to a twin of ours, `functions` does the like for functions, and `workers` carries the
runner into joblib's processes. Nothing here imports scikit-learn or a family before the first fit.
"""

from __future__ import annotations

from typing import Any

from mlrs._runner import installation, workers


def install() -> None:
    """Make scikit-learn's classes and functions run on mlrs, from now on.

    This holds for those that are already imported, and in joblib's workers. Whatever mlrs lacks or
    refuses still runs on scikit-learn. A second call does nothing.

    Examples
    --------
    >>> import mlrs
    >>> from sklearn.svm import SVC
    >>> mlrs.install()
    >>> SVC().fit([[0], [1]], ["no", "yes"]).predict([[0.9]]).tolist()
    ['yes']
    >>> mlrs.uninstall()
    """
    installation.install(workers.patch)


def uninstall() -> None:
    """Undo `mlrs.install`. The models that were fitted meanwhile go on working, on scikit-learn.

    Examples
    --------
    >>> import mlrs
    >>> from sklearn.svm import SVC
    >>> mlrs.install()
    >>> model = SVC().fit([[0], [1]], ["no", "yes"])
    >>> mlrs.uninstall()
    >>> model.predict([[0.9]]).tolist()
    ['yes']
    """
    installation.uninstall()


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext mlrs` calls."""
    install()


def unload_ipython_extension(shell: Any) -> None:
    """What `%unload_ext mlrs` calls."""
    uninstall()
