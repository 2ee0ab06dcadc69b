//! The design matrix A = [X - origin, s]: the data, shifted, with one constant column. Neither the
//! shift nor the column is ever stored.
//!
//! Weights for k outputs are a row of k for each column of A, and scores a row of k for each row.

use super::batch::{Kernel, RowByRow, Tiled};
use crate::data::{Row, RowSelection, Weights, median, typed};
use crate::float::two_sum;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Csr, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// The values of so many full rows are scored sooner than the weights could be laid out for tiles.
const FEW_ROWS: usize = 8;

/// Turns the scores of some rows, in place, into the factors with which those rows are summed.
pub(crate) type Factors<'a> = dyn Fn(&RowSelection, &mut [f64]) + Sync + 'a;

/// Makes the results of some rows from their scores.
pub(crate) type Finish<'a, O> = dyn Fn(&[f64], &mut [O]) -> Result<()> + Sync + 'a;

/// No wider Aᵀ D A is factorised.
pub(crate) const MOST_HESSIAN_WIDTH: usize = 2048;

/// A row whose squared length is so many times the median's is far. At a hundredth of this, an L1
/// fit by coordinate descent already takes hundreds of Newton steps.
const FAR: f64 = 1e5;

pub(crate) fn finite_scores<T: Float>(scores: &[T]) -> Result<()> {
    let is_finite =
        vectorized!(_simd => scores.iter().fold(true, |all, score| all & score.is_finite()));
    if is_finite { Ok(()) } else { Err(Error::Overflow { what: "A score" }) }
}

#[derive(Clone, Copy)]
pub(crate) struct Design<'a> {
    pub x: Data<'a>,
    /// Taken from the stored values alone, so it is zero in a sparse column that has gaps.
    pub origin: Option<&'a [f64]>,
    /// s, which is zero for a model with no intercept.
    pub constant: f64,
    /// Whether tiles are multiplied in `f32`.
    pub single: bool,
}

/// Evaluates an expression with the [`Kernel`] that suits a design and its number of outputs.
macro_rules! with_kernel {
    ($design:expr, $weights:expr, $k:expr, $kernel:ident => $body:expr) => {
        if $k == 1 || $design.x.is_sparse() || ($k <= 4 && $design.width() <= 8) {
            let $kernel = RowByRow::new($design, $weights, $k);
            $body
        } else if $design.single {
            let $kernel = Tiled::<f32>::new($design, $weights, $k);
            $body
        } else {
            let $kernel = Tiled::<f64>::new($design, $weights, $k);
            $body
        }
    };
}

impl<'a> Design<'a> {
    /// X as it is, in double precision.
    pub fn plain(x: Data<'a>, constant: f64) -> Self {
        Self { x, origin: None, constant, single: false }
    }

    /// X less `origin`, with a column of ones.
    pub fn about(x: Data<'a>, origin: &'a [f64]) -> Self {
        let origin = Some(origin).filter(|origin| origin.iter().any(|&value| value != 0.0));
        Self { origin, ..Self::plain(x, 1.0) }
    }

    /// The number of columns, the constant one included.
    pub fn width(&self) -> usize {
        self.x.n_cols() + 1
    }

    /// Whether Aᵀ D A is small, and its factorisation no dearer than a few passes over the data.
    /// A factorisation does some ten multiply-adds in the time that a pass does one.
    pub fn holds_hessian(&self) -> bool {
        let width = self.width();
        let stored = self.x.n_rows() * self.x.row_cost();
        width <= 128 || (width <= MOST_HESSIAN_WIDTH && width.pow(3) / 100 <= stored)
    }

    /// About how many passes over the data take as long as Aᵀ D A from some rows, and its factorisation.
    /// It is endless where solving with the factor would take longer than a pass.
    pub fn hessian_price(&self) -> f64 {
        let width = self.width() as f64;
        let stored = (self.x.n_rows() * self.x.row_cost()) as f64;
        if self.width() <= MOST_HESSIAN_WIDTH && 2.0 * width * width <= stored {
            width.powi(3) / (3.0 * stored)
        } else {
            f64::INFINITY
        }
    }

    /// Calls `f` with the column and value of each stored entry of a row of X - origin.
    #[inline(always)]
    pub fn for_each<T: Float>(&self, row: Row<T>, mut f: impl FnMut(usize, f64)) {
        match self.origin {
            None => row.for_each(f),
            Some(origin) => row.for_each(
                #[inline(always)]
                |j, value| f(j, value - origin[j]),
            ),
        }
    }

