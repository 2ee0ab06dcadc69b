//! Chooses the fastest split search for each feature of a CART node.
//!
//! The [parent module](super) says why each search serves the nodes that it does.

use super::ranks::Ranks;
use super::search::{NodeView, SimdSortedSearch};
use crate::simd::sort::LANES;
use crate::tree::{Criterion, Method, Params};
use crate::{Data, Result};

/// The most features that are planned together. Several vectors' worth leaves few lanes empty once
/// they have been grouped by strategy. It is a heuristic.
pub(super) const MAX_BATCH: usize = 4 * LANES;

/// In a node of at most this many samples, sorting costs next to nothing, and one of the first few
/// features is likely to leave no impurity.
pub(super) const MAX_TINY_SAMPLES: usize = 8;

/// With fewer rows than this, any rank fits in 32 bits beside a position in a tiny node.
const MAX_ROWS_FOR_TINY_SORT: usize = 1 << (u32::BITS - MAX_TINY_SAMPLES.ilog2());

/// A node that ranks one of its own values takes about as long as the ranking of whole columns does
/// for this many. It is a heuristic.
const RANKED_VALUES_PER_SEARCHED_VALUE: usize = 2;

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

/// Whether random thresholds are drawn from the values of dense data, with no need for ranks.
fn reads_values(params: &Params) -> bool {
    params.method == Method::Random && allows_lanes(params)
}

/// Whether the columns of dense numbers are to be ranked, for growing `n_trees` on `x`.
pub(super) fn needs_ranks(params: &Params, x: Data, n_trees: usize) -> bool {
    if params.method != Method::Best {
        return !reads_values(params);
    }
    let max_leaves = x.n_rows() / params.min_samples_leaf.max(1);
    let depth = params.max_depth.min(max_leaves.max(2).ilog2() as usize);
    let n_searched = params.max_features.saturating_mul(depth).saturating_mul(n_trees);
    n_searched >= x.n_cols() / RANKED_VALUES_PER_SEARCHED_VALUE
}

/// Whether the settings allow large nodes to be searched by [bins](super::binned).
pub(super) fn allows_bins(params: &Params) -> bool {
    params.method == Method::Best
        && params.criterion == Criterion::SquaredError
        && params.monotonic.is_empty()
}

/// Whether the settings allow features of two values to be scored from a tally.
pub(super) fn allows_tally(params: &Params) -> bool {
    params.method == Method::Best && allows_lanes(params)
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

    if reads_values(params) && !ranks.x.is_sparse() {
        return numeric.chunks(LANES).try_for_each(|group| each(Strategy::Random, group));
    }
    if !(ranks.is_ranked() && ranks.is_dense_and_complete && allows_lanes(params)) {
        return numeric.chunks(1).try_for_each(|feature| each(Strategy::Scalar, feature));
    }
    let can_sort_lanes = SimdSortedSearch::supports(node.stats, node.samples.len());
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
