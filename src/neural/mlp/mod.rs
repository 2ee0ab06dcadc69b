//! Multi-layer perceptrons, trained by backpropagation (Rumelhart, Hinton and Williams, 1986).
//!
//! With sample weights s, the objective on a batch is
//!
//! ```text
//! (Σ s loss + ½ α |W|²) / Σ s
//! ```
//!
//! where the kind of [`Targets`] decides the loss, and W leaves out the biases. A row costs about
//! three multiply-adds for each weight: one forward, one backward, and one for the gradient.
//!
//! ```
//! use mlrs::neural::mlp::{self, Solver, Targets};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], 4, 2)?);
//! let xor = [0, 1, 1, 0];
//! let solver = Solver::Lbfgs { max_evaluations: 1000 };
//! let params = mlp::Params { solver, ..Default::default() };
//! let model = mlp::fit::<f64>(x, Targets::Classes(&xor), None, &params, Context::default())?;
//! assert_eq!(model.predict_class(x, Context::default())?, xor);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod backprop;
mod dataset;
mod full_batch;
mod loss;
mod model;
mod optimiser;
mod params;
mod state;
mod stochastic;
mod train;
mod validation;

pub use dataset::{Dataset, Targets};
pub use model::{Model, fit, fit_pretrained, resume};
pub use optimiser::{Optimiser, Schedule};
pub use params::{Params, Solver, Stochastic};
pub use state::Report;
pub(crate) use state::{Progress, StateView, TrainingState};
pub(crate) use train::train;
pub use validation::Validation;
