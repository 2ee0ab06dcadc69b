//! What a forest says of each training row through the trees that never saw it.

use super::Bags;
use crate::data::typed;
use crate::error::same_size;
use crate::rng::Rng;
use crate::tree::{Targets, Walker};
use crate::{Context, Data, Matrix, Result};

fn check(forest: &Walker, bags: Bags, x: Data) -> Result<()> {
    same_size("the number of seeds", bags.seeds.len(), forest.n_trees())?;
    same_size("the number of training rows", x.n_rows(), bags.n_rows)
}

/// As [`Walker::predict`] of the training rows `x`, each from the trees whose bag lacks it. A row
/// that is in every bag gets NaN.
pub fn out_of_bag_predictions(
    forest: &Walker,
    bags: Bags,
    x: Data,
    ctx: Context,
) -> Result<Matrix<f64>> {
    check(forest, bags, x)?;
    let sampler = bags.sampler()?;
    let drawn =
        ctx.for_work(16 * bags.n_draws * bags.seeds.len()).map(bags.seeds.iter(), |&seed| {
            let mut bits = vec![0u64; bags.n_rows.div_ceil(64)];
            bags.draws(&sampler, seed).for_each(|row| bits[row as usize / 64] |= 1 << (row % 64));
            Ok(bits)
        })?;
    forest.predict_where(x, Some(&|tree, row| drawn[tree][row / 64] >> (row % 64) & 1 == 0), ctx)
}

/// For each tree and feature, how far the tree's error on its out-of-bag rows rises when that
/// feature is permuted among them: the error rate, or the mean squared error. A tree with fewer than
/// two such rows has NaN.
///
/// Only the features on a row's own path can change its prediction, so the cost does not grow with
/// the number of features.
pub fn out_of_bag_importances(
    forest: &Walker,
    bags: Bags,
    x: Data,
    targets: Targets,
    seed: u64,
    ctx: Context,
) -> Result<Matrix<f64>> {
    check(forest, bags, x)?;
    targets.check(x.n_rows())?;
    same_size("the number of features of X", x.n_cols(), forest.n_features())?;
    same_size("the number of classes or outputs", targets.widths().iter().sum(), forest.width())?;
    x.check_allowing_nan(ctx)?;
    let (sampler, d) = (bags.sampler()?, x.n_cols());
    let value = |row: u32, feature: usize| typed!(x, rows => rows.row(row as usize).get(feature));
    let mut rises = Matrix::for_results(forest.n_trees(), d)?;
    ctx.for_each(rises.chunks_mut(1).enumerate(), |(tree, rises)| {
        let counts = bags.counts(&sampler, bags.seeds[tree]);
        let has_weight = |row: usize| bags.weights.is_none_or(|weights| weights[row] > 0.0);
        let mut rows: Vec<u32> = (0..counts.len())
            .filter(|&row| counts[row] == 0 && has_weight(row))
            .map(|row| row as u32)
            .collect();
        if rows.len() < 2 {
            rises.fill(f64::NAN);
            return Ok(());
        }
        // Each feature's permutation is a rotation of its own of one shuffle.
        let mut rng = Rng::stream(seed, tree);
        rng.shuffle(&mut rows);
        let turns: Vec<usize> = (0..d).map(|_| 1 + rng.below(rows.len() - 1)).collect();
        let (mut sums, mut path) = (vec![0.0; forest.width()], Vec::new());
        let mut error = |row: u32, value: &mut dyn FnMut(usize) -> f64| {
            sums.fill(0.0);
            forest.walk(tree, true, value, |leaf, share| {
                forest.add_leaf(tree, leaf, share, &mut sums)
            });
            let total: f64 = match targets {
                Targets::Classes { labels, .. } => forest
                    .winners_of(&sums)
                    .zip(labels.row(row as usize))
                    .map(|(found, &label)| f64::from(found != label as usize))
                    .sum(),
                Targets::Values(values) => sums
                    .iter()
                    .zip(values.row(row as usize))
                    .map(|(found, y)| (found - y).powi(2))
                    .sum(),
            };
            total / targets.n_outputs() as f64
        };
        for (place, &row) in rows.iter().enumerate() {
            if place.is_multiple_of(256) {
                ctx.check()?;
            }
            path.clear();
            let plain = error(row, &mut |feature| {
                path.push(feature);
                value(row, feature)
            });
            path.sort_unstable();
            path.dedup();
            for &permuted in &path {
                let donor = rows[(place + turns[permuted]) % rows.len()];
                let spoilt = error(row, &mut |feature| {
                    value(if feature == permuted { donor } else { row }, feature)
                });
                rises[permuted] += (spoilt - plain) / rows.len() as f64;
            }
        }
        Ok(())
    })?;
    Ok(rises)
}
