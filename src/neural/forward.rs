//! The forward pass of a fitted network, for prediction and for sampling.
//!
//! Rows go through all the layers in small batches, and the batches are divided among the threads.
//! A row costs one multiply-add for each weight.

use std::ops::Range;

use super::activation::Activation;
use super::input_range::InputRange;
use super::layer::{LayerView, check_shapes};
use super::padded::{PaddedMatrix, add_scaled};
use super::sampling::sample_bernoulli;
use crate::data::RowSelection;
use crate::error::require;
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::product::{Strided, TILE_HEIGHT, round_up_to_lanes};
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result};

/// The rows in a batch: enough to spread the cost of reading the weights, and few enough to stay in
/// cache. Each batch has its own random stream, so this also decides what a seed draws.
const BATCH_SIZE: usize = 96;

/// With fewer rows than this, a tile of the product would be mostly padding.
pub(super) const MIN_ROWS_FOR_TILES: usize = 3;

/// With this many rows for each layer, an aligned copy of the weights saves more than it costs. A
/// heuristic.
const MIN_ROWS_TO_COPY: usize = 4 * BATCH_SIZE;

/// One application of a layer.
#[derive(Clone, Copy)]
pub(super) struct Stage {
    /// The index of the layer. Gibbs sampling applies the same layers many times.
    pub layer: usize,
    pub activation: Activation,
    /// Whether the outputs are then replaced with draws of 0 or 1.
    pub samples: bool,
}

/// The outputs of the last of `layers`, which has the activation `output`. The others have
/// `hidden`.
pub(crate) fn forward<T: Float>(
    x: Data,
    range: InputRange,
    layers: &[LayerView<T>],
    hidden: Activation,
    output: Activation,
    ctx: Context,
) -> Result<Matrix<T>> {
    let stage = |layer: usize| {
        let activation = if layer + 1 < layers.len() { hidden } else { output };
        Stage { layer, activation, samples: false }
    };
    let stages: Vec<Stage> = (0..layers.len()).map(stage).collect();
    run_stages(x, range, layers, &stages, 0, ctx)
}

/// Passes each row of `x` through the `stages`. `seed` is for those that sample.
pub(super) fn run_stages<'a, T: Float>(
    x: Data,
    range: InputRange,
    layers: &[LayerView<'a, T>],
    stages: &[Stage],
    seed: u64,
    ctx: Context,
) -> Result<Matrix<T>> {
    require(!stages.is_empty(), "the number of layers", "at least 1", 0)?;
    let n_outputs = check_shapes(x.n_cols(), stages.iter().map(|stage| layers[stage.layer]))?;
    range.check()?;
    x.check_finite("X", ctx)?;

    let n_rows = x.n_rows();
    let is_sparse = range.keeps_sparse(x);
    let repeats_layers = stages.len() > layers.len();
    let copies_all = n_rows.saturating_mul(stages.len()) >= MIN_ROWS_TO_COPY * layers.len();
    let operand = |(index, layer): (usize, &LayerView<'a, T>)| {
        let takes_only_sparse_rows = is_sparse && index == 0 && !repeats_layers;
        let uses_tiles = n_rows >= MIN_ROWS_FOR_TILES && !takes_only_sparse_rows;
        uses_tiles.then(|| Operand::new(layer.weights, copies_all)).transpose()
    };
    let operands = layers.iter().enumerate().map(operand).collect::<Result<Vec<_>>>()?;
    let reads_sparse_rows = is_sparse && operands[stages[0].layer].is_none();
    let pass = ForwardPass { x, range, layers, operands, stages, reads_sparse_rows, seed };

    let n_weights: usize = stages.iter().map(|s| layers[s.layer].weights.values().len()).sum();
    let mut results = Matrix::for_results(n_rows, n_outputs)?;
    let ctx = ctx.for_work(n_rows.saturating_mul(n_weights) / 4);
    // Unless there are draws, no output depends on how the rows are divided.
    let samples = stages.iter().any(|stage| stage.samples);
    let thread_rows = n_rows.div_ceil(ctx.threads()).next_multiple_of(TILE_HEIGHT);
    let batch_size = if samples { BATCH_SIZE } else { BATCH_SIZE.min(thread_rows) };
    let tasks = chunks(n_rows, batch_size).zip(results.chunks_mut(batch_size));
    ctx.for_each_with(tasks, <[PaddedMatrix<T>; 2]>::default, |buffers, (rows, out)| {
        let outputs = pass.run(rows, buffers, ctx)?;
        for (i, out) in out.chunks_exact_mut(n_outputs).enumerate() {
            out.copy_from_slice(outputs.row(i));
        }

        let is_finite = out.iter().fold(true, |all, value| all & value.is_finite());
        if is_finite { Ok(()) } else { Err(Error::Overflow { what: "An output of the network" }) }
    })?;
    Ok(results)
}

/// What all the batches of one call share.
struct ForwardPass<'a, T> {
    x: Data<'a>,
    range: InputRange,
    layers: &'a [LayerView<'a, T>],
    /// The weights of each layer that is multiplied in tiles.
    operands: Vec<Option<Operand<'a, T>>>,
    stages: &'a [Stage],
    /// Whether the first stage reads `x` directly, one stored value at a time.
    reads_sparse_rows: bool,
    seed: u64,
}

