"""The pictures of clusterings that have noise."""

import mlrs
import numpy as np
import pytest
from mlrs import plot

figure = pytest.importorskip("matplotlib.figure")

X = np.array([[0, 0], [0, 1], [0, 2], [9, 0], [9, 1], [9, 2], [40, 40.0]])


def test_noise_is_grey_and_has_no_mean():
    rows = np.r_[X, [[np.nan, 0]]]
    ax = plot.clusters(mlrs.HDBSCAN(3).fit(rows), rows, ax=figure.Figure().subplots())
    dots, crosses = ax.collections
    colours = dict(zip(dots.get_offsets()[:, 0], dots.get_facecolors()[:, :3], strict=True))
    assert [np.ptp(colours[x]) == 0 for x in (0, 9, 40)] == [False, False, True]
    assert crosses.get_offsets().tolist() == [[0, 1], [9, 1]]
    assert "noise" in [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("rows", [X[:, :1], X, np.c_[X, X]])
def test_nothing_but_noise(rows):
    ax = plot.clusters(mlrs.DBSCAN().fit(rows), rows, ax=figure.Figure().subplots())
    assert [len(marks.get_offsets()) for marks in ax.collections] == [7, 0]


def test_each_cluster_hangs_from_its_birth_to_its_death():
    ax = plot.condensed_tree(mlrs.HDBSCAN(3).fit(X), ax=figure.Figure().subplots())
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()]
    found = [(box.width, box.y0, box.y1) for box in boxes]
    np.testing.assert_allclose(found, [(7, 0, 1 / 9), (3, 1 / 9, 1 / 2), (3, 1 / 9, 1 / 2)])
    assert boxes[1].x1 < boxes[2].x0


def test_a_tree_of_nothing_but_copies():
    ax = plot.condensed_tree(mlrs.HDBSCAN().fit(np.ones((9, 2))), ax=figure.Figure().subplots())
    assert np.isfinite(ax.get_ylim()).all()
