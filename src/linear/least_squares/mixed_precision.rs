//! The normal equation of `f32` data, from a Gram matrix that is multiplied in `f32`, which takes
//! half the time.
//!
//! This is iterative refinement in mixed precision (Langou and others, 2006). Each pass over the
//! rows measures the gradient in `f64`, at 2 n d multiply-adds for each target, and divides the
//! error of the solution by at least that of the factor. Two passes usually leave eleven digits.
//!
//! The corrections are made to the targets' columns of the statistics. So those give the refined
//! solution, and a later batch inherits the error of the Gram matrix only in the change it makes.

use super::model::Model;
use super::params::{Params, Solver};
use super::problem::Problem;
use super::refine::ApproximateInverse;
use crate::data::RowSelection;
use crate::linalg::design::Design;
use crate::linalg::statistics::{
    GramFactor, NEGLIGIBLE_ERROR, Precision, SufficientStatistics, WeightedRows,
};
use crate::simd::vector::{add_scaled, dot_product, l2_norm};
use crate::{Context, Matrix, Result, memory};

/// With fewer features than this, and [`FEATURES_PER_TARGET`] for each target, the passes cost more
/// than `f32` saves. Both come from counting the operations.
const MIN_FEATURES: usize = 160;
const FEATURES_PER_TARGET: usize = 32;

/// With fewer rows for each feature, the Gram matrix is the smaller part of the work. A heuristic.
const MIN_ROWS_PER_FEATURE: usize = 4;

/// Emptier tables are usually one-hot, and so collinear, and their Gram matrix is cheap anyway. A
/// heuristic.
const MIN_DENSITY: f64 = 0.25;

/// The largest bound on the error of a usable factor. The bound allows for rounding errors that
/// all have one sign, and so is far above the usual error of a sum over many batches.
const MAX_ERROR: f64 = 1e-2;

/// Enough passes to gain eleven digits at that rate.
const MAX_PASSES: usize = 6;

/// `None` if the problem does not suit the method, or refinement does not converge.
pub(super) fn fit_in_mixed_precision(
    data: WeightedRows,
    params: &Params,
    ctx: Context,
) -> Result<Option<Model>> {
    let WeightedRows { x, y, .. } = data;
    let is_worthwhile = x.is_f32()
        && !x.is_sparse()
        && x.n_cols() >= MIN_FEATURES + FEATURES_PER_TARGET * y.n_cols()
        && x.n_rows() >= MIN_ROWS_PER_FEATURE * x.n_cols()
        && x.density() >= MIN_DENSITY;
    let is_plain = params.solver == Solver::Auto && !params.positive && params.rank_tol == 0.0;
    if is_worthwhile && is_plain { fit(data, params, ctx) } else { Ok(None) }
}

fn fit(data: WeightedRows, params: &Params, ctx: Context) -> Result<Option<Model>> {
    let &[alpha] = &params.alphas[..] else { return Ok(None) };
    let Some(mut gram) = data.gram_statistics(Precision::F32, ctx)? else { return Ok(None) };
    let factor = GramFactor::new(&gram, params.centering(), alpha, ctx)?;
    let Some(factor) = factor.filter(|factor| factor.has_full_rank && factor.error <= MAX_ERROR)
    else {
        return Ok(None);
    };
    let solve = |gram: &SufficientStatistics| {
        let problem = Problem::new(gram, None, params)?;
        let solutions =
            (0..gram.n_targets()).flat_map(|target| factor.times(problem.right_hand_side(target)));
        Matrix::new(memory::collect(solutions)?, gram.n_targets(), gram.n_features)
    };

    let norms = Problem::new(&gram, None, params)?.norms;
    let mut coefficients = solve(&gram)?;
    let mut last_change = 1.0;
    for pass in 1..=MAX_PASSES {
        correct_targets(&mut gram, data, params, &coefficients, ctx)?;
        let refined = solve(&gram)?;
        let change = relative_change(&coefficients, &refined, &norms);

        // The rate that was seen checks the bound, in case the rounding errors conspire.
        let rate = factor.error.max(change / last_change);
        if change * rate <= NEGLIGIBLE_ERROR {
            let problem = Problem::new(&gram, None, params)?;
            let model = problem.solve_each_target(|_| Ok(Some(&factor)), ctx)?;
            let statistics = gram.keep_if_small();
            return Ok(model.map(|model| Model { n_iter: 1 + pass, statistics, ..model }));
        }
        coefficients = refined;
        last_change = change;
    }
    Ok(None)
}

