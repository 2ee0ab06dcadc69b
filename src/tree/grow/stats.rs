//! What a node's rows add up to, in the form that the search for a split needs.
//!
//! A set of rows is summed into a *bin*: for classes, the weight of each that the node has; for
//! quantities, the weight and then each output's weighted sum. That is of differences from
//! the node's own mean, so that no offset or unit of the target costs any digits.

use super::Sample;
use crate::data::weighted_median;
use crate::tree::{Criterion, Targets};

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
}

impl<'a> Stats<'a> {
    pub fn new(criterion: Criterion, targets: Targets<'a>, is_whole: bool) -> Self {
        let (widths, mut total) = (targets.widths(), 0);
        let offsets = widths.iter().map(|width| (total, total += width).0).collect();
        Self {
            criterion,
            targets,
            n_outputs: widths.len(),
            is_whole,
            offsets,
            weight: 0.0,
            impurity: 0.0,
            is_pure: true,
            totals: Vec::new(),
            classes: Vec::new(),
            places: vec![u32::MAX; total],
            centres: Vec::new(),
        }
    }

    /// Takes up a node, and notes in its `samples` what they add to a bin.
    /// With the `counts` of two classes, the samples are as they were in a node that had both.
    pub fn open(&mut self, samples: &mut [Sample], counts: Option<[f64; 2]>) {
        self.totals.clear();
        match self.targets {
            Targets::Classes { labels, .. } => self.count_classes(labels.values(), samples, counts),
            Targets::Values(values) => self.sum_values(values.values(), samples),
        }
        self.totals.resize(self.totals.len().next_multiple_of(BIN_STEP), 0.0);
    }

    fn count_classes(&mut self, labels: &[u32], samples: &mut [Sample], counts: Option<[f64; 2]>) {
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
        self.impurity = class_impurity(self.criterion, &self.totals, self.weight, self.n_outputs);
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

    fn sum_values(&mut self, values: &[f64], samples: &[Sample]) {
        self.weight = samples.iter().map(|sample| sample.weight).sum();
        (self.impurity, self.is_pure) = (0.0, true);
        self.centres.clear();
        self.totals.push(self.weight);
        self.sum_output(samples.iter().map(|sample| (sample.target, sample.weight)));
        let width = self.n_outputs;
        for output in 1..width {
            let target = |sample: &Sample| values[sample.row as usize * width + output];
            self.sum_output(samples.iter().map(|sample| (target(sample), sample.weight)));
        }
    }

    /// Takes up the next output, from the `pairs` of a target and a weight.
    fn sum_output(&mut self, pairs: impl ExactSizeIterator<Item = (f64, f64)> + Clone) {
        let (first, _) = pairs.clone().next().expect("a node has a row");
        if pairs.len() == 1 {
            // Half the nodes of a full tree.
            self.centres.push(first);
            return self.totals.push(0.0);
        }
        let (mut sum, mut is_pure) = (0.0, true);
        for (y, weight) in pairs.clone() {
            sum += weight * (y - first);
            is_pure &= y == first;
        }
        let centre = match self.criterion {
            Criterion::AbsoluteError => weighted_median(&mut pairs.clone().collect::<Vec<_>>()),
            _ => first + sum / self.weight,
        };
        let (mut total, mut loss) = (0.0, 0.0);
        for (y, weight) in pairs {
            total += weight * (y - centre);
            loss += match self.criterion {
                Criterion::AbsoluteError => weight * (y - centre).abs(),
                Criterion::Poisson if centre > 0.0 => weight * deviance(y - centre, centre),
                _ => weight * (y - centre) * (y - centre),
            };
        }
        self.is_pure &= is_pure;
        self.impurity += loss.max(0.0) / (self.weight * self.n_outputs as f64);
        self.centres.push(centre);
        self.totals.push(total);
    }

    /// What `sample` adds to the sum of the first quantity.
    #[inline(always)]
    pub fn deviation(&self, sample: &Sample) -> f64 {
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
    pub fn pair(&self, sample: &Sample) -> [f64; 2] {
        if !self.criterion.classifies() {
            return [sample.weight, self.deviation(sample)];
        }
        let second = sample.weight * f64::from(sample.place);
        [sample.weight - second, second]
    }

    /// The sum of the [`pair`](Self::pair)s of `samples`.
    pub fn pair_of(&self, samples: &[Sample]) -> [f64; 2] {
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
    pub fn spread(&self, sample: &Sample, mut add: impl FnMut(usize, f64)) {
        match self.targets {
            Targets::Classes { .. } if self.n_outputs == 1 => {
                add(sample.place as usize, sample.weight)
            }
            Targets::Values(_) if self.n_outputs == 1 => {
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
        let scale = match self.criterion {
            Criterion::Gini | Criterion::Entropy => 1.0,
            _ => self.impurity,
        };
        1e-13 * scale * self.weight * self.n_outputs as f64
    }
}

/// The impurity of a node of total `weight` whose classes, over all outputs, have `weights`.
pub(crate) fn class_impurity(
    criterion: Criterion,
    weights: &[f64],
    weight: f64,
    n_outputs: usize,
) -> f64 {
    let shares = weights.iter().filter(|&&own| own > 0.0).map(|own| (own / weight).min(1.0));
    let sum: f64 = shares
        .map(|p| if criterion == Criterion::Gini { p * (1.0 - p) } else { -p * p.log2() })
        .sum();
    sum.abs() / n_outputs as f64
}

/// Half the Poisson deviance of y = `mean + lead` from `mean`, which is y ln(y / mean) - lead.
#[inline(always)]
pub(super) fn deviance(lead: f64, mean: f64) -> f64 {
    if mean + lead > 0.0 { (mean + lead) * (lead / mean).ln_1p() - lead } else { mean }
}
