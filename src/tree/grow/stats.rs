//! What a node's rows add up to, in the form that the search for a split needs.
//!
//! A set of rows is summed into a *bin*: for classes, the weight of each that the node has; for
//! quantities, the weight and then each output's weighted sum. That is of differences from
//! the node's own mean, so that no offset or unit of the target costs any digits. Where
//! [`Stats::counts_positives`], each output's number of positive targets comes last.

use std::ops::Range;

use super::node::NodeSample;
use crate::data::weighted_median;
use crate::tree::criterion::class_impurity;
use crate::tree::{Criterion, Targets};
use crate::{Result, memory};

/// Bins are padded to a multiple of this many values.
pub(super) const BIN_STEP: usize = 4;

/// A sum in memory waits a dozen cycles for the last one to the same place. Where places are few,
/// rows take turns among this many copies.
pub(super) const COPIES: usize = 4;
const FEW_CLASSES: usize = 16;

pub(super) struct Stats<'a> {
    pub criterion: Criterion,
    pub targets: Targets<'a>,
    pub n_outputs: usize,
    /// Whether every weight is a whole number.
    is_whole: bool,
    /// Where each output's classes start among all.
    offsets: Vec<usize>,
    pub weight: f64,
    pub impurity: f64,
    pub is_pure: bool,
    /// The bin of all the rows.
    pub totals: Vec<f64>,
    /// The class, among all outputs', at each place of a bin; and the place of each of those.
    pub classes: Vec<u32>,
    places: Vec<u32>,
    /// Each output's mean or median.
    pub centres: Vec<f64>,
    /// The size, for each unit of weight, of the terms from which gains are summed.
    gain_scale: f64,
    /// For Poisson deviance, the least weight times target that is not zero.
    pub least_positive: f64,
    /// Whether that is lost in the rounding of the sums, so that only a count tells if a side has any.
    pub counts_positives: bool,
}

impl<'a> Stats<'a> {
    pub fn new(criterion: Criterion, targets: Targets<'a>, is_whole: bool) -> Result<Self> {
        let widths = targets.widths();
        let mut total = 0;
        let offsets = widths.iter().map(|width| (total, total += width).0).collect();
        Ok(Self {
            criterion,
            targets,
            n_outputs: widths.len(),
            is_whole,
            offsets,
            weight: 0.0,
            impurity: 0.0,
            is_pure: true,
            totals: memory::with_capacity(2 * total + BIN_STEP)?,
            classes: memory::with_capacity(total)?,
            places: memory::filled(u32::MAX, total)?,
            centres: memory::with_capacity(widths.len())?,
            gain_scale: 1.0,
            least_positive: 0.0,
            counts_positives: false,
        })
    }

    /// Takes up a node, and notes in its `samples` what they add to a bin.
    /// With the `counts` of two classes, the samples are as they were in a node that had both.
    pub fn open(&mut self, samples: &mut [NodeSample], counts: Option<[f64; 2]>) -> Result<()> {
        self.totals.clear();
        match self.targets {
            Targets::Classes { labels, .. } => self.count_classes(labels.values(), samples, counts),
            Targets::Values(values) => self.sum_values(values.values(), samples)?,
        }
        self.totals.resize(self.totals.len().next_multiple_of(BIN_STEP), 0.0);
        Ok(())
    }

    fn count_classes(
        &mut self,
        labels: &[u32],
        samples: &mut [NodeSample],
        counts: Option<[f64; 2]>,
    ) {
        self.classes.drain(..).for_each(|class| self.places[class as usize] = u32::MAX);
        if self.places.len() == 2 && self.n_outputs == 1 {
            let sums = counts.unwrap_or_else(|| {
                samples.iter_mut().for_each(|sample| sample.place = sample.target as u32);
                self.pair_of(samples)
            });
            // If only the second is here, the node is a leaf, and no place is read.
            for class in (0..2).filter(|&class| sums[class] > 0.0) {
                let place = self.admit(class);
                self.totals[place] = sums[class];
            }
        } else if self.n_outputs == 1 && self.places.len() <= FEW_CLASSES && samples.len() > 16 {
            let mut sums = [[0.0; FEW_CLASSES]; COPIES];
            for (turn, sample) in samples.iter_mut().enumerate() {
                sample.place = sample.target as u32;
                sums[turn % COPIES][sample.place as usize % FEW_CLASSES] += sample.weight;
            }
            for class in 0..self.places.len() {
                let total: f64 = sums.iter().map(|sums| sums[class]).sum();
                if total > 0.0 {
                    let place = self.admit(class);
                    self.totals[place] = total;
                }
            }
            if self.classes.last() != Some(&(self.classes.len() as u32 - 1)) {
                samples
                    .iter_mut()
                    .for_each(|sample| sample.place = self.places[sample.place as usize]);
            }
        } else {
            for output in 0..self.n_outputs {
                for sample in &mut *samples {
                    let label = match output {
                        0 => sample.target as u32,
                        _ => labels[sample.row as usize * self.n_outputs + output],
                    };
                    let place = self.admit(self.offsets[output] + label as usize);
                    sample.place = place as u32;
                    self.totals[place] += sample.weight;
                }
            }
        }
        self.weight = self.totals.iter().sum::<f64>() / self.n_outputs as f64;
        self.is_pure = self.classes.len() == self.n_outputs;
        self.impurity = class_impurity(
            self.criterion,
            self.totals.iter().copied(),
            self.weight,
            self.n_outputs,
        );
    }

