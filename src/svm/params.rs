//! The parameters that kernel classification and regression share.

use super::kernel::Kernel;
use crate::error::{require, require_size};
use crate::{Context, Data, Error, Result};

/// The parameters of [`svc::fit`](super::svc::fit) and [`svr::fit`](super::svr::fit).
///
/// The defaults are scikit-learn's, except for gamma: see [`scaled_gamma`](super::scaled_gamma).
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The kernel. The default is Gaussian, with a gamma of 1.
    pub kernel: Kernel,
    /// The weight of the loss against the penalty: above 0, and infinite for a hard margin. The
    /// default is 1.
    pub c: f64,
    /// The largest violation of the KKT conditions that a solution may have: above 0. The default
    /// is 1e-3.
    pub tol: f64,
    /// Whether to leave out, for a time, the variables that seem to have reached their final
    /// values. The default is true.
    pub shrinking: bool,
    /// The size of the kernel cache, over all threads. The default is 200 MiB.
    pub cache_bytes: usize,
    /// The most SMO steps for one binary problem. The default, `None`, allows 10⁸ plus 1,000 for
    /// each row, which only an ill-posed problem reaches.
    pub max_iter: Option<u64>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            kernel: Kernel::Gaussian { gamma: 1.0 },
            c: 1.0,
            tol: 1e-3,
            shrinking: true,
            cache_bytes: 200 << 20,
            max_iter: None,
        }
    }
}

impl Params {
    /// Checks the parameters and the training data, which comes with `n_targets` targets.
    pub(super) fn check(&self, x: Data, n_targets: usize, ctx: Context) -> Result<()> {
        require(self.c > 0.0, "C", "above 0", self.c)?;
        require(self.tol > 0.0, "tol", "above 0", self.tol)?;
        require_size("the length of y", n_targets, x.n_rows())?;
        self.kernel.check(x)?;
        if self.kernel == Kernel::Precomputed && x.n_rows() != x.n_cols() {
            return Err(Error::Input(format!(
                "Precomputed matrix must be a square matrix. Input is a {}x{} matrix.",
                x.n_rows(),
                x.n_cols()
            )));
        }
        x.check_finite("X", ctx)
    }

    /// The most SMO steps for a problem of `n_variables`.
    pub(super) fn max_steps(&self, n_variables: usize) -> u64 {
        self.max_iter.unwrap_or(100_000_000 + 1000 * n_variables as u64)
    }
}
