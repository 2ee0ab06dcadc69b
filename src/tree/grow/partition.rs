//! From a chosen rule on ranks to the test on values that the tree keeps, and the children's rows.

use fearless_simd::u8x64;

use super::candidate::{SplitCandidate, SplitKind};
use super::node::NodeSample;
use super::ranks::{Keys, Ranks};
use super::subsets::Subset;
use super::threshold::{midpoint, on_rounding_edge};
use crate::data::typed;
use crate::simd::{Simd, SimdBase, SimdMask, set_bits, vectorized};
use crate::tree::model::{Missing, Split};
use crate::{Context, Result, memory};

/// Returns the split, whose categories it writes to `categories`, and adds to `children` the rows
/// of each, nearly in their old order. For a split on ranks, `keys` are those of its feature. If
/// rows are `shared`, one that lacks the value goes to every child in part.
pub(super) fn partition<'c>(
    ranks: &Ranks,
    mut choice: SplitCandidate,
    samples: Vec<NodeSample>,
    keys: &mut Keys,
    shared: bool,
    (children, categories): (&mut Vec<Vec<NodeSample>>, &'c mut Vec<u32>),
    ctx: Context,
) -> Result<Split<'c>> {
    let feature = choice.feature;
    categories.clear();
    if let SplitKind::Threshold { threshold, missing_left } = &mut choice.rule {
        let missing_right = *missing_left == Some(false);
        *threshold =
            compare(ranks, choice.feature, &samples, *threshold, missing_right, &mut keys.keys)?;
    }
    let value = |rank| ranks.value_among(choice.feature, rank, &samples, keys);
    let missing = keys.missing;
    let keys = &keys.keys[..];
    // Missing values that the node never saw go with most rows.
    let side = |is_left: Option<bool>, children: &[Vec<NodeSample>]| {
        let is_left = is_left.unwrap_or(children[0].len() > children[1].len());
        if is_left { Missing::First } else { Missing::Second }
    };
    Ok(match choice.rule {
        SplitKind::Threshold { threshold, missing_left } => {
            children.extend(halve(samples, keys, |key| key == 0)?);
            Split::Threshold { feature, threshold, missing: side(missing_left, children) }
        }
        SplitKind::Cut { cut, threshold } => {
            let threshold = threshold.unwrap_or_else(|| {
                if cut.above == missing {
                    return f64::INFINITY;
                }
                let low = value(cut.below);
                let high = value(cut.above);
                let middle = midpoint(low, high);
                // No other library could read a tree that shares rows.
                if shared { middle } else { on_rounding_edge(middle, low, high) }
            });
            if shared {
                *children = deal(&samples, keys, 2, ctx, |key| {
                    (key != missing).then_some(usize::from(key > cut.below))
                })?;
                return Ok(Split::Threshold { feature, threshold, missing: Missing::Shared });
            }
            let also = if cut.missing_left == Some(true) { missing } else { cut.below };
            children.extend(halve(samples, keys, |key| (key <= cut.below) | (key == also))?);
            Split::Threshold { feature, threshold, missing: side(cut.missing_left, children) }
        }
        SplitKind::Subset(Subset { mut levels, n_left, .. }) => {
            let (left, right) = levels.split_at_mut(n_left);
            left.sort_unstable();
            right.sort_unstable();
            children.extend(if missing < u64::BITS {
                let mask = left.iter().fold(0u64, |mask, level| mask | 1 << level);
                halve(samples, keys, |key| mask >> key & 1 == 1)?
            } else {
                halve(samples, keys, |key| left.binary_search(&key).is_ok())?
            });
            let has_missing = |levels: &[u32]| levels.last() == Some(&missing);
            let missing_left = has_missing(left);
            let side = side((missing_left || has_missing(right)).then_some(missing_left), children);
            // The side of missing values is not listed, so their key never passes for a later category.
            let listed = if side == Missing::First { right } else { left };
            memory::extend(categories, listed.iter().copied())?;
            Split::Subset { feature, categories, missing: side }
        }
        SplitKind::Branches(levels) => {
            *children =
                deal(&samples, keys, levels.len(), ctx, |key| levels.binary_search(&key).ok())?;
            let levels =
                levels.iter().map(|&level| if level == missing { Split::MISSING } else { level });
            memory::extend(categories, levels)?;
            Split::Multiway { feature, categories }
        }
    })
}

