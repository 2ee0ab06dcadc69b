//! Losses, penalties and the solvers that minimise them.

pub(crate) mod active_set;
pub(crate) mod conjugate_gradient;
pub(crate) mod coordinate_descent;
pub(crate) mod gradient_descent;
pub(crate) mod lbfgs;
pub(crate) mod line_search;
pub(crate) mod penalty;
pub(crate) mod softmax;
pub(crate) mod stationarity;
