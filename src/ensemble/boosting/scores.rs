//! The present scores of some rows, and the loss and its derivatives there.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Mutex;

use super::gradients::{GradientPair, GradientTotals};
use super::kernels::{Kernel, load_padded, write_pairs};
use super::loss::{CustomLoss, Evaluation, Loss};
use super::problem::Dataset;
use super::quantile::{Definition, quantile, weighted_values};
use crate::data::Weights;
use crate::error::{check_overflow, require};
use crate::parallel::{chunks, lock};
use crate::simd::{Select, Simd, SimdBase, lanes, splat, vectorized};
use crate::{Context, Error, Matrix, Result, memory};

/// The scores in one item of a parallel loop. Sums are taken item by item, so it is a constant.
const SCORES_PER_TASK: usize = 4096;

/// An item has at least this many rows, to fill its vectors.
const MIN_TASK_ROWS: usize = 64;

/// The cost of a score's loss or derivatives, in the units of `Context::for_work`.
const WORK_PER_SCORE: usize = 8;

/// With a smaller fraction of the targets tied at the best constant, they keep scikit-learn's
/// subgradient, so that the trees equal its own. So few rows hold back little of the fit.
const MIN_TIED_FRACTION: f64 = 0.01;

pub(super) struct Scores<'a> {
    pub loss: Loss<'a>,
    /// Where Huber's loss turns from squared to absolute.
    pub delta: f64,
    /// As in [`Kernel`].
    has_ties: bool,
    /// Whether the derivatives of a built-in loss are multiplied by their rows' weights.
    pub applies_weights: bool,
    pub y: Cow<'a, [f64]>,
    /// A row for each score, and a column for each target.
    pub values: Matrix<f64>,
    /// What a custom loss gave along with its latest values. The next stage starts from the same
    /// scores, and takes its derivatives from here.
    evaluation: Mutex<Option<Evaluation>>,
}

impl<'a> Scores<'a> {
    /// The dataset's initial scores, or else zeros. Those and its targets are multiplied by `unit`.
    pub fn new(loss: Loss<'a>, rows: Dataset<'a>, unit: f64) -> Result<Self> {
        let y = match unit {
            1.0 => Cow::Borrowed(rows.y),
            _ => Cow::Owned(memory::collect(rows.y.iter().map(|y| y * unit))?),
        };
        let mut scores = Self::zeros(loss, y)?;
        if let Some(initial) = rows.initial_scores {
            scores.add(initial.rows(), unit);
        }
        Ok(scores)
    }

    /// Scores of zero for the targets `y`.
    pub fn zeros(loss: Loss<'a>, y: Cow<'a, [f64]>) -> Result<Self> {
        let advice = "Use fewer rows or classes.";
        let values = Matrix::zeros(loss.n_scores(), y.len(), "The table of scores", advice)?;
        Ok(Self {
            loss,
            delta: 0.0,
            has_ties: false,
            applies_weights: true,
            y,
            values,
            evaluation: Mutex::default(),
        })
    }

