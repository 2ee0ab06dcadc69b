//! Predictions from the targets of each query's neighbours, at O(k) for each query and output.

use bytemuck::Zeroable;

use super::params::Weighting;
use crate::error::{check_finite, require, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::{Context, Error, Matrix, MatrixView, Result, memory};

/// The rough cost of fetching one neighbour's target, in multiply-adds.
const COST_PER_NEIGHBOR: usize = 32;

/// The neighbours of some queries, and how much each of them counts.
#[derive(Clone, Copy)]
pub(crate) struct Votes<'a> {
    /// The training rows that are the neighbours of each query.
    indices: MatrixView<'a, i64>,
    /// A value for each neighbour: its distance if there is a `weighting`, and otherwise its
    /// weight.
    values: MatrixView<'a, f64>,
    weighting: Option<Weighting>,
}

/// The votes for one query.
pub(super) struct QueryVotes<'a> {
    /// The neighbours, which have been checked to be training rows.
    indices: &'a [i64],
    weights: &'a [f64],
    total_weight: f64,
}

impl<'a> QueryVotes<'a> {
    /// The votes of the neighbours of `query`. Fails unless they are training rows with weight.
    #[inline(always)]
    pub fn new(
        query: usize,
        indices: &'a [i64],
        weights: &'a [f64],
        n_training_rows: usize,
    ) -> Result<Self> {
        for &row in indices {
            require((row as usize) < n_training_rows, "a neighbour", "a row of y", row)?;
        }
        let total_weight: f64 = weights.iter().sum();
        if total_weight == 0.0 {
            return Err(Error::Input(format!(
                "All neighbors of some sample is getting zero weights: row {query}. The function \
                 passed as `weights` must give one of them some weight."
            )));
        }
        Ok(Self { indices, weights, total_weight })
    }

    /// Turns zeros into the fraction of the weight that each class has.
    #[inline(always)]
    pub fn class_probabilities(&self, labels: &[u32], probabilities: &mut [f64]) -> Result<()> {
        self.add_by_class(labels, probabilities)?;
        self.normalise(probabilities);
        Ok(())
    }

    /// Turns zeros into the weighted mean of the neighbours' rows of `targets`.
    #[inline(always)]
    pub fn means(&self, targets: MatrixView<f64>, means: &mut [f64]) {
        for (row, weight) in self.iter() {
            for (sum, target) in means.iter_mut().zip(targets.row(row)) {
                *sum += weight * target;
            }
        }
        self.normalise(means);
    }

    /// Each neighbour's row and weight.
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        self.indices.iter().zip(self.weights).map(|(&row, &weight)| (row as usize, weight))
    }

    /// Adds each neighbour's weight to the total of its class.
    #[inline(always)]
    fn add_by_class(&self, labels: &[u32], totals: &mut [f64]) -> Result<()> {
        for (row, weight) in self.iter() {
            let class = labels[row] as usize;
            require(class < totals.len(), "a label", "below the number of classes", class)?;
            totals[class] += weight;
        }
        Ok(())
    }

    /// Turns weighted sums into weighted means.
    #[inline(always)]
    fn normalise(&self, sums: &mut [f64]) {
        for sum in sums {
            *sum /= self.total_weight;
        }
    }
}

impl<'a> Votes<'a> {
    /// Votes weighted by `distances`, each row of which must be in ascending order.
    pub fn from_distances(
        indices: MatrixView<'a, i64>,
        distances: MatrixView<'a, f64>,
        weighting: Weighting,
    ) -> Self {
        Self { indices, values: distances, weighting: Some(weighting) }
    }

    /// Votes with the given weights.
    pub fn from_weights(indices: MatrixView<'a, i64>, weights: MatrixView<'a, f64>) -> Self {
        Self { indices, values: weights, weighting: None }
    }

    /// For each query, the fraction of the weight that each of `n_classes` has.
    pub fn class_probabilities(
        &self,
        labels: &[u32],
        n_classes: usize,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        self.map_queries(labels.len(), n_classes, ctx, |(), votes, probabilities| {
            votes.class_probabilities(labels, probabilities)
        })
    }

