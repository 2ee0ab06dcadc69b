//! The gain of a split, kept up to date as rows cross from its right side to its left.
//!
//! A gain is the fall in weight times impurity, summed over the outputs. For one output, a row
//! costs O(1) however many classes there are.

use std::sync::LazyLock;

use fearless_simd::f64x4;

use super::node::NodeSample;
use super::stats::{BIN_STEP, Stats, deviance};
use crate::simd::{Simd, SimdBase, SimdFloat};

/// The left side of a split of a node.
pub(super) trait Sweep {
    /// Empties it. The rows at the places `order` are about to cross, in that order.
    fn reset(&mut self, order: impl DoubleEndedIterator<Item = usize> + Clone);
    fn add(&mut self, sample: &NodeSample);
    fn add_bin<S: Simd>(&mut self, simd: S, bin: &[f64]);
    fn weight(&self) -> f64;
    fn gain(&self) -> f64;
    /// [`Stats::level_of`] the left side and the right.
    fn levels(&self) -> (f64, f64);
}

/// The weight on the right, which rounding must not take to zero.
#[inline(always)]
fn right_weight(whole: f64, left: f64) -> f64 {
    let rest = whole - left;
    let least = f64::EPSILON * whole;
    if rest > least { rest } else { least }
}

fn levels(stats: &Stats, left: &[f64], weight: f64) -> (f64, f64) {
    let right = |place: usize| stats.totals[place] - left[place];
    (
        stats.level_of(|place| left[place], weight),
        stats.level_of(right, right_weight(stats.weight, weight)),
    )
}

/// x log₂ x, from a table for the small whole numbers that most weights add up to.
#[inline(always)]
pub(super) fn x_log_x(x: f64) -> f64 {
    static TABLE: LazyLock<Vec<f64>> =
        LazyLock::new(|| (0..1 << 14).map(|i| slow(f64::from(i))).collect());
    fn slow(x: f64) -> f64 {
        if x > 0.0 { x * x.log2() } else { 0.0 }
    }
    TABLE
        .get(x as u32 as usize)
        .filter(|_| f64::from(x as u32) == x)
        .map_or_else(|| slow(x), |&known| known)
}

/// Gini's impurity or the entropy. Each needs only the sum, over the classes on a side, of a term
/// in their weights: x² or x log x.
pub(super) struct Classes<'a, const ENTROPY: bool> {
    stats: &'a Stats<'a>,
    /// What the loop needs of `stats`, where it can stay in registers.
    totals: &'a [f64],
    node_weight: f64,
    outputs: f64,
    left: &'a mut [f64],
    weight: f64,
    sums: [f64; 2],
    whole: f64,
    unsplit: f64,
    stale_below: f64,
}

impl<'a, const ENTROPY: bool> Classes<'a, ENTROPY> {
    #[inline(always)]
    pub fn new(stats: &'a Stats, left: &'a mut [f64]) -> Self {
        let whole = stats.totals.iter().map(|&total| Self::term(total)).sum();
        let totals = &stats.totals[..left.len()];
        let node_weight = stats.weight;
        let outputs = stats.n_outputs as f64;
        let mut new = Self {
            stats,
            totals,
            node_weight,
            outputs,
            left,
            weight: 0.0,
            sums: [0.0, whole],
            whole,
            unsplit: 0.0,
            stale_below: node_weight * stats.stale_share(),
        };
        new.unsplit = new.purity(whole, stats.weight);
        new
    }

    #[inline(always)]
    fn term(weight: f64) -> f64 {
        if ENTROPY { x_log_x(weight) } else { weight * weight }
    }

    /// Minus weight times impurity, up to a term that is the same for every split.
    #[inline(always)]
    fn purity(&self, sum: f64, weight: f64) -> f64 {
        let outputs = self.outputs;
        // A side of tiny weight holds mostly the rounding of the subtractions that left it so.
        let (purity, most) = if ENTROPY {
            (sum - outputs * x_log_x(weight), 0.0)
        } else {
            (sum / weight, outputs * weight)
        };
        if purity < most { purity } else { most }
    }

    #[inline(always)]
    fn shift(&mut self, place: usize, weight: f64) {
        let left = self.left[place];
        let right = self.totals[place] - self.left[place];
        self.left[place] = left + weight;
        self.sums[0] += Self::term(left + weight) - Self::term(left);
        self.sums[1] += Self::term(right - weight) - Self::term(right);
    }
}

