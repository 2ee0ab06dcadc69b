//! Grows isolation trees: each node splits at random, on a random one of the features that vary in
//! it, down to the depth of a balanced tree.
//!
//! The supervised growers first rank every column of the data. These trees read only their own
//! subsamples, which is far less.

use std::ops::Range;

use super::score::average_path_length;
use super::split::{draw_subset, draw_threshold, range_of};
use super::subsample::{SPLIT_STREAM, Subsampler, Subsampling};
use crate::data::typed;
use crate::error::require;
use crate::rng::Rng;
use crate::tree::model::{Missing, Outputs, Split, TreeBuilder};
use crate::tree::{Criterion, DecisionTree, DecisionTreeBuilder, check_column_kinds};
use crate::{Context, Data, Float, Result, Rows, memory};

/// A rough cost of one row in one tree, from which the number of threads is chosen.
const WORK_PER_ROW: usize = 512;

/// The values read between two checks for cancellation. It is a heuristic, of a few milliseconds.
const VALUES_PER_CHECK: usize = 1 << 16;

/// Training data.
#[derive(Debug, Clone, Copy)]
pub struct Problem<'a> {
    /// The rows, in which NaN is a missing value. They are dense if any column is categorical.
    pub x: Data<'a>,
    /// For each column, its number of categories, or `None` if it is numeric. Empty if all are.
    pub n_categories: &'a [Option<u32>],
    /// The weights in proportion to which rows are drawn: finite, not negative and not all zero.
    pub weights: Option<&'a [f64]>,
}

/// A tree for each of `seeds`.
pub(crate) fn grow_trees(
    problem: Problem,
    subsampling: Subsampling,
    seeds: &[u64],
    ctx: Context,
) -> Result<Vec<DecisionTree>> {
    let Problem { x, n_categories, weights } = problem;
    x.check_size()?;
    x.check_allowing_nan(ctx)?;
    check_column_kinds(x, n_categories)?;
    let subsampler = Subsampler::new(x.n_rows(), x.n_cols(), weights, subsampling)?;

    ctx.for_work(WORK_PER_ROW * subsampling.n_draws * seeds.len()).map(seeds.iter(), |&seed| {
        let rows = subsampler.rows(seed)?;
        let mut features = typed!(x, x => nonzero_features(x, &rows))?;
        if let Some(drawn) = subsampler.features(seed)? {
            features.retain(|feature| drawn.binary_search(feature).is_ok());
        }
        let grower = Grower {
            problem,
            values: memory::with_capacity(rows.len())?,
            rows,
            features,
            builder: DecisionTreeBuilder::annotated(x.n_cols(), Outputs::values(1)?),
            rng: Rng::stream(seed, SPLIT_STREAM),
            n_unchecked_values: 0,
        };
        let tree = grower.grow(ctx)?;
        ctx.report_progress(1.0 / seeds.len() as f64);
        Ok(tree)
    })
}

/// The features that are not zero in all of `rows`, in increasing order. No other can be split on.
/// Sparse rows thus cost by their nonzeros, and give the same tree as dense ones.
fn nonzero_features<T: Float>(x: Rows<T>, rows: &[u32]) -> Result<Vec<u32>> {
    match x {
        Rows::Dense(x) => memory::collect((0..x.n_cols() as u32).filter(|&feature| {
            rows.iter().any(|&row| x.row(row as usize)[feature as usize].f64() != 0.0)
        })),
        Rows::Sparse(x) => {
            let mut features = Vec::new();
            for &row in rows {
                let (columns, values) = x.row(row as usize);
                let nonzeros = columns.iter().zip(values).filter(|(_, value)| value.f64() != 0.0);
                memory::extend(&mut features, nonzeros.map(|(&column, _)| column))?;
            }
            features.sort_unstable();
            features.dedup();
            Ok(features)
        }
    }
}

/// A node that is yet to be split.
struct PendingNode {
    /// The builder's number for it.
    index: usize,
    /// Where its rows are among the grower's.
    rows: Range<usize>,
    depth: u32,
    /// How many of the grower's first features are known to be constant in it.
    n_constant: usize,
}

/// The state of one tree's growth.
struct Grower<'a> {
    problem: Problem<'a>,
    /// The subsample, in which each node's rows are consecutive.
    rows: Vec<u32>,
    features: Vec<u32>,
    /// The current node's values of the current feature.
    values: Vec<f64>,
    builder: DecisionTreeBuilder,
    rng: Rng,
    n_unchecked_values: usize,
}

