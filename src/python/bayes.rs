//! Bindings for naive Bayes. A Gaussian cell is three adjacent values of a row.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::convert::{Array, Samples, Table, Vector, matrix, optional, values};
use super::runner::Runner;
use crate::bayes::categorical::{self, Levels};
use crate::bayes::counts::{self, Event};
use crate::bayes::gaussian::{self, Cell};
use crate::bayes::{self, Labelled, aode};
use crate::{Context, Matrix, MatrixView, memory};

/// `(x, labels, n_classes, weights)`.
#[derive(FromPyObject)]
pub(super) struct Batch<'py>(Samples<'py>, Vector<'py, u32>, usize, Option<Vector<'py, f64>>);

/// Some statistics, and the total weight of each class.
type Statistics = (Matrix<f64>, Array<f64>);

impl Batch<'_> {
    fn run(
        &self,
        py: Python,
        is_ordered: bool,
        runner: Runner,
        job: impl FnOnce(&Labelled, Context) -> crate::Result<Matrix<f64>> + Send,
    ) -> PyResult<Statistics> {
        let x = self.0.data_if(is_ordered)?;
        let labels = values(&self.1)?;
        let k = self.2;
        let weights = optional(&self.3)?;
        runner.run(py, |ctx| {
            let rows = Labelled::new(x, labels, k, weights)?;
            Ok((job(&rows, ctx)?, Array(rows.class_totals().to_vec())))
        })
    }
}

/// `"count"`, a threshold, or `None`.
impl FromPyObject<'_, '_> for Event {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if object.eq("count")? {
            return Ok(Self::Count);
        }
        Ok(object.extract::<Option<f64>>()?.map_or(Self::Binary, Self::Above))
    }
}

/// `(values, sizes)`.
impl FromPyObject<'_, '_> for Levels {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (all, sizes): (Vector<f64>, Vec<usize>) = object.extract()?;
        Ok(Self::new(memory::copy(values(&all)?)?, &sizes)?)
    }
}

#[pyfunction]
pub(super) fn bayes_log_shares(counts: Table<f64>, alphas: Vector<f64>) -> PyResult<Matrix<f64>> {
    memory::catch(|| Ok(bayes::log_shares(matrix(&counts)?, values(&alphas)?)?))
}

#[pyfunction]
pub(super) fn bayes_posteriors(
    py: Python,
    joint: Table<f64>,
    log_priors: Vec<f64>,
    logarithms: bool,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let joint = matrix(&joint)?;
    runner.run_unless_brief(py, joint.values().len() < 1000, |ctx| {
        bayes::posteriors(joint, &log_priors, logarithms, ctx)
    })
}

#[pyfunction]
pub(super) fn bayes_winners(joint: Table<f64>, log_priors: Vec<f64>) -> PyResult<Array<u32>> {
    memory::catch(|| Ok(Array(bayes::winners(matrix(&joint)?, &log_priors))))
}

fn cells<'a>(table: &'a Table<f64>) -> PyResult<MatrixView<'a, Cell>> {
    let table = matrix(table)?;
    let (cells, []) = table.values().as_chunks() else {
        return Err(PyValueError::new_err("expected three values for each feature"));
    };
    Ok(MatrixView::new(cells, table.n_rows(), table.n_cols() / 3)?)
}

#[pyfunction]
pub(super) fn gaussian_statistics(
    py: Python,
    batch: Batch,
    runner: Runner,
) -> PyResult<Statistics> {
    batch.run(py, true, runner, |rows, ctx| {
        let cells = gaussian::statistics(rows, ctx)?;
        let k = cells.n_rows();
        let d = cells.n_cols();
        Matrix::new(cells.into_values().into_flattened(), k, 3 * d)
    })
}

#[pyfunction]
pub(super) fn gaussian_merge(first: Table<f64>, second: Table<f64>) -> PyResult<Matrix<f64>> {
    let first = cells(&first)?;
    let mut total = memory::copy(first.values())?;
    gaussian::merge(&mut total, cells(&second)?.values())?;
    Ok(Matrix::new(total.into_flattened(), first.n_rows(), 3 * first.n_cols())?)
}

