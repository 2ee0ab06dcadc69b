//! Neural networks: multi-layer perceptrons ([`mlp`]), restricted Boltzmann machines ([`rbm`]) and
//! deep belief networks ([`belief`]).
//!
//! Each is a stack of dense [`Layer`]s, whose precision, `f32` or `f64`, is the type parameter of
//! its `fit`. Training holds the weights, the optimiser's state and one batch, and a step allocates
//! nothing.

mod activation;
pub mod belief;
mod forward;
mod input_range;
mod layer;
pub mod mlp;
mod padded;
pub mod rbm;
mod sampling;

pub use activation::Activation;
pub(crate) use forward::forward;
pub use input_range::InputRange;
pub use layer::Layer;
pub(crate) use layer::LayerView;
