//! Predictions from the targets of a query's neighbours.

use super::Neighbors;
use crate::error::{finite_vector, require, same_size};
use crate::parallel::{chunks, rows_per_task};
use crate::{Context, Error, Matrix, MatrixView, Result, memory};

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
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        self.map_queries(
            labels.len(),
            n_classes,
            weighting,
            ctx,
            |(), rows, weights, total, shares| {
                for (&row, weight) in rows.iter().zip(weights) {
                    shares[class_of(labels, row, n_classes)?] += weight;
                }
                shares.iter_mut().for_each(|share| *share /= total);
                Ok(())
            },
        )
    }

    /// For each query, the class with most weight, and of equals the first.
    pub fn winning_classes(
        &self,
        labels: &[u32],
        n_classes: usize,
        weighting: Weighting,
        ctx: Context,
    ) -> Result<Vec<u32>> {
        let choose =
            |totals: &mut Vec<f64>, rows: &[i64], weights: &[f64], _, winner: &mut [u32]| {
                memory::resize(totals, n_classes, 0.0)?;
                for (&row, weight) in rows.iter().zip(weights) {
                    totals[class_of(labels, row, n_classes)?] += weight;
                }
                let classes = rows.iter().map(|&row| labels[row as usize]);
                let total = |class: u32| totals[class as usize];
                winner[0] = classes
                    .clone()
                    .max_by(|&a, &b| total(a).total_cmp(&total(b)).then(b.cmp(&a)))
                    .unwrap_or(0);
                classes.for_each(|class| totals[class as usize] = 0.0);
                Ok(())
            };
        self.map_queries(labels.len(), 1, weighting, ctx, choose).map(Matrix::into_values)
    }

    /// For each query, the weighted mean of its neighbours' rows of `targets`.
    pub fn means(
        &self,
        targets: MatrixView<f64>,
        weighting: Weighting,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        self.map_queries(
            targets.n_rows(),
            targets.n_cols(),
            weighting,
            ctx,
            |(), rows, weights, total, means| {
                for (&row, weight) in rows.iter().zip(weights) {
                    means
                        .iter_mut()
                        .zip(targets.row(row as usize))
                        .for_each(|(sum, target)| *sum += weight * target);
                }
                means.iter_mut().for_each(|mean| *mean /= total);
                Ok(())
            },
        )
    }

    /// A row of `width` results for each query, which `each` makes of its neighbours, their weights and
    /// the sum of those.
    fn map_queries<S: Default, T: bytemuck::Zeroable + Send>(
        &self,
        n_targets: usize,
        width: usize,
        weighting: Weighting,
        ctx: Context,
        each: impl Fn(&mut S, &[i64], &[f64], f64, &mut [T]) -> Result<()> + Sync,
    ) -> Result<Matrix<T>> {
        let source = if let Weighting::Given(table) = weighting { table } else { self.distances };
        let n = self.indices.n_rows();
        let k = self.indices.n_cols();
        same_size("the number of rows of weights", source.n_rows(), n)?;
        same_size("the number of weights in a row", source.n_cols(), k)?;
        finite_vector("weights", source.values())?;
        let mut results = Matrix::for_results(n, width)?;
        let work = 32 * k + width;
        let tasks = chunks(n, rows_per_task(work)).zip(results.chunks_mut(rows_per_task(work)));
        let scratch = || (S::default(), memory::or_unwind(memory::filled(1.0, k)));
        ctx.for_work(n * work).for_each_with(
            tasks,
            scratch,
            |(scratch, weights), (queries, out)| {
                for (query, out) in queries.zip(out.chunks_exact_mut(width)) {
                    let rows = self.indices.row(query);
                    let values = source.row(query);
                    if let Some(row) = rows.iter().find(|&&row| row as usize >= n_targets) {
                        return require(false, "a neighbour", "a row of y", row);
                    }
                    match weighting {
                        Weighting::Uniform => {}
                        Weighting::Given(_) => weights.copy_from_slice(values),
                        // Relative to the nearest, so that no weight overflows.
                        Weighting::InverseDistance => {
                            weights.iter_mut().zip(values).for_each(|(w, &d)| {
                                *w = if d == values[0] { 1.0 } else { values[0] / d }
                            });
                        }
                    }
                    let total: f64 = weights.iter().sum();
                    if total == 0.0 {
                        return Err(Error::Input(format!(
                            "All neighbors of some sample is getting zero weights: row {query}."
                        )));
                    }
                    each(scratch, rows, weights, total, out)?;
                }
                Ok(())
            },
        )?;
        Ok(results)
    }
}

#[inline(always)]
fn class_of(labels: &[u32], row: i64, n_classes: usize) -> Result<usize> {
    let class = labels[row as usize] as usize;
    require(class < n_classes, "a label", "below the number of classes", class).map(|()| class)
}
