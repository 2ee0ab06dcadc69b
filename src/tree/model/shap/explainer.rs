//! The checks, the threads and the layout of the results.
//!
//! Blocks of rows are explained in parallel. Within a block the trees are a parallel sum, so that a
//! few rows use every thread too.

use std::borrow::Cow;
use std::ops::Range;

use super::block::{Block, LANES, Layout, Totals};
use super::quadrature::{BATCH, n_batches};
use super::survey::{NODE_WORK, Shape, Survey};
use super::walk::Walk;
use super::{pairs, row_lanes};
use crate::error::require_size;
use crate::parallel::chunks;
use crate::tree::model::ensemble::Ensemble;
use crate::{Context, Data, Matrix, Result};

/// The most rows in a block for `row_lanes`. More rows share the work on an edge's coefficients,
/// and fewer keep the lower end of the path in the first-level cache. The value is a heuristic.
const MAX_LANE_ROWS: usize = 128;

/// The most rows in a block for `pairs`, which groups the background again for each block, and the
/// most rows of background that it takes at once. Both are heuristics.
const MAX_GROUPED_ROWS: usize = 2048;
const MAX_BACKGROUND_ROWS: usize = 8192;

/// The memory that a block's totals and scratch, or a block of background, should stay within.
const BLOCK_BYTES: usize = 8 << 20;

/// The most pairs along one path, however the rows fall. A pair takes four bytes, and most end long
/// before the leaves.
const MAX_PAIRS: usize = 1 << 24;

/// With this many blocks for each thread, the blocks alone keep the threads busy.
const BLOCKS_PER_THREAD: usize = 8;

/// Computes the exact Shapley values of the predictions of an [`Ensemble`].
///
/// For each row and column, the values of the features add up to the prediction minus the
/// [expected value](Explainer::expected_values). Results do not depend on the number of threads.
///
/// ```
/// use mlrs::tree::model::{Ensemble, Explainer, Missing, Outputs, Split, TreeBuilder};
/// use mlrs::{Context, MatrixView};
///
/// let mut builder = TreeBuilder::new(2, Outputs::values(1)?);
/// let split = Split::Threshold { feature: 1, threshold: 5.0, missing: Missing::First };
/// let children = builder.split(TreeBuilder::ROOT, split)?;
/// builder.set_values(children.start + 1, [(0, 8.0)])?;
/// let stump = builder.build()?;
///
/// let ctx = Context::default();
/// let ensemble = Ensemble::mean_of([&stump])?;
/// let explainer = Explainer::new(&ensemble, None, ctx)?;
/// let values = explainer.shap_values(MatrixView::new(&[1.0, 6.0], 1, 2)?.into(), ctx)?;
/// assert_eq!(explainer.expected_values(), [4.0]);
/// assert!(values.row(0)[0] == 0.0 && (values.row(0)[1] - 4.0).abs() < 1e-12);
/// # Ok::<(), mlrs::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Explainer<'a> {
    ensemble: &'a Ensemble<'a>,
    background: Option<Data<'a>>,
    survey: Cow<'a, Survey>,
}

#[derive(Default)]
struct Scratch<'a> {
    walk: Walk<'a>,
    lanes: row_lanes::Scratch,
    pairs: pairs::Scratch,
}

impl<'a> Explainer<'a> {
    /// An explainer of interventional values against all the rows of `background`, or with `None`,
    /// of path-dependent values.
    ///
    /// # Errors
    /// If the ensemble is not as its fields describe, or the background is empty, has the wrong
    /// number of features or holds an infinity.
    pub fn new(
        ensemble: &'a Ensemble<'a>,
        background: Option<Data<'a>>,
        ctx: Context,
    ) -> Result<Self> {
        let survey = Survey::new(ensemble, background, None, false, ctx)?;
        Ok(Self { ensemble, background, survey: Cow::Owned(survey) })
    }

    /// An explainer from a `survey` that was made of this same ensemble and background.
    #[cfg(feature = "python")]
    pub(crate) fn from_survey(
        ensemble: &'a Ensemble<'a>,
        background: Option<Data<'a>>,
        survey: &'a Survey,
    ) -> Self {
        Self { ensemble, background, survey: Cow::Borrowed(survey) }
    }

    /// For each column, the prediction when no feature is known.
    pub fn expected_values(&self) -> &[f64] {
        self.survey.expected_values()
    }

    /// For each row of `x`, its Shapley values as a matrix of features by columns, flattened.
    ///
    /// # Errors
    /// If `x` is empty, has the wrong number of features, or holds an infinity.
    pub fn shap_values(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.explain(x, false, ctx)
    }

    /// For each row of `x`, an array of features by features by columns, flattened.
    ///
    /// Each of the two entries of a pair of features is half their Shapley interaction index. The
    /// diagonal has what is left of each feature's Shapley value.
    ///
    /// # Errors
    /// As [`Explainer::shap_values`].
    pub fn interaction_values(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.explain(x, true, ctx)
    }

