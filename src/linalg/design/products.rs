//! The products A W and Aᵀ F of a design matrix, each in one pass over the data on all threads.
//!
//! W and F have a column for each output, so with one output these are matrix-vector products. A
//! gradient is Aᵀ F with the derivatives of the loss in F. A Hessian-vector product is Aᵀ D (A v),
//! and also takes one pass, since F may be computed from the scores of the batch in hand.

use std::ops::Range;

use super::kernel::Kernel;
use super::matrix::Design;
use super::row_kernel::{RowKernel, accumulate_band};
use super::tile_kernel::TileKernel;
use crate::data::{RowSelection, Weights};
use crate::float::two_sum;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// With no more outputs and columns than these, a tile would be mostly padding. Heuristics.
const FEW_OUTPUTS: usize = 4;
const FEW_COLUMNS: usize = 8;

/// The fewest rows in a task of A W: one whole batch of tiles.
const MIN_TASK_ROWS: usize = 96;

/// Up to this many dense rows are too few to share among many threads, so their columns are shared
/// instead, in bands. A band is wide enough for the prefetcher, and its sums stay in cache.
const MAX_BANDED_ROWS: usize = 1024;
const BAND_COLUMNS: usize = 512;
const MAX_BAND_COLUMNS: usize = 8 * BAND_COLUMNS;

/// A sum over sparse rows counts its work this many times when it chooses its number of tasks. Each
/// task then has a few nonzeros for each column. On text, that cost no time on two threads, and
/// four times as many tasks cost a tenth more.
const SPARSE_COST: usize = 64;

/// The entries of a compensated product between two checks for cancellation.
const CHECK_INTERVAL: usize = 256;

/// Turns the scores of a batch of rows, in place, into the multipliers of those rows in Aᵀ F.
type ToMultipliers<'a> = dyn Fn(&RowSelection, &mut [f64]) + Sync + 'a;

/// Writes the results for a batch of rows, given their scores.
pub(in crate::linalg) type MapScores<'a, O> = dyn Fn(&[f64], &mut [O]) -> Result<()> + Sync + 'a;

/// Evaluates an expression with the [`Kernel`] that suits a design and its number of outputs.
/// `$sums` tells whether the pass goes on from the scores to Aᵀ F.
macro_rules! with_kernel {
    ($design:expr, $weights:expr, $n_outputs:expr, $sums:expr, $kernel:ident => $body:expr) => {
        if !$design.suits_tiles($n_outputs) {
            let $kernel = RowKernel::new(*$design, $weights, $n_outputs, $sums);
            $body
        } else if $design.use_f32 {
            let $kernel = TileKernel::<f32>::new(*$design, $weights, $n_outputs);
            $body
        } else {
            let $kernel = TileKernel::<f64>::new(*$design, $weights, $n_outputs);
            $body
        }
    };
}

