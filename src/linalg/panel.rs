//! Sets of eight long vectors, interleaved, and the products that an iterative eigensolver takes.
//!
//! One coordinate of all eight vectors fills a cache line. So a sparse matrix reads one line for
//! each of its values, and every dense product streams through memory with no packing. Threads
//! divide the coordinates between them.

use std::borrow::Borrow;
use std::iter;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use fearless_simd::f64x8;

use crate::parallel::chunks;
use crate::simd::vector::max_abs;
use crate::simd::{Simd, SimdBase, SimdFloat, prefetch_line, store, vectorized};
use crate::{Context, CsrView, Matrix, MatrixView, Result, memory};

/// The vectors in a panel.
pub(crate) const WIDTH: usize = 8;

/// The coordinates in one task. They take 16 KiB of a panel, and so stay in the first-level cache.
const TASK_LINES: usize = 256;

/// The fewest stored values and rows in one task of a sparse product. A heuristic.
const TASK_ENTRIES: usize = 8192;

/// The cost of one coordinate of a product of two panels, for [`Context::for_work`].
const LINE_WORK: usize = 16;

/// A row for each vector of one panel, and a column for each vector of another.
pub(crate) type Coefficients = [[f64; WIDTH]; WIDTH];

/// One coordinate of each vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([f64; WIDTH]);

/// A matrix of [`WIDTH`] columns.
pub(crate) struct Panel {
    /// The lines, and some padding that aligns them. An aligned allocation would be zeroed by the
    /// calling thread, whereas fresh pages of this one are first touched in a parallel loop.
    buffer: Vec<f64>,
    dimension: usize,
}

impl Panel {
    pub fn zeros(dimension: usize) -> Result<Self> {
        Ok(Self { buffer: memory::zeros((dimension + 1) * WIDTH)?, dimension })
    }

    /// A copy of a matrix of [`WIDTH`] columns.
    pub fn from_columns(columns: MatrixView<f64>) -> Result<Self> {
        let mut panel = Self::zeros(columns.n_rows())?;
        panel.values_mut().copy_from_slice(columns.values());
        Ok(panel)
    }

    fn lines(&self) -> &[Line] {
        &bytemuck::pod_align_to(&self.buffer).1[..self.dimension]
    }

    fn lines_mut(&mut self) -> &mut [Line] {
        &mut bytemuck::pod_align_to_mut(&mut self.buffer).1[..self.dimension]
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    pub fn columns(&self) -> MatrixView<'_, f64> {
        MatrixView::from_prefix(bytemuck::cast_slice(self.lines()), self.dimension(), WIDTH)
    }

