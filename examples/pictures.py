"""Draws the picture of each family's page: python examples/pictures.py [folder]."""

import io
import sys
from itertools import product
from pathlib import Path

import mlrs
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from mlrs import plot
from PIL import Image
from sklearn import datasets

STYLE = {"font.size": 9, "axes.titlesize": 10, "axes.spines.top": False, "axes.spines.right": False}


def svm(figure):
    X, y = datasets.make_moons(160, noise=0.17, random_state=0)
    plot.decision_boundary(mlrs.SVC(C=10).fit(X, y), X, y, ax=figure.subplots())


def kmeans(figure):
    X, _ = datasets.make_blobs(600, centers=5, cluster_std=1.1, random_state=11)
    plot.clusters(mlrs.KMeans(5, n_init=5, random_state=0).fit(X), X, ax=figure.subplots())


def two_of_iris(*columns):
    iris = datasets.load_iris()
    names = [iris.feature_names[j] for j in columns]
    return iris.data[:, columns], iris.target_names[iris.target], names


def neighbors(figure):
    X, y, names = two_of_iris(0, 1)
    left, right = figure.subplots(1, 2, sharey=True)
    for k, ax in (1, left), (15, right):
        model = mlrs.KNeighborsClassifier(k).fit(X, y)
        plot.decision_boundary(model, X, y, feature_names=names, ax=ax).set_title(f"k = {k}")
    left.get_legend().remove()
    right.set_ylabel("")


def hierarchy(figure):
    model = mlrs.AgglomerativeClustering(3).fit(datasets.load_iris().data)
    plot.dendrogram(model, ax=figure.subplots())


def trees(figure):
    days = list(product(["sun", "cloud", "rain"], ["calm", "windy"], range(5, 36, 2)))
    walks = {"sun": lambda _, heat: heat < 28, "cloud": lambda _, heat: heat > 10}
    walks["rain"] = lambda wind, _: wind == "calm"
    y = ["walk" if walks[sky](wind, heat) else "stay in" for sky, wind, heat in days]
    model = mlrs.C45Classifier(categorical_features=[0, 1]).fit(np.array(days, dtype=object), y)
    plot.tree(model, feature_names=["sky", "wind", "temperature"], ax=figure.subplots())


def forests(figure):
    wine = datasets.load_wine()
    model = mlrs.RandomForestClassifier(random_state=0).fit(wine.data, wine.target)
    plot.feature_importances(model, feature_names=wine.feature_names, ax=figure.subplots())


def boosting(figure):
    X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
    model = mlrs.HistGradientBoostingRegressor(
        early_stopping=True, validation_fraction=0.3, n_iter_no_change=40, random_state=0
    ).fit(X, y)
    left, right = figure.subplots(1, 2)
    plot.loss_curve(model, ax=left)
    plot.feature_importances(model, ax=right)


def linear(figure):
    X, y, names = two_of_iris(2, 3)
    left, right = figure.subplots(1, 2)
    newton = mlrs.LogisticRegression().fit(X, y)
    plot.decision_boundary(newton, X, y, feature_names=names, ax=left)
    plot.loss_curve(newton, label="Newton", ax=right)
    descent = mlrs.LogisticRegression(solver="gd", max_iter=10_000).fit(X, y)
    plot.loss_curve(descent, label="gradient descent", ax=right).set_xscale("log")


def pca(figure):
    model = mlrs.PCA(0.99).fit(datasets.load_digits().data)
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    plot.explained_variance(model, ax=left)
    plot.filters(model, 16, ax=right).set_title("the first 16 components")


def bayes(figure):
    wine = datasets.load_wine()
    X = wine.data[:, [0, 6]]
    y = wine.target_names[wine.target]
    model = mlrs.GaussianNB().fit(X, y)
    names = ["alcohol", "flavanoids"]
    plot.decision_boundary(model, X, y, feature_names=names, ax=figure.subplots())


def neural(figure):
    X, y = datasets.load_digits(return_X_y=True)
    left, middle, right = figure.subplots(1, 3)
    for solver in "sgd", "adam":
        model = mlrs.MLPClassifier(solver=solver, tol=2e-3, max_iter=1000, random_state=0)
        plot.loss_curve(model.fit(X / 16, y), label=solver, ax=left)
    left.set_title("a perceptron's loss")
    network = mlrs.DeepBeliefNetwork((64, 64), random_state=0).fit(X)
    plot.filters(network, 20, columns=4, ax=middle).set_title("a belief network's filters")
    plot.samples(network, 20, columns=4, ax=right).set_title("and its samples")


PICTURES = svm, kmeans, neighbors, hierarchy, trees, forests, boosting, linear, pca, bayes, neural


def main(folder):
    for draw in PICTURES:
        with rc_context(STYLE):
            figure = Figure((7.2, 3.2), dpi=110, layout="constrained")
            buffer = io.BytesIO()
            draw(figure)
            figure.savefig(buffer, format="png")
        # A palette makes the file a third of the size.
        image = Image.open(buffer).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
        path = folder / f"{draw.__name__}.png"
        image.save(path, optimize=True)
        print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images")
