"""The deep belief network."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    Declaration,
    Field,
    record,
)
from mlrs._input import Array, Table
from mlrs._runtime import Runner, runner
from mlrs.neural_network import _layers
from mlrs.neural_network._mlp import MLPClassifier

_EPOCHS = rules.integer(0) | rules.one_of("auto")
# On scikit-learn's digits, pre-training has barely begun after 400 steps, and is done by this.
_STEPS = 5000


class DeepBeliefNetwork(_layers.Encoder):
    """A generative network of binary units (Hinton, Osindero and Teh, 2006).

    Each layer is first trained as an RBM on the one below. The top two stay an RBM. Below them,
    the weights are untied into upward and downward sets, and all are trained by wake-sleep.

    X with values outside [0, 1] is scaled by its training range, and results are scaled back.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, default=(256, 256)
        The units in each layer, from the lowest up.
    learning_rate : float, default=0.1
        For pre-training. Like the next, it falls evenly to zero.
    n_iter : int or "auto", default="auto"
        The passes over the rows in pre-training, for each layer. "auto" is enough for 5,000 steps,
        but from 3 to 300.
    wake_sleep_learning_rate : float, default=0.02
    wake_sleep_iter : int or "auto", default="auto"
        The passes over the rows in wake-sleep.
    batch_size : int, default=24
        The rows in a step, and the number of Gibbs chains.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    recognition_coefs_, recognition_intercepts_ : lists of arrays
        For each hidden layer, weights of shape (n_below, n_units) and its biases. The last are the
        top RBM's.
    generative_coefs_, generative_intercepts_ : lists of arrays
        For each hidden layer, weights of shape (n_units, n_below) and the biases of the layer
        below. The last weights are the top RBM's, transposed.
    reconstruction_errors_ : list of float
        The mean squared error of up to 1,000 training rows, passed up and down again: after
        pre-training, and after each pass of wake-sleep.
    input_range_ : (float, float)
        The values that count as 0 and 1.
    h_samples_ : ndarray of shape (batch_size, n_top_units)
        The top units of the chains.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.neural_network import DeepBeliefNetwork
    >>> X = [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]] * 1000
    >>> model = DeepBeliefNetwork((16, 16), random_state=0).fit(X)
    >>> model.inverse_transform(model.transform(X[:1])).round()
    array([[1., 1., 1., 0., 0., 0.]])
    """

    _rules: ClassVar = {
        "hidden_layer_sizes": _layers.SIZES,
        "learning_rate": rules.POSITIVE,
        "n_iter": _EPOCHS,
        "wake_sleep_learning_rate": rules.POSITIVE,
        "wake_sleep_iter": _EPOCHS,
        "batch_size": rules.integer(1),
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
    }
    _saved: ClassVar[Declaration] = (
        Field("recognition_coefs"),
        Field("recognition_intercepts"),
        Field("generative_coefs"),
        Field("generative_intercepts"),
        Field("chains", source="h_samples_"),
        Field("input_range", codec=record("low", "high")),
        Field("is_binary", source="_is_binary"),
        Field("reconstruction_errors"),
    )

    def __init__(
        self,
        hidden_layer_sizes: Any = (256, 256),
        *,
        learning_rate: float = 0.1,
        n_iter: int | str = "auto",
        wake_sleep_learning_rate: float = 0.02,
        wake_sleep_iter: int | str = "auto",
        batch_size: int = 24,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    @property
    def _n_features_out(self) -> int:
        return len(self.recognition_intercepts_[-1])

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Pre-train on X, dense or sparse, and then run wake-sleep."""
        X, seed = _table.samples(self, X, reset=True), self._draw_seed()
        rows, shape = _input.to_core(X), (_layers.sizes(self.hidden_layer_sizes), self.batch_size)
        enough = min(max(-(-_STEPS * self.batch_size // X.shape[0]), 3), 300)
        epochs = [enough if n == "auto" else n for n in (self.n_iter, self.wake_sleep_iter)]
        first = self.learning_rate, epochs[0], seed
        second = self.wake_sleep_learning_rate, epochs[1], seed + 2**32
        with self._progress() as run:
            model = _core.belief_pretrain(rows, shape, first, _half(run, 0))
            model, self.reconstruction_errors_ = _core.belief_wake_sleep(
                _layers.is_single(X), model, rows, second, _half(run, 1)
            )
        up, down, (top, visible, self.h_samples_), (low, width), self._is_binary = model
        self.recognition_coefs_, self.recognition_intercepts_ = map(
            list, zip(*up, top, strict=True)
        )
        down.append((top[0].T, visible))
        self.generative_coefs_, self.generative_intercepts_ = map(list, zip(*down, strict=True))
        self.input_range_ = low, low + width
        return self

    def _span(self) -> _layers.Span:
        low, high = self.input_range_
        return low, high - low

    def _model(self, single: bool) -> tuple[Any, ...]:
        *up, top = _layers.layers(self.recognition_coefs_, self.recognition_intercepts_, single)
        *biases, visible = self.generative_intercepts_
        down = _layers.layers(self.generative_coefs_[:-1], biases, single)
        machine = top, _layers.cast(visible, single), _layers.cast(self.h_samples_, single)
        return up, down, machine, self._span(), self._is_binary

    def transform(self, X: Table) -> Array:
        """The probability that each top unit is on, by the recognition weights."""
        self._check_fitted("recognition_coefs_")
        X = _table.samples(self, X, reset=False)
        weights, biases = self.recognition_coefs_, self.recognition_intercepts_
        return _layers.forward(X, weights, biases, "logistic", "logistic", self._span())

    def inverse_transform(self, X: Table) -> Array:
        """The rows that these top units stand for, by the generative weights."""
        self._check_fitted("recognition_coefs_")
        X = _table.table(X)
        single = _layers.is_single(X, self.h_samples_)
        return _core.belief_generate(single, self._model(single), _input.to_core(X), runner())

    def sample(self, n: int = 1, *, n_gibbs_steps: int = 100, random_state: Any = None) -> Array:
        """Draw `n` rows from the model, by its own `random_state` unless given another.

        Each starts from a chain that training left, takes `n_gibbs_steps` in the top RBM, and is
        passed down. Unless the training data had only two values, the last layer is its means.
        """
        self._check_fitted("recognition_coefs_")
        rules.integer(1).check("n", n, "sample")
        rules.integer(0).check("n_gibbs_steps", n_gibbs_steps, "sample")
        source = check_random_state(self.random_state if random_state is None else random_state)
        draws = n, n_gibbs_steps, int(source.randint(2**32, dtype=np.int64))
        single = _layers.is_single(self.h_samples_)
        return _core.belief_generate(single, self._model(single), draws, runner())

    def to_classifier(self, **params: Any) -> MLPClassifier:
        """An unfitted `MLPClassifier`, whose `fit` starts from the recognition weights.

        It takes X as this model does. `params` are any others of its own.
        """
        self._check_fitted("recognition_coefs_")
        init = {
            "coefs": [weights.copy() for weights in self.recognition_coefs_],
            "intercepts": [biases.copy() for biases in self.recognition_intercepts_],
            "input_range": self.input_range_,
        }
        sizes = tuple(len(biases) for biases in self.recognition_intercepts_)
        params = {"hidden_layer_sizes": sizes, "random_state": self.random_state} | params
        return MLPClassifier(activation="logistic", init=init, **params)


def _half(run: Runner, which: int) -> Runner:
    """For the first or second half of the work that `run` shows."""
    threads, show = run
    partly: Callable[[float], None] | None = show and (lambda done: show((which + done) / 2))
    return threads, partly
