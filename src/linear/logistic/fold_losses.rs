//! The binary logistic losses of several folds, each at its own weights, in shared passes over X.
//!
//! Each fold has a lane of a vector, so a value of X is read once and serves them all. Their
//! Hessians share work too: a row that has much the same curvature in every fold is added once.

use crate::data::{RowSelection, Weights};
use crate::linalg::design::{Design, VECTOR_OUTPUTS};
use crate::linalg::tabulate;
use crate::optim::stationarity::RobustDiagonal;
use crate::parallel::chunks;
use crate::simd::math::{exp, ln_1p, map_in_place};
use crate::simd::vector::add_scaled;
use crate::simd::{Simd, vectorized};
use crate::{Context, Matrix, Result, memory};

/// The most folds.
pub(super) const LANES: usize = VECTOR_OUTPUTS;

/// The rows whose losses are found together. Their tables take 32 KiB.
const BATCH_ROWS: usize = 128;

/// Folds share a row's term of the Hessian if its curvatures are within this factor. A heuristic.
pub(super) const MAX_SHARED_RATIO: f64 = 1.5;

/// A value for each fold.
type Lanes = [f64; LANES];

pub(super) struct Evaluation {
    pub loss: f64,
    pub gradient: Vec<f64>,
}

/// How the folds share one row's term of their Hessians.
#[derive(Clone, Copy)]
struct Sharing {
    /// The fold that holds the row out, or the number of folds if none does.
    group: usize,
    /// What stands for the row's curvature in all the other folds.
    curvature: f64,
}

impl Sharing {
    /// Each fold adds its own term.
    const NONE: Self = Self { group: 0, curvature: 0.0 };
}

pub(super) struct FoldLosses<'a> {
    design: Design<'a>,
    n_folds: usize,
    /// Each row's weight, negated if it is of the second class.
    signed_weights: Vec<Lanes>,
    /// Each row's probability of the wrong class, at the points that were evaluated last.
    probabilities: Vec<Lanes>,
    /// Those probabilities when the Hessians were last formed.
    hessian_probabilities: Vec<Lanes>,
    ctx: Context<'a>,
}

impl<'a> FoldLosses<'a> {
    /// `folds` holds the sample weights of at most [`LANES`] folds. Each label is 0 or 1.
    pub fn new(
        design: Design<'a>,
        labels: &[u32],
        folds: &[Weights],
        ctx: Context<'a>,
    ) -> Result<Self> {
        let table = || memory::filled([0.0; LANES], labels.len());
        let mut signed_weights = table()?;
        for (i, (row, &label)) in signed_weights.iter_mut().zip(labels).enumerate() {
            for (lane, weights) in row.iter_mut().zip(folds) {
                *lane = (1.0 - 2.0 * f64::from(label)) * weights.get(i);
            }
        }
        Ok(Self {
            design,
            n_folds: folds.len(),
            signed_weights,
            probabilities: table()?,
            hessian_probabilities: table()?,
            ctx,
        })
    }

