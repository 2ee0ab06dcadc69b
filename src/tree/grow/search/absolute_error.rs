//! The sweep for absolute error, whose gain no sums determine.
//!
//! The gains of every prefix and every suffix of the sorted samples are found beforehand, by two
//! heaps that meet at the weighted median. That costs O(m log m) for m samples.
//!
//! Targets are measured from the node's median. A side gains by moving its prediction from there to
//! its own median, and only the targets between the two medians add their values to that gain. So
//! an outlier costs no digits.

use std::collections::BinaryHeap;

use super::node_view::NodeView;
use super::sweep::Sweep;
use crate::tree::Targets;
use crate::tree::grow::sample::NodeSample;
use crate::{Result, memory};

/// Cancellation is checked after the first `SAMPLES_BEFORE_CHECK` of a pass, and then once in
/// `SAMPLES_PER_CHECK`, which take about a millisecond.
const SAMPLES_BEFORE_CHECK: usize = 256;
const SAMPLES_PER_CHECK: usize = 8192;

/// A node with too few samples for those checks may have thousands of outputs. It is a heuristic.
const OUTPUTS_PER_CHECK: usize = 32;

/// A target and its weight, ordered by the target.
#[derive(PartialEq)]
struct WeightedValue {
    value: f64,
    weight: f64,
}

impl Eq for WeightedValue {}

impl Ord for WeightedValue {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.value.total_cmp(&other.value)
    }
}

impl PartialOrd for WeightedValue {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// A sum by Knuth's TwoSum, in which a huge term that is added and taken away leaves no trace.
#[derive(Default)]
struct CompensatedSum {
    rounded: f64,
    error: f64,
}

impl CompensatedSum {
    fn add(&mut self, term: f64) {
        let sum = self.rounded + term;
        let added = sum - self.rounded;
        self.error += (self.rounded - (sum - added)) + (term - added);
        self.rounded = sum;
    }

    fn value(&self) -> f64 {
        self.rounded + self.error
    }
}

/// The weighted median of the targets so far.
struct RunningMedian {
    /// The targets up to the median, which is on top.
    low: BinaryHeap<WeightedValue>,
    /// The others, negated so that the smallest is on top.
    high: BinaryHeap<WeightedValue>,
    /// The weight of `low` less that of `high`.
    imbalance: CompensatedSum,
    /// The weighted magnitudes of the targets that lie between zero and the median.
    between: CompensatedSum,
}

impl RunningMedian {
    fn with_capacity(len: usize) -> Result<Self> {
        Ok(Self {
            low: memory::with_capacity(len)?.into(),
            high: memory::with_capacity(len)?.into(),
            imbalance: CompensatedSum::default(),
            between: CompensatedSum::default(),
        })
    }

    fn clear(&mut self) {
        self.low.clear();
        self.high.clear();
        self.imbalance = CompensatedSum::default();
        self.between = CompensatedSum::default();
    }

    /// Adds a target. Returns the median, and how much lower the absolute error is there than at 0.
    fn add(&mut self, value: f64, weight: f64) -> (f64, f64) {
        if self.low.peek().is_some_and(|top| value > top.value) {
            self.high.push(WeightedValue { value: -value, weight });
            self.imbalance.add(-weight);
            self.between.add((-value).max(0.0) * weight);
        } else {
            self.low.push(WeightedValue { value, weight });
            self.imbalance.add(weight);
            self.between.add(value.max(0.0) * weight);
        }
        self.rebalance();

        let lower_median = self.low.peek().map_or(value, |top| top.value);
        let imbalance = self.imbalance.value();
        let gain = 2.0 * self.between.value() - lower_median * imbalance;
        match self.high.peek() {
            Some(next) if imbalance == 0.0 => (lower_median.midpoint(-next.value), gain),
            _ => (lower_median, gain),
        }
    }

