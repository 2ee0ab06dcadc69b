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

use std::ops::Range;

use super::gain::poisson_deviance;
use super::node::NodeSample;
use crate::data::weighted_median;
use crate::simd::vectorized;
use crate::tree::criterion::class_impurity;
use crate::tree::{Criterion, Targets};
use crate::{Result, memory};

/// Bins are padded to a multiple of this many slots, which is one vector of `f64x4`.
pub(super) const BIN_ALIGNMENT: usize = 4;

/// An addition to memory waits a dozen cycles for the last one to the same address. So where the
/// addresses are few, consecutive samples add to different ones of this many accumulators.
pub(super) const N_ACCUMULATORS: usize = 4;

/// Classes are counted in accumulators on the stack if there are at most `MAX_STACK_CLASSES`, and
/// the node has enough samples to repay clearing them. Both limits are heuristics.
const MAX_STACK_CLASSES: usize = 16;
const MIN_SAMPLES_FOR_STACK: usize = 17;

/// Gains tie if they differ by less than this, relative to the terms that they are summed from. It
/// is a heuristic of about 450 epsilons, which leaves room for the rounding of long sums.
const RELATIVE_TIE_MARGIN: f64 = 1e-13;

/// A positive target counts as lost in the rounding of a sum if it is below this fraction of it.
/// The value is a heuristic, well above epsilon since the errors of many additions add up.
const NEGLIGIBLE_FRACTION: f64 = 1e-10;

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

    fn count_classes(
        &mut self,
        labels: &[u32],
        samples: &mut [NodeSample],
        class_counts: Option<[f64; 2]>,
    ) {
        for class in self.classes.drain(..) {
            self.slots[class as usize] = NO_SLOT;
        }

        let n_classes = self.slots.len();
        let fits_stack = n_classes <= MAX_STACK_CLASSES && samples.len() >= MIN_SAMPLES_FOR_STACK;
        if self.n_outputs == 1 && n_classes == 2 {
            self.count_two_classes(samples, class_counts);
        } else if self.n_outputs == 1 && fits_stack {
            self.count_few_classes(samples);
        } else {
            self.count_any_classes(labels, samples);
        }

        self.weight = self.totals.iter().sum::<f64>() / self.n_outputs as f64;
        self.is_pure = self.classes.len() == self.n_outputs;
        let class_weights = self.totals.iter().copied();
        self.impurity = class_impurity(self.criterion, class_weights, self.weight, self.n_outputs);
    }

    #[inline(always)]
    fn count_two_classes(&mut self, samples: &mut [NodeSample], known: Option<[f64; 2]>) {
        let class_weights = known.unwrap_or_else(|| {
            samples.iter_mut().for_each(|sample| sample.class_index = sample.target as u32);
            self.sum_pairs(samples)
        });
        // If only the second class is present, its slot is 0 and the indices are wrong. But then
        // the node is a leaf, and nothing reads them.
        for class in (0..2).filter(|&class| class_weights[class] > 0.0) {
            let slot = self.assign_slot(class);
            self.totals[slot] = class_weights[class];
        }
    }

    #[inline(always)]
    fn count_few_classes(&mut self, samples: &mut [NodeSample]) {
        let mut accumulators = [[0.0; MAX_STACK_CLASSES]; N_ACCUMULATORS];
        for (position, sample) in samples.iter_mut().enumerate() {
            sample.class_index = sample.target as u32;
            let class = sample.class_index as usize % MAX_STACK_CLASSES;
            accumulators[position % N_ACCUMULATORS][class] += sample.weight;
        }

        for class in 0..self.slots.len() {
            let total: f64 = accumulators.iter().map(|sums| sums[class]).sum();
            if total > 0.0 {
                let slot = self.assign_slot(class);
                self.totals[slot] = total;
            }
        }

        let slots_equal_classes = self.classes.last() == Some(&(self.classes.len() as u32 - 1));
        if !slots_equal_classes {
            for sample in samples {
                sample.class_index = self.slots[sample.class_index as usize];
            }
        }
    }

    #[inline(always)]
    fn count_any_classes(&mut self, labels: &[u32], samples: &mut [NodeSample]) {
        for output in 0..self.n_outputs {
            for sample in &mut *samples {
                let label = match output {
                    0 => sample.target as u32,
                    _ => labels[sample.row as usize * self.n_outputs + output],
                };
                let slot = self.assign_slot(self.class_offsets[output] + label as usize);
                sample.class_index = slot as u32;
                self.totals[slot] += sample.weight;
            }
        }
    }

    /// The slot of `class`, which gets the next free one if it has none.
    #[inline(always)]
    fn assign_slot(&mut self, class: usize) -> usize {
        if self.slots[class] == NO_SLOT {
            self.slots[class] = self.classes.len() as u32;
            self.classes.push(class as u32);
            self.totals.push(0.0);
        }
        self.slots[class] as usize
    }

    fn sum_values(&mut self, values: &[f64], samples: &[NodeSample]) -> Result<()> {
        // Whole weights are at least 1, so no sample is light.
        let mut heaviest = &samples[0];
        if !self.has_whole_weights {
            for sample in samples {
                if sample.weight > heaviest.weight {
                    heaviest = sample;
                }
            }
        }

        self.impurity = 0.0;
        self.gain_scale = 0.0;
        self.is_pure = true;
        self.centers.clear();
        self.totals.push(0.0);

        let n_outputs = self.n_outputs;
        if n_outputs > 1 && self.criterion == Criterion::SquaredError {
            vectorized!(_simd => self.sum_outputs_by_row(values, samples, heaviest))?;
        } else {
            self.sum_output(samples, heaviest, |sample| sample.target)?;
            for output in 1..n_outputs {
                let target = |sample: &NodeSample| values[sample.row as usize * n_outputs + output];
                self.sum_output(samples, heaviest, target)?;
            }
        }
        self.totals[0] = self.weight;

        if self.criterion == Criterion::Poisson && !self.is_pure {
            self.find_positives(values, samples);
        }
        Ok(())
    }

    /// Sets the weight, and adds the next output's centre, sum and impurity. The mean is measured
    /// from the target of the `heaviest` sample, which unlike a light one's cannot lie far from it.
    #[inline(always)]
    fn sum_output(
        &mut self,
        samples: &[NodeSample],
        heaviest: &NodeSample,
        target: impl Fn(&NodeSample) -> f64,
    ) -> Result<()> {
        let origin = target(heaviest);
        // Half the nodes of a fully grown tree have one sample.
        if samples.len() == 1 {
            self.weight = heaviest.weight;
            self.centers.push(origin);
            self.totals.push(0.0);
            return Ok(());
        }

        let weighted = samples.iter().map(|sample| (target(sample), sample.weight));
        let mut node_weight = 0.0;
        let mut sum = 0.0;
        let mut is_pure = true;
        for (y, weight) in weighted.clone() {
            node_weight += weight;
            sum += weight * (y - origin);
            is_pure &= y == origin;
        }
        self.weight = node_weight;
        let center = match self.criterion {
            Criterion::AbsoluteError => weighted_median(&mut memory::collect(weighted.clone())?),
            _ => origin + sum / self.weight,
        };

        let residuals = weighted.clone().map(|(y, weight)| (y - center, weight));
        let (total, mut loss) = match self.criterion {
            Criterion::AbsoluteError => sum_with_loss(residuals, f64::abs),
            Criterion::Poisson if center > 0.0 => {
                sum_with_loss(residuals, |residual| poisson_deviance(residual, center))
            }
            _ => sum_with_loss(residuals, |residual| residual * residual),
        };
        if self.criterion == Criterion::SquaredError {
            // This takes out what the rounding of the mean added.
            loss -= total * total / self.weight;
        }

        let impurity = checked_loss(loss) / (self.weight * self.n_outputs as f64);
        self.is_pure &= is_pure;
        self.impurity += impurity;
        self.gain_scale += match self.criterion {
            // An outlier adds to the absolute error, but not to the terms of its gains.
            Criterion::AbsoluteError => {
                impurity.min(typical_magnitude(weighted.map(|(y, _)| y - center)))
            }
            _ => impurity,
        };
        self.centers.push(center);
        self.totals.push(total);
        Ok(())
    }

    /// As [`sum_output`](Self::sum_output), for all the outputs under squared error. It reads the
    /// targets row by row, as they lie.
    #[inline(always)]
    fn sum_outputs_by_row(
        &mut self,
        values: &[f64],
        samples: &[NodeSample],
        heaviest: &NodeSample,
    ) -> Result<()> {
        let n_outputs = self.n_outputs;
        let targets = |sample: &NodeSample| &values[sample.row as usize * n_outputs..][..n_outputs];
        let origins = targets(heaviest);
        self.weight = samples.iter().map(|sample| sample.weight).sum();
        self.is_pure = samples.iter().all(|sample| targets(sample) == origins);
        self.totals.resize(1 + n_outputs, 0.0);
        if self.is_pure {
            self.centers.extend_from_slice(origins);
            return Ok(());
        }

        self.centers.resize(n_outputs, 0.0);
        for sample in samples {
            for ((sum, y), origin) in self.centers.iter_mut().zip(targets(sample)).zip(origins) {
                *sum += sample.weight * (y - origin);
            }
        }
        for (center, origin) in self.centers.iter_mut().zip(origins) {
            *center = origin + *center / self.weight;
        }

        self.squares.clear();
        memory::resize(&mut self.squares, n_outputs, 0.0)?;
        for sample in samples {
            let residuals = targets(sample).iter().zip(&self.centers).map(|(y, center)| y - center);
            let sums = self.totals[1..].iter_mut().zip(&mut self.squares);
            for ((total, squares), residual) in sums.zip(residuals) {
                *total += sample.weight * residual;
                *squares += sample.weight * (residual * residual);
            }
        }
        for (total, squares) in self.totals[1..].iter().zip(&self.squares) {
            let loss = checked_loss(squares - total * total / self.weight);
            self.impurity += loss / (self.weight * n_outputs as f64);
        }
        self.gain_scale = self.impurity;
        Ok(())
    }

    /// Sets `min_positive` and `counts_positives`, by which a search tells a side whose targets are
    /// all zero.
    fn find_positives(&mut self, values: &[f64], samples: &[NodeSample]) {
        let n_outputs = self.n_outputs;
        let targets = |sample: &NodeSample| &values[sample.row as usize * n_outputs..][..n_outputs];
        let min_positive = |sample: &NodeSample| {
            let positive = |&y: &f64| if y > 0.0 { y } else { f64::INFINITY };
            sample.weight * targets(sample).iter().map(positive).fold(f64::INFINITY, f64::min)
        };
        self.min_positive = samples.iter().map(min_positive).fold(f64::INFINITY, f64::min);

        let max_sum = self.weight * self.centers.iter().copied().fold(0.0, f64::max);
        self.counts_positives = self.min_positive < NEGLIGIBLE_FRACTION * max_sum;
        if self.counts_positives {
            for output in 0..n_outputs {
                let positives = samples.iter().filter(|sample| targets(sample)[output] > 0.0);
                self.totals.push(positives.count() as f64);
            }
        }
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

/// An overflow can leave NaN or -∞, which must not pass for a loss of zero.
#[inline(always)]
fn checked_loss(loss: f64) -> f64 {
    if loss.is_finite() { loss.max(0.0) } else { f64::INFINITY }
}

/// The weighted sums of some `residuals`, and of their `loss`.
#[inline(always)]
fn sum_with_loss(
    residuals: impl Iterator<Item = (f64, f64)>,
    loss: impl Fn(f64) -> f64,
) -> (f64, f64) {
    residuals.fold((0.0, 0.0), |(sum, losses), (residual, weight)| {
        (sum + weight * residual, losses + weight * loss(residual))
    })
}

/// Roughly the geometric mean of the magnitudes that are not zero, which outliers hardly move.
fn typical_magnitude(values: impl Iterator<Item = f64>) -> f64 {
    // The bits of a positive float are close to a linear function of its logarithm.
    let logs = values.filter(|&value| value != 0.0).map(|value| value.abs().to_bits() >> 32);
    let (sum, count) = logs.fold((0, 0), |(sum, count), log| (sum + log, count + 1));
    f64::from_bits((sum / count.max(1)) << 32)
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
