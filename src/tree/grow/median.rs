//! Absolute error, whose gain no sum can track: the cost of every prefix and suffix of the rows is
//! found beforehand, by two heaps that meet at the weighted median. O(m log m) for m rows.

use std::collections::BinaryHeap;

use super::Sample;
use super::stats::Stats;
use super::sweep::Sweep;
use crate::simd::Simd;
use crate::tree::Targets;

/// A value and its weight, ordered by the value.
#[derive(PartialEq)]
struct Entry(f64, f64);

impl Eq for Entry {}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// The values on one side of the median, the nearest on top. The upper side holds them negated.
#[derive(Default)]
struct Half {
    heap: BinaryHeap<Entry>,
    weight: f64,
    sum: f64,
}

impl Half {
    fn push(&mut self, entry: Entry) {
        (self.weight, self.sum) = (self.weight + entry.1, self.sum + entry.0 * entry.1);
        self.heap.push(entry);
    }

    fn hand_top_to(&mut self, other: &mut Self) {
        if let Some(Entry(value, weight)) = self.heap.pop() {
            (self.weight, self.sum) = (self.weight - weight, self.sum - value * weight);
            other.push(Entry(-value, weight));
        }
    }
}

/// For each prefix of `entries`, its median and the weighted sum of distances from that.
fn running_costs(entries: impl Iterator<Item = Entry>) -> impl Iterator<Item = (f64, f64)> {
    let (mut low, mut high) = (Half::default(), Half::default());
    entries.map(move |Entry(value, weight)| {
        match low.heap.peek() {
            Some(top) if value > top.0 => high.push(Entry(-value, weight)),
            _ => low.push(Entry(value, weight)),
        }
        while low.weight < high.weight && !high.heap.is_empty() {
            high.hand_top_to(&mut low);
        }
        while low.heap.len() > 1
            && low.heap.peek().is_some_and(|top| low.weight - top.1 >= high.weight + top.1)
        {
            low.hand_top_to(&mut high);
        }
        let mut median = low.heap.peek().map_or(value, |top| top.0);
        if let Some(next) = high.heap.peek().filter(|_| low.weight == high.weight) {
            median = median.midpoint(-next.0);
        }
        (median, median * (low.weight - high.weight) - low.sum - high.sum)
    })
}

pub(super) struct Absolute<'a> {
    stats: &'a Stats<'a>,
    samples: &'a [Sample],
    /// For each number of rows on the left: the cost of both sides, and their medians.
    costs: Vec<(f64, [f64; 2])>,
    count: usize,
    weight: f64,
}

impl<'a> Absolute<'a> {
    pub fn new(stats: &'a Stats, samples: &'a [Sample]) -> Self {
        Self { stats, samples, costs: Vec::new(), count: 0, weight: 0.0 }
    }
}

impl Sweep for Absolute<'_> {
    fn reset(&mut self, order: impl DoubleEndedIterator<Item = usize> + Clone) {
        let Targets::Values(values) = self.stats.targets else { return };
        (self.count, self.weight, self.costs) =
            (0, 0.0, vec![(0.0, [0.0; 2]); self.samples.len() + 1]);
        for (output, centre) in self.stats.centres.iter().enumerate() {
            let samples = order.clone().map(|place| &self.samples[place]);
            let entries = samples.map(|sample| {
                Entry(values.row(sample.row as usize)[output] - centre, sample.weight)
            });
            for (out, (median, cost)) in
                self.costs[1..].iter_mut().zip(running_costs(entries.clone()))
            {
                (out.0, out.1[0]) = (out.0 + cost, centre + median);
            }
            for (out, (median, cost)) in
                self.costs.iter_mut().rev().skip(1).zip(running_costs(entries.rev()))
            {
                (out.0, out.1[1]) = (out.0 + cost, centre + median);
            }
        }
    }

    fn add(&mut self, sample: &Sample) {
        (self.count, self.weight) = (self.count + 1, self.weight + sample.weight);
    }

    fn add_bin<S: Simd>(&mut self, _: S, _: &[f64]) {
        unreachable!("absolute error is only swept over sorted rows");
    }

    fn weight(&self) -> f64 {
        self.weight
    }

    fn gain(&self) -> f64 {
        self.costs[0].0 - self.costs[self.count].0
    }

    fn levels(&self) -> (f64, f64) {
        self.costs[self.count].1.into()
    }
}
