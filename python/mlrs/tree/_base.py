"""What trees and forests share: raw input, targets, and prediction."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._estimator import Estimator
from mlrs._estimator.state import (
    Cache,
    Declaration,
    Derived,
    Field,
    ModelCodec,
    Sizes,
    count_classes,
    require,
)
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs.tree._dependence import offer_recursion
from mlrs.tree._structure import Tree, path_indicator, renumbered

if TYPE_CHECKING:
    from mlrs._core import Runner, UnconvertedArray
    from mlrs._core.tree import ClassTargets, FlatTree, TreeProblem

#: y as the core takes it: a table of values, or of class indices.
Targets: TypeAlias = "Array | ClassTargets"

#: Its one entry is replaced whenever any estimator's `tree_` is set. A forest looks at each of its
#: members only after that, since looking takes as long as predicting a row.
_last_change = [object()]


class _Sources(NamedTuple):
    """What a predictor was packed from."""

    change: object
    holders: list[Any]
    rust_trees: list[_core.tree.Tree]


def empty_predictor_cache() -> list[Any]:
    """The cache of a model's predictor and its `_Sources`, before the first prediction."""
    return [None, None]


def read_unconverted(model: Any, X: Table) -> CoreTable | UnconvertedArray:
    """X for a predictor, which converts only the columns that its trees read."""
    rows = _table.read(model, X, convert=False)
    return _table.unconverted(rows) or _input.to_core(rows)


def _is_categorical(model: TreeModel) -> Array | None:
    schema = _table.schema_of(model)
    return schema.is_categorical(model.n_features_in_) if schema.has_categories else None


def _n_classes(model: TreeClassifier) -> Any:
    counts = count_classes(model)
    return np.array(counts) if isinstance(model.classes_, list) else counts[0]


def _load_nodes(nodes: FlatTree, model: SingleTree) -> Tree:
    return Tree._of(_core.tree.Tree(nodes), model)


