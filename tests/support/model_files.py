"""The model files that every later release has to open, with the answers that they gave.

Run `python -m tests.support.model_files` at a release. It adds a file in the present format for
each class that lacks one, and never rewrites one. Until then, a new class needs no file.
"""

import json
import warnings
from pathlib import Path

import mlrs
import numpy as np
import pandas as pd
from mlrs._files.archive import FORMAT_VERSION
from sklearn.base import is_classifier

from tests.support.registry import ESTIMATORS, outputs, problem

FOLDER = Path(__file__).parents[1] / "models"
NAMES = [entry.name for entry in ESTIMATORS] + ["KDTree"]
TAKE_CATEGORIES = ("Tree", "Forest", "ID3", "C45", "Categorical", "Mixed", "AODE")


def rows(name, X):
    """A frame, with a column of strings where the class takes one."""
    frame = pd.DataFrame(np.array(X), columns=["a", "b", "größe"])
    if name != "KDTree" and any(part in name for part in TAKE_CATEGORIES):
        frame["a"] = frame["a"].map("№{:.0f}".format)
    return frame


def answers(model, X):
    found = model.query(X, k=2) if isinstance(model, mlrs.KDTree) else outputs(model, X)
    return [answer.tolist() for answer in found]


def fitted(name):
    """A small model, and some of its rows."""
    if name == "KDTree":
        X = problem(mlrs.SVC(), n=24, d=3)[0]
        return mlrs.KDTree(X, metric="manhattan"), X[:6]
    model = ESTIMATORS[NAMES.index(name)].make()
    model.set_params(**{"hidden_layer_sizes": (4,)} if "MLP" in name else {})
    X, y = problem(model, n=24, d=3)
    y = np.array(["no", "да", "猫"])[y] if is_classifier(model) else y
    with warnings.catch_warnings(action="ignore"):
        return model.fit(rows(name, X), y), X[:6]


if __name__ == "__main__":
    folder = FOLDER / str(FORMAT_VERSION)
    folder.mkdir(exist_ok=True)
    for name in NAMES:
        path = folder / f"{name}.mlrs"
        if not path.exists():
            model, X = fitted(name)
            mlrs.save(model, path)
            record = {"X": X.tolist(), "answers": answers(model, rows(name, X))}
            path.with_suffix(".json").write_text(json.dumps(record) + "\n")
