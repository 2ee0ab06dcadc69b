"""The time to read raw tables, beside scikit-learn's `OrdinalEncoder`, and to serve one row."""

import timeit

import mlrs
import numpy as np
import pandas as pd
import polars as pl
from mlrs import _table
from sklearn.preprocessing import OrdinalEncoder

N_ROWS = 1_000_000
N_LEVELS = (3, 5, 10, 20, 50, 100, 200, 1000, 1000, 10_000)


def best(job, *arguments, repeat=3, number=1):
    return min(timeit.repeat(lambda: job(*arguments), repeat=repeat, number=number)) / number


def read(X):
    return _table.learn(mlrs.DecisionTreeClassifier(), X, _table.Policy("auto"))


def main():
    rng = np.random.default_rng(0)
    levels = (np.array([f"level {i}" for i in range(count)], object) for count in N_LEVELS)
    frame = pd.DataFrame({f"c{j}": rng.choice(own, N_ROWS) for j, own in enumerate(levels)})
    objects = pd.DataFrame({name: frame[name].to_numpy(object) for name in frame}, dtype=object)
    tables = {"pandas": frame, "pandas objects": objects, "Polars": pl.from_pandas(frame)}
    for name, X in tables.items():
        ours = best(read, X)
        theirs = best(OrdinalEncoder().fit_transform, X, repeat=2)
        print(f"{name:>15}: {ours:.2f} s against {theirs:.2f} s")

    forest = mlrs.RandomForestClassifier(random_state=0)
    forest.fit(frame[:20_000], frame.c0[:20_000] == frame.c1[:20_000])
    rows = {"dict": frame.iloc[0].to_dict(), **{name: X[:1] for name, X in tables.items()}}
    for name, row in rows.items():
        print(f"{name:>15}: {1e6 * best(forest.predict, row, number=500):.0f} µs for one row")


if __name__ == "__main__":
    main()
