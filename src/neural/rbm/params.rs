//! The parameters of a restricted Boltzmann machine.

use crate::Result;
use crate::error::require;

/// The parameters of [`fit`](super::fit). The defaults are scikit-learn's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// The number of hidden units: at least 1. The default is 256.
    pub n_components: usize,
    /// The factor on the mean gradient of a batch: above 0. The default is 0.1.
    pub learning_rate: f64,
    /// The number of rows in a batch, and of Gibbs chains: at least 1. The default is 10.
    pub batch_size: usize,
    /// The number of epochs, or passes over the rows. The default is 10.
    pub n_iter: usize,
    /// The seed for the initial weights and for sampling. The default is 0.
    pub seed: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self { n_components: 256, learning_rate: 0.1, batch_size: 10, n_iter: 10, seed: 0 }
    }
}

/// One run of training, for a machine or a belief network whose shape is already fixed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct TrainingRun {
    pub learning_rate: f64,
    pub n_epochs: usize,
    pub seed: u64,
}

impl TrainingRun {
    pub fn new(learning_rate: f64, n_epochs: usize, seed: u64) -> Result<Self> {
        let is_valid = learning_rate > 0.0 && learning_rate.is_finite();
        require(is_valid, "learning_rate", "finite and above 0", learning_rate)?;
        Ok(Self { learning_rate, n_epochs, seed })
    }
}
