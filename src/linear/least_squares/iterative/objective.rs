//! What the iterative methods share: the objective for one target, and the loop over the targets.
//!
//! With an intercept, X and y are measured from origins inside them, so that a large offset costs
//! no digits. The unknowns are the weights of the design matrix A: β, and last the shifted
//! intercept.

use crate::data::{Moments, RowSelection, Weights, median, origin};
use crate::linalg::design::Design;
use crate::linalg::statistics::WeightedRows;
use crate::linear::least_squares::model::{FeatureScales, Model, Solution};
use crate::linear::least_squares::params::Params;
use crate::optim::penalty::Penalty;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Result, memory};

/// A bound on the vectors of weights that either method holds, which are about a dozen.
const MAX_WORK_VECTORS: usize = 16;

/// Half of Σ weight (y - A w)², plus a penalty, as a function of w.
pub(super) struct Objective<'a> {
    pub design: Design<'a>,
    pub sample_weights: Weights<'a>,
    /// The target, minus its origin.
    pub y: Vec<f64>,
    pub penalty: Penalty,
}

/// Where a method stopped.
pub(super) struct Minimum {
    pub weights: Vec<f64>,
    pub n_iter: usize,
    pub converged: bool,
}

/// Fits each target in turn, by calling `minimize` with its objective.
pub(super) fn fit_each_target(
    data: WeightedRows,
    params: &Params,
    mut minimize: impl FnMut(&Objective, Context) -> Result<Minimum>,
    ctx: Context,
) -> Result<Model> {
    let WeightedRows { x, y, weights: sample_weights } = data;
    let n_features = x.n_cols();
    let n_targets = y.n_cols();
    let mut moments = Moments::of(x, sample_weights, ctx)?;
    let scales = FeatureScales::from_moments(&mut moments);
    let mut model = Model::zeros(n_targets, n_features)?;

    let (x_origin, y_origins) = if params.fit_intercept {
        (origin::of(x, sample_weights), origin::of(y.into(), sample_weights))
    } else {
        (memory::zeros(n_features)?, memory::zeros(n_targets)?)
    };
    let design =
        Design { constant: params.fit_intercept.into(), ..Design::centered_on(x, &x_origin) };

    for (target, y_origin) in y_origins.into_iter().enumerate() {
        let objective = Objective {
            design,
            sample_weights,
            y: memory::collect(y.rows().map(|row| row[target] - y_origin))?,
            penalty: Penalty { l1: 0.0, l2: params.alpha(target), n_penalized: n_features },
        };
        let bytes = 8.0 * (MAX_WORK_VECTORS * design.width() + x.n_rows()) as f64;
        memory::ensure_room(bytes, "An iterative solver", "Use fewer features.")?;

        let ctx = ctx.subtask(1.0 / n_targets as f64);
        let Minimum { mut weights, n_iter, converged } =
            ctx.for_short_loops(design.pass_work(1), |ctx| minimize(&objective, ctx))?;
        model.n_iter = model.n_iter.max(n_iter);
        model.converged &= converged;

        let intercept = y_origin + weights[n_features] - dot_product(&x_origin, &weights);
        weights.pop();
        let solution = Solution::new(weights, intercept, objective.robust_target_norm()?);
        model.record(target, &solution, scales);
    }
    model.checked()
}

impl Objective<'_> {
    pub fn all_rows(&self) -> RowSelection<'static> {
        RowSelection::Range(0..self.y.len())
    }

    /// The weighted norm that y would have if each of its nonzeros had their median magnitude. An
    /// outlier cannot inflate it.
    pub fn robust_target_norm(&self) -> Result<f64> {
        let weights = self.sample_weights;
        let nonzeros = || (0..self.y.len()).filter(|&i| weights.get(i) > 0.0 && self.y[i] != 0.0);
        let magnitudes = memory::collect(nonzeros().map(|i| self.y[i].abs()))?;
        let total_weight: f64 = nonzeros().map(|i| weights.get(i)).sum();
        Ok(if magnitudes.is_empty() { 0.0 } else { total_weight.sqrt() * median(magnitudes) })
    }

    /// The objective without its penalty, and the gradient of that.
    pub fn loss_and_gradient(&self, weights: &[f64], ctx: Context) -> Result<(f64, Vec<f64>)> {
        let mut residuals = vec![0.0; self.y.len()];
        self.design.matvec(weights, &mut residuals, ctx)?;
        add_scaled(&mut residuals, -1.0, &self.y);

        let weighted_square = |(i, r): (usize, &f64)| self.sample_weights.get(i) * r * r;
        let loss = 0.5 * residuals.iter().enumerate().map(weighted_square).sum::<f64>();
        let gradient = self.weighted_row_sum(None, |i, _| residuals[i], ctx)?;
        Ok((loss, gradient))
    }

    /// Aᵀ W y, the right-hand side of the normal equation.
    pub fn right_hand_side(&self, ctx: Context) -> Result<Vec<f64>> {
        self.weighted_row_sum(None, |i, _| self.y[i], ctx)
    }

    /// The Hessian Aᵀ W A + α I, times a `vector`.
    pub fn hessian_times(&self, vector: &[f64], ctx: Context) -> Result<Vec<f64>> {
        let mut product = self.weighted_row_sum(Some(vector), |_, score| score, ctx)?;
        self.penalty.add_l2_gradient(vector, &mut product);
        Ok(product)
    }

    /// Aᵀ W f, where entry i of f is `f(i, score)`. The scores are A `weights`, or else zeros.
    fn weighted_row_sum(
        &self,
        weights: Option<&[f64]>,
        f: impl Fn(usize, f64) -> f64 + Sync,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let to_multipliers = |rows: &RowSelection, scores: &mut [f64]| {
            for (score, i) in scores.iter_mut().zip(rows.iter()) {
                *score = self.sample_weights.get(i) * f(i, *score);
            }
        };
        self.design.transpose_matvec(&self.all_rows(), 1, weights, &to_multipliers, ctx)
    }
}
