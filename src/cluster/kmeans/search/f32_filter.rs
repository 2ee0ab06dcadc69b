//! Bounds on Euclidean distances to the centres, from arithmetic in `f32`.
//!
//! Rows and centres are taken relative to an origin among the centres, and scaled by a power of
//! two, so neither an offset nor the units of the data matter. Every distance comes with a bound on
//! its rounding error. Where that leaves the nearest centre ambiguous, the caller searches again in
//! `f64`. An overflow makes the bounds useless rather than wrong.
//!
//! Centres are ranked by a *score*. With few features it is the sum of squared differences. With
//! more it is half of that, in the faster form |x|² / 2 + |c|² / 2 - x·c.

use super::direct;
use super::nearest::Nearest;
use crate::data::block::{Block, LoadMode};
use crate::data::tile::{Panels, sweep_panel};
use crate::data::{RowSelection, Weights, origin};
use crate::float::power_of_two_scale;
use crate::parallel::chunks;
use crate::simd::term::{Product, SquaredDifference, Term};
use crate::simd::{
    Bytes, Select, Simd, SimdBase, SimdFloat, SimdMask, Vector, for_each_bit, lanes, load, splat,
    vectorized,
};
use crate::{Data, MatrixView, Metric};

/// Up to this many features, differences cost little more than products, and err far less.
const MAX_FEATURES_FOR_DIFFERENCES: usize = 6;

/// With this many features, the error bound of a sum in `f32` nears 2%, and the filter is useless.
const FEATURE_LIMIT: usize = 1 << 18;

/// The low bits of a score, which hold the position of its centre within a batch.
const POSITION_MASK: i32 = 255;

/// The centres in a batch: a whole number of tiles, whose positions fit in [`POSITION_MASK`].
const BATCH_CENTERS: usize = 252;

/// A bound on what underflow can lose of a scaled distance. Its square exceeds [`FEATURE_LIMIT`]
/// times the smallest normal `f32`.
const UNDERFLOW_ERROR: f32 = 1e-15;

/// Centres, shifted, scaled and rounded to `f32`.
pub(crate) struct F32Filter {
    origin: Vec<f64>,
    scale: f64,
    centers: Block<f32>,
    /// |c|² / 2 for each centre.
    half_squared_norms: Vec<f32>,
    /// A bound on the relative error of a sum over the features, including that of its inputs.
    relative_error: f32,
}

/// One thread's buffers for an [`F32Filter`].
#[derive(Default)]
pub(crate) struct F32Scratch {
    rows: Block<f32>,
    panels: Panels<f32>,
}

/// For each of the two vectors of rows in a panel, the bits of the two lowest scores.
struct TopTwo<S: Simd> {
    best: [S::i32s; 2],
    second: [S::i32s; 2],
    /// The first centre of the batch that gave the best score.
    best_batch: [S::i32s; 2],
}

impl F32Filter {
    /// Whether the filter applies to these rows under this metric.
    pub fn supports(x: Data, metric: Metric) -> bool {
        metric == Metric::Euclidean && !x.is_sparse() && x.n_cols() < FEATURE_LIMIT
    }

    pub fn new(centers: Data) -> Self {
        let origin = origin::of(centers, Weights::UNIT);
        let all_centers = RowSelection::Range(0..centers.n_rows());
        let mut squared_radius = 0f64;
        let point = MatrixView::from_prefix(&origin, 1, origin.len());
        direct::for_each_row(centers, &all_centers, point.into(), |_, squared| {
            squared_radius = squared_radius.max(squared[0]);
        });
        let scale = power_of_two_scale(squared_radius.sqrt());

        let mut block = Block::default();
        block.load(centers, &all_centers, LoadMode::Dense { origin: Some(&origin), scale });
        block.compute_squared_norms();
        let half_squared_norms =
            block.squared_norms().iter().map(|squared| 0.5 * squared).collect();

        // A rounding errs by half an epsilon, and a tenth more covers the terms of higher order.
        // There is one for each feature, and twelve cover the inputs and the steps around the sum.
        let relative_error = (centers.n_cols() + 12) as f32 * 0.55 * f32::EPSILON;
        Self { origin, scale, centers: block, half_squared_norms, relative_error }
    }

    /// Shifts, scales and rounds the selected rows as the centres were.
    fn load_rows(&self, x: Data, selection: &RowSelection, rows: &mut Block<f32>) {
        rows.load(x, selection, LoadMode::Dense { origin: Some(&self.origin), scale: self.scale });
    }

