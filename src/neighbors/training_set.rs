//! The indexed training rows that the classifier and the regressor both predict from.

use super::index::Index;
use super::params::{Params, Weighting};
use super::vote::Votes;
use crate::error::require;
use crate::{Context, Data, Result};

/// Borrowed training rows, with their index.
pub(super) struct TrainingSet<'a> {
    index: Index<'a>,
    n_neighbors: usize,
    weighting: Weighting,
}

impl<'a> TrainingSet<'a> {
    pub fn new(x: Data<'a>, params: &Params, ctx: Context) -> Result<Self> {
        let Params { n_neighbors, weights, metric, algorithm } = *params;
        let is_valid = (1..=x.n_rows()).contains(&n_neighbors);
        require(is_valid, "n_neighbors", "between 1 and the number of rows", n_neighbors)?;

        let index = Index::new(x, metric, algorithm, ctx)?;
        Ok(Self { index, n_neighbors, weighting: weights })
    }

    /// Finds the neighbours of `queries`, and returns what `tally` makes of their votes.
    pub fn predict<R>(
        &self,
        queries: Data,
        ctx: Context,
        tally: impl FnOnce(Votes) -> Result<R>,
    ) -> Result<R> {
        let (distances, indices) = self.index.nearest(Some(queries), self.n_neighbors, ctx)?;
        tally(Votes::from_distances(indices.view(), distances.view(), self.weighting))
    }
}
