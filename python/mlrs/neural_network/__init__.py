"""Multi-layer perceptrons, restricted Boltzmann machines and deep belief networks."""

from mlrs import _borrowed
from mlrs.neural_network._belief import DeepBeliefNetwork
from mlrs.neural_network._classifier import MLPClassifier
from mlrs.neural_network._rbm import BernoulliRBM
from mlrs.neural_network._regressor import MLPRegressor

__all__ = ["BernoulliRBM", "DeepBeliefNetwork", "MLPClassifier", "MLPRegressor"]

__getattr__ = _borrowed.attributes(__name__)
