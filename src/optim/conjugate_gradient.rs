//! Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), and a Jacobi preconditioner.
//!
//! The method solves H x = b for a positive semi-definite H, by minimising ½ xᵀ H x - bᵀ x. Each
//! step costs one product with H and one with M⁻¹, where the preconditioner M approximates H.

use crate::error::check_overflow;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Result, memory};

/// The fraction of the Hessian's diagonal in a preconditioner that is otherwise the L2 penalty.
/// Hsia, Chiang and Lin (2018) advise this mix, since the bare diagonal can be slow on sparse data.
pub(crate) const DIAGONAL_FRACTION: f64 = 0.01;

/// A centred sum of squares is kept above this fraction of the raw one, which is thousands of times
/// the rounding of the subtraction.
pub(crate) const MIN_CENTERED_FRACTION: f64 = 1e-12;

/// A diagonal that can overstate a curvature by more than this is not trusted. On columns with a
/// large common factor, fits began to fall short at about ten times as much.
const MAX_TRUSTED_OVERSTATEMENT: f64 = 1e6;

/// Keeps a diagonal preconditioner from hiding a gain.
///
/// Along a combination of large columns that cancel, the curvature may be only the L2 penalty. The
/// diagonal overstates it by up to its largest element over that penalty, and makes the residual
/// look so many times smaller. So where that factor is large, the first claim of an optimum is
/// refused, and from then on the tolerance is divided by the factor.
#[derive(Default)]
pub(crate) struct DiagonalGuard {
    /// That of the preconditioner of the last solve.
    overstatement: f64,
    is_thorough: bool,
}

impl DiagonalGuard {
    /// What to multiply the tolerance by, for a preconditioner with this `overstatement`.
    pub fn tightening(&mut self, overstatement: f64) -> f64 {
        self.overstatement = overstatement;
        if self.is_thorough { overstatement.recip() } else { 1.0 }
    }

    /// Whether an optimum that the last solve suggests must be confirmed by a thorough one.
    pub fn objects(&mut self) -> bool {
        let objects = !self.is_thorough && self.overstatement > MAX_TRUSTED_OVERSTATEMENT;
        self.is_thorough |= objects;
        objects
    }
}

/// The state of the method, for a stopping rule to judge.
pub(crate) struct Progress {
    pub n_steps: usize,
    /// rᵀ M⁻¹ r for the residual r = b - H x. If M is near H, it estimates what is still to gain.
    pub squared_norm: f64,
    /// Twice the decrease of ½ xᵀ H x - bᵀ x in the last step.
    pub last_gain: f64,
    /// The same over all steps.
    pub total_gain: f64,
}

/// Solves H x = `b`, starting from zero, until `is_done`. `product` multiplies by H, and
/// `precondition` by M⁻¹.
pub(crate) fn solve(
    b: Vec<f64>,
    mut product: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    precondition: impl Fn(&[f64]) -> Result<Vec<f64>>,
    mut is_done: impl FnMut(&Progress) -> bool,
) -> Result<Vec<f64>> {
    let mut x = memory::zeros(b.len())?;
    let mut direction = precondition(&b)?;
    let mut residual = b;
    let mut squared_norm = dot_product(&residual, &direction);
    let mut last_gain = 0.0;
    let mut total_gain = 0.0;

    for steps in 0.. {
        let progress = Progress { n_steps: steps, squared_norm, last_gain, total_gain };
        let continues = !is_done(&progress) && squared_norm > 0.0;
        if !continues {
            break;
        }

        // Minimise along the direction.
        let hessian_product = product(&direction)?;
        let curvature = dot_product(&direction, &hessian_product);
        check_overflow("A step of conjugate gradients", &[curvature])?;
        if curvature <= 0.0 {
            break;
        }
        let step = squared_norm / curvature;
        add_scaled(&mut x, step, &direction);
        add_scaled(&mut residual, -step, &hessian_product);
        last_gain = step * squared_norm;
        total_gain += last_gain;

        // Make the next direction conjugate to this one.
        let mut next_direction = precondition(&residual)?;
        let next_squared_norm = dot_product(&residual, &next_direction);
        add_scaled(&mut next_direction, next_squared_norm / squared_norm, &direction);
        direction = next_direction;
        squared_norm = next_squared_norm;
    }
    check_overflow("A step of conjugate gradients", &[squared_norm])?;
    Ok(x)
}

