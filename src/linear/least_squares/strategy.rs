//! The choice of a method, from the cheapest to the most robust.
//!
//! A function here that returns `None` has found its method too costly or too inaccurate for the
//! data, and its caller goes on to the next.

use super::doubtful::Truncations;
use super::dual::DualEquation;
use super::interpolate::interpolate;
use super::iterative::{self, Preconditioning};
use super::mixed_precision::fit_in_mixed_precision;
use super::model::Model;
use super::nonnegative::Nonnegative;
use super::normal_equation::{CollinearEquation, is_accurate};
use super::params::{Params, Solver};
use super::pivoting::{DualPivoting, PrimalPivoting};
use super::problem::Problem;
use super::repeats::Repeats;
use crate::linalg::statistics::{
    Collinearity, GramFactor, MAX_KEPT_VALUES, Precision, SufficientStatistics, WeightedRows,
};
use crate::{Context, Data, MatrixView, Result};

/// A direct method goes first on sparse data if it takes at most this many multiply-adds for each
/// stored value. That is what conjugate gradients would spend on some hundreds of passes.
const DIRECT_WORK_PER_VALUE: f64 = 4000.0;

/// A direct method of so few multiply-adds goes first, however little data there is, provided
/// that the model can keep its factor.
const CHEAP_WORK: f64 = 1e9;

/// The multiply-adds that a direct method may spend on sparse data once conjugate gradients have
/// failed: some tens of seconds.
const LAST_RESORT_WORK: f64 = 1e12;

/// The most values in a dense R factor of sparse data, of which the SVD holds several copies.
const MAX_DENSE_VALUES: f64 = (1u64 << 26) as f64;

/// Fits a linear model to each column of `y`, with optional sample `weights`.
///
/// # Errors
///
/// Fails if a parameter is out of range, `x` is empty, the shapes disagree, a value is not finite,
/// or the weights are negative or all zero. It also fails if the coefficients overflow, gradient
/// descent diverges, or memory is short. Not converging is no error: see [`Model::converged`].
pub fn fit(
    x: Data,
    y: MatrixView<f64>,
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    let data = WeightedRows::new(x, Some(y), weights, ctx)?;
    params.check(y.n_cols())?;
    if let Solver::GradientDescent { learning_rate } = params.solver {
        return iterative::gradient_descent(data, params, learning_rate, ctx);
    }
    if x.is_sparse() && params.solver == Solver::Auto {
        return fit_sparse(data, params, ctx);
    }
    if let Some(model) = fit_in_mixed_precision(data, params, ctx)? {
        return Ok(model);
    }
    if let Some(model) = fit_by_gram_matrix(data, params, f64::INFINITY, ctx)? {
        return Ok(model);
    }

    let mut model = fit_by_r_factor(data, params, ctx)?;
    model.converged &= params.solver != Solver::NormalEquation;
    Ok(model)
}

/// Fits the rows that some `statistics` summarise, always by a direct method.
///
/// There are no residuals to refine the answer by, so it is as accurate as a QR factorisation: to
/// the condition number times 1e-16.
///
/// # Errors
///
/// Fails if a parameter is out of range, the statistics have no targets, or the coefficients
/// overflow.
pub fn fit_statistics(
    statistics: SufficientStatistics,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    statistics.check()?;
    params.check(statistics.n_targets())?;
    if let Some(model) = solve_normal_equation(&Problem::new(&statistics, None, params)?, ctx)? {
        return Ok(model);
    }
    solve_from_r_factor(&Problem::new(&statistics.into_r_factor(ctx)?, None, params)?, ctx)
}

