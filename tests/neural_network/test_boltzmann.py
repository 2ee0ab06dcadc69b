"""RBMs and wake-sleep, on networks small enough to enumerate."""

from itertools import product

import numpy as np
import pytest
from mlrs import _core
from mlrs._runtime import runner
from mlrs.neural_network import BernoulliRBM, DeepBeliefNetwork
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets, neural_network
from sklearn.base import clone

ROWS = 200_000


def states(n):
    return np.array(list(product([0.0, 1.0], repeat=n)))


def means(layer):
    """For each state of a layer's inputs, the probability that each unit is on."""
    weights, biases = layer
    return special.expit(states(len(weights)) @ weights + biases)


def conditional(layer):
    """P(state of the units | state of the inputs), with a row for each of the latter."""
    on = means(layer)[:, None]
    outputs = states(len(layer[1]))
    return np.where(outputs, on, 1 - on).prod(axis=2)


def boltzmann(up, visible_biases):
    """P(v, h) of an RBM."""
    v = states(len(visible_biases))
    h = states(len(up[1]))
    return special.softmax(v @ up[0] @ h.T + (v @ visible_biases)[:, None] + h @ up[1])


def random_layer(rng, inputs, units):
    return rng.normal(size=(inputs, units)), rng.normal(size=units)


def layer_to_core(layer):
    weights, biases = layer
    return {"weights": weights, "biases": biases}


def layer_from_core(layer):
    return layer["weights"], layer["biases"]


def draw(rng, probabilities, n=ROWS):
    return states(int(np.log2(len(probabilities))))[
        rng.choice(len(probabilities), n, p=probabilities)
    ]


def delta_rule(joint, layer):
    """The expected update of a layer, given P(its sources' state, its units' state)."""
    sources = states(len(layer[0]))
    units = states(len(layer[1]))
    errors = joint @ units - joint.sum(axis=1, keepdims=True) * means(layer)
    return sources.T @ errors, errors.sum(axis=0)


def rbm_gradient(data, up, visible_biases):
    """Of the log-likelihood of a distribution over the visible states: in W, b and a."""
    v = states(len(visible_biases))
    gap = data - boltzmann(up, visible_biases).sum(axis=1)
    return (v.T * gap) @ means(up), gap @ means(up), gap @ v


def assert_moved(after, before, expected):
    for new, old, change in zip(after, before, expected, strict=True):
        assert abs(change).max() > 0.02
        assert_allclose(new - old, change, atol=0.006)


def test_an_rbm_step_is_the_exact_gradient_on_average(rng):
    up = random_layer(rng, 4, 3)
    visible = rng.normal(size=4)
    data = rng.dirichlet(np.ones(16))
    model = BernoulliRBM(3, learning_rate=1, batch_size=ROWS, random_state=0).fit(states(4))
    model.components_ = up[0].T
    model.intercept_hidden_ = up[1]
    model.intercept_visible_ = visible
    model.h_samples_ = draw(rng, boltzmann(up, visible).sum(axis=0))
    model.partial_fit(draw(rng, data))
    after = model.components_.T, model.intercept_hidden_, model.intercept_visible_
    assert_moved(after, (*up, visible), rbm_gradient(data, up, visible))


def test_a_wake_sleep_step_is_the_exact_update_on_average(rng):
    up = [random_layer(rng, 4, 3), random_layer(rng, 3, 2)]
    down = [random_layer(rng, 3, 4), random_layer(rng, 2, 3)]
    top = random_layer(rng, 2, 3)
    visible = rng.normal(size=2)
    data = rng.dirichlet(np.ones(16))
    chains = draw(rng, boltzmann(top, visible).sum(axis=0))
    model = {
        "recognition": [layer_to_core(layer) for layer in up],
        "generative": [layer_to_core(layer) for layer in down],
        "top": {"hidden_layer": layer_to_core(top), "visible_biases": visible, "chains": chains},
        "input_scale": {"low": 0, "width": 1},
        "is_binary": True,
    }
    params = {"learning_rate": 1.0, "n_epochs": 1, "seed": 0}
    tuned = _core.neural.belief_fine_tune(model, draw(rng, data), params, runner(), is_f32=False)
    new_up = [layer_from_core(layer) for layer in tuned["model"]["recognition"]]
    new_down = [layer_from_core(layer) for layer in tuned["model"]["generative"]]
    new_top = tuned["model"]["top"]
    for index in 0, 1:
        awake = data[:, None] * conditional(up[index])
        assert_moved(new_down[index], down[index], delta_rule(awake.T, down[index]))
        data = awake.sum(axis=0)
    after = (*layer_from_core(new_top["hidden_layer"]), new_top["visible_biases"])
    assert_moved(after, (*top, visible), rbm_gradient(data, top, visible))
    dream = boltzmann(top, visible).sum(axis=1)
    for index in 1, 0:
        asleep = dream[:, None] * conditional(down[index])
        assert_moved(new_up[index], up[index], delta_rule(asleep.T, up[index]))
        dream = asleep.sum(axis=0)


