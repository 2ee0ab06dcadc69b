//! What the direct methods share: the problem in terms of its sufficient statistics, measures of
//! the error of a solution, and the loop over the targets.
//!
//! With an R factor [R, z] of the features and a target, ‖y - X β‖² is ‖z - R β‖² plus a constant.
//! So a method works on R, which has at most d rows, in place of X.

use std::borrow::Cow;

use super::model::{FeatureScales, Model, Solution};
use super::params::Params;
use crate::linalg::statistics::{SufficientStatistics, WeightedRows};
use crate::linalg::{self, tabulate};
use crate::simd::product::Strided;
use crate::simd::vector::{SAFE_SQUARES, add_scaled, dot_product, l2_norm, max_abs};
use crate::{Context, Matrix, Result, memory};

/// Up to this many features, the singular values cost little beside a fit, and are found with it.
const MAX_EAGER_FEATURES: usize = 16;

/// Many singular values are taken from a Gram matrix if that leaves the smallest seven digits.
const MAX_SINGULAR_VALUE_ERROR: f64 = 1e-7;

/// How far the fitted values may move, as a fraction of their norm, for the sake of a smaller β. An
/// exact fit then keeps an R² within 1e-14 of 1.
pub(super) const FIT_TOLERANCE: f64 = 1e-7;

/// A least squares problem, for all its targets.
pub(crate) struct Problem<'a> {
    pub statistics: &'a SufficientStatistics,
    /// The rows themselves, if they are still at hand. Iterative refinement needs them.
    pub data: Option<WeightedRows<'a>>,
    pub params: &'a Params,
    /// The mean of each feature.
    pub means: Vec<f64>,
    /// The norm of each feature: about its mean if there is an intercept, and otherwise about zero.
    pub norms: Vec<f64>,
}

/// A factorisation of the problem for one α, which can solve for any target.
pub(crate) trait DirectSolver {
    /// The fit to a `target`, or `None` if that fails this solver's check of its accuracy.
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>>;

    /// The rank of the features, if this solver finds it. It has a meaning only where α is zero.
    fn rank(&self) -> Option<usize>;
}

impl<S: DirectSolver> DirectSolver for &S {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        S::solve(self, problem, target, ctx)
    }

    fn rank(&self) -> Option<usize> {
        S::rank(self)
    }
}

impl<'a> Problem<'a> {
    pub fn new(
        statistics: &'a SufficientStatistics,
        data: Option<WeightedRows<'a>>,
        params: &'a Params,
    ) -> Result<Self> {
        let mut norms = statistics.centered_norms()?;
        if !params.fit_intercept {
            for (j, norm) in norms.iter_mut().enumerate() {
                *norm = norm.hypot(statistics.norm_of_mean(j));
            }
        }
        Ok(Self { statistics, data, params, means: statistics.feature_means()?, norms })
    }

    pub fn n_features(&self) -> usize {
        self.statistics.n_features
    }

    /// The number of rows of the problem's R factor. The stored factor is centred, so without an
    /// intercept there is one more row, which puts the mean back.
    pub fn n_r_rows(&self) -> usize {
        self.statistics.scatter.n_rows() + usize::from(!self.params.fit_intercept)
    }

    /// Entry (i, j) of the problem's R factor, in which the targets follow the features.
    pub fn r_entry(&self, i: usize, j: usize) -> f64 {
        let centered = &self.statistics.scatter;
        if i < centered.n_rows() {
            centered.row(i)[j]
        } else {
            self.sqrt_total_weight() * self.statistics.mean(j)
        }
    }

    /// R: the features' columns of the R factor.
    pub fn r_features(&self) -> Result<Matrix<f64>> {
        tabulate(self.n_r_rows(), self.n_features(), |i, j| self.r_entry(i, j))
    }

