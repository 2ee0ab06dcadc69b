//! The dual normal equation, for independent rows that are fewer than the columns:
//! β = Aᵀ γ, with (A Aᵀ + α I) γ = z. It costs n² d / 2 multiply-adds, and fewer for sparse rows.
//!
//! Such a β lies in the span of the rows, so it is the shortest of its fit. And z - A β - α γ is zero
//! only at the optimum, so that residual is the check.

use super::direct::{FIT_TOLERANCE, Method, Problem};
use super::{Model, Params, Sizes, Solution};
use crate::data::{Moments, typed};
use crate::linalg::design::Design;
use crate::linalg::statistics::Sample;
use crate::linalg::{self, Cholesky, tabulate};
use crate::simd::vector::{SAFE_SQUARES, add_scaled, inner, length};
use crate::{Context, Csr, Data, Matrix, Result, memory};

/// Each step of refinement multiplies the residual by the relative error of the factor, at most this.
const MOST_ERROR: f64 = 1e-3;

/// Enough steps to take every digit off at that rate.
const MOST_STEPS: usize = 6;

/// The factor gives singular values where it leaves them seven digits.
const SINGULAR_VALUE_ERROR: f64 = 1e-7;

/// The Cholesky factor of A Aᵀ + α I.
pub(super) struct Factor {
    cholesky: Cholesky,
    alpha: f64,
    /// A bound on the relative error of a solution.
    pub error: f64,
}

impl Factor {
    /// From the upper triangle of A Aᵀ. The rows are not scaled, since one that is only the rounding
    /// of a difference must not pass for a direction.
    fn new(mut products: Matrix<f64>, alpha: f64) -> Option<Self> {
        let side = products.n_rows();
        (0..side).for_each(|i| products.row_mut(i)[i] += alpha);
        let greatest = (0..side).map(|i| products.row(i)[i]).fold(0.0, f64::max);
        let cholesky = SAFE_SQUARES.contains(&greatest).then(|| Cholesky::new(products))??;
        let rounding = 4.0 * f64::EPSILON * greatest * (side as f64).sqrt();
        let error = rounding / cholesky.least_eigenvalue();
        (error <= MOST_ERROR).then_some(Self { cholesky, alpha, error })
    }

    /// `None` unless the dense `rows` are independent enough, or α large enough.
    pub fn of(rows: &Matrix<f64>, alpha: f64, ctx: Context) -> Result<Option<Self>> {
        Ok(Self::new(linalg::row_products(rows.view().strided(), ctx)?, alpha))
    }

    /// β, and the length of the residual that it leaves.
    pub fn solve(&self, rows: Data, z: &[f64], ctx: Context) -> Result<(Vec<f64>, f64)> {
        let design = Design::plain(rows, 0.0);
        let mut beta = memory::zeros(design.width())?;
        let mut gamma = vec![0.0; z.len()];
        let mut residual = z.to_vec();
        for _ in 0..MOST_STEPS {
            let before = length(&residual);
            self.cholesky.solve(&mut residual);
            add_scaled(&mut gamma, 1.0, &residual);
            for (i, &step) in residual.iter().enumerate() {
                typed!(rows, rows => rows.row(i).add_to(&mut beta, step));
            }
            design.apply(&beta, &mut residual, ctx)?;
            for ((residual, z), gamma) in residual.iter_mut().zip(z).zip(&gamma) {
                *residual = z - *residual - self.alpha * gamma;
            }
            let after = length(&residual);
            if after <= 16.0 * f64::EPSILON * length(z) || after > 0.5 * before {
                break;
            }
        }
        beta.pop();
        Ok((beta, length(&residual)))
    }
}

/// For the rows of a wide R factor.
pub(super) struct Dual<'a> {
    rows: &'a Matrix<f64>,
    factor: Factor,
}

impl<'a> Dual<'a> {
    pub fn new(rows: &'a Matrix<f64>, alpha: f64, ctx: Context) -> Result<Option<Self>> {
        Ok(Factor::of(rows, alpha, ctx)?.map(|factor| Self { rows, factor }))
    }
}

