//! The preconditioners for conjugate gradients on the logistic Hessian.
//!
//! The usual one is each class's own block of the Hessian, from a sample of the rows. Where those
//! blocks are too large, it is the diagonal. An outlier makes both overestimate the curvature of
//! every direction near its own. The remedy is the whole Hessian, or where that is too large, a
//! robust diagonal. Where nearly dependent columns leave the whole Hessian's Cholesky factor with
//! no digits, a [`ConjugateBasis`] takes its place.

use super::basis::{ConjugateBasis, misses_directions};
use super::loss::{LogisticLoss, Sampling};
use crate::error::check_overflow;
use crate::linalg::Cholesky;
use crate::optim::conjugate_gradient::{DIAGONAL_FRACTION, JacobiPreconditioner};
use crate::optim::newton::cholesky_with_inflation;
use crate::optim::penalty::Penalty;
use crate::optim::softmax::center_rows;
use crate::simd::vector::max_abs;
use crate::{Context, Error, Matrix, Result, memory};

/// The most values in all the blocks of a preconditioner, which is 256 MB.
const MAX_BLOCK_VALUES: usize = 1 << 25;

/// Up to this many columns, blocks cost no more than a few passes over the data.
pub(super) const MAX_CHEAP_WIDTH: usize = 128;

/// The most weights for which the whole Hessian of several outputs is formed. That takes a Gram
/// matrix for each pair of classes.
pub(super) const MAX_DENSE_WEIGHTS: usize = 1024;

/// A squared Cholesky pivot below this fraction of its diagonal element may owe much to rounding.
const SMALL_PIVOT: f64 = 1e-10;

pub(super) enum Preconditioner {
    /// The factor of the whole Hessian.
    Full(Cholesky),
    Basis(ConjugateBasis),
    /// The factor of each output's own block.
    Blocks(Vec<Cholesky>),
    Diagonal(JacobiPreconditioner),
}

/// Whether the whole Hessian is cheap enough to form and factorise.
pub(super) fn can_afford_full(loss: &impl LogisticLoss) -> bool {
    loss.has_cheap_blocks() && (loss.n_outputs() == 1 || loss.n_weights() <= MAX_DENSE_WEIGHTS)
}

pub(super) fn blocks_fit_in_memory(loss: &impl LogisticLoss) -> bool {
    loss.n_weights() * loss.width() <= MAX_BLOCK_VALUES
}

impl Preconditioner {
    pub fn diagonal(
        loss: &impl LogisticLoss,
        penalty: Penalty,
        sampling: Sampling,
    ) -> Result<Self> {
        let has_free_intercept = penalty.n_penalized < loss.n_weights();
        let diagonal = JacobiPreconditioner::new(
            loss.moments(sampling)?,
            loss.n_outputs(),
            has_free_intercept,
        );
        Ok(Self::mixed_with_penalty(diagonal, penalty))
    }

    /// The diagonal of the test of stationarity, which an outlier cannot dominate.
    pub fn robust_diagonal(
        loss: &impl LogisticLoss,
        penalty: Penalty,
        objective: f64,
    ) -> Result<Self> {
        let curvatures = loss.robust_diagonal(None, objective)?.curvatures;

        // These stand in for the second moments, and every output has the same.
        let mut moments = memory::zeros(2 * loss.n_weights())?;
        let squares = moments[loss.n_weights()..].chunks_exact_mut(loss.n_outputs());
        for (squares, curvature) in squares.zip(curvatures) {
            squares.fill(curvature);
        }
        Ok(Self::mixed_with_penalty(
            JacobiPreconditioner::new(moments, loss.n_outputs(), false),
            penalty,
        ))
    }

    fn mixed_with_penalty(mut diagonal: JacobiPreconditioner, penalty: Penalty) -> Self {
        for (index, curvature) in diagonal.curvatures.iter_mut().enumerate() {
            *curvature = penalty.l2_at(index) + DIAGONAL_FRACTION * *curvature;
        }
        Self::Diagonal(diagonal)
    }

    /// The whole Hessian: its Cholesky factor, or a basis if that factor misses some directions.
    pub fn full(loss: &impl LogisticLoss, penalty: Penalty, ctx: Context) -> Result<Self> {
        let hessian = loss.full_hessian(ctx)?;
        let factor = factorize(&hessian, |j| penalty.l2_at(j), loss.epsilon(), ctx)?;
        if has_small_pivot(&factor) && misses_directions(loss, penalty, &hessian, &factor)? {
            return ConjugateBasis::new(loss, penalty, &hessian, ctx).map(Self::Basis);
        }
        Ok(Self::Full(factor))
    }