    /// For each query, the class with the most weight. A tie goes to the lowest class.
    pub fn predicted_classes(
        &self,
        labels: &[u32],
        n_classes: usize,
        ctx: Context,
    ) -> Result<Vec<u32>> {
        let predict = |totals: &mut Vec<f64>, votes: QueryVotes, out: &mut [u32]| {
            memory::resize(totals, n_classes, 0.0)?;
            votes.add_by_class(labels, totals)?;

            // Only the neighbours' classes are read and reset, since there may be many more.
            let classes = || votes.iter().map(|(row, _)| labels[row]);
            let total = |class: u32| totals[class as usize];
            let best = classes().max_by(|&a, &b| total(a).total_cmp(&total(b)).then(b.cmp(&a)));
            out[0] = best.unwrap_or(0);
            for class in classes() {
                totals[class as usize] = 0.0;
            }
            Ok(())
        };
        self.map_queries(labels.len(), 1, ctx, predict).map(Matrix::into_values)
    }

    /// For each query, the weighted mean of its neighbours' rows of `targets`.
    pub fn means(&self, targets: MatrixView<f64>, ctx: Context) -> Result<Matrix<f64>> {
        self.map_queries(targets.n_rows(), targets.n_cols(), ctx, |(), votes, means| {
            votes.means(targets, means);
            Ok(())
        })
    }

    /// A row of `n_outputs` for each query. It starts as zeros, and `tally` fills it from that
    /// query's votes, with a scratch `S` for each thread.
    fn map_queries<S: Default, T: Zeroable + Send>(
        &self,
        n_training_rows: usize,
        n_outputs: usize,
        ctx: Context,
        tally: impl Fn(&mut S, QueryVotes, &mut [T]) -> Result<()> + Sync,
    ) -> Result<Matrix<T>> {
        let n_queries = self.indices.n_rows();
        let n_neighbors = self.indices.n_cols();
        require_size("the number of rows of weights", self.values.n_rows(), n_queries)?;
        require_size("the number of weights in a row", self.values.n_cols(), n_neighbors)?;
        // A distance may be infinite, and then has the least weight.
        if self.weighting.is_none() {
            check_finite("weights", self.values.values())?;
        }

        let mut results = Matrix::for_results(n_queries, n_outputs)?;
        let query_cost = COST_PER_NEIGHBOR * n_neighbors + n_outputs;
        let task_size = rows_per_task(query_cost);
        let tasks = chunks(n_queries, task_size).zip(results.chunks_mut(task_size));
        let buffers = || (S::default(), memory::or_unwind(memory::filled(1.0, n_neighbors)));

        let ctx = ctx.for_work(n_queries * query_cost);
        ctx.for_each_with(tasks, buffers, |(scratch, weights), (queries, results)| {
            for (query, out) in queries.zip(results.chunks_exact_mut(n_outputs)) {
                tally(scratch, self.of_query(query, n_training_rows, weights)?, out)?;
            }
            Ok(())
        })?;
        Ok(results)
    }

    /// The checked votes for `query`. `weights` is a buffer with room for each neighbour.
    #[inline(always)]
    fn of_query<'w>(
        &'w self,
        query: usize,
        n_training_rows: usize,
        weights: &'w mut [f64],
    ) -> Result<QueryVotes<'w>> {
        let values = self.values.row(query);
        match self.weighting {
            None => weights.copy_from_slice(values),
            Some(weighting) => {
                for (weight, &distance) in weights.iter_mut().zip(values) {
                    *weight = weighting.weight(distance, values[0]);
                }
            }
        }
        QueryVotes::new(query, self.indices.row(query), weights, n_training_rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn the_predicted_class_is_the_first_of_the_most_probable() {
        let ctx = Context::default();
        let mut rng = Rng::new(0);
        let labels: Vec<u32> = (0..20).map(|_| rng.below(5) as u32).collect();
        let indices = Matrix::from_fn(50, 4, |_, _| rng.below(20) as i64);
        let weights = Matrix::from_fn(50, 4, |_, _| (1 + rng.below(2)) as f64);
        let votes = Votes::from_weights(indices.view(), weights.view());

        let probabilities = votes.class_probabilities(&labels, 5, ctx).unwrap();
        let classes = votes.predicted_classes(&labels, 5, ctx).unwrap();
        for (row, class) in probabilities.view().rows().zip(classes) {
            let max = row.iter().copied().fold(0.0, f64::max);
            assert_eq!(row.iter().position(|&p| p == max), Some(class as usize));
        }
    }

    #[test]
    fn neighbours_at_distance_zero_take_all_the_weight() {
        let indices = MatrixView::new(&[0, 1, 2], 1, 3).unwrap();
        let distances = MatrixView::new(&[0.0, 0.0, 1e-300], 1, 3).unwrap();
        let targets = MatrixView::new(&[1.0, 3.0, 100.0], 3, 1).unwrap();
        let votes = Votes::from_distances(indices, distances, Weighting::InverseDistance);
        assert_eq!(votes.means(targets, Context::default()).unwrap().values(), [2.0]);
    }
}
