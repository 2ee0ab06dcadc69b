//! Bindings for linear models.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::convert::{
    Array, Samples, Table, Vector, fields, matrix, optional, owned_matrix, values,
};
use super::error::unknown;
use super::runner::Runner;
use crate::linalg::statistics::SufficientStatistics;
use crate::linear::logistic::{self, Intercept, Outcome};
use crate::linear::{self, inference, least_squares};
use crate::optim::softmax;
use crate::{Context, Matrix, memory};

#[pyfunction]
pub(super) fn linear_scores(
    py: Python,
    x: Samples,
    coef: Table<f64>,
    intercept: Vector<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let coef = matrix(&coef)?;
    let intercept = values(&intercept)?;
    runner.run(py, |ctx| linear::scores(x, coef, intercept, ctx))
}

#[pyfunction]
pub(super) fn linear_winners(
    py: Python,
    x: Samples,
    coef: Table<f64>,
    intercept: Vector<f64>,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let x = x.data()?;
    let coef = matrix(&coef)?;
    let intercept = values(&intercept)?;
    runner.run(py, |ctx| linear::winners(x, coef, intercept, ctx)).map(Array)
}

#[pyfunction]
pub(super) fn linear_probabilities(
    py: Python,
    scores: Table<f64>,
    logarithms: bool,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let scores = matrix(&scores)?;
    runner.run_unless_brief(py, scores.values().len() < 1000, |ctx| {
        softmax::probabilities(scores, logarithms, ctx)
    })
}

/// `(n_rows, weight, n_features, epsilon, origin, offset, matrix, noise)`.
impl<'py> FromPyObject<'_, 'py> for SufficientStatistics {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        type Parts<'py> = (
            usize,
            f64,
            usize,
            f64,
            Vector<'py, f64>,
            Vector<'py, f64>,
            Table<'py, f64>,
            Option<Vector<'py, f64>>,
        );
        let (n_rows, weight, n_features, epsilon, origin, offset, matrix, noise): Parts =
            object.extract()?;
        let origin = memory::copy(values(&origin)?)?;
        let offset = memory::copy(values(&offset)?)?;
        let matrix = owned_matrix(&matrix)?;
        let noise = optional(&noise)?.map(<[f64]>::to_vec);
        let scatter = Self { n_rows, weight, n_features, epsilon, origin, offset, matrix, noise };
        Ok(scatter.check().map(|()| scatter)?)
    }
}

impl<'py> IntoPyObject<'py> for SufficientStatistics {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let Self { n_rows, weight, n_features, epsilon, origin, offset, matrix, noise } = self;
        (
            n_rows,
            weight,
            n_features,
            epsilon,
            Array(origin),
            Array(offset),
            matrix,
            noise.map(Array),
        )
            .into_pyobject(py)
    }
}

#[pyfunction]
pub(super) fn scatter_of(
    py: Python,
    x: Samples,
    y: Option<Table<f64>>,
    weights: Option<Vector<f64>>,
    runner: Runner,
) -> PyResult<SufficientStatistics> {
    let x = x.data()?;
    let y = y.as_ref().map(matrix).transpose()?;
    let weights = optional(&weights)?;
    runner.run(py, |ctx| SufficientStatistics::of(x, y, weights, ctx))
}

#[pyfunction]
pub(super) fn scatter_merge(
    py: Python,
    first: SufficientStatistics,
    second: SufficientStatistics,
) -> PyResult<SufficientStatistics> {
    Ok(py.detach(|| memory::catch(|| first.merged(second, Context::with_threads(1))))?)
}

#[pyfunction]
pub(super) fn scatter_of_collinear(
    py: Python,
    gram: SufficientStatistics,
) -> PyResult<SufficientStatistics> {
    Ok(py.detach(|| memory::catch(|| gram.into_collinear()))?)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SquaresSettings {
    alphas: Vec<f64>,
    fit_intercept: bool,
    positive: bool,
    solver: String,
    learning_rate: Option<f64>,
    rank_tol: f64,
    tol: f64,
    max_iter: usize,
}

impl SquaresSettings {
    fn params(self) -> PyResult<least_squares::Params> {
        use least_squares::Solver;
        let Self {
            alphas,
            fit_intercept,
            positive,
            solver,
            learning_rate,
            rank_tol,
            tol,
            max_iter,
        } = self;
        let solver = match solver.as_str() {
            "auto" => Solver::Auto,
            "normal" => Solver::Normal,
            "qr" => Solver::Qr,
            "gd" => Solver::Descent { learning_rate },
            other => Err(unknown("solver", other))?,
        };
        Ok(least_squares::Params {
            alphas,
            fit_intercept,
            positive,
            solver,
            rank_tol,
            tol,
            max_iter,
        })
    }
}

impl<'py> IntoPyObject<'py> for least_squares::Model {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        fields!(py,
            coef: self.weights,
            intercept: Array(self.intercepts),
            suits_float32: self.suits_f32,
            rank: self.rank,
            singular: self.singular_values.map(Array),
            n_iter: self.n_iter,
            converged: self.converged,
            loss_curve: self.loss_curve,
            scatter: self.scatter,
        )
    }
}

