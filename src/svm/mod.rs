//! Support vector machines.
//!
//! [`svc`] and [`svr`] pose their duals to one solver, and share one form of fitted model, the
//! kernel [`Expansion`]. [`linear`] has solvers of its own for machines without a kernel.

mod cache;
mod dual;
mod expansion;
mod gram;
pub mod linear;
mod platt;
mod primal;
mod smo;
mod solver;
pub mod svc;
pub mod svr;

pub use expansion::{Expansion, Machine, Output};
pub use platt::Sigmoid;

use crate::data::{Moments, Weights};
use crate::error::{require, same_size};
use crate::{Context, Data, Error, Result, memory};

/// The kernel K(a, b).
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "each field is named in its variant's formula")]
pub enum Kernel {
    /// a·b
    Linear,
    /// (gamma a·b + coef0)^degree
    Polynomial { gamma: f64, coef0: f64, degree: u32 },
    /// exp(-gamma |a - b|²)
    Gaussian { gamma: f64 },
    /// tanh(gamma a·b + coef0)
    Sigmoid { gamma: f64, coef0: f64 },
    /// The data is the kernel: a dense matrix with a column for each training row.
    Precomputed,
}

impl Kernel {
    fn check(self, x: Data) -> Result<()> {
        match self {
            Self::Precomputed if x.is_sparse() => {
                Err(Error::Input("Sparse precomputed kernels are not supported.".into()))
            }
            Self::Linear | Self::Precomputed => Ok(()),
            Self::Gaussian { gamma }
            | Self::Polynomial { gamma, .. }
            | Self::Sigmoid { gamma, .. } => {
                require(gamma >= 0.0 && gamma.is_finite(), "gamma", "finite and at least 0", gamma)
            }
        }
    }
}

/// scikit-learn's `gamma="scale"`: one over the number of features times the variance of all
/// values, or 1 for constant data. A row counts as often as its weight says.
pub fn scaled_gamma(x: Data, weights: Option<&[f64]>, ctx: Context) -> Result<f64> {
    let weights = Weights::new(weights, x.n_rows())?;
    let spread = x.n_cols() as f64 * Moments::of(x, weights, ctx)?.pooled_variance();
    Ok(if spread > 0.0 { spread.recip() } else { 1.0 })
}

/// The settings of a kernel machine.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The kernel.
    pub kernel: Kernel,
    /// The price of a unit of error; infinite for a hard margin.
    pub c: f64,
    /// The greatest violation of the optimality conditions that a solution may have.
    pub tol: f64,
    /// Whether to set aside, for a time, the rows that seem settled.
    pub shrinking: bool,
    /// The memory for kernel rows, over all threads.
    pub cache_bytes: usize,
    /// The most SMO steps in one problem. `None` is 10^8 plus 1,000 for each row, which only an
    /// ill-posed problem reaches.
    pub max_iter: Option<u64>,
}

impl Default for Params {
    /// scikit-learn's defaults, but for the kernel's gamma: see [`scaled_gamma`].
    fn default() -> Self {
        let kernel = Kernel::Gaussian { gamma: 1.0 };
        Self { kernel, c: 1.0, tol: 1e-3, shrinking: true, cache_bytes: 200 << 20, max_iter: None }
    }
}

impl Params {
    /// Checks the settings and the training data, of which there are `n_targets` targets.
    fn check(&self, x: Data, n_targets: usize, ctx: Context) -> Result<()> {
        require(self.c > 0.0, "C", "above 0", self.c)?;
        require(self.tol > 0.0, "tol", "above 0", self.tol)?;
        same_size("the length of y", n_targets, x.n_rows())?;
        self.kernel.check(x)?;
        if self.kernel == Kernel::Precomputed && x.n_rows() != x.n_cols() {
            return Err(Error::Input(format!(
                "Precomputed matrix must be a square matrix. Input is a {}x{} matrix.",
                x.n_rows(),
                x.n_cols()
            )));
        }
        x.check("X", ctx)
    }
}

/// The number of classes that `labels` numbers from zero.
fn count_classes(labels: &[u32]) -> Result<usize> {
    let n_classes = labels.iter().max().map_or(0, |&last| last as usize + 1);
    require(n_classes <= labels.len(), "the number of classes", "at most that of rows", n_classes)?;
    if n_classes < 2 {
        return Err(Error::Input(
            "The number of classes has to be greater than one; got 1 class".into(),
        ));
    }
    Ok(n_classes)
}

/// For each class, the rows that have it and some weight.
fn rows_by_class(labels: &[u32], weights: Weights) -> Result<Vec<Vec<u32>>> {
    let mut classes = memory::filled(Vec::new(), count_classes(labels)?)?;
    for (row, &label) in labels.iter().enumerate().filter(|(row, _)| weights.get(*row) > 0.0) {
        memory::push(&mut classes[label as usize], row as u32)?;
    }
    Ok(classes)
}