    /// A row of X - origin, times `weights`.
    #[inline(always)]
    fn slope<S: Simd, T: Float>(&self, simd: S, row: Row<T>, weights: &[f64]) -> f64 {
        if let Row::Dense(values) = row {
            return vector::dense_dots(simd, [values], self.origin, weights)[0];
        }
        let mut total = 0.0;
        self.for_each(
            row,
            #[inline(always)]
            |j, value| total += value * weights[j],
        );
        total
    }

    /// A row of A, times `weights`.
    #[inline(always)]
    pub fn dot<S: Simd, T: Float>(&self, simd: S, row: Row<T>, weights: &[f64]) -> f64 {
        self.slope(simd, row, weights) + self.constant * weights[weights.len() - 1]
    }

    /// Adds `factor` times a row of A to `out`.
    #[inline(always)]
    pub fn add<T: Float>(&self, row: Row<T>, factor: f64, out: &mut [f64]) {
        match (row, self.origin) {
            (_, None) => row.add_to(out, factor),
            (Row::Dense(values), Some(origin)) => {
                for ((sum, value), origin) in out.iter_mut().zip(values).zip(origin) {
                    *sum += factor * (value.f64() - origin);
                }
            }
            _ => self.for_each(row, |j, value| out[j] += factor * value),
        }
        out[out.len() - 1] += factor * self.constant;
    }

    /// Row `i` of A times the `weight` of each column, and a bound on the rounding of that, which
    /// allows for the last digits of the weights.
    pub fn score_with_error(&self, i: usize, weight: impl Fn(usize) -> f64) -> (f64, f64) {
        let mut score = self.constant * weight(self.width() - 1);
        let mut size = score.abs();
        typed!(self.x, rows => self.for_each(rows.row(i), |j, value| {
            score += value * weight(j);
            size += (value * weight(j)).abs();
        }));
        (score, 4.0 * f64::EPSILON * size)
    }

    /// Aᵀ F in twice the precision (Ogita, Rump and Oishi, 2005), so that the other rows keep their
    /// digits when far rows cancel. F has `k` columns, and is the sum of some `terms`, each a row, a
    /// column and a value.
    pub fn combine_accurately(
        &self,
        k: usize,
        terms: impl Iterator<Item = (usize, usize, f64)>,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let mut sums = memory::filled((0.0, 0.0), self.width() * k)?;
        for (count, (i, output, factor)) in terms.enumerate() {
            if count.is_multiple_of(256) {
                ctx.check()?;
            }
            let mut add = |j: usize, value: f64| {
                let (high, low) = &mut sums[j * k + output];
                let product = factor * value;
                let (sum, error) = two_sum(*high, product);
                *high = sum;
                *low += error + factor.mul_add(value, -product);
            };
            typed!(self.x, rows => self.for_each(rows.row(i), &mut add));
            add(self.width() - 1, self.constant);
        }
        memory::collect(sums.iter().map(|(high, low)| high + low))
    }

    /// The squared length of each row.
    pub fn squared_norms(&self) -> Result<Vec<f64>> {
        let norm = |i| {
            let mut sum = 0.0;
            typed!(self.x, rows => self.for_each(rows.row(i), |_, value| sum += value * value));
            sum + self.constant.powi(2)
        };
        memory::collect((0..self.x.n_rows()).map(norm))
    }

    /// Whether some row is far longer than most of those that are not empty.
    pub fn has_far_row(&self) -> Result<bool> {
        let mut norms = self.squared_norms()?;
        norms.retain(|&norm| norm > self.constant.powi(2));
        let greatest = norms.iter().copied().fold(0.0, f64::max);
        Ok(!norms.is_empty() && greatest > FAR * median(norms))
    }

    /// The cost of a pass over all rows, with `k` outputs.
    pub fn pass_work(&self, k: usize) -> usize {
        self.x.n_rows() * self.work(k)
    }

    /// The cost of a row, with `k` outputs. Tiles do several multiply-adds in the time of one.
    fn work(&self, k: usize) -> usize {
        self.x.row_cost() * if self.x.is_sparse() { k } else { k.div_ceil(4) } + 4 * k
    }

