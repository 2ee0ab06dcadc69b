//! The sufficient statistics of a node: its weight, its impurity, and the sums of its targets.
//!
//! The searches sum sets of samples into *bins*, which all have the slots of the node's own
//! [`totals`](NodeStats::totals):
//!
//! - For classification, there is a slot for the weight of each class that the node has.
//! - For regression, the first slot is the weight, and then comes each output's weighted sum. The
//!   targets are measured from the node's own mean, so that their offset and unit cost no digits.
//!   If [`counts_positives`](NodeStats::counts_positives), each output's number of positive targets
//!   comes last.
//!
//! `classes` and `values` compute the statistics of the two kinds of targets.

mod classes;
mod values;

use std::ops::Range;

use super::sample::NodeSample;
use crate::tree::{Criterion, Targets};
use crate::{Result, memory};

/// Bins are padded to a multiple of this many slots, which is one vector of `f64x4`.
pub(super) const BIN_ALIGNMENT: usize = 4;

/// An addition to memory waits a dozen cycles for the last one to the same address. So where the
/// addresses are few, consecutive samples add to different ones of this many accumulators.
pub(super) const N_ACCUMULATORS: usize = 4;

/// Gains tie if they differ by less than this, relative to the terms that they are summed from. It
/// is a heuristic of about 450 epsilons, which leaves room for the rounding of long sums.
const RELATIVE_TIE_MARGIN: f64 = 1e-13;

/// See [`NodeStats::refresh_fraction`]. It is a heuristic: more is slower, and less is less exact.
const REFRESH_FRACTION: f64 = 0.125;

/// The slot of a class that the node does not have.
const NO_SLOT: u32 = u32::MAX;

pub(crate) struct NodeStats<'a> {
    pub criterion: Criterion,
    pub targets: Targets<'a>,
    pub n_outputs: usize,
    has_whole_weights: bool,
    /// The classes of all the outputs are numbered in one sequence. Each output's start here.
    class_offsets: Vec<usize>,

    pub weight: f64,
    pub impurity: f64,
    pub is_pure: bool,
    /// The bin of all the samples.
    pub totals: Vec<f64>,
    /// The class in each slot of a bin. Empty for regression.
    pub classes: Vec<u32>,
    /// The slot of each class, or [`NO_SLOT`].
    slots: Vec<u32>,
    /// Each output's mean, or for absolute error its median. Empty for classification.
    pub centers: Vec<f64>,
    /// Scratch for each output's weighted sum of squared residuals.
    squares: Vec<f64>,
    /// The magnitude, for each unit of weight, of the terms from which gains are summed.
    gain_scale: f64,
    /// For Poisson deviance, the smallest weight times target that is not zero.
    pub min_positive: f64,
    /// Whether `min_positive` is lost in the rounding of the sums, so that only a count can tell if
    /// a side has a positive target.
    pub counts_positives: bool,
}

/// Computing the statistics of a node.
impl<'a> NodeStats<'a> {
    pub fn new(
        criterion: Criterion,
        targets: Targets<'a>,
        has_whole_weights: bool,
    ) -> Result<Self> {
        let widths = targets.widths();
        let mut class_offsets = Vec::with_capacity(widths.len());
        let mut total_width = 0;
        for width in &widths {
            class_offsets.push(total_width);
            total_width += width;
        }

        Ok(Self {
            criterion,
            targets,
            n_outputs: widths.len(),
            has_whole_weights,
            class_offsets,
            weight: 0.0,
            impurity: 0.0,
            is_pure: true,
            totals: memory::with_capacity(2 * total_width + BIN_ALIGNMENT)?,
            classes: memory::with_capacity(total_width)?,
            slots: memory::filled(NO_SLOT, total_width)?,
            centers: memory::with_capacity(widths.len())?,
            squares: Vec::new(),
            gain_scale: 1.0,
            min_positive: 0.0,
            counts_positives: false,
        })
    }

