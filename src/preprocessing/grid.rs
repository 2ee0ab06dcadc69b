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

    /// Copies some whole rows into `tile`, one after another.
    #[inline(always)]
    pub fn read_rows<S: Simd>(&self, simd: S, rows: Range<usize>, tile: &mut [f64]) {
        if self.is_by_column {
            typed!(self.stored, stored => read_across(simd, stored, rows, tile));
        } else {
            typed!(self.stored, stored => read_along(stored, rows, tile));
        }
    }

    /// Copies some whole columns into `tile`, one after another.
    pub fn read_columns(&self, columns: Range<usize>, tile: &mut [f64]) {
        let transpose = Self { is_by_column: !self.is_by_column, ..*self };
        vectorized!(simd => transpose.read_rows(simd, columns, tile));
    }
}

/// Copies some rows of a dense matrix.
#[inline(always)]
fn read_along<T: Float>(stored: Rows<T>, rows: Range<usize>, tile: &mut [f64]) {
    for (out, value) in tile.iter_mut().zip(stored.values(rows)) {
        *out = value.f64();
    }
}

/// Copies some columns of a dense matrix, each into a row of `tile`.
#[inline(always)]
fn read_across<S: Simd, T: Float>(
    simd: S,
    stored: Rows<T>,
    columns: Range<usize>,
    tile: &mut [f64],
) {
    if tile.is_empty() {
        return;
    }
    let n_rows = tile.len() / columns.len();
    let strip = Strip { values: stored.values(0..n_rows), n_rows, columns };
    strip.transpose(simd, T::f64, Prefetch::NextStrip, tile);
}
