"""Trains mlrs and scikit-learn on the same real data, and prints each one's score and time."""

import time
from importlib import import_module

import mlrs
from sklearn import datasets
from sklearn.base import is_clusterer
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline


def scale(X):
    """Fills any gaps in the columns, and standardises them."""
    steps = make_pipeline(mlrs.SimpleImputer(), mlrs.StandardScaler())
    columns = mlrs.ColumnTransformer([("all", steps, slice(None))])
    return columns.fit_transform(X.reshape(len(X), -1)).reshape(X.shape)


def load():
    digits, labels = datasets.load_digits(return_X_y=True)
    tumours, diagnoses = datasets.load_breast_cancer(return_X_y=True)
    patients, progress = datasets.load_diabetes(return_X_y=True)
    return {
        "digits": (digits / 16, labels),
        "breast cancer": (scale(tumours), diagnoses),
        "diabetes": (scale(patients), scale(progress)),
    }


MODELS = [
    ("svm.SVC", {"C": 10}, "digits"),
    ("svm.SVC", {}, "breast cancer"),
    ("svm.SVR", {}, "diabetes"),
    ("svm.NuSVR", {}, "diabetes"),
    ("svm.LinearSVC", {}, "digits"),
    ("cluster.KMeans", {"n_clusters": 10, "n_init": 10, "random_state": 0}, "digits"),
    ("cluster.MiniBatchKMeans", {"n_clusters": 10, "random_state": 0}, "digits"),
    ("cluster.AgglomerativeClustering", {"n_clusters": 10}, "digits"),
    ("cluster.DBSCAN", {"eps": 1.3}, "digits"),
    ("cluster.HDBSCAN", {"min_cluster_size": 15, "min_samples": 3}, "digits"),
    ("neighbors.KNeighborsClassifier", {}, "digits"),
    ("neighbors.KNeighborsRegressor", {}, "diabetes"),
    ("tree.DecisionTreeClassifier", {"random_state": 0}, "digits"),
    ("tree.DecisionTreeRegressor", {"max_depth": 3, "random_state": 0}, "diabetes"),
    ("ensemble.RandomForestClassifier", {"n_jobs": -1, "random_state": 0}, "digits"),
    ("ensemble.RandomForestRegressor", {"n_jobs": -1, "random_state": 0}, "diabetes"),
    ("ensemble.ExtraTreesClassifier", {"n_jobs": -1, "random_state": 0}, "breast cancer"),
    ("ensemble.HistGradientBoostingClassifier", {}, "breast cancer"),
    ("ensemble.HistGradientBoostingRegressor", {"max_depth": 3}, "diabetes"),
    ("ensemble.GradientBoostingClassifier", {"random_state": 0}, "breast cancer"),
    ("ensemble.GradientBoostingRegressor", {"random_state": 0}, "diabetes"),
    ("linear_model.LinearRegression", {}, "diabetes"),
    ("linear_model.Ridge", {}, "diabetes"),
    ("linear_model.Lasso", {"alpha": 0.1}, "diabetes"),
    ("linear_model.LassoCV", {}, "diabetes"),
    ("linear_model.ElasticNet", {"alpha": 0.001}, "diabetes"),
    ("linear_model.ElasticNetCV", {}, "diabetes"),
    ("linear_model.RidgeCV", {}, "diabetes"),
    ("linear_model.RidgeClassifier", {}, "digits"),
    ("linear_model.LogisticRegression", {}, "digits"),
    ("linear_model.LogisticRegressionCV", {"Cs": 3, "cv": 3}, "digits"),
    ("decomposition.PCA", {"n_components": 10}, "digits"),
    ("decomposition.TruncatedSVD", {"n_components": 10}, "digits"),
    ("decomposition.IncrementalPCA", {"n_components": 10}, "digits"),
    ("manifold.TSNE", {}, "diabetes"),
    ("naive_bayes.GaussianNB", {}, "breast cancer"),
    ("naive_bayes.MultinomialNB", {}, "digits"),
    ("neural_network.MLPClassifier", {"learning_rate_init": 0.01, "random_state": 0}, "digits"),
    ("neural_network.BernoulliRBM", {"n_components": 64, "random_state": 0}, "digits"),
]


