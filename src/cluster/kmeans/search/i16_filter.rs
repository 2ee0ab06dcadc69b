//! Bounds on Euclidean distances to the centres, from rows and centres in 16-bit integers.
//!
//! A vector multiplies twice as many of those as of `f32`, and there are fewer bytes to fetch.
//! Integers add exactly, so the main error is that of quantising a row and a centre: at most √d
//! units. The caller searches again for each row whose nearest centre that leaves ambiguous.
//!
//! Centres are ranked by the *score* |c|² / 2 - x·c, which is half of the squared distance less a
//! term that is the same for all of them. A score carries its centre's label in its low bits, so
//! that one minimum finds both.

use std::ops::Range;

use super::nearest::Nearest;
use super::quantized::{OUT_OF_RANGE, QuantizedRows, is_in_range};
use crate::data::tile::{Panels, sweep_integer_panel};
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{
    Bytes, Simd, SimdBase, SimdFloat, SimdInt, SimdIntWiden, SimdMask, for_each_bit, lanes, load,
    prefetch_line, vectorized,
};
use crate::{Data, MatrixView, memory};

/// The centres that are scored together. With two vectors of rows, their sums stay in registers.
const TILE_CENTERS: usize = 4;

/// Each doubling of the centres takes one more bit of a score for the label, and loosens the
/// bounds. This limit allows ten bits.
const MAX_CENTERS: usize = 1024;

/// The size of the rows that are packed at once, so that they stay in the first-level cache.
const BLOCK_BYTES: usize = 8 << 10;

/// The rows of a block are a multiple of this, which is the width of the widest panel of `f32`.
const MIN_BLOCK_ROWS: usize = 32;

/// How many rows ahead to prefetch. It is a heuristic: enough to hide a read from main memory.
const PREFETCH_DISTANCE: usize = 16;

/// A bound on what a squared distance loses when |c|² is halved, and when it is put together in
/// `f32`. It is at most 2³², so each of those few roundings errs by 256 or less.
const SQUARED_ROUNDING_ERROR: f32 = 1024.0;

/// Centres, quantised in the same way as some rows.
pub(crate) struct I16Filter<'a> {
    rows: &'a QuantizedRows,
    /// For each centre, its negated values, with the bits of a pair in each `f32`.
    negated_pairs: Vec<f32>,
    /// |c|² / 2 of each centre.
    half_squared_norms: Vec<i32>,
}

/// One thread's buffers for an [`I16Filter`].
#[derive(Default)]
pub(crate) struct I16Scratch {
    block: Vec<f32>,
    panels: Panels<f32>,
    found: Vec<Nearest>,
}

/// For each of the two vectors of rows in a panel, the lowest score and the second lowest.
struct TopTwo<S: Simd> {
    best: [S::i32s; 2],
    second: [S::i32s; 2],
}

impl<'a> I16Filter<'a> {
    /// `None` if there are too many centres, or one is out of the range of the quantised `rows`.
    pub fn new(rows: &'a QuantizedRows, centers: Data) -> Option<Self> {
        if centers.n_rows() > MAX_CENTERS {
            return None;
        }
        let d = centers.n_cols();
        let n_pairs = d.div_ceil(2);
        let k = centers.n_rows();

        let mut negated_pairs = memory::or_unwind(memory::zeros::<f32>(k * n_pairs));
        let mut half_squared_norms = Vec::with_capacity(k);
        for (j, point) in negated_pairs.chunks_exact_mut(n_pairs).enumerate() {
            typed!(centers, centers => {
                let center = centers.row(j).values();
                vectorized!(simd => rows.quantizer().quantize(simd, center, point))
            });
            if !is_in_range(point) {
                return None;
            }
            let values: &mut [i16] = bytemuck::cast_slice_mut(point);
            let squares = values.iter().map(|&value| i32::from(value).pow(2));
            half_squared_norms.push(squares.sum::<i32>() / 2);
            values.iter_mut().for_each(|value| *value = -*value);
        }
        Some(Self { rows, negated_pairs, half_squared_norms })
    }

