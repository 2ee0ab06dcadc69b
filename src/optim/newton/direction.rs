//! The Newton direction: the δ that minimises gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁.
//!
//! A loss offers its Hessian H in the forms that it can afford, and the first row of this table
//! that applies chooses the solver.
//!
//! | penalty | the Hessian is           | form            | solver                  |
//! | ------- | ------------------------ | --------------- | ----------------------- |
//! | smooth  | ill-conditioned          | R factor        | substitution            |
//! | smooth  |                          | Cholesky factor | substitution            |
//! | smooth  |                          | products        | conjugate gradients     |
//! | L1      | ill-conditioned or large | square root     | the active-set method   |
//! | L1      | large                    | columns         | coordinate descent      |
//! | L1      | ill-conditioned          | R factor        | coordinate descent      |
//! | L1      |                          | dense matrix    | coordinate descent      |

use std::borrow::Cow;

use super::cholesky::Factorization;
use crate::linalg::givens::RFactor;
use crate::optim::active_set::{self, HessianRoot, INTERCEPT_DAMPING};
use crate::optim::coordinate_descent::{self, Quadratic};
use crate::optim::coordinate_hessian::{CoordinateHessian, DenseHessian, FactoredHessian};
use crate::optim::penalty::{Penalty, Signs};
use crate::rng::Rng;
use crate::{Context, Matrix, Result, memory};

/// The weights at the start of an iteration, and what is known of the objective there.
#[derive(Clone, Copy)]
pub(crate) struct Point<'a> {
    pub weights: &'a [f64],
    /// The gradient of the smooth part: the loss and the L2 penalty.
    pub gradient: &'a [f64],
    pub objective: f64,
}

impl Point<'_> {
    pub fn negative_gradient(&self) -> Result<Vec<f64>> {
        memory::collect(self.gradient.iter().map(|value| -value))
    }
}

/// The Hessian H of a loss at its current point. A form is `None` where it is not on offer.
///
/// A loss must offer [`cholesky`](Self::cholesky) or
/// [`conjugate_gradients`](Self::conjugate_gradients). To take an L1 penalty, it must offer
/// [`dense`](Self::dense) if it is small, and otherwise that or [`columns`](Self::columns).
pub(crate) trait Hessian {
    /// Whether H is small enough that a dense matrix is its cheapest form.
    fn is_small(&self) -> bool;

    /// Whether the fit has shown that outliers or offsets leave H with too few digits.
    fn is_ill_conditioned(&self) -> bool;

    /// How much of the Newton decrement an iterative solver may leave unfound.
    fn negligible_gain(&self, _point: Point) -> f64 {
        0.0
    }

    /// The R with Rᵀ R = H + l2, from a QR factorisation of the rows. Unlike H, it does not square
    /// their condition number.
    fn r_factor(&self) -> Result<Option<RFactor>> {
        Ok(None)
    }

    /// The Cholesky factor of H plus a ridge, which under a smooth penalty is l2.
    fn cholesky(&self) -> Result<Option<Factorization>> {
        Ok(None)
    }

    /// Solves (H + l2) δ = -gradient approximately. The loss chooses the preconditioner, and with
    /// it the accuracy, since the one decides what a small residual means.
    fn conjugate_gradients(&mut self, _point: Point) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// A B with Bᵀ B = H, on data that [`active_set::is_suitable`] approves.
    fn square_root(&mut self) -> Result<Option<HessianRoot<'_>>> {
        Ok(None)
    }

    /// H in terms of the columns of the design matrix.
    fn columns(&mut self) -> Result<Option<impl CoordinateHessian>> {
        Ok(None::<DenseHessian>)
    }

    /// The upper triangle of H.
    fn dense(&self) -> Result<Option<Cow<'_, Matrix<f64>>>> {
        Ok(None)
    }
}

pub(super) struct Direction {
    pub values: Vec<f64>,
    /// False if the Cholesky factor has lost its digits, so that the decrement means nothing.
    pub is_accurate: bool,
}

impl Direction {
    fn accurate(values: Vec<f64>) -> Self {
        Self { values, is_accurate: true }
    }
}

pub(super) fn newton_direction(
    hessian: &mut impl Hessian,
    point: Point,
    penalty: Penalty,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Direction> {
    if penalty.l1 > 0.0 {
        proximal_direction(hessian, point, penalty, rng, ctx)
    } else {
        smooth_direction(hessian, point)
    }
}

fn smooth_direction(hessian: &mut impl Hessian, point: Point) -> Result<Direction> {
    if hessian.is_ill_conditioned()
        && let Some(factor) = hessian.r_factor()?
    {
        let mut values = point.negative_gradient()?;
        factor.solve(&mut values);
        return Ok(Direction::accurate(values));
    }

    if let Some(Factorization { cholesky, is_accurate }) = hessian.cholesky()? {
        // If the factorisation failed, this is left as the direction of steepest descent.
        let mut values = point.negative_gradient()?;
        if let Some(factor) = cholesky {
            factor.solve(&mut values);
        }
        return Ok(Direction { values, is_accurate });
    }

    let values = hessian.conjugate_gradients(point)?;
    Ok(Direction::accurate(values.expect("a loss offers a Cholesky factor or products")))
}

fn proximal_direction(
    hessian: &mut impl Hessian,
    point: Point,
    penalty: Penalty,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Direction> {
    let Point { weights, gradient, .. } = point;
    let is_small = hessian.is_small();
    let is_ill_conditioned = hessian.is_ill_conditioned();
    let negligible_gain = hessian.negligible_gain(point);

    if (is_ill_conditioned || !is_small)
        && let Some(root) = hessian.square_root()?
    {
        return active_set::solve(
            &root,
            gradient,
            weights,
            penalty,
            Signs::Any,
            INTERCEPT_DAMPING,
            ctx,
        )
        .map(Direction::accurate);
    }

    let quadratic = Quadratic { gradient, weights, penalty, signs: Signs::Any, negligible_gain };
    if !is_small && let Some(mut columns) = hessian.columns()? {
        let values = coordinate_descent::solve(&mut columns, quadratic, rng, ctx)?;
        return Ok(Direction::accurate(values));
    }

    if is_ill_conditioned && let Some(factor) = hessian.r_factor()? {
        let mut factored = FactoredHessian::new(&factor, ctx)?;
        let values = coordinate_descent::solve(&mut factored, quadratic, rng, ctx)?;
        return Ok(Direction::accurate(values));
    }

    let upper = hessian.dense()?.expect("a loss under an L1 penalty offers a matrix or columns");
    let mut dense = DenseHessian::new(&upper, is_ill_conditioned && is_small)?;
    let values = coordinate_descent::solve(&mut dense, quadratic, rng, ctx)?;
    // Coordinate descent cannot tell that the matrix has lost its digits, but its factor can.
    let is_accurate = hessian.cholesky()?.is_none_or(|factor| factor.is_accurate);
    Ok(Direction { values, is_accurate })
}
