//! Linear support vector classification, and [`regression`] by the same solvers.
//!
//! [`fit()`] trains one machine for each class against the rest, or one in all for two classes.
//! Each minimises
//!
//! ```text
//! penalty(w) + C Σ sample_weight loss(1 - y w·a)
//! ```
//!
//! where y is ±1, and a is a row with one more feature: a constant, whose weight gives the
//! intercept. So the intercept is penalised too, as in liblinear. [`Objective::CrammerSinger`]
//! trains all classes jointly instead.
//!
//! ```
//! use mlrs::svm::linear::{self, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[-2.0, -1.0, 1.0, 2.0], 4, 1)?);
//! let ctx = Context::default();
//!
//! let model = linear::fit(x, &[0, 0, 1, 1], None, &Params::default(), ctx)?;
//! assert!(model.converged);
//! assert_eq!(model.predict(x, ctx)?, [0, 0, 1, 1]);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Files
//!
//! | file | job |
//! | --- | --- |
//! | `params`, `model` | the settings, and the fitted classifier |
//! | `fit` | checks the input, and poses a problem for each class |
//! | `binary` | one class against the rest, and the choice of its solver |
//! | `regression` | the same for a tube around a numeric target |
//! | `dual`, `descent` | dual coordinate descent: its rounds, and its plain and accelerated passes |
//! | `newton`, `loss`, `hessian` | Newton's method in the primal, for a piecewise quadratic loss |
//! | `row_gram` | the Newton direction for dense data with fewer rows than columns |
//! | `multipliers` | the augmented Lagrangian method for the hinge, which calls `newton` |
//! | `crammer_singer/` | the counterparts of those solvers for the joint multiclass objective |

mod binary;
mod crammer_singer;
mod descent;
mod dual;
mod fit;
mod hessian;
mod loss;
mod model;
pub(super) mod multipliers;
mod newton;
mod params;
pub mod regression;
mod row_gram;

pub use fit::fit;
pub use model::Model;
pub use params::{Objective, Params};
