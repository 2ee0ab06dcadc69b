//! The settings of a linear support vector classifier.

use crate::Result;
use crate::error::require;

/// The penalty and the loss.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Objective {
    /// ½|w|², and max(0, ·)².
    SquaredHinge,
    /// ½|w|², and max(0, ·).
    Hinge,
    /// |w|₁, and max(0, ·)².
    L1SquaredHinge,
    /// All classes in one problem: ½|W|², and the hinge of the highest-scoring wrong class.
    CrammerSinger,
}

/// The settings of [`fit`](super::fit()). The defaults are scikit-learn's.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The default is [`Objective::SquaredHinge`].
    pub objective: Objective,
    /// The weight of the loss against the penalty: finite and above 0. The default is 1.
    pub c: f64,
    /// A factor on C for each class, at least 0. Where one class is trained against the rest, only
    /// that class's factor applies. The default is `None`, for factors of 1.
    pub class_weights: Option<Vec<f64>>,
    /// The value of the constant feature: finite, and 0 for no intercept. The default is 1.
    pub intercept_scaling: f64,
    /// Newton's method stops when a step would gain less than `tol`² of the objective, and the dual
    /// methods when no optimality condition is violated by more than `tol`. It is above 0, and the
    /// default is 10⁻⁴.
    pub tol: f64,
    /// The most iterations: Newton steps, plus rounds of coordinate descent. A round is one pass
    /// over the rows for Crammer and Singer's objective, and otherwise several. The default is 1,000.
    pub max_iter: usize,
    /// Seeds the order in which coordinates are visited. The default is 0.
    pub seed: u64,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            objective: Objective::SquaredHinge,
            c: 1.0,
            class_weights: None,
            intercept_scaling: 1.0,
            tol: 1e-4,
            max_iter: 1000,
            seed: 0,
        }
    }
}

impl Params {
    pub(super) fn check(&self) -> Result<()> {
        require(self.c > 0.0 && self.c.is_finite(), "C", "finite and above 0", self.c)?;
        require(self.tol > 0.0, "tol", "above 0", self.tol)?;

        let scaling = self.intercept_scaling;
        let is_valid = scaling >= 0.0 && scaling.is_finite();
        require(is_valid, "intercept_scaling", "finite and at least 0", scaling)
    }
}
