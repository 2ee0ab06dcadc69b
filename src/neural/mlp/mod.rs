//! Multi-layer perceptrons, trained by backpropagation (Rumelhart, Hinton and Williams, 1986).
//!
//! For each batch, the objective is (Σ weight × loss + ½ α |W|²) / Σ weight. A row costs about three
//! multiply-adds for each weight: one forward, one back, and one for the gradient.

mod backprop;
mod lbfgs;
mod optimiser;
mod stochastic;
mod targets;

pub use optimiser::{Optimiser, Schedule};
pub use stochastic::{Progress, Stochastic, Validation};
pub use targets::{Examples, Targets};

use super::grid::Grid;
use super::network::check_chain;
use super::{Activation, Layer, Span};
use crate::error::{require, same_size};
use crate::rng::Rng;
use crate::{Context, Error, Float, Result};

/// The method of training.
#[derive(Debug, Clone, Copy)]
pub enum Solver<'a> {
    /// Steps on small batches.
    Stochastic(Stochastic<'a>),
    /// Limited-memory BFGS on all rows at once.
    Lbfgs {
        /// The most evaluations of the objective.
        max_evaluations: usize,
    },
}

/// The settings of [`fit`].
#[derive(Debug, Clone, Copy)]
pub struct Params<'a> {
    /// That of the hidden layers.
    pub activation: Activation,
    /// α.
    pub alpha: f64,
    /// Steps are taken as if X had this span brought to [0, 1]. The layers still take X as it is.
    pub span: Span,
    /// The method.
    pub solver: Solver<'a>,
    /// The least improvement that counts; for L-BFGS, the greatest slope that counts as none.
    pub tol: f64,
    /// The most epochs, or steps of L-BFGS.
    pub max_iter: usize,
}

/// A network, and all that is needed to go on training it.
#[derive(Debug, Clone, PartialEq)]
pub struct Model<T> {
    /// The last gives scores: for probabilities, see [`softmax`](crate::optim::softmax).
    pub layers: Vec<Layer<T>>,
    /// The optimiser's running means, each shaped as the layers are. Empty until it has taken a step.
    pub moments: Vec<Vec<Layer<T>>>,
    /// How far training has come.
    pub progress: Progress,
}

/// What one call of [`fit`] did.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Report {
    /// The objective during each epoch, or after each step of L-BFGS. A squared error is the mean
    /// over the targets.
    pub losses: Vec<f64>,
    /// The accuracy or R² on the validation rows, after each epoch.
    pub scores: Vec<f64>,
    /// The epochs or steps.
    pub n_iter: usize,
    /// Whether it stopped before `max_iter`.
    pub converged: bool,
}

impl<T: Float> Model<T> {
    /// A network with `sizes` units, from the inputs to the outputs. Its first layers are the
    /// `given` ones, for inputs in the `span`, and the rest are small and random (Glorot and Bengio, 2010).
    pub fn new(
        sizes: &[usize],
        activation: Activation,
        mut given: Vec<Layer<T>>,
        span: Span,
        seed: u64,
    ) -> Result<Self> {
        require(
            sizes.len() >= 2 && given.len() < sizes.len(),
            "the number of layers",
            "at least 1, and that of those given",
            sizes.len(),
        )?;
        span.check()?;
        for (layer, size) in given.iter().zip(&sizes[1..]) {
            same_size("the size of a starting layer", layer.biases.len(), *size)?;
        }
        let mut rng = Rng::new(seed);
        for pair in sizes.windows(2).skip(given.len()) {
            let spread = if activation == Activation::Logistic { 2.0 } else { 6.0 };
            let bound = (spread / (pair[0] as f64 + pair[1] as f64)).sqrt();
            let mut grid = Grid::zeros(pair[0].saturating_add(1), pair[1])?;
            grid.rows_mut()
                .for_each(|row| row.fill_with(|| T::of(bound * (2.0 * rng.uniform() - 1.0))));
            given.push(Layer::of(&grid));
        }
        check_chain(sizes[0], given.iter().map(Layer::view))?;
        let first = given.remove(0).after(span.width.recip(), -span.low / span.width);
        given.insert(0, first);
        Ok(Self { layers: given, moments: Vec::new(), progress: Progress::new(seed) })
    }
}

/// Trains a `model` further. Any division of the epochs among calls gives the same weights.
pub fn fit<T: Float>(
    model: Model<T>,
    examples: Examples,
    params: &Params,
    ctx: Context,
) -> Result<(Model<T>, Report)> {
    let Model { layers, moments, mut progress } = model;
    let span = params.span;
    require(!layers.is_empty(), "the number of layers", "at least 1", 0)?;
    let n_outputs = check_chain(examples.x.n_cols(), layers.iter().map(Layer::view))?;
    examples.check(n_outputs, ctx)?;
    span.check()?;
    let inner = |(place, layer): (usize, Layer<T>)| {
        if place == 0 { layer.after(span.width, span.low) } else { layer }
    };
    let grids = layers.into_iter().enumerate().map(inner).map(|layer| layer.view().grid());
    let mut network = backprop::Network::new(grids.collect::<Result<_>>()?, examples.x, params)?;
    let (moments, report) = match &params.solver {
        Solver::Stochastic(settings) => stochastic::train(
            &mut network,
            moments,
            &mut progress,
            examples,
            settings,
            params,
            ctx,
        )?,
        Solver::Lbfgs { max_evaluations } => {
            (Vec::new(), lbfgs::train(&mut network, examples, *max_evaluations, params, ctx)?)
        }
    };
    if !network.is_finite() {
        return Err(Error::Overflow { what: "A weight" });
    }
    let outer = |(place, layer): (usize, Layer<T>)| match place {
        0 => layer.after(span.width.recip(), -span.low / span.width),
        _ => layer,
    };
    let layers = network.layers.iter().map(Layer::of).enumerate().map(outer).collect();
    Ok((Model { layers, moments, progress }, report))
}
