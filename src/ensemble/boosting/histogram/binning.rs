//! The bins of each feature: quantiles of a numeric one, and the categories of a categorical one.
//!
//! Bin 0 always holds the missing values. A numeric feature of at most `max_bins` distinct values
//! has a bin for each, so its splits are exact.

use crate::{Result, memory};

/// The bin of missing values, and of categories that have no bin of their own.
pub(super) const MISSING_BIN: usize = 0;

/// The most bins, the missing one included, that a byte can number.
pub(super) const MAX_BYTE_BINS: usize = 256;

/// Among more categories than a byte can number, one with fewer training rows than this counts as
/// missing. An identifier stays out of the trees even if its rows were copied a few times.
const MIN_ROWS_AMONG_MANY: u32 = 4;

/// How the values of one feature map to bins.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Bins {
    /// Bin `i + 1` has the values up to `thresholds[i]`, and the last bin has the rest.
    Numeric { thresholds: Vec<f64> },
    /// Bin `i + 1` is `categories[i]`, and those increase.
    Categorical {
        categories: Vec<u32>,
        /// Whether the column has more categories than a byte can number. Its rare ones then
        /// count as missing, and its splits have to beat chance.
        has_many: bool,
    },
}

impl Bins {
    /// The number of bins, the missing one included.
    pub fn len(&self) -> usize {
        match self {
            Self::Numeric { thresholds } => thresholds.len() + 2,
            Self::Categorical { categories, .. } => categories.len() + 1,
        }
    }

    /// The bins of a numeric feature with these distinct values.
    pub fn numeric(values: &DistinctValues, max_bins: usize) -> Self {
        let runs = &values.0;
        let thresholds = if runs.len() <= max_bins {
            runs.windows(2).map(|pair| between(pair[0].value, pair[1].value)).collect()
        } else {
            quantiles(runs, max_bins)
        };
        Self::Numeric { thresholds }
    }

    /// The bins of a categorical feature, given each category's number of training rows.
    pub fn categorical(counts: &[u32]) -> Result<Self> {
        let has_many = counts.iter().filter(|&&count| count > 0).count() >= MAX_BYTE_BINS;
        let min_count = if has_many { MIN_ROWS_AMONG_MANY } else { 1 };
        let kept = (0..counts.len() as u32).filter(|&code| counts[code as usize] >= min_count);
        Ok(Self::Categorical { categories: memory::collect(kept)?, has_many })
    }
}

/// A value, and the total weight of the rows that have it.
#[derive(Debug, Clone, Copy)]
struct Run {
    value: f64,
    weight: f64,
}

/// The distinct values of a column, in increasing order. NaN is not among them.
#[derive(Default)]
pub(super) struct DistinctValues(Vec<Run>);

impl DistinctValues {
    /// Of `values` that have equal weights. It leaves them in another order.
    pub fn of(values: &mut [f64]) -> Result<Self> {
        // Whole numbers sort faster than floats do.
        let keys: &mut [i64] = bytemuck::cast_slice_mut(values);
        keys.iter_mut().for_each(|key| *key = flip_if_negative(*key));
        keys.sort_unstable();
        let run = |&key: &i64| (f64::from_bits(flip_if_negative(key) as u64), 1.0);
        Self::of_sorted(keys.iter().map(run))
    }

    /// Of `(value, weight)` pairs. It leaves them in another order.
    pub fn of_weighted(pairs: &mut [(f64, f64)]) -> Result<Self> {
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        Self::of_sorted(pairs.iter().copied())
    }

    fn of_sorted(pairs: impl Iterator<Item = (f64, f64)>) -> Result<Self> {
        let mut runs: Vec<Run> = Vec::new();
        for (value, weight) in pairs.filter(|(value, _)| !value.is_nan()) {
            match runs.last_mut() {
                Some(last) if last.value == value => last.weight += weight,
                _ => memory::push(&mut runs, Run { value: value + 0.0, weight })?,
            }
        }
        Ok(Self(runs))
    }
}

/// Maps the bits of floats to whole numbers of the same order, and back.
fn flip_if_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// A threshold that `lower` does not exceed and `upper` does: their midpoint, unless that rounds
/// up.
fn between(lower: f64, upper: f64) -> f64 {
    let midpoint = lower.midpoint(upper);
    if midpoint < upper { midpoint } else { lower }
}

/// The distinct quantiles at `1 / n_bins`, `2 / n_bins` and so on, by the averaged inverted
/// distribution function (the second definition of Hyndman and Fan, 1996).
fn quantiles(runs: &[Run], n_bins: usize) -> Vec<f64> {
    let total: f64 = runs.iter().map(|run| run.weight).sum();
    let mut thresholds: Vec<f64> = Vec::with_capacity(n_bins);
    let mut index = 0;
    let mut cumulative = runs[0].weight;

    for bin in 1..n_bins {
        let target = total * bin as f64 / n_bins as f64;
        while cumulative < target && index + 1 < runs.len() {
            index += 1;
            cumulative += runs[index].weight;
        }
        // The largest value gets a threshold below it, since one at it would split nothing off.
        let value = runs[index].value;
        let threshold = match runs.get(index + 1) {
            Some(next) if cumulative == target => between(value, next.value),
            Some(_) => value,
            None => between(runs[index - 1].value, value),
        };
        if thresholds.last().is_none_or(|&last| threshold > last) {
            thresholds.push(threshold);
        }
    }
    thresholds
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thresholds(values: DistinctValues, max_bins: usize) -> Vec<f64> {
        match Bins::numeric(&values, max_bins) {
            Bins::Numeric { thresholds } => thresholds,
            Bins::Categorical { .. } => unreachable!(),
        }
    }

    #[test]
    fn a_threshold_parts_any_two_distinct_values() {
        let next = 1f64.next_up();
        let mut values = [f64::INFINITY, next.next_up(), f64::NAN, -0.0, next, 0.0, -f64::MAX];
        let found = thresholds(DistinctValues::of(&mut values).unwrap(), 255);
        assert_eq!(found, [-f64::MAX / 2.0, next / 2.0, next, next.next_up()]);
    }

    #[test]
    fn a_weight_moves_the_quantiles_as_copies_of_its_row_do() {
        let mut pairs = Vec::from_iter((0..40).map(|i| (f64::from(i * i), f64::from(1 + i % 4))));
        let copies = pairs.iter().flat_map(|&(value, weight)| vec![value; weight as usize]);
        let mut copies = Vec::from_iter(copies);
        let found = thresholds(DistinctValues::of_weighted(&mut pairs).unwrap(), 10);
        let expected = Vec::from_iter((1..10).map(|k| copies[10 * k - 1].midpoint(copies[10 * k])));
        assert_eq!(found, expected);
        assert_eq!(thresholds(DistinctValues::of(&mut copies).unwrap(), 10), expected);
    }
}
