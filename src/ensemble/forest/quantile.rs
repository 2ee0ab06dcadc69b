//! Conditional quantiles from a regression forest (Meinshausen, 2006, "Quantile regression
//! forests").
//!
//! Each tree shares a weight of 1 among all the training rows in the query's leaf, in its bag or
//! not, in proportion to their sample weights. Summed over the trees, these weights give a
//! distribution of the targets. The quantile at q is the least target at which its cumulative
//! fraction reaches q.
//!
//! The leaves take four bytes for each training row in each tree. A query costs the sizes of its
//! leaves, and a sort of the distinct rows in them.

use crate::data::Weights;
use crate::error::{check_finite, require, require_size};
use crate::tree::model::{Ensemble, Predictor, Tree};
use crate::{Context, Data, Error, Matrix, MatrixView, Result, memory};

/// A rough cost of one row in one tree, from which the number of threads is chosen.
const WORK_PER_ROW: usize = 128;

/// The rows weighed between two checks for cancellation. It is a heuristic, of a few milliseconds.
const ROWS_PER_CHECK: usize = 1 << 17;

/// The training rows of positive weight in each leaf, laid out as the rows of a CSR matrix are.
#[derive(Debug, Clone)]
pub(crate) struct LeafRows {
    /// For each tree, where its nodes start in `indptr`.
    pub first_nodes: Vec<i64>,
    /// For each node of each tree, where its rows start, and then where the last one's end.
    pub indptr: Vec<i64>,
    pub rows: Vec<u32>,
}

impl LeafRows {
    /// Takes the rows of `x` down the `trees` that `predictor` has packed, and sorts them by leaf.
    pub fn new(
        trees: &[&Tree],
        predictor: &Predictor,
        x: Data,
        weights: Option<&[f64]>,
        ctx: Context,
    ) -> Result<Self> {
        require_size("the number of trees", trees.len(), predictor.n_trees())?;
        x.check_size()?;
        let kept = Weights::new(weights, x.n_rows())?.positive_rows(x.n_rows());
        let what = "The table of the training rows in each leaf";
        let mut rows: Matrix<u32> =
            Matrix::zeros(trees.len(), kept.len(), what, "Use fewer trees.")?;

        let ctx = ctx.for_work(WORK_PER_ROW * x.n_rows() * trees.len());
        let starts = ctx.map(rows.chunks_mut(1).enumerate(), |(tree, out)| {
            let leaves = predictor.apply_trees(x, tree..tree + 1, ctx.serial())?;
            sort_by_leaf(&kept, leaves.values(), trees[tree].n_nodes(), out)
        })?;

        let mut first_nodes = memory::with_capacity(trees.len())?;
        let mut indptr = memory::with_capacity(starts.iter().map(Vec::len).sum::<usize>() + 1)?;
        for (tree, starts) in starts.into_iter().enumerate() {
            first_nodes.push(indptr.len() as i64);
            indptr
                .extend(starts.iter().map(|&start| (tree * kept.len()) as i64 + i64::from(start)));
        }
        indptr.push(rows.values().len() as i64);
        Ok(Self { first_nodes, indptr, rows: rows.into_values() })
    }
}

/// Writes `rows` to `out` by a counting sort of their `leaves`. Returns where each node's start.
fn sort_by_leaf(rows: &[u32], leaves: &[i64], n_nodes: usize, out: &mut [u32]) -> Result<Vec<u32>> {
    let leaf_of = |row: u32| leaves[row as usize] as usize;
    let mut positions: Vec<u32> = memory::zeros(n_nodes)?;
    for &row in rows {
        *positions.get_mut(leaf_of(row)).ok_or_else(mismatch)? += 1;
    }
    for node in 1..n_nodes {
        positions[node] += positions[node - 1];
    }
    for &row in rows.iter().rev() {
        let position = &mut positions[leaf_of(row)];
        *position -= 1;
        out[*position as usize] = row;
    }
    Ok(positions)
}

/// The arrays of [`LeafRows`], with the rows' targets and weights. They may come from a file, so
/// each entry is checked as it is read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LeafTargets<'a> {
    pub first_nodes: &'a [i64],
    pub indptr: &'a [i64],
    pub rows: &'a [u32],
    pub targets: MatrixView<'a, f64>,
    pub weights: Option<&'a [f64]>,
}

