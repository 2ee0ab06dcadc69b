//! The reduction of an m × n matrix, with m ≥ n, to upper bidiagonal form, A = Q B Pᵀ, by
//! Householder reflections (Golub and Kahan, 1965).
//!
//! It takes 2 m n² - 2 n³ / 3 multiply-adds. Half are in two products with a vector at each step.
//! The second vector is, but for its scale, known a column at a time, so both products are made in
//! one pass over the matrix (Howell, Demmel, Fulton, Hammarling and Marmol, 2008).

use std::ops::Range;

use faer::MatMut;
use fearless_simd::f64x8;

use super::aligned::{AlignedMatrix, LINE};
use super::reduction::{
    Deferred, ENTRIES_PER_WORK, GROUP, MAX_TASKS, PANEL_STEPS, add_up, load, reflect, run_pass,
    task_count, unpack_reflector,
};
use crate::linalg::dense::Part;
use crate::linalg::reflectors::Reflectors;
use crate::parallel::chunks;
use crate::simd::vector::{add_scaled, scale};
use crate::simd::{Simd, SimdBase, SimdFloat, store, vectorized};
use crate::{Context, Matrix, MatrixView, Result, memory};

pub(super) struct Bidiagonal {
    pub diagonal: Vec<f64>,
    pub off_diagonal: Vec<f64>,
    /// Row k holds a Householder vector of Q, from entry k on.
    left: AlignedMatrix,
    left_taus: Vec<f64>,
    /// Row k holds a Householder vector of P, from entry k + 1 on.
    right: AlignedMatrix,
    right_taus: Vec<f64>,
    n_rows: usize,
}

/// The vectors of one step.
struct Scratch {
    /// The Householder vector u of the left reflection.
    u: AlignedMatrix,
    /// The left reflection subtracts u yᵀ.
    y: Vec<f64>,
    /// The Householder vector v of the right reflection.
    v: Vec<f64>,
    partial_sums: AlignedMatrix,
}

impl Bidiagonal {
    /// Reduces `factor` times the matrix that has these `columns`, one in each row.
    pub fn new(columns: MatrixView<f64>, factor: f64, ctx: Context) -> Result<Self> {
        let n = columns.n_rows();
        let n_rows = columns.n_cols();
        let fill = |j: usize, column: &mut [f64]| add_scaled(column, factor, columns.row(j));
        let mut reduced = Self {
            diagonal: memory::zeros(n)?,
            off_diagonal: memory::zeros(n - 1)?,
            left: load(n, n_rows, fill, ctx)?,
            left_taus: memory::zeros(n)?,
            right: AlignedMatrix::zeros(n, n)?,
            right_taus: memory::zeros(n - 1)?,
            n_rows,
        };

        let mut deferred = Deferred::new(&reduced.left)?;
        let mut scratch = Scratch {
            u: AlignedMatrix::zeros(1, n_rows)?,
            y: memory::zeros(reduced.left.n_rows)?,
            v: memory::zeros(reduced.left.n_rows)?,
            partial_sums: AlignedMatrix::zeros(MAX_TASKS, n_rows)?,
        };
        for panel in chunks(n, PANEL_STEPS) {
            let pass_work = (n - panel.start) * (n_rows - panel.start) / ENTRIES_PER_WORK;
            ctx.for_short_loops(pass_work, |ctx| {
                for k in panel.clone() {
                    reduced.step(k, &mut deferred, &mut scratch, ctx.for_work(pass_work))?;
                }
                deferred.apply(&mut reduced.left, panel.end, Part::Whole, ctx)
            })?;
        }
        Ok(reduced)
    }

    /// Zeroes column `k` below the diagonal, and then row `k` beyond the superdiagonal.
    fn step(
        &mut self,
        k: usize,
        deferred: &mut Deferred,
        scratch: &mut Scratch,
        ctx: Context,
    ) -> Result<()> {
        let Scratch { u, y, v, partial_sums } = scratch;
        let u = u.row_mut(0);
        let correction = deferred.correction(k);
        let column = self.left.row_mut(k);
        correction.correct_row(k, column);
        let tau = reflect(&mut column[k..]).tau;
        unpack_reflector(column, k, u);
        self.diagonal[k] = column[k];
        self.left_taus[k] = tau;
        if k == self.off_diagonal.len() {
            return Ok(());
        }

        // Both y and row k start from their corrections, to which the pass adds the stored matrix.
        let row = self.right.row_mut(k);
        y.fill(0.0);
        correction.transposed().correct_product(u, y);
        correction.transposed().correct_row(k, row);
        let pass = Pass { columns: self.left.view(), k, u, inverse_tau: tau.recip() };
        let x = pass.run(y, row, partial_sums, ctx)?;
        deferred.push(k, y, u);

        let reflection = reflect(&mut row[k + 1..]);
        unpack_reflector(row, k + 1, v);
        self.off_diagonal[k] = row[k + 1];
        self.right_taus[k] = reflection.tau;

        // The right reflection subtracts x vᵀ, where x = A v / τ.
        if reflection.tau.is_finite() {
            scale(reflection.head_with_beta_inv, &mut x[k + 1..]);
            add_scaled(&mut x[k + 1..], 1.0, &self.left.row(k + 1)[k + 1..]);
            deferred.correction(k + 1).correct_product(v, x);
            scale(reflection.tau.recip(), &mut x[k + 1..]);
            deferred.push(k + 1, v, x);
        }
        Ok(())
    }

