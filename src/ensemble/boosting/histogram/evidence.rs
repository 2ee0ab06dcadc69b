//! Keeps a feature of very many categories from fitting noise.
//!
//! Among thousands of categories, some subset always seems to part the gradients well. So each tree
//! first tests the feature on all its rows. If the categories' sums of gradients vary more than
//! noise would make them, any subset may be split off, and is charged the gain that noise would
//! have. A category that stands out by itself may be split off in any case.

use std::sync::OnceLock;

use super::fixed_point::{Scales, Sums};
use super::layout::Feature;
use crate::{Result, memory};

/// How many standard deviations the variation among categories must exceed that of noise by. The
/// test is repeated for each tree, so it is strict.
const CRITICAL_Z: f64 = 4.0;

/// The margin of a split's charge over the mean gain of noise, in standard deviations of that gain.
const CHARGE_MARGIN: f64 = 3.0;

/// The largest z² of m standard normals is about 2 ln m. A category stands out if its own is this
/// much more, which normal noise reaches in under one tree in 10,000.
const OUTSTANDING_MARGIN: f64 = 20.0;

/// A category needs this many rows to stand out, so that its sum is roughly normal.
const MIN_OUTSTANDING_ROWS: usize = 30;

/// What one tree knows of the features of many categories.
#[derive(Debug)]
pub(super) struct Evidence {
    /// The variance of a sum of gradients for each unit of its H, if the gradients are noise.
    dispersion: f64,
    /// For each column.
    findings: Vec<OnceLock<Finding>>,
}

/// What the root's histogram shows of one feature. The missing bin counts as a category.
#[derive(Debug)]
pub(super) struct Finding {
    /// Whether the categories together vary more than noise would.
    pub is_significant: bool,
    /// The bins that differ from the rest beyond doubt.
    pub outstanding: Vec<usize>,
}

impl Evidence {
    pub fn new(dispersion: f64, n_columns: usize) -> Result<Self> {
        let findings = memory::collect((0..n_columns).map(|_| OnceLock::new()))?;
        Ok(Self { dispersion, findings })
    }

    /// The finding on `feature`, whose bins have the sums `sums_of`. The first call makes it, and
    /// must be for the root.
    pub fn on(
        &self,
        feature: &Feature,
        scales: Scales,
        sums_of: impl Fn(usize) -> Sums,
    ) -> &Finding {
        self.findings[feature.column].get_or_init(|| self.test(feature.bins.len(), scales, sums_of))
    }

    /// A score test of one-way analysis of variance. Each category's squared deviation is divided
    /// by its H plus the mean H, so that a category of tiny Hessians cannot decide it alone.
    fn test(&self, n_bins: usize, scales: Scales, sums_of: impl Fn(usize) -> Sums) -> Finding {
        let bins = (0..n_bins).filter(|&bin| scales.count(sums_of(bin)) > 0);
        let n_categories = bins.clone().count() as f64;
        let total = bins.clone().fold(Sums::default(), |total, bin| total + sums_of(bin));
        let total_hessian = scales.scaled_hessian(total);
        let mean_ratio = total.gradient as f64 / total_hessian;
        let mean_hessian = total_hessian / n_categories;
        let critical = self.dispersion * (2.0 * n_categories.ln() + OUTSTANDING_MARGIN);

        let mut excess = 0.0;
        let mut variance = 0.0;
        let mut outstanding = Vec::new();
        for bin in bins {
            let sums = sums_of(bin);
            let hessian = scales.scaled_hessian(sums);
            let deviation = sums.gradient as f64 - mean_ratio * hessian;
            let statistic = deviation * deviation / (hessian + mean_hessian);
            let expected = self.dispersion * hessian / (hessian + mean_hessian);
            excess += statistic - expected;
            variance += 2.0 * expected * expected;
            if statistic > critical && scales.count(sums) >= MIN_OUTSTANDING_ROWS {
                memory::or_unwind(memory::push(&mut outstanding, bin));
            }
        }
        Finding { is_significant: excess > CRITICAL_Z * variance.sqrt(), outstanding }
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
