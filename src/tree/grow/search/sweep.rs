//! The sums of a split, kept up to date as samples move from its right side to its left.
//!
//! With one output, moving a sample and finding the new gain cost O(1), however many classes there
//! are.

use fearless_simd::f64x4;

use crate::simd::{Simd, SimdBase, SimdFloat};
use crate::tree::grow::gain::{
    SplitSums, entropy_purity, gini_purity, right_weight, squared_error_gains, x_log_x,
};
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::{BIN_ALIGNMENT, NodeStats};

/// A split of a node, whose left side grows.
pub(super) trait Sweep {
    /// Empties the left side.
    fn reset(&mut self);

    /// Announces, after a reset, the positions of all the samples in the order of their moving.
    #[inline(always)]
    fn look_ahead(&mut self, _order: impl DoubleEndedIterator<Item = usize> + Clone) {}

    /// Moves a sample to the left side.
    fn move_sample(&mut self, sample: &NodeSample);

    fn left_weight(&self) -> f64;

    /// The gain, which is minus infinity if the criterion forbids the split.
    fn gain(&self) -> f64;

    /// The [prediction](NodeStats::prediction) of the left side and of the right.
    fn predictions(&self) -> (f64, f64);
}

/// A sweep of a criterion that sums determine, which is any but absolute error.
pub(super) trait BinSweep: Sweep {
    /// Moves all the samples of a bin to the left side.
    fn move_bin<S: Simd>(&mut self, simd: S, bin: &[f64]);
}

/// Evaluates `$body`, compiled for the processor, with the [`BinSweep`] of the criterion of
/// `$stats`. `$left` is a buffer of the length of a bin.
macro_rules! with_bin_sweep {
    ($stats:expr, $($rest:tt)*) => {
        match $stats.criterion {
            $crate::tree::Criterion::Gini => {
                with_bin_sweep!(@ClassSweep<false>, $stats, $($rest)*)
            }
            $crate::tree::Criterion::Entropy => {
                with_bin_sweep!(@ClassSweep<true>, $stats, $($rest)*)
            }
            $crate::tree::Criterion::SquaredError => {
                with_bin_sweep!(@RegressionSweep<false>, $stats, $($rest)*)
            }
            $crate::tree::Criterion::Poisson => {
                with_bin_sweep!(@RegressionSweep<true>, $stats, $($rest)*)
            }
            $crate::tree::Criterion::AbsoluteError => unreachable!("absolute error has no bins"),
        }
    };
    (
        @$kind:ident<$flag:literal>,
        $stats:expr, $left:expr, $simd:ident, $sweep:ident => $body:expr
    ) => {
        $crate::simd::vectorized!($simd => {
            let $sweep = &mut $crate::tree::grow::search::sweep::$kind::<$flag>::new($stats, $left);
            $body
        })
    };
}
pub(super) use with_bin_sweep;

/// The predictions of both sides, given the bin and the weight of the left one.
fn predictions(stats: &NodeStats, left: &[f64], left_weight: f64) -> (f64, f64) {
    let right = |slot: usize| stats.totals[slot] - left[slot];
    (
        stats.prediction(|slot| left[slot], left_weight),
        stats.prediction(right, right_weight(stats.weight, left_weight)),
    )
}

/// The sweep for Gini impurity or for entropy. Each needs only the sum, over the classes on a side,
/// of a term in their weights: x² or x log x.
pub(super) struct ClassSweep<'a, const ENTROPY: bool> {
    stats: &'a NodeStats<'a>,
    // These three are copied from `stats`, so that they can stay in registers.
    totals: &'a [f64],
    node_weight: f64,
    n_outputs: f64,

    node_terms: f64,
    node_purity: f64,
    /// The weight of each class on the left.
    left: &'a mut [f64],
    left_weight: f64,
    left_terms: f64,
    right_terms: f64,
    /// The right side's weight below which `right_terms` is summed afresh.
    refresh_below: f64,
}

impl<'a, const ENTROPY: bool> ClassSweep<'a, ENTROPY> {
    #[inline(always)]
    pub fn new(stats: &'a NodeStats, left: &'a mut [f64]) -> Self {
        let node_terms = stats.totals.iter().map(|&total| Self::term(total)).sum();
        let n_outputs = stats.n_outputs as f64;
        Self {
            stats,
            totals: &stats.totals[..left.len()],
            node_weight: stats.weight,
            n_outputs,
            node_terms,
            node_purity: Self::purity(node_terms, stats.weight, n_outputs),
            left,
            left_weight: 0.0,
            left_terms: 0.0,
            right_terms: node_terms,
            refresh_below: stats.weight * stats.refresh_fraction(),
        }
    }

