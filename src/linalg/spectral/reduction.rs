//! What the reductions to tridiagonal and to bidiagonal form share.
//!
//! Each step reflects the rest of the matrix from both sides, which is an update of rank two. The
//! updates of a panel of steps are deferred, and made by one matrix product (Dongarra, Hammarling
//! and Sorensen, 1989). In between, a step only reads the matrix, in one pass that threads divide.

use std::ops::Range;

use faer::ColMut;
use faer::linalg::householder::{HouseholderInfo, make_householder_in_place};

use super::aligned::{AlignedMatrix, LINE};
use crate::linalg::dense::{Part, subtract_product};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Result, memory};

/// The steps in a panel. More make the matrix product faster, but each step corrects for those
/// before it on one thread. A heuristic, and a multiple of [`LINE`].
pub(super) const PANEL_STEPS: usize = 2 * LINE;

/// The rows that a kernel reads together. Their sums fit the sixteen registers of AVX2.
pub(super) const GROUP: usize = 4;

/// The fewest entries in a task of a pass, which take a microsecond or two. A heuristic.
const MIN_TASK_ENTRIES: usize = 1 << 14;

/// The most tasks in a pass. Each has a vector of sums, and one thread adds those up.
pub(super) const MAX_TASKS: usize = 16;

/// A pass reads about this many entries in one unit of [`Context::for_work`]. A heuristic.
pub(super) const ENTRIES_PER_WORK: usize = 2;

/// The number of tasks for a pass over this many entries.
pub(super) fn task_count(n_entries: usize) -> usize {
    1 << (n_entries / MIN_TASK_ENTRIES).clamp(1, MAX_TASKS).ilog2()
}

/// Runs the `tasks` of the pass at this `step`, which are independent.
///
/// A pass is bound by the cache. So each thread takes one run of the tasks, which is likely to be
/// the run that it had at the last step, and starts it at the end where it then finished.
pub(super) fn run_pass<T: Send>(
    step: usize,
    tasks: impl Iterator<Item = T>,
    run: impl Fn(&mut T) + Sync,
    ctx: Context,
) -> Result<()> {
    let mut tasks = memory::collect(tasks)?;
    let run_len = tasks.len().div_ceil(ctx.threads());
    ctx.for_each(tasks.chunks_mut(run_len), |tasks| {
        if step % 2 == 1 {
            tasks.reverse();
        }
        tasks.iter_mut().for_each(&run);
        Ok(())
    })
}

/// The matrix whose row i is written by `fill(i, row)`.
pub(super) fn load(
    n_rows: usize,
    n_cols: usize,
    fill: impl Fn(usize, &mut [f64]) + Sync,
    ctx: Context,
) -> Result<AlignedMatrix> {
    let mut matrix = AlignedMatrix::zeros(n_rows, n_cols)?;
    let stride = matrix.n_cols;
    let task_rows = rows_per_task(8 * n_cols);
    let tasks = chunks(n_rows, task_rows).zip(matrix.values_mut().chunks_mut(task_rows * stride));
    ctx.for_work(n_rows * n_cols).for_each(tasks, |(rows, out)| {
        rows.zip(out.chunks_mut(stride)).for_each(|(i, row)| fill(i, &mut row[..n_cols]));
        Ok(())
    })?;
    Ok(matrix)
}

/// Reflects `values` onto their first entry, and replaces the others with those of the Householder
/// vector.
pub(super) fn reflect(values: &mut [f64]) -> HouseholderInfo<f64> {
    let (head, tail) = values.split_at_mut(1);
    make_householder_in_place(&mut head[0], ColMut::from_slice_mut(tail))
}

/// Writes out in full the Householder vector that [`reflect`] has left in `row[first..]`.
pub(super) fn unpack_reflector(row: &[f64], first: usize, out: &mut [f64]) {
    out[..first].fill(0.0);
    out[first..].copy_from_slice(&row[first..]);
    out[first] = 1.0;
}

/// Adds the first `count` rows of `partial_sums` to the first, in these `columns`.
pub(super) fn add_up(
    partial_sums: &mut AlignedMatrix,
    count: usize,
    columns: Range<usize>,
) -> &mut [f64] {
    let stride = partial_sums.n_cols;
    let (total, others) = partial_sums.values_mut().split_at_mut(stride);
    for other in others.chunks_exact(stride).take(count - 1) {
        add_scaled(&mut total[columns.clone()], 1.0, &other[columns.clone()]);
    }
    total
}

/// The deferred updates. The true matrix is the stored one minus Lᵀ R.
pub(super) struct Deferred {
    left: AlignedMatrix,
    right: AlignedMatrix,
    rank: usize,
}

/// Lᵀ R or its transpose. Its methods leave out the entries before `first`, which are finished.
#[derive(Clone, Copy)]
pub(super) struct Correction<'a> {
    left: &'a AlignedMatrix,
    right: &'a AlignedMatrix,
    rank: usize,
    first: usize,
}

impl Deferred {
    pub fn new(matrix: &AlignedMatrix) -> Result<Self> {
        let left = AlignedMatrix::zeros(2 * PANEL_STEPS, matrix.n_rows)?;
        let right = AlignedMatrix::zeros(2 * PANEL_STEPS, matrix.n_cols)?;
        Ok(Self { left, right, rank: 0 })
    }

    /// Defers subtracting the outer product of `left` and `right` from row and column `first` on.
    pub fn push(&mut self, first: usize, left: &[f64], right: &[f64]) {
        let first = first / LINE * LINE;
        self.left.row_mut(self.rank)[first..].copy_from_slice(&left[first..]);
        self.right.row_mut(self.rank)[first..].copy_from_slice(&right[first..]);
        self.rank += 1;
    }

    pub fn correction(&self, first: usize) -> Correction<'_> {
        Correction { left: &self.left, right: &self.right, rank: self.rank, first }
    }

    /// Makes the updates, from row and column `first` on.
    pub fn apply(
        &mut self,
        matrix: &mut AlignedMatrix,
        first: usize,
        part: Part,
        ctx: Context,
    ) -> Result<()> {
        let rank = std::mem::take(&mut self.rank);
        let left = self.left.columns().get(first.., ..rank);
        let right = self.right.columns().get(first.., ..rank);
        subtract_product(matrix.columns_mut().get_mut(first.., first..), right, left, part, ctx)
    }
}

impl Correction<'_> {
    pub fn transposed(self) -> Self {
        Self { left: self.right, right: self.left, ..self }
    }

    /// Turns a stored `row`, whose index is `i`, into the true one.
    pub fn correct_row(self, i: usize, row: &mut [f64]) {
        self.subtract(|left| left[i], row);
    }

    /// Turns the `product` of xᵀ and the stored matrix into that with the true one.
    pub fn correct_product(self, x: &[f64], product: &mut [f64]) {
        self.subtract(|left| dot_product(&left[self.first..], &x[self.first..]), product);
    }

    fn subtract(self, coefficient: impl Fn(&[f64]) -> f64, out: &mut [f64]) {
        for term in 0..self.rank {
            let factor = -coefficient(self.left.row(term));
            add_scaled(&mut out[self.first..], factor, &self.right.row(term)[self.first..]);
        }
    }
}
