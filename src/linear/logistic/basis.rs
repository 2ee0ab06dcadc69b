//! A stand-in for the Cholesky factor of a Hessian whose columns are nearly dependent.
//!
//! Forming H squares the condition number, so a combination of columns under 10⁻⁷ of their norm is
//! lost in its rounding. A product H v is made from the scores of v, and still sees one of 10⁻¹⁴.
//! So only the columns that are clearly independent are factorised. Each of the others is made
//! orthogonal to all before it, in the inner product of H, by Gram-Schmidt with
//! reorthogonalisation (Daniel, Gragg, Kaufman and Stewart, 1976). That takes a few products for
//! each such column.
//!
//! The loss does not change under a common shift of all the weights of a column, and a step along
//! one would only take the digits of their differences. So one weight of each column is fixed, and
//! the L2 penalty is taken of the centred weights, which is how the optimum has them.

use super::loss::LogisticLoss;
use crate::linalg::{Cholesky, independent_columns};
use crate::optim::penalty::Penalty;
use crate::optim::softmax::center_rows;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, argmax, dot_product};
use crate::{Context, Error, Matrix, Result, memory};

/// A column is factorised if its squared pivot is at least this fraction of its diagonal element.
/// The factor then has some five digits.
const MIN_INDEPENDENT_PIVOT: f64 = 1e-9;

/// A combination of columns that is under this fraction of their norm is taken to be zero. Rounding
/// is a hundredth of it.
const RANK_TOLERANCE: f64 = 2e-14;

/// The same for the origin, which a fitted model adds back. Its rounding only blurs predictions,
/// and at this fraction that costs far less than the combination gains.
const ORIGIN_RANK_TOLERANCE: f64 = 1e-15;

/// The most times that a vector is made orthogonal to the basis. Each gains two digits at least.
const MAX_PROJECTIONS: usize = 10;

/// A vector is orthogonal enough once a projection removes under this fraction of its squared norm.
const MAX_OVERLAP: f64 = 0.01;

/// The norm that a combination of columns would have if none of them cancelled.
fn uncancelled_norm(combination: &[f64], squared_norms: &[f64]) -> f64 {
    let terms = combination.iter().zip(squared_norms);
    terms.map(|(value, squared_norm)| value * value * squared_norm).sum::<f64>().sqrt()
}

/// Whether the `factor` of a Hessian misses directions that change some score. Exactly collinear
/// columns, such as one-hot ones, have none of those. It takes two or three products.
///
/// Iterative refinement removes from a random vector all that the factor can see. The norm in H of
/// what is left either falls to rounding, or stops falling.
pub(super) fn misses_directions(
    loss: &impl LogisticLoss,
    penalty: Penalty,
    upper: &Matrix<f64>,
    factor: &Cholesky,
) -> Result<bool> {
    let diagonal: Vec<f64> =
        (0..upper.n_rows()).map(|j| upper.row(j)[j] + penalty.l2_at(j)).collect();
    let mut rng = Rng::new(0);
    let draw = |&value: &f64| if value > 0.0 { (rng.uniform() - 0.5) / value.sqrt() } else { 0.0 };
    let mut vector: Vec<f64> = diagonal.iter().map(draw).collect();
    let rounding = 0.1 * RANK_TOLERANCE * uncancelled_norm(&vector, &diagonal);

    let mut previous_norm = f64::INFINITY;
    loop {
        let mut product = loss.penalized_product(&vector, penalty)?;
        let norm = dot_product(&vector, &product).max(0.0).sqrt();
        if norm <= rounding || norm >= 0.1 * previous_norm {
            return Ok(norm > rounding);
        }
        previous_norm = norm;
        factor.solve(&mut product);
        add_scaled(&mut vector, -1.0, &product);
    }
}