    /// Sets `out` to A `weights`.
    pub fn apply(&self, weights: &[f64], out: &mut [f64], ctx: Context) -> Result<()> {
        let copy = |scores: &[f64], out: &mut [f64]| {
            out.copy_from_slice(scores);
            Ok(())
        };
        self.map_scores(weights, out, &copy, ctx)
    }

    /// As [`apply`](Self::apply), less each row's score for the output that its label names. The
    /// weights are subtracted first, so that scores which tie on a far row keep their digits.
    pub fn apply_relative(
        &self,
        weights: &[f64],
        labels: &[u32],
        out: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let k = weights.len() / self.width();
        let size = rows_per_task(4 * self.work(k));
        let tasks = chunks(labels.len(), size).zip(out.chunks_mut(size * k));
        ctx.for_work(self.pass_work(k)).for_each(tasks, |(rows, out)| {
            for (i, scores) in rows.zip(out.chunks_exact_mut(k)) {
                scores.fill(0.0);
                let mut add = |j: usize, value: f64| {
                    let weights = &weights[j * k..][..k];
                    let own = weights[labels[i] as usize];
                    scores.iter_mut().zip(weights).for_each(|(sum, w)| *sum += value * (w - own));
                };
                typed!(self.x, x => self.for_each(x.row(i), &mut add));
                add(self.width() - 1, self.constant);
            }
            Ok(())
        })
    }

    /// Fills `out`, which has as much for each row, by `finish` from the scores of a few rows at a time.
    fn map_scores<O: Send>(
        &self,
        weights: &[f64],
        out: &mut [O],
        finish: &Finish<O>,
        ctx: Context,
    ) -> Result<()> {
        let n = self.x.n_rows();
        let k = weights.len() / self.width();
        let size = rows_per_task(4 * self.work(k)).max(96);
        let width = out.len() / n;
        with_kernel!(*self, Some(weights), k, kernel => ctx.for_work(self.pass_work(k)).for_each_with(
            chunks(n, size).zip(out.chunks_mut(size * width)),
            Default::default,
            |(scratch, scores): &mut (_, Vec<f64>), (part, out)| {
                let part = RowSelection::Range(part);
                let batch = kernel.batch();
                for (rows, out) in chunks(part.len(), batch).zip(out.chunks_mut(batch * width)) {
                    scores.resize(rows.len() * k, 0.0);
                    kernel.score(scratch, &part.slice(rows), scores);
                    finish(scores, out)?;
                }
                Ok(())
            },
        ))
    }

    /// The scores by a row of `slopes` and a level for each output, where X has not been checked.
    pub fn project<O: Float>(
        &self,
        slopes: MatrixView<f64>,
        levels: &[f64],
        ctx: Context,
    ) -> Result<Matrix<O>> {
        let narrow = |scores: &[f64], out: &mut [O]| {
            vectorized!(_simd => out.iter_mut().zip(scores).for_each(|(out, &score)| *out = O::of(score)));
            finite_scores(out)
        };
        self.map_projected(slopes, levels, levels.len(), &narrow, ctx)
    }

    /// As [`project`](Self::project), with the `width` results for each row that `finish` makes of those.
    pub fn map_projected<O: bytemuck::Zeroable + Send>(
        &self,
        slopes: MatrixView<f64>,
        levels: &[f64],
        width: usize,
        finish: &Finish<O>,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        let x = self.x;
        let k = levels.len();
        x.check_size()?;
        let mut out = Matrix::for_results(x.n_rows(), width)?;
        let done = if k == 0 {
            x.check("X", ctx)
        } else if x.n_rows() * x.row_cost() <= FEW_ROWS * x.n_cols() && x.n_rows() <= 1024 {
            let mut scores = vec![0.0; x.n_rows() * k];
            typed!(x, rows => vectorized!(simd => for (i, scores) in scores.chunks_mut(k).enumerate() {
                for ((score, slopes), level) in scores.iter_mut().zip(slopes.rows()).zip(levels) {
                    *score = self.slope(simd, rows.row(i), slopes) + level;
                }
            }));
            finish(&scores, out.values_mut())
        } else {
            let mut weights = slopes.transposed();
            weights.extend(levels);
            self.map_scores(weights.values(), out.values_mut(), finish, ctx)
        };
        // A value that is not finite spoils its row's results, so only then is there one to look for.
        if let Err(Error::Overflow { .. }) = done {
            x.check("X", ctx)?;
        }
        done.map(|()| out)
    }