    pub fn blocks(loss: &impl LogisticLoss, penalty: Penalty, ctx: Context) -> Result<Self> {
        let n_outputs = loss.n_outputs();
        let sampling = Sampling::allowed_if(penalty.l2 > 0.0);
        // One factorisation keeps few threads busy, so blocks are also made in parallel.
        let blocks =
            ctx.for_work(loss.n_weights() * loss.width().pow(2)).map(0..n_outputs, |output| {
                let block = loss.hessian_block(output, output, sampling, ctx)?;
                factorize(&block, |j| penalty.l2_at(j * n_outputs), loss.epsilon(), ctx)
            });
        blocks.map(Self::Blocks)
    }

    /// Whether it stands for the whole Hessian, with the coupling of the classes.
    pub fn couples_classes(&self) -> bool {
        matches!(self, Self::Full(_) | Self::Basis(_))
    }

    /// For a diagonal under the penalty `l2`, the most by which it can overstate the curvature
    /// along a combination of columns that cancel. Otherwise 1.
    pub fn max_overstatement(&self, l2: f64) -> f64 {
        match self {
            Self::Diagonal(diagonal) if l2 > 0.0 => max_abs(&diagonal.curvatures) / l2,
            _ => 1.0,
        }
    }

    /// Whether it is made of blocks, and one of them hints at nearly dependent columns.
    pub fn has_suspect_block(&self) -> bool {
        matches!(self, Self::Blocks(blocks) if blocks.iter().any(has_small_pivot))
    }

    /// M⁻¹ `residual`.
    pub fn solve(&self, residual: &[f64], n_outputs: usize, ctx: Context) -> Result<Vec<f64>> {
        let mut solution = match self {
            Self::Full(factor) => {
                let mut solution = residual.to_vec();
                factor.solve(&mut solution);
                solution
            }
            Self::Basis(basis) => basis.solve(residual),
            Self::Blocks(blocks) => solve_blocks(blocks, residual, ctx)?,
            Self::Diagonal(diagonal) => diagonal.solve(residual),
        };
        // Classes that are solved apart drift along a common shift, to which the loss is blind.
        if n_outputs > 1 && !self.couples_classes() {
            center_rows(&mut solution, n_outputs);
        }
        Ok(solution)
    }
}

fn solve_blocks(blocks: &[Cholesky], residual: &[f64], ctx: Context) -> Result<Vec<f64>> {
    let n_outputs = blocks.len();
    let ctx = ctx.for_work(residual.len().pow(2) / n_outputs);
    let solutions = ctx.map(blocks.iter().enumerate(), |(output, block)| {
        let mut solution: Vec<f64> =
            residual[output..].iter().step_by(n_outputs).copied().collect();
        block.solve(&mut solution);
        Ok(solution)
    })?;

    let width = residual.len() / n_outputs;
    Ok(Matrix::from_fn(width, n_outputs, |j, output| solutions[output][j]).into_values())
}

/// The Cholesky factor of a Hessian plus the `ridge` on each weight, where `epsilon` is the
/// Hessian's relative rounding. A preconditioner need not be exact, so it is always inflated.
pub(super) fn factorize(
    upper: &Matrix<f64>,
    ridge: impl Fn(usize) -> f64,
    epsilon: f64,
    ctx: Context,
) -> Result<Cholesky> {
    /// Multiples of `epsilon`: from the rounding of a long sum, to more than the diagonal itself.
    const INFLATIONS: [f64; 4] = [64.0, 1e4, 1e8, 1e16];

    check_overflow("The Hessian", upper.values())?;
    let diagonal = |j: usize, inflation: f64| {
        let value = upper.row(j)[j] * (1.0 + inflation * epsilon) + ridge(j);
        if value.is_normal() { value } else { 1.0 }
    };
    let found = cholesky_with_inflation(upper, &INFLATIONS, diagonal, ctx)?;
    found.map(|(_, factor)| factor).ok_or(Error::Overflow { what: "The Hessian" })
}

pub(super) fn has_small_pivot(cholesky: &Cholesky) -> bool {
    // The diagonal of Rᵀ R, of which element j is complete after row j.
    let mut diagonal = vec![0.0; cholesky.factor().n_rows()];
    cholesky.factor().rows().enumerate().any(|(j, row)| {
        diagonal.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
        row[j] * row[j] < SMALL_PIVOT * diagonal[j]
    })
}
