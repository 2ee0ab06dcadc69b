//! Backpropagation: the gradient of the objective on one batch, in two parallel loops.
//!
//! The first loop divides the rows into *shards*. A thread takes its shard forward through the
//! layers, and then takes the *deltas* backward. A layer's deltas are the derivatives of the loss
//! in its units' weighted sums.
//!
//! The second loop divides the weights into *blocks*. A thread sums the gradient of its block over
//! all the shards, and uses it while it is still in cache. So the whole gradient is never stored,
//! and no sum depends on how the rows were divided.

use std::ops::Range;
use std::sync::Mutex;

use super::dataset::Dataset;
use super::loss::RowLosses;
use crate::data::{Row, RowSelection, typed};
use crate::neural::activation::Activation;
use crate::neural::input_range::InputRange;
use crate::neural::padded::{PaddedMatrix, add_product_skipping_zeros, add_products, add_scaled};
use crate::neural::sampling::Dropout;
use crate::parallel::{chunks, lock};
use crate::simd::product::{TILE_HEIGHT, round_up_to_lanes};
use crate::simd::{Simd, masked, vector, vectorized};
use crate::{Context, Data, Float, Result, Rows};

/// The rows of a packed layer in one block, which is a whole number of tiles and of SIMD vectors.
/// Twice as many save a twentieth of the time on two threads, but leave too few blocks for sixteen.
const BLOCK_ROWS: usize = 48;

/// A large batch is divided into shards of about this many rows, even for one thread, so that each
/// stays in cache. The value is a heuristic.
const LARGE_SHARD_ROWS: usize = 256;

/// Below this fraction of nonzeros in X, skipping the zeros is faster than multiplying whole tiles.
const MAX_DENSITY_TO_SKIP_ZEROS: f64 = 0.55;

/// Threads pass all the weights and deltas between their caches at every step, so each needs this
/// many times the usual work. The value is a heuristic.
const SHARING_PENALTY: usize = 2;

/// A network in training.
pub(super) struct Network<T> {
    /// The packed layers. After writing to them, call [`Self::update_transposes`].
    pub layers: Vec<PaddedMatrix<T>>,
    /// For each layer and block, the transposed weights, which carry deltas backward. Those of the
    /// first layer are empty.
    transposes: Vec<Vec<PaddedMatrix<T>>>,
    /// For each layer and block, the sum of its squared weights when the last gradient was taken.
    squared_norms: Vec<Vec<f64>>,
    shards: Vec<Shard<T>>,
    /// A buffer for each thread's block of the gradient.
    gradient_buffers: Mutex<Vec<PaddedMatrix<T>>>,
    activation: Activation,
    input_range: InputRange,
    alpha: f64,
    /// Whether the first layer skips the zeros of dense inputs.
    skips_zeros: bool,
}

/// How a layer multiplies its inputs. Only the first layer has a choice.
#[derive(Clone, Copy, PartialEq, Debug)]
enum InputKind {
    /// The inputs are a dense matrix.
    Dense,
    /// The inputs are a dense matrix, whose zeros are skipped.
    ManyZeros,
    /// The inputs are read from the sparse rows of the data, and never copied.
    Sparse,
}

impl InputKind {
    /// The kind for `layer`, in a network whose first layer is of this kind.
    fn for_layer(self, layer: usize) -> Self {
        if layer == 0 { self } else { Self::Dense }
    }
}

/// The rows of a batch that one thread takes through the network.
#[derive(Default)]
struct Shard<T> {
    /// The positions of its rows in the batch.
    positions: Range<usize>,
    /// The inputs to each layer.
    inputs: Vec<PaddedMatrix<T>>,
    /// The deltas of each layer. Between the forward and backward passes, the last of these holds
    /// the outputs of the network.
    deltas: Vec<PaddedMatrix<T>>,
    losses: RowLosses,
}

/// What all the shards of a batch share.
struct Pass<'a, T> {
    layers: &'a [PaddedMatrix<T>],
    transposes: &'a [Vec<PaddedMatrix<T>>],
    activation: Activation,
    x: Data<'a>,
    input_range: InputRange,
    input_kind: InputKind,
    dropout: Option<Dropout>,
}

