//! Support vector machines.
//!
//! [`svc`], [`svr`] and [`one_class`] pose the same form of dual problem to one solver, and store
//! the result as a [`Model`] in libsvm's layout. [`linear`] has its own solvers for machines
//! without a kernel.
//!
//! To read the code, follow a fit downwards:
//!
//! | file | job |
//! | --- | --- |
//! | `svc`, `svr`, `one_class` | pose the dual problem, and assemble the model |
//! | `nu` | the start and the tolerance of a problem whose sums are fixed by ν |
//! | `nu_search` | for a linear kernel, the C or ε that gives a ν, where SMO is slow |
//! | `dual` | the problem and its KKT conditions |
//! | `solver`, `working_set` | decomposition and shrinking |
//! | `smo`, `working_kernel` | sequential minimal optimisation within a working set, and its kernel |
//! | `cache`, `kernel_product` | the update of the residuals, from kernel values stored or computed |
//! | `kernel_matrix`, `strips` | kernel values, and the rows that they are computed from |
//! | `predict`, `one_vs_one`, `platt` | decision values, votes and probabilities |
//! | `primal` | for a linear kernel, a primal solver that takes over where SMO is slow |
//! | `solution`, `model` | the result of one dual problem, and all of those merged |
//! | `params`, `kernel`, `classes` | the settings, the kernel functions, and checks of the labels |
//!
//! The dot products behind the kernel values are computed by the matrix product in `data/tile.rs`.

mod cache;
mod classes;
mod dual;
mod kernel;
mod kernel_matrix;
mod kernel_product;
pub mod linear;
mod model;
mod nu;
mod nu_search;
pub mod one_class;
mod one_vs_one;
mod params;
mod platt;
mod predict;
mod primal;
mod smo;
mod solution;
mod solver;
mod strips;
pub mod svc;
pub mod svr;
mod working_kernel;
mod working_set;

pub use kernel::{Kernel, scaled_gamma};
pub use model::Model;
pub(crate) use model::ModelView;
pub use params::Params;
pub use platt::Sigmoid;
