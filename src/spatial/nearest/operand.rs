//! The operands of the screen's tiles: rows in `f32`, or quantised to 16-bit integers.
//!
//! On x86-64 a vector multiplies twice as many of those integers as floats, and adds them exactly.
//! Each row has a *unit* of its own, which gives it the same norm in integers as every other. So no
//! row is out of range, and rounding moves each by the same small fraction of its norm. The screen
//! compares the moved points, and widens its radius by that fraction.

use crate::data::block::Block;
use crate::data::tile::{MAX_LANES, sweep_integer_panel, sweep_panel};
use crate::simd::term::Product;
use crate::simd::{Aligned, Bytes, Simd, SimdInt, Vector, lanes, load, splat, vectorized};
use crate::{MatrixView, memory};

/// Shorter rows stay in `f32`. It is a heuristic: scaling their sums costs what integers save.
const MIN_QUANTIZED_FEATURES: usize = 32;

/// The norm of a row in integers. Its `f32` norm may be 2% off, and a value still fits in an `i16`
/// and a dot product in an `i32`.
const QUANTIZED_NORM: f32 = 32_000.0;

/// A row with a smaller norm is quantised to zeros, since its squares may have underflowed.
pub(super) const NEGLIGIBLE_NORM: f32 = 1e-15;

/// Whether rows of `n_features` are quantised. NEON has no faster product of 16-bit integers.
#[inline(always)]
pub(super) fn is_quantized(n_features: usize) -> bool {
    cfg!(target_arch = "x86_64") && n_features >= MIN_QUANTIZED_FEATURES
}

/// How far quantising can move a row, relative to its norm: half a unit in each feature. The margin
/// is for the error of that norm, and for its being taken after the move.
#[inline(always)]
pub(super) fn quantization_error(n_features: usize) -> f64 {
    let error = 0.5 * (n_features as f64).sqrt() / f64::from(QUANTIZED_NORM);
    if is_quantized(n_features) { 1.05 * error } else { 0.0 }
}

/// Rows that are ready for the tiles.
#[derive(Default)]
pub(super) struct Operand {
    n_rows: usize,
    n_features: usize,
    /// The rows, if they are not quantised.
    floats: Block<f32>,
    /// Otherwise, the bits of two integers in each value, so that they pack as any `f32` rows do.
    pairs: Aligned<f32>,
    /// The unit of each quantised row, with padding for a last panel. It is NaN for a row that
    /// overflows, which then passes every screen.
    units: Vec<f32>,
    squared_norms: Vec<f32>,
}

impl Operand {
    /// Takes `rows`, whose squared norms must be known, and leaves a buffer in their place.
    pub fn take(&mut self, rows: &mut Block<f32>) {
        self.n_rows = rows.n_rows();
        self.n_features = rows.dense().n_cols();
        self.squared_norms.clear();
        memory::or_unwind(memory::extend(
            &mut self.squared_norms,
            rows.squared_norms().iter().copied(),
        ));
        if is_quantized(self.n_features) {
            self.units.resize(self.n_rows.next_multiple_of(2 * MAX_LANES), 0.0);
            vectorized!(_simd => self.quantize(rows.dense()));
        } else {
            std::mem::swap(&mut self.floats, rows);
        }
    }

