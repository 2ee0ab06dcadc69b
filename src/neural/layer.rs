//! A dense layer: as users see it, and packed for training.
//!
//! A *packed* layer is a [`PaddedMatrix`] that holds the weights, with the biases as one more row.

use super::activation::Activation;
use super::input_range::InputRange;
use super::padded::{PaddedMatrix, add_scaled};
use crate::error::{require, require_size};
use crate::simd::product::Strided;
use crate::{Float, Matrix, MatrixView, Result, memory};

/// A dense layer. For a row x, its units' weighted sums are x `weights` + `biases`.
#[derive(Debug, Clone, PartialEq)]
pub struct Layer<T> {
    /// A row for each input, and a column for each unit.
    pub weights: Matrix<T>,
    /// The bias of each unit.
    pub biases: Vec<T>,
}

/// A borrowed [`Layer`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct LayerView<'a, T> {
    pub weights: MatrixView<'a, T>,
    pub biases: &'a [T],
}

impl<T: Float> Layer<T> {
    pub(super) fn view(&self) -> LayerView<'_, T> {
        LayerView { weights: self.weights.view(), biases: &self.biases }
    }

    pub(super) fn unpack(packed: &PaddedMatrix<T>) -> Self {
        Self {
            weights: packed.to_matrix(packed.n_inputs()),
            biases: memory::or_unwind(memory::copy(packed.biases())),
        }
    }

    /// As [`Self::unpack`], with no copy of the weights.
    pub(super) fn from_packed(packed: PaddedMatrix<T>) -> Self {
        let biases = memory::or_unwind(memory::copy(packed.biases()));
        let n_inputs = packed.n_inputs();
        Self { weights: packed.into_matrix(n_inputs), biases }
    }

    /// Converts a layer that takes raw inputs to one that takes them with `range` mapped to [0, 1].
    pub(super) fn adapt_to_scaled_inputs(&mut self, range: InputRange) {
        self.absorb_affine_map(range.width, range.low);
    }

    /// The inverse of [`Self::adapt_to_scaled_inputs`].
    pub(super) fn adapt_to_raw_inputs(&mut self, range: InputRange) {
        self.absorb_affine_map(range.width.recip(), -range.low / range.width);
    }

    /// Changes the layer so that it gives for x what it gave for `factor` × x + `shift`.
    fn absorb_affine_map(&mut self, factor: f64, shift: f64) {
        if factor == 1.0 && shift == 0.0 {
            return;
        }
        for row in self.weights.chunks_mut(1) {
            add_scaled(&mut self.biases, T::of(shift), row);
            for weight in row {
                *weight = T::of(weight.f64() * factor);
            }
        }
    }
}

impl<T: Float> LayerView<'_, T> {
    pub(super) fn pack(self) -> Result<PaddedMatrix<T>> {
        let mut packed = PaddedMatrix::zeros(self.weights.n_rows() + 1, self.biases.len())?;
        for (out, row) in packed.rows_mut().zip(self.weights.rows().chain([self.biases])) {
            out.copy_from_slice(row);
        }
        Ok(packed)
    }
}

pub(super) fn pack_all<T: Float>(layers: &[Layer<T>]) -> Result<Vec<PaddedMatrix<T>>> {
    layers.iter().map(|layer| layer.view().pack()).collect()
}

pub(super) fn unpack_all<T: Float>(packed: &[PaddedMatrix<T>]) -> Vec<Layer<T>> {
    packed.iter().map(Layer::unpack).collect()
}

/// Checks that each layer takes as many inputs as the one before has units, and that the first
/// takes `n_features`. Returns the number of units of the last.
pub(super) fn check_shapes<'a, T: Float>(
    n_features: usize,
    layers: impl IntoIterator<Item = LayerView<'a, T>>,
) -> Result<usize> {
    let mut n_inputs = n_features;
    for LayerView { weights, biases } in layers {
        require_size("the number of inputs to a layer", n_inputs, weights.n_rows())?;
        require_size("the number of a layer's intercepts", biases.len(), weights.n_cols())?;
        require(n_inputs > 0 && !biases.is_empty(), "the size of a layer", "at least 1", 0)?;
        n_inputs = biases.len();
    }
    Ok(n_inputs)
}

/// The methods of a packed layer.
impl<T: Float> PaddedMatrix<T> {
    pub(super) fn n_inputs(&self) -> usize {
        self.n_rows - 1
    }

    pub(super) fn weights(&self) -> Strided<'_, T> {
        self.top_rows(self.n_inputs())
    }

    pub(super) fn biases(&self) -> &[T] {
        self.row(self.n_inputs())
    }

    /// Sets `outputs` to the layer's outputs for the rows of `inputs`.
    pub(super) fn propagate(&self, inputs: &Self, activation: Activation, outputs: &mut Self) {
        outputs.repeat_row(inputs.n_rows, self.biases());
        outputs.add_product(inputs.view(), self.weights());
        activation.apply(outputs.values_mut());
    }
}
