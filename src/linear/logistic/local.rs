//! The logistic loss of rows that are in memory.
//!
//! Each row's scores are kept, and so is their change along the line. A gradient, a
//! Hessian-vector product or a new direction costs one pass over X, and a line search none.

use super::columns::SoftmaxColumnHessian;
use super::loss::{LargeChanges, LogisticLoss, Sampling};
use crate::data::{RowSelection, Weights};
use crate::linalg::design::Design;
use crate::optim::active_set::{self, HessianRoot};
use crate::optim::line_search::LossAlongLine;
use crate::optim::softmax::SoftmaxWorkspace;
use crate::optim::sparse_gram::GramCache;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::specialize_short_len;
use crate::simd::vector::{self, add_scaled};
use crate::{Context, Csr, Matrix, Result, memory};

/// A probability below this is negligible: it stands for one that may be on its way to zero. It is
/// far enough above rounding that Newton's method can follow one down to it.
const NEGLIGIBLE: f64 = 1e-9;

/// A change in a log-probability above this is large: it is a factor of √e. On an exponential tail,
/// a Newton step changes one by about 1.
const LARGE_CHANGE: f64 = 0.5;

/// A row is flat if its curvature is under this fraction of the mean. Ten times as much did about
/// as well on weakly penalised fits.
const FLAT_FRACTION: f64 = 1e-3;

/// Flat rows are skipped if they are one in so many. Fewer would not repay the gaps in the reading.
const MIN_FLAT_ONE_IN: usize = 5;

/// The rows that estimate the Hessian's diagonal for a preconditioner. It is a heuristic.
const DIAGONAL_SAMPLE_ROWS: usize = 512;

pub(crate) struct LocalLoss<'a> {
    design: Design<'a>,
    labels: &'a [u32],
    sample_weights: Weights<'a>,
    /// The rows of positive weight, if some have none.
    active_rows: Option<Vec<u32>>,
    n_outputs: usize,
    /// The scores at the start of the line.
    scores: Vec<f64>,
    /// The change in the scores over a whole step.
    score_changes: Vec<f64>,
    /// Where on the line the current point is.
    step: f64,
    /// The gradient of each row's loss in its scores: p, less 1 for the label.
    residuals: Vec<f64>,
    /// A copy of the design by columns, made when first needed.
    columns: Option<Csr<f64>>,
    /// The last block of the Hessian that coordinate descent made of those.
    gram_cache: GramCache,
    /// Found when first needed.
    suits_active_set: Option<bool>,
    /// Whether scores are relative to that of the row's own class, and the gradient is summed in
    /// twice the precision. It is not decided until a fit needs full precision.
    guards_outliers: Option<bool>,
    ctx: Context<'a>,
}

/// A class other than a row's label.
struct WrongClass {
    probability: f64,
    /// What a whole step adds to its score, less what it adds to the label's.
    change: f64,
}

impl<'a> LocalLoss<'a> {
    /// Every label must be below `n_outputs`, or below 2 if that is 1.
    pub fn new(
        design: Design<'a>,
        labels: &'a [u32],
        sample_weights: Weights<'a>,
        n_outputs: usize,
        ctx: Context<'a>,
    ) -> Result<Self> {
        let advice = "Use fewer rows or classes.";
        let table =
            || memory::matrix_of_zeros(labels.len(), n_outputs, "A table of scores", advice);
        let has_zeros = sample_weights.as_slice().is_some_and(|weights| weights.contains(&0.0));
        Ok(Self {
            design,
            labels,
            sample_weights,
            active_rows: has_zeros.then(|| sample_weights.positive_rows(labels.len())),
            n_outputs,
            scores: table()?,
            score_changes: table()?,
            step: 0.0,
            residuals: table()?,
            columns: None,
            gram_cache: GramCache::default(),
            suits_active_set: None,
            guards_outliers: None,
            ctx,
        })
    }

    /// Whether every row that has weight is more likely than not to be of its own class.
    pub fn classifies_every_row(&self) -> bool {
        self.weighted_rows().all(|i| self.row_residuals(i).iter().all(|r| r.abs() < 0.5))
    }

    fn n_rows(&self) -> usize {
        self.labels.len()
    }

