"""What the pictures hold, read back from matplotlib's artists."""

from itertools import combinations

import matplotlib
import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text
from mlrs import plot
from mlrs.cluster import linkage
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier as PeerTree

matplotlib.use("agg")

X, Y = make_blobs(60, centers=[[0, 0], [8, 1], [3, 9]], random_state=0)
IRIS = load_iris()
# Read as mathematics, the first would fail to draw. Legends may drop the second.
AWKWARD = [r"$\nonsense{$", "_hidden", "$1 to $2"]


@pytest.fixture
def ax():
    figure = Figure(dpi=72)
    FigureCanvasAgg(figure)
    return figure.subplots()


@pytest.fixture(scope="module")
def network():
    model = mlrs.DeepBeliefNetwork((6, 4), n_iter=1, wake_sleep_iter=2, random_state=0)
    return model.fit(load_digits().data[:100])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def points(ax, label):
    (found,) = [c for c in ax.collections if c.get_label() == label]
    return np.asarray(found.get_offsets())


def dot_colours(ax):
    return [to_hex(colour) for colour in ax.collections[0].get_facecolors()]


def words(ax):
    return [text.get_text() for text in ax.texts if text.get_text()]


def assert_plain(ax, expected):
    ax.figure.canvas.draw()
    shown = [text for text in ax.findobj(Text) if text.get_visible()]
    for word in expected:
        found = [text for text in shown if word in text.get_text()]
        assert found, word
        assert not any(text.get_parse_math() for text in found)


def test_clusters_are_coloured_by_label_around_their_centres(ax):
    model = mlrs.KMeans(3, random_state=0).fit(X)
    assert plot.clusters(model, X, ax=ax) is ax
    assert_array_equal(ax.collections[0].get_offsets(), X)
    assert dot_colours(ax) == [to_hex(f"C{label}") for label in model.labels_]
    assert_array_equal(points(ax, "centre"), model.cluster_centers_)
    assert legend(ax) == ["cluster 0", "cluster 1", "cluster 2", "centre"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [mlrs.KMeans, mlrs.AgglomerativeClustering])
def test_rows_and_centres_share_one_projection(ax, kind, form):
    model = kind(3)
    if kind is mlrs.KMeans:
        model.set_params(tol=0, random_state=0)
    plot.clusters(model.fit(form(IRIS.data)), form(IRIS.data), ax=ax)
    rows, centres = (np.asarray(c.get_offsets()) for c in ax.collections)
    assert_allclose(rows, mlrs.PCA(2).fit_transform(IRIS.data), atol=1e-8)
    assert_allclose(centres, [rows[model.labels_ == k].mean(axis=0) for k in range(3)], atol=1e-8)


def test_one_feature_is_drawn_against_the_cluster(ax):
    model = mlrs.KMeans(2, init=[[0], [9]]).fit([[0], [2], [9]])
    plot.clusters(model, [[0], [2], [9]], ax=ax)
    assert points(ax, "centre").tolist() == [[1, 0], [9, 1]]


def test_many_clusters_have_different_colours_and_no_long_legend(ax):
    plot.clusters(mlrs.KMeans(25, random_state=0).fit(X), X, ax=ax)
    assert len(set(dot_colours(ax))) == 25
    assert legend(ax) == ["centre"]


def links(ax):
    return sorted(
        (s[:, 1].max(), to_hex(c.get_color()[0])) for c in ax.collections for s in c.get_segments()
    )


def test_a_dendrogram_has_every_merge_in_its_clusters_colour(ax):
    model = mlrs.AgglomerativeClustering(2, linkage="single").fit([[0], [1], [10], [13]])
    plot.dendrogram(model, labels=list("abcd"), ax=ax)
    near, far = (to_hex(f"C{model.labels_[row]}") for row in (0, 2))
    assert links(ax) == [(1, near), (3, far), (9, "#333333")]
    assert [text.get_text() for text in ax.get_xticklabels()] == list("abcd")


def test_a_long_dendrogram_is_truncated(ax):
    merges = linkage(np.arange(3000.0)[:, None] ** 2)
    plot.dendrogram(merges, max_leaves=5, ax=ax)
    assert [height for height, _ in links(ax)] == merges[-4:, 2].tolist()
    assert "(2996)" in [text.get_text() for text in ax.get_xticklabels()]
    with pytest.raises(ValueError, match="too deep"):
        plot.dendrogram(merges, max_leaves=3000, ax=ax)