impl<const ENTROPY: bool> Sweep for Classes<'_, ENTROPY> {
    #[inline(always)]
    fn reset(&mut self, _: impl Iterator) {
        self.left.fill(0.0);
        self.weight = 0.0;
        self.sums = [0.0, self.whole];
        self.stale_below = self.node_weight * self.stats.stale_share();
    }

    #[inline(always)]
    fn add(&mut self, sample: &NodeSample) {
        self.weight += sample.weight;
        if self.outputs == 1.0 {
            self.shift(sample.place as usize, sample.weight);
        } else {
            self.stats.spread(
                sample,
                #[inline(always)]
                |place, weight| self.shift(place, weight),
            );
        }
        let rest = right_weight(self.node_weight, self.weight);
        if !ENTROPY && rest < self.stale_below {
            let right = self.totals.iter().zip(&*self.left).map(|(total, left)| total - left);
            self.sums[1] = right.map(Self::term).sum();
            self.stale_below = rest * self.stats.stale_share();
        }
    }

    #[inline(always)]
    fn add_bin<S: Simd>(&mut self, simd: S, bin: &[f64]) {
        if ENTROPY {
            self.weight += self.stats.weight_of(bin);
            return bin
                .iter()
                .enumerate()
                .filter(|(_, weight)| **weight != 0.0)
                .for_each(|(place, &weight)| self.shift(place, weight));
        }
        let [mut weight, mut left_sum, mut right_sum] = [f64x4::splat(simd, 0.0); 3];
        let given = bin.as_chunks::<BIN_STEP>().0.iter().zip(self.totals.as_chunks::<BIN_STEP>().0);
        for (out, (bin, totals)) in self.left.as_chunks_mut::<BIN_STEP>().0.iter_mut().zip(given) {
            let left = f64x4::load_array_ref(simd, out) + f64x4::load_array_ref(simd, bin);
            let right = f64x4::load_array_ref(simd, totals) - left;
            left.store_array(out);
            weight += left;
            left_sum = left.mul_add(left, left_sum);
            right_sum = right.mul_add(right, right_sum);
        }
        self.weight = weight.reduce_sum();
        if self.outputs > 1.0 {
            self.weight /= self.outputs;
        }
        self.sums = [left_sum.reduce_sum(), right_sum.reduce_sum()];
    }

    #[inline(always)]
    fn weight(&self) -> f64 {
        self.weight
    }

    #[inline(always)]
    fn gain(&self) -> f64 {
        self.purity(self.sums[0], self.weight)
            + self.purity(self.sums[1], right_weight(self.node_weight, self.weight))
            - self.unsplit
    }

    fn levels(&self) -> (f64, f64) {
        levels(self.stats, self.left, self.weight)
    }
}

/// Squared error or Poisson deviance, which need only the sums of the targets.
pub(super) struct Sums<'a, const POISSON: bool> {
    stats: &'a Stats<'a>,
    /// The first two places of the left bin and of the node's, which stay in registers.
    first: [f64; 2],
    totals: [f64; 2],
    /// The left bin's further places, if it has any.
    rest: &'a mut [f64],
}

impl<'a, const POISSON: bool> Sums<'a, POISSON> {
    #[inline(always)]
    pub fn new(stats: &'a Stats, left: &'a mut [f64]) -> Self {
        let n_counts = if POISSON && stats.counts_positives { stats.n_outputs } else { 0 };
        Self {
            stats,
            first: [0.0; 2],
            totals: [stats.totals[0], stats.totals[1]],
            rest: &mut left[..stats.n_outputs - 1 + n_counts],
        }
    }

    #[inline(always)]
    fn output_gain(&self, output: usize, left: f64, total: f64) -> f64 {
        let weight = self.first[0];
        let whole = self.totals[0];
        // The total would be zero, but for the rounding of the mean.
        let lead = left * whole - total * weight;
        let rest = right_weight(whole, weight);
        if !POISSON {
            return lead * lead / (weight * rest * whole);
        }
        let mean = self.stats.centres[output];
        let lead = lead / whole;
        let has_side_of_zeros = if self.stats.counts_positives {
            let place = 1 + self.stats.n_outputs + output;
            self.rest[place - 2] == 0.0 || self.rest[place - 2] == self.stats.totals[place]
        } else {
            (weight * mean + lead).min(rest * mean - lead) < 0.5 * self.stats.least_positive
        };
        // A side whose mean is zero has no finite deviance for any other count.
        if has_side_of_zeros {
            return f64::NEG_INFINITY;
        }
        deviance(lead, weight * mean) + deviance(-lead, rest * mean)
    }
}

impl<const POISSON: bool> Sweep for Sums<'_, POISSON> {
    #[inline(always)]
    fn reset(&mut self, _: impl Iterator) {
        self.first = [0.0; 2];
        if !self.rest.is_empty() {
            self.rest.fill(0.0);
        }
    }

    #[inline(always)]
    fn add(&mut self, sample: &NodeSample) {
        if self.rest.is_empty() {
            self.first =
                [self.first[0] + sample.weight, self.first[1] + self.stats.deviation(sample)];
            return;
        }
        self.stats.spread(
            sample,
            #[inline(always)]
            |place, amount| match place {
                0 => self.first[0] += amount,
                1 => self.first[1] += amount,
                _ => self.rest[place - 2] += amount,
            },
        );
    }

    #[inline(always)]
    fn add_bin<S: Simd>(&mut self, _: S, bin: &[f64]) {
        self.first = [self.first[0] + bin[0], self.first[1] + bin[1]];
        if !self.rest.is_empty() {
            self.rest.iter_mut().zip(&bin[2..]).for_each(|(sum, part)| *sum += part);
        }
    }

    #[inline(always)]
    fn weight(&self) -> f64 {
        self.first[0]
    }

    #[inline(always)]
    fn gain(&self) -> f64 {
        let mut gain = self.output_gain(0, self.first[1], self.totals[1]);
        let sums = if POISSON { &self.rest[..self.stats.n_outputs - 1] } else { &self.rest[..] };
        for (place, &left) in sums.iter().enumerate() {
            gain += self.output_gain(place + 1, left, self.stats.totals[place + 2]);
        }
        gain
    }

    #[inline(always)]
    fn levels(&self) -> (f64, f64) {
        // A copy, so that the sums themselves need no address.
        let left = self.first;
        levels(self.stats, &left, left[0])
    }
}
