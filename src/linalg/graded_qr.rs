//! The QR factorisation and SVD of a graded matrix: one whose columns have very different scales.
//!
//! An ordinary factorisation is accurate relative to the largest column, whose rounding error may
//! exceed all of a small one. [`GradedQr`] pivots on the true norms, and sets the remainder of a
//! column to zero as soon as it is rounding error relative to that column itself (Hough and
//! Vavasis, 1997). So a duplicate of a large column does not leak into the small ones, and each
//! column is perturbed by no more than its own rounding error. It costs 2 r² d multiply-adds for r
//! rows and d columns.

use super::dense::tabulate;
use super::givens::Rotation;
use super::spectral::Spectrum;
use crate::parallel::rows_per_task;
use crate::simd::vector::{add_scaled, dot_product, l2_norm, scale};
use crate::simd::vectorized;
use crate::{Context, Matrix, Result, memory};

/// Jacobi's method converges quadratically, and after a pivoted QR takes under ten sweeps.
const MAX_SWEEPS: usize = 30;

/// The rows in a block of a sweep. Two blocks make a task, and stay in cache. A heuristic.
const BLOCK_ROWS: usize = 16;

/// The column-pivoted QR factorisation of a matrix A whose column j is `scales[j]` times a column
/// whose norm is about 1.
pub(crate) struct GradedQr {
    /// The pivot column of each step. These columns span the others.
    pub pivots: Vec<usize>,
    /// Row j is column j of R, divided by `scales[j]`.
    columns: Matrix<f64>,
    scales: Vec<f64>,
}

impl GradedQr {
    /// Row j of `columns` is column j of A divided by `scales[j]`. On that scale, a remainder whose
    /// norm is at most `tolerance` counts as zero.
    pub fn new(
        mut columns: Matrix<f64>,
        scales: Vec<f64>,
        tolerance: f64,
        ctx: Context,
    ) -> Result<Self> {
        let n_rows = columns.n_cols();

        // For each column, the norm of the part that the pivots so far do not span.
        let mut remainders = memory::zeros(scales.len())?;
        for (column, remainder) in columns.chunks_mut(1).zip(&mut remainders) {
            *remainder = deflate(column, tolerance);
        }

        let mut pivots = Vec::new();
        while let Some(pivot) = choose_pivot(&remainders, &scales) {
            let step = pivots.len();
            let reflection = Reflection::zeroing(&mut columns.row_mut(pivot)[step..]);
            pivots.push(pivot);
            remainders[pivot] = 0.0;

            let column_work = 3 * (n_rows - step);
            let task_size = rows_per_task(column_work);
            let tasks = columns.chunks_mut(task_size).zip(remainders.chunks_mut(task_size));
            ctx.for_work(column_work * scales.len()).for_each(tasks, |(columns, remainders)| {
                for (column, remainder) in columns.chunks_exact_mut(n_rows).zip(remainders) {
                    if *remainder > 0.0 {
                        reflection.apply(&mut column[step..]);
                        *remainder = deflate(&mut column[step + 1..], tolerance);
                    }
                }
                Ok(())
            })?;
        }
        Ok(Self { pivots, columns, scales })
    }

    /// Expresses column `j` of A as a linear combination of the pivot columns, by back
    /// substitution. `coefficients` gets one value for each pivot.
    pub fn express_in_pivots(&self, j: usize, coefficients: &mut [f64]) {
        coefficients.copy_from_slice(&self.columns.row(j)[..self.pivots.len()]);
        for (step, &pivot) in self.pivots.iter().enumerate().rev() {
            if coefficients[step] != 0.0 {
                let column = self.columns.row(pivot);
                let solved = coefficients[step] / column[step];
                add_scaled(&mut coefficients[..step], -solved, &column[..step]);
                coefficients[step] = solved * self.scales[j] / self.scales[pivot];
            }
        }
    }

