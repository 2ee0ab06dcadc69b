//! Least squares by repeated passes over the data, with no d × d matrix.

mod centered;
mod conjugate_gradients;
mod deflation;
mod gradient_descent;
mod objective;
mod sliced;

pub(super) use conjugate_gradients::{Preconditioning, conjugate_gradients};
pub(super) use gradient_descent::gradient_descent;
