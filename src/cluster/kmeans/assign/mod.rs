//! The assignment step, and the choice between its two methods.
//!
//! Both use the triangle inequality to skip rows whose nearest centre cannot have changed.
//! Hamerly's method keeps one bound for a row, and searches all centres when that fails. Elkan's
//! keeps many, and measures only some centres. They give the same labels.

pub(super) mod assigner;
mod elkan;
mod elkan_bounds;
pub(super) mod hamerly;
mod quantized_centers;

use self::assigner::Assigner;
use self::elkan::Elkan;
use self::elkan_bounds::Drift;
use self::hamerly::Hamerly;
use super::problem::Problem;
use super::search::quantized::{FEATURE_LIMIT, QuantizedRows, Quantizer};
use crate::{Context, Data, Metric, Result};

/// The quantised rows and Elkan's bounds may together take two thirds of the size of the data,
/// within these limits in bytes.
const MIN_MEMORY_BUDGET: usize = 64 << 20;
const MAX_MEMORY_BUDGET: usize = 1 << 30;

/// With fewer features, the `f32` filter takes differences, and quantised rows would be mostly
/// padding.
const MIN_FEATURES_TO_QUANTIZE: usize = 7;

/// With more features, quantising errs by about a hundredth of a distance. That settles too few
/// rows to pay for a copy of them.
const MAX_FEATURES_TO_COPY: usize = 1 << 14;

/// With fewer features, a whole tiled search costs about as much as a few single distances.
const MIN_FEATURES_FOR_ELKAN: usize = 48;

/// Up to this many values in the centres, searching all of them in 16 bits is as fast as Elkan's
/// method on images, and faster on Gaussian clusters. That holds up to this many features, where
/// a panel of rows fills the first-level cache.
const MAX_CENTER_VALUES_FOR_FULL_SEARCH: usize = 32 << 10;
const MAX_FEATURES_FOR_FULL_SEARCH: usize = 512;

/// With fewer groups than this, the bounds are no better than Hamerly's.
const MIN_GROUPS: usize = 8;

/// The most groups for each feature, so that reading a row's bounds costs about as much as reading
/// the row, at worst.
const MAX_GROUPS_PER_FEATURE: usize = 2;

/// How a fit assigns its rows, and what all its runs share for that.
pub(super) struct Strategy {
    quantizer: Option<Quantizer>,
    /// Whether a quantised copy of the rows is within the budget by itself.
    can_copy: bool,
    /// That copy, if there is room for it beside the bounds.
    quantized: Option<QuantizedRows>,
    /// The number of groups in Elkan's method, or `None` for Hamerly's.
    elkan_groups: Option<usize>,
}

impl Strategy {
    pub fn choose(problem: Problem, k: usize, ctx: Context) -> Result<Self> {
        let x = problem.x;
        let n = x.n_rows();
        let d = x.n_cols();
        let is_wide_with_few_centers = d > MAX_FEATURES_TO_COPY && k <= MIN_GROUPS;
        let can_quantize = problem.metric == Metric::Euclidean
            && !x.is_sparse()
            && (MIN_FEATURES_TO_QUANTIZE..FEATURE_LIMIT).contains(&d)
            && !is_wide_with_few_centers;
        if !can_quantize {
            return Ok(Self {
                quantizer: None,
                can_copy: false,
                quantized: None,
                elkan_groups: None,
            });
        }

        let quantizer = Quantizer::new(x)?;
        let value_bytes = if x.is_f32() { size_of::<f32>() } else { size_of::<f64>() };
        let budget = (n * d * value_bytes / 3 * 2).clamp(MIN_MEMORY_BUDGET, MAX_MEMORY_BUDGET);
        let row_budget = budget / n;
        let copy_bytes = size_of::<f32>() * quantizer.width();
        let can_copy = d <= MAX_FEATURES_TO_COPY && copy_bytes <= row_budget;

        let prefers_full_search = can_copy
            && k * d <= MAX_CENTER_VALUES_FOR_FULL_SEARCH
            && d <= MAX_FEATURES_FOR_FULL_SEARCH;
        let elkan_groups = elkan_groups(d, k, row_budget).filter(|_| !prefers_full_search);

        // The bounds come first: twice as many groups save more than the copy does.
        let bound_bytes = size_of::<u16>() * elkan_groups.map_or(0, Drift::padded_len);
        let keeps_copy = can_copy && copy_bytes + bound_bytes <= row_budget;
        let quantized = keeps_copy.then(|| QuantizedRows::new(x, &quantizer, ctx)).transpose()?;
        Ok(Self { quantizer: Some(quantizer), can_copy, quantized, elkan_groups })
    }

    /// Calls `seed` with a quantised copy of the rows `x`, if there is room for one. Seeding comes
    /// before the bounds exist, so it may get a copy that the run cannot keep.
    pub fn with_quantized<R>(
        &self,
        x: Data,
        ctx: Context,
        seed: impl FnOnce(Option<&QuantizedRows>) -> Result<R>,
    ) -> Result<R> {
        match (&self.quantized, &self.quantizer) {
            (None, Some(quantizer)) if self.can_copy => {
                seed(Some(&QuantizedRows::new(x, quantizer, ctx)?))
            }
            (quantized, _) => seed(quantized.as_ref()),
        }
    }

    /// An assigner for one run with `k` centres.
    pub fn assigner<'a>(
        &'a self,
        problem: Problem<'a>,
        k: usize,
    ) -> Result<Box<dyn Assigner + 'a>> {
        let quantized = self.quantized.as_ref();
        Ok(match self.quantizer.as_ref().zip(self.elkan_groups) {
            Some((quantizer, n_groups)) => {
                Box::new(Elkan::new(problem.x, quantizer, quantized, k, n_groups)?)
            }
            None => Box::new(Hamerly::new(problem, quantized, k)?),
        })
    }
}

/// The number of groups for `k` centres of `d` features, if Elkan's method suits them and a row's
/// bounds fit in `row_budget` bytes.
fn elkan_groups(d: usize, k: usize, row_budget: usize) -> Option<usize> {
    let step = Drift::padded_len(1);
    let affordable = row_budget / size_of::<u16>() / step * step;
    let max_groups = k.min(affordable).min(Drift::padded_len(MAX_GROUPS_PER_FEATURE * d));
    let is_suitable = d >= MIN_FEATURES_FOR_ELKAN && max_groups >= k.min(MIN_GROUPS);
    // As few groups as keep the largest as small.
    is_suitable.then(|| k.div_ceil(k.div_ceil(max_groups)))
}
