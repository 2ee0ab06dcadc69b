//! The best cut of a node of few rows, over eight features at once.
//!
//! Most nodes of a full tree are small, and sorting or binning their rows is nearly all overhead.
//! Here the features lie across the lanes of a vector, and each row's key is tried as a cut against
//! every other row's: O(m²), but with no branch. It serves squared error and Gini's impurity of two
//! classes, which is twice the squared error of one's indicator.

use fearless_simd::f64x8;

use super::Sample;
use super::ranks::Ranks;
use super::scan::Cut;
use super::stats::Stats;
use crate::simd::{Select, Simd, SimdBase, vectorized};
use crate::tree::Criterion;

const LANES: usize = 8;

/// Beyond this many rows, bins or a sort were the faster.
const MOST_ROWS: usize = 40;

/// Features that vary in a node, with their keys.
pub(super) struct Panel {
    features: Vec<u32>,
    keys: [[f64; LANES]; MOST_ROWS],
}

impl Default for Panel {
    fn default() -> Self {
        Self { features: Vec::new(), keys: [[0.0; LANES]; MOST_ROWS] }
    }
}

/// Whether this search suits a node, given that its splits have no limits and its data is plain.
pub(super) fn suits(stats: &Stats, samples: &[Sample]) -> bool {
    let is_two_classes = stats.criterion == Criterion::Gini && stats.classes.len() == 2;
    samples.len() <= MOST_ROWS
        && stats.n_outputs == 1
        && (is_two_classes || stats.criterion == Criterion::SquaredError)
}

/// Calls `note` with each of `features` that is constant, and with the best cut of every few others,
/// in order.
pub(super) fn search(
    ranks: &Ranks,
    stats: &Stats,
    samples: &[Sample],
    features: &[u32],
    panel: &mut Panel,
    mut note: impl FnMut(u32, Option<Cut>),
) {
    for (turn, &feature) in features.iter().enumerate() {
        let (lane, keys) = (panel.features.len() % LANES, &mut panel.keys);
        let (mut least, mut greatest) = (u32::MAX, 0);
        ranks.for_each_rank(feature as usize, samples, |place, rank| {
            keys[place % MOST_ROWS][lane] = rank.into();
            (least, greatest) = (least.min(rank), greatest.max(rank));
        });
        if least == greatest {
            note(feature, None);
        } else {
            panel.features.push(feature);
        }
        if panel.features.len() == LANES
            || (turn + 1 == features.len() && !panel.features.is_empty())
        {
            let (lane, cut) = vectorized!(simd => panel.best_cut(simd, stats, samples));
            note(panel.features[lane], Some(cut));
            panel.features.clear();
        }
    }
}

impl Panel {
    #[inline(always)]
    fn best_cut<S: Simd>(&self, simd: S, stats: &Stats, samples: &[Sample]) -> (usize, Cut) {
        let (keys, zero) = (&self.keys[..samples.len()], f64x8::splat(simd, 0.0));
        let (whole, total, margin, classifies) =
            (stats.weight, stats.totals[1], stats.margin(), stats.criterion.classifies());
        let mut terms = [(0.0, 0.0); MOST_ROWS];
        let mut last = zero;
        for ((term, sample), keys) in terms.iter_mut().zip(samples).zip(keys) {
            *term = (
                sample.weight,
                if classifies { sample.weight * f64::from(sample.place) } else { sample.value },
            );
            last = last.max(f64x8::load_array_ref(simd, keys));
        }
        let (mut best, mut best_key) = (f64x8::splat(simd, f64::MIN), zero);
        for key in keys {
            let (key, mut weight, mut sum) = (f64x8::load_array_ref(simd, key), zero, zero);
            for (other, &(own_weight, own_sum)) in keys.iter().zip(&terms) {
                let is_left = f64x8::load_array_ref(simd, other).simd_le(key);
                weight += is_left.select(f64x8::splat(simd, own_weight), zero);
                sum += is_left.select(f64x8::splat(simd, own_sum), zero);
            }
            let (lead, rest) =
                (sum * whole - weight * total, (-weight + whole).max(f64::EPSILON * whole));
            let gain = lead * lead / (weight * rest * if classifies { 0.5 * whole } else { whole });
            let ties_lower = gain.simd_ge(best - margin) & key.simd_lt(best_key);
            let is_better = (gain.simd_gt(best + margin) | ties_lower) & key.simd_lt(last);
            (best, best_key) = (is_better.select(gain, best), is_better.select(key, best_key));
        }
        let (best, best_key) = (best.to_array(), best_key.to_array());
        let lane = (1..self.features.len())
            .fold(0, |leader, lane| if best[lane] > best[leader] + margin { lane } else { leader });
        let below = best_key[lane] as u32;
        let gaps = keys.iter().map(|keys| (keys[lane] as u32).wrapping_sub(below + 1));
        let above = below + 1 + gaps.min().unwrap_or(0);
        (lane, Cut { gain: best[lane], below, above, missing_left: None, middle: 0.0 })
    }
}
