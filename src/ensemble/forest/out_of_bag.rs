//! Out-of-bag predictions: each training row is predicted by the trees whose bags lack it.
//!
//! They estimate the error on new data without a held-out set (Breiman, 2001), at the cost of one
//! prediction of the training rows, and a bit of memory for each row and tree.

use super::bootstrap::{Bags, check_bags};
use crate::tree::model::{Ensemble, Predictor, Tree};
use crate::{Context, Data, Matrix, Result, memory};

/// Rough costs of drawing a row, and of drawing it and walking it down a tree, from which the
/// number of threads is chosen.
const WORK_PER_DRAW: usize = 16;
const WORK_PER_WALK: usize = 128;

/// The rows that are in a bag, a bit each.
struct RowSet(Vec<u64>);

impl RowSet {
    fn from_counts(counts: &[u32]) -> Result<Self> {
        let word = |counts: &[u32]| counts.iter().rfold(0, |bits, &n| 2 * bits + u64::from(n > 0));
        memory::collect(counts.chunks(64).map(word)).map(Self)
    }

    #[inline]
    fn contains(&self, row: usize) -> bool {
        self.0[row / 64] >> (row % 64) & 1 == 1
    }
}

/// For each of the training rows `x`, the mean prediction of the trees whose bags lack it, or NaN
/// if it is in every bag. The trees of `forest` are those of each of the `groups` in turn.
pub(crate) fn oob_predictions(
    forest: &Predictor,
    groups: &[Bags],
    x: Data,
    ctx: Context,
) -> Result<Matrix<f64>> {
    check_bags(groups, forest.n_trees(), x)?;

    let mut in_bag = Vec::new();
    for bags in groups {
        let sampler = bags.sampler()?;
        let ctx = ctx.for_work(WORK_PER_DRAW * bags.n_draws * bags.seeds.len());
        let draw = |&seed: &u64| RowSet::from_counts(&sampler.counts(seed, ctx)?);
        in_bag.extend(ctx.map(bags.seeds.iter(), draw)?);
    }
    forest.mean_where(x, |tree, row| !in_bag[tree].contains(row), ctx)
}

/// For each of `trees`, whether it was grown on its bag of the rows of `x`, judged by whether each
/// of its leaves gets as many of those rows as it had in training. If it was not, its bag does not
/// tell which rows it never saw.
pub(crate) fn grew_on_bags(
    trees: &[&Tree],
    bags: Bags,
    x: Data,
    ctx: Context,
) -> Result<Vec<bool>> {
    check_bags(&[bags], trees.len(), x)?;
    let sampler = bags.sampler()?;

    let ctx = ctx.for_work(WORK_PER_WALK * x.n_rows() * trees.len());
    ctx.map(trees.iter().zip(bags.seeds), |(&tree, &seed)| {
        let predictor = Predictor::new(&Ensemble::mean_of([tree])?, ctx.serial())?;
        let leaves = predictor.apply(x, ctx.serial())?;

        let mut n_samples: Vec<u32> = memory::zeros(tree.n_nodes())?;
        for (&leaf, count) in leaves.values().iter().zip(sampler.counts(seed, ctx)?) {
            n_samples[leaf as usize] += u32::from(count > 0);
        }
        let mut leaves = tree.nodes().filter(|node| node.is_leaf());
        Ok(leaves.all(|leaf| leaf.n_samples() == n_samples[leaf.index()]))
    })
}
