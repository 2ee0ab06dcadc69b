//! The reference method, which solves whatever the faster ones reject: the SVD U Σ Vᵀ of an R
//! factor whose columns are scaled to equal rounding error. It costs O(d³).
//!
//! The pseudo-inverse gives the fit, which no later step may make worse. Its β has the minimum norm
//! only on the scaled columns, so a second step looks for the minimum in the user's units. That
//! step and refinement each propose another β, which is taken only if its residual is as good.
//!
//! The ridge solution is the first part of the minimum norm solution of Σ Vᵀ β + √α γ = Uᵀ y. So
//! the rank is settled before α enters, and rounding error in large collinear columns is never
//! weighed against the penalty. `doubtful` gives a second hearing to what that leaves out.

use super::dual::{DualFactor, RESIDUAL_ROUNDING};
use super::min_norm::NullSpace;
use super::model::Solution;
use super::problem::{DirectSolver, Problem};
use super::refine::{ApproximateInverse, refine};
use crate::linalg::statistics::{NEGLIGIBLE_ERROR, error_growth};
use crate::linalg::{self, GradedQr, Spectrum, tabulate};
use crate::simd::vector::{add_scaled, dot_product, l2_norm};
use crate::{Context, Matrix, Result, memory};

/// The remainder of a dependent column holds the rounding error of every term in its combination,
/// so it may be this many times the cutoff of the singular values.
pub(super) const COMBINED_ROUNDING: f64 = 4.0;

/// The steps of refinement of a ridge solution. Each gains as many digits as the weakest direction
/// has, which is at least one.
const MAX_RIDGE_STEPS: usize = 4;

/// The truncated SVD of a problem's scaled R factor.
#[derive(Clone)]
pub(crate) struct ScaledSvd {
    /// The feature in each column. Features of norm zero have no column.
    features: Vec<usize>,
    /// What each column is divided by: its resolution, so that its rounding error is ε.
    scales: Vec<f64>,
    /// The left singular vectors, as rows.
    left_vectors: Matrix<f64>,
    /// The singular values that count toward the rank, and their right vectors.
    spectrum: Spectrum,
    /// A singular value up to this is rounding error.
    rounding_cutoff: f64,
    /// The [`error_growth`] of the problem.
    error_growth: f64,
    /// The number of features, with or without a column.
    n_features: usize,
}

/// The solver for one α.
pub(crate) struct SvdSolver<'a> {
    svd: &'a ScaledSvd,
    sqrt_alpha: f64,
    /// The scale of each column for the purpose of minimising the norm of β. With no penalty, these
    /// are the SVD's own scales.
    penalty_scales: Vec<f64>,
    /// `None` if the minimiser is unique, or there is no accurate way to the one of minimum norm.
    min_norm: Option<MinNormSolver>,
}

/// A way to the solution of minimum norm.
enum MinNormSolver {
    /// The dual normal equation of the `rows` of Σ Vᵀ, unscaled. It is the faster on wide data
    /// whose features have similar scales.
    Dual { rows: Matrix<f64>, factor: DualFactor },
    /// A move within the null space, which is accurate at any scales.
    NullSpace(NullSpace),
}

impl ScaledSvd {
    /// The directions that are certainly not rounding error. The statistics of the `problem` must
    /// hold an R factor.
    pub fn new(problem: &Problem, ctx: Context) -> Result<Self> {
        let svd = Self::untruncated(problem, ctx)?;
        let cutoff = svd.worst_rounding();
        Ok(svd.truncated(cutoff, problem.params.rank_tol))
    }

    /// Every direction, which is of no use until it is [`truncated`](Self::truncated).
    pub(super) fn untruncated(problem: &Problem, ctx: Context) -> Result<Self> {
        let n_features = problem.n_features();
        let features = memory::collect((0..n_features).filter(|&j| problem.norms[j] > 0.0))?;
        let resolution = |&j: &usize| problem.statistics.resolution(j, problem.norms[j]);
        let scales = memory::collect(features.iter().map(resolution))?;

        let entry = |i: usize, column: usize| problem.r_entry(i, features[column]) / scales[column];
        let svd = linalg::svd(tabulate(problem.n_r_rows(), features.len(), entry)?.view(), ctx)?;
        Ok(Self {
            features,
            scales,
            left_vectors: svd.left_vectors,
            spectrum: svd.spectrum,
            rounding_cutoff: 0.0,
            error_growth: error_growth(problem.statistics.n_samples, n_features),
            n_features,
        })
    }

