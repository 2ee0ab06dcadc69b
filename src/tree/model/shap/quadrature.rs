//! Gauss-Legendre quadrature on the interval from 0 to 1.
//!
//! A rule of `n` points is exact for polynomials of degree below `2n`. Its points are the roots of
//! the Legendre polynomial of degree `n`, which Newton's method finds in O(n²) in all.

use std::f64::consts::PI;

use crate::{Context, Result, memory};

/// The number of points in a [`Batch`]. The coefficients of an edge at this many points fit in the
/// registers of AVX-512, and they are enough for a path of eight distinct features.
pub const BATCH: usize = 4;

/// The first guess at a root has three correct digits, and each step doubles them.
const NEWTON_STEPS: usize = 5;

/// Some of the points of a rule.
#[derive(Debug, Clone, Copy, Default)]
pub struct Batch {
    pub points: [f64; BATCH],
    /// One minus each point.
    pub complements: [f64; BATCH],
    pub weights: [f64; BATCH],
}

/// The number of batches that are exact for a path of `n_features` distinct features.
pub fn n_batches(n_features: usize) -> usize {
    n_features.div_ceil(2 * BATCH)
}

/// The rule that has `n_batches` batches of points.
pub fn gauss_legendre(n_batches: usize, ctx: Context) -> Result<Vec<Batch>> {
    let degree = n_batches * BATCH;
    let mut rule = memory::filled(Batch::default(), n_batches)?;
    for (index, batch) in rule.iter_mut().enumerate() {
        ctx.check_interrupt()?;
        for q in 0..BATCH {
            let root = legendre_root(degree, index * BATCH + q);
            let (_, derivative) = legendre(degree, root);
            batch.points[q] = (1.0 - root) / 2.0;
            batch.complements[q] = (1.0 + root) / 2.0;
            batch.weights[q] = 1.0 / ((1.0 - root) * (1.0 + root) * derivative * derivative);
        }
    }
    Ok(rule)
}

/// Root number `index` of the Legendre polynomial of this `degree`, counting from the largest.
fn legendre_root(degree: usize, index: usize) -> f64 {
    let mut root = (PI * (index as f64 + 0.75) / (degree as f64 + 0.5)).cos();
    for _ in 0..NEWTON_STEPS {
        let (value, derivative) = legendre(degree, root);
        root -= value / derivative;
    }
    root
}

/// The Legendre polynomial of this `degree` and its derivative at `x`, by Bonnet's recurrence.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let mut previous = 1.0;
    let mut value = x;
    for n in (1..degree).map(|n| n as f64) {
        let next = ((2.0 * n + 1.0) * x * value - n * previous) / (n + 1.0);
        previous = value;
        value = next;
    }
    (value, degree as f64 * (previous - x * value) / ((1.0 - x) * (1.0 + x)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_integrates_every_power_that_its_paths_need() -> Result<()> {
        for n_features in [1, 8, 9, 200] {
            let rule = gauss_legendre(n_batches(n_features), Context::default())?;
            for power in 0..n_features as i32 {
                let term = |batch: &Batch, q: usize| batch.weights[q] * batch.points[q].powi(power);
                let terms = rule.iter().flat_map(|batch| (0..BATCH).map(move |q| term(batch, q)));
                let ratio = terms.sum::<f64>() * f64::from(power + 1);
                assert!((ratio - 1.0).abs() < 1e-12, "{n_features} {power} {ratio}");
            }
        }
        Ok(())
    }
}
