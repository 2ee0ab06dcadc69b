//! Validated sample weights, and ways to draw rows that respect them.

use crate::error::{check_finite, check_overflow, require, require_size};
use crate::rng::Rng;
use crate::simd::vectorized;
use crate::{Error, Result, memory};

/// Up to this many classes, a vector scan of the labels for each is faster than one scalar pass, in
/// which each sum waits for the last. The value is a heuristic.
const MAX_SCANNED_CLASSES: usize = 8;

/// A finite, non-negative weight for each row. Without a slice, every weight is 1.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'a>(Option<&'a [f64]>);

impl<'a> Weights<'a> {
    /// A weight of 1 for every row.
    pub const UNIT: Self = Self(None);

    /// Fails unless there are `n_rows` valid weights, with a finite sum, and not all are zero.
    pub fn new(weights: Option<&'a [f64]>, n_rows: usize) -> Result<Self> {
        let checked = Self::allowing_all_zero(weights, n_rows)?;
        if weights.is_some_and(|weights| weights.iter().all(|&weight| weight == 0.0)) {
            let why = "Sample weights must contain at least one non-zero number.";
            return Err(Error::Input(why.into()));
        }
        Ok(checked)
    }

    /// As [`new`](Self::new), for one batch of the rows, whose weights may all be zero.
    pub fn allowing_all_zero(weights: Option<&'a [f64]>, n_rows: usize) -> Result<Self> {
        let Some(weights) = weights else { return Ok(Self::UNIT) };
        require_size("the length of sample_weight", weights.len(), n_rows)?;
        check_finite("sample_weight", weights)?;
        if let Some(row) = weights.iter().position(|&weight| weight < 0.0) {
            return Err(Error::Input(format!(
                "Negative values in data passed to `sample_weight`: row {row} has {}.",
                weights[row]
            )));
        }
        check_overflow("The sum of sample_weight", &[weights.iter().sum()])?;
        Ok(Self(Some(weights)))
    }

    /// Weights that the crate has made from checked ones.
    pub fn trusted(weights: &'a [f64]) -> Self {
        Self(Some(weights))
    }

    /// The weight of `row`.
    #[inline(always)]
    pub fn get(self, row: usize) -> f64 {
        self.0.map_or(1.0, |weights| weights[row])
    }

    /// The weights, if any were given.
    pub fn as_slice(self) -> Option<&'a [f64]> {
        self.0
    }

    /// The sum of the weights of all `n_rows`.
    pub fn total(self, n_rows: usize) -> f64 {
        self.0.map_or(n_rows as f64, |weights| weights.iter().sum())
    }

    /// The largest weight.
    pub fn max(self) -> f64 {
        self.0.map_or(1.0, |weights| weights.iter().copied().fold(0.0, f64::max))
    }

    /// The total weight of each class, where `labels` numbers the classes from zero.
    ///
    /// Fails unless there are `n_rows` labels, all below `n_classes`. If that is not given, the
    /// classes run up to the largest label, which must be below `n_rows`.
    pub fn class_totals(
        self,
        labels: &[u32],
        n_rows: usize,
        n_classes: Option<usize>,
    ) -> Result<Vec<f64>> {
        require_size("the length of y", labels.len(), n_rows)?;
        let n_used = vectorized!(_simd => labels.iter().copied().fold(0, u32::max)) as usize + 1;
        let max_classes = n_classes.unwrap_or(n_rows);
        let allowed = "at most that of the classes given, or else of the rows";
        require(n_used <= max_classes, "the number of classes in y", allowed, n_used)?;

        let mut totals =
            memory::matrix_of_zeros(1, n_classes.unwrap_or(n_used), "A list of classes", "")?;
        if self.as_slice().is_none() && n_used <= MAX_SCANNED_CLASSES {
            for (class, total) in (0..n_used as u32).zip(&mut totals) {
                *total = vectorized!(_simd => count_equal(labels, class)) as f64;
            }
        } else {
            for (row, &label) in labels.iter().enumerate() {
                totals[label as usize] += self.get(row);
            }
        }
        Ok(totals)
    }

    /// The indices, among `n_rows`, of the rows of positive weight.
    pub fn positive_rows(self, n_rows: usize) -> Vec<u32> {
        memory::or_unwind(memory::collect(self.iter_positive(n_rows)))
    }

    fn iter_positive(self, n_rows: usize) -> impl Iterator<Item = u32> {
        (0..n_rows as u32).filter(move |&i| self.get(i as usize) > 0.0)
    }

    /// The ascending indices of up to `count` rows of positive weight, from all over the data.
    ///
    /// Those rows are cut into `count` equal runs, and one is drawn from each with a fixed seed. A
    /// fixed step instead could coincide with a period in the data. Rows of weight zero have no
    /// effect on which of the others are drawn.
    pub fn representative_rows(self, n_rows: usize, count: usize) -> Vec<u32> {
        let count_positive = |weights: &[f64]| weights.iter().filter(|&&w| w > 0.0).count();
        let n_positive = self.0.map_or(n_rows, count_positive);
        let count = count.min(n_positive);

        let mut rng = Rng::new(0);
        let start = |run: usize| run * n_positive / count;
        let ranks = (0..count).map(|run| start(run) + rng.below(start(run + 1) - start(run)));
        if n_positive == n_rows {
            return ranks.map(|rank| rank as u32).collect();
        }

        let mut ranked_rows = self.iter_positive(n_rows).enumerate();
        let drawn = ranks.filter_map(|wanted| ranked_rows.find(|&(rank, _)| rank == wanted));
        drawn.map(|(_, row)| row).collect()
    }
}

/// Draws rows with replacement, each with a probability in proportion to its weight.
pub(crate) struct RowSampler {
    n_rows: usize,
    /// `None` if the weights are all 1.
    cumulative_weights: Option<Vec<f64>>,
}

impl RowSampler {
    pub fn new(n_rows: usize, weights: Weights) -> Self {
        let cumulative_weights = weights.as_slice().map(|weights| {
            let running_totals = weights.iter().scan(0.0, |total, weight| {
                *total += weight;
                Some(*total)
            });
            memory::or_unwind(memory::collect(running_totals))
        });
        Self { n_rows, cumulative_weights }
    }

    /// The index of one row.
    #[inline]
    pub fn draw(&self, rng: &mut Rng) -> u32 {
        const SMALLEST_POSITIVE: f64 = f64::from_bits(1);

        let Some(cumulative) = &self.cumulative_weights else {
            return rng.below(self.n_rows) as u32;
        };
        // The target is in (0, total], so a row of weight zero is never drawn.
        let total = cumulative[self.n_rows - 1];
        let target = ((1.0 - rng.uniform()) * total).max(SMALLEST_POSITIVE);
        cumulative.partition_point(|&sum| sum < target) as u32
    }

    /// The indices of `count` rows.
    pub fn draw_many(&self, count: usize, rng: &mut Rng) -> Vec<u32> {
        memory::or_unwind(memory::collect((0..count).map(|_| self.draw(rng))))
    }
}

#[inline(always)]
fn count_equal(labels: &[u32], class: u32) -> usize {
    labels.iter().filter(|&&label| label == class).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_drawn_in_proportion_to_their_weights() {
        let weights = Weights::new(Some(&[0.0, 1.0, 0.0, 3.0, 0.0]), 5).unwrap();
        let mut counts = [0; 5];
        for row in RowSampler::new(5, weights).draw_many(4000, &mut Rng::new(0)) {
            counts[row as usize] += 1;
        }
        assert_eq!(counts[1] + counts[3], 4000);
        assert!((900..1100).contains(&counts[1]));
    }
}