fn fit_sparse(data: WeightedRows, params: &Params, ctx: Context) -> Result<Model> {
    let x = data.x;
    let n_rows = x.n_rows() as f64;

    // A direct method goes first if it is the cheaper, and otherwise conjugate gradients do.
    let n_dense_values = x.n_cols() * x.n_cols().min(x.n_rows());
    let allowance = if n_dense_values <= MAX_KEPT_VALUES { CHEAP_WORK } else { 0.0 };
    let budget = (DIRECT_WORK_PER_VALUE * n_rows * x.row_cost() as f64).max(allowance);
    if let Some(model) = fit_within_budget(data, params, budget, ctx)? {
        return Ok(model);
    }
    let first_attempt = solve_iteratively(data, params, Preconditioning::MinimumNorm, ctx)?;
    if first_attempt.converged {
        return Ok(first_attempt);
    }

    // Those have failed, so try the direct methods at any bearable cost.
    let is_unpenalized = params.alphas.iter().all(|&alpha| alpha == 0.0);
    let may_interpolate = x.n_rows() <= x.n_cols() && n_rows.powi(3) <= LAST_RESORT_WORK;
    if is_unpenalized
        && !params.positive
        && may_interpolate
        && let Some(model) = interpolate(Repeats::find(data)?.merged(), params, ctx)?
    {
        return Ok(model);
    }
    if let Some(model) = fit_within_budget(data, params, LAST_RESORT_WORK, ctx)? {
        return Ok(model);
    }

    // Last, try conjugate gradients on standardised columns, unless the first attempt did that.
    if params.alphas.contains(&0.0) && !params.positive {
        return solve_iteratively(data, params, Preconditioning::Standardized, ctx);
    }
    Ok(first_attempt)
}

/// By conjugate gradients, or under a constraint by accelerated projected gradients.
fn solve_iteratively(
    data: WeightedRows,
    params: &Params,
    preconditioning: Preconditioning,
    ctx: Context,
) -> Result<Model> {
    if params.positive {
        iterative::gradient_descent(data, params, None, ctx)
    } else {
        iterative::conjugate_gradients(data, params, preconditioning, ctx)
    }
}

/// By a direct method, if one that passes its check takes at most `budget` multiply-adds.
fn fit_within_budget(
    data: WeightedRows,
    params: &Params,
    budget: f64,
    ctx: Context,
) -> Result<Option<Model>> {
    if let Some(model) = fit_by_gram_matrix(data, params, budget, ctx)? {
        return Ok(Some(model));
    }
    let n = data.x.n_rows() as f64;
    let d = data.x.n_cols() as f64;
    let is_affordable = 4.0 * n * d * d.min(n) <= budget && d * d.min(n) <= MAX_DENSE_VALUES;
    is_affordable.then(|| fit_by_r_factor(data, params, ctx)).transpose()
}

/// For tall data: one pass for the Gram matrix, and another if the features seem to be collinear.
fn fit_by_gram_matrix(
    data: WeightedRows,
    params: &Params,
    budget: f64,
    ctx: Context,
) -> Result<Option<Model>> {
    let is_tall = data.x.n_rows() > data.x.n_cols();
    let factorization_work = (data.x.n_cols() as f64).powi(3);
    if params.solver == Solver::Qr || !is_tall || factorization_work > budget {
        return Ok(None);
    }

    let Some(gram) = data.gram_statistics(Precision::F64, ctx)? else { return Ok(None) };
    if let Some(model) = solve_normal_equation(&Problem::new(&gram, Some(data), params)?, ctx)? {
        return Ok(Some(Model { statistics: gram.keep_if_small(), ..model }));
    }
    if params.solver == Solver::NormalEquation && !params.positive {
        return Ok(None);
    }
    fit_by_basis(gram, data, params, ctx)
}

