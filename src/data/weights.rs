//! Sample weights.

use crate::error::{finite_vector, no_overflow, require, same_size};
use crate::rng::Rng;
use crate::{Error, Result, memory};

/// One weight for each row: finite, not negative and not all zero. Without a list, all are 1.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'a>(Option<&'a [f64]>);

impl<'a> Weights<'a> {
    pub const UNIT: Self = Self(None);

    pub fn new(weights: Option<&'a [f64]>, n_rows: usize) -> Result<Self> {
        let checked = Self::of_batch(weights, n_rows)?;
        if weights.is_some_and(|list| list.iter().all(|&w| w == 0.0)) {
            let why = "Sample weights must contain at least one non-zero number.";
            return Err(Error::Input(why.into()));
        }
        Ok(checked)
    }

    /// For some of the rows, whose weights may all be zero.
    pub fn of_batch(weights: Option<&'a [f64]>, n_rows: usize) -> Result<Self> {
        let Some(list) = weights else { return Ok(Self::UNIT) };
        same_size("the length of sample_weight", list.len(), n_rows)?;
        finite_vector("sample_weight", list)?;
        if let Some(row) = list.iter().position(|&w| w < 0.0) {
            return Err(Error::Input(format!(
                "Negative values in data passed to `sample_weight`: row {row} has {}.",
                list[row]
            )));
        }
        no_overflow("The sum of sample_weight", &[list.iter().sum()])?;
        Ok(Self(weights))
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> f64 {
        self.0.map_or(1.0, |list| list[row])
    }

    pub fn list(self) -> Option<&'a [f64]> {
        self.0
    }

    pub fn total(self, n_rows: usize) -> f64 {
        self.0.map_or(n_rows as f64, |list| list.iter().sum())
    }

    /// The total weight of each class that `labels` numbers from zero, one for each of `n_rows`.
    pub fn by_class(
        self,
        labels: &[u32],
        n_rows: usize,
        n_classes: Option<usize>,
    ) -> Result<Vec<f64>> {
        same_size("the length of y", labels.len(), n_rows)?;
        let used = labels.iter().fold(0, |most, &label| most.max(label)) as usize + 1;
        let allowed = "at most that of the classes given, or else of the rows";
        require(used <= n_classes.unwrap_or(n_rows), "the number of classes in y", allowed, used)?;
        let mut totals = memory::zeroed(1, n_classes.unwrap_or(used), "A list of classes", "")?;
        labels.iter().enumerate().for_each(|(row, &label)| totals[label as usize] += self.get(row));
        Ok(totals)
    }

    pub fn greatest(self) -> f64 {
        self.0.map_or(1.0, |list| list.iter().copied().fold(0.0, f64::max))
    }

    /// The rows, of `n_rows`, whose weight is not zero.
    pub fn positive(self, n_rows: usize) -> Vec<u32> {
        memory::or_unwind(memory::collect(
            (0..n_rows as u32).filter(|&i| self.get(i as usize) > 0.0),
        ))
    }

    /// Up to `count` of the rows that have weight, in order: one from each of as many equal runs of
    /// them. It is drawn from anywhere in its run, so that no period in the data keeps step with the
    /// sample. The same rows are drawn with or without the rows of no weight among them.
    pub fn sample(self, n_rows: usize, count: usize) -> Vec<u32> {
        let n_positive = self.0.map_or(n_rows, |list| list.iter().filter(|&&w| w > 0.0).count());
        let count = count.min(n_positive);
        let mut rng = Rng::new(0);
        let start = |run: usize| run * n_positive / count;
        let ranks = (0..count).map(|run| start(run) + rng.below(start(run + 1) - start(run)));
        if n_positive == n_rows {
            return ranks.map(|rank| rank as u32).collect();
        }
        let mut positive = (0..n_rows as u32).filter(|&i| self.get(i as usize) > 0.0).enumerate();
        ranks.filter_map(|rank| positive.find(|row| row.0 == rank)).map(|row| row.1).collect()
    }
}

/// Draws rows by weight, with replacement.
pub(crate) struct Sampler {
    n_rows: usize,
    running_totals: Option<Vec<f64>>,
}

impl Sampler {
    pub fn new(n_rows: usize, weights: Weights) -> Self {
        let accumulate = |total: &mut f64, weight: &f64| {
            *total += weight;
            Some(*total)
        };
        Self {
            n_rows,
            running_totals: weights
                .list()
                .map(|list| memory::or_unwind(memory::collect(list.iter().scan(0.0, accumulate)))),
        }
    }

    #[inline]
    pub fn draw(&self, rng: &mut Rng) -> u32 {
        let Some(totals) = &self.running_totals else { return rng.below(self.n_rows) as u32 };
        let target = ((1.0 - rng.uniform()) * totals[self.n_rows - 1]).max(f64::from_bits(1));
        totals.partition_point(|&total| total < target) as u32
    }

    pub fn draw_many(&self, count: usize, rng: &mut Rng) -> Vec<u32> {
        memory::or_unwind(memory::collect((0..count).map(|_| self.draw(rng))))
    }
}
