//! DBSCAN (Ester, Kriegel, Sander and Xu, 1996), in O(n) memory beyond an index of the rows.
//!
//! A row is a *core* row if the rows within `eps` of it, itself included, weigh `min_samples` or
//! more. Core rows within `eps` of each other are in one cluster. Any other row within `eps` of a
//! core row is a *border* row of its cluster, and the rest are noise.
//!
//! Clusters are numbered in order of their first core rows, and a border row of several takes the
//! lowest number. Those are the labels that the paper's expansion gives, in the order of the rows.
//!
//! ```
//! use mlrs::cluster::{Samples, dbscan};
//! use mlrs::{Context, MatrixView, Metric};
//!
//! let x = MatrixView::new(&[0.0, 0.4, 5.0, 9.0, 9.3], 5, 1)?;
//! let samples = Samples::Rows(x.into(), Metric::Euclidean.into());
//! let params = dbscan::Params { min_samples: 2, ..Default::default() };
//! assert_eq!(dbscan::fit(samples, None, &params, Context::default())?.labels, [0, 0, -1, 1, 1]);
//! # Ok::<(), mlrs::Error>(())
//! ```

mod expansion;
mod fit;
mod linking;
mod passes;

pub use fit::{Model, Params, fit};
