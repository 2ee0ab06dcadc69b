//! From rows to their [`SufficientStatistics`], in one pass and with no copy of tall data.

use super::{KEPT_VALUES, SufficientStatistics};
use crate::data::block::{Block, Reading};
use crate::data::{RowSelection, Weights, origin};
use crate::error::{no_overflow, same_size};
use crate::linalg::design::Design;
use crate::linalg::gram::Beside;
use crate::linalg::tabulate;
use crate::parallel::chunks;
use crate::simd::vector::{add_scaled, greatest_size};
use crate::{Context, Data, Matrix, MatrixView, Result, memory};

/// A product below this may have lost digits to underflow.
const LEAST_PRODUCT: f64 = f64::MIN_POSITIVE / f64::EPSILON;

/// Weighted rows, of a checked size, whose targets are finite.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub x: Data<'a>,
    pub y: MatrixView<'a, f64>,
    pub weights: Weights<'a>,
}

impl<'a> Sample<'a> {
    pub fn new(
        x: Data<'a>,
        y: Option<MatrixView<'a, f64>>,
        weights: Option<&'a [f64]>,
        ctx: Context,
    ) -> Result<Self> {
        x.check_size()?;
        if let Some(y) = y {
            same_size("the length of y", y.n_rows(), x.n_rows())?;
            Data::from(y).check("y", ctx)?;
        }
        if weights.is_some() {
            // Otherwise a value that is not finite shows in the sums, but these pass over rows.
            x.check("X", ctx)?;
        }
        let y = y.unwrap_or(MatrixView::leading(&[], x.n_rows(), 0));
        Ok(Self { x, y, weights: Weights::new(weights, x.n_rows())? })
    }

    /// Calls `f` with the rows whose weight is not zero.
    pub fn with_rows<R>(&self, f: impl FnOnce(RowSelection) -> Result<R>) -> Result<R> {
        let n = self.x.n_rows();
        let Some(weights) = self.weights.list() else { return f(RowSelection::Range(0..n)) };
        f(RowSelection::List(&memory::collect(
            (0..n as u32).filter(|&i| weights[i as usize] > 0.0),
        )?))
    }

    /// A scatter of no rows yet, about the given origin of the features.
    fn empty(&self, mut origin: Vec<f64>) -> Result<SufficientStatistics> {
        if self.y.n_cols() > 0 {
            memory::extend(&mut origin, origin::of(self.y.into(), self.weights))?;
        }
        Ok(SufficientStatistics {
            n_rows: 0,
            weight: 0.0,
            n_features: self.x.n_cols(),
            epsilon: self.x.epsilon(),
            offset: memory::zeros(origin.len())?,
            matrix: Matrix::new(Vec::new(), 0, origin.len())?,
            origin,
            noise: None,
        })
    }

    /// The scatter as a Gram matrix, multiplied in `f32` if `in_f32`. `None` if the products leave the
    /// range of floating point.
    pub fn gram(&self, in_f32: bool, ctx: Context) -> Result<Option<SufficientStatistics>> {
        let d = self.x.n_cols();
        let empty = self.empty(origin::of(self.x, self.weights))?;
        let (origin, origin_of_y) = empty.origin.split_at(d);
        let design = Design { single: in_f32, ..Design::about(self.x, origin) };
        let beside = Some(Beside { values: self.y, origin: origin_of_y });
        let (n_rows, products) = self.with_rows(|rows| {
            Ok((rows.len(), design.gram(&rows, beside, &|i| self.weights.get(i), ctx)?))
        })?;
        if no_overflow("", products.values()).is_err() {
            return self.x.check("X", ctx).map(|()| None);
        }
        // The constant column stands between the features and the targets, and holds their sums.
        let width = empty.origin.len();
        let product = |i: usize, j: usize| products.row(i)[j + usize::from(j >= d)];
        let sum = |j: usize| if j < d { products.row(j)[d] } else { product(d, j) };
        let underflows = |j: usize| {
            let has_small_products = (0..d).all(|i| product(i, j).abs() < LEAST_PRODUCT);
            has_small_products && greatest_size(&self.y.column(j - d)) > 0.0
        };
        if (d..width).any(underflows) {
            return Ok(None);
        }

        let weight = products.row(d)[d];
        let offset = memory::collect((0..width).map(|j| sum(j) / weight))?;
        let centred = |i, j| if j >= i { product(i, j) - sum(i) * offset[j] } else { 0.0 };
        let matrix = tabulate(d, width, centred)?;
        let (epsilon, underflow) = match in_f32 {
            true => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            false => (f64::EPSILON, f64::MIN_POSITIVE),
        };
        let noise = (0..d).map(|j| 4.0 * (epsilon * product(j, j) + underflow * n_rows as f64));
        Ok(Some(SufficientStatistics {
            n_rows,
            weight,
            offset,
            matrix,
            noise: Some(noise.collect()),
            ..empty
        }))
    }

