//! Predictions from the targets of a query's neighbours.

use super::Neighbors;
use crate::error::{finite_vector, require, same_size};
use crate::{Error, Matrix, MatrixView, Result};

/// How much each neighbour counts.
#[derive(Debug, Clone, Copy)]
pub enum Weighting<'a> {
    /// All the same.
    Uniform,
    /// One over its distance. If any are at distance zero, those alone count.
    InverseDistance,
    /// As this table, of the neighbours' shape, says.
    Given(MatrixView<'a, f64>),
}

impl Neighbors<'_> {
    /// For each query, the share of the weight that each of `n_classes` has.
    pub fn class_shares(
        &self,
        labels: &[u32],
        n_classes: usize,
        weighting: Weighting,
    ) -> Result<Matrix<f64>> {
        check_labels(labels, n_classes)?;
        let mut shares = Matrix::for_results(self.indices.n_rows(), n_classes)?;
        self.for_each_query(labels.len(), weighting, |query, rows, weights, total| {
            let shares = shares.row_mut(query);
            rows.iter()
                .zip(weights)
                .for_each(|(&row, weight)| shares[labels[row as usize] as usize] += weight);
            shares.iter_mut().for_each(|share| *share /= total);
        })?;
        Ok(shares)
    }

    /// For each query, the class with most weight, and of equals the first.
    pub fn winning_classes(
        &self,
        labels: &[u32],
        n_classes: usize,
        weighting: Weighting,
    ) -> Result<Vec<u32>> {
        check_labels(labels, n_classes)?;
        let (mut winners, mut totals) = (Vec::new(), vec![0.0; n_classes]);
        self.for_each_query(labels.len(), weighting, |_, rows, weights, _| {
            let classes = rows.iter().map(|&row| labels[row as usize] as usize);
            classes.clone().zip(weights).for_each(|(class, weight)| totals[class] += weight);
            let winner = classes
                .clone()
                .max_by(|&a, &b| f64::total_cmp(&totals[a], &totals[b]).then(b.cmp(&a)));
            winners.push(winner.unwrap_or(0) as u32);
            classes.for_each(|class| totals[class] = 0.0);
        })?;
        Ok(winners)
    }

    /// For each query, the weighted mean of its neighbours' rows of `targets`.
    pub fn means(&self, targets: MatrixView<f64>, weighting: Weighting) -> Result<Matrix<f64>> {
        let mut means = Matrix::for_results(self.indices.n_rows(), targets.n_cols())?;
        self.for_each_query(targets.n_rows(), weighting, |query, rows, weights, total| {
            let means = means.row_mut(query);
            for (&row, weight) in rows.iter().zip(weights) {
                means
                    .iter_mut()
                    .zip(targets.row(row as usize))
                    .for_each(|(sum, target)| *sum += weight * target);
            }
            means.iter_mut().for_each(|mean| *mean /= total);
        })?;
        Ok(means)
    }

    /// Calls `each` with every query's number, its neighbours, their weights and the sum of those.
    fn for_each_query(
        &self,
        n_targets: usize,
        weighting: Weighting,
        mut each: impl FnMut(usize, &[i64], &[f64], f64),
    ) -> Result<()> {
        let source = if let Weighting::Given(table) = weighting { table } else { self.distances };
        same_size("the number of rows of weights", source.n_rows(), self.indices.n_rows())?;
        same_size("the number of weights in a row", source.n_cols(), self.indices.n_cols())?;
        finite_vector("weights", source.values())?;
        let mut weights = vec![1.0; source.n_cols()];
        for (query, (rows, values)) in self.indices.rows().zip(source.rows()).enumerate() {
            rows.iter().try_for_each(|&row| {
                require((0..n_targets as i64).contains(&row), "a neighbour", "a row of y", row)
            })?;
            match weighting {
                Weighting::Uniform => {}
                Weighting::Given(_) => weights.copy_from_slice(values),
                // Relative to the nearest, so that no weight overflows.
                Weighting::InverseDistance => {
                    weights
                        .iter_mut()
                        .zip(values)
                        .for_each(|(w, &d)| *w = if d == values[0] { 1.0 } else { values[0] / d });
                }
            }
            let total: f64 = weights.iter().sum();
            if total == 0.0 {
                return Err(Error::Input(format!(
                    "All neighbors of some sample is getting zero weights: row {query}."
                )));
            }
            each(query, rows, &weights, total);
        }
        Ok(())
    }
}

fn check_labels(labels: &[u32], n_classes: usize) -> Result<()> {
    let last = labels.iter().fold(0, |last, &label| last.max(label));
    require((last as usize) < n_classes, "a label", "below the number of classes", last)
}
