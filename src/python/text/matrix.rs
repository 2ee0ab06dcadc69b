//! From counts to the matrix that Python gets, with or without TF-IDF weights.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::python::convert::{Array, NumpyData, NumpyVector, optional_values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::text::tfidf::{self, Norm, Weighting};
use crate::text::{self, TermMatrix};

/// A matrix with fewer entries is written in microseconds, without releasing the GIL.
const BRIEF_ENTRIES: usize = 2048;

/// A [`TermMatrix`] on its way to Python, in the form of any other sparse result.
#[derive(IntoPyObject)]
pub(super) struct TermArrays {
    data: Py<PyAny>,
    indices: Array<u32>,
    indptr: Array<usize>,
    n_cols: usize,
}

fn to_python<T: Element>(py: Python, matrix: TermMatrix<T>) -> PyResult<TermArrays> {
    let TermMatrix { starts, columns, values, n_cols } = matrix;
    let data = Array(values).into_py_any(py)?;
    Ok(TermArrays { data, indices: Array(columns), indptr: Array(starts), n_cols })
}

/// A [`Weighting`] whose array is NumPy's, in the type of the weights.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct WeightingParams<'py, T: Element> {
    sublinear: bool,
    idf: Option<NumpyVector<'py, T>>,
    norm: Option<String>,
}

impl<T: Element> WeightingParams<'_, T> {
    fn view(&self) -> PyResult<Weighting<'_, T>> {
        let norm = match self.norm.as_deref() {
            None => None,
            Some("l1") => Some(Norm::L1),
            Some("l2") => Some(Norm::L2),
            Some(name) => Err(unknown_option("norm", name))?,
        };
        Ok(Weighting { sublinear: self.sublinear, idf: optional_values(&self.idf)?, norm })
    }
}

/// Counts of terms in documents. Making a matrix of them leaves none.
#[pyclass(module = "mlrs._core.text")]
pub(super) struct Counts(text::Counts);

impl From<text::Counts> for Counts {
    fn from(counts: text::Counts) -> Self {
        Self(counts)
    }
}

impl Counts {
    /// Moves the counts out, and says whether they are few.
    fn take(&mut self) -> (text::Counts, bool) {
        let is_brief = self.0.n_entries() < BRIEF_ENTRIES;
        (std::mem::replace(&mut self.0, text::Counts::new(0)), is_brief)
    }
}

#[pymethods]
impl Counts {
    /// The inverse document frequency of each term.
    fn idf(&self, py: Python, smooth: bool, runner: Runner) -> PyResult<Array<f64>> {
        let counts = &self.0;
        runner.run(py, |ctx| {
            let frequencies = counts.document_frequencies(ctx)?;
            tfidf::inverse_frequencies(&frequencies, counts.n_rows(), smooth).map(Array)
        })
    }

    /// The matrix of counts, in `int64`.
    fn take_matrix(&mut self, py: Python, binary: bool, runner: Runner) -> PyResult<TermArrays> {
        let (counts, is_brief) = self.take();
        to_python(py, runner.run_unless_brief(py, is_brief, |ctx| counts.into_matrix(binary, ctx))?)
    }

    /// The matrix of weights, in `float32` or `float64`.
    fn take_weights(
        &mut self,
        py: Python,
        binary: bool,
        weighting: &Bound<PyAny>,
        is_f32: bool,
        runner: Runner,
    ) -> PyResult<TermArrays> {
        let (counts, is_brief) = self.take();
        if is_f32 {
            let weighting: WeightingParams<f32> = weighting.extract()?;
            let weighting = weighting.view()?;
            let job = |ctx: crate::Context| counts.into_weights::<f32>(binary, &weighting, ctx);
            to_python(py, runner.run_unless_brief(py, is_brief, job)?)
        } else {
            let weighting: WeightingParams<f64> = weighting.extract()?;
            let weighting = weighting.view()?;
            let job = |ctx: crate::Context| counts.into_weights::<f64>(binary, &weighting, ctx);
            to_python(py, runner.run_unless_brief(py, is_brief, job)?)
        }
    }
}

/// The inverse document frequency of each column of a matrix of counts.
#[pyfunction]
pub(super) fn fit_idf(
    py: Python,
    x: NumpyData,
    smooth: bool,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let x = x.data()?;
    runner.run(py, |ctx| tfidf::fit(x, smooth, ctx)).map(Array)
}

/// The weights of a matrix of counts, in its type.
#[pyfunction]
pub(super) fn weigh(
    py: Python,
    x: NumpyData,
    weighting: &Bound<PyAny>,
    runner: Runner,
) -> PyResult<TermArrays> {
    let x = x.data()?;
    if x.is_f32() {
        let weighting: WeightingParams<f32> = weighting.extract()?;
        let weighting = weighting.view()?;
        to_python(py, runner.run(py, |ctx| tfidf::transform::<f32>(x, &weighting, ctx))?)
    } else {
        let weighting: WeightingParams<f64> = weighting.extract()?;
        let weighting = weighting.view()?;
        to_python(py, runner.run(py, |ctx| tfidf::transform::<f64>(x, &weighting, ctx))?)
    }
}
