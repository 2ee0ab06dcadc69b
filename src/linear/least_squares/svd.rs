//! The reference method, which takes whatever the quicker ones turn down: the SVD of an R factor whose
//! columns are scaled to one [resolution](crate::linalg::statistics::SufficientStatistics::resolution).
//!
//! The pseudo-inverse gives the fit that no other step may spoil. Refinement and shortening each
//! propose another β, and it is taken only if its residual is as good.
//!
//! A ridge solution is the first part of the shortest solution of Σ Vᵀ β + √α γ = Uᵀ y. So the rank is
//! settled before α enters, and the rounding in long collinear columns is never weighed against it.

use super::direct::{Method, Problem};
use super::refine::{Inverse, refine};
use super::shortest::NullSpace;
use super::{Solution, dual};
use crate::linalg::statistics::{TRUSTED_ERROR, error_growth};
use crate::linalg::{self, GradedQr, Spectrum, tabulate};
use crate::simd::vector::{add_scaled, inner, length};
use crate::{Context, Matrix, Result, memory};

/// A combination's remainder sums the rounding of all its terms, so it may be some times the cutoff.
const COMBINED_ROUNDING: f64 = 4.0;

/// Each step for a ridge takes off as many digits as its weakest direction has, at least one.
const RIDGE_STEPS: usize = 4;

pub(crate) struct Svd {
    /// The features that are not zero, which are the columns.
    features: Vec<usize>,
    /// What each column is divided by.
    units: Vec<f64>,
    /// The left singular vectors, as rows.
    left: Matrix<f64>,
    /// The singular values above the cutoff, and their right vectors.
    spectrum: Spectrum,
    cutoff: f64,
    growth: f64,
    n_features: usize,
}

/// The SVD's method for one α.
pub(crate) struct WithRidge<'a> {
    svd: &'a Svd,
    /// √α.
    ridge: f64,
    /// The units in which the length of β is measured.
    units: Vec<f64>,
    /// `None` if there is one minimiser, or no accurate way to the shortest.
    shortening: Option<Shortening>,
}

/// A way to the shortest solution.
enum Shortening {
    /// The dual normal equation of Σ Vᵀ, which is the quicker on wide data in even units.
    Dual {
        rows: Matrix<f64>,
        factor: dual::Factor,
    },
    NullSpace(NullSpace),
}

impl Svd {
    pub fn new(problem: &Problem, ctx: Context) -> Result<Self> {
        let n_features = problem.n_features();
        let features = memory::collect((0..n_features).filter(|&j| problem.lengths[j] > 0.0))?;
        let unit = |&j: &usize| problem.scatter.resolution(j, problem.lengths[j]);
        let units = memory::collect(features.iter().map(unit))?;
        let scaled = |i: usize, a: usize| problem.value(i, features[a]) / units[a];
        let (left, mut spectrum) =
            linalg::svd(tabulate(problem.height(), features.len(), scaled)?.view(), ctx)?;

        // In these units a column's rounding is ε, and that of the SVD grows with the greatest value.
        let growth = error_growth(problem.scatter.n_rows, n_features);
        let greatest = spectrum.values.first().copied().unwrap_or(0.0);
        let cutoff = f64::EPSILON * (growth * greatest).max(1.0);
        let least = cutoff.max(problem.params.rank_tol * greatest);
        let rank = spectrum.values.partition_point(|&value| value > least);
        spectrum.values.truncate(rank);
        spectrum.vectors.truncate(rank);
        Ok(Self { features, units, left, spectrum, cutoff, growth, n_features })
    }

    pub fn rank(&self) -> usize {
        self.spectrum.values.len()
    }

