//! What a pass over a design matrix does with one batch of rows: it scores them, and then sums them
//! while they are still in cache.

use crate::data::RowSelection;

/// What one prefetch brings in.
pub(super) const CACHE_LINE_BYTES: usize = 64;

/// The products A W and Aᵀ F for a batch of rows of A. A kernel is made for a fixed number of
/// outputs, and for fixed weights W if there are any.
pub(super) trait Kernel: Sync {
    /// One thread's buffers, which also carry a batch from the first product to the second.
    type Scratch: Default;

    /// The number of rows that are still in cache for the second product.
    fn batch_size(&self) -> usize;

    /// Starts a batch, and sets `scores` to A W for its `rows`. Without weights, `scores` is left
    /// as it is.
    fn score(&self, scratch: &mut Self::Scratch, rows: &RowSelection, scores: &mut [f64]);

    /// Adds Aᵀ `multipliers` to `sums`, for the `rows` last given to [`score`](Self::score).
    fn accumulate(
        &self,
        scratch: &mut Self::Scratch,
        rows: &RowSelection,
        multipliers: &[f64],
        sums: &mut [f64],
    );
}

/// `sums += multiplier * values`, inlined into a kernel.
#[inline(always)]
pub(super) fn axpy(sums: &mut [f64], multiplier: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += multiplier * value;
    }
}