/// From the Cholesky factor of a basis of the features, which may be all of them. It yields an R
/// factor without a QR factorisation of the rows.
fn fit_by_basis(
    gram: SufficientStatistics,
    data: WeightedRows,
    params: &Params,
    ctx: Context,
) -> Result<Option<Model>> {
    let accepts = |factor: &GramFactor| is_accurate(factor, params, !params.positive);
    let Some(collinearity) = Collinearity::find(&gram, data, accepts, ctx)? else {
        return Ok(None);
    };
    let statistics = collinearity.to_r_factor(gram)?;
    let problem = Problem::new(&statistics, Some(data), params)?;

    let is_ordinary = params.fit_intercept && !params.positive && params.alphas == [0.0];
    let factorize =
        |_| if is_ordinary { CollinearEquation::new(&collinearity, ctx) } else { Ok(None) };
    let model = match problem.solve_each_target(factorize, ctx)? {
        Some(model) => model,
        None => solve_from_r_factor(&problem, ctx)?,
    };
    Ok(Some(Model { statistics: statistics.keep_if_small(), ..model }))
}

/// By a QR factorisation of the rows.
fn fit_by_r_factor(data: WeightedRows, params: &Params, ctx: Context) -> Result<Model> {
    let n_samples = data.with_active_rows(|rows| Ok(rows.len()))?;
    let statistics = if n_samples <= data.x.n_cols() {
        let distinct = Repeats::find(data)?.merged().r_factor_statistics(ctx)?;
        SufficientStatistics { n_samples, ..distinct }
    } else {
        data.r_factor_statistics(ctx)?
    };
    let model = solve_from_r_factor(&Problem::new(&statistics, Some(data), params)?, ctx)?;
    Ok(Model { statistics: statistics.keep_if_small(), ..model })
}

/// `None` unless the statistics hold a Gram matrix that is accurate enough.
fn solve_normal_equation(problem: &Problem, ctx: Context) -> Result<Option<Model>> {
    let Problem { statistics, data, params, .. } = *problem;
    let factorize = |alpha| -> Result<_> {
        let factor = GramFactor::new(statistics, params.centering(), alpha, ctx)?;
        Ok(factor.filter(|factor| is_accurate(factor, params, data.is_some())))
    };
    if params.positive {
        let pivoting = |alpha| Ok(factorize(alpha)?.map(|_| PrimalPivoting { alpha }));
        return problem.solve_each_target(pivoting, ctx);
    }
    problem.solve_each_target(factorize, ctx)
}

