//! The best place to cut one column of a node, among all the places between its keys.
//!
//! Where keys are few beside the rows, the rows are summed into a bin for each, and the sweep goes
//! over the bins that are not empty. Otherwise it goes over the rows, sorted.

use std::hint::select_unpredictable;

use fearless_simd::u8x64;

use super::median::Absolute;
use super::node::NodeSample;
use super::ranks::Keys;
use super::stats::{BIN_STEP, COPIES, Stats};
use super::sweep::{Classes, Sums, Sweep};
use crate::simd::{
    Simd, SimdBase, SimdMask, for_each_where, load_then_store, prefetch_line, set_bits, vectorized,
};
use crate::tree::Criterion;
use crate::{Context, Result, memory};

/// Bins pay while there are no more than this many keys for each row: an empty bin costs a bit.
const KEYS_PER_ROW: usize = 32;

/// The most values in all the bins, so that they stay in the second-level cache.
const MOST_BIN_VALUES: usize = 1 << 16;

/// From this many rows, a radix sort beats a comparison sort.
const RADIX_FROM: usize = 1024;

/// What each side of a split has to satisfy.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub count: usize,
    pub weight: f64,
    /// The sign of a monotonic constraint, and the range that it leaves to predictions.
    pub direction: i8,
    pub bounds: (f64, f64),
}

impl Limits {
    /// Whether a side can be too small.
    pub fn restrict_leaves(&self) -> bool {
        self.count > 1 || self.weight > 0.0
    }
}

/// A node, ready to be searched.
#[derive(Clone, Copy)]
pub(super) struct Search<'a> {
    pub stats: &'a Stats<'a>,
    pub samples: &'a [NodeSample],
    pub limits: Limits,
    pub ctx: &'a Context<'a>,
}

/// Keys up to `below` go left, and those from `above` right.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub gain: f64,
    pub below: u32,
    pub above: u32,
    /// Whether missing values go left, if the node has any.
    pub missing_left: Option<bool>,
    /// Under a monotonic constraint, the prediction that parts the two sides.
    pub middle: f64,
}

/// Between scans, `bins`, `counts` and `is_used` are all zero.
#[derive(Default)]
pub(super) struct Scratch {
    bins: Vec<f64>,
    counts: Vec<u32>,
    is_used: Vec<u8>,
    used: Vec<u32>,
    left: Vec<f64>,
    order: Vec<u64>,
    spare: Vec<u64>,
}

impl Scratch {
    /// Makes room for keys up to `missing`, rounded up to 64, and returns their number.
    #[inline]
    fn reserve(&mut self, missing: u32, width: usize) -> Result<usize> {
        let n_keys = (missing as usize + 1).next_multiple_of(64);
        if self.bins.len() < n_keys * width {
            memory::resize(&mut self.bins, n_keys * width, 0.0)?;
        }
        if self.counts.len() < n_keys {
            memory::resize(&mut self.counts, n_keys, 0)?;
            memory::resize(&mut self.is_used, n_keys, 0)?;
            memory::reserve(&mut self.used, n_keys)?;
        }
        Ok(n_keys)
    }
}

/// Evaluates an expression with the sweep for a node's criterion, compiled for the processor.
macro_rules! with_sweep {
    ($search:expr, $left:expr, $simd:ident, $sweep:ident => $body:expr, $absolute:expr) => {
        match $search.stats.criterion {
            Criterion::Gini => vectorized!($simd => { let $sweep = &mut Classes::<false>::new($search.stats, $left); $body }),
            Criterion::Entropy => vectorized!($simd => { let $sweep = &mut Classes::<true>::new($search.stats, $left); $body }),
            Criterion::SquaredError => vectorized!($simd => { let $sweep = &mut Sums::<false>::new($search.stats, $left); $body }),
            Criterion::Poisson => vectorized!($simd => { let $sweep = &mut Sums::<true>::new($search.stats, $left); $body }),
            Criterion::AbsoluteError => $absolute,
        }
    };
}

/// The best cut so far. Whether the next is better is a coin toss, so nothing branches on it.
struct Leader {
    limits: Limits,
    is_limited: bool,
    count: usize,
    weight: f64,
    margin: f64,
    /// The bits of the best gain plus the margin, which order as whole numbers since neither is negative.
    bar: i64,
    /// The caller's number for the best cut.
    best: usize,
    middle: f64,
}

impl Leader {
    #[inline(always)]
    fn new(search: Search) -> Self {
        let Search { stats, samples, limits, .. } = search;
        let is_limited = limits.restrict_leaves() || limits.direction != 0;
        let count = samples.len();
        let weight = stats.weight;
        let margin = stats.margin();
        Self { limits, is_limited, count, weight, margin, bar: -1, best: usize::MAX, middle: 0.0 }
    }

