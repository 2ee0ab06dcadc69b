//! Classical machine learning: exact, vectorised and threaded.
//!
//! This crate is the core of the Python package of the same name, and a library in its own
//! right. Each algorithm has a plain `Params` struct and a `fit` that borrows the data and
//! returns a model. A [`Context`] says how many threads it may use.
//!
//! ```
//! use mlrs::cluster::kmeans;
//! use mlrs::svm::{Kernel, Params, svc};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let points = [0.0, 0.0, 0.0, 1.0, 5.0, 5.0, 5.0, 6.0];
//! let x = Data::from(MatrixView::new(&points, 4, 2)?);
//! let ctx = Context::default(); // every core
//!
//! let params = Params { kernel: Kernel::Gaussian { gamma: 0.5 }, ..Params::default() };
//! let classifier = svc::fit(x, &[0, 0, 1, 1], None, &params, None, ctx)?;
//! assert_eq!(classifier.predict(x, ctx)?, [0, 0, 1, 1]);
//!
//! let clusters = kmeans::fit(x, None, &kmeans::Params::new(2), ctx)?;
//! assert_eq!(clusters.inertia, 1.0);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! The same seed gives the same bits at any thread count. Vector instructions are chosen when
//! the program runs: see [`simd::level_name`].

// Some of the crate serves only the bindings. The lints run with them, and so still find dead code.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

pub mod bayes;
pub mod cluster;
mod data;
pub mod decomposition;
pub mod ensemble;
mod error;
mod float;
mod linalg;
pub mod linear;
mod memory;
pub mod neighbors;
pub mod neural;
mod optim;
mod parallel;
#[cfg(feature = "python")]
mod python;
mod rng;
pub mod simd;
mod spatial;
pub mod svm;
#[cfg(test)]
mod testing;
pub mod tree;

pub use data::{Csr, CsrView, Data, Matrix, MatrixView, OwnedData, Rows};
pub use error::{Error, Result};
pub use float::Float;
pub use parallel::{Context, Monitor, available_threads};
pub use spatial::metric::{Metric, WeightedMetric};
