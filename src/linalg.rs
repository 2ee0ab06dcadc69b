//! Factorisations and large products: the only file that names faer.
//!
//! faer is built without its threads, so a factorisation runs on the calling one.
//! Matrices are row-major, as in the rest of the crate,
//! so our upper triangle is faer's lower one.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::{llt, llt_pivoting};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

use crate::error::no_overflow;
use crate::float::unit_scale;
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::product::Strided;
use crate::simd::{vector, vectorized};
use crate::{Context, Error, Matrix, MatrixView, Result, memory};

const ADVICE: &str = "Use fewer features.";

fn borrowed<'a>(matrix: MatrixView<'a, f64>) -> MatRef<'a, f64> {
    MatRef::from_row_major_slice(matrix.values(), matrix.n_rows(), matrix.n_cols())
}

fn owned(matrix: MatRef<f64>) -> Matrix<f64> {
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
}

/// A copy whose greatest value is near 1, which keeps squares in range, and the factor applied.
fn normalised(matrix: MatrixView<f64>) -> Result<(Mat<f64>, f64)> {
    no_overflow("A matrix to factorise", matrix.values())?;
    // The copy, the factors and faer's work space.
    memory::ensure_room(5.0 * size_of_val(matrix.values()) as f64, "A factorisation", ADVICE)?;
    let scale = unit_scale(vector::greatest_size(matrix.values()));
    Ok((Mat::from_fn(matrix.n_rows(), matrix.n_cols(), |i, j| scale * matrix.row(i)[j]), scale))
}

fn no_convergence<E>(_: E) -> Error {
    Error::Input("A matrix factorisation did not converge.".into())
}

/// A = Rᵀ R, with R upper triangular.
pub(crate) struct Cholesky(Matrix<f64>);

impl Cholesky {
    /// From the upper triangle of A. `None` if A is not positive definite to working precision.
    pub fn new(mut upper: Matrix<f64>) -> Option<Self> {
        let side = upper.n_rows();
        let factor = MatMut::from_column_major_slice_mut(upper.values_mut(), side, side);
        let need =
            llt::factor::cholesky_in_place_scratch::<f64>(side, Par::Seq, Default::default());
        let mut buffer = MemBuffer::new(need);
        let (plain, params) = (Default::default(), Default::default());
        llt::factor::cholesky_in_place(factor, plain, Par::Seq, MemStack::new(&mut buffer), params)
            .ok()?;
        (0..side).for_each(|i| upper.row_mut(i)[..i].fill(0.0));
        Some(Self(upper))
    }

    /// R.
    pub fn factor(&self) -> MatrixView<'_, f64> {
        self.0.view()
    }

    /// Replaces b with the x of A x = b. For one vector, this is several times as fast as faer's.
    pub fn solve(&self, b: &mut [f64]) {
        vectorized!(simd => {
            for (i, row) in self.factor().rows().enumerate() {
                let value = b[i] / row[i];
                b[i] = value;
                b[i + 1..].iter_mut().zip(&row[i + 1..]).for_each(|(b, r)| *b -= value * r);
            }
            for (i, row) in self.factor().rows().enumerate().rev() {
                b[i] = (b[i] - vector::dot(simd, &row[i + 1..], &b[i + 1..])) / row[i];
            }
        });
    }

    /// The least eigenvalue of A to within a small factor, by inverse iteration.
    pub fn least_eigenvalue(&self) -> f64 {
        let mut rng = Rng::new(0);
        let mut probe: Vec<f64> = (0..self.0.n_rows()).map(|_| rng.uniform() - 0.5).collect();
        for _ in 0..5 {
            vector::scale(vector::inverse_length(&probe), &mut probe);
            self.solve(&mut probe);
        }
        vector::inverse_length(&probe)
    }
}

/// Which columns of a positive semi-definite matrix Cholesky's method takes, greatest pivot first, until
/// a pivot is below `least`.
pub(crate) fn independent_columns(mut matrix: Matrix<f64>, least: f64) -> Vec<bool> {
    use llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
    let side = matrix.n_rows();
    let (mut order, mut inverse) = (vec![0usize; side], vec![0; side]);
    let need = cholesky_in_place_scratch::<usize, f64>(side, Par::Seq, Default::default());
    let rank = cholesky_in_place(
        MatMut::from_column_major_slice_mut(matrix.values_mut(), side, side),
        &mut order,
        &mut inverse,
        Par::Seq,
        MemStack::new(&mut MemBuffer::new(need)),
        Default::default(),
    )
    .map_or(0, |(found, _)| found.rank);
    let mut is_taken = vec![false; side];
    for turn in (0..rank).take_while(|&turn| matrix.row(turn)[turn].powi(2) >= least) {
        is_taken[order[turn]] = true;
    }
    is_taken
}

/// At most `n_rows` rows of the R of a Householder QR factorisation.
pub(crate) fn triangular_factor(matrix: MatrixView<f64>, n_rows: usize) -> Matrix<f64> {
    let factors = borrowed(matrix).qr();
    let factor = factors.thin_R();
    owned(factor.subrows(0, n_rows.min(factor.nrows())))
}

