//! Copies of rows, for a model that keeps some of its training data.

use super::matrix::{Matrix, MatrixView};
use super::sparse::{Csr, CsrView};
use super::view::{Data, Rows};
use crate::parallel::rows_per_task;
use crate::{Context, Float, Result};

/// The cost of copying a value to fresh memory, in multiply-adds. The value is a heuristic.
const COPY_WORK: usize = 4;

/// Rows copied out of a [`Data`], in the same layout and precision.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "each variant is named for its layout and precision")]
pub enum OwnedData {
    DenseF32(Matrix<f32>),
    DenseF64(Matrix<f64>),
    SparseF32(Csr<f32>),
    SparseF64(Csr<f64>),
}

impl OwnedData {
    /// The rows, borrowed.
    pub fn view(&self) -> Data<'_> {
        match self {
            Self::DenseF32(matrix) => matrix.view().into(),
            Self::DenseF64(matrix) => matrix.view().into(),
            Self::SparseF32(matrix) => matrix.view().into(),
            Self::SparseF64(matrix) => matrix.view().into(),
        }
    }
}

impl Data<'_> {
    /// A copy of the listed rows.
    pub(crate) fn copy_rows(&self, rows: &[u32]) -> Result<OwnedData> {
        self.copy_rows_in_parallel(rows, Context::with_threads(1))
    }

    /// [`Self::copy_rows`], on several threads if the data is dense.
    pub(crate) fn copy_rows_in_parallel(&self, rows: &[u32], ctx: Context) -> Result<OwnedData> {
        Ok(match *self {
            Self::F32(Rows::Dense(x)) => OwnedData::DenseF32(copy_dense(x, rows, ctx)?),
            Self::F64(Rows::Dense(x)) => OwnedData::DenseF64(copy_dense(x, rows, ctx)?),
            Self::F32(Rows::Sparse(x)) => OwnedData::SparseF32(copy_sparse(x, rows)),
            Self::F64(Rows::Sparse(x)) => OwnedData::SparseF64(copy_sparse(x, rows)),
        })
    }
}

fn copy_dense<T: Float>(x: MatrixView<T>, rows: &[u32], ctx: Context) -> Result<Matrix<T>> {
    let mut copy = Matrix::zeros(rows.len(), x.n_cols(), "A copy of the rows", "Use fewer rows.")?;
    let n_cols = x.n_cols();
    let task_size = rows_per_task(COPY_WORK * n_cols);
    let tasks = rows.chunks(task_size).zip(copy.chunks_mut(task_size));
    ctx.for_work(COPY_WORK * rows.len() * n_cols).for_each(tasks, |(rows, out)| {
        for (out, &i) in out.chunks_exact_mut(n_cols).zip(rows) {
            out.copy_from_slice(x.row(i as usize));
        }
        Ok(())
    })?;
    Ok(copy)
}

fn copy_sparse<T: Float>(x: CsrView<T>, rows: &[u32]) -> Csr<T> {
    let mut copy = Csr::empty(x.n_cols());
    for &i in rows {
        let (columns, values) = x.row(i as usize);
        copy.push_all(columns, values.iter().copied());
        copy.end_row();
    }
    copy
}