/// For each block of a packed layer, the inputs whose weights it holds. The last block also holds
/// the biases, and may hold nothing else.
fn block_inputs<T: Float>(
    layer: &PaddedMatrix<T>,
) -> impl ExactSizeIterator<Item = Range<usize>> + use<T> {
    let n_inputs = layer.n_inputs();
    chunks(layer.n_rows, BLOCK_ROWS).map(move |rows| rows.start..rows.end.min(n_inputs))
}

/// The blocks of matrices that are shaped like the layers, in the order in which
/// [`Network::for_each_gradient_block`] visits them.
pub(super) fn weight_blocks<T: Float>(
    matrices: &mut [PaddedMatrix<T>],
) -> impl Iterator<Item = &mut [T]> {
    matrices.iter_mut().flat_map(|matrix| matrix.blocks_mut(BLOCK_ROWS))
}

/// The shards that have rows of the last batch.
fn used_shards<T>(shards: &[Shard<T>]) -> impl Iterator<Item = &Shard<T>> + Clone {
    shards.iter().filter(|shard| !shard.positions.is_empty())
}

impl<T: Float> Network<T> {
    /// A network of packed `layers`, to be trained on `x` with its `input_range` mapped to [0, 1].
    pub fn new(
        layers: Vec<PaddedMatrix<T>>,
        x: Data,
        input_range: InputRange,
        activation: Activation,
        alpha: f64,
    ) -> Result<Self> {
        let transposes = |(index, layer): (usize, &PaddedMatrix<T>)| {
            let n_rows = if index == 0 { 0 } else { layer.n_cols };
            block_inputs(layer).map(|inputs| PaddedMatrix::zeros(n_rows, inputs.len())).collect()
        };
        // Skipping needs zeros that stay zeros, and enough units to fill the registers.
        let skips_zeros = input_range.low == 0.0
            && layers[0].n_cols >= masked::STRIP_VECTORS * round_up_to_lanes::<T>(1)
            && x.density() < MAX_DENSITY_TO_SKIP_ZEROS;

        let mut network = Self {
            transposes: layers.iter().enumerate().map(transposes).collect::<Result<_>>()?,
            squared_norms: layers.iter().map(|l| vec![0.0; block_inputs(l).len()]).collect(),
            layers,
            shards: Vec::new(),
            gradient_buffers: Mutex::default(),
            activation,
            input_range,
            alpha,
            skips_zeros,
        };
        network.update_transposes();
        Ok(network)
    }

    /// Brings the transposed weights up to date with the layers.
    pub fn update_transposes(&mut self) {
        for (layer, transposes) in self.layers.iter().zip(&mut self.transposes) {
            let blocks = layer.values().chunks(BLOCK_ROWS * layer.stride);
            for (block, transpose) in blocks.zip(transposes) {
                transpose.fill_transposed(block, layer.stride);
            }
        }
    }

    pub fn is_finite(&self) -> bool {
        let is_finite = |values: &[T]| values.iter().fold(true, |all, w| all & w.is_finite());
        self.layers.iter().all(|layer| is_finite(layer.values()))
    }

    /// The number of weights and biases, padding included.
    pub fn padded_len(&self) -> usize {
        self.layers.iter().map(|layer| layer.values().len()).sum()
    }