    pub fn with_ridge(&self, alpha: f64, ctx: Context) -> Result<WithRidge<'_>> {
        let ridge = alpha.sqrt();
        let has_choice = self.rank() > 0 && (ridge > 0.0 || self.rank() < self.units.len());
        // Rounding in X β acts as a further penalty on each coefficient, of ε times its column's length.
        // Beside a small α it is the greater, and the optimum on paper could not be evaluated.
        let penalised = |&unit: &f64| match ridge > 0.0 {
            true => unit * (ridge / ridge.hypot(f64::EPSILON * unit / self.growth)),
            false => unit,
        };
        let units = memory::collect(self.units.iter().map(penalised))?;
        let shortening = if has_choice { self.shortening(&units, alpha, ctx)? } else { None };
        Ok(WithRidge { svd: self, ridge, units, shortening })
    }

    fn shortening(&self, units: &[f64], alpha: f64, ctx: Context) -> Result<Option<Shortening>> {
        let Spectrum { values, vectors } = &self.spectrum;
        if 2 * self.rank() <= self.units.len() {
            let value = |i: usize, j: usize| values[i] * vectors.row(i)[j] * units[j];
            let rows = tabulate(self.rank(), self.units.len(), value)?;
            let factor = dual::Factor::of(&rows, alpha, ctx)?;
            if let Some(factor) = factor.filter(|factor| factor.error <= TRUSTED_ERROR) {
                return Ok(Some(Shortening::Dual { rows, factor }));
            }
        }
        Ok(self.null_space(units, alpha.sqrt(), ctx)?.map(Shortening::NullSpace))
    }

    /// The null space of Σ Vᵀ with any `ridge` I beside it, on a basis of the longest columns.
    fn null_space(&self, units: &[f64], ridge: f64, ctx: Context) -> Result<Option<NullSpace>> {
        let Spectrum { values, vectors } = &self.spectrum;
        let mut units = memory::copy(units)?;
        if ridge > 0.0 {
            memory::resize(&mut units, self.units.len() + self.rank(), self.growth * ridge)?;
        }
        let width = units.len();
        let columns = tabulate(width, self.rank(), |j, i| match j.checked_sub(self.units.len()) {
            None => values[i] * vectors.row(i)[j],
            Some(beside) => f64::from(beside == i) / self.growth,
        })?;
        let factors = GradedQr::new(columns, units, COMBINED_ROUNDING * self.cutoff, ctx)?;
        let rank = factors.pivots.len();
        if rank == 0 {
            return Ok(None);
        }
        let mut is_pivot = memory::filled(false, width)?;
        factors.pivots.iter().for_each(|&j| is_pivot[j] = true);
        let dependent = memory::collect((0..width).filter(|&j| !is_pivot[j]))?;

        let mut combinations = tabulate(dependent.len(), rank, |_, _| 0.0)?;
        let tasks = dependent.iter().zip(combinations.chunks_mut(1));
        ctx.for_work(dependent.len() * rank * rank).for_each(tasks, |(&j, out)| {
            factors.combination(j, out);
            Ok(())
        })?;
        NullSpace::new(factors.pivots, dependent, combinations, ctx)
    }

    /// Σ factor × right vector / singular value, in the units of the columns.
    fn combine(&self, factors: impl Iterator<Item = f64>) -> Vec<f64> {
        let Spectrum { values, vectors } = &self.spectrum;
        let mut sum = memory::or_unwind(memory::zeros(self.units.len()));
        for ((vector, value), factor) in vectors.view().rows().zip(values).zip(factors) {
            add_scaled(&mut sum, factor / value, vector);
        }
        sum.iter_mut().zip(&self.units).for_each(|(sum, unit)| *sum /= unit);
        sum
    }

    /// From a value for each column to one for each feature.
    fn by_feature(&self, by_column: &[f64]) -> Vec<f64> {
        let mut values = memory::or_unwind(memory::zeros(self.n_features));
        self.features.iter().zip(by_column).for_each(|(&j, &value)| values[j] = value);
        values
    }

    /// The length of the inverse's square root applied to a `vector`: the standard error of that
    /// combination of the coefficients, for residuals of unit variance.
    pub fn standard_error(&self, vector: &[f64]) -> f64 {
        length(&self.whitened(vector))
    }

    /// The [standard error](Self::standard_error) of each coefficient, where the rank is full.
    pub fn standard_errors(&self) -> impl Iterator<Item = f64> {
        let Spectrum { values, vectors } = &self.spectrum;
        self.units.iter().enumerate().map(move |(j, unit)| {
            let row: Vec<f64> = (0..values.len()).map(|i| vectors.row(i)[j] / values[i]).collect();
            length(&row) / unit
        })
    }

    /// Σ⁻¹ Vᵀ times a value for each feature.
    fn whitened(&self, vector: &[f64]) -> Vec<f64> {
        let scaled: Vec<f64> =
            self.features.iter().zip(&self.units).map(|(&j, unit)| vector[j] / unit).collect();
        let pairs = self.spectrum.vectors.view().rows().zip(&self.spectrum.values);
        pairs.map(|(right, value)| inner(right, &scaled) / value).collect()
    }
}

