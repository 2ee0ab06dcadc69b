//! Absolute error, whose gain no sum can track: that of every prefix and suffix of the rows is found
//! beforehand, by two heaps that meet at the weighted median. O(m log m) for m rows.
//!
//! Targets are measured from the node's median. A side gains by moving from there to its own median, and
//! only the targets between the two add their values to that gain. So a far target costs no digits.

use std::collections::BinaryHeap;

use super::node::NodeSample;
use super::scan::Search;
use super::sweep::Sweep;
use crate::simd::Simd;
use crate::tree::Targets;
use crate::{Result, memory};

/// The rows between two looks for Ctrl-C: about a millisecond of them.
const ROWS_PER_CHECK: usize = 8192;

/// A target and its weight, ordered by the target.
#[derive(PartialEq)]
struct Entry {
    value: f64,
    weight: f64,
}

impl Eq for Entry {}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.value.total_cmp(&other.value)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// A compensated sum (Knuth's TwoSum), in which a huge term that is added and taken away leaves no trace.
#[derive(Default)]
struct Sum {
    rounded: f64,
    error: f64,
}

impl Sum {
    fn add(&mut self, term: f64) {
        let sum = self.rounded + term;
        let taken = sum - self.rounded;
        self.error += (self.rounded - (sum - taken)) + (term - taken);
        self.rounded = sum;
    }

    fn value(&self) -> f64 {
        self.rounded + self.error
    }
}

/// The weighted median of the targets so far.
struct RunningMedian {
    /// The targets up to the median, which is on top.
    low: BinaryHeap<Entry>,
    /// The others, negated so that the nearest is on top.
    high: BinaryHeap<Entry>,
    /// The weight of `low` less that of `high`.
    imbalance: Sum,
    /// The weighted distances from zero of the targets between zero and the median.
    between: Sum,
}

impl RunningMedian {
    fn with_capacity(len: usize) -> Result<Self> {
        Ok(Self {
            low: memory::with_capacity(len)?.into(),
            high: memory::with_capacity(len)?.into(),
            imbalance: Sum::default(),
            between: Sum::default(),
        })
    }

    fn clear(&mut self) {
        self.low.clear();
        self.high.clear();
        self.imbalance = Sum::default();
        self.between = Sum::default();
    }

    /// Adds a target. Returns the median, and how far the absolute error is lower there than at zero.
    fn add(&mut self, value: f64, weight: f64) -> (f64, f64) {
        if self.low.peek().is_some_and(|top| value > top.value) {
            self.high.push(Entry { value: -value, weight });
            self.imbalance.add(-weight);
            self.between.add((-value).max(0.0) * weight);
        } else {
            self.low.push(Entry { value, weight });
            self.imbalance.add(weight);
            self.between.add(value.max(0.0) * weight);
        }
        while self.imbalance.value() < 0.0 && !self.high.is_empty() {
            self.imbalance.add(2.0 * hand_over(&mut self.high, &mut self.low, &mut self.between));
        }
        while self.low.len() > 1
            && self.low.peek().is_some_and(|top| self.imbalance.value() >= 2.0 * top.weight)
        {
            self.imbalance.add(-2.0 * hand_over(&mut self.low, &mut self.high, &mut self.between));
        }
        let lowest = self.low.peek().map_or(value, |top| top.value);
        let imbalance = self.imbalance.value();
        let gain = 2.0 * self.between.value() - lowest * imbalance;
        match self.high.peek() {
            Some(next) if imbalance == 0.0 => (lowest.midpoint(-next.value), gain),
            _ => (lowest, gain),
        }
    }
}

/// Moves the top of one heap to the other, and returns its weight.
fn hand_over(from: &mut BinaryHeap<Entry>, to: &mut BinaryHeap<Entry>, between: &mut Sum) -> f64 {
    let Some(Entry { value, weight }) = from.pop() else { return 0.0 };
    between.add(-value * weight);
    to.push(Entry { value: -value, weight });
    weight
}

/// A cut of the rows in their present order.
#[derive(Clone, Copy, Default)]
struct Sides {
    gain: f64,
    medians: [f64; 2],
}

pub(super) struct Absolute<'a> {
    search: Search<'a>,
    running: RunningMedian,
    /// One for each number of rows on the left.
    cuts: Vec<Sides>,
    count: usize,
    weight: f64,
    /// After an interruption, the gains mean nothing.
    pub outcome: Result<()>,
}

impl<'a> Absolute<'a> {
    pub fn new(search: Search<'a>) -> Result<Self> {
        let len = search.samples.len();
        Ok(Self {
            search,
            running: RunningMedian::with_capacity(len)?,
            cuts: memory::filled(Sides::default(), len + 1)?,
            count: 0,
            weight: 0.0,
            outcome: Ok(()),
        })
    }

    /// Adds one output's gain on the left (0) or right (1) `side` of each cut. The rows at `order` join
    /// that side in turn.
    fn add_side(
        &mut self,
        output: usize,
        side: usize,
        order: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let Search { stats, samples, ctx, .. } = self.search;
        let Targets::Values(values) = stats.targets else { return Ok(()) };
        let centre = stats.centres[output];
        // A node that is too small to look among its rows may still have thousands of outputs.
        if output % 32 == 31 {
            ctx.check_interrupt()?;
        }
        self.running.clear();
        for (count, sample) in (1..).zip(order.map(|index| &samples[index])) {
            if count % ROWS_PER_CHECK == 256 {
                ctx.check_interrupt()?;
            }
            let target = match output {
                0 => sample.target,
                _ => values.row(sample.row as usize)[output],
            };
            let (median, gain) = self.running.add(target - centre, sample.weight);
            let cut = &mut self.cuts[if side == 0 { count } else { samples.len() - count }];
            cut.gain += gain;
            cut.medians[side] = centre + median;
        }
        Ok(())
    }
}

impl Sweep for Absolute<'_> {
    fn reset(&mut self, order: impl DoubleEndedIterator<Item = usize> + Clone) {
        self.count = 0;
        self.weight = 0.0;
        self.cuts.fill(Sides::default());
        self.outcome = self.outcome.clone().and_then(|()| {
            (0..self.search.stats.n_outputs).try_for_each(|output| {
                self.add_side(output, 0, order.clone())?;
                self.add_side(output, 1, order.clone().rev())
            })
        });
    }

    fn add(&mut self, sample: &NodeSample) {
        self.count += 1;
        self.weight += sample.weight;
    }

    fn add_bin<S: Simd>(&mut self, _: S, _: &[f64]) {
        unreachable!("absolute error is only swept over sorted rows");
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn gain(&self) -> f64 {
        self.cuts[self.count].gain - self.cuts[0].gain
    }

    fn levels(&self) -> (f64, f64) {
        self.cuts[self.count].medians.into()
    }
}
