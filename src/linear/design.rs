//! The design matrix A = [X, s]: the data with one constant column, which is never stored.

use crate::data::{Pick, Row, typed};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::block::{Block, Reading};
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Csr, Data, Float, Matrix, MatrixView, Result, Rows, linalg};

/// Below this share of nonzeros, a Gram matrix is quicker from the pairs of them one by one.
const SPARSE_GRAM_BELOW: f64 = 0.2;

/// The most values, over all tasks, in the partial sums of one product.
const PARTIAL_SUM_VALUES: usize = 1 << 22;

#[derive(Clone, Copy)]
pub(crate) struct Design<'a> {
    pub x: Data<'a>,
    /// s, which is zero for a model with no intercept.
    pub constant: f64,
}

impl Design<'_> {
    /// The number of columns, the constant one included.
    pub fn width(&self) -> usize {
        self.x.n_cols() + 1
    }

    /// A row of A, times `weights`.
    #[inline(always)]
    pub fn dot<S: Simd, T: Float>(&self, simd: S, row: Row<T>, weights: &[f64]) -> f64 {
        vector::row_dot(simd, row, weights) + self.constant * weights[weights.len() - 1]
    }

    /// Adds `factor` times a row of A to `out`.
    #[inline(always)]
    pub fn add<T: Float>(&self, row: Row<T>, factor: f64, out: &mut [f64]) {
        row.add_to(out, factor);
        out[out.len() - 1] += factor * self.constant;
    }

    /// The squared length of each row.
    pub fn squared_norms(&self) -> Vec<f64> {
        let norm = |i| typed!(self.x, rows => rows.row(i).values().iter().map(|v| v.f64().powi(2)).sum::<f64>());
        (0..self.x.n_rows()).map(|i| norm(i) + self.constant.powi(2)).collect()
    }

    /// Sets `out` to A `weights`.
    pub fn apply(&self, weights: &[f64], out: &mut [f64], ctx: Context) -> Result<()> {
        let (n, size) = (self.x.n_rows(), rows_per_task(self.x.row_cost()));
        ctx.for_work(n * self.x.row_cost()).for_each(
            chunks(n, size).zip(out.chunks_mut(size)),
            |(part, out)| {
                typed!(self.x, rows => vectorized!(simd => for (i, out) in part.zip(out) {
                    *out = self.dot(simd, rows.row(i), weights);
                }));
                Ok(())
            },
        )
    }

    /// Σ `factor(i, row i of A times weights)` × row i of A, over the `listed` rows. Without
    /// `weights`, the second argument is zero.
    pub fn combine(
        &self,
        listed: &[u32],
        weights: Option<&[f64]>,
        factor: &(dyn Fn(usize, f64) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Vec<f64>> {
        self.sum(listed, self.width(), self.x.row_cost(), ctx, |listed, out| {
            typed!(self.x, rows => vectorized!(simd => for &i in listed {
                let row = rows.row(i as usize);
                let score = if let Some(weights) = weights { self.dot(simd, row, weights) } else { 0.0 };
                self.add(row, factor(i as usize, score), out);
            }));
        })
    }

    /// The diagonal of [`Design::gram`].
    pub fn gram_diagonal(&self, listed: &[u32], factors: &[f64], ctx: Context) -> Result<Vec<f64>> {
        self.sum(listed, self.width(), self.x.row_cost(), ctx, |listed, out| {
            for &i in listed {
                let factor = factors[i as usize];
                typed!(self.x, rows => rows.row(i as usize).for_each(|j, value| out[j] += factor * value * value));
                out[self.width() - 1] += factor * self.constant.powi(2);
            }
        })
    }

    /// The upper triangle of Σ `factors[i]` a aᵀ over the `listed` rows a. No factor is negative.
    pub fn gram(&self, listed: &[u32], factors: &[f64], ctx: Context) -> Result<Matrix<f64>> {
        let (width, density) = (self.width(), self.x.density());
        let is_sparse = density < SPARSE_GRAM_BELOW;
        let work =
            if is_sparse { (density * width as f64).powi(2) as usize } else { width * width / 8 };
        let values =
            self.sum(listed, width * width, work + self.x.row_cost(), ctx, |listed, out| {
                let mut block = Block::<f64>::default();
                let reading =
                    if is_sparse { Reading::Nonzeros { scale: 1.0 } } else { Reading::PLAIN };
                block.load(self.x, &Pick::List(listed), reading);
                let factors = listed.iter().map(|&i| factors[i as usize]);
                match block.rows() {
                    Rows::Sparse(rows) => {
                        for (place, factor) in factors.enumerate() {
                            self.add_outer_product(rows.row(place), factor, out);
                        }
                    }
                    Rows::Dense(rows) => {
                        let mut scaled = Vec::with_capacity(listed.len() * width);
                        for (row, root) in rows.rows().zip(factors.map(f64::sqrt)) {
                            scaled.extend(row.iter().map(|value| value * root));
                            scaled.push(self.constant * root);
                        }
                        linalg::add_gram(out, MatrixView::leading(&scaled, listed.len(), width));
                    }
                }
            })?;
        Matrix::new(values, width, width)
    }

    fn add_outer_product(&self, (columns, values): (&[u32], &[f64]), factor: f64, out: &mut [f64]) {
        let width = self.width();
        for (place, (&j, &value)) in columns.iter().zip(values).enumerate() {
            let (out, scaled) = (&mut out[j as usize * width..][..width], factor * value);
            for (&l, &other) in columns[place..].iter().zip(&values[place..]) {
                out[l as usize] += scaled * other;
            }
            out[width - 1] += scaled * self.constant;
        }
        out[width * width - 1] += factor * self.constant.powi(2);
    }

    /// A copy of the nonzeros, column by column.
    pub fn columns(&self) -> Csr<f64> {
        let mut copy = Csr::empty(self.width());
        for i in 0..self.x.n_rows() {
            let mut keep = |column, value| {
                if value != 0.0 {
                    copy.push(column, value);
                }
            };
            typed!(self.x, rows => rows.row(i).for_each(&mut keep));
            keep(self.width() - 1, self.constant);
            copy.end_row();
        }
        copy.view().transposed()
    }

    /// The total of `len` sums to which `add` adds a few of the `listed` rows at a time, at a cost
    /// of `work` each. How the rows are split depends on the sizes alone.
    fn sum(
        &self,
        listed: &[u32],
        len: usize,
        work: usize,
        ctx: Context,
        add: impl Fn(&[u32], &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        const BATCH: usize = 256;
        // A part has to be worth the zeroing and adding of its own sums.
        let parts = (listed.len() * work / (16 * len + 200_000))
            .clamp(1, (PARTIAL_SUM_VALUES / len).clamp(2, 128));
        let size = listed.len().div_ceil(parts).max(1);
        let sums = ctx.map(listed.chunks(size), |listed| {
            let mut sums = vec![0.0; len];
            for batch in listed.chunks(BATCH) {
                ctx.check()?;
                add(batch, &mut sums);
            }
            Ok(sums)
        })?;
        let total = sums.into_iter().reduce(|mut total, part| {
            total.iter_mut().zip(part).for_each(|(total, part)| *total += part);
            total
        });
        Ok(total.unwrap_or_else(|| vec![0.0; len]))
    }
}