    pub fn n_outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].n_cols
    }

    /// |W|², as it was when the last gradient was taken.
    pub fn squared_norm(&self) -> f64 {
        self.squared_norms.iter().flatten().sum()
    }

    /// ½ α |W|², as it was when the last gradient was taken.
    pub fn penalty(&self) -> f64 {
        0.5 * self.alpha * self.squared_norm()
    }

    /// Sets up the buffers for batches of `batch_size` rows. Returns `ctx`, with no more threads
    /// than such a batch can keep busy. They spin, since a loop may take less time than a waking.
    pub fn prepare<'a>(&mut self, batch_size: usize, ctx: Context<'a>) -> Result<Context<'a>> {
        // As a heuristic, updating a weight costs as much as this many rows.
        const UPDATE_COST_IN_ROWS: usize = 16;
        let work = (batch_size + UPDATE_COST_IN_ROWS).saturating_mul(self.padded_len());
        let work = work * size_of::<T>() / size_of::<f64>();
        let ctx = ctx.spinning().for_work(work / SHARING_PENALTY);

        let layer_sizes = self.layers.iter().map(|layer| layer.n_cols);
        PaddedMatrix::<T>::ensure_room(batch_size, layer_sizes.clone().sum())?;
        let n_tiles = batch_size.div_ceil(TILE_HEIGHT);
        let n_shards = ctx.threads().min(n_tiles).max(batch_size / LARGE_SHARD_ROWS);
        let buffers = || self.layers.iter().map(|_| PaddedMatrix::default()).collect();
        let shard = |_| Shard { inputs: buffers(), deltas: buffers(), ..Default::default() };
        self.shards = (0..n_shards).map(shard).collect();

        let max_size = layer_sizes.max().unwrap_or(0);
        let buffers = (0..ctx.threads()).map(|_| PaddedMatrix::zeros(BLOCK_ROWS, max_size));
        self.gradient_buffers = Mutex::new(buffers.collect::<Result<_>>()?);
        Ok(ctx)
    }

    fn input_kind(&self, x: Data) -> InputKind {
        if self.input_range.keeps_sparse(x) {
            InputKind::Sparse
        } else if self.skips_zeros {
            InputKind::ManyZeros
        } else {
            InputKind::Dense
        }
    }

    /// Divides a batch of `rows` among the shards, and runs `task` on each with its own rows.
    fn for_each_shard(
        &mut self,
        x: Data,
        rows: &RowSelection,
        dropout: Option<Dropout>,
        ctx: Context,
        task: impl Fn(&Pass<T>, &mut Shard<T>, &RowSelection) + Sync,
    ) -> Result<()> {
        let pass = Pass {
            layers: &self.layers,
            transposes: &self.transposes,
            activation: self.activation,
            x,
            input_range: self.input_range,
            input_kind: self.input_kind(x),
            dropout,
        };

        let n_rows = rows.len();
        let shard_size = n_rows.div_ceil(self.shards.len()).next_multiple_of(TILE_HEIGHT);
        for (i, shard) in self.shards.iter_mut().enumerate() {
            shard.positions = n_rows.min(i * shard_size)..n_rows.min((i + 1) * shard_size);
        }
        ctx.for_each(self.shards.iter_mut().take(n_rows.div_ceil(shard_size)), |shard| {
            let rows = rows.slice(shard.positions.clone());
            task(&pass, shard, &rows);
            Ok(())
        })
    }

    /// Calls `visit` with each of the `rows` of `x` in order, and the network's outputs for it.
    pub fn predict(
        &mut self,
        x: Data,
        rows: &RowSelection,
        mut visit: impl FnMut(usize, &[T]),
        ctx: Context,
    ) -> Result<()> {
        self.for_each_shard(x, rows, None, ctx, |pass, shard, rows| pass.forward(shard, rows))?;
        for shard in used_shards(&self.shards) {
            let outputs = &shard.deltas[self.layers.len() - 1];
            for (i, position) in shard.positions.clone().enumerate() {
                visit(rows.get(position), outputs.row(i));
            }
        }
        Ok(())
    }

    /// The first loop. Returns the weighted loss of `rows`, and leaves the deltas of that loss over
    /// `total_weight` for [`Self::for_each_gradient_block`].
    pub fn backpropagate(
        &mut self,
        data: &Dataset,
        rows: &RowSelection,
        total_weight: f64,
        dropout: Option<Dropout>,
        ctx: Context,
    ) -> Result<f64> {
        let last = self.layers.len() - 1;
        self.for_each_shard(data.x, rows, dropout, ctx, |pass, shard, rows| {
            pass.forward(shard, rows);
            shard.losses.differentiate(&mut shard.deltas[last], data, rows, total_weight);
            pass.backward(shard);
        })?;
        Ok(used_shards(&self.shards).flat_map(|shard| &shard.losses.losses).sum())
    }

    /// The second loop. For each block, calls `visit` with its weights, their gradient on the batch
    /// that was last backpropagated, and the next of `states`. `visit` may change the weights.
    ///
    /// The gradient includes `penalty_factor` times that of the penalty.
    pub fn for_each_gradient_block<S: Send>(
        &mut self,
        x: Data,
        rows: &RowSelection,
        penalty_factor: f64,
        states: impl Iterator<Item = S> + Send,
        visit: impl Fn(&mut [T], &[T], S) + Sync,
        ctx: Context,
    ) -> Result<()> {
        let batch =
            Backpropagated { shards: &self.shards, x, rows, input_kind: self.input_kind(x) };
        let decay = T::of(penalty_factor * self.alpha);
        let buffers = &self.gradient_buffers;

        let blocks = self.layers.iter_mut().enumerate().flat_map(|(layer, packed)| {
            let n_units = packed.n_cols;
            let blocks = block_inputs(packed).zip(packed.blocks_mut(BLOCK_ROWS));
            blocks.map(move |(inputs, values)| WeightBlock { layer, inputs, n_units, values })
        });
        let transposes = self.transposes.iter_mut().flatten();
        let squared_norms = self.squared_norms.iter_mut().flatten();
        let tasks = blocks.zip(transposes.zip(squared_norms)).zip(states);

        ctx.for_each(tasks, |((block, (transpose, squared_norm)), state)| {
            let mut gradient = lock(buffers).pop().unwrap_or_default();
            *squared_norm = batch.compute_gradient(&block, decay, &mut gradient);
            visit(block.values, gradient.values(), state);
            transpose.fill_transposed(block.values, gradient.stride);
            lock(buffers).push(gradient);
            Ok(())
        })
    }
}

