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
//! # Families
//!
//! | module | algorithms |
//! | --- | --- |
//! | [`linear`] | [least squares and ridge](linear::least_squares), [the lasso](linear::elastic_net), [logistic regression](linear::logistic), their cross-validation, [standard errors and tests](linear::inference) |
//! | [`svm`] | kernel [classification](svm::svc), [regression](svm::svr) and [outlier detection](svm::one_class), [linear machines](svm::linear) |
//! | [`tree`] | CART, ID3 and C4.5, and the [fitted tree](tree::model) that ensembles are made of, with its [SHAP values](tree::model::Explainer) |
//! | [`ensemble`] | [random forests and extremely randomised trees](ensemble::forest), [isolation forests](ensemble::isolation), [gradient boosting](ensemble::boosting) |
//! | [`neighbors`] | nearest-neighbour [search](neighbors::Index), [classification](neighbors::classifier), [regression](neighbors::regressor) and [outlier factors](neighbors::outlier_factor) |
//! | [`bayes`] | Gaussian, multinomial, complement, Bernoulli and categorical naive Bayes, and AODE |
//! | [`neural`] | [multi-layer perceptrons](neural::mlp), [restricted Boltzmann machines](neural::rbm), [deep belief networks](neural::belief) |
//! | [`cluster`] | [K-means](cluster::kmeans), [agglomerative clustering](cluster::hierarchy), [DBSCAN](cluster::dbscan), [HDBSCAN](cluster::hdbscan), [silhouettes](cluster::silhouettes) |
//! | [`decomposition`] | [principal component analysis](decomposition::pca), [the truncated SVD](decomposition::truncated_svd) |
//! | [`manifold`] | [t-SNE](manifold::tsne) |
//! | [`preprocessing`] | [standard and min-max scaling](preprocessing::scaling) |
//! | [`text`] | counts of n-grams in documents, and [TF-IDF](text::tfidf) |
//!
//! # Conventions
//!
//! - Rows are [`Data`]: a borrowed [`MatrixView`] or [`CsrView`], of `f32` or `f64`.
//! - Class labels are `u32`, numbered from zero. Sample weights of `None` are all 1.
//! - Whatever can fail returns an [`Error`]. Not converging is no error: the model reports it.
//! - A [`Monitor`] on the [`Context`] is told of progress, and can cancel the work.
//! - The same seed gives the same bits at any thread count. Vector instructions are chosen when the
//!   program runs: see [`simd::level_name`].
//!
//! The repository has a guide in `docs/rust.md`, and a whole program in `examples/quickstart.rs`.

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
pub mod manifold;
mod memory;
pub mod neighbors;
pub mod neural;
mod optim;
mod parallel;
pub mod preprocessing;
#[cfg(feature = "python")]
mod python;
mod rng;
pub mod simd;
mod spatial;
pub mod svm;
#[cfg(test)]
mod testing;
pub mod text;
pub mod tree;

pub use data::{Csr, CsrView, Data, Matrix, MatrixView, OwnedData, Rows};
pub use error::{Error, Result};
pub use float::Float;
pub use parallel::{Context, Monitor, available_threads};
pub use spatial::boolean::BooleanMetric;
pub use spatial::metric::{Metric, WeightedMetric};
pub use spatial::row_map::RowMap;

/// Runs the examples in the guide as doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Guide;
