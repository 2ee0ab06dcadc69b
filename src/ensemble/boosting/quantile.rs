//! Weighted quantiles, by the two definitions that scikit-learn's boosting uses.

use crate::data::Weights;
use crate::{Result, memory};

/// A value and its weight, which is positive.
pub(super) type Weighted = (f64, f64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Definition {
    /// The smallest value at which the cumulative weight reaches the level.
    Lower,
    /// Linear interpolation between order statistics, if all weights are equal; else `Lower`.
    Interpolated,
}

/// `value(row)` and the weight of each of `n_rows` rows that has one.
pub(super) fn weighted_values(
    n_rows: usize,
    weights: Weights,
    value: impl Fn(usize) -> f64,
) -> Result<Vec<Weighted>> {
    let rows = (0..n_rows).filter(|&row| weights.get(row) > 0.0);
    let mut values = memory::with_capacity(rows.clone().count())?;
    values.extend(rows.map(|row| (value(row), weights.get(row))));
    Ok(values)
}

/// The quantile at `level` of at least one value. It leaves them in another order.
pub(super) fn quantile(values: &mut [Weighted], level: f64, definition: Definition) -> f64 {
    let by_value = |a: &Weighted, b: &Weighted| a.0.total_cmp(&b.0);
    if values.iter().any(|&(_, weight)| weight != values[0].1) {
        values.sort_unstable_by(|a, b| by_value(a, b).then(a.1.total_cmp(&b.1)));
        return lower_of_sorted(values, level);
    }

    let position = match definition {
        Definition::Lower => ((level * values.len() as f64).ceil() - 1.0).max(0.0),
        Definition::Interpolated => level * (values.len() - 1) as f64,
    };
    let (_, &mut (lower, _), above) = values.select_nth_unstable_by(position as usize, by_value);
    match above.iter().copied().min_by(by_value) {
        Some((upper, _)) if position.fract() > 0.0 => lower + position.fract() * (upper - lower),
        _ => lower,
    }
}

fn lower_of_sorted(values: &[Weighted], level: f64) -> f64 {
    let target = level * values.iter().map(|&(_, weight)| weight).sum::<f64>();
    let mut cumulative = 0.0;
    for &(value, weight) in values {
        cumulative += weight;
        if cumulative >= target {
            return value;
        }
    }
    values[values.len() - 1].0
}

/// The weighted mean of `f` of at least one value.
pub(super) fn mean_of(values: &[Weighted], f: impl Fn(f64) -> f64) -> f64 {
    let total: f64 = values.iter().map(|&(_, weight)| weight).sum();
    values.iter().map(|&(value, weight)| weight / total * f(value)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn a_whole_weight_counts_as_repeats() {
        let mut rng = Rng::new(0);
        for n_values in 1..30 {
            let draws = (0..n_values).map(|_| (rng.below(8) as f64, 1.0 + rng.below(3) as f64));
            let mut weighted = Vec::from_iter(draws);
            let copies = |&(value, weight): &Weighted| vec![(value, 1.0); weight as usize];
            let mut repeated = Vec::from_iter(weighted.iter().flat_map(copies));
            for level in [0.01, 0.25, 0.5, 0.75, 0.99] {
                let rank = |value: f64| repeated.iter().filter(|own| own.0 <= value).count() as f64;
                let target = level * repeated.len() as f64;
                let expected = (0..8).map(f64::from).find(|&value| rank(value) >= target);
                assert_eq!(Some(quantile(&mut weighted, level, Definition::Lower)), expected);
                assert_eq!(Some(quantile(&mut repeated, level, Definition::Lower)), expected);
            }
        }
    }

    #[test]
    fn equal_weights_are_interpolated() {
        let mut values = [9.0, 1.0, 5.0, 3.0].map(|value| (value, 0.1));
        let found = [0.25, 0.5, 0.75].map(|at| quantile(&mut values, at, Definition::Interpolated));
        assert_eq!(found, [2.5, 4.0, 6.0]);
    }
}