    /// The scatter as an R factor.
    pub fn r_factor(&self, ctx: Context) -> Result<SufficientStatistics> {
        self.x.check("X", ctx)?;
        let empty = self.empty(origin::for_dense_rows(self.x, self.weights))?;
        let d = self.x.n_cols();
        let width = empty.origin.len();
        // A batch has enough rows that reflecting the factor so far along with them is the lesser cost.
        let batch = (4 * d).max(512);
        let bytes = 8.0 * (3 * batch.min(self.x.n_rows())) as f64 * width as f64;
        memory::ensure_room(bytes, "A dense factor of X", "Use fewer features.")?;

        let parts = self.with_rows(|rows| {
            // Each run of batches holds a factor until all are merged.
            let most_runs = (16 * KEPT_VALUES / (d * width)).clamp(2, 32);
            let n_runs = (rows.len() / batch).clamp(1, most_runs);
            let runs = chunks(rows.len(), rows.len().div_ceil(n_runs));
            let work = (rows.len() * d).saturating_mul(width) / 4;
            ctx.for_work(work).map_with(runs, Block::default, |block, run| {
                let run = rows.slice(run);
                chunks(run.len(), batch).try_fold(empty.clone(), |total, part| {
                    ctx.check()?;
                    total.merged(self.centred(&empty, &run.slice(part), block)?, ctx)
                })
            })
        })?;
        parts.into_iter().try_fold(empty, |total, part| total.merged(part, ctx))
    }

    /// An R factor of some rows, which is not triangular, and has one row fewer than they do.
    fn centred(
        &self,
        empty: &SufficientStatistics,
        rows: &RowSelection,
        block: &mut Block<f64>,
    ) -> Result<SufficientStatistics> {
        let d = self.x.n_cols();
        let width = empty.origin.len();
        block.load(self.x, rows, Reading::Dense { origin: Some(&empty.origin), scale: 1.0 });
        let mut values = memory::with_capacity(rows.len() * width)?;
        for (row, i) in block.dense().rows().zip(rows.iter()) {
            values.extend_from_slice(row);
            values.extend(self.y.row(i).iter().zip(&empty.origin[d..]).map(|(y, from)| y - from));
        }
        let weight: f64 = rows.iter().map(|i| self.weights.get(i)).sum();
        let mut offset = memory::zeros(width)?;
        for (row, i) in values.chunks_exact(width).zip(rows.iter()) {
            add_scaled(&mut offset, self.weights.get(i) / weight, row);
        }

        // Centring takes a dimension from the rows. The Householder reflection that turns the last
        // row into that dimension amounts to centring the others on a point between it and the mean.
        let (others, last) = values.split_at_mut((rows.len() - 1) * width);
        let root_of_fraction = (self.weights.get(rows.get(rows.len() - 1)) / weight).sqrt();
        let pull = root_of_fraction / (1.0 + root_of_fraction);
        last.iter_mut().zip(&offset).for_each(|(last, mean)| *last = mean + pull * (*last - mean));
        for (row, i) in others.chunks_exact_mut(width).zip(rows.iter()) {
            let root = self.weights.get(i).sqrt();
            row.iter_mut()
                .zip(&*last)
                .for_each(|(value, centre)| *value = (*value - centre) * root);
        }
        values.truncate((rows.len() - 1) * width);
        let matrix = Matrix::new(values, rows.len() - 1, width)?;
        Ok(SufficientStatistics { n_rows: rows.len(), weight, offset, matrix, ..empty.clone() })
    }
}
