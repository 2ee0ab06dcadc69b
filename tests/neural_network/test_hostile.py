"""Networks on hostile data: the reported loss is right, and rows of no weight change nothing."""

import numpy as np
import pytest
from mlrs.neural_network import MLPClassifier, MLPRegressor
from numpy.testing import assert_allclose

from tests.support import hostile

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("seed", hostile.seeds(16))
def test_the_reported_loss_is_that_of_the_weights(seed):
    table = hostile.draw(seed)
    model = MLPRegressor(
        hidden_layer_sizes=5, activation="tanh", solver="lbfgs", max_iter=20, random_state=seed
    )
    model.fit(table.X, table.y, table.weights)
    hidden = np.tanh(table.X.astype(np.longdouble) @ model.coefs_[0] + model.intercepts_[0])
    predictions = (hidden @ model.coefs_[1] + model.intercepts_[1])[:, 0].astype(float)
    assert_allclose(model.predict(table.X), predictions, atol=1e-5)
    penalty = model.alpha * sum((coef**2).sum() for coef in model.coefs_)
    total = table.row_weights @ (predictions - table.y) ** 2 + penalty
    assert_allclose(model.loss_, total / (2 * table.row_weights.sum()), rtol=1e-6)


@pytest.mark.parametrize("seed", hostile.seeds(2))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "params", [{"solver": "lbfgs"}, {"solver": "sgd"}, {"early_stopping": True}], ids=str
)
@pytest.mark.parametrize("cls", [MLPClassifier, MLPRegressor])
def test_rows_of_no_weight_change_nothing(seed, dtype, params, cls):
    table = hostile.make(seed, ["zero_weights"])
    X = table.X.astype(dtype)
    y = table.labels(3)
    kept = table.kept
    model = cls(hidden_layer_sizes=5, batch_size=16, max_iter=5, random_state=0, **params)
    expected = model.fit(X[kept], y[kept], table.weights[kept]).coefs_[0]
    assert_allclose(model.fit(X, y, table.weights).coefs_[0], expected, rtol=1e-5, atol=1e-6)