    /// Computes the statistics of the node that has `samples`, and sets their `class_index`.
    ///
    /// Known `class_counts` save the pass over the samples. They come from a parent that had both
    /// of two classes, so the indices are right already.
    pub fn compute(
        &mut self,
        samples: &mut [NodeSample],
        class_counts: Option<[f64; 2]>,
    ) -> Result<()> {
        self.totals.clear();
        match self.targets {
            Targets::Classes { labels, .. } => {
                self.count_classes(labels.values(), samples, class_counts);
            }
            Targets::Values(values) => self.sum_values(values.values(), samples)?,
        }
        // Padding by a fixed amount and cutting back needs no call and no unpredictable branch.
        let bin_len = self.totals.len().next_multiple_of(BIN_ALIGNMENT);
        self.totals.extend([0.0; BIN_ALIGNMENT - 1]);
        self.totals.truncate(bin_len);
        Ok(())
    }
}

/// Filling and reading the bins of the current node.
impl NodeStats<'_> {
    /// The number of slots in a bin, padding included.
    #[inline(always)]
    pub fn bin_len(&self) -> usize {
        self.totals.len()
    }

    /// The slots that hold the weights of classes, or the sums of targets.
    pub fn target_slots(&self) -> Range<usize> {
        if self.criterion.classifies() { 0..self.classes.len() } else { 1..1 + self.n_outputs }
    }

    /// The slot of the class that `sample` has in an `output`.
    #[inline(always)]
    pub fn class_slot(&self, sample: &NodeSample, output: usize) -> usize {
        match self.targets {
            Targets::Classes { labels, .. } if self.n_outputs > 1 => {
                let label = labels.row(sample.row as usize)[output];
                self.slots[self.class_offsets[output] + label as usize] as usize
            }
            _ => sample.class_index as usize,
        }
    }

    /// Calls `add` with each slot of a bin that `sample` adds to, and the amount.
    #[inline(always)]
    pub fn for_each_contribution(&self, sample: &NodeSample, mut add: impl FnMut(usize, f64)) {
        match self.targets {
            Targets::Classes { .. } if self.n_outputs == 1 => {
                add(sample.class_index as usize, sample.weight);
            }
            Targets::Values(_) if self.bins_are_pairs() => {
                add(0, sample.weight);
                add(1, self.weighted_residual(sample));
            }
            Targets::Classes { labels, .. } => {
                let labels = labels.row(sample.row as usize);
                for (&label, offset) in labels.iter().zip(&self.class_offsets) {
                    add(self.slots[offset + label as usize] as usize, sample.weight);
                }
            }
            Targets::Values(values) => {
                add(0, sample.weight);
                for (output, &value) in values.row(sample.row as usize).iter().enumerate() {
                    add(1 + output, sample.weight * (value - self.centers[output]));
                    if self.counts_positives {
                        add(1 + self.n_outputs + output, f64::from(value > 0.0));
                    }
                }
            }
        }
    }

    /// What `sample` adds to the sum of the first output of a regression.
    #[inline(always)]
    pub fn weighted_residual(&self, sample: &NodeSample) -> f64 {
        sample.weight * (sample.target - self.centers[0])
    }

    /// What `sample` adds to the sum of each output of a regression.
    #[inline(always)]
    pub fn weighted_residuals(&self, sample: &NodeSample) -> impl Iterator<Item = f64> {
        let Targets::Values(values) = self.targets else {
            unreachable!("classes have no residuals")
        };
        let weight = sample.weight;
        let targets = values.row(sample.row as usize).iter().zip(&self.centers);
        targets.map(move |(target, center)| weight * (target - center))
    }

    /// Whether a bin uses only two slots, as for one output with two classes or a regression.
    #[inline(always)]
    pub fn bins_are_pairs(&self) -> bool {
        self.n_outputs == 1 && self.classes.len() <= 2 && !self.counts_positives
    }

    /// What `sample` adds to a bin, if [bins are pairs](Self::bins_are_pairs).
    #[inline(always)]
    pub fn pair(&self, sample: &NodeSample) -> [f64; 2] {
        if !self.criterion.classifies() {
            return [sample.weight, self.weighted_residual(sample)];
        }
        let second = sample.weight * f64::from(sample.class_index);
        [sample.weight - second, second]
    }

    /// The sum of the [`pair`](Self::pair)s of `samples`.
    pub fn sum_pairs(&self, samples: &[NodeSample]) -> [f64; 2] {
        let pairs = samples.iter().map(|sample| self.pair(sample));
        pairs.fold([0.0; 2], |sum, pair| [sum[0] + pair[0], sum[1] + pair[1]])
    }

    /// Whether a bin holds the class counts of one output, in whole numbers that even `f32` adds
    /// exactly.
    #[inline(always)]
    pub fn has_exact_counts(&self) -> bool {
        let fits_f32 = self.weight < f64::from(1 << f32::MANTISSA_DIGITS);
        self.has_whole_weights && fits_f32 && self.n_outputs == 1 && self.criterion.classifies()
    }

    /// The weights of the only two classes, if a child's can be subtracted from them exactly.
    pub fn class_counts(&self) -> Option<[f64; 2]> {
        (self.has_exact_counts() && self.slots.len() == 2).then(|| [self.totals[0], self.totals[1]])
    }

    /// The [class counts](Self::class_counts) of two `children`, given those of their `parent`.
    /// Only the smaller child is counted, and the larger has the rest.
    #[inline]
    pub fn child_counts(&self, parent: [f64; 2], children: [&[NodeSample]; 2]) -> [[f64; 2]; 2] {
        let smaller = usize::from(children[1].len() < children[0].len());
        let counted = self.sum_pairs(children[smaller]);

        let mut counts = [[parent[0] - counted[0], parent[1] - counted[1]]; 2];
        counts[smaller] = counted;
        counts
    }

    /// The weight of the samples in `bin`.
    pub fn weight_of(&self, bin: &[f64]) -> f64 {
        if self.criterion.classifies() {
            bin.iter().sum::<f64>() / self.n_outputs as f64
        } else {
            bin[0]
        }
    }

    /// The prediction that a monotonic constraint applies to, for a `bin` of this `weight`: the
    /// mean, or the probability of the second class. There is one output.
    pub fn prediction(&self, bin: impl Fn(usize) -> f64, weight: f64) -> f64 {
        if !self.criterion.classifies() {
            return self.centers[0] + bin(1) / weight;
        }
        match self.slots.get(1) {
            Some(&slot) if slot != NO_SLOT => bin(slot as usize) / weight,
            _ => 0.0,
        }
    }

    /// A sweep updates the squared class weights of its right side by subtraction, so their
    /// relative error grows as that side shrinks. It sums them afresh whenever the side has fallen
    /// to this fraction of its weight. Exact counts have no error, and are never refreshed.
    #[inline(always)]
    pub fn refresh_fraction(&self) -> f64 {
        if self.has_exact_counts() { 0.0 } else { REFRESH_FRACTION }
    }

    /// Gains that differ by less than this may differ only by rounding, and count as equal.
    #[inline(always)]
    pub fn tie_margin(&self) -> f64 {
        RELATIVE_TIE_MARGIN * self.gain_scale * self.weight * self.n_outputs as f64
    }

    /// A split of this gain leaves no impurity, so no later one can beat it.
    #[inline(always)]
    pub fn perfect_gain(&self) -> f64 {
        self.impurity * self.weight * self.n_outputs as f64 - 0.5 * self.tie_margin()
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::assert_close;
    use crate::tree::grow::testing::{for_each_node, naive_loss};

    #[test]
    fn impurity_and_totals_equal_their_definitions() {
        for n_rows in [9, 70] {
            for_each_node(n_rows, |node| {
                let stats = node.stats;
                let loss = stats.impurity * stats.weight * stats.n_outputs as f64;
                assert_close(&[loss], &[naive_loss(stats, node.samples)], 1e-9);

                let mut bin = vec![0.0; stats.bin_len()];
                for sample in node.samples {
                    stats.for_each_contribution(sample, |slot, amount| bin[slot] += amount);
                }
                assert_close(&bin, &stats.totals, 1e-12);
            });
        }
    }
}