    /// The place of `class` in a bin, which it gets now if it has none.
    #[inline(always)]
    fn admit(&mut self, class: usize) -> usize {
        if self.places[class] == u32::MAX {
            self.places[class] = self.classes.len() as u32;
            self.classes.push(class as u32);
            self.totals.push(0.0);
        }
        self.places[class] as usize
    }

    fn sum_values(&mut self, values: &[f64], samples: &[NodeSample]) -> Result<()> {
        let mut heaviest = &samples[0];
        self.weight = 0.0;
        for sample in samples {
            self.weight += sample.weight;
            if sample.weight > heaviest.weight {
                heaviest = sample;
            }
        }
        self.impurity = 0.0;
        self.gain_scale = 0.0;
        self.is_pure = true;
        self.centres.clear();
        self.totals.push(self.weight);
        self.sum_output(samples, heaviest, |sample| sample.target)?;
        let width = self.n_outputs;
        for output in 1..width {
            self.sum_output(samples, heaviest, |sample| {
                values[sample.row as usize * width + output]
            })?;
        }
        if self.criterion == Criterion::Poisson && !self.is_pure {
            self.survey_positives(values, samples);
        }
        Ok(())
    }

    /// Takes up the next output. Its mean is summed from the `target` of the `heaviest` row, which unlike
    /// that of a light one cannot lie far from it.
    fn sum_output(
        &mut self,
        samples: &[NodeSample],
        heaviest: &NodeSample,
        target: impl Fn(&NodeSample) -> f64,
    ) -> Result<()> {
        let origin = target(heaviest);
        if samples.len() == 1 {
            // Half the nodes of a full tree.
            self.centres.push(origin);
            self.totals.push(0.0);
            return Ok(());
        }
        let pairs = samples.iter().map(|sample| (target(sample), sample.weight));
        let mut sum = 0.0;
        let mut is_pure = true;
        for (y, weight) in pairs.clone() {
            sum += weight * (y - origin);
            is_pure &= y == origin;
        }
        let centre = match self.criterion {
            Criterion::AbsoluteError => weighted_median(&mut memory::collect(pairs.clone())?),
            _ => origin + sum / self.weight,
        };
        let mut total = 0.0;
        let mut loss = 0.0;
        for (y, weight) in pairs.clone() {
            total += weight * (y - centre);
            loss += match self.criterion {
                Criterion::AbsoluteError => weight * (y - centre).abs(),
                Criterion::Poisson if centre > 0.0 => weight * deviance(y - centre, centre),
                _ => weight * (y - centre) * (y - centre),
            };
        }
        if self.criterion == Criterion::SquaredError {
            // This is what the rounding of the mean added.
            loss -= total * total / self.weight;
        }
        let impurity = loss.max(0.0) / (self.weight * self.n_outputs as f64);
        self.is_pure &= is_pure;
        self.impurity += impurity;
        self.gain_scale += match self.criterion {
            Criterion::AbsoluteError => impurity.min(typical_size(pairs.map(|(y, _)| y - centre))),
            _ => impurity,
        };
        self.centres.push(centre);
        self.totals.push(total);
        Ok(())
    }

    /// Finds how the search is to tell a side whose targets are all zero.
    fn survey_positives(&mut self, values: &[f64], samples: &[NodeSample]) {
        let width = self.n_outputs;
        let row = |sample: &NodeSample| &values[sample.row as usize * width..][..width];
        let least_of = |sample: &NodeSample| {
            let positive = |&y: &f64| if y > 0.0 { y } else { f64::INFINITY };
            sample.weight * row(sample).iter().map(positive).fold(f64::INFINITY, f64::min)
        };
        self.least_positive = samples.iter().map(least_of).fold(f64::INFINITY, f64::min);
        let greatest_sum = self.weight * self.centres.iter().copied().fold(0.0, f64::max);
        self.counts_positives = self.least_positive < 1e-10 * greatest_sum;
        if self.counts_positives {
            let count = |output| samples.iter().filter(|sample| row(sample)[output] > 0.0).count();
            self.totals.extend((0..width).map(|output| count(output) as f64));
        }
    }

    /// The places of a bin that hold weights of classes, or sums of quantities.
    pub fn target_places(&self) -> Range<usize> {
        if self.criterion.classifies() { 0..self.classes.len() } else { 1..1 + self.n_outputs }
    }

    /// The place in a bin of the class that `sample` has in an `output`.
    #[inline(always)]
    pub fn place_of_class(&self, sample: &NodeSample, output: usize) -> usize {
        match self.targets {
            Targets::Classes { labels, .. } if self.n_outputs > 1 => {
                let label = labels.row(sample.row as usize)[output];
                self.places[self.offsets[output] + label as usize] as usize
            }
            _ => sample.place as usize,
        }
    }