impl<T: Float> Pass<'_, T> {
    /// Computes the inputs to every layer, and the outputs of the last, for the shard's `rows`.
    fn forward(&self, shard: &mut Shard<T>, rows: &RowSelection) {
        if self.input_kind != InputKind::Sparse {
            shard.inputs[0].load(self.x, rows, self.input_range);
        }

        for (index, layer) in self.layers.iter().enumerate() {
            let (computed, remaining) = shard.inputs.split_at_mut(index + 1);
            let inputs = &computed[index];
            let is_hidden = !remaining.is_empty();
            let outputs = remaining.first_mut().unwrap_or(&mut shard.deltas[index]);

            outputs.repeat_row(rows.len(), layer.biases());
            match self.input_kind.for_layer(index) {
                InputKind::Dense => outputs.add_product(inputs.view(), layer.weights()),
                InputKind::ManyZeros => {
                    let sums = outputs.values_mut();
                    add_product_skipping_zeros(sums, layer.stride, inputs.view(), layer.weights());
                }
                InputKind::Sparse => outputs.add_sparse_product(self.x, rows, layer.weights()),
            }

            if is_hidden {
                self.activation.apply(outputs.values_mut());
                if let Some(dropout) = self.dropout {
                    dropout.apply(outputs, rows, index);
                }
            }
        }
    }

    /// Computes the deltas of every hidden layer from those of the last layer.
    fn backward(&self, shard: &mut Shard<T>) {
        let keep_probability = self.dropout.map_or(1.0, |dropout| dropout.keep_probability);
        for index in (1..self.layers.len()).rev() {
            let (lower, upper) = shard.deltas.split_at_mut(index);
            let deltas = &mut lower[index - 1];
            let outputs = &shard.inputs[index];
            deltas.reshape(outputs.n_rows, outputs.n_cols);
            deltas.values_mut().fill(T::zero());

            for (block, transpose) in self.transposes[index].iter().enumerate() {
                if transpose.n_cols > 0 {
                    let sums = &mut deltas.values_mut()[block * BLOCK_ROWS..];
                    let operands = (upper[0].view(), transpose.view());
                    add_products(sums, outputs.stride, [operands].into_iter());
                }
            }
            let deltas = deltas.values_mut();
            self.activation.multiply_by_derivative(outputs.values(), deltas, keep_probability);
        }
    }
}

/// Some rows of a packed layer.
struct WeightBlock<'a, T> {
    layer: usize,
    /// The inputs whose weights these are.
    inputs: Range<usize>,
    n_units: usize,
    /// The padded rows of weights, and in a layer's last block, the biases.
    values: &'a mut [T],
}

/// A batch whose inputs and deltas are known.
struct Backpropagated<'a, T> {
    shards: &'a [Shard<T>],
    x: Data<'a>,
    rows: &'a RowSelection<'a>,
    input_kind: InputKind,
}

