//! One partition's part in a fit: it keeps its binned rows and their scores, and answers questions.

use std::borrow::Cow;

use crate::data::Weights;
use crate::ensemble::boosting::gradients::{GradientPair, GradientTotals};
use crate::ensemble::boosting::histogram::{ColumnBins, Follower};
use crate::ensemble::boosting::query::{Answer, Question, Step};
use crate::ensemble::boosting::scores::Scores;
use crate::ensemble::boosting::{Dataset, Loss};
use crate::error::{require, require_size};
use crate::{Context, Result, memory};

/// The state of one partition. After an error it must not be used again.
pub(crate) struct Partition {
    follower: Follower,
    scores: Scores<'static>,
    weights: Option<Vec<f64>>,
    held_out: Option<Vec<f64>>,
    /// Laid out as the scores are.
    pairs: Vec<GradientPair>,
    totals: Vec<GradientTotals>,
    /// The score whose tree is growing.
    score: usize,
}

impl Partition {
    /// Bins the rows, whose weights may all be zero. `held_out` has their weights in validation.
    pub fn new(
        rows: Dataset,
        held_out: Option<&[f64]>,
        loss: Loss<'static>,
        columns: &[ColumnBins],
        ctx: Context,
    ) -> Result<Self> {
        let n_rows = rows.x.n_rows();
        rows.x.check_size()?;
        require_size("the length of y", rows.y.len(), n_rows)?;
        let weights = Weights::allowing_all_zero(rows.weights, n_rows)?;
        loss.check_targets(rows.y, weights)?;
        if held_out.is_some() {
            loss.check_targets(rows.y, Weights::allowing_all_zero(held_out, n_rows)?)?;
        }

        let what = "The table of gradients";
        let advice = "Use smaller partitions.";
        Ok(Self {
            follower: Follower::new(rows.x, columns, weights, ctx)?,
            scores: Scores::zeros(loss, Cow::Owned(memory::copy(rows.y)?))?,
            weights: rows.weights.map(memory::copy).transpose()?,
            held_out: held_out.map(memory::copy).transpose()?,
            pairs: memory::matrix_of_zeros(loss.n_scores(), n_rows, what, advice)?,
            totals: Vec::new(),
            score: 0,
        })
    }

    /// Takes the driver's next step.
    pub fn take(&mut self, step: Step, ctx: Context) -> Result<()> {
        let weights = trusted(&self.weights);
        let n_own_rows = self.scores.y.len();
        match step {
            Step::Start { unit, base_scores } => {
                let n_scores = self.scores.loss.n_scores();
                require_size("the number of base scores", base_scores.len(), n_scores)?;
                self.scores.y.to_mut().iter_mut().for_each(|target| *target *= unit);
                self.scores.add(std::iter::repeat(&base_scores[..]), unit);
            }
            Step::Derivatives => {
                self.totals = self.scores.derivatives(weights, &mut self.pairs, ctx)?;
            }
            Step::Root { score, n_rows, abs_gradient, hessian } => {
                require(score < self.totals.len(), "a tree's score", "one of the stage's", score)?;
                self.score = score;
                let pairs = &mut self.pairs[score * n_own_rows..][..n_own_rows];
                let totals = GradientTotals { abs_gradient, hessian };
                self.follower.start(pairs, weights, totals, n_rows, ctx)?;
            }
            Step::Split { node, block, lane, mut sides } => {
                self.follower.split(node, block, lane, &mut sides, ctx)?;
            }
            Step::Leaves { nodes, values } => {
                require_size("the number of leaves' values", values.len(), nodes.len())?;
                let leaves = self.follower.leaves(&nodes, ctx)?;
                for (score, &leaf) in self.scores.values.row_mut(self.score).iter_mut().zip(leaves)
                {
                    *score += values[leaf as usize];
                }
            }
        }
        Ok(())
    }

    /// This partition's terms of the sums that the `question` asks for.
    pub fn answer(&mut self, question: &Question, ctx: Context) -> Result<Answer> {
        let mut answer = Answer::default();
        match question {
            Question::Missing => {
                let columns = self.follower.has_missing().iter();
                answer.integers = memory::collect(columns.map(|&found| i64::from(found)))?;
            }
            Question::Totals | Question::TotalsAndLosses => {
                let totals = self.totals.iter().flat_map(|own| [own.abs_gradient, own.hessian]);
                answer.floats = memory::collect(totals)?;
                if matches!(question, Question::TotalsAndLosses) {
                    memory::extend(&mut answer.floats, self.summed_losses(ctx)?)?;
                }
            }
            Question::Histograms { nodes } => {
                let n_rows = self.scores.y.len();
                let pairs = &self.pairs[self.score * n_rows..][..n_rows];
                answer = self.follower.histograms(pairs, nodes, ctx)?;
            }
            Question::LeafWeights { nodes } => {
                let weights = trusted(&self.weights);
                answer.floats = memory::zeros(nodes.len())?;
                for (row, &leaf) in self.follower.leaves(nodes, ctx)?.iter().enumerate() {
                    answer.floats[leaf as usize] += weights.get(row);
                }
            }
        }
        Ok(answer)
    }

    /// The summed loss and weight of the training rows, and then those of the held-out rows.
    fn summed_losses(&self, ctx: Context) -> Result<[f64; 4]> {
        let mut weightings = vec![trusted(&self.weights)];
        weightings.extend(self.held_out.as_deref().map(Weights::trusted));
        let means = self.scores.mean_losses(&weightings, ctx)?;

        let mut sums = [0.0; 4];
        for ((out, weights), mean) in sums.chunks_mut(2).zip(weightings).zip(means) {
            let total = weights.total(self.scores.y.len());
            if total > 0.0 {
                out.copy_from_slice(&[mean * total, total]);
            }
        }
        Ok(sums)
    }
}

fn trusted(weights: &Option<Vec<f64>>) -> Weights<'_> {
    weights.as_deref().map_or(Weights::UNIT, Weights::trusted)
}