class TreeModel(MultiOutputMixin, Estimator):
    """An estimator made of trees."""

    _saved: ClassVar[Declaration] = (
        Field("n_outputs"),
        Derived("is_categorical_", _is_categorical),
        Cache("_predictor_cache", empty_predictor_cache),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def categories_(self) -> list[list[Any] | None]:
        """The categories of each feature.

        Returns
        -------
        categories : list of length n_features
            For each feature, its categories in the order of their codes, or None if it is numeric.
        """
        self._check_fitted("n_outputs_")
        columns = map(_table.schema_of(self).levels, range(self.n_features_in_))
        return [None if levels is None else list(levels) for levels in columns]

    def _tree_holders(self) -> list[Any]:
        """The objects that hold the trees. The trees change only with these, or with a `tree_`."""
        raise NotImplementedError

    def _rust_trees(self) -> list[_core.tree.Tree]:
        raise NotImplementedError

    def _runner(self) -> Runner:
        return runner(self.__dict__.get("n_jobs"))

    def _pack(self, rust_trees: list[_core.tree.Tree]) -> Any:
        """The core's object that predicts with these trees."""
        return _core.tree.Predictor(rust_trees, self._runner())

    def _predictor(self) -> _core.tree.Predictor:
        predictor: _core.tree.Predictor = self._packed_trees()
        return predictor

    def _packed_trees(self) -> Any:
        """The trees packed for prediction. They are packed again if the user has changed them."""
        sources, predictor = self.__dict__.get("_predictor_cache", (None, None))
        change = _last_change[0]
        if (
            sources is None
            or sources.change is not change
            or sources.holders != self._tree_holders()
        ):
            now = _Sources(change, list(self._tree_holders()), self._rust_trees())
            if sources is None or sources.rust_trees != now.rust_trees:
                predictor = self._pack(now.rust_trees)
            # The list is filled in place, since predicting must not seem to change the estimator.
            self.__dict__.setdefault("_predictor_cache", [])[:] = now, predictor
        return predictor

    def _policy(self) -> _table.Policy:
        """Which columns are categorical. As in scikit-learn, CART reads digits as numbers."""
        return _table.Policy(self.categorical_features, reads_digits=True)

    def _learn_rows(self, X: Table, *, is_warm: bool = False) -> Table:
        known = _table.schema_of(self) if is_warm else None
        X = _table.learn(self, X, self._policy(), known=known)
        self._mark_categorical()
        return X

    def _mark_categorical(self) -> None:
        self.is_categorical_ = _is_categorical(self)

    def _learn_targets(self, y: Any, n_rows: int) -> Targets:
        """y as the core takes it. Records its outputs and classes."""
        raise NotImplementedError

    def _count_categories(self) -> list[int | None]:
        """Each feature's number of categories, or None if it is numeric. Empty if all are."""
        schema = _table.schema_of(self)
        columns = map(schema.levels, range(self.n_features_in_ if schema.has_categories else 0))
        return [None if levels is None else len(levels) for levels in columns]

    def _problem(self, X: Table, targets: Targets, weights: Array | None) -> TreeProblem:
        self._predictor_cache = empty_predictor_cache()
        return {
            "x": _input.to_core(X),
            "n_categories": self._count_categories(),
            "targets": targets,
            "weights": weights,
        }

    def _queries(self, X: Table) -> CoreTable:
        self._check_fitted("n_outputs_")
        return _input.to_core(_table.read(self, X))

    def _lazy_queries(self, X: Table) -> CoreTable | UnconvertedArray:
        self._check_fitted("n_outputs_")
        return read_unconverted(self, X)

    def _predict_values(self, X: Table) -> Array:
        """For each row, the mean over the trees of its leaf's values or class probabilities."""
        queries = self._lazy_queries(X)
        return self._predictor().predict(queries, self._runner)

    def _leaves_in_preorder(self, X: Table) -> Array:
        queries = self._lazy_queries(X)
        return self._predictor().apply(queries, self._runner)

    def _leaves(self, X: Table) -> Array:
        """The index of the leaf that each row reaches in each tree."""
        return renumbered(self._leaves_in_preorder(X), self._packed_sources())

    def _paths(self, X: Table) -> tuple[Table, Array]:
        """A matrix with a 1 for each node that a row passes, and each tree's first column."""
        leaves = self._leaves_in_preorder(X)
        return path_indicator(self._packed_sources(), leaves, self._runner())

    def _packed_sources(self) -> list[_core.tree.Tree]:
        """The trees that the last prediction used."""
        sources: _Sources = self._predictor_cache[0]
        return sources.rust_trees

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        shapes = [rust_tree.shape() for rust_tree in self._rust_trees()]
        widths = count_classes(self) if is_classifier(self) else [1] * len(shapes[0]["widths"])
        require(self.n_outputs_ == len(widths), "n_outputs_")
        require(np.ravel(getattr(self, "n_classes_", widths)).tolist() == widths, "n_classes_")
        for shape in shapes:
            require(shape["n_features"] == self.n_features_in_, "tree")
            require(shape["widths"] == widths, "tree")


class TreeClassifier(ClassifierMixin, TreeModel):
    """Trees whose leaves hold class probabilities."""

    classes_: Any
    n_classes_: Any
    _saved: ClassVar[Declaration] = (
        Field("classes"),
        Derived("n_classes_", _n_classes),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict(self, X: Table, check_input: bool = True) -> Array:
        """Predict the class with the highest probability.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.
        check_input : bool, default=True
            Has no effect, because the input is always checked.

        Returns
        -------
        labels : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            A label from `classes_` for each sample. A tie goes to the class that comes first.
        """
        queries = self._lazy_queries(X)
        indices = self._predictor().predict_classes(queries, self._runner)
        if self.n_outputs_ == 1:
            labels: Array = self.classes_[indices]
            return labels
        outputs = zip(self.classes_, indices.reshape(-1, self.n_outputs_).T, strict=True)
        return np.column_stack([classes[column] for classes, column in outputs])

    def predict_proba(self, X: Table, check_input: bool = True) -> Any:
        """Estimate the probability of each class.

        A tree gives the weighted class frequencies in the leaf that a sample reaches, and a forest
        gives the mean of those over its trees.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.
        check_input : bool, default=True
            Has no effect, because the input is always checked.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes), or list of ndarray
            A column for each class, in the order of `classes_`. With several outputs, a list with
            such an array for each.
        """
        return self._by_output(self._predict_values(X))

    def predict_log_proba(self, X: Table) -> Any:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes), or list of ndarray
            The natural logarithm of each probability, which is ``-inf`` for a probability of zero.
            With several outputs, a list with such an array for each.
        """
        queries = self._lazy_queries(X)
        return self._by_output(self._predictor().predict_log(queries, self._runner))

    def _by_output(self, probabilities: Array) -> Any:
        """Splits the columns among the outputs, if there are several."""
        if self.n_outputs_ == 1:
            return probabilities
        return np.hsplit(probabilities, np.cumsum(self.n_classes_)[:-1])

    def _learn_targets(self, y: Any, n_rows: int) -> ClassTargets:
        y = _input.targets(self, y, n_rows, dtype=None, multi_output=self._takes_many_outputs())
        classes, codes = zip(*map(_input.encode_labels, y.reshape(n_rows, -1).T), strict=True)
        counts = [len(own) for own in classes]
        self.n_outputs_ = len(classes)
        self.classes_ = classes[0] if self.n_outputs_ == 1 else list(classes)
        self.n_classes_ = counts[0] if self.n_outputs_ == 1 else np.array(counts)
        return {"labels": _input.contiguous(np.column_stack(codes)), "n_classes": counts}

    def _takes_many_outputs(self) -> bool:
        return True

    def _times_class_weights(
        self, targets: Targets, weights: Array | None, class_weight: Any
    ) -> Array | None:
        """`weights` times each output's class weights."""
        if class_weight is None:
            return weights
        if isinstance(class_weight, str) or (
            self.n_outputs_ == 1 and isinstance(class_weight, Mapping)
        ):
            class_weight = [class_weight] * self.n_outputs_
        if isinstance(class_weight, Mapping):
            raise ValueError(
                "For multi-output, class_weight should be a list of dicts, one for each output."
            )
        if len(class_weight) != self.n_outputs_:
            raise ValueError(
                "The number of elements in class_weight should match number of outputs. It has "
                f"{len(class_weight)}, and y has {self.n_outputs_}."
            )
        assert not isinstance(targets, np.ndarray)
        labels = targets["labels"]
        classes = [self.classes_] if self.n_outputs_ == 1 else self.classes_
        product = np.ones(len(labels)) if weights is None else weights.copy()
        for own, known, codes in zip(class_weight, classes, labels.T, strict=True):
            product *= _input.class_weights(own, known, codes, weights)[codes]
        return product


class TreeRegressor(RegressorMixin, TreeModel):
    """Trees whose leaves hold quantities."""

    def __sklearn_tags__(self) -> Tags:
        offer_recursion()
        return super().__sklearn_tags__()

    def predict(self, X: Table, check_input: bool = True) -> Array:
        """Predict the target of each sample.

        A tree gives the value of the leaf that a sample reaches, and a forest gives the mean of
        those over its trees.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.
        check_input : bool, default=True
            Has no effect, because the input is always checked.

        Returns
        -------
        predictions : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values.
        """
        values = self._predict_values(X)
        return values[:, 0] if self.n_outputs_ == 1 else values

    def _learn_targets(self, y: Any, n_rows: int) -> Array:
        y = _input.targets(self, y, n_rows, dtype=np.float64, multi_output=True).reshape(n_rows, -1)
        self.n_outputs_ = y.shape[1]
        return _input.contiguous(y)


class SingleTree(TreeModel):
    """An estimator that is one tree, its `tree_`."""

    tree_: Any
    _saved: ClassVar[Declaration] = (
        Field(
            "nodes",
            source="tree_",
            codec=ModelCodec(lambda tree, _: tree._rust_tree.to_flat(), _load_nodes),
        ),
    )

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "tree_":
            _last_change[0] = object()

    @property
    def feature_importances_(self) -> Array:
        """The impurity-based importance of each feature.

        It is measured on the training data, and favours features with many distinct values.

        Returns
        -------
        importances : ndarray of shape (n_features,)
            Each feature's fraction of the total decrease in weighted impurity. They sum to 1, or
            are all zero if there is no decrease.
        """
        self._check_fitted("tree_")
        return self._rust_trees()[0].feature_importances(runner())

    def apply(self, X: Table, check_input: bool = True) -> Array:
        """Find the leaf that each sample reaches.

        Where ID3 or C4.5 would send a sample down several branches, it follows the heaviest.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.
        check_input : bool, default=True
            Has no effect, because the input is always checked.

        Returns
        -------
        leaves : ndarray of shape (n_samples,)
            The index of each sample's leaf among the nodes of `tree_`.
        """
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Table, check_input: bool = True) -> Table:
        """Find the nodes that each sample passes through.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.
        check_input : bool, default=True
            Has no effect, because the input is always checked.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            A CSR matrix with a 1 at each node from the root to the leaf that `apply` gives.
        """
        return self._paths(X)[0]

    def get_depth(self) -> int:
        """Return the depth of the tree.

        Returns
        -------
        depth : int
            The largest number of splits from the root to a leaf. A tree of one leaf has depth 0.
        """
        self._check_fitted("tree_")
        return int(self.tree_.max_depth)

    def get_n_leaves(self) -> int:
        """Return the number of leaves of the tree.

        Returns
        -------
        n_leaves : int
            The number of nodes that have no children.
        """
        self._check_fitted("tree_")
        return int(self.tree_.n_leaves)

    def _tree_holders(self) -> list[Any]:
        return [self.tree_]

    def _rust_trees(self) -> list[_core.tree.Tree]:
        return [self.tree_._rust_tree]