impl<T: Float> Backpropagated<'_, T> {
    /// Sets `gradient` to that of `block`: inputsᵀ deltas + `decay` × weights, and for the biases
    /// the sum of the deltas. Returns the sum of the block's squared weights.
    fn compute_gradient(
        &self,
        block: &WeightBlock<T>,
        decay: T,
        gradient: &mut PaddedMatrix<T>,
    ) -> f64 {
        let stride = PaddedMatrix::<T>::stride_for(block.n_units);
        gradient.reshape(block.values.len() / stride, block.n_units);
        let (of_weights, of_biases) =
            gradient.values_mut().split_at_mut(block.inputs.len() * stride);

        let weights = &block.values[..of_weights.len()];
        let squared_norm = vectorized!(simd => penalty_gradient(simd, weights, decay, of_weights));
        if !block.inputs.is_empty() {
            self.add_loss_gradient(block, of_weights, stride);
        }

        of_biases.fill(T::zero());
        for shard in used_shards(self.shards) {
            shard.deltas[block.layer].add_column_sums(of_biases);
        }
        squared_norm
    }

    /// Adds inputsᵀ deltas to the `gradient` of the weights of `block`.
    fn add_loss_gradient(&self, block: &WeightBlock<T>, gradient: &mut [T], stride: usize) {
        let shards = used_shards(self.shards);
        let operands = shards.clone().map(|shard| {
            let inputs = shard.inputs[block.layer].transposed_columns(block.inputs.clone());
            (inputs, shard.deltas[block.layer].view())
        });
        match self.input_kind.for_layer(block.layer) {
            InputKind::Dense => add_products(gradient, stride, operands),
            InputKind::ManyZeros => {
                for (inputs, deltas) in operands {
                    add_product_skipping_zeros(gradient, stride, inputs, deltas);
                }
            }
            InputKind::Sparse => {
                for shard in shards {
                    let rows = self.rows.slice(shard.positions.clone());
                    add_sparse_gradient(self.x, &rows, &block.inputs, &shard.deltas[0], gradient);
                }
            }
        }
    }
}

/// Sets `gradient` to `decay` × `weights`, and returns the sum of the squared weights.
#[inline(always)]
fn penalty_gradient<S: Simd, T: Float>(
    simd: S,
    weights: &[T],
    decay: T,
    gradient: &mut [T],
) -> f64 {
    for (out, &weight) in gradient.iter_mut().zip(weights) {
        *out = decay * weight;
    }
    vector::dot(simd, weights, weights).f64()
}

/// Adds the transpose of some `rows` and `columns` of sparse `x`, times `deltas`, to `gradient`.
fn add_sparse_gradient<T: Float>(
    x: Data,
    rows: &RowSelection,
    columns: &Range<usize>,
    deltas: &PaddedMatrix<T>,
    gradient: &mut [T],
) {
    typed!(x, x => vectorized!(_simd => scatter_deltas(x, rows, columns, deltas, gradient)));
}

