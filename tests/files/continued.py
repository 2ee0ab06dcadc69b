"""What a model from a file of format 1 does with the state that prediction does not read.

`continued.json` holds what this gave when files were read straight into attributes, with no
migration. Like the files, it is never rewritten.
"""

import json
import warnings

import mlrs
import numpy as np
from sklearn.base import is_classifier

from tests.support.model_files import FOLDER, answers, rows
from tests.support.registry import problem

FORESTS = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
CASES = [
    *("AODE", "BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MixedNB"),
    *("MultinomialNB", "BernoulliRBM", "DeepBeliefNetwork", "MLPClassifier", "MLPRegressor"),
    *("LinearRegression", "LogisticRegression", "Ridge", "PCA", "MiniBatchKMeans"),
    *FORESTS,
]


def data(model, name, n_rows):
    """With 24 rows, the training data of the file."""
    X, y = problem(model, n=n_rows, d=3)
    return rows(name, X), np.array(["no", "да", "猫"])[y] if is_classifier(model) else y


def continued(name, reopen=lambda model: model):
    """The answers after further training, and a forest's bags. `reopen` may copy the model."""
    path = FOLDER / "1" / f"{name}.mlrs"
    model = reopen(mlrs.load(path))
    queries = rows(name, json.loads(path.with_suffix(".json").read_text())["X"])
    found = []
    with warnings.catch_warnings(action="ignore"):
        if name in FORESTS:
            X, y = data(model, name, 24)
            found.append(np.array(model.estimators_samples_).tolist())
            if model.bootstrap:
                permuted = model.oob_permutation_importance(X, y, random_state=0)
                found.append(permuted.importances.tolist())
                # No tree is added, so the score is that of the trees and bags in the file.
                found.append(
                    [model.set_params(warm_start=True, oob_score=True).fit(X, y).oob_score_]
                )
            model.set_params(warm_start=True, n_estimators=7).fit(X, y)
            return [
                *found,
                np.array(model.estimators_samples_).tolist(),
                model.apply(X)[:, :5].tolist(),
            ]
        if hasattr(model, "sample"):
            return [model.sample(2).tolist()]
        if hasattr(model, "partial_fit"):
            found += answers(model.partial_fit(*data(model, name, 30)), queries)
        if hasattr(model, "warm_start"):
            model.set_params(warm_start=True, max_iter=2).fit(*data(model, name, 40))
            found += answers(model, queries)
    return [np.asarray(answer).tolist() for answer in found]
