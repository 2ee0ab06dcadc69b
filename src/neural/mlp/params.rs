//! The parameters of a multi-layer perceptron.

use super::optimiser::Optimiser;
use super::validation::Validation;
use crate::Result;
use crate::error::require;
use crate::neural::activation::Activation;

/// The parameters of [`fit`](super::fit). The defaults are scikit-learn's.
#[derive(Debug, Clone)]
pub struct Params<'a> {
    /// The number of units in each hidden layer, each at least 1. The default is one layer of 100.
    pub hidden_layer_sizes: Vec<usize>,
    /// The activation of the hidden layers. The default is ReLU.
    pub activation: Activation,
    /// The strength α of the L2 penalty: at least 0. The default is 1e-4.
    pub alpha: f64,
    /// The method of training. The default is Adam.
    pub solver: Solver<'a>,
    /// The smallest improvement in an epoch that counts as one. For L-BFGS, it is the largest entry
    /// of the gradient that counts as zero. It is at least 0, and the default is 1e-4.
    pub tol: f64,
    /// The most epochs, or iterations of L-BFGS. The default is 200.
    pub max_iter: usize,
    /// The seed for the initial weights, shuffling, dropout and the validation split. The default
    /// is 0.
    pub seed: u64,
}

/// The method of training.
#[derive(Debug, Clone, Copy)]
pub enum Solver<'a> {
    /// Gradient steps on small batches.
    Stochastic(Stochastic<'a>),
    /// Limited-memory BFGS on all the rows at once, which suits small data sets.
    Lbfgs {
        /// No iteration begins after this many evaluations of the objective.
        max_evaluations: usize,
    },
}

/// The parameters of [`Solver::Stochastic`].
#[derive(Debug, Clone, Copy)]
pub struct Stochastic<'a> {
    /// The rule that turns a gradient into a step. The default is Adam.
    pub optimiser: Optimiser,
    /// The initial learning rate: above 0. The default is 1e-3.
    pub learning_rate: f64,
    /// The number of rows in a batch: at least 1. The default is 200.
    pub batch_size: usize,
    /// Whether each epoch visits the rows in a new order. The default is true.
    pub shuffle: bool,
    /// The probability that a hidden unit is dropped for a row: in [0, 1). The default is 0.
    pub dropout: f64,
    /// Training stops after more than this many epochs without improvement. The default is 10.
    pub n_iter_no_change: usize,
    /// The rows to score after each epoch. The default is none.
    pub validation: Option<Validation<'a>>,
    /// Whether the validation score has to improve, and not the training loss. The weights with the
    /// best score are then kept. It has no effect without `validation`. The default is false.
    pub early_stopping: bool,
}

impl Default for Params<'_> {
    fn default() -> Self {
        Self {
            hidden_layer_sizes: vec![100],
            activation: Activation::Relu,
            alpha: 1e-4,
            solver: Solver::Stochastic(Stochastic::default()),
            tol: 1e-4,
            max_iter: 200,
            seed: 0,
        }
    }
}

impl Default for Stochastic<'_> {
    fn default() -> Self {
        Self {
            optimiser: Optimiser::default(),
            learning_rate: 1e-3,
            batch_size: 200,
            shuffle: true,
            dropout: 0.0,
            n_iter_no_change: 10,
            validation: None,
            early_stopping: false,
        }
    }
}

impl Params<'_> {
    /// Checks the ranges that training itself does not.
    pub(super) fn check(&self) -> Result<()> {
        let alpha = self.alpha;
        require(alpha >= 0.0 && alpha.is_finite(), "alpha", "finite and at least 0", alpha)?;
        require(self.tol >= 0.0, "tol", "at least 0", self.tol)?;
        if let Solver::Stochastic(Stochastic { learning_rate, optimiser, .. }) = self.solver {
            require(learning_rate > 0.0, "learning_rate", "above 0", learning_rate)?;
            optimiser.check()?;
        }
        Ok(())
    }
}
