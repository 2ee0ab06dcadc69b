//! Borrowing NumPy arrays, and handing results over to NumPy uncopied.

use numpy::ndarray::Dimension;
use numpy::prelude::*;
use numpy::{
    Element, PyArray1, PyArray2, PyReadonlyArray, PyReadonlyArray1, PyReadonlyArray2,
    PyReadwriteArray2,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{IntoPyObjectExt, intern};

use super::error::unknown_option;
use crate::data::UnsortedData;
use crate::{
    BooleanMetric, Csr, CsrView, Data, Matrix, MatrixView, Metric, OwnedData, WeightedMetric,
    memory,
};

/// A borrowed one-dimensional array.
pub(super) type NumpyVector<'py, T> = PyReadonlyArray1<'py, T>;

/// A borrowed two-dimensional array.
pub(super) type NumpyMatrix<'py, T> = PyReadonlyArray2<'py, T>;

/// The values of an array, which must be in C order. `as_slice` alone would accept Fortran order
/// too, and the values would be read transposed.
pub(super) fn values<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<T, D>,
) -> PyResult<&'a [T]> {
    let slice = array.as_slice().ok().filter(|_| array.is_c_contiguous());
    slice.ok_or_else(|| PyValueError::new_err("expected an aligned, C-contiguous array"))
}

/// An array in C order, to be written as records of several values each.
pub(super) fn records_mut<'a, R: bytemuck::Pod>(
    array: &'a mut PyReadwriteArray2<f64>,
) -> PyResult<&'a mut [R]> {
    let is_by_row = array.is_c_contiguous();
    let values = array.as_slice_mut().ok().filter(|_| is_by_row);
    let records = values.and_then(|values| bytemuck::try_cast_slice_mut(values).ok());
    records.ok_or_else(|| PyValueError::new_err("expected whole records, aligned and in C order"))
}

/// The [`values`] of an array that may be `None`.
pub(super) fn optional_values<'a, T: Element>(
    array: &'a Option<NumpyVector<T>>,
) -> PyResult<Option<&'a [T]>> {
    array.as_ref().map(values).transpose()
}

/// A view of a two-dimensional array, which must be in C order.
pub(super) fn matrix<'a, T: Element>(array: &'a NumpyMatrix<T>) -> PyResult<MatrixView<'a, T>> {
    Ok(MatrixView::new(values(array)?, array.shape()[0], array.shape()[1])?)
}

/// A copy of a two-dimensional array, which must be in C order.
pub(super) fn owned_matrix<T: Element + Copy>(array: &NumpyMatrix<T>) -> PyResult<Matrix<T>> {
    Ok(Matrix::new(memory::copy(values(array)?)?, array.shape()[0], array.shape()[1])?)
}

/// A borrowed CSR matrix.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct CsrArrays<'py, T: Element> {
    data: NumpyVector<'py, T>,
    indices: NumpyVector<'py, u32>,
    indptr: NumpyVector<'py, usize>,
    n_cols: usize,
}

/// [`CsrArrays`] on their way to Python.
#[derive(IntoPyObject)]
struct OwnedCsrArrays<T: Element> {
    data: Array<T>,
    indices: Array<u32>,
    indptr: Array<usize>,
    n_cols: usize,
}

impl<T: Element + Copy + Default> From<Csr<T>> for OwnedCsrArrays<T> {
    fn from(matrix: Csr<T>) -> Self {
        let n_cols = matrix.view().n_cols();
        let (indptr, indices, data) = matrix.into_parts();
        Self { data: Array(data), indices: Array(indices), indptr: Array(indptr), n_cols }
    }
}

/// An `X` as Python passes it: a two-dimensional array or a CSR matrix, of `float32`
/// or `float64`.
pub(super) enum NumpyData<'py> {
    DenseF32(NumpyMatrix<'py, f32>),
    DenseF64(NumpyMatrix<'py, f64>),
    SparseF32(CsrArrays<'py, f32>),
    SparseF64(CsrArrays<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for NumpyData<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyDict>() {
            if object.get_item(intern!(object.py(), "data"))?.is_instance_of::<PyArray1<f32>>() {
                object.extract().map(Self::SparseF32)
            } else {
                object.extract().map(Self::SparseF64)
            }
        } else if let Ok(array) = object.cast::<PyArray2<f64>>() {
            Ok(Self::DenseF64(array.try_readonly()?))
        } else if let Ok(array) = object.cast::<PyArray2<f32>>() {
            Ok(Self::DenseF32(array.try_readonly()?))
        } else {
            Err(PyTypeError::new_err("expected a two-dimensional array of float32 or float64"))
        }
    }
}

impl NumpyData<'_> {
    /// The rows, borrowed. Fails unless the columns of each sparse row strictly ascend.
    pub fn data(&self) -> PyResult<Data<'_>> {
        Ok(match self {
            Self::DenseF32(array) => matrix(array)?.into(),
            Self::DenseF64(array) => matrix(array)?.into(),
            Self::SparseF32(parts) => borrow_csr(parts, CsrView::new)?.into(),
            Self::SparseF64(parts) => borrow_csr(parts, CsrView::new)?.into(),
        })
    }

    /// The rows, borrowed, where the columns of a sparse row may be in any order.
    pub fn unsorted_data(&self) -> PyResult<UnsortedData<'_>> {
        match self {
            Self::DenseF32(_) | Self::DenseF64(_) => self.data().map(UnsortedData::from),
            Self::SparseF32(parts) => borrow_csr(parts, UnsortedData::from_csr),
            Self::SparseF64(parts) => borrow_csr(parts, UnsortedData::from_csr),
        }
    }
}

