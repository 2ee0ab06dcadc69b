//! The forms in which coordinate descent reads a Hessian H.
//!
//! | form                | a coordinate costs     | suits                           |
//! | ------------------- | ---------------------- | ------------------------------- |
//! | [`DenseHessian`]    | O(weights)             | few weights                     |
//! | [`FactoredHessian`] | O(weights)             | few weights, and outliers       |
//! | [`ColumnHessian`]   | its column's nonzeros  | many weights, as in sparse data |
//! | [`SparseHessian`]   | its row's nonzeros     | a working set of sparse columns |

use super::penalty::Penalty;
use super::sparse_gram::{GramCache, SparseGram};
use crate::linalg::design::MAX_HESSIAN_WIDTH;
use crate::linalg::givens::RFactor;
use crate::linalg::{Cholesky, UpdatableCholesky};
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, CsrView, Matrix, Result, memory};

/// Updating a factor costs more than a new one once more than one weight in this many has entered
/// or left. It is a heuristic: a factorisation has a sixth of the operations, and runs faster.
const MAX_CHANGED_ONE_IN: usize = 8;

/// Factorising a block of k weights costs about as much as k³ over this many steps of a sweep along
/// a column. It is a heuristic, from the operations of a factorisation and their greater speed.
const FACTORIZATION_DIVISOR: usize = 100;

/// The side of the largest sparse block. Its sums are a dense triangle, which takes 64 MiB.
const MAX_BLOCK_SIDE: usize = 4096;

/// How coordinate descent divides its work between sweeps and subspace steps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Schedule {
    /// Sweeps, for a form that cannot solve a system. They may end on a block of it.
    Sweeps,
    /// Sweeps until the signs settle, and then subspace steps.
    Mixed,
    /// Subspace steps above all, since H may be so ill-conditioned that no weight can move alone.
    IllConditioned,
}

/// H, together with its product with the step δ so far, which starts at zero.
pub(crate) trait CoordinateHessian {
    fn schedule(&self) -> Schedule {
        Schedule::Sweeps
    }

    /// H_jj.
    fn diagonal(&self, j: usize) -> f64;

    /// (H δ)_j.
    fn product(&self, j: usize) -> f64;

    /// Records that δ_j has grown by `change`.
    fn update(&mut self, j: usize, change: f64);

    /// Solves (H + l2) x = `b` in the rows and columns `free` alone, if this form is able to.
    fn solve_subspace(
        &mut self,
        _free: &[usize],
        _penalty: Penalty,
        _b: &[f64],
        _ctx: Context,
    ) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }

    /// The part of H in the rows and columns `indices`, with a δ of zero. It is `None` unless this
    /// form can make it for the cost of `max_sweeps` over those weights.
    fn block(
        &mut self,
        _indices: &[usize],
        _max_sweeps: usize,
        _ctx: Context,
    ) -> Result<Option<SparseHessian>> {
        Ok(None)
    }
}

/// H as a symmetric matrix, which may grow and change between solves.
#[derive(Default)]
pub(crate) struct DenseHessian {
    rows: Vec<Vec<f64>>,
    /// H δ.
    product: Vec<f64>,
    is_ill_conditioned: bool,
    /// The factor of H + l2 from the last subspace step, which the next one updates.
    factor: UpdatableCholesky,
    /// The weights that it covers, in its order.
    factored: Vec<usize>,
    factored_l2: f64,
}

impl DenseHessian {
    /// From the upper triangle of H.
    pub fn new(upper: &Matrix<f64>, is_ill_conditioned: bool) -> Result<Self> {
        let side = upper.n_rows();
        let row = |i: usize| memory::collect((0..side).map(|j| upper.row(i.min(j))[i.max(j)]));
        let rows = memory::try_collect((0..side).map(row))?;
        Ok(Self { is_ill_conditioned, ..Self::from_rows(rows)? })
    }

    fn from_rows(rows: Vec<Vec<f64>>) -> Result<Self> {
        Ok(Self { product: memory::zeros(rows.len())?, rows, ..Self::default() })
    }

