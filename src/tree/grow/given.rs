//! The best of eight cuts that need no search, one in each lane of a vector: the only cut of a column
//! of two values, or one that is drawn at random.
//!
//! One pass over the rows sums the left sides of them all. It serves any criterion that has bins, on
//! columns that are dense and numeric; those of two values have to be complete too.

use fearless_simd::{f32x8, f64x8, i64x8, mask64x8, u32x8};

use super::candidate::{SplitCandidate, SplitKind};
use super::cart::{Trial, draw_split};
use super::node::NodeSample;
use super::ranks::Ranks;
use super::scan::{Cut, Search};
use super::stats::COPIES;
use super::workspace::SearchScratch;
use crate::data::typed;
use crate::rng::Rng;
use crate::simd::sort::LANES;
use crate::simd::{
    Bytes, ExtractToken, Simd, SimdBase, SimdCombine, SimdFloat, SimdMask, SimdWiden,
    prefetch_line, set_bits, vectorized,
};
use crate::{Float, Result, Rows, memory};

/// With fewer rows, clearing and adding up tallies costs more than they save.
const TALLY_FROM: usize = 24;

/// The left sides of the cuts.
struct Sides<'a, S: Simd> {
    search: Search<'a>,
    counts: i64x8<S>,
    /// A bin of two places stays in registers.
    is_pair: bool,
    pair: [f64x8<S>; 2],
    bins: &'a mut [[f64; LANES]],
}

impl<'a, S: Simd> Sides<'a, S> {
    #[inline(always)]
    fn new(simd: S, search: Search<'a>, bins: &'a mut [[f64; LANES]]) -> Self {
        bins.fill([0.0; LANES]);
        let is_pair = search.stats.is_pair();
        let counts = i64x8::splat(simd, 0);
        let pair = [f64x8::splat(simd, 0.0); 2];
        Self { search, counts, is_pair, pair, bins }
    }

    /// Adds a row to the sides whose lanes of `is_left` are all ones.
    #[inline(always)]
    fn add(&mut self, sample: &NodeSample, is_left: i64x8<S>) {
        let simd = is_left.token();
        let kept = |amount: f64| -> f64x8<S> { (is_left & amount.to_bits() as i64).bitcast() };
        self.counts -= is_left;
        if !self.is_pair {
            return self.search.stats.spread(
                sample,
                #[inline(always)]
                |place, amount| {
                    let bin = &mut self.bins[place];
                    (f64x8::load_array_ref(simd, bin) + kept(amount)).store_array(bin);
                },
            );
        }
        let [first, second] = self.search.stats.pair(sample);
        self.pair = [self.pair[0] + kept(first), self.pair[1] + kept(second)];
    }

    /// Completes the bins, and returns the number of rows in each.
    #[inline(always)]
    fn finish(self) -> [i64; LANES] {
        if self.is_pair {
            self.bins[..2].copy_from_slice(&[self.pair[0].to_array(), self.pair[1].to_array()]);
        }
        self.counts.to_array()
    }
}

/// Calls `note` with each of `features` whose cut has an empty side, and with the best of the others.
fn judge(
    search: Search,
    features: &[u32],
    counts: [i64; LANES],
    probe: &mut SearchScratch,
    rule: impl Fn(usize, Cut) -> SplitKind,
    mut note: impl FnMut(u32, Trial),
) -> Result<()> {
    let mut parting = 0u32;
    for (lane, (&feature, &count)) in features.iter().zip(&counts).enumerate() {
        if count == 0 || count as usize == search.samples.len() {
            note(feature, Trial::Constant);
        } else {
            parting |= 1 << lane;
        }
    }
    if parting == 0 {
        return Ok(());
    }
    let left_side = |lane: u32, bin: &mut [f64]| {
        let lane = lane as usize % LANES;
        bin.iter_mut().zip(&probe.sides).for_each(|(sum, lanes)| *sum = lanes[lane]);
        counts[lane] as usize
    };
    let lanes = set_bits(parting.into()).map(|lane| lane as u32);
    let Some(cut) = search.best_of(lanes, left_side, &mut probe.scratch)? else {
        note(features[parting.trailing_zeros() as usize], Trial::Barred);
        return Ok(());
    };
    let lane = cut.below as usize;
    let gain = cut.gain;
    let choice = SplitCandidate { feature: features[lane] as usize, gain, rule: rule(lane, cut) };
    note(features[lane], Trial::Split(choice));
    Ok(())
}

/// Tries up to eight `features` that have two values at most.
pub(super) fn try_two_valued(
    ranks: &Ranks,
    search: Search,
    features: &[u32],
    probe: &mut SearchScratch,
    note: impl FnMut(u32, Trial),
) -> Result<()> {
    let width = search.stats.totals.len();
    memory::resize(&mut probe.sides, width, [0.0; LANES])?;
    let tallies = search.stats.counts_rows() && search.samples.len() >= TALLY_FROM;
    if tallies {
        probe.tallies.clear();
        memory::resize(&mut probe.tallies, width, [[0.0; LANES]; COPIES])?;
    }
    let counts = vectorized!(simd => {
        if tallies {
            return tally(simd, ranks, search, features, probe);
        }
        let mut sides = Sides::new(simd, search, &mut probe.sides);
        ranks.for_each_abreast(simd, features, search.samples, #[inline(always)] |place, ranks| {
            let (low, high) = ranks.simd_eq(0).to_vector().widen();
            sides.add(&search.samples[place], low.combine(high));
        });
        sides.finish()
    });
    let rule = |_, cut| SplitKind::Cut { cut: Cut { below: 0, above: 1, ..cut }, threshold: None };
    judge(search, features, counts, probe, rule, note)
}

