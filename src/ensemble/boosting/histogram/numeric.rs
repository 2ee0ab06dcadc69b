//! The best threshold of the numeric features of a block, all eight searched at once.
//!
//! A running sum over the bins gives the first child of each threshold. If the node has missing
//! values, a second scan tries them in the first child too.

use fearless_simd::{f64x8, i64x8};

use super::binning::MISSING_BIN;
use super::fixed_point::{LaneSums, Sums};
use super::gain::{NO_SPLIT, Scorer};
use super::layout::{BinRow, Block, LANES};
use super::node::{FirstBins, SplitCandidate, beats};
use crate::simd::{Select, Simd, SimdBase};

/// The best split among the `allowed` lanes of the block numbered `index`. `monotonic` has each
/// column's constraint, or is empty.
#[inline(always)]
pub(super) fn best_split<S: Simd>(
    simd: S,
    scorer: &Scorer,
    (index, block): (usize, &Block),
    histogram: &[BinRow],
    allowed: [bool; LANES],
    monotonic: &[i8],
) -> Option<SplitCandidate> {
    let mut directions = [0.0; LANES];
    for (direction, feature) in directions.iter_mut().zip(&block.features) {
        *direction = monotonic.get(feature.column).map_or(0.0, |&sign| sign.into());
    }
    let directions = f64x8::load_array(simd, directions);
    let missing_sums = &histogram[MISSING_BIN].0;
    let has_missing = missing_sums.iter().any(|sums| sums.hessian_and_count != 0);

    let mut best = None;
    for &missing in if has_missing { &[false, true][..] } else { &[false] } {
        let (scores, last_bins) = match (scorer.objective.is_monotonic, missing) {
            (false, false) => scan::<S, false, false>(simd, scorer, histogram, directions),
            (false, true) => scan::<S, false, true>(simd, scorer, histogram, directions),
            (true, false) => scan::<S, true, false>(simd, scorer, histogram, directions),
            (true, true) => scan::<S, true, true>(simd, scorer, histogram, directions),
        };
        for (lane, feature) in block.features.iter().enumerate() {
            if let Some(gain) = scorer.gain(scores[lane]).filter(|_| allowed[lane])
                && beats(gain, feature.column, &best)
            {
                let first_bins = FirstBins::UpTo { last: last_bins[lane] as usize, missing };
                let first = Sums::default();
                let column = feature.column;
                best = Some(SplitCandidate { gain, column, block: index, lane, first_bins, first });
            }
        }
    }

    let mut best = best?;
    if let FirstBins::UpTo { last, missing } = best.first_bins {
        let bins = &histogram[usize::from(!missing)..=last];
        best.first = bins.iter().fold(Sums::default(), |sums, row| sums + row.0[best.lane % LANES]);
    }
    Some(best)
}

/// For each lane, the best score and the last bin of its first child.
///
/// Empty bins leave several thresholds with one score. As in scikit-learn, the lowest is taken if
/// missing values go to the second child, and the highest if they go to the first.
#[inline(always)]
fn scan<S: Simd, const MONOTONIC: bool, const MISSING_FIRST: bool>(
    simd: S,
    scorer: &Scorer,
    histogram: &[BinRow],
    directions: f64x8<S>,
) -> ([f64; LANES], [i64; LANES]) {
    let start = if MISSING_FIRST { histogram[MISSING_BIN] } else { BinRow::default() };
    let mut first = LaneSums::load(simd, &start.0);
    let mut best_scores = f64x8::splat(simd, NO_SPLIT);
    let mut best_bins = i64x8::splat(simd, 0);
    let mut bin = i64x8::splat(simd, 0);

    for row in &histogram[MISSING_BIN + 1..] {
        bin += 1;
        first.add(LaneSums::load(simd, &row.0));
        let scores = scorer.scores::<S, MONOTONIC>(simd, first, directions);
        let is_better =
            if MISSING_FIRST { scores.simd_ge(best_scores) } else { scores.simd_gt(best_scores) };
        best_bins = is_better.select(bin, best_bins);
        best_scores = best_scores.max(scores);
    }
    (best_scores.to_array(), best_bins.to_array())
}
