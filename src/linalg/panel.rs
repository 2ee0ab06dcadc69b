//! Sets of eight long vectors, interleaved, and the products that an iterative eigensolver takes.
//!
//! One coordinate of all eight vectors fills a cache line. So a sparse matrix reads one line for
//! each of its values, and every dense product streams through memory with no packing. Threads
//! divide the coordinates between them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::f64x8;

use crate::parallel::{chunks, rows_per_task};
use crate::simd::{Simd, SimdBase, SimdFloat, store, vectorized};
use crate::{Context, CsrView, Float, Matrix, MatrixView, Result, memory};

/// The vectors in a panel.
pub(crate) const WIDTH: usize = 8;

/// The coordinates in one task. They take 16 KiB of a panel, and so stay in the first-level cache.
const TASK_LINES: usize = 256;

/// The cost of one coordinate of a product of two panels, for [`Context::for_work`].
const LINE_WORK: usize = 16;

/// A row for each vector of one panel, and a column for each vector of another.
pub(super) type Coefficients = [[f64; WIDTH]; WIDTH];

/// One coordinate of each vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f64; WIDTH]);

/// A matrix of [`WIDTH`] columns.
pub(crate) struct Panel(Vec<Line>);

impl Panel {
    pub fn zeros(dimension: usize) -> Result<Self> {
        memory::zeros(dimension).map(Self)
    }

    /// A copy of a matrix of [`WIDTH`] columns.
    pub fn from_columns(columns: MatrixView<f64>) -> Result<Self> {
        memory::collect(columns.values().as_chunks().0.iter().copied().map(Line)).map(Self)
    }

    pub fn dimension(&self) -> usize {
        self.0.len()
    }

    pub fn columns(&self) -> MatrixView<'_, f64> {
        MatrixView::from_prefix(bytemuck::cast_slice(&self.0), self.dimension(), WIDTH)
    }

    pub(super) fn values_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.0)
    }

    /// The product of a sparse `matrix` and this panel.
    pub fn premultiplied<T: Float>(&self, matrix: CsrView<T>, ctx: Context) -> Result<Self> {
        let n_rows = matrix.n_rows();
        let row_work = WIDTH * (1 + matrix.values().len() / n_rows);
        let task_rows = rows_per_task(row_work);
        let mut product = Self::zeros(n_rows)?;
        let tasks = chunks(n_rows, task_rows).zip(product.0.chunks_mut(task_rows));
        ctx.for_work(n_rows * row_work).for_each(tasks, |(rows, out)| {
            vectorized!(simd => sparse_product(simd, matrix, rows, &self.0, out));
            Ok(())
        })?;
        Ok(product)
    }

    /// Qᵀ times this panel, for each Q of the `basis`.
    pub(super) fn coefficients(&self, basis: &[Self], ctx: Context) -> Result<Vec<Coefficients>> {
        let add = |(): &mut (), lines: Range<usize>, sums: &mut [f64]| {
            let own = &self.0[lines.clone()];
            for (panel, sums) in basis.iter().zip(bytemuck::cast_slice_mut(sums)) {
                vectorized!(simd => add_inner_products(simd, &panel.0[lines.clone()], own, sums));
            }
            Ok(())
        };
        let line_work = basis.len() * LINE_WORK;
        let batches = chunks(self.dimension(), TASK_LINES);
        let ctx = ctx.for_work(self.dimension() * line_work);
        let sums = ctx.sum(batches, TASK_LINES * line_work, basis.len() * WIDTH * WIDTH, add)?;
        memory::copy(bytemuck::cast_slice(&sums))
    }

    /// Subtracts the projection on an orthonormal `basis`, and returns its coefficients.
    pub(super) fn project_out(&mut self, basis: &[Self], ctx: Context) -> Result<Vec<Coefficients>> {
        if basis.is_empty() {
            return Ok(Vec::new());
        }
        let coefficients = self.coefficients(basis, ctx)?;
        let negated = coefficients.iter().map(|block| block.map(|row| row.map(|value| -value)));
        add_combinations(std::slice::from_mut(self), basis, &memory::collect(negated)?, ctx)?;
        Ok(coefficients)
    }
}