impl Design<'_> {
    /// Sets `scores` to A `weights`.
    pub fn matvec(&self, weights: &[f64], scores: &mut [f64], ctx: Context) -> Result<()> {
        let copy = |batch_scores: &[f64], out: &mut [f64]| {
            out.copy_from_slice(batch_scores);
            Ok(())
        };
        self.map_scores(weights, scores, &copy, ctx)
    }

    /// Sets `scores` to A `weights`, minus each row's score for the output that its label names.
    /// The weights are subtracted first, so that the gap between an outlier's huge scores is
    /// accurate.
    pub fn matvec_relative_to_label(
        &self,
        weights: &[f64],
        labels: &[u32],
        scores: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let k = weights.len() / self.width();
        let task_rows = rows_per_task(4 * self.row_work(k));
        let tasks = chunks(labels.len(), task_rows).zip(scores.chunks_mut(task_rows * k));
        ctx.for_work(self.pass_work(k)).for_each(tasks, |(rows, scores)| {
            for (i, scores) in rows.zip(scores.chunks_exact_mut(k)) {
                scores.fill(0.0);
                self.for_each_entry(i, |j, value| {
                    let weights = &weights[j * k..][..k];
                    let label_weight = weights[labels[i] as usize];
                    for (score, weight) in scores.iter_mut().zip(weights) {
                        *score += value * (weight - label_weight);
                    }
                });
            }
            Ok(())
        })
    }

    /// Fills `out` by calling `map` on the scores A `weights`, a batch at a time, so that they are
    /// never all stored. `out` has the same number of values for each row.
    pub(in crate::linalg) fn map_scores<O: Send>(
        &self,
        weights: &[f64],
        out: &mut [O],
        map: &MapScores<O>,
        ctx: Context,
    ) -> Result<()> {
        let k = weights.len() / self.width();
        with_kernel!(self, Some(weights), k, false, kernel => {
            self.score_pass(&kernel, k, out, map, ctx)
        })
    }

    /// Aᵀ F over some `rows`, where F has `k` columns.
    ///
    /// For each batch of rows, `to_f` is given their scores A `weights`, or zeros if there are no
    /// weights, and overwrites them with those rows of F.
    pub fn transpose_matvec(
        &self,
        rows: &RowSelection,
        k: usize,
        weights: Option<&[f64]>,
        to_f: &ToMultipliers,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let is_wide =
            (1..=MAX_BANDED_ROWS).contains(&rows.len()) && self.width() > 2 * BAND_COLUMNS;
        if is_wide && k == 1 && weights.is_none() && !self.x.is_sparse() {
            return self.sum_in_bands(rows, to_f, ctx);
        }
        with_kernel!(self, weights, k, true, kernel => {
            self.transpose_pass(&kernel, rows, k, to_f, ctx)
        })
    }

    /// Aᵀ f for dense `rows`, with a task for each band of columns.
    fn sum_in_bands(
        &self,
        rows: &RowSelection,
        to_f: &ToMultipliers,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let mut f = memory::zeros(rows.len())?;
        to_f(rows, &mut f);

        let n_features = self.x.n_cols();
        let mut sums = memory::zeros(self.width())?;
        sums[n_features] = self.constant * f.iter().sum::<f64>();

        // Bands of any multiple of the least width give the same bits.
        let ctx = ctx.for_work(rows.len() * n_features);
        let band_len =
            n_features.div_ceil(ctx.threads()).next_multiple_of(BAND_COLUMNS).min(MAX_BAND_COLUMNS);
        ctx.for_each(sums[..n_features].chunks_mut(band_len).enumerate(), |(band, sums)| {
            accumulate_band(*self, rows, &f, band * band_len, sums);
            Ok(())
        })?;
        Ok(sums)
    }

    /// Aᵀ F by compensated summation, in twice the working precision (Ogita, Rump and Oishi, 2005),
    /// so that ordinary rows keep their digits when outliers cancel.
    ///
    /// F has `k` columns, and is given as `entries` of (row, column, value). Repeats are summed.
    pub fn transpose_matvec_compensated(
        &self,
        k: usize,
        entries: impl Iterator<Item = (usize, usize, f64)>,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let mut sums = memory::filled((0.0, 0.0), self.width() * k)?;
        for (count, (i, output, multiplier)) in entries.enumerate() {
            if count.is_multiple_of(CHECK_INTERVAL) {
                ctx.check_interrupt()?;
            }
            self.for_each_entry(i, |j, value| {
                let (high, low) = &mut sums[j * k + output];
                let product = multiplier * value;
                let product_error = multiplier.mul_add(value, -product);
                let (sum, sum_error) = two_sum(*high, product);
                *high = sum;
                *low += sum_error + product_error;
            });
        }
        memory::collect(sums.iter().map(|(high, low)| high + low))
    }

    /// Bᵀ D B v for each row v of `vectors`, where D holds the `sample_weights`, and B is X minus
    /// the origin plus `shifts` in every row. With shifts that centre B, this applies the scatter
    /// matrix.
    ///
    /// The constant column, which must be 1, carries the shifts, so sparse rows stay sparse.
    pub fn scatter_matvecs(
        &self,
        vectors: MatrixView<f64>,
        shifts: &[f64],
        sample_weights: Weights,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let k = vectors.n_rows();
        let n_features = vectors.n_cols();

        // B v = (X - origin) v + shifts·v, so that dot product is the intercept of v.
        let intercepts: Vec<f64> =
            vectors.rows().map(|vector| dot_product(vector, shifts)).collect();
        let mut weights = vectors.transposed();
        weights.extend(&intercepts);

        let weigh = |rows: &RowSelection, scores: &mut [f64]| {
            let Some(sample_weights) = sample_weights.as_slice() else { return };
            for (scores, i) in scores.chunks_exact_mut(k).zip(rows.iter()) {
                scores.iter_mut().for_each(|score| *score *= sample_weights[i]);
            }
        };
        let all_rows = RowSelection::Range(0..self.x.n_rows());
        let sums = self.transpose_matvec(&all_rows, k, Some(weights.values()), &weigh, ctx)?;

        // Bᵀ f = (X - origin)ᵀ f + shifts Σ f, and the constant column has collected Σ f.
        let mut products = MatrixView::from_prefix(&sums, n_features, k).transposed();
        for (product, &total) in products.chunks_mut(1).zip(&sums[n_features * k..]) {
            add_scaled(product, total, shifts);
        }
        Ok(products)
    }

    fn suits_tiles(&self, n_outputs: usize) -> bool {
        let is_small = n_outputs <= FEW_OUTPUTS && self.width() <= FEW_COLUMNS;
        n_outputs != 1 && !self.x.is_sparse() && !is_small
    }

    /// [`map_scores`](Self::map_scores) with a given kernel, of `k` outputs.
    fn score_pass<K: Kernel, O: Send>(
        &self,
        kernel: &K,
        k: usize,
        out: &mut [O],
        map: &MapScores<O>,
        ctx: Context,
    ) -> Result<()> {
        let n_rows = self.x.n_rows();
        let out_width = out.len() / n_rows;
        let task_rows = rows_per_task(4 * self.row_work(k)).max(MIN_TASK_ROWS);
        let tasks = chunks(n_rows, task_rows).zip(out.chunks_mut(task_rows * out_width));

        let new_scratch = || (K::Scratch::default(), Vec::new());
        let ctx = ctx.for_work(self.pass_work(k));
        ctx.for_each_with(tasks, new_scratch, |(scratch, scores), (rows, out)| {
            let rows = RowSelection::Range(rows);
            let batch_size = kernel.batch_size();
            let batches = chunks(rows.len(), batch_size);
            for (batch, out) in batches.zip(out.chunks_mut(batch_size * out_width)) {
                scores.resize(batch.len() * k, 0.0);
                kernel.score(scratch, &rows.slice(batch), scores);
                map(scores, out)?;
            }
            Ok(())
        })
    }

    /// Aᵀ F with a given kernel, of `k` outputs.
    fn transpose_pass<K: Kernel>(
        &self,
        kernel: &K,
        rows: &RowSelection,
        k: usize,
        to_multipliers: &ToMultipliers,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let add_batch =
            |(scratch, scores): &mut (K::Scratch, Vec<f64>), batch, sums: &mut [f64]| {
                let batch = rows.slice(batch);
                scores.clear();
                scores.resize(batch.len() * k, 0.0);
                kernel.score(scratch, &batch, scores);
                to_multipliers(&batch, scores);
                kernel.accumulate(scratch, &batch, scores, sums);
                Ok(())
            };
        let len = self.width() * k;
        self.sum_batches(rows, kernel.batch_size(), self.row_work(k), len, add_batch, ctx)
    }

    /// A [`Context::sum`] of `len` values over batches of some `rows`, each of which costs
    /// `row_work`. A batch is given to `add` as a range of positions in the `rows`.
    pub(super) fn sum_batches<S: Default>(
        &self,
        rows: &RowSelection,
        batch_size: usize,
        row_work: usize,
        len: usize,
        add: impl Fn(&mut S, Range<usize>, &mut [f64]) -> Result<()> + Sync,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let value_cost = if self.x.is_sparse() { SPARSE_COST } else { 1 };
        let batch_work = batch_size * row_work * value_cost;
        ctx.for_work(rows.len() * row_work).sum(
            chunks(rows.len(), batch_size),
            batch_work,
            len,
            add,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::fixtures::{for_each_design, naive_product, random_values};
    use crate::testing::{assert_close, weights};

    #[test]
    fn scatter_products_over_several_batches_match_the_definition() {
        let n_rows = 263;
        let sample_weights = weights(n_rows, 0);
        let shifts = random_values(1, 2);
        for n_vectors in [1, 5] {
            let vectors = Matrix::new(random_values(n_vectors, 2), n_vectors, 2).unwrap();
            for_each_design(n_rows, 2, |design, explicit| {
                let entry = |a: usize, b: usize| {
                    let rows = explicit.rows().zip(&sample_weights);
                    rows.map(|(row, w)| w * (row[a] + shifts[a]) * (row[b] + shifts[b])).sum()
                };
                let scatter: Matrix<f64> = Matrix::from_fn(2, 2, entry);
                let expected = naive_product(vectors.view(), scatter.values());

                let design = Design { constant: 1.0, ..design };
                let checked = Weights::new(Some(&sample_weights), n_rows).unwrap();
                let ctx = Context::default();
                let found = design.scatter_matvecs(vectors.view(), &shifts, checked, ctx).unwrap();
                assert_close(found.values(), &expected, 1e-11);
            });
        }
    }

    #[test]
    fn a_product_with_wide_rows_matches_the_definition() {
        let f = random_values(7, 1);
        let to_f = |rows: &RowSelection, out: &mut [f64]| {
            out.iter_mut().zip(rows.iter()).for_each(|(out, i)| *out = f[i]);
        };
        for_each_design(7, 2 * BAND_COLUMNS + 5, |design, explicit| {
            let rows = RowSelection::Range(0..7);
            let found = design.transpose_matvec(&rows, 1, None, &to_f, Context::default());
            assert_close(&found.unwrap(), &naive_product(explicit.transposed().view(), &f), 1e-12);
        });
    }

    #[test]
    fn relative_scores_are_scores_minus_that_of_the_label() {
        let k = 3;
        let weights = random_values(6, k);
        let labels: Vec<u32> = (0..11).map(|i| i % 3).collect();
        for_each_design(11, 5, |design, explicit| {
            let scores = naive_product(explicit, &weights);
            let relative = |i: usize, c: usize| scores[i * k + c] - scores[i * k + i % k];
            let expected = Matrix::from_fn(11, k, relative);

            let mut found = vec![f64::NAN; scores.len()];
            design
                .matvec_relative_to_label(&weights, &labels, &mut found, Context::default())
                .unwrap();
            assert_close(&found, expected.values(), 1e-12);
        });
    }

    #[test]
    fn a_compensated_product_survives_the_cancellation_of_outliers() {
        let x = MatrixView::new(&[1e20, 3.0, 1e20], 3, 1).unwrap();
        let entries = [(0, 0, 0.1), (1, 0, 2.0), (2, 0, -0.1)].into_iter();
        let design = Design::uncentered(x.into(), 1.0);
        assert_eq!(
            design.transpose_matvec_compensated(1, entries, Context::default()).unwrap(),
            [6.0, 2.0]
        );
    }
}
