//! HDBSCAN (Campello, Moulavi and Sander, 2013): DBSCAN at every `eps` at once, and a choice of the
//! clusters that last longest.
//!
//! | step | where |
//! | --- | --- |
//! | core distances, and the spanning tree under mutual reachability | `spatial::spanning_tree` |
//! | the condensed tree, of the components that have `min_cluster_size` rows | `condensed` |
//! | the choice of clusters, and the rows' labels and probabilities | `selection` |
//! | labels for new rows | `predict` |
//!
//! All edges of one length are removed together, as the paper says. So the clusters do not depend
//! on the order of the rows, or on which of several minimum spanning trees was found. They are
//! numbered in order of their first rows.
//!
//! ```
//! use mlrs::cluster::{Samples, hdbscan};
//! use mlrs::{Context, MatrixView, Metric};
//!
//! let x = MatrixView::new(&[0.0, 0.1, 0.2, 5.0, 6.0, 7.0, 40.0], 7, 1)?;
//! let samples = Samples::Rows(x.into(), Metric::Euclidean.into());
//! let params = hdbscan::Params { min_cluster_size: 3, ..Default::default() };
//! assert_eq!(hdbscan::fit(samples, &params, Context::default())?.labels, [0, 0, 0, 1, 1, 1, -1]);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod centers;
mod condensed;
mod fit;
mod params;
mod predict;
mod selection;

pub use centers::{centroids, medoids};
pub use fit::{Model, cut, fit};
pub use params::{Params, Selection};
pub use predict::Predictor;
