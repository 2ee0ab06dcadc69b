//! Bindings for naive Bayes: the statistics, the parameters and the joint log probabilities of each
//! kind, as separate steps so that Python can merge batches and mix kinds.

use numpy::PyReadwriteArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, records_mut, values,
};
use super::error::unknown_option;
use super::runner::Runner;
use crate::bayes::categories::Categories;
use crate::bayes::counts::{self, Event};
use crate::bayes::gaussian;
use crate::bayes::labels::Labels;
use crate::bayes::{aode, bernoulli, categorical, complement, prediction, smoothing};
use crate::data::ColumnMoments;
use crate::data::{UnsortedData, Weights};
use crate::{Context, Matrix, MatrixView, memory};

/// Fewer posteriors than this take microseconds, and are computed without releasing the GIL.
const MIN_POSTERIORS_TO_DETACH: usize = 1000;

/// Python holds a [`ColumnMoments`] as this many adjacent values of a row.
const VALUES_PER_MOMENTS: usize = size_of::<ColumnMoments>() / size_of::<f64>();

/// Training rows, with the index of each one's class.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct BatchArrays<'py> {
    x: NumpyData<'py>,
    labels: NumpyVector<'py, u32>,
    n_classes: usize,
    weights: Option<NumpyVector<'py, f64>>,
}

/// A model's sufficient statistics, and the total weight of each class.
#[derive(IntoPyObject)]
pub(super) struct BatchStatistics {
    statistics: Matrix<f64>,
    class_totals: Array<f64>,
}

impl BatchArrays<'_> {
    /// Checks the labels and weights against `x`, this batch's rows, and then calls `statistics`.
    fn summarize(
        &self,
        py: Python,
        x: UnsortedData,
        runner: Runner,
        statistics: impl FnOnce(&Labels, Context) -> crate::Result<Matrix<f64>> + Send,
    ) -> PyResult<BatchStatistics> {
        let classes = values(&self.labels)?;
        let n_classes = self.n_classes;
        let weights = optional_values(&self.weights)?;
        runner.run(py, |ctx| {
            x.check_size()?;
            let labels = Labels::for_batch(x.n_rows(), classes, n_classes, weights)?;
            let statistics = statistics(&labels, ctx)?;
            Ok(BatchStatistics { statistics, class_totals: Array(labels.class_totals) })
        })
    }
}

/// What a value of `x` means: a `"count"`, or a `"binary"` event.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct EventModel {
    kind: String,
    /// A binary event occurs above this value. With `None`, the values are already binary.
    threshold: Option<f64>,
}

impl EventModel {
    fn to_core(&self) -> crate::Result<Event> {
        match self.kind.as_str() {
            "count" => Ok(Event::Count),
            "binary" => Ok(self.threshold.map_or(Event::Binary, Event::Above)),
            other => Err(unknown_option("event model", other)),
        }
    }
}

/// The categories of all features in one array, and how many each feature has.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct CategoryArrays<'py> {
    /// `None` if each feature's are the codes 0, 1, 2 and so on.
    values: Option<NumpyVector<'py, f64>>,
    n_categories: Vec<usize>,
}

impl CategoryArrays<'_> {
    fn to_core(&self) -> PyResult<Categories> {
        Ok(match optional_values(&self.values)? {
            Some(values) => Categories::new(memory::copy(values)?, &self.n_categories)?,
            None => Categories::of_codes(&self.n_categories)?,
        })
    }
}

/// The logarithms of each class's smoothed relative frequencies.
#[pyfunction]
pub(super) fn log_probabilities(
    py: Python,
    counts: NumpyMatrix<f64>,
    alphas: NumpyVector<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let counts = matrix(&counts)?;
    let alphas = values(&alphas)?;
    runner.run(py, |ctx| smoothing::log_probabilities(counts, alphas, ctx))
}

#[pyfunction]
#[pyo3(signature = (joint, log_priors, runner, *, logarithms))]
pub(super) fn posteriors(
    py: Python,
    joint: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
    logarithms: bool,
) -> PyResult<Matrix<f64>> {
    let joint = matrix(&joint)?;
    let is_brief = joint.values().len() < MIN_POSTERIORS_TO_DETACH;
    runner.run_unless_brief(py, is_brief, |ctx| {
        prediction::posteriors(joint, &log_priors, logarithms, ctx)
    })
}

#[pyfunction]
pub(super) fn predict_classes(
    joint: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
) -> PyResult<Array<u32>> {
    Ok(Array(prediction::predicted_classes(matrix(&joint)?, &log_priors)?))
}

