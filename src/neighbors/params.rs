//! The parameters of the k-nearest-neighbours classifier and regressor.

use crate::spatial::nearest::Algorithm;
use crate::{Metric, WeightedMetric};

/// How much each neighbour counts in a prediction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Weighting {
    /// All count the same.
    #[default]
    Uniform,
    /// Each counts as one over its distance. If any are at distance zero, those alone count.
    InverseDistance,
}

impl Weighting {
    /// The weight of a neighbour at `distance`, relative to that of the `nearest`, so as not to
    /// overflow.
    #[inline(always)]
    pub(super) fn weight(self, distance: f64, nearest: f64) -> f64 {
        if self == Self::Uniform || distance == nearest { 1.0 } else { nearest / distance }
    }
}

/// The parameters of [`classifier::fit`](super::classifier::fit) and
/// [`regressor::fit`](super::regressor::fit).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params<'a> {
    /// The neighbours that a prediction is made from, between 1 and the number of training rows.
    /// The default is 5.
    pub n_neighbors: usize,
    /// The default is [`Weighting::Uniform`].
    pub weights: Weighting,
    /// The default is [`Metric::Euclidean`]. A Minkowski distance must have a positive order.
    pub metric: WeightedMetric<'a>,
    /// The default is [`Algorithm::Auto`].
    pub algorithm: Algorithm,
}

impl Default for Params<'_> {
    fn default() -> Self {
        Self {
            n_neighbors: 5,
            weights: Weighting::default(),
            metric: Metric::default().into(),
            algorithm: Algorithm::default(),
        }
    }
}
