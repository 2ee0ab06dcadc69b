//! Turns the chosen candidate into a split on values, and divides the samples among the children.
//!
//! For m samples, a binary partition costs O(m).

use super::candidate::{KeySplit, SplitCandidate, SplitKind, SubsetSplit};
use super::mask::bit_mask;
use super::ranks::{NodeKeys, Ranks};
use super::sample::NodeSample;
use super::threshold::{midpoint, snap_to_f32_boundary};
use crate::data::typed;
use crate::simd::{Simd, set_bits, vectorized};
use crate::tree::model::{Missing, Split};
use crate::{Context, Float, Result, Rows, memory};

/// If fewer than one sample in this many leaves the larger side, its gaps are filled from its end.
/// It is a heuristic: that moves fewer samples, but disturbs their order.
const SAMPLES_PER_GAP: usize = 8;

/// Sharing more samples than this checks for cancellation at each child. It is a heuristic.
const MAX_UNCHECKED_SHARED: usize = 256;

/// What the partition of a node needs.
pub(super) struct Partition<'a> {
    pub ranks: &'a Ranks<'a>,
    /// All the keys of the split's feature. For a [`SplitKind::Threshold`] it is only a buffer.
    pub keys: &'a mut NodeKeys,
    /// Receives the samples of each child, nearly in their old order.
    pub children: &'a mut Vec<Vec<NodeSample>>,
    /// Whether a sample that lacks the value goes to every child in part, as in ID3 and C4.5.
    pub shares_missing: bool,
    pub ctx: Context<'a>,
}

impl Partition<'_> {
    /// Divides `samples`, and returns the split, whose categories it writes to `categories`.
    pub fn apply<'c>(
        self,
        candidate: SplitCandidate,
        samples: Vec<NodeSample>,
        categories: &'c mut Vec<u32>,
    ) -> Result<Split<'c>> {
        let feature = candidate.feature;
        categories.clear();
        match candidate.kind {
            SplitKind::Threshold { threshold, missing_left } => {
                self.by_value(feature, threshold, missing_left, samples)
            }
            SplitKind::Ranks { split, threshold } => {
                self.by_rank(feature, split, threshold, samples)
            }
            SplitKind::Subset(split) => {
                let missing = self.by_subset(split, samples, categories)?;
                Ok(Split::Subset { feature, categories, missing })
            }
            SplitKind::Multiway(keys) => {
                let child_of = |key| keys.binary_search(&key).ok();
                *self.children =
                    divide_among(&samples, &self.keys.listed, keys.len(), self.ctx, child_of)?;

                let missing = self.keys.missing;
                let category = |&key: &u32| if key == missing { Split::MISSING } else { key };
                memory::extend(categories, keys.iter().map(category))?;
                Ok(Split::Multiway { feature, categories })
            }
        }
    }

    #[inline(always)]
    fn by_value(
        self,
        feature: usize,
        drawn: f64,
        missing_left: Option<bool>,
        samples: Vec<NodeSample>,
    ) -> Result<Split<'static>> {
        let sides = &mut self.keys.listed;
        memory::resize(sides, samples.len(), 0)?;
        let missing_right = missing_left == Some(false);
        let threshold = typed!(self.ranks.x, x => {
            list_sides(x, feature, &samples, drawn, missing_right, sides)
        });

        self.children.extend(bisect(samples, sides, |side| side == 0)?);
        Ok(Split::Threshold { feature, threshold, missing: self.missing_side(missing_left) })
    }

    #[inline(always)]
    fn by_rank(
        self,
        feature: usize,
        split: KeySplit,
        threshold: Option<f64>,
        samples: Vec<NodeSample>,
    ) -> Result<Split<'static>> {
        let KeySplit { last_left, first_right, missing_left, .. } = split;
        let keys = &self.keys.listed[..];
        let missing = self.keys.missing;
        let threshold = threshold.unwrap_or_else(|| {
            if first_right == missing {
                return f64::INFINITY;
            }
            let low = self.ranks.value_among(feature, last_left, &samples, self.keys);
            let high = self.ranks.value_among(feature, first_right, &samples, self.keys);
            let middle = midpoint(low, high);
            // No other library could read a tree that shares samples, so it needs no snapping.
            if self.shares_missing { middle } else { snap_to_f32_boundary(middle, low, high) }
        });

        if self.shares_missing {
            let child_of = |key| (key != missing).then_some(usize::from(key > last_left));
            *self.children = divide_among(&samples, keys, 2, self.ctx, child_of)?;
            return Ok(Split::Threshold { feature, threshold, missing: Missing::Shared });
        }
        let also_left = if missing_left == Some(true) { missing } else { last_left };
        self.children.extend(bisect(samples, keys, |key| (key <= last_left) | (key == also_left))?);
        Ok(Split::Threshold { feature, threshold, missing: self.missing_side(missing_left) })
    }

    /// Returns the side of missing values, and lists the `categories` of the other side.
    #[inline(always)]
    fn by_subset(
        self,
        mut split: SubsetSplit,
        samples: Vec<NodeSample>,
        categories: &mut Vec<u32>,
    ) -> Result<Missing> {
        let keys = &self.keys.listed[..];
        let missing = self.keys.missing;
        let (left, right) = split.categories.split_at_mut(split.n_left);
        left.sort_unstable();
        right.sort_unstable();

        self.children.extend(if missing < u64::BITS {
            let left_bits = left.iter().fold(0u64, |bits, category| bits | 1 << category);
            bisect(samples, keys, |key| left_bits >> key & 1 == 1)?
        } else {
            bisect(samples, keys, |key| left.binary_search(&key).is_ok())?
        });

        // The side of missing values is not listed, so their key never passes for a new category.
        let missing_left = left.last() == Some(&missing);
        let has_missing = missing_left || right.last() == Some(&missing);
        let side = self.missing_side(has_missing.then_some(missing_left));
        let listed = if side == Missing::First { right } else { left };
        memory::extend(categories, listed.iter().copied())?;
        Ok(side)
    }

    /// Where missing values go. If the node had none, they go to the child with more samples.
    #[inline(always)]
    fn missing_side(&self, missing_left: Option<bool>) -> Missing {
        let is_left = missing_left.unwrap_or(self.children[0].len() > self.children[1].len());
        if is_left { Missing::First } else { Missing::Second }
    }
}

