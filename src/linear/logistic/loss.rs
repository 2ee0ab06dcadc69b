//! What the solvers ask of the negative log-likelihood, whether its rows are in memory or remote.

use super::columns::SoftmaxColumnHessian;
use crate::error::check_overflow;
use crate::optim::active_set::HessianRoot;
use crate::optim::line_search::LossAlongLine;
use crate::optim::penalty::Penalty;
use crate::optim::stationarity::RobustDiagonal;
use crate::{Context, Matrix, Result};

/// The numbers of wrong classes, over all rows, whose probabilities a step changes by a factor of
/// more than √e, to first order.
#[derive(Default)]
pub(crate) struct LargeChanges {
    /// Of the probabilities that are not negligible.
    pub significant: usize,
    /// Of those that are so small that they may be on their way to zero.
    pub negligible: usize,
}

/// Which rows a sum may use.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sampling {
    AllRows,
    /// A sample of the rows will do, since the sum is only for a preconditioner.
    Allowed,
}

impl Sampling {
    pub fn allowed_if(condition: bool) -> Self {
        if condition { Self::Allowed } else { Self::AllRows }
    }
}

/// The negative log-likelihood as a function of the weights of a design matrix.
///
/// Derivatives are taken at a *current point*. [`move_to`](Self::move_to) sets that, and so does
/// every evaluation along the line.
pub(crate) trait LogisticLoss: LossAlongLine + Sync {
    /// The number of scores of a row: one for two classes, and otherwise one for each class.
    fn n_outputs(&self) -> usize;

    /// The number of columns of the design.
    fn width(&self) -> usize;

    fn n_weights(&self) -> usize {
        self.n_outputs() * self.width()
    }

    /// What has been subtracted from a column of X to make the design.
    fn origin(&self, column: usize) -> f64;

    /// Whether a block of the Hessian is cheap to form and factorise.
    fn has_cheap_blocks(&self) -> bool;

    /// If it is not, the number of Hessian-vector products that take as long as the blocks.
    fn block_cost(&self) -> f64 {
        f64::INFINITY
    }

    /// The relative rounding error of a derivative.
    fn epsilon(&self) -> f64;

    /// From here on, multiplies in `f64`, and keeps the digits that outliers would take from the
    /// scores of several classes.
    fn use_full_precision(&mut self) -> Result<()> {
        Ok(())
    }

    /// Makes the `weights` the current point, and returns the loss there.
    fn move_to(&mut self, weights: &[f64]) -> Result<f64>;

    /// Fixes the line, which starts at the current point.
    fn set_direction(&mut self, direction: &[f64]) -> Result<()>;

    /// What a whole step along the line would change.
    fn large_changes(&self) -> Result<LargeChanges>;

    /// Takes negligible probabilities to be zero, until the current point moves.
    fn drop_negligible(&mut self);

    fn gradient(&self) -> Result<Vec<f64>>;

    /// The [`absolute_moments`](crate::linalg::design::Design::absolute_moments) of the design,
    /// under the magnitude of each row's weighted residual in one `class`, or else in its own.
    fn absolute_moments(&self, class: Option<usize>) -> Result<Vec<f64>>;

    /// The diagonal that those give, for the test of stationarity.
    fn robust_diagonal(&self, class: Option<usize>, objective: f64) -> Result<RobustDiagonal> {
        RobustDiagonal::new(&self.absolute_moments(class)?, objective)
    }

    /// The [moments](crate::linalg::design::Design::column_moments) of the design under each
    /// output's own curvature. They give the diagonal of the Hessian.
    fn moments(&self, sampling: Sampling) -> Result<Vec<f64>>;

    /// The Hessian times `vector`.
    fn hessian_product(&self, vector: &[f64]) -> Result<Vec<f64>>;

    /// The rows that have all but a negligible part of the curvature, if many others are left.
    fn curved_rows(&self) -> Result<Option<Vec<u32>>> {
        Ok(None)
    }

    /// The part of the Hessian that those `rows` make, times `vector`.
    fn product_over(&self, _rows: &[u32], vector: &[f64]) -> Result<Vec<f64>> {
        self.hessian_product(vector)
    }

    /// The Hessian times `vector`, with that of the L2 `penalty` added.
    fn penalized_product(&self, vector: &[f64], penalty: Penalty) -> Result<Vec<f64>> {
        let mut product = self.hessian_product(vector)?;
        penalty.add_l2_gradient(vector, &mut product);
        Ok(product)
    }

    /// The upper triangle of the Hessian's block for the outputs `a` and `b`, negated if they
    /// differ.
    fn hessian_block(
        &self,
        a: usize,
        b: usize,
        sampling: Sampling,
        ctx: Context,
    ) -> Result<Matrix<f64>>;

    /// The upper triangle of the whole Hessian, in the order of the weights.
    fn full_hessian(&self, ctx: Context) -> Result<Matrix<f64>> {
        let k = self.n_outputs();
        let width = self.width();
        let advice = "Use fewer features or classes.";
        let mut upper = Matrix::zeros(k * width, k * width, "The Hessian", advice)?;

        for (a, b) in upper_triangle(k) {
            let block = self.hessian_block(a, b, Sampling::AllRows, ctx)?;
            let sign = if a == b { 1.0 } else { -1.0 };
            for (i, j) in upper_triangle(width) {
                for (one, other) in [(i * k + a, j * k + b), (i * k + b, j * k + a)] {
                    upper.row_mut(one.min(other))[one.max(other)] = sign * block.row(i)[j];
                }
            }
        }
        check_overflow("The Hessian", upper.values())?;
        Ok(upper)
    }

    /// The Hessian in terms of the columns of the design, if those are in memory.
    fn column_hessian(&mut self) -> Result<Option<SoftmaxColumnHessian<'_>>> {
        Ok(None)
    }

    /// A square root of the Hessian, if the columns are in memory and the
    /// [`active_set`](crate::optim::active_set) method suits them.
    fn hessian_root(&mut self) -> Result<Option<HessianRoot<'_>>> {
        Ok(None)
    }
}

/// Each (i, j) with i <= j < `side`.
fn upper_triangle(side: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..side).flat_map(move |i| (i..side).map(move |j| (i, j)))
}