    pub(super) fn values_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(self.lines_mut())
    }

    /// The product of a sparse `matrix` and this panel.
    pub fn premultiplied(&self, matrix: CsrView<f64>, ctx: Context) -> Result<Self> {
        let n_rows = matrix.n_rows();
        let mut product = Self::zeros(n_rows)?;

        // Rows may differ greatly in length, so a task doubles its rows until they hold enough.
        let mut rest = product.lines_mut();
        let tasks = iter::from_fn(move || {
            let start = n_rows - rest.len();
            let entries = |count: usize| count + matrix.entry_range(start..start + count).len();
            let mut count = 1;
            while count < rest.len() && entries(count) < TASK_ENTRIES {
                count = rest.len().min(2 * count);
            }
            Some((start..start + count, rest.split_off_mut(..count)?))
        });
        let work = WIDTH * (n_rows + matrix.values().len());
        ctx.for_work(work).for_each(tasks, |(rows, out)| {
            vectorized!(simd => sparse_product(simd, matrix, rows, self.lines(), out));
            Ok(())
        })?;
        Ok(product)
    }

    /// Qᵀ times this panel, for each Q of the `basis`.
    pub(super) fn coefficients(&self, basis: &[Self], ctx: Context) -> Result<Vec<Coefficients>> {
        let add = |(): &mut (), lines: Range<usize>, sums: &mut [f64]| {
            let own = &self.lines()[lines.clone()];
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
        self.project_out_above(0.0, basis, ctx)
    }

    /// As [`project_out`](Self::project_out), but leaves in the projection on each panel whose
    /// coefficients are all within `negligible`.
    pub(super) fn project_out_above(
        &mut self,
        negligible: f64,
        basis: &[Self],
        ctx: Context,
    ) -> Result<Vec<Coefficients>> {
        if basis.is_empty() {
            return Ok(Vec::new());
        }
        let coefficients = self.coefficients(basis, ctx)?;
        let terms = basis.iter().zip(&coefficients);
        let terms = terms.filter(|(_, block)| max_abs(block.as_flattened()) > negligible);
        let (panels, negated): (Vec<&Self>, Vec<Coefficients>) =
            terms.map(|(panel, block)| (panel, block.map(|row| row.map(|value| -value)))).unzip();

        // Going backwards starts with the coordinates that are still in cache.
        let ctx = ctx.for_work(self.dimension() * panels.len() * LINE_WORK);
        ctx.for_each(self.lines_mut().chunks_mut(TASK_LINES).enumerate().rev(), |(task, out)| {
            let lines = task * TASK_LINES..task * TASK_LINES + out.len();
            for (piece, block) in pieces(&panels, lines).zip(&negated) {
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
fn pieces<P: Borrow<Panel>>(panels: &[P], lines: Range<usize>) -> impl Iterator<Item = Piece<'_>> {
    let of = move |i: usize| &panels[i.min(panels.len() - 1)].borrow().lines()[lines.clone()];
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
        panels.iter_mut().map(|panel| panel.lines_mut().chunks_mut(TASK_LINES)).collect();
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
pub(crate) fn from_rows(rows: MatrixView<f64>, ctx: Context) -> Result<Vec<Panel>> {
    let panel_of = |indices: Range<usize>| {
        let mut panel = Panel::zeros(rows.n_cols())?;
        for (j, line) in panel.lines_mut().iter_mut().enumerate() {
            line.0.iter_mut().zip(indices.clone()).for_each(|(value, i)| *value = rows.row(i)[j]);
        }
        Ok(panel)
    };
    ctx.for_work(2 * rows.values().len()).map(chunks(rows.n_rows(), WIDTH), panel_of)
}

/// The first `count` vectors of some `panels`, one in each row.
pub(crate) fn into_rows(panels: Vec<Panel>, count: usize, ctx: Context) -> Result<Matrix<f64>> {
    let dimension = panels[0].dimension();
    let mut rows = Matrix::for_results(count, dimension)?;
    let tasks = panels.into_iter().zip(rows.chunks_mut(WIDTH));
    ctx.for_work(count * dimension).for_each(tasks, |(panel, rows)| {
        for lines in chunks(dimension, TASK_LINES) {
            for (column, row) in rows.chunks_exact_mut(dimension).enumerate() {
                let pairs = row[lines.clone()].iter_mut().zip(&panel.lines()[lines.clone()]);
                pairs.for_each(|(value, line)| *value = line.0[column]);
            }
        }
        Ok(())
    })?;
    Ok(rows)
}

#[inline(always)]
fn sparse_product<S: Simd>(
    simd: S,
    matrix: CsrView<f64>,
    rows: Range<usize>,
    lines: &[Line],
    out: &mut [Line],
) {
    for (i, out) in rows.zip(out) {
        let (columns, values) = matrix.row(i);
        // Two sums take turns, so that a long row does not wait for each addition.
        let mut sum = f64x8::splat(simd, 0.0);
        let mut other = sum;
        for (&column, &value) in columns.iter().zip(values) {
            let line = f64x8::from_slice(simd, &lines[column as usize].0);
            (sum, other) = (other, f64x8::splat(simd, value).mul_add(line, sum));
        }
        store(sum + other, &mut out.0);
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
