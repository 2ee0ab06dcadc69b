//! A second hearing, under a ridge penalty, for the directions that the SVD takes for rounding.
//!
//! The SVD's cutoff is a worst case, relative to the norm of each column. One wild row can raise
//! every norm so far that the cutoff nears √α, and real directions of the other rows fall under it.
//! A plain SVD of X stacked on √α I would keep them. But it would also keep the rounding error of
//! large collinear columns, and no singular value tells the two apart.
//!
//! So where such directions could matter, the problem is solved both with and without them, and the
//! objective on the rows decides. If the rows are gone, the directions that compete are those above
//! the resolution of the columns, and the R factor decides. The cost is at most twice that of one
//! solution, and two passes over the rows.

use super::model::Solution;
use super::problem::{DirectSolver, FIT_TOLERANCE, Problem};
use super::residuals::ResidualSums;
use super::svd::{COMBINED_ROUNDING, ScaledSvd, SvdSolver};
use crate::linalg::statistics::WeightedRows;
use crate::simd::vector::l2_norm;
use crate::{Context, Result, memory};

/// The cutoff when the rows will judge. It only keeps the pseudo-inverse finite.
const VANISHING_CUTOFF: f64 = f64::EPSILON * f64::EPSILON;

/// The cutoff when they cannot: the columns are scaled so that their resolution is ε.
const RESOLUTION_CUTOFF: f64 = f64::EPSILON / COMBINED_ROUNDING;

/// One SVD, truncated in one way or in two.
pub(super) struct Truncations {
    certain: ScaledSvd,
    /// `None` if the doubtful directions cannot matter.
    with_doubtful: Option<ScaledSvd>,
}

/// The solvers of the [`Truncations`], for one α.
pub(super) struct Rivals<'a> {
    certain: SvdSolver<'a>,
    with_doubtful: Option<SvdSolver<'a>>,
}

impl Truncations {
    /// The statistics of the `problem` must hold an R factor.
    pub fn new(problem: &Problem, ctx: Context) -> Result<Self> {
        let params = problem.params;
        let svd = ScaledSvd::untruncated(problem, ctx)?;

        // A direction of singular value σ can fit σ² / (σ² + α) of the target's part along it.
        let largest_square = svd.largest_doubtful_value().powi(2);
        let could_matter = |&alpha: &f64| alpha > 0.0 && largest_square > FIT_TOLERANCE * alpha;
        let with_doubtful = params.alphas.iter().any(could_matter).then(|| {
            let cutoff = if problem.data.is_some() { VANISHING_CUTOFF } else { RESOLUTION_CUTOFF };
            svd.clone().truncated(cutoff, params.rank_tol)
        });

        let cutoff = svd.worst_rounding();
        Ok(Self { certain: svd.truncated(cutoff, params.rank_tol), with_doubtful })
    }

    /// The solver for a penalty of `alpha`, which may be zero.
    pub fn with_ridge(&self, alpha: f64, ctx: Context) -> Result<Rivals<'_>> {
        let with_doubtful = self.with_doubtful.as_ref().filter(|_| alpha > 0.0);
        Ok(Rivals {
            certain: self.certain.with_ridge(alpha, ctx)?,
            with_doubtful: with_doubtful.map(|svd| svd.with_ridge(alpha, ctx)).transpose()?,
        })
    }
}

impl DirectSolver for Rivals<'_> {
    fn solve(&self, problem: &Problem, target: usize, ctx: Context) -> Result<Option<Solution>> {
        let certain = self.certain.solve(problem, target, ctx)?;
        let (Some(incumbent), Some(rival)) = (&certain, &self.with_doubtful) else {
            return Ok(certain);
        };
        let Some(challenger) = rival.solve(problem, target, ctx)? else { return Ok(certain) };

        // The R factor is the cheaper judge, and errs in favour of the challenger.
        let margin = FIT_TOLERANCE * incumbent.fitted_norm;
        let on_factor = |solution: &Solution| rival.misfit(problem, target, &solution.coefficients);
        let mut is_better = on_factor(&challenger)? + margin < on_factor(incumbent)?;
        if is_better && let Some(data) = problem.data {
            let on_rows = |solution| misfit_on_rows(problem, data, target, solution, ctx);
            is_better = on_rows(&challenger)? + margin < on_rows(incumbent)?;
        }
        Ok(if is_better { Some(challenger) } else { certain })
    }

    fn rank(&self) -> Option<usize> {
        self.certain.rank()
    }
}

/// The square root of the objective on the rows, including the rounding error of X β.
fn misfit_on_rows(
    problem: &Problem,
    data: WeightedRows,
    target: usize,
    solution: &Solution,
    ctx: Context,
) -> Result<f64> {
    let coefficients = &solution.coefficients;
    let mut beta = memory::copy(coefficients)?;
    memory::extend(&mut beta, [solution.intercept])?;
    let beta_low = memory::zeros(beta.len())?;

    let residual_norm =
        ResidualSums::of(data, target, [&beta, &beta_low], ctx)?.sum_of_squares.sqrt();
    let penalty = problem.params.alpha(target).sqrt() * l2_norm(coefficients);
    Ok(l2_norm(&[residual_norm, penalty, problem.evaluation_error(coefficients)?]))
}