    /// Considers the cut `number`, which has `count` rows on the left, if it `is_cut` at all.
    #[inline(always)]
    fn offer(&mut self, sweep: &impl Sweep, count: usize, number: usize, is_cut: bool) {
        let gain = sweep.gain();
        let (gain, is_cut) =
            (if gain > 0.0 { gain } else { 0.0 }, is_cut & (gain > f64::NEG_INFINITY));
        let is_better = is_cut & (gain.to_bits() as i64 > self.bar);
        if self.is_limited && !(is_better && self.allows(sweep, count)) {
            return;
        }
        self.bar = select_unpredictable(is_better, (gain + self.margin).to_bits() as i64, self.bar);
        self.best = select_unpredictable(is_better, number, self.best);
    }

    #[inline(always)]
    fn allows(&mut self, sweep: &impl Sweep, count: usize) -> bool {
        let limits = self.limits;
        let lighter = sweep.weight().min(self.weight - sweep.weight());
        if count.min(self.count - count) < limits.count
            || (limits.weight > 0.0 && lighter < limits.weight)
        {
            return false;
        }
        if limits.direction != 0 {
            let (left, right) = sweep.levels();
            let (low, high) = limits.bounds;
            if (right - left) * f64::from(limits.direction) < 0.0
                || left.min(right) < low
                || left.max(right) > high
            {
                return false;
            }
            self.middle = left.midpoint(right);
        }
        true
    }

    /// The best cut offered since the last call, if that beats all before, given the keys on
    /// either side of a cut's number.
    #[inline(always)]
    fn take(
        &mut self,
        missing_left: Option<bool>,
        keys: impl Fn(usize) -> (u32, u32),
    ) -> Option<Cut> {
        let best = std::mem::replace(&mut self.best, usize::MAX);
        let (below, above) = (best != usize::MAX).then(|| keys(best))?;
        Some(Cut {
            gain: f64::from_bits(self.bar as u64) - self.margin,
            below,
            above,
            missing_left,
            middle: self.middle,
        })
    }
}

