"""Scalers fitted on a cluster, against the same fits on one machine."""

import dask.array as da
import dask.dataframe as dd
import mlrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture
def X(rng):
    """The first partitions lack the first column."""
    X = rng.normal(1e6, 1, (60, 3))
    X[:25, 0] = np.nan
    return X


@pytest.mark.parametrize("scaler", [mlrs.StandardScaler, mlrs.MinMaxScaler])
def test_a_frame_gives_the_fit_of_one_machine(client, X, scaler):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    spread = dd.from_pandas(frame, npartitions=5)
    model = mlrs.dask.fit(scaler(), spread)
    local = scaler().fit(frame)
    assert model.get_feature_names_out().tolist() == ["a", "b", "c"]
    assert_array_equal(model.n_samples_seen_, local.n_samples_seen_)
    assert_allclose(mlrs.dask.transform(model, spread).compute(), local.transform(frame), atol=1e-9)


def test_partitions_may_be_empty_or_have_no_weight(client, X):
    spread = da.from_array(X, chunks=((10, 0, 1, 49), 3))
    weights = np.arange(60) // 10
    model = mlrs.dask.fit(mlrs.StandardScaler(), spread, sample_weight=weights)
    local = mlrs.StandardScaler().fit(X, sample_weight=weights)
    assert_allclose([model.mean_, model.var_], [local.mean_, local.var_], rtol=1e-13)
    with pytest.raises(ValueError, match="MinMaxScaler does not take sample_weight"):
        mlrs.dask.fit(mlrs.MinMaxScaler(), spread, sample_weight=weights)