/// The inverse of a Hessian, over all the columns that rounding can tell from the others.
pub(super) struct ConjugateBasis {
    /// The weights whose columns are clearly independent.
    independent: Vec<usize>,
    /// The factor of their part of H.
    factor: Cholesky,
    /// For the other weights, vectors that are orthonormal in H, and orthogonal to those columns.
    vectors: Vec<Vec<f64>>,
    /// The diagonal of H.
    diagonal: Vec<f64>,
    penalty: Penalty,
    n_outputs: usize,
}

impl ConjugateBasis {
    /// From the upper triangle of the Hessian of `loss`.
    pub fn new(
        loss: &impl LogisticLoss,
        penalty: Penalty,
        upper: &Matrix<f64>,
        ctx: Context,
    ) -> Result<Self> {
        let k = loss.n_outputs();
        let side = upper.n_rows();
        // H, plus the Hessian of the L2 penalty on the centred weights.
        let entry = |i: usize, j: usize| {
            let centering = if k > 1 && i / k == j / k { 1.0 / k as f64 } else { 0.0 };
            upper.row(i.min(j))[i.max(j)] + penalty.l2_at(j) * (f64::from(i == j) - centering)
        };
        let diagonal: Vec<f64> = (0..side).map(|j| entry(j, j)).collect();
        let floors = noise_floors(loss, &diagonal);

        // Scaling by the floors puts the columns that an offset blurs last, so that the others
        // serve wherever they can. A scale of zero leaves a weight out.
        let is_fixed = |j: usize| k > 1 && j % k == argmax(&diagonal[j / k * k..][..k]);
        let scale = |j: usize| {
            let takes_part = diagonal[j].is_normal() && floors[j].is_normal() && !is_fixed(j);
            if takes_part { RANK_TOLERANCE / floors[j].sqrt() } else { 0.0 }
        };
        let scales: Vec<f64> = (0..side).map(scale).collect();
        let scaled = Matrix::from_fn(side, side, |i, j| entry(i, j) * scales[i] * scales[j]);
        let is_independent = independent_columns(scaled, MIN_INDEPENDENT_PIVOT, ctx)?;
        let (independent, mut dependent): (Vec<usize>, Vec<usize>) =
            (0..side).filter(|&j| scales[j] > 0.0).partition(|&j| is_independent[j]);
        let blur = |j: usize| floors[j] / diagonal[j];
        dependent.sort_by(|&a, &b| blur(a).total_cmp(&blur(b)));

        // Factorise the independent columns.
        let rank = independent.len();
        let submatrix = Matrix::from_fn(rank, rank, |a, b| entry(independent[a], independent[b]));
        let factor =
            Cholesky::new(submatrix, ctx)?.ok_or(Error::Overflow { what: "The Hessian" })?;
        let mut basis =
            Self { independent, factor, vectors: Vec::new(), diagonal, penalty, n_outputs: k };

        // Orthogonalise the others. The first projection can use H as it was formed.
        for j in dependent {
            let column: Vec<f64> = (0..side).map(|i| entry(i, j)).collect();
            let mut vector = memory::zeros(side)?;
            vector[j] = 1.0;
            add_scaled(&mut vector, -1.0, &basis.solve_independent(&column));
            basis.extend(vector, loss, &floors)?;
        }
        Ok(basis)
    }

