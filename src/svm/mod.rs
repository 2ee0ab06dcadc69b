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
//! | `pivoting` | an active-set method for such a problem, which takes over where SMO is slow |
//! | `nu_search` | for a linear kernel, the C or ε that gives a ν, where SMO is slow |
//! | `dual` | the problem and its KKT conditions |
//! | `solver`, `working_set`, `shrinking` | decomposition and shrinking |
//! | `smo`, `working_kernel` | sequential minimal optimisation within a working set, and its kernel |
//! | `cache`, `kernel_product` | the update of the residuals, from kernel values stored or computed |
//! | `kernel_matrix`, `strips` | kernel values, and the rows that they are computed from |
//! | `kernel_table`, `formula` | the whole kernel matrix of few rows, and the values of wide rows |
//! | `predict`, `one_vs_one`, `platt` | decision values, votes and probabilities |
//! | `primal` | for a linear kernel, a primal solver that takes over where SMO is slow |
//! | `weightless` | for a linear kernel on many small classes, a model with no weights on the features |
//! | `solution`, `model` | the result of one dual problem, and all of those merged |
//! | `params`, `kernel`, `gamma`, `classes` | the settings, the kernel functions, their scale, and checks of the labels |
//!
//! The dot products behind the kernel values are computed by the matrix product in `data/tile.rs`.

mod cache;
mod classes;
mod dual;
mod formula;
mod gamma;
mod kernel;
mod kernel_matrix;
mod kernel_product;
mod kernel_table;
pub mod linear;
mod model;
mod nu;
mod nu_search;
pub mod one_class;
mod one_vs_one;
mod params;
mod pivoting;
mod platt;
mod predict;
mod primal;
mod shrinking;
mod smo;
mod solution;
mod solver;
mod strips;
pub mod svc;
pub mod svr;
mod weightless;
mod working_kernel;
mod working_set;

pub use gamma::scaled_gamma;
pub use kernel::Kernel;
pub use model::Model;
pub(crate) use model::ModelView;
pub use params::Params;
pub use platt::Sigmoid;