    /// The rows that add anything to a sum.
    fn summed_rows(&self) -> RowSelection<'_> {
        self.active_rows
            .as_deref()
            .map_or(RowSelection::Range(0..self.n_rows()), RowSelection::List)
    }

    fn weighted_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.n_rows()).filter(|&i| self.sample_weights.get(i) > 0.0)
    }

    #[inline(always)]
    fn row_residuals(&self, row: usize) -> &[f64] {
        &self.residuals[row * self.n_outputs..][..self.n_outputs]
    }

    /// The residual of a row in its own class, or its only one.
    #[inline(always)]
    fn own_residual(&self, row: usize) -> f64 {
        self.row_residuals(row)[if self.n_outputs == 1 { 0 } else { self.labels[row] as usize }]
    }

    /// Fills the `table` with the scores that `weights` give, and returns it.
    fn fill_scores(&self, weights: &[f64], mut table: Vec<f64>) -> Result<Vec<f64>> {
        let (coefficients, intercepts) = weights.split_at(weights.len() - self.n_outputs);
        if self.guards_outliers == Some(true) {
            self.design.matvec_relative_to_label(weights, self.labels, &mut table, self.ctx)?;
        } else if coefficients.iter().all(|&weight| weight == 0.0) {
            for (score, intercept) in table.iter_mut().zip(intercepts.iter().cycle()) {
                *score = self.design.constant * intercept;
            }
        } else {
            self.design.matvec(weights, &mut table, self.ctx)?;
        }
        Ok(table)
    }

    fn copy_columns_once(&mut self) -> Result<()> {
        if self.columns.is_none() {
            self.columns = Some(self.design.copy_by_columns(self.ctx)?);
        }
        Ok(())
    }

    #[inline(always)]
    fn probability(&self, row: usize, class: usize) -> f64 {
        let k = self.n_outputs;
        probability(self.residuals[row * k + class], self.labels[row], class, k)
    }

    /// The magnitude of the second derivative of a row's weighted loss in its scores `a` and `b`.
    #[inline(always)]
    fn curvature(&self, row: usize, a: usize, b: usize) -> f64 {
        let curvature = if a == b {
            // Whichever of p and 1 - p the residual is, it has all its digits.
            let magnitude = self.residuals[row * self.n_outputs + a].abs();
            magnitude * (1.0 - magnitude)
        } else {
            self.probability(row, a) * self.probability(row, b)
        };
        self.sample_weights.get(row) * curvature.max(0.0)
    }

    #[inline(always)]
    fn wrong_classes(&self, row: usize) -> impl Iterator<Item = WrongClass> {
        let k = self.n_outputs;
        let label = self.labels[row] as usize;
        let changes = &self.score_changes[row * k..][..k];
        let residuals = self.row_residuals(row);
        (0..k).filter(move |&class| k == 1 || class != label).map(move |class| {
            let change = match k {
                1 => (1.0 - 2.0 * label as f64) * changes[0],
                _ => changes[class] - changes[label],
            };
            WrongClass { probability: residuals[class].abs(), change }
        })
    }

    /// The derivative of a row's loss along the line.
    #[inline(always)]
    fn row_derivative(&self, row: usize) -> f64 {
        self.wrong_classes(row).map(|class| class.probability * class.change).sum()
    }

    /// Writes the weighted residuals of some `rows`, which have `k` outputs.
    #[inline(always)]
    fn write_weighted_residuals(&self, rows: &RowSelection, k: usize, out: &mut [f64]) {
        for (out, i) in out.chunks_exact_mut(k).zip(rows.iter()) {
            let weight = self.sample_weights.get(i);
            for (out, residual) in out.iter_mut().zip(&self.residuals[i * k..][..k]) {
                *out = weight * residual;
            }
        }
    }

    /// Multiplies the `changes` u in the `k` scores of each row by its Hessian, giving p (u - p·u).
    #[inline(always)]
    fn apply_row_hessians(&self, rows: &RowSelection, k: usize, changes: &mut [f64]) {
        for (changes, i) in changes.chunks_exact_mut(k).zip(rows.iter()) {
            if k == 1 {
                changes[0] *= self.curvature(i, 0, 0);
                continue;
            }

            // With u taken relative to the label's, p·u needs no probability near 1.
            let label = self.labels[i] as usize;
            let residuals = &self.residuals[i * k..][..k];
            let own = changes[label];
            let weight = self.sample_weights.get(i);
            let mean: f64 = changes.iter().zip(residuals).map(|(u, p)| p * (u - own)).sum();
            for (u, p) in changes.iter_mut().zip(residuals) {
                *u = weight * p * (*u - own - mean);
            }
            changes[label] -= weight * mean;
        }
    }

    /// The part of the Hessian that some `rows` make, times `vector`.
    fn multiply_by_hessian(&self, rows: &RowSelection, vector: &[f64]) -> Result<Vec<f64>> {
        let factors = |rows: &RowSelection, changes: &mut [f64]| {
            specialize_short_len(
                self.n_outputs,
                #[inline(always)]
                |k| self.apply_row_hessians(rows, k, changes),
            )
        };
        self.design.transpose_matvec(rows, self.n_outputs, Some(vector), &factors, self.ctx)
    }

    /// An entry of the square root of a row's Hessian in its scores. That Hessian is
    /// Σ p (e - p) (e - p)ᵀ, over the indicator vectors e of the classes.
    fn root_entry(&self, row: usize, output: usize, class: usize) -> f64 {
        if self.n_outputs == 1 {
            return self.curvature(row, 0, 0).sqrt();
        }
        let deviation = if output == class && output == self.labels[row] as usize {
            -self.residuals[row * self.n_outputs + output]
        } else {
            f64::from(output == class) - self.probability(row, output)
        };
        (self.sample_weights.get(row) * self.probability(row, class).max(0.0)).sqrt() * deviation
    }

    /// The number of rows from which a preconditioner's block is made. The figures are heuristics.
    fn block_sample_size(&self) -> usize {
        let n_rows = self.n_rows();
        let width = self.width();
        // So many rows cost what a few passes over all of them do.
        let affordable = 32 * n_rows / width;
        // The blocks of several classes are not the Hessian, however many rows they have.
        let useful = match self.n_outputs {
            1 => n_rows,
            k => (256 * width).max(n_rows / (4 * k)),
        };
        // A block needs some rows for each column.
        affordable.min(useful).max(4 * width)
    }
}