    /// An x with H x = `b` that makes no use of the columns that were left out.
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        self.centered(self.solve_uncentered(b))
    }

    /// The squared norm, in H, of the rounding of the scores at `weights`.
    pub fn rounding(&self, weights: &[f64]) -> f64 {
        (f64::EPSILON * uncancelled_norm(weights, &self.diagonal)).powi(2)
    }

    /// Adds the part of `vector` that is orthogonal to the basis, unless it is under the `floors`.
    fn extend(
        &mut self,
        mut vector: Vec<f64>,
        loss: &impl LogisticLoss,
        floors: &[f64],
    ) -> Result<()> {
        for _ in 0..MAX_PROJECTIONS {
            let mut product = loss.hessian_product(&vector)?;
            self.penalty.add_l2_gradient(&self.centered(vector.clone()), &mut product);
            let squared_norm = dot_product(&vector, &product);
            if squared_norm <= uncancelled_norm(&vector, floors).powi(2) {
                break;
            }

            let projection = self.solve_uncentered(&product);
            let overlap = dot_product(&projection, &product);
            add_scaled(&mut vector, -1.0, &projection);
            if overlap <= MAX_OVERLAP * squared_norm {
                let norm = (squared_norm - overlap).sqrt();
                vector.iter_mut().for_each(|value| *value /= norm);
                self.vectors.push(vector);
                break;
            }
        }
        Ok(())
    }

    fn solve_independent(&self, b: &[f64]) -> Vec<f64> {
        let mut gathered: Vec<f64> = self.independent.iter().map(|&j| b[j]).collect();
        self.factor.solve(&mut gathered);

        let mut x = vec![0.0; b.len()];
        for (&j, value) in self.independent.iter().zip(gathered) {
            x[j] = value;
        }
        x
    }

    fn solve_uncentered(&self, b: &[f64]) -> Vec<f64> {
        let mut x = self.solve_independent(b);
        for vector in &self.vectors {
            add_scaled(&mut x, dot_product(vector, b), vector);
        }
        x
    }

    fn centered(&self, mut weights: Vec<f64>) -> Vec<f64> {
        if self.n_outputs > 1 && self.penalty.l2 > 0.0 {
            center_rows(&mut weights[..self.penalty.n_penalized], self.n_outputs);
        }
        weights
    }
}

/// For a unit of each weight, the squared norm in H that counts as zero.
fn noise_floors(loss: &impl LogisticLoss, diagonal: &[f64]) -> Vec<f64> {
    let k = loss.n_outputs();
    let first_intercept = diagonal.len() - k;
    let mut floors: Vec<f64> =
        diagonal.iter().map(|value| RANK_TOLERANCE * RANK_TOLERANCE * value).collect();
    for (j, floor) in floors[..first_intercept].iter_mut().enumerate() {
        let blur = ORIGIN_RANK_TOLERANCE * loss.origin(j / k);
        *floor += blur * blur * diagonal[first_intercept + j % k];
    }
    floors
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Weights;
    use crate::linalg::design::Design;
    use crate::linear::logistic::local::LocalLoss;
    use crate::testing::{self, Hazard, assert_close};
    use crate::{Context, Data};

    #[test]
    fn it_sees_a_direction_that_the_formed_hessian_loses() {
        let ctx = Context::default();
        let normal = testing::table(Hazard::None, 50, 2, 1);
        let labels: Vec<u32> = (0..50).map(|i| i % 2).collect();
        // The Newton decrement at zero, with the second column at a `gap` from the first.
        let decrement = |gap: f64| {
            let value = |i, j: usize| normal.row(i)[0] + j as f64 * gap * normal.row(i)[1];
            let table = Matrix::from_fn(50, 2, value);
            let design = Design::uncentered(Data::from(table.view()), 1.0);
            let mut loss = LocalLoss::new(design, &labels, Weights::UNIT, 1, ctx).unwrap();
            loss.move_to(&[0.0; 3]).unwrap();
            let upper = loss.full_hessian(ctx).unwrap();
            let basis = ConjugateBasis::new(&loss, Penalty::ZERO, &upper, ctx).unwrap();
            let gradient = loss.gradient().unwrap();
            (basis.vectors.len(), dot_product(&gradient, &basis.solve(&gradient)))
        };

        // The decrement depends only on the span of the columns.
        let (n_vectors, found) = decrement(1e-10);
        assert_eq!(n_vectors, 1);
        assert_close(&[found], &[decrement(1.0).1], 1e-3);
        assert_eq!(decrement(0.0).0, 0);
    }
}
