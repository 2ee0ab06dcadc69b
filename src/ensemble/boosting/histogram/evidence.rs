//! Keeps a feature of very many categories from fitting noise.
//!
//! Among thousands of categories, some subset always seems to part the gradients well. Two things
//! guard against that. A tree uses such a feature only if, over all its rows, the categories' sums
//! of gradients vary more than noise would make them. And each split on it is charged the gain
//! that noise would have.

use std::sync::OnceLock;

use super::binning::MISSING_BIN;
use super::fixed_point::{Scales, Sums};
use super::layout::Feature;
use crate::{Result, memory};

/// How many standard deviations the variation among categories must exceed that of noise by. The
/// test is repeated for each tree, so it is strict.
const CRITICAL_Z: f64 = 4.0;

/// The margin of a split's charge over the mean gain of noise, in standard deviations of that gain.
const CHARGE_MARGIN: f64 = 3.0;

/// What one tree knows of the features of many categories.
#[derive(Debug)]
pub(super) struct Evidence {
    /// The variance of a sum of gradients for each unit of its H, if the gradients are noise.
    dispersion: f64,
    /// For each column, whether it passed the test on the root's histogram.
    is_significant: Vec<OnceLock<bool>>,
}

impl Evidence {
    pub fn new(dispersion: f64, n_columns: usize) -> Result<Self> {
        let is_significant = memory::collect((0..n_columns).map(|_| OnceLock::new()))?;
        Ok(Self { dispersion, is_significant })
    }

    /// Whether the tree may split on `feature`, whose bins have the sums `sums_of`. The first call
    /// decides it, and must be for the root.
    pub fn admits(
        &self,
        feature: &Feature,
        scales: Scales,
        sums_of: impl Fn(usize) -> Sums,
    ) -> bool {
        let categories = (MISSING_BIN + 1..feature.bins.len()).map(&sums_of);
        let test =
            || self.varies_beyond_noise(categories.filter(|&own| scales.count(own) > 0), scales);
        *self.is_significant[feature.column].get_or_init(test)
    }

    /// A score test of one-way analysis of variance. Each category's squared deviation is divided
    /// by its H plus the mean H, so that a category of tiny Hessians cannot decide it alone.
    fn varies_beyond_noise(
        &self,
        categories: impl Iterator<Item = Sums> + Clone,
        scales: Scales,
    ) -> bool {
        let total = categories.clone().fold(Sums::default(), |total, sums| total + sums);
        let total_hessian = scales.scaled_hessian(total);
        let mean_ratio = total.gradient as f64 / total_hessian;
        let mean_hessian = total_hessian / categories.clone().count() as f64;

        let mut excess = 0.0;
        let mut variance = 0.0;
        for sums in categories {
            let hessian = scales.scaled_hessian(sums);
            let deviation = sums.gradient as f64 - mean_ratio * hessian;
            let expected = self.dispersion * hessian / (hessian + mean_hessian);
            excess += deviation * deviation / (hessian + mean_hessian) - expected;
            variance += 2.0 * expected * expected;
        }
        excess > CRITICAL_Z * variance.sqrt()
    }

    /// A gain that the best subset of this many categories of pure noise seldom reaches.
    ///
    /// Splitting m standard normal means by sign gains (Σ |z|)² / m. That has a mean of about
    /// 2 m / π, and a standard deviation of about √m.
    pub fn charge(&self, n_categories: usize) -> f64 {
        let count = n_categories as f64;
        self.dispersion * (std::f64::consts::FRAC_2_PI * count + CHARGE_MARGIN * count.sqrt())
    }
}