/// Lists the side of each sample: 0 for left, and 1 for right. Returns a threshold that gives the
/// same sides as the one `drawn`, and lies on a boundary of `f32` if it can.
fn list_sides<T: Float>(
    x: Rows<T>,
    feature: usize,
    samples: &[NodeSample],
    drawn: f64,
    missing_right: bool,
    sides: &mut [u32],
) -> f64 {
    let snapped = snap_to_f32_boundary(drawn, f64::NEG_INFINITY, f64::INFINITY);
    let Rows::Dense(x) = x else { unreachable!("only dense data is read by value") };
    let column = &x.values()[feature..];
    let values = samples.iter().map(|sample| column[sample.row as usize * x.n_cols()].f64());
    let mut changes_a_side = false;
    for (side, value) in sides.iter_mut().zip(values.clone()) {
        changes_a_side |= (value > drawn) != (value > snapped);
        *side = u32::from((value > drawn) | (value.is_nan() & missing_right));
    }
    if !changes_a_side {
        return snapped;
    }

    let low = values.clone().filter(|&value| value <= drawn).fold(f64::MIN, f64::max);
    let high = values.filter(|&value| value > drawn).fold(f64::MAX, f64::min);
    snap_to_f32_boundary(drawn, low, high)
}

/// The samples whose key `goes_left`, and the others.
///
/// It works by bit masks, which need no unpredictable branch and no computed store address. The
/// larger side keeps the buffer of `samples`.
fn bisect(
    samples: Vec<NodeSample>,
    keys: &[u32],
    goes_left: impl Fn(u32) -> bool,
) -> Result<[Vec<NodeSample>; 2]> {
    vectorized!(simd => bisect_kernel(simd, samples, keys, goes_left))
}