impl Inverse for Svd {
    /// With a large residual, the error of even a stable method has the square of the condition number.
    fn error(&self) -> f64 {
        let values = &self.spectrum.values;
        let condition = values.first().map_or(1.0, |greatest| greatest / values[values.len() - 1]);
        4.0 * f64::EPSILON * (values.len() as f64).sqrt() * condition.powi(2)
    }

    fn times(&self, vector: Vec<f64>) -> Vec<f64> {
        self.by_feature(&self.combine(self.whitened(&vector).into_iter()))
    }
}

impl WithRidge<'_> {
    /// The β of the shortest (β, γ) with Σ Vᵀ β + √α γ = `projection`. Each step puts what is still
    /// missing in γ, and shortens that.
    fn ridge_solution(&self, null_space: &NullSpace, projection: &[f64]) -> Result<Vec<f64>> {
        let spectrum = &self.svd.spectrum;
        let units = &self.units;
        let width = units.len();
        let mut solution = memory::zeros(width + projection.len())?;
        let mut residual = projection.to_vec();
        for _ in 0..RIDGE_STEPS {
            let mut step = memory::zeros(solution.len())?;
            add_scaled(&mut step[width..], self.ridge.recip(), &residual);
            null_space.shorten(&mut step);
            add_scaled(&mut solution, 1.0, &step);

            let scaled = memory::collect(solution.iter().zip(units).map(|(beta, u)| beta * u))?;
            for (i, residual) in residual.iter_mut().enumerate() {
                let fitted = spectrum.values[i] * inner(spectrum.vectors.row(i), &scaled);
                *residual = projection[i] - fitted - self.ridge * solution[width + i];
            }
            if length(&residual) <= 16.0 * f64::EPSILON * length(projection) {
                break;
            }
        }
        solution.truncate(width);
        Ok(solution)
    }

    /// The root of the objective, as far as the R factor holds it, with the rounding of X β.
    fn misfit(&self, problem: &Problem, target: usize, coefficients: &[f64]) -> Result<f64> {
        let mut residual = problem.target(target);
        add_scaled(&mut residual, -1.0, &problem.fitted(coefficients));
        let penalty = self.ridge * length(coefficients);
        Ok(length(&[length(&residual), penalty, problem.evaluation_error(coefficients)?]))
    }
}

impl Method for WithRidge<'_> {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let svd = self.svd;
        let column = problem.target(target);
        let left = svd.left.view().rows().take(svd.rank());
        let projection: Vec<f64> = left.map(|vector| inner(vector, &column)).collect();
        let coefficients = svd.by_feature(&svd.combine(projection.iter().copied()));
        let mut reference = problem.solution(target, coefficients, length(&projection));
        if self.ridge == 0.0 {
            refine(problem, target, svd, &mut reference, ctx)?;
        }
        let mut beta = match &self.shortening {
            None => return Ok(Some(reference)),
            Some(Shortening::Dual { rows, factor }) => {
                factor.solve(rows.view().into(), &projection, ctx)?.0
            }
            Some(Shortening::NullSpace(null_space)) if self.ridge > 0.0 => {
                self.ridge_solution(null_space, &projection)?
            }
            Some(Shortening::NullSpace(null_space)) => {
                let of_columns = svd.features.iter().map(|&j| reference.coefficients[j]);
                let mut beta = memory::collect(of_columns)?;
                null_space.shorten(&mut beta);
                beta
            }
        };
        for ((beta, penalised), unit) in beta.iter_mut().zip(&self.units).zip(&svd.units) {
            *beta *= penalised / unit;
        }
        let candidate = problem.revised(target, &reference, svd.by_feature(&beta));
        let misfit = |solution: &Solution| self.misfit(problem, target, &solution.coefficients);
        let is_as_good = problem.keeps_fit(&reference, &candidate.coefficients)?
            || misfit(&candidate)? <= misfit(&reference)?;
        Ok(Some(if is_as_good { candidate } else { reference }))
    }

    fn rank(&self) -> Option<usize> {
        Some(self.svd.rank())
    }
}
