//! t-distributed stochastic neighbour embedding (van der Maaten and Hinton, 2008): a picture of the
//! rows in which neighbours stay neighbours.
//!
//! ```
//! use mlrs::manifold::tsne::{self, Init, Params};
//! use mlrs::{Context, Data, MatrixView};
//!
//! // Two groups of three points.
//! let x = Data::from(MatrixView::new(&[0.0, 1.0, 2.0, 50.0, 51.0, 52.0], 6, 1)?);
//! let ctx = Context::default();
//!
//! let params = Params { perplexity: 2.0, ..Params::default() };
//! let model = tsne::fit(x, Init::Random, &params, ctx)?;
//! assert_eq!(model.transform(x, x, params.metric, ctx)?, model.embedding);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! # Method
//!
//! Distances between rows give *affinities* P. Distances in the embedding give Q, through a Student
//! t kernel. Gradient descent minimises the Kullback-Leibler divergence of Q from P. The gradient
//! is an attraction between rows that have affinity, less a repulsion between all rows.
//!
//! | method | affinities | repulsion | cost of a step |
//! | --- | --- | --- | --- |
//! | [`Method::BarnesHut`] | of the 3 × perplexity + 1 nearest rows | summed over a tree | n log n |
//! | [`Method::Exact`] | of all rows | summed over all pairs | n² |

// `fit` joins the steps: `affinities`, `init`, and `descent` on the objective of `barnes_hut` or of
// `exact`. The first sums its `repulsion` over an `orthant_tree`. `placement` embeds new rows.
mod affinities;
mod barnes_hut;
mod descent;
mod exact;
mod fit;
mod init;
mod kernel;
mod model;
mod orthant_tree;
mod params;
mod placement;
mod repulsion;
#[cfg(test)]
mod tests;

pub use fit::fit;
pub use init::Init;
pub use model::Model;
pub use params::{Method, Params};
pub(crate) use placement::Placement;
