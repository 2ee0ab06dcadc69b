//! The rows and the features of each tree, which are drawn again from its seed when needed.
//!
//! To draw without replacement is to draw with it and discard the repeats, which costs by the size
//! of the subsample and not of the data. If the repeats go on, the rest are chosen by exponential
//! keys, which gives the same distribution in one pass over the population (Efraimidis and Spirakis,
//! 2006, "Weighted random sampling with a reservoir").

use crate::data::{RowSampler, Weights};
use crate::error::require;
use crate::rng::Rng;
use crate::{Result, memory};

/// The rounds of draws before the keys take over. It is a heuristic: enough for a subsample of a
/// tenth of the rows, where each round leaves about a tenth of the last one's repeats.
const MAX_ROUNDS: usize = 6;

// The random streams of a tree's seed.
const ROW_STREAM: usize = 0;
const FEATURE_STREAM: usize = 1;
pub(super) const SPLIT_STREAM: usize = 2;

/// How much of the data a tree is given.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Subsampling {
    pub n_draws: usize,
    pub n_drawn_features: usize,
    /// Whether rows are drawn with replacement. Features never are.
    pub bootstrap: bool,
}

/// Draws the subsample of any seed.
pub(crate) struct Subsampler {
    subsampling: Subsampling,
    /// The rows of positive weight, if there are weights. Only these are in `rows`, so that the
    /// others do not change the draws.
    positive_rows: Option<Vec<u32>>,
    rows: Population,
    features: Population,
}

impl Subsampler {
    pub fn new(
        n_rows: usize,
        n_features: usize,
        weights: Option<&[f64]>,
        subsampling: Subsampling,
    ) -> Result<Self> {
        let Subsampling { n_draws, n_drawn_features, .. } = subsampling;
        let size = n_rows.max(n_features);
        require(size < 1 << 31, "the number of rows or features", "below 2^31", size)?;
        let checked = Weights::new(weights, n_rows)?;
        let positive_rows = weights.map(|_| checked.positive_rows(n_rows));
        let rows = match &positive_rows {
            None => Population::uniform(n_rows),
            Some(rows) => Population::weighted(memory::collect(
                rows.iter().map(|&row| checked.get(row as usize)),
            )?),
        };

        let is_valid = (1..=rows.size).contains(&n_draws);
        require(is_valid, "max_samples", "from 1 to the number of rows", n_draws)?;
        let is_valid = (1..=n_features).contains(&n_drawn_features);
        require(is_valid, "max_features", "from 1 to the number of features", n_drawn_features)?;
        Ok(Self { subsampling, positive_rows, rows, features: Population::uniform(n_features) })
    }

    /// The rows of the tree of `seed`, in increasing order and with any repeats.
    pub fn rows(&self, seed: u64) -> Result<Vec<u32>> {
        let Subsampling { n_draws, bootstrap, .. } = self.subsampling;
        let rng = &mut Rng::stream(seed, ROW_STREAM);
        let mut rows = if bootstrap {
            self.rows.sampler.draw_many(n_draws, rng)
        } else {
            self.rows.draw_distinct(n_draws, rng)?
        };
        rows.sort_unstable();
        if let Some(positive_rows) = &self.positive_rows {
            rows.iter_mut().for_each(|row| *row = positive_rows[*row as usize]);
        }
        Ok(rows)
    }

    /// The features of the tree of `seed`, in increasing order, or `None` if it has them all.
    pub fn features(&self, seed: u64) -> Result<Option<Vec<u32>>> {
        let count = self.subsampling.n_drawn_features;
        let rng = &mut Rng::stream(seed, FEATURE_STREAM);
        (count < self.features.size).then(|| self.features.draw_distinct(count, rng)).transpose()
    }
}

/// Items numbered from zero, which are drawn in proportion to their positive weights.
struct Population {
    size: usize,
    /// `None` if they are all equal.
    weights: Option<Vec<f64>>,
    sampler: RowSampler,
}

impl Population {
    fn uniform(size: usize) -> Self {
        Self { size, weights: None, sampler: RowSampler::new(size, Weights::UNIT) }
    }

    fn weighted(weights: Vec<f64>) -> Self {
        let size = weights.len();
        if weights.iter().all(|&weight| weight == weights[0]) {
            return Self::uniform(size);
        }
        let sampler = RowSampler::new(size, Weights::trusted(&weights));
        Self { size, weights: Some(weights), sampler }
    }

    /// `count` items drawn without replacement, in increasing order.
    fn draw_distinct(&self, count: usize, rng: &mut Rng) -> Result<Vec<u32>> {
        if count == self.size {
            return memory::collect(0..count as u32);
        }
        let mut drawn = memory::with_capacity(count)?;
        for _ in 0..MAX_ROUNDS {
            drawn.resize_with(count, || self.sampler.draw(rng));
            drawn.sort_unstable();
            drawn.dedup();
            if drawn.len() == count {
                return Ok(drawn);
            }
        }

        // A key is the logarithm of an exponential waiting time, which no weight makes overflow.
        let log_weight = |item: u32| self.weights.as_ref().map(|all| libm::log(all[item as usize]));
        let mut key = |item| libm::log(-libm::log(rng.uniform())) - log_weight(item).unwrap_or(0.0);
        let mut skipped = drawn.iter().peekable();
        let others = (0..self.size as u32).filter(|item| skipped.next_if_eq(&item).is_none());
        let mut keyed = memory::collect(others.map(|item| (key(item), item)))?;

        let n_missing = count - drawn.len();
        keyed.select_nth_unstable_by(n_missing, |a, b| a.0.total_cmp(&b.0));
        drawn.extend(keyed[..n_missing].iter().map(|&(_, item)| item));
        drawn.sort_unstable();
        Ok(drawn)
    }
}
