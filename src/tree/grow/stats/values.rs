//! Finds the centre and the loss of a node's numeric targets.
//!
//! One pass finds each output's centre, and a second sums the residuals from it, so that the offset
//! of the targets costs no digits. For m samples it costs O(m) for each output.

use super::NodeStats;
use crate::data::weighted_median;
use crate::simd::vectorized;
use crate::tree::Criterion;
use crate::tree::grow::gain::poisson_deviance;
use crate::tree::grow::sample::NodeSample;
use crate::{Result, memory};

/// A positive target counts as lost in the rounding of a sum if it is below this fraction of it.
/// The value is a heuristic, well above epsilon since the errors of many additions add up.
const NEGLIGIBLE_FRACTION: f64 = 1e-10;

impl NodeStats<'_> {
    pub(super) fn sum_values(&mut self, values: &[f64], samples: &[NodeSample]) -> Result<()> {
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