    /// The nonzero singular values of A, each to high relative accuracy, and their right vectors.
    /// The method is one-sided Jacobi on the rows of R (Drmač and Veselić, 2008).
    pub fn spectrum(&self, ctx: Context) -> Result<Spectrum> {
        let rank = self.pivots.len();
        let n_cols = self.scales.len();
        let mut rows = tabulate(rank, n_cols, |i, j| self.columns.row(j)[i] * self.scales[j])?;
        for _ in 0..MAX_SWEEPS {
            let has_rotated = jacobi_sweep(&mut rows, ctx)?;
            if !has_rotated {
                break;
            }
        }

        // Orthogonal rows are the right singular vectors, each times its singular value.
        let norms: Vec<f64> = rows.view().rows().map(l2_norm).collect();
        let mut order: Vec<usize> = (0..rank).collect();
        order.sort_by(|&a, &b| norms[b].total_cmp(&norms[a]));
        Ok(Spectrum {
            values: order.iter().map(|&i| norms[i]).collect(),
            vectors: tabulate(rank, n_cols, |i, j| rows.row(order[i])[j] / norms[order[i]])?,
        })
    }
}

/// Sets the `remainder` of a column to zero if its norm is within `tolerance`. Returns the norm
/// that it is left with.
fn deflate(remainder: &mut [f64], tolerance: f64) -> f64 {
    let remainder_norm = dot_product(remainder, remainder).sqrt();
    if remainder_norm > tolerance {
        return remainder_norm;
    }
    remainder.fill(0.0);
    0.0
}

/// The column whose remainder is the largest on the scale of A. `None` if all are zero.
fn choose_pivot(remainders: &[f64], scales: &[f64]) -> Option<usize> {
    let true_norm = |j: usize| remainders[j] * scales[j];
    let candidates = (0..scales.len()).filter(|&j| remainders[j] > 0.0);
    candidates.max_by(|&a, &b| true_norm(a).total_cmp(&true_norm(b)))
}

/// The Householder reflection I - 2 v vᵀ.
struct Reflection {
    /// The unit vector v.
    normal: Vec<f64>,
}

impl Reflection {
    /// Finds the reflection that zeroes all but the first entry of `column`, and applies it there.
    fn zeroing(column: &mut [f64]) -> Self {
        let diagonal = -l2_norm(column).copysign(column[0]);
        let mut normal = column.to_vec();
        normal[0] -= diagonal;
        scale(l2_norm(&normal).recip(), &mut normal);

        column.fill(0.0);
        column[0] = diagonal;
        Self { normal }
    }

    fn apply(&self, column: &mut [f64]) {
        add_scaled(column, -2.0 * dot_product(&self.normal, column), &self.normal);
    }
}

/// Makes each pair of rows orthogonal in turn. Returns whether any pair needed a rotation.
///
/// Pairs of blocks of rows whose indices have the same sum share no row. Taking those together, by
/// ascending sum, gives each row the same rotations as taking the pairs row by row.
fn jacobi_sweep(rows: &mut Matrix<f64>, ctx: Context) -> Result<bool> {
    let n_cols = rows.n_cols();
    let mut blocks = memory::collect(rows.chunks_mut(BLOCK_ROWS))?;
    let n_blocks = blocks.len();
    let mut has_rotated = false;
    for sum in 0..(2 * n_blocks).saturating_sub(1) {
        let first = sum.saturating_sub(n_blocks - 1);
        let involved = &mut blocks[first..=sum - first];
        let work = involved.len() * BLOCK_ROWS.pow(2) * n_cols;
        let (uppers, lowers) = involved.split_at_mut(involved.len() / 2);

        // If the sum is even, the block in the middle is paired with itself.
        let uppers = (0..lowers.len()).scan(uppers.iter_mut(), |uppers, _| Some(uppers.next()));
        let pairs = memory::collect(uppers.zip(lowers.iter_mut().rev()))?;
        let outcomes = ctx.for_work(work).map(pairs.into_iter(), |(mut uppers, lowers)| {
            let mut has_rotated = false;
            for start in (0..lowers.len()).step_by(n_cols) {
                let (earlier, rest) = lowers.split_at_mut(start);
                let uppers = uppers.as_mut().map_or(earlier, |uppers| &mut uppers[..]);
                has_rotated |= orthogonalize(uppers, &mut rest[..n_cols]);
            }
            Ok(has_rotated)
        })?;
        has_rotated |= outcomes.contains(&true);
    }
    Ok(has_rotated)
}

