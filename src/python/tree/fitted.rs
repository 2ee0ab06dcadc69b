//! A fitted tree, and the arrays through which Python reads and saves it.

use pyo3::prelude::*;
use pyo3::types::PyType;

use super::compact::Compact;
use super::problem::{criterion_name, named_criterion};
use crate::python::convert::{Array, NumpyMatrix, matrix};
use crate::python::runner::Runner;
use crate::tree::model::{Node, Split};
use crate::tree::{self, DecisionTree, Flat};
use crate::{Matrix, memory};

/// scikit-learn's mark for the children of a leaf.
const NO_CHILD: i64 = -1;

/// scikit-learn's mark for the feature and the threshold of a leaf.
const UNDEFINED: i64 = -2;

/// A [`Flat`] tree, as pickles and model files hold it.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct FlatTree {
    n_features: usize,
    widths: Vec<usize>,
    criterion: String,
    kinds: Array<u8>,
    n_samples: Compact<u32>,
    features: Compact<u32>,
    #[pyo3(default)]
    rounded_thresholds: Option<Array<f32>>,
    thresholds: Array<f64>,
    categories: Compact<u32>,
    value_counts: Compact<u32>,
    value_columns: Compact<u32>,
    values: Compact<f64>,
    weights_and_impurities: Array<f64>,
    #[pyo3(default)]
    leaf_weights: Option<Compact<f64>>,
    #[pyo3(default)]
    leaf_impurities: Option<Array<f64>>,
    #[pyo3(default)]
    node_ids: Option<Array<u32>>,
}

/// An entry for each node. Where there is no child, feature or threshold, it is as in scikit-learn.
#[derive(IntoPyObject)]
struct NodeArrays {
    children_left: Array<i64>,
    children_right: Array<i64>,
    feature: Array<i64>,
    threshold: Array<f64>,
    missing_go_to_left: Array<u8>,
    n_node_samples: Array<i64>,
    weighted_n_node_samples: Array<f64>,
    impurity: Array<f64>,
    depth: Array<u32>,
}

#[derive(IntoPyObject)]
struct TreeShape {
    n_nodes: usize,
    n_features: usize,
    /// For each output, its number of classes, or 1 if it is numeric.
    widths: Vec<usize>,
}

/// One child of a node.
#[derive(IntoPyObject)]
struct Branch {
    child: usize,
    /// The categories that lead to the child, with -1 for a missing value. A subset split lists
    /// none for the child that takes all the others.
    categories: Vec<i32>,
}

/// The steps of cost-complexity pruning, and the total impurity of the leaves after each.
#[derive(IntoPyObject)]
struct PruningPath {
    ccp_alphas: Array<f64>,
    impurities: Array<f64>,
}

/// The nodes on some paths from the root, as a CSR matrix, and each tree's first column.
#[derive(IntoPyObject)]
pub(super) struct DecisionPaths {
    data: Array<i64>,
    indices: Array<i32>,
    indptr: Array<i64>,
    offsets: Array<i64>,
}

/// A fitted tree and its criterion.
#[pyclass(frozen, module = "mlrs._core.tree")]
pub(in crate::python) struct Tree(pub DecisionTree);

#[pymethods]
impl Tree {
    /// The tree of a [`FlatTree`]. A tree never changes, so one that is given is returned as it is.
    #[new]
    fn new(arrays: &Bound<PyAny>) -> PyResult<Py<Self>> {
        if let Ok(tree) = arrays.cast::<Self>() {
            return Ok(tree.clone().unbind());
        }
        let py = arrays.py();
        let arrays: FlatTree = arrays.extract()?;
        let flat = Flat {
            n_features: arrays.n_features,
            widths: arrays.widths,
            criterion: named_criterion(&arrays.criterion)?,
            kinds: arrays.kinds.0,
            n_samples: arrays.n_samples.0,
            features: arrays.features.0,
            rounded_thresholds: arrays.rounded_thresholds.map_or_else(Vec::new, |array| array.0),
            thresholds: arrays.thresholds.0,
            categories: arrays.categories.0,
            value_counts: arrays.value_counts.0,
            value_columns: arrays.value_columns.0,
            values: arrays.values.0,
            weights_and_impurities: arrays.weights_and_impurities.0,
            leaf_weights: arrays.leaf_weights.map_or_else(Vec::new, |array| array.0),
            leaf_impurities: arrays.leaf_impurities.map_or_else(Vec::new, |array| array.0),
            node_ids: arrays.node_ids.map_or_else(Vec::new, |ids| ids.0),
        };
        Py::new(py, Self(DecisionTree::from_flat(flat)?))
    }

    /// The arrays from which the constructor builds this tree again.
    fn to_flat(&self) -> PyResult<FlatTree> {
        let flat = self.0.to_flat()?;
        Ok(FlatTree {
            n_features: flat.n_features,
            widths: flat.widths,
            criterion: criterion_name(flat.criterion).into(),
            kinds: Array(flat.kinds),
            n_samples: Compact(flat.n_samples),
            features: Compact(flat.features),
            rounded_thresholds: unless_empty(flat.rounded_thresholds).map(Array),
            thresholds: Array(flat.thresholds),
            categories: Compact(flat.categories),
            value_counts: Compact(flat.value_counts),
            value_columns: Compact(flat.value_columns),
            values: Compact(flat.values),
            weights_and_impurities: Array(flat.weights_and_impurities),
            leaf_weights: unless_empty(flat.leaf_weights).map(Compact),
            leaf_impurities: unless_empty(flat.leaf_impurities).map(Array),
            node_ids: unless_empty(flat.node_ids).map(Array),
        })
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (FlatTree,))> {
        Ok((this.get_type(), (this.get().to_flat()?,)))
    }