    /// Adds `factor` times the scores of each row in turn.
    pub fn add<'b>(&mut self, rows: impl Iterator<Item = &'b [f64]>, factor: f64) {
        let n_rows = self.y.len();
        let values = self.values.values_mut();
        for (row, scores) in rows.take(n_rows).enumerate() {
            for (index, score) in scores.iter().enumerate() {
                values[index * n_rows + row] += factor * score;
            }
        }
    }

    /// For the absolute and quantile losses, notes whether many targets equal the best constant.
    pub fn look_for_ties(&mut self, weights: Weights) -> Result<()> {
        let level = match self.loss {
            Loss::AbsoluteError => 0.5,
            Loss::Quantile(level) => level,
            _ => return Ok(()),
        };
        let mut targets = weighted_values(self.y.len(), weights, |row| self.y[row])?;
        let constant = quantile(&mut targets, level, Definition::Lower);
        let n_tied = targets.iter().filter(|&&(target, _)| target == constant).count();
        self.has_ties = n_tied > 1 && n_tied as f64 >= MIN_TIED_FRACTION * targets.len() as f64;
        Ok(())
    }

    /// For Huber's loss, sets δ from the residuals of the rows that have weight.
    pub fn update_delta(&mut self, weights: Weights) -> Result<()> {
        if let Loss::Huber(level) = self.loss {
            let scores = self.values.row(0);
            let error = |row: usize| (self.y[row] - scores[row]).abs();
            let mut errors = weighted_values(scores.len(), weights, error)?;
            self.delta = quantile(&mut errors, level, Definition::Lower);
        }
        Ok(())
    }

    fn kernel(&self) -> Kernel<'_> {
        let &Self { loss, delta, has_ties, applies_weights, .. } = self;
        Kernel { loss, delta, has_ties, applies_weights, y: &self.y, scores: self.values.view() }
    }

    fn rows_per_task(&self) -> usize {
        (SCORES_PER_TASK / self.values.n_rows()).max(MIN_TASK_ROWS).next_power_of_two()
    }

    fn context<'c>(&self, ctx: Context<'c>) -> Context<'c> {
        ctx.for_work(WORK_PER_SCORE * self.values.values().len())
    }

    /// Fills `pairs`, which is laid out as the scores are, with the derivatives. Returns each
    /// score's totals.
    pub fn derivatives(
        &self,
        weights: Weights,
        pairs: &mut [GradientPair],
        ctx: Context,
    ) -> Result<Vec<GradientTotals>> {
        if let Loss::Custom(custom) = self.loss {
            return self.custom_derivatives(custom, weights, pairs);
        }
        let n_rows = self.y.len();
        let n_scores = self.values.n_rows();
        let task_rows = self.rows_per_task();
        let mut pieces =
            Vec::from_iter(pairs.chunks_mut(n_rows).map(|own| own.chunks_mut(task_rows)));
        let tasks = chunks(n_rows, task_rows)
            .map(move |rows| (rows, Vec::from_iter(pieces.iter_mut().flat_map(Iterator::next))));

        let kernel = self.kernel();
        let parts = self.context(ctx).map(tasks, |(rows, mut out)| {
            let mut totals = vec![GradientTotals::default(); n_scores];
            vectorized!(simd => kernel.derivatives(simd, rows, weights, &mut out, &mut totals));
            Ok(totals)
        })?;

        let mut totals = vec![GradientTotals::default(); n_scores];
        for part in parts {
            for (total, own) in totals.iter_mut().zip(part) {
                total.abs_gradient += own.abs_gradient;
                total.hessian += own.hessian;
            }
        }
        for total in &totals {
            check_overflow("The gradient of the loss", &[total.abs_gradient, total.hessian])?;
        }
        Ok(totals)
    }

    fn custom_derivatives(
        &self,
        loss: CustomLoss,
        weights: Weights,
        pairs: &mut [GradientPair],
    ) -> Result<Vec<GradientTotals>> {
        let n_rows = self.y.len();
        let latest = lock(&self.evaluation).take();
        let found = latest.map_or_else(|| loss.evaluate(&self.y, self.values.view()), Ok)?;
        let derivatives = found.gradients.chunks(n_rows).zip(found.hessians.chunks(n_rows));

        memory::try_collect(pairs.chunks_mut(n_rows).zip(derivatives).map(|(out, (g, h))| {
            let totals = vectorized!(simd => write_given_pairs(simd, weights, g, h, out));
            let sum = totals.abs_gradient + totals.hessian;
            require(sum.is_finite(), "each derivative that the loss returns", "finite", sum)?;
            let lowest = out.iter().fold(0.0, |lowest, pair| pair.hessian.min(lowest));
            require(lowest >= 0.0, "each Hessian that the loss returns", "at least 0", lowest)?;
            Ok(totals)
        }))
    }

    /// The mean loss under each of the `weightings`. It is NaN for weights that are all zero.
    pub fn mean_losses(&self, weightings: &[Weights], ctx: Context) -> Result<Vec<f64>> {
        let given = match self.loss {
            Loss::Custom(custom) => {
                let mut found = custom.evaluate(&self.y, self.values.view())?;
                let losses = found.losses.take();
                *lock(&self.evaluation) = Some(found);
                Some(losses.ok_or_else(|| Error::Input(NO_LOSSES.into()))?)
            }
            _ => None,
        };

        let kernel = self.kernel();
        let task_rows = self.rows_per_task();
        let parts = self.context(ctx).map_with(
            chunks(self.y.len(), task_rows),
            || vec![0.0; task_rows],
            |losses, rows| {
                match &given {
                    Some(given) => losses[..rows.len()].copy_from_slice(&given[rows.clone()]),
                    None => vectorized!(simd => kernel.losses(simd, rows.clone(), losses)),
                }
                let losses = &losses[..rows.len()];
                let sum = |&own| vectorized!(simd => weighted_sum(simd, losses, own, rows.clone()));
                Ok(Vec::from_iter(weightings.iter().map(sum)))
            },
        )?;

        memory::try_collect((0..weightings.len()).map(|index| {
            let total: f64 = parts.iter().map(|part| part[index].0).sum();
            let weight: f64 = parts.iter().map(|part| part[index].1).sum();
            check_overflow("The loss", &[total])?;
            Ok(total / weight)
        }))
    }
}