/// Rotates a `lower` row with each of the `uppers`. Returns whether any needed it.
fn orthogonalize(uppers: &mut [f64], lower: &mut [f64]) -> bool {
    let mut has_rotated = false;
    for upper in uppers.chunks_exact_mut(lower.len()) {
        if let Some(rotation) = jacobi_rotation(upper, lower) {
            rotation.apply(upper, lower);
            has_rotated = true;
        }
    }
    has_rotated
}

/// The rotation that makes two vectors orthogonal. `None` if they are so to within rounding.
fn jacobi_rotation(a: &[f64], b: &[f64]) -> Option<Rotation> {
    let norm_a = l2_norm(a);
    let norm_b = l2_norm(b);
    let cosine = dot_product(a, b) / norm_a / norm_b;

    // The tolerance is the typical rounding error of a dot product, relative to the sum of the
    // magnitudes of its terms. So a cosine far below ε still counts if its terms are as small: it
    // is how much of the large columns a small row holds.
    let tolerance = 2.0 * f64::EPSILON * (a.len() as f64).sqrt();
    let term_magnitudes = || vectorized!(_simd => sum_of_magnitudes(a, b));
    let needs_rotation = cosine.abs() > tolerance
        || cosine.abs() > tolerance * (term_magnitudes() / norm_a / norm_b);
    if !needs_rotation {
        return None;
    }

    // This is the cotangent of twice the angle. Of the two angles that give it, take the smaller.
    let cotangent = (norm_b / norm_a - norm_a / norm_b) / (2.0 * cosine);
    let tangent = (cotangent.abs() + cotangent.hypot(1.0)).recip().copysign(cotangent);
    let cos = tangent.hypot(1.0).recip();
    Some(Rotation { cos, sin: -cos * tangent })
}

/// The sum of the magnitudes of the terms of a dot product.
#[inline(always)]
fn sum_of_magnitudes(a: &[f64], b: &[f64]) -> f64 {
    const LANES: usize = 16;
    let (a_blocks, a_rest) = a.as_chunks::<LANES>();
    let (b_blocks, b_rest) = b.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += (a[lane] * b[lane]).abs();
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| (a * b).abs());
    sums.into_iter().chain(rest).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::backend::on_any_threads;
    use crate::linalg::singular_values;
    use crate::testing::{Hazard, assert_close, table};

    /// Three orthogonal directions, as the columns a, b, a, c with scales 1e20, 1, 2e20, 1e-20.
    fn graded() -> GradedQr {
        let directions = [[1.0, 2.0, 2.0], [2.0, 1.0, -2.0], [2.0, -2.0, 1.0]];
        let columns = Matrix::from_fn(4, 3, |j, i| directions[[0, 1, 0, 2][j]][i] / 3.0);
        GradedQr::new(columns, vec![1e20, 1.0, 2e20, 1e-20], 1e-14, Context::default()).unwrap()
    }

    #[test]
    fn a_duplicate_of_a_large_column_does_not_leak_into_the_small_ones() {
        let qr = graded();
        let mut coefficients = [0.0; 3];
        qr.express_in_pivots(0, &mut coefficients);
        assert_eq!(qr.pivots, [2, 1, 3]);
        assert!((coefficients[0] - 0.5).abs() < 1e-15);
        assert_eq!(coefficients[1..], [0.0, 0.0]);
    }

    #[test]
    fn sweeps_of_several_blocks_are_right_repeatable_and_can_be_interrupted() {
        let ctx = Context::default();
        let columns = table(Hazard::None, 500, 70, 0);
        let expected = singular_values(columns.view(), ctx).unwrap();
        let qr = GradedQr::new(columns, vec![1.0; 500], 1e-14, ctx).unwrap();
        let (values, _) = on_any_threads(|ctx| qr.spectrum(ctx).map(|s| (s.values, s.vectors)));
        assert_close(&values, &expected, 1e-13);
    }

    #[test]
    fn every_singular_value_has_high_relative_accuracy() {
        let values = graded().spectrum(Context::default()).unwrap().values;
        assert_eq!(values.len(), 3);
        for (found, expected) in values.iter().zip([5f64.sqrt() * 1e20, 1.0, 1e-20]) {
            assert!((found / expected - 1.0).abs() < 1e-14);
        }
    }
}
