"""Trees, forests, boosting and their SHAP values."""

from functools import partial

from workloads import datasets as sets
from workloads import quality as q
from workloads.cases.case import AOCLDA, INTELEX, SKLEARN, Case
from workloads.jobs import boosting, forests
from workloads.jobs.common import fit
from workloads.synthetic import interactions

HESSBOOST = "hessboost"
LIGHTGBM = "LightGBM"
XGBOOST = "XGBoost"
ONNX = "ONNX Runtime"
tree = partial(fit, "tree.DecisionTreeClassifier", random_state=0)
forest = partial(fit, "ensemble.RandomForestClassifier", random_state=0)
regression_forest = partial(fit, "ensemble.RandomForestRegressor", random_state=0)

# fmt: off
CASES = [
    Case("tree/adult", "one full tree, 32,561 x 105", sets.adult,
         tree, {q.accuracy: 0.01}, [SKLEARN, AOCLDA], []),
    Case("tree/fashion", "one full tree, 20,000 x 784", partial(sets.fashion, n_train=20_000),
         tree, {q.accuracy: 0.012}, [SKLEARN, AOCLDA], []),

    # aoclda's forest scores 1.4% higher here than mlrs's, which scores as scikit-learn's does. So
    # scikit-learn runs too, as the reference.
    Case("forest/adult", "100 trees, 32,561 x 105", sets.adult,
         forest, {q.accuracy: 5e-3}, [SKLEARN, AOCLDA], [INTELEX]),
    Case("forest/fashion", "100 trees, 60,000 x 784", sets.fashion,
         forest, {q.accuracy: 7e-3}, [INTELEX], [SKLEARN, AOCLDA]),
    Case("forest/california", "100 regression trees, 16,512 x 8", sets.california,
         regression_forest, {q.r2: 6e-3}, [INTELEX], [SKLEARN]),
    Case("forest/continuous", "100 trees, 20,000 x 12 without ties",
         partial(interactions, n=20_000, d=12),
         forest, {q.accuracy: 8e-3}, [INTELEX, AOCLDA], [SKLEARN]),
    Case("forest/tall", "20 regression trees, 300,000 x 3",
         partial(interactions, n=300_000, d=3, regression=True),
         partial(regression_forest, n_estimators=20), {q.r2: 5e-3}, [INTELEX], [SKLEARN]),
    Case("forest/predict-batch", "100 trees on Letter, one call of 100,000 rows", sets.letter,
         partial(forests.serving, rows=100_000, batches=1), {q.accuracy: 7e-3},
         [SKLEARN, INTELEX], [ONNX]),
    Case("forest/predict-row", "100 trees on Letter, 1,000 calls of one row", sets.letter,
         partial(forests.serving, rows=1_000, batches=1_000), {q.accuracy: 0.012},
         [ONNX], [SKLEARN, INTELEX]),
    # The peers' models are boosters, which are about 1% more accurate here than a forest.
    Case("forest/predict-frame", "1,000 calls of a one-row frame, beside boosters",
         sets.adult_table, forests.frame_serving, {q.accuracy: 0.03}, [LIGHTGBM], [SKLEARN]),
    Case("quantile/california", "100 trees, 16,512 x 8, and three quantiles of 4,128",
         sets.california, forests.quantiles, {q.pinball_loss: 0.01}, ["quantile-forest"], []),

    Case("boost/adult", "100 rounds, 32,561 x 14 with categories", sets.adult_table,
         partial(boosting.histogram, rounds=100), {q.log_loss: 0.01},
         [LIGHTGBM, HESSBOOST], [SKLEARN, XGBOOST]),
    Case("boost/california", "500 rounds, 16,512 x 8", sets.california,
         partial(boosting.histogram, rounds=500), {q.r2: 7e-3},
         [HESSBOOST], [SKLEARN, LIGHTGBM, XGBOOST]),
    Case("boost/letter", "100 rounds, 16,000 x 16, 26 classes", sets.letter,
         partial(boosting.histogram, rounds=100), {q.accuracy: 5e-3},
         [LIGHTGBM], [SKLEARN, XGBOOST, HESSBOOST]),
    Case("boost/fashion", "10 rounds, 10,000 x 784, 10 classes",
         partial(sets.fashion, n_train=10_000), partial(boosting.histogram, rounds=10),
         {q.accuracy: 7e-3}, [LIGHTGBM], [SKLEARN, XGBOOST, HESSBOOST]),
    Case("boost/million", "100 rounds, 1,000,000 x 28", partial(interactions, n=1_000_000, d=28),
         partial(boosting.histogram, rounds=100), {q.log_loss: 0.01},
         [HESSBOOST], [SKLEARN, LIGHTGBM, XGBOOST, "LightGBM quantised"]),
    Case("boost/exact-adult", "100 rounds of depth 3, 32,561 x 105", sets.adult,
         boosting.exact, {q.log_loss: 5e-3}, [XGBOOST], [SKLEARN]),
    Case("boost/exact-california", "100 rounds of depth 3, 16,512 x 8", sets.california,
         boosting.exact, {q.r2: 5e-3}, [XGBOOST], [SKLEARN]),
    Case("boost/predict-batch", "300 trees on California, one call of 200,000 rows",
         sets.california, partial(boosting.serving, rows=200_000, batches=1), {q.r2: 7e-3},
         [HESSBOOST], [SKLEARN, LIGHTGBM, XGBOOST]),
    Case("boost/predict-row", "300 trees on California, 1,000 calls of one row",
         sets.california, partial(boosting.serving, rows=1_000, batches=1_000), {q.r2: 0.015},
         [HESSBOOST], [SKLEARN, LIGHTGBM, XGBOOST]),

    Case("shap/deep-forest", "50 rows, 30 full trees on California", sets.california,
         partial(forests.shap_values, rows=50, n_estimators=30), {q.total: 1e-5},
         ["shapiq"], ["shap"]),
    Case("shap/shallow-forest", "4,128 rows, 100 trees of depth 6 on California", sets.california,
         partial(forests.shap_values, rows=4_128, max_depth=6), {q.total: 3e-5},
         ["shap", "Woodelf"], []),
    # Each library explains a model of its own, so the values agree only roughly.
    Case("shap/booster", "20,000 rows, 100 trees of 31 leaves on California", sets.california,
         partial(boosting.shap_values, rows=20_000), {q.total: 0.03},
         ["Woodelf", HESSBOOST], [LIGHTGBM, XGBOOST]),
]
# fmt: on
