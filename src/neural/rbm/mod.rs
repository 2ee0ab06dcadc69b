//! Restricted Boltzmann machines, trained by persistent contrastive divergence (Tieleman, 2008).
//!
//! Over binary visible units v and hidden units h, P(v, h) ∝ exp(v W h + a·v + b·h). Training
//! raises the log-likelihood of the data by stochastic gradient ascent. A row costs five
//! multiply-adds for each weight.
//!
//! ```
//! use mlrs::neural::rbm;
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 0.0, 1.0, 1.0, 1.0, 0.0], 2, 3)?);
//! let params = rbm::Params { n_components: 2, ..Default::default() };
//! let model = rbm::fit::<f64>(x, &params, Context::default())?;
//! assert_eq!(model.transform(x, Context::default())?.n_cols(), 2);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod model;
mod params;
mod trainer;

pub use model::Model;
#[cfg(feature = "python")]
pub(crate) use model::ModelView;
pub use params::Params;
pub(crate) use params::TrainingRun;
pub(super) use trainer::Trainer;
pub(crate) use trainer::train;

use crate::rng::Rng;
use crate::{Context, Data, Float, Result};

/// Fits a machine to the rows of `x`, in the order given. Each value is the probability, from 0 to
/// 1, that a visible unit is on.
///
/// # Errors
///
/// Fails if a parameter is out of range, if `x` is not finite, or if the weights overflow.
pub fn fit<T: Float>(x: Data, params: &Params, ctx: Context) -> Result<Model<T>> {
    let start = Model::random(x.n_cols(), params.n_components, params.batch_size, params.seed)?;
    let params = Params { seed: Rng::derive_seed(params.seed, 0), ..*params };
    resume(&start, x, &params, ctx)
}

/// As [`fit`], but it goes on from `model`, which fixes `n_components` and `batch_size`. Give each
/// call a different seed.
pub fn resume<T: Float>(
    model: &Model<T>,
    x: Data,
    params: &Params,
    ctx: Context,
) -> Result<Model<T>> {
    let run = TrainingRun::new(params.learning_rate, params.n_iter, params.seed)?;
    train(model.view(), model.chains.view(), x, &run, ctx)
}
