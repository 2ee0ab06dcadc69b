//! The wake-sleep algorithm (Hinton, Dayan, Frey and Neal, 1995), with an RBM on top.
//!
//! - In the *wake* phase, the recognition weights infer states from the data. The generative
//!   weights learn to reproduce each layer from the one above, and the top RBM learns the states
//!   beneath it.
//! - In the *sleep* phase, the generative weights carry the top RBM's fantasies down. The
//!   recognition weights learn to recover each layer from the one below.
//!
//! Both use the delta rule: Δ weight = rate × input × (state - its predicted probability).

use super::epochs::{BatchSchedule, subsample};
use super::model::Model;
use crate::data::RowSelection;
use crate::error::check_overflow;
use crate::neural::activation::Activation;
use crate::neural::input_range::InputRange;
use crate::neural::layer::{pack_all, unpack_all};
use crate::neural::padded::{PaddedMatrix, add_products};
use crate::neural::rbm::{Trainer, TrainingRun};
use crate::neural::sampling::sample_bernoulli;
use crate::rng::Rng;
use crate::simd::vectorized;
use crate::{Context, Data, Float, Result};

/// One task updates this many rows of a layer's weights, which is a whole number of tiles.
const BLOCK_ROWS: usize = 96;

/// Trains all the layers of `model` together.
pub(crate) fn fine_tune<T: Float>(
    model: &Model<T>,
    x: Data,
    run: &TrainingRun,
    ctx: Context,
) -> Result<Model<T>> {
    x.check_finite("X", ctx)?;
    let monitored_rows = x.copy_rows(&subsample(x))?;
    let mut errors = vec![model.reconstruction_error(monitored_rows.view(), ctx)?];

    let batch_size = model.top.chains.n_rows();
    let n_weights: usize = model.upward_layers().iter().map(|l| l.weights.values().len()).sum();
    let step_ctx = ctx.for_work(n_weights.saturating_mul(2 * batch_size));
    let mut trainer = WakeSleep::new(model, run.seed, ctx)?;
    let mut schedule = BatchSchedule::new(x.n_rows(), batch_size, run)?;
    for _ in 0..run.n_epochs {
        for (rows, rate) in schedule.next_epoch() {
            trainer.step(x, &rows, rate, step_ctx)?;
        }
        errors.push(trainer.to_model()?.reconstruction_error(monitored_rows.view(), ctx)?);
        ctx.report_progress(1.0 / run.n_epochs as f64);
    }

    check_overflow("The reconstruction error", &errors)?;
    Ok(Model { reconstruction_errors: errors, ..trainer.to_model()? })
}

/// A network in training. Both lists of packed layers run from the bottom up.
struct WakeSleep<T> {
    recognition: Vec<PaddedMatrix<T>>,
    generative: Vec<PaddedMatrix<T>>,
    top: Trainer<T>,
    wake: Phase<T>,
    sleep: Phase<T>,
    input_range: InputRange,
    is_binary: bool,
}

impl<T: Float> WakeSleep<T> {
    fn new(model: &Model<T>, seed: u64, ctx: Context) -> Result<Self> {
        let depth = model.recognition.len();
        Ok(Self {
            recognition: pack_all(&model.recognition)?,
            generative: pack_all(&model.generative)?,
            top: Trainer::new(
                model.top.view(),
                model.top.chains.view(),
                Rng::derive_seed(seed, 0),
                ctx,
            )?,
            wake: Phase::new(depth, Rng::stream(seed, 1)),
            sleep: Phase::new(depth, Rng::stream(seed, 2)),
            input_range: model.input_range,
            is_binary: model.is_binary,
        })
    }

    fn step(&mut self, x: Data, rows: &RowSelection, rate: f64, ctx: Context) -> Result<()> {
        self.top.sample_fantasies();
        self.run_phases(x, rows, rate, ctx)?;
        self.apply_delta_rule(ctx)?;
        self.top.update(&self.wake.states[self.recognition.len()], rate, ctx)
    }

    /// Runs the two phases side by side. Neither changes any weights.
    fn run_phases(&mut self, x: Data, rows: &RowSelection, rate: f64, ctx: Context) -> Result<()> {
        let Self { recognition, generative, top, wake, sleep, input_range, is_binary } = self;
        ctx.for_each([(true, wake), (false, sleep)].into_iter(), |(is_wake, phase)| {
            let first = &mut phase.states[0];
            if is_wake {
                first.load(x, rows, *input_range);
                phase.run(recognition.iter().zip(&*generative), true, rate);
            } else {
                first.reshape(top.fantasies.n_rows, top.fantasies.n_cols);
                first.values_mut().copy_from_slice(top.fantasies.values());
                phase.run(generative.iter().zip(&*recognition).rev(), *is_binary, rate);
            }
            Ok(())
        })
    }

    /// Updates the generative layers from the wake phase, and the recognition layers from sleep.
    fn apply_delta_rule(&mut self, ctx: Context) -> Result<()> {
        let generative = self.generative.iter_mut().zip(self.wake.inputs_and_deltas());
        let recognition = self.recognition.iter_mut().zip(self.sleep.inputs_and_deltas().rev());
        let blocks = generative.chain(recognition).flat_map(|(layer, operands)| {
            layer.blocks_mut(BLOCK_ROWS).enumerate().map(move |block| (block, operands))
        });

        ctx.for_each(blocks, |((index, block), (inputs, deltas))| {
            let columns = index * BLOCK_ROWS..inputs.n_cols.min((index + 1) * BLOCK_ROWS);
            // Only the last block of a layer has a row of biases, and it may have nothing else.
            let (weights, biases) = block.split_at_mut(columns.len() * deltas.stride);
            if !columns.is_empty() {
                let operands = (inputs.transposed_columns(columns), deltas.view());
                add_products(weights, deltas.stride, [operands].into_iter());
            }
            deltas.add_column_sums(biases);
            Ok(())
        })
    }

