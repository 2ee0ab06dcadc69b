"""Data and estimators for the tests of gradient boosting."""

import mlrs
import numpy as np
from sklearn.base import is_classifier

HISTOGRAM = [mlrs.HistGradientBoostingClassifier, mlrs.HistGradientBoostingRegressor]
EXACT = [mlrs.GradientBoostingClassifier, mlrs.GradientBoostingRegressor]
ALL = HISTOGRAM + EXACT
REGRESSORS = [mlrs.HistGradientBoostingRegressor, mlrs.GradientBoostingRegressor]


def make(cls, n_stages=8, **params):
    """A seeded estimator of either kind."""
    return cls(**{stages_param(cls): n_stages, "random_state": 0} | params)


def stages_param(cls):
    return "max_iter" if cls in HISTOGRAM else "n_estimators"


def stopping(cls, patience=3):
    """The parameters that turn early stopping on."""
    return {"n_iter_no_change": patience} | ({"early_stopping": True} if cls in HISTOGRAM else {})


def table(n_classes=0, n=600, seed=0):
    """Features of 60 values that float32 holds, and labels or else positive targets."""
    rng = np.random.default_rng(seed)
    X = rng.integers(-30, 30, size=(n, 5)) / 16
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3] / 2 + rng.normal(size=n) / 2
    if not n_classes:
        return X, np.exp(signal / 3)
    return X, np.digitize(signal, np.quantile(signal, np.arange(1, n_classes) / (n_classes + 0.3)))


def table_for(cls, n_classes=2, **options):
    return table(n_classes if is_classifier(cls()) else 0, **options)


def weights_for(y):
    return np.random.default_rng(1).uniform(0.5, 2, len(y))


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)
