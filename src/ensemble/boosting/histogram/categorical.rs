//! The best subset of the categories of one feature.
//!
//! Sorted by G / H, the best subset is a run from one end (Fisher, 1958). As in LightGBM and
//! scikit-learn, the ratio is smoothed, and a category with little support in the node is not
//! sorted and goes to the second child. The missing bin is one more category.

use std::ops::Range;

use fearless_simd::f64x8;

use super::binning::Bins;
use super::fixed_point::{LaneSums, Scales, Sums};
use super::gain::{NO_SPLIT, Objective, Scorer};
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
        let Objective { scales, evidence, .. } = scorer.objective;
        // The root tests even a feature that it did not draw, for the nodes below it.
        let evidence = evidence.as_ref().filter(|_| has_many);
        let finding = evidence.map(|evidence| evidence.on(feature, *scales, sums_of));
        if !allowed[lane] {
            continue;
        }

        let column = feature.column;
        let is_populated = |&bin: &usize| scales.count(sums_of(bin)) >= MIN_ROWS_AMONG_MANY;
        for is_outstanding in [false, true] {
            let sorted = &mut scratch.sorted;
            let all_bins = 0..feature.bins.len();
            match (finding, is_outstanding) {
                (None, false) => {
                    let mean =
                        scales.scaled_hessian(scorer.sums) / scales.count(scorer.sums) as f64;
                    let has_support =
                        |&bin: &usize| scales.scaled_hessian(sums_of(bin)) >= MIN_SUPPORT * mean;
                    sort_categories(*scales, all_bins.filter(has_support), sums_of, sorted);
                }
                (Some(finding), false) if finding.is_significant => {
                    sort_categories(*scales, all_bins.filter(is_populated), sums_of, sorted);
                }
                (Some(finding), true) => {
                    let bins = finding.outstanding.iter().copied().filter(is_populated);
                    sort_categories(*scales, bins, sums_of, sorted);
                }
                _ => continue,
            }

            let Some(run) = best_run(simd, scorer, sums_of, is_outstanding, scratch) else {
                continue;
            };
            let charged = evidence.filter(|_| !is_outstanding);
            let gain = run.gain - charged.map_or(0.0, |own| own.charge(scratch.sorted.len()));
            if gain > 0.0 && beats(gain, column, &best) {
                let bins = scratch.sorted[run.positions].iter().map(|&(_, bin)| bin);
                let first_bins = FirstBins::Listed(memory::or_unwind(memory::collect(bins)));
                let first = run.sums;
                best = Some(SplitCandidate { gain, column, block: index, lane, first_bins, first });
            }
        }
    }
    best
}

/// Lists `bins` by their smoothed G / H.
#[inline(always)]
fn sort_categories(
    scales: Scales,
    bins: impl Iterator<Item = usize>,
    sums_of: impl Fn(usize) -> Sums,
    sorted: &mut Vec<(f64, u32)>,
) {
    let smoothing = (SMOOTHING * scales.hessian).min(f64::MAX.sqrt());
    let ratio = |sums: Sums| sums.gradient as f64 / (scales.scaled_hessian(sums) + smoothing);
    sorted.clear();
    memory::or_unwind(memory::extend(sorted, bins.map(|bin| (ratio(sums_of(bin)), bin as u32))));
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
}

/// Some consecutive categories of the sorted ones, as a first child.
struct Run {
    positions: Range<usize>,
    sums: Sums,
    gain: f64,
}

/// The best run from either end of the sorted categories. Runs stop at the middle, since a longer
/// one is nearly the complement of a shorter; but not if the sorted ones are only `a_few` of all.
#[inline(always)]
fn best_run<S: Simd>(
    simd: S,
    scorer: &Scorer,
    sums_of: impl Fn(usize) -> Sums,
    a_few: bool,
    CategoryScratch { sorted, candidates }: &mut CategoryScratch,
) -> Option<Run> {
    let len = sorted.len();
    if len < if a_few { 1 } else { 2 } {
        return None;
    }
    let n_low = if a_few { len } else { len.div_ceil(2) };
    let running = |total: &mut Sums, &(_, bin): &(f64, u32)| {
        *total += sums_of(bin as usize);
        Some(*total)
    };
    candidates.clear();
    memory::or_unwind(memory::reserve(candidates, 2 * n_low + LANES));
    candidates.extend(sorted[..n_low].iter().scan(Sums::default(), running));
    candidates.extend(sorted.iter().rev().take(n_low - 1).scan(Sums::default(), running));

    let (score, position) = best_candidate(simd, scorer, candidates);
    let positions = match position.checked_sub(n_low) {
        None => 0..position + 1,
        Some(from_top) => len - 1 - from_top..len,
    };
    Some(Run { positions, sums: candidates[position], gain: scorer.gain(score)? })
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
