"""Backpropagation against finite differences, and its optimisers against scikit-learn's."""

import numpy as np
import pytest
from mlrs.linear_model import LogisticRegression
from mlrs.neural_network import MLPClassifier, MLPRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning

from tests.support.memory import linux_only

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ACTIVATIONS = {
    "identity": lambda z: z,
    "logistic": special.expit,
    "tanh": np.tanh,
    "relu": lambda z: z.clip(0),
}
#: For each kind of target: the estimator, a y for 12 rows, and each row's loss given its scores.
LOSSES = {
    "binary": (
        MLPClassifier,
        np.arange(12) % 2,
        lambda z, y: np.logaddexp(0, z[:, 0]) - y * z[:, 0],
    ),
    "multiclass": (
        MLPClassifier,
        np.arange(12) % 3,
        lambda z, y: -special.log_softmax(z, 1)[range(12), y],
    ),
    "multilabel": (
        MLPClassifier,
        np.eye(12, 3, dtype=int),
        lambda z, y: (np.logaddexp(0, z) - y * z).sum(1),
    ),
    "squared_error": (MLPRegressor, np.eye(12, 2), lambda z, y: ((z - y) ** 2).sum(1) / 2),
    "poisson": (MLPRegressor, 3 * np.eye(12, 2), lambda z, y: (np.exp(z) - y * z).sum(1)),
}
PLAIN = {"solver": "sgd", "momentum": 0, "max_iter": 1, "warm_start": True, "random_state": 0}


def make(kind, **params):
    cls = LOSSES[kind][0]
    return cls(**params | ({"loss": kind} if cls is MLPRegressor else {}))


def scores(model, X):
    for index, (weights, biases) in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        X = (ACTIVATIONS[model.activation](X) if index else X) @ weights + biases
    return X


def flat(model):
    return np.concatenate([array.ravel() for array in model.coefs_ + model.intercepts_])


def gradient(model, *data):
    """From one step of plain descent, which is then undone."""
    state = model.__dict__.copy()
    before = flat(model)
    step = before - flat(model.set_params(learning_rate_init=1.0).fit(*data))
    model.__dict__ = state
    return step


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize("hidden", [(), (5, 3)])
def test_gradients_match_finite_differences(rng, activation, kind, hidden):
    X = rng.normal(size=(12, 4))
    weights = rng.integers(3, size=12)
    (_, y, loss) = LOSSES[kind]
    model = make(kind, hidden_layer_sizes=hidden, activation=activation, alpha=0.3, **PLAIN)
    model.fit(X, y, weights)

    def objective():
        penalty = 0.15 * sum((array**2).sum() for array in model.coefs_)
        return (weights @ loss(scores(model, X), y) + penalty) / weights.sum()

    slopes = []
    for array in model.coefs_ + model.intercepts_:
        for index in np.ndindex(array.shape):
            value = array[index]
            ends = []
            for array[index] in value + 1e-6, value - 1e-6:
                ends.append(objective())
            array[index] = value
            slopes.append((ends[0] - ends[1]) / 2e-6)
    assert_allclose(gradient(model, X, y, weights), slopes, atol=1e-8)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"activation": "tanh", "beta_1": 0.5, "epsilon": 1e-3},
        {"solver": "sgd"},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 10, "n_iter_no_change": 1},
    ],
)
@pytest.mark.parametrize("kind", LOSSES)
def test_training_follows_scikit_learns_from_the_same_start(rng, params, kind):
    cls, y, _ = LOSSES[kind]
    X = rng.normal(size=(36, 50))
    y = np.concatenate([y] * 3)
    weights = rng.random(36)
    params = params | {"hidden_layer_sizes": (48, 70), "batch_size": 10, "shuffle": False}
    params |= {"loss": kind} if cls is MLPRegressor else {}
    counterpart = getattr(neural_network, cls.__name__)
    start = counterpart(**params | {"learning_rate_init": 1e-300}, max_iter=1, random_state=0).fit(
        X, y
    )
    theirs = counterpart(**params, max_iter=8, random_state=0).fit(X, y, weights)
    init = {"coefs": start.coefs_, "intercepts": start.intercepts_}
    ours = cls(**params, max_iter=8, init=init).fit(X, y, weights)
    assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
    assert_allclose(flat(ours), flat(theirs), atol=1e-9)
    for method in {"predict", "predict_proba"} & set(dir(ours)):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8)
        assert_allclose(getattr(ours, method)(X[:1]), getattr(theirs, method)(X[:1]), atol=1e-8)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_and_needs_no_hidden_layer_and_xnor_needs_one(solver):
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    both = [0, 0, 0, 1]
    same = [1, 0, 0, 1]
    params = {"solver": solver, "learning_rate_init": 0.1, "max_iter": 2000, "random_state": 0}
    assert MLPClassifier((), **params).fit(X, both).score(X, both) == 1
    assert MLPClassifier((), **params).fit(X, same).score(X, same) < 1
    assert MLPClassifier((6,), "tanh", **params).fit(X, same).score(X, same) == 1


