//! The elastic net on data whose Gram matrix has lost its digits, as it does to a row that is huge
//! in several columns.
//!
//! The [active-set method](crate::optim::active_set) works on the rows themselves, and never
//! squares them. Tall data is first reduced to the R factor of [X, 1, y] by Givens rotations, which
//! has the same loss in d + 2 rows, at about 2 n d² multiplications. The intercept is a weight like
//! the others, since a mean would follow the outlier.

use super::columns::weighted_columns;
use super::sample::{ROUNDING, Sample};
use crate::data::typed;
use crate::linalg::design::MAX_HESSIAN_WIDTH;
use crate::linalg::givens::RFactor;
use crate::optim::active_set::{self, DAMPING, HessianRoot, MAX_SCORES};
use crate::optim::coordinate_hessian::column_entries;
use crate::optim::duality_gap::{Certificate, Residual};
use crate::optim::penalty::{Penalty, Signs};
use crate::optim::working_set::Stopping;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Csr, Result, memory};

/// Each solve refines the last, and a few reach the limit of rounding. A heuristic.
const MAX_REFINEMENTS: usize = 10;

/// Rows whose sum of squared errors is the loss.
pub(super) struct FactoredLoss {
    /// The columns of the features, and then that of the intercept.
    columns: Csr<f64>,
    targets: Vec<f64>,
}

impl FactoredLoss {
    /// `None` if the sample has so many rows and features that only an outlier is worth the cost.
    pub fn new(sample: &Sample, target: usize, ctx: Context) -> Result<Option<Self>> {
        let data = sample.data;
        let n_rows = sample.rows.len();
        let d = data.n_features();
        let mut loss = if n_rows > d + 2 && d <= MAX_HESSIAN_WIDTH {
            Self::reduced(sample, target, ctx)?
        } else if n_rows <= MAX_SCORES || data.design().has_outlier_row()? {
            let weighted = |i: usize| sample.weights[i].sqrt() * data.target(i, target);
            let targets = memory::collect(sample.indices().map(weighted))?;
            Self { columns: weighted_columns(sample)?, targets }
        } else {
            return Ok(None);
        };
        if !data.fit_intercept {
            loss.columns.row_values_mut(d).fill(0.0);
        }
        Ok(Some(loss))
    }

    fn reduced(sample: &Sample, target: usize, ctx: Context) -> Result<Self> {
        let design = sample.data.design();
        let width = design.width();
        let mut factor = RFactor::new(width + 1)?;
        let mut row = memory::zeros(width + 1)?;
        for i in sample.indices() {
            ctx.check_interrupt()?;
            let root = sample.weights[i].sqrt();
            row.fill(0.0);
            typed!(design.x, x => design.add_scaled_row(x.row(i), root, &mut row[..width]));
            row[width] = root * sample.data.target(i, target);
            factor.add_row(&mut row);
        }

        let r = factor.view();
        let mut columns = Csr::empty(width + 1);
        for j in 0..width {
            (0..=j).for_each(|i| columns.push(i, r.row(i)[j]));
            columns.end_row();
        }
        Ok(Self { columns, targets: r.column(width) })
    }

    /// Moves the `weights`, of which the last is the intercept, to the optimum. Returns how near
    /// they came, and the number of solves.
    pub fn solve(
        &self,
        weights: &mut [f64],
        penalty: Penalty,
        signs: Signs,
        stopping: Stopping,
        ctx: Context,
    ) -> Result<(Certificate, usize)> {
        let blocks = memory::filled(1.0, self.targets.len())?;
        let root = HessianRoot { columns: self.columns.view(), n_outputs: 1, blocks };
        let d = penalty.n_penalized;
        let mut n_solves = 0;
        loop {
            n_solves += 1;
            let n_nonzeros = weights.iter().filter(|&&weight| weight != 0.0).count();
            let bytes = 8.0 * self.targets.len() as f64 * n_nonzeros as f64;
            memory::ensure_room(
                bytes,
                "A QR factor of the features in use",
                "Remove the outliers.",
            )?;
            let mut residual = memory::copy(&self.targets)?;
            self.subtract_scores(weights, &mut residual);
            let mut gradient = self.correlations(&residual, |x| -x)?;
            penalty.add_l2_gradient(weights, &mut gradient);
            let step = active_set::solve(&root, &gradient, weights, penalty, signs, DAMPING, ctx)?;
            add_scaled(weights, 1.0, &step);
            weights[..d].iter_mut().for_each(|weight| *weight = signs.clamp(*weight));

            let residual = self.residual_after(&step, residual)?;
            let certificate = Certificate::new(&residual, &weights[..d], penalty, signs);
            // The first step is long, so its rounding is worth a second whatever the test says.
            let is_done = n_solves > 1 && certificate.is_within(stopping.tol);
            let is_sharp = !certificate.is_blurred() || n_solves > 2;
            if (is_done && is_sharp) || n_solves == MAX_REFINEMENTS {
                return Ok((certificate, n_solves));
            }
        }
    }

    /// The step is applied to the `residual`, since an outlier feels digits that the weights lose.
    fn residual_after(&self, step: &[f64], mut residual: Vec<f64>) -> Result<Residual> {
        let mut errors = memory::collect(residual.iter().map(|r| ROUNDING * r.abs()))?;
        for (j, change) in step.iter().enumerate() {
            for (i, x) in column_entries(self.columns.view(), j) {
                errors[i] += ROUNDING * (x * change).abs();
            }
        }
        self.subtract_scores(step, &mut residual);
        Ok(Residual {
            correlations: self.correlations(&residual, |x| x)?,
            errors: self.correlations(&errors, f64::abs)?,
            squared_norm: dot_product(&residual, &residual),
        })
    }

    fn subtract_scores(&self, weights: &[f64], out: &mut [f64]) {
        for (j, &weight) in weights.iter().enumerate().filter(|&(_, &weight)| weight != 0.0) {
            column_entries(self.columns.view(), j).for_each(|(i, x)| out[i] -= weight * x);
        }
    }

    /// The product of a `vector` with each column, whose values go through `map`.
    fn correlations(&self, vector: &[f64], map: impl Fn(f64) -> f64) -> Result<Vec<f64>> {
        let columns = self.columns.view();
        let product = |j: usize| column_entries(columns, j).map(|(i, x)| map(x) * vector[i]).sum();
        memory::collect((0..columns.n_rows()).map(product))
    }
}
