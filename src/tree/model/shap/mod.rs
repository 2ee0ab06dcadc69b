//! Exact Shapley values of the predictions of an ensemble: TreeSHAP.
//!
//! # The problem
//!
//! The features of a row are the players of a game. A coalition is worth the prediction when its
//! features are known, and the others are averaged out. A feature's Shapley value is its mean
//! marginal contribution over all orders of the features. There are two ways to average:
//!
//! - *Path-dependent*: at a split on an unknown feature, the row goes to every child in proportion
//!   to the child's cover.
//! - *Interventional*: the unknown features are those of a background row, and the results are
//!   averaged over all the background rows.
//!
//! # The method
//!
//! Either game is a sum over the leaves. For each feature `j` on the path to a leaf, let the *one
//! fraction* `o_j` be how much of the row passes the splits on `j` if it is known, and the *zero
//! fraction* `z_j` how much passes if it is not. The leaf gives a coalition its value `v`, times
//! `o_j` for each member, times `z_j` for each other feature. The Shapley values of such a product
//! are integrals over `t` from 0 to 1 (Owen, 1972):
//!
//! ```text
//! f_j(t) = z_j (1 - t) + o_j t      the factor of feature j
//! g_j(t) = (o_j - z_j) / f_j(t)     its logarithmic derivative
//! P(t)   = the product of the f_j(t)
//!
//! value of i = v ∫ P g_i            interaction of i and j = v ∫ P g_i g_j
//! ```
//!
//! With `d` distinct features on the path, an integrand is a polynomial of degree below `d`, which
//! Gauss-Legendre quadrature on `d / 2` points integrates exactly. No polynomial is ever held as
//! coefficients or divided by another, which is what makes the original algorithm unstable in deep
//! trees.
//!
//! | file | job |
//! | --- | --- |
//! | `quadrature` | Gauss-Legendre rules |
//! | `slots` | the player that each feature belongs to |
//! | `walk` | a depth-first walk without recursion, which tracks the features on the path |
//! | `survey` | what is worked out once for an ensemble |
//! | `block` | a block of rows, and its totals, feature by feature |
//! | `row_lanes`, `lane_edge` | path-dependent values, with rows in the vector lanes |
//! | `pairs`, `game` | interventional values, and trees that share a row among branches |
//! | `explainer` | checks, threads and the layout of the results |
//!
//! # References
//!
//! - Lundberg et al. (2020). From local explanations to global understanding with explainable AI
//!   for trees.
//! - Owen (1972). Multilinear extensions of games.
//! - Yu, Xu, Bifet and Read (2022). Linear TreeShap.

mod block;
mod explainer;
mod game;
mod lane_edge;
mod pairs;
mod quadrature;
mod row_lanes;
mod slots;
mod survey;
#[cfg(test)]
mod tests;
mod walk;

pub use explainer::Explainer;
#[cfg(feature = "python")]
pub(crate) use {slots::Players, survey::Survey};