    /// Makes `low` the fewest targets that have at least half of the weight.
    #[inline(always)]
    fn rebalance(&mut self) {
        let Self { low, high, imbalance, between } = self;
        while imbalance.value() < 0.0 && !high.is_empty() {
            imbalance.add(2.0 * move_top(high, low, between));
        }
        while low.len() > 1 && low.peek().is_some_and(|top| imbalance.value() >= 2.0 * top.weight) {
            imbalance.add(-2.0 * move_top(low, high, between));
        }
    }
}

/// Moves the top of one heap to the other, and returns its weight.
fn move_top(
    from: &mut BinaryHeap<WeightedValue>,
    to: &mut BinaryHeap<WeightedValue>,
    between: &mut CompensatedSum,
) -> f64 {
    let Some(WeightedValue { value, weight }) = from.pop() else { return 0.0 };
    between.add(-value * weight);
    to.push(WeightedValue { value: -value, weight });
    weight
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

/// A split of the samples in their present order.
#[derive(Clone, Copy, Default)]
struct ScoredSplit {
    gain: f64,
    /// The median of each [`Side`].
    medians: [f64; 2],
}

pub(super) struct AbsoluteErrorSweep<'a> {
    node: NodeView<'a>,
    running: RunningMedian,
    /// One for each number of samples on the left.
    splits: Vec<ScoredSplit>,
    n_left: usize,
    left_weight: f64,
    /// An error if the fit was cancelled. The gains then mean nothing.
    pub status: Result<()>,
}

impl<'a> AbsoluteErrorSweep<'a> {
    pub fn new(node: NodeView<'a>) -> Result<Self> {
        let n_samples = node.samples.len();
        Ok(Self {
            node,
            running: RunningMedian::with_capacity(n_samples)?,
            splits: memory::filled(ScoredSplit::default(), n_samples + 1)?,
            n_left: 0,
            left_weight: 0.0,
            status: Ok(()),
        })
    }

    /// Adds to each split the gain of one `output` on one `side`. The samples join that side in the
    /// `order` of these positions.
    fn score_side(
        &mut self,
        output: usize,
        side: Side,
        order: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let NodeView { stats, samples, ctx, .. } = self.node;
        let Targets::Values(values) = stats.targets else { return Ok(()) };
        let center = stats.centers[output];
        if (output + 1).is_multiple_of(OUTPUTS_PER_CHECK) {
            ctx.check_interrupt()?;
        }

        self.running.clear();
        for (n_joined, position) in (1..).zip(order) {
            if n_joined % SAMPLES_PER_CHECK == SAMPLES_BEFORE_CHECK {
                ctx.check_interrupt()?;
            }
            let sample = &samples[position];
            let target = match output {
                0 => sample.target,
                _ => values.row(sample.row as usize)[output],
            };
            let (median, gain) = self.running.add(target - center, sample.weight);

            let n_left = match side {
                Side::Left => n_joined,
                Side::Right => samples.len() - n_joined,
            };
            let split = &mut self.splits[n_left];
            split.gain += gain;
            split.medians[side as usize] = center + median;
        }
        Ok(())
    }
}

impl Sweep for AbsoluteErrorSweep<'_> {
    fn reset(&mut self) {
        self.n_left = 0;
        self.left_weight = 0.0;
        self.splits.fill(ScoredSplit::default());
    }

    fn look_ahead(&mut self, order: impl DoubleEndedIterator<Item = usize> + Clone) {
        if self.status.is_ok() {
            self.status = (0..self.node.stats.n_outputs).try_for_each(|output| {
                self.score_side(output, Side::Left, order.clone())?;
                self.score_side(output, Side::Right, order.clone().rev())
            });
        }
    }

    fn move_sample(&mut self, sample: &NodeSample) {
        self.n_left += 1;
        self.left_weight += sample.weight;
    }

    fn left_weight(&self) -> f64 {
        self.left_weight
    }

    fn gain(&self) -> f64 {
        self.splits[self.n_left].gain - self.splits[0].gain
    }

    fn predictions(&self) -> (f64, f64) {
        self.splits[self.n_left].medians.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::Criterion;
    use crate::tree::grow::testing::{assert_same_gain, for_each_node, naive_loss};

    #[test]
    fn every_prefix_has_the_gain_of_its_own_median() {
        for_each_node(45, |node| {
            let NodeView { stats, samples, .. } = node;
            if stats.criterion != Criterion::AbsoluteError {
                return;
            }
            let mut sweep = AbsoluteErrorSweep::new(node).unwrap();
            sweep.reset();
            sweep.look_ahead(0..samples.len());

            for n_left in 1..samples.len() {
                sweep.move_sample(&samples[n_left - 1]);
                let (left, right) = samples.split_at(n_left);
                let after = naive_loss(stats, left) + naive_loss(stats, right);
                let expected = naive_loss(stats, samples) - after;
                assert_same_gain(node, Some(sweep.gain()), Some(expected));
            }
        });
    }
}
