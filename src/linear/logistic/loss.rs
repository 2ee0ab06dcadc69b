//! The negative log-likelihood as a function of the weights, with its derivatives.

use crate::data::{RowSelection, Weights};
use crate::linalg::design::Design;
use crate::optim::active_set::{self, Root};
use crate::optim::coordinate_descent::Curvature;
use crate::optim::penalty::Penalty;
use crate::optim::softmax::Exponentials;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::unrolled;
use crate::simd::vector::add_scaled;
use crate::{Context, Csr, CsrView, Matrix, Result, memory};

/// A probability below this is negligible: it stands for one that may be on its way to zero. It is
/// far enough above rounding that Newton's method can follow one down to it.
const NEGLIGIBLE: f64 = 1e-9;

/// The numbers of probabilities of wrong classes that a step changes by a factor of over √e, to
/// first order.
#[derive(Default)]
pub(crate) struct LargeChanges {
    pub significant: usize,
    pub negligible: usize,
}

/// All that Newton's method asks of the rows. It has a current point, at which derivatives are taken.
pub(crate) trait Loss: Sync {
    /// The number of scores for a row.
    fn k(&self) -> usize;

    /// The number of columns of the design.
    fn width(&self) -> usize;

    /// What has been taken from a column of X to make the design.
    fn origin(&self, column: usize) -> f64;

    /// Whether a block of the Hessian is cheap to form and factorise.
    fn holds_hessian(&self) -> bool;

    /// If it is not: the products that would take as long as making its blocks all the same.
    fn hessian_price(&self) -> f64 {
        f64::INFINITY
    }

    /// The relative rounding error of a derivative.
    fn epsilon(&self) -> f64;

    /// The loss at `weights`, which become the current point.
    fn move_to(&mut self, weights: &[f64]) -> Result<f64>;

    /// Fixes a line through the current point.
    fn aim(&mut self, direction: &[f64]) -> Result<()>;

    /// The loss `step` times the direction from the start of the line, which becomes the current point.
    fn advance(&mut self, step: f64) -> Result<f64>;

    /// The derivative along the line.
    fn slope(&self) -> f64;

    /// What a whole step along the line would change.
    fn large_changes(&self) -> Result<LargeChanges>;

    /// Takes negligible probabilities to be zero, until the current point moves.
    fn drop_negligible(&mut self);

    /// From now on, multiplies in `f64`, and keeps the digits that far rows would take from several scores.
    fn be_exact(&mut self) -> Result<()> {
        Ok(())
    }

    /// [`Design::absolute_moments`] under the size of each row's weighted residual in one
    /// `class`, or else in its own.
    fn absolute_moments(&self, class: Option<usize>) -> Result<Vec<f64>>;

    fn gradient(&self) -> Result<Vec<f64>>;

    /// The Hessian times `vector`.
    fn product(&self, vector: &[f64]) -> Result<Vec<f64>>;

    /// The same, with the Hessian of the L2 `penalty` added.
    fn penalised_product(&self, vector: &[f64], penalty: Penalty) -> Result<Vec<f64>> {
        let mut product = self.product(vector)?;
        penalty.add_slope(vector, &mut product);
        Ok(product)
    }

    /// The upper triangle of the block of the Hessian for two scores, negated if they differ. A
    /// `rough` one may come from a sample of the rows.
    fn block(&self, scores: (usize, usize), rough: bool, ctx: Context) -> Result<Matrix<f64>>;

    /// [`Design::moments`] under each score's own curvature, and if `rough` perhaps from a sample.
    fn moments(&self, rough: bool) -> Result<Vec<f64>>;

    /// The Hessian, a column of the design at a time, if those are at hand.
    fn by_columns(&mut self) -> Result<Option<Columns<'_>>>;

    /// A square root of the Hessian, if the columns are at hand and the [`active_set`] method suits.
    fn root(&mut self) -> Result<Option<Root<'_>>> {
        Ok(None)
    }
}

