//! Bounds on Euclidean distances to the centres, from arithmetic in `f32`.
//!
//! Rows and centres are taken relative to an origin among the centres, and scaled by a power of
//! two, so neither an offset nor the units of the data matter. Every figure comes with its worst
//! rounding error; where the bounds leave the nearest centre in doubt, the caller looks again in
//! `f64`. An overflow makes the bounds useless rather than wrong.

use super::nearest::Nearest;
use crate::data::Pick;
use crate::float::unit_scale;
use crate::simd::block::{Block, Packed, Reading};
use crate::simd::tile::{Panels, Product, SquaredDifference, Term, sweep};
use crate::simd::{Aligned, ExtractToken, Select, Simd, SimdBase, SimdFloat, Vector};
use crate::simd::{lanes, load, splat, vector, vectorized};
use crate::{Data, MatrixView};

/// Up to this many features, differences cost little more than products and err far less.
const FEW_FEATURES: usize = 6;

/// Covers what underflow can lose of a scaled distance.
const UNDERFLOW: f32 = 1e-15;

pub(super) struct Filter {
    origin: Vec<f64>,
    scale: f64,
    centres: Block<f32>,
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
    /// Whether `f32` can count the centres and keep a sum over the features meaningful.
    pub fn suits(n_centres: usize, n_cols: usize) -> bool {
        n_centres < 1 << 24 && n_cols < 1 << 18
    }

    pub fn new(centres: MatrixView<f64>) -> Self {
        let (k, d) = (centres.n_rows(), centres.n_cols());
        // The centre nearest to their mean: an outlier can drag the mean away from all the data.
        let origin = vectorized!(simd => {
            let mut mean = vec![0.0; d];
            for centre in centres.rows() {
                mean.iter_mut().zip(centre).for_each(|(sum, value)| *sum += value / k as f64);
            }
            let mut nearest = (f64::INFINITY, centres.row(0));
            for centre in centres.rows() {
                let gap = vector::squared_distance(simd, centre, &mean);
                nearest = if gap < nearest.0 { (gap, centre) } else { nearest };
            }
            nearest.1.to_vec()
        });
        let reach =
            |centre: &[f64]| vectorized!(simd => vector::squared_distance(simd, centre, &origin));
        let scale = unit_scale(centres.rows().map(reach).fold(0.0, f64::max).sqrt());
        let mut block = Block::default();
        block.load(
            centres.into(),
            &Pick::Range(0..k),
            Reading::Dense { origin: Some(&origin), scale },
        );
        block.measure();
        Self { origin, scale, centres: block, error: (d + 12) as f32 * 0.55 * f32::EPSILON }
    }

    /// The factor from distances in the data to those inside the filter.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    fn read(&self, x: Data, pick: &Pick, rows: &mut Block<f32>) {
        rows.load(x, pick, Reading::Dense { origin: Some(&self.origin), scale: self.scale });
    }

    /// Appends the seemingly nearest centre of each row. It is certain where `upper < lower`.
    pub fn nearest(&self, x: Data, pick: &Pick, scratch: &mut Scratch, out: &mut Vec<Nearest>) {
        self.read(x, pick, &mut scratch.rows);
        scratch.panels.pack(scratch.rows.dense());
        let end = out.len() + pick.len();
        vectorized!(simd => for panel in scratch.panels.iter(simd) {
            if x.n_cols() <= FEW_FEATURES {
                self.nearest_in_panel::<_, SquaredDifference>(simd, panel, out);
            } else {
                self.nearest_in_panel::<_, Product>(simd, panel, out);
            }
        });
        out.truncate(end);
    }

    /// The rows lie across the lanes, so that keeping the best two needs no shuffle.
    #[inline(always)]
    fn nearest_in_panel<S: Simd, K: Term>(&self, simd: S, panel: &[f32], out: &mut Vec<Nearest>) {
        let (zero, far) = (splat(simd, 0f32), splat(simd, f32::INFINITY));
        let (mut best, mut second, mut label, mut current) = ([far; 2], [far; 2], [zero; 2], zero);
        let norms = self.centres.norms();
        sweep::<S, f32, K>(
            simd,
            self.centres.dense(),
            panel,
            #[inline(always)]
            |j, sums| {
                for v in 0..2 {
                    // The row's own norm is the same for every centre, and is added afterwards.
                    let score =
                        if K::SUBTRACTS { sums[v] } else { sums[v].mul_add(-2.0, norms[j]) };
                    label[v] = score.simd_lt(best[v]).select(current, label[v]);
                    second[v] = second[v].min(score.max(best[v]));
                    best[v] = best[v].min(score);
                }
                current += 1.0;
            },
        );
        let side = lanes::<S, f32>();
        for v in 0..2 {
            let mut norm = zero;
            for feature in panel.chunks_exact(2 * side) {
                let values = load(simd, &feature[v * side..]);
                norm = values.mul_add(values, norm);
            }
            let (upper, lower) = if K::SUBTRACTS {
                // Rounding a row moves it by a share of its length; the sum errs relatively.
                let moved = norm.sqrt().mul_add(4.0 * f32::EPSILON, UNDERFLOW);
                let upper = best[v].sqrt().mul_add(1.0 + self.error, moved);
                (upper, second[v].min(f32::MAX).sqrt() * (1.0 - self.error) - moved)
            } else {
                let upper = self.product_bounds::<S>(best[v] + norm, norm).1;
                (upper, self.product_bounds::<S>(second[v] + norm, norm).0)
            };
            let unscale = self.scale.recip();
            out.extend((0..side).map(
                #[inline(always)]
                |lane| Nearest {
                    label: label[v][lane] as u32,
                    upper: f64::from(upper[lane]) * unscale,
                    lower: f64::from(lower[lane]) * unscale,
                },
            ));
        }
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
        let lower = least.simd_gt(zero).select(least, zero).sqrt();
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
        pick: &Pick,
        scratch: &mut Scratch,
        mut each: impl FnMut(usize, &[f32]),
    ) {
        let (rows, stride) = (&mut scratch.rows, packed.stride());
        self.read(x, pick, rows);
        rows.measure();
        let table = scratch.table.reserve(pick.len() * stride);
        packed.products(rows, table);
        let mut norms = self.centres.norms().to_vec();
        norms.resize(stride, 0.0);
        for (i, dots) in table.chunks_exact_mut(stride).enumerate() {
            vectorized!(simd => self.bound_row(simd, dots, &norms, rows.norms()[i]));
            each(i, &dots[..self.centres.n_rows()]);
        }
    }

    #[inline(always)]
    fn bound_row<S: Simd>(&self, simd: S, dots: &mut [f32], norms: &[f32], own_norm: f32) {
        let (side, own_norm) = (lanes::<S, f32>(), splat(simd, own_norm));
        for (dots, norms) in dots.chunks_exact_mut(side).zip(norms.chunks_exact(side)) {
            let square = load(simd, dots).mul_add(-2.0, load(simd, norms)) + own_norm;
            self.product_bounds::<S>(square, own_norm).0.store_slice(dots);
        }
    }
}
