//! Householder's QR factorisation, at 2 m d² multiply-adds, most of them in matrix products.
//!
//! faer's own QR skips any column whose remainder is under 16 m ε of its length, which loses
//! directions that the data resolves. So its reflections are applied here, to every column, in the
//! recursive order of Elmroth and Gustavson (2000).

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_sequence_on_the_left_in_place_with_conj as reflect_back,
    apply_block_householder_transpose_on_the_left_in_place_scratch as reflect_scratch,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as reflect,
    make_householder_in_place,
};
use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, Mat, MatMut, Par};

use super::{ADVICE, borrowed, prepare_thread, tabulate};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The columns whose reflections are applied to the rest together. Products gain no more past it.
const PANEL: usize = 32;

/// A = Q R, for the first columns of a matrix.
pub(super) struct Qr {
    /// By columns: Qᵀ times the matrix on and above the diagonal, and the reflections below it.
    columns: Matrix<f64>,
    /// For each panel, side by side, the T of its reflections.
    blocks: Mat<f64>,
}

impl Qr {
    /// Factorises the first `n_factored` of some `columns`, which are the rows of the argument.
    pub fn new(mut columns: Matrix<f64>, n_factored: usize, ctx: Context) -> Result<Self> {
        let height = columns.n_cols();
        let width = columns.n_rows();
        let n_steps = n_factored.min(height);
        let mut work = MatMut::from_column_major_slice_mut(columns.values_mut(), height, width);
        let mut buffer = work_space(height, width)?;
        let stack = MemStack::new(&mut buffer);
        let mut blocks = Mat::zeros(PANEL.min(n_steps), n_steps);
        for start in (0..n_steps).step_by(PANEL) {
            ctx.check()?;
            let len = PANEL.min(n_steps - start);
            let (mut panel, rest) = work.rb_mut().get_mut(start.., start..).split_at_col_mut(len);
            let mut block = blocks.get_mut(..len, start..start + len);
            factor_panel(panel.rb_mut(), block.rb_mut(), stack);
            reflect(panel.rb(), block.rb(), Conj::No, rest, Par::Seq, stack);
        }
        Ok(Self { columns, blocks })
    }

    /// R with the other columns beside it: a row for each column factorised, or all rows if fewer.
    pub fn r_factor(&self) -> Result<Matrix<f64>> {
        let value = |i: usize, j: usize| if j >= i { self.columns.row(j)[i] } else { 0.0 };
        tabulate(self.blocks.ncols(), self.columns.n_rows(), value)
    }

    /// Q times each of some `vectors`, which have a value for each row of R.
    pub fn times(&self, vectors: MatrixView<f64>) -> Result<Matrix<f64>> {
        let height = self.columns.n_cols();
        let count = vectors.n_rows();
        let padded = |i: usize, j: usize| vectors.row(i).get(j).copied().unwrap_or(0.0);
        let mut products = tabulate(count, height, padded)?;
        reflect_back(
            borrowed(self.columns.view()).transpose().get(.., ..self.blocks.ncols()),
            self.blocks.as_ref(),
            Conj::No,
            MatMut::from_column_major_slice_mut(products.values_mut(), height, count),
            Par::Seq,
            MemStack::new(&mut work_space(height, count)?),
        );
        Ok(products)
    }
}

/// The [R factor](Qr::r_factor) of the first `n_factored` columns of a `matrix`.
pub(crate) fn r_factor(
    matrix: MatrixView<f64>,
    n_factored: usize,
    ctx: Context,
) -> Result<Matrix<f64>> {
    Qr::new(matrix.transposed_on(ctx.serial())?, n_factored, ctx)?.r_factor()
}

/// What faer needs to apply a panel's reflections to so many columns.
fn work_space(height: usize, width: usize) -> Result<MemBuffer> {
    prepare_thread(height * width * PANEL.min(width))?;
    let need = reflect_scratch::<f64>(height, PANEL, width);
    memory::ensure_room(need.size_bytes() as f64, "A QR factorisation", ADVICE)?;
    Ok(MemBuffer::new(need))
}

/// Leaves R on and above the diagonal of `panel`, and the reflections V below it. The upper triangle
/// of `block` becomes the T of Q = I - V T⁻¹ Vᵀ.
fn factor_panel(mut panel: MatMut<f64>, mut block: MatMut<f64>, stack: &mut MemStack) {
    let width = panel.ncols();
    if width == 1 {
        let (mut head, tail) = panel.col_mut(0).split_at_row_mut(1);
        block[(0, 0)] = make_householder_in_place(&mut head[0], tail).tau;
        return;
    }
    let half = width / 2;
    let (mut left, mut right) = panel.rb_mut().split_at_col_mut(half);
    let (mut left_block, mut corner, _, right_block) = block.split_at_mut(half, half);
    factor_panel(left.rb_mut(), left_block.rb_mut(), stack);
    reflect(left.rb(), left_block.rb(), Conj::No, right.rb_mut(), Par::Seq, stack);
    factor_panel(right.rb_mut().get_mut(half.., ..), right_block, stack);

    // The corner of T holds the products of the left reflections with the right ones.
    triangular::matmul(
        corner.rb_mut(),
        BlockStructure::Rectangular,
        Accum::Replace,
        left.rb().get(half..width, ..).transpose(),
        BlockStructure::Rectangular,
        right.rb().get(half..width, ..),
        BlockStructure::UnitTriangularLower,
        1.0,
        Par::Seq,
    );
    let left = left.rb().get(width.., ..);
    let right = right.rb().get(width.., ..);
    matmul(corner, Accum::Add, left.transpose(), right, 1.0, Par::Seq);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::simd::vector::inner;

    #[test]
    fn it_keeps_every_product_with_a_factored_column() {
        let mut rng = Rng::new(0);
        for (height, n_factored, width) in [(1, 1, 2), (5, 9, 9), (90, 70, 75), (40, 3, 50)] {
            // A column of zeros and a copy need no reflection of their own.
            let mut matrix = Matrix::from_fn(height, width, |_, _| rng.uniform() - 0.5);
            for row in matrix.chunks_mut(1).filter(|row| row.len() > 3) {
                row[1] = 0.0;
                row[2] = row[0];
            }
            let factor = r_factor(matrix.view(), n_factored, Context::default()).unwrap();
            let product = |m: &Matrix<f64>, i, j| inner(&m.view().column(i), &m.view().column(j));
            for (i, j) in (0..n_factored).flat_map(|i| (0..width).map(move |j| (i, j))) {
                assert!((product(&factor, i, j) - product(&matrix, i, j)).abs() < 1e-13);
            }
        }
    }

    #[test]
    fn it_keeps_a_remainder_that_is_far_below_its_column() {
        let gap = 2f64.powi(-42);
        let value =
            |i: usize, j: usize| 1.0 + j as f64 * if i.is_multiple_of(2) { gap } else { -gap };
        let matrix = Matrix::from_fn(4096, 2, value);
        let factor = r_factor(matrix.view(), 2, Context::default()).unwrap();
        assert!((factor.row(1)[1].abs() / (64.0 * gap) - 1.0).abs() < 0.05);
    }
}
