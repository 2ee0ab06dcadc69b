"""Multi-layer perceptrons, restricted Boltzmann machines and deep belief networks."""

from mlrs.neural_network._belief import DeepBeliefNetwork
from mlrs.neural_network._mlp import MLPClassifier, MLPRegressor
from mlrs.neural_network._rbm import BernoulliRBM

__all__ = ["BernoulliRBM", "DeepBeliefNetwork", "MLPClassifier", "MLPRegressor"]
