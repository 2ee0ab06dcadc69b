//! The best cuts of eight features at once, one in each lane of a vector.
//!
//! A row's rank and its place in the node make one key. The keys are sorted by a network, and one
//! sweep then tries every cut of every feature, with no branch on the data. It serves Gini's impurity
//! and squared error of one output, on columns that are dense, numeric and complete.

use std::hint::select_unpredictable;

use fearless_simd::{f64x8, i64x8, u32x8};

use super::cart::Trial;
use super::ranks::Ranks;
use super::scan::{Cut, Search};
use super::stats::Stats;
use crate::float::power_of_two_scale;
use crate::simd::sort::{BLOCK, KeyRow, LANES, sort_lanes};
use crate::simd::{
    Bytes, ExtractToken, Select, Simd, SimdBase, SimdCombine, SimdFloat, SimdMask, SimdWiden,
    vectorized,
};
use crate::tree::Criterion;
use crate::{Result, memory};

/// A row of the node.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Term {
    /// Its weight, and its weighted value or the weight of all its class.
    amounts: [f64; 2],
    class: usize,
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Panel {
    keys: Vec<KeyRow>,
    terms: Vec<Term>,
    has_terms: bool,
    /// The weight of each class on the left.
    left: Vec<[f64; LANES]>,
}

/// Whether the nodes of plain data can be searched in this way.
pub(super) fn serves(stats: &Stats) -> bool {
    stats.n_outputs == 1 && matches!(stats.criterion, Criterion::Gini | Criterion::SquaredError)
}

/// Whether some `features` are done sooner together than one by one.
pub(super) fn pays(ranks: &Ranks, search: Search, features: &[u32]) -> bool {
    let len = search.samples.len();
    let width = search.stats.totals.len();
    let mut top = 0;
    let mut alone = 0;
    for column in features.iter().map(|&feature| &ranks.columns[feature as usize]) {
        top |= column.last;
        // Rough cycles: for the call, for each row, and for each distinct value among the rows.
        alone += 200 + 4 * len + (20 + 3 * width) * len.min(column.n_values as usize);
    }
    top.leading_zeros() >= place_bits(len)
        && alone > len * (20 + place_bits(len).pow(2) as usize / 2)
}

fn place_bits(len: usize) -> u32 {
    len.next_power_of_two().ilog2()
}

/// The left side of a cut in each lane, in units in which the node weighs about 1.
trait Side<S: Simd> {
    /// Takes the row at each lane's place, and returns the weight of the lighter side and the gain.
    fn add(&mut self, terms: &[Term], places: [usize; LANES]) -> (f64x8<S>, f64x8<S>);
}

/// Squared error; or Gini's impurity of two classes, which is twice that of one's indicator.
struct Sums<S: Simd> {
    whole: f64,
    total: f64,
    factor: f64,
    weight: f64x8<S>,
    sum: f64x8<S>,
}

/// Gini's impurity, from the sum on each side of the squared weights of the classes.
struct Classes<'a, S: Simd> {
    stats: &'a Stats<'a>,
    scale: f64,
    stale_below: f64x8<S>,
    left: &'a mut [[f64; LANES]],
    whole: f64,
    unsplit: f64,
    weight: f64x8<S>,
    squares: [f64x8<S>; 2],
}

#[inline(always)]
fn gather<S: Simd>(simd: S, terms: &[Term], places: [usize; LANES]) -> [f64x8<S>; 2] {
    let mut values = [[0.0; LANES]; 2];
    for (lane, &place) in places.iter().enumerate() {
        [values[0][lane], values[1][lane]] = terms[place].amounts;
    }
    [f64x8::load_array(simd, values[0]), f64x8::load_array(simd, values[1])]
}

/// The weight on the right, which rounding must not take to zero.
#[inline(always)]
fn rest<S: Simd>(whole: f64, weight: f64x8<S>) -> f64x8<S> {
    (-weight + whole).max(f64::EPSILON)
}

