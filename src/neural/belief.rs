//! Deep belief networks (Hinton, Osindero and Teh, 2006).
//!
//! The top two layers are an RBM. Each layer below is drawn from the one above by *generative*
//! weights, and *recognition* weights guess each layer from the one below.
//!
//! [`pretrain`] learns the layers one at a time as RBMs, and unties each one's weights into those two
//! sets. [`wake_sleep`] then trains them all (Hinton, Dayan, Frey and Neal, 1995):
//!
//! - *Wake*: recognition infers states from data. The generative weights learn to reproduce each
//!   layer from the one above, and the top RBM learns the states beneath it.
//! - *Sleep*: the top RBM's chains dream, and generation takes the dreams down. The recognition
//!   weights learn to recover each layer's cause.
//!
//! Both are the delta rule: Δ weight = rate × source × (state - its predicted probability).
//! In both functions, each epoch has an order of its own, and the rate falls evenly to zero.

use super::activation::sample;
use super::grid::{Grid, add_products};
use super::network::{check_chain, walk};
use super::rbm::{Params, Rbm, Trainer};
use super::{Activation, Layer, LayerView, Span, forward};
use crate::data::RowSelection;
use crate::error::{no_overflow, require, same_size};
use crate::rng::Rng;
use crate::simd::vectorized;
use crate::{Context, Data, Float, Matrix, Result, memory};

/// The most rows on which the reconstruction error is followed.
const WATCHED_ROWS: usize = 1000;

/// The sources whose weights go to a thread at a time.
const SLAB: usize = 96;

/// A network. Its layers take rows that have been brought to [0, 1].
#[derive(Debug, Clone, PartialEq)]
pub struct Model<T> {
    /// From the visible units up, as far as the lower layer of the top RBM.
    pub recognition: Vec<Layer<T>>,
    /// For each of those, the way back down.
    pub generative: Vec<Layer<T>>,
    /// The top two layers.
    pub top: Rbm<T>,
    /// The values of the data that count as 0 and 1.
    pub span: Span,
    /// Whether the data had no others. If it had, a dream's visible units stay probabilities.
    pub is_binary: bool,
}

/// Calls `step` with each batch and its learning rate, and `after` with the `state` after each epoch.
fn run_epochs<S>(
    state: &mut S,
    (n_rows, batch_size): (usize, usize),
    params: &Params,
    mut step: impl FnMut(&mut S, RowSelection, f64, Context) -> Result<()>,
    mut after: impl FnMut(&S) -> Result<()>,
    ctx: Context,
) -> Result<()> {
    let mut order = memory::collect(0..n_rows as u32)?;
    let mut rng = Rng::new(params.seed);
    let total = params.epochs as f64 * n_rows.div_ceil(batch_size) as f64;
    let mut done = 0.0;
    for _ in 0..params.epochs {
        rng.shuffle(&mut order);
        for batch in order.chunks(batch_size) {
            let learning_rate = params.learning_rate * (1.0 - done / total);
            step(state, RowSelection::List(batch), learning_rate, ctx)?;
            done += 1.0;
        }
        after(state)?;
        ctx.advance(1.0 / params.epochs as f64);
    }
    Ok(())
}