fn borrow_moments<'a>(array: &'a NumpyMatrix<f64>) -> PyResult<MatrixView<'a, ColumnMoments>> {
    let flat = matrix(array)?;
    let Ok(moments) = bytemuck::try_cast_slice(flat.values()) else {
        return Err(PyValueError::new_err("expected four values for each feature"));
    };
    Ok(MatrixView::new(moments, flat.n_rows(), flat.n_cols() / VALUES_PER_MOMENTS)?)
}

fn flatten_moments(moments: Matrix<ColumnMoments>) -> crate::Result<Matrix<f64>> {
    let n_rows = moments.n_rows();
    let n_cols = VALUES_PER_MOMENTS * moments.n_cols();
    Matrix::new(bytemuck::cast_vec(moments.into_values()), n_rows, n_cols)
}

/// The moments of a batch together with any `earlier` ones, and the class totals of the batch.
#[pyfunction]
#[pyo3(signature = (batch, runner, earlier=None))]
pub(super) fn gaussian_statistics(
    py: Python,
    batch: BatchArrays,
    runner: Runner,
    earlier: Option<NumpyMatrix<f64>>,
) -> PyResult<BatchStatistics> {
    let earlier = earlier.as_ref().map(borrow_moments).transpose()?;
    let x = batch.x.data()?;
    batch.summarize(py, x.into(), runner, |labels, ctx| {
        flatten_moments(gaussian::statistics(x, labels, earlier, ctx)?)
    })
}

/// Merges the statistics of `other` rows into the `total`, in place.
#[pyfunction]
pub(super) fn gaussian_merge(
    py: Python,
    mut total: PyReadwriteArray2<f64>,
    other: NumpyMatrix<f64>,
    runner: Runner,
) -> PyResult<()> {
    let total = records_mut(&mut total)?;
    let other = borrow_moments(&other)?.values();
    runner.run(py, |ctx| gaussian::merge(total, other, ctx))
}

/// The normal distribution of each class and feature.
#[derive(IntoPyObject)]
pub(super) struct Normals {
    means: Matrix<f64>,
    variances: Matrix<f64>,
    epsilon: f64,
}

#[pyfunction]
pub(super) fn gaussian_normals(
    py: Python,
    statistics: NumpyMatrix<f64>,
    smoothing: f64,
    runner: Runner,
) -> PyResult<Normals> {
    let moments = borrow_moments(&statistics)?;
    let normals = runner.run(py, |ctx| gaussian::normals(moments, smoothing, ctx))?;
    Ok(Normals { means: normals.means, variances: normals.variances, epsilon: normals.epsilon })
}

