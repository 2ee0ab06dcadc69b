//! What training starts from, and what it leaves behind.

use crate::error::{require, require_size};
use crate::neural::activation::Activation;
use crate::neural::input_range::InputRange;
use crate::neural::layer::{Layer, LayerView, check_shapes};
use crate::neural::padded::PaddedMatrix;
use crate::rng::Rng;
use crate::{Float, Result};

/// What one run of training did.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    /// The mean objective during each epoch, or the objective after each iteration of L-BFGS. A
    /// squared error counts as its mean over the outputs.
    pub losses: Vec<f64>,
    /// The accuracy or R² on the validation rows after each epoch, if there are any.
    pub validation_scores: Vec<f64>,
    /// The number of epochs or iterations.
    pub n_iter: usize,
    /// Whether training stopped by its own criterion, and not at a limit.
    pub converged: bool,
}

/// A network, and everything needed to go on training it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct TrainingState<T> {
    /// The first layer takes the data as it is, and the last has no activation.
    pub layers: Vec<Layer<T>>,
    /// The optimiser's moments, each shaped like the layers. It is empty before the first step.
    pub moments: Vec<Vec<Layer<T>>>,
    pub progress: Progress,
}

/// A borrowed [`TrainingState`].
pub(crate) struct StateView<'a, T> {
    pub layers: Vec<LayerView<'a, T>>,
    pub moments: Vec<Vec<LayerView<'a, T>>>,
    pub progress: Progress,
}

/// The counters and records that stochastic training carries from one run to the next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Progress {
    /// The seed for each epoch's order, each step's dropout, and the validation split.
    pub seed: u64,
    pub n_epochs: usize,
    /// The number of steps that the moments have accumulated.
    pub n_steps: usize,
    /// The number of rows visited, over all epochs.
    pub n_rows_seen: usize,
    /// The number of epochs since the last improvement.
    pub n_stalled_epochs: usize,
    /// The factor that the adaptive schedule has put on the learning rate.
    pub rate_factor: f64,
    /// The lowest loss of any epoch.
    pub best_loss: f64,
    /// The highest validation score of any epoch.
    pub best_score: f64,
    /// The objective at the very first step, against which divergence is judged.
    pub initial_loss: f64,
    /// |W|² at that step. It is zero until then.
    pub initial_squared_norm: f64,
}

impl Progress {
    fn new(seed: u64) -> Self {
        Self {
            seed,
            n_epochs: 0,
            n_steps: 0,
            n_rows_seen: 0,
            n_stalled_epochs: 0,
            rate_factor: 1.0,
            best_loss: f64::INFINITY,
            best_score: f64::NEG_INFINITY,
            initial_loss: 0.0,
            initial_squared_norm: 0.0,
        }
    }
}

impl<T: Float> TrainingState<T> {
    pub fn view(&self) -> StateView<'_, T> {
        StateView {
            layers: self.layers.iter().map(Layer::view).collect(),
            moments: self.moments.iter().map(|m| m.iter().map(Layer::view).collect()).collect(),
            progress: self.progress,
        }
    }

    /// An untrained network with `sizes` units, from the inputs to the outputs. Its first layers
    /// are the `pretrained` ones, and the rest are random. They are all taken to work on inputs
    /// whose `input_range` has been mapped to [0, 1].
    pub fn new(
        sizes: &[usize],
        activation: Activation,
        pretrained: Vec<Layer<T>>,
        input_range: InputRange,
        seed: u64,
    ) -> Result<Self> {
        let is_valid = sizes.len() >= 2 && pretrained.len() < sizes.len();
        let allowed = "at least 1, and that of those given";
        require(is_valid, "the number of layers", allowed, sizes.len())?;
        input_range.check()?;
        for (layer, &size) in pretrained.iter().zip(&sizes[1..]) {
            require_size("the size of a starting layer", layer.biases.len(), size)?;
        }

        let mut layers = pretrained;
        let mut rng = Rng::new(seed);
        for shape in sizes.windows(2).skip(layers.len()) {
            layers.push(glorot_uniform(shape[0], shape[1], activation, &mut rng)?);
        }
        check_shapes(sizes[0], layers.iter().map(Layer::view))?;

        layers[0].adapt_to_raw_inputs(input_range);
        Ok(Self { layers, moments: Vec::new(), progress: Progress::new(seed) })
    }
}

/// A layer with uniform random weights and biases (Glorot and Bengio, 2010). The bounds are
/// scikit-learn's.
fn glorot_uniform<T: Float>(
    fan_in: usize,
    fan_out: usize,
    activation: Activation,
    rng: &mut Rng,
) -> Result<Layer<T>> {
    let factor = if activation == Activation::Logistic { 2.0 } else { 6.0 };
    let bound = (factor / (fan_in as f64 + fan_out as f64)).sqrt();
    let draw = |_, _| T::of(bound * (2.0 * rng.uniform() - 1.0));
    Ok(Layer::from_packed(PaddedMatrix::from_fn(fan_in.saturating_add(1), fan_out, draw)?))
}
