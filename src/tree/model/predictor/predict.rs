//! Splits the rows into blocks for the threads, and combines the leaves that each row reaches.

use std::convert::identity;
use std::ops::Range;
use std::sync::OnceLock;

use super::block::{Arrival, Block, BlockScratch};
use super::inputs::{Inputs, any_infinite, has_infinity};
use super::packing::PackedTrees;
use super::scalar::SharedRows;
use super::scan::{self, Scanner};
use super::vote::vote_until_decided;
use crate::data::{Number, RowSelection, Unconverted, typed};
use crate::error::{require, require_size};
use crate::parallel::chunks;
use crate::simd::vector::argmax;
use crate::simd::vectorized;
use crate::tree::model::ensemble::{Aggregation, Ensemble};
use crate::tree::model::outputs::Outputs;
use crate::{Context, Data, Matrix, Result, memory};

/// The most steps and sums in a block of rows. Cancellation is seen between blocks, and this is
/// some 50 ms, or 32 MiB.
const MAX_BLOCK_COST: usize = 1 << 22;

/// The 8-byte values in a block, chosen so that a tree stays in the second-level cache beside them.
const VALUES_PER_BLOCK: usize = 32_768;

/// Heuristic limits on the rows in a block: enough to reuse a tree, and few enough to balance
/// threads.
const MIN_BLOCK_ROWS: usize = 128;
const MAX_BLOCK_ROWS: usize = 1024;

/// A rough cost of one walk, from which the number of threads is chosen.
const WORK_PER_WALK: usize = 100;

/// Likewise for writing out a stored value of a sparse row.
const WORK_PER_SPARSE_VALUE: usize = 8;

/// Rough costs of a step and of the rest of a walk, for comparison with those of a scan.
const CYCLES_PER_STEP: usize = 3;
const CYCLES_PER_WALK: usize = 10;

/// A row that is walked by itself was measured to take about twice as long.
const LONE_ROW_SLOWDOWN: usize = 2;

/// Converts cycles to the multiply-adds from which the number of threads is chosen. It is a
/// heuristic, which keeps a scan in line with [`WORK_PER_WALK`].
const WORK_PER_CYCLE: usize = 4;

/// An [`Ensemble`], packed for fast prediction. It does not borrow the trees.
///
/// Rows may be dense or sparse, and NaN is a missing value. Every method fails if `x` has no rows,
/// has the wrong number of features, or holds an infinity that is not
/// [allowed](Predictor::allow_infinities). Results do not depend on the number of threads.
#[derive(Debug, Clone)]
pub struct Predictor {
    packed: PackedTrees,
    /// The same ensemble as one that reads only its inputs. It is made when first needed.
    compact: OnceLock<Box<(Inputs, Predictor)>>,
    scanner: Option<Scanner>,
    outputs: Outputs,
    /// `outputs.width()`.
    width: usize,
    /// For each column; empty for zeros.
    base_scores: Vec<f64>,
    aggregation: Aggregation,
    /// For each column, the number of trees that feed it, or 1 if there is none.
    divisors: Vec<f64>,
    /// See [`Ensemble::is_soft_vote`].
    is_soft_vote: bool,
    /// Roughly the most steps that a row takes in all the trees.
    max_steps: usize,
    allow_infinities: bool,
}

impl Predictor {
    /// Packs an ensemble, in time and memory about linear in its number of nodes.
    ///
    /// # Errors
    /// Unless the ensemble is as its fields describe, and has fewer than 2^31 nodes.
    pub fn new(ensemble: &Ensemble, ctx: Context) -> Result<Self> {
        ensemble.check()?;
        let packed = PackedTrees::new(&ensemble.members, ctx)?;
        let width = ensemble.outputs.width();
        let mut counts = memory::zeros(width)?;
        ensemble.count_trees(&mut counts);

        Ok(Self {
            max_steps: packed.trees.iter().map(|tree| tree.max_steps).sum(),
            packed,
            compact: OnceLock::new(),
            scanner: Scanner::new(ensemble)?,
            outputs: ensemble.outputs.clone(),
            width,
            base_scores: memory::copy(&ensemble.base_scores)?,
            aggregation: ensemble.aggregation,
            divisors: memory::collect(counts.iter().map(|&count| count.max(1) as f64))?,
            is_soft_vote: ensemble.is_soft_vote(),
            allow_infinities: false,
        })
    }

