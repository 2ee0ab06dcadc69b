//! Bindings for single trees, and for prediction with any number of them.

use pyo3::prelude::*;
use pyo3::types::PyType;

use super::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values};
use super::error::unknown_option;
use super::runner::Runner;
use crate::tree::model::{self, Ensemble, Node, Split};
use crate::tree::{self, Criterion, DecisionTree, Flat, Method, Params, Problem, Targets};
use crate::{Matrix, memory};

/// scikit-learn's marks for the children of a leaf, and for its feature and threshold.
const NO_CHILD: i64 = -1;
const UNDEFINED: i64 = -2;

/// A prediction of at most this many walks is too brief to release the GIL for. It is a heuristic.
const MAX_BRIEF_WALKS: usize = 1000;

/// In the order of the variants of [`Criterion`].
const CRITERIA: [(&str, Criterion); 5] = [
    ("gini", Criterion::Gini),
    ("entropy", Criterion::Entropy),
    ("squared_error", Criterion::SquaredError),
    ("absolute_error", Criterion::AbsoluteError),
    ("poisson", Criterion::Poisson),
];

fn criterion(name: &str) -> crate::Result<Criterion> {
    let found = CRITERIA.into_iter().find(|&(known, _)| known == name);
    found.map(|(_, criterion)| criterion).ok_or_else(|| unknown_option("criterion", name))
}

/// A table of values, or `(labels, n_classes)`.
#[derive(FromPyObject)]
pub(super) enum TargetParts<'py> {
    Values(NumpyMatrix<'py, f64>),
    Classes(NumpyMatrix<'py, u32>, Vec<usize>),
}

impl TargetParts<'_> {
    pub fn targets(&self) -> PyResult<Targets<'_>> {
        Ok(match self {
            Self::Values(values) => Targets::Values(matrix(values)?),
            Self::Classes(labels, n_classes) => {
                Targets::Classes { labels: matrix(labels)?, n_classes }
            }
        })
    }
}

/// `(x, n_levels, targets, weights)`.
#[derive(FromPyObject)]
pub(super) struct ProblemParts<'py>(
    NumpyData<'py>,
    Vec<Option<u32>>,
    TargetParts<'py>,
    Option<NumpyVector<'py, f64>>,
);

impl ProblemParts<'_> {
    pub fn problem(&self) -> PyResult<Problem<'_>> {
        let Self(x, n_levels, targets, weights) = self;
        Ok(Problem {
            x: x.data()?,
            n_levels,
            targets: targets.targets()?,
            weights: optional_values(weights)?,
        })
    }
}

/// A dict of the fields, with `confidence` for the method "c4.5".
impl FromPyObject<'_, '_> for Params {
    type Error = PyErr;

    fn extract(settings: Borrowed<PyAny>) -> PyResult<Self> {
        let get = |name: &str| settings.get_item(name);
        Ok(Self {
            method: match get("method")?.extract::<String>()?.as_str() {
                "best" => Method::Best,
                "random" => Method::Random,
                "id3" => Method::Id3,
                "c4.5" => Method::C45 { confidence: get("confidence")?.extract()? },
                other => Err(unknown_option("method", other))?,
            },
            criterion: criterion(&get("criterion")?.extract::<String>()?)?,
            max_depth: get("max_depth")?.extract::<Option<usize>>()?.unwrap_or(usize::MAX),
            min_samples_split: get("min_samples_split")?.extract()?,
            min_samples_leaf: get("min_samples_leaf")?.extract()?,
            min_weight_fraction_leaf: get("min_weight_fraction_leaf")?.extract()?,
            max_features: get("max_features")?.extract()?,
            max_leaf_nodes: get("max_leaf_nodes")?.extract()?,
            min_impurity_decrease: get("min_impurity_decrease")?.extract()?,
            ccp_alpha: get("ccp_alpha")?.extract()?,
            monotonic: get("monotonic")?.extract()?,
        })
    }
}

/// [`Flat`], as a dict.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct FlatParts {
    n_features: usize,
    widths: Vec<usize>,
    criterion: String,
    kinds: Array<u8>,
    n_samples: Array<u32>,
    features: Array<u32>,
    thresholds: Array<f64>,
    levels: Array<u32>,
    value_counts: Array<u32>,
    slots: Array<u32>,
    values: Array<f64>,
    measures: Array<f64>,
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

/// A fitted tree and its criterion.
#[pyclass(frozen, module = "mlrs._core.tree")]
pub(super) struct Tree(pub DecisionTree);

#[pymethods]
impl Tree {
    #[new]
    fn new(parts: FlatParts) -> PyResult<Self> {
        let flat = Flat {
            n_features: parts.n_features,
            widths: parts.widths,
            criterion: criterion(&parts.criterion)?,
            kinds: parts.kinds.0,
            n_samples: parts.n_samples.0,
            features: parts.features.0,
            thresholds: parts.thresholds.0,
            levels: parts.levels.0,
            value_counts: parts.value_counts.0,
            slots: parts.slots.0,
            values: parts.values.0,
            measures: parts.measures.0,
        };
        Ok(Self(DecisionTree::from_flat(flat)?))
    }