    /// Fills `out` with the nearest centre of each selected row, and returns the positions in the
    /// selection at which that is ambiguous. The entries of `out` there mean nothing.
    pub fn nearest(
        &self,
        selection: &RowSelection,
        scratch: &mut I16Scratch,
        out: &mut [Nearest],
    ) -> Vec<usize> {
        let I16Scratch { block, panels, .. } = scratch;
        let rows = self.rows.pairs();
        let width = rows.n_cols();
        let block_rows =
            (BLOCK_BYTES / (size_of::<f32>() * width)).max(1).next_multiple_of(MIN_BLOCK_ROWS);

        let mut ambiguous = Vec::new();
        for (positions, out) in chunks(selection.len(), block_rows).zip(out.chunks_mut(block_rows))
        {
            let first = positions.start;
            block.resize(positions.len() * width, 0.0);
            vectorized!(simd => gather_rows(simd, rows, selection, positions, block));
            panels.pack(MatrixView::from_prefix(block, out.len(), width));
            vectorized!(simd => self.search_panels(simd, panels, first, out, &mut ambiguous));
        }
        ambiguous
    }

    /// Drops those `rows` whose squared distance to every centre is surely above their `limit`.
    pub fn retain_within(
        &self,
        rows: &mut Vec<u32>,
        limit: impl Fn(u32) -> f64,
        scratch: &mut I16Scratch,
    ) {
        let mut found = std::mem::take(&mut scratch.found);
        found.resize(rows.len(), Nearest::default());
        // An ambiguous row is always kept.
        for position in self.nearest(&RowSelection::List(rows), scratch, &mut found) {
            found[position].upper = 0.0;
        }

        // An upper bound is at most this far above the true distance, so it gives a lower bound.
        let excess =
            2.0 * self.rows.quantizer().distance_error() + (2.0 * self.squared_error()).sqrt();
        let excess = f64::from(excess) / self.rows.quantizer().scale();
        let mut lower_bounds = found.iter().map(|nearest| (nearest.upper - excess).max(0.0));
        rows.retain(|&row| lower_bounds.next().is_none_or(|lower| lower * lower <= limit(row)));
        scratch.found = found;
    }

    /// The bits of a score that hold its centre's label.
    #[inline(always)]
    fn label_mask(&self) -> i32 {
        self.half_squared_norms.len().next_power_of_two() as i32 - 1
    }

    /// A bound on the error of a squared distance between quantised points. The label changes a
    /// score by up to its mask, and a squared distance by twice that.
    #[inline(always)]
    fn squared_error(&self) -> f32 {
        2.0 * self.label_mask() as f32 + SQUARED_ROUNDING_ERROR
    }

    /// Searches one packed block, whose first row is at `first_position` in its selection.
    #[inline(always)]
    fn search_panels<S: Simd>(
        &self,
        simd: S,
        panels: &Panels<f32>,
        first_position: usize,
        out: &mut [Nearest],
        ambiguous: &mut Vec<usize>,
    ) {
        let panel_rows = 2 * lanes::<S, f32>();
        let n_pairs = self.negated_pairs.len() / self.half_squared_norms.len();
        for (index, (panel, out)) in panels.iter(simd).zip(out.chunks_mut(panel_rows)).enumerate() {
            let panel = &panel[..panel_rows * n_pairs];
            let scores = self.lowest_scores(simd, panel, n_pairs);
            let is_ambiguous = self.write_bounds(simd, panel, &scores, out);
            for_each_bit(
                is_ambiguous & ((1 << out.len()) - 1),
                #[inline(always)]
                |lane| ambiguous.push(first_position + panel_rows * index + lane),
            );
        }
    }

    /// Scores every centre for a panel, which holds two vectors of rows for each pair of features.
    #[inline(always)]
    fn lowest_scores<S: Simd>(&self, simd: S, panel: &[f32], n_pairs: usize) -> TopTwo<S> {
        let label_mask = self.label_mask();
        let mut best = [S::i32s::splat(simd, i32::MAX); 2];
        let mut second = best;

        let k = self.half_squared_norms.len();
        sweep_integer_panel::<S, TILE_CENTERS>(
            simd,
            MatrixView::from_prefix(&self.negated_pairs, k, n_pairs),
            panel,
            #[inline(always)]
            |label, products| {
                for half in 0..2 {
                    let score =
                        products[half].bitcast::<S::i32s>() + self.half_squared_norms[label];
                    let score = score & !label_mask | label as i32;
                    second[half] = second[half].min(score.max(best[half]));
                    best[half] = best[half].min(score);
                }
            },
        );
        TopTwo { best, second }
    }

