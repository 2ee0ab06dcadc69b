//! The class counts of a node in all its features of two values, which its children inherit.
//!
//! Such a feature is one bit of a packed row, so a count for each bit gives one side of every such
//! split. Only the smaller child is counted, and the larger has the rest of its parent's counts,
//! as in the histogram subtraction of LightGBM (Ke and others, 2017). The counts are whole numbers,
//! so that loses nothing.
//!
//! A one-hot column splits few samples off, and the larger child then costs next to nothing.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{i32x16, mask32x16};

use super::packed::PackedRows;
use super::table::Ranks;
use crate::simd::{Select, Simd, SimdBase, SimdMask, vectorized};
use crate::tree::grow::node::NodeSample;
use crate::tree::grow::stats::NodeStats;
use crate::{Result, memory};

/// A node with fewer samples has no tally, and reads its samples for the features that it draws.
/// That and the limit on the classes keep a tally cheaper than its samples. Both are heuristics.
const MIN_SAMPLES: usize = 65;
const MAX_CLASSES: usize = 8;

/// A tally counts every bit of a row, so a row may have only this many for each feature of two
/// values that a node draws. It is a heuristic.
const MAX_BITS_PER_DRAW: usize = 24;

const BITS_PER_WORD: usize = u16::BITS as usize;

/// A count for each bit of one word of a row.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
struct BitCounts([i32; BITS_PER_WORD]);

pub(crate) struct Tally<'a> {
    rows: &'a PackedRows,
    /// For each word of a row, the number of samples that have each bit set. The same follows for
    /// the weight of each class in turn.
    counts: Vec<BitCounts>,
}

impl<'a> Tally<'a> {
    /// The tally of a root that has these `samples` and `stats`, if one pays where each node draws
    /// `max_features`.
    pub fn of_root(
        ranks: &'a Ranks,
        samples: &[NodeSample],
        stats: &NodeStats,
        max_features: usize,
    ) -> Result<Option<Self>> {
        let Some(rows) = ranks.packed_rows() else { return Ok(None) };
        let n_features = ranks.x.n_cols();
        let n_drawn = ranks.n_two_valued() * max_features.min(n_features) / n_features;
        let n_classes = stats.classes.iter().max().map_or(0, |&last| last as usize + 1);
        let pays = samples.len() >= MIN_SAMPLES
            && n_classes <= MAX_CLASSES
            && BITS_PER_WORD * n_words(rows) <= MAX_BITS_PER_DRAW * n_drawn;
        if !(pays && stats.has_exact_counts() && ranks.is_dense_and_complete) {
            return Ok(None);
        }
        Self::new(rows, (1 + n_classes) * n_words(rows), samples).map(Some)
    }

    fn new(rows: &'a PackedRows, len: usize, samples: &[NodeSample]) -> Result<Self> {
        let mut tally = Self { rows, counts: memory::zeros(len)? };
        vectorized!(simd => tally.add(simd, samples, 1));
        Ok(tally)
    }

    /// The tallies of the node's two `children`.
    pub fn divide(mut self, children: &[Vec<NodeSample>]) -> Result<[Option<Self>; 2]> {
        let smaller = usize::from(children[1].len() < children[0].len());
        let mut tallies = [None, None];
        if children[1 - smaller].len() < MIN_SAMPLES {
            return Ok(tallies);
        }

        let samples = &children[smaller];
        if samples.len() < MIN_SAMPLES {
            vectorized!(simd => self.add(simd, samples, -1));
        } else {
            let counted = Self::new(self.rows, self.counts.len(), samples)?;
            let counts: &mut [i32] = bytemuck::cast_slice_mut(&mut self.counts);
            let parts: &[i32] = bytemuck::cast_slice(&counted.counts);
            counts.iter_mut().zip(parts).for_each(|(count, part)| *count -= part);
            tallies[smaller] = Some(counted);
        }
        tallies[1 - smaller] = Some(self);
        Ok(tallies)
    }

