//! The fitted model.

use super::params::Method;
use super::placement::Placement;
use crate::{Context, Data, Matrix, Result, WeightedMetric};

/// An embedding of the training rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The position of each row.
    pub embedding: Matrix<f32>,
    /// The divergence of this embedding, with no exaggeration.
    pub kl_divergence: f64,
    /// The number of steps taken.
    pub n_steps: usize,
    /// The learning rate that was used.
    pub learning_rate: f64,
    /// The perplexity of the fit.
    pub perplexity: f64,
    /// The method of the fit.
    pub method: Method,
}

impl Model {
    /// Places each of the `queries` in the embedding, independently of the others.
    ///
    /// `x` and `metric` are those of the fit. With no metric, the queries are distances to the
    /// training rows, and `x` is not read.
    ///
    /// # Errors
    ///
    /// Fails if the sizes disagree, or a value is not finite.
    pub fn transform(
        &self,
        x: Data,
        queries: Data,
        metric: Option<WeightedMetric>,
        ctx: Context,
    ) -> Result<Matrix<f32>> {
        let Self { perplexity, method, .. } = *self;
        Placement { embedding: self.embedding.view(), perplexity, method }
            .transform(x, queries, metric, ctx)
    }
}
