//! What the direct methods share: a problem, and the loop that solves it for each target.

use super::{Model, Params, Sizes, Solution, singular_values};
use crate::linalg::statistics::{Sample, SufficientStatistics};
use crate::linalg::tabulate;
use crate::simd::vector::{add_scaled, inner, length};
use crate::{Context, Matrix, Result, memory};

/// Up to this many features, the singular values cost little beside a fit.
const PROMPT_FEATURES: usize = 16;

/// How far the fitted values may move, as a fraction of their length, for the sake of a shorter β.
/// An exact fit then keeps an R² within 1e-14 of 1.
pub(super) const FIT_TOLERANCE: f64 = 1e-7;

/// The statistics of some rows, with the rows themselves if they are still at hand.
pub(crate) struct Problem<'a> {
    pub scatter: &'a SufficientStatistics,
    pub sample: Option<Sample<'a>>,
    pub params: &'a Params,
    /// The mean of each feature.
    pub means: Vec<f64>,
    /// The length of each feature: about its mean if there is an intercept, and else about zero.
    pub lengths: Vec<f64>,
}

/// A factorisation for one α.
pub(crate) trait Method {
    /// The fit to a `target`, or `None` if it does not pass this method's check.
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>>;

    /// The rank of the features where α is zero, if this method finds it.
    fn rank(&self) -> Option<usize>;

    /// Their singular values, if this method has a quicker way to them than the scatter gives.
    fn singular_values(&self, _: Context) -> Option<Result<Vec<f64>>> {
        None
    }
}

impl<'a> Problem<'a> {
    pub fn new(
        scatter: &'a SufficientStatistics,
        sample: Option<Sample<'a>>,
        params: &'a Params,
    ) -> Result<Self> {
        let mut lengths = scatter.spreads()?;
        if !params.fit_intercept {
            for (j, length) in lengths.iter_mut().enumerate() {
                *length = length.hypot(scatter.length_of_mean(j));
            }
        }
        Ok(Self { scatter, sample, params, means: scatter.feature_means()?, lengths })
    }