def test_explained_variance(ax):
    model = mlrs.PCA().fit(IRIS.data)
    plot.explained_variance(model, ax=ax)
    assert_allclose([bar.get_height() for bar in ax.patches], model.explained_variance_ratio_)
    assert_allclose(ax.lines[0].get_xydata()[[0, -1]], [[1, 0.9246], [4, 1]], atol=1e-4)


@pytest.mark.parametrize("kind", [mlrs.GaussianNB, mlrs.DecisionTreeClassifier, mlrs.LinearSVC])
def test_each_region_has_the_colour_of_its_class(ax, kind):
    names = np.array(["c", "a", "b"])[Y]
    plot.decision_boundary(kind().fit(X, names), X, names, resolution=80, ax=ax)
    image = ax.images[0]
    left, right, bottom, top = image.get_extent()
    assert image.origin == "lower"
    for k in range(3):
        x, y = X[k == Y].mean(axis=0)
        row = int(80 * (y - bottom) / (top - bottom))
        column = int(80 * (x - left) / (right - left))
        dot = ax.collections[0].get_facecolors()[np.argmax(k == Y), :3]
        assert_allclose(1 - image.get_array()[row, column], 0.22 * (1 - dot))
    assert legend(ax) == ["a", "b", "c"]


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "rbf", lambda a, b: a @ b.T])
def test_margins_and_support_vectors(ax, kernel, scaled):
    machine = mlrs.SVC(kernel=kernel)
    model = (make_pipeline(StandardScaler(), machine) if scaled else machine).fit(X, Y == 0)
    plot.decision_boundary(model, X, Y == 0, resolution=100, ax=ax)
    assert_allclose(points(ax, "support vector"), X[machine.support_])
    for level, path in zip([-1, 0, 1], ax.collections[1].get_paths(), strict=True):
        assert_allclose(model.decision_function(path.vertices), level, atol=0.01)
    assert legend(ax) == ["False", "True", "margin", "support vector"]


def test_other_rows_are_not_taken_for_a_pipelines_support_vectors(ax):
    model = make_pipeline(StandardScaler(), mlrs.SVC()).fit(X, Y)
    plot.decision_boundary(model, X[::-1], resolution=5, ax=ax)
    assert legend(ax) == ["0", "1", "2"]


def test_missing_values_and_constant_columns_leave_a_range(ax):
    rows = [[0, 5], [1, 5], [np.nan, 5]]
    plot.decision_boundary(mlrs.DecisionTreeClassifier().fit(rows, [0, 1, 1]), rows, ax=ax)
    assert_allclose([ax.get_xlim(), ax.get_ylim()], [[-0.08, 1.08], [4.6, 5.4]])


def test_a_binary_tree(ax):
    model = mlrs.DecisionTreeRegressor().fit([[0], [1], [2]], [5, 5, 8.25])
    plot.tree(model, feature_names=["age"], ax=ax)
    assert words(ax) == ["age\n3 rows", "≤ 1.5", "> 1.5", "5\n2 rows", "8.25\n1 row"]


def test_a_box_lists_the_weighted_shares_of_its_largest_classes(ax):
    model = mlrs.DecisionTreeClassifier().fit([[0], [1], [2], [3]], list("abcd"), [1, 4, 2, 1.5])
    assert words(plot.tree(model, ax=ax))[0] == "x0\n4 rows\n47.1% b\n23.5% c\n17.6% d"
    assert "a\n1 row\n100% a" in words(ax)


def test_a_multiway_tree_has_each_edge_label_over_its_leaf(ax):
    sky = pd.DataFrame({"sky": ["sun", "rain", "fog", None]})
    plot.tree(mlrs.ID3Classifier().fit(sky, ["walk", "read", "sleep", "ask"]), ax=ax)
    at = {text.get_text().split("\n")[0]: text.get_position() for text in ax.texts}
    for answer, leaf in {"sun": "walk", "rain": "read", "fog": "sleep", "missing": "ask"}.items():
        assert at[answer][0] == at[leaf][0]
        assert at["sky"][1] < at[answer][1] < at[leaf][1]
    assert len({at[leaf][0] for leaf in ("walk", "read", "sleep", "ask")}) == 4


def test_a_long_list_of_categories_is_shortened(ax):
    letters = pd.DataFrame({"letter": list("abcdefghijkl")})
    plot.tree(mlrs.DecisionTreeClassifier().fit(letters, [0] * 6 + [1] * 6), ax=ax)
    assert "any other" in words(ax)
    assert {"a, b, c, and 3 more", "g, h, i, and 3 more"} & set(words(ax))


def test_a_split_on_missing_values_says_so(ax):
    plot.tree(mlrs.DecisionTreeClassifier().fit([[0], [1], [np.nan]], [0, 0, 1]), ax=ax)
    assert words(ax)[1:3] == ["present", "missing"]