impl LeafTargets<'_> {
    /// For each row of `x`, the quantile at each of `levels`, of each output in turn.
    pub fn quantiles(
        &self,
        predictor: &Predictor,
        x: Data,
        levels: &[f64],
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let n_trees = predictor.n_trees();
        let n_cols = self.targets.n_cols() * levels.len();
        require(n_cols > 0, "the number of quantiles", "at least 1", 0)?;
        for level in levels {
            require((0.0..=1.0).contains(level), "each of quantiles", "from 0 to 1", level)?;
        }
        require_size("the number of trees", n_trees, self.first_nodes.len())?;
        if let Some(weights) = self.weights {
            require_size("the number of weights", weights.len(), self.targets.n_rows())?;
        }

        predictor.map_leaves(x, n_cols, ctx, |leaves, out| {
            let mut neighbors = Neighbors::new(self.targets.n_rows())?;
            let mut cdf = Vec::new();
            for (leaves, out) in leaves.chunks_exact(n_trees).zip(out.chunks_exact_mut(n_cols)) {
                self.weigh(leaves, &mut neighbors, ctx)?;
                for (output, out) in out.chunks_exact_mut(levels.len()).enumerate() {
                    neighbors.write_cdf(|row| self.targets.row(row)[output], &mut cdf)?;
                    for (out, &level) in out.iter_mut().zip(levels) {
                        *out = quantile(&cdf, level, n_trees);
                    }
                }
            }
            Ok(())
        })
    }

    /// Makes `neighbors` those of a query that has reached `leaves`.
    fn weigh(&self, leaves: &[i64], neighbors: &mut Neighbors, ctx: Context) -> Result<()> {
        neighbors.clear();
        for (&first_node, &leaf) in self.first_nodes.iter().zip(leaves) {
            let rows = self.rows_of(first_node.saturating_add(leaf)).ok_or_else(mismatch)?;
            if let Some(weights) = self.weights {
                let total: f64 = rows.iter().map(|&row| weights[row as usize]).sum();
                neighbors.add(rows, |row| weights[row] / total, ctx)?;
            } else {
                let fraction = 1.0 / rows.len() as f64;
                neighbors.add(rows, |_| fraction, ctx)?;
            }
        }
        if neighbors.rows().is_empty() {
            let why =
                "No training row shares a leaf with a row of X: the trees grew on other data.";
            return Err(Error::Input(why.into()));
        }
        Ok(())
    }

    /// The rows of a node, unless an index is out of bounds.
    fn rows_of(&self, node: i64) -> Option<&[u32]> {
        let &[start, end] = self.indptr.get(node as usize..)?.first_chunk()?;
        let rows = self.rows.get(start as usize..end as usize)?;
        let largest = rows.iter().fold(0, |largest, &row| row.max(largest));
        ((largest as usize) < self.targets.n_rows()).then_some(rows)
    }
}

fn mismatch() -> Error {
    Error::Input("The forest is damaged: its leaves' rows do not match its trees.".into())
}

/// The training rows that share a leaf with one query, and their weights.
struct Neighbors {
    /// For each training row; zero unless it is a neighbour.
    weights: Vec<f64>,
    /// The first `count` are the neighbours. There is room for every training row, and one more.
    rows: Vec<u32>,
    count: usize,
    n_unchecked_rows: usize,
}

impl Neighbors {
    fn new(n_rows: usize) -> Result<Self> {
        let weights = memory::zeros(n_rows)?;
        Ok(Self { weights, rows: memory::zeros(n_rows + 1)?, count: 0, n_unchecked_rows: 0 })
    }

    fn rows(&self) -> &[u32] {
        &self.rows[..self.count]
    }

    fn clear(&mut self) {
        self.rows[..self.count].iter().for_each(|&row| self.weights[row as usize] = 0.0);
        self.count = 0;
    }

    fn add(&mut self, rows: &[u32], weight_of: impl Fn(usize) -> f64, ctx: Context) -> Result<()> {
        for &row in rows {
            // Whether a row is new is too erratic to branch on, so it is listed and then counted.
            let weight = &mut self.weights[row as usize];
            self.rows[self.count] = row;
            self.count += usize::from(*weight == 0.0);
            // A weight that has underflowed must still mark its row as listed.
            *weight += weight_of(row as usize).max(f64::MIN_POSITIVE);
        }

        self.n_unchecked_rows += rows.len();
        if self.n_unchecked_rows >= ROWS_PER_CHECK {
            self.n_unchecked_rows = 0;
            ctx.check_interrupt()?;
        }
        Ok(())
    }

