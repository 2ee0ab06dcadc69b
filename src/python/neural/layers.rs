//! What every kind of network shares: layers, the range of the input, and the forward pass.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;

use crate::neural::{self, Activation, InputRange, Layer, LayerView};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, owned_matrix, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Float, Matrix};

/// `f32` or `f64`, with the bounds that the derived conversions ask of a type parameter.
pub(super) trait Number:
    Float + Element + for<'py> FromPyObjectOwned<'py> + for<'py> IntoPyObject<'py>
{
}
impl Number for f32 {}
impl Number for f64 {}

/// An argument or result whose Rust type depends on `is_f32`.
pub(super) type Object<'py> = Bound<'py, PyAny>;

impl FromPyObject<'_, '_> for Activation {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(match object.extract::<String>()?.as_str() {
            "identity" => Self::Identity,
            "logistic" => Self::Logistic,
            "tanh" => Self::Tanh,
            "relu" => Self::Relu,
            "exp" => Self::Exp,
            other => Err(unknown_option("activation", other))?,
        })
    }
}

/// An [`InputRange`]: `low` counts as 0, and `low + width` as 1.
#[derive(Clone, Copy, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct InputScale {
    pub low: f64,
    pub width: f64,
}

impl From<InputScale> for InputRange {
    fn from(InputScale { low, width }: InputScale) -> Self {
        Self { low, width }
    }
}

/// A borrowed layer, whose weights have a row for each input.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LayerArrays<'py, T: Element> {
    weights: NumpyMatrix<'py, T>,
    biases: NumpyVector<'py, T>,
}

impl<T: Number> LayerArrays<'_, T> {
    pub(super) fn view(&self) -> PyResult<LayerView<'_, T>> {
        Ok(LayerView { weights: matrix(&self.weights)?, biases: values(&self.biases)? })
    }
}

/// [`LayerArrays`] that are copied for training, or are on their way to Python.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct OwnedLayerArrays<T: Element + Copy> {
    #[pyo3(from_py_with = copy_matrix)]
    weights: Matrix<T>,
    biases: Array<T>,
}

impl<T: Number> From<OwnedLayerArrays<T>> for Layer<T> {
    fn from(arrays: OwnedLayerArrays<T>) -> Self {
        Self { weights: arrays.weights, biases: arrays.biases.0 }
    }
}

impl<T: Number> From<Layer<T>> for OwnedLayerArrays<T> {
    fn from(layer: Layer<T>) -> Self {
        Self { weights: layer.weights, biases: Array(layer.biases) }
    }
}

/// Copies a two-dimensional array out of Python.
pub(super) fn copy_matrix<T: Element + Copy>(array: &Object) -> PyResult<Matrix<T>> {
    owned_matrix(&array.extract()?)
}

/// Converts a stack of layers from the core's type to the bindings', or back.
pub(super) fn convert_layers<Source, Target: From<Source>>(layers: Vec<Source>) -> Vec<Target> {
    layers.into_iter().map(Target::from).collect()
}

/// A feed-forward network.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Network<'py, T: Element> {
    layers: Vec<LayerArrays<'py, T>>,
    input_scale: InputScale,
    hidden_activation: Activation,
    output_activation: Activation,
}

/// The outputs of a [`Network`] for each row.
#[pyfunction]
#[pyo3(signature = (network, x, runner, *, is_f32))]
pub(super) fn forward<'py>(
    network: Object<'py>,
    x: NumpyData,
    runner: Runner,
    is_f32: bool,
) -> PyResult<Object<'py>> {
    fn run<'py, T: Number>(
        network: Object<'py>,
        x: NumpyData,
        runner: Runner,
    ) -> PyResult<Object<'py>> {
        let py = network.py();
        let x = x.data()?;
        let Network::<T> { layers, input_scale, hidden_activation, output_activation } =
            network.extract()?;
        let views = layers.iter().map(LayerArrays::view).collect::<PyResult<Vec<_>>>()?;
        let outputs = runner.run(py, |ctx| {
            neural::forward(
                x,
                input_scale.into(),
                &views,
                hidden_activation,
                output_activation,
                ctx,
            )
        })?;
        outputs.into_bound_py_any(py)
    }
    in_precision!(is_f32, run(network, x, runner))
}

/// Whether all values are from 0 to 1.
#[pyfunction]
pub(super) fn is_in_unit_range(py: Python, x: NumpyData, runner: Runner) -> PyResult<bool> {
    let x = x.data()?;
    runner.run(py, |ctx| InputRange::unit_holds(x, ctx))
}
