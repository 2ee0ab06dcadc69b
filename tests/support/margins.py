"""Hostile cases for the models that minimise a loss of the margin, and a check of optimality."""

import numpy as np
from scipy import sparse

from tests.support import hostile, oracles

CONTAINERS = (np.float64, np.float32, sparse.csr_array)


def assert_optimal(model, problem, tolerance):
    minimum = problem.value(problem.optimum())
    assert problem.value(oracles.coefficients(model)) <= minimum + tolerance * (minimum + 0.1)


def cases(seed):
    """A table with an outlier and a table with other traits, each with its X in some container."""
    with_outlier = hostile.with_outlier(seed)
    yield with_outlier, CONTAINERS[seed % 3](with_outlier.X)
    table = hostile.draw(seed, n_rows=(30, 60), n_cols=(1, 4))
    yield table, CONTAINERS[seed % 2 * 2](table.X)


def kept(table, y):
    """The design, targets and weights of the rows that have weight."""
    return oracles.with_ones(table.X[table.kept]), y[table.kept], table.row_weights[table.kept]
