//! The fitted tree that every grower makes and every reader walks.
//!
//! A [`Tree`] has nodes, splits, node weights and leaf values. It knows nothing of the criterion or
//! the algorithm that grew it, so one type serves forests, boosting and trees from other libraries.
//!
//! - [`TreeBuilder`] is the one way to make a tree, and checks what it is given.
//! - [`Node`] is the one way to read a tree.
//! - An [`Ensemble`] is a base score plus a sum or a mean of trees.
//! - A [`Predictor`] is an ensemble packed for fast prediction.
//! - An [`Explainer`] gives the Shapley values of an ensemble's predictions.
//!
//! ```
//! use mlrs::tree::model::{Aggregation, Ensemble, Member, Missing, Outputs};
//! use mlrs::tree::model::{Predictor, Split, TreeBuilder};
//! use mlrs::{Context, MatrixView};
//!
//! let mut builder = TreeBuilder::new(1, Outputs::values(1)?);
//! let split = Split::Threshold { feature: 0, threshold: 5.0, missing: Missing::First };
//! let children = builder.split(TreeBuilder::ROOT, split)?;
//! builder.set_values(children.start, [(0, -1.0)])?;
//! builder.set_values(children.start + 1, [(0, 2.0)])?;
//! let stump = builder.build()?;
//! assert_eq!(stump.root().children().count(), 2);
//!
//! let ensemble = Ensemble {
//!     outputs: Outputs::values(1)?,
//!     base_scores: vec![10.0],
//!     aggregation: Aggregation::Sum,
//!     members: vec![Member { tree: &stump, column: None, scale: 1.0 }; 3],
//! };
//! let ctx = Context::default();
//! let x = MatrixView::new(&[4.0, 6.0], 2, 1)?.into();
//! assert_eq!(Predictor::new(&ensemble, ctx)?.predict(x, ctx)?.values(), [7.0, 16.0]);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod builder;
mod dependence;
mod ensemble;
mod layout;
mod narrow;
mod outputs;
mod predictor;
#[cfg(test)]
mod random_trees;
mod shap;
mod split;
mod tree;

pub use builder::TreeBuilder;
pub use ensemble::{Aggregation, Ensemble, Member};
pub use outputs::Outputs;
pub use predictor::Predictor;
pub use shap::Explainer;
#[cfg(feature = "python")]
pub(crate) use shap::{Players, Survey};
pub use split::{Missing, Split};
pub(crate) use tree::MAX_SIZE;
pub use tree::{Node, Tree};
