//! The prior probabilities of the classes.

use crate::error::{require, require_size};
use crate::{Result, memory};

/// Where P(class) comes from.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Prior {
    /// Each class's fraction of the training weight.
    #[default]
    Empirical,
    /// The same for every class.
    Uniform,
    /// In proportion to these values, one for each class: finite, non-negative and not all zero.
    Given(Vec<f64>),
}

impl Prior {
    /// ln P(class), for classes of these total weights.
    pub(super) fn log_probabilities(&self, class_totals: &[f64]) -> Result<Vec<f64>> {
        let n_classes = class_totals.len();
        let masses = match self {
            Self::Uniform => return memory::filled(-(n_classes as f64).ln(), n_classes),
            Self::Empirical => class_totals,
            Self::Given(masses) => masses,
        };
        require_size("the number of priors", masses.len(), n_classes)?;
        for &mass in masses {
            require(mass >= 0.0, "a prior", "non-negative", mass)?;
        }
        let total: f64 = masses.iter().sum();
        let is_valid = total > 0.0 && total.is_finite();
        require(is_valid, "the sum of the priors", "positive and finite", total)?;
        memory::collect(masses.iter().map(|mass| (mass / total).ln()))
    }
}