/// The probability of a `class`, from its `residual`. Of two classes, it is that of the wrong one.
#[inline(always)]
fn probability(residual: f64, label: u32, class: usize, n_outputs: usize) -> f64 {
    if n_outputs == 1 { residual.abs() } else { residual + f64::from(label as usize == class) }
}

/// Draws about `count` rows by systematic sampling, with probabilities in proportion to their
/// `factors`, and reweights those so that the sum stays unbiased.
fn systematic_sample(factors: &mut [f64], count: usize) -> Result<Vec<u32>> {
    let takes_all = count >= factors.len();
    let stride = if takes_all { 0.0 } else { factors.iter().sum::<f64>() / count as f64 };

    let mut rows = Vec::new();
    let mut accumulated = 0.0;
    for (i, factor) in factors.iter_mut().enumerate().filter(|(_, factor)| **factor > 0.0) {
        if *factor < stride {
            accumulated += *factor;
            if accumulated < stride {
                continue;
            }
            *factor = stride;
            accumulated -= stride;
        }
        memory::push(&mut rows, i as u32)?;
    }
    Ok(rows)
}

impl LossAlongLine for LocalLoss<'_> {
    fn loss_at(&mut self, step: f64) -> Result<f64> {
        self.step = step;
        let k = self.n_outputs;
        // A score's loss counts as 24 multiply-adds. Tasks are kept small enough for the cache.
        let ctx = self.ctx.for_work(24 * self.scores.len());
        let task_rows = rows_per_task(512 * k);
        let tables =
            self.scores.chunks(task_rows * k).zip(self.residuals.chunks_mut(task_rows * k));
        let tasks = chunks(self.labels.len(), task_rows).zip(tables);

        let losses = ctx.map_with(tasks, SoftmaxWorkspace::default, |workspace, task| {
            let (rows, (scores, residuals)) = task;
            residuals.copy_from_slice(scores);
            add_scaled(residuals, step, &self.score_changes[rows.start * k..]);

            let mut total = 0.0;
            let add = |i, loss| total += self.sample_weights.get(rows.start + i) * loss;
            workspace.cross_entropy(residuals, &self.labels[rows.clone()], add);
            Ok(total)
        })?;
        Ok(losses.iter().sum())
    }

    fn derivative_at(&mut self, step: f64) -> Result<f64> {
        self.loss_at(step)?;
        Ok((0..self.n_rows()).map(|i| self.sample_weights.get(i) * self.row_derivative(i)).sum())
    }
}

