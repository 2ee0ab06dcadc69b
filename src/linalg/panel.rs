//! Sets of eight long vectors, interleaved, and the products that an iterative eigensolver takes.
//!
//! One coordinate of all eight vectors fills a cache line. So a sparse matrix reads one line for
//! each of its values, and every dense product streams through memory with no packing. Threads
//! divide the coordinates between them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::f64x8;

use crate::parallel::{chunks, rows_per_task};
use crate::simd::{Simd, SimdBase, SimdFloat, prefetch_line, store, vectorized};
use crate::{Context, CsrView, Float, Matrix, MatrixView, Result, memory};

/// The vectors in a panel.
pub(crate) const WIDTH: usize = 8;

/// The coordinates in one task. They take 16 KiB of a panel, and so stay in the first-level cache.
const TASK_LINES: usize = 256;

/// The cost of one coordinate of a product of two panels, for [`Context::for_work`].
const LINE_WORK: usize = 16;

/// A row for each vector of one panel, and a column for each vector of another.
pub(crate) type Coefficients = [[f64; WIDTH]; WIDTH];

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
            for (piece, sums) in pieces(basis, lines).zip(bytemuck::cast_slice_mut(sums)) {
                vectorized!(simd => add_inner_products(simd, piece, own, sums));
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
    pub fn project_out(&mut self, basis: &[Self], ctx: Context) -> Result<Vec<Coefficients>> {
        if basis.is_empty() {
            return Ok(Vec::new());
        }
        let coefficients = self.coefficients(basis, ctx)?;
        let negated = coefficients.iter().map(|block| block.map(|row| row.map(|value| -value)));
        let negated = memory::collect(negated)?;

        let ctx = ctx.for_work(self.dimension() * basis.len() * LINE_WORK);
        let tasks = chunks(self.dimension(), TASK_LINES).zip(self.0.chunks_mut(TASK_LINES));
        ctx.for_each(tasks, |(lines, out)| {
            for (piece, block) in pieces(basis, lines).zip(&negated) {
                vectorized!(simd => add_product(simd, piece, block, out));
            }
            Ok(())
        })?;
        Ok(coefficients)
    }
}

/// Some coordinates of a panel, and as many that will be read next. Products are bound by memory,
/// and the processor cannot foresee a jump to another panel.
#[derive(Clone, Copy)]
struct Piece<'a> {
    lines: &'a [Line],
    upcoming: &'a [Line],
}

/// The same `lines` of each of the `panels`.
fn pieces(panels: &[Panel], lines: Range<usize>) -> impl Iterator<Item = Piece<'_>> {
    let of = move |i: usize| &panels[i.min(panels.len() - 1)].0[lines.clone()];
    (0..panels.len()).map(move |i| Piece { lines: of(i), upcoming: of(i + 1) })
}

/// Overwrites the leading `panels` with combinations of them all. The `coefficients` have a block
/// for each panel, for one result after another.
pub(super) fn recombine(
    panels: &mut [Panel],
    coefficients: &[Coefficients],
    ctx: Context,
) -> Result<()> {
    let n_results = coefficients.len() / panels.len();
    let dimension = panels[0].dimension();

    // A task takes the same coordinates of every panel, so that it needs no other task's.
    let mut pieces: Vec<_> =
        panels.iter_mut().map(|panel| panel.0.chunks_mut(TASK_LINES)).collect();
    let tasks = chunks(dimension, TASK_LINES)
        .map(move |_| pieces.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>());
    let ctx = ctx.for_work(dimension * coefficients.len() * LINE_WORK);
    ctx.for_each_with(tasks, Vec::new, |results, pieces| {
        let len = pieces[0].len();
        results.clear();
        memory::resize(results, n_results * len, Line::zeroed())?;
        for (out, blocks) in results.chunks_mut(len).zip(coefficients.chunks(pieces.len())) {
            for (i, block) in blocks.iter().enumerate() {
                let piece = Piece { lines: pieces[i], upcoming: pieces[(i + 1) % pieces.len()] };
                vectorized!(simd => add_product(simd, piece, block, out));
            }
        }
        for (piece, result) in pieces.into_iter().zip(results.chunks(len)) {
            piece.copy_from_slice(result);
        }
        Ok(())
    })
}

/// Panels that hold the `rows` as their vectors. The last is filled up with zeros.
pub(crate) fn from_rows(rows: MatrixView<f64>) -> Result<Vec<Panel>> {
    let panel_of = |indices: Range<usize>| {
        let mut panel = Panel::zeros(rows.n_cols())?;
        for (column, i) in indices.enumerate() {
            panel.0.iter_mut().zip(rows.row(i)).for_each(|(line, &value)| line.0[column] = value);
        }
        Ok(panel)
    };
    chunks(rows.n_rows(), WIDTH).map(panel_of).collect()
}

/// The first `count` vectors of some `panels`, one in each row.
pub(crate) fn into_rows(panels: Vec<Panel>, count: usize, ctx: Context) -> Result<Matrix<f64>> {
    let dimension = panels[0].dimension();
    let mut rows = Matrix::for_results(count, dimension)?;
    let tasks = panels.into_iter().zip(rows.chunks_mut(WIDTH));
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
fn add_inner_products<S: Simd>(simd: S, left: Piece, right: &[Line], out: &mut Coefficients) {
    let mut sums = [f64x8::splat(simd, 0.0); WIDTH];
    for ((left, upcoming), right) in left.lines.iter().zip(left.upcoming).zip(right) {
        prefetch_line(upcoming);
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
fn add_product<S: Simd>(simd: S, left: Piece, right: &Coefficients, out: &mut [Line]) {
    let mut rows = [f64x8::splat(simd, 0.0); WIDTH];
    for (row, values) in rows.iter_mut().zip(right) {
        *row = f64x8::from_slice(simd, values);
    }
    for ((left, upcoming), out) in left.lines.iter().zip(left.upcoming).zip(out) {
        prefetch_line(upcoming);
        let mut sum = f64x8::from_slice(simd, &out.0);
        for (&row, &value) in rows.iter().zip(&left.0) {
            sum = f64x8::splat(simd, value).mul_add(row, sum);
        }
        store(sum, &mut out.0);
    }
}