#[inline(always)]
fn scatter_deltas<X: Float, T: Float>(
    x: Rows<X>,
    rows: &RowSelection,
    columns: &Range<usize>,
    deltas: &PaddedMatrix<T>,
    gradient: &mut [T],
) {
    for (i, row) in rows.iter().enumerate() {
        let Row::Sparse(indices, values) = x.row(row) else { continue };
        let first = indices.partition_point(|&j| (j as usize) < columns.start);
        let entries = indices[first..].iter().zip(&values[first..]);
        for (&j, value) in entries.take_while(|(j, _)| (**j as usize) < columns.end) {
            let out = &mut gradient[(j as usize - columns.start) * deltas.stride..];
            add_scaled(out, T::of(value.f64()), deltas.row(i));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::neural::layer::pack_all;
    use crate::neural::mlp::{Targets, TrainingState};
    use crate::rng::Rng;
    use crate::testing::{self, Hazard};

    const N_ROWS: usize = 7;
    const ROWS: RowSelection = RowSelection::Range(0..N_ROWS);

    /// The objective with a total weight of 1, and its gradient in the shape of the packed layers.
    fn objective(
        network: &mut Network<f64>,
        data: &Dataset,
        dropout: Option<Dropout>,
    ) -> (f64, Vec<PaddedMatrix<f64>>) {
        let ctx = Context::with_threads(1);
        let zeros = |layer: &PaddedMatrix<f64>| PaddedMatrix::zeros(layer.n_rows, layer.n_cols);
        let mut gradient: Vec<_> = network.layers.iter().map(|l| zeros(l).unwrap()).collect();
        let copy = |_: &mut [f64], block: &[f64], out: &mut [f64]| out.copy_from_slice(block);

        network.update_transposes();
        let loss = network.backpropagate(data, &ROWS, 1.0, dropout, ctx).unwrap();
        let blocks = weight_blocks(&mut gradient);
        network.for_each_gradient_block(data.x, &ROWS, 1.0, blocks, copy, ctx).unwrap();
        (loss + network.penalty(), gradient)
    }

    /// For each layer, compares the derivative along a random direction with a central difference.
    fn check_gradient(
        sizes: &[usize],
        activation: Activation,
        data: &Dataset,
        dropout: Option<Dropout>,
    ) -> InputKind {
        const STEP: f64 = 1e-6;
        let range = InputRange::UNIT;
        let state = TrainingState::new(sizes, activation, Vec::new(), range, 1).unwrap();
        let layers = pack_all(&state.layers).unwrap();
        let mut network = Network::new(layers, data.x, range, activation, 0.3).unwrap();
        network.prepare(N_ROWS, Context::with_threads(1)).unwrap();
        let (_, gradient) = objective(&mut network, data, dropout);

        let mut rng = Rng::new(2);
        for (index, gradient) in gradient.iter().enumerate() {
            let direction =
                PaddedMatrix::from_fn(gradient.n_rows, gradient.n_cols, |_, _| rng.normal())
                    .unwrap();
            let [ahead, behind, _restored] = [STEP, -2.0 * STEP, STEP].map(|shift| {
                add_scaled(network.layers[index].values_mut(), shift, direction.values());
                objective(&mut network, data, dropout).0
            });
            let derivative = vector::dot_product(gradient.values(), direction.values());
            testing::assert_close(&[derivative], &[(ahead - behind) / (2.0 * STEP)], 1e-5);
        }
        network.input_kind(data.x)
    }

    #[test]
    fn the_gradient_matches_finite_differences_for_each_activation_and_loss() {
        let x = testing::table(Hazard::None, N_ROWS, 3, 1);
        let weights = testing::weights(N_ROWS, 2);
        let y = Matrix::from_fn(N_ROWS, 2, |i, j| ((i + j) % 3) as f64);
        let labels = Matrix::from_fn(N_ROWS, 2, |i, j| (i >> j & 1) as u32);
        let all_targets = [
            Targets::Counts(y.view()),
            Targets::Classes(&[0, 1, 1, 0, 1, 0, 0]),
            Targets::Values(y.view()),
            Targets::Classes(&[0, 1, 2, 0, 1, 2, 0]),
            Targets::Multilabel(labels.view()),
        ];

        for (activation, targets) in Activation::ALL.into_iter().zip(all_targets) {
            let data = Dataset { x: x.view().into(), targets, weights: Some(&weights) };
            for dropout in [None, Some(Dropout { keep_probability: 0.7, seed: 3 })] {
                check_gradient(&[3, 5, 4, targets.n_outputs()], activation, &data, dropout);
            }
        }
    }

    #[test]
    fn the_gradient_matches_finite_differences_across_blocks_and_for_each_kind_of_input() {
        let targets = Targets::Classes(&[0, 1, 2, 0, 1, 2, 0]);
        let check = |sizes: &[usize], x: Data| {
            check_gradient(sizes, Activation::Tanh, &Dataset { x, targets, weights: None }, None)
        };
        let mostly_zeros = |n_cols| {
            Matrix::from_fn(
                N_ROWS,
                n_cols,
                |i, j| if (i + j) % 9 == 0 { 0.5 + i as f64 } else { 0.0 },
            )
        };

        // The biases of the last layer make a block of their own.
        let dense = testing::table(Hazard::None, N_ROWS, 2, 1);
        assert_eq!(check(&[2, BLOCK_ROWS, 3], dense.view().into()), InputKind::Dense);
        assert_eq!(check(&[5, 131, 3], mostly_zeros(5).view().into()), InputKind::ManyZeros);
        let sparse = testing::csr::<f32>(&mostly_zeros(BLOCK_ROWS + 5));
        assert_eq!(check(&[BLOCK_ROWS + 5, 3, 3], sparse.view().into()), InputKind::Sparse);
    }
}
