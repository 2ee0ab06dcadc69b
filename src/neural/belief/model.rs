//! A fitted deep belief network: passing rows up through it, and generating rows from it.

use crate::error::{require, require_size};
use crate::neural::activation::Activation;
use crate::neural::forward::{Stage, forward, run_stages};
use crate::neural::input_range::InputRange;
use crate::neural::layer::{Layer, LayerView, check_shapes};
use crate::neural::rbm;
use crate::rng::Rng;
use crate::{Context, Data, Float, Matrix, Result, memory};

/// The most Gibbs steps for one sample. The limit bounds the memory for the list of stages.
const MAX_GIBBS_STEPS: usize = 1_000_000;

/// A deep belief network. Its layers work on rows whose `input_range` has been mapped to [0, 1].
///
/// Its methods fail if their input is not finite, or has the wrong number of columns.
#[derive(Debug, Clone, PartialEq)]
pub struct Model<T> {
    /// The layers from the visible units up to the lower layer of the top RBM.
    pub recognition: Vec<Layer<T>>,
    /// For each recognition layer, the layer that leads back down.
    pub generative: Vec<Layer<T>>,
    /// The RBM that forms the top two layers.
    pub top: rbm::Model<T>,
    /// The values of the data that count as 0 and 1.
    pub input_range: InputRange,
    /// Whether the data had only those two values. If it had others, generated visible units are
    /// left as probabilities, and not drawn.
    pub is_binary: bool,
    /// The mean squared reconstruction error on up to 1,000 of the training rows: before
    /// wake-sleep, and after each of its epochs.
    pub reconstruction_errors: Vec<f64>,
}

/// How top units are passed down to the visible ones.
enum Descent {
    /// Each layer passes on its probabilities.
    MeanField,
    /// The top RBM first takes some Gibbs steps, and each layer's states are drawn.
    Sampled { n_gibbs_steps: usize, seed: u64 },
}

impl<T: Float> Model<T> {
    /// Fails unless each layer fits the next, in both directions.
    pub(crate) fn check(&self) -> Result<()> {
        self.top.check()?;
        let depth = self.recognition.len();
        require_size("the number of generative layers", self.generative.len(), depth)?;
        for (up, down) in self.recognition.iter().zip(&self.generative) {
            check_shapes(up.weights.n_rows(), [up.view(), down.view(), up.view()])?;
        }

        let upward = self.upward_layers();
        check_shapes(upward[0].weights.n_rows(), upward)?;
        Ok(())
    }

    /// The layers from the visible units to the top ones.
    pub(super) fn upward_layers(&self) -> Vec<LayerView<'_, T>> {
        self.recognition.iter().chain([&self.top.hidden_layer]).map(Layer::view).collect()
    }

    /// For each row, the probability that each top unit is on. Each layer passes its probabilities
    /// up in place of sampled states.
    pub fn transform(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        let logistic = Activation::Logistic;
        forward(x, self.input_range, &self.upward_layers(), logistic, logistic, ctx)
    }

    /// The rows that some `top` units stand for, in the units of the data. Each layer passes its
    /// probabilities down in place of sampled states.
    pub fn inverse_transform(&self, top: Data, ctx: Context) -> Result<Matrix<T>> {
        self.generate(top, Descent::MeanField, ctx)
    }

    /// Draws `n_samples` rows. Each starts from one of the top RBM's chains, takes `n_gibbs_steps`
    /// there (at most a million), and is passed down. Unless the data was binary, the visible units
    /// are their means.
    pub fn sample(
        &self,
        n_samples: usize,
        n_gibbs_steps: usize,
        seed: u64,
        ctx: Context,
    ) -> Result<Matrix<T>> {
        self.check()?;
        let chains = &self.top.chains;
        let mut starts = Matrix::for_results(n_samples, chains.n_cols())?;
        let first_chain = Rng::new(seed).below(chains.n_rows());
        for (i, start) in starts.chunks_mut(1).enumerate() {
            start.copy_from_slice(chains.row((first_chain + i) % chains.n_rows()));
        }
        self.generate(starts.view().into(), Descent::Sampled { n_gibbs_steps, seed }, ctx)
    }

    fn generate(&self, top: Data, descent: Descent, ctx: Context) -> Result<Matrix<T>> {
        let samples = matches!(descent, Descent::Sampled { .. });
        let (n_gibbs_steps, seed) = match descent {
            Descent::MeanField => (0, 0),
            Descent::Sampled { n_gibbs_steps, seed } => (n_gibbs_steps, seed),
        };
        let is_in_range = n_gibbs_steps <= MAX_GIBBS_STEPS;
        require(is_in_range, "n_gibbs_steps", "at most 1000000", n_gibbs_steps)?;

        // Layer 0 leads up through the top RBM, layer 1 leads down through it, and the rest lead on
        // down to the visible units.
        let top_down = self.top.view().visible_layer();
        let mut layers = vec![self.top.hidden_layer.view(), top_down.view()];
        layers.extend(self.generative.iter().rev().map(Layer::view));

        let order = std::iter::repeat_n([1, 0], n_gibbs_steps).flatten().chain(1..layers.len());
        let stage = |layer| Stage { layer, activation: Activation::Logistic, samples };
        let mut stages = memory::collect(order.map(stage))?;
        if let Some(visible) = stages.last_mut() {
            visible.samples &= self.is_binary;
        }

        let mut rows = run_stages(top, InputRange::UNIT, &layers, &stages, seed, ctx)?;
        let InputRange { low, width } = self.input_range;
        for value in rows.values_mut() {
            *value = T::of(low + width * value.f64());
        }
        Ok(rows)
    }

    /// The mean squared difference between `x` and the inverse transform of its transform.
    pub(super) fn reconstruction_error(&self, x: Data, ctx: Context) -> Result<f64> {
        self.check()?;
        let codes = self.transform(x, ctx)?;
        let reconstruction = self.inverse_transform(codes.view().into(), ctx)?;

        let mut row = memory::zeros(x.n_cols())?;
        let mut squared_error = 0.0;
        for (i, reconstructed) in reconstruction.view().rows().enumerate() {
            x.read_row(i, &mut row);
            let differences = row.iter().zip(reconstructed).map(|(a, b)| a - b.f64());
            squared_error += differences.map(|difference| difference.powi(2)).sum::<f64>();
        }
        Ok(squared_error / reconstruction.values().len() as f64)
    }
}