    /// Makes `cdf` the neighbours' targets in increasing order, each with the cumulative weight.
    fn write_cdf(&self, target_of: impl Fn(usize) -> f64, cdf: &mut Vec<(f64, f64)>) -> Result<()> {
        let pair = |&row: &u32| (target_of(row as usize), self.weights[row as usize]);
        cdf.clear();
        memory::extend(cdf, self.rows().iter().map(pair))?;
        cdf.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let mut total = 0.0;
        for (_, weight) in cdf {
            total += *weight;
            *weight = total;
        }
        Ok(())
    }
}

/// The least target at which a `cdf` that is not empty reaches `level`.
fn quantile(cdf: &[(f64, f64)], level: f64, n_trees: usize) -> f64 {
    let (largest, total) = cdf[cdf.len() - 1];
    if level == 1.0 {
        return largest;
    }
    // A level often equals a cumulative fraction exactly, and rounding must not carry it past.
    let rounding = (cdf.len() + n_trees) as f64 * f64::EPSILON;
    let wanted = level * total * (1.0 - rounding);
    let position = cdf.partition_point(|&(_, cumulative)| cumulative < wanted);
    cdf.get(position).map_or(largest, |&(target, _)| target)
}

/// Regression trees with the training rows in their leaves, which predict quantiles.
///
/// ```
/// use mlrs::ensemble::forest::QuantileForest;
/// use mlrs::tree::{self, Criterion, Params, Problem, Targets};
/// use mlrs::{Context, MatrixView};
///
/// let x = MatrixView::new(&[0.0, 0.0, 0.0, 1.0, 1.0, 1.0], 6, 1)?.into();
/// let y = MatrixView::new(&[1.0, 2.0, 3.0, 10.0, 20.0, 90.0], 6, 1)?;
/// let problem = Problem { x, n_categories: &[], targets: Targets::Values(y), weights: None };
/// let params = Params { criterion: Criterion::SquaredError, ..Params::default() };
/// let ctx = Context::default();
///
/// let fitted = tree::fit(problem, &params, 0, ctx)?;
/// let model = QuantileForest::new(&[fitted.tree()], x, y, None, ctx)?;
/// assert_eq!(model.predict(x, &[0.5, 0.9], ctx)?.row(3), [20.0, 90.0]);
/// # Ok::<(), mlrs::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct QuantileForest {
    predictor: Predictor,
    leaves: LeafRows,
    targets: Matrix<f64>,
    weights: Option<Vec<f64>>,
}

impl QuantileForest {
    /// Fills the leaves of `trees`, such as those of a [`Forest`](super::Forest), with the rows of
    /// `x`. Those rows have `targets`, with a column for each output, and may have `weights`.
    ///
    /// # Errors
    /// If the sizes disagree, `x` holds an infinity, or a target or a weight is not valid.
    pub fn new(
        trees: &[&Tree],
        x: Data,
        targets: MatrixView<f64>,
        weights: Option<&[f64]>,
        ctx: Context,
    ) -> Result<Self> {
        require_size("the length of y", targets.n_rows(), x.n_rows())?;
        check_finite("y", targets.values())?;
        let predictor = Predictor::new(&Ensemble::mean_of(trees.iter().copied())?, ctx)?;
        Ok(Self {
            leaves: LeafRows::new(trees, &predictor, x, weights, ctx)?,
            predictor,
            targets: Matrix::new(memory::copy(targets.values())?, x.n_rows(), targets.n_cols())?,
            weights: weights.map(memory::copy).transpose()?,
        })
    }

    /// For each row, the quantile at each of `levels`, of each output in turn.
    ///
    /// # Errors
    /// If there is no level or one is not from 0 to 1, or if `x` has no rows, has the wrong number
    /// of features, or holds an infinity.
    pub fn predict(&self, x: Data, levels: &[f64], ctx: Context) -> Result<Matrix<f64>> {
        let LeafRows { first_nodes, indptr, rows } = &self.leaves;
        let targets = self.targets.view();
        let leaves =
            LeafTargets { first_nodes, indptr, rows, targets, weights: self.weights.as_deref() };
        leaves.quantiles(&self.predictor, x, levels, ctx)
    }
}