impl Grower<'_> {
    fn grow(mut self, ctx: Context) -> Result<DecisionTree> {
        let max_depth = self.rows.len().next_power_of_two().ilog2();
        let rows = 0..self.rows.len();
        let mut pending =
            vec![PendingNode { index: TreeBuilder::ROOT, rows, depth: 0, n_constant: 0 }];

        while let Some(node) = pending.pop() {
            let n_rows = node.rows.len();
            let path_length = f64::from(node.depth) + average_path_length(n_rows);
            self.builder.set_n_samples(node.index, n_rows as u32)?;
            self.builder.set_values(node.index, [(0, path_length)])?;
            if n_rows > 1 && node.depth < max_depth {
                pending.extend(self.split(node, ctx)?.into_iter().flatten());
            }
        }
        DecisionTree::build(&mut self.builder, Criterion::SquaredError, true)
    }

    /// Draws features until one varies in `node`, and splits on it. There may be none.
    fn split(&mut self, mut node: PendingNode, ctx: Context) -> Result<Option<[PendingNode; 2]>> {
        while node.n_constant < self.features.len() {
            let position = node.n_constant + self.rng.below(self.features.len() - node.n_constant);
            let feature = self.features[position] as usize;
            self.read_values(&node, feature, ctx)?;

            if let Some(&Some(n_categories)) = self.problem.n_categories.get(feature) {
                check_codes(&self.values, n_categories)?;
                if let Some(categories) = &draw_subset(&self.values, &mut self.rng)? {
                    let split = Split::Subset { feature, categories, missing: Missing::Second };
                    return self.partition(&node, split).map(Some);
                }
            } else {
                let width = || width_of(self.problem.x, &self.rows, feature);
                if let Some(split) = draw_threshold(feature, &self.values, width, &mut self.rng) {
                    return self.partition(&node, split).map(Some);
                }
            }
            self.features.swap(node.n_constant, position);
            node.n_constant += 1;
        }
        Ok(None)
    }

    fn read_values(&mut self, node: &PendingNode, feature: usize, ctx: Context) -> Result<()> {
        let rows = &self.rows[node.rows.clone()];
        self.values.clear();
        typed!(self.problem.x, x => self.values.extend(column(x, rows, feature)));

        self.n_unchecked_values += rows.len();
        if self.n_unchecked_values >= VALUES_PER_CHECK {
            self.n_unchecked_values = 0;
            ctx.check_interrupt()?;
        }
        Ok(())
    }

    /// Gives `node` a `split` on the current feature, and divides its rows between the children.
    fn partition(&mut self, node: &PendingNode, split: Split) -> Result<[PendingNode; 2]> {
        let rows = &mut self.rows[node.rows.clone()];
        let mut n_first = 0;
        for (position, &value) in self.values.iter().enumerate() {
            // A row of the second side only changes places with another, so no branch is needed.
            rows.swap(n_first, position);
            n_first += usize::from(split.route(value) == Some(0));
        }

        let first = self.builder.split(node.index, split)?.start;
        let middle = node.rows.start + n_first;
        let child = |index, rows| PendingNode { index, rows, depth: node.depth + 1, ..*node };
        Ok([child(first, node.rows.start..middle), child(first + 1, middle..node.rows.end)])
    }
}

fn column<T: Float>(x: Rows<T>, rows: &[u32], feature: usize) -> impl Iterator<Item = f64> {
    rows.iter().map(move |&row| x.row(row as usize).get(feature))
}

/// The width of the range of `feature` in `rows`. For `f32` data it is infinite, since moving a
/// threshold by less than a step of `f32` then loses nothing.
fn width_of(x: Data, rows: &[u32], feature: usize) -> f64 {
    if x.is_f32() {
        return f64::INFINITY;
    }
    let (low, high) = typed!(x, x => range_of(column(x, rows, feature)));
    high - low
}

fn check_codes(codes: &[f64], n_categories: u32) -> Result<()> {
    codes.iter().filter(|code| !code.is_nan()).try_for_each(|&code| {
        let is_valid = f64::from(code as u32) == code && code < f64::from(n_categories);
        require(is_valid, "a category", "a whole number below the number of categories", code)
    })
}
