"""The deep belief network."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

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
from mlrs._runtime import runner
from mlrs.neural_network import _layers
from mlrs.neural_network._classifier import MLPClassifier

if TYPE_CHECKING:
    from mlrs._core import Runner
    from mlrs._core.neural import BeliefArrays, InputScale, RunParams, SampleParams

_EPOCHS = rules.integer(0) | rules.one_of("auto")
#: "auto" aims at this many steps. On scikit-learn's digits, pre-training has barely begun after 400
#: steps, and is done by 5,000.
_AUTO_STEPS = 5000
_MIN_AUTO_EPOCHS = 3
_MAX_AUTO_EPOCHS = 300


class DeepBeliefNetwork(_layers.Encoder):
    """A deep belief network: a generative model with several layers of binary units.

    Each layer is first pre-trained as a restricted Boltzmann machine (RBM) on the layer below. The
    top two layers stay an RBM. Below them, the weights are untied into recognition weights, which
    point up, and generative weights, which point down. All are then trained together by the
    wake-sleep algorithm.

    If X has values outside [0, 1], it is scaled by its overall training range, and generated
    samples are scaled back. scikit-learn has no such class.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(256, 256)
        The number of units in each hidden layer, from the lowest up.
    learning_rate : float, default=0.1
        The initial learning rate of pre-training. It falls linearly to zero for each layer.
    n_iter : int or "auto", default="auto"
        The number of epochs of pre-training for each layer. "auto" is enough for 5,000 steps, but
        at least 3 and at most 300.
    wake_sleep_learning_rate : float, default=0.02
        The initial learning rate of wake-sleep. It falls linearly to zero.
    wake_sleep_iter : int or "auto", default="auto"
        The number of epochs of wake-sleep, which 0 skips. "auto" is enough for 5,000 steps, but at
        least 3 and at most 300.
    batch_size : int, default=24
        The number of samples in a mini-batch, and also the number of persistent Gibbs chains.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    random_state : int, RandomState or None, default=None
        Seeds the initial weights, the order of the samples, and the sampling of units. An int gives
        the same result on every run, at any number of threads.

    Attributes
    ----------
    recognition_coefs_ : list of ndarray of shape (n_units_below, n_units)
        The upward weights into each hidden layer. The last are those of the top RBM.
    recognition_intercepts_ : list of ndarray of shape (n_units,)
        The biases of each hidden layer on the way up.
    generative_coefs_ : list of ndarray of shape (n_units, n_units_below)
        The downward weights out of each hidden layer. The last are those of the top RBM,
        transposed.
    generative_intercepts_ : list of ndarray of shape (n_units_below,)
        The biases of the layer below each hidden layer, on the way down.
    reconstruction_errors_ : list of float
        The mean squared error of up to 1,000 training samples that are passed up and down again:
        after pre-training, and then after each epoch of wake-sleep.
    input_range_ : tuple of (float, float)
        The values of X that count as 0 and as 1.
    h_samples_ : ndarray of shape (batch_size, n_top_units)
        The top units of the persistent chains, at the end of training.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    BernoulliRBM : A single layer.

    References
    ----------
    - Hinton, Osindero and Teh (2006). A fast learning algorithm for deep belief nets.
    - Hinton, Dayan, Frey and Neal (1995). The wake-sleep algorithm for unsupervised neural
      networks.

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
        """Pre-train the layers one at a time, and then train them together by wake-sleep.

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
        """
        X = _table.samples(self, X, reset=True)
        seed = self._draw_seed()
        rows = _input.to_core(X)
        sizes = _layers.sizes(self.hidden_layer_sizes)
        pretraining: RunParams = {
            "learning_rate": self.learning_rate,
            "n_epochs": self._n_epochs(self.n_iter, X.shape[0]),
            "seed": seed,
        }
        wake_sleep: RunParams = {
            "learning_rate": self.wake_sleep_learning_rate,
            "n_epochs": self._n_epochs(self.wake_sleep_iter, X.shape[0]),
            "seed": seed + 2**32,
        }
        with self._progress() as run:
            model = _core.neural.belief_pretrain(
                rows, sizes, self.batch_size, pretraining, _half(run, 0)
            )
            tuned = _core.neural.belief_fine_tune(
                model, rows, wake_sleep, _half(run, 1), is_f32=_layers.all_float32(X)
            )
        self.reconstruction_errors_ = tuned["reconstruction_errors"]
        self._set_model(tuned["model"])
        return self

    def _n_epochs(self, requested: int | str, n_rows: int) -> int:
        if not isinstance(requested, str):
            return requested
        n_epochs: int = (_AUTO_STEPS * int(self.batch_size) + n_rows - 1) // n_rows
        return min(max(n_epochs, _MIN_AUTO_EPOCHS), _MAX_AUTO_EPOCHS)

    def _set_model(self, model: BeliefArrays) -> None:
        """Sets the fitted attributes, where the top RBM is the last layer in both directions."""
        top = model["top"]
        recognition = [*model["recognition"], top["hidden_layer"]]
        generative = model["generative"].copy()
        generative.append(
            {"weights": top["hidden_layer"]["weights"].T, "biases": top["visible_biases"]}
        )
        self.recognition_coefs_ = [layer["weights"] for layer in recognition]
        self.recognition_intercepts_ = [layer["biases"] for layer in recognition]
        self.generative_coefs_ = [layer["weights"] for layer in generative]
        self.generative_intercepts_ = [layer["biases"] for layer in generative]
        self.h_samples_ = top["chains"]
        scale = model["input_scale"]
        self.input_range_ = (scale["low"], scale["low"] + scale["width"])
        self._is_binary = model["is_binary"]

    def _input_scale(self) -> InputScale:
        low, high = self.input_range_
        return {"low": low, "width": high - low}

    def _core_model(self, is_f32: bool) -> BeliefArrays:
        *recognition, top_layer = _layers.to_core(
            self.recognition_coefs_, self.recognition_intercepts_, is_f32
        )
        *generative_biases, visible_biases = self.generative_intercepts_
        return {
            "recognition": recognition,
            "generative": _layers.to_core(self.generative_coefs_[:-1], generative_biases, is_f32),
            "top": {
                "hidden_layer": top_layer,
                "visible_biases": _layers.as_floats(visible_biases, is_f32),
                "chains": _layers.as_floats(self.h_samples_, is_f32),
            },
            "input_scale": self._input_scale(),
            "is_binary": self._is_binary,
        }

    def transform(self, X: Table) -> Array:
        """Compute the activation probability of each top unit, by the recognition weights.

        Each layer passes up its probabilities, so nothing is random.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_top_units)
            The probability that each unit of the top layer is on.
        """
        self._check_fitted("recognition_coefs_")
        X = _table.samples(self, X, reset=False)
        weights = self.recognition_coefs_
        biases = self.recognition_intercepts_
        return _layers.forward(X, weights, biases, "logistic", "logistic", self._input_scale())

    def inverse_transform(self, X: Table) -> Array:
        """Map states of the top units down to samples, by the generative weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_top_units)
            States or probabilities of the top units, such as `transform` returns.

        Returns
        -------
        samples : ndarray of shape (n_samples, n_features)
            The reconstruction, in the units of the training data.
        """
        self._check_fitted("recognition_coefs_")
        X = _table.table(X)
        is_f32 = _layers.all_float32(X, self.h_samples_)
        return _core.neural.belief_inverse_transform(
            self._core_model(is_f32), _input.to_core(X), runner(), is_f32=is_f32
        )

    def sample(self, n: int = 1, *, n_gibbs_steps: int = 100, random_state: Any = None) -> Array:
        """Draw new samples from the model.

        Each starts from one of the `batch_size` chains that training left, runs Gibbs sampling in
        the top RBM, and is passed down by the generative weights.

        Parameters
        ----------
        n : int, default=1
            The number of samples.
        n_gibbs_steps : int, default=100
            The number of Gibbs steps in the top RBM. With few steps, samples that start from the
            same chain are alike.
        random_state : int, RandomState or None, default=None
            Seeds the draws. None uses the estimator's `random_state`, so if that is an int, every
            call gives the same samples.

        Returns
        -------
        samples : ndarray of shape (n, n_features)
            Samples in the units of the training data. The visible units are drawn if that data had
            only the two values of `input_range_`, and are otherwise their expected values.
        """
        self._check_fitted("recognition_coefs_")
        rules.integer(1).check("n", n, "sample")
        rules.integer(0).check("n_gibbs_steps", n_gibbs_steps, "sample")
        rng = check_random_state(self.random_state if random_state is None else random_state)
        seed = int(rng.randint(2**32, dtype=np.int64))
        params: SampleParams = {"n_samples": n, "n_gibbs_steps": n_gibbs_steps, "seed": seed}
        is_f32 = _layers.all_float32(self.h_samples_)
        return _core.neural.belief_sample(self._core_model(is_f32), params, runner(), is_f32=is_f32)

    def to_classifier(self, **params: Any) -> MLPClassifier:
        """Make a perceptron whose training will start from the recognition weights.

        Parameters
        ----------
        **params : dict
            Parameters of `MLPClassifier`, other than `activation` and `init`. Unless they are
            given, `hidden_layer_sizes` and `random_state` are those of this model.

        Returns
        -------
        classifier : MLPClassifier
            An unfitted classifier with logistic hidden units and a copy of the weights. It takes X
            in the same units as this model does.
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
    """A runner whose progress fills the first (0) or the second (1) half of the bar of `run`."""
    show = run["progress"]
    if show is None:
        return run
    return {"threads": run["threads"], "progress": lambda done: show((which + done) / 2)}