    /// Whether a bin is the sum of [`pair`](Self::pair)s.
    #[inline(always)]
    pub fn is_pair(&self) -> bool {
        self.n_outputs == 1 && self.classes.len() <= 2 && !self.counts_positives
    }

    /// What `sample` adds to the sum of the first quantity.
    #[inline(always)]
    pub fn deviation(&self, sample: &NodeSample) -> f64 {
        sample.weight * (sample.target - self.centres[0])
    }

    /// Whether a bin is a count for each class of one output, and small enough for `f32` to hold.
    #[inline(always)]
    pub fn counts_rows(&self) -> bool {
        let is_small = self.weight < f64::from(1 << f32::MANTISSA_DIGITS);
        self.is_whole && is_small && self.n_outputs == 1 && self.criterion.classifies()
    }

    /// What `sample` adds to a bin of two places: one output, of a quantity or two classes.
    #[inline(always)]
    pub fn pair(&self, sample: &NodeSample) -> [f64; 2] {
        if !self.criterion.classifies() {
            return [sample.weight, self.deviation(sample)];
        }
        let second = sample.weight * f64::from(sample.place);
        [sample.weight - second, second]
    }

    /// The sum of the [`pair`](Self::pair)s of `samples`.
    pub fn pair_of(&self, samples: &[NodeSample]) -> [f64; 2] {
        samples
            .iter()
            .map(|sample| self.pair(sample))
            .fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]])
    }

    /// The weights of the only two classes, if a child's can be taken from them exactly.
    pub fn counts(&self) -> Option<[f64; 2]> {
        (self.counts_rows() && self.places.len() == 2).then(|| [self.totals[0], self.totals[1]])
    }

    /// Calls `add` with each place of a bin that `sample` adds to, and the amount.
    #[inline(always)]
    pub fn spread(&self, sample: &NodeSample, mut add: impl FnMut(usize, f64)) {
        match self.targets {
            Targets::Classes { .. } if self.n_outputs == 1 => {
                add(sample.place as usize, sample.weight)
            }
            Targets::Values(_) if self.is_pair() => {
                add(0, sample.weight);
                add(1, self.deviation(sample));
            }
            Targets::Classes { labels, .. } => {
                for (&label, offset) in labels.row(sample.row as usize).iter().zip(&self.offsets) {
                    add(self.places[offset + label as usize] as usize, sample.weight);
                }
            }
            Targets::Values(values) => {
                add(0, sample.weight);
                for (output, value) in values.row(sample.row as usize).iter().enumerate() {
                    add(1 + output, sample.weight * (value - self.centres[output]));
                    if self.counts_positives {
                        add(1 + self.n_outputs + output, f64::from(*value > 0.0));
                    }
                }
            }
        }
    }

    /// The weight of the rows in `bin`.
    pub fn weight_of(&self, bin: &[f64]) -> f64 {
        if self.criterion.classifies() {
            bin.iter().sum::<f64>() / self.n_outputs as f64
        } else {
            bin[0]
        }
    }

    /// For one output, what a monotonic constraint is about: the mean, or the second class's share.
    pub fn level_of(&self, bin: impl Fn(usize) -> f64, weight: f64) -> f64 {
        match self.places.get(1) {
            _ if !self.criterion.classifies() => self.centres[0] + bin(1) / weight,
            Some(&place) if place != u32::MAX => bin(place as usize) / weight,
            _ => 0.0,
        }
    }

    /// A sweep keeps the squared weights of the classes on its right by subtraction, whose rounding grows
    /// beside them. So it sums them afresh whenever that side has fallen to this share of its weight.
    /// Whole weights leave no rounding.
    #[inline(always)]
    pub fn stale_share(&self) -> f64 {
        if self.counts_rows() { 0.0 } else { 0.125 }
    }

    /// Gains that differ by less than this differ by rounding, and tie.
    #[inline(always)]
    pub fn margin(&self) -> f64 {
        1e-13 * self.gain_scale * self.weight * self.n_outputs as f64
    }
}

/// Roughly the geometric mean of the sizes that are not zero, which a few huge ones hardly move.
fn typical_size(values: impl Iterator<Item = f64>) -> f64 {
    // The bits of a positive float are close to a linear function of its logarithm.
    let logs = values.filter(|&value| value != 0.0).map(|value| value.abs().to_bits() >> 32);
    let (sum, count) = logs.fold((0, 0), |(sum, count), log| (sum + log, count + 1));
    f64::from_bits((sum / count.max(1)) << 32)
}

/// Half the Poisson deviance of y = `mean + lead` from `mean`, which is y ln(y / mean) - lead.
#[inline(always)]
pub(super) fn deviance(lead: f64, mean: f64) -> f64 {
    if mean + lead > 0.0 { (mean + lead) * (lead / mean).ln_1p() - lead } else { mean }
}
