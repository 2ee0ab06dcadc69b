//! A stand-in for the Cholesky factor of a Hessian whose columns are nearly dependent.
//!
//! Forming H squares the condition number, so a combination of columns under 10⁻⁷ of their size is
//! lost in its rounding. A product H v is made from the scores of v, and still sees one of 10⁻¹⁴.
//! So only the columns that are clearly independent are factorised. Each of the others is made
//! orthogonal to all before it, in the inner product of H, by Gram and Schmidt's method, repeated
//! until it holds (Daniel, Gragg, Kaufman and Stewart, 1976). That takes a few products a column.
//!
//! The loss is blind to a shift of all the weights of a column, and a step along one would only take
//! the digits of their differences. So one weight of each column is held still, and the L2 penalty
//! is taken of the centred weights, which is how the optimum has them.

use super::Loss;
use crate::linalg::{Cholesky, independent_columns};
use crate::optim::penalty::Penalty;
use crate::optim::softmax::centre;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, first_greatest, inner};
use crate::{Error, Matrix, Result, memory};

/// A column is factorised if its pivot is this fraction of its diagonal element. The factor then
/// has some five digits.
const CLEAR_PIVOT: f64 = 1e-9;

/// A combination of columns that is under this fraction of their size is taken to be zero. Rounding
/// is a hundredth of it.
const NULL: f64 = 2e-14;

/// The same for the origin, which a fitted model adds back. Its rounding only blurs predictions, and
/// at this fraction that costs far less than the combination gains.
const NULL_BESIDE_ORIGIN: f64 = 1e-15;

/// The most times that a vector is made orthogonal to the basis. Each gains two digits at least.
const MOST_PROJECTIONS: usize = 10;

/// The length of `vector` if no two of its terms cancelled, given the squared size of each column.
fn gross_length(vector: &[f64], squares: &[f64]) -> f64 {
    vector.iter().zip(squares).map(|(value, square)| value * value * square).sum::<f64>().sqrt()
}

/// Whether the directions that the `factor` of a Hessian misses change any score. They do not if
/// columns are exactly collinear, as one-hot ones are. It takes two or three products.
pub(super) fn hides_directions(
    loss: &impl Loss,
    penalty: Penalty,
    upper: &Matrix<f64>,
    factor: &Cholesky,
) -> Result<bool> {
    let squares = (0..upper.n_rows()).map(|j| upper.row(j)[j] + penalty.on(j).1);
    let squares: Vec<f64> = squares.collect();
    let mut rng = Rng::new(0);
    let draw =
        |&square: &f64| if square > 0.0 { (rng.uniform() - 0.5) / square.sqrt() } else { 0.0 };
    let mut probe: Vec<f64> = squares.iter().map(draw).collect();
    let rounding = 0.1 * NULL * gross_length(&probe, &squares);
    let mut last = f64::INFINITY;
    loop {
        let mut product = loss.penalised_product(&probe, penalty)?;
        let length = inner(&probe, &product).max(0.0).sqrt();
        if length <= rounding || length >= 0.1 * last {
            return Ok(length > rounding);
        }
        last = length;
        factor.solve(&mut product);
        add_scaled(&mut probe, -1.0, &product);
    }
}

/// The inverse of a Hessian, over all the columns that rounding can tell from the others.
pub(super) struct Basis {
    /// The weights whose columns are clearly independent, and the factor of their part of H.
    clear: Vec<usize>,
    factor: Cholesky,
    /// For the other weights, vectors that are orthonormal in H, and orthogonal to those columns.
    vectors: Vec<Vec<f64>>,
    /// The diagonal of H.
    diagonal: Vec<f64>,
    penalty: Penalty,
    k: usize,
}

