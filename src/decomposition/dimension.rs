//! How many components to keep, from each one's share of the variance, the greatest first.

use std::f64::consts::{LN_2, PI, TAU};

/// The fewest that leave out no more than 1 - `share` of the variance.
pub(super) fn for_share(shares: &[f64], share: f64) -> usize {
    // Summed from the small end, and with room for rounding, so that an exact tie counts as enough.
    let mut left_out = 0.0;
    let allowed = (1.0 - share) * (1.0 + 1e-12);
    let dropped = shares.iter().rev().take_while(|&&next| {
        left_out += next;
        left_out <= allowed
    });
    (shares.len() - dropped.count()).max(1).min(shares.len())
}

/// The number from 1 to d - 1 with the most evidence under probabilistic PCA, by Laplace's
/// approximation (Minka, 2000, equation 30). O(d²), since each number's sums extend the last's.
pub(super) fn most_likely(shares: &[f64], n_rows: usize) -> usize {
    let d = shares.len();
    let n = n_rows as f64;
    let rank = shares.iter().take_while(|&&share| share > 0.0).count();
    if rank < d || d == 1 {
        // With no noise at all, the evidence for the exact rank is unbounded.
        return rank.max(1);
    }
    // Of ln p(U), Σ ln λᵢ and the part of ln |A| that the noise is not in: the sums over i < k.
    let mut prior = 0.0;
    let mut logs = 0.0;
    let mut curvature = 0.0;
    let mut best = (f64::NEG_INFINITY, 1);
    for k in 1..d {
        let last = shares[k - 1];
        let half = (d - k + 1) as f64 / 2.0;
        prior += libm::lgamma(half) - half * PI.ln() - LN_2;
        logs += last.ln();
        curvature += shares[k..].iter().map(|other| (last - other).ln()).sum::<f64>();
        curvature +=
            shares[..k - 1].iter().map(|other| (last.recip() - other.recip()).ln()).sum::<f64>();
        let rest = (d - k) as f64;
        let pairs = (d * k - k * (k + 1) / 2) as f64;
        let noise = shares[k..].iter().sum::<f64>() / rest;
        let with_noise: f64 =
            shares[..k].iter().map(|share| (noise.recip() - share.recip()).ln()).sum();
        let log_determinant = curvature + rest * with_noise + pairs * n.ln();
        let evidence = prior - 0.5 * n * (logs + rest * noise.ln())
            + 0.5 * (pairs + k as f64) * TAU.ln()
            - 0.5 * (log_determinant + k as f64 * n.ln());
        // Equal eigenvalues make the approximation infinite, which is no evidence.
        if evidence.is_finite() && evidence > best.0 {
            best = (evidence, k);
        }
    }
    best.1
}