/// Adds to each of the `outputs` a combination of the `basis`. The `coefficients` have a block for
/// each panel of the basis, for one output after another.
pub(super) fn add_combinations(
    outputs: &mut [Panel],
    basis: &[Panel],
    coefficients: &[Coefficients],
    ctx: Context,
) -> Result<()> {
    // A task takes the same coordinates of every output, so that the basis is read only once.
    let dimension = basis[0].dimension();
    let mut outputs: Vec<_> = outputs.iter_mut().map(|out| out.0.chunks_mut(TASK_LINES)).collect();
    let tasks = chunks(dimension, TASK_LINES).map(move |lines| {
        (lines, outputs.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>())
    });
    ctx.for_work(dimension * coefficients.len() * LINE_WORK).for_each(tasks, |(lines, outputs)| {
        for (out, blocks) in outputs.into_iter().zip(coefficients.chunks(basis.len())) {
            for (panel, block) in basis.iter().zip(blocks) {
                vectorized!(simd => add_product(simd, &panel.0[lines.clone()], block, out));
            }
        }
        Ok(())
    })
}

/// The first `count` vectors of some `panels`, one in each row.
pub(crate) fn to_rows(panels: &[Panel], count: usize, ctx: Context) -> Result<Matrix<f64>> {
    let dimension = panels[0].dimension();
    let mut rows = Matrix::for_results(count, dimension)?;
    let tasks = panels.iter().zip(rows.chunks_mut(WIDTH));
    ctx.for_work(count * dimension).for_each(tasks, |(panel, rows)| {
        for lines in chunks(dimension, TASK_LINES) {
            for (column, row) in rows.chunks_exact_mut(dimension).enumerate() {
                let pairs = row[lines.clone()].iter_mut().zip(&panel.0[lines.clone()]);
                pairs.for_each(|(value, line)| *value = line.0[column]);
            }
        }
        Ok(())
    })?;
    Ok(rows)
}

#[inline(always)]
fn sparse_product<S: Simd, T: Float>(
    simd: S,
    matrix: CsrView<T>,
    rows: Range<usize>,
    lines: &[Line],
    out: &mut [Line],
) {
    for (i, out) in rows.zip(out) {
        let (columns, values) = matrix.row(i);
        let mut sum = f64x8::splat(simd, 0.0);
        for (&column, value) in columns.iter().zip(values) {
            let line = f64x8::from_slice(simd, &lines[column as usize].0);
            sum = f64x8::splat(simd, value.f64()).mul_add(line, sum);
        }
        store(sum, &mut out.0);
    }
}

/// `out += leftᵀ right`.
#[inline(always)]
fn add_inner_products<S: Simd>(simd: S, left: &[Line], right: &[Line], out: &mut Coefficients) {
    let mut sums = [f64x8::splat(simd, 0.0); WIDTH];
    for (left, right) in left.iter().zip(right) {
        let right = f64x8::from_slice(simd, &right.0);
        for (sum, &value) in sums.iter_mut().zip(&left.0) {
            *sum = f64x8::splat(simd, value).mul_add(right, *sum);
        }
    }
    for (&sum, out) in sums.iter().zip(out) {
        store(sum + f64x8::from_slice(simd, out), out);
    }
}

/// `out += left right`.
#[inline(always)]
fn add_product<S: Simd>(simd: S, left: &[Line], right: &Coefficients, out: &mut [Line]) {
    let mut rows = [f64x8::splat(simd, 0.0); WIDTH];
    for (row, values) in rows.iter_mut().zip(right) {
        *row = f64x8::from_slice(simd, values);
    }
    for (left, out) in left.iter().zip(out) {
        let mut sum = f64x8::from_slice(simd, &out.0);
        for (&row, &value) in rows.iter().zip(&left.0) {
            sum = f64x8::splat(simd, value).mul_add(row, sum);
        }
        store(sum, &mut out.0);
    }
}
