//! The assignment step, and the choice between its two methods.
//!
//! Both use the triangle inequality to skip rows whose nearest centre cannot have changed.
//! Hamerly's method keeps one bound for a row, and searches all centres when that fails. Elkan's
//! keeps many, and measures only some centres. They give the same labels.

pub(super) mod assigner;
mod elkan;
mod elkan_bounds;
mod hamerly;

use self::assigner::Assigner;
use self::elkan::Elkan;
use self::hamerly::Hamerly;
use super::params::{Init, Params};
use super::problem::Problem;
use super::search::quantized::QuantizedRows;
use crate::{Context, MatrixView, Metric, Result};

/// The quantised rows and Elkan's bounds may each take half the size of the data, within these
/// limits in bytes.
const MIN_MEMORY_BUDGET: usize = 32 << 20;
const MAX_MEMORY_BUDGET: usize = 256 << 20;

/// With fewer features, the `f32` filter takes differences, and quantised rows would be mostly
/// padding.
const MIN_FEATURES_TO_QUANTIZE: usize = 7;

/// Up to this many values in the centres, searching all of them in 16 bits is as fast as Elkan's
/// method on images, and faster on Gaussian clusters.
const MAX_CENTER_VALUES_FOR_FULL_SEARCH: usize = 32 << 10;

/// How a fit assigns its rows, and what all its runs share for that.
pub(super) struct Strategy {
    quantized: Option<QuantizedRows>,
    /// The number of centres that share a bound in Elkan's method, or `None` for Hamerly's.
    elkan_group_size: Option<usize>,
}

impl Strategy {
    /// `mean` is that of the rows.
    pub fn choose(problem: Problem, params: &Params, mean: Vec<f64>, ctx: Context) -> Result<Self> {
        let x = problem.x;
        let d = x.n_cols();
        let k = params.n_clusters;
        let value_bytes = if x.is_f32() { size_of::<f32>() } else { size_of::<f64>() };
        let budget = (x.n_rows() * d * value_bytes / 2).clamp(MIN_MEMORY_BUDGET, MAX_MEMORY_BUDGET);

        let can_quantize = problem.metric == Metric::Euclidean
            && !x.is_sparse()
            && d >= MIN_FEATURES_TO_QUANTIZE
            && QuantizedRows::bytes(x) <= budget;
        let prefers_full_search = can_quantize && k * d <= MAX_CENTER_VALUES_FOR_FULL_SEARCH;
        let elkan_group_size =
            if prefers_full_search { None } else { Elkan::group_size(problem, k, budget) };

        // Hamerly's method and k-means++ read the quantised rows, and Elkan's method does not.
        let has_reader =
            elkan_group_size.is_none() || matches!(params.init, Init::KMeansPlusPlus(_));
        let quantized =
            (can_quantize && has_reader).then(|| QuantizedRows::new(x, mean, ctx)).transpose()?;
        Ok(Self { quantized, elkan_group_size })
    }

    /// The quantised copy of the rows, if there is one.
    pub fn quantized(&self) -> Option<&QuantizedRows> {
        self.quantized.as_ref()
    }

    /// An assigner for one run.
    pub fn assigner<'a>(
        &'a self,
        problem: Problem<'a>,
        initial_centers: MatrixView<f64>,
    ) -> Result<Box<dyn Assigner + 'a>> {
        Ok(match self.elkan_group_size {
            Some(group_size) => Box::new(Elkan::new(problem.x, initial_centers, group_size)?),
            None => Box::new(Hamerly::new(problem, self.quantized(), initial_centers.n_rows())?),
        })
    }
}