def test_a_tree_truncated_at_its_root_shows_each_outputs_prediction(ax):
    model = mlrs.DecisionTreeClassifier().fit([[0], [1], [2]], [[1, 7], [1, 8], [2, 8]])
    assert words(plot.tree(model, max_depth=0, ax=ax)) == ["1, 8\n3 rows …"]


def test_no_text_of_a_whole_tree_overlaps_or_leaves_the_axes(ax):
    model = mlrs.RandomForestClassifier(1, random_state=0).fit(IRIS.data, IRIS.target)[0]
    ax.figure.set_dpi(200)
    plot.tree(model, max_depth=None, feature_names=IRIS.feature_names, ax=ax)
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert len(boxes) == 2 * model.tree_.node_count - 1
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_loss_curves_share_axes(ax):
    models = [mlrs.LogisticRegression(C=C).fit(X, Y) for C in (1, 0.1, 0.01)]
    for model, label in zip(models, AWKWARD, strict=True):
        plot.loss_curve(model, label=label, ax=ax)
    assert [line.get_ydata().tolist() for line in ax.lines] == [list(m.loss_curve_) for m in models]
    assert legend(ax) == AWKWARD
    assert_plain(ax, AWKWARD)


def test_validation_scores_and_reconstruction_errors(ax, network):
    model = mlrs.MLPClassifier((4,), early_stopping=True, random_state=0).fit(X, Y)
    plot.loss_curve(model, validation=True, ax=ax)
    plot.loss_curve(network, ax=ax)
    assert_array_equal(ax.lines[0].get_ydata(), model.validation_scores_)
    assert_array_equal(ax.lines[1].get_data(), [[0, 1, 2], network.reconstruction_errors_])


def test_importances_are_ranked_from_the_top(ax):
    model = mlrs.RandomForestClassifier(10, random_state=0).fit(IRIS.data, IRIS.target)
    plot.feature_importances(model, feature_names=IRIS.feature_names, max_features=3, ax=ax)
    bars = sorted(ax.patches, key=lambda bar: -bar.get_y())
    names = sorted(ax.get_yticklabels(), key=lambda text: -text.get_position()[1])
    drawn = [(bar.get_width(), name.get_text()) for bar, name in zip(bars, names, strict=True)]
    ranked = sorted(zip(model.feature_importances_, IRIS.feature_names, strict=True), reverse=True)
    assert drawn == ranked[:3]


def test_permutation_importances_have_whiskers(ax):
    forest = mlrs.RandomForestClassifier(10, random_state=0).fit(X, Y)
    result = forest.oob_permutation_importance(X, Y, random_state=0)
    plot.feature_importances(result, ax=ax)
    best = result.importances_mean.argmax()
    mean = result.importances_mean[best]
    spread = result.importances_std[best]
    assert_allclose(ax.collections[0].get_segments()[0][:, 0], [mean - spread, mean + spread])


def test_filters_are_tiled_in_reading_order(ax, network):
    sheet = plot.filters(network, 5, shape=(4, 16), ax=ax).images[0].get_array()
    assert sheet.shape == (2 * 5 - 1, 3 * 17 - 1)
    assert sheet.count() == 5 * 64
    weights = network.recognition_coefs_[0][:, 4]
    assert_allclose(sheet[5:, 17:33].ravel(), weights / abs(weights).max())


def test_filters_of_an_rbm_are_its_components(ax, rng):
    model = mlrs.BernoulliRBM(1, random_state=0).fit(rng.random((20, 9)))
    sheet = plot.filters(model, ax=ax).images[0].get_array()
    assert_allclose(sheet.ravel(), model.components_[0] / abs(model.components_).max())


def test_samples_are_the_networks_own(ax, network):
    image = plot.samples(network, 3, columns=3, random_state=1, ax=ax).images[0]
    assert_array_equal(image.get_array()[:, 18:].ravel(), network.sample(3, random_state=1)[2])
    assert image.get_clim() == (0, 16)


@pytest.mark.parametrize(
    ("kind", "draw", "count"),
    [
        (mlrs.SVC, lambda model, X, y, ax: plot.decision_boundary(model, X, y, ax=ax), 3),
        (mlrs.KMeans, lambda model, X, y, ax: plot.clusters(model, X, ax=ax), 2),
        (mlrs.DecisionTreeClassifier, lambda model, X, y, ax: plot.tree(model, ax=ax), 3),
        (mlrs.C45Classifier, lambda model, X, y, ax: plot.feature_importances(model, ax=ax), 2),
    ],
)
def test_names_and_labels_stay_plain_text(ax, kind, draw, count):
    table = pd.DataFrame(dict(zip(AWKWARD, X.T, strict=False)))
    y = np.array(AWKWARD)[Y]
    assert_plain(draw(kind().fit(table, y), table, y, ax), AWKWARD[:count])