impl Search<'_> {
    /// The best cut of `keys`. Missing values are tried on either side, and alone on the right.
    pub fn best_cut(self, keys: &mut Keys, scratch: &mut Scratch) -> Result<Option<Cut>> {
        let len = self.samples.len();
        memory::resize(&mut scratch.left, self.stats.totals.len(), 0.0)?;
        if self.suits_bins(keys.missing) {
            self.fill_bins(keys, scratch)?;
            return Ok(self.best_in_bins(keys.missing, scratch));
        }
        keys.expand(len)?;
        let Scratch { left, order, spare, .. } = scratch;
        order.clear();
        memory::reserve(order, len)?;
        order.extend(keys.keys.iter().zip(0..).map(|(&key, place)| u64::from(key) << 32 | place));
        sort(order, keys.missing, spare)?;
        Ok(with_sweep!(self, left, _simd, sweep => self.sweep_rows(sweep, order, keys.missing), {
            let mut sweep = Absolute::new(self)?;
            let cut = self.sweep_rows(&mut sweep, order, keys.missing);
            sweep.outcome?;
            cut
        }))
    }

    fn suits_bins(self, missing: u32) -> bool {
        let len = self.samples.len();
        let n_keys = missing as usize + 1;
        let width = self.stats.totals.len();
        let few_keys = n_keys <= KEYS_PER_ROW * len && n_keys * width <= MOST_BIN_VALUES.max(len);
        // With many classes in few rows, a bin costs more than its rows would one by one.
        let full_bins = width <= 2 * BIN_STEP || n_keys * width <= 16 * len;
        few_keys && full_bins && self.stats.criterion != Criterion::AbsoluteError
    }

    /// Whether a column whose keys are below `missing`, or that, has so many rows to a key that
    /// [`best_cut_of_bytes`](Self::best_cut_of_bytes) pays.
    pub fn is_crowded(self, missing: u32) -> bool {
        self.limits.count == 1
            && self.samples.len() > 4 * missing as usize
            && self.suits_bins(missing)
    }

    /// As [`best_cut`](Self::best_cut), in one pass and from each row's rank where it lies. `None` if
    /// all are the same.
    pub fn best_cut_of_bytes(
        self,
        ranks: &[u8],
        missing: u32,
        scratch: &mut Scratch,
    ) -> Result<Option<Option<Cut>>> {
        let samples = self.samples;
        let width = self.stats.totals.len();
        memory::resize(&mut scratch.left, width, 0.0)?;
        scratch.reserve(missing, width)?;
        let entry = |place: usize| (ranks[samples[place].row as usize].into(), &samples[place]);
        self.add_rows(samples.len(), entry, missing, &mut scratch.bins);
        let Scratch { bins, used, .. } = scratch;
        let is_used = |key: usize| {
            bins[key * width..][..width].iter().fold(0, |any, sum| any | sum.to_bits()) != 0
        };
        used.clear();
        vectorized!(_simd => for_each_where(missing as usize + 1, is_used, |key| used.push(key as u32)));
        if scratch.used.len() < 2 {
            self.clear_bins(scratch);
            return Ok(None);
        }
        Ok(Some(self.best_in_bins(missing, scratch)))
    }

    /// Sweeps the bins, and empties them.
    fn best_in_bins(self, missing: u32, scratch: &mut Scratch) -> Option<Cut> {
        let Scratch { bins, counts, used, left, .. } = scratch;
        let cut = with_sweep!(self, left, simd, sweep => self.sweep_bins(simd, sweep, bins, counts, used, missing), None);
        self.clear_bins(scratch);
        cut
    }

    /// The best of some ways to part the rows. Each is the bin of its left side and the count there,
    /// and its number comes back as the cut's `below`.
    pub fn best_of(
        self,
        ways: impl Iterator<Item = u32>,
        mut left_side: impl FnMut(u32, &mut [f64]) -> usize,
        scratch: &mut Scratch,
    ) -> Result<Option<Cut>> {
        let mut leader = Leader::new(self);
        let width = self.stats.totals.len();
        scratch.left.clear();
        memory::resize(&mut scratch.left, 2 * width, 0.0)?;
        let (left, bin) = scratch.left.split_at_mut(width);
        with_sweep!(self, left, simd, sweep => for way in ways {
            let count = left_side(way, bin);
            sweep.reset(0..0);
            sweep.add_bin(simd, bin);
            leader.offer(sweep, count, way as usize, true);
        }, ());
        Ok(leader.take(None, |way| (way as u32, way as u32)))
    }

    /// Sums the rows into the bins of their keys, and lists the keys that are `used`.
    fn fill_bins(self, keys: &Keys, scratch: &mut Scratch) -> Result<()> {
        let width = self.stats.totals.len();
        let n_keys = scratch.reserve(keys.missing, width)?;
        let Scratch { bins, counts, is_used, used, .. } = scratch;
        let bins = &mut bins[..];
        let counts = &mut counts[..n_keys];
        let is_used = &mut is_used[..n_keys];
        keys.keys.iter().for_each(|&key| is_used[key as usize] = 1);
        // Any bin in use has a row, so without a higher limit the counts do not matter.
        if self.limits.count > 1 {
            keys.keys.iter().for_each(|&key| counts[key as usize] += 1);
        }
        let len = keys.keys.len();
        let listed = &keys.keys[..];
        match keys.common {
            None => self.add_rows(len, |i| (listed[i], &self.samples[i]), keys.missing, bins),
            Some(_) => {
                let entry = |i: usize| (listed[i], &self.samples[keys.places[i] as usize]);
                self.add_rows(len, entry, keys.missing, bins);
            }
        }
        let common =
            keys.common.filter(|_| keys.keys.len() < self.samples.len()).map(|key| key as usize);
        if let Some(common) = common {
            is_used[common] = 1;
            if self.limits.count > 1 {
                counts[common] = (self.samples.len() - keys.keys.len()) as u32;
            }
        }
        used.clear();
        vectorized!(simd => for (word, flags) in is_used.as_chunks_mut::<64>().0.iter_mut().enumerate() {
            let mask = u8x64::load_array_ref(simd, flags).simd_ne(0).to_bitmask();
            used.extend(set_bits(mask).map(|bit| (64 * word + bit) as u32));
            *flags = [0; 64];
        });
        if let Some(common) = common {
            for (place, total) in self.stats.totals.iter().enumerate() {
                bins[common * width + place] =
                    total - used.iter().map(|&key| bins[key as usize * width + place]).sum::<f64>();
            }
        }
        Ok(())
    }

    /// Adds `len` entries, each a key and a row. Where keys are few, they take turns among copies of the bins.
    #[inline(always)]
    fn add_rows<'s>(
        self,
        len: usize,
        entry: impl Fn(usize) -> (u32, &'s NodeSample),
        missing: u32,
        bins: &mut [f64],
    ) {
        let stats = self.stats;
        let width = self.stats.totals.len();
        let size = (missing as usize + 1) * width;
        // Rounded up to 64 keys, the bins have room for the copies.
        let stride = if missing < 16 && len > 2 * size { size } else { 0 };
        let row = |turn: usize| {
            let (key, sample) = entry(turn);
            (turn % COPIES * stride + key as usize * width, sample)
        };
        match (stats.n_outputs, stats.criterion.classifies()) {
            (1, true) => {
                let term = |(at, sample): (usize, &NodeSample)| {
                    (at + sample.place as usize, sample.weight)
                };
                load_then_store(len, |turn| term(row(turn)), |(at, weight)| bins[at] += weight);
            }
            (1, false) if stats.is_pair() => load_then_store(len, row, |(at, sample)| {
                let bin = &mut bins[at..at + 2];
                (bin[0], bin[1]) = (bin[0] + sample.weight, bin[1] + stats.deviation(sample));
            }),
            _ => load_then_store(len, row, |(at, sample)| {
                stats.spread(sample, |place, amount| bins[at + place] += amount)
            }),
        }
        if stride > 0 {
            let (first, copies) = bins[..COPIES * size].split_at_mut(size);
            for copy in copies.chunks_exact_mut(size) {
                first.iter_mut().zip(copy).for_each(|(sum, part)| *sum += std::mem::take(part));
            }
        }
    }

    fn clear_bins(self, scratch: &mut Scratch) {
        let steps = self.stats.totals.len() / BIN_STEP;
        let bins = scratch.bins.as_chunks_mut::<BIN_STEP>().0;
        for step in 0..steps {
            scratch
                .used
                .iter()
                .for_each(|&key| bins[key as usize * steps + step] = [0.0; BIN_STEP]);
        }
        if self.limits.count > 1 {
            scratch.used.iter().for_each(|&key| scratch.counts[key as usize] = 0);
        }
    }

    #[inline(always)]
    fn sweep_bins<S: Simd>(
        self,
        simd: S,
        sweep: &mut impl Sweep,
        bins: &[f64],
        counts: &[u32],
        used: &[u32],
        missing: u32,
    ) -> Option<Cut> {
        let width = self.stats.totals.len();
        let mut leader = Leader::new(self);
        let has_missing = used.last() == Some(&missing);
        let count_of =
            |key: u32| if self.limits.count > 1 { counts[key as usize] as usize } else { 1 };
        let mut best = None;
        for pass in 0..1 + usize::from(has_missing) {
            let missing_left = pass == 1;
            let mut count = 0;
            sweep.reset(0..0);
            if missing_left {
                sweep.add_bin(simd, &bins[missing as usize * width..][..width]);
                count = count_of(missing);
            }
            for (number, &key) in used[..used.len() - 1 - pass].iter().enumerate() {
                sweep.add_bin(simd, &bins[key as usize * width..][..width]);
                count += count_of(key);
                leader.offer(sweep, count, number, true);
            }
            best = leader
                .take(has_missing.then_some(missing_left), |number| {
                    (used[number], used[number + 1])
                })
                .or(best);
        }
        best
    }

    /// Each entry of `order` is a key and a place.
    #[inline(always)]
    fn sweep_rows(self, sweep: &mut impl Sweep, order: &mut [u64], missing: u32) -> Option<Cut> {
        let key = |entry: u64| (entry >> 32) as u32;
        let place = |entry: u64| entry as u32 as usize;
        let n_missing = order.iter().rev().take_while(|&&entry| key(entry) == missing).count();
        let mut leader = Leader::new(self);
        let mut best = None;
        for pass in 0..1 + usize::from(n_missing > 0) {
            if pass == 1 {
                order.rotate_right(n_missing);
            }
            sweep.reset(order.iter().map(|&entry| place(entry)));
            for (number, pair) in order.windows(2).enumerate() {
                if let Some(&ahead) = order.get(number + 24) {
                    prefetch_line(&self.samples[place(ahead)].target);
                }
                sweep.add(&self.samples[place(pair[0])]);
                // After the missing values the keys fall, and that cut has been tried.
                leader.offer(sweep, number + 1, number, key(pair[0]) < key(pair[1]));
            }
            best = leader
                .take((n_missing > 0).then_some(pass == 1), |number| {
                    (key(order[number]), key(order[number + 1]))
                })
                .or(best);
        }
        best
    }
}

/// Sorts entries that are in order of their low halves, and whose high halves are at most `top`.
pub(super) fn sort(entries: &mut Vec<u64>, top: u32, spare: &mut Vec<u64>) -> Result<()> {
    if entries.len() < RADIX_FROM {
        entries.sort_unstable();
        return Ok(());
    }
    let bits = u32::BITS - top.leading_zeros();
    let digit_bits = bits.div_ceil(bits.div_ceil(11).max(1)).max(1);
    memory::resize(spare, entries.len(), 0)?;
    for shift in (32..32 + bits).step_by(digit_bits as usize) {
        let digit = |entry: u64| (entry >> shift) as usize & ((1 << digit_bits) - 1) & 2047;
        let mut starts = [0u32; 2048];
        let mut total = 0;
        entries.iter().for_each(|&entry| starts[digit(entry)] += 1);
        for start in &mut starts[..1 << digit_bits] {
            total += std::mem::replace(start, total);
        }
        for &entry in &*entries {
            spare[starts[digit(entry)] as usize] = entry;
            starts[digit(entry)] += 1;
        }
        std::mem::swap(entries, spare);
    }
    Ok(())
}