    fn shape(&self) -> TreeShape {
        let tree = self.0.tree();
        TreeShape {
            n_nodes: tree.n_nodes(),
            n_features: tree.n_features(),
            widths: tree.outputs().widths().to_vec(),
        }
    }

    /// Each node's index in the library that grew the tree, unless those are in preorder.
    fn node_ids(&self) -> PyResult<Option<Array<i64>>> {
        let ids = memory::collect(self.0.node_ids().iter().map(|&id| i64::from(id)))?;
        Ok(unless_empty(ids).map(Array))
    }

    fn node_arrays(&self, py: Python, runner: Runner) -> PyResult<NodeArrays> {
        let impurities = runner.run(py, |ctx| self.0.impurities(ctx))?;
        let index_of = |child: Option<Node>| child.map_or(NO_CHILD, |child| child.index() as i64);
        let feature_of =
            |node: Node| node.split().map_or(UNDEFINED, |split| split.feature() as i64);
        let threshold_of = |node: Node| match node.split() {
            None => UNDEFINED as f64,
            Some(Split::Threshold { threshold, .. }) => threshold,
            Some(_) => f64::NAN,
        };
        let missing_child = |node: Node| node.split().and_then(|split| split.route(f64::NAN));

        Ok(NodeArrays {
            children_left: self.map_nodes(|node| index_of(node.children().next()))?,
            children_right: self.map_nodes(|node| index_of(node.children().last()))?,
            feature: self.map_nodes(feature_of)?,
            threshold: self.map_nodes(threshold_of)?,
            missing_go_to_left: self.map_nodes(|node| u8::from(missing_child(node) == Some(0)))?,
            n_node_samples: self.map_nodes(|node| node.n_samples().into())?,
            weighted_n_node_samples: self.map_nodes(|node| node.weight())?,
            impurity: Array(impurities),
            depth: Array(self.0.tree().depths()?),
        })
    }

    /// For each node, its class weights or predictions.
    fn node_values(&self, py: Python, runner: Runner) -> PyResult<Matrix<f64>> {
        runner.run(py, |ctx| self.0.node_values(ctx))
    }

    /// The children of `node`. A leaf has none, and nor has a node that does not exist.
    fn branches(&self, node: usize) -> Vec<Branch> {
        let Some(node) = self.0.tree().node(node) else { return Vec::new() };
        let categories_of = |position: usize| match node.split() {
            Some(Split::Subset { categories, missing, .. })
                if missing.child() != Some(position) =>
            {
                categories
            }
            Some(Split::Multiway { categories, .. }) => &categories[position..=position],
            _ => &[],
        };
        let branch = |(position, child): (usize, Node)| Branch {
            child: child.index(),
            categories: bytemuck::cast_slice(categories_of(position)).to_vec(),
        };
        node.children().enumerate().map(branch).collect()
    }

    fn feature_importances(&self, py: Python, runner: Runner) -> PyResult<Array<f64>> {
        runner.run(py, |ctx| self.0.feature_importances(ctx)).map(Array)
    }

    /// For each feature, the decrease in weighted impurity at its splits.
    fn impurity_decreases(&self, py: Python, runner: Runner) -> PyResult<Array<f64>> {
        runner.run(py, |ctx| self.0.impurity_decreases(ctx)).map(Array)
    }

    fn pruning_path(&self, py: Python, runner: Runner) -> PyResult<PruningPath> {
        let path = runner.run(py, |ctx| tree::pruning_path(&self.0, ctx))?;
        Ok(PruningPath { ccp_alphas: Array(path.ccp_alphas), impurities: Array(path.impurities) })
    }
}

impl Tree {
    fn map_nodes<T>(&self, entry: impl Fn(Node) -> T) -> PyResult<Array<T>> {
        Ok(Array(memory::collect(self.0.tree().nodes().map(entry))?))
    }
}

/// The mean of the importances of some trees, scaled to sum to 1 unless all are zero.
#[pyfunction]
pub(super) fn mean_importances(
    py: Python,
    trees: Vec<PyRef<Tree>>,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let trees: Vec<_> = trees.iter().map(|tree| &tree.0).collect();
    runner.run(py, |ctx| tree::mean_importances(&trees, ctx)).map(Array)
}

/// The nodes from the root to each of `leaves`, which has a column in preorder for each tree.
#[pyfunction]
pub(super) fn decision_paths(
    py: Python,
    trees: Vec<PyRef<Tree>>,
    leaves: NumpyMatrix<i64>,
    runner: Runner,
) -> PyResult<DecisionPaths> {
    let trees: Vec<_> = trees.iter().map(|tree| &tree.0).collect();
    let leaves = matrix(&leaves)?;
    let paths = runner.run(py, |ctx| tree::decision_paths(&trees, leaves, ctx))?;
    Ok(DecisionPaths {
        data: Array(paths.ones),
        indices: Array(paths.indices),
        indptr: Array(paths.indptr),
        offsets: Array(paths.offsets),
    })
}

fn unless_empty<T>(entries: Vec<T>) -> Option<Vec<T>> {
    (!entries.is_empty()).then_some(entries)
}
