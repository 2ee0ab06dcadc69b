"""Networks through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import pytest
from mlrs import to_sklearn

from tests.support.conversion import (
    THEIRS,
    assert_agrees_on_classes,
    assert_agrees_on_several_outputs,
    assert_converts,
    data,
)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [mlrs.MLPClassifier((5, 4), "tanh", dropout=0.2, tol=1, random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    "model",
    [mlrs.MLPClassifier((5,), tol=1, random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_several_outputs_agree(model):
    assert_agrees_on_several_outputs(model)


def test_a_poisson_network_agrees_where_scikit_learn_has_one():
    model = mlrs.MLPRegressor("poisson", (4,), "tanh", tol=1, random_state=0)
    X, y, queries = data(model)
    model.fit(X, y)
    if "loss" in THEIRS["MLPRegressor"]().get_params():
        assert_converts(model, queries)
    else:
        with pytest.raises(ValueError, match="poisson"):
            to_sklearn(model)
