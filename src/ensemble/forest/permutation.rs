//! Out-of-bag permutation importance (Breiman, 2001).
//!
//! A feature's importance to a tree is how far the tree's error on its out-of-bag rows rises when
//! the feature is permuted among those rows. Only the features on a row's own path can change its
//! prediction, so a row costs about the square of its depth, however many features there are.

use super::bootstrap::{Bags, check_bags};
use crate::data::typed;
use crate::error::require_size;
use crate::rng::Rng;
use crate::tree::Targets;
use crate::tree::model::Predictor;
use crate::{Context, Data, Matrix, Result, memory};

/// Cancellation is checked after this many rows, and after any row whose walks filled more than
/// `MANY_SUMS` columns in all. Both are heuristics.
const ROWS_PER_CHECK: usize = 256;
const MANY_SUMS: usize = 4096;

/// For each tree and feature, the rise in the tree's error rate or mean squared error. A tree with
/// fewer than two out-of-bag rows has NaN.
pub(crate) fn oob_permutation_importances(
    forest: &Predictor,
    bags: Bags,
    x: Data,
    targets: Targets,
    seed: u64,
    ctx: Context,
) -> Result<Matrix<f64>> {
    check_bags(&[bags], forest.n_trees(), x)?;
    targets.check(x.n_rows())?;
    require_size("the number of features of X", x.n_cols(), forest.n_features())?;
    let width = forest.outputs().width();
    require_size("the number of classes or outputs", targets.outputs()?.width(), width)?;
    x.check_allowing_nan(ctx)?;
    let sampler = bags.sampler()?;

    let mut importances = Matrix::for_results(forest.n_trees(), x.n_cols())?;
    ctx.for_each(importances.chunks_mut(1).enumerate(), |(tree, importances)| {
        let counts = sampler.counts(bags.seeds[tree], ctx)?;
        let has_weight = |row: usize| bags.weights.is_none_or(|weights| weights[row] > 0.0);
        let rows = (0..counts.len()).filter(|&row| counts[row] == 0 && has_weight(row));
        let rows = memory::collect(rows.map(|row| row as u32))?;
        if rows.len() < 2 {
            importances.fill(f64::NAN);
            return Ok(());
        }

        let permutations = Permutations::new(rows, x.n_cols(), Rng::stream(seed, tree))?;
        let mut scorer = TreeScorer { forest, tree, targets, scores: memory::zeros(width)? };
        add_importances(&mut scorer, x, &permutations, importances, ctx)
    })?;
    Ok(importances)
}

/// A permutation of some rows for each feature. All are rotations of one shuffle, so they take
/// little memory, and none leaves a row in its place.
struct Permutations {
    /// The rows, shuffled.
    rows: Vec<u32>,
    rotations: Vec<usize>,
}

impl Permutations {
    fn new(mut rows: Vec<u32>, n_features: usize, mut rng: Rng) -> Result<Self> {
        rng.shuffle(&mut rows);
        let rotations = memory::collect((0..n_features).map(|_| 1 + rng.below(rows.len() - 1)))?;
        Ok(Self { rows, rotations })
    }

    /// The row whose value of `feature` the row at `position` gets.
    fn donor(&self, position: usize, feature: usize) -> u32 {
        self.rows[(position + self.rotations[feature]) % self.rows.len()]
    }
}

/// Measures one tree's error on single rows.
struct TreeScorer<'a> {
    forest: &'a Predictor,
    tree: usize,
    targets: Targets<'a>,
    /// Scratch for a row's prediction.
    scores: Vec<f64>,
}

impl TreeScorer<'_> {
    /// The error on `row`, averaged over the outputs, if its features are as `value_of` says.
    fn error(&mut self, row: u32, value_of: impl FnMut(usize) -> f64) -> f64 {
        self.scores.fill(0.0);
        self.forest.add_tree_prediction(self.tree, value_of, &mut self.scores);

        let total: f64 = match self.targets {
            Targets::Classes { labels, .. } => {
                let pairs = self.forest.classes_of(&self.scores).zip(labels.row(row as usize));
                pairs.map(|(predicted, &label)| f64::from(predicted != label as usize)).sum()
            }
            Targets::Values(values) => {
                let pairs = self.scores.iter().zip(values.row(row as usize));
                pairs.map(|(predicted, target)| (predicted - target).powi(2)).sum()
            }
        };
        total / self.targets.n_outputs() as f64
    }
}

/// Adds to each feature's importance the mean rise in error that its permutation causes.
fn add_importances(
    scorer: &mut TreeScorer,
    x: Data,
    permutations: &Permutations,
    importances: &mut [f64],
    ctx: Context,
) -> Result<()> {
    let value = |row: u32, feature: usize| typed!(x, x => x.row(row as usize).get(feature));
    let n_rows = permutations.rows.len();
    let mut path_features = Vec::new();

    for (position, &row) in permutations.rows.iter().enumerate() {
        let took_long = path_features.len() * scorer.scores.len() > MANY_SUMS;
        if took_long || position.is_multiple_of(ROWS_PER_CHECK) {
            ctx.check_interrupt()?;
        }

        path_features.clear();
        let baseline = scorer.error(row, |feature| {
            path_features.push(feature);
            value(row, feature)
        });
        path_features.sort_unstable();
        path_features.dedup();

        for &permuted in &path_features {
            let donor = permutations.donor(position, permuted);
            let source = |feature| if feature == permuted { donor } else { row };
            let error = scorer.error(row, |feature| value(source(feature), feature));
            importances[permuted] += (error - baseline) / n_rows as f64;
        }
    }
    Ok(())
}
