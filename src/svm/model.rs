//! A fitted kernel model, in libsvm's layout.

use super::kernel::Kernel;
use super::solution::Solution;
use crate::data::typed;
use crate::error::{require, require_size};
use crate::{Context, Csr, Data, Error, Matrix, MatrixView, OwnedData, Result, Rows};

/// The support vectors and coefficients of a [`Classifier`](super::svc::Classifier) or a
/// [`Regressor`](super::svr::Regressor).
///
/// A classifier has a binary *machine* for each pair of classes i < j, in the order (0, 1),
/// (0, 2), …, whose decision value is positive for class i. A regressor or a one-class detector is
/// a single machine, with all its support vectors in one class.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The kernel.
    pub kernel: Kernel,
    /// The indices of the training rows that are support vectors, class by class.
    pub support: Vec<u32>,
    /// A copy of those rows. It has no rows if the kernel is precomputed.
    pub support_vectors: OwnedData,
    /// The number of support vectors of each class.
    pub n_support: Vec<usize>,
    /// A column for each support vector, with its β against each other class in turn.
    pub dual_coef: Matrix<f64>,
    /// For a linear kernel only, a row of weights on the features for each machine. It is sparse if
    /// the data was. It can be more accurate than Σ β x, whose terms cancel. A classifier of
    /// many small classes goes without it, if Σ β x is as accurate and faster.
    pub coef: Option<OwnedData>,
    /// The intercept b of each machine.
    pub intercepts: Vec<f64>,
    /// The number of SMO steps that each machine took.
    pub n_iter: Vec<u64>,
    /// Whether every machine reached the tolerance.
    pub converged: bool,
}

/// The fields of a [`Model`] that prediction needs, borrowed from wherever they are stored.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ModelView<'a> {
    pub kernel: Kernel,
    pub support: &'a [u32],
    pub support_vectors: Data<'a>,
    pub n_support: &'a [usize],
    pub dual_coef: MatrixView<'a, f64>,
    pub coef: Option<Data<'a>>,
    pub intercepts: &'a [f64],
}

impl Model {
    /// The model of some `solutions` on the training data `x`. The caller has merged their support
    /// vectors into `support`, `n_support` and `dual_coef`.
    pub(super) fn new(
        kernel: Kernel,
        x: Data,
        solutions: &[Solution],
        support: Vec<u32>,
        n_support: Vec<usize>,
        dual_coef: Matrix<f64>,
        ctx: Context,
    ) -> Result<Self> {
        let stored_rows: &[u32] = if kernel == Kernel::Precomputed { &[] } else { &support };
        Ok(Self {
            kernel,
            support_vectors: x.copy_rows_in_parallel(stored_rows, ctx)?,
            support,
            n_support,
            dual_coef,
            coef: (kernel == Kernel::Linear).then(|| stack_weights(x, solutions)).transpose()?,
            intercepts: solutions.iter().map(|solution| solution.intercept).collect(),
            n_iter: solutions.iter().map(|solution| solution.n_iter).collect(),
            converged: solutions.iter().all(|solution| solution.converged),
        })
    }

    /// The model of a single machine.
    pub(super) fn single(
        kernel: Kernel,
        x: Data,
        mut solution: Solution,
        ctx: Context,
    ) -> Result<Self> {
        let support = std::mem::take(&mut solution.support);
        let n_support = vec![support.len()];
        let dual_coef = Matrix::new(std::mem::take(&mut solution.beta), 1, support.len())?;
        Self::new(kernel, x, &[solution], support, n_support, dual_coef, ctx)
    }

    pub(super) fn view(&self) -> ModelView<'_> {
        ModelView {
            kernel: self.kernel,
            support: &self.support,
            support_vectors: self.support_vectors.view(),
            n_support: &self.n_support,
            dual_coef: self.dual_coef.view(),
            coef: self.coef.as_ref().map(OwnedData::view),
            intercepts: &self.intercepts,
        }
    }
}

impl ModelView<'_> {
    /// The number of classes, which is 1 for a regressor.
    #[inline(always)]
    pub(super) fn n_classes(&self) -> usize {
        self.n_support.len()
    }

    pub(super) fn n_machines(&self) -> usize {
        self.intercepts.len()
    }

    /// Fails unless the shapes of the fields agree. They may have come from a file, or been edited.
    pub(super) fn check(&self) -> Result<()> {
        let n_classes = self.n_classes();
        require(n_classes > 0, "the number of classes", "at least 1", n_classes)?;

        let n_vectors = self.support.len();
        let total = self.n_support.iter().fold(0, |sum: usize, &count| sum.saturating_add(count));
        let n_coef_rows = (n_classes - 1).max(1);
        let n_machines = (n_classes * (n_classes - 1) / 2).max(1);
        require_size("the sum of n_support_", total, n_vectors)?;
        require_size("the number of columns of dual_coef_", self.dual_coef.n_cols(), n_vectors)?;
        require_size("the number of rows of dual_coef_", self.dual_coef.n_rows(), n_coef_rows)?;
        require_size("the length of intercept_", self.intercepts.len(), n_machines)?;

        if self.coef.is_some() && self.kernel != Kernel::Linear {
            return Err(Error::Input("Only a linear kernel has coef_.".into()));
        }
        if let Some(coef) = self.coef {
            let n_features = self.support_vectors.n_cols();
            require_size("the number of rows of coef_", coef.n_rows(), n_machines)?;
            require_size("the number of features of coef_", coef.n_cols(), n_features)?;
        }
        if self.kernel != Kernel::Precomputed {
            require_size(
                "the number of support vectors",
                self.support_vectors.n_rows(),
                n_vectors,
            )?;
        }
        Ok(())
    }
}

/// The weights of linear `solutions`, one to a row. They are sparse if `x` is.
fn stack_weights(x: Data, solutions: &[Solution]) -> Result<OwnedData> {
    if !x.is_sparse() {
        let mut weights = zero_weights(solutions.len(), x.n_cols())?;
        for (solution, out) in solutions.iter().zip(weights.chunks_mut(1)) {
            Rows::Sparse(solution.weights.view()).row(0).for_each(|j, weight| out[j] = weight);
        }
        return Ok(OwnedData::DenseF64(weights));
    }

    let mut weights = Csr::empty(x.n_cols());
    for solution in solutions {
        let (columns, values) = solution.weights.view().row(0);
        weights.push_all(columns, values.iter().copied());
        weights.end_row();
    }
    Ok(OwnedData::SparseF64(weights))
}

fn zero_weights(n_machines: usize, n_features: usize) -> Result<Matrix<f64>> {
    Matrix::zeros(n_machines, n_features, "The table of weights", "Use LinearSVC.")
}

/// The weights of linear machines as a dense `f64` matrix.
pub(super) fn dense_coef(coef: Data) -> Result<Matrix<f64>> {
    let mut dense = zero_weights(coef.n_rows(), coef.n_cols())?;
    for (machine, out) in dense.chunks_mut(1).enumerate() {
        typed!(coef, rows => rows.row(machine).add_to(out, 1.0));
    }
    Ok(dense)
}