    #[inline(always)]
    fn quantize(&mut self, rows: MatrixView<f32>) {
        /// Adding this to a small number leaves the nearest integer in the low bits of the sum.
        const ROUNDING_OFFSET: f32 = 1.5 * (1u32 << 23) as f32;

        let width = self.n_features.div_ceil(2);
        let outputs = self.pairs.prefix_mut(self.n_rows * width).chunks_exact_mut(width);
        let scalars = self.units.iter_mut().zip(&mut self.squared_norms);
        for ((row, out), (unit, squared_norm)) in rows.rows().zip(outputs).zip(scalars) {
            let norm = squared_norm.sqrt();
            let scale = if norm > NEGLIGIBLE_NORM { QUANTIZED_NORM / norm } else { 0.0 };
            *unit = if norm.is_finite() { norm / QUANTIZED_NORM } else { f32::NAN };

            out[width - 1] = 0.0;
            let mut squares = 0i32;
            for (out, value) in bytemuck::cast_slice_mut::<f32, i16>(out).iter_mut().zip(row) {
                *out = (value * scale + ROUNDING_OFFSET).to_bits() as i16;
                squares = squares.wrapping_add(i32::from(*out) * i32::from(*out));
            }
            *squared_norm = squares as f32 * *unit * *unit;
        }
    }

    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    #[inline(always)]
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The rows as the tiles read them.
    #[inline(always)]
    pub fn values(&self) -> MatrixView<'_, f32> {
        if !is_quantized(self.n_features) {
            return self.floats.dense();
        }
        MatrixView::from_prefix(self.pairs.values(), self.n_rows, self.n_features.div_ceil(2))
    }

    /// The squared norm of each row, after any quantising.
    #[inline(always)]
    pub fn squared_norms(&self) -> &[f32] {
        &self.squared_norms
    }

    /// The unit of a quantised row.
    #[inline(always)]
    pub fn unit(&self, row: usize) -> f32 {
        self.units[row]
    }

    /// Calls `epilogue(i, dots)` with the dot products of each row `i` of `left` and the rows of a
    /// `panel`, which was packed from this operand's rows from `first` on. `left` has the values of
    /// another operand, and `left_unit` gives their units.
    #[inline(always)]
    pub fn sweep<S: Simd>(
        &self,
        simd: S,
        (first, panel): (usize, &[f32]),
        left: MatrixView<f32>,
        left_unit: impl Fn(usize) -> f32,
        mut epilogue: impl FnMut(usize, [Vector<S, f32>; 2]),
    ) {
        if !is_quantized(self.n_features) {
            return sweep_panel::<S, f32, Product>(simd, left, panel, epilogue);
        }
        let low_units = load(simd, &self.units[first..]);
        let high_units = load(simd, &self.units[first + lanes::<S, f32>()..]);
        sweep_integer_panel::<S, 6>(
            simd,
            left,
            panel,
            #[inline(always)]
            |i, [low, high]| {
                let unit = splat(simd, left_unit(i));
                let low: S::f32s = low.bitcast::<S::i32s>().to_float();
                let high: S::f32s = high.bitcast::<S::i32s>().to_float();
                epilogue(i, [low * low_units * unit, high * high_units * unit]);
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::RowSelection;
    use crate::data::block::LoadMode;
    use crate::data::tile::Panels;
    use crate::simd::store;
    use crate::testing::{self, Hazard};

    #[test]
    fn distances_between_operands_are_within_the_error_bound() {
        let n = 7;
        for (hazard, d) in Hazard::ALL.into_iter().zip([33, 5, 64, 301, 40]) {
            let x = testing::table(hazard, n, d, 0);
            let mut rows = Block::default();
            rows.load(x.view().into(), &RowSelection::Range(0..n), LoadMode::PLAIN);
            rows.compute_squared_norms();
            let mut operand = Operand::default();
            operand.take(&mut rows);
            let mut panels = Panels::default();
            panels.pack(operand.values());

            let mut dots = [[0.0; 2 * MAX_LANES]; 7];
            vectorized!(simd => {
                let panel = (0, panels.iter(simd).next().unwrap());
                operand.sweep(simd, panel, operand.values(), |i| operand.unit(i), |i, [low, high]| {
                    store(low, &mut dots[i]);
                    store(high, &mut dots[i][crate::simd::native_lanes::<f32>()..]);
                });
            });

            let norm = |i: usize| f64::from(operand.squared_norms()[i]).sqrt();
            for (i, j) in (0..n).flat_map(|i| (0..i).map(move |j| (i, j))) {
                let squares = x.row(i).iter().zip(x.row(j)).map(|(a, b)| (a - b).powi(2));
                let norms = norm(i) + norm(j);
                let radius = squares.sum::<f64>().sqrt() + quantization_error(d) * norms;
                let found = norm(i).powi(2) + norm(j).powi(2) - 2.0 * f64::from(dots[i][j]);
                assert!(found <= radius * radius + 1e-6 * norms * norms, "{hazard:?}");
                assert!(found >= radius * radius - 1e-2 * norms * norms, "{hazard:?}");
            }
        }
    }
}
