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
use crate::tree::Params;
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::NodeStats;
use crate::{Result, memory};

/// A node with fewer samples has no tally, and reads its samples for the features that it draws.
/// That and the limit on the classes keep a tally cheaper than its samples. Both are heuristics.
const MIN_SAMPLES: usize = 65;
const MAX_CLASSES: usize = 8;

/// A tally counts all the bits of its words, so it may have only this many for each feature of two
/// values that a node draws. It is a heuristic.
const MAX_BITS_PER_DRAW: usize = 24;

const BITS_PER_WORD: usize = u16::BITS as usize;

/// A count for each bit of one word of a row.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
struct BitCounts([i32; BITS_PER_WORD]);

/// What the tallies of one tree count.
#[derive(Clone, Copy)]
struct Layout<'a> {
    rows: &'a PackedRows,
    /// These words of a row have all its features of two values.
    first_word: usize,
    n_words: usize,
    n_classes: usize,
    counts_samples: bool,
}

pub(crate) struct Tally<'a> {
    layout: Layout<'a>,
    /// For each class in turn, the weight of the samples that have each bit of each word set. Their
    /// number follows, if the layout counts samples.
    counts: Vec<BitCounts>,
}

impl<'a> Tally<'a> {
    /// The tally of a root that has these `samples` and `stats`, if one pays.
    pub fn of_root(
        ranks: &'a Ranks,
        samples: &[NodeSample],
        stats: &NodeStats,
        params: &Params,
    ) -> Result<Option<Self>> {
        let Some(rows) = ranks.packed_rows() else { return Ok(None) };
        let n_classes = stats.classes.iter().max().map_or(0, |&last| last as usize + 1);
        let is_possible = stats.has_exact_counts() && ranks.is_dense_and_complete;
        if !is_possible || samples.len() < MIN_SAMPLES || n_classes > MAX_CLASSES {
            return Ok(None);
        }

        let n_features = ranks.x.n_cols();
        let two_valued = (0..n_features).filter(|&feature| ranks.is_two_valued(feature as u32));
        let n_drawn = two_valued.clone().count() * params.max_features.min(n_features) / n_features;
        let words = two_valued.filter_map(|feature| Some(rows.first_bit(feature)? / BITS_PER_WORD));
        let Some((first_word, last_word)) = words.clone().min().zip(words.max()) else {
            return Ok(None);
        };
        let n_words = last_word - first_word + 1;
        if BITS_PER_WORD * n_words > MAX_BITS_PER_DRAW * n_drawn {
            return Ok(None);
        }
        let counts_samples = params.min_samples_leaf > 1;
        Self::new(Layout { rows, first_word, n_words, n_classes, counts_samples }, samples)
            .map(Some)
    }

    fn new(layout: Layout<'a>, samples: &[NodeSample]) -> Result<Self> {
        let n_lists = layout.n_classes + usize::from(layout.counts_samples);
        let mut tally = Self { layout, counts: memory::zeros(n_lists * layout.n_words)? };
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
            let counted = Self::new(self.layout, samples)?;
            let counts: &mut [i32] = bytemuck::cast_slice_mut(&mut self.counts);
            let parts: &[i32] = bytemuck::cast_slice(&counted.counts);
            counts.iter_mut().zip(parts).for_each(|(count, part)| *count -= part);
            tallies[smaller] = Some(counted);
        }
        tallies[1 - smaller] = Some(self);
        Ok(tallies)
    }

    /// The weight of the samples of a `class` that have rank 1 in a `feature` of two values.
    #[inline(always)]
    pub fn right_weight(&self, feature: u32, class: u32) -> i32 {
        self.count(class as usize, feature)
    }

    /// The number of samples that have rank 1 there, if a leaf needs more than one.
    #[inline(always)]
    pub fn n_right(&self, feature: u32) -> Option<usize> {
        self.layout.counts_samples.then(|| self.count(self.layout.n_classes, feature) as usize)
    }

    #[inline(always)]
    fn count(&self, list: usize, feature: u32) -> i32 {
        let Layout { rows, first_word, n_words, .. } = self.layout;
        let Some(bit) = rows.first_bit(feature as usize) else { return 0 };
        self.counts[list * n_words + bit / BITS_PER_WORD - first_word].0[bit % BITS_PER_WORD]
    }

    /// Adds the `samples` if `sign` is 1, and takes them away if it is -1.
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, samples: &[NodeSample], sign: i32) {
        let Layout { rows, first_word, n_words, n_classes, counts_samples } = self.layout;
        let (weights, sizes) = self.counts.split_at_mut(n_classes * n_words);
        for sample in samples {
            let words = &rows.bytes_from(sample.row).as_chunks().0[first_word..][..n_words];
            let class = sample.target as u32 as usize;
            let weight = sign * sample.weight as i32;
            add_to_set_bits(simd, words, weight, &mut weights[class * n_words..]);
            if counts_samples {
                add_to_set_bits(simd, words, sign, sizes);
            }
        }
    }
}

/// Adds `amount` to the count of each bit that is set in `words`.
#[inline(always)]
fn add_to_set_bits<S: Simd>(simd: S, words: &[[u8; 2]], amount: i32, counts: &mut [BitCounts]) {
    for (&word, BitCounts(counts)) in words.iter().zip(counts) {
        let is_set = mask32x16::from_bitmask(simd, u16::from_le_bytes(word).into());
        let old = i32x16::load_array_ref(simd, counts);
        is_set.select(old + amount, old).store_array(counts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::sample::samples_of;
    use crate::tree::{Criterion, Targets};
    use crate::{Context, Matrix};

    #[test]
    fn an_inherited_tally_equals_a_count_of_the_samples() -> Result<()> {
        const N_ROWS: usize = 600;
        let mut rng = Rng::new(0);
        // The first two columns have many values, and the third has one.
        let x = Matrix::from_fn(N_ROWS, 30, |row, feature| match feature {
            0 | 1 => row as f64,
            _ => f64::from(rng.below(50) + 2 < feature),
        });
        let labels = Matrix::from_fn(N_ROWS, 1, |row, _| [0, 2, 3][row % 3]);
        let targets = Targets::Classes { labels: labels.view(), n_classes: &[4] };
        let ranks = Ranks::new(x.view().into(), &[], true, Context::default())?;
        let mut samples = samples_of(targets, (0..N_ROWS).map(|row| (row % 5) as f64))?;
        let mut stats = NodeStats::new(Criterion::Gini, targets, true)?;
        stats.compute(&mut samples, None)?;

        let params = Params { min_samples_leaf: 2, ..Params::default() };
        let root = Tally::of_root(&ranks, &samples, &stats, &params)?;
        assert!(root.is_some());
        let mut pending = vec![(samples, root)];
        while let Some((mut samples, tally)) = pending.pop() {
            assert_eq!(tally.is_some(), samples.len() >= MIN_SAMPLES);
            let Some(tally) = tally else { continue };
            for feature in 2..30 {
                let right = samples.iter().filter(|s| x.row(s.row as usize)[feature] == 1.0);
                assert_eq!(tally.n_right(feature as u32), Some(right.clone().count()));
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
