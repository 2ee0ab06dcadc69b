//! Input as the algorithms see it: dense or sparse, `f32` or `f64`, always borrowed.
//!
//! [`Data`] hides which of the four it is, so that an algorithm is compiled once and only its
//! innermost loops, reached through [`typed!`], are compiled for each.

pub(crate) mod block;
mod checks;
mod matrix;
mod medians;
mod moments;
pub(crate) mod origin;
mod sparse;
pub(crate) mod tile;
mod weights;

use std::ops::Range;

pub use matrix::{Matrix, MatrixView};
pub(crate) use medians::{median, weighted_median};
pub(crate) use moments::{Moments, Pooling};
pub use sparse::{Csr, CsrView};
pub(crate) use weights::{Sampler, Weights};

use crate::simd::{Simd, vector};
use crate::{Float, Result, memory};

/// A dense or a sparse matrix.
#[derive(Debug, Clone, Copy)]
pub enum Rows<'a, T> {
    /// Every value is stored.
    Dense(MatrixView<'a, T>),
    /// Values that are not stored are zero.
    Sparse(CsrView<'a, T>),
}

/// One of [`Rows`].
#[derive(Clone, Copy)]
pub(crate) enum Row<'a, T> {
    Dense(&'a [T]),
    Sparse(&'a [u32], &'a [T]),
}

/// A matrix of samples, one to a row. Make one with `From` a [`MatrixView`] or a [`CsrView`].
#[derive(Debug, Clone, Copy)]
pub enum Data<'a> {
    /// Single precision.
    F32(Rows<'a, f32>),
    /// Double precision.
    F64(Rows<'a, f64>),
}

/// Evaluates an expression with the [`Rows`] inside a [`Data`], whatever their type.
macro_rules! typed {
    ($data:expr, $rows:ident => $body:expr) => {
        match $data {
            $crate::Data::F32($rows) => $body,
            $crate::Data::F64($rows) => $body,
        }
    };
}
pub(crate) use typed;

/// Rows copied out of a [`Data`], in its own type and layout.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum OwnedData {
    DenseF32(Matrix<f32>),
    DenseF64(Matrix<f64>),
    SparseF32(Csr<f32>),
    SparseF64(Csr<f64>),
}

/// Some rows of a matrix, in order.
#[derive(Clone)]
pub(crate) enum RowSelection<'a> {
    Range(Range<usize>),
    List(&'a [u32]),
}

impl<'a> RowSelection<'a> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::List(list) => list.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, i: usize) -> usize {
        match self {
            Self::Range(range) => range.start + i,
            Self::List(list) => list[i] as usize,
        }
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(
            #[inline(always)]
            |place| self.get(place),
        )
    }

    /// The rows at the places `part` of this pick.
    pub fn slice(&self, part: Range<usize>) -> Self {
        match self {
            Self::Range(range) => Self::Range(range.start + part.start..range.start + part.end),
            Self::List(list) => Self::List(&list[part]),
        }
    }
}

/// The values at `places`.
pub(crate) fn at<T: Copy>(values: &[T], places: &[u32]) -> Vec<T> {
    memory::or_unwind(memory::collect(places.iter().map(|&place| values[place as usize])))
}

impl<'a, T: Float> Row<'a, T> {
    #[inline(always)]
    pub fn values(self) -> &'a [T] {
        match self {
            Self::Dense(values) | Self::Sparse(_, values) => values,
        }
    }

    /// Calls `f` with the column and value of each stored entry.
    #[inline(always)]
    pub fn for_each(self, mut f: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(values) => {
                for (column, value) in values.iter().enumerate() {
                    f(column, value.f64());
                }
            }
            Self::Sparse(columns, values) => {
                for (&column, value) in columns.iter().zip(values) {
                    f(column as usize, value.f64());
                }
            }
        }
    }

    /// The value in `column`.
    #[inline(always)]
    pub fn get(self, column: usize) -> f64 {
        match self {
            Self::Dense(values) => values[column].f64(),
            Self::Sparse(columns, values) => {
                columns.binary_search(&(column as u32)).map_or(0.0, |place| values[place].f64())
            }
        }
    }

    /// The dot product with `weights`, in `f64`.
    #[inline(always)]
    pub fn dot<S: Simd>(self, simd: S, weights: &[f64]) -> f64 {
        let Self::Dense(values) = self else {
            let mut total = 0.0;
            self.for_each(
                #[inline(always)]
                |column, value| total += value * weights[column],
            );
            return total;
        };
        vector::dense_dots(simd, [values], None, weights)[0]
    }

    /// `out += factor * self`.
    #[inline(always)]
    pub fn add_to(self, out: &mut [f64], factor: f64) {
        match self {
            Self::Dense(values) => {
                for (sum, value) in out.iter_mut().zip(values) {
                    *sum += factor * value.f64();
                }
            }
            Self::Sparse(..) => self.for_each(|column, value| out[column] += factor * value),
        }
    }
}