def evaluate(model, X, y):
    """Returns the seconds that a model takes, and its score.

    The score is accuracy or R² on held-out rows, the adjusted Rand index of a clustering, the
    fraction of variance that PCA keeps, t-SNE's divergence, or an RBM's pseudo-likelihood.
    """
    if hasattr(model, "n_components"):
        start = time.perf_counter()
        model.fit_transform(X)
        seconds = time.perf_counter() - start
        if hasattr(model, "kl_divergence_"):
            return seconds, model.kl_divergence_
        ratios = getattr(model, "explained_variance_ratio_", None)
        return seconds, model.score_samples(X).mean() if ratios is None else ratios.sum()
    if is_clusterer(model):
        start = time.perf_counter()
        clusters = model.fit_predict(X)
        return time.perf_counter() - start, adjusted_rand_score(y, clusters)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    start = time.perf_counter()
    model.fit(X_train, y_train).predict(X_test)
    return time.perf_counter() - start, model.score(X_test, y_test)


def main():
    mlrs.show_versions()
    data = load()
    print(f"\n{'':47}{'score':^19}{'milliseconds':^19}")
    print(f"{'model':32}{'data':15}{'mlrs':>8}{'sklearn':>9}{'mlrs':>10}{'sklearn':>9}{'lead':>8}")
    for path, params, name in MODELS:
        module, estimator = path.split(".")
        results = []
        for library in ("mlrs", "sklearn"):
            model = getattr(import_module(f"{library}.{module}"), estimator)(**params)
            results.append(min(evaluate(model, *data[name]) for _ in range(5)))
        (ours, our_score), (theirs, their_score) = results
        print(
            f"{estimator:32}{name:15}{our_score:8.3f}{their_score:9.3f}"
            f"{1000 * ours:10.1f}{1000 * theirs:9.1f}{theirs / ours:7.1f}x"
        )
    print_generated_digits(data["digits"][0])
    print_keywords()
    print_intervals_and_outliers(*data["diabetes"])
    print_explanation()


def print_intervals_and_outliers(X, y):
    """Prints how often a 90% interval holds, and the most unusual samples."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    forest = mlrs.RandomForestQuantileRegressor(min_samples_leaf=5, random_state=0)
    low, high = forest.fit(X_train, y_train).predict(X_test, quantiles=[0.05, 0.95]).T
    coverage = ((low <= y_test) & (y_test <= high)).mean()
    print(f"\nA quantile forest's 90% intervals hold for {coverage:.0%} of new patients.")
    scores = mlrs.IsolationForest(random_state=0).fit(X).score_samples(X)
    print(f"The most unusual patients, by an IsolationForest: {scores.argsort()[:3].tolist()}")


def print_explanation():
    """Prints the measurements that do most to one patient's prediction, by their SHAP values."""
    patients = datasets.load_diabetes(scaled=False)
    booster = mlrs.HistGradientBoostingRegressor(max_depth=3).fit(patients.data, patients.target)
    explainer = mlrs.inspection.TreeExplainer(booster)
    row = patients.data[0]
    values = explainer.shap_values(row)
    average = explainer.expected_value
    print(f"\nWhy a booster predicts {average + values.sum():.0f}, and not the mean {average:.0f}:")
    for index in (-abs(values)).argsort()[:3]:
        print(f"{values[index]:+6.1f} for {patients.feature_names[index]} = {row[index]:g}")


def print_keywords():
    """Prints the words that set the description of each data set apart from the others."""
    loaders = datasets.load_digits, datasets.load_breast_cancer, datasets.load_diabetes
    vectorizer = mlrs.TfidfVectorizer(stop_words="english", token_pattern="[a-z]{4,}", max_df=1)
    weights = vectorizer.fit_transform(loader().DESCR for loader in loaders).toarray()
    print("\nKeywords by a TfidfVectorizer:")
    for row in weights:
        print(*vectorizer.get_feature_names_out()[(-row).argsort()[:5]])


def print_generated_digits(digits):
    """Prints digits sampled from a deep belief network, which scikit-learn does not have."""
    drawn = mlrs.DeepBeliefNetwork((128, 128), random_state=0).fit(digits).sample(6)
    print("\nDreamt by a DeepBeliefNetwork:")
    for row in drawn.reshape(-1, 8, 8).transpose(1, 0, 2):
        print("".join(2 * " .+#"[min(int(4 * value), 3)] for value in row.ravel()))


if __name__ == "__main__":
    main()
