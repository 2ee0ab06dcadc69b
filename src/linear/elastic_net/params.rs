//! The settings of a fit, and the penalties of a path.

use crate::error::require;
use crate::optim::penalty::{Penalty, Signs};
use crate::{Error, Result, memory};

/// The penalty of a whole grid when no feature is correlated with the target, as in scikit-learn.
const NEGLIGIBLE_ALPHA: f64 = 1e-15;

/// The settings of a fit, apart from the strength of its penalty.
#[derive(Debug, Clone, Copy)]
pub struct Params {
    /// The fraction of the penalty that is L1, from 0 to 1. The default, 1, is the lasso.
    pub l1_ratio: f64,
    /// Whether to fit an intercept, which is not penalised. The default is true.
    pub fit_intercept: bool,
    /// Whether every coefficient must be at least zero. The default is false.
    pub positive: bool,
    /// The largest duality gap, as a fraction of the objective. The default is 1e-4.
    pub tol: f64,
    /// The most working sets for one penalty. The default is 1,000.
    pub max_iter: usize,
}

impl Default for Params {
    fn default() -> Self {
        Self { l1_ratio: 1.0, fit_intercept: true, positive: false, tol: 1e-4, max_iter: 1000 }
    }
}

impl Params {
    pub(super) fn check(&self) -> Result<()> {
        require((0.0..=1.0).contains(&self.l1_ratio), "l1_ratio", "from 0 to 1", self.l1_ratio)?;
        require(self.tol >= 0.0, "tol", "at least 0", self.tol)?;
        require(self.max_iter > 0, "max_iter", "at least 1", self.max_iter)
    }

    pub(super) fn signs(&self) -> Signs {
        if self.positive { Signs::NonNegative } else { Signs::Any }
    }

    /// The penalty beside a loss that is summed over rows of this `total_weight`.
    pub(super) fn penalty(&self, alpha: f64, total_weight: f64, n_features: usize) -> Penalty {
        let strength = (alpha * total_weight).min(f64::MAX);
        let l1 = strength * self.l1_ratio;
        Penalty { l1, l2: strength * (1.0 - self.l1_ratio), n_penalized: n_features }
    }
}

/// The penalties of a path.
#[derive(Debug, Clone, Copy)]
pub enum Alphas<'a> {
    /// These, which are solved from the largest down.
    Given(&'a [f64]),
    /// A geometric grid, down from the smallest penalty at which every coefficient is zero.
    Grid {
        /// The number of penalties.
        count: usize,
        /// The ratio of the last to the first.
        eps: f64,
    },
}

impl Alphas<'_> {
    /// The penalties, largest first. At an L1 penalty of `max_l1`, every coefficient is zero.
    pub(super) fn descending(self, max_l1: f64, l1_ratio: f64) -> Result<Vec<f64>> {
        let mut alphas = match self {
            Self::Given(alphas) => memory::copy(alphas)?,
            Self::Grid { .. } if l1_ratio == 0.0 => {
                let message = "Automatic alpha grid generation is not supported for l1_ratio=0, \
                               since no penalty makes every coefficient zero. List the alphas.";
                return Err(Error::Input(message.into()));
            }
            Self::Grid { count, .. } if max_l1 == 0.0 => memory::filled(NEGLIGIBLE_ALPHA, count)?,
            Self::Grid { count, eps } => {
                require(eps > 0.0, "eps", "above 0", eps)?;
                let last = count.saturating_sub(1).max(1) as f64;
                memory::collect((0..count).map(|i| max_l1 / l1_ratio * eps.powf(i as f64 / last)))?
            }
        };
        require(!alphas.is_empty(), "the number of alphas", "at least 1", 0)?;
        alphas.iter().try_for_each(|&alpha| check_alpha(alpha))?;
        alphas.sort_unstable_by(|a, b| b.total_cmp(a));
        Ok(alphas)
    }
}

pub(super) fn check_alpha(alpha: f64) -> Result<()> {
    require(alpha.is_finite() && alpha >= 0.0, "alpha", "finite and at least 0", alpha)
}
