//! Exact nearest neighbours, and prediction from them.
//!
//! An [`Index`] finds the k nearest rows to a query, or all rows within a radius. [`classifier`]
//! and [`regressor`] predict from the targets of the k nearest rows, and
//! [`Index::predict_within`] from those within a radius. [`outlier_factor`] compares the density at
//! a row with that at its neighbours.
//!
//! Every [`Algorithm`] gives the same neighbours and the same bits, ordered by distance and then by
//! row. They differ only in which rows they can skip, and they skip only by true lower bounds.

pub mod classifier;
mod index;
pub mod outlier_factor;
mod params;
pub(crate) mod radius;
pub(crate) mod radius_vote;
pub mod regressor;
mod training_set;
pub(crate) mod vote;

pub use classifier::Classifier;
pub use index::Index;
pub use params::{Params, Weighting};
pub use radius::RadiusGraph;
pub use radius_vote::{RadiusPrediction, Targets};
pub use regressor::Regressor;

pub use crate::spatial::nearest::Algorithm;
