//! Anomaly scores: 2^-(h / c), for a row's mean path length h and that of an average row, c.

use crate::error::require_size;
use crate::tree::model::{Aggregation, Ensemble, Predictor, Tree};
use crate::{Context, Data, Result};

const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;

/// The paper's c(n): the mean depth of a leaf, had a node of `n_rows` been split to the end.
pub(super) fn average_path_length(n_rows: usize) -> f64 {
    let n = n_rows as f64;
    match n_rows {
        0 | 1 => 0.0,
        2 => 1.0,
        _ => 2.0 * (libm::log(n - 1.0) + EULER_GAMMA) - 2.0 * (n - 1.0) / n,
    }
}

/// Isolation trees, packed for scoring.
#[derive(Debug, Clone)]
pub(crate) struct Scorer {
    /// It adds the path lengths up, since a sum of small trees can be scanned and a mean cannot.
    predictor: Predictor,
    /// The sum of the trees' average path lengths. It is added in the predictor's order, so that
    /// trees with no split give a score of exactly -0.5.
    average_total: f64,
}

impl Scorer {
    /// Packs `trees`, whose subsamples may differ in size.
    pub fn new<'a>(trees: impl IntoIterator<Item = &'a Tree>, ctx: Context) -> Result<Self> {
        let ensemble = Ensemble { aggregation: Aggregation::Sum, ..Ensemble::mean_of(trees)? };
        require_size("an isolation tree's number of outputs", ensemble.outputs.width(), 1)?;
        let sizes = ensemble.members.iter().map(|member| member.tree.root().n_samples() as usize);
        let average_total = sizes.map(average_path_length).sum();
        Ok(Self { predictor: Predictor::new(&ensemble, ctx)?, average_total })
    }

    /// The number of trees.
    pub fn n_trees(&self) -> usize {
        self.predictor.n_trees()
    }

    /// For each row, the negative of its anomaly score.
    pub fn score_samples(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        let mut scores = self.predictor.predict(x, ctx)?.into_values();
        for score in &mut scores {
            // Trees of a single row tell nothing, so every row is then average.
            let ratio = if self.average_total > 0.0 { *score / self.average_total } else { 1.0 };
            *score = -libm::exp2(-ratio);
        }
        Ok(scores)
    }
}
