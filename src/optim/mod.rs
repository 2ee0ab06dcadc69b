//! Losses, penalties and the solvers that minimise them.
//!
//! [`newton`] is the main solver of the linear classifiers. It finds each direction by a
//! factorisation, by [`conjugate_gradient`], or under an L1 [`penalty`] by [`coordinate_descent`]
//! or the [`active_set`] method. It then runs a [`line_search`], and checks a claimed optimum with
//! the test in [`stationarity`].
//!
//! The lasso runs the same coordinate descent on a [`working_set`], and stops on the
//! [`duality_gap`]. [`multi_task`] is its block form, for several targets.
//!
//! [`coordinate_hessian`] has the forms of a Hessian that coordinate descent reads, one of which is
//! a [`sparse_gram`] matrix. [`softmax`] is the cross-entropy loss, and [`gradient_descent`] and
//! [`lbfgs`] are the first-order solvers.
//!
//! Throughout, *weights* are the coefficients of a design matrix: a row for each of its columns,
//! with one value in that row for each output. An *outlier* is a row of the data whose norm is
//! orders of magnitude above the others', such as one that holds the sentinel 999999999.

pub(crate) mod active_set;
pub(crate) mod conjugate_gradient;
pub(crate) mod coordinate_descent;
pub(crate) mod coordinate_hessian;
pub(crate) mod duality_gap;
pub(crate) mod gradient_descent;
pub(crate) mod lbfgs;
pub(crate) mod line_search;
pub(crate) mod multi_task;
pub(crate) mod newton;
pub(crate) mod penalty;
pub(crate) mod softmax;
pub(crate) mod sparse_gram;
pub(crate) mod stationarity;
pub(crate) mod working_set;
