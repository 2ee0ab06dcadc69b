//! The driver's view of the rows: their shape, and a way to query them.

use super::query::{Answer, Query, Ranking, Summary, TopRows, wrong_kind_of_answer};
use crate::cluster::kmeans::problem::zero_centers;
use crate::{Matrix, MatrixView, Result, memory};

/// The rows of all partitions.
#[derive(Clone, Copy)]
pub(crate) struct RemoteRows<'a> {
    pub n_rows: usize,
    pub n_cols: usize,
    /// Whether every partition is `f32`.
    pub is_f32: bool,
    /// Puts a query to every partition, and returns their merged answers. A call is one round trip.
    pub ask: &'a dyn Fn(Query) -> Result<Answer>,
}

impl RemoteRows<'_> {
    /// The clusters that the rows form around `centers`.
    pub(super) fn summary(&self, centers: MatrixView<f64>) -> Result<Summary> {
        let query = Query::Summary { centers: to_owned(centers)? };
        let Answer::Summary(summary) = (self.ask)(query)? else {
            return Err(wrong_kind_of_answer());
        };
        summary.check_shape(centers.n_rows(), self.n_cols)?;
        Ok(summary)
    }

    /// The first `count` rows of positive weight by some `ranking`, or fewer if there are no more.
    pub(super) fn top_rows(
        &self,
        centers: MatrixView<f64>,
        count: usize,
        ranking: Ranking,
    ) -> Result<TopRows> {
        let query = Query::TopRows { centers: to_owned(centers)?, count, ranking };
        let Answer::TopRows(top) = (self.ask)(query)? else {
            return Err(wrong_kind_of_answer());
        };
        top.check_shape(self.n_cols)?;
        top.check_labels(centers.n_rows())?;
        Ok(top)
    }

    /// Up to `count` distinct rows, drawn in proportion to their weights.
    pub(super) fn sample_by_weight(&self, count: usize, seed: u64) -> Result<Matrix<f64>> {
        // This ranking does not depend on the centres, so any one will do.
        let center = zero_centers(1, self.n_cols)?;
        Ok(self.top_rows(center.view(), count, Ranking::SampleByWeight { seed })?.values)
    }
}

fn to_owned(centers: MatrixView<f64>) -> Result<Matrix<f64>> {
    Matrix::new(memory::copy(centers.values())?, centers.n_rows(), centers.n_cols())
}