/// Returns `(means, variances, epsilon)`.
#[pyfunction]
pub(super) fn gaussian_fit(
    statistics: Table<f64>,
    smoothing: f64,
) -> PyResult<(Matrix<f64>, Matrix<f64>, f64)> {
    memory::catch(|| {
        let model = gaussian::fit(cells(&statistics)?, smoothing);
        Ok((model.means, model.variances, model.epsilon))
    })
}

#[pyfunction]
pub(super) fn gaussian_joint(
    py: Python,
    x: Samples,
    means: Table<f64>,
    variances: Table<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let means = matrix(&means)?;
    let variances = matrix(&variances)?;
    runner.run(py, |ctx| gaussian::joint(x, means, variances, &log_priors, ctx))
}

#[pyfunction]
pub(super) fn count_statistics(
    py: Python,
    batch: Batch,
    event: Event,
    runner: Runner,
) -> PyResult<Statistics> {
    batch.run(py, event != Event::Count, runner, |rows, ctx| counts::statistics(rows, event, ctx))
}

#[pyfunction]
pub(super) fn complement_weights(
    counts: Table<f64>,
    alphas: Vector<f64>,
    norm: bool,
) -> PyResult<Matrix<f64>> {
    memory::catch(|| Ok(counts::complement_weights(matrix(&counts)?, values(&alphas)?, norm)?))
}

#[pyfunction]
pub(super) fn bernoulli_log_probabilities(
    sums: Table<f64>,
    class_totals: Vec<f64>,
    alphas: Vector<f64>,
) -> PyResult<Matrix<f64>> {
    memory::catch(|| {
        Ok(counts::bernoulli_log_probabilities(matrix(&sums)?, &class_totals, values(&alphas)?)?)
    })
}

#[pyfunction]
pub(super) fn count_joint(
    py: Python,
    x: Samples,
    event: Event,
    logs: Table<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let logs = matrix(&logs)?;
    runner.run(py, |ctx| counts::joint(x, event, logs, &log_priors, ctx))
}

#[pyfunction]
pub(super) fn category_levels(
    py: Python,
    x: Samples,
    weights: Option<Vector<f64>>,
    runner: Runner,
) -> PyResult<Vec<Array<f64>>> {
    let x = x.data()?;
    let weights = optional(&weights)?;
    let levels = runner.run(py, |ctx| Levels::of(x, weights, ctx))?;
    let feature = |j| memory::copy(levels.of_feature(j)).map(Array);
    Ok(memory::try_collect((0..levels.n_features()).map(feature))?)
}

#[pyfunction]
pub(super) fn category_statistics(
    py: Python,
    batch: Batch,
    levels: Levels,
    pairs: bool,
    runner: Runner,
) -> PyResult<Statistics> {
    let count = if pairs { aode::statistics } else { categorical::statistics };
    batch.run(py, true, runner, |rows, ctx| count(rows, &levels, ctx))
}

#[pyfunction]
pub(super) fn category_joint(
    py: Python,
    x: Samples,
    levels: Levels,
    logs: Table<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let logs = matrix(&logs)?;
    runner.run(py, |ctx| categorical::joint(x, &levels, logs, &log_priors, ctx))
}

/// Returns `(logs, parents)`.
#[pyfunction]
pub(super) fn aode_fit(
    py: Python,
    pairs: Table<f64>,
    levels: Levels,
    n_classes: usize,
    alpha: f64,
    least: f64,
    runner: Runner,
) -> PyResult<(Matrix<f64>, Array<bool>)> {
    let pairs = matrix(&pairs)?;
    let (logs, parents) =
        runner.run(py, |ctx| aode::fit(pairs, &levels, n_classes, alpha, least, ctx))?;
    Ok((logs, Array(parents)))
}

#[pyfunction]
pub(super) fn aode_joint(
    py: Python,
    x: Samples,
    levels: Levels,
    logs: Table<f64>,
    parents: Vector<bool>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let logs = matrix(&logs)?;
    let parents = values(&parents)?;
    runner.run(py, |ctx| aode::joint(x, &levels, logs, parents, &log_priors, ctx))
}
