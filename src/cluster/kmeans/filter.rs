//! Bounds on Euclidean distances to the centres, from arithmetic in `f32`.
//!
//! Rows and centres are taken relative to an origin among the centres, and scaled by a power of
//! two, so neither an offset nor the units of the data matter. Every figure comes with its worst
//! rounding error; where the bounds leave the nearest centre in doubt, the caller looks again in
//! `f64`. An overflow makes the bounds useless rather than wrong.

use super::nearest::Nearest;
use crate::data::block::{Block, Packed, Reading};
use crate::data::tile::{Panels, panel_width, sweep};
use crate::data::{RowSelection, Weights, origin};
use crate::float::unit_scale;
use crate::parallel::chunks;
use crate::simd::term::{Product, SquaredDifference, Term};
use crate::simd::{
    Aligned, Bytes, ExtractToken, Select, Simd, SimdBase, SimdFloat, SimdMask, Vector,
    for_each_bit, lanes, load, splat, vector, vectorized,
};
use crate::{Data, MatrixView};

/// Up to this many features, differences cost little more than products and err far less.
const FEW_FEATURES: usize = 6;

/// The last bits of a score, which hold a centre's number within its batch of whole tiles.
const NUMBER_BITS: i32 = 255;
const BATCH: usize = 252;

/// Covers what underflow can lose of a scaled distance.
const UNDERFLOW: f32 = 1e-15;

pub(super) struct Filter {
    origin: Vec<f64>,
    scale: f64,
    centres: Block<f32>,
    half_norms: Vec<f32>,
    /// The relative rounding error of a sum over the features, the inputs' own included.
    error: f32,
}

#[derive(Default)]
pub(super) struct Scratch {
    rows: Block<f32>,
    panels: Panels<f32>,
    table: Aligned<f32>,
}

impl Filter {
    /// Whether a sum over this many features means anything in `f32`.
    pub fn suits(n_cols: usize) -> bool {
        n_cols < 1 << 18
    }

    pub fn new(centres: MatrixView<f64>) -> Self {
        let k = centres.n_rows();
        let d = centres.n_cols();
        let origin = origin::of(centres.into(), Weights::UNIT);
        let reach =
            |centre: &[f64]| vectorized!(simd => vector::squared_distance(simd, centre, &origin));
        let scale = unit_scale(centres.rows().map(reach).fold(0.0, f64::max).sqrt());
        let mut block = Block::default();
        block.load(
            centres.into(),
            &RowSelection::Range(0..k),
            Reading::Dense { origin: Some(&origin), scale },
        );
        block.measure();
        let half_norms = block.norms().iter().map(|norm| 0.5 * norm).collect();
        Self {
            origin,
            scale,
            centres: block,
            half_norms,
            error: (d + 12) as f32 * 0.55 * f32::EPSILON,
        }
    }

