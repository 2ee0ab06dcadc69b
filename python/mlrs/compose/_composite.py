"""The side of a `ColumnTransformer` that is about its parameters: an estimator with named parts."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from mlrs._estimator import Estimator
from mlrs.compose._parts import Passthrough

#: A name, a transformer, and the selection of its columns.
Part: TypeAlias = tuple[str, Any, Any]


def is_transformer(part: Any) -> bool:
    """Whether something may be a part."""
    if isinstance(part, str):
        return part in ("drop", "passthrough")
    return hasattr(part, "transform") and (hasattr(part, "fit") or hasattr(part, "fit_transform"))


def _takes_sparse(parts: Iterable[Any]) -> bool:
    """Whether all the parts do.

    A `Pipeline` asks for our tags twice in each prediction, and the tags of an inner one take as
    long as transforming a row. So its steps are asked directly, from the last, which is the most
    likely to refuse.
    """
    for part in parts:
        if type(part) is Pipeline:
            if not _takes_sparse(step for _, step in reversed(part.steps)):
                return False
        elif not (part is None or isinstance(part, str) or get_tags(part).input_tags.sparse):
            return False
    return True


class Composite(TransformerMixin, Estimator):
    """A transformer whose `transformers` and `remainder` can be reached by their names."""

    transformers: Sequence[Part]

    def _named_parts(self) -> list[tuple[str, Any]]:
        """Each part with its name, or nothing if the parameter is malformed, as `fit` will say."""
        with suppress(TypeError, ValueError):
            return [(name, part) for name, part, _ in self.transformers]
        return []

    def _estimators(self) -> list[tuple[str, Any]]:
        """The parts and the remainder, but for those that are strings."""
        parts = [*self._named_parts(), ("remainder", self.remainder)]
        return [(name, part) for name, part in parts if not isinstance(part, str)]

    def _check_parts(self) -> None:
        if len(parts := self._named_parts()) != len(self.transformers):
            raise ValueError("Each of the transformers must be a (name, transformer, columns).")
        names = [name for name, _ in parts]
        if len(set(names)) != len(names):
            raise ValueError(f"Names provided are not unique: {names!r}")
        if taken := sorted(self._rules.keys() & names):
            raise ValueError(f"Estimator names conflict with constructor arguments: {taken!r}")
        if nested := [name for name in names if "__" in name]:
            raise ValueError(f"Estimator names must not contain __: got {nested!r}")
        for name, part in [*parts, ("remainder", self.remainder)]:
            if isinstance(part, type):
                raise TypeError(
                    f"Expected an estimator instance ({part.__name__}()), got estimator class "
                    f"instead ({part.__name__})."
                )
            if not is_transformer(part):
                raise TypeError(
                    "All estimators should implement fit and transform, or be 'drop' or "
                    f"'passthrough'. {name!r} is {part!r}."
                )

    def _routed(self, method: str, params: dict[str, Any]) -> Any:
        """For each part's name, the `params` that each of its methods has asked for."""
        if not params:
            return {}
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"Passing extra keyword arguments to {type(self).__name__}.{method} is only "
                f"supported if enable_metadata_routing=True. Got {sorted(params)}."
            )
        return process_routing(self, method, **params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A part need not have tags.
        with suppress(AttributeError, TypeError, ValueError):
            tags.input_tags.sparse = _takes_sparse(part for _, part, _ in self.transformers)
        return tags

    def _sk_visual_block_(self) -> SimpleNamespace:
        """The parts side by side, for a notebook. scikit-learn draws a plain box if this fails."""
        parts = getattr(self, "transformers_", None)
        if parts is None:
            parts = [*self.transformers, ("remainder", self.remainder, [])]
        shown = [part for part in parts if part[:2] != ("remainder", "drop")]
        names, estimators, keys = zip(*shown, strict=True)
        if names[-1] == "remainder" and hasattr(self, "feature_names_in_"):
            rest = np.asarray(keys[-1])
            if rest.dtype.kind in "ib":
                keys = (*keys[:-1], self.feature_names_in_[rest].tolist())
        estimators = tuple("passthrough" if type(e) is Passthrough else e for e in estimators)
        return SimpleNamespace(
            kind="parallel",
            estimators=estimators,
            names=names,
            name_details=keys,
            dash_wrapped=True,
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include each part under its name, and its parameters as ``name__parameter``.

        Returns
        -------
        params : dict
            The value of each parameter.
        """
        params: dict[str, Any] = super().get_params(deep=deep)
        for name, part in self._named_parts() if deep else ():
            params[name] = part
            if hasattr(part, "get_params") and not isinstance(part, type):
                params |= {f"{name}__{key}": value for key, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace parts, or set the parameters of parts.

        Parameters
        ----------
        **params : dict
            New values, under the keys that `get_params` gives.

        Returns
        -------
        self : estimator
            This transformer.
        """
        self.transformers = params.pop("transformers", self.transformers)
        if any(name in params for name, _ in self._named_parts()):
            self.transformers = [
                (name, params.pop(name, part), columns) for name, part, columns in self.transformers
            ]
        super().set_params(**params)
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of the output, for this transformer and for all its parts.

        Parameters
        ----------
        transform : str, default=None
            "default", "pandas" or "polars". None changes nothing.

        Returns
        -------
        self : estimator
            This transformer.
        """
        super().set_output(transform=transform)
        fitted = [(name, part) for name, part, _ in getattr(self, "transformers_", ())]
        for _, part in self._estimators() + fitted if transform is not None else ():
            if isinstance(part, str):
                continue
            if not hasattr(part, "set_output"):
                raise ValueError(f"Unable to configure output for {part}: it has no set_output.")
            part.set_output(transform=transform)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Say which methods of the parts are given metadata, such as sample weights.

        Returns
        -------
        routing : MetadataRouter
            The routes from each method to those of the parts.
        """
        router = MetadataRouter(owner=self)
        for name, part in self._estimators():
            mapping = MethodMapping().add(caller="transform", callee="transform")
            callees = ["fit_transform"] if hasattr(part, "fit_transform") else ["fit", "transform"]
            for callee in callees:
                mapping.add(caller="fit", callee=callee).add(caller="fit_transform", callee=callee)
            router.add(method_mapping=mapping, **{name: part})
        return router
