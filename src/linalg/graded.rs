//! Factorisations of a matrix whose columns are in very different units.
//!
//! An ordinary factorisation is accurate relative to the longest column, whose rounding may then
//! be taken for all of a short one. [`GradedQr`] pivots on the lengths as they are, and drops what
//! is left of a column as soon as that is rounding relative to the column itself (Hough and Vavasis,
//! 1997). So a copy of a long column has no part at all in the short ones, and each column is moved
//! by no more than its own rounding. It costs 2 r² d multiply-adds for r rows and d columns.

use super::{Spectrum, tabulate};
use crate::parallel::rows_per_task;
use crate::simd::vector::{add_scaled, inner, length, scale};
use crate::simd::vectorized;
use crate::{Context, Matrix, Result, memory};

/// Jacobi's method converges quadratically, and after a pivoted QR takes under ten sweeps.
const MOST_SWEEPS: usize = 30;

/// A = Q R for a matrix A whose column j is `units[j]` times a column of about unit length.
pub(crate) struct GradedQr {
    /// The pivot of each step. These columns span the others.
    pub pivots: Vec<usize>,
    /// Row j is column j of R, over its unit.
    columns: Matrix<f64>,
    units: Vec<f64>,
}

impl GradedQr {
    /// Row j of `columns` is column j of A over `units[j]`. In those units, a remainder whose length
    /// is at most `rounding` counts as zero.
    pub fn new(
        mut columns: Matrix<f64>,
        units: Vec<f64>,
        rounding: f64,
        ctx: Context,
    ) -> Result<Self> {
        let height = columns.n_cols();
        let mut remainders = memory::zeros(units.len())?;
        for (column, remainder) in columns.chunks_mut(1).zip(&mut remainders) {
            *remainder = deflate(column, rounding);
        }
        let mut pivots = Vec::new();
        while let Some(pivot) = longest(&remainders, &units) {
            let step = pivots.len();
            let reflection = Reflection::zeroing(&mut columns.row_mut(pivot)[step..]);
            pivots.push(pivot);
            remainders[pivot] = 0.0;

            let work = 3 * (height - step);
            let size = rows_per_task(work);
            let tasks = columns.chunks_mut(size).zip(remainders.chunks_mut(size));
            ctx.for_work(work * units.len()).for_each(tasks, |(columns, remainders)| {
                for (column, remainder) in columns.chunks_exact_mut(height).zip(remainders) {
                    if *remainder > 0.0 {
                        reflection.apply(&mut column[step..]);
                        *remainder = deflate(&mut column[step + 1..], rounding);
                    }
                }
                Ok(())
            })?;
        }
        Ok(Self { pivots, columns, units })
    }

    /// Sets `out` to the factors on the pivot columns of A whose sum is column `j`.
    pub fn combination(&self, j: usize, out: &mut [f64]) {
        out.copy_from_slice(&self.columns.row(j)[..self.pivots.len()]);
        for (step, &pivot) in self.pivots.iter().enumerate().rev() {
            if out[step] != 0.0 {
                let column = self.columns.row(pivot);
                let factor = out[step] / column[step];
                add_scaled(&mut out[..step], -factor, &column[..step]);
                out[step] = factor * self.units[j] / self.units[pivot];
            }
        }
    }

    /// The singular values of A that are not zero, each to nearly all its digits, and their right
    /// vectors: one-sided Jacobi rotations of the rows of R (Drmač and Veselić, 2008).
    pub fn spectrum(&self, ctx: Context) -> Result<Spectrum> {
        let rank = self.pivots.len();
        let width = self.units.len();
        let mut rows = tabulate(rank, width, |i, j| self.columns.row(j)[i] * self.units[j])?;
        for _ in 0..MOST_SWEEPS {
            if !jacobi_sweep(&mut rows, ctx)? {
                break;
            }
        }
        let lengths: Vec<f64> = rows.view().rows().map(length).collect();
        let mut order: Vec<usize> = (0..rank).collect();
        order.sort_by(|&a, &b| lengths[b].total_cmp(&lengths[a]));
        Ok(Spectrum {
            values: order.iter().map(|&i| lengths[i]).collect(),
            vectors: tabulate(rank, width, |i, j| rows.row(order[i])[j] / lengths[order[i]])?,
        })
    }
}

