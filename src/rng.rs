//! Seeded random numbers: xoshiro256++ (Blackman and Vigna, 2021), with samplers of our own so
//! that no upgrade of a dependency changes a seeded result.

use rand_xoshiro::rand_core::{Rng as _, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// A random number generator. Its output for a given seed is the same on every platform.
#[derive(Clone)]
pub(crate) struct Rng(Xoshiro256PlusPlus);

impl Rng {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// The generator for one restart, tree or class pair, chosen by `index`. It does not depend on
    /// the draws of the other streams, so they may be used in any order and on any thread.
    pub fn stream(seed: u64, index: usize) -> Self {
        Self::new(Self::new(seed).next_u64() ^ index as u64)
    }

    /// A seed for the subtask at `index`, mixed from `seed` by SplitMix64's finaliser.
    pub fn derive_seed(seed: u64, index: usize) -> u64 {
        SplitMix64::seed_from_u64(seed.rotate_left(17) ^ index as u64).next_u64()
    }

    /// 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A value uniform on [0, 1), with all 53 bits of precision.
    pub fn uniform(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A standard normal value, by the Box-Muller transform.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * libm::log(1.0 - self.uniform())).sqrt();
        radius * libm::cos(std::f64::consts::TAU * self.uniform())
    }

    /// An integer uniform on `0..n`, with a bias below n / 2^64.
    pub fn below(&mut self, n: usize) -> usize {
        ((u128::from(self.next_u64()) * n as u128) >> 64) as usize
    }

    /// Puts `items` in a random order, by the Fisher-Yates shuffle.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for i in (1..items.len()).rev() {
            items.swap(i, self.below(i + 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_pinned() {
        let mut rng = Rng::new(0);
        assert_eq!([rng.next_u64(), rng.next_u64()], [0x53175d61490b23df, 0x61da6f3dc380d507]);
        assert_eq!(Rng::new(0).below(1000), 324);
        assert_eq!((Rng::new(0).uniform() * 1e4) as u32, 3245);
    }
}