    #[inline(always)]
    fn term(class_weight: f64) -> f64 {
        if ENTROPY { x_log_x(class_weight) } else { class_weight * class_weight }
    }

    #[inline(always)]
    fn purity(terms: f64, weight: f64, n_outputs: f64) -> f64 {
        if ENTROPY {
            entropy_purity(terms, weight, n_outputs)
        } else {
            gini_purity(terms, weight, n_outputs)
        }
    }

    /// Moves some `weight` of the class in `slot` to the left.
    #[inline(always)]
    fn move_class_weight(&mut self, slot: usize, weight: f64) {
        let left = self.left[slot];
        let right = self.totals[slot] - left;
        self.left[slot] = left + weight;
        self.left_terms += Self::term(left + weight) - Self::term(left);
        self.right_terms += Self::term(right - weight) - Self::term(right);
    }
}

impl<const ENTROPY: bool> Sweep for ClassSweep<'_, ENTROPY> {
    #[inline(always)]
    fn reset(&mut self) {
        self.left.fill(0.0);
        self.left_weight = 0.0;
        self.left_terms = 0.0;
        self.right_terms = self.node_terms;
        self.refresh_below = self.node_weight * self.stats.refresh_fraction();
    }

    #[inline(always)]
    fn move_sample(&mut self, sample: &NodeSample) {
        self.left_weight += sample.weight;
        if self.n_outputs == 1.0 {
            self.move_class_weight(sample.class_index as usize, sample.weight);
        } else {
            self.stats.for_each_contribution(
                sample,
                #[inline(always)]
                |slot, weight| self.move_class_weight(slot, weight),
            );
        }

        let right_weight = right_weight(self.node_weight, self.left_weight);
        if !ENTROPY && right_weight < self.refresh_below {
            let right = self.totals.iter().zip(&*self.left).map(|(total, left)| total - left);
            self.right_terms = right.map(Self::term).sum();
            self.refresh_below = right_weight * self.stats.refresh_fraction();
        }
    }

    #[inline(always)]
    fn left_weight(&self) -> f64 {
        self.left_weight
    }

    #[inline(always)]
    fn gain(&self) -> f64 {
        let right_weight = right_weight(self.node_weight, self.left_weight);
        Self::purity(self.left_terms, self.left_weight, self.n_outputs)
            + Self::purity(self.right_terms, right_weight, self.n_outputs)
            - self.node_purity
    }

    fn predictions(&self) -> (f64, f64) {
        predictions(self.stats, self.left, self.left_weight)
    }
}

impl<const ENTROPY: bool> BinSweep for ClassSweep<'_, ENTROPY> {
    #[inline(always)]
    fn move_bin<S: Simd>(&mut self, simd: S, bin: &[f64]) {
        // Logarithms are slow, so only the classes that the bin has are updated.
        if ENTROPY {
            self.left_weight += self.stats.weight_of(bin);
            for (slot, &weight) in bin.iter().enumerate() {
                if weight != 0.0 {
                    self.move_class_weight(slot, weight);
                }
            }
            return;
        }

        // Squares are fast, so they are all summed afresh, four classes at a time.
        let mut left_weight = f64x4::splat(simd, 0.0);
        let mut left_squares = f64x4::splat(simd, 0.0);
        let mut right_squares = f64x4::splat(simd, 0.0);
        let (bin, _) = bin.as_chunks::<BIN_ALIGNMENT>();
        let (totals, _) = self.totals.as_chunks::<BIN_ALIGNMENT>();
        let (left_bin, _) = self.left.as_chunks_mut::<BIN_ALIGNMENT>();
        for (sums, (added, totals)) in left_bin.iter_mut().zip(bin.iter().zip(totals)) {
            let left = f64x4::load_array_ref(simd, sums) + f64x4::load_array_ref(simd, added);
            let right = f64x4::load_array_ref(simd, totals) - left;
            left.store_array(sums);
            left_weight += left;
            left_squares = left.mul_add(left, left_squares);
            right_squares = right.mul_add(right, right_squares);
        }

        self.left_weight = left_weight.reduce_sum();
        if self.n_outputs > 1.0 {
            self.left_weight /= self.n_outputs;
        }
        self.left_terms = left_squares.reduce_sum();
        self.right_terms = right_squares.reduce_sum();
    }
}

/// The first two slots of a regression's bin are its weight and the first output's sum.
const LEADING_SLOTS: usize = 2;

/// The sweep for squared error or for Poisson deviance. Each needs only the sums of the targets.
pub(super) struct RegressionSweep<'a, const POISSON: bool> {
    stats: &'a NodeStats<'a>,
    // The leading slots of the node's bin and of the left one have fields of their own, so that
    // they can stay in registers.
    node_weight: f64,
    node_sum: f64,
    left_weight: f64,
    left_sum: f64,
    /// The other slots of the left bin. With one output there are usually none.
    left_tail: &'a mut [f64],
}