/// The loss of rows that are in memory. Scores are kept, so a step along a line does not read X.
pub(crate) struct Local<'a> {
    design: Design<'a>,
    labels: &'a [u32],
    weights: Weights<'a>,
    k: usize,
    /// The scores at the start of the line.
    scores: Vec<f64>,
    /// The change in the scores for a whole step.
    along: Vec<f64>,
    step: f64,
    /// The gradient of each row's loss in its scores.
    residuals: Vec<f64>,
    columns: Option<Csr<f64>>,
    suits_active_set: Option<bool>,
    /// Whether each row's scores are taken from that of its own class, and the gradient is summed in
    /// twice the precision. It is not decided until a fit has to be exact.
    is_careful: Option<bool>,
    ctx: Context<'a>,
}

impl<'a> Local<'a> {
    /// No label is `k` or more, unless that is 1.
    pub fn new(
        design: Design<'a>,
        labels: &'a [u32],
        weights: Weights<'a>,
        k: usize,
        ctx: Context<'a>,
    ) -> Result<Self> {
        let table =
            || memory::zeroed(labels.len(), k, "A table of scores", "Use fewer rows or classes.");
        let scores = table()?;
        let along = table()?;
        let residuals = table()?;
        Ok(Self {
            design,
            labels,
            weights,
            k,
            scores,
            along,
            step: 0.0,
            residuals,
            columns: None,
            suits_active_set: None,
            is_careful: None,
            ctx,
        })
    }

    fn rows(&self) -> RowSelection<'static> {
        RowSelection::Range(0..self.labels.len())
    }

    /// The `table`, filled with the scores that `weights` give.
    fn score(&self, weights: &[f64], mut table: Vec<f64>) -> Result<Vec<f64>> {
        match self.is_careful == Some(true) {
            true => self.design.apply_relative(weights, self.labels, &mut table, self.ctx)?,
            false => self.design.apply(weights, &mut table, self.ctx)?,
        }
        Ok(table)
    }

    /// The probability of a class; of two classes, that of the wrong one.
    #[inline(always)]
    fn probability(&self, row: usize, class: usize) -> f64 {
        let residual = self.residuals[row * self.k + class];
        if self.k == 1 {
            residual.abs()
        } else {
            residual + f64::from(self.labels[row] as usize == class)
        }
    }

    /// The size of the second derivative of a row's weighted loss in two of its scores.
    #[inline(always)]
    fn curvature(&self, row: usize, (a, b): (usize, usize)) -> f64 {
        // Whichever of p and 1 - p the residual is, it has all its digits.
        let size = self.residuals[row * self.k + a].abs();
        let curvature = if a == b {
            size * (1.0 - size)
        } else {
            self.probability(row, a) * self.probability(row, b)
        };
        self.weights.get(row) * curvature.max(0.0)
    }

    /// For each wrong class of a row: its probability, and what a whole step adds to its score, less
    /// what it adds to the right one's.
    #[inline(always)]
    fn wrong_classes(&self, row: usize) -> impl Iterator<Item = (f64, f64)> {
        let label = self.labels[row] as usize;
        let along = &self.along[row * self.k..][..self.k];
        let residuals = &self.residuals[row * self.k..][..self.k];
        (0..self.k).filter(move |&class| self.k == 1 || class != label).map(move |class| {
            let change = match self.k {
                1 => (1.0 - 2.0 * label as f64) * along[0],
                _ => along[class] - along[label],
            };
            (residuals[class].abs(), change)
        })
    }

    /// The derivative of a row's loss along the line.
    #[inline(always)]
    fn row_slope(&self, row: usize) -> f64 {
        self.wrong_classes(row).map(|(probability, change)| probability * change).sum()
    }

    /// Whether every row that has weight is more likely than not to be of its own class.
    pub fn separates(&self) -> bool {
        let rows = self.residuals.chunks_exact(self.k).enumerate();
        rows.filter(|&(i, _)| self.weights.get(i) > 0.0)
            .all(|(_, row)| row.iter().all(|r| r.abs() < 0.5))
    }

    /// About `count` rows, drawn evenly by their `factors`, and new factors that keep the sum fair.
    fn thin(factors: &mut [f64], count: usize) -> Result<Vec<u32>> {
        let stride =
            if count < factors.len() { factors.iter().sum::<f64>() / count as f64 } else { 0.0 };
        let mut rows = Vec::new();
        let mut owed = 0.0;
        for (i, factor) in factors.iter_mut().enumerate().filter(|(_, factor)| **factor > 0.0) {
            if *factor < stride {
                owed += *factor;
                if owed < stride {
                    continue;
                }
                *factor = stride;
                owed = owed - stride;
            }
            memory::push(&mut rows, i as u32)?;
        }
        Ok(rows)
    }
}