/// Adds the negative gradient at the `coefficients`, measured on the rows, to each target's column
/// of the `gram` statistics, and the mean residual to its mean.
fn correct_targets(
    gram: &mut SufficientStatistics,
    data: WeightedRows,
    params: &Params,
    coefficients: &Matrix<f64>,
    ctx: Context,
) -> Result<()> {
    let d = gram.n_features;
    let k = gram.n_targets();
    let zeros = memory::zeros(d + k)?;
    let (origin, mean_offset) =
        if params.fit_intercept { (&gram.origin, &gram.mean_offset) } else { (&zeros, &zeros) };

    let intercept =
        |t: usize| mean_offset[d + t] - dot_product(&mean_offset[..d], coefficients.row(t));
    let mut weights = coefficients.view().transposed();
    weights.extend(&memory::collect((0..k).map(intercept))?);
    let to_residuals = |rows: &RowSelection, scores: &mut [f64]| {
        for (scores, i) in scores.chunks_exact_mut(k).zip(rows.iter()) {
            for ((score, y), origin) in scores.iter_mut().zip(data.y.row(i)).zip(&origin[d..]) {
                *score = data.weights.get(i) * ((y - origin) - *score);
            }
        }
    };
    let design = Design::centered_on(data.x, &origin[..d]);
    let sums = data.with_active_rows(|rows| {
        design.transpose_matvec(&rows, k, Some(weights.values()), &to_residuals, ctx)
    })?;

    let (products, residual_sums) = sums.split_at(d * k);
    for (j, products) in products.chunks_exact(k).enumerate() {
        for (t, entry) in gram.scatter.row_mut(j)[d..].iter_mut().enumerate() {
            let penalty = params.alpha(t) * coefficients.row(t)[j];
            *entry += products[t] - mean_offset[j] * residual_sums[t] - penalty;
        }
    }
    if params.fit_intercept {
        add_scaled(&mut gram.mean_offset[d..], gram.total_weight.recip(), residual_sums);
    }
    Ok(())
}

/// The largest change in any target's coefficients, relative to their size, on features that have
/// been divided by their `norms`.
fn relative_change(before: &Matrix<f64>, after: &Matrix<f64>, norms: &[f64]) -> f64 {
    let of_target = |(before, after): (&[f64], &[f64])| {
        let scaled_norm = |value: &dyn Fn(usize) -> f64| {
            l2_norm(&(0..norms.len()).map(|j| value(j) * norms[j]).collect::<Vec<_>>())
        };
        let change = scaled_norm(&|j| after[j] - before[j]);
        if change == 0.0 { 0.0 } else { change / scaled_norm(&|j| after[j]) }
    };
    before.view().rows().zip(after.view().rows()).map(of_target).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linear::least_squares::{self, fit_statistics};
    use crate::testing::{Hazard, assert_close, table, weights};

    #[test]
    fn an_answer_is_that_of_the_svd_and_the_statistics_repeat_it() {
        let ctx = Context::default();
        let y = table(Hazard::None, 300, 2, 1);
        let weights = weights(300, 2);
        for hazard in Hazard::ALL {
            let values = table(hazard, 300, 7, 0);
            let x = Matrix::from_fn(300, 7, |i, j| values.row(i)[j] as f32);
            let data =
                WeightedRows::new(x.view().into(), Some(y.view()), Some(&weights), ctx).unwrap();
            for (alpha, fit_intercept) in [(0.0, true), (3.0, true), (3.0, false)] {
                let params = Params { alphas: vec![alpha], fit_intercept, ..Params::default() };
                let Some(found) = fit(data, &params, ctx).unwrap() else {
                    assert!(!matches!(hazard, Hazard::None | Hazard::Ties | Hazard::MixedUnits));
                    continue;
                };
                let by_svd = Params { solver: Solver::Qr, ..params.clone() };
                let expected =
                    least_squares::fit(data.x, data.y, Some(&weights), &by_svd, ctx).unwrap();
                let repeated =
                    fit_statistics(found.statistics.clone().unwrap(), &params, ctx).unwrap();
                for model in [found, repeated] {
                    assert_close(
                        model.coefficients.values(),
                        expected.coefficients.values(),
                        1e-10,
                    );
                    assert_close(&model.intercepts, &expected.intercepts, 1e-9);
                }
            }
        }
    }
}
