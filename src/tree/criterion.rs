//! The measures of impurity that a tree is grown by.

/// The impurity of a node, averaged over the outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    /// For classes: 1 - Σ p².
    Gini,
    /// For classes: -Σ p log₂ p.
    Entropy,
    /// The mean squared difference from the mean.
    SquaredError,
    /// The mean absolute difference from the median.
    AbsoluteError,
    /// Half the mean Poisson deviance from the mean.
    Poisson,
}

impl Criterion {
    /// Whether the criterion is for class labels.
    pub(super) fn classifies(self) -> bool {
        matches!(self, Self::Gini | Self::Entropy)
    }
}

/// The Gini impurity or the entropy of a node of `node_weight`, given the weights of its classes in
/// all the outputs.
pub(super) fn class_impurity(
    criterion: Criterion,
    class_weights: impl Iterator<Item = f64>,
    node_weight: f64,
    n_outputs: usize,
) -> f64 {
    let present = class_weights.filter(|&weight| weight > 0.0);
    let probabilities = present.map(|weight| (weight / node_weight).min(1.0));
    let term = |p: f64| if criterion == Criterion::Gini { p * (1.0 - p) } else { -p * p.log2() };

    // `abs` turns the -0 of a pure node into 0.
    probabilities.map(term).sum::<f64>().abs() / n_outputs as f64
}
