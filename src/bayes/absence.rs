//! The log probability that a feature is absent, ln(1 - p), from ln p. No p loses digits.

use std::ops::Range;

use crate::simd::math::{exp, ln_1p, map_in_place};
use crate::simd::{Select, Simd, SimdBase, SimdFloat, SimdMask, for_each_where, splat, vectorized};
use crate::{Result, memory};

/// The ln p for which the vector formula for ln(1 - p) holds. Below this range, the vector
/// exponential nears its floor, and never gives p = 0. Above it, p / (1 - p) nears overflow.
const VECTOR_LOG_RANGE: Range<f64> = -500.0..-1e-300;

/// Above this ln p, 1 - p would lose digits, and is taken from ten terms of its series in ln p. The
/// next term is then below the rounding error.
const MIN_SERIES_LOG: f64 = -0.1;

/// ln(1 - p) for each ln p of `logs`.
pub(super) fn log_complements(logs: &[f64]) -> Result<Vec<f64>> {
    let mut out = memory::copy(logs)?;
    vectorized!(simd => log_complements_in_place(simd, &mut out));
    let is_outside = |j: usize| !VECTOR_LOG_RANGE.contains(&logs[j]);
    vectorized!(_simd => for_each_where(logs.len(), is_outside, |j| out[j] = (-logs[j].exp_m1()).ln()));
    Ok(out)
}

/// Uses ln(1 - p) = -ln(1 + p / (1 - p)), since the vector logarithm takes no negative argument.
#[inline(always)]
fn log_complements_in_place<S: Simd>(simd: S, logs: &mut [f64]) {
    map_in_place(
        simd,
        logs,
        #[inline(always)]
        |log| {
            let p = exp::<S, f64>(simd, log);
            let mut complement = -p + 1.0;
            let is_near_one = log.simd_gt(MIN_SERIES_LOG);
            if is_near_one.any_true() {
                let mut series = splat::<S, f64>(simd, 1.0);
                for term in (2..=10).rev() {
                    series = series.mul_add(log * (1.0 / f64::from(term)), 1.0);
                }
                complement = is_near_one.select(-log * series, complement);
            }
            -ln_1p::<S, f64>(simd, p / complement)
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_probability_keeps_its_digits() {
        let logs: Vec<f64> = (-7000..66).map(|i| -(f64::from(i) * 0.1).exp()).collect();
        for (log, found) in logs.iter().zip(log_complements(&logs).unwrap()) {
            let expected = if *log > -1.0 { (-log.exp_m1()).ln() } else { (-log.exp()).ln_1p() };
            assert!((found - expected).abs() <= 1e-13 * expected.abs() + 1e-200, "{log}");
        }
        assert_eq!(log_complements(&[0.0, f64::NEG_INFINITY]).unwrap(), [f64::NEG_INFINITY, 0.0]);
    }
}