/// Passes the arrays of a CSR matrix to a constructor with the arguments of [`CsrView::new`].
fn borrow_csr<'a, T: Element, View>(
    CsrArrays { data, indices, indptr, n_cols }: &'a CsrArrays<T>,
    new: impl FnOnce(&'a [usize], &'a [u32], &'a [T], usize) -> crate::Result<View>,
) -> PyResult<View> {
    Ok(new(values(indptr)?, values(indices)?, values(data)?, *n_cols)?)
}

/// A metric as Python names it. Only Minkowski's uses `p` and `weights`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct MetricSpec<'py> {
    name: String,
    p: f64,
    weights: Option<NumpyVector<'py, f64>>,
}

/// A [`MetricSpec`] that has no weights.
impl FromPyObject<'_, '_> for Metric {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        match object.extract()? {
            OwnedMetric { metric, weights: None } => Ok(metric),
            _ => Err(PyValueError::new_err("expected a metric without weights")),
        }
    }
}

fn named_metric(name: &str, p: f64) -> crate::Result<Metric> {
    Ok(match name {
        "euclidean" => Metric::Euclidean,
        "sqeuclidean" => Metric::SquaredEuclidean,
        "manhattan" => Metric::Manhattan,
        "chebyshev" => Metric::Chebyshev,
        "minkowski" => Metric::minkowski(p),
        "cosine" => Metric::Cosine,
        "hamming" => Metric::Hamming,
        "haversine" => Metric::Haversine,
        "canberra" => Metric::Canberra,
        "braycurtis" => Metric::BrayCurtis,
        "sorensen" => Metric::Sorensen,
        "nan_euclidean" => Metric::NanEuclidean,
        "jaccard" => Metric::Boolean(BooleanMetric::Jaccard),
        "dice" => Metric::Boolean(BooleanMetric::Dice),
        "rogerstanimoto" => Metric::Boolean(BooleanMetric::RogersTanimoto),
        "russellrao" => Metric::Boolean(BooleanMetric::RussellRao),
        "sokalsneath" => Metric::Boolean(BooleanMetric::SokalSneath),
        "yule" => Metric::Boolean(BooleanMetric::Yule),
        _ => Err(unknown_option("metric", name))?,
    })
}

/// An owned [`WeightedMetric`], which Python passes as a [`MetricSpec`].
pub(super) struct OwnedMetric {
    metric: Metric,
    weights: Option<Vec<f64>>,
}

impl FromPyObject<'_, '_> for OwnedMetric {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let MetricSpec { name, p, weights } = object.extract()?;
        let weights = optional_values(&weights)?.map(memory::copy).transpose()?;
        // Only the Minkowski metric takes weights.
        let metric = if weights.is_some() { Metric::Minkowski(p) } else { named_metric(&name, p)? };
        Ok(Self { metric, weights })
    }
}

impl OwnedMetric {
    pub fn view(&self) -> WeightedMetric<'_> {
        WeightedMetric { metric: self.metric, weights: self.weights.as_deref() }
    }
}

/// A `Vec` that moves into a one-dimensional NumPy array, or is copied out of one.
pub(super) struct Array<T>(pub Vec<T>);

impl<T: Element + Copy> FromPyObject<'_, '_> for Array<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        // NumPy copies first, since an unpickled array may start at any byte.
        let aligned: NumpyVector<T> = object.call_method0("copy")?.extract()?;
        Ok(Self(memory::copy(values(&aligned)?)?))
    }
}

impl<'py, T: Element> IntoPyObject<'py> for Array<T> {
    type Target = PyArray1<T>;
    type Output = Bound<'py, PyArray1<T>>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(self.0.into_pyarray(py))
    }
}

/// Row indices or labels as the `int32` that scikit-learn returns. All are below 2³¹.
pub(super) fn into_int32(indices: Vec<u32>) -> Array<i32> {
    Array(bytemuck::cast_vec(indices))
}

impl<'py, T: Element> IntoPyObject<'py> for Matrix<T> {
    type Target = PyArray2<T>;
    type Output = Bound<'py, PyArray2<T>>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let shape = [self.n_rows(), self.n_cols()];
        self.into_values().into_pyarray(py).reshape(shape)
    }
}

/// Owned rows go to Python in the form that [`NumpyData`] reads.
impl<'py> IntoPyObject<'py> for OwnedData {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::DenseF32(matrix) => matrix.into_bound_py_any(py),
            Self::DenseF64(matrix) => matrix.into_bound_py_any(py),
            Self::SparseF32(matrix) => OwnedCsrArrays::from(matrix).into_bound_py_any(py),
            Self::SparseF64(matrix) => OwnedCsrArrays::from(matrix).into_bound_py_any(py),
        }
    }
}
