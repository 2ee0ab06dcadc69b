"""Raw tables through a pipeline, and whole programs."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.compose import make_column_selector
from sklearn.pipeline import make_pipeline

from workloads.datasets import Data
from workloads.jobs.common import Work, calls, maker, one_row_frames

SCRIPTS = Path(__file__).parents[1] / "scripts"
#: The arguments of Python that put each library under an unchanged scikit-learn program.
RUNNERS = {"mlrs": ["-m", "mlrs"], "scikit-learn": [], "intelex": ["-m", "sklearnex"]}


def preparation_maker(library: str) -> Callable[[], Any]:
    """Fills all gaps, scales the numbers and one-hot encodes the rest."""
    imputer = maker(library, "impute.SimpleImputer")
    scaler = maker(library, "preprocessing.StandardScaler")
    encoder = maker(library, "preprocessing.OneHotEncoder", handle_unknown="ignore")
    # One job is scikit-learn's faster setting here.
    by_column = maker(library, "compose.ColumnTransformer", n_jobs=None)

    def new() -> Any:
        scale = make_pipeline(imputer(strategy="median"), scaler())
        encode = make_pipeline(imputer(strategy="most_frequent"), encoder(sparse_output=False))
        return by_column(
            [
                ("scale", scale, make_column_selector(dtype_include="number")),
                ("encode", encode, make_column_selector(dtype_exclude="number")),
            ]
        )

    return new


def preparation(library: str, d: Data) -> Work:
    new = preparation_maker(library)
    return lambda: new().fit_transform(d.X)


def serving(library: str, d: Data) -> Work:
    classifier = maker(library, "linear_model.LogisticRegression", max_iter=1000)()
    model = make_pipeline(preparation_maker(library)(), classifier).fit(d.X, d.y)
    return calls(model.predict, one_row_frames(d, 300))


def script(name: str, library: str, d: Data) -> Work:
    """A whole program, which reads CSV with the target last, and ends by printing its score."""
    table = pd.DataFrame(d.X).assign(target=d.y).to_csv(index=False).encode()
    command = [sys.executable, *RUNNERS[library], SCRIPTS / f"{name}.py"]

    def work() -> float:
        done = subprocess.run(command, input=table, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode().strip().rpartition("\n")[2])
        return float(done.stdout.split()[-1])

    return work