/// The left sides of two-valued features, where the weights are whole numbers that `f32` adds exactly.
#[inline(always)]
fn tally<S: Simd>(
    simd: S,
    ranks: &Ranks,
    search: Search,
    features: &[u32],
    probe: &mut SearchScratch,
) -> [i64; LANES] {
    let samples = search.samples;
    let mut n_right = u32x8::splat(simd, 0);
    let tallies = &mut probe.tallies[..];
    ranks.for_each_abreast(
        simd,
        features,
        samples,
        #[inline(always)]
        |place, ranks| {
            let sample = &samples[place];
            let weight: f32x8<S> = ((ranks - 1) & (sample.weight as f32).to_bits()).bitcast();
            let tally = &mut tallies[sample.place as usize][place % COPIES];
            (f32x8::load_array_ref(simd, tally) + weight).store_array(tally);
            n_right += ranks;
        },
    );
    probe.sides.clear();
    for copies in &*tallies {
        let mut sum = f32x8::splat(simd, 0.0);
        copies.iter().for_each(|copy| sum += f32x8::load_array_ref(simd, copy));
        probe.sides.push(sum.to_array().map(f64::from));
    }
    n_right.to_array().map(|n_right| samples.len() as i64 - i64::from(n_right))
}

/// Tries a random threshold of each of up to eight `features`. It reads X itself, and needs no ranks.
pub(super) fn try_random(
    ranks: &Ranks,
    search: Search,
    features: &[u32],
    rng: impl Fn(u32) -> Rng,
    probe: &mut SearchScratch,
    note: impl FnMut(u32, Trial),
) -> Result<()> {
    let mut cuts = [(f64::INFINITY, None); LANES];
    let mut columns = [0; LANES];
    for (lane, column) in columns.iter_mut().enumerate() {
        *column = features[lane.min(features.len() - 1)] as usize;
    }
    memory::resize(&mut probe.sides, search.stats.totals.len(), [0.0; LANES])?;
    if probe.values.len() < search.samples.len() {
        memory::resize(&mut probe.values, search.samples.len(), [0.0; LANES])?;
    }
    let gathered = &mut probe.values[..search.samples.len()];
    let counts = typed!(ranks.x, x => vectorized!(simd => {
        let mut least = f64x8::splat(simd, f64::MAX);
        let mut greatest = f64x8::splat(simd, f64::MIN);
        let mut lacks = mask64x8::splat(simd, false);
        for_each_row(simd, x, columns, search.samples, #[inline(always)] |place, values| {
            values.store_array(&mut gathered[place]);
            least = values.min_precise(least);
            greatest = values.max_precise(greatest);
            lacks |= values.is_nan();
        });
        let mut missing_left = 0;
        for (lane, &feature) in features.iter().enumerate() {
            let (threshold, is_left) = draw_split(least[lane], greatest[lane], || rng(feature));
            cuts[lane] = (threshold, lacks.test(lane).then_some(is_left));
            missing_left |= u64::from(is_left) << lane;
        }
        let bars = f64x8::from_fn(simd, |lane| cuts[lane].0);
        let missing_left = mask64x8::from_bitmask(simd, missing_left);
        let mut sides = Sides::new(simd, search, &mut probe.sides);
        for (sample, values) in search.samples.iter().zip(&*gathered) {
            let values = f64x8::load_array_ref(simd, values);
            sides.add(sample, (values.simd_le(bars) | values.is_nan() & missing_left).to_vector());
        }
        sides.finish()
    }));
    let rule = |lane: usize, _| SplitKind::Threshold {
        threshold: cuts[lane].0,
        missing_left: cuts[lane].1,
    };
    judge(search, features, counts, probe, rule, note)
}

#[inline(always)]
fn for_each_row<S: Simd, T: Float>(
    simd: S,
    x: Rows<T>,
    columns: [usize; LANES],
    samples: &[NodeSample],
    mut each: impl FnMut(usize, f64x8<S>),
) {
    let Rows::Dense(x) = x else { unreachable!("only dense data is read by value") };
    assert!(columns.iter().all(|&column| column < x.n_cols()));
    // Long rows of a large node are out of cache, and too far apart for the hardware to foresee.
    let is_far = samples.len() * x.n_cols() > 1 << 14 && x.n_cols() > 8;
    for (place, sample) in samples.iter().enumerate() {
        if let Some(ahead) = samples.get(place + 8).filter(|_| is_far) {
            let row = x.row(ahead.row as usize);
            columns.iter().for_each(|&column| prefetch_line(&row[column]));
        }
        let row = x.row(sample.row as usize);
        each(
            place,
            f64x8::from_fn(
                simd,
                #[inline(always)]
                |lane| row[columns[lane]].f64(),
            ),
        );
    }
}