impl LogisticLoss for LocalLoss<'_> {
    fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    fn width(&self) -> usize {
        self.design.width()
    }

    fn origin(&self, column: usize) -> f64 {
        self.design.origin.map_or(0.0, |origin| origin[column])
    }

    fn has_cheap_blocks(&self) -> bool {
        self.design.suits_dense_hessian()
    }

    fn block_cost(&self) -> f64 {
        self.design.hessian_cost_in_passes()
    }

    fn epsilon(&self) -> f64 {
        if self.design.use_f32 { f32::EPSILON.into() } else { f64::EPSILON }
    }

    fn use_full_precision(&mut self) -> Result<()> {
        self.design.use_f32 = false;
        if self.guards_outliers.is_none() {
            self.guards_outliers = Some(self.n_outputs > 1 && self.design.has_outlier_row()?);
        }
        Ok(())
    }

    fn move_to(&mut self, weights: &[f64]) -> Result<f64> {
        let table = std::mem::take(&mut self.scores);
        self.scores = self.fill_scores(weights, table)?;
        self.loss_at(0.0)
    }

    fn set_direction(&mut self, direction: &[f64]) -> Result<()> {
        add_scaled(&mut self.scores, self.step, &self.score_changes);
        self.step = 0.0;

        let table = std::mem::take(&mut self.score_changes);
        self.score_changes = self.fill_scores(direction, table)?;
        Ok(())
    }

    fn large_changes(&self) -> Result<LargeChanges> {
        let mut counts = LargeChanges::default();
        for i in self.weighted_rows() {
            let mean_change = self.row_derivative(i);
            for WrongClass { probability, change } in self.wrong_classes(i) {
                if (change - mean_change).abs() > LARGE_CHANGE {
                    counts.significant += usize::from(probability >= NEGLIGIBLE);
                    counts.negligible += usize::from(probability < NEGLIGIBLE);
                }
            }
        }
        Ok(counts)
    }

    fn drop_negligible(&mut self) {
        for (row, &label) in self.residuals.chunks_exact_mut(self.n_outputs).zip(self.labels) {
            row.iter_mut().filter(|r| r.abs() < NEGLIGIBLE).for_each(|r| *r = 0.0);
            // The residuals of several classes must still add up to zero.
            if self.n_outputs > 1 {
                row[label as usize] = 0.0;
                row[label as usize] = -row.iter().sum::<f64>();
            }
        }
    }

    fn gradient(&self) -> Result<Vec<f64>> {
        let k = self.n_outputs;
        if self.guards_outliers == Some(true) {
            let terms = self.residuals.iter().enumerate().map(|(index, residual)| {
                let row = index / k;
                (row, index % k, self.sample_weights.get(row) * residual)
            });
            return self.design.transpose_matvec_compensated(k, terms, self.ctx);
        }

        let factors = |rows: &RowSelection, out: &mut [f64]| {
            specialize_short_len(
                k,
                #[inline(always)]
                |k| self.write_weighted_residuals(rows, k, out),
            )
        };
        self.design.transpose_matvec(&self.summed_rows(), k, None, &factors, self.ctx)
    }

    fn absolute_moments(&self, class: Option<usize>) -> Result<Vec<f64>> {
        let k = self.n_outputs;
        let factor = |i: usize| {
            let output = if k == 1 { 0 } else { class.unwrap_or(self.labels[i] as usize) };
            self.sample_weights.get(i) * self.residuals[i * k + output].abs()
        };
        self.design.absolute_moments(&self.summed_rows(), &factor, self.ctx)
    }

    fn moments(&self, sampling: Sampling) -> Result<Vec<f64>> {
        // A sample of sparse rows would miss most columns.
        let is_sampled = sampling == Sampling::Allowed
            && !self.design.x.is_sparse()
            && self.sample_weights.as_slice().is_none();
        let stride = if is_sampled { self.n_rows().div_ceil(DIAGONAL_SAMPLE_ROWS) } else { 1 };

        let rows = memory::collect((0..self.n_rows() as u32).step_by(stride))?;
        let factor = |i, output| stride as f64 * self.curvature(i, output, output);
        self.design.column_moments(&RowSelection::List(&rows), self.n_outputs, &factor, self.ctx)
    }

    fn hessian_product(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.multiply_by_hessian(&self.summed_rows(), vector)
    }

    fn curved_rows(&self) -> Result<Option<Vec<u32>>> {
        // The probability of all the wrong classes bounds a row's curvature, but for a factor of 2.
        let bound = |i: usize| self.sample_weights.get(i) * self.own_residual(i).abs();
        let bounds = memory::collect((0..self.n_rows()).map(bound))?;
        let n_summed = self.summed_rows().len();
        let least = FLAT_FRACTION * vector::sum(&bounds) / n_summed as f64;
        let n_flat = n_summed - bounds.iter().filter(|&&bound| bound > least).count();
        let rows = (0..self.n_rows() as u32).filter(|&i| bounds[i as usize] > least);
        (n_flat * MIN_FLAT_ONE_IN >= n_summed).then(|| memory::collect(rows)).transpose()
    }

    fn product_over(&self, rows: &[u32], vector: &[f64]) -> Result<Vec<f64>> {
        self.multiply_by_hessian(&RowSelection::List(rows), vector)
    }

    fn hessian_block(
        &self,
        a: usize,
        b: usize,
        sampling: Sampling,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let is_sampled = sampling == Sampling::Allowed && !self.design.x.is_sparse();
        let count = if is_sampled { self.block_sample_size() } else { self.n_rows() };

        let mut factors = memory::collect((0..self.n_rows()).map(|i| self.curvature(i, a, b)))?;
        // A block that is dear to form does without the flat rows.
        if is_sampled && !self.has_cheap_blocks() {
            let least = FLAT_FRACTION * vector::sum(&factors) / self.summed_rows().len() as f64;
            factors.iter_mut().filter(|factor| **factor < least).for_each(|factor| *factor = 0.0);
        }
        let rows = systematic_sample(&mut factors, count)?;
        self.design.gram_matrix(&RowSelection::List(&rows), None, &|i| factors[i], ctx)
    }

    fn column_hessian(&mut self) -> Result<Option<SoftmaxColumnHessian<'_>>> {
        self.copy_columns_once()?;
        let Self { labels, sample_weights, n_outputs: k, residuals, columns, gram_cache, .. } =
            self;
        let Some(columns) = columns else { return Ok(None) };
        let probability =
            |row: usize, class| probability(residuals[row * *k + class], labels[row], class, *k);
        SoftmaxColumnHessian::new(columns.view(), *sample_weights, *k, probability, gram_cache)
            .map(Some)
    }

    fn hessian_root(&mut self) -> Result<Option<HessianRoot<'_>>> {
        let k = self.n_outputs;
        if self.suits_active_set.is_none() {
            self.suits_active_set = Some(active_set::is_suitable(self.design, k)?);
        }
        if self.suits_active_set != Some(true) {
            return Ok(None);
        }

        let entry = |index: usize| self.root_entry(index / (k * k), index / k % k, index % k);
        let blocks = memory::collect((0..self.n_rows() * k * k).map(entry))?;
        self.copy_columns_once()?;
        let columns = self.columns.as_ref().map(Csr::view);
        Ok(columns.map(|columns| HessianRoot { columns, n_outputs: k, blocks }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::optim::coordinate_hessian::CoordinateHessian;
    use crate::simd::vector::dot_product;
    use crate::testing::{self, Hazard, assert_close};

    const N_ROWS: usize = 35;
    const WIDTH: usize = 10;

    struct Naive {
        loss: f64,
        gradient: Vec<f64>,
        hessian: Matrix<f64>,
    }

    fn naive(table: &Matrix<f64>, labels: &[u32], sample_weights: &[f64], point: &[f64]) -> Naive {
        let side = point.len();
        let k = side / WIDTH;
        let hessian = Matrix::from_fn(side, side, |_, _| 0.0);
        let mut sums = Naive { loss: 0.0, gradient: vec![0.0; side], hessian };
        for (i, &weight) in sample_weights.iter().enumerate() {
            let row = [table.row(i), &[1.0]].concat();
            let score = |c: usize| (0..WIDTH).map(|j| row[j] * point[j * k + c]).sum::<f64>();
            let first_class = usize::from(k == 1);
            let total = first_class as f64 + (0..k).map(|c| score(c).exp()).sum::<f64>();
            let p: Vec<f64> = (0..k).map(|c| score(c).exp() / total).collect();
            let own = (labels[i] as usize).checked_sub(first_class);

            sums.loss += weight * (total.ln() - own.map_or(0.0, score));
            for a in 0..side {
                sums.gradient[a] +=
                    weight * row[a / k] * (p[a % k] - f64::from(own == Some(a % k)));
                for b in 0..side {
                    let curvature = p[a % k] * (f64::from(a % k == b % k) - p[b % k]);
                    sums.hessian.row_mut(a)[b] += weight * row[a / k] * row[b / k] * curvature;
                }
            }
        }
        sums
    }

    /// Asserts that each form of the Hessian gives the `expected` product with `vector`.
    fn assert_products(loss: &mut LocalLoss, vector: &[f64], expected: &[f64]) {
        let side = vector.len();
        assert_close(&loss.hessian_product(vector).unwrap(), expected, 1e-11);

        let upper = loss.full_hessian(Context::default()).unwrap();
        let row = |a: usize| (0..side).map(|b| upper.row(a.min(b))[a.max(b)] * vector[b]).sum();
        assert_close(&(0..side).map(row).collect::<Vec<f64>>(), expected, 1e-11);

        let mut columns = loss.column_hessian().unwrap().unwrap();
        (0..side).for_each(|j| columns.update(j, vector[j]));
        assert_close(&(0..side).map(|j| columns.product(j)).collect::<Vec<_>>(), expected, 1e-11);
        assert_close(&[columns.diagonal(1)], &[upper.row(1)[1]], 1e-11);

        loss.suits_active_set = Some(true);
        let root = loss.hessian_root().unwrap().unwrap();
        let mut product = vec![0.0; root.n_rows()];
        (0..side).for_each(|j| root.for_each_in_column(j, |i, b| product[i] += b * vector[j]));
        assert_close(&[dot_product(&product, &product)], &[dot_product(vector, expected)], 1e-11);
    }

    #[test]
    fn the_loss_and_its_derivatives_match_the_formulas() {
        let sample_weights = testing::weights(N_ROWS, 1);
        let weights = Weights::new(Some(&sample_weights), N_ROWS).unwrap();
        for (hazard, k) in [(Hazard::Ties, 1), (Hazard::Duplicates, 3), (Hazard::Ties, 5)] {
            let table = testing::table(hazard, N_ROWS, WIDTH - 1, 2);
            let labels: Vec<u32> = (0..N_ROWS).map(|i| (i / 2 % k.max(2)) as u32).collect();
            let mut point = testing::table(Hazard::None, WIDTH, k, 3).into_values();
            point.iter_mut().for_each(|weight| *weight *= 0.3);
            let vector = testing::table(Hazard::None, WIDTH, k, 4).into_values();
            let expected = naive(&table, &labels, &sample_weights, &point);
            let product: Vec<f64> =
                expected.hessian.view().rows().map(|row| dot_product(row, &vector)).collect();

            for (layout, data) in testing::layouts(&table).iter().enumerate() {
                let design = Design::uncentered(data.view(), 1.0);
                let mut loss =
                    LocalLoss::new(design, &labels, weights, k, Context::default()).unwrap();
                loss.guards_outliers = Some(k > 1 && layout % 2 == 1);
                assert_close(&[loss.move_to(&point).unwrap()], &[expected.loss], 1e-12);
                assert_close(&loss.gradient().unwrap(), &expected.gradient, 1e-12);
                assert_products(&mut loss, &vector, &product);

                loss.set_direction(&vector).unwrap();
                let derivative = loss.derivative_at(0.0).unwrap();
                assert_close(&[derivative], &[dot_product(&expected.gradient, &vector)], 1e-10);
            }
        }
    }

    #[test]
    fn a_sample_keeps_the_heavy_rows_and_the_total() {
        let mut factors = vec![1.0; 1000];
        factors[17] = 1001.0;
        let rows = systematic_sample(&mut factors, 100).unwrap();
        let total: f64 = rows.iter().map(|&i| factors[i as usize]).sum();
        assert!(rows.contains(&17) && rows.len() <= 100);
        assert!((total - 2000.0).abs() <= 20.0);
    }
}