    /// Sets whether infinities in `x` are ordinary values, beyond all finite ones. By default they
    /// are refused.
    #[must_use]
    pub fn allow_infinities(self, allow_infinities: bool) -> Self {
        Self { allow_infinities, compact: OnceLock::new(), ..self }
    }

    /// The number of trees.
    pub fn n_trees(&self) -> usize {
        self.packed.trees.len()
    }

    /// The number of features that a row has.
    pub fn n_features(&self) -> usize {
        self.packed.n_features
    }

    /// What the ensemble predicts.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// For each row, the score of each column: the base score plus the sum or the mean of the
    /// trees. For a forest of classifiers, these are class probabilities.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.check_shape(x)?;
        let Some((scanner, row_cycles)) = self.faster_scanner(x) else {
            return self.map_blocks(x, self.width, ctx, |block, scores| {
                self.score_block(block, scores);
                Ok(())
            });
        };

        let ctx = ctx.for_work(x.n_rows() * (WORK_PER_CYCLE * row_cycles + x.row_cost()));
        map_rows(x.n_rows(), self.width, scan::BLOCK_ROWS, ctx, |scratch, rows, scores| {
            self.check_infinities(x, rows.clone())?;
            self.add_base_scores(scores);
            scanner.add_scores(x, rows, scratch, scores)
        })
    }

    /// The logarithms of the scores, none of which may be negative.
    pub(crate) fn predict_log(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.map_blocks(x, self.width, ctx, |block, scores| {
            self.score_block(block, scores);
            // Most probabilities of many classes are zero, which `ln` treats as a slow exception.
            for score in scores {
                *score = if *score == 0.0 { f64::NEG_INFINITY } else { score.ln() };
            }
            Ok(())
        })
    }

    /// For each row and output, the class with the largest score, and of equals the first.
    ///
    /// In a forest of classifiers, a row skips the remaining trees once they cannot change its
    /// class.
    ///
    /// # Errors
    /// Also if the outputs are not classes.
    pub fn predict_class(&self, x: Data, ctx: Context) -> Result<Matrix<u32>> {
        require(self.outputs.are_classes(), "the model", "a classifier", "a regressor")?;
        let n_outputs = self.outputs.n_outputs();
        self.map_blocks(x, n_outputs, ctx, |block, classes| {
            let mut scores: Vec<f64> = memory::zeros(block.rows.len() * self.width)?;
            if self.is_soft_vote {
                vote_until_decided(
                    block,
                    &self.outputs,
                    self.n_trees(),
                    &mut scores,
                    |block, rows, trees, votes| self.add_trees(block, rows, trees, votes),
                );
            } else {
                self.score_block(block, &mut scores);
            }

            let rows = scores.chunks_exact(self.width).zip(classes.chunks_exact_mut(n_outputs));
            for (scores, classes) in rows {
                for (out, class) in classes.iter_mut().zip(self.classes_of(scores)) {
                    *out = class as u32;
                }
            }
            Ok(())
        })
    }

    /// For each row and tree, the index of the leaf that the row reaches. A row that is shared
    /// among children follows the heaviest.
    pub fn apply(&self, x: Data, ctx: Context) -> Result<Matrix<i64>> {
        self.apply_trees(x, 0..self.n_trees(), ctx)
    }

    /// As [`apply`](Self::apply), for some of the trees.
    pub(crate) fn apply_trees(
        &self,
        x: Data,
        trees: Range<usize>,
        ctx: Context,
    ) -> Result<Matrix<i64>> {
        self.map_blocks(x, trees.len(), ctx, |block, leaves| {
            self.find_leaves(block, trees.clone(), leaves);
            Ok(())
        })
    }

    /// A matrix of `n_cols` results for each row of `x`. `fill` is given what [`apply`](Self::apply)
    /// gives for a block of rows, and zeros for their results.
    pub(crate) fn map_leaves(
        &self,
        x: Data,
        n_cols: usize,
        ctx: Context,
        fill: impl Fn(&[i64], &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Matrix<f64>> {
        self.map_blocks(x, n_cols, ctx, |block, out| {
            let mut leaves = memory::zeros(block.rows.len() * self.n_trees())?;
            self.find_leaves(block, 0..self.n_trees(), &mut leaves);
            fill(&leaves, out)
        })
    }

    /// For each row, the plain mean of the trees for which `is_included(tree, row)`, or NaN if
    /// there is none.
    pub(crate) fn mean_where(
        &self,
        x: Data,
        is_included: impl Fn(usize, usize) -> bool + Sync,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let width = self.width;
        let trees = 0..self.n_trees();
        self.map_blocks(x, width, ctx, |block, sums: &mut [f64]| {
            let first_row = block.rows.start;
            let add = |Arrival { row, tree, leaf, fraction }| {
                if is_included(tree, first_row + row) {
                    self.packed.add_leaf(tree, leaf, fraction, &mut sums[row * width..]);
                }
            };
            block.traverse(&block.all_rows(), trees.clone(), SharedRows::Divide, add);

            for (row, sums) in block.rows.clone().zip(sums.chunks_exact_mut(width)) {
                let count = trees.clone().filter(|&tree| is_included(tree, row)).count();
                sums.iter_mut().for_each(|sum| *sum /= count as f64);
            }
            Ok(())
        })
    }

    /// What `job` makes of a predictor and rows that together stand for this one and `x`.
    pub(crate) fn with_converted<I: Number, R>(
        &self,
        x: Unconverted<I>,
        ctx: Context,
        job: &dyn Fn(&Self, Data) -> Result<R>,
    ) -> Result<R> {
        // Long walks dwarf the conversion. An error has to name a column of the whole table.
        let converts_all = self.max_steps > self.n_features()
            || x.n_cols() != self.n_features()
            || (!self.allow_infinities && has_infinity(x.stored.values(), ctx)?);
        if converts_all {
            return job(self, x.converted(ctx)?.view().into());
        }
        let (inputs, compact) = self.compact()?;
        job(compact, inputs.gather(x, ctx)?.view().into())
    }

    /// Adds one tree's prediction for one row to `sums`. `value_of` gives the row's value of a
    /// feature, and is asked only for the features on the row's path.
    #[inline(always)]
    pub(crate) fn add_tree_prediction(
        &self,
        tree: usize,
        value_of: impl FnMut(usize) -> f64,
        sums: &mut [f64],
    ) {
        let root = self.packed.trees[tree].root;
        self.packed.walk_from(tree, root, SharedRows::Divide, value_of, |leaf, fraction| {
            self.packed.add_leaf(tree, leaf, fraction, sums)
        });
    }

    /// For each output, the first class with the largest of a row's `scores`.
    pub(crate) fn classes_of<'a>(&'a self, scores: &'a [f64]) -> impl Iterator<Item = usize> {
        self.outputs.split_row(scores).map(argmax)
    }

    /// Writes the index of the leaf that each row of `block` reaches in each of `trees`.
    fn find_leaves(&self, block: &mut Block, trees: Range<usize>, leaves: &mut [i64]) {
        let first_tree = trees.start;
        let n_trees = trees.len();
        let record = |Arrival { row, tree, leaf, .. }| {
            leaves[row * n_trees + tree - first_tree] = self.packed.leaf_index(tree, leaf) as i64;
        };
        block.traverse(&block.all_rows(), trees, SharedRows::FollowHeaviest, record);
    }

    /// Fills `scores`, which are zeros, for every row of `block`.
    fn score_block(&self, block: &mut Block, scores: &mut [f64]) {
        if self.aggregation == Aggregation::Sum {
            self.add_base_scores(scores);
        }
        self.add_trees(block, &block.all_rows(), 0..self.n_trees(), scores);

        if self.aggregation == Aggregation::Mean {
            if let [divisor] = self.divisors[..] {
                scores.iter_mut().for_each(|sum| *sum /= divisor);
            } else if self.n_trees() > 1 {
                for sums in scores.chunks_exact_mut(self.width) {
                    sums.iter_mut().zip(&self.divisors).for_each(|(sum, divisor)| *sum /= divisor);
                }
            }
            self.add_base_scores(scores);
        }
    }

    fn add_base_scores(&self, scores: &mut [f64]) {
        for (score, base_score) in scores.iter_mut().zip(self.base_scores.iter().cycle()) {
            *score += base_score;
        }
    }

    /// Adds the predictions of `trees` to the `sums` of the selected `rows` of `block`.
    fn add_trees(
        &self,
        block: &mut Block,
        rows: &RowSelection,
        trees: Range<usize>,
        sums: &mut [f64],
    ) {
        let width = self.width;
        block.traverse(
            rows,
            trees,
            SharedRows::Divide,
            #[inline(always)]
            |Arrival { row, tree, leaf, fraction }| {
                self.packed.add_leaf(tree, leaf, fraction, &mut sums[row * width..]);
            },
        );
    }

    /// The scanner and the cycles that it takes for a row of `x`, if walks would take more.
    fn faster_scanner(&self, x: Data) -> Option<(&Scanner, usize)> {
        let scanner = self.scanner.as_ref()?;
        let scan_cycles = scanner.cycles_per_row(x);
        let mut walk_cycles = CYCLES_PER_STEP * self.max_steps + CYCLES_PER_WALK * self.n_trees();
        if x.n_rows() == 1 {
            walk_cycles *= LONE_ROW_SLOWDOWN;
        }
        (scan_cycles < walk_cycles).then_some((scanner, scan_cycles))
    }

    /// A matrix of `n_cols` results for each row of `x`. `fill` is given a block of rows to walk,
    /// and zeros for its results.
    fn map_blocks<T: bytemuck::Zeroable + Send>(
        &self,
        x: Data,
        n_cols: usize,
        ctx: Context,
        fill: impl Fn(&mut Block, &mut [T]) -> Result<()> + Sync,
    ) -> Result<Matrix<T>> {
        self.check_shape(x)?;
        let compact = x.is_sparse().then(|| self.compact()).transpose()?;
        let inputs = compact.map(|(inputs, _)| inputs);
        let packed = compact.map_or(&self.packed, |(_, predictor)| &predictor.packed);
        let walk_work = (WORK_PER_WALK * self.n_trees()).max(WORK_PER_CYCLE * self.max_steps);
        let value_work = if x.is_sparse() { WORK_PER_SPARSE_VALUE } else { 1 };
        let ctx = ctx.for_work(x.n_rows() * (walk_work + value_work * x.row_cost() + self.width));
        let run = |scratch: &mut BlockScratch, rows: Range<usize>, out: &mut [T]| {
            let has_nan = self.check_values(x, rows.clone())?;
            fill(&mut Block::new(packed, inputs, x, rows, has_nan, scratch)?, out)
        };
        map_rows(x.n_rows(), n_cols, self.rows_per_block(x), ctx, run)
    }

    fn compact(&self) -> Result<&(Inputs, Self)> {
        if let Some(compact) = self.compact.get() {
            return Ok(compact);
        }
        let (inputs, packed) = Inputs::of(&self.packed)?;
        let predictor = Self {
            packed,
            compact: OnceLock::new(),
            scanner: None,
            outputs: self.outputs.clone(),
            base_scores: memory::copy(&self.base_scores)?,
            divisors: memory::copy(&self.divisors)?,
            ..*self
        };
        Ok(self.compact.get_or_init(|| Box::new((inputs, predictor))))
    }

    fn check_shape(&self, x: Data) -> Result<()> {
        x.check_size()?;
        require_size("the number of features of X", x.n_cols(), self.n_features())
    }

    /// Whether some `rows` of `x` may hold a NaN. Fails if they hold an infinity that is refused.
    fn check_values(&self, x: Data, rows: Range<usize>) -> Result<bool> {
        let are_finite = x.all_finite(rows.clone());
        if !are_finite {
            self.check_infinities(x, rows)?;
        }
        Ok(!are_finite)
    }

    /// Fails if some `rows` of `x` hold an infinity that is refused.
    fn check_infinities(&self, x: Data, rows: Range<usize>) -> Result<()> {
        if self.allow_infinities {
            return Ok(());
        }
        // The check that names the value is too slow to run on every block that has a gap.
        let is_refused =
            typed!(x, x => vectorized!(_simd => any_infinite(x.values(rows.clone()), identity)));
        if is_refused { x.check_rows_allowing_nan(rows) } else { Ok(()) }
    }

    fn rows_per_block(&self, x: Data) -> usize {
        // An encoded value takes the room of two plain ones.
        let scratch_per_row = self.width + 2 * self.packed.encoder.columns().len();
        let cached_rows = VALUES_PER_BLOCK / (x.row_cost() + scratch_per_row);
        let max_rows = MAX_BLOCK_COST.div_ceil(self.max_steps + scratch_per_row);
        cached_rows.clamp(MIN_BLOCK_ROWS, MAX_BLOCK_ROWS).min(max_rows)
    }
}