    /// Q times each row of `vectors`, which has an entry for each row of B.
    pub fn apply_q(&self, vectors: MatrixView<f64>, ctx: Context) -> Result<Matrix<f64>> {
        let reflectors = self.left.columns().get(..self.n_rows, ..self.diagonal.len());
        Reflectors { vectors: reflectors, taus: &self.left_taus }.apply_thin(vectors, ctx)
    }

    /// Replaces each row of `vectors` with P times it.
    pub fn apply_p(&self, vectors: &mut Matrix<f64>, ctx: Context) -> Result<()> {
        let n = self.diagonal.len();
        let count = vectors.n_rows();
        let target = MatMut::from_column_major_slice_mut(vectors.values_mut(), n, count);
        let vectors = self.right.columns().get(1..n, ..n - 1);
        Reflectors { vectors, taus: &self.right_taus }.apply(target.get_mut(1.., ..), ctx)
    }
}

/// The columns of a task, their entries of y and of row k, and the task's own sums.
type Task<'a> = (Range<usize>, &'a mut [f64], &'a mut [f64], &'a mut [f64]);

/// The pass over the stored matrix at step `k`.
#[derive(Clone, Copy)]
struct Pass<'a> {
    columns: MatrixView<'a, f64>,
    k: usize,
    u: &'a [f64],
    inverse_tau: f64,
}

impl Pass<'_> {
    /// Completes `y`, and row k as the left reflection leaves it. Returns the sum of the columns
    /// after k + 1, each times its entry of that `row`.
    fn run<'s>(
        self,
        y: &mut [f64],
        row: &mut [f64],
        partial_sums: &'s mut AlignedMatrix,
        ctx: Context,
    ) -> Result<&'s mut [f64]> {
        let height = self.columns.n_cols();
        let start = self.k / LINE * LINE;
        let width = self.columns.n_rows() - start;
        let task_width = width.div_ceil(task_count(width * (height - start)));
        let task_width = task_width.next_multiple_of(GROUP);

        let outputs = y[start..].chunks_mut(task_width).zip(row[start..].chunks_mut(task_width));
        let sums = partial_sums.values_mut().chunks_mut(height);
        let tasks = chunks(width, task_width).zip(outputs).zip(sums);
        let tasks = tasks.map(|((task, (y, row)), sums)| (task, y, row, sums));
        let add_task = |(task, y, row, sums): &mut Task| {
            sums[start..].fill(0.0);
            let columns = start + task.start..start + task.end;
            vectorized!(simd => self.add_columns(simd, columns, y, row, sums));
        };
        run_pass(self.k, tasks, add_task, ctx)?;
        Ok(add_up(partial_sums, width.div_ceil(task_width), start..height))
    }

    /// [`run`](Self::run) for some `columns`, whose entries `y` and `row` hold.
    #[inline(always)]
    fn add_columns<S: Simd>(
        self,
        simd: S,
        columns: Range<usize>,
        y: &mut [f64],
        row: &mut [f64],
        sums: &mut [f64],
    ) {
        let start = self.k / LINE * LINE;
        let u_lines = self.u[start..].as_chunks::<LINE>().0;
        let n_lines = u_lines.len();
        let sum_lines = &mut sums[start..].as_chunks_mut::<LINE>().0[..n_lines];

        let outputs = y.chunks_exact_mut(GROUP).zip(row.chunks_exact_mut(GROUP));
        for (first, (y, row)) in columns.step_by(GROUP).zip(outputs) {
            let mut lines = [u_lines; GROUP];
            for (i, lines) in lines.iter_mut().enumerate() {
                *lines = &self.columns.row(first + i)[start..].as_chunks().0[..n_lines];
            }
            let mut dots = [f64x8::splat(simd, 0.0); GROUP];
            for (j, u_line) in u_lines.iter().enumerate() {
                let u_line = f64x8::from_slice(simd, u_line);
                for i in 0..GROUP {
                    dots[i] = f64x8::from_slice(simd, &lines[i][j]).mul_add(u_line, dots[i]);
                }
            }

            let mut weights = dots;
            for i in 0..GROUP {
                y[i] = (y[i] + dots[i].reduce_sum()) * self.inverse_tau;
                row[i] += self.columns.row(first + i)[self.k] - y[i];
                weights[i] = f64x8::splat(simd, if first + i > self.k + 1 { row[i] } else { 0.0 });
            }
            for (j, sum_line) in sum_lines.iter_mut().enumerate() {
                let mut sum = f64x8::from_slice(simd, sum_line);
                for i in 0..GROUP {
                    sum = f64x8::from_slice(simd, &lines[i][j]).mul_add(weights[i], sum);
                }
                store(sum, sum_line);
            }
        }
    }
}
