//! Rescales sample weights, so that their unit does not affect the tree.

use super::sample::NodeSample;
use crate::float::power_of_two_scale;
use crate::tree::Method;

/// How the weights of a tree's samples relate to the weights that were given.
#[derive(Clone, Copy)]
pub(super) struct Weighting {
    /// The given weight of a sample whose rescaled weight is 1.
    pub unit: f64,
    /// The rescaled weight of all the samples.
    pub total: f64,
    /// Whether the weights are whole numbers and stay so, which makes their sums exact. ID3 and
    /// C4.5 share rows among children, so there they do not.
    pub is_whole: bool,
}

impl Weighting {
    /// Brings the weights of `samples` near 1, and drops any sample whose weight then underflows.
    ///
    /// Whole numbers stay as they are, since their sums are exact. C4.5 takes weights for numbers
    /// of cases, so there they are only ever raised, until the mean row is one case.
    pub fn normalise(samples: &mut Vec<NodeSample>, method: Method) -> Self {
        let total = total_weight(samples);
        if are_whole(samples) {
            return Self { unit: 1.0, total, is_whole: method.is_cart() };
        }

        let first = samples[0].weight;
        let are_equal = samples.iter().all(|sample| sample.weight == first);
        let mean = if are_equal { first } else { total / samples.len() as f64 };
        let unit = match method {
            Method::C45 { .. } => mean.min(1.0),
            _ if are_equal => mean,
            // This is a power of two, so dividing by it rounds nothing.
            _ => power_of_two_scale(mean).recip(),
        };

        samples.iter_mut().for_each(|sample| sample.weight /= unit);
        samples.retain(|sample| sample.weight > 0.0);
        Self {
            unit,
            total: total_weight(samples),
            is_whole: method.is_cart() && are_whole(samples),
        }
    }
}

fn total_weight(samples: &[NodeSample]) -> f64 {
    samples.iter().map(|sample| sample.weight).sum()
}

fn are_whole(samples: &[NodeSample]) -> bool {
    samples.iter().all(|sample| f64::from(sample.weight as u32) == sample.weight)
}
