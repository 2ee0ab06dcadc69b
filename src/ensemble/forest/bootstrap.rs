//! The bootstrap sample, or *bag*, of each tree, which is drawn again from its seed when needed.

use crate::data::{RowSampler, Weights};
use crate::error::{require, require_size};
use crate::rng::Rng;
use crate::{Context, Data, Result, memory};

/// The draws between two checks for cancellation. It is a heuristic, of a few milliseconds.
const DRAWS_PER_CHECK: usize = 1 << 18;

/// The bags of some trees that were grown on the same training data.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Bags<'a> {
    /// The number of training rows.
    pub n_rows: usize,
    /// Their weights, in proportion to which they are drawn.
    pub weights: Option<&'a [f64]>,
    /// The number of draws in each bag.
    pub n_draws: usize,
    /// Each tree's seed.
    pub seeds: &'a [u64],
}

impl Bags<'_> {
    /// The rows drawn for each tree, repeats and all.
    pub fn rows(&self) -> Result<Vec<Vec<u32>>> {
        let sampler = self.sampler()?;
        self.seeds.iter().map(|&seed| memory::collect(sampler.draws(seed))).collect()
    }

    pub(super) fn sampler(&self) -> Result<BagSampler> {
        let &Self { n_rows, weights, n_draws, .. } = self;
        let is_in_range = (1..1 << 31).contains(&n_draws);
        require(is_in_range, "max_samples", "from 1 to 2147483647 rows", n_draws)?;
        require(n_rows > 0, "the number of rows", "at least 1", 0)?;

        let rows = RowSampler::new(n_rows, Weights::new(weights, n_rows)?);
        Ok(BagSampler { rows, n_rows, n_draws })
    }
}

/// Fails unless `groups` have a bag for each of `n_trees` trees, all drawn from the rows of `x`.
pub(super) fn check_bags(groups: &[Bags], n_trees: usize, x: Data) -> Result<()> {
    let n_seeds = groups.iter().map(|bags| bags.seeds.len()).sum();
    require_size("the number of seeds", n_seeds, n_trees)?;
    for bags in groups {
        require_size("the number of training rows", x.n_rows(), bags.n_rows)?;
    }
    Ok(())
}

/// Draws the bag of any seed.
pub(super) struct BagSampler {
    rows: RowSampler,
    n_rows: usize,
    n_draws: usize,
}

impl BagSampler {
    fn draws(&self, seed: u64) -> impl Iterator<Item = u32> {
        // The seed is inverted, so that these draws are independent of the tree's own.
        let mut rng = Rng::new(!seed);
        (0..self.n_draws).map(move |_| self.rows.draw(&mut rng))
    }

    /// How often each row is in the bag of `seed`.
    pub fn counts(&self, seed: u64, ctx: Context) -> Result<Vec<u32>> {
        let mut counts: Vec<u32> = memory::zeros(self.n_rows)?;
        let mut draws = self.draws(seed);
        for _ in 0..self.n_draws.div_ceil(DRAWS_PER_CHECK) {
            ctx.check_interrupt()?;
            draws.by_ref().take(DRAWS_PER_CHECK).for_each(|row| counts[row as usize] += 1);
        }
        Ok(counts)
    }
}
