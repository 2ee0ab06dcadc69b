//! The sums of a split in each lane of a vector, kept up to date as samples move to its left side.

use fearless_simd::{f64x2, f64x4, f64x8};

use crate::simd::sort::LANES;
use crate::simd::{ExtractToken, Simd, SimdBase, SimdCombine, SimdFloat, SimdMask};
use crate::tree::grow::gain::{SplitSums, gini_purity_lanes, right_weight_lanes};
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::{BIN_ALIGNMENT, NodeStats};

/// What the sweep needs of a sample, in units in which the node weighs about 1.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct ScaledSample {
    /// Its weight, and then the second of its [pair](NodeStats::pair). With more than two classes,
    /// that is replaced by the weight of its whole class.
    pub amounts: [f64; 2],
    pub class_index: usize,
}

/// A split in each lane, whose left side grows.
pub(super) trait LaneSweep<S: Simd> {
    /// Moves the sample at each lane's position to the left. Returns the weight of the lighter
    /// side, and the gain.
    fn move_samples(
        &mut self,
        samples: &[ScaledSample],
        positions: [usize; LANES],
    ) -> (f64x8<S>, f64x8<S>);
}

/// The two amounts of the sample at each lane's position.
#[inline(always)]
fn gather<S: Simd>(simd: S, samples: &[ScaledSample], positions: [usize; LANES]) -> [f64x8<S>; 2] {
    let low = gather_four(simd, samples, [positions[0], positions[1], positions[2], positions[3]]);
    let high = gather_four(simd, samples, [positions[4], positions[5], positions[6], positions[7]]);
    [low.unzip_low(high), low.unzip_high(high)]
}

/// The amounts of four samples in turn. A sample's two are one load.
#[inline(always)]
fn gather_four<S: Simd>(simd: S, samples: &[ScaledSample], [a, b, c, d]: [usize; 4]) -> f64x8<S> {
    let low = f64x2::load_array_ref(simd, &samples[a].amounts)
        .combine(f64x2::load_array_ref(simd, &samples[b].amounts));
    let high = f64x2::load_array_ref(simd, &samples[c].amounts)
        .combine(f64x2::load_array_ref(simd, &samples[d].amounts));
    low.combine(high)
}

/// The sweep for squared error, and for the Gini impurity of two classes.
pub(super) struct PairSweep<S: Simd> {
    sums: SplitSums<f64x8<S>>,
    /// See [`SplitSums::squared_error_gain`].
    divisor: f64,
}

impl<S: Simd> PairSweep<S> {
    #[inline(always)]
    pub fn new(simd: S, stats: &NodeStats, scale: f64) -> Self {
        let node_weight = scale * stats.weight;
        let sums = SplitSums {
            node_weight,
            node_sum: scale * stats.totals[1],
            left_weight: f64x8::splat(simd, 0.0),
            left_sum: f64x8::splat(simd, 0.0),
            right_weight: f64x8::splat(simd, node_weight),
        };
        Self { sums, divisor: if stats.criterion.classifies() { 0.5 } else { 1.0 } }
    }
}

impl<S: Simd> LaneSweep<S> for PairSweep<S> {
    #[inline(always)]
    fn move_samples(
        &mut self,
        samples: &[ScaledSample],
        positions: [usize; LANES],
    ) -> (f64x8<S>, f64x8<S>) {
        let sums = &mut self.sums;
        let [weight, value] = gather(sums.left_weight.token(), samples, positions);
        sums.left_weight += weight;
        sums.left_sum += value;
        sums.right_weight = right_weight_lanes(sums.node_weight, sums.left_weight);
        (sums.left_weight.min(sums.right_weight), sums.squared_error_gain(self.divisor))
    }
}

/// Some slots of a bin.
pub(super) type Slots = [f64; BIN_ALIGNMENT];

/// The sweep for the squared error of several outputs. Their sums are a vector for each lane.
///
/// A sample's *excess* is what it adds to a bin, less its share by weight of the node's bin. The
/// gain is the squared length of the left side's excess, times a factor of the weights.
pub(super) struct OutputsSweep<'a, S: Simd> {
    node_weight: f64,
    left_weight: f64x8<S>,
    /// The excess of each sample in turn.
    excesses: &'a [Slots],
    /// The excess of the left side of each lane in turn.
    left: &'a mut [Slots],
}

impl<'a, S: Simd> OutputsSweep<'a, S> {
    /// `left` is zeros.
    #[inline(always)]
    pub fn new(simd: S, node_weight: f64, excesses: &'a [Slots], left: &'a mut [Slots]) -> Self {
        Self { node_weight, left_weight: f64x8::splat(simd, 0.0), excesses, left }
    }
}

/// Writes the excess of `sample`, with weights multiplied by `scale`, to a bin of zeros.
#[inline(always)]
pub(super) fn write_excess(stats: &NodeStats, sample: &NodeSample, scale: f64, bin: &mut [f64]) {
    let share = sample.weight / stats.weight;
    let slots = stats.target_slots();
    let sums = stats.weighted_residuals(sample).zip(&stats.totals[slots.clone()]);
    for (excess, (own, total)) in bin[slots].iter_mut().zip(sums) {
        *excess = scale * (own - share * total);
    }
}