/// The length of what is left of a column, after setting that to zero if it is `rounding`.
fn deflate(remainder: &mut [f64], rounding: f64) -> f64 {
    let size = inner(remainder, remainder).sqrt();
    if size > rounding {
        return size;
    }
    remainder.fill(0.0);
    0.0
}

/// The column with the longest remainder in the units of A, if any has one.
fn longest(remainders: &[f64], units: &[f64]) -> Option<usize> {
    let size = |j: usize| remainders[j] * units[j];
    let live = (0..units.len()).filter(|&j| remainders[j] > 0.0);
    live.max_by(|&a, &b| size(a).total_cmp(&size(b)))
}

/// I - 2 v vᵀ, for a unit vector v.
struct Reflection(Vec<f64>);

impl Reflection {
    /// The reflection that leaves only a first value in `column`, to which it is applied.
    fn zeroing(column: &mut [f64]) -> Self {
        let head = -length(column).copysign(column[0]);
        let mut normal = column.to_vec();
        normal[0] -= head;
        scale(length(&normal).recip(), &mut normal);
        column.fill(0.0);
        column[0] = head;
        Self(normal)
    }

    fn apply(&self, column: &mut [f64]) {
        add_scaled(column, -2.0 * inner(&self.0, column), &self.0);
    }
}

/// Rotates every two rows to a right angle, and returns whether any two were not at one already.
fn jacobi_sweep(rows: &mut Matrix<f64>, ctx: Context) -> Result<bool> {
    let width = rows.n_cols();
    let tolerance = 2.0 * f64::EPSILON * (width as f64).sqrt();
    let mut has_rotated = false;
    for i in 1..rows.n_rows() {
        ctx.check()?;
        let (earlier, rest) = rows.values_mut().split_at_mut(i * width);
        let lower = &mut rest[..width];
        for upper in earlier.chunks_exact_mut(width) {
            let [a, b] = [length(upper), length(lower)];
            let cosine = inner(upper, lower) / a / b;
            // A cosine far below ε still counts, unless it is the rounding of its own terms: it is what
            // a short row has of the long columns.
            let terms = || upper.iter().zip(&*lower).map(|(u, l)| (u * l).abs()).sum::<f64>();
            if cosine.abs() > tolerance || cosine.abs() > tolerance * (terms() / a / b) {
                // The cotangent of twice the angle, and the lesser of the two tangents that give it.
                let cotangent = (b / a - a / b) / (2.0 * cosine);
                let tangent = (cotangent.abs() + cotangent.hypot(1.0)).recip().copysign(cotangent);
                let cos = tangent.hypot(1.0).recip();
                rotate(upper, lower, cos, -cos * tangent);
                has_rotated = true;
            }
        }
    }
    Ok(has_rotated)
}

/// A Givens rotation: (a, b) becomes (cos a + sin b, cos b - sin a).
pub(crate) fn rotate(a: &mut [f64], b: &mut [f64], cos: f64, sin: f64) {
    vectorized!(_simd => for (a, b) in a.iter_mut().zip(b.iter_mut()) {
        (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three orthogonal directions, as columns a, b, a, c in units 1e20, 1, 2e20, 1e-20.
    fn graded() -> GradedQr {
        let [a, b, c] = [[1.0, 2.0, 2.0], [2.0, 1.0, -2.0], [2.0, -2.0, 1.0]];
        let columns = Matrix::from_fn(4, 3, |j, i| [a, b, a, c][j][i] / 3.0);
        GradedQr::new(columns, vec![1e20, 1.0, 2e20, 1e-20], 1e-14, Context::default()).unwrap()
    }

    #[test]
    fn a_copy_of_a_long_column_has_no_part_in_the_short_ones() {
        let factors = graded();
        let mut combination = [0.0; 3];
        factors.combination(0, &mut combination);
        assert_eq!(factors.pivots, [2, 1, 3]);
        assert!((combination[0] - 0.5).abs() < 1e-15);
        assert_eq!(combination[1..], [0.0, 0.0]);
    }

    #[test]
    fn every_singular_value_has_its_digits() {
        let values = graded().spectrum(Context::default()).unwrap().values;
        assert_eq!(values.len(), 3);
        for (found, expected) in values.iter().zip([5f64.sqrt() * 1e20, 1.0, 1e-20]) {
            assert!((found / expected - 1.0).abs() < 1e-14);
        }
    }
}