    /// The largest singular value that may be rounding error. That of each column is ε, and that of
    /// the SVD grows with the largest value.
    pub(super) fn worst_rounding(&self) -> f64 {
        f64::EPSILON * (self.error_growth * self.spectrum.max_value()).max(1.0)
    }

    /// Without the values up to `rounding_cutoff`, or up to `rank_tol` times the largest.
    pub(super) fn truncated(mut self, rounding_cutoff: f64, rank_tol: f64) -> Self {
        let cutoff = rounding_cutoff.max(rank_tol * self.spectrum.max_value());
        let rank = self.spectrum.values.partition_point(|&value| value > cutoff);
        self.spectrum.truncate(rank);
        Self { rounding_cutoff, ..self }
    }

    /// A bound on the singular values, in the user's units, of whatever a truncation at the
    /// [worst rounding](Self::worst_rounding) takes for rounding error.
    pub(super) fn largest_doubtful_value(&self) -> f64 {
        // The remainder of every column may be dropped, and their norms add in squares.
        let of_column = COMBINED_ROUNDING * self.worst_rounding();
        of_column * l2_norm(&self.scales)
    }

    pub fn rank(&self) -> usize {
        self.spectrum.values.len()
    }

    /// The solver for a penalty of `alpha`, which may be zero.
    pub fn with_ridge(&self, alpha: f64, ctx: Context) -> Result<SvdSolver<'_>> {
        let sqrt_alpha = alpha.sqrt();
        let has_ridge = sqrt_alpha > 0.0;

        // Rounding in X β acts as a further penalty on each coefficient, of ε times the norm of its
        // column. Beside a small α that is the larger, and the exact optimum could not be
        // evaluated. Shrinking the scale of such a column adds that penalty.
        let penalty_scale = |&scale: &f64| {
            let rounding = f64::EPSILON * scale / self.error_growth;
            if has_ridge { scale * (sqrt_alpha / sqrt_alpha.hypot(rounding)) } else { scale }
        };
        let penalty_scales = memory::collect(self.scales.iter().map(penalty_scale))?;

