//! Deep belief networks (Hinton, Osindero and Teh, 2006).
//!
//! The top two layers form an RBM. Each layer below them is drawn from the one above by
//! *generative* weights, and *recognition* weights infer each layer from the one below.
//!
//! [`fit`] first learns the layers one at a time as RBMs, and unties the weights of each into those
//! two sets. It then trains them all together by the wake-sleep algorithm. In both stages each
//! epoch visits the rows in a new order, and the learning rate falls linearly to zero. A row costs
//! a few multiply-adds for each weight.
//!
//! ```
//! use mlrs::neural::belief;
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 0.0, 1.0, 1.0, 1.0, 0.0], 2, 3)?);
//! let params = belief::Params { hidden_layer_sizes: vec![4, 2], ..Default::default() };
//! let ctx = Context::default();
//! let model = belief::fit::<f32>(x, &params, ctx)?;
//! assert_eq!(model.transform(x, ctx)?.n_cols(), 2);
//! assert_eq!(model.sample(5, 100, 0, ctx)?.n_cols(), 3);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod epochs;
mod model;
mod pretrain;
mod wake_sleep;

pub use model::Model;
pub(crate) use pretrain::pretrain;
pub(crate) use wake_sleep::fine_tune;

use super::rbm::TrainingRun;
use crate::rng::Rng;
use crate::{Context, Data, Float, Result};

/// The parameters of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The number of units in each hidden layer, from the bottom up. There must be at least one
    /// layer. The default is two layers of 256.
    pub hidden_layer_sizes: Vec<usize>,
    /// The initial learning rate of pre-training: above 0. The default is 0.1.
    pub learning_rate: f64,
    /// The number of epochs of pre-training, for each layer. The default is 10, and small data sets
    /// need more.
    pub n_iter: usize,
    /// The initial learning rate of wake-sleep: above 0. The default is 0.02.
    pub wake_sleep_learning_rate: f64,
    /// The number of epochs of wake-sleep. The default is 10.
    pub wake_sleep_iter: usize,
    /// The number of rows in a batch, and of Gibbs chains: at least 1. The default is 24.
    pub batch_size: usize,
    /// The seed for the initial weights, for shuffling and for sampling. The default is 0.
    pub seed: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            hidden_layer_sizes: vec![256, 256],
            learning_rate: 0.1,
            n_iter: 10,
            wake_sleep_learning_rate: 0.02,
            wake_sleep_iter: 10,
            batch_size: 24,
            seed: 0,
        }
    }
}

/// Fits a network to the rows of `x`. Unless its values lie in [0, 1], their range is mapped to
/// that.
///
/// # Errors
///
/// Fails if a parameter is out of range, if `x` is not finite, or if the weights overflow.
pub fn fit<T: Float>(x: Data, params: &Params, ctx: Context) -> Result<Model<T>> {
    let seed = |stage| Rng::derive_seed(params.seed, stage);
    let pretraining = TrainingRun::new(params.learning_rate, params.n_iter, seed(0))?;
    let fine_tuning =
        TrainingRun::new(params.wake_sleep_learning_rate, params.wake_sleep_iter, seed(1))?;

    let ctx = ctx.subtask(0.5);
    let model = pretrain(x, &params.hidden_layer_sizes, params.batch_size, &pretraining, ctx)?;
    fine_tune(&model, x, &fine_tuning, ctx)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;

    #[test]
    fn a_network_learns_to_reconstruct_two_patterns_in_their_own_units() {
        let table = Matrix::from_fn(8, 6, |i, j| if (i + j) % 2 == 0 { 10.0 } else { 30.0 });
        let x = Data::from(table.view());
        let ctx = Context::with_threads(1);
        let params = Params {
            hidden_layer_sizes: vec![7, 5],
            learning_rate: 1.0,
            n_iter: 100,
            batch_size: 4,
            ..Params::default()
        };
        let model = fit::<f64>(x, &params, ctx).unwrap();

        // Always answering with the mean has a squared error of 100.
        assert_eq!(model.reconstruction_errors.len(), params.wake_sleep_iter + 1);
        assert!(model.reconstruction_errors[params.wake_sleep_iter] < 25.0);
        let samples = model.sample(5, 2, 0, ctx).unwrap();
        assert!(samples.values().iter().all(|&value| value == 10.0 || value == 30.0));
    }
}