    /// Fills `out` with the nearest centre of each selected row, and returns the positions in the
    /// selection at which that is ambiguous. The entries of `out` there mean nothing.
    pub fn nearest(
        &self,
        x: Data,
        selection: &RowSelection,
        scratch: &mut F32Scratch,
        out: &mut [Nearest],
    ) -> Vec<usize> {
        self.load_rows(x, selection, &mut scratch.rows);
        scratch.panels.pack(scratch.rows.dense());
        vectorized!(simd => self.search_panels(simd, &scratch.panels, out))
    }

    #[inline(always)]
    fn search_panels<S: Simd>(
        &self,
        simd: S,
        panels: &Panels<f32>,
        out: &mut [Nearest],
    ) -> Vec<usize> {
        let panel_rows = 2 * lanes::<S, f32>();
        let mut ambiguous = Vec::new();
        for (index, (panel, out)) in panels.iter(simd).zip(out.chunks_mut(panel_rows)).enumerate() {
            let is_ambiguous = if self.origin.len() <= MAX_FEATURES_FOR_DIFFERENCES {
                self.search_panel::<S, SquaredDifference>(simd, panel, out)
            } else {
                self.search_panel::<S, Product>(simd, panel, out)
            };
            for_each_bit(is_ambiguous & ((1 << out.len()) - 1), |lane| {
                ambiguous.push(index * panel_rows + lane);
            });
        }
        ambiguous
    }

    /// Searches a panel, which holds two vectors of rows for each feature. Returns a bit for each
    /// ambiguous row.
    #[inline(always)]
    fn search_panel<S: Simd, K: Term>(&self, simd: S, panel: &[f32], out: &mut [Nearest]) -> u64 {
        let n_lanes = lanes::<S, f32>();
        let squared_norms = panel_squared_norms(simd, panel);
        let TopTwo { best, second, best_batch } =
            self.lowest_scores::<S, K>(simd, panel, squared_norms);

        let unit = self.scale.recip();
        let mut is_ambiguous = 0;
        for (half, out) in out.chunks_mut(n_lanes).enumerate() {
            // Only rounding makes a score negative, and then the order of two does not matter.
            // Setting or clearing the position's bits rounds a score up or down.
            let best_score = (best[half].max(0) | POSITION_MASK).bitcast::<S::f32s>();
            let second_score = (second[half].max(0) & !POSITION_MASK).bitcast::<S::f32s>();
            let (upper, lower) =
                self.score_bounds::<S, K>(simd, best_score, second_score, squared_norms[half]);
            is_ambiguous |= (!upper.simd_lt(lower)).to_bitmask() << (half * n_lanes);

            let labels = best_batch[half] + (best[half] & POSITION_MASK);
            let bounds = upper.as_slice().iter().zip(lower.as_slice());
            let lanes = labels.as_slice().iter().zip(bounds);
            for (out, (&label, (&upper, &lower))) in out.iter_mut().zip(lanes) {
                *out = Nearest {
                    label: label as u32,
                    upper: f64::from(upper) * unit,
                    lower: f64::from(lower) * unit,
                };
            }
        }
        is_ambiguous
    }

    /// Scores every centre for a panel.
    ///
    /// The rows lie across the lanes, so that keeping the best two needs no shuffle. A score
    /// carries its centre's position in its low bits and is compared as an integer, which leaves
    /// the floating-point units to the sums.
    #[inline(always)]
    fn lowest_scores<S: Simd, K: Term>(
        &self,
        simd: S,
        panel: &[f32],
        squared_norms: [Vector<S, f32>; 2],
    ) -> TopTwo<S> {
        let centers = self.centers.dense();
        let d = centers.n_cols();
        let row_terms = [squared_norms[0] * 0.5, squared_norms[1] * 0.5];
        let mut best = [S::i32s::splat(simd, f32::MAX.to_bits() as i32); 2];
        let mut second = best;
        let mut best_batch = [S::i32s::splat(simd, 0); 2];

        for batch in chunks(centers.n_rows(), BATCH_CENTERS) {
            let previous_best = best;
            let center_terms = &self.half_squared_norms[batch.clone()];
            let mut position = S::i32s::splat(simd, 0);
            sweep_panel::<S, f32, K>(
                simd,
                MatrixView::from_prefix(&centers.values()[batch.start * d..], batch.len(), d),
                panel,
                #[inline(always)]
                |j, sums| {
                    for half in 0..2 {
                        let score = if K::SUBTRACTS {
                            sums[half]
                        } else {
                            (row_terms[half] + center_terms[j]) - sums[half]
                        };
                        let score = score.bitcast::<S::i32s>() & !POSITION_MASK | position;
                        second[half] = second[half].min(score.max(best[half]));
                        best[half] = best[half].min(score);
                    }
                    position += 1;
                },
            );

            let this_batch = S::i32s::splat(simd, batch.start as i32);
            for half in 0..2 {
                let has_improved = best[half].simd_lt(previous_best[half]);
                best_batch[half] = has_improved.select(this_batch, best_batch[half]);
            }
        }
        TopTwo { best, second, best_batch }
    }