        let is_underdetermined = self.rank() > 0 && (has_ridge || self.rank() < self.n_columns());
        let min_norm = if is_underdetermined {
            self.min_norm_solver(&penalty_scales, alpha, ctx)?
        } else {
            None
        };
        Ok(SvdSolver { svd: self, sqrt_alpha, penalty_scales, min_norm })
    }

    /// Row `i` of Σ⁻¹ Vᵀ, in the user's units. That matrix times its transpose on the left is the
    /// covariance of the coefficients, for residuals of unit variance. The rank must be full.
    pub fn whitening_row(&self, i: usize) -> impl Iterator<Item = f64> {
        let Spectrum { values, vectors } = &self.spectrum;
        vectors.row(i).iter().zip(&self.scales).map(move |(entry, scale)| entry / values[i] / scale)
    }

    fn n_columns(&self) -> usize {
        self.features.len()
    }

    /// Entry (i, j) of Σ Vᵀ.
    fn sigma_vt(&self, i: usize, j: usize) -> f64 {
        self.spectrum.values[i] * self.spectrum.vectors.row(i)[j]
    }

    fn min_norm_solver(
        &self,
        scales: &[f64],
        alpha: f64,
        ctx: Context,
    ) -> Result<Option<MinNormSolver>> {
        let is_wide = 2 * self.rank() <= self.n_columns();
        if is_wide {
            let unscaled = |i: usize, j: usize| self.sigma_vt(i, j) * scales[j];
            let rows = tabulate(self.rank(), self.n_columns(), unscaled)?;
            let factor = DualFactor::of_rows(rows.view().strided(), alpha, ctx)?;
            if let Some(factor) = factor.filter(|factor| factor.error <= NEGLIGIBLE_ERROR) {
                return Ok(Some(MinNormSolver::Dual { rows, factor }));
            }
        }
        Ok(self.null_space(scales, alpha.sqrt(), ctx)?.map(MinNormSolver::NullSpace))
    }

    /// The null space of the unscaled Σ Vᵀ, with √α I to its right if α is not zero. Its basis is
    /// the columns of the largest norms.
    fn null_space(
        &self,
        scales: &[f64],
        sqrt_alpha: f64,
        ctx: Context,
    ) -> Result<Option<NullSpace>> {
        // The columns of √α I are scaled as the features are, to a norm of 1 / `error_growth`.
        let mut scales = memory::copy(scales)?;
        if sqrt_alpha > 0.0 {
            let ridge_scale = self.error_growth * sqrt_alpha;
            memory::resize(&mut scales, self.n_columns() + self.rank(), ridge_scale)?;
        }
        let width = scales.len();
        let columns = tabulate(width, self.rank(), |j, i| match j.checked_sub(self.n_columns()) {
            None => self.sigma_vt(i, j),
            Some(ridge_column) => f64::from(ridge_column == i) / self.error_growth,
        })?;

        let qr = GradedQr::new(columns, scales, COMBINED_ROUNDING * self.rounding_cutoff, ctx)?;
        let n_pivots = qr.pivots.len();
        if n_pivots == 0 {
            return Ok(None);
        }
        let mut is_pivot = memory::filled(false, width)?;
        qr.pivots.iter().for_each(|&j| is_pivot[j] = true);
        let dependent = memory::collect((0..width).filter(|&j| !is_pivot[j]))?;

        let mut combinations = tabulate(dependent.len(), n_pivots, |_, _| 0.0)?;
        let tasks = dependent.iter().zip(combinations.chunks_mut(1));
        ctx.for_work(dependent.len() * n_pivots * n_pivots).for_each(tasks, |(&j, out)| {
            qr.express_in_pivots(j, out);
            Ok(())
        })?;
        NullSpace::new(qr.pivots, dependent, combinations, ctx)
    }

    /// V Σ⁻¹ times some `coordinates`, unscaled, with a value for each feature.
    fn coefficients_from(&self, coordinates: &[f64]) -> Vec<f64> {
        let Spectrum { values, vectors } = &self.spectrum;
        let mut beta = memory::or_unwind(memory::zeros(self.n_columns()));
        for ((vector, value), coordinate) in vectors.view().rows().zip(values).zip(coordinates) {
            add_scaled(&mut beta, coordinate / value, vector);
        }
        beta.iter_mut().zip(&self.scales).for_each(|(beta, scale)| *beta /= scale);
        self.expand_to_features(&beta)
    }

    /// The transpose of [`coefficients_from`](Self::coefficients_from): Σ⁻¹ Vᵀ times a `vector`
    /// with a value for each feature, after scaling.
    fn whiten(&self, vector: &[f64]) -> Vec<f64> {
        let Spectrum { values, vectors } = &self.spectrum;
        let scaled: Vec<f64> =
            self.features.iter().zip(&self.scales).map(|(&j, scale)| vector[j] / scale).collect();
        vectors
            .view()
            .rows()
            .zip(values)
            .map(|(right, value)| dot_product(right, &scaled) / value)
            .collect()
    }

    /// From a value for each column to one for each feature, with zeros for those that have none.
    fn expand_to_features(&self, by_column: &[f64]) -> Vec<f64> {
        let mut by_feature = memory::or_unwind(memory::zeros(self.n_features));
        for (&j, &value) in self.features.iter().zip(by_column) {
            by_feature[j] = value;
        }
        by_feature
    }
}

impl ApproximateInverse for ScaledSvd {
    /// With a large residual, the error of even a stable method grows with the square of the
    /// condition number.
    fn relative_error(&self) -> f64 {
        let values = &self.spectrum.values;
        let condition = values.last().map_or(1.0, |smallest| values[0] / smallest);
        4.0 * f64::EPSILON * (values.len() as f64).sqrt() * condition.powi(2)
    }

    fn times(&self, vector: Vec<f64>) -> Vec<f64> {
        self.coefficients_from(&self.whiten(&vector))
    }
}