/// Orthonormal rows that span at least what the `rows` do, of which there are no more than columns.
pub(crate) fn orthonormal(rows: MatrixView<f64>) -> Matrix<f64> {
    owned(borrowed(rows).transpose().qr().compute_thin_Q().transpose())
}

/// Values from the greatest down, and a row of `vectors` for each.
pub(crate) struct Spectrum {
    pub values: Vec<f64>,
    pub vectors: Matrix<f64>,
}

/// The eigenvalues and eigenvectors of a symmetric matrix, given its upper triangle.
pub(crate) fn eigen(upper: MatrixView<f64>) -> Result<Spectrum> {
    let (matrix, scale) = normalised(upper)?;
    let found = matrix.transpose().self_adjoint_eigen(Side::Lower).map_err(no_convergence)?;
    Ok(Spectrum {
        values: found.S().column_vector().iter().rev().map(|value| value / scale).collect(),
        vectors: owned(found.U().reverse_cols().transpose()),
    })
}

/// The left singular vectors as rows, and the singular values with the right vectors.
pub(crate) fn svd(matrix: MatrixView<f64>) -> Result<(Matrix<f64>, Spectrum)> {
    let (matrix, scale) = normalised(matrix)?;
    let found = matrix.thin_svd().map_err(no_convergence)?;
    let values = found.S().column_vector().iter().map(|value| value / scale).collect();
    Ok((owned(found.U().transpose()), Spectrum { values, vectors: owned(found.V().transpose()) }))
}

/// From the greatest down.
pub(crate) fn singular_values(matrix: MatrixView<f64>) -> Result<Vec<f64>> {
    let (matrix, scale) = normalised(matrix)?;
    Ok(matrix.singular_values().map_err(no_convergence)?.iter().map(|v| v / scale).collect())
}

fn operand<'a>(m: Strided<'a, f64>) -> MatRef<'a, f64> {
    if m.col_step == 1 && m.row_step >= m.n_cols {
        MatRef::from_row_major_slice_with_stride(m.values, m.n_rows, m.n_cols, m.row_step)
    } else {
        MatRef::from_column_major_slice_with_stride(m.values, m.n_rows, m.n_cols, m.col_step)
    }
}

/// The dot products of every two `rows`, of which only half are computed.
pub(crate) fn row_products(rows: Strided<f64>, ctx: Context) -> Result<Matrix<f64>> {
    const HEIGHT: usize = 72;
    let (n, ctx) = (rows.n_rows, ctx.for_work(rows.n_rows.pow(2) * rows.n_cols / 16));
    let mut out = Matrix::zeros(n, n, "A product of matrices", "Use fewer rows.")?;
    ctx.for_each(chunks(n, HEIGHT).zip(out.chunks_mut(HEIGHT)), |(part, out)| {
        let (first, len) = (part.start, n - part.start);
        let out = MatMut::from_row_major_slice_mut(out, part.len(), n).subcols_mut(first, len);
        let rest = operand(rows).subrows(first, len);
        matmul(out, Accum::Replace, rest.subrows(0, part.len()), rest.transpose(), 1.0, Par::Seq);
        Ok(())
    })?;
    let values = out.values_mut();
    (0..n).for_each(|i| (0..i).for_each(|j| values[i * n + j] = values[j * n + i]));
    Ok(out)
}

/// `left` times `right`. Either may be [transposed](Strided::transposed).
pub(crate) fn product(
    left: Strided<f64>,
    right: Strided<f64>,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let (n, width) = (left.n_rows, right.n_cols);
    let mut out = Matrix::zeros(n, width, "A product of matrices", ADVICE)?;
    if left.n_cols == 0 || out.values().is_empty() {
        return Ok(out);
    }
    let (ctx, size) = (ctx.for_work(n * width * left.n_cols / 8), n.div_ceil(2).clamp(24, 192));
    let (left, right) = (operand(left), operand(right));
    ctx.for_each(chunks(n, size).zip(out.chunks_mut(size)), |(rows, out)| {
        let out = MatMut::from_row_major_slice_mut(out, rows.len(), width);
        matmul(out, Accum::Replace, left.subrows(rows.start, rows.len()), right, 1.0, Par::Seq);
        Ok(())
    })?;
    Ok(out)
}

/// Roughly the `count` leading right singular vectors of `rows`, as exactly orthonormal rows, by
/// subspace iteration from a random start (Halko, Martinsson and Tropp, 2011).
pub(crate) fn leading_axes(rows: MatrixView<f64>, count: usize, rng: &mut Rng) -> Matrix<f64> {
    let rows = borrowed(rows);
    let mut axes = Mat::from_fn(rows.ncols(), count, |_, _| rng.uniform() - 0.5);
    for _ in 0..3 {
        axes = (rows.transpose() * (rows * &axes)).qr().compute_thin_Q();
    }
    owned(axes.transpose())
}
