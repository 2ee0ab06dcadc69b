//! A dense table in either order. Arrays are usually stored by rows, and data frames by columns.

use std::ops::Range;

use crate::data::transpose::{Prefetch, Strip};
use crate::data::typed;
use crate::simd::{Simd, vectorized};
use crate::{Data, Error, Float, Result, Rows};

/// A borrowed dense table of `f32` or `f64`.
#[derive(Clone, Copy)]
pub(crate) struct Grid<'a> {
    /// The table, or its transpose if it `is_by_column`.
    stored: Data<'a>,
    is_by_column: bool,
    pub n_rows: usize,
    pub n_cols: usize,
}

impl<'a> Grid<'a> {
    /// The table whose rows, or whose columns if it `is_by_column`, are the rows of `stored`.
    pub fn new(stored: Data<'a>, is_by_column: bool) -> Result<Self> {
        if stored.is_sparse() {
            return Err(Error::Input("expected a dense table".into()));
        }
        let shape = (stored.n_rows(), stored.n_cols());
        let (n_rows, n_cols) = if is_by_column { (shape.1, shape.0) } else { shape };
        Ok(Self { stored, is_by_column, n_rows, n_cols })
    }

    /// Copies some `columns` of some `rows` into `tile`, one row after another.
    #[inline(always)]
    pub fn read<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        columns: Range<usize>,
        tile: &mut [f64],
    ) {
        if tile.is_empty() {
            return;
        }
        if self.is_by_column {
            typed!(self.stored, stored => read_across(simd, stored, columns, rows, tile));
        } else {
            typed!(self.stored, stored => read_along(stored, rows, columns, tile));
        }
    }

    /// Copies some whole columns into `tile`, one after another.
    pub fn read_columns(&self, columns: Range<usize>, tile: &mut [f64]) {
        let transpose = Self { is_by_column: !self.is_by_column, ..*self };
        vectorized!(simd => transpose.read(simd, columns, 0..self.n_rows, tile));
    }
}

/// Copies a part of a dense matrix.
#[inline(always)]
fn read_along<T: Float>(
    stored: Rows<T>,
    rows: Range<usize>,
    columns: Range<usize>,
    tile: &mut [f64],
) {
    let values = stored.values(rows.clone());
    // Whole rows lie end to end, and are read as one.
    let run = if values.len() == tile.len() { tile.len() } else { columns.len() };
    let stride = values.len() / rows.len();
    for (i, out) in tile.chunks_exact_mut(run).enumerate() {
        for (out, value) in out.iter_mut().zip(&values[i * stride + columns.start..]) {
            *out = value.f64();
        }
    }
}

/// Copies a part of a dense matrix, with each of its columns as a row of `tile`.
#[inline(always)]
fn read_across<S: Simd, T: Float>(
    simd: S,
    stored: Rows<T>,
    rows: Range<usize>,
    columns: Range<usize>,
    tile: &mut [f64],
) {
    let n_rows = rows.len();
    let values = stored.values(rows);
    // A few rows would leave most of a square empty.
    match n_rows {
        2 => interleave::<T, 2>(values, columns, tile),
        3 => interleave::<T, 3>(values, columns, tile),
        4 => interleave::<T, 4>(values, columns, tile),
        _ => Strip { values, n_rows, columns }.transpose(simd, T::f64, Prefetch::NextStrip, tile),
    }
}

/// As [`read_across`], for the `values` of `N` rows.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "with one length for all, the loop is vectorised")]
fn interleave<T: Float, const N: usize>(values: &[T], columns: Range<usize>, tile: &mut [f64]) {
    let (tile, _) = tile.as_chunks_mut::<N>();
    let len = tile.len();
    let mut rows = [values; N];
    for (i, row) in rows.iter_mut().enumerate() {
        *row = &values[i * (values.len() / N) + columns.start..][..len];
    }
    for j in 0..len {
        for i in 0..N {
            tile[j][i] = rows[i][j].f64();
        }
    }
}
