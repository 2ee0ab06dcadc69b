//! Grows the trees of a forest, each on its own bag of rows.

use super::bootstrap::Bags;
use super::params::Bootstrap;
use crate::data::Weights;
use crate::tree::grow::Grower;
use crate::tree::{self, DecisionTree, Problem, Targets};
use crate::{Context, MatrixView, Result, memory};

/// The rough fraction of a fit that goes into ranking the columns. It only paces the progress
/// shown.
const RANKING_FRACTION: f64 = 0.02;

/// A rough cost of one row in one tree, from which the number of threads is chosen.
const WORK_PER_ROW: usize = 256;

/// A tree for each of `seeds`. Without a `bootstrap`, every tree has all the rows at their weights.
pub(crate) fn grow_trees(
    problem: Problem,
    params: &tree::Params,
    bootstrap: Option<Bootstrap>,
    seeds: &[u64],
    ctx: Context,
) -> Result<Vec<DecisionTree>> {
    let grower = Grower::new(problem, params, seeds.len(), ctx.subtask(RANKING_FRACTION))?;
    let n_rows = problem.x.n_rows();
    let weights = Weights::new(problem.weights, n_rows)?;
    let n_draws = bootstrap.map_or(n_rows, |bootstrap| bootstrap.n_draws(problem));
    let sampler = Bags { n_rows, weights: problem.weights, n_draws, seeds }.sampler()?;

    // The threads take a tree each. The last trees may be too few for that, so they are grown in
    // parallel themselves, and the threads that have finished join them.
    let ctx = ctx.subtask((1.0 - RANKING_FRACTION) / seeds.len() as f64);
    let n_serial_trees = seeds.len() - seeds.len() % ctx.threads();

    ctx.for_work(WORK_PER_ROW * n_rows * seeds.len()).map_with(
        seeds.iter().enumerate(),
        || grower.builder(),
        |builder, (index, &seed)| {
            let tree_ctx = if index < n_serial_trees { ctx.serial() } else { ctx };
            let Some(bootstrap) = bootstrap else {
                return grower.grow(
                    builder,
                    (0..n_rows).map(|row| weights.get(row)),
                    seed,
                    tree_ctx,
                );
            };
            let counts = sampler.counts(seed, tree_ctx)?;
            match problem.targets {
                Targets::Classes { labels, n_classes } if bootstrap.balances_classes => {
                    let weights = balanced_weights(labels, n_classes, &counts, n_draws)?;
                    grower.grow(builder, weights.into_iter(), seed, tree_ctx)
                }
                _ => grower.grow(builder, counts.iter().map(|&count| count.into()), seed, tree_ctx),
            }
        },
    )
}

/// The `counts` of a bag, reweighted so that every class in it weighs the same. With several
/// outputs their factors are multiplied, as in scikit-learn's `balanced_subsample`.
fn balanced_weights(
    labels: MatrixView<u32>,
    n_classes: &[usize],
    counts: &[u32],
    n_draws: usize,
) -> Result<Vec<f64>> {
    let mut weights = memory::filled(1.0, counts.len())?;
    for (output, &n_classes) in n_classes.iter().enumerate() {
        let classes = || labels.rows().map(|row| row[output] as usize);
        let mut class_counts: Vec<f64> = memory::zeros(n_classes)?;
        for (class, &count) in classes().zip(counts) {
            class_counts[class] += f64::from(count);
        }

        let n_present = class_counts.iter().filter(|&&count| count > 0.0).count();
        let balanced_count = n_draws as f64 / n_present as f64;
        for (class, weight) in classes().zip(&mut weights) {
            *weight *= balanced_count / class_counts[class].max(1.0);
        }
    }

    for (weight, &count) in weights.iter_mut().zip(counts) {
        *weight *= f64::from(count);
    }
    Ok(weights)
}