    /// An upper bound on the distance that scored `best`, and a lower bound on the one that scored
    /// `second`, for rows with these `squared_norms`.
    #[inline(always)]
    fn score_bounds<S: Simd, K: Term>(
        &self,
        simd: S,
        best: Vector<S, f32>,
        second: Vector<S, f32>,
        squared_norms: Vector<S, f32>,
    ) -> (Vector<S, f32>, Vector<S, f32>) {
        if K::SUBTRACTS {
            // The sum errs relatively. Rounding to f32 moves a row, and a centre near it, by a
            // fraction of the row's norm; four epsilons cover both.
            let input_error = squared_norms.sqrt().mul_add(4.0 * f32::EPSILON, UNDERFLOW_ERROR);
            let upper = best.sqrt().mul_add(1.0 + self.relative_error, input_error);
            let lower = second.sqrt() * (1.0 - self.relative_error) - input_error;
            (upper, lower)
        } else {
            // With one centre, `second` is the largest f32, and its double must stay finite.
            let second_squared = (second + second).min(f32::MAX / 2.0);
            let upper = self.product_upper_bound::<S>(best + best, squared_norms);
            let lower = self.product_lower_bound(simd, second_squared, squared_norms);
            (upper, lower)
        }
    }

    /// The part of the error of |x|² + |c|² - 2 x·c that depends on the row alone.
    ///
    /// The whole is at most `relative_error` (|x| + |c|)². At a distance D, |c| <= |x| + D. So it
    /// is within `relative_error` (8 |x|² + 2 D²), which a distant centre cannot inflate.
    #[inline(always)]
    fn product_error<S: Simd>(&self, squared_norms: Vector<S, f32>) -> Vector<S, f32> {
        (squared_norms * 8.0).mul_add(self.relative_error, UNDERFLOW_ERROR * UNDERFLOW_ERROR)
    }

    /// An upper bound on a distance whose square was computed from products as `squared`.
    #[inline(always)]
    fn product_upper_bound<S: Simd>(
        &self,
        squared: Vector<S, f32>,
        squared_norms: Vector<S, f32>,
    ) -> Vector<S, f32> {
        let error = self.product_error::<S>(squared_norms);
        ((squared + error) / (1.0 - 2.0 * self.relative_error)).sqrt()
    }

    /// A lower bound on a distance whose square was computed from products as `squared`. After an
    /// overflow it is zero.
    #[inline(always)]
    fn product_lower_bound<S: Simd>(
        &self,
        simd: S,
        squared: Vector<S, f32>,
        squared_norms: Vector<S, f32>,
    ) -> Vector<S, f32> {
        let error = self.product_error::<S>(squared_norms);
        let bound = (squared - error) / (1.0 + 2.0 * self.relative_error);
        let zero = splat(simd, 0f32);
        (bound.simd_gt(zero) & bound.is_finite()).select(bound, zero).sqrt()
    }
}

/// |x|² for each of the two vectors of rows in a panel.
#[inline(always)]
fn panel_squared_norms<S: Simd>(simd: S, panel: &[f32]) -> [Vector<S, f32>; 2] {
    let n_lanes = lanes::<S, f32>();
    let mut sums = [splat(simd, 0f32); 2];
    for feature in panel.chunks_exact(2 * n_lanes) {
        for (half, sum) in sums.iter_mut().enumerate() {
            let values = load(simd, &feature[half * n_lanes..]);
            *sum = values.mul_add(values, *sum);
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::assert_bounds_hold;
    use crate::testing::{Hazard, table};

    /// Both kinds of score, a single centre, and more centres than one batch holds.
    const FEATURES_AND_CENTERS: [(usize, usize); 4] = [(3, 5), (19, 13), (7, 1), (2, 260)];

    #[test]
    fn the_bounds_of_unambiguous_rows_hold() {
        let n = 37;
        for hazard in Hazard::ALL {
            for (d, k) in FEATURES_AND_CENTERS {
                let x = table(hazard, n, d, 1);
                let centers = table(hazard, k, d, 2);
                let mut found = vec![Nearest::default(); n];
                let ambiguous = F32Filter::new(centers.view().into()).nearest(
                    x.view().into(),
                    &RowSelection::Range(0..n),
                    &mut F32Scratch::default(),
                    &mut found,
                );

                assert!(hazard != Hazard::None || ambiguous.len() <= 1);
                for i in (0..n).filter(|i| !ambiguous.contains(i)) {
                    assert!(found[i].upper < found[i].lower);
                    assert_bounds_hold(found[i], x.row(i), &centers);
                }
            }
        }
    }
}