impl Loss for Local<'_> {
    fn k(&self) -> usize {
        self.k
    }

    fn width(&self) -> usize {
        self.design.width()
    }

    fn origin(&self, column: usize) -> f64 {
        self.design.origin.map_or(0.0, |origin| origin[column])
    }

    fn holds_hessian(&self) -> bool {
        self.design.holds_hessian()
    }

    fn hessian_price(&self) -> f64 {
        self.design.hessian_price()
    }

    fn epsilon(&self) -> f64 {
        if self.design.single { f32::EPSILON.into() } else { f64::EPSILON }
    }

    fn move_to(&mut self, weights: &[f64]) -> Result<f64> {
        let scores = std::mem::take(&mut self.scores);
        self.scores = self.score(weights, scores)?;
        self.advance(0.0)
    }

    fn aim(&mut self, direction: &[f64]) -> Result<()> {
        add_scaled(&mut self.scores, std::mem::take(&mut self.step), &self.along);
        let along = std::mem::take(&mut self.along);
        self.along = self.score(direction, along)?;
        Ok(())
    }

    fn advance(&mut self, step: f64) -> Result<f64> {
        let k = self.k;
        let size = rows_per_task(512 * self.k);
        let ctx = self.ctx.for_work(24 * self.scores.len());
        self.step = step;
        let tables = self.scores.chunks(size * k).zip(self.residuals.chunks_mut(size * k));
        let tasks = chunks(self.labels.len(), size).zip(tables);
        let losses =
            ctx.map_with(tasks, Exponentials::default, |sums, (rows, (scores, residuals))| {
                residuals.copy_from_slice(scores);
                add_scaled(residuals, step, &self.along[rows.start * k..]);
                let mut total = 0.0;
                let add = |i, loss| total += self.weights.get(rows.start + i) * loss;
                sums.losses(residuals, &self.labels[rows.clone()], add);
                Ok(total)
            })?;
        Ok(losses.iter().sum())
    }

    fn slope(&self) -> f64 {
        (0..self.labels.len()).map(|i| self.weights.get(i) * self.row_slope(i)).sum()
    }

    fn large_changes(&self) -> Result<LargeChanges> {
        let mut changes = LargeChanges::default();
        for i in (0..self.labels.len()).filter(|&i| self.weights.get(i) > 0.0) {
            let slope = self.row_slope(i);
            for (probability, change) in self.wrong_classes(i) {
                if (change - slope).abs() > 0.5 {
                    changes.significant += usize::from(probability >= NEGLIGIBLE);
                    changes.negligible += usize::from(probability < NEGLIGIBLE);
                }
            }
        }
        Ok(changes)
    }

    fn drop_negligible(&mut self) {
        for (row, &label) in self.residuals.chunks_exact_mut(self.k).zip(self.labels) {
            row.iter_mut().filter(|r| r.abs() < NEGLIGIBLE).for_each(|r| *r = 0.0);
            if self.k > 1 {
                row[label as usize] = 0.0;
                row[label as usize] = -row.iter().sum::<f64>();
            }
        }
    }

    fn be_exact(&mut self) -> Result<()> {
        self.design.single = false;
        if self.is_careful.is_none() {
            self.is_careful = Some(self.k > 1 && self.design.has_far_row()?);
        }
        Ok(())
    }

    fn absolute_moments(&self, class: Option<usize>) -> Result<Vec<f64>> {
        let factor = |i: usize| {
            let class = if self.k == 1 { 0 } else { class.unwrap_or(self.labels[i] as usize) };
            self.weights.get(i) * self.residuals[i * self.k + class].abs()
        };
        self.design.absolute_moments(&self.rows(), &factor, self.ctx)
    }

    fn gradient(&self) -> Result<Vec<f64>> {
        let k = self.k;
        if self.is_careful == Some(true) {
            let term =
                |(index, r): (usize, &f64)| (index / k, index % k, self.weights.get(index / k) * r);
            let terms = self.residuals.iter().enumerate().map(term);
            return self.design.combine_accurately(k, terms, self.ctx);
        }
        let factors = |rows: &RowSelection, out: &mut [f64]| {
            unrolled(
                k,
                #[inline(always)]
                |k| {
                    for (out, i) in out.chunks_exact_mut(k).zip(rows.iter()) {
                        let weight = self.weights.get(i);
                        let residuals = &self.residuals[i * k..][..k];
                        out.iter_mut().zip(residuals).for_each(|(out, r)| *out = weight * r);
                    }
                },
            )
        };
        self.design.combine(&self.rows(), k, None, &factors, self.ctx)
    }

    fn product(&self, vector: &[f64]) -> Result<Vec<f64>> {
        let k = self.k;
        let factors = |rows: &RowSelection, changes: &mut [f64]| {
            unrolled(
                k,
                #[inline(always)]
                |k| {
                    for (changes, i) in changes.chunks_exact_mut(k).zip(rows.iter()) {
                        if k == 1 {
                            changes[0] *= self.curvature(i, (0, 0));
                            continue;
                        }
                        // p (u - p·u). With u taken from the label's own, p·u needs no p near 1.
                        let label = self.labels[i] as usize;
                        let residuals = &self.residuals[i * k..][..k];
                        let own = changes[label];
                        let weight = self.weights.get(i);
                        let mean: f64 =
                            changes.iter().zip(residuals).map(|(u, p)| p * (u - own)).sum();
                        changes
                            .iter_mut()
                            .zip(residuals)
                            .for_each(|(u, p)| *u = weight * p * (*u - own - mean));
                        changes[label] -= weight * mean;
                    }
                },
            )
        };
        self.design.combine(&self.rows(), k, Some(vector), &factors, self.ctx)
    }

    fn block(&self, scores: (usize, usize), rough: bool, ctx: Context) -> Result<Matrix<f64>> {
        let n = self.labels.len();
        let width = self.width();
        let mut factors = memory::collect((0..n).map(|i| self.curvature(i, scores)))?;
        // Some rows for each column, or as many as cost what a few passes over all of them do. The blocks
        // of several classes are not the Hessian however many rows they have.
        let enough = if self.k == 1 { n } else { (256 * width).max(n / (4 * self.k)) };
        let is_sampled = rough && !self.design.x.is_sparse();
        let count = if is_sampled { (32 * n / width).min(enough).max(4 * width) } else { n };
        let rows = Self::thin(&mut factors, count)?;
        self.design.gram(&RowSelection::List(&rows), None, &|i| factors[i], ctx)
    }

    fn moments(&self, rough: bool) -> Result<Vec<f64>> {
        const SAMPLE: usize = 512;
        // A sample of sparse rows would miss most columns.
        let n = self.labels.len();
        let x = self.design.x;
        let step = if rough && !x.is_sparse() && self.weights.list().is_none() {
            n.div_ceil(SAMPLE)
        } else {
            1
        };
        let rows = memory::collect((0..n as u32).step_by(step))?;
        let factor = |i, class| step as f64 * self.curvature(i, (class, class));
        self.design.moments(&RowSelection::List(&rows), self.k, &factor, self.ctx)
    }

    fn by_columns(&mut self) -> Result<Option<Columns<'_>>> {
        let n = self.labels.len();
        let k = self.k;
        let mut rows = Matrix::new(memory::filled((0.0, 0.0), k * n)?, k, n)?;
        for (class, rows) in rows.chunks_mut(1).enumerate() {
            rows.iter_mut().enumerate().for_each(|(i, row)| row.0 = self.probability(i, class));
        }
        if self.columns.is_none() {
            self.columns = Some(self.design.columns()?);
        }
        let means = memory::zeros(n)?;
        let weights = self.weights;
        Ok(self.columns.as_ref().map(|columns| Columns {
            columns: columns.view(),
            weights,
            rows,
            means,
        }))
    }

    fn root(&mut self) -> Result<Option<Root<'_>>> {
        let k = self.k;
        if self.suits_active_set.is_none() {
            self.suits_active_set = Some(active_set::suits(self.design, k)?);
        }
        if self.suits_active_set != Some(true) {
            return Ok(None);
        }
        // A row's Hessian in its scores is Σ p (e - p) (e - p)ᵀ, over the indicators e of the classes.
        let entry = |index: usize| {
            let row = index / (k * k);
            let score = index / k % k;
            let class = index % k;
            if k == 1 {
                return self.curvature(row, (0, 0)).sqrt();
            }
            let deviation = match score == class && score == self.labels[row] as usize {
                true => -self.residuals[row * k + score],
                false => f64::from(score == class) - self.probability(row, score),
            };
            (self.weights.get(row) * self.probability(row, class).max(0.0)).sqrt() * deviation
        };
        let blocks = memory::collect((0..self.labels.len() * k * k).map(entry))?;
        if self.columns.is_none() {
            self.columns = Some(self.design.columns()?);
        }
        Ok(self.columns.as_ref().map(|columns| Root { columns: columns.view(), k, blocks }))
    }
}