    /// Aᵀ F over some `rows`, where `factors` makes the `k` columns of F from those of A `weights`.
    /// Without `weights`, it is given zeros.
    pub fn combine(
        &self,
        rows: &RowSelection,
        k: usize,
        weights: Option<&[f64]>,
        factors: &Factors,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        with_kernel!(*self, weights, k, kernel => ctx.sum(
            chunks(rows.len(), kernel.batch()),
            kernel.batch() * self.work(k),
            self.width() * k,
            |(scratch, scores): &mut (_, Vec<f64>), batch, sums| {
                let batch = rows.slice(batch);
                scores.clear();
                scores.resize(batch.len() * k, 0.0);
                kernel.score(scratch, &batch, scores);
                factors(&batch, scores);
                kernel.add(scratch, &batch, scores, sums);
                Ok(())
            },
        ))
    }

    /// Bᵀ W B v for each of some `vectors` v, where B is X less its origin, plus `shifts` in every row.
    /// The constant column carries the shifts, so sparse rows stay sparse.
    pub fn shifted_images(
        &self,
        vectors: MatrixView<f64>,
        shifts: &[f64],
        weights: Weights,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let k = vectors.n_rows();
        let d = vectors.n_cols();
        let mut slopes = vectors.transposed();
        slopes.extend(
            &vectors.rows().map(|vector| vector::inner(vector, shifts)).collect::<Vec<_>>(),
        );
        let weigh = |rows: &RowSelection, scores: &mut [f64]| {
            let Some(weights) = weights.list() else { return };
            for (scores, i) in scores.chunks_exact_mut(k).zip(rows.iter()) {
                scores.iter_mut().for_each(|score| *score *= weights[i]);
            }
        };
        let all = RowSelection::Range(0..self.x.n_rows());
        let sums = self.combine(&all, k, Some(slopes.values()), &weigh, ctx)?;
        let mut images = MatrixView::leading(&sums, d, k).transposed();
        for (image, &total) in images.chunks_mut(1).zip(&sums[d * k..]) {
            vector::add_scaled(image, total, shifts);
        }
        Ok(images)
    }

    /// For each column a of A, Σ f a over some `rows` for each of the `k` factors f that
    /// `factor(row, output)` gives; and after all of those, each Σ f a².
    pub fn moments(
        &self,
        rows: &RowSelection,
        k: usize,
        factor: &(dyn Fn(usize, usize) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Vec<f64>> {
        const BATCH: usize = 256;
        let len = self.width() * k;
        let work = BATCH * self.x.row_cost() * k;
        ctx.sum(chunks(rows.len(), BATCH), work, 2 * len, |factors: &mut Vec<f64>, batch, sums| {
            let (firsts, seconds) = sums.split_at_mut(len);
            for i in batch.map(|place| rows.get(place)) {
                factors.clear();
                factors.extend((0..k).map(|output| factor(i, output)));
                let mut add = |j: usize, value: f64| {
                    let sums = firsts[j * k..].iter_mut().zip(&mut seconds[j * k..]);
                    for (factor, (first, second)) in factors.iter().zip(sums) {
                        *first += factor * value;
                        *second += factor * value * value;
                    }
                };
                typed!(self.x, rows => self.for_each(rows.row(i), &mut add));
                add(self.width() - 1, self.constant);
            }
            Ok(())
        })
    }

    /// A copy of the nonzeros, column by column.
    pub fn columns(&self) -> Result<Csr<f64>> {
        let stored = self.x.n_rows() as f64 * (self.x.density() * self.width() as f64 + 1.0);
        // An entry takes 12 bytes, once by rows and once by columns.
        memory::ensure_room(24.0 * stored, "A copy of X by columns", "Use an L2 penalty.")?;
        let mut copy = Csr::empty(self.width());
        for i in 0..self.x.n_rows() {
            let mut keep = |column, value| {
                if value != 0.0 {
                    copy.push(column, value);
                }
            };
            typed!(self.x, rows => self.for_each(rows.row(i), &mut keep));
            keep(self.width() - 1, self.constant);
            copy.end_row();
        }
        Ok(copy.view().transposed())
    }
}