    /// Sets δ back to zero, and replaces the rows and columns at `indices` with the rows of
    /// `values`. H grows to the width of those.
    pub fn restart(&mut self, indices: &[usize], values: &Matrix<f64>) -> Result<()> {
        let side = values.n_cols();
        self.product = memory::zeros(side)?;
        self.retain_factored(|j| !indices.contains(&j));
        memory::resize(&mut self.rows, side, Vec::new())?;
        for (i, row) in self.rows.iter_mut().enumerate() {
            memory::resize(row, side, 0.0)?;
            for (position, &j) in indices.iter().enumerate() {
                row[j] = values.row(position)[i];
            }
        }
        for (position, &j) in indices.iter().enumerate() {
            self.rows[j].copy_from_slice(values.row(position));
        }
        Ok(())
    }

    fn retain_factored(&mut self, keep: impl Fn(usize) -> bool) {
        for position in (0..self.factored.len()).rev() {
            if !keep(self.factored[position]) {
                self.factored.remove(position);
                self.factor.remove(position);
            }
        }
    }

    /// Inflating the diagonal by a little more than its rounding makes collinear columns solvable.
    /// The step along them is long, and ends where a weight reaches zero.
    fn inflated_diagonal(&self, j: usize, penalty: Penalty) -> f64 {
        let inflation = if self.is_ill_conditioned { 1e-14 } else { 1e-12 };
        self.rows[j][j] * (1.0 + inflation) + penalty.l2_at(j)
    }

    /// Brings the factor to the `free` weights by updates, unless that is dear or fails.
    fn update_factor(&mut self, free: &[usize], penalty: Penalty) -> Result<bool> {
        let mut is_free = memory::filled(false, self.rows.len())?;
        free.iter().for_each(|&j| is_free[j] = true);
        let n_kept = self.factored.iter().filter(|&&j| is_free[j]).count();
        let n_changes = self.factored.len() + free.len() - 2 * n_kept;
        let is_dear = n_changes * MAX_CHANGED_ONE_IN > free.len();
        if is_dear || self.is_ill_conditioned || self.factored_l2 != penalty.l2 {
            return Ok(false);
        }

        self.retain_factored(|j| is_free[j]);
        let mut is_missing = is_free;
        self.factored.iter().for_each(|&j| is_missing[j] = false);
        for &j in free.iter().filter(|&&j| is_missing[j]) {
            let column = memory::collect(self.factored.iter().map(|&i| self.rows[j][i]))?;
            if !self.factor.push(column, self.inflated_diagonal(j, penalty))? {
                return Ok(false);
            }
            memory::push(&mut self.factored, j)?;
        }
        Ok(true)
    }

    /// Factorises afresh. Returns false if the system is not positive definite.
    fn factorize(&mut self, free: &[usize], penalty: Penalty, ctx: Context) -> Result<bool> {
        let mut system = Matrix::zeros(free.len(), free.len(), "A Hessian", "Use fewer features.")?;
        for (position, (out, &j)) in system.chunks_mut(1).zip(free).enumerate() {
            let row = &self.rows[j];
            out[position..].iter_mut().zip(&free[position..]).for_each(|(out, &i)| *out = row[i]);
            out[position] = self.inflated_diagonal(j, penalty);
        }
        let Some(factor) = Cholesky::new(system, ctx)? else { return Ok(false) };
        self.factor = UpdatableCholesky::new(&factor)?;
        self.factored = memory::copy(free)?;
        self.factored_l2 = penalty.l2;
        Ok(true)
    }
}

impl CoordinateHessian for DenseHessian {
    fn schedule(&self) -> Schedule {
        if self.is_ill_conditioned { Schedule::IllConditioned } else { Schedule::Mixed }
    }

