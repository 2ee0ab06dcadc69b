//! Neural networks: backpropagation, restricted Boltzmann machines, and wake-sleep.
//!
//! All are stacks of dense [`Layer`]s, in `f32` or `f64`. Training holds the weights, the optimiser's
//! state and one batch, and a step allocates nothing.

mod activation;
pub mod belief;
mod grid;
pub mod mlp;
mod network;
pub mod rbm;

pub use activation::Activation;
pub use network::{Layer, LayerView, Span, forward};