#[pyfunction]
pub(super) fn gaussian_joint_log_proba(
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
    batch: BatchArrays,
    event: EventModel,
    runner: Runner,
) -> PyResult<BatchStatistics> {
    let event = event.to_core()?;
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
#[pyo3(signature = (counts, alphas, runner, *, norm))]
pub(super) fn complement_weights(
    py: Python,
    counts: NumpyMatrix<f64>,
    alphas: NumpyVector<f64>,
    runner: Runner,
    norm: bool,
) -> PyResult<Matrix<f64>> {
    let counts = matrix(&counts)?;
    let alphas = values(&alphas)?;
    runner.run(py, |ctx| complement::feature_weights(counts, alphas, norm, ctx))
}

#[pyfunction]
pub(super) fn bernoulli_log_probabilities(
    py: Python,
    sums: NumpyMatrix<f64>,
    class_totals: Vec<f64>,
    alphas: NumpyVector<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let sums = matrix(&sums)?;
    let alphas = values(&alphas)?;
    runner.run(py, |ctx| bernoulli::log_probabilities(sums, &class_totals, alphas, ctx))
}

#[pyfunction]
pub(super) fn count_predict(
    py: Python,
    x: NumpyData,
    event: EventModel,
    log_probs: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let x = x.data()?;
    let log_probs = matrix(&log_probs)?;
    let event = event.to_core()?;
    runner.run(py, |ctx| counts::predict(x, event, log_probs, &log_priors, ctx).map(Array))
}

#[pyfunction]
pub(super) fn count_joint_log_proba(
    py: Python,
    x: NumpyData,
    event: EventModel,
    log_probs: NumpyMatrix<f64>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let log_probs = matrix(&log_probs)?;
    let event = event.to_core()?;
    runner.run(py, |ctx| counts::joint_log_proba(x, event, log_probs, &log_priors, ctx))
}

/// [`CategoryArrays`] on their way to Python.
#[derive(IntoPyObject)]
pub(super) struct FoundCategories {
    values: Array<f64>,
    n_categories: Vec<usize>,
}

/// Returns the categories of each feature.
#[pyfunction]
pub(super) fn find_categories(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<FoundCategories> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let categories = runner.run(py, |ctx| {
        x.check_size()?;
        Categories::find(x, Weights::allowing_all_zero(weights, x.n_rows())?, ctx)
    })?;
    let (values, n_categories) = categories.into_parts()?;
    Ok(FoundCategories { values: Array(values), n_categories })
}

/// For each feature, the logarithms of each class's smoothed relative frequencies.
#[pyfunction]
pub(super) fn categorical_log_probabilities(
    py: Python,
    counts: NumpyMatrix<f64>,
    categories: CategoryArrays,
    alpha: f64,
    runner: Runner,
) -> PyResult<Vec<Matrix<f64>>> {
    let counts = matrix(&counts)?;
    let categories = categories.to_core()?;
    runner.run(py, |ctx| categorical::log_probabilities(counts, &categories, alpha, ctx))
}

/// Counts each category in each class.
#[pyfunction]
pub(super) fn categorical_statistics(
    py: Python,
    batch: BatchArrays,
    categories: CategoryArrays,
    runner: Runner,
) -> PyResult<BatchStatistics> {
    let x = batch.x.data()?;
    let categories = categories.to_core()?;
    batch.summarize(py, x.into(), runner, |labels, ctx| {
        categorical::statistics(x, labels, &categories, ctx)
    })
}

/// Counts each pair of categories in each class.
#[pyfunction]
pub(super) fn aode_statistics(
    py: Python,
    batch: BatchArrays,
    categories: CategoryArrays,
    runner: Runner,
) -> PyResult<BatchStatistics> {
    let x = batch.x.data()?;
    let categories = categories.to_core()?;
    batch.summarize(py, x.into(), runner, |labels, ctx| {
        aode::statistics(x, labels, &categories, ctx)
    })
}

#[pyfunction]
pub(super) fn categorical_joint_log_proba(
    py: Python,
    x: NumpyData,
    categories: CategoryArrays,
    log_probs: Vec<NumpyMatrix<f64>>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let log_probs = log_probs.iter().map(matrix).collect::<PyResult<Vec<_>>>()?;
    let categories = categories.to_core()?;
    runner.run(py, |ctx| categorical::joint_log_proba(x, &categories, &log_probs, &log_priors, ctx))
}

/// AODE's conditional log probabilities, and which categories are frequent enough to be parents.
#[derive(IntoPyObject)]
pub(super) struct Conditionals {
    log_probs: Matrix<f64>,
    is_parent: Array<bool>,
}

#[pyfunction]
pub(super) fn aode_conditionals(
    py: Python,
    pairs: NumpyMatrix<f64>,
    categories: CategoryArrays,
    n_classes: usize,
    alpha: f64,
    min_parent_count: f64,
    runner: Runner,
) -> PyResult<Conditionals> {
    let pairs = matrix(&pairs)?;
    let categories = categories.to_core()?;
    let conditionals = runner.run(py, |ctx| {
        aode::conditionals(pairs, &categories, n_classes, alpha, min_parent_count, ctx)
    })?;
    Ok(Conditionals { log_probs: conditionals.log_probs, is_parent: Array(conditionals.is_parent) })
}

#[pyfunction]
pub(super) fn aode_joint_log_proba(
    py: Python,
    x: NumpyData,
    categories: CategoryArrays,
    log_probs: NumpyMatrix<f64>,
    is_parent: NumpyVector<bool>,
    log_priors: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let log_probs = matrix(&log_probs)?;
    let is_parent = values(&is_parent)?;
    let categories = categories.to_core()?;
    runner.run(py, |ctx| {
        aode::joint_log_proba(x, &categories, log_probs, is_parent, &log_priors, ctx)
    })
}

#[pymodule(submodule, name = "bayes")]
pub(super) mod module {
    #[pymodule_export]
    use super::{
        aode_conditionals, aode_joint_log_proba, aode_statistics, bernoulli_log_probabilities,
        categorical_joint_log_proba, categorical_log_probabilities, categorical_statistics,
        complement_weights, count_joint_log_proba, count_predict, count_statistics,
        find_categories, gaussian_joint_log_proba, gaussian_merge, gaussian_normals,
        gaussian_statistics, log_probabilities, posteriors, predict_classes,
    };
}
