"""Seeded data that is hostile but ordinary: what raw tables hold, and textbook data does not.

`draw(seed)` gives a table with one or more of the `TRAITS`, and targets that depend on it. A test
judges a fit by its objective against a slow oracle, since the coefficients may not be determined.
"""

from dataclasses import dataclass, replace
from os import environ

import numpy as np

SENTINELS = (999_999_999.0, -999_999_999.0, 999_999.0, -9999.0, 2147483647.0, 1e12)


@dataclass(frozen=True)
class Table:
    X: np.ndarray
    #: For each row, a combination of the columns as they were drawn, of about unit variance.
    signal: np.ndarray
    #: For each row, standard normal noise. Copies of a row have noise of their own.
    noise: np.ndarray
    weights: np.ndarray | None = None
    traits: tuple[str, ...] = ()

    @property
    def y(self):
        """A target for regression."""
        return self.signal + 0.5 * self.noise

    def labels(self, n_classes=2):
        """Classes of equal size that overlap."""
        return self.y.argsort().argsort() * n_classes // len(self.y)

    @property
    def row_weights(self):
        """The weights, or ones if there are none."""
        return np.ones(len(self.X)) if self.weights is None else self.weights

    @property
    def kept(self):
        """Which rows have weight."""
        return self.row_weights > 0


def plain(rng, n_rows, n_cols):
    """Independent standard normal columns."""
    X = rng.normal(size=(n_rows, n_cols))
    return Table(X, X @ rng.normal(size=n_cols) / np.sqrt(n_cols), rng.normal(size=n_rows))


def smooth_spectrum(table, rng):
    """Singular values that fall steadily, with no gap to put a rank at."""
    n_cols = table.X.shape[1]
    if rng.random() < 0.5:
        t = table.signal.argsort().argsort() / len(table.signal)
        return replace(table, X=t[:, None] ** np.arange(1, n_cols + 1))
    rotation = np.linalg.qr(rng.normal(size=(n_cols, n_cols)))[0]
    return replace(table, X=table.X * np.logspace(0, -rng.uniform(3, 16), n_cols) @ rotation)


def one_hot(table, rng):
    """Up to four columns become all the levels of one category, and so add up to 1."""
    X = table.X.copy()
    n_levels = min(4, X.shape[1] - 1)
    if n_levels:
        X[:, -n_levels:] = np.eye(n_levels)[X[:, -n_levels:].argmax(axis=1)]
    return replace(table, X=X)


def offsets(table, rng):
    """Some columns lie far from zero, as years and timestamps do."""
    n_cols = table.X.shape[1]
    return replace(table, X=table.X + rng.choice([0, 2000, -1e6, 1.7e9], n_cols))


def units(table, rng):
    """Each column has a unit of its own, from 1e-9 to 1e18."""
    return replace(table, X=table.X * 10.0 ** rng.integers(-9, 19, table.X.shape[1]))


def duplicated_columns(table, rng):
    """About a third of the columns are copies or multiples of others."""
    X = table.X.copy()
    n_cols = X.shape[1]
    for column in rng.permutation(n_cols)[: (n_cols + 1) // 3]:
        other = (column + rng.integers(1, n_cols)) % n_cols
        X[:, column] = rng.choice([1, 1, -1, 2, 0.1]) * X[:, other]
    return replace(table, X=X)


def duplicated_rows(table, rng):
    """The rows are drawn from a quarter as many distinct ones."""
    n_rows = len(table.X)
    rows = rng.integers(0, max(2, n_rows // 4), n_rows)
    return replace(table, X=table.X[rows], signal=table.signal[rows])


def sentinels(table, rng):
    """A code for "unknown" fills one cell, one row, or every so many cells of a column."""
    X = table.X.copy()
    n_rows, n_cols = X.shape
    row = rng.choice([0, n_rows - 1, rng.integers(n_rows)])
    column = rng.integers(n_cols)
    period = rng.choice([8, 10, 16, 50])
    cells = [np.s_[row, column], np.s_[row, :], np.s_[row % period :: period, column]]
    X[cells[rng.integers(3)]] = rng.choice(SENTINELS)
    return replace(table, X=X)


def zero_weights(table, rng):
    """Some rows, or most, have no weight and hold rubbish. The others have whole weights."""
    n_rows = len(table.X)
    is_void = rng.permutation(n_rows) < rng.choice([0.1, 0.6]) * n_rows
    X = table.X.copy()
    X[is_void] = rng.choice(SENTINELS) * rng.integers(0, 2, X[is_void].shape)
    return replace(table, X=X, weights=np.where(is_void, 0.0, rng.integers(1, 4, n_rows)))


#: By name, in the order in which they are applied.
TRAITS = {
    trait.__name__: trait
    for trait in (
        smooth_spectrum,
        one_hot,
        offsets,
        units,
        duplicated_columns,
        duplicated_rows,
        sentinels,
        zero_weights,
    )
}


def make(seed, traits, n_rows=120, n_cols=6):
    """A table with all of the named traits."""
    rng = np.random.default_rng(seed)
    table = plain(rng, n_rows, n_cols)
    applied = tuple(sorted(traits, key=list(TRAITS).index))
    for name in applied:
        table = TRAITS[name](table, rng)
    return replace(table, traits=applied)


def draw(seed, among=tuple(TRAITS), n_rows=(30, 200), n_cols=(1, 10)):
    """A table of a size within the ranges, with one to three traits. Seeds take each in turn."""
    rng = np.random.default_rng([seed, 1])
    traits = {among[seed % len(among)], *rng.choice(among, rng.integers(3)).tolist()}
    shape = (rng.integers(*sizes, endpoint=True) for sizes in (n_rows, n_cols))
    return make(seed, traits, *shape)


def with_outlier(seed):
    """A plain table, exact in float32, but for one cell or one row that holds a sentinel."""
    rng = np.random.default_rng([seed, 2])
    table = plain(rng, rng.choice([6, 12, 40, 100]), rng.choice([1, 2, 4]))
    X = table.X.astype(np.float32)
    columns = slice(None) if seed % 2 else rng.integers(X.shape[1])
    X[rng.integers(len(X)), columns] = rng.choice(SENTINELS[:-1])
    return replace(table, X=X.astype(float))


def seeds(count):
    """The first `count` seeds, or as many as the variable MLRS_SEEDS asks for."""
    return range(int(environ.get("MLRS_SEEDS", count)))