    /// What the constructor takes.
    fn parts(&self) -> PyResult<FlatParts> {
        let flat = self.0.to_flat()?;
        Ok(FlatParts {
            n_features: flat.n_features,
            widths: flat.widths,
            criterion: CRITERIA[flat.criterion as usize].0.into(),
            kinds: Array(flat.kinds),
            n_samples: Array(flat.n_samples),
            features: Array(flat.features),
            thresholds: Array(flat.thresholds),
            levels: Array(flat.levels),
            value_counts: Array(flat.value_counts),
            slots: Array(flat.slots),
            values: Array(flat.values),
            measures: Array(flat.measures),
        })
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, (FlatParts,))> {
        Ok((this.get_type(), (this.get().parts()?,)))
    }

    /// `(n_nodes, n_features, widths)`.
    fn shape(&self) -> (usize, usize, Vec<usize>) {
        let tree = self.0.tree();
        (tree.n_nodes(), tree.n_features(), tree.outputs().widths().to_vec())
    }

    fn columns(&self, py: Python, runner: Runner) -> PyResult<NodeArrays> {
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
    fn values(&self, py: Python, runner: Runner) -> PyResult<Matrix<f64>> {
        runner.run(py, |ctx| self.0.node_values(ctx))
    }

    /// For each child of `node`: its index, and the categories listed for it, with -1 for missing.
    /// A subset split lists none for the child that takes all the others.
    fn branches(&self, node: usize) -> Vec<(usize, Vec<i32>)> {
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
        let branch = |(position, child): (usize, Node)| {
            (child.index(), bytemuck::cast_slice(categories_of(position)).to_vec())
        };
        node.children().enumerate().map(branch).collect()
    }

    fn importances(&self, py: Python, runner: Runner) -> PyResult<Array<f64>> {
        runner.run(py, |ctx| self.0.feature_importances(ctx)).map(Array)
    }

    /// `(alphas, impurities)`.
    fn pruning_path(&self, py: Python, runner: Runner) -> PyResult<(Array<f64>, Array<f64>)> {
        let path = runner.run(py, |ctx| tree::pruning_path(&self.0, ctx))?;
        Ok((Array(path.ccp_alphas), Array(path.impurities)))
    }

    /// The `(indices, indptr)` of the nodes from the root to each of `leaves`.
    fn paths(
        &self,
        py: Python,
        leaves: NumpyVector<i64>,
        runner: Runner,
    ) -> PyResult<(Array<i64>, Array<i64>)> {
        let leaves = values(&leaves)?;
        let paths = runner.run(py, |ctx| self.0.tree().decision_paths(leaves, ctx))?;
        Ok((Array(paths.indices), Array(paths.indptr)))
    }
}

impl Tree {
    fn map_nodes<T>(&self, entry: impl Fn(Node) -> T) -> PyResult<Array<T>> {
        Ok(Array(memory::collect(self.0.tree().nodes().map(entry))?))
    }
}

/// The mean of some trees, packed for prediction.
#[pyclass(frozen, module = "mlrs._core.tree")]
pub(super) struct Predictor(pub model::Predictor);

#[pymethods]
impl Predictor {
    #[new]
    fn new(py: Python, trees: Vec<PyRef<Tree>>, runner: Runner) -> PyResult<Self> {
        let ensemble = Ensemble::mean_of(trees.iter().map(|tree| tree.0.tree()))?;
        runner.run(py, |ctx| model::Predictor::new(&ensemble, ctx)).map(Self)
    }

    fn predict(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Matrix<f64>> {
        let x = x.data()?;
        runner.run_unless_brief(py, self.is_brief(x), |ctx| self.0.predict(x, ctx))
    }

    /// The predicted classes, in one list: each row's outputs in turn.
    fn winners(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Array<i64>> {
        let x = x.data()?;
        let classes =
            runner.run_unless_brief(py, self.is_brief(x), |ctx| self.0.predict_class(x, ctx))?;
        Ok(Array(memory::collect(classes.values().iter().map(|&class| class.into()))?))
    }

    fn leaves(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Matrix<i64>> {
        let x = x.data()?;
        runner.run(py, |ctx| self.0.apply(x, ctx))
    }
}

impl Predictor {
    fn is_brief(&self, x: crate::Data) -> bool {
        x.n_rows() * self.0.n_trees() <= MAX_BRIEF_WALKS
    }
}

#[pyfunction]
pub(super) fn tree_fit(
    py: Python,
    problem: ProblemParts,
    params: Params,
    seed: u64,
    runner: Runner,
) -> PyResult<Tree> {
    let problem = problem.problem()?;
    runner.run(py, |ctx| tree::fit(problem, &params, seed, ctx)).map(Tree)
}

#[pymodule(submodule, name = "tree")]
pub(super) mod module {
    #[pymodule_export]
    use super::{Predictor, Tree, tree_fit};
}
