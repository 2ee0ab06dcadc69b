//! Newton's method with a line search, for a convex loss plus an elastic-net penalty. Under an L1
//! penalty it is the proximal Newton method (Lee, Sun and Saunders, 2014).
//!
//! Each iteration of [`minimize`] does four things:
//!
//! 1. It minimises a quadratic model of the loss plus the penalty, which gives a direction. The
//!    solver depends on the penalty and on the forms of its [`Hessian`] that the loss can afford.
//! 2. It compares the Newton decrement, the decrease that the direction predicts, with the
//!    tolerance. A small decrement only suggests an optimum, since one outlier can hide any gain
//!    from the Hessian, so the loss has to confirm it.
//! 3. It searches along the direction, and moves.
//! 4. It stops at a confirmed optimum, or when it has stalled.
//!
//! An iteration costs a gradient, a direction, and one pass over the data to find how the scores
//! change along that. A loss that keeps its scores needs no further pass for the line search.
//!
//! The logistic loss, the piecewise quadratic losses of the linear SVMs, and the smoothed loss of
//! Crammer and Singer each implement [`NewtonProblem`].

mod cholesky;
mod direction;
mod driver;

pub(crate) use cholesky::{Factorization, cholesky_with_inflation};
pub(crate) use direction::{Hessian, Point};
pub(crate) use driver::{Limits, NewtonProblem, Proposal, Report, minimize};
