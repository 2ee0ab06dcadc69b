//! The reduction of a symmetric matrix to tridiagonal form, A = Q T Qᵀ, by Householder reflections
//! (Golub and Van Loan, 2013, section 8.3.1).
//!
//! It takes 2 n³ / 3 multiply-adds. Half are in one product of the rest of the matrix with a vector
//! at each step, which reads the upper triangle once.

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
use crate::simd::vector::{add_scaled, dot_product, scale};
use crate::simd::{Simd, SimdBase, SimdFloat, store, vectorized};
use crate::{Context, Matrix, MatrixView, Result, memory};

pub(super) struct Tridiagonal {
    pub diagonal: Vec<f64>,
    pub off_diagonal: Vec<f64>,
    /// Row k holds the Householder vector of step k, from column k + 1 on.
    reflectors: AlignedMatrix,
    taus: Vec<f64>,
}

impl Tridiagonal {
    /// Reduces `factor` times the matrix that has this `upper` triangle.
    pub fn new(upper: MatrixView<f64>, factor: f64, ctx: Context) -> Result<Self> {
        let n = upper.n_rows();
        // The blocks of a line by a line on the diagonal are held whole.
        let fill = |i: usize, row: &mut [f64]| {
            (i / LINE * LINE..i).for_each(|j| row[j] = factor * upper.row(j)[i]);
            row[i..].iter_mut().zip(&upper.row(i)[i..]).for_each(|(out, a)| *out = factor * a);
        };
        let mut matrix = load(n, n, fill, ctx)?;

        let mut deferred = Deferred::new(&matrix)?;
        let mut partial_sums = AlignedMatrix::zeros(MAX_TASKS, n)?;
        let mut scratch = AlignedMatrix::zeros(1, n)?;
        let v = scratch.row_mut(0);
        let mut taus = memory::zeros(n - 1)?;
        for panel in chunks(n - 1, PANEL_STEPS) {
            let pass_work = (n - panel.start).pow(2) / (2 * ENTRIES_PER_WORK);
            ctx.for_short_loops(pass_work, |ctx| {
                for k in panel.clone() {
                    let row = matrix.row_mut(k);
                    deferred.correction(k).correct_row(k, row);
                    let tau = reflect(&mut row[k + 1..]).tau;
                    unpack_reflector(row, k + 1, v);
                    taus[k] = tau;

                    // With this w, reflecting both sides of A subtracts v wᵀ + w vᵀ.
                    let w =
                        multiply(&matrix, k + 1, v, &mut partial_sums, ctx.for_work(pass_work))?;
                    deferred.correction(k + 1).correct_product(v, w);
                    let (v_rest, w_rest) = (&v[k + 1..], &mut w[k + 1..]);
                    scale(tau.recip(), w_rest);
                    add_scaled(w_rest, -0.5 * dot_product(v_rest, w_rest) / tau, v_rest);
                    deferred.push(k + 1, v, w);
                    deferred.push(k + 1, w, v);
                }
                deferred.apply(&mut matrix, panel.end, Part::Triangle, ctx)
            })?;
        }

        let diagonal = memory::collect((0..n).map(|k| matrix.row(k)[k]))?;
        let off_diagonal = memory::collect((1..n).map(|k| matrix.row(k - 1)[k]))?;
        Ok(Self { diagonal, off_diagonal, reflectors: matrix, taus })
    }

    /// Replaces each row of `vectors` with Q times it.
    pub fn apply_q(&self, vectors: &mut Matrix<f64>, ctx: Context) -> Result<()> {
        let n = self.diagonal.len();
        let count = vectors.n_rows();
        let target = MatMut::from_column_major_slice_mut(vectors.values_mut(), n, count);
        let vectors = self.reflectors.columns().get(1..n, ..n - 1);
        Reflectors { vectors, taus: &self.taus }.apply(target.get_mut(1.., ..), ctx)
    }
}

/// The product of the stored `matrix` and `v`, from entry `first` on. `v` is zero before that.
fn multiply<'a>(
    matrix: &AlignedMatrix,
    first: usize,
    v: &[f64],
    partial_sums: &'a mut AlignedMatrix,
    ctx: Context,
) -> Result<&'a mut [f64]> {
    let side = matrix.n_cols;
    let start = first / LINE * LINE;
    let n_lines = (side - start) / LINE;
    let n_tasks = task_count((side - start).pow(2) / 2);

    // These bounds give each task about the same area of the triangle.
    let bound = |task: usize| {
        let area_below = (n_tasks - task) as f64 / n_tasks as f64;
        side - LINE * (n_lines as f64 * area_below.sqrt()).round() as usize
    };
    let tasks = (0..n_tasks).zip(partial_sums.values_mut().chunks_mut(side));
    let multiply_rows = |(task, sums): &mut (usize, &mut [f64])| {
        sums[start..].fill(0.0);
        let rows = bound(*task)..bound(*task + 1);
        vectorized!(simd => add_symmetric_product(simd, matrix.view(), rows, v, sums));
    };
    run_pass(first, tasks, multiply_rows, ctx)?;
    Ok(add_up(partial_sums, n_tasks, start..side))
}

/// Adds to `sums` the part of A v that is due to some `rows` of the upper triangle: their own, and
/// that of their mirror images.
#[inline(always)]
fn add_symmetric_product<S: Simd>(
    simd: S,
    matrix: MatrixView<f64>,
    rows: Range<usize>,
    v: &[f64],
    sums: &mut [f64],
) {
    for top in rows.step_by(GROUP) {
        let start = top / LINE * LINE;
        let v_lines = v[start..].as_chunks::<LINE>().0;
        let n_lines = v_lines.len();
        let sum_lines = &mut sums[start..].as_chunks_mut::<LINE>().0[..n_lines];

        // The block on the diagonal holds its own mirror image.
        let mut lines = [v_lines; GROUP];
        let mut weights = [f64x8::splat(simd, 0.0); GROUP];
        let mut dots = weights;
        for i in 0..GROUP {
            lines[i] = &matrix.row(top + i)[start..].as_chunks().0[..n_lines];
            weights[i] = f64x8::splat(simd, v[top + i]);
            dots[i] = f64x8::from_slice(simd, &lines[i][0]) * f64x8::from_slice(simd, &v_lines[0]);
        }
        for j in 1..n_lines {
            let v_line = f64x8::from_slice(simd, &v_lines[j]);
            let mut sum = f64x8::from_slice(simd, &sum_lines[j]);
            for i in 0..GROUP {
                let entries = f64x8::from_slice(simd, &lines[i][j]);
                dots[i] = entries.mul_add(v_line, dots[i]);
                sum = entries.mul_add(weights[i], sum);
            }
            store(sum, &mut sum_lines[j]);
        }
        for (sum, dot) in sums[top..].iter_mut().zip(&dots) {
            *sum += dot.reduce_sum();
        }
    }
}