def test_a_polars_frame_names_the_axes(ax):
    table = pl.DataFrame({"width": X[:, 0], "height": X[:, 1]})
    plot.decision_boundary(mlrs.SVC().fit(table, Y), table, resolution=5, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")


def test_categories_stay_plain_text(ax):
    model = mlrs.ID3Classifier().fit([[word] for word in AWKWARD], [0, 1, 2])
    assert_plain(plot.tree(model, ax=ax), AWKWARD)


def test_leaf_names_stay_plain_text(ax):
    assert_plain(plot.dendrogram(linkage(X[:3]), labels=AWKWARD, ax=ax), AWKWARD)


def test_without_axes_each_picture_gets_a_new_figure():
    model = mlrs.DecisionTreeClassifier(random_state=0).fit(X, Y)
    try:
        first = plot.tree(model)
        second = plot.feature_importances(model)
        assert first.figure is not second.figure
        assert first.texts[0].get_fontsize() == pytest.approx(10)
    finally:
        pyplot.close("all")


#: These take an explainer or arrays, and not a model.
OF_NO_MODEL = {"shap_breakdown", "shap_importances", "regularization_path"}


@pytest.mark.parametrize("name", sorted(set(plot.__all__) - OF_NO_MODEL))
def test_unfitted_and_unsuitable_models_are_refused_before_a_figure_opens(name):
    draw = getattr(plot, name)
    data = [X] * (name in ("clusters", "decision_boundary"))
    with pytest.raises(NotFittedError, match="KMeans instance is not fitted"):
        draw(mlrs.KMeans(), *data)
    for model in mlrs.LinearRegression().fit(X, Y), "a model":
        with pytest.raises(TypeError, match=f"plot.{name} needs .* Got {type(model).__name__}"):
            draw(model, *data)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.decision_boundary(mlrs.SVC().fit(IRIS.data, IRIS.target), X), "not 4"),
        (lambda: plot.decision_boundary(mlrs.SVC().fit(X, Y), IRIS.data), "2 features. Got 4"),
        (lambda: plot.decision_boundary(mlrs.SVC().fit(X, Y), X, Y + 1), "y has 3"),
        (lambda: plot.decision_boundary(mlrs.SVC().fit(X, Y), X, Y[1:]), "y must have shape"),
        (lambda: plot.decision_boundary(mlrs.ID3Classifier().fit(X, Y), X), "not categories"),
        (lambda: plot.decision_boundary(mlrs.CategoricalNB().fit(X > 2, Y), X), "not categories"),
        (
            lambda: plot.decision_boundary(mlrs.SVC(kernel="precomputed").fit(X @ X.T, Y), X),
            "precomputed",
        ),
        (
            lambda: plot.decision_boundary(mlrs.KNeighborsClassifier().fit(X, np.c_[Y, Y]), X),
            "one output",
        ),
        (lambda: plot.clusters(mlrs.AgglomerativeClustering().fit(X), X[1:]), "training data"),
        (lambda: plot.dendrogram(linkage(X), labels=["a"]), "labels must contain 60"),
        (lambda: plot.dendrogram(X), "4 columns"),
        (lambda: plot.filters(mlrs.PCA().fit(X)), "product of 2"),
        (lambda: plot.filters(mlrs.PCA().fit(X), shape=(-1, -2)), "a height and a width"),
        (lambda: plot.tree(mlrs.C45Classifier().fit(X, Y), max_depth=-1), "max_depth"),
        (lambda: plot.tree(mlrs.RandomForestClassifier(2).fit(X, Y)), r"estimators_\[0\]"),
        (lambda: plot.tree(PeerTree().fit(X, Y)), "plot_tree"),
        (lambda: plot.explained_variance(make_pipeline(mlrs.PCA()).fit(X)), "last step"),
    ],
)
def test_errors_name_their_cause(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()
    assert not pyplot.get_fignums()


def test_a_missing_matplotlib_names_the_extra(run_script):
    printed = run_script("""
        import sys
        sys.modules["matplotlib"] = None
        import mlrs.plot
        try:
            mlrs.plot.explained_variance(mlrs.PCA().fit([[0, 1], [1, 0], [3, 3]]))
        except ImportError as error:
            print(error)
    """)
    assert "`plot` extra" in printed