/// The Hessian, from the columns of the design.
pub(crate) struct Columns<'a> {
    columns: CsrView<'a, f64>,
    weights: Weights<'a>,
    /// For each class and row: p, and the change u in the score.
    rows: Matrix<(f64, f64)>,
    /// For each row, p·u.
    means: Vec<f64>,
}

impl<'a> Columns<'a> {
    /// The class of a weight, and the entries of its column.
    fn entries(&self, place: usize) -> (usize, impl Iterator<Item = (usize, f64)> + use<'a>) {
        let k = self.rows.n_rows();
        let columns = self.columns;
        let (rows, values) = columns.row(place / k);
        (place % k, rows.iter().map(|&i| i as usize).zip(values.iter().copied()))
    }
}

impl Curvature for Columns<'_> {
    const SWEEPS: usize = 100;

    fn diagonal(&self, place: usize) -> f64 {
        let (class, entries) = self.entries(place);
        let rows = self.rows.row(class);
        entries.map(|(i, x)| self.weights.get(i) * rows[i].0 * (1.0 - rows[i].0) * x * x).sum()
    }

    fn product(&self, place: usize) -> f64 {
        let (class, entries) = self.entries(place);
        let rows = self.rows.row(class);
        entries
            .map(|(i, x)| self.weights.get(i) * rows[i].0 * (rows[i].1 - self.means[i]) * x)
            .sum()
    }

    fn shift(&mut self, place: usize, change: f64) {
        let (class, entries) = self.entries(place);
        let rows = self.rows.row_mut(class);
        for (i, x) in entries {
            rows[i].1 += change * x;
            self.means[i] += rows[i].0 * change * x;
        }
    }
}
