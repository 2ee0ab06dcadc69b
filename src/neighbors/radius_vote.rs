//! Predictions from all the training rows within a radius of each query.
//!
//! A neighbourhood is reduced to its prediction as soon as it is found, so the memory needed is
//! that of the results, plus one batch of neighbourhoods for each thread. Neighbours are summed in
//! the order of their rows, and so every algorithm gives the same bits. Brute force finds them in that
//! order. Equal votes for classes are exact in any order.

use super::params::Weighting;
use super::vote::QueryVotes;
use crate::error::{check_finite, require, require_size};
use crate::spatial::nearest::Searcher;
use crate::{Context, Data, Matrix, MatrixView, Result, memory};

/// What is known of each training row.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// Its class. The prediction is the fraction of the neighbours' weight that each class has.
    Classes {
        /// The class of each row, numbered from zero.
        labels: &'a [u32],
        /// The number of classes.
        n_classes: usize,
    },
    /// A row of values. The prediction is the neighbours' weighted mean.
    Values(MatrixView<'a, f64>),
}

/// The predictions for some queries.
#[derive(Debug, Clone, PartialEq)]
pub struct RadiusPrediction {
    /// A row for each query, with a column for each class or value.
    pub means: Matrix<f64>,
    /// The queries that have no neighbour. Their rows of `means` are zeros.
    pub isolated: Vec<i64>,
}

impl Targets<'_> {
    fn n_outputs(self) -> usize {
        match self {
            Self::Classes { n_classes, .. } => n_classes,
            Self::Values(values) => values.n_cols(),
        }
    }

    /// The prediction from the neighbours of `query`, or `None` if it has none.
    fn predict(self, query: usize, indices: &[i64], weights: &[f64]) -> Result<Option<Vec<f64>>> {
        if indices.is_empty() {
            return Ok(None);
        }
        let mut means = memory::zeros(self.n_outputs())?;
        match self {
            Self::Classes { labels, .. } => QueryVotes::new(query, indices, weights, labels.len())?
                .class_probabilities(labels, &mut means)?,
            Self::Values(values) => {
                QueryVotes::new(query, indices, weights, values.n_rows())?
                    .means(values, &mut means);
            }
        }
        Ok(Some(means))
    }

    /// Gathers the `predictions` of the queries in `means`, which has a row of zeros for each.
    fn gather(
        mut means: Matrix<f64>,
        predictions: impl Iterator<Item = Result<Option<Vec<f64>>>>,
    ) -> Result<RadiusPrediction> {
        let mut isolated = Vec::new();
        for (query, prediction) in predictions.enumerate() {
            match prediction? {
                Some(prediction) => means.row_mut(query).copy_from_slice(&prediction),
                None => memory::push(&mut isolated, query as i64)?,
            }
        }
        Ok(RadiusPrediction { means, isolated })
    }
}

/// Searches for the neighbours of each query, and predicts from them. `searcher` must have been
/// built from `x`.
pub(crate) fn search(
    searcher: &Searcher,
    x: Data,
    queries: Option<Data>,
    radius: f64,
    weighting: Weighting,
    targets: Targets,
    ctx: Context,
) -> Result<RadiusPrediction> {
    let means = Matrix::for_results(queries.unwrap_or(x).n_rows(), targets.n_outputs())?;
    let needs_distances = weighting != Weighting::Uniform;
    let predictions =
        searcher.map_within(x, queries, &[radius], needs_distances, ctx, |collector| {
            if !needs_distances {
                let mut indices = memory::collect(collector.rows().map(i64::from))?;
                if matches!(targets, Targets::Values(_)) {
                    // A tree finds equal rows in long ordered runs, which a stable sort only merges.
                    memory::ensure_room_to_sort(&indices)?;
                    indices.sort();
                }
                return targets.predict(0, &indices, &memory::filled(1.0, indices.len())?);
            }
            let neighbors = collector.finish_by_row()?;
            let indices =
                memory::collect(neighbors.iter().map(|neighbor| i64::from(neighbor.row)))?;
            let distances = neighbors.iter().map(|neighbor| neighbor.distance);
            let nearest = distances.clone().fold(f64::INFINITY, f64::min);
            let weight = |distance| weighting.weight(distance, nearest);
            // The query's number is only for the error of having no weight, and the nearest has 1.
            targets.predict(0, &indices, &memory::collect(distances.map(weight))?)
        })?;
    Targets::gather(means, predictions.into_iter().map(Ok))
}

/// Predicts from a [graph](super::RadiusGraph) of neighbours that has the given `weights`. If a
/// query has neighbours of infinite weight, they alone count, and equally.
pub(crate) fn from_graph(
    indptr: &[i64],
    indices: &[i64],
    weights: &[f64],
    targets: Targets,
    ctx: Context,
) -> Result<RadiusPrediction> {
    require_size("the number of weights", weights.len(), indices.len())?;
    let means = Matrix::for_results(indptr.len().saturating_sub(1), targets.n_outputs())?;
    let predictions = indptr.windows(2).enumerate().map(|(query, ends)| {
        ctx.check_interrupt()?;
        let entries = ends[0] as usize..ends[1] as usize;
        require(
            indices.get(entries.clone()).is_some(),
            "indptr",
            "in order and in range",
            ends[1],
        )?;

        let mut weights = memory::copy(&weights[entries.clone()])?;
        if weights.contains(&f64::INFINITY) {
            weights.iter_mut().for_each(|weight| *weight = f64::from(*weight == f64::INFINITY));
        }
        check_finite("weights", &weights)?;
        targets.predict(query, &indices[entries], &weights)
    });
    Targets::gather(means, predictions)
}