impl<S: Simd> LaneSweep<S> for OutputsSweep<'_, S> {
    #[inline(always)]
    fn move_samples(
        &mut self,
        samples: &[ScaledSample],
        positions: [usize; LANES],
    ) -> (f64x8<S>, f64x8<S>) {
        let simd = self.left_weight.token();
        let [weight, _] = gather(simd, samples, positions);
        self.left_weight += weight;

        let len = self.left.len() / LANES;
        let mut squares = [f64x4::splat(simd, 0.0); LANES];
        for lane in 0..LANES {
            let left = &mut self.left[lane * len..][..len];
            for (sums, added) in left.iter_mut().zip(&self.excesses[positions[lane] * len..]) {
                let sum = f64x4::load_array_ref(simd, sums) + f64x4::load_array_ref(simd, added);
                sum.store_array(sums);
                squares[lane] = sum.mul_add(sum, squares[lane]);
            }
        }
        let [a, b, c, d, e, f, g, h] = squares;
        let low = add_pairs(a.combine(b), c.combine(d));
        let high = add_pairs(e.combine(f), g.combine(h));

        let right_weight = right_weight_lanes(self.node_weight, self.left_weight);
        let gain = add_pairs(low, high) * self.node_weight / (self.left_weight * right_weight);
        (self.left_weight.min(right_weight), gain)
    }
}

/// The sum of each two neighbours in `low`, and then in `high`.
#[inline(always)]
fn add_pairs<S: Simd>(low: f64x8<S>, high: f64x8<S>) -> f64x8<S> {
    low.unzip_low(high) + low.unzip_high(high)
}

/// The sweep for the Gini impurity of more than two classes.
pub(super) struct GiniSweep<'a, S: Simd> {
    stats: &'a NodeStats<'a>,
    scale: f64,
    node_weight: f64,
    node_purity: f64,
    /// The weight of each class on the left. Their number is a power of two.
    left: &'a mut [[f64; LANES]],
    left_weight: f64x8<S>,
    /// The sums of the squared class weights on each side.
    left_squares: f64x8<S>,
    right_squares: f64x8<S>,
    /// The right side's weight below which `right_squares` is summed afresh.
    refresh_below: f64x8<S>,
}

impl<'a, S: Simd> GiniSweep<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, stats: &'a NodeStats, scale: f64, left: &'a mut [[f64; LANES]]) -> Self {
        // This lets the compiler drop the bounds checks on masked class indices.
        assert!(!left.is_empty());

        let node_weight = scale * stats.weight;
        let node_squares: f64 = stats.totals.iter().map(|total| (scale * total).powi(2)).sum();
        Self {
            stats,
            scale,
            node_weight,
            node_purity: node_squares / node_weight,
            left,
            left_weight: f64x8::splat(simd, 0.0),
            left_squares: f64x8::splat(simd, 0.0),
            right_squares: f64x8::splat(simd, node_squares),
            refresh_below: f64x8::splat(simd, node_weight * stats.refresh_fraction()),
        }
    }

    #[inline(always)]
    fn refresh_right_squares(&mut self, simd: S) {
        self.right_squares = f64x8::splat(simd, 0.0);
        for (left, total) in self.left.iter().zip(&self.stats.totals) {
            let right = -f64x8::load_array_ref(simd, left) + self.scale * total;
            self.right_squares = right.mul_add(right, self.right_squares);
        }
    }
}

impl<S: Simd> LaneSweep<S> for GiniSweep<'_, S> {
    #[inline(always)]
    fn move_samples(
        &mut self,
        samples: &[ScaledSample],
        positions: [usize; LANES],
    ) -> (f64x8<S>, f64x8<S>) {
        let simd = self.left_weight.token();
        let [weight, class_total] = gather(simd, samples, positions);

        // All the loads come before the stores, whose addresses they would otherwise wait for.
        let mut classes = [0; LANES];
        let mut before = [0.0; LANES];
        for (lane, &position) in positions.iter().enumerate() {
            classes[lane] = samples[position].class_index & (self.left.len() - 1);
            before[lane] = self.left[classes[lane]][lane];
        }
        let before = f64x8::load_array(simd, before);
        let after = before + weight;
        for (lane, &class) in classes.iter().enumerate() {
            self.left[class][lane] = after[lane];
        }

        // A square changes by (after - before)(after + before), and likewise on the right.
        let left_factor = before + after;
        let right_factor = left_factor - class_total - class_total;
        self.left_weight += weight;
        self.left_squares = weight.mul_add(left_factor, self.left_squares);
        self.right_squares = weight.mul_add(right_factor, self.right_squares);

        let right_weight = right_weight_lanes(self.node_weight, self.left_weight);
        if right_weight.simd_lt(self.refresh_below).any_true() {
            self.refresh_right_squares(simd);
            self.refresh_below = right_weight * self.stats.refresh_fraction();
        }

        let squares = [self.left_squares, self.right_squares];
        let purity = gini_purity_lanes(squares, [self.left_weight, right_weight]);
        (self.left_weight.min(right_weight), purity - self.node_purity)
    }
}
