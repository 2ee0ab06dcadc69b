//! Euclidean projection on a simplex, by sorting, in O(k log k) for k values.

/// The threshold t for which Σ max(0, value - t) = `total`. It sorts the `values`, largest first.
pub(super) fn simplex_threshold(values: &mut [f64], total: f64) -> f64 {
    values.sort_unstable_by(|a, b| b.total_cmp(a));
    mean_with_larger(values[0] - total, &values[1..])
}

/// The mean of `first` and of as many of the `descending` values as exceed the mean before them.
pub(super) fn mean_with_larger(first: f64, descending: &[f64]) -> f64 {
    let mut sum = first;
    let mut count = 1.0;
    for &value in descending {
        if value * count <= sum {
            break;
        }
        sum += value;
        count += 1.0;
    }
    sum / count
}

/// Sets `fractions` to the projection of `residuals` / `band` on {p >= 0, Σ p <= 1}. Returns
/// whether they add up to 1.
pub(super) fn project(residuals: &[f64], band: f64, fractions: &mut [f64]) -> bool {
    for (fraction, residual) in fractions.iter_mut().zip(residuals) {
        *fraction = residual.max(0.0) / band;
    }
    if fractions.iter().sum::<f64>() < 1.0 {
        return false;
    }

    // With residuals relative to the largest, a huge one costs the threshold no digits.
    let max = residuals.iter().copied().fold(0.0, f64::max);
    let relative = |residual: &f64| (residual - max) / band;
    for (fraction, residual) in fractions.iter_mut().zip(residuals) {
        *fraction = relative(residual);
    }
    let threshold = simplex_threshold(fractions, 1.0);
    for (fraction, residual) in fractions.iter_mut().zip(residuals) {
        *fraction = (relative(residual) - threshold).max(0.0);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn projections_handle_ties_and_huge_residuals() {
        let projected = |residuals: [f64; 3]| {
            let mut fractions = [0.0; 3];
            (project(&residuals, 2.0, &mut fractions), fractions)
        };
        assert_eq!(projected([0.5, -1.0, 1.0]), (false, [0.25, 0.0, 0.5]));
        assert_eq!(projected([3.0, f64::NEG_INFINITY, 3.0]), (true, [0.5, 0.0, 0.5]));
        assert_eq!(projected([3.0, 0.5, 2.0]), (true, [0.75, 0.0, 0.25]));
        assert_eq!(projected([1.0, 1e30, 2.0]), (true, [0.0, 1.0, 0.0]));
    }
}