#[inline(always)]
fn bisect_kernel<S: Simd>(
    simd: S,
    mut samples: Vec<NodeSample>,
    keys: &[u32],
    goes_left: impl Fn(u32) -> bool,
) -> Result<[Vec<NodeSample>; 2]> {
    let n_left = keys.iter().map(|&key| u32::from(goes_left(key))).sum::<u32>() as usize;
    let left_stays = 2 * n_left > keys.len();
    let moves = |key: u32| goes_left(key) != left_stays;
    let n_moved = n_left.min(keys.len() - n_left);
    let mut moved = memory::with_capacity(n_moved)?;

    if n_moved < keys.len() / SAMPLES_PER_GAP {
        // Going backwards, the last sample is always one that stays, and can fill a gap.
        for (block, keys) in keys.chunks(64).enumerate().rev() {
            let last = 64 * block + 63;
            let mask = bit_mask(simd, keys, moves).reverse_bits();
            moved.extend(set_bits(mask).map(|bit| samples.swap_remove(last - bit)));
        }
        moved.reverse();
    } else {
        let mut n_kept = 0;
        for (first, keys) in (0..).step_by(64).zip(keys.chunks(64)) {
            let mask = bit_mask(simd, keys, moves);
            moved.extend(set_bits(mask).map(|bit| samples[first + bit]));
            for bit in set_bits(!mask & u64::MAX >> (64 - keys.len())) {
                samples[n_kept] = samples[first + bit];
                n_kept += 1;
            }
        }
        samples.truncate(n_kept);
    }
    Ok(if left_stays { [samples, moved] } else { [moved, samples] })
}

/// Divides `samples` among any number of children. A sample whose key has no child goes to each, in
/// proportion to the weight of the other samples there.
fn divide_among(
    samples: &[NodeSample],
    keys: &[u32],
    n_children: usize,
    ctx: Context,
    child_of: impl Fn(u32) -> Option<usize>,
) -> Result<Vec<Vec<NodeSample>>> {
    let mut children = memory::filled(Vec::new(), n_children)?;
    let mut shared = Vec::new();
    for (&sample, &key) in samples.iter().zip(keys) {
        memory::push(child_of(key).map_or(&mut shared, |child| &mut children[child]), sample)?;
    }

    let weight = |samples: &[NodeSample]| samples.iter().map(|sample| sample.weight).sum::<f64>();
    let known_weight: f64 = children.iter().map(|child| weight(child)).sum();
    for child in &mut children {
        if shared.len() > MAX_UNCHECKED_SHARED {
            ctx.check_interrupt()?;
        }
        memory::reserve(child, shared.len())?;
        let fraction = weight(child) / known_weight;
        let part = |sample: &NodeSample| NodeSample { weight: fraction * sample.weight, ..*sample };
        child.extend(shared.iter().map(part).filter(|part| part.weight > 0.0));
    }
    Ok(children)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::testing::unit_samples;

    #[test]
    fn bisect_equals_a_filter() -> Result<()> {
        let mut rng = Rng::new(0);
        for len in [2, 63, 64, 65, 333] {
            let keys: Vec<u32> = (0..len).map(|_| rng.below(100) as u32).collect();
            for limit in [0, 4, 30, 50, 80, 96] {
                let sides = bisect(unit_samples(0..len), &keys, |key| key < limit)?;
                for (side, is_left) in sides.iter().zip([true, false]) {
                    let mut rows: Vec<usize> = side.iter().map(|s| s.row as usize).collect();
                    rows.sort_unstable();
                    let expected = (0..len).filter(|&row| (keys[row] < limit) == is_left);
                    assert_eq!(rows, expected.collect::<Vec<_>>());
                }
            }
        }
        Ok(())
    }

    #[test]
    fn a_sample_without_a_child_is_shared_by_weight() -> Result<()> {
        let child_of = |key: u32| (key < 2).then_some(key as usize);
        let children =
            divide_among(&unit_samples(0..5), &[1, 2, 0, 1, 1], 2, Context::default(), child_of)?;
        let contents = |child: usize| children[child].iter().map(|s| (s.row, s.weight));
        assert!(contents(0).eq([(2, 1.0), (1, 0.25)]));
        assert!(contents(1).eq([(0, 1.0), (3, 1.0), (4, 1.0), (1, 0.75)]));
        Ok(())
    }
}
