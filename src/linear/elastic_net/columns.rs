//! The squared loss from the data itself, which suits wide data.
//!
//! A gradient is one pass over the rows as they are. Everything else reads only the columns of the
//! working set. Those of dense data are copied as they are first needed, and sparse data is copied
//! by columns once. Each value of a copy is multiplied by the square root of its row's weight.

use super::sample::{Centering, Sample};
use crate::data::{RowSelection, typed};
use crate::linalg::tabulate;
use crate::optim::coordinate_hessian::{CoordinateHessian, column_entries};
use crate::optim::duality_gap::Residual;
use crate::optim::working_set::SquaredLoss;
use crate::simd::vector::{add_scaled, dense_dots, dot_product};
use crate::simd::{Simd, vectorized};
use crate::{Context, Csr, Matrix, Result, memory};

/// So many dense columns share each load of another, in a block of the Gram matrix.
const GROUP: usize = 4;

/// The dense columns that are multiplied by all the others in one task. A heuristic: short ones
/// stay in the second-level cache.
const COLUMNS_PER_TASK: usize = 8 * GROUP;

enum Columns {
    /// A column that has not been needed yet is empty.
    Dense(Vec<Vec<f64>>),
    Sparse(Csr<f64>),
}

impl Columns {
    fn dot(&self, j: usize, vector: &[f64]) -> f64 {
        match self {
            Self::Dense(columns) => dot_product(&columns[j], vector),
            Self::Sparse(csr) => column_entries(csr.view(), j).map(|(i, x)| x * vector[i]).sum(),
        }
    }

    fn add_to(&self, j: usize, factor: f64, out: &mut [f64]) {
        match self {
            Self::Dense(columns) => add_scaled(out, factor, &columns[j]),
            Self::Sparse(csr) => {
                column_entries(csr.view(), j).for_each(|(i, x)| out[i] += factor * x)
            }
        }
    }
}

/// The loss of one target.
pub(super) struct ColumnLoss<'a> {
    sample: &'a Sample<'a>,
    target: usize,
    /// The square root of the weight of each row of the sample.
    roots: Vec<f64>,
    columns: Columns,
    pub centering: Centering,
}

impl<'a> ColumnLoss<'a> {
    pub fn new(sample: &'a Sample<'a>, target: usize, ctx: Context) -> Result<Self> {
        let data = sample.data;
        let design = data.design();
        let d = data.n_features();
        let moments =
            design.column_moments(&sample.selection(), 1, &|i, _| sample.weights[i], ctx)?;
        let power_sum = |power: i32| {
            sample.indices().map(|i| sample.weights[i] * data.target(i, target).powi(power)).sum()
        };
        let centering = Centering::new(
            (0..d).map(|j| (moments[j], moments[design.width() + j])),
            (power_sum(1), power_sum(2)),
            sample.total_weight,
            data.fit_intercept,
        )?;
        let columns = if data.x.is_sparse() {
            Columns::Sparse(weighted_columns(sample)?)
        } else {
            Columns::Dense(memory::filled(Vec::new(), d)?)
        };
        let roots = memory::collect(sample.indices().map(|i| sample.weights[i].sqrt()))?;
        Ok(Self { sample, target, roots, columns, centering })
    }

    /// Copies the columns of any of these `features` that have not been needed before.
    fn load(&mut self, features: &[usize]) -> Result<()> {
        let Columns::Dense(columns) = &mut self.columns else { return Ok(()) };
        let data = self.sample.data;
        let missing = memory::collect(features.iter().copied().filter(|&j| columns[j].is_empty()))?;
        for &j in &missing {
            columns[j] = memory::zeros(self.roots.len())?;
        }
        for (position, (i, root)) in self.sample.indices().zip(&self.roots).enumerate() {
            for &j in &missing {
                let value = typed!(data.x, x => x.row(i).get(j));
                columns[j][position] = root * (value - data.x_origin[j]);
            }
        }
        Ok(())
    }
}

/// The columns of the design over the rows of a `sample`, with the constant one last.
pub(super) fn weighted_columns(sample: &Sample) -> Result<Csr<f64>> {
    let design = sample.data.design();
    // Each entry is held twice for a time, as an index and a value.
    let bytes = 24.0 * sample.rows.len() as f64 * (design.x.row_cost() + 1) as f64;
    memory::ensure_room(bytes, "A copy of X by columns", "Use fewer rows or features.")?;
    let mut by_rows = Csr::empty(design.width());
    for i in sample.indices() {
        let root = sample.weights[i].sqrt();
        let push = |j: usize, value: f64| by_rows.push(j, root * value);
        typed!(design.x, x => design.for_each_feature(x.row(i), push));
        by_rows.push(design.width() - 1, root);
        by_rows.end_row();
    }
    Ok(by_rows.view().transposed())
}

