"""The workloads: a job, its data, the fastest peers, and what counts as an answer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from workloads import datasets as sets
from workloads import jobs
from workloads.jobs import accuracy, inertia, objective, r2, total, variance


@dataclass(frozen=True)
class Case:
    name: str
    about: str
    load: Callable[[sets.Source], sets.Data]
    job: Callable[[str, sets.Data], jobs.Work]
    quality: Callable[[sets.Data, Any], float]
    #: The fraction by which a result may be worse than that of the first peer that gave one.
    slack: float
    peers: tuple[str, ...]

    def counts(self, quality: float, reference: float) -> bool:
        gap = quality / reference - 1
        if self.quality in (accuracy, r2):
            return gap >= -self.slack
        return gap <= self.slack if self.quality in (inertia, objective) else abs(gap) <= self.slack


SKLEARN = ("scikit-learn",)
BOTH = ("scikit-learn", "intelex")
BOOSTERS = ("scikit-learn", "LightGBM", "XGBoost")
svc = partial(jobs.fit_predict, "svm.SVC")
tree = partial(jobs.fit, "tree.DecisionTreeClassifier", random_state=0)
forest = partial(jobs.fit, "ensemble.RandomForestClassifier", random_state=0)
boosted_classes = partial(jobs.boosting, kind="Classifier")
boosted_values = partial(jobs.boosting, kind="Regressor")

# fmt: off
CASES = {case.name: case for case in [
    Case("kmeans/fashion", "60,000 x 784, k = 100, 50 steps", sets.fashion,
         partial(jobs.lloyd, k=100), inertia, 1e-4, BOTH),
    Case("kmeans/blobs", "1,000,000 x 16, k = 64, 50 steps", sets.blobs,
         partial(jobs.lloyd, k=64), inertia, 1e-4, (*SKLEARN, "faiss")),
    Case("kmeans/cities", "234,908 x 2, k = 500", sets.cities,
         partial(jobs.kmeans, k=500), inertia, 0.03, BOTH),
    Case("hierarchy/ward-letter", "16,000 x 16", sets.letter,
         partial(jobs.heights, linkage="ward"), total, 1e-3, (*SKLEARN, "fastcluster")),
    Case("hierarchy/average-letter", "16,000 x 16", sets.letter,
         partial(jobs.heights, linkage="average"), total, 1e-3, (*SKLEARN, "fastcluster")),
    Case("hierarchy/ward-cities", "60,000 x 2", partial(sets.cities, n=60_000),
         partial(jobs.heights, linkage="ward"), total, 1e-4, ("fastcluster",)),
    Case("hierarchy/single-cities", "234,908 x 2", sets.cities,
         partial(jobs.heights, linkage="single"), total, 1e-6, ("quitefastmst",)),
    Case("knn/cube", "1,000,000 x 3, 10 nearest to 200,000", sets.cube,
         partial(jobs.neighbours, k=10), total, 1e-6, (*BOTH, "pykdtree")),
    Case("knn/shuttle", "43,500 x 9, 5 nearest to 14,500", sets.shuttle,
         partial(jobs.neighbours, k=5), total, 1e-6, (*SKLEARN, "pykdtree")),
    Case("knn/fashion", "60,000 x 784, 5 nearest to 10,000", sets.fashion,
         partial(jobs.neighbours, k=5), total, 1e-6, BOTH),
    Case("svm/adult", "32,561 x 105, and predict", sets.adult, svc, accuracy, 1e-3, BOTH),
    Case("svm/letter", "16,000 x 16, C = 10, and predict", sets.letter,
         partial(svc, C=10), accuracy, 2e-3, BOTH),
    Case("svm/fashion", "15,000 x 784, C = 10, and predict",
         partial(sets.fashion, n_train=15_000, n_test=5_000),
         partial(svc, C=10), accuracy, 2e-3, BOTH),
    Case("svm/california", "SVR, 16,512 x 8, C = 10, and predict", sets.california,
         partial(jobs.fit_predict, "svm.SVR", C=10), r2, 3e-4, BOTH),
    Case("svm/linear-adult", "LinearSVC, 32,561 x 105", sets.adult,
         partial(jobs.fit, "svm.LinearSVC"), accuracy, 1e-3, SKLEARN),
    Case("tree/adult", "32,561 x 105", sets.adult, tree, accuracy, 0.01, SKLEARN),
    Case("tree/fashion", "20,000 x 784", partial(sets.fashion, n_train=20_000),
         tree, accuracy, 0.015, SKLEARN),
    Case("forest/adult", "32,561 x 105, 100 trees", sets.adult, forest, accuracy, 5e-3, BOTH),
    Case("forest/fashion", "60,000 x 784, 100 trees", sets.fashion, forest, accuracy, 5e-3, BOTH),
    Case("forest/california", "16,512 x 8, 100 regression trees", sets.california,
         partial(jobs.fit, "ensemble.RandomForestRegressor", random_state=0), r2, 0.01, BOTH),
    Case("forest/predict-batch", "Letter, one call of 100,000 rows", sets.letter,
         partial(jobs.serving, rows_per_call=100_000, calls=1), accuracy, 7e-3, BOTH),
    Case("forest/predict-row", "Letter, 1,000 calls of one row", sets.letter,
         partial(jobs.serving, rows_per_call=1, calls=1_000), accuracy, 0.012,
         (*SKLEARN, "ONNX Runtime")),
    Case("boost/adult", "32,561 x 14, with categories", sets.adult_table,
         boosted_classes, accuracy, 3e-3, BOOSTERS),
    Case("boost/letter", "16,000 x 16, 26 classes", sets.letter,
         boosted_classes, accuracy, 0.01, BOOSTERS),
    Case("boost/california", "16,512 x 8", sets.california, boosted_values, r2, 0.01, BOOSTERS),
    Case("boost/friedman", "1,000,000 x 20", sets.friedman, boosted_values, r2, 2e-3, BOOSTERS),
    Case("boost/exact-adult", "32,561 x 105, depth 3", sets.adult,
         partial(jobs.exact_boosting, kind="Classifier"), accuracy, 5e-3, (*SKLEARN, "XGBoost")),
    Case("boost/exact-california", "16,512 x 8, depth 3", sets.california,
         partial(jobs.exact_boosting, kind="Regressor"), r2, 0.01, (*SKLEARN, "XGBoost")),
    Case("boost/predict-batch", "California, one call of 500,000 rows", sets.california,
         partial(jobs.boosted_serving, rows_per_call=500_000, calls=1), r2, 0.015, BOOSTERS),
    Case("boost/predict-row", "California, 4,000 calls of one row", sets.california,
         partial(jobs.boosted_serving, rows_per_call=1, calls=4_000), r2, 0.015, BOOSTERS),
    Case("pca/fashion", "60,000 x 784 to 50, and transform", sets.fashion,
         jobs.projection, variance, 1e-5, BOTH),
    Case("linear/tall", "1,000,000 x 100", sets.plane,
         jobs.linear, r2, 1e-6, (*BOTH, "scikit-learn Ridge")),
    Case("linear/logistic-adult", "32,561 x 105", sets.adult,
         jobs.logistic, objective, 1e-4, (*SKLEARN, "scikit-learn newton-cholesky")),
    Case("linear/logistic-fashion", "20,000 x 784, 10 classes",
         partial(sets.fashion, n_train=20_000),
         jobs.logistic, objective, 1e-3, (*SKLEARN, "scikit-learn newton-cg")),
    Case("bayes/gaussian-fashion", "60,000 x 784, and predict", sets.fashion,
         partial(jobs.fit_predict, "naive_bayes.GaussianNB"), accuracy, 5e-3, SKLEARN),
    Case("bayes/multinomial-sms", "900,000 sparse rows", sets.sms,
         partial(jobs.fit, "naive_bayes.MultinomialNB"), accuracy, 1e-4, SKLEARN),
    Case("mlp/fashion", "784-256-10, 5 epochs of 60,000", sets.fashion,
         partial(jobs.perceptron, hidden=256, epochs=5), accuracy, 0.015, (*SKLEARN, "PyTorch")),
    Case("mlp/letter", "16-100-26, 50 epochs of 16,000", sets.letter,
         partial(jobs.perceptron, hidden=100, epochs=50), accuracy, 0.015, (*SKLEARN, "PyTorch")),
]}
# fmt: on
