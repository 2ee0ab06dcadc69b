//! What a forest says of each training row through the trees that never saw it.

use super::Bags;
use crate::data::typed;
use crate::error::same_size;
use crate::rng::Rng;
use crate::tree::{Targets, Test, Tree, Walker};
use crate::{Context, Data, Matrix, Result, memory};

fn check(n_trees: usize, groups: &[Bags], x: Data) -> Result<()> {
    same_size("the number of seeds", groups.iter().map(|bags| bags.seeds.len()).sum(), n_trees)?;
    groups
        .iter()
        .try_for_each(|bags| same_size("the number of training rows", x.n_rows(), bags.n_rows))
}

/// For each of `trees`, whether it grew on the rows of `x` that its bag draws: whether each of its leaves
/// gets as many of them as it had in training. If not, its bag does not say which rows it never saw.
pub fn grew_on(trees: &[&Tree], bags: Bags, x: Data, ctx: Context) -> Result<Vec<bool>> {
    check(trees.len(), &[bags], x)?;
    let sampler = bags.sampler()?;
    ctx.for_work(128 * x.n_rows() * trees.len()).map(
        trees.iter().zip(bags.seeds),
        |(&tree, &seed)| {
            let leaves = Walker::new(&[tree], ctx.serial())?.leaves(x, ctx.serial())?;
            let mut sizes: Vec<u32> = memory::zeros(tree.nodes().len())?;
            for (&leaf, count) in leaves.values().iter().zip(bags.counts(&sampler, seed, ctx)?) {
                sizes[leaf as usize] += u32::from(count > 0);
            }
            let mut nodes = tree.nodes().iter().zip(sizes);
            Ok(nodes.all(|(node, size)| node.test != Test::Leaf || node.n_samples == size))
        },
    )
}

/// As [`Walker::predict`] of the training rows `x`, each from the trees whose bag lacks it. A row
/// that is in every bag gets NaN. The trees are those of each of the `groups` in turn.
pub fn out_of_bag_predictions(
    forest: &Walker,
    groups: &[Bags],
    x: Data,
    ctx: Context,
) -> Result<Matrix<f64>> {
    check(forest.n_trees(), groups, x)?;
    let mut drawn = Vec::new();
    for bags in groups {
        let sampler = bags.sampler()?;
        let ctx = ctx.for_work(16 * bags.n_draws * bags.seeds.len());
        drawn.extend(ctx.map(bags.seeds.iter(), |&seed| {
            let word = |counts: &[u32]| {
                counts.iter().rfold(0, |bits, &count| 2 * bits + u64::from(count > 0))
            };
            memory::collect(bags.counts(&sampler, seed, ctx)?.chunks(64).map(word))
        })?);
    }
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
    check(forest.n_trees(), &[bags], x)?;
    targets.check(x.n_rows())?;
    same_size("the number of features of X", x.n_cols(), forest.n_features())?;
    same_size("the number of classes or outputs", targets.widths().iter().sum(), forest.width())?;
    x.check_allowing_nan(ctx)?;
    let sampler = bags.sampler()?;
    let d = x.n_cols();
    let value = |row: u32, feature: usize| typed!(x, rows => rows.row(row as usize).get(feature));
    let mut rises = Matrix::for_results(forest.n_trees(), d)?;
    ctx.for_each(rises.chunks_mut(1).enumerate(), |(tree, rises)| {
        let counts = bags.counts(&sampler, bags.seeds[tree], ctx)?;
        let has_weight = |row: usize| bags.weights.is_none_or(|weights| weights[row] > 0.0);
        let unseen = (0..counts.len()).filter(|&row| counts[row] == 0 && has_weight(row));
        let mut rows = memory::collect(unseen.map(|row| row as u32))?;
        if rows.len() < 2 {
            rises.fill(f64::NAN);
            return Ok(());
        }
        // Each feature's permutation is a rotation of its own of one shuffle.
        let mut rng = Rng::stream(seed, tree);
        rng.shuffle(&mut rows);
        let turns = memory::collect((0..d).map(|_| 1 + rng.below(rows.len() - 1)))?;
        let mut sums: Vec<f64> = memory::zeros(forest.width())?;
        let mut path = Vec::new();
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
            if place.is_multiple_of(256) || path.len() * forest.width() > 4096 {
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