    fn sizes(&self) -> Sizes<'_> {
        Sizes { means: &self.means, lengths: &self.lengths, weight: self.scatter.weight }
    }

    pub fn n_features(&self) -> usize {
        self.scatter.n_features
    }

    /// The rows of an R factor. Without an intercept, one more puts the mean back.
    pub fn height(&self) -> usize {
        self.scatter.matrix.n_rows() + usize::from(!self.params.fit_intercept)
    }

    /// The value in row `i` and column `j` of an R factor.
    pub fn value(&self, i: usize, j: usize) -> f64 {
        match i < self.scatter.matrix.n_rows() {
            true => self.scatter.matrix.row(i)[j],
            false => self.scatter.weight.sqrt() * self.scatter.mean(j),
        }
    }

    /// The features' columns of an R factor.
    pub fn features(&self) -> Result<Matrix<f64>> {
        tabulate(self.height(), self.n_features(), |i, j| self.value(i, j))
    }

    /// A target's column of an R factor.
    pub fn target(&self, target: usize) -> Vec<f64> {
        (0..self.height()).map(|i| self.value(i, self.n_features() + target)).collect()
    }

    /// The product of a target with each feature, from a scatter in either form.
    pub fn products(&self, target: usize) -> Vec<f64> {
        let d = self.n_features();
        if self.scatter.noise.is_some() {
            let product = |j| self.scatter.product(j, d + target, self.params.fit_intercept);
            return (0..d).map(product).collect();
        }
        let column = self.target(target);
        let mut products = vec![0.0; d];
        for (row, &value) in self.scatter.matrix.view().rows().zip(&column) {
            add_scaled(&mut products, value, &row[..d]);
        }
        if !self.params.fit_intercept {
            let factor = column[column.len() - 1] * self.scatter.weight.sqrt();
            add_scaled(&mut products, factor, &self.means);
        }
        products
    }

    /// The features' columns of an R factor, times some `coefficients`.
    pub fn fitted(&self, coefficients: &[f64]) -> Vec<f64> {
        let rows = self.scatter.matrix.view().rows();
        let of_mean = (!self.params.fit_intercept)
            .then(|| self.scatter.weight.sqrt() * inner(&self.means, coefficients));
        rows.map(|row| inner(&row[..self.n_features()], coefficients)).chain(of_mean).collect()
    }

    /// The solution that has these `coefficients`, and the best intercept for them.
    pub fn solution(&self, target: usize, coefficients: Vec<f64>, fitted_length: f64) -> Solution {
        let mean_of_y = self.scatter.mean(self.n_features() + target);
        let intercept = match self.params.fit_intercept {
            true => mean_of_y - inner(&self.means, &coefficients),
            false => 0.0,
        };
        Solution::new(coefficients, intercept, fitted_length)
    }

    /// A `solution` with other `coefficients` of about the same fit, and the best intercept for them.
    pub fn revised(&self, target: usize, solution: &Solution, coefficients: Vec<f64>) -> Solution {
        let revised = self.solution(target, coefficients, solution.fitted_length);
        Solution { n_passes: solution.n_passes, ..revised }
    }

    /// The length of some `coefficients` on features that are scaled to unit length.
    pub fn scaled_length(&self, coefficients: &[f64]) -> Result<f64> {
        let scaled = coefficients.iter().zip(&self.lengths).map(|(beta, length)| beta * length);
        Ok(length(&memory::collect(scaled)?))
    }

    /// The length of the rounding errors in X β, over all rows. Long coefficients that cancel, or that
    /// multiply a large offset, cannot deliver the fit that they have on paper.
    pub fn evaluation_error(&self, coefficients: &[f64]) -> Result<f64> {
        let of_means = coefficients.iter().zip(&self.means).map(|(beta, mean)| beta * mean);
        let of_means = self.scatter.weight.sqrt() * length(&memory::collect(of_means)?);
        Ok(0.5 * f64::EPSILON * self.scaled_length(coefficients)?.hypot(of_means))
    }

    /// Whether other `coefficients` give the fitted values of a `reference`, rounding included.
    pub fn keeps_fit(&self, reference: &Solution, coefficients: &[f64]) -> Result<bool> {
        let mut change = memory::copy(coefficients)?;
        add_scaled(&mut change, -1.0, &reference.coefficients);
        let error = length(&self.fitted(&change)) + self.evaluation_error(coefficients)?;
        let unavoidable = self.evaluation_error(&reference.coefficients)?;
        Ok(error <= 4.0 * unavoidable + FIT_TOLERANCE * reference.fitted_length)
    }

    /// Solves for each target by the method that `factorise` gives for its α. `None` as soon as a
    /// method is not to be had, or turns its own answer down.
    pub fn solve<M: Method>(
        &self,
        factorise: impl Fn(f64) -> Result<Option<M>>,
        ctx: Context,
    ) -> Result<Option<Model>> {
        let mut model = Model::blank(self.scatter.n_targets(), self.n_features())?;
        let mut method = None;
        for target in 0..self.scatter.n_targets() {
            ctx.check()?;
            let alpha = self.params.alpha(target);
            if target == 0 || alpha != self.params.alpha(target - 1) {
                method = factorise(alpha)?;
            }
            let Some(method) = &method else { return Ok(None) };
            let Some(solution) = method.solve(self, target, ctx)? else { return Ok(None) };
            model.set(target, &solution, self.sizes());
        }
        if let Some(method) = method.filter(|m| self.params.alphas == [0.0] && m.rank().is_some()) {
            model.rank = method.rank();
            model.singular_values = self.prompt_singular_values(&method, ctx)?;
        }
        model.checked().map(Some)
    }

    /// The singular values, unless they are better left until someone asks.
    fn prompt_singular_values(
        &self,
        method: &impl Method,
        ctx: Context,
    ) -> Result<Option<Vec<f64>>> {
        if self.n_features() > PROMPT_FEATURES && self.scatter.is_kept() {
            return Ok(None);
        }
        let mut values = match method.singular_values(ctx) {
            Some(values) => values?,
            None => singular_values(self.scatter.clone(), self.params.fit_intercept, ctx)?,
        };
        values.resize(self.n_features().min(self.scatter.n_rows), 0.0);
        Ok(Some(values))
    }
}
