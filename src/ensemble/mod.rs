//! Random forests (Breiman, 2001) and extremely randomised trees: the mean of many trees, each grown
//! on its own sample of the rows and with its own draws of features.
//!
//! The data is ranked once for all the trees. A sample is a weight on each row, so no row is copied,
//! and it follows from the tree's seed alone, so it is never stored.

mod out_of_bag;

pub use out_of_bag::{grew_on, out_of_bag_importances, out_of_bag_predictions};

use crate::data::{Sampler, Weights};
use crate::error::require;
use crate::rng::Rng;
use crate::tree::grow::{Draft, Grower};
use crate::tree::{self, Problem, Targets, Tree};
use crate::{Context, Result, memory};

/// The draws between two looks for Ctrl-C.
const DRAWS_PER_CHECK: usize = 1 << 18;

/// How each tree's rows are drawn: with replacement, in proportion to their weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bootstrap {
    /// The number of draws.
    pub n_draws: usize,
    /// Whether to weight each sample so that its classes are even.
    pub balances_classes: bool,
}

/// The rows drawn for the tree of each seed.
#[derive(Debug, Clone, Copy)]
pub struct Bags<'a> {
    /// The number of training rows.
    pub n_rows: usize,
    /// Their weights.
    pub weights: Option<&'a [f64]>,
    /// The number of draws.
    pub n_draws: usize,
    /// Each tree's seed.
    pub seeds: &'a [u64],
}

impl Bags<'_> {
    /// The rows drawn for each tree, repeats and all.
    pub fn rows(&self) -> Result<Vec<Vec<u32>>> {
        let sampler = self.sampler()?;
        self.seeds.iter().map(|&seed| memory::collect(self.draws(&sampler, seed))).collect()
    }

    fn sampler(&self) -> Result<Sampler> {
        require(
            (1..1 << 31).contains(&self.n_draws),
            "max_samples",
            "from 1 to 2147483647 rows",
            self.n_draws,
        )?;
        require(self.n_rows > 0, "the number of rows", "at least 1", 0)?;
        Ok(Sampler::new(self.n_rows, Weights::new(self.weights, self.n_rows)?))
    }

    fn draws<'s>(&self, sampler: &'s Sampler, seed: u64) -> impl Iterator<Item = u32> + use<'s> {
        // Not the stream that the tree's own draws come from.
        let mut rng = Rng::new(!seed);
        (0..self.n_draws).map(move |_| sampler.draw(&mut rng))
    }

    /// How often each row is drawn for the tree of `seed`.
    fn counts(&self, sampler: &Sampler, seed: u64, ctx: Context) -> Result<Vec<u32>> {
        let mut counts: Vec<u32> = memory::zeros(self.n_rows)?;
        let mut draws = self.draws(sampler, seed);
        for _ in 0..self.n_draws.div_ceil(DRAWS_PER_CHECK) {
            ctx.check()?;
            draws.by_ref().take(DRAWS_PER_CHECK).for_each(|row| counts[row as usize] += 1);
        }
        Ok(counts)
    }
}

/// A tree for each of `seeds`. [`Walker::new`](tree::Walker::new) predicts with them.
///
/// Without a `bootstrap`, every tree has all the rows, at their weights.
pub fn fit(
    problem: Problem,
    params: &tree::Params,
    bootstrap: Option<Bootstrap>,
    seeds: &[u64],
    ctx: Context,
) -> Result<Vec<Tree>> {
    let n = problem.x.n_rows();
    let grower = Grower::new(problem, params, ctx.part(0.02))?;
    let weights = Weights::new(problem.weights, n)?;
    let bags = Bags {
        n_rows: n,
        weights: problem.weights,
        n_draws: bootstrap.map_or(1, |b| b.n_draws),
        seeds,
    };
    let sampler = bags.sampler()?;
    let (outer, inner) = if seeds.len() < ctx.threads() {
        (ctx.serial(), ctx)
    } else {
        (ctx.for_work(256 * n * seeds.len()), ctx.serial())
    };
    let inner = inner.part(0.98 / seeds.len() as f64);
    outer.map_with(seeds.iter(), Draft::new, |draft, &seed| {
        let Some(bootstrap) = bootstrap else {
            return grower.grow(draft, (0..n).map(|row| weights.get(row)), seed, inner);
        };
        let counts = bags.counts(&sampler, seed, inner)?;
        match problem.targets {
            Targets::Classes { labels, n_classes } if bootstrap.balances_classes => {
                let mut factors = memory::filled(1.0, n)?;
                for (output, &k) in n_classes.iter().enumerate() {
                    let mut totals: Vec<f64> = memory::zeros(k)?;
                    labels
                        .rows()
                        .zip(&counts)
                        .for_each(|(row, &count)| totals[row[output] as usize] += f64::from(count));
                    let even = bootstrap.n_draws as f64
                        / totals.iter().filter(|&&total| total > 0.0).count() as f64;
                    labels.rows().zip(&mut factors).for_each(|(row, factor)| {
                        *factor *= even / totals[row[output] as usize].max(1.0)
                    });
                }
                grower.grow(
                    draft,
                    counts.iter().zip(factors).map(|(&count, factor)| f64::from(count) * factor),
                    seed,
                    inner,
                )
            }
            _ => grower.grow(draft, counts.iter().map(|&count| count.into()), seed, inner),
        }
    })
}