impl Method for Dual<'_> {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let z = problem.target(target);
        let (beta, residual) = self.factor.solve(self.rows.view().into(), &z, ctx)?;
        let is_optimal = residual + problem.evaluation_error(&beta)? <= FIT_TOLERANCE * length(&z);
        Ok(is_optimal.then(|| problem.solution(target, beta, length(&z))))
    }

    fn rank(&self) -> Option<usize> {
        Some(self.rows.n_rows())
    }

    fn singular_values(&self, ctx: Context) -> Option<Result<Vec<f64>>> {
        let Factor { cholesky, error, .. } = &self.factor;
        (*error <= SINGULAR_VALUE_ERROR).then(|| linalg::singular_values(cholesky.factor(), ctx))
    }
}

/// The shortest exact fit to sparse rows with no penalty, if they are independent.
///
/// Weights do not matter to an exact fit. An intercept drops out of it when one row is taken from all
/// the others, which unlike centring keeps them sparse.
pub(super) fn interpolate(sample: Sample, params: &Params, ctx: Context) -> Result<Option<Model>> {
    let Sample { x, y, weights } = sample;
    let mut kept = sample.with_rows(|rows| memory::collect(rows.iter()))?;
    let n_stored = |&a: &usize| typed!(x, rows => rows.row(kept[a]).values().len());
    let sparsest = (0..kept.len()).min_by_key(n_stored).filter(|_| params.fit_intercept);
    let base = sparsest.map(|a| kept.remove(a));
    let rows = differences(x, &kept, base)?;
    let Some(factor) = Factor::new(sparse_row_products(&rows, ctx)?, 0.0) else { return Ok(None) };

    let moments = Moments::of(x, weights, ctx)?;
    let lengths = memory::collect(moments.scatter.iter().map(|squares| squares.sqrt()))?;
    let sizes = Sizes { means: &moments.mean, lengths: &lengths, weight: moments.weight };
    let mut base_row = memory::zeros(x.n_cols())?;
    base.inspect(|&i| x.read_row(i, &mut base_row));
    let mut model = Model::blank(y.n_cols(), x.n_cols())?;
    for target in 0..y.n_cols() {
        let level = base.map_or(0.0, |i| y.row(i)[target]);
        let z: Vec<f64> = kept.iter().map(|&i| y.row(i)[target] - level).collect();
        let (coefficients, residual) = factor.solve(rows.view().into(), &z, ctx)?;
        let is_exact = residual <= FIT_TOLERANCE * length(&z);
        if !is_exact {
            return Ok(None);
        }
        let intercept = level - inner(&base_row, &coefficients);
        let fitted_length = length(&z) * (moments.weight / z.len() as f64).sqrt();
        model.set(target, &Solution::new(coefficients, intercept, fitted_length), sizes);
    }
    model.checked().map(Some)
}

/// Some `rows` of sparse `x`, each less the `base` row if there is one.
fn differences(x: Data, rows: &[usize], base: Option<usize>) -> Result<Csr<f64>> {
    let mut copy = Csr::empty(x.n_cols());
    let mut entries = Vec::new();
    for &i in rows {
        entries.clear();
        for (i, sign) in [(i, 1.0)].into_iter().chain(base.map(|base| (base, -1.0))) {
            typed!(x, x => x.row(i).for_each(|j, value| entries.push((j, sign * value))));
        }
        entries.sort_unstable_by_key(|&(j, _)| j);
        for terms in entries.chunk_by(|a, b| a.0 == b.0) {
            copy.push(terms[0].0, terms.iter().map(|&(_, value)| value).sum());
        }
        copy.end_row();
    }
    Ok(copy)
}

/// The product of every two sparse `rows`.
fn sparse_row_products(rows: &Csr<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let (rows, columns) = (rows.view(), rows.view().transposed());
    let columns = Data::from(columns.view());
    let mut products = tabulate(rows.n_rows(), rows.n_rows(), |_, _| 0.0)?;
    ctx.for_each(products.chunks_mut(1).enumerate(), |(i, out)| {
        let (indices, values) = rows.row(i);
        for (&j, &value) in indices.iter().zip(values) {
            typed!(columns, columns => columns.row(j as usize).add_to(out, value));
        }
        Ok(())
    })?;
    Ok(products)
}
