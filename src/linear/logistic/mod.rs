//! Logistic regression, binary and multinomial. [`fit()`] minimises
//!
//! ```text
//! -Σ sample_weight ln p(y | x) + l1 |W|₁ + ½ l2 |W|²
//! ```
//!
//! where p is the softmax of the scores x Wᵀ + b. Of two classes, the first has the score 0. The
//! default solver is Newton's method, which does not depend on the offsets or units of the columns.
//!
//! ```
//! use mlrs::linear::logistic::{self, Outcome, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[-2.0, -1.0, 1.0, 2.0], 4, 1)?);
//! let ctx = Context::default();
//!
//! let model = logistic::fit(x, &[0, 0, 1, 1], None, &Params::default(), ctx)?;
//! assert_eq!(model.outcome, Outcome::Converged);
//! assert_eq!(model.predict(x, ctx)?, [0, 0, 1, 1]);
//! assert!(model.predict_proba(x, ctx)?.row(3)[1] > 0.8);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Files
//!
//! | file | job |
//! | --- | --- |
//! | `params`, `model` | the settings, and the fitted classifier |
//! | `fit` | checks the input, and chooses the precision and the solver |
//! | `path`, `cross_validation` | the fits under many penalties, and their scores in each fold |
//! | `lockstep`, `fold_losses` | the paths of several folds at once, and their shared passes |
//! | `parametrization` | converts between a model's coefficients and a solver's weights |
//! | `loss` | the trait through which solvers get the loss, its gradient and its Hessian |
//! | `local`, `remote` | that trait for rows in memory, and for rows in partitions, as with Dask |
//! | `newton` | poses the problem to `optim::newton`, which has the loop |
//! | `newton_cg` | the Newton direction by conjugate gradients |
//! | `preconditioner`, `basis` | its preconditioners; `basis` is for nearly dependent columns |
//! | `columns` | the Hessian as coordinate descent reads it, under an L1 penalty |
//! | `distinct` | merges the repeats among wide dense rows into weights |
//! | `row_span` | a start for wide dense data, from a fit in the span of its rows |
//! | `separation` | detects separable classes, for which an unpenalised fit has no optimum |
//!
//! The passes over X are in `linalg::design`, and the softmax is in `optim::softmax`.

mod basis;
mod columns;
mod cross_validation;
mod distinct;
mod fit;
mod fold_losses;
mod local;
mod lockstep;
mod loss;
mod model;
mod newton;
mod newton_cg;
mod parametrization;
mod params;
mod path;
mod preconditioner;
pub(crate) mod remote;
mod row_span;
mod separation;

pub use cross_validation::{FoldPath, LabeledRows, cross_validate};
pub use fit::fit;
pub(super) use local::LocalLoss;
pub(super) use loss::LogisticLoss;
pub use model::{Model, Outcome};
pub(super) use parametrization::Parametrization;
pub use params::{Intercept, Params, Solver, WarmStart};