    /// The factor from distances in the data to those inside the filter.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    fn read(&self, x: Data, selection: &RowSelection, rows: &mut Block<f32>) {
        rows.load(x, selection, Reading::Dense { origin: Some(&self.origin), scale: self.scale });
    }

    /// Fills `out` with the seemingly nearest centre of each row, and lists the places where that
    /// is in doubt.
    pub fn nearest(
        &self,
        x: Data,
        selection: &RowSelection,
        scratch: &mut Scratch,
        out: &mut [Nearest],
    ) -> Vec<usize> {
        self.read(x, selection, &mut scratch.rows);
        scratch.panels.pack(scratch.rows.dense());
        let mut doubtful = Vec::new();
        let width = panel_width::<f32>();
        vectorized!(simd => for (p, (panel, out)) in scratch.panels.iter(simd).zip(out.chunks_mut(width)).enumerate() {
            let doubts = if x.n_cols() <= FEW_FEATURES {
                self.nearest_in_panel::<_, SquaredDifference>(simd, panel, out)
            } else {
                self.nearest_in_panel::<_, Product>(simd, panel, out)
            };
            for_each_bit(doubts & ((1 << out.len()) - 1), |lane| doubtful.push(p * width + lane));
        });
        doubtful
    }

    /// Returns a bit for each row that is in doubt.
    ///
    /// The rows lie across the lanes, so that keeping the best two needs no shuffle. A score
    /// carries its centre's number in its last bits and is compared as an integer, which leaves
    /// the floating-point units to the sums.
    #[inline(always)]
    fn nearest_in_panel<S: Simd, K: Term>(
        &self,
        simd: S,
        panel: &[f32],
        out: &mut [Nearest],
    ) -> u64 {
        let side = lanes::<S, f32>();
        let centres = self.centres.dense();
        let key = |value: i32| S::i32s::splat(simd, value);
        let zero = splat(simd, 0f32);
        let mut norms = [zero; 2];
        for feature in panel.chunks_exact(2 * side) {
            for (v, norm) in norms.iter_mut().enumerate() {
                let values = load(simd, &feature[v * side..]);
                *norm = values.mul_add(values, *norm);
            }
        }
        let halves = [norms[0] * 0.5, norms[1] * 0.5];
        let far = key(f32::MAX.to_bits() as i32);
        let mut best = [far; 2];
        let mut second = [far; 2];
        let mut batches = [key(0); 2];
        for batch in chunks(centres.n_rows(), BATCH) {
            let before = best;
            let own_halves = &self.half_norms[batch.clone()];
            let mut number = key(0);
            let rows = &centres.values()[batch.start * centres.n_cols()..];
            sweep::<S, f32, K>(
                simd,
                MatrixView::leading(rows, batch.len(), centres.n_cols()),
                panel,
                #[inline(always)]
                |j, sums| {
                    for v in 0..2 {
                        let score = if K::SUBTRACTS {
                            sums[v]
                        } else {
                            (halves[v] + own_halves[j]) - sums[v]
                        };
                        let score = score.bitcast::<S::i32s>() & !NUMBER_BITS | number;
                        second[v] = second[v].min(score.max(best[v]));
                        best[v] = best[v].min(score);
                    }
                    number += 1;
                },
            );
            for v in 0..2 {
                batches[v] = best[v].simd_lt(before[v]).select(key(batch.start as i32), batches[v]);
            }
        }
        let mut doubts = 0;
        let unscale = self.scale.recip();
        for (v, out) in out.chunks_mut(side).enumerate() {
            // Only rounding makes a score negative, and then the order of two does not matter.
            let most = (best[v].max(0) | NUMBER_BITS).bitcast::<S::f32s>();
            let least = (second[v].max(0) & !NUMBER_BITS).bitcast::<S::f32s>();
            let (upper, lower) = if K::SUBTRACTS {
                // Rounding a row moves it by a share of its length; the sum errs relatively.
                let moved = norms[v].sqrt().mul_add(4.0 * f32::EPSILON, UNDERFLOW);
                (
                    most.sqrt().mul_add(1.0 + self.error, moved),
                    least.sqrt() * (1.0 - self.error) - moved,
                )
            } else {
                let doubled = (least + least).min(f32::MAX / 2.0);
                (
                    self.product_bounds::<S>(most + most, norms[v]).1,
                    self.product_bounds::<S>(doubled, norms[v]).0,
                )
            };
            doubts |= (!upper.simd_lt(lower)).to_bitmask() << (v * side);
            let labels = batches[v] + (best[v] & NUMBER_BITS);
            for (out, (&label, (&upper, &lower))) in out
                .iter_mut()
                .zip(labels.as_slice().iter().zip(upper.as_slice().iter().zip(lower.as_slice())))
            {
                *out = Nearest {
                    label: label as u32,
                    upper: f64::from(upper) * unscale,
                    lower: f64::from(lower) * unscale,
                };
            }
        }
        doubts
    }

    /// Bounds on a distance D whose `square` was computed as |x|² + |c|² - 2 x·c.
    ///
    /// That errs by at most `error` (|x| + |c|)². As |c| <= |x| + D, this is within
    /// `error` (8 |x|² + 2 D²), which a far-off centre cannot inflate.
    #[inline(always)]
    fn product_bounds<S: Simd>(
        &self,
        square: Vector<S, f32>,
        norm: Vector<S, f32>,
    ) -> (Vector<S, f32>, Vector<S, f32>) {
        let doubt = (norm * 8.0).mul_add(self.error, UNDERFLOW * UNDERFLOW);
        let least = (square - doubt) / (1.0 + 2.0 * self.error);
        let zero = SimdBase::splat(square.token(), 0.0);
        let lower = (least.simd_gt(zero) & least.is_finite()).select(least, zero).sqrt();
        (lower, ((square + doubt) / (1.0 - 2.0 * self.error)).sqrt())
    }

    /// The centres, packed for [`Filter::lower_bounds`].
    pub fn packed(&self) -> Packed<f32> {
        Packed::new(&self.centres, false)
    }

    /// Calls `each` with the place of every row and scaled lower bounds on all its distances.
    pub fn lower_bounds(
        &self,
        packed: &Packed<f32>,
        x: Data,
        selection: &RowSelection,
        scratch: &mut Scratch,
        mut each: impl FnMut(usize, &mut [f32]),
    ) {
        let rows = &mut scratch.rows;
        let stride = packed.stride();
        self.read(x, selection, rows);
        rows.measure();
        let table = scratch.table.reserve(selection.len() * stride);
        packed.products(rows, table);
        let mut norms = self.centres.norms().to_vec();
        norms.resize(stride, 0.0);
        for (i, dots) in table.chunks_exact_mut(stride).enumerate() {
            vectorized!(simd => self.bound_row(simd, dots, &norms, rows.norms()[i]));
            each(i, &mut dots[..self.centres.n_rows()]);
        }
    }

    #[inline(always)]
    fn bound_row<S: Simd>(&self, simd: S, dots: &mut [f32], norms: &[f32], own_norm: f32) {
        let side = lanes::<S, f32>();
        let own_norm = splat(simd, own_norm);
        for (dots, norms) in dots.chunks_exact_mut(side).zip(norms.chunks_exact(side)) {
            let square = load(simd, dots).mul_add(-2.0, load(simd, norms)) + own_norm;
            self.product_bounds::<S>(square, own_norm).0.store_slice(dots);
        }
    }
}
