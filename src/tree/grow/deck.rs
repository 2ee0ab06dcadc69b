//! The features in the order that a node draws them: a shuffle that goes only as far as it has to.

use crate::rng::Rng;
use crate::{Result, memory};

pub(super) struct Deck {
    features: Vec<u32>,
    /// The places that the present node has drawn from.
    drawn: Vec<u32>,
    n_drawn: usize,
    /// For each feature drawn, how many were drawn before it.
    turns: Vec<u32>,
    hand: Vec<u32>,
    n_held: usize,
    rng: Rng,
}

impl Deck {
    pub fn new(n_features: usize) -> Result<Self> {
        Ok(Self {
            features: memory::collect(0..n_features as u32)?,
            drawn: memory::zeros(n_features)?,
            n_drawn: 0,
            turns: memory::zeros(n_features)?,
            hand: memory::zeros(n_features)?,
            n_held: 0,
            rng: Rng::new(0),
        })
    }

    /// Undoes the shuffle, so that no node depends on which came before it.
    #[inline(always)]
    pub fn reset(&mut self, seed: u64) {
        let drawn = &self.drawn[..std::mem::take(&mut self.n_drawn)];
        drawn.iter().for_each(|&place| self.features[place as usize] = place);
        self.rng = Rng::new(seed);
    }

    /// Makes the hand up to `size` features that are not known to be constant, while there have been
    /// fewer than `most` draws.
    #[inline(always)]
    pub fn deal(&mut self, size: usize, most: usize, is_constant: impl Fn(u32) -> bool) {
        // Locals, which stay in registers.
        let mut rng = self.rng.clone();
        let mut top = self.n_drawn;
        let mut len = 0;
        let n = self.features.len();
        let features = &mut self.features[..];
        let drawn = &mut self.drawn[..n];
        let turns = &mut self.turns[..n];
        let hand = &mut self.hand[..size.min(n)];
        while len < hand.len() && top < most {
            let place = top + rng.below(n - top);
            let feature = features[place];
            features[place] = features[top];
            drawn[top] = place as u32;
            turns[feature as usize] = top as u32;
            hand[len] = feature;
            len += usize::from(!is_constant(feature));
            top += 1;
        }
        self.rng = rng;
        self.n_drawn = top;
        self.n_held = len;
    }

    pub fn hand(&self) -> &[u32] {
        &self.hand[..self.n_held]
    }

    pub fn n_drawn(&self) -> usize {
        self.n_drawn
    }

    pub fn turn(&self, feature: usize) -> u32 {
        self.turns[feature]
    }
}
