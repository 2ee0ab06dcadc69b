"""The restricted Boltzmann machine."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    Declaration,
    Field,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.neural_network import _layers


class BernoulliRBM(_layers.Encoder):
    """A restricted Boltzmann machine with binary units, for values from 0 to 1.

    It is trained by persistent contrastive divergence (Tieleman, 2008).

    Parameters
    ----------
    n_components : int, default=256
        The hidden units.
    learning_rate : float, default=0.1
    batch_size : int, default=10
        The rows in a step, and the number of Gibbs chains.
    n_iter : int, default=10
        The passes over the rows, in the order given.
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    intercept_hidden_ : ndarray of shape (n_components,)
    intercept_visible_ : ndarray of shape (n_features,)
    h_samples_ : ndarray of shape (batch_size, n_components)
        The hidden units of the chains.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.neural_network import BernoulliRBM
    >>> BernoulliRBM(2, random_state=0).fit_transform([[0, 0, 1], [1, 1, 0]]).shape
    (2, 2)
    """

    components_: Array

    _rules: ClassVar = {
        "n_components": rules.integer(1),
        "learning_rate": rules.POSITIVE,
        "batch_size": rules.integer(1),
        "n_iter": rules.integer(0),
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
    }
    _saved: ClassVar[Declaration] = (
        Field("components", "n_hidden n_features"),
        Field("intercept_hidden", "n_hidden"),
        Field("intercept_visible", "n_features"),
        Field("chains", "n_chains n_hidden", source="h_samples_"),
        Field("seed", source="_seed"),
    )

    def __init__(
        self,
        n_components: int = 256,
        *,
        learning_rate: float = 0.1,
        batch_size: int = 10,
        n_iter: int = 10,
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self._store(locals())

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Fit to X, dense or sparse."""
        return self._train(X, self.n_iter, reset=True)

    @fitting
    def partial_fit(self, X: Table, y: Any = None) -> Self:
        """One pass over these rows, in batches of `batch_size`."""
        return self._train(X, 1, reset="components_" not in self.__dict__)

    def _train(self, X: Table, epochs: int, *, reset: bool) -> Self:
        X = _table.samples(self, X, reset=reset)
        rows, single = _input.to_core(X), _layers.is_single(X if reset else self.components_)
        if not _core.is_in_unit_range(rows, runner()):
            warn(
                "X has values outside [0, 1], which BernoulliRBM takes as probabilities. Scale it "
                "to [0, 1], with MinMaxScaler for example.",
                UserWarning,
            )
        if reset:
            self._seed = self._draw_seed()
            sizes = X.shape[1], self.n_components, self.batch_size
            machine = _core.rbm_new(single, sizes, self._next_seed())
        else:
            machine = self._machine(single)
        with self._progress() as run:
            params = self.learning_rate, epochs, self._next_seed()
            up, self.intercept_visible_, self.h_samples_ = _core.rbm_fit(
                single, machine, rows, params, run
            )
        self.components_, self.intercept_hidden_ = up[0].T, up[1]
        return self

    def _next_seed(self) -> int:
        """Each call that draws has a seed of its own, and no other model's."""
        self._seed = (self._seed + 2**32) % 2**64
        return self._seed

    def _machine(self, single: bool) -> tuple[Any, ...]:
        (up,) = _layers.layers([np.transpose(self.components_)], [self.intercept_hidden_], single)
        # If batch_size has changed, the chains are repeated or cut.
        chains = np.resize(self.h_samples_, (self.batch_size, len(up[1])))
        return up, _layers.cast(self.intercept_visible_, single), _layers.cast(chains, single)

    def _read(self, X: Table) -> tuple[Table, bool]:
        self._check_fitted("components_")
        X = _table.samples(self, X, reset=False)
        return X, _layers.is_single(X, self.components_)

    def transform(self, X: Table) -> Array:
        """The probability that each hidden unit is on."""
        X, weights = self._read(X)[0], np.transpose(self.components_)
        return _layers.forward(X, [weights], [self.intercept_hidden_], "logistic", "logistic")

    def gibbs(self, v: Table) -> Array:
        """One step of Gibbs sampling from each row, or from one vector: booleans of its shape."""
        X, single = self._read(np.reshape(v, (1, -1)) if np.ndim(v) == 1 else v)
        drawn = _core.rbm_gibbs(
            single, self._machine(single), _input.to_core(X), self._next_seed(), runner()
        )
        return drawn.astype(bool).reshape(np.shape(v))

    def score_samples(self, X: Table) -> Array:
        """An estimate of each row's log pseudo-likelihood, from flipping one random unit."""
        X, single = self._read(X)
        flips = check_random_state(self.random_state).randint(0, X.shape[1], X.shape[0])
        return _core.rbm_score(
            single, self._machine(single), _input.to_core(X), flips.astype(np.uint32), runner()
        )