const NO_LOSSES: &str =
    "To stop early on a custom loss, its function must return each row's loss as well.";

#[inline(always)]
fn write_given_pairs<S: Simd>(
    simd: S,
    weights: Weights,
    gradients: &[f64],
    hessians: &[f64],
    out: &mut [GradientPair],
) -> GradientTotals {
    write_pairs(
        simd,
        weights.as_slice(),
        true,
        out,
        #[inline(always)]
        |at| [load_padded(simd, &gradients[at..]), load_padded(simd, &hessians[at..])],
    )
}

/// The weighted sum of the `losses` of `rows`, and the sum of their weights.
#[inline(always)]
fn weighted_sum<S: Simd>(
    simd: S,
    losses: &[f64],
    weights: Weights,
    rows: Range<usize>,
) -> (f64, f64) {
    let zero = splat::<S, f64>(simd, 0.0);
    let mut total = zero;
    let mut total_weight = zero;
    let steps = (0..losses.len()).step_by(lanes::<S, f64>());

    let Some(weights) = weights.as_slice() else {
        for at in steps {
            total += load_padded(simd, &losses[at..]);
        }
        return (total.reduce_sum(), losses.len() as f64);
    };
    for at in steps {
        let weight = load_padded(simd, &weights[rows.start + at..rows.end]);
        total += weight.simd_gt(0.0).select(weight * load_padded(simd, &losses[at..]), zero);
        total_weight += weight;
    }
    (total.reduce_sum(), total_weight.reduce_sum())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::rng::Rng;
    use crate::testing::{self, assert_close};

    /// It is no multiple of the lanes of any vector.
    const N_ROWS: usize = 37;
    const DELTA: f64 = 0.8;

    const LOSSES: [Loss<'static>; 9] = [
        Loss::SquaredError,
        Loss::AbsoluteError,
        Loss::Quantile(0.3),
        Loss::Huber(0.9),
        Loss::Poisson,
        Loss::Gamma,
        Loss::LogLoss { n_classes: 2 },
        Loss::LogLoss { n_classes: 5 },
        Loss::Exponential,
    ];

    fn naive_loss(loss: Loss, y: f64, scores: &[f64]) -> f64 {
        let score = scores[0];
        let residual = y - score;
        match loss {
            Loss::SquaredError => residual * residual / 2.0,
            Loss::AbsoluteError => residual.abs(),
            Loss::Quantile(level) => residual * (level - f64::from(residual < 0.0)),
            Loss::Huber(_) if residual.abs() <= DELTA => residual * residual / 2.0,
            Loss::Huber(_) => DELTA * (residual.abs() - DELTA / 2.0),
            Loss::Poisson => score.exp() - y * score,
            Loss::Gamma => score + y / score.exp(),
            Loss::LogLoss { n_classes: 2 } => score.exp().ln_1p() - y * score,
            Loss::LogLoss { .. } => {
                scores.iter().map(|score| score.exp()).sum::<f64>().ln() - scores[y as usize]
            }
            Loss::Exponential => ((1.0 - 2.0 * y) * score).exp(),
            Loss::Custom(_) => unreachable!(),
        }
    }

    fn scores_at<'a>(loss: Loss<'a>, y: &'a [f64], initial: &'a Matrix<f64>) -> Result<Scores<'a>> {
        let x = MatrixView::new(y, y.len(), 1)?.into();
        let rows = Dataset { initial_scores: Some(initial.view()), ..Dataset::new(x, y) };
        Ok(Scores { delta: DELTA, ..Scores::new(loss, rows, 1.0)? })
    }

    fn random_problem(loss: Loss) -> (Vec<f64>, Matrix<f64>) {
        let mut rng = Rng::new(3);
        let y = Vec::from_iter((0..N_ROWS).map(|_| match loss {
            Loss::LogLoss { n_classes } => rng.below(n_classes) as f64,
            Loss::Exponential => rng.below(2) as f64,
            _ => rng.normal().exp(),
        }));
        let values = Vec::from_iter((0..N_ROWS * loss.n_scores()).map(|_| 2.0 * rng.normal()));
        (y, Matrix::new(values, N_ROWS, loss.n_scores()).unwrap())
    }

    #[test]
    fn mean_losses_match_the_formulas() -> Result<()> {
        let weights = testing::weights(N_ROWS, 1);
        for loss in LOSSES {
            let (y, initial) = random_problem(loss);
            let weightings = [Weights::new(None, N_ROWS)?, Weights::trusted(&weights)];
            let expected = weightings.map(|own| {
                let term = |row: usize| own.get(row) * naive_loss(loss, y[row], initial.row(row));
                (0..N_ROWS).map(term).sum::<f64>() / own.total(N_ROWS)
            });
            let found =
                scores_at(loss, &y, &initial)?.mean_losses(&weightings, Context::default())?;
            assert_close(&found, &expected, 1e-12);
        }
        Ok(())
    }

    #[test]
    fn derivatives_match_finite_differences() -> Result<()> {
        const STEP: f64 = 1e-4;
        let weights = testing::weights(N_ROWS, 1);
        for loss in LOSSES {
            let (y, initial) = random_problem(loss);
            let mut pairs = vec![GradientPair::default(); initial.values().len()];
            let scores = scores_at(loss, &y, &initial)?;
            scores.derivatives(Weights::trusted(&weights), &mut pairs, Context::default())?;

            for (index, pair) in pairs.iter().enumerate() {
                let row = index % N_ROWS;
                let [below, at, above] = [-STEP, 0.0, STEP].map(|step| {
                    let mut moved = initial.row(row).to_vec();
                    moved[index / N_ROWS] += step;
                    weights[row] * naive_loss(loss, y[row], &moved)
                });
                let gradient = (above - below) / (2.0 * STEP);
                let hessian = match loss {
                    Loss::AbsoluteError | Loss::Quantile(_) | Loss::Huber(_) => weights[row],
                    _ => (above - 2.0 * at + below) / (STEP * STEP),
                };
                let tolerance = 1e-6 * (1.0 + at.abs() + hessian);
                assert!((pair.gradient - gradient).abs() < tolerance, "{loss:?}, row {row}");
                assert!((pair.hessian - hessian).abs() < tolerance, "{loss:?}, row {row}");
            }
        }
        Ok(())
    }

    #[test]
    fn the_log_loss_keeps_its_digits_in_the_tails() -> Result<()> {
        let initial = Matrix::new(vec![50.0, -5000.0], 2, 1)?;
        let scores = scores_at(Loss::LogLoss { n_classes: 2 }, &[1.0, 1.0], &initial)?;
        let each_row = [Weights::trusted(&[1.0, 0.0]), Weights::trusted(&[0.0, 1.0])];
        let losses = scores.mean_losses(&each_row, Context::default())?;
        let mut pairs = [GradientPair::default(); 2];
        scores.derivatives(Weights::new(None, 2)?, &mut pairs, Context::default())?;

        let tiny = (-50f64).exp();
        let found = [losses[0] / tiny, losses[1], pairs[0].gradient / tiny, pairs[1].gradient];
        assert_close(&found, &[1.0, 5000.0, -1.0, -1.0], 1e-12);
        Ok(())
    }
}