impl<S: Simd> Side<S> for Sums<S> {
    #[inline(always)]
    fn add(&mut self, terms: &[Term], places: [usize; LANES]) -> (f64x8<S>, f64x8<S>) {
        let [weight, value] = gather(self.weight.token(), terms, places);
        self.weight += weight;
        self.sum += value;
        let lead = self.sum * self.whole - self.weight * self.total;
        let rest = rest(self.whole, self.weight);
        (self.weight.min(rest), lead * lead / (self.weight * rest * self.factor))
    }
}

impl<S: Simd> Side<S> for Classes<'_, S> {
    #[inline(always)]
    fn add(&mut self, terms: &[Term], places: [usize; LANES]) -> (f64x8<S>, f64x8<S>) {
        let simd = self.weight.token();
        let mut classes = [0; LANES];
        let mut before = [0.0; LANES];
        let [weight, total] = gather(simd, terms, places);
        // All loads come before the stores, whose addresses they would otherwise wait for.
        for (lane, &place) in places.iter().enumerate() {
            classes[lane] = terms[place].class & (self.left.len() - 1);
            before[lane] = self.left[classes[lane]][lane];
        }
        let before = f64x8::load_array(simd, before);
        let after = before + weight;
        for (lane, &class) in classes.iter().enumerate() {
            self.left[class][lane] = after[lane];
        }
        self.weight += weight;
        self.squares[0] = weight.mul_add(before + after, self.squares[0]);
        self.squares[1] = weight.mul_add(before + after - total - total, self.squares[1]);
        let rest = rest(self.whole, self.weight);
        if rest.simd_lt(self.stale_below).any_true() {
            self.squares[1] = f64x8::splat(simd, 0.0);
            for (left, total) in self.left.iter().zip(&self.stats.totals) {
                let right = -f64x8::load_array_ref(simd, left) + self.scale * total;
                self.squares[1] = right.mul_add(right, self.squares[1]);
            }
            self.stale_below = rest * self.stats.stale_share();
        }
        // A side of tiny weight holds mostly the rounding of the subtractions that left it so.
        let purity = self.squares[0].mul_add(rest, self.squares[1].min(rest * rest) * self.weight);
        (self.weight.min(rest), purity / (self.weight * rest) - self.unsplit)
    }
}

impl Panel {
    /// Calls `note` with each of up to eight `features` that has no cut, and with the best of the others.
    pub fn try_features(
        &mut self,
        ranks: &Ranks,
        search: Search,
        features: &[u32],
        mut note: impl FnMut(u32, Trial),
    ) -> Result<()> {
        let len = search.samples.len();
        let bits = place_bits(search.samples.len());
        self.make_room(len, search.stats.classes.len())?;
        let (gains, ends) = self.best_cuts(ranks, search, features);
        let rank = |place: usize, lane: usize| self.keys[place].0[lane % LANES] >> bits;
        let margin = search.stats.margin();
        let mut best = LANES;
        let mut bar = f64::MIN;
        for (lane, &feature) in features.iter().enumerate().take(LANES) {
            if ends[lane] == 0 {
                note(
                    feature,
                    if rank(0, lane) < rank(len - 1, lane) {
                        Trial::Barred
                    } else {
                        Trial::Constant
                    },
                );
            } else {
                (best, bar) = select_unpredictable(
                    gains[lane] > bar,
                    (lane, gains[lane] + margin),
                    (best, bar),
                );
            }
        }
        if best < LANES {
            let gain = gains[best];
            let end = ends[best] as usize;
            let below = rank(end - 1, best);
            let above = rank(end, best);
            let cut = Cut { gain, below, above, missing_left: None, middle: 0.0 };
            note(features[best], Trial::of(features[best] as usize, Some(cut)));
        }
        Ok(())
    }

    #[inline(always)]
    fn make_room(&mut self, len: usize, n_classes: usize) -> Result<()> {
        if self.keys.len() < len + BLOCK {
            memory::resize(&mut self.keys, len + BLOCK, KeyRow::PADDING)?;
            memory::resize(&mut self.terms, len.next_power_of_two(), Term::default())?;
        }
        self.left.clear();
        memory::reserve(&mut self.left, n_classes.next_power_of_two())
    }

    /// Takes note that the node is another, whose terms have yet to be listed.
    pub fn forget(&mut self) {
        self.has_terms = false;
    }

