"""Reporting a fit to scikit-learn's callbacks, which it has had since version 1.9.

A fit is a tree of tasks, and each callback is told when a task begins and ends. A fit that has no
callbacks builds no such tree. With an earlier scikit-learn, no estimator has `set_callbacks`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:
    CallbackSupportMixin = type("CallbackSupportMixin", (), {})

__all__ = ["CallbackSupportMixin", "Task", "fit_task", "has_callbacks"]

#: Where `set_callbacks` keeps them.
CALLBACKS = "_skl_callbacks"

#: From version 1.10, callbacks request metadata as other consumers do.
_ARE_ROUTED = hasattr(CallbackSupportMixin, "get_metadata_routing")


def has_callbacks(estimator: Any) -> bool:
    """Whether an estimator has callbacks: its own, or those of a meta-estimator that fits it."""
    return bool(getattr(estimator, CALLBACKS, None))


@dataclass(frozen=True)
class Task:
    """A fit, or one step of it, with all that its callbacks may ask for."""

    #: scikit-learn's `CallbackContext`.
    context: Any
    estimator: Any
    X: Any
    y: Any
    metadata_at_begin: Any
    metadata_at_end: Any

    def subtask(self, name: str) -> Task:
        return replace(self, context=self.context.subcontext(task_name=name))

    def begin(self, attributes: dict[str, Any] | None = None) -> None:
        """`attributes` are those that the estimator lacks to predict as of now, if it can."""
        self._call(self.context.call_on_fit_task_begin, self.metadata_at_begin, attributes)

    def end(self, attributes: dict[str, Any]) -> bool:
        """Returns whether a callback asks that this task be the last of its kind."""
        return bool(self._call(self.context.call_on_fit_task_end, self.metadata_at_end, attributes))

    def _call(self, hook: Any, metadata: Any, attributes: dict[str, Any] | None) -> Any:
        return hook(
            estimator=self.estimator,
            X=self.X,
            y=self.y,
            metadata=metadata,
            reconstruction_attributes=attributes,
        )


@contextmanager
def fit_task(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    params: dict[str, Any],
    *,
    method: str = "fit",
    max_subtasks: int = 0,
) -> Iterator[Task | None]:
    """The task of a whole fit, or None if there are no callbacks.

    `params` are the further arguments of the `method`.
    """
    if not has_callbacks(estimator):
        if params:
            # Nothing can have requested them, so this raises the error.
            _metadata(estimator, method, sample_weight, params)
        yield None
        return
    at_begin, at_end = _metadata(estimator, method, sample_weight, params)
    try:
        context = estimator._init_callback_context(max_subtasks=max_subtasks)
        task = Task(context, estimator, X, y, at_begin, at_end)
        task.begin()
        yield task
        task.end({})
    finally:
        # The decorator tears callbacks down once its method returns. It is not put on the fit
        # itself, whose warnings would then point at the decorator and not at the user's line.
        with_callbacks(lambda _: None)(estimator)


def _metadata(
    estimator: Any, method: str, sample_weight: Any, params: dict[str, Any]
) -> tuple[Any, Any]:
    """What callbacks are given when a task begins, and when it ends."""
    if sample_weight is None and not params:
        return None, None
    if _ARE_ROUTED and get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, method, sample_weight=sample_weight, **params)
        return routed.callback.on_fit_task_begin, routed.callback.on_fit_task_end
    if params:
        # scikit-learn's own error has one type or the other, according to its version.
        error = ValueError if _ARE_ROUTED else TypeError
        raise error(
            f"Passing extra keyword arguments to {type(estimator).__name__}.{method} is only "
            "supported if enable_metadata_routing=True, from scikit-learn 1.10 on. It got an "
            f"unexpected keyword argument {min(params)!r}."
        )
    metadata = {"sample_weight": sample_weight}
    return metadata, metadata
