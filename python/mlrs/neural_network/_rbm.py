"""The restricted Boltzmann machine."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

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

if TYPE_CHECKING:
    from mlrs._core.neural import RbmArrays, RbmShape, RbmWeights, RunParams


class BernoulliRBM(_layers.Encoder):
    """A restricted Boltzmann machine with binary visible and hidden units.

    It learns features without labels, by persistent contrastive divergence: each step raises the
    probability of a mini-batch, and lowers that of the states of some Gibbs chains. The values of X
    are taken as probabilities, so they should be from 0 to 1. Unlike in scikit-learn, other values
    give a warning, and `partial_fit` runs a whole epoch of mini-batches.

    Parameters
    ----------
    n_components : int, default=256
        The number of hidden units.
    learning_rate : float, default=0.1
        The step size on the mean gradient of a mini-batch. It stays constant.
    batch_size : int, default=10
        The number of samples in a mini-batch, and also the number of persistent Gibbs chains.
    n_iter : int, default=10
        The number of epochs. Each visits the samples in the order given, so shuffle sorted data
        first.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, Gibbs sampling, and the units that `score_samples` flips. An int
        gives the same result on every run, at any number of threads.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weight between each hidden unit and each visible unit.
    intercept_hidden_ : ndarray of shape (n_components,)
        The biases of the hidden units.
    intercept_visible_ : ndarray of shape (n_features,)
        The biases of the visible units.
    h_samples_ : ndarray of shape (batch_size, n_components)
        The hidden units of the persistent chains, at the end of training.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    DeepBeliefNetwork : A stack of these machines.

    References
    ----------
    - Tieleman (2008). Training restricted Boltzmann machines using approximations to the likelihood
      gradient.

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
        """Train the machine from random weights, for `n_iter` epochs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        UserWarning
            If X has values outside [0, 1].
        """
        return self._train(X, self.n_iter, reset=True)

    @fitting
    def partial_fit(self, X: Table, y: Any = None) -> Self:
        """Train the machine for one epoch on these samples, in mini-batches of `batch_size`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One batch of training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, updated.

        Warns
        -----
        UserWarning
            If X has values outside [0, 1].
        """
        return self._train(X, 1, reset="components_" not in self.__dict__)

    def _train(self, X: Table, n_epochs: int, *, reset: bool) -> Self:
        X = _table.samples(self, X, reset=reset)
        rows = _input.to_core(X)
        is_f32 = _layers.all_float32(X if reset else self.components_)
        if not _core.neural.is_in_unit_range(rows, runner()):
            warn(
                "X has values outside [0, 1], which BernoulliRBM takes as probabilities. Scale it "
                "to [0, 1], with MinMaxScaler for example.",
                UserWarning,
            )
        if reset:
            self._seed = self._draw_seed()
            shape: RbmShape = {
                "n_visible": X.shape[1],
                "n_hidden": self.n_components,
                "n_chains": self.batch_size,
            }
            model = _core.neural.rbm_initialize(shape, self._next_seed(), is_f32=is_f32)
        else:
            model = self._core_model(is_f32)
        params: RunParams = {
            "learning_rate": self.learning_rate,
            "n_epochs": n_epochs,
            "seed": self._next_seed(),
        }
        with self._progress() as run:
            model = _core.neural.rbm_train(model, rows, params, run, is_f32=is_f32)
        self.components_ = model["hidden_layer"]["weights"].T
        self.intercept_hidden_ = model["hidden_layer"]["biases"]
        self.intercept_visible_ = model["visible_biases"]
        self.h_samples_ = model["chains"]
        return self

    def _next_seed(self) -> int:
        """A new seed for each call. Models start below 2**32, so two never share a seed."""
        self._seed = (self._seed + 2**32) % 2**64
        return self._seed

    def _core_weights(self, is_f32: bool) -> RbmWeights:
        weights = np.transpose(self.components_)
        (hidden_layer,) = _layers.to_core([weights], [self.intercept_hidden_], is_f32)
        visible_biases = _layers.as_floats(self.intercept_visible_, is_f32)
        return {"hidden_layer": hidden_layer, "visible_biases": visible_biases}

    def _core_model(self, is_f32: bool) -> RbmArrays:
        # If batch_size has changed, the chains are repeated or truncated.
        chains = np.resize(self.h_samples_, (self.batch_size, len(self.intercept_hidden_)))
        return {**self._core_weights(is_f32), "chains": _layers.as_floats(chains, is_f32)}

    def _read(self, X: Table) -> Table:
        self._check_fitted("components_")
        return _table.samples(self, X, reset=False)

    def transform(self, X: Table) -> Array:
        """Compute the activation probability of each hidden unit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_components)
            ``P(h = 1 | v)`` for each sample v and each hidden unit h.
        """
        X = self._read(X)
        weights = np.transpose(self.components_)
        return _layers.forward(X, [weights], [self.intercept_hidden_], "logistic", "logistic")

    def gibbs(self, v: Table) -> Array:
        """Take one step of Gibbs sampling: draw the hidden units, and then the visible ones.

        Each call advances the model's random stream, so repeated calls give different draws.

        Parameters
        ----------
        v : array-like or sparse matrix of shape (n_samples, n_features) or (n_features,)
            The states of the visible units to start from.

        Returns
        -------
        states : ndarray of bool
            The new states of the visible units, with the shape of `v`.
        """
        X = self._read(np.reshape(v, (1, -1)) if np.ndim(v) == 1 else v)
        is_f32 = _layers.all_float32(X, self.components_)
        model = self._core_weights(is_f32)
        drawn = _core.neural.rbm_gibbs(
            model, _input.to_core(X), self._next_seed(), runner(), is_f32=is_f32
        )
        return drawn.astype(bool).reshape(np.shape(v))

    def score_samples(self, X: Table) -> Array:
        """Estimate the log pseudo-likelihood of each sample.

        The estimate compares the free energy of a sample with that of a copy in which one random
        unit is flipped. It is repeatable if `random_state` is an int.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The estimates. A higher value means a more probable sample.
        """
        X = self._read(X)
        flips = check_random_state(self.random_state).randint(0, X.shape[1], X.shape[0])
        is_f32 = _layers.all_float32(X, self.components_)
        model = self._core_weights(is_f32)
        return _core.neural.rbm_pseudo_likelihoods(
            model, _input.to_core(X), flips.astype(np.uint32), runner(), is_f32=is_f32
        )