impl<'a, const POISSON: bool> RegressionSweep<'a, POISSON> {
    #[inline(always)]
    pub fn new(stats: &'a NodeStats, left: &'a mut [f64]) -> Self {
        let n_counts = if POISSON && stats.counts_positives { stats.n_outputs } else { 0 };
        Self {
            stats,
            node_weight: stats.totals[0],
            node_sum: stats.totals[1],
            left_weight: 0.0,
            left_sum: 0.0,
            left_tail: &mut left[..stats.n_outputs - 1 + n_counts],
        }
    }

    #[inline(always)]
    fn output_gain(&self, output: usize, left_sum: f64, node_sum: f64) -> f64 {
        let sums = SplitSums {
            node_weight: self.node_weight,
            node_sum,
            left_weight: self.left_weight,
            left_sum,
            right_weight: right_weight(self.node_weight, self.left_weight),
        };
        if !POISSON {
            sums.squared_error_gain(1.0)
        } else if self.has_side_of_zeros(output, sums) {
            // A prediction of zero has an infinite deviance for any other count.
            f64::NEG_INFINITY
        } else {
            sums.poisson_gain(self.stats.centers[output])
        }
    }

    /// Whether the targets of an `output` are all zero on one side.
    #[inline(always)]
    fn has_side_of_zeros(&self, output: usize, sums: SplitSums<f64>) -> bool {
        let stats = self.stats;
        if stats.counts_positives {
            let slot = 1 + stats.n_outputs + output;
            let n_left = self.left_tail[slot - LEADING_SLOTS];
            n_left == 0.0 || n_left == stats.totals[slot]
        } else {
            let [left, right] = sums.target_sums(stats.centers[output]);
            left.min(right) < 0.5 * stats.min_positive
        }
    }
}

impl<const POISSON: bool> Sweep for RegressionSweep<'_, POISSON> {
    #[inline(always)]
    fn reset(&mut self) {
        self.left_weight = 0.0;
        self.left_sum = 0.0;
        if !self.left_tail.is_empty() {
            self.left_tail.fill(0.0);
        }
    }

    #[inline(always)]
    fn move_sample(&mut self, sample: &NodeSample) {
        if self.left_tail.is_empty() {
            self.left_weight += sample.weight;
            self.left_sum += self.stats.weighted_residual(sample);
            return;
        }
        if !POISSON {
            self.left_weight += sample.weight;
            self.left_sum += self.stats.weighted_residual(sample);
            let residuals = self.stats.weighted_residuals(sample).skip(1);
            return self.left_tail.iter_mut().zip(residuals).for_each(|(sum, own)| *sum += own);
        }
        self.stats.for_each_contribution(
            sample,
            #[inline(always)]
            |slot, amount| match slot {
                0 => self.left_weight += amount,
                1 => self.left_sum += amount,
                _ => self.left_tail[slot - LEADING_SLOTS] += amount,
            },
        );
    }

    #[inline(always)]
    fn left_weight(&self) -> f64 {
        self.left_weight
    }

    #[inline(always)]
    fn gain(&self) -> f64 {
        let mut gain = self.output_gain(0, self.left_sum, self.node_sum);

        if !POISSON && self.left_tail.is_empty() {
            return gain;
        }

        // Under Poisson deviance, counts may follow the sums.
        let left_sums = &self.left_tail[..self.stats.n_outputs - 1];
        let node_sums = &self.stats.totals[LEADING_SLOTS..][..left_sums.len()];
        if !POISSON {
            return gain
                + squared_error_gains(self.node_weight, self.left_weight, node_sums, left_sums);
        }
        for (output, (&left_sum, &node_sum)) in (1..).zip(left_sums.iter().zip(node_sums)) {
            gain += self.output_gain(output, left_sum, node_sum);
        }
        gain
    }

    #[inline(always)]
    fn predictions(&self) -> (f64, f64) {
        // The sums are copied, so that the fields need no address and can stay in registers.
        predictions(self.stats, &[self.left_weight, self.left_sum], self.left_weight)
    }
}

impl<const POISSON: bool> BinSweep for RegressionSweep<'_, POISSON> {
    #[inline(always)]
    fn move_bin<S: Simd>(&mut self, _: S, bin: &[f64]) {
        self.left_weight += bin[0];
        self.left_sum += bin[1];
        if !self.left_tail.is_empty() {
            for (sum, added) in self.left_tail.iter_mut().zip(&bin[LEADING_SLOTS..]) {
                *sum += added;
            }
        }
    }
}