/// Learns layers of `sizes` units, each as an RBM on the probabilities of the one below.
pub fn pretrain<T: Float>(
    x: Data,
    sizes: &[usize],
    batch_size: usize,
    params: &Params,
    ctx: Context,
) -> Result<Model<T>> {
    require(!sizes.is_empty(), "the number of hidden layers", "at least 1", 0)?;
    let (span, is_binary) = Span::of(x, ctx)?;
    let mut machines = Vec::<Rbm<T>>::new();
    let mut below = Vec::new();
    let mut states = <[Grid<T>; 2]>::default();
    for (place, &size) in sizes.iter().enumerate() {
        let mut infer = |rows: &RowSelection, use_it: &mut dyn FnMut(&Grid<T>) -> Result<()>| {
            let [inputs, outputs] = &mut states;
            outputs.load(x, rows, span);
            for layer in &below {
                std::mem::swap(inputs, outputs);
                outputs.set_outputs(inputs, layer, Activation::Logistic);
            }
            use_it(outputs)
        };
        let seed = Rng::derive(params.seed, place);
        let n_visible = if place == 0 { x.n_cols() } else { sizes[place - 1] };
        let mut rbm = Rbm::new(n_visible, size, batch_size, seed)?;
        // Biases that give each unit its mean leave the weights free for the rest (Hinton, 2012).
        infer(&RowSelection::List(&watched(x)), &mut |rows| {
            for (j, bias) in rbm.visible_biases.iter_mut().enumerate() {
                let on = (0..rows.n_rows).map(|i| rows.row(i)[j].f64()).sum::<f64>();
                *bias = T::of(((on + 1.0) / (rows.n_rows as f64 - on + 1.0)).ln());
            }
            Ok(())
        })?;
        let mut trainer = Trainer::new(&rbm, seed, ctx)?;
        let step = |trainer: &mut Trainer<T>, rows: RowSelection, rate: f64, ctx: Context| {
            trainer.dream();
            infer(&rows, &mut |data| trainer.learn(data, rate, ctx))
        };
        let inner = trainer.context(ctx).part(1.0 / sizes.len() as f64);
        run_epochs(
            &mut trainer,
            (x.n_rows(), batch_size),
            &Params { seed, ..*params },
            step,
            |_| Ok(()),
            inner,
        )?;
        machines.push(trainer.finish()?);
        below.push(machines[place].up.view().grid()?);
    }
    let top = machines.remove(sizes.len() - 1);
    let generative = machines.iter().map(Rbm::down).collect();
    Ok(Model {
        recognition: machines.into_iter().map(|rbm| rbm.up).collect(),
        generative,
        top,
        span,
        is_binary,
    })
}

/// Evenly spaced rows.
fn watched(x: Data) -> Vec<u32> {
    (0..x.n_rows() as u32).step_by(x.n_rows().div_ceil(WATCHED_ROWS)).collect()
}

/// One phase: it draws states with one set of weights, and finds the errors of the other.
struct Phase<T> {
    /// The layers in the order drawn: from the data up, or from a dream down.
    states: Vec<Grid<T>>,
    /// For each but the last, the rate times how far it is from what the next one predicts of it.
    errors: Vec<Grid<T>>,
    rng: Rng,
}

impl<T: Float> Phase<T> {
    fn new(depth: usize, rng: Rng) -> Self {
        let grids = |count| (0..count).map(|_| Grid::default()).collect();
        Self { states: grids(depth + 1), errors: grids(depth), rng }
    }

    /// `onward` and `back` are in the order drawn.
    fn run<'a>(
        &mut self,
        layers: impl Iterator<Item = (&'a Grid<T>, &'a Grid<T>)>,
        draws_last: bool,
        rate: f64,
    ) {
        let depth = self.errors.len();
        let rate = T::of(rate / self.states[0].n_rows as f64);
        for (place, ((onward, back), errors)) in layers.zip(&mut self.errors).enumerate() {
            let (known, next) = self.states.split_at_mut(place + 1);
            let known = &known[place];
            let next = &mut next[0];
            next.set_outputs(known, onward, Activation::Logistic);
            if draws_last || place + 1 < depth {
                next.rows_mut().for_each(|row| sample(row, &mut self.rng));
            }
            errors.set_outputs(next, back, Activation::Logistic);
            let pitch = errors.pitch;
            let n_cols = errors.n_cols;
            vectorized!(_simd => for (i, row) in errors.values_mut().chunks_exact_mut(pitch).enumerate() {
                row.iter_mut().zip(known.row(i)).for_each(|(p, &state)| *p = rate * (state - *p));
                row[n_cols..].fill(T::zero());
            });
        }
    }

    /// The sources and errors for each of the `back` layers.
    fn lessons(&self) -> impl DoubleEndedIterator<Item = (&Grid<T>, &Grid<T>)> {
        self.states[1..].iter().zip(&self.errors)
    }
}