impl SquaredLoss for ColumnLoss<'_> {
    fn curvatures(&self) -> &[f64] {
        &self.centering.curvatures
    }

    fn residual(&mut self, weights: &[f64], ctx: Context) -> Result<Residual> {
        let support = memory::collect((0..weights.len()).filter(|&j| weights[j] != 0.0))?;
        self.load(&support)?;
        let sample = self.sample;
        let data = sample.data;
        let intercept = self.centering.intercept(weights);
        let centered = |(i, root): (usize, &f64)| root * (data.target(i, self.target) - intercept);
        let mut residual = memory::collect(sample.indices().zip(&self.roots).map(centered))?;
        for &j in &support {
            self.columns.add_to(j, -weights[j], &mut residual);
        }

        let mut by_row: Vec<f64> = memory::zeros(data.x.n_rows())?;
        for ((i, root), value) in sample.indices().zip(&self.roots).zip(&residual) {
            by_row[i] = root * value;
        }
        let multipliers = |rows: &RowSelection, out: &mut [f64]| {
            out.iter_mut().zip(rows.iter()).for_each(|(out, i)| *out = by_row[i]);
        };
        let mut correlations =
            data.design().transpose_matvec(&sample.selection(), 1, None, &multipliers, ctx)?;
        correlations.truncate(weights.len());
        let errors = self.centering.errors(weights)?;
        Ok(Residual { correlations, errors, squared_norm: dot_product(&residual, &residual) })
    }

    fn gram(&mut self, rows: &[usize], columns: &[usize], ctx: Context) -> Result<Matrix<f64>> {
        self.load(columns)?;
        let mut gram = tabulate(rows.len(), columns.len(), |_, _| 0.0)?;
        if rows.is_empty() {
            return Ok(gram);
        }
        let work = rows.len() * self.sweep_cost(columns).unwrap_or(0);
        let tasks = rows.chunks(COLUMNS_PER_TASK).zip(gram.chunks_mut(COLUMNS_PER_TASK));
        ctx.for_work(work).for_each(tasks, |(rows, out)| {
            if let Columns::Dense(all) = &self.columns {
                vectorized!(simd => dense_products(simd, all, rows, columns, out));
            } else {
                let mut scattered = memory::zeros(self.roots.len())?;
                for (&i, out) in rows.iter().zip(out.chunks_mut(columns.len())) {
                    self.columns.add_to(i, 1.0, &mut scattered);
                    for (out, &j) in out.iter_mut().zip(columns) {
                        *out = self.columns.dot(j, &scattered);
                    }
                    self.columns.add_to(i, -1.0, &mut scattered);
                }
            }
            for (&i, out) in rows.iter().zip(out.chunks_mut(columns.len())) {
                for (out, &j) in out.iter_mut().zip(columns) {
                    *out = self.centering.centered_product(i, j, *out);
                }
            }
            Ok(())
        })?;
        Ok(gram)
    }

    fn sweep_cost(&self, features: &[usize]) -> Option<usize> {
        Some(match &self.columns {
            Columns::Dense(_) => features.len() * self.roots.len(),
            Columns::Sparse(csr) => features.iter().map(|&j| csr.view().row(j).0.len()).sum(),
        })
    }

    fn columns<'s>(&'s mut self, features: &'s [usize]) -> Result<Option<impl CoordinateHessian>> {
        self.load(features)?;
        Ok(Some(CenteredHessian {
            columns: &self.columns,
            centering: &self.centering,
            features,
            scores: memory::zeros(self.roots.len())?,
            mean_score: 0.0,
        }))
    }
}

/// Writes the product of each of the columns `left` with each of the columns `right`.
#[inline(always)]
fn dense_products<S: Simd>(
    simd: S,
    columns: &[Vec<f64>],
    left: &[usize],
    right: &[usize],
    out: &mut [f64],
) {
    for (b, &j) in right.iter().enumerate() {
        for (index, group) in left.chunks(GROUP).enumerate() {
            let mut operands = [columns[group[0]].as_slice(); GROUP];
            for (operand, &i) in operands.iter_mut().zip(group) {
                *operand = &columns[i];
            }
            let products = dense_dots(simd, operands, None, &columns[j]);
            for (a, &product) in products[..group.len()].iter().enumerate() {
                out[(index * GROUP + a) * right.len() + b] = product;
            }
        }
    }
}

/// The Gram matrix of some centred columns. Their means are kept apart, so sparse ones stay sparse.
struct CenteredHessian<'a> {
    columns: &'a Columns,
    centering: &'a Centering,
    features: &'a [usize],
    /// X δ, before centring.
    scores: Vec<f64>,
    mean_score: f64,
}

impl CoordinateHessian for CenteredHessian<'_> {
    fn diagonal(&self, j: usize) -> f64 {
        self.centering.curvatures[self.features[j]]
    }

    fn product(&self, j: usize) -> f64 {
        let feature = self.features[j];
        let column_sum = self.centering.total_weight * self.centering.means[feature];
        self.columns.dot(feature, &self.scores) - column_sum * self.mean_score
    }

    fn update(&mut self, j: usize, change: f64) {
        let feature = self.features[j];
        self.columns.add_to(feature, change, &mut self.scores);
        self.mean_score += change * self.centering.means[feature];
    }
}
