//! Borrowed input of either layout and either precision.

use std::ops::Range;

use super::matrix::MatrixView;
use super::row::Row;
use super::sparse::CsrView;
use super::weights::Weights;
use crate::Float;

/// The number of rows from which a property of the data is estimated, in order to choose between
/// methods that give the same answer. The value is a heuristic.
const REPRESENTATIVE_ROWS: usize = 64;

/// A borrowed matrix of `T`, dense or sparse.
#[derive(Debug, Clone, Copy)]
pub enum Rows<'a, T> {
    /// Every value is stored.
    Dense(MatrixView<'a, T>),
    /// Values that are not stored are zero.
    Sparse(CsrView<'a, T>),
}

impl<'a, T: Float> Rows<'a, T> {
    /// Row `i`. Panics if there is none.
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

    /// The stored values of a range of rows.
    #[inline(always)]
    pub(crate) fn values(&self, rows: Range<usize>) -> &'a [T] {
        match self {
            Self::Dense(matrix) => {
                &matrix.values()[rows.start * matrix.n_cols()..rows.end * matrix.n_cols()]
            }
            Self::Sparse(matrix) => &matrix.values()[matrix.entry_range(rows)],
        }
    }

    fn n_rows(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.n_rows(),
            Self::Sparse(matrix) => matrix.n_rows(),
        }
    }

    fn n_cols(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.n_cols(),
            Self::Sparse(matrix) => matrix.n_cols(),
        }
    }

    fn n_stored(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.values().len(),
            Self::Sparse(matrix) => matrix.values().len(),
        }
    }

    /// The number of values in row `i` that are not zero.
    fn count_nonzeros(&self, i: usize) -> usize {
        self.row(i).values().iter().filter(|value| !value.is_zero()).count()
    }
}

/// A matrix of samples, one to a row. Make one with `From` a [`MatrixView`] or a [`CsrView`].
///
/// ```
/// use mlrs::{CsrView, Data, MatrixView};
///
/// let dense = Data::from(MatrixView::new(&[0.0, 2.0, 3.0, 0.0], 2, 2)?);
/// let sparse = Data::from(CsrView::new(&[0, 1, 2], &[1, 0], &[2.0f32, 3.0], 2)?);
/// assert_eq!(dense.n_rows(), sparse.n_rows());
/// # Ok::<(), mlrs::Error>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub enum Data<'a> {
    /// A matrix of `f32`.
    F32(Rows<'a, f32>),
    /// A matrix of `f64`.
    F64(Rows<'a, f64>),
}

/// Evaluates an expression with the [`Rows`] inside a [`Data`], compiled once for each precision.
///
/// Make the expression one call of a generic function, since rustfmt does not format it.
macro_rules! typed {
    ($data:expr, $rows:ident => $body:expr) => {
        match $data {
            $crate::Data::F32($rows) => $body,
            $crate::Data::F64($rows) => $body,
        }
    };
}
pub(crate) use typed;

impl<'a> Data<'a> {
    /// The matrix, if it is dense and its values are of type `T`.
    pub(crate) fn as_dense<T: Float>(self) -> Option<MatrixView<'a, T>> {
        match self {
            Self::F32(Rows::Dense(x)) if T::IS_F32 => Some(x.cast()),
            Self::F64(Rows::Dense(x)) if !T::IS_F32 => Some(x.cast()),
            _ => None,
        }
    }

    /// The number of samples.
    pub fn n_rows(&self) -> usize {
        typed!(self, rows => rows.n_rows())
    }

    /// The number of features.
    pub fn n_cols(&self) -> usize {
        typed!(self, rows => rows.n_cols())
    }

    /// Whether the layout is CSR.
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

    /// What it costs to read a row: the mean number of values stored for one, and at least 1.
    pub(crate) fn row_cost(&self) -> usize {
        let n_stored = typed!(self, rows => rows.n_stored());
        n_stored.div_ceil(self.n_rows().max(1)).max(1)
    }

    /// The indices of a few rows from all over the data, for estimates that choose a method.
    pub(crate) fn representative_rows(&self) -> Vec<u32> {
        Weights::UNIT.representative_rows(self.n_rows(), REPRESENTATIVE_ROWS)
    }

    /// The fraction of values that are not zero. For dense data it is an estimate.
    pub(crate) fn density(&self) -> f64 {
        if self.is_sparse() {
            return self.row_cost() as f64 / self.n_cols() as f64;
        }
        let sampled = self.representative_rows();
        let count = |&i: &u32| typed!(self, rows => rows.count_nonzeros(i as usize));
        let n_nonzeros: usize = sampled.iter().map(count).sum();
        n_nonzeros as f64 / (sampled.len() * self.n_cols()) as f64
    }

    /// Writes row `i` to `out`, zeros included.
    pub(crate) fn read_row(&self, i: usize, out: &mut [f64]) {
        out.fill(0.0);
        typed!(self, rows => rows.row(i).add_to(out, 1.0));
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