    fn explain(&self, x: Data, has_interactions: bool, ctx: Context) -> Result<Matrix<f64>> {
        let n_features = self.survey.slots.of_feature.len();
        let n_players = self.survey.slots.n_players;
        x.check_size()?;
        require_size("the number of features of X", x.n_cols(), n_features)?;
        if !self.survey.allow_infinities {
            x.check_allowing_nan(ctx)?;
        }

        let n_columns = self.survey.divisors.len();
        let n_others = if has_interactions { n_players } else { 1 };
        let row_len = (n_players * n_others).saturating_mul(n_columns);
        let advice = "Explain fewer rows at a time.";
        let mut result = Matrix::zeros(x.n_rows(), row_len, "The table of SHAP values", advice)?;

        let n_slots = self.survey.slots.len();
        let one_row = Layout { n_columns, n_slots, has_interactions, stride: 1 };
        let block_rows = self.block_rows(one_row);
        let blocks = chunks(x.n_rows(), block_rows);
        let ctx = ctx.for_work(self.work(x.n_rows()));
        let fills_threads = blocks.len() >= BLOCKS_PER_THREAD * ctx.threads();
        let inner = if fills_threads { ctx.serial() } else { ctx };
        let outputs = result.values_mut().chunks_mut(block_rows * row_len);
        ctx.for_each(blocks.zip(outputs), |(rows, out)| {
            let layout = Layout { stride: rows.len(), ..one_row };
            let totals = self.explain_block(x, rows, layout, inner)?;
            for (row, out) in out.chunks_exact_mut(row_len).enumerate() {
                self.write_row(&totals, layout, row, out);
            }
            Ok(())
        })?;
        Ok(result)
    }

    /// The totals of some `rows` of `x`, over all the trees and all the background.
    fn explain_block(
        &self,
        x: Data,
        rows: Range<usize>,
        layout: Layout,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let slots = &self.survey.slots;
        let block = Block::read(x, rows, slots)?;
        let Some(background) = self.background else {
            return self.sum_trees(&block, None, layout, ctx);
        };

        let mut totals = Vec::new();
        for rows in chunks(background.n_rows(), self.background_rows(block.n_rows())) {
            let part = Block::read(background, rows, slots)?;
            let mut sums = self.sum_trees(&block, Some(&part), layout, ctx)?;
            sums.iter_mut().zip(&totals).for_each(|(sum, earlier)| *sum += earlier);
            totals = sums;
        }
        Ok(totals)
    }

    fn sum_trees(
        &self,
        block: &Block,
        background: Option<&Block>,
        layout: Layout,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let n_trees = self.ensemble.members.len();
        let tree_work = self.work(block.n_rows()) / n_trees;
        ctx.sum(chunks(n_trees, 1), tree_work, layout.len(), |scratch, trees, values| {
            let Scratch { walk, lanes, pairs } = scratch;
            let tree = self.survey.tree(self.ensemble, trees.start);
            let totals = &mut Totals { layout, values };
            if background.is_some() || tree.shape.shares_rows {
                pairs::add_tree(tree, block, background, totals, walk, pairs, ctx)
            } else {
                row_lanes::add_tree(tree, block, totals, walk, lanes, ctx)
            }
        })
    }

    /// Writes the results of one `row` of a block.
    fn write_row(&self, totals: &[f64], layout: Layout, row: usize, out: &mut [f64]) {
        let players = &self.survey.slots.players;
        let n_players = self.survey.slots.n_players;
        let n_background = self.background.map_or(1, |background| background.n_rows());

        for (column, divisor) in self.survey.divisors.iter().enumerate() {
            let divisor = divisor * n_background as f64;
            let total =
                |slot, other| totals[layout.range(column, slot, other).start + row] / divisor;
            let mut set = |index: usize, value| out[index * layout.n_columns + column] = value;
            for (slot, &player) in players.iter().enumerate() {
                let mut value = total(slot, slot);
                if !layout.has_interactions {
                    set(player, value);
                    continue;
                }
                for other in (0..players.len()).filter(|&other| other != slot) {
                    let half = (total(slot, other) + total(other, slot)) / 2.0;
                    set(player * n_players + players[other], half);
                    value -= half;
                }
                set(player * n_players + player, value);
            }
        }
    }

    /// The number of rows in a block, given the layout of the totals of `one_row`.
    fn block_rows(&self, one_row: Layout) -> usize {
        let has_shared_rows = self.survey.shapes.iter().any(|shape| shape.shares_rows);
        let is_grouped = self.background.is_some() || has_shared_rows;
        let max_rows = if is_grouped { MAX_GROUPED_ROWS } else { MAX_LANE_ROWS };
        let scratch = row_lanes::bytes_per_row(self.max(|shape| shape.depth), one_row.n_columns);
        let n_values = one_row.len().saturating_add(self.survey.slots.n_inputs);
        let row_bytes = n_values.saturating_mul(size_of::<f64>()).saturating_add(scratch);
        (BLOCK_BYTES / row_bytes).clamp(1, max_rows).next_multiple_of(LANES)
    }

    /// The number of background rows to take at once, against a block of `n_rows`.
    fn background_rows(&self, n_rows: usize) -> usize {
        let pairs_per_node = MAX_PAIRS / self.max(|shape| shape.depth).max(1);
        let n_patterns = 3usize.saturating_pow(self.max(|shape| shape.path_features) as u32);
        let by_pairs =
            if n_patterns <= pairs_per_node { usize::MAX } else { pairs_per_node / n_rows };
        let by_values = BLOCK_BYTES / size_of::<f64>() / self.survey.slots.n_inputs.max(1);
        by_pairs.min(by_values).clamp(LANES, MAX_BACKGROUND_ROWS)
    }

    fn max(&self, measure: impl Fn(&Shape) -> usize) -> usize {
        self.survey.shapes.iter().map(measure).max().unwrap_or(0)
    }

    /// A rough count of the multiply-adds that explain `n_rows`.
    fn work(&self, n_rows: usize) -> usize {
        let trees = self.ensemble.members.iter().zip(&self.survey.shapes);
        let visits =
            trees.map(|(member, shape)| member.tree.n_nodes() * n_batches(shape.path_features));
        let n_background = self.background.map_or(0, |background| background.n_rows());
        visits.sum::<usize>().saturating_mul(NODE_WORK + 2 * BATCH * (n_rows + n_background))
    }
}