    /// The number of samples that have rank 1 in a `feature` of two values.
    #[inline(always)]
    pub fn n_right(&self, feature: u32) -> i32 {
        self.count(0, feature)
    }

    /// The weight of those of them that are in a `class`.
    #[inline(always)]
    pub fn right_weight(&self, feature: u32, class: u32) -> i32 {
        self.count(1 + class as usize, feature)
    }

    #[inline(always)]
    fn count(&self, list: usize, feature: u32) -> i32 {
        let counts: &[i32] = bytemuck::cast_slice(&self.counts[list * n_words(self.rows)..]);
        self.rows.first_bit(feature as usize).map_or(0, |bit| counts[bit])
    }

    /// Adds the `samples` if `sign` is 1, and takes them away if it is -1.
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, samples: &[NodeSample], sign: i32) {
        let n_words = n_words(self.rows);
        let (sizes, weights) = self.counts.split_at_mut(n_words);
        let one = i32x16::splat(simd, sign);
        for sample in samples {
            let words = &self.rows.bytes_from(sample.row).as_chunks().0[..n_words];
            let weights = &mut weights[sample.target as usize * n_words..][..n_words];
            let weight = i32x16::splat(simd, sign * sample.weight as i32);
            for ((&word, sizes), weights) in words.iter().zip(&mut *sizes).zip(weights) {
                let is_set = mask32x16::from_bitmask(simd, u16::from_le_bytes(word).into());
                sizes.add_where(simd, is_set, one);
                weights.add_where(simd, is_set, weight);
            }
        }
    }
}

impl BitCounts {
    #[inline(always)]
    fn add_where<S: Simd>(&mut self, simd: S, mask: mask32x16<S>, amount: i32x16<S>) {
        let counts = i32x16::load_array_ref(simd, &self.0);
        mask.select(counts + amount, counts).store_array(&mut self.0);
    }
}

#[inline(always)]
fn n_words(rows: &PackedRows) -> usize {
    rows.row_bytes().div_ceil(size_of::<u16>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::node::samples_of;
    use crate::tree::{Criterion, Targets};
    use crate::{Context, Matrix};

    #[test]
    fn an_inherited_tally_equals_a_count_of_the_samples() -> Result<()> {
        const N_ROWS: usize = 600;
        let mut rng = Rng::new(0);
        // The first column has many values, and the second has one.
        let x = Matrix::from_fn(N_ROWS, 30, |row, feature| match feature {
            0 => row as f64,
            _ => f64::from(rng.below(50) + 1 < feature),
        });
        let labels = Matrix::from_fn(N_ROWS, 1, |row, _| [0, 2, 3][row % 3]);
        let targets = Targets::Classes { labels: labels.view(), n_classes: &[4] };
        let ranks = Ranks::new(x.view().into(), &[], true, Context::default())?;
        let mut samples = samples_of(targets, (0..N_ROWS).map(|row| (row % 5) as f64))?;
        let mut stats = NodeStats::new(Criterion::Gini, targets, true)?;
        stats.compute(&mut samples, None)?;

        let root = Tally::of_root(&ranks, &samples, &stats, usize::MAX)?;
        assert!(root.is_some());
        let mut pending = vec![(samples, root)];
        while let Some((mut samples, tally)) = pending.pop() {
            assert_eq!(tally.is_some(), samples.len() >= MIN_SAMPLES);
            let Some(tally) = tally else { continue };
            for feature in 1..30 {
                let right = samples.iter().filter(|s| x.row(s.row as usize)[feature] == 1.0);
                assert_eq!(tally.n_right(feature as u32) as usize, right.clone().count());
                for class in 0..4 {
                    let members = right.clone().filter(|s| s.target == f64::from(class));
                    let weight: f64 = members.map(|sample| sample.weight).sum();
                    assert_eq!(f64::from(tally.right_weight(feature as u32, class)), weight);
                }
            }
            let second = samples.split_off(1 + rng.below(samples.len() - 1));
            let children = [samples, second];
            let tallies = tally.divide(&children)?;
            pending.extend(children.into_iter().zip(tallies));
        }
        Ok(())
    }
}