    fn list_terms(&mut self, Search { stats, samples, .. }: Search, scale: f64) {
        for (term, sample) in self.terms.iter_mut().zip(samples) {
            let class = sample.place as usize;
            let other =
                if stats.classes.len() > 2 { stats.totals[class] } else { stats.pair(sample)[1] };
            *term = Term { amounts: [scale * sample.weight, scale * other], class };
        }
    }

    /// For each lane: the greatest gain, and the number of rows on the left, which is 0 for no cut.
    fn best_cuts(
        &mut self,
        ranks: &Ranks,
        search: Search,
        features: &[u32],
    ) -> ([f64; LANES], [i64; LANES]) {
        let Search { stats, samples, .. } = search;
        let len = samples.len();
        let bits = place_bits(samples.len());
        let scale = power_of_two_scale(stats.weight);
        if !std::mem::replace(&mut self.has_terms, true) {
            self.list_terms(search, scale);
        }
        self.keys[len..len + BLOCK].fill(KeyRow::PADDING);
        let keys = &mut self.keys[..len];
        vectorized!(simd => ranks.for_each_abreast(simd, features, samples, #[inline(always)] |place, ranks| {
            (ranks << bits | place as u32).store_array(&mut keys[place].0);
        }));
        sort_lanes(&mut self.keys[..len.next_multiple_of(BLOCK)]);

        let keys = &self.keys[..len];
        let terms = &self.terms[..1 << bits];
        let whole = scale * stats.weight;
        if stats.classes.len() <= 2 {
            let factor = if stats.criterion.classifies() { 0.5 * whole } else { whole };
            return vectorized!(simd => {
                let total = scale * stats.totals[1];
                let zero = f64x8::splat(simd, 0.0);
                sweep(simd, search, keys, terms, scale, Sums { whole, total, factor, weight: zero, sum: zero })
            });
        }
        self.left.resize(stats.classes.len().next_power_of_two(), [0.0; LANES]);
        let all: f64 = stats.totals.iter().map(|total| (scale * total).powi(2)).sum();
        vectorized!(simd => {
            let left = &mut self.left[..];
            let zero = f64x8::splat(simd, 0.0);
            assert!(!left.is_empty());
            let stale_below = zero + whole * stats.stale_share();
            let unsplit = all / whole;
            let squares = [zero, zero + all];
            let side = Classes { stats, scale, stale_below, left, whole, unsplit, weight: zero, squares };
            sweep(simd, search, keys, terms, scale, side)
        })
    }
}

/// Of cuts whose gains are equal but for rounding, the lowest wins.
#[inline(always)]
fn sweep<S: Simd>(
    simd: S,
    Search { stats, limits, .. }: Search,
    keys: &[KeyRow],
    terms: &[Term],
    scale: f64,
    mut side: impl Side<S>,
) -> ([f64; LANES], [i64; LANES]) {
    // The terms are a power of two in number, so a place that is masked needs no check.
    let bits = terms.len().ilog2();
    let margin = scale * stats.margin();
    let mut bar = f64x8::splat(simd, f64::MIN);
    let mut ends = i64x8::splat(simd, 0);
    for (count, pair) in (1..).zip(keys[..=keys.len() - limits.count].windows(2)) {
        let mut places = [0; LANES];
        for (place, key) in places.iter_mut().zip(&pair[0].0) {
            *place = *key as usize & (terms.len() - 1);
        }
        let (lighter, gain) = side.add(terms, places);
        let change =
            u32x8::load_array_ref(simd, &pair[0].0) ^ u32x8::load_array_ref(simd, &pair[1].0);
        let (low, high) = (change >> bits).simd_eq(0).to_vector().widen();
        // All ones are a NaN, which beats nothing.
        let gain: f64x8<S> = (gain.bitcast::<i64x8<S>>() | low.combine(high)).bitcast();
        let mut is_better = gain.simd_gt(bar);
        if limits.weight > 0.0 {
            is_better &= lighter.simd_ge(scale * limits.weight);
        }
        if count >= limits.count {
            bar = is_better.select(gain + margin, bar);
            ends = is_better.select(i64x8::splat(simd, count as i64), ends);
        }
    }
    (((bar - margin).max(0.0) / scale).to_array(), ends.to_array())
}