/// Lists the side of each row: 1 if it goes right, and else 0. Returns a threshold that gives the same
/// sides as the one `drawn`, at the end of a rounding interval if it can be.
fn compare(
    ranks: &Ranks,
    feature: usize,
    samples: &[NodeSample],
    drawn: f64,
    missing_right: bool,
    sides: &mut Vec<u32>,
) -> Result<f64> {
    sides.clear();
    memory::reserve(sides, samples.len())?;
    let edge = on_rounding_edge(drawn, f64::NEG_INFINITY, f64::INFINITY);
    let mut passes_a_row = false;
    typed!(ranks.x, x => {
        let values = samples.iter().map(|sample| x.row(sample.row as usize).get(feature));
        sides.extend(values.clone().map(|value| {
            passes_a_row |= (value > drawn) != (value > edge);
            u32::from((value > drawn) | (value.is_nan() & missing_right))
        }));
        if !passes_a_row {
            return Ok(edge);
        }
        let low = values.clone().filter(|&value| value <= drawn).fold(f64::MIN, f64::max);
        let high = values.filter(|&value| value > drawn).fold(f64::MAX, f64::min);
        Ok(on_rounding_edge(drawn, low, high))
    })
}

/// By bit masks, which no erratic branch and no computed store address can slow. The larger side stays
/// where it is: it closes up in order, or if its gaps are few, its last rows fill them.
fn halve(
    mut samples: Vec<NodeSample>,
    keys: &[u32],
    goes_left: impl Fn(u32) -> bool,
) -> Result<[Vec<NodeSample>; 2]> {
    vectorized!(simd => {
        let n_left = keys.iter().map(|&key| u32::from(goes_left(key))).sum::<u32>() as usize;
        let left_stays = 2 * n_left > keys.len();
        let n_moved = n_left.min(keys.len() - n_left);
        let leaves = |key: u32| goes_left(key) != left_stays;
        let mut moved = memory::with_capacity(n_moved)?;
        if n_moved < keys.len() / 8  {
            for (word, keys) in keys.chunks(64).enumerate().rev() {
                let last = 64 * word + 63;
                moved.extend(set_bits(mask_of(simd, keys, leaves).reverse_bits()).map(|bit| samples.swap_remove(last - bit)));
            }
            moved.reverse();
        } else {
            let mut end = 0;
            for (first, keys) in (0..).step_by(64).zip(keys.chunks(64)) {
                let mask = mask_of(simd, keys, leaves);
                moved.extend(set_bits(mask).map(|bit| samples[first + bit]));
                for bit in set_bits(!mask & u64::MAX >> (64 - keys.len())) {
                    samples[end] = samples[first + bit];
                    end += 1;
                }
            }
            samples.truncate(end);
        }
        Ok(if left_stays { [samples, moved] } else { [moved, samples] })
    })
}

/// A bit for each of up to 64 `keys` that passes a `test`.
#[inline(always)]
fn mask_of<S: Simd>(simd: S, keys: &[u32], test: impl Fn(u32) -> bool) -> u64 {
    let Some(keys) = keys.first_chunk::<64>() else {
        return keys.iter().rfold(0, |mask, &key| 2 * mask + u64::from(test(key)));
    };
    let mut flags = [0; 64];
    flags.iter_mut().zip(keys).for_each(|(flag, &key)| *flag = test(key).into());
    u8x64::load_array(simd, flags).simd_ne(0).to_bitmask()
}

/// A row with no `child` goes to each in proportion to the weight of the others there.
fn deal(
    samples: &[NodeSample],
    keys: &[u32],
    n_children: usize,
    ctx: Context,
    child: impl Fn(u32) -> Option<usize>,
) -> Result<Vec<Vec<NodeSample>>> {
    let mut children = memory::filled(Vec::new(), n_children)?;
    let mut lacking = Vec::new();
    for (&sample, &key) in samples.iter().zip(keys) {
        memory::push(child(key).map_or(&mut lacking, |child| &mut children[child]), sample)?;
    }
    let weigh = |samples: &Vec<NodeSample>| samples.iter().map(|sample| sample.weight).sum::<f64>();
    let known: f64 = children.iter().map(weigh).sum();
    for child in &mut children {
        if lacking.len() > 256 {
            ctx.check_interrupt()?;
        }
        memory::reserve(child, lacking.len())?;
        let share = weigh(child) / known;
        let parts =
            lacking.iter().map(|sample| NodeSample { weight: share * sample.weight, ..*sample });
        child.extend(parts.filter(|part| part.weight > 0.0));
    }
    Ok(children)
}
