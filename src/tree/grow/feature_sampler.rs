//! Draws a node's features without replacement.
//!
//! This is a Fisher-Yates shuffle that stops once the node has enough features, and is undone for
//! the next node. So a node costs O(features drawn), however many there are.

use crate::rng::Rng;
use crate::{Result, memory};

pub(super) struct FeatureSampler {
    /// From index `n_drawn` on, the features that the node has not drawn.
    pool: Vec<u32>,
    /// The index in `pool` of each draw. Only these entries have been overwritten.
    drawn_from: Vec<u32>,
    n_drawn: usize,
    /// For each feature that has been drawn, how many were drawn before it.
    draw_order: Vec<u32>,
    batch: Vec<u32>,
    batch_len: usize,
    rng: Rng,
}

impl FeatureSampler {
    pub fn new(n_features: usize) -> Result<Self> {
        Ok(Self {
            pool: memory::collect(0..n_features as u32)?,
            drawn_from: memory::zeros(n_features)?,
            n_drawn: 0,
            draw_order: memory::zeros(n_features)?,
            batch: memory::zeros(n_features)?,
            batch_len: 0,
            rng: Rng::new(0),
        })
    }

    /// Starts a node. The shuffle is undone, so that the draws depend on `seed` alone.
    #[inline(always)]
    pub fn reset(&mut self, seed: u64) {
        for &index in &self.drawn_from[..self.n_drawn] {
            self.pool[index as usize] = index;
        }
        self.n_drawn = 0;
        self.rng = Rng::new(seed);
    }

    /// Draws the next [`batch`](Self::batch), of up to `batch_size` features that are not known to
    /// be constant. It stops early once the node has made `max_draws`, constant features included.
    #[inline(always)]
    pub fn draw_batch(
        &mut self,
        batch_size: usize,
        max_draws: usize,
        is_constant: impl Fn(u32) -> bool,
    ) {
        // The loop works on locals, which stay in registers.
        let mut rng = self.rng.clone();
        let mut n_drawn = self.n_drawn;
        let mut batch_len = 0;
        let n_features = self.pool.len();
        let pool = &mut self.pool[..];
        let drawn_from = &mut self.drawn_from[..n_features];
        let draw_order = &mut self.draw_order[..n_features];
        let batch = &mut self.batch[..batch_size.min(n_features)];

        while batch_len < batch.len() && n_drawn < max_draws {
            let index = n_drawn + rng.below(n_features - n_drawn);
            let feature = pool[index];
            pool[index] = pool[n_drawn];
            drawn_from[n_drawn] = index as u32;
            draw_order[feature as usize] = n_drawn as u32;

            // A constant feature is overwritten by the next, which saves a branch.
            batch[batch_len] = feature;
            batch_len += usize::from(!is_constant(feature));
            n_drawn += 1;
        }

        self.rng = rng;
        self.n_drawn = n_drawn;
        self.batch_len = batch_len;
    }

    /// The features of the last batch, in the order in which they were drawn.
    pub fn batch(&self) -> &[u32] {
        &self.batch[..self.batch_len]
    }

    /// The number of features that the node has drawn, constant ones included.
    pub fn n_drawn(&self) -> usize {
        self.n_drawn
    }

    /// The number of features that the node drew before `feature`.
    pub fn draw_order(&self, feature: usize) -> u32 {
        self.draw_order[feature]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_follow_a_whole_shuffle_whatever_was_drawn_before() -> Result<()> {
        let n_features = 37;
        let is_constant = |feature: u32| feature % 3 == 1;
        let mut sampler = FeatureSampler::new(n_features)?;

        for seed in 0..60 {
            let mut rng = Rng::new(seed);
            let mut shuffled: Vec<u32> = (0..n_features as u32).collect();
            for index in 0..n_features {
                shuffled.swap(index, index + rng.below(n_features - index));
            }
            let max_draws = 1 + seed as usize % n_features;
            let batch_size = 1 + seed as usize % 7;

            let mut drawn = Vec::new();
            sampler.reset(seed);
            while sampler.n_drawn() < max_draws {
                sampler.draw_batch(batch_size, max_draws, is_constant);
                assert!(sampler.batch().len() == batch_size || sampler.n_drawn() == max_draws);
                drawn.extend_from_slice(sampler.batch());
            }

            shuffled.truncate(max_draws);
            for (&feature, order) in shuffled.iter().zip(0..) {
                assert_eq!(sampler.draw_order(feature as usize), order);
            }
            shuffled.retain(|&feature| !is_constant(feature));
            assert_eq!(drawn, shuffled);
        }
        Ok(())
    }
}