/// A matrix that is filled in parallel, at most `block_rows` rows at a time. `fill` is given its
/// thread's scratch, some rows, and zeros for their results.
fn map_rows<T: bytemuck::Zeroable + Send, Scratch: Default + Send>(
    n_rows: usize,
    n_cols: usize,
    block_rows: usize,
    ctx: Context,
    fill: impl Fn(&mut Scratch, Range<usize>, &mut [T]) -> Result<()> + Sync,
) -> Result<Matrix<T>> {
    let mut results = Matrix::for_results(n_rows, n_cols)?;

    // A single row skips the scheduler, for the sake of latency.
    if n_rows == 1 {
        fill(&mut Scratch::default(), 0..1, results.values_mut())?;
        return Ok(results);
    }

    let block_rows = block_rows.min(n_rows.div_ceil(ctx.threads()));
    ctx.for_each_with(
        chunks(n_rows, block_rows).zip(results.chunks_mut(block_rows)),
        Scratch::default,
        |scratch, (rows, out)| fill(scratch, rows, out),
    )?;
    Ok(results)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::testing::{Hazard, assert_close, layouts};
    use crate::tree::model::ensemble::Member;
    use crate::tree::model::random_trees::Kind::*;
    use crate::tree::model::random_trees::{self, Kind, naive_leaf, naive_predict};
    use crate::tree::model::tree::Tree;

    /// The kinds of split of each tree in turn. Between them they take every kind of walk.
    const MIXTURE: [&[Kind]; 7] = [
        &[Threshold],
        &[Threshold, NarrowSubset],
        &[Threshold, SharedThreshold],
        &[Threshold, Threshold, Threshold, WideSubset, Multiway],
        &[NarrowSubset],
        &[Multiway],
        &[Threshold, NarrowSubset, NarrowSubset, SharedThreshold, WideSubset, Multiway],
    ];

    fn random_trees(
        n_trees: usize,
        outputs: &Outputs,
        x: &Matrix<f64>,
        rng: &mut Rng,
    ) -> Vec<Tree> {
        let kinds = MIXTURE.iter().cycle().take(n_trees);
        kinds.map(|kinds| random_trees::tree(kinds, outputs, x, rng).unwrap()).collect()
    }

    /// Compares every kind of prediction with the naive one, in every layout of `x`.
    fn assert_matches_naive(ensemble: &Ensemble, x: &Matrix<f64>) -> Result<()> {
        let ctx = Context::with_threads(1);
        let predictor = Predictor::new(ensemble, ctx)?;
        let mut scores = Vec::new();
        let mut leaves = Vec::new();
        for row in x.view().rows() {
            scores.extend(naive_predict(ensemble, row));
            leaves.extend(ensemble.members.iter().map(|m| naive_leaf(m.tree.root(), row) as i64));
        }

        for data in layouts(x) {
            let found = predictor.predict(data.view(), ctx)?;
            assert_close(found.values(), &scores, 1e-12);
            assert_eq!(predictor.apply(data.view(), ctx)?.values(), leaves);
            if ensemble.outputs.are_classes() {
                let classes = found.view().rows().map(|scores| argmax(scores) as u32);
                let classes = Vec::from_iter(classes);
                assert_eq!(predictor.predict_class(data.view(), ctx)?.values(), classes);
            }
        }
        Ok(())
    }

    #[test]
    fn a_forest_matches_a_naive_walk() -> Result<()> {
        let mut rng = Rng::new(0);
        // One walk, one row down many trees, several trees to a batch, and one tree to a batch.
        let shapes = [(1, 1), (1, 70), (2, 2), (29, 30), (261, 7)];
        for (hazard, (n_rows, n_trees)) in Hazard::ALL.into_iter().zip(shapes) {
            for has_nan in [false, true] {
                for outputs in [Outputs::classes(&[3])?, Outputs::values(2)?] {
                    let x = random_trees::rows(hazard, n_rows, has_nan, &mut rng);
                    let trees = random_trees(n_trees, &outputs, &x, &mut rng);
                    assert_matches_naive(&Ensemble::mean_of(&trees)?, &x)?;
                }
            }
        }
        Ok(())
    }

    #[test]
    fn base_scores_and_single_column_trees_match_a_naive_walk() -> Result<()> {
        let mut rng = Rng::new(1);
        for aggregation in [Aggregation::Sum, Aggregation::Mean] {
            for n_wide_trees in [0, 2] {
                let x = random_trees::rows(Hazard::Ties, 37, n_wide_trees > 0, &mut rng);
                let narrow = random_trees(14, &Outputs::values(1)?, &x, &mut rng);
                let wide = random_trees(n_wide_trees, &Outputs::values(4)?, &x, &mut rng);

                // The columns get unequal numbers of trees, and the last gets no narrow one.
                let columns = (0..3).cycle().map(Some);
                let narrow = narrow.iter().zip(columns).map(|(tree, column)| Member {
                    tree,
                    column,
                    scale: 1.0,
                });
                let wide = wide.iter().map(|tree| Member { tree, column: None, scale: 1.0 });
                let ensemble = Ensemble {
                    outputs: Outputs::classes(&[4])?,
                    base_scores: vec![-9.5, -10.0, -9.0, -11.0],
                    aggregation,
                    members: narrow.chain(wide).collect(),
                };
                assert_matches_naive(&ensemble, &x)?;
            }
        }
        Ok(())
    }

    #[test]
    fn gathered_inputs_give_what_whole_rows_do() -> Result<()> {
        let mut rng = Rng::new(5);
        let ctx = Context::with_exactly(3);
        let mut x = random_trees::rows(Hazard::Ties, 40, true, &mut rng);
        let trees = random_trees(7, &Outputs::values(2)?, &x, &mut rng);
        let predictor = Predictor::new(&Ensemble::mean_of(&trees)?, ctx)?;
        let predictor = Predictor { max_steps: 0, ..predictor };
        let predict = |predictor: &Predictor, x: Data| predictor.predict(x, ctx);

        let expected = predict(&predictor, x.view().into())?;
        for (stored, is_by_column) in [(x.view(), false), (x.view().transposed().view(), true)] {
            let table = Unconverted { stored, is_by_column };
            assert_eq!(predictor.with_converted(table, ctx, &predict)?, expected);
        }
        assert!(predictor.compact.get().is_some());

        x.row_mut(3)[1] = f64::INFINITY;
        let by_column = x.view().transposed();
        let table = Unconverted { stored: by_column.view(), is_by_column: true };
        let error = predictor.with_converted(table, ctx, &predict).unwrap_err();
        assert!(matches!(error, crate::Error::NotFinite { row: 3, column: 1, .. }));
        Ok(())
    }

    #[test]
    fn blocks_and_threads_change_no_bit() -> Result<()> {
        let mut rng = Rng::new(2);
        let x = random_trees::rows(Hazard::None, 1100, true, &mut rng);
        let trees = random_trees(7, &Outputs::values(1)?, &x, &mut rng);
        let ctx = Context::with_exactly(3);
        let predictor = Predictor::new(&Ensemble::mean_of(&trees)?, ctx)?;

        let together = predictor.predict(x.view().into(), ctx)?;
        for (index, row) in x.view().rows().enumerate() {
            let alone =
                predictor.predict(crate::MatrixView::new(row, 1, row.len())?.into(), ctx)?;
            assert_eq!(alone.values(), together.row(index));
        }
        Ok(())
    }

    #[test]
    fn scans_and_walks_give_the_same_bits_and_allow_infinities_only_if_asked() -> Result<()> {
        let mut rng = Rng::new(4);
        let ctx = Context::with_exactly(3);
        let outputs = Outputs::values(1)?;
        for n_rows in [1, 5, 1100] {
            let mut x = random_trees::rows(Hazard::Ties, n_rows, true, &mut rng);
            x.values_mut()[..2].copy_from_slice(&[f64::INFINITY, f64::NEG_INFINITY]);
            let kinds = [&[Threshold][..], &[Threshold, NarrowSubset, WideSubset]];
            let trees = (0..128).map(|i| random_trees::tree(kinds[i % 2], &outputs, &x, &mut rng));
            let trees = memory::try_collect(trees)?;
            let ensemble = Ensemble {
                base_scores: vec![0.7],
                aggregation: Aggregation::Sum,
                ..Ensemble::mean_of(&trees)?
            };

            let x = Data::from(x.view());
            let scanning = Predictor::new(&ensemble, ctx)?;
            let walking = Predictor { scanner: None, ..scanning.clone() };
            assert!(n_rows < scan::BLOCK_ROWS || scanning.faster_scanner(x).is_some());
            let [scanned, walked] = [scanning, walking].map(|predictor| {
                assert!(predictor.predict(x, ctx).is_err());
                predictor.allow_infinities(true).predict(x, ctx)
            });
            assert_eq!(scanned?.values(), walked?.values());
        }
        Ok(())
    }

    #[test]
    fn an_inconsistent_ensemble_is_refused() -> Result<()> {
        let mut rng = Rng::new(3);
        let x = random_trees::rows(Hazard::None, 5, false, &mut rng);
        let tree = &random_trees::tree(&[Threshold], &Outputs::values(1)?, &x, &mut rng)?;
        let is_accepted = |column, base_scores: &[f64]| {
            let ensemble = Ensemble {
                outputs: Outputs::values(2).unwrap(),
                base_scores: base_scores.to_vec(),
                aggregation: Aggregation::Sum,
                members: vec![Member { tree, column, scale: 1.0 }],
            };
            Predictor::new(&ensemble, Context::with_threads(1)).is_ok()
        };

        assert!(is_accepted(Some(1), &[0.0, 0.0]));
        assert!(!is_accepted(Some(2), &[]));
        assert!(!is_accepted(None, &[]));
        assert!(!is_accepted(Some(1), &[0.0]));
        assert!(!is_accepted(Some(1), &[0.0, f64::NAN]));
        assert!(Ensemble::mean_of([]).is_err());
        Ok(())
    }
}
