//! Chooses the fastest split search for each feature of a CART node.
//!
//! The [parent module](super) says why each search serves the nodes that it does.

use super::ranks::Ranks;
use super::search::{NodeView, SimdSortedSearch};
use crate::Result;
use crate::simd::sort::LANES;
use crate::tree::{Criterion, Method, Params};

/// The most features that are planned together. Several vectors' worth leaves few lanes empty once
/// they have been grouped by strategy. It is a heuristic.
pub(super) const MAX_BATCH: usize = 4 * LANES;

/// In a node of at most this many samples, sorting costs next to nothing, and one of the first few
/// features is likely to leave no impurity.
pub(super) const MAX_TINY_SAMPLES: usize = 8;

/// With fewer rows than this, any rank fits in 32 bits beside a position in a tiny node.
const MAX_ROWS_FOR_TINY_SORT: usize = 1 << (u32::BITS - MAX_TINY_SAMPLES.ilog2());

/// How some features are searched.
#[derive(Clone, Copy)]
pub(super) enum Strategy {
    /// One numeric feature, by a histogram or by sorting.
    Scalar,
    /// One categorical feature.
    Categorical,
    /// Up to eight features, by sorting.
    SimdSorted,
    /// Up to eight features of two values.
    TwoValued,
    /// Up to eight features, at random thresholds.
    Random,
}

/// Whether the settings allow several features to be searched in the lanes of a vector.
fn allows_lanes(params: &Params) -> bool {
    params.monotonic.is_empty() && params.criterion != Criterion::AbsoluteError
}

/// Whether dense numeric features have to be ranked. Random thresholds read the values themselves.
pub(super) fn needs_ranks(params: &Params) -> bool {
    params.method != Method::Random || !allows_lanes(params)
}

/// Whether the settings allow large nodes to be searched by [bins](super::binned).
pub(super) fn allows_bins(params: &Params) -> bool {
    params.method == Method::Best
        && params.criterion == Criterion::SquaredError
        && params.monotonic.is_empty()
}

/// Divides a `batch` of up to [`MAX_BATCH`] features into groups, and calls `each` with every group
/// and its strategy.
#[inline(always)]
pub(super) fn plan(
    params: &Params,
    ranks: &Ranks,
    node: NodeView,
    batch: &[u32],
    mut each: impl FnMut(Strategy, &[u32]) -> Result<()>,
) -> Result<()> {
    let mut buffer;
    let mut numeric = batch;
    if ranks.has_categories {
        buffer = [0; MAX_BATCH];
        let mut n_numeric = 0;
        for &feature in batch {
            if ranks.columns[feature as usize].is_categorical {
                each(Strategy::Categorical, &[feature])?;
            } else {
                buffer[n_numeric] = feature;
                n_numeric += 1;
            }
        }
        numeric = &buffer[..n_numeric];
    }

    if !needs_ranks(params) && !ranks.x.is_sparse() {
        return numeric.chunks(LANES).try_for_each(|group| each(Strategy::Random, group));
    }
    if !(ranks.is_dense_and_complete && allows_lanes(params)) {
        return numeric.chunks(1).try_for_each(|feature| each(Strategy::Scalar, feature));
    }
    let can_sort_lanes = SimdSortedSearch::supports(node.stats);
    let is_tiny = node.samples.len() <= MAX_TINY_SAMPLES;
    if can_sort_lanes && is_tiny && ranks.x.n_rows() < MAX_ROWS_FOR_TINY_SORT {
        return numeric.chunks(LANES).try_for_each(|group| each(Strategy::SimdSorted, group));
    }

    // The features are divided by indexing, since a branch would be unpredictable.
    let mut lists = [[0; MAX_BATCH]; 2];
    let mut lens = [0; 2];
    for &feature in numeric {
        let list = usize::from(ranks.is_two_valued(feature));
        lists[list][lens[list]] = feature;
        lens[list] += 1;
    }
    let many_valued = &lists[0][..lens[0]];
    let two_valued = &lists[1][..lens[1]];

    two_valued.chunks(LANES).try_for_each(|group| each(Strategy::TwoValued, group))?;
    for group in many_valued.chunks(LANES) {
        if can_sort_lanes && SimdSortedSearch::is_faster(ranks, node, group) {
            each(Strategy::SimdSorted, group)?;
        } else {
            group.chunks(1).try_for_each(|feature| each(Strategy::Scalar, feature))?;
        }
    }
    Ok(())
}
