//! Draws a node's features without replacement.
//!
//! This is a Fisher-Yates shuffle that stops once the node has enough features, and is undone for
//! the next node. So a node costs O(features drawn), however many there are.
//!
//! If a node draws every feature of a very wide table, most are known to be constant, and the order
//! of the rest only breaks ties. That order is then *scrambled*: it is that of the features'
//! indices XOR a random mask, in which each of any two is as likely to come first. Constant
//! features can so be passed over 64 at a time.

use crate::rng::Rng;
use crate::{Result, memory};

/// Up to this many features, a whole shuffle costs a node little. It is a heuristic.
const MAX_SHUFFLED_FEATURES: usize = 4096;

/// How far a node has come in a scrambled order, which goes by words of 64 features.
#[derive(Clone, Copy, Default)]
struct Scramble {
    mask: u32,
    n_words_begun: u32,
    /// What is left of the last word begun, with a bit for each feature, in the order of the draws.
    remaining: u64,
}

pub(crate) struct FeatureSampler {
    n_features: usize,
    /// If there is one, the arrays of the shuffle are empty.
    scramble: Option<Scramble>,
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
    pub fn new(n_features: usize, max_features: usize) -> Result<Self> {
        let is_scrambled = max_features >= n_features && n_features > MAX_SHUFFLED_FEATURES;
        let n_shuffled = if is_scrambled { 0 } else { n_features };
        Ok(Self {
            n_features,
            scramble: is_scrambled.then(Scramble::default),
            pool: memory::collect(0..n_shuffled as u32)?,
            drawn_from: memory::zeros(n_shuffled)?,
            n_drawn: 0,
            draw_order: memory::zeros(n_shuffled)?,
            batch: memory::zeros(n_features)?,
            batch_len: 0,
            rng: Rng::new(0),
        })
    }

    /// Starts a node. The shuffle is undone, so that the draws depend on `seed` alone.
    #[inline(always)]
    pub fn reset(&mut self, seed: u64) {
        self.rng = Rng::new(seed);
        if let Some(scramble) = &mut self.scramble {
            let mask = self.rng.below(self.n_features.next_power_of_two()) as u32;
            *scramble = Scramble { mask, ..Scramble::default() };
        } else {
            for &index in &self.drawn_from[..self.n_drawn] {
                self.pool[index as usize] = index;
            }
        }
        self.n_drawn = 0;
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
        if self.is_scrambled() {
            return self.draw_scrambled(batch_size, &[], is_constant);
        }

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

    #[inline(always)]
    pub fn is_scrambled(&self) -> bool {
        self.scramble.is_some()
    }

    /// As [`draw_batch`](Self::draw_batch), in a scrambled order. It also passes over each feature
    /// that has a bit in `constant`, and counts those as drawn only at the end.
    pub fn draw_scrambled(
        &mut self,
        batch_size: usize,
        constant: &[u64],
        is_constant: impl Fn(u32) -> bool,
    ) {
        let Some(Scramble { mask, n_words_begun, remaining }) = &mut self.scramble else { return };
        self.batch_len = 0;
        while self.batch_len < batch_size {
            if *remaining != 0 {
                let feature = (64 * (*n_words_begun - 1) + remaining.trailing_zeros()) ^ *mask;
                *remaining &= *remaining - 1;
                if !is_constant(feature) {
                    self.batch[self.batch_len] = feature;
                    self.batch_len += 1;
                }
                self.n_drawn += 1;
            } else if 64 * (*n_words_begun as usize) < self.n_features.next_power_of_two() {
                let word = (*n_words_begun ^ (*mask / 64)) as usize;
                let n_valid = self.n_features.saturating_sub(64 * word).min(64);
                let valid = u64::MAX.unbounded_shr(64 - n_valid as u32);
                *remaining = xor_indices(valid & !constant.get(word).unwrap_or(&0), *mask);
                *n_words_begun += 1;
            } else {
                self.n_drawn = self.n_features;
                return;
            }
        }
    }

    /// The features of the last batch, in the order in which they were drawn.
    #[inline(always)]
    pub fn batch(&self) -> &[u32] {
        &self.batch[..self.batch_len]
    }

    /// The number of features that the node has drawn, constant ones included.
    #[inline(always)]
    pub fn n_drawn(&self) -> usize {
        self.n_drawn
    }

    /// A number that is smaller for each feature that the node drew before `feature`.
    #[inline(always)]
    pub fn draw_order(&self, feature: usize) -> u32 {
        self.scramble.map_or_else(|| self.draw_order[feature], |order| feature as u32 ^ order.mask)
    }
}

/// Moves each bit of a word to its index XOR the six low bits of `mask`.
fn xor_indices(mut bits: u64, mask: u32) -> u64 {
    for width in [1, 2, 4, 8, 16, 32] {
        if bits != 0 && mask & width != 0 {
            // These are the bits whose index lacks `width`: 0x5555..., 0x3333... and so on.
            let low = u64::MAX / ((1 << width) + 1);
            bits = (bits & low) << width | bits >> width & low;
        }
    }
    bits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_follow_a_whole_shuffle_whatever_was_drawn_before() -> Result<()> {
        let n_features = 37;
        let is_constant = |feature: u32| feature % 3 == 1;
        let mut sampler = FeatureSampler::new(n_features, n_features)?;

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

    #[test]
    fn a_scrambled_order_has_every_varying_feature_once() -> Result<()> {
        let n_features = MAX_SHUFFLED_FEATURES + 70;
        let mut sampler = FeatureSampler::new(n_features, n_features)?;
        let mut rng = Rng::new(0);
        let constant = Vec::from_iter((0..n_features.div_ceil(64)).map(|_| rng.next_u64()));
        let varies = |&f: &u32| constant[f as usize / 64] >> (f % 64) & 1 == 0 && f % 5 != 0;

        let mut n_times_first = 0;
        for seed in 0..40 {
            let mut drawn = Vec::new();
            sampler.reset(seed);
            while sampler.n_drawn() < n_features {
                sampler.draw_scrambled(7, &constant, |feature| feature % 5 == 0);
                drawn.extend_from_slice(sampler.batch());
            }
            let mut expected = Vec::from_iter((0..n_features as u32).filter(varies));
            expected.sort_by_key(|&feature| sampler.draw_order(feature as usize));
            assert_eq!(drawn, expected);
            n_times_first += usize::from(sampler.draw_order(8) < sampler.draw_order(9));
        }
        assert!((10..30).contains(&n_times_first));
        Ok(())
    }
}
