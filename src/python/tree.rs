//! Bindings for single trees, and for prediction with any number of them.

use pyo3::prelude::*;
use pyo3::types::PyType;

use super::convert::{Array, Samples, Table, Vector, matrix, optional, values};
use super::error::unknown;
use super::runner::Runner;
use crate::tree::{self, Criterion, Flat, Method, Node, Params, Problem, Targets, Test, Walker};
use crate::{Matrix, memory};

const CRITERIA: [(&str, Criterion); 5] = [
    ("gini", Criterion::Gini),
    ("entropy", Criterion::Entropy),
    ("squared_error", Criterion::SquaredError),
    ("absolute_error", Criterion::AbsoluteError),
    ("poisson", Criterion::Poisson),
];

fn criterion(name: &str) -> crate::Result<Criterion> {
    CRITERIA
        .iter()
        .find(|known| known.0 == name)
        .map(|known| known.1)
        .ok_or_else(|| unknown("criterion", name))
}

/// A table of quantities, or `(labels, n_classes)`.
#[derive(FromPyObject)]
pub(super) enum TargetParts<'py> {
    Values(Table<'py, f64>),
    Classes(Table<'py, u32>, Vec<usize>),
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
    Samples<'py>,
    Vec<Option<u32>>,
    TargetParts<'py>,
    Option<Vector<'py, f64>>,
);

impl ProblemParts<'_> {
    pub fn problem(&self) -> PyResult<Problem<'_>> {
        Ok(Problem {
            x: self.0.data()?,
            n_levels: &self.1,
            targets: self.2.targets()?,
            weights: optional(&self.3)?,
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
                other => Err(unknown("method", other))?,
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
struct Columns {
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

#[pyclass(frozen, module = "mlrs._core")]
pub(super) struct Tree(pub tree::Tree);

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
        Ok(Self(tree::Tree::from_flat(flat)?))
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
        (self.0.nodes().len(), self.0.n_features(), self.0.widths().to_vec())
    }

    fn columns(&self, py: Python, runner: Runner) -> PyResult<Columns> {
        let tree = &self.0;
        let table = runner.run(py, |ctx| tree.table(ctx))?;
        let number = |child: Option<usize>| child.map_or(-1, |child| child as i64);
        Ok(Columns {
            children_left: self.column(|index, _| number(tree.children(index).next()))?,
            children_right: self.column(|index, _| number(tree.children(index).last()))?,
            feature: self
                .column(|_, node| if node.test == Test::Leaf { -2 } else { node.feature.into() })?,
            threshold: self.column(|_, node| match node.test {
                Test::Leaf => -2.0,
                Test::Threshold { threshold, .. } => threshold,
                _ => f64::NAN,
            })?,
            missing_go_to_left: self
                .column(|_, node| u8::from(node.test.route(f64::NAN) == Some(0)))?,
            n_node_samples: self.column(|_, node| node.n_samples.into())?,
            weighted_n_node_samples: Array(table.weights),
            impurity: Array(table.impurities),
            depth: Array(table.depths),
        })
    }

    /// For each node, its class weights or predictions.
    fn values(&self, py: Python, runner: Runner) -> PyResult<Matrix<f64>> {
        runner.run(py, |ctx| self.0.values(ctx))
    }

    /// For each child of `node`: its number, and the categories listed for it, with -1 for missing.
    /// A subset test lists none for the side that takes all others.
    fn branches(&self, node: usize) -> Vec<(usize, Vec<i32>)> {
        let Some(test) = self.0.nodes().get(node).map(|node| &node.test) else { return Vec::new() };
        let levels = |place: usize| match test {
            Test::Subset { levels, .. } if test.route(f64::NAN) != Some(place) => &levels[..],
            Test::Branches { levels } => &levels[place..=place],
            _ => &[],
        };
        self.0
            .children(node)
            .enumerate()
            .map(|(place, child)| (child, bytemuck::cast_slice(levels(place)).to_vec()))
            .collect()
    }

    fn importances(&self, py: Python, runner: Runner) -> PyResult<Array<f64>> {
        runner.run(py, |ctx| self.0.importances(ctx)).map(Array)
    }

    /// `(alphas, impurities)`.
    fn pruning_path(&self, py: Python, runner: Runner) -> PyResult<(Array<f64>, Array<f64>)> {
        let (alphas, risks) = runner.run(py, |ctx| tree::pruning_path(&self.0, ctx))?;
        Ok((Array(alphas), Array(risks)))
    }

    /// The `(indices, indptr)` of the nodes from the root to each of `leaves`.
    fn paths(
        &self,
        py: Python,
        leaves: Vector<i64>,
        runner: Runner,
    ) -> PyResult<(Array<i64>, Array<i64>)> {
        let leaves = values(&leaves)?;
        let (nodes, starts) = runner.run(py, |ctx| self.0.paths(leaves, ctx))?;
        Ok((Array(nodes), Array(starts)))
    }
}

impl Tree {
    fn column<T>(&self, entry: impl Fn(usize, &Node) -> T) -> PyResult<Array<T>> {
        let nodes = self.0.nodes().iter().enumerate();
        Ok(Array(memory::collect(nodes.map(|(index, node)| entry(index, node)))?))
    }
}

/// Trees laid out for prediction.
#[pyclass(frozen, module = "mlrs._core")]
pub(super) struct Predictor(pub Walker);

#[pymethods]
impl Predictor {
    #[new]
    fn new(py: Python, trees: Vec<PyRef<Tree>>, runner: Runner) -> PyResult<Self> {
        let trees: Vec<&tree::Tree> = trees.iter().map(|tree| &tree.0).collect();
        runner.run(py, |ctx| Walker::new(&trees, ctx)).map(Self)
    }

    fn predict(&self, py: Python, x: Samples, runner: Runner) -> PyResult<Matrix<f64>> {
        let x = x.data()?;
        runner.run_unless_brief(py, self.is_brief(x), |ctx| self.0.predict(x, ctx))
    }

    /// Flat: each row's outputs in turn.
    fn winners(&self, py: Python, x: Samples, runner: Runner) -> PyResult<Array<i64>> {
        let x = x.data()?;
        let winners =
            runner.run_unless_brief(py, self.is_brief(x), |ctx| self.0.winners(x, ctx))?;
        Ok(Array(memory::collect(winners.values().iter().map(|&class| class.into()))?))
    }

    fn leaves(&self, py: Python, x: Samples, runner: Runner) -> PyResult<Matrix<i64>> {
        let x = x.data()?;
        runner.run(py, |ctx| self.0.leaves(x, ctx))
    }
}

impl Predictor {
    fn is_brief(&self, x: crate::Data) -> bool {
        x.n_rows() * self.0.n_trees() <= 1000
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
