//! Bindings for naive Bayes: the statistics, the parameters and the joint log probabilities of each
//! kind, as separate steps so that Python can merge batches and mix kinds.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values};
use super::runner::Runner;
use crate::bayes::categories::Categories;
use crate::bayes::counts::{self, Event};
use crate::bayes::gaussian::{self, FeatureMoments};
use crate::bayes::labels::Labels;
use crate::bayes::{aode, bernoulli, categorical, complement, prediction, smoothing};
use crate::data::{UnsortedData, Weights};
use crate::{Context, Matrix, MatrixView, memory};

/// Fewer posteriors than this take microseconds, and are computed without releasing the GIL.
const MIN_POSTERIORS_TO_DETACH: usize = 1000;

/// Python holds a [`FeatureMoments`] as this many adjacent values of a row.
const VALUES_PER_MOMENTS: usize = size_of::<FeatureMoments>() / size_of::<f64>();

/// Training rows, which Python passes as `(x, labels, n_classes, weights)`.
pub(super) struct Batch<'py> {
    x: NumpyData<'py>,
    labels: NumpyVector<'py, u32>,
    n_classes: usize,
    weights: Option<NumpyVector<'py, f64>>,
}

impl<'py> FromPyObject<'_, 'py> for Batch<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (x, labels, n_classes, weights) = object.extract()?;
        Ok(Self { x, labels, n_classes, weights })
    }
}

/// A model's sufficient statistics, and the total weight of each class.
type Statistics = (Matrix<f64>, Array<f64>);

impl Batch<'_> {
    /// Checks the labels and weights against `x`, this batch's rows, and then calls `statistics`.
    fn summarize(
        &self,
        py: Python,
        x: UnsortedData,
        runner: Runner,
        statistics: impl FnOnce(&Labels, Context) -> crate::Result<Matrix<f64>> + Send,
    ) -> PyResult<Statistics> {
        let classes = values(&self.labels)?;
        let n_classes = self.n_classes;
        let weights = optional_values(&self.weights)?;
        runner.run(py, |ctx| {
            x.check_size()?;
            let labels = Labels::for_batch(x.n_rows(), classes, n_classes, weights)?;
            Ok((statistics(&labels, ctx)?, Array(labels.class_totals)))
        })
    }
}

/// Python passes an event model as `"count"`, a threshold, or `None` for binary values.
impl FromPyObject<'_, '_> for Event {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if object.eq("count")? {
            return Ok(Self::Count);
        }
        Ok(object.extract::<Option<f64>>()?.map_or(Self::Binary, Self::Above))
    }
}

/// Python passes categories as `(all values, the number of each feature)`.
impl FromPyObject<'_, '_> for Categories {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (all, counts): (NumpyVector<f64>, Vec<usize>) = object.extract()?;
        Ok(Self::new(memory::copy(values(&all)?)?, &counts)?)
    }
}

#[pyfunction]
pub(super) fn bayes_log_shares(
    counts: NumpyMatrix<f64>,
    alphas: NumpyVector<f64>,
) -> PyResult<Matrix<f64>> {
    memory::catch(|| Ok(smoothing::log_probabilities(matrix(&counts)?, values(&alphas)?)?))
}

#[pyfunction]
pub(super) fn bayes_posteriors(
    py: Python,
    joint: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
    logarithms: bool,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let joint = matrix(&joint)?;
    let is_brief = joint.values().len() < MIN_POSTERIORS_TO_DETACH;
    runner.run_unless_brief(py, is_brief, |ctx| {
        prediction::posteriors(joint, &log_priors, logarithms, ctx)
    })
}

#[pyfunction]
pub(super) fn bayes_winners(joint: NumpyMatrix<f64>, log_priors: Vec<f64>) -> PyResult<Array<u32>> {
    Ok(Array(prediction::predicted_classes(matrix(&joint)?, &log_priors)?))
}

fn borrow_moments<'a>(array: &'a NumpyMatrix<f64>) -> PyResult<MatrixView<'a, FeatureMoments>> {
    let flat = matrix(array)?;
    let Ok(moments) = bytemuck::try_cast_slice(flat.values()) else {
        return Err(PyValueError::new_err("expected three values for each feature"));
    };
    Ok(MatrixView::new(moments, flat.n_rows(), flat.n_cols() / VALUES_PER_MOMENTS)?)
}

fn flatten_moments(moments: Matrix<FeatureMoments>) -> crate::Result<Matrix<f64>> {
    let n_rows = moments.n_rows();
    let n_cols = VALUES_PER_MOMENTS * moments.n_cols();
    Matrix::new(bytemuck::cast_vec(moments.into_values()), n_rows, n_cols)
}

#[pyfunction]
pub(super) fn gaussian_statistics(
    py: Python,
    batch: Batch,
    runner: Runner,
) -> PyResult<Statistics> {
    let x = batch.x.data()?;
    batch.summarize(py, x.into(), runner, |labels, ctx| {
        flatten_moments(gaussian::statistics(x, labels, ctx)?)
    })
}

#[pyfunction]
pub(super) fn gaussian_merge(
    first: NumpyMatrix<f64>,
    second: NumpyMatrix<f64>,
) -> PyResult<Matrix<f64>> {
    let first = borrow_moments(&first)?;
    let mut total = Matrix::new(memory::copy(first.values())?, first.n_rows(), first.n_cols())?;
    gaussian::merge(total.values_mut(), borrow_moments(&second)?.values())?;
    Ok(flatten_moments(total)?)
}

