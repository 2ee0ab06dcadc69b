//! The best subset of the categories of one feature.
//!
//! Sorted by G / H, the best subset is a run from one end (Fisher, 1958). As in LightGBM and
//! scikit-learn, the ratio is smoothed, and a category with little support in the node is not
//! sorted and goes to the second child. The missing bin is one more category.

use fearless_simd::f64x8;

use super::binning::Bins;
use super::fixed_point::{LaneSums, Sums};
use super::gain::{NO_SPLIT, Scorer};
use super::layout::{BinRow, Block, LANES};
use super::node::{FirstBins, SplitCandidate, beats};
use crate::memory;
use crate::simd::{Simd, SimdBase};

/// What is added to H in the ratio that categories are sorted by, in the units of the loss.
const SMOOTHING: f64 = 10.0;

/// A category needs about this many rows in a node to be placed by its own gradients, as in
/// LightGBM and scikit-learn.
const MIN_SUPPORT: f64 = 10.0;

/// The same for a feature of very many categories, which `Evidence` guards in other ways.
const MIN_ROWS_AMONG_MANY: usize = 2;

/// One thread's buffers.
#[derive(Default)]
pub(super) struct CategoryScratch {
    /// The ratio and the bin of each category that has support.
    sorted: Vec<(f64, u32)>,
    /// The first child of each candidate.
    candidates: Vec<Sums>,
}

/// The best split among the `allowed` lanes of the block numbered `index`.
#[inline(always)]
pub(super) fn best_split<S: Simd>(
    simd: S,
    scorer: &Scorer,
    (index, block): (usize, &Block),
    histogram: &[BinRow],
    allowed: [bool; LANES],
    scratch: &mut CategoryScratch,
) -> Option<SplitCandidate> {
    let mut best = None;
    for (lane, feature) in block.features.iter().enumerate() {
        let sums_of = |bin: usize| block.sums(histogram, lane, bin);
        let has_many = matches!(feature.bins, Bins::Categorical { has_many: true, .. });
        let evidence = scorer.objective.evidence.as_ref().filter(|_| has_many);
        let scales = scorer.objective.scales;
        // The root tests even a feature that it did not draw, for the nodes below it.
        if evidence.is_some_and(|own| !own.admits(feature, scales, sums_of)) || !allowed[lane] {
            continue;
        }
        sort_categories(scorer, feature.bins.len(), has_many, sums_of, &mut scratch.sorted);
        let CategoryScratch { sorted, candidates } = scratch;
        if sorted.len() < 2 {
            continue;
        }

        // The candidates are the runs from the low end up to the middle, then those from the high end.
        let n_low = sorted.len().div_ceil(2);
        let running = |total: &mut Sums, &(_, bin): &(f64, u32)| {
            *total += sums_of(bin as usize);
            Some(*total)
        };
        candidates.clear();
        memory::or_unwind(memory::reserve(candidates, sorted.len() + LANES));
        candidates.extend(sorted[..n_low].iter().scan(Sums::default(), running));
        candidates.extend(sorted.iter().rev().take(n_low - 1).scan(Sums::default(), running));

        let (score, position) = best_candidate(simd, scorer, candidates);
        let Some(gain) = scorer.gain(score) else { continue };
        let gain = gain - evidence.map_or(0.0, |own| own.charge(sorted.len()));
        if gain > 0.0 && beats(gain, feature.column, &best) {
            let run = match position.checked_sub(n_low) {
                None => &sorted[..=position],
                Some(from_top) => &sorted[sorted.len() - 1 - from_top..],
            };
            let bins = memory::or_unwind(memory::collect(run.iter().map(|&(_, bin)| bin)));
            let first_bins = FirstBins::Listed(bins);
            let first = candidates[position];
            let column = feature.column;
            best = Some(SplitCandidate { gain, column, block: index, lane, first_bins, first });
        }
    }
    best
}

/// Lists the bins that have support in the node, by their smoothed G / H.
#[inline(always)]
fn sort_categories(
    scorer: &Scorer,
    n_bins: usize,
    has_many: bool,
    sums_of: impl Fn(usize) -> Sums,
    sorted: &mut Vec<(f64, u32)>,
) {
    let scales = scorer.objective.scales;
    let mean_hessian = scales.scaled_hessian(scorer.sums) / scales.count(scorer.sums) as f64;
    let min_hessian = MIN_SUPPORT * mean_hessian;
    let smoothing = (SMOOTHING * scales.hessian).min(f64::MAX.sqrt());

    sorted.clear();
    memory::or_unwind(memory::reserve(sorted, n_bins));
    for bin in 0..n_bins {
        let sums = sums_of(bin);
        let hessian = scales.scaled_hessian(sums);
        let has_support = if has_many {
            scales.count(sums) >= MIN_ROWS_AMONG_MANY
        } else {
            hessian >= min_hessian
        };
        if has_support {
            sorted.push((sums.gradient as f64 / (hessian + smoothing), bin as u32));
        }
    }
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
}

/// The best score among the splits with these first children, and the first position that has it.
#[inline(always)]
fn best_candidate<S: Simd>(simd: S, scorer: &Scorer, candidates: &mut Vec<Sums>) -> (f64, usize) {
    // An empty child is never allowed, so padding cannot win.
    candidates.resize(candidates.len().next_multiple_of(LANES), Sums::default());
    let unconstrained = f64x8::splat(simd, 0.0);

    let mut best = (NO_SPLIT, 0);
    for (index, batch) in candidates.as_chunks::<LANES>().0.iter().enumerate() {
        let first = LaneSums::load(simd, batch);
        let scores = if scorer.objective.is_monotonic {
            scorer.scores::<S, true>(simd, first, unconstrained)
        } else {
            scorer.scores::<S, false>(simd, first, unconstrained)
        };
        for (lane, score) in scores.to_array().into_iter().enumerate() {
            if score > best.0 {
                best = (score, index * LANES + lane);
            }
        }
    }
    best
}