    /// Turns a panel's scores into labels and bounds, and returns a bit for each ambiguous row.
    #[inline(always)]
    fn write_bounds<S: Simd>(
        &self,
        simd: S,
        panel: &[f32],
        scores: &TopTwo<S>,
        out: &mut [Nearest],
    ) -> u64 {
        let n_lanes = lanes::<S, f32>();
        let squared_error = self.squared_error();
        let distance_error = self.rows.quantizer().distance_error();
        let unit = self.rows.quantizer().scale().recip();

        let mut is_ambiguous = 0;
        for (half, out) in out.chunks_mut(n_lanes).enumerate() {
            let mut squared_norms = S::i32s::splat(simd, 0);
            for rows in panel.chunks_exact(2 * n_lanes) {
                let rows: S::i16s = load(simd, &rows[half * n_lanes..]).bitcast();
                squared_norms += rows.pairwise_dot_product(rows);
            }
            let squared_norms: S::f32s = squared_norms.to_float();

            // A squared distance is |x|² plus twice the score.
            let best = scores.best[half].to_float::<S::f32s>().mul_add(2.0, squared_norms);
            let second = scores.second[half].to_float::<S::f32s>().mul_add(2.0, squared_norms);
            let upper = (best + squared_error).sqrt() + distance_error;
            let lower = (second - squared_error).max(0.0).sqrt() - distance_error;
            let is_in_range = squared_norms.simd_lt(f32::from(OUT_OF_RANGE - 1).powi(2));
            let is_certain = upper.simd_lt(lower) & is_in_range;
            is_ambiguous |= (!is_certain).to_bitmask() << (half * n_lanes);

            let labels = scores.best[half] & self.label_mask();
            for (lane, out) in out.iter_mut().enumerate() {
                *out = Nearest {
                    label: labels[lane] as u32,
                    upper: f64::from(upper[lane]) * unit,
                    lower: f64::from(lower[lane]) * unit,
                };
            }
        }
        is_ambiguous
    }
}

/// Copies the `rows` at some `positions` of a selection into `block`.
#[inline(always)]
fn gather_rows<S: Simd>(
    _: S,
    rows: MatrixView<f32>,
    selection: &RowSelection,
    positions: Range<usize>,
    block: &mut [f32],
) {
    let n_lanes = lanes::<S, f32>();
    for (position, out) in positions.zip(block.chunks_exact_mut(rows.n_cols())) {
        if position + PREFETCH_DISTANCE < selection.len() {
            prefetch_line(&rows.row(selection.get(position + PREFETCH_DISTANCE))[0]);
        }
        // Copies of a fixed length compile to vector moves, and not to calls.
        let row = rows.row(selection.get(position));
        for (out, values) in out.chunks_exact_mut(n_lanes).zip(row.chunks_exact(n_lanes)) {
            out.copy_from_slice(values);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::cluster::kmeans::testing::{assert_bounds_hold, quantize, squared_distance};
    use crate::rng::Rng;

    #[test]
    fn bounds_hold_and_are_tight_enough_to_be_useful() {
        let mut rng = Rng::new(3);
        for _ in 0..20 {
            let n = 100;
            let d = 1 + rng.below(70);
            let k = 2 + rng.below(40);
            let unit = 10f64.powi(rng.below(40) as i32 - 20);
            let x = Matrix::from_fn(n, d, |_, _| unit * (1e3 + rng.normal()));
            let centers = Matrix::from_fn(k, d, |j, column| x.row(j)[column] + 0.01 * unit);
            let rows = quantize(x.view().into());
            let filter = I16Filter::new(&rows, centers.view().into()).unwrap();
            let mut scratch = I16Scratch::default();

            let mut found = vec![Nearest::default(); n];
            let ambiguous = filter.nearest(&RowSelection::Range(0..n), &mut scratch, &mut found);
            assert!(d < 7 || ambiguous.len() < n / 10);
            for i in (0..n).filter(|i| !ambiguous.contains(i)) {
                assert_bounds_hold(found[i], x.row(i), &centers);
            }

            let nearest_squared = |i: u32| {
                let to_center = |center| squared_distance(x.row(i as usize), center);
                centers.view().rows().map(to_center).fold(f64::MAX, f64::min)
            };
            let mut kept: Vec<u32> = (0..n as u32).collect();
            filter.retain_within(&mut kept, nearest_squared, &mut scratch);
            assert_eq!(kept.len(), n);
            filter.retain_within(&mut kept, |i| 0.5 * nearest_squared(i), &mut scratch);
            assert!(d < 7 || kept.len() < k + n / 10);
        }
    }
}