def distribution(model):
    """The exact probability of each visible state."""
    top = model.recognition_coefs_[-1], model.recognition_intercepts_[-1]
    *down, (_, visible) = zip(model.generative_coefs_, model.generative_intercepts_, strict=True)
    found = boltzmann(top, visible).sum(axis=1)
    for layer in reversed(down):
        found = found @ conditional(layer)
    return found


@pytest.mark.parametrize("seed", range(3))
def test_wake_sleep_raises_the_exact_log_likelihood(seed):
    # Three prototypes, each bit flipped one time in twenty.
    prototypes = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 0], [1, 0, 0, 0, 1, 1]])
    toy = np.where(states(6)[:, None] == prototypes, 0.95, 0.05).prod(axis=2).mean(axis=1)
    X = draw(np.random.default_rng(seed), toy, 3000)
    found = []
    for epochs in 0, 5, 100:
        params = {"wake_sleep_iter": epochs, "wake_sleep_learning_rate": 0.2, "random_state": seed}
        model = DeepBeliefNetwork((5, 4), n_iter=10, **params).fit(X)
        found.append(toy @ np.log(distribution(model)))
    assert found[0] + 0.05 < found[1] < found[2]
    assert found[2] > toy @ np.log(toy) - 0.15
    state_indices = model.sample(20_000, n_gibbs_steps=300) @ 2 ** np.arange(6)[::-1]
    assert_allclose(
        np.bincount(state_indices.astype(int), minlength=64) / 20_000,
        distribution(model),
        atol=0.02,
    )


@pytest.fixture(scope="module")
def digits():
    return datasets.load_digits().data


def test_an_rbm_matches_scikit_learn(digits):
    X = digits[:600] / 16
    ours = BernoulliRBM(70, learning_rate=0.05, random_state=0).fit(X)
    theirs = neural_network.BernoulliRBM(70, learning_rate=0.05, random_state=0).fit(X)
    assert ours.score_samples(X).mean() > 1.1 * theirs.score_samples(X).mean()
    vars(theirs).update((name, value) for name, value in vars(ours).items() if name[-1] == "_")
    for rows in X, sparse.csr_array(X * (X == 1)):
        assert_allclose(ours.transform(rows), theirs.transform(rows))
        assert_allclose(ours.score_samples(rows), theirs.score_samples(rows))


def test_gibbs_draws_from_the_two_conditionals(rng):
    model = BernoulliRBM(2).fit(states(3))
    up = random_layer(rng, 3, 2)
    visible = rng.normal(size=3)
    model.components_ = up[0].T
    model.intercept_hidden_ = up[1]
    model.intercept_visible_ = visible
    drawn = model.gibbs(np.ones((ROWS, 3)))
    assert_allclose(drawn.mean(axis=0), conditional(up)[-1] @ means((up[0].T, visible)), atol=0.01)
    assert (model.gibbs(np.ones((ROWS, 3))) != drawn).any()
    assert (model.gibbs([1, 0, 1]).shape, drawn.dtype) == ((3,), bool)


def test_partial_fit_is_one_epoch_in_batches(digits):
    X = digits[:200] / 16
    once = BernoulliRBM(8, n_iter=1, random_state=0).fit(X)
    assert_array_equal(BernoulliRBM(8, random_state=0).partial_fit(X).components_, once.components_)


def test_values_up_to_255_are_warned_of_or_scaled(digits):
    with pytest.warns(UserWarning, match=r"Scale it to \[0, 1\]"):
        BernoulliRBM(4, n_iter=1).fit(digits * 255 / 16)
    plain, wide = (
        DeepBeliefNetwork((20, 10), n_iter=2, wake_sleep_iter=2, random_state=0).fit(X)
        for X in (digits / 16, 16 * digits - 128)
    )
    assert wide.input_range_ == (-128, 128)
    assert_allclose(wide.transform(16 * digits - 128), plain.transform(digits / 16))
    assert_allclose(wide.sample(3), 256 * plain.sample(3) - 128)


@pytest.mark.parametrize("sizes", [(64,), (64, 64), (64, 48, 64)])
def test_a_belief_network_reconstructs_unseen_digits(digits, sizes):
    model = DeepBeliefNetwork(sizes, random_state=0).fit(digits[::2])
    unseen = digits[1::2]
    error = np.mean((model.inverse_transform(model.transform(unseen)) - unseen) ** 2)
    assert error < 0.75 * unseen.var(axis=0).mean()
    assert len(model.reconstruction_errors_) == 1 + np.ceil(5000 * 24 / 899)
    assert model.reconstruction_errors_[-1] == pytest.approx(error, rel=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_classifier_starts_from_the_recognition_weights():
    X, y = datasets.load_digits(return_X_y=True)
    network = DeepBeliefNetwork((40, 30), random_state=0).fit(X + 5)
    hidden = X + 5
    still = clone(network.to_classifier(learning_rate_init=1e-15, max_iter=1)).fit(hidden, y)
    for weights, biases in zip(still.coefs_[:2], still.intercepts_, strict=False):
        hidden = special.expit(hidden @ weights + biases)
    assert_allclose(hidden, network.transform(X + 5), atol=1e-9)
    assert network.to_classifier().fit(X[::2] + 5, y[::2]).score(X[1::2] + 5, y[1::2]) > 0.9
