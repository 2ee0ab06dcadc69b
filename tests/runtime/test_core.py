"""Each real call into the core, replayed with one argument changed, may fail but not panic."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils import get_tags

from tests.support.registry import ESTIMATORS, outputs, problem
from tests.support.replay import replay

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("entry", ESTIMATORS, ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_mismatched_arguments_do_not_panic(entry, container, core_calls):
    model = entry.make()
    X, y = problem(model, n=24, d=3)
    X = container(X) if get_tags(model).input_tags.sparse else X
    outputs(model.fit(X, y), X)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, y)
    replay(core_calls)
