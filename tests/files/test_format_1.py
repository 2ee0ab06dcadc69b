"""Files of format 1 open whole: with what further training needs, and not only prediction."""

import json
import pickle
from pathlib import Path

import mlrs
import numpy as np
import pytest
from mlrs._estimator.saving import describe

from tests.files.continued import CASES, continued
from tests.support.files import saved
from tests.support.format_1 import as_format_1
from tests.support.model_files import FOLDER, fitted

RECORDED = json.loads(Path(__file__).with_name("continued.json").read_text())
ROUTES = {
    "as opened": lambda model: model,
    "saved again": lambda model: mlrs.load(saved(model)),
    "pickled": lambda model: pickle.loads(pickle.dumps(model)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", CASES)
def test_a_model_goes_on_as_it_did(name, route):
    for ours, theirs in zip(continued(name, ROUTES[route]), RECORDED[name], strict=True):
        assert ours == theirs or np.allclose(ours, theirs, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("1/*.mlrs")), ids=lambda path: path.stem)
def test_the_migration_gives_the_state_of_a_new_fit(path):
    old = mlrs.load(path)
    new = fitted(path.stem)[0]
    # A new model of plain numbers needs no schema.
    assert vars(old).keys() - {"_schema"} == vars(new).keys() - {"_schema"}
    assert describe(old).attributes == {}


def test_an_output_setting_and_a_users_attribute_survive():
    model = mlrs.PCA(1).fit([[0, 1], [2, 0], [3, 3]])
    opened = as_format_1(model, _sklearn_output_config={"transform": "pandas"}, threshold_=0.5)
    assert list(opened.transform([[0, 0]])) == ["pca0"]
    assert opened.threshold_ == 0.5
