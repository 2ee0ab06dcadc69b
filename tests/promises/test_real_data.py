"""Public data sets, which are not in this repository. docs/architecture.md lists the files."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlrs import AODE, CategoricalNB, LinearRegression, MultinomialNB
from numpy.testing import assert_allclose
from sklearn import naive_bayes
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline

FOLDER = Path(os.environ.get("MLRS_DATA", ""))
pytestmark = pytest.mark.skipif("MLRS_DATA" not in os.environ, reason="MLRS_DATA names no folder")

NIST = ["norris", "pontius", "noint1", "noint2", "filip", "longley"]
NIST += [f"wampler{number}" for number in range(1, 6)]


def table(name):
    return pd.read_csv(FOLDER / f"{name}.csv.gz", keep_default_na=False, na_values=[""])


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(name):
    certified = json.loads((FOLDER / "nist" / "certified.json").read_text())[name]
    rows = pd.read_csv(FOLDER / "nist" / certified["file"], converters={"x": float, "y": float})
    y = rows.pop("y")
    X = rows.to_numpy(float)
    if X.shape[1] == 1:
        X = X ** np.arange(1, certified["degree"] + 1)
    model = LinearRegression(fit_intercept=certified["intercept"]).fit(X, y)
    found = [model.intercept_] * model.fit_intercept + list(model.coef_)
    assert_allclose(found, certified["coefficients"], rtol=1e-7 if name == "filip" else 1e-13)
    errors = model.summary(X, y).std_errors
    assert_allclose(errors, certified["standard_errors"], rtol=1e-6, atol=1e-14)


def test_sms_messages():
    rows = table("sms_spam")
    ours, theirs = (
        make_pipeline(CountVectorizer(), model).fit(rows.text[:4500], rows.label[:4500])
        for model in (MultinomialNB(), naive_bayes.MultinomialNB())
    )
    assert (ours.predict(rows.text) == theirs.predict(rows.text)).all()
    assert_allclose(ours.predict_proba(rows.text), theirs.predict_proba(rows.text), atol=1e-12)


@pytest.mark.parametrize("name", ["house_votes_84", "mushroom"])
def test_aode_beats_naive_bayes(name):
    rows = table(name)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    X, y = rows.iloc[:, :-1], rows.iloc[:, -1]
    naive, aode = (cross_val_score(cls(), X, y, cv=folds).mean() for cls in (CategoricalNB, AODE))
    assert aode > naive + 0.03
