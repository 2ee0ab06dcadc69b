//! The features in the order that a node draws them: a shuffle that goes only as far as it has to.

use crate::rng::Rng;

pub(super) struct Deck {
    features: Vec<u32>,
    /// The places that the present node has drawn from.
    drawn: Vec<u32>,
    /// For each feature drawn, how many were drawn before it.
    turns: Vec<u32>,
    hand: Vec<u32>,
    rng: Rng,
}

impl Deck {
    pub fn new(n_features: usize) -> Self {
        let (features, turns) = ((0..n_features as u32).collect(), vec![0; n_features]);
        Self { features, drawn: Vec::new(), turns, hand: Vec::new(), rng: Rng::new(0) }
    }

    /// Undoes the shuffle, so that no node depends on which came before it.
    pub fn reset(&mut self, seed: u64) {
        self.drawn.drain(..).for_each(|place| self.features[place as usize] = place);
        self.rng = Rng::new(seed);
    }

    /// Makes the hand up to `size` features that are not known to be constant, while there have been
    /// fewer than `most` draws.
    pub fn deal(&mut self, size: usize, most: usize, is_constant: impl Fn(u32) -> bool) {
        self.hand.clear();
        while self.hand.len() < size && self.drawn.len() < most {
            let top = self.drawn.len();
            let place = top + self.rng.below(self.features.len() - top);
            let feature = self.features[place];
            self.features[place] = self.features[top];
            self.drawn.push(place as u32);
            self.turns[feature as usize] = top as u32;
            self.hand.push(feature);
            self.hand.truncate(self.hand.len() - usize::from(is_constant(feature)));
        }
    }

    pub fn hand(&self) -> &[u32] {
        &self.hand
    }

    pub fn n_drawn(&self) -> usize {
        self.drawn.len()
    }

    pub fn turn(&self, feature: usize) -> u32 {
        self.turns[feature]
    }
}