/// The diagonal of Aᵀ D A, taken as if the columns of the design A were centred. Dividing by it
/// makes a step on raw columns what it would be on standardised ones. Each output has its own D.
#[derive(Clone)]
pub(crate) struct JacobiPreconditioner {
    /// The weighted mean of the column of each weight but the intercepts, or zeros if not centred.
    means: Vec<f64>,
    /// The diagonal element of each weight.
    pub curvatures: Vec<f64>,
}

impl JacobiPreconditioner {
    /// From [`column_moments`](crate::linalg::design::Design::column_moments). The columns can be
    /// centred only if a free intercept makes up for the shift.
    pub fn new(mut moments: Vec<f64>, n_outputs: usize, is_centered: bool) -> Self {
        let n_weights = moments.len() / 2;
        let mut curvatures = memory::or_unwind(memory::copy(&moments[n_weights..]));
        moments.truncate(n_weights);
        let totals = moments.split_off(n_weights - n_outputs);

        // Each sum becomes a mean, in place.
        let mut means = moments;
        let columns = means.iter_mut().zip(&mut curvatures);
        for ((sum, squares), &total) in columns.zip(totals.iter().cycle()) {
            let mean = if is_centered && total > 0.0 { *sum / total } else { 0.0 };
            *squares = (*squares - mean * *sum).max(MIN_CENTERED_FRACTION * *squares);
            *sum = mean;
        }
        Self { means, curvatures }
    }

    /// M⁻¹ `residual`.
    pub fn solve(&self, residual: &[f64]) -> Vec<f64> {
        self.solve_with(residual, |_, step, _| step)
    }

    /// As [`solve`](Self::solve), but each step on the centred columns is replaced with
    /// `adjust(index, step, curvature)`. A weight with no curvature does not move.
    pub fn solve_with(
        &self,
        residual: &[f64],
        adjust: impl Fn(usize, f64, f64) -> f64,
    ) -> Vec<f64> {
        let step = |index: usize, residual: f64| {
            let curvature = self.curvatures[index];
            if curvature > 0.0 { adjust(index, residual / curvature, curvature) } else { 0.0 }
        };
        let first_intercept = self.means.len();
        let n_outputs = residual.len() - first_intercept;

        let mut steps = memory::or_unwind(memory::zeros(residual.len()));
        for output in 0..n_outputs {
            let intercept = first_intercept + output;
            let intercept_residual = residual[intercept];
            let mut shift = 0.0;
            for index in (output..first_intercept).step_by(n_outputs) {
                steps[index] =
                    step(index, residual[index] - self.means[index] * intercept_residual);
                shift += self.means[index] * steps[index];
            }
            steps[intercept] = step(intercept, intercept_residual) - shift;
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::RowSelection;
    use crate::linalg::design::Design;
    use crate::testing::{self, Hazard};
    use crate::{Context, Data};

    #[test]
    fn the_preconditioner_makes_mixed_units_converge_in_a_step_for_each_column() {
        let table = testing::table(Hazard::MixedUnits, 200, 7, 3);
        let design = Design::uncentered(Data::from(table.view()), 1.0);
        let rows = RowSelection::Range(0..200);
        let ctx = Context::default();
        let product = |v: &[f64]| design.transpose_matvec(&rows, 1, Some(v), &|_, _| (), ctx);
        let moments = design.column_moments(&rows, 1, &|_, _| 1.0, ctx).unwrap();
        let preconditioner = JacobiPreconditioner::new(moments, 1, true);

        let expected: Vec<f64> =
            preconditioner.curvatures.iter().map(|c| c.sqrt().recip()).collect();
        let b = product(&expected).unwrap();
        let found = solve(b, product, |r| Ok(preconditioner.solve(r)), |now| now.n_steps == 8);
        for (found, expected) in found.unwrap().into_iter().zip(expected) {
            testing::assert_close(&[found], &[expected], 1e-3);
        }
    }
}