struct Sleeper<T> {
    recognition: Vec<Grid<T>>,
    generative: Vec<Grid<T>>,
    top: Trainer<T>,
    wake: Phase<T>,
    sleep: Phase<T>,
    span: Span,
    is_binary: bool,
}

impl<T: Float> Sleeper<T> {
    fn step(&mut self, x: Data, rows: RowSelection, rate: f64, ctx: Context) -> Result<()> {
        let Self { recognition, generative, top, wake, sleep, span, is_binary } = self;
        top.dream();
        ctx.for_each(
            [(true, &mut *wake), (false, &mut *sleep)].into_iter(),
            |(is_awake, phase)| {
                if is_awake {
                    phase.states[0].load(x, &rows, *span);
                    phase.run(recognition.iter().zip(&*generative), true, rate);
                } else {
                    phase.states[0].reshape(top.dreams.n_rows, top.dreams.n_cols);
                    phase.states[0].values_mut().copy_from_slice(top.dreams.values());
                    phase.run(generative.iter().zip(&*recognition).rev(), *is_binary, rate);
                }
                Ok(())
            },
        )?;
        let layers = generative
            .iter_mut()
            .zip(wake.lessons())
            .chain(recognition.iter_mut().zip(sleep.lessons().rev()));
        let slabs = layers.flat_map(|(layer, lesson)| {
            let size = SLAB * layer.pitch;
            layer.values_mut().chunks_mut(size).enumerate().map(move |slab| (slab, lesson))
        });
        ctx.for_each(slabs, |((slab, weights), (sources, errors))| {
            let used = slab * SLAB..sources.n_cols.min((slab + 1) * SLAB);
            let (weights, biases) = weights.split_at_mut(used.len() * errors.pitch);
            if !used.is_empty() {
                add_products(
                    weights,
                    errors.pitch,
                    [(sources.view().transposed().rows(used), errors.view())].into_iter(),
                );
            }
            errors.add_column_sums(biases);
            Ok(())
        })?;
        top.learn(&wake.states[recognition.len()], rate, ctx)
    }

    fn model(&self) -> Result<Model<T>> {
        let layers = |grids: &[Grid<T>]| grids.iter().map(Layer::of).collect();
        let recognition = layers(&self.recognition);
        let generative = layers(&self.generative);
        Ok(Model {
            recognition,
            generative,
            top: self.top.finish()?,
            span: self.span,
            is_binary: self.is_binary,
        })
    }
}

/// Trains all layers together. Also returns the mean squared reconstruction error of some of the
/// rows, at the start and after each epoch.
pub fn wake_sleep<T: Float>(
    model: &Model<T>,
    x: Data,
    params: &Params,
    ctx: Context,
) -> Result<(Model<T>, Vec<f64>)> {
    x.check("X", ctx)?;
    let depth = model.recognition.len();
    let watched = x.copy_rows(&watched(x))?;
    let mut curve = vec![model.reconstruction_error(watched.view(), ctx)?];
    let grids =
        |layers: &[Layer<T>]| layers.iter().map(|layer| layer.view().grid()).collect::<Result<_>>();
    let mut sleeper = Sleeper {
        recognition: grids(&model.recognition)?,
        generative: grids(&model.generative)?,
        top: Trainer::new(&model.top, Rng::derive(params.seed, 0), ctx)?,
        wake: Phase::new(depth, Rng::stream(params.seed, 1)),
        sleep: Phase::new(depth, Rng::stream(params.seed, 2)),
        span: model.span,
        is_binary: model.is_binary,
    };
    let weights: usize = model.upward().iter().map(|layer| layer.weights.values().len()).sum();
    let (batch_size, step) = (
        model.top.chains.n_rows(),
        |s: &mut Sleeper<T>, rows: RowSelection, rate, ctx: Context| s.step(x, rows, rate, ctx),
    );
    let after = |sleeper: &Sleeper<T>| {
        sleeper.model()?.reconstruction_error(watched.view(), ctx).map(|error| curve.push(error))
    };
    run_epochs(
        &mut sleeper,
        (x.n_rows(), batch_size),
        params,
        step,
        after,
        ctx.for_work(weights.saturating_mul(2 * batch_size)),
    )?;
    no_overflow("The reconstruction error", &curve)?;
    Ok((sleeper.model()?, curve))
}

