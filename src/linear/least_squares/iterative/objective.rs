//! The objective of an iterative method for one target, and the loop over the targets.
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
use crate::{Context, Data, Result, memory};

/// A bound on the vectors of weights that gradient descent holds, which are about a dozen.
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

/// The points from which the features and the targets are measured.
pub(super) struct Origins {
    pub x: Vec<f64>,
    pub y: Vec<f64>,
}

impl Origins {
    pub fn new(WeightedRows { x, y, weights }: WeightedRows, params: &Params) -> Result<Self> {
        Ok(if params.fit_intercept {
            Self { x: origin::of(x, weights), y: origin::of(y.into(), weights) }
        } else {
            Self { x: memory::zeros(x.n_cols())?, y: memory::zeros(y.n_cols())? }
        })
    }

    pub fn design<'a>(&'a self, x: Data<'a>, params: &Params) -> Design<'a> {
        Design { constant: params.fit_intercept.into(), ..Design::centered_on(x, &self.x) }
    }
}

/// The weighted norm that `y` would have if each of its nonzeros had their median magnitude. An
/// outlier cannot inflate it.
pub(super) fn robust_norm(y: &[f64], weights: Weights) -> Result<f64> {
    let nonzeros = || (0..y.len()).filter(|&i| weights.get(i) > 0.0 && y[i] != 0.0);
    let magnitudes = memory::collect(nonzeros().map(|i| y[i].abs()))?;
    let total_weight: f64 = nonzeros().map(|i| weights.get(i)).sum();
    Ok(if magnitudes.is_empty() { 0.0 } else { total_weight.sqrt() * median(magnitudes) })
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

    let origins = Origins::new(data, params)?;
    let design = origins.design(x, params);

    for (target, y_origin) in origins.y.iter().enumerate() {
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

        let intercept = y_origin + weights[n_features] - dot_product(&origins.x, &weights);
        weights.pop();
        let solution =
            Solution::new(weights, intercept, robust_norm(&objective.y, sample_weights)?);
        model.record(target, &solution, scales);
    }
    model.checked()
}

impl Objective<'_> {
    /// The objective without its penalty, and the gradient of that.
    pub fn loss_and_gradient(&self, weights: &[f64], ctx: Context) -> Result<(f64, Vec<f64>)> {
        let mut residuals = vec![0.0; self.y.len()];
        self.design.matvec(weights, &mut residuals, ctx)?;
        add_scaled(&mut residuals, -1.0, &self.y);

        let weighted_square = |(i, r): (usize, &f64)| self.sample_weights.get(i) * r * r;
        let loss = 0.5 * residuals.iter().enumerate().map(weighted_square).sum::<f64>();
        let weigh = |rows: &RowSelection, multipliers: &mut [f64]| {
            for (multiplier, i) in multipliers.iter_mut().zip(rows.iter()) {
                *multiplier = self.sample_weights.get(i) * residuals[i];
            }
        };
        let all_rows = RowSelection::Range(0..self.y.len());
        Ok((loss, self.design.transpose_matvec(&all_rows, 1, None, &weigh, ctx)?))
    }
}