    fn all_rows(&self) -> RowSelection<'static> {
        RowSelection::Range(0..self.signed_weights.len())
    }

    /// The loss of each fold and its gradient, at that fold's entry of `points`.
    pub fn evaluate(&mut self, points: &[Vec<f64>]) -> Result<Vec<Evaluation>> {
        let width = self.design.width();
        let weights = tabulate(width, LANES, |j, fold| points.get(fold).map_or(0.0, |w| w[j]))?;
        self.design.matvec(weights.values(), self.probabilities.as_flattened_mut(), self.ctx)?;

        // A score's loss counts as 8 multiply-adds.
        let ctx = self.ctx.for_work(8 * LANES * self.probabilities.len());
        let batches =
            self.probabilities.chunks_mut(BATCH_ROWS).zip(self.signed_weights.chunks(BATCH_ROWS));
        let losses = ctx.map(batches, |(scores, signed_weights)| {
            Ok(vectorized!(simd => cross_entropy(simd, scores, signed_weights)))
        })?;

        let residuals = |rows: &RowSelection, out: &mut [f64]| {
            for (out, i) in out.as_chunks_mut::<LANES>().0.iter_mut().zip(rows.iter()) {
                let weights = self.signed_weights[i];
                let probabilities = self.probabilities[i];
                *out = std::array::from_fn(|fold| weights[fold] * probabilities[fold]);
            }
        };
        let gradients =
            self.design.transpose_matvec(&self.all_rows(), LANES, None, &residuals, self.ctx)?;

        memory::try_collect((0..self.n_folds).map(|fold| {
            let gradient = memory::collect(gradients[fold..].iter().step_by(LANES).copied())?;
            Ok(Evaluation { loss: losses.iter().map(|batch| batch[fold]).sum(), gradient })
        }))
    }

    /// The diagonal for each fold's test of stationarity, given its entry of `objectives`.
    pub fn robust_diagonals(&self, objectives: &[f64]) -> Result<Vec<RobustDiagonal>> {
        let ctx = self.ctx.for_work(self.design.pass_work(LANES));
        ctx.map(objectives.iter().enumerate(), |(fold, &objective)| {
            let factor =
                |i: usize| self.signed_weights[i][fold].abs() * self.probabilities[i][fold];
            let moments = self.design.absolute_moments(&self.all_rows(), &factor, self.ctx)?;
            RobustDiagonal::new(&moments, objective)
        })
    }

    #[inline(always)]
    fn curvatures(&self, row: usize) -> Lanes {
        let weights = self.signed_weights[row];
        let probabilities = self.probabilities[row];
        std::array::from_fn(|fold| weights[fold].abs() * variance(probabilities[fold]))
    }

    fn sharing(&self, row: usize) -> Sharing {
        let curvatures = &self.curvatures(row)[..self.n_folds];
        let group = curvatures.iter().position(|&c| c == 0.0).unwrap_or(self.n_folds);
        let others = || curvatures.iter().enumerate().filter(|&(fold, _)| fold != group);
        let min = others().fold(f64::INFINITY, |min, (_, &c)| min.min(c));
        let max = others().fold(0.0, |max: f64, (_, &c)| max.max(c));
        if max > 0.0 && max <= MAX_SHARED_RATIO * min {
            Sharing { group, curvature: min.midpoint(max) }
        } else {
            Sharing::NONE
        }
    }

    /// The upper triangle of Σ `curvature(i)` a aᵀ, over the rows a where that is positive.
    fn gram_matrix(&self, curvature: impl Fn(usize) -> f64 + Sync) -> Result<Matrix<f64>> {
        let rows = (0..self.probabilities.len()).filter(|&i| curvature(i) > 0.0);
        let rows = memory::collect(rows.map(|i| i as u32))?;
        self.design.gram_matrix(&RowSelection::List(&rows), None, &curvature, self.ctx)
    }

    /// The upper triangle of each fold's Hessian, to within [`MAX_SHARED_RATIO`] in any direction.
    pub fn hessians(&mut self) -> Result<Vec<Matrix<f64>>> {
        self.hessian_probabilities.copy_from_slice(&self.probabilities);
        let n_rows = self.probabilities.len();
        let ctx = self.ctx.for_work(self.design.pass_work(LANES));

        let mut sharings = memory::filled(Sharing::NONE, n_rows)?;
        let batches = chunks(n_rows, BATCH_ROWS).zip(sharings.chunks_mut(BATCH_ROWS));
        ctx.for_each(batches, |(rows, sharings)| {
            rows.zip(sharings).for_each(|(i, sharing)| *sharing = self.sharing(i));
            Ok(())
        })?;

        let shared_parts = ctx.map(0..self.n_folds + 1, |group| {
            self.gram_matrix(
                |i| if sharings[i].group == group { sharings[i].curvature } else { 0.0 },
            )
        })?;
        ctx.map(0..self.n_folds, |fold| {
            let is_shared = |i: usize| sharings[i].curvature > 0.0;
            let mut hessian =
                self.gram_matrix(|i| if is_shared(i) { 0.0 } else { self.curvatures(i)[fold] })?;
            for (_, part) in shared_parts.iter().enumerate().filter(|&(group, _)| group != fold) {
                add_scaled(hessian.values_mut(), 1.0, part.values());
            }
            Ok(hessian)
        })
    }

    /// Whether some row's curvature has fallen by more than a `factor` since the last Hessians.
    pub fn has_curvature_fallen(&self, factor: f64) -> Result<bool> {
        let n_rows = self.probabilities.len();
        let ctx = self.ctx.for_work(LANES * n_rows);
        let batches = ctx.map(chunks(n_rows, BATCH_ROWS), |rows| {
            let mut has_fallen = false;
            for i in rows {
                let pairs = self.hessian_probabilities[i].iter().zip(&self.probabilities[i]);
                for ((&then, &now), &weight) in pairs.zip(&self.signed_weights[i]) {
                    has_fallen |= (weight != 0.0) & (variance(then) > factor * variance(now));
                }
            }
            Ok(has_fallen)
        })?;
        Ok(batches.contains(&true))
    }
}

#[inline(always)]
fn variance(probability: f64) -> f64 {
    probability * (1.0 - probability)
}

/// Replaces a batch of `scores` with the probabilities of the wrong class. Returns each fold's
/// loss.
#[inline(always)]
fn cross_entropy<S: Simd>(simd: S, scores: &mut [Lanes], signed_weights: &[Lanes]) -> Lanes {
    let scores = scores.as_flattened_mut();
    let signed_weights = signed_weights.as_flattened();

    let mut exponentials = [0.0; BATCH_ROWS * LANES];
    let exponentials = &mut exponentials[..scores.len()];
    exponentials.iter_mut().zip(&*scores).for_each(|(out, score)| *out = -score.abs());
    map_in_place(
        simd,
        exponentials,
        #[inline(always)]
        |x| exp::<S, f64>(simd, x),
    );
    let mut losses = [0.0; BATCH_ROWS * LANES];
    let losses = &mut losses[..scores.len()];
    losses.copy_from_slice(exponentials);
    map_in_place(
        simd,
        losses,
        #[inline(always)]
        |x| ln_1p::<S, f64>(simd, x),
    );

    let inputs = signed_weights.iter().zip(&*exponentials);
    for ((score, loss), (&weight, &exponential)) in scores.iter_mut().zip(&mut *losses).zip(inputs)
    {
        let wrong_score = if weight < 0.0 { -*score } else { *score };
        let is_wrong = wrong_score > 0.0;
        *loss = weight.abs() * (*loss + if is_wrong { wrong_score } else { 0.0 });
        *score = if is_wrong { 1.0 } else { exponential } / (1.0 + exponential);
    }

    let mut totals = [0.0; LANES];
    for row in losses.as_chunks::<LANES>().0 {
        totals = std::array::from_fn(|fold| totals[fold] + row[fold]);
    }
    totals
}
