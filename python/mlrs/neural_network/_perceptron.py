"""What the classifier and the regressor share: their parameters, and their training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.state import (
    Declaration,
    Derived,
    Field,
    Sizes,
)
from mlrs._input import Array, Table
from mlrs.neural_network import _layers
from mlrs.neural_network._optimizer import SAVED_OPTIMIZER

_AUTO_BATCH = 200
_SHARE = rules.real(0, 1, "[)")


def is_stochastic(model: Perceptron) -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit is only available for stochastic optimizers, not lbfgs.")
    return True


def read_targets(model: Perceptron, y: Any, n_rows: int, dtype: Any) -> Array:
    """y as a vector, unless it has several columns."""
    y = y.toarray() if sparse.issparse(y) else y
    found = _input.targets(model, y, n_rows, dtype=dtype, multi_output=True)
    return column_or_1d(found, warn=True) if found.shape[1:] == (1,) else found


class Perceptron(Estimator):
    """A network in `coefs_` and `intercepts_`, and in `_state` the rest of what training needs."""

    coefs_: list[Array]
    intercepts_: list[Array]

    _rules: ClassVar = {
        "hidden_layer_sizes": _layers.SIZES,
        "activation": rules.one_of("identity", "logistic", "tanh", "relu"),
        "solver": rules.one_of("lbfgs", "sgd", "adam"),
        "alpha": rules.NON_NEGATIVE,
        "batch_size": rules.one_of("auto") | rules.integer(1),
        "learning_rate": rules.one_of("constant", "invscaling", "adaptive"),
        "learning_rate_init": rules.POSITIVE,
        "power_t": rules.NON_NEGATIVE,
        "max_iter": rules.integer(1),
        "shuffle": rules.BOOL,
        "random_state": rules.RANDOM_STATE,
        "tol": rules.NON_NEGATIVE,
        "verbose": rules.VERBOSE,
        "warm_start": rules.BOOL,
        "momentum": rules.real(0, 1, "[]"),
        "nesterovs_momentum": rules.BOOL,
        "early_stopping": rules.BOOL,
        "validation_fraction": _SHARE,
        "beta_1": _SHARE,
        "beta_2": _SHARE,
        "epsilon": rules.POSITIVE,
        "n_iter_no_change": rules.integer(1) | rules.Rule(lambda v: v == np.inf, "inf"),
        "max_fun": rules.integer(1),
        "dropout": _SHARE,
        "init": rules.instance(Mapping, "a dict") | rules.NONE,
    }
    _saved: ClassVar[Declaration] = (
        Field("coefs"),
        Field("intercepts"),
        Field("n_outputs"),
        Field("out_activation"),
        Field("is_float32", source="_single"),
        SAVED_OPTIMIZER,
        Field("n_iter"),
        Field("loss_curve"),
        Field("best_loss"),
        Field("validation_scores"),
        Field("best_validation_score"),
        Derived("n_layers_", lambda model: len(model.coefs_) + 1),
        Derived("t_", lambda model: model._state["rows"]),
        Derived("loss_", lambda model: model.loss_curve_[-1]),
    )

    def _targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """y as the core takes it. If `reset`, sets `n_outputs_` and `out_activation_`."""
        raise NotImplementedError

    def _loss_weights(self, y: Array, weights: Array | None) -> Array | None:
        return weights

    def _fit(self, X: Table, y: Any, sample_weight: Any, own: tuple[Any, Any, Any]) -> Self:
        """`own` is the user's validation rows, targets and weights."""
        X_val, y_val, _ = own
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be passed together.")
        if self.solver == "lbfgs" and (self.dropout or X_val is not None):
            raise ValueError("dropout and X_val need epochs: use solver='adam' or 'sgd'.")
        reset = not (self.warm_start and "coefs_" in self.__dict__)
        examples = self._examples(X, y, sample_weight, reset=reset)
        validation = None if X_val is None else self._examples(*own, reset=False)
        if not self._train(examples, validation, self.max_iter, reset=reset):
            who = "lbfgs failed to converge" if self.solver == "lbfgs" else "Stochastic Optimizer"
            warn(
                f"{who}: Maximum iterations ({self.max_iter}) reached and the optimization hasn't "
                "converged yet."
            )
        return self

    def _one_epoch(self, X: Table, y: Any, sample_weight: Any) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        reset = "coefs_" not in self.__dict__
        self._train(self._examples(X, y, sample_weight, reset=reset), None, 1, reset=reset)
        return self

    def _examples(self, X: Table, y: Any, sample_weight: Any, *, reset: bool) -> tuple[Any, ...]:
        X = _table.samples(self, X, reset=reset)
        if reset:
            self._single = _layers.is_single(X)
        y, loss = self._targets(y, X.shape[0], reset=reset), getattr(self, "loss", "log_loss")
        return _input.to_core(X), loss, y, _input.sample_weights(sample_weight, X.shape[0])

    def _span(self) -> _layers.Span:
        low, high = (self.init or {}).get("input_range", (0, 1))
        return float(low), float(high - low)

    def _start(self) -> dict[str, Any]:
        sizes = [self.n_features_in_, *_layers.sizes(self.hidden_layer_sizes), self.n_outputs_]
        init = self.init or {}
        if unknown := set(init) - {"coefs", "intercepts", "input_range"}:
            raise ValueError(f"init may have coefs, intercepts and input_range, not {unknown}.")
        given = _layers.layers(init.get("coefs", ()), init.get("intercepts", ()), self._single)
        self.loss_curve_: list[float] = []
        self.validation_scores_: list[float] | None = None
        seed = self._draw_seed()
        return _core.neural.mlp_new(self._single, sizes, self.activation, given, self._span(), seed)

    def _train(
        self, examples: tuple[Any, ...], validation: Any, max_iter: int, *, reset: bool
    ) -> bool:
        """Runs up to `max_iter` epochs, and returns whether training stopped by itself."""
        if reset:
            state = self._start()
        else:
            layers = _layers.layers(self.coefs_, self.intercepts_, self._single)
            state = self._state | {"layers": layers}
        X, loss, y, weights = examples
        settings = {name: getattr(self, name) for name in Perceptron._rules} | {
            "span": self._span(),
            "max_iter": max_iter,
            "batch_size": _AUTO_BATCH if self.batch_size == "auto" else self.batch_size,
            "n_iter_no_change": int(min(self.n_iter_no_change, 2**62)),
            "score_weights": weights,
            "validation": validation,
        }
        examples = X, loss, y, self._loss_weights(y, weights)
        with self._progress() as runner:
            state, losses, scores, self.n_iter_, converged = _core.neural.mlp_fit(
                self._single, state, examples, settings, runner
            )
        self.coefs_, self.intercepts_ = map(list, zip(*state.pop("layers"), strict=True))
        self._state: dict[str, Any] = state
        self.n_layers_, self.t_ = len(self.coefs_) + 1, state["rows"]
        self.loss_curve_, self.loss_ = self.loss_curve_ + losses, losses[-1]
        if scores:
            self.validation_scores_ = (self.validation_scores_ or []) + scores
        self.best_validation_score_ = state["best_score"] if self.validation_scores_ else None
        self.best_loss_ = None if self.early_stopping else min(self.loss_curve_)
        return converged

    def _outputs(self, X: Table, last: str = "identity") -> Array:
        self._check_fitted("coefs_")
        X = _table.samples(self, X, reset=False)
        return _layers.forward(X, self.coefs_, self.intercepts_, self.activation, last)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        sizes["n_outputs"] = self.n_outputs_
        sizes.bind("coefs_", self.coefs_[-1].shape, "n_last_hidden n_outputs")