#[pyfunction]
pub(super) fn least_squares_fit(
    py: Python,
    x: Samples,
    y: Table<f64>,
    weights: Option<Vector<f64>>,
    settings: SquaresSettings,
    runner: Runner,
) -> PyResult<least_squares::Model> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional(&weights)?;
    let params = settings.params()?;
    runner.run(py, |ctx| least_squares::fit(x, y, weights, &params, ctx))
}

#[pyfunction]
pub(super) fn least_squares_singular(
    py: Python,
    scatter: SufficientStatistics,
    is_centred: bool,
) -> PyResult<Array<f64>> {
    let serial = Context::with_threads(1);
    let find = || least_squares::singular_values(scatter, is_centred, serial);
    Ok(Array(py.detach(|| memory::catch(find))?))
}

#[pyfunction]
pub(super) fn least_squares_solve(
    py: Python,
    scatter: SufficientStatistics,
    settings: SquaresSettings,
    runner: Runner,
) -> PyResult<least_squares::Model> {
    let params = settings.params()?;
    runner.run(py, |ctx| least_squares::solve(scatter, &params, ctx))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LogisticSettings<'py> {
    l1: f64,
    l2: f64,
    fit_intercept: bool,
    /// Given where the intercept is penalised.
    intercept_scaling: Option<f64>,
    descends: bool,
    learning_rate: Option<f64>,
    tol: f64,
    max_iter: usize,
    start: Option<(Table<'py, f64>, Vec<f64>)>,
}

impl LogisticSettings<'_> {
    pub fn params(self) -> PyResult<logistic::Params> {
        use logistic::Solver;
        let Self { l1, l2, learning_rate, tol, max_iter, .. } = self;
        let intercept = match self.fit_intercept {
            true => self.intercept_scaling.map_or(Intercept::Free, Intercept::Penalised),
            false => Intercept::None,
        };
        let solver = if self.descends { Solver::Descent { learning_rate } } else { Solver::Newton };
        let start = self
            .start
            .map(|(coef, intercept)| PyResult::Ok((owned_matrix(&coef)?, intercept)))
            .transpose()?;
        Ok(logistic::Params { l1, l2, intercept, solver, tol, max_iter, start })
    }
}

impl<'py> IntoPyObject<'py> for logistic::Model {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        fields!(py,
            coef: self.weights,
            intercept: Array(self.intercepts),
            n_iter: self.n_iter,
            converged: self.outcome == Outcome::Converged,
            separable: self.outcome == Outcome::Separable,
            loss_curve: self.loss_curve,
        )
    }
}

#[pyfunction]
pub(super) fn logistic_fit(
    py: Python,
    x: Samples,
    labels: Vector<u32>,
    weights: Option<Vector<f64>>,
    settings: LogisticSettings,
    runner: Runner,
) -> PyResult<logistic::Model> {
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional(&weights)?;
    let params = settings.params()?;
    runner.run(py, |ctx| logistic::fit(x, labels, weights, &params, ctx))
}

/// `(coef, intercept, epsilon)`.
#[derive(FromPyObject)]
pub(super) struct FitParts<'py>(Table<'py, f64>, Option<Vector<'py, f64>>, f64);

impl FitParts<'_> {
    fn fit(&self) -> PyResult<inference::Fit<'_>> {
        Ok(inference::Fit {
            weights: matrix(&self.0)?,
            intercepts: optional(&self.1)?,
            epsilon: self.2,
        })
    }
}

/// A row of estimate, standard error, statistic, p-value and the interval's ends for each term; the
/// log-likelihood; and the degrees of freedom.
type SummaryParts = (Matrix<f64>, f64, usize);

fn summary_parts(summary: inference::Summary) -> SummaryParts {
    let row = |t: &inference::Term| {
        [t.estimate, t.standard_error, t.statistic, t.p_value, t.interval[0], t.interval[1]]
    };
    let table = Matrix::from_fn(summary.terms.len(), 6, |i, j| row(&summary.terms[i])[j]);
    (table, summary.log_likelihood, summary.degrees_of_freedom)
}

#[pyfunction]
pub(super) fn least_squares_summary(
    py: Python,
    fit: FitParts,
    x: Samples,
    y: Table<f64>,
    weights: Option<Vector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryParts> {
    let fit = fit.fit()?;
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional(&weights)?;
    runner.run(py, |ctx| {
        inference::of_least_squares(fit, x, y, weights, confidence, ctx).map(summary_parts)
    })
}

#[pyfunction]
pub(super) fn logistic_summary(
    py: Python,
    fit: FitParts,
    x: Samples,
    labels: Vector<u32>,
    weights: Option<Vector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryParts> {
    let fit = fit.fit()?;
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional(&weights)?;
    runner.run(py, |ctx| {
        inference::of_logistic(fit, x, labels, weights, confidence, ctx).map(summary_parts)
    })
}