    fn to_model(&self) -> Result<Model<T>> {
        Ok(Model {
            recognition: unpack_all(&self.recognition),
            generative: unpack_all(&self.generative),
            top: self.top.to_model()?,
            input_range: self.input_range,
            is_binary: self.is_binary,
            reconstruction_errors: Vec::new(),
        })
    }
}

/// The wake or the sleep phase. One set of layers *drives* it, by drawing the states. The layers of
/// the other set *learn*, by predicting each state from the one that was drawn after it.
struct Phase<T> {
    /// The states of the units, in the order drawn: from the data up, or from the fantasies down.
    states: Vec<PaddedMatrix<T>>,
    /// For each state but the last, rate × (state - its predicted probability) / the batch size.
    deltas: Vec<PaddedMatrix<T>>,
    rng: Rng,
}

impl<T: Float> Phase<T> {
    fn new(depth: usize, rng: Rng) -> Self {
        let buffers = |count| (0..count).map(|_| PaddedMatrix::default()).collect();
        Self { states: buffers(depth + 1), deltas: buffers(depth), rng }
    }

    /// Computes all the later states and the deltas from the first state. `layers` gives the
    /// `(driving, learning)` pairs in order. Unless `samples_last`, the last state stays
    /// probabilities.
    fn run<'a>(
        &mut self,
        layers: impl Iterator<Item = (&'a PaddedMatrix<T>, &'a PaddedMatrix<T>)>,
        samples_last: bool,
        rate: f64,
    ) {
        let depth = self.deltas.len();
        let rate_per_row = T::of(rate / self.states[0].n_rows as f64);
        for (index, ((driving, learning), deltas)) in layers.zip(&mut self.deltas).enumerate() {
            let (drawn, undrawn) = self.states.split_at_mut(index + 1);
            let current = &drawn[index];
            let next = &mut undrawn[0];
            driving.propagate(current, Activation::Logistic, next);
            if samples_last || index + 1 < depth {
                next.rows_mut().for_each(|row| sample_bernoulli(row, &mut self.rng));
            }

            learning.propagate(next, Activation::Logistic, deltas);
            vectorized!(_simd => predictions_to_deltas(deltas, current, rate_per_row));
        }
    }

    /// The two operands of the delta rule for each learning layer.
    fn inputs_and_deltas(
        &self,
    ) -> impl DoubleEndedIterator<Item = (&PaddedMatrix<T>, &PaddedMatrix<T>)> {
        self.states[1..].iter().zip(&self.deltas)
    }
}

/// Replaces each prediction with `rate` × (state - prediction), and clears the padding.
#[inline(always)]
fn predictions_to_deltas<T: Float>(
    predictions: &mut PaddedMatrix<T>,
    states: &PaddedMatrix<T>,
    rate: T,
) {
    let stride = predictions.stride;
    let n_cols = predictions.n_cols;
    for (i, row) in predictions.values_mut().chunks_exact_mut(stride).enumerate() {
        for (prediction, &state) in row.iter_mut().zip(states.row(i)) {
            *prediction = rate * (state - *prediction);
        }
        row[n_cols..].fill(T::zero());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::neural::Layer;
    use crate::neural::belief::pretrain;
    use crate::testing::assert_close;

    const RATE: f64 = 0.5;

    /// Asserts that `after` is `before` with one step of the delta rule taken.
    fn assert_delta_rule(
        before: &Layer<f64>,
        after: &Layer<f64>,
        inputs: &PaddedMatrix<f64>,
        states: &PaddedMatrix<f64>,
    ) {
        let mut expected = before.clone();
        for i in 0..inputs.n_rows {
            for (unit, state) in states.row(i).iter().enumerate() {
                let terms = inputs.row(i).iter().zip(before.weights.view().rows());
                let sum: f64 = terms.map(|(input, row)| input * row[unit]).sum();
                let predicted = Activation::Logistic.naive(sum + before.biases[unit]);
                let delta = RATE * (state - predicted) / inputs.n_rows as f64;
                expected.biases[unit] += delta;
                for (j, input) in inputs.row(i).iter().enumerate() {
                    expected.weights.row_mut(j)[unit] += input * delta;
                }
            }
        }
        assert_close(after.weights.values(), expected.weights.values(), 1e-12);
        assert_close(&after.biases, &expected.biases, 1e-12);
    }

    #[test]
    fn a_step_applies_the_delta_rule_to_both_sets_of_weights() {
        // With this many features, the biases of the first recognition layer are a block of their
        // own.
        let table = Matrix::from_fn(3, BLOCK_ROWS, |i, j| ((i + j) % 3) as f64 / 2.0);
        let x = Data::from(table.view());
        let ctx = Context::with_threads(1);
        let run = TrainingRun::new(0.1, 1, 0).unwrap();
        let before = pretrain::<f64>(x, &[7, 5, 3], 4, &run, ctx).unwrap();

        let mut trainer = WakeSleep::new(&before, 1, ctx).unwrap();
        trainer.step(x, &RowSelection::Range(0..3), RATE, ctx).unwrap();
        let after = trainer.to_model().unwrap();

        let wake = &trainer.wake.states;
        let sleep = &trainer.sleep.states;
        for k in 0..2 {
            assert_delta_rule(&before.generative[k], &after.generative[k], &wake[k + 1], &wake[k]);
            let [old, new] = [&before, &after].map(|model| &model.recognition[k]);
            assert_delta_rule(old, new, &sleep[2 - k], &sleep[1 - k]);
        }
    }
}