/// Solves any problem whose statistics hold an R factor.
fn solve_from_r_factor(problem: &Problem, ctx: Context) -> Result<Model> {
    let params = problem.params;
    let is_wide = (1..problem.n_features()).contains(&problem.n_r_rows());
    if is_wide && params.solver != Solver::Qr && params.rank_tol == 0.0 {
        let model = if params.positive {
            problem.solve_each_target(
                |alpha| Ok((alpha > 0.0).then_some(DualPivoting { alpha })),
                ctx,
            )?
        } else {
            let rows = problem.r_factor()?;
            let factorize = |alpha| DualEquation::new(&rows, problem.n_features(), alpha, ctx);
            problem.solve_each_target(factorize, ctx)?
        };
        if let Some(model) = model {
            return Ok(model);
        }
    }

    let model = if params.positive {
        problem.solve_each_target(|alpha| Ok(Some(Nonnegative { alpha })), ctx)?
    } else {
        let svd = Truncations::new(problem, ctx)?;
        problem.solve_each_target(|alpha| svd.with_ridge(alpha, ctx).map(Some), ctx)?
    };
    Ok(model.expect("these two methods never reject their answer"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::simd::vector::{dot_product, l2_norm};
    use crate::testing::{Hazard, assert_close, layouts, table, weights};

    /// Asserts the KKT conditions: the gradient is zero, except that it may be positive where a
    /// coefficient is held at its bound.
    fn assert_optimal(model: &Model, x: &Matrix<f64>, y: &[f64], weights: &[f64], params: &Params) {
        let predictions = model.predict(x.view().into(), Context::default()).unwrap();
        let residuals: Vec<f64> =
            (0..y.len()).map(|i| weights[i] * (predictions.row(i)[0] - y[i])).collect();
        let tolerance = 1e-7 * l2_norm(y);
        if params.fit_intercept {
            assert!(residuals.iter().sum::<f64>().abs() <= tolerance, "{params:?}");
        }
        for (j, &beta) in model.coefficients.row(0).iter().enumerate() {
            let column = x.view().column(j);
            let gradient = dot_product(&column, &residuals) + params.alphas[0] * beta;
            let violation = if params.positive && beta == 0.0 { -gradient } else { gradient.abs() };
            assert!(violation <= tolerance * l2_norm(&column), "feature {j}, {params:?}");
            assert!(beta >= 0.0 || !params.positive);
        }
    }

    #[test]
    fn every_direct_method_reaches_the_optimum() {
        let ctx = Context::default();
        let default = Params::default;
        let settings = [
            default(),
            Params { solver: Solver::Qr, fit_intercept: false, ..default() },
            Params { alphas: vec![0.5], ..default() },
            Params { alphas: vec![0.5], solver: Solver::Qr, ..default() },
            Params { positive: true, ..default() },
        ];
        for (n_rows, n_features) in [(17, 4), (6, 9)] {
            let y = table(Hazard::None, n_rows, 1, 1);
            let weights = weights(n_rows, 2);
            for hazard in [Hazard::None, Hazard::Ties, Hazard::Duplicates, Hazard::MixedUnits] {
                let values = table(hazard, n_rows, n_features, 0);
                for (params, x) in settings.iter().zip(layouts(&values).iter().cycle()) {
                    let model = fit(x.view(), y.view(), Some(&weights), params, ctx).unwrap();
                    assert_optimal(&model, &values, y.values(), &weights, params);
                }
            }
        }
    }

    #[test]
    fn every_method_finds_the_minimum_norm_solution() {
        // The columns are t, 2 t and 2 t, and y is 9 t + 1.
        let ctx = Context::default();
        let x = Matrix::from_fn(12, 3, |i, j| (i * [1, 2, 2][j]) as f64);
        let y = Matrix::from_fn(12, 1, |i, _| (9 * i + 1) as f64);
        let data = WeightedRows::new(x.view().into(), Some(y.view()), None, ctx).unwrap();
        let params = Params::default();
        let models = [
            fit_by_gram_matrix(data, &params, f64::INFINITY, ctx).unwrap().unwrap(),
            fit_by_r_factor(data, &params, ctx).unwrap(),
            fit_statistics(data.r_factor_statistics(ctx).unwrap(), &params, ctx).unwrap(),
            solve_iteratively(data, &params, Preconditioning::MinimumNorm, ctx).unwrap(),
        ];
        for model in models {
            assert_close(model.coefficients.values(), &[1.0, 2.0, 2.0], 1e-10);
            assert_close(&model.intercepts, &[1.0], 1e-8);
        }
    }

    #[test]
    fn interpolation_and_gradient_descent_agree_with_the_direct_methods() {
        let ctx = Context::default();
        let params = Params::default();
        for (n_rows, n_features) in [(5, 12), (25, 2)] {
            let [.., x] = layouts(&table(Hazard::Ties, n_rows, n_features, 0));
            let y = table(Hazard::None, n_rows, 2, 1);
            let data = WeightedRows::new(x.view(), Some(y.view()), None, ctx).unwrap();
            let found = if n_rows < n_features {
                interpolate(data, &params, ctx).unwrap().unwrap()
            } else {
                iterative::gradient_descent(data, &params, None, ctx).unwrap()
            };

            let expected = fit_by_r_factor(data, &params, ctx).unwrap();
            assert_close(found.coefficients.values(), expected.coefficients.values(), 1e-6);
            assert_close(&found.intercepts, &expected.intercepts, 1e-6);
        }
    }

    #[test]
    fn a_tolerance_of_nan_is_refused() {
        let x = table(Hazard::None, 5, 1, 0);
        let params = Params { rank_tol: f64::NAN, ..Params::default() };
        assert!(fit(x.view().into(), x.view(), None, &params, Context::default()).is_err());
    }
}