impl<T: Float> ForwardPass<'_, T> {
    /// The outputs for a batch of `rows`, in one of the two buffers.
    fn run<'b>(
        &self,
        rows: Range<usize>,
        [inputs, outputs]: &'b mut [PaddedMatrix<T>; 2],
        ctx: Context,
    ) -> Result<&'b PaddedMatrix<T>> {
        let mut rng = Rng::stream(self.seed, rows.start);
        let selection = RowSelection::Range(rows.clone());
        let borrowed_rows = self.x.as_dense::<T>().filter(|_| self.range == InputRange::UNIT);
        if !self.reads_sparse_rows && borrowed_rows.is_none() {
            outputs.load(self.x, &selection, self.range);
        }

        for (position, stage) in self.stages.iter().enumerate() {
            ctx.check_interrupt()?;
            std::mem::swap(inputs, outputs);
            let LayerView { weights, biases } = self.layers[stage.layer];
            let inputs = match borrowed_rows {
                Some(x) if position == 0 => x.strided().rows(rows.clone()),
                _ => inputs.view(),
            };
            outputs.repeat_row(rows.len(), biases);
            match &self.operands[stage.layer] {
                Some(operand) => operand.add_product(inputs, outputs),
                None if self.reads_sparse_rows && position == 0 => {
                    outputs.add_sparse_product(self.x, &selection, weights.strided());
                }
                None => vectorized!(_simd => add_product_by_rows(inputs, weights, outputs)),
            }

            stage.activation.apply(outputs.values_mut());
            if stage.samples {
                outputs.rows_mut().for_each(|row| sample_bernoulli(row, &mut rng));
            }
        }
        Ok(outputs)
    }
}

/// A layer's weights as the right operand of a tiled product, which reads whole SIMD vectors.
///
/// They can be read in place: the last vector of a row runs on into the next rows, and that spoils
/// only the padding of the result. The last rows have too few values after them, and are copied.
struct Operand<'a, T> {
    in_place: Strided<'a, T>,
    copied: PaddedMatrix<T>,
}

impl<'a, T: Float> Operand<'a, T> {
    fn new(weights: MatrixView<'a, T>, copies_all: bool) -> Result<Self> {
        let n_units = weights.n_cols();
        let overrun = round_up_to_lanes::<T>(n_units) - n_units;
        let n_readable = weights.n_rows().saturating_sub(overrun.div_ceil(n_units));
        let n_in_place = if copies_all { 0 } else { n_readable };

        let mut copied = PaddedMatrix::zeros(weights.n_rows() - n_in_place, n_units)?;
        for (out, row) in copied.rows_mut().zip(weights.rows().skip(n_in_place)) {
            out.copy_from_slice(row);
        }
        Ok(Self { in_place: Strided { n_rows: n_in_place, ..weights.strided() }, copied })
    }

    /// Adds `inputs` times the weights to `outputs`.
    fn add_product(&self, inputs: Strided<T>, outputs: &mut PaddedMatrix<T>) {
        let split = self.in_place.n_rows;
        outputs.add_product(inputs.columns(0..split), self.in_place);
        outputs.add_product(inputs.columns(split..inputs.n_cols), self.copied.view());
    }
}

#[inline(always)]
fn add_product_by_rows<T: Float>(
    inputs: Strided<T>,
    weights: MatrixView<T>,
    outputs: &mut PaddedMatrix<T>,
) {
    for (i, out) in outputs.rows_mut().enumerate() {
        for (&input, row) in inputs.values[i * inputs.row_stride..].iter().zip(weights.rows()) {
            add_scaled(out, input, row);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::neural::Layer;
    use crate::testing::{self, Hazard};

    fn naive_outputs(layer: &Layer<f64>, inputs: &[f64], activation: Activation) -> Vec<f64> {
        let output = |(unit, bias): (usize, &f64)| {
            let terms = inputs.iter().zip(layer.weights.view().rows());
            activation.naive(bias + terms.map(|(input, row)| input * row[unit]).sum::<f64>())
        };
        layer.biases.iter().enumerate().map(output).collect()
    }

    #[test]
    fn every_path_matches_nested_loops() {
        let layers = [(21, 9), (9, 3)].map(|(n_inputs, n_units)| Layer {
            weights: testing::table(Hazard::None, n_inputs, n_units, 1),
            biases: testing::table(Hazard::None, 1, n_units, 2).into_values(),
        });
        let views = [layers[0].view(), layers[1].view()];
        let shifted = InputRange { low: -2.0, width: 4.0 };
        let ctx = Context::with_threads(1);

        for (n_rows, range) in [
            (2, InputRange::UNIT),
            (7, InputRange::UNIT),
            (7, shifted),
            (MIN_ROWS_TO_COPY, shifted),
        ] {
            // The table is sparse enough for its CSR forms to be read as sparse rows.
            let dense = testing::table(Hazard::None, n_rows, 21, 3);
            let thinned = |i, j| if (i + j) % 11 == 0 { dense.row(i)[j] } else { 0.0 };
            let table = Matrix::from_fn(n_rows, 21, thinned);

            let mut expected = Vec::new();
            for row in table.view().rows() {
                let scaled: Vec<f64> = row.iter().map(|v| (v - range.low) / range.width).collect();
                let hidden = naive_outputs(&layers[0], &scaled, Activation::Tanh);
                expected.extend(naive_outputs(&layers[1], &hidden, Activation::Exp));
            }
            for x in testing::layouts(&table) {
                let found =
                    forward(x.view(), range, &views, Activation::Tanh, Activation::Exp, ctx);
                testing::assert_close(found.unwrap().values(), &expected, 1e-12);
            }
        }
    }
}