impl Basis {
    /// From the upper triangle of the Hessian of `loss`.
    pub fn new(loss: &impl Loss, penalty: Penalty, upper: &Matrix<f64>) -> Result<Self> {
        let k = loss.k();
        let side = upper.n_rows();
        let entry = |i: usize, j: usize| {
            let centring = if k > 1 && i / k == j / k { 1.0 / k as f64 } else { 0.0 };
            upper.row(i.min(j))[i.max(j)] + penalty.on(j).1 * (f64::from(i == j) - centring)
        };
        let diagonal: Vec<f64> = (0..side).map(|j| entry(j, j)).collect();
        let mut floors: Vec<f64> = diagonal.iter().map(|square| NULL * NULL * square).collect();
        let first_intercept = side - k;
        for (j, floor) in floors[..first_intercept].iter_mut().enumerate() {
            let blur = NULL_BESIDE_ORIGIN * loss.origin(j / k);
            *floor += blur * blur * diagonal[first_intercept + j % k];
        }

        // Columns that an offset blurs come last, so that the others serve wherever they can.
        let is_held = |j: usize| k > 1 && j % k == first_greatest(&diagonal[j / k * k..][..k]);
        let scale = |j: usize| match diagonal[j].is_normal() && floors[j].is_normal() && !is_held(j)
        {
            true => NULL / floors[j].sqrt(),
            false => 0.0,
        };
        let scales: Vec<f64> = (0..side).map(scale).collect();
        let correlations = Matrix::from_fn(side, side, |i, j| entry(i, j) * scales[i] * scales[j]);
        let is_clear = independent_columns(correlations, CLEAR_PIVOT);
        let (clear, mut others): (Vec<usize>, Vec<usize>) =
            (0..side).filter(|&j| scales[j] > 0.0).partition(|&j| is_clear[j]);
        others.sort_by(|&a, &b| (floors[a] / diagonal[a]).total_cmp(&(floors[b] / diagonal[b])));
        let part = Matrix::from_fn(clear.len(), clear.len(), |a, b| entry(clear[a], clear[b]));
        let factor = Cholesky::new(part).ok_or(Error::Overflow { what: "The Hessian" })?;

        let mut basis = Self { clear, factor, vectors: Vec::new(), diagonal, penalty, k };
        for j in others {
            let column: Vec<f64> = (0..side).map(|i| entry(i, j)).collect();
            let mut vector = memory::zeros(side)?;
            vector[j] = 1.0;
            add_scaled(&mut vector, -1.0, &basis.solve_clear(&column));
            basis.extend(vector, loss, &floors)?;
        }
        Ok(basis)
    }

    /// Takes in the part of `vector` that is orthogonal to the basis, unless that is rounding. The
    /// `floors` are the squared lengths that count as nothing for a unit of each weight.
    fn extend(&mut self, mut vector: Vec<f64>, loss: &impl Loss, floors: &[f64]) -> Result<()> {
        for _ in 0..MOST_PROJECTIONS {
            let mut product = loss.product(&vector)?;
            self.penalty.add_slope(&self.centred(vector.clone()), &mut product);
            let square = inner(&vector, &product);
            if square <= gross_length(&vector, floors).powi(2) {
                break;
            }
            let projection = self.solve_uncentred(&product);
            let overlap = inner(&projection, &product);
            add_scaled(&mut vector, -1.0, &projection);
            if overlap <= 0.01 * square {
                let length = (square - overlap).sqrt();
                vector.iter_mut().for_each(|value| *value /= length);
                self.vectors.push(vector);
                break;
            }
        }
        Ok(())
    }

    fn solve_clear(&self, b: &[f64]) -> Vec<f64> {
        let mut part: Vec<f64> = self.clear.iter().map(|&j| b[j]).collect();
        self.factor.solve(&mut part);
        let mut x = vec![0.0; b.len()];
        self.clear.iter().zip(part).for_each(|(&j, value)| x[j] = value);
        x
    }

    fn solve_uncentred(&self, b: &[f64]) -> Vec<f64> {
        let mut x = self.solve_clear(b);
        self.vectors.iter().for_each(|vector| add_scaled(&mut x, inner(vector, b), vector));
        x
    }

    fn centred(&self, mut weights: Vec<f64>) -> Vec<f64> {
        if self.k > 1 && self.penalty.l2 > 0.0 {
            centre(&mut weights[..self.penalty.len], self.k);
        }
        weights
    }

    /// An x of H x = `b` that makes no use of the columns that were left out.
    pub fn solve(&self, b: &[f64]) -> Vec<f64> {
        self.centred(self.solve_uncentred(b))
    }

    /// The squared length, in H, of the rounding of the scores at `weights`.
    pub fn rounding(&self, weights: &[f64]) -> f64 {
        (f64::EPSILON * gross_length(weights, &self.diagonal)).powi(2)
    }
}
