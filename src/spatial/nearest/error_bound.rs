//! The worst rounding error of the [screen](super::screen), as a threshold that loses no neighbour.
//!
//! Sketching and quantising move each point by a fraction of its norm, and a dot product in `f32`
//! rounds once for each term (Higham, 2002, section 3.1). The radius of a query is widened by both.

use super::operand;
use super::rescaling::Rescaling;
use crate::{Float, Metric};

/// The relative error of one `f32` operation, which is half an epsilon, with a tenth to spare.
const ROUNDOFF_IN_EPSILONS: f64 = 0.55;

/// The roundings allowed for beyond the one for each term of a dot product, such as those of
/// converting the coordinates and of subtracting the norms.
const EXTRA_ROUNDINGS: usize = 12;

/// An absolute allowance for `f32` products that underflow, as they do below about 1e-38.
const UNDERFLOW_ALLOWANCE: f64 = 1e-30;

/// Beyond this rescaled norm, squares come near the `f32` overflow at 3e38, and every row passes.
const MAX_SAFE_NORM: f64 = 1e15;

/// Turns a query's limit into a threshold that allows for all rounding in the tiles.
pub(super) struct ErrorBound<'a> {
    rescaling: &'a Rescaling,
    /// The error of a squared distance, relative to (|x| + |q|)².
    dot_product_error: f64,
    /// What sketching and quantising can add to a distance, relative to |x| + |q|.
    distance_error: f64,
}

impl<'a> ErrorBound<'a> {
    pub fn new(rescaling: &'a Rescaling, n_features: usize, sketch_error: f64) -> Self {
        // Integers add exactly.
        let n_terms = if operand::is_quantized(n_features) { 0 } else { n_features };
        let n_roundings = (n_terms + EXTRA_ROUNDINGS) as f64;
        Self {
            rescaling,
            dot_product_error: n_roundings * ROUNDOFF_IN_EPSILONS * f32::EPSILON.f64(),
            distance_error: sketch_error + operand::quantization_error(n_features),
        }
    }

    /// A value that the computed x·q - |x|²/2 reaches for every row x within the reduced distance
    /// `limit` of a query q, which has this `squared_norm` after rescaling.
    #[inline]
    pub fn threshold(&self, squared_norm: f64, limit: f64) -> f32 {
        ((0.5 * (squared_norm - self.squared_radius(squared_norm, limit))) as f32).next_down()
    }

    /// A bound on the computed squared distance from that query to any such row, after rescaling.
    #[inline]
    pub fn squared_radius(&self, squared_norm: f64, limit: f64) -> f64 {
        let is_cosine = self.rescaling.metric == Metric::Cosine;
        let squared_limit = if is_cosine { 2.0 * limit } else { limit };
        let radius =
            squared_limit.sqrt() * self.rescaling.scale + 2.0 * operand::NEGLIGIBLE_NORM.f64();

        // A row within the radius has |x| ≤ |q| + radius, so this bounds |x| + |q|.
        let norms = 2.0 * squared_norm.sqrt() + radius;
        let squared_radius = (radius + self.distance_error * norms).powi(2)
            + self.dot_product_error * norms * norms
            + UNDERFLOW_ALLOWANCE;

        if norms < MAX_SAFE_NORM { squared_radius } else { f64::INFINITY }
    }
}