impl<'a, T: Float> Rows<'a, T> {
    #[inline(always)]
    pub(crate) fn row(&self, i: usize) -> Row<'a, T> {
        match self {
            Self::Dense(matrix) => Row::Dense(matrix.row(i)),
            Self::Sparse(matrix) => {
                let (columns, values) = matrix.row(i);
                Row::Sparse(columns, values)
            }
        }
    }

    /// The stored values of some rows.
    #[inline(always)]
    pub(crate) fn values(&self, rows: Range<usize>) -> &'a [T] {
        match self {
            Self::Dense(m) => &m.values()[rows.start * m.n_cols()..rows.end * m.n_cols()],
            Self::Sparse(m) => &m.values()[m.span(rows)],
        }
    }

    fn shape_and_stored(&self) -> (usize, usize, usize) {
        match self {
            Self::Dense(m) => (m.n_rows(), m.n_cols(), m.values().len()),
            Self::Sparse(m) => (m.n_rows(), m.n_cols(), m.values().len()),
        }
    }

    fn copy(
        &self,
        rows: &[u32],
        dense: fn(Matrix<T>) -> OwnedData,
        sparse: fn(Csr<T>) -> OwnedData,
    ) -> Result<OwnedData> {
        match self {
            Self::Dense(matrix) => {
                let n = rows.len();
                let d = matrix.n_cols();
                let mut copy = Matrix::zeros(n, d, "A copy of the rows", "Use fewer rows.")?;
                for (out, &i) in copy.chunks_mut(1).zip(rows) {
                    out.copy_from_slice(matrix.row(i as usize));
                }
                Ok(dense(copy))
            }
            Self::Sparse(matrix) => {
                let mut copy = Csr::empty(matrix.n_cols());
                for &i in rows {
                    self.row(i as usize).for_each(|column, value| copy.push(column, T::of(value)));
                    copy.end_row();
                }
                Ok(sparse(copy))
            }
        }
    }
}

impl Data<'_> {
    /// The number of samples.
    pub fn n_rows(&self) -> usize {
        typed!(self, rows => rows.shape_and_stored().0)
    }

    /// The number of features.
    pub fn n_cols(&self) -> usize {
        typed!(self, rows => rows.shape_and_stored().1)
    }

    /// Whether zeros are left out.
    pub fn is_sparse(&self) -> bool {
        typed!(self, rows => matches!(rows, Rows::Sparse(_)))
    }

    /// Whether the values are `f32`.
    pub fn is_f32(&self) -> bool {
        matches!(self, Self::F32(_))
    }

    /// The machine epsilon of the values' type.
    pub(crate) fn epsilon(&self) -> f64 {
        if self.is_f32() { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// The mean number of values stored for a row, at least 1: what it costs to read one.
    pub(crate) fn row_cost(&self) -> usize {
        let (n, _, stored) = typed!(self, rows => rows.shape_and_stored());
        stored.div_ceil(n.max(1)).max(1)
    }

    /// A few rows from all over, to stand for all where a method is chosen.
    pub(crate) fn sample(&self) -> Vec<u32> {
        Weights::UNIT.sample(self.n_rows(), 64)
    }

    /// The share of values that are not zero; for dense data, an estimate.
    pub(crate) fn density(&self) -> f64 {
        if self.is_sparse() {
            return self.row_cost() as f64 / self.n_cols() as f64;
        }
        let count = |&i: &u32| typed!(self, rows => rows.row(i as usize).values().iter().filter(|&&v| v != 0.0).count());
        let sample = self.sample();
        sample.iter().map(count).sum::<usize>() as f64 / (sample.len() * self.n_cols()) as f64
    }

    /// Row `i`, written out in full.
    pub(crate) fn read_row(&self, i: usize, out: &mut [f64]) {
        out.fill(0.0);
        typed!(self, rows => rows.row(i).add_to(out, 1.0));
    }

    /// A copy of the listed rows.
    pub(crate) fn copy_rows(&self, rows: &[u32]) -> Result<OwnedData> {
        match self {
            Self::F32(x) => x.copy(rows, OwnedData::DenseF32, OwnedData::SparseF32),
            Self::F64(x) => x.copy(rows, OwnedData::DenseF64, OwnedData::SparseF64),
        }
    }
}

impl OwnedData {
    /// The rows, borrowed.
    pub fn view(&self) -> Data<'_> {
        match self {
            Self::DenseF32(m) => m.view().into(),
            Self::DenseF64(m) => m.view().into(),
            Self::SparseF32(m) => m.view().into(),
            Self::SparseF64(m) => m.view().into(),
        }
    }
}

impl<'a, T: Float> From<MatrixView<'a, T>> for Data<'a> {
    fn from(matrix: MatrixView<'a, T>) -> Self {
        if T::IS_F32 {
            Self::F32(Rows::Dense(matrix.cast()))
        } else {
            Self::F64(Rows::Dense(matrix.cast()))
        }
    }
}

impl<'a> From<CsrView<'a, f32>> for Data<'a> {
    fn from(matrix: CsrView<'a, f32>) -> Self {
        Self::F32(Rows::Sparse(matrix))
    }
}

impl<'a> From<CsrView<'a, f64>> for Data<'a> {
    fn from(matrix: CsrView<'a, f64>) -> Self {
        Self::F64(Rows::Sparse(matrix))
    }
}