impl DirectSolver for SvdSolver<'_> {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let svd = self.svd;

        // The reference is the pseudo-inverse solution V Σ⁻¹ Uᵀ z.
        let z = problem.r_target(target);
        let left_vectors = svd.left_vectors.view().rows().take(svd.rank());
        let projection: Vec<f64> = left_vectors.map(|vector| dot_product(vector, &z)).collect();
        let coefficients = svd.coefficients_from(&projection);
        let mut reference = problem.solution(target, coefficients, l2_norm(&projection));
        if self.sqrt_alpha == 0.0 {
            refine(problem, target, svd, &mut reference, ctx)?;
        }

        let Some(solver) = &self.min_norm else { return Ok(Some(reference)) };
        let coefficients = self.min_norm_coefficients(solver, &reference, &projection, ctx)?;
        let candidate = problem.revised(target, &reference, coefficients);

        let misfit = |solution: &Solution| self.misfit(problem, target, &solution.coefficients);
        let is_as_good = problem.preserves_fit(&reference, &candidate.coefficients)?
            || misfit(&candidate)? <= misfit(&reference)?;
        Ok(Some(if is_as_good { candidate } else { reference }))
    }

    fn rank(&self) -> Option<usize> {
        Some(self.svd.rank())
    }
}

impl SvdSolver<'_> {
    /// The ridge solution, or with no penalty the solution of minimum norm. `projection` is Uᵀ z.
    fn min_norm_coefficients(
        &self,
        solver: &MinNormSolver,
        reference: &Solution,
        projection: &[f64],
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let svd = self.svd;
        let mut beta = match solver {
            MinNormSolver::Dual { rows, factor } => {
                factor.solve(rows.view().into(), rows.n_cols(), projection, ctx)?.coefficients
            }
            MinNormSolver::NullSpace(null_space) if self.sqrt_alpha > 0.0 => {
                self.ridge_by_null_space(null_space, projection)?
            }
            MinNormSolver::NullSpace(null_space) => {
                let by_column = svd.features.iter().map(|&j| reference.coefficients[j]);
                let mut beta = memory::collect(by_column)?;
                null_space.minimize_norm(&mut beta);
                beta
            }
        };

        let scales = self.penalty_scales.iter().zip(&svd.scales);
        for (beta, (penalty_scale, scale)) in beta.iter_mut().zip(scales) {
            *beta *= penalty_scale / scale;
        }
        Ok(svd.expand_to_features(&beta))
    }

    /// The β of the minimum norm (β, γ) with Σ Vᵀ β + √α γ = `projection`. Each step meets the
    /// remaining residual with γ alone, and then minimises the norm of that correction.
    fn ridge_by_null_space(&self, null_space: &NullSpace, projection: &[f64]) -> Result<Vec<f64>> {
        let Spectrum { values, vectors } = &self.svd.spectrum;
        let n_columns = self.svd.n_columns();

        // This holds β, and then γ.
        let mut unknowns = memory::zeros(n_columns + projection.len())?;
        let mut residual = projection.to_vec();
        for _ in 0..MAX_RIDGE_STEPS {
            let mut step = memory::zeros(unknowns.len())?;
            add_scaled(&mut step[n_columns..], self.sqrt_alpha.recip(), &residual);
            null_space.minimize_norm(&mut step);
            add_scaled(&mut unknowns, 1.0, &step);

            let (beta, gamma) = unknowns.split_at(n_columns);
            let scaled = beta.iter().zip(&self.penalty_scales).map(|(beta, scale)| beta * scale);
            let scaled = memory::collect(scaled)?;
            for (i, residual) in residual.iter_mut().enumerate() {
                let fitted = values[i] * dot_product(vectors.row(i), &scaled);
                *residual = projection[i] - fitted - self.sqrt_alpha * gamma[i];
            }
            if l2_norm(&residual) <= RESIDUAL_ROUNDING * l2_norm(projection) {
                break;
            }
        }
        unknowns.truncate(n_columns);
        Ok(unknowns)
    }

    /// The square root of the objective on the R factor, including the rounding error of X β.
    pub(super) fn misfit(
        &self,
        problem: &Problem,
        target: usize,
        coefficients: &[f64],
    ) -> Result<f64> {
        let mut residual = problem.r_target(target);
        add_scaled(&mut residual, -1.0, &problem.r_times(coefficients));
        let penalty = self.sqrt_alpha * l2_norm(coefficients);
        Ok(l2_norm(&[l2_norm(&residual), penalty, problem.evaluation_error(coefficients)?]))
    }
}
