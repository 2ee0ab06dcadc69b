//! How many components to keep, given each one's fraction of the variance in descending order.

use std::f64::consts::{LN_2, PI, TAU};

/// The relative allowance for rounding in a sum of fractions, so that an exact tie counts as
/// enough.
const TIE_TOLERANCE: f64 = 1e-12;

/// The fewest components that explain at least this `fraction` of the variance.
pub(super) fn for_variance_fraction(ratios: &[f64], fraction: f64) -> usize {
    // The variance left out is summed from the small end, which is the more accurate.
    let allowed = (1.0 - fraction) * (1.0 + TIE_TOLERANCE);
    let mut left_out = 0.0;
    let dropped = ratios.iter().rev().take_while(|&&ratio| {
        left_out += ratio;
        left_out <= allowed
    });
    (ratios.len() - dropped.count()).max(1).min(ratios.len())
}

/// The number from 1 to d - 1 with the most evidence under probabilistic PCA, by Laplace's
/// approximation (Minka, 2000, equation 30). The `eigenvalues` may have any common scale.
///
/// It costs O(d²), since the sums for each number extend those of the one before.
pub(super) fn by_minka_mle(eigenvalues: &[f64], n_samples: usize) -> usize {
    let d = eigenvalues.len();
    let n = n_samples as f64;
    let rank = eigenvalues.iter().take_while(|&&value| value > 0.0).count();
    if rank < d || d == 1 {
        // With no noise at all, the evidence for the exact rank is unbounded.
        return rank.max(1);
    }

    // Running sums over the kept components: ln p(U), Σ ln λ, and those terms of the log
    // determinant of the Hessian that do not depend on the noise variance.
    let mut log_prior = 0.0;
    let mut log_eigenvalues = 0.0;
    let mut log_gaps = 0.0;

    let mut best_k = 1;
    let mut best_evidence = f64::NEG_INFINITY;
    for k in 1..d {
        let (kept, dropped) = eigenvalues.split_at(k);
        let newest = kept[k - 1];
        let inverse_gap = |small: f64, large: f64| small.recip() - large.recip();

        let half_dimension = (d - k + 1) as f64 / 2.0;
        log_prior += libm::lgamma(half_dimension) - half_dimension * PI.ln() - LN_2;
        log_eigenvalues += newest.ln();
        log_gaps += sum_of_logs(dropped, |smaller| newest - smaller);
        log_gaps += sum_of_logs(&kept[..k - 1], |larger| inverse_gap(newest, larger));

        let n_dropped = dropped.len() as f64;
        let noise_variance = dropped.iter().sum::<f64>() / n_dropped;
        let log_noise_gaps = sum_of_logs(kept, |value| inverse_gap(noise_variance, value));

        // The free parameters of k orthonormal vectors in d dimensions.
        let n_parameters = (d * k - k * (k + 1) / 2) as f64;
        let log_determinant = log_gaps + n_dropped * log_noise_gaps + n_parameters * n.ln();
        let log_evidence = log_prior
            - 0.5 * n * (log_eigenvalues + n_dropped * noise_variance.ln())
            + 0.5 * (n_parameters + k as f64) * TAU.ln()
            - 0.5 * (log_determinant + k as f64 * n.ln());

        // Equal eigenvalues make the approximation infinite, which is no evidence.
        if log_evidence.is_finite() && log_evidence > best_evidence {
            best_evidence = log_evidence;
            best_k = k;
        }
    }
    best_k
}

fn sum_of_logs(values: &[f64], f: impl Fn(f64) -> f64) -> f64 {
    values.iter().map(|&value| f(value).ln()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fraction_that_is_met_exactly_needs_no_further_component() {
        let ratios = [0.6, 0.3, 0.1];
        let counts = [0.1, 0.6, 0.61, 0.9, 0.91].map(|goal| for_variance_fraction(&ratios, goal));
        assert_eq!(counts, [1, 1, 2, 2, 3]);
    }

    #[test]
    fn the_mle_separates_signal_from_noise() {
        assert_eq!(by_minka_mle(&[50.0, 20.0, 1.05, 1.0, 0.95], 500), 2);
        assert_eq!(by_minka_mle(&[3.0, 2.0, 1.0, 0.0], 500), 3);
    }
}
