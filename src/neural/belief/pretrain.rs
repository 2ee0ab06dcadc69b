//! Greedy layer-wise pre-training (Hinton, Osindero and Teh, 2006).
//!
//! Each layer is trained as an RBM on the probabilities of the layer below. Those are recomputed
//! for every batch, so no transformed copy of the data is ever stored.

use super::epochs::{BatchSchedule, subsample};
use super::model::Model;
use crate::data::RowSelection;
use crate::error::require;
use crate::neural::activation::Activation;
use crate::neural::input_range::InputRange;
use crate::neural::padded::PaddedMatrix;
use crate::neural::rbm::{self, Trainer, TrainingRun};
use crate::rng::Rng;
use crate::{Context, Data, Float, Result};

/// Learns hidden layers of `sizes` units, from the bottom up.
pub(crate) fn pretrain<T: Float>(
    x: Data,
    sizes: &[usize],
    batch_size: usize,
    run: &TrainingRun,
    ctx: Context,
) -> Result<Model<T>> {
    require(!sizes.is_empty(), "the number of hidden layers", "at least 1", 0)?;
    let (input_range, is_binary) = InputRange::of(x, ctx)?;

    let mut encoder = Encoder { x, input_range, layers: Vec::new(), buffers: Default::default() };
    let mut machines = Vec::new();
    for (depth, &size) in sizes.iter().enumerate() {
        let run = TrainingRun { seed: Rng::derive_seed(run.seed, depth), ..*run };
        let ctx = ctx.subtask(1.0 / sizes.len() as f64);
        let machine = train_layer(&mut encoder, size, batch_size, &run, ctx)?;
        encoder.layers.push(machine.hidden_layer.view().pack()?);
        machines.push(machine);
    }

    let top = machines.remove(sizes.len() - 1);
    let generative = machines.iter().map(|machine| machine.view().visible_layer()).collect();
    let recognition = machines.into_iter().map(|machine| machine.hidden_layer).collect();
    let reconstruction_errors = Vec::new();
    Ok(Model { recognition, generative, top, input_range, is_binary, reconstruction_errors })
}

/// Trains an RBM with `n_hidden` units on the outputs of `encoder`.
fn train_layer<T: Float>(
    encoder: &mut Encoder<T>,
    n_hidden: usize,
    batch_size: usize,
    run: &TrainingRun,
    ctx: Context,
) -> Result<rbm::Model<T>> {
    let x = encoder.x;
    let mut start = rbm::Model::random(encoder.n_outputs(), n_hidden, batch_size, run.seed)?;
    let sample = encoder.encode(&RowSelection::List(&subsample(x)));
    set_to_log_odds(&mut start.visible_biases, sample);

    let mut trainer = Trainer::new(start.view(), start.chains.view(), run.seed, ctx)?;
    let mut schedule = BatchSchedule::new(x.n_rows(), batch_size, run)?;
    let ctx = trainer.step_context(ctx);
    for _ in 0..run.n_epochs {
        for (rows, rate) in schedule.next_epoch() {
            trainer.sample_fantasies();
            trainer.update(encoder.encode(&rows), rate, ctx)?;
        }
        ctx.report_progress(1.0 / run.n_epochs as f64);
    }
    trainer.to_model()
}

/// Sets each bias to the smoothed log-odds that its unit is on in `sample`. Biases that give each
/// unit its mean leave the weights free to model the rest (Hinton, 2012).
fn set_to_log_odds<T: Float>(biases: &mut [T], sample: &PaddedMatrix<T>) {
    for (j, bias) in biases.iter_mut().enumerate() {
        let n_on: f64 = (0..sample.n_rows).map(|i| sample.row(i)[j].f64()).sum();
        let n_off = sample.n_rows as f64 - n_on;
        *bias = T::of(((n_on + 1.0) / (n_off + 1.0)).ln());
    }
}

/// The data, seen through the layers that have been trained so far.
struct Encoder<'a, T> {
    x: Data<'a>,
    input_range: InputRange,
    /// The packed recognition layers.
    layers: Vec<PaddedMatrix<T>>,
    buffers: [PaddedMatrix<T>; 2],
}

impl<T: Float> Encoder<'_, T> {
    fn n_outputs(&self) -> usize {
        self.layers.last().map_or(self.x.n_cols(), |layer| layer.n_cols)
    }

    /// The probabilities of the highest layer's units, for some `rows` of the data.
    fn encode(&mut self, rows: &RowSelection) -> &PaddedMatrix<T> {
        let [inputs, outputs] = &mut self.buffers;
        outputs.load(self.x, rows, self.input_range);
        for layer in &self.layers {
            std::mem::swap(inputs, outputs);
            layer.propagate(inputs, Activation::Logistic, outputs);
        }
        outputs
    }
}