    fn diagonal(&self, j: usize) -> f64 {
        self.rows[j][j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn update(&mut self, j: usize, change: f64) {
        add_scaled(&mut self.product, change, &self.rows[j]);
    }

    fn solve_subspace(
        &mut self,
        free: &[usize],
        penalty: Penalty,
        b: &[f64],
        ctx: Context,
    ) -> Result<Option<Vec<f64>>> {
        if !self.update_factor(free, penalty)? && !self.factorize(free, penalty, ctx)? {
            return Ok(None);
        }
        // The factor has the weights in another order than `free`.
        let mut by_index: Vec<f64> = memory::zeros(self.rows.len())?;
        free.iter().zip(b).for_each(|(&j, &value)| by_index[j] = value);
        let mut x = memory::collect(self.factored.iter().map(|&j| by_index[j]))?;
        self.factor.solve(&mut x);
        self.factored.iter().zip(x).for_each(|(&j, value)| by_index[j] = value);
        memory::collect(free.iter().map(|&j| by_index[j])).map(Some)
    }
}

/// H as Rᵀ R. The factor keeps the digits that an outlier takes from H itself.
pub(crate) struct FactoredHessian {
    /// The columns of R, one to a row.
    columns: Matrix<f64>,
    /// R δ.
    factor_product: Vec<f64>,
}

impl FactoredHessian {
    pub fn new(factor: &RFactor, ctx: Context) -> Result<Self> {
        let columns = factor.view().par_transposed(ctx)?;
        Ok(Self { factor_product: vec![0.0; columns.n_cols()], columns })
    }
}

impl CoordinateHessian for FactoredHessian {
    fn schedule(&self) -> Schedule {
        Schedule::IllConditioned
    }

    fn diagonal(&self, j: usize) -> f64 {
        dot_product(self.columns.row(j), self.columns.row(j))
    }

    fn product(&self, j: usize) -> f64 {
        dot_product(self.columns.row(j), &self.factor_product)
    }

    fn update(&mut self, j: usize, change: f64) {
        add_scaled(&mut self.factor_product, change, self.columns.row(j));
    }

    fn solve_subspace(
        &mut self,
        free: &[usize],
        penalty: Penalty,
        b: &[f64],
        ctx: Context,
    ) -> Result<Option<Vec<f64>>> {
        let mut factor = RFactor::new(free.len())?;
        for (position, &j) in free.iter().enumerate() {
            factor.add_to_diagonal(position, penalty.l2_at(j));
        }
        for i in 0..self.factor_product.len() {
            ctx.check_interrupt()?;
            let mut row: Vec<f64> = free.iter().map(|&j| self.columns.row(j)[i]).collect();
            factor.add_row(&mut row);
        }

        let mut x = b.to_vec();
        factor.solve(&mut x);
        Ok(Some(x))
    }
}

/// H as a sparse symmetric matrix.
pub(crate) struct SparseHessian {
    pub(super) matrix: SparseGram,
    /// H δ.
    pub(super) product: Vec<f64>,
    /// The cost of the sweeps on columns that it replaces, in nonzeros.
    budget: usize,
}

impl SparseHessian {
    fn factorization_cost(&self) -> usize {
        self.product.len().pow(3) / FACTORIZATION_DIVISOR
    }

    /// The most that sweeps should cost, in nonzeros.
    pub(super) fn max_sweep_work(&self) -> usize {
        self.factorization_cost().min(self.budget)
    }

    /// Whether a factorisation should finish what sweeps could not.
    pub(super) fn can_factorize(&self) -> bool {
        self.product.len() <= MAX_HESSIAN_WIDTH && self.factorization_cost() <= self.budget
    }

    /// The same H, with a δ of zero.
    pub fn to_dense(&self) -> Result<DenseHessian> {
        let side = self.product.len();
        let dense_row = |j: usize| {
            let mut row = memory::zeros(side)?;
            self.matrix.add_row(j, 1.0, &mut row);
            Ok(row)
        };
        DenseHessian::from_rows(memory::try_collect((0..side).map(dense_row))?)
    }
}

impl CoordinateHessian for SparseHessian {
    fn diagonal(&self, j: usize) -> f64 {
        self.matrix.diagonal()[j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn update(&mut self, j: usize, change: f64) {
        self.matrix.add_row(j, change, &mut self.product);
    }
}

/// H as Aᵀ D A, from the columns of the design A and a diagonal D.
pub(crate) struct ColumnHessian<'a> {
    columns: CsrView<'a, f64>,
    rows: Vec<RowState>,
    cache: Option<&'a mut GramCache>,
}

/// The two values of a row are read together, so they lie together.
#[derive(Clone, Copy, Default)]
struct RowState {
    /// The row's element of D.
    curvature: f64,
    /// Its element of D A δ.
    product: f64,
}

impl<'a> ColumnHessian<'a> {
    /// D holds the `curvatures` of the `active` rows, and zero for the others.
    pub fn new(columns: CsrView<'a, f64>, active: &[u32], curvatures: &[f64]) -> Result<Self> {
        let mut rows = memory::filled(RowState::default(), curvatures.len())?;
        for &i in active {
            rows[i as usize].curvature = curvatures[i as usize];
        }
        Ok(Self { columns, rows, cache: None })
    }

    /// D holds the `curvature` of every row.
    pub fn from_fn(columns: CsrView<'a, f64>, curvature: impl Fn(usize) -> f64) -> Result<Self> {
        let state = |i: usize| RowState { curvature: curvature(i), product: 0.0 };
        let rows = memory::collect((0..columns.n_cols()).map(state))?;
        Ok(Self { columns, rows, cache: None })
    }

    /// Makes its blocks by updating a `cache`, which must have seen no other columns.
    pub fn with_cache(self, cache: &'a mut GramCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Sums a `term` of each nonzero in column `j` and its row.
    #[inline(always)]
    fn sum_over_column(&self, j: usize, term: impl Fn(RowState, f64) -> f64) -> f64 {
        // With one sum, each addition would wait for the last.
        let (rows, values) = self.columns.row(j);
        let term = |(&i, &x): (&u32, &f64)| term(self.rows[i as usize], x);
        let (row_groups, last_rows) = rows.as_chunks::<4>();
        let (value_groups, last_values) = values.as_chunks::<4>();
        let mut sums = [0.0; 4];
        for (rows, values) in row_groups.iter().zip(value_groups) {
            for (sum, entry) in sums.iter_mut().zip(rows.iter().zip(values)) {
                *sum += term(entry);
            }
        }
        sums.into_iter().chain(last_rows.iter().zip(last_values).map(term)).sum()
    }
}

/// The row and the value of each nonzero in column `j`.
#[inline]
pub(crate) fn column_entries<'a>(
    columns: CsrView<'a, f64>,
    j: usize,
) -> impl Iterator<Item = (usize, f64)> + use<'a> {
    let (rows, values) = columns.row(j);
    rows.iter().map(|&i| i as usize).zip(values.iter().copied())
}

impl CoordinateHessian for ColumnHessian<'_> {
    fn diagonal(&self, j: usize) -> f64 {
        self.sum_over_column(j, |row, x| row.curvature * x * x)
    }

    fn product(&self, j: usize) -> f64 {
        self.sum_over_column(j, |row, x| row.product * x)
    }

    fn update(&mut self, j: usize, change: f64) {
        let rows = self.rows.as_mut_slice();
        for (i, x) in column_entries(self.columns, j) {
            let row = &mut rows[i];
            row.product += row.curvature * x * change;
        }
    }

    fn block(
        &mut self,
        indices: &[usize],
        max_sweeps: usize,
        ctx: Context,
    ) -> Result<Option<SparseHessian>> {
        let side = indices.len();
        let n_entries: usize = indices.iter().map(|&j| self.columns.row(j).0.len()).sum();
        let n_pairs = n_entries.saturating_pow(2) / self.rows.len();
        let budget = 2 * n_entries * max_sweeps;
        if side > MAX_BLOCK_SIDE || n_pairs.saturating_add(side * side) > budget {
            return Ok(None);
        }

        let mut empty = GramCache::default();
        let cache = self.cache.as_deref_mut().unwrap_or(&mut empty);
        let matrix = cache.gram_matrix(self.columns, indices, |i| self.rows[i].curvature, ctx)?;
        Ok(Some(SparseHessian { matrix, product: memory::zeros(side)?, budget }))
    }
}
