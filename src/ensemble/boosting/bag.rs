//! The rows that one stage's trees are grown on: all that have weight, or a random subsample.

use crate::data::Weights;
use crate::rng::Rng;
use crate::{Result, memory};

/// The weights of one stage. A row outside the bag has none.
#[derive(Clone, Copy)]
pub(super) struct Bag<'a> {
    pub weights: Weights<'a>,
    /// The weight of every row in the bag, if they are all the same.
    pub common_weight: Option<f64>,
}

impl<'a> Bag<'a> {
    /// All the rows of positive weight.
    pub fn whole(weights: Weights<'a>) -> Self {
        let max = weights.max();
        let all = weights.as_slice().unwrap_or_default();
        let are_equal = all.iter().all(|&weight| weight == max || weight == 0.0);
        Self { weights, common_weight: are_equal.then_some(max) }
    }
}

/// A subsample of the rows of positive weight, without replacement.
pub(super) struct Subsample {
    /// The rows to draw from.
    candidates: Vec<u32>,
    n_drawn: usize,
    /// Each row's weight if it was drawn, and otherwise zero.
    pub in_bag: Vec<f64>,
    /// Each row's weight unless it was drawn.
    pub out_of_bag: Vec<f64>,
}

impl Subsample {
    pub fn new(weights: Weights, n_rows: usize, fraction: f64) -> Result<Self> {
        let candidates = weights.positive_rows(n_rows);
        Ok(Self {
            n_drawn: ((fraction * candidates.len() as f64) as usize).max(1),
            candidates,
            in_bag: memory::zeros(n_rows)?,
            out_of_bag: memory::zeros(n_rows)?,
        })
    }

    /// Draws anew, by selection sampling: each row is taken with the probability that the rows
    /// still wanted bear to the rows still to come.
    pub fn draw(&mut self, weights: Weights, rng: &mut Rng) {
        let mut n_wanted = self.n_drawn;
        for (n_seen, &row) in self.candidates.iter().enumerate() {
            let row = row as usize;
            let is_drawn = rng.below(self.candidates.len() - n_seen) < n_wanted;
            n_wanted -= usize::from(is_drawn);
            self.in_bag[row] = weights.get(row) * f64::from(is_drawn);
            self.out_of_bag[row] = weights.get(row) - self.in_bag[row];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_of_positive_weight_is_drawn_equally_often() -> Result<()> {
        let weights = Weights::trusted(&[1.0, 0.0, 9.0, 2.0, 0.0, 1.0, 3.0]);
        let mut subsample = Subsample::new(weights, 7, 0.5)?;
        let mut rng = Rng::new(0);
        let mut counts = [0.0; 7];
        for _ in 0..4000 {
            subsample.draw(weights, &mut rng);
            assert_eq!(subsample.in_bag.iter().filter(|&&weight| weight > 0.0).count(), 2);
            for (row, count) in counts.iter_mut().enumerate() {
                assert_eq!(subsample.in_bag[row] + subsample.out_of_bag[row], weights.get(row));
                *count += f64::from(subsample.in_bag[row] > 0.0);
            }
        }
        for (row, count) in counts.iter().enumerate() {
            assert!((count / 4000.0 - 0.4 * f64::from(weights.get(row) > 0.0)).abs() < 0.03);
        }
        Ok(())
    }
}