impl<T: Float> Model<T> {
    /// Fails unless each layer fits the next, both ways.
    pub fn check(&self) -> Result<()> {
        self.top.check()?;
        same_size(
            "the number of generative layers",
            self.generative.len(),
            self.recognition.len(),
        )?;
        for (up, down) in self.recognition.iter().zip(&self.generative) {
            check_chain(up.weights.n_rows(), [up.view(), down.view(), up.view()])?;
        }
        check_chain(self.upward()[0].weights.n_rows(), self.upward()).map(drop)
    }

    fn upward(&self) -> Vec<LayerView<'_, T>> {
        self.recognition.iter().chain([&self.top.up]).map(Layer::view).collect()
    }

    /// The probability of each top unit, with each layer's probabilities passed up for its states.
    pub fn encode(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        forward(x, self.span, &self.upward(), Activation::Logistic, Activation::Logistic, ctx)
    }

    /// The rows that top units stand for, likewise.
    pub fn decode(&self, top: Data, ctx: Context) -> Result<Matrix<T>> {
        self.descend(top, 0, false, 0, ctx)
    }

    /// Draws `n` rows. Each starts from one of the chains, takes `gibbs_steps` in the top RBM, and is
    /// passed down. Unless the data was binary, the visible units are their means.
    pub fn sample(
        &self,
        n: usize,
        gibbs_steps: usize,
        seed: u64,
        ctx: Context,
    ) -> Result<Matrix<T>> {
        self.check()?;
        let chains = &self.top.chains;
        let mut starts = Matrix::for_results(n, self.top.chains.n_cols())?;
        let first = Rng::new(seed).below(chains.n_rows());
        for (i, start) in starts.chunks_mut(1).enumerate() {
            start.copy_from_slice(chains.row((first + i) % chains.n_rows()));
        }
        self.descend(starts.view().into(), gibbs_steps, true, seed, ctx)
    }

    fn descend(
        &self,
        top: Data,
        gibbs_steps: usize,
        draws: bool,
        seed: u64,
        ctx: Context,
    ) -> Result<Matrix<T>> {
        require(gibbs_steps <= 1_000_000, "n_gibbs_steps", "at most 1000000", gibbs_steps)?;
        let down = self.top.down();
        let layers: Vec<_> = [&self.top.up, &down]
            .into_iter()
            .chain(self.generative.iter().rev())
            .map(Layer::view)
            .collect();
        let places = std::iter::repeat_n([1, 0], gibbs_steps).flatten().chain(1..layers.len());
        let mut steps = memory::collect(places.map(|place| (place, Activation::Logistic, draws)))?;
        steps.last_mut().into_iter().for_each(|last| last.2 &= self.is_binary);
        let mut rows = walk(top, Span::UNIT, &layers, &steps, seed, ctx)?;
        rows.values_mut()
            .iter_mut()
            .for_each(|value| *value = T::of(self.span.low + self.span.width * value.f64()));
        Ok(rows)
    }

    fn reconstruction_error(&self, x: Data, ctx: Context) -> Result<f64> {
        self.check()?;
        let codes = self.encode(x, ctx)?;
        let restored = self.decode(codes.view().into(), ctx)?;
        let mut row = memory::zeros(x.n_cols())?;
        let mut squares = 0.0;
        for (i, restored) in restored.view().rows().enumerate() {
            x.read_row(i, &mut row);
            squares += row.iter().zip(restored).map(|(a, b)| (a - b.f64()).powi(2)).sum::<f64>();
        }
        Ok(squares / restored.values().len() as f64)
    }
}
