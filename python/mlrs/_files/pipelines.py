"""scikit-learn's `Pipeline` in a model file, and the paths by which errors name nested steps.

A pipeline learns nothing itself: its fitted steps are one of its parameters. So it is saved as a
model with no state, and is rebuilt by its public constructor in any version of scikit-learn.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sklearn.pipeline import Pipeline

from mlrs._estimator.saving import Persistent, Saved, check_names

_PARAMS = ("steps", "transform_input", "verbose")


def is_pipeline(model: Any) -> bool:
    """Whether it is a plain `Pipeline`. A subclass may predict differently."""
    return type(model) is Pipeline


def describe(pipeline: Pipeline, location: str) -> Saved:
    if pipeline.memory is not None:
        # A later fit would unpickle whatever is in a folder that the file chose.
        raise TypeError(
            f"mlrs.save cannot hold the memory of {location}, which is a cache of pickles. "
            "Set it to None first, which changes no prediction."
        )
    params = pipeline.get_params(deep=False)
    attributes = {name: value for name, value in vars(pipeline).items() if name not in params}
    return Saved({name: params[name] for name in _PARAMS}, {}, attributes)


def rebuild(saved: Saved) -> Pipeline:
    check(saved)
    pipeline = Pipeline(**saved.params)
    vars(pipeline).update(saved.attributes)
    return pipeline


def check(saved: Saved) -> None:
    """Raises `ValueError` unless this describes a pipeline of named steps."""
    if saved.state or saved.params.keys() != set(_PARAMS):
        raise ValueError(f"a Pipeline has no state, and the parameters {', '.join(_PARAMS)}.")
    check_names(Pipeline, saved.attributes)
    for entry in saved.params["steps"]:
        match entry:
            case [str(), None | Persistent() | Pipeline() | str("passthrough")]:
                pass
            case _:
                raise ValueError(f"{entry!r} is not a name and a step of a Pipeline.")


def step_paths(model: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each step at any depth, after its path as `set_params` spells it, such as "table__scale"."""
    for name, step in _steps(model):
        if not isinstance(step, str | None):
            yield f"{prefix}{name}", step
            yield from step_paths(step, f"{prefix}{name}__")


def _steps(model: Any) -> list[tuple[Any, Any]]:
    """The named steps of a pipeline or of our column transformer, as given and as fitted."""
    if is_pipeline(model):
        entries = list(model.steps)
    elif isinstance(model, Persistent) and hasattr(model, "transformers"):
        fitted = getattr(model, "transformers_", ())
        entries = [*model.transformers, ("remainder", vars(model)["remainder"]), *fitted]
    else:
        return []
    return [(e[0], e[1]) for e in entries if isinstance(e, list | tuple) and len(e) > 1]
