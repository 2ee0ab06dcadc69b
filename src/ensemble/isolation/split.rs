//! Draws the split of a node, given its values of one feature.
//!
//! - A number is cut uniformly between the node's least and greatest. Missing values go to a random
//!   side, or to the larger side if the node has none: a gap alone does not make an outlier.
//! - Categories are dealt to the two sides at random, with a missing value as one more. Those that
//!   the node lacks are rare, so they go to the smaller side, unless it has missing values to follow.

use crate::rng::Rng;
use crate::tree::grow::snap_to_f32_boundary;
use crate::tree::model::{Missing, Split};
use crate::{Result, memory};

/// The most that a threshold moves so that a tree can be exported, as a fraction of its feature's
/// range in the subsample. It is a heuristic, far below the noise of the draws.
const MAX_SNAP: f64 = 1.0 / 4096.0;

/// The least and the greatest of the values that are not NaN. The first is larger if there is none.
pub(super) fn range_of(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
        (if value < low { value } else { low }, if value > high { value } else { high })
    })
}

/// A split of numbers, or `None` if they are all the same. `subsample_width` gives the width of the
/// feature's range in the whole subsample, and is seldom called.
pub(super) fn draw_threshold(
    feature: usize,
    values: &[f64],
    subsample_width: impl FnOnce() -> f64,
    rng: &mut Rng,
) -> Option<Split<'static>> {
    let (low, high) = range_of(values.iter().copied());
    let has_missing = values.iter().any(|value| value.is_nan());
    if low >= high {
        let threshold = f64::INFINITY;
        let by_missingness = Split::Threshold { feature, threshold, missing: Missing::Second };
        return (low == high && has_missing).then_some(by_missingness);
    }

    // The width is halved so that it cannot overflow, and rounding must not empty the second side.
    let half_step = rng.uniform() * (0.5 * high - 0.5 * low);
    let drawn = (low + half_step + half_step).min(high.next_down());

    let mut below = low;
    let mut above = high;
    let mut n_first = 0;
    for &value in values {
        below = if value <= drawn && value > below { value } else { below };
        above = if value > drawn && value < above { value } else { above };
        n_first += usize::from(value <= drawn);
    }

    // Unlike in a supervised tree, the position within the gap is part of the answer.
    let snapped = snap_to_f32_boundary(drawn, below, above);
    let min_width = (snapped - drawn).abs() / MAX_SNAP;
    let is_negligible = min_width <= high - low || min_width <= subsample_width();
    let threshold = if is_negligible { snapped } else { drawn };

    let goes_first = if has_missing { rng.below(2) == 0 } else { 2 * n_first > values.len() };
    let missing = if goes_first { Missing::First } else { Missing::Second };
    Some(Split::Threshold { feature, threshold, missing })
}

/// The categories that go to the first side, in increasing order, or `None` if the codes are all
/// the same. All others, and missing values, go to the second side.
pub(super) fn draw_subset(codes: &[f64], rng: &mut Rng) -> Result<Option<Vec<u32>>> {
    let category = |&code: &f64| if code.is_nan() { Split::MISSING } else { code as u32 };
    let mut categories = memory::collect(codes.iter().map(category))?;
    categories.sort_unstable();
    let groups = memory::collect(categories.chunk_by(|a, b| a == b))?;
    if groups.len() < 2 {
        return Ok(None);
    }

    let mut sides = memory::filled(false, groups.len())?;
    while sides.iter().all(|&side| side == sides[0]) {
        sides.fill_with(|| rng.below(2) == 0);
    }
    let on = |wanted: bool| {
        groups.iter().zip(&sides).filter(move |&(_, &side)| side == wanted).map(|(group, _)| group)
    };

    let first_side = if categories.last() == Some(&Split::MISSING) {
        !sides[groups.len() - 1]
    } else {
        2 * on(true).map(|group| group.len()).sum::<usize>() > codes.len()
    };
    memory::collect(on(first_side).map(|group| group[0])).map(Some)
}