def test_lbfgs_with_no_hidden_layer_is_logistic_regression(rng):
    X = rng.normal(size=(1200, 3))
    y = rng.integers(3, size=1200)
    ours = MLPClassifier((), solver="lbfgs", alpha=50, tol=1e-9, random_state=0).fit(X, y)
    assert_allclose(ours.coefs_[0].T, LogisticRegression(alpha=50).fit(X, y).coef_, atol=1e-4)
    assert (np.diff(ours.loss_curve_) < 0).all()


@pytest.mark.parametrize(
    "params",
    [
        {"shuffle": False},
        {"dropout": 0.3},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 1, "n_iter_no_change": 2},
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ten_epochs_are_ten_warm_starts_or_partial_fits(rng, params, dtype):
    X = rng.normal(size=(50, 4)).astype(dtype)
    y = rng.integers(3, size=50)
    params = params | {"batch_size": 16, "random_state": 0}
    whole = MLPClassifier(max_iter=10, **params).fit(X, y)
    warm = MLPClassifier(max_iter=1, warm_start=True, **params)
    partial = MLPClassifier(**params)
    for _ in range(10):
        warm.fit(X, y), partial.partial_fit(X, y, classes=[0, 1, 2])
    for model in warm, partial:
        assert_array_equal(flat(model), flat(whole))
        assert (model.loss_curve_, model.t_, flat(model).dtype) == (whole.loss_curve_, 500, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["relu", "identity"])
@pytest.mark.parametrize("n", [50, 1000])
def test_divergence_is_named_with_its_epoch(rng, dtype, activation, n):
    X = rng.normal(size=(n, 3)).astype(dtype)
    y = 1e8 + rng.normal(size=n)
    with pytest.raises(ValueError, match=r"diverged in epoch [1-3]\b.*learning_rate_init"):
        MLPRegressor(solver="sgd", activation=activation, random_state=0).fit(X, y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("units", [64, 109, 200])
def test_skipping_zeros_changes_nothing(rng, dtype, units):
    X = rng.normal(size=(330, 150)).clip(0.3).astype(dtype) - dtype(0.3)
    y = rng.integers(3, size=330)
    params = {"hidden_layer_sizes": (units,), "batch_size": 300, "learning_rate_init": 0.1}
    skipped, whole = (
        MLPClassifier(**params | PLAIN | {"max_iter": 3}).fit(A, y) for A in (X, X + dtype(1e-20))
    )
    assert_allclose(flat(skipped), flat(whole), atol=100 * np.finfo(dtype).eps)


def test_sparse_rows_train_as_dense_ones_do(rng):
    X = sparse.random_array((90, 130), density=0.05, rng=rng)
    y = rng.integers(3, size=90)
    thin, dense = (
        MLPClassifier((9,), max_iter=3, batch_size=32, random_state=0).fit(A, y)
        for A in (X, X.toarray())
    )
    assert_allclose(flat(thin), flat(dense), atol=1e-9)
    assert_allclose(thin.predict_proba(X), dense.predict_proba(X.toarray()))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dropout_has_the_expected_gradient(activation):
    # With one hidden layer and a squared error, dropout adds its variance to the loss.
    X = np.tile([[0.5, -1]], (200_000, 1))
    y = np.ones(200_000)
    kept = 0.7
    model = MLPRegressor("squared_error", (3,), activation, alpha=0, batch_size=len(y), **PLAIN)
    model.fit(X[:1], y[:1]).set_params(dropout=1 - kept)

    def expected_loss():
        sums = X[0] @ model.coefs_[0] + model.intercepts_[0]
        terms = ACTIVATIONS[activation](sums) * model.coefs_[1][:, 0]
        return ((scores(model, X[:1])[0, 0] - 1) ** 2 + (1 / kept - 1) * terms @ terms) / 2

    found = gradient(model, X, y)[:6]
    before = expected_loss()
    for index, derivative in zip(np.ndindex(2, 3), found, strict=True):
        model.coefs_[0][index] += 1e-7
        assert derivative == pytest.approx((expected_loss() - before) / 1e-7, abs=0.02)
        model.coefs_[0][index] -= 1e-7


def test_class_weights_and_zero_weights_are_row_weights(rng):
    X = rng.normal(size=(60, 3))
    y = (np.arange(60) < 15).astype(int)

    def fit(X, y, weights=None, **params):
        return flat(MLPClassifier(max_iter=3, random_state=0, **params).fit(X, y, weights))

    assert_allclose(fit(X, y, class_weight="balanced"), fit(X, y, np.where(y, 2, 2 / 3)))
    assert_allclose(fit(X, y, np.arange(60) < 40), fit(X[:40], y[:40]))


@pytest.mark.parametrize("kind", LOSSES)
def test_early_stopping_on_x_val_keeps_the_best_weights(rng, kind):
    y = LOSSES[kind][1]
    weights = rng.random(12)
    X, X_val = rng.normal(size=(2, 12, 4))
    model = make(
        kind, early_stopping=True, n_iter_no_change=3, learning_rate_init=0.03, random_state=0
    )
    model.fit(X, y, X_val=X_val, y_val=y, sample_weight_val=weights)
    assert model.n_iter_ == len(model.validation_scores_) < 200
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert model.score(X_val, y, weights) == pytest.approx(model.best_validation_score_)


def test_early_stopping_holds_out_each_class_evenly():
    X = np.zeros((100, 1))
    y = np.arange(100) < 20
    model = MLPClassifier(early_stopping=True, learning_rate_init=0.1, random_state=0).fit(X, y)
    assert (model.best_validation_score_, model.t_) == (0.8, 90 * model.n_iter_)
    with pytest.raises(ValueError, match="validation set is too small"):
        model.fit(X[15:25], y[15:25])


def test_learns_digits_and_warns_if_cut_short():
    X, y = datasets.load_digits(return_X_y=True)
    with pytest.warns(ConvergenceWarning, match=r"Maximum iterations \(60\)"):
        model = MLPClassifier(max_iter=60, random_state=0).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.92


def test_errors_name_the_cause():
    X = np.eye(4)
    y = [0, 1, 0, 1]
    for call, error, message in [
        (lambda: MLPClassifier((3, 0)).fit(X, y), ValueError, "must be > 0"),
        (lambda: MLPClassifier((10**7, 10**7)).fit(X, y), MemoryError, "smaller layers"),
        (lambda: MLPClassifier(solver="lbfgs", dropout=0.1).fit(X, y), ValueError, "dropout"),
        (lambda: MLPClassifier().fit(X, y, X_val=X), ValueError, "together"),
        (lambda: MLPClassifier().fit(X, y, X_val=X, y_val=[7] * 4), ValueError, r"label\(s\) \[7"),
        (lambda: MLPClassifier().fit(X, 2 * X), ValueError, "only 0 and 1"),
        (lambda: MLPRegressor("poisson").fit(X, [-1] * 4), ValueError, "negative"),
        (
            lambda: MLPRegressor(init={"coefs": [X], "intercepts": [y]}).fit(X, y),
            ValueError,
            "size",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


@linux_only
def test_memory_is_the_weights_and_a_batch(run_script):
    peak = run_script("""
        import numpy as np, warnings
        from tests.support.memory import peak_during
        from mlrs import MLPRegressor

        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).random((200_000, 100), np.float32)
        model = MLPRegressor(max_iter=1, early_stopping=True)
        print(peak_during(lambda: model.fit(X, X[:, 0])))
    """)
    assert float(peak) < 15  # of 76 MiB