    /// [R, z], which is a copy only if there is no intercept.
    pub fn r_factor(&self) -> Result<Cow<'a, Matrix<f64>>> {
        let centered = &self.statistics.scatter;
        if self.params.fit_intercept {
            return Ok(Cow::Borrowed(centered));
        }
        let (n_rows, n_cols) = (self.n_r_rows(), centered.n_cols());
        let mut copy = Matrix::zeros(n_rows, n_cols, "A copy of X", "Use fewer features.")?;
        let (above, last_row) = copy.values_mut().split_at_mut(centered.values().len());
        above.copy_from_slice(centered.values());
        last_row.iter_mut().enumerate().for_each(|(j, out)| *out = self.r_entry(n_rows - 1, j));
        Ok(Cow::Owned(copy))
    }

    /// z: a target's column of the R factor.
    pub fn r_target(&self, target: usize) -> Vec<f64> {
        (0..self.n_r_rows()).map(|i| self.r_entry(i, self.n_features() + target)).collect()
    }

    /// R β, which stands for the fitted values.
    pub fn r_times(&self, coefficients: &[f64]) -> Vec<f64> {
        let rows = self.statistics.scatter.view().rows();
        let centered = rows.map(|row| dot_product(&row[..self.n_features()], coefficients));
        let of_mean = (!self.params.fit_intercept)
            .then(|| self.sqrt_total_weight() * dot_product(&self.means, coefficients));
        centered.chain(of_mean).collect()
    }

    /// Xᵀ W y, the right-hand side of the normal equation, from statistics in either form.
    pub fn right_hand_side(&self, target: usize) -> Vec<f64> {
        let d = self.n_features();
        if self.statistics.is_gram() {
            let centering = self.params.centering();
            return (0..d).map(|j| self.statistics.gram_entry(j, d + target, centering)).collect();
        }

        self.r_transposed_times(&self.r_target(target))
    }

    /// Rᵀ `z`.
    pub fn r_transposed_times(&self, z: &[f64]) -> Vec<f64> {
        let d = self.n_features();
        let mut products = vec![0.0; d];
        for (row, &value) in self.statistics.scatter.view().rows().zip(z) {
            add_scaled(&mut products, value, &row[..d]);
        }
        if !self.params.fit_intercept {
            add_scaled(&mut products, z[z.len() - 1] * self.sqrt_total_weight(), &self.means);
        }
        products
    }

    /// The solution that has these `coefficients`, and the best intercept for them.
    pub fn solution(&self, target: usize, coefficients: Vec<f64>, fitted_norm: f64) -> Solution {
        let intercept = if self.params.fit_intercept {
            self.statistics.mean(self.n_features() + target)
                - dot_product(&self.means, &coefficients)
        } else {
            0.0
        };
        Solution::new(coefficients, intercept, fitted_norm)
    }

    /// A `solution` with other `coefficients` of about the same fit, and the best intercept for
    /// them.
    pub fn revised(&self, target: usize, solution: &Solution, coefficients: Vec<f64>) -> Solution {
        let revised = self.solution(target, coefficients, solution.fitted_norm);
        Solution { n_refinements: solution.n_refinements, ..revised }
    }

    /// The norm that some `coefficients` would have on features scaled to unit norm.
    pub fn scaled_norm(&self, coefficients: &[f64]) -> Result<f64> {
        let scaled = coefficients.iter().zip(&self.norms).map(|(beta, scale)| beta * scale);
        Ok(l2_norm(&memory::collect(scaled)?))
    }

    /// The norm, over all rows, of the rounding errors in computing X β. Large coefficients that
    /// cancel, or that multiply a large offset, cannot deliver the fit that they have in exact
    /// arithmetic.
    pub fn evaluation_error(&self, coefficients: &[f64]) -> Result<f64> {
        let terms_at_mean = coefficients.iter().zip(&self.means).map(|(beta, mean)| beta * mean);
        let from_means = self.sqrt_total_weight() * l2_norm(&memory::collect(terms_at_mean)?);
        Ok(0.5 * f64::EPSILON * self.scaled_norm(coefficients)?.hypot(from_means))
    }

    /// Whether other `coefficients` give the fitted values of a `reference`, to within the
    /// [`FIT_TOLERANCE`] and a few times the reference's own rounding error.
    pub fn preserves_fit(&self, reference: &Solution, coefficients: &[f64]) -> Result<bool> {
        let mut change = memory::copy(coefficients)?;
        add_scaled(&mut change, -1.0, &reference.coefficients);
        let error = l2_norm(&self.r_times(&change)) + self.evaluation_error(coefficients)?;
        let unavoidable = self.evaluation_error(&reference.coefficients)?;
        Ok(error <= 4.0 * unavoidable + FIT_TOLERANCE * reference.fitted_norm)
    }

    /// Solves for each target with the solver that `factorize` gives for its α. `None` as soon as
    /// there is no solver, or one rejects its own answer.
    pub fn solve_each_target<S: DirectSolver>(
        &self,
        factorize: impl Fn(f64) -> Result<Option<S>>,
        ctx: Context,
    ) -> Result<Option<Model>> {
        let n_targets = self.statistics.n_targets();
        let total_weight = self.statistics.total_weight;
        let scales = FeatureScales { means: &self.means, norms: &self.norms, total_weight };
        let mut model = Model::zeros(n_targets, self.n_features())?;

        let mut solver = None;
        for target in 0..n_targets {
            ctx.check_interrupt()?;
            let alpha = self.params.alpha(target);
            if target == 0 || alpha != self.params.alpha(target - 1) {
                solver = factorize(alpha)?;
            }
            let Some(solver) = &solver else { return Ok(None) };
            let Some(solution) = solver.solve(self, target, ctx)? else { return Ok(None) };
            model.record(target, &solution, scales);
        }

        if self.params.alphas == [0.0]
            && let Some(solver) = solver
            && let Some(rank) = solver.rank()
        {
            model.rank = Some(rank);
            model.singular_values = self.eager_singular_values(rank, ctx)?;
        }
        model.checked().map(Some)
    }

    /// The singular values, unless they are costly and the model keeps the statistics from which
    /// they can be found on request.
    fn eager_singular_values(&self, rank: usize, ctx: Context) -> Result<Option<Vec<f64>>> {
        let are_cheap = self.n_features() <= MAX_EAGER_FEATURES;
        if !are_cheap && self.statistics.is_small() {
            return Ok(None);
        }
        let from_gram = if are_cheap { None } else { self.roots_of_eigenvalues(rank, ctx)? };
        let mut values = match from_gram {
            Some(values) => values,
            None => singular_values(self.statistics.clone(), self.params.fit_intercept, ctx)?,
        };
        values.resize(self.n_features().min(self.statistics.n_samples), 0.0);
        Ok(Some(values))
    }

    /// The singular values from the eigenvalues of the smaller Gram matrix, which take half the
    /// work. `None` unless the `rank` is full, and they have enough digits.
    fn roots_of_eigenvalues(&self, rank: usize, ctx: Context) -> Result<Option<Vec<f64>>> {
        let d = self.n_features();
        let gram = if self.statistics.is_gram() {
            tabulate(d, d, |i, j| self.statistics.gram_entry(i, j, self.params.centering()))?
        } else if rank == self.n_r_rows() && rank > 0 {
            let r = self.r_factor()?;
            linalg::row_gram_matrix(Strided { n_cols: d, ..r.view().strided() }, ctx)?
        } else {
            return Ok(None);
        };

        // The diagonal lies between the extreme eigenvalues, so it can rule them out beforehand.
        let has_digits = |squares: &[f64]| {
            let largest = max_abs(squares);
            let is_resolved =
                |&square: &f64| f64::EPSILON * largest <= MAX_SINGULAR_VALUE_ERROR * square;
            SAFE_SQUARES.contains(&largest) && squares.iter().all(is_resolved)
        };
        if !has_digits(&memory::collect((0..gram.n_rows()).map(|i| gram.row(i)[i]))?) {
            return Ok(None);
        }
        let squares = linalg::partial_symmetric_eigen(gram.view(), 0, ctx)?.values;
        Ok(has_digits(&squares).then(|| squares.iter().map(|square| square.sqrt()).collect()))
    }

    fn sqrt_total_weight(&self) -> f64 {
        self.statistics.total_weight.sqrt()
    }
}

/// The singular values of the weighted X that some `statistics` summarise, in descending order.
/// There are as many as there are rows or features, whichever is fewer. With `is_centered`, the
/// mean of each feature is subtracted first.
pub fn singular_values(
    statistics: SufficientStatistics,
    is_centered: bool,
    ctx: Context,
) -> Result<Vec<f64>> {
    statistics.check()?;
    let count = statistics.n_features.min(statistics.n_samples);
    let params = Params { fit_intercept: is_centered, ..Params::default() };
    let r = Problem::new(&statistics.into_r_factor(ctx)?, None, &params)?.r_features()?;
    let mut values = linalg::singular_values(r.view(), ctx)?;
    values.resize(count, 0.0);
    Ok(values)
}
