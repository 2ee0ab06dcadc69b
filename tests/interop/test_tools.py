"""treelite and MLflow, used as the manual says."""

import re
import warnings
from pathlib import Path

import mlrs
import numpy as np
import pytest
import treelite
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.inspection import partial_dependence

PAGE = Path(__file__).parents[2] / "docs" / "tools.md"
FAMILIES = ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_treelite_predicts_as_the_model_does(rng, family, n_classes):
    X = rng.normal(size=(300, 4)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2]
    if family != "GradientBoosting":
        X[::7, 0] = np.nan
    cls = getattr(mlrs, family + ("Classifier" if n_classes else "Regressor"))
    model = cls(random_state=0, **{"max_iter" if "Hist" in family else "n_estimators": 5})
    model.fit(X[:200], (np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y)[:200])

    imported = treelite.sklearn.import_model(mlrs.to_sklearn(model))
    found = treelite.gtil.predict(imported, X, nthread=1).reshape(len(X), -1)
    expected = model.predict_proba(X) if is_classifier(model) else model.predict(X)[:, None]
    assert_allclose(found, expected[:, -found.shape[1] :], atol=1e-5)


def test_the_manuals_recipe_for_mlflow(run_script, tmp_path):
    (recipe,) = re.findall(r"```python\n(import mlflow.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    wheel = tmp_path / "mlrs-0-py3-none-any.whl"
    wheel.touch()
    script = f"""
        from pathlib import Path
        import mlflow, mlrs, pandas as pd, pytest
        from sklearn.pipeline import make_pipeline

        wheel = Path({str(wheel)!r})
        X = pd.DataFrame({{"sky": ["sun", "rain", "fog"] * 20, "wind": range(60)}})
        y = (X["sky"] == "sun") * 10.0 + X["wind"]
        forest = mlrs.RandomForestRegressor(3).fit(X, y)
        booster = mlrs.HistGradientBoostingClassifier(max_iter=3).fit(X, y > 30)
        pipeline = make_pipeline(mlrs.DecisionTreeRegressor()).fit(X, y)
        with pytest.raises(mlflow.MlflowException, match="trusted"):
            mlflow.sklearn.log_model(forest, name="refused", pip_requirements=[])

        for model in forest, booster, pipeline:
            exec({recipe!r})
            assert (served.predict(X) == model.predict(X)).all()
            folder = Path(mlflow.artifacts.download_artifacts(logged.model_uri))
            required = (folder / "requirements.txt").read_text().split()
            assert not [name for name in required if name.startswith("mlrs")]
            assert [(folder / name).exists() for name in required if "mlrs" in name] == [True]
    """
    run_script(
        script,
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_SKIP_PIP_REQUIREMENTS_CHECK="true",
        MLFLOW_ALLOW_FILE_STORE="true",
        MLFLOW_TRACKING_URI=(tmp_path / "runs").as_uri(),
    )


def test_shap_and_treelite_refuse_our_own_classes(rng):
    """They would read a categorical split as a threshold."""
    with warnings.catch_warnings(action="ignore"):
        shap = pytest.importorskip("shap")
    X = rng.normal(size=(40, 2))
    for family in "DecisionTree", *FAMILIES:
        for kind in "Classifier", "Regressor":
            model = getattr(mlrs, family + kind)(max_depth=1).fit(X, X[:, 0] > 0)
            # This registers our classes with the bases that it looks for.
            partial_dependence(model, X, [0], grid_resolution=2)
            with pytest.raises(ValueError, match="not yet supported"):
                shap.TreeExplainer(model)
            with pytest.raises(treelite.TreeliteError, match="Not supported"):
                treelite.sklearn.import_model(model)