/// Returns `(means, variances, epsilon)`.
#[pyfunction]
pub(super) fn gaussian_fit(
    statistics: NumpyMatrix<f64>,
    smoothing: f64,
) -> PyResult<(Matrix<f64>, Matrix<f64>, f64)> {
    memory::catch(|| {
        let normals = gaussian::normals(borrow_moments(&statistics)?, smoothing);
        Ok((normals.means, normals.variances, normals.epsilon))
    })
}

#[pyfunction]
pub(super) fn gaussian_joint(
    py: Python,
    x: NumpyData,
    means: NumpyMatrix<f64>,
    variances: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let means = matrix(&means)?;
    let variances = matrix(&variances)?;
    runner.run(py, |ctx| gaussian::joint_log_proba(x, means, variances, &log_priors, ctx))
}

/// Sparse counts may have their columns in any order. Other events need them sorted.
#[pyfunction]
pub(super) fn count_statistics(
    py: Python,
    batch: Batch,
    event: Event,
    runner: Runner,
) -> PyResult<Statistics> {
    if event == Event::Count {
        let x = batch.x.unsorted_data()?;
        batch.summarize(py, x, runner, |labels, ctx| counts::statistics(x, labels, ctx))
    } else {
        let x = batch.x.data()?;
        batch.summarize(py, x.into(), runner, |labels, ctx| {
            bernoulli::statistics(x, labels, event, ctx)
        })
    }
}

#[pyfunction]
pub(super) fn complement_weights(
    counts: NumpyMatrix<f64>,
    alphas: NumpyVector<f64>,
    norm: bool,
) -> PyResult<Matrix<f64>> {
    memory::catch(|| Ok(complement::feature_weights(matrix(&counts)?, values(&alphas)?, norm)?))
}

#[pyfunction]
pub(super) fn bernoulli_log_probabilities(
    sums: NumpyMatrix<f64>,
    class_totals: Vec<f64>,
    alphas: NumpyVector<f64>,
) -> PyResult<Matrix<f64>> {
    let sums = matrix(&sums)?;
    let alphas = values(&alphas)?;
    Ok(memory::catch(|| bernoulli::log_probabilities(sums, &class_totals, alphas))?)
}

#[pyfunction]
pub(super) fn count_joint(
    py: Python,
    x: NumpyData,
    event: Event,
    logs: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let log_probs = matrix(&logs)?;
    runner.run(py, |ctx| counts::joint_log_proba(x, event, log_probs, &log_priors, ctx))
}

/// Returns the categories of each feature.
#[pyfunction]
pub(super) fn category_levels(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<Vec<Array<f64>>> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let categories = runner.run(py, |ctx| {
        x.check_size()?;
        Categories::find(x, Weights::allowing_all_zero(weights, x.n_rows())?, ctx)
    })?;
    let of_feature = |j| memory::copy(categories.of_feature(j)).map(Array);
    Ok(memory::try_collect((0..categories.n_features()).map(of_feature))?)
}

/// Counts single categories, or for AODE their `pairs`.
#[pyfunction]
pub(super) fn category_statistics(
    py: Python,
    batch: Batch,
    levels: Categories,
    pairs: bool,
    runner: Runner,
) -> PyResult<Statistics> {
    let x = batch.x.data()?;
    let statistics = if pairs { aode::statistics } else { categorical::statistics };
    batch.summarize(py, x.into(), runner, |labels, ctx| statistics(x, labels, &levels, ctx))
}

#[pyfunction]
pub(super) fn category_joint(
    py: Python,
    x: NumpyData,
    levels: Categories,
    logs: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let log_probs = matrix(&logs)?;
    runner.run(py, |ctx| categorical::joint_log_proba(x, &levels, log_probs, &log_priors, ctx))
}

/// Returns `(log_probs, is_parent)`. `least` is the weight that a parent needs.
#[pyfunction]
pub(super) fn aode_fit(
    py: Python,
    pairs: NumpyMatrix<f64>,
    levels: Categories,
    n_classes: usize,
    alpha: f64,
    least: f64,
    runner: Runner,
) -> PyResult<(Matrix<f64>, Array<bool>)> {
    let pairs = matrix(&pairs)?;
    let conditionals =
        runner.run(py, |ctx| aode::conditionals(pairs, &levels, n_classes, alpha, least, ctx))?;
    Ok((conditionals.log_probs, Array(conditionals.is_parent)))
}

#[pyfunction]
pub(super) fn aode_joint(
    py: Python,
    x: NumpyData,
    levels: Categories,
    logs: NumpyMatrix<f64>,
    parents: NumpyVector<bool>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let log_probs = matrix(&logs)?;
    let is_parent = values(&parents)?;
    runner.run(py, |ctx| aode::joint_log_proba(x, &levels, log_probs, is_parent, &log_priors, ctx))
}

#[pymodule(submodule, name = "bayes")]
pub(super) mod module {
    #[pymodule_export]
    use super::{
        aode_fit, aode_joint, bayes_log_shares, bayes_posteriors, bayes_winners,
        bernoulli_log_probabilities, category_joint, category_levels, category_statistics,
        complement_weights, count_joint, count_statistics, gaussian_fit, gaussian_joint,
        gaussian_merge, gaussian_statistics,
    };
}
