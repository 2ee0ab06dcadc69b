//! The kernel matrix, computed a strip at a time. Only a [small one](super::kernel_table) is stored.
//!
//! A few hundred rows are packed to serve as the columns of the matrix ([`PackedColumns`]). The
//! data is then streamed past them through the tiled matrix product, a *strip* of rows at a time,
//! so it need not be copied whole. A value costs O(d). Where most of the data is zero, the zeros are
//! skipped, in dense one-hot data as well as in sparse data.
//!
//! # Accuracy of the Gaussian kernel
//!
//! γ |a - b|² is computed from dot products about an origin inside the data. For a column b, this
//! leaves an error in K of about ε (1 + γ |b|²), where ε is the machine epsilon. The error does not
//! depend on a, because K vanishes as a moves away from b. A column for which it is too large is an
//! *outlier*, and is computed from the differences a - b instead.

use std::f64::consts::LOG2_E;

use super::kernel::{Kernel, gaussian_from_dots, polynomial_from_dots};
use super::strips::{LoadedRows, STRIP_HEIGHT, Strips};
use crate::data::block::{Block, LoadMode, PackedRows};
use crate::data::tile::panel_width;
use crate::data::{RowSelection, Weights, origin, typed};
use crate::parallel::chunks;
use crate::simd::math::exp2_in_place;
use crate::simd::vector::dot_product;
use crate::simd::{Aligned, vectorized};
use crate::spatial::pairwise::{self, ReferenceSet};
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, Rows};

/// Zeros are skipped if the fraction of nonzeros is below this. A tile that skips them loads an
/// operand for every multiply-add, and so runs at under half the speed of a dense tile.
const MAX_SPARSE_DENSITY: f64 = 0.3;

/// The largest error allowed in a Gaussian kernel value that is computed in `f32`: about a hundred
/// times the machine epsilon. A tighter bound sends more data to `f64`.
const MAX_ERROR_F32: f64 = 1e-5;

/// The same for `f64`. A tighter bound makes more columns outliers.
const MAX_ERROR_F64: f64 = 1e-11;

/// The fraction of a result's tolerance that the error in one kernel value may use up.
const ERROR_BUDGET: f64 = 0.1;

/// The number of rows that are sampled to estimate the radius of the data.
const RADIUS_SAMPLE_SIZE: usize = 64;

/// The radius leaves out one row in this many, since so few outliers cost little.
const ROWS_PER_OUTLIER: usize = 32;

/// The most columns that are packed at once, so that they and a strip stay in the L2 cache.
pub(super) const MAX_COLUMNS: usize = 256;

/// The values in a block of rows that is to stay in the L1 or L2 cache.
const BLOCK_VALUES: usize = 4096;

/// The kernel between the rows of `x` and any others.
pub(super) struct KernelMatrix<'a> {
    kernel: Kernel,
    x: Data<'a>,
    /// The point that rows are centred on as they are read. It is empty if they are not centred.
    origin: Vec<f64>,
    /// If zeros are skipped, the fraction of values that are not zero.
    density: Option<f64>,
    is_f32: bool,
    /// A column whose squared norm exceeds this, after centring and scaling, is an outlier.
    max_squared_norm: f64,
    /// Every value, if they are stored.
    table: Option<Matrix<f64>>,
}

/// Rows that have been prepared to serve as columns of the kernel matrix.
pub(super) struct PackedColumns<'a> {
    len: usize,
    values: ColumnValues<'a>,
    outliers: Option<Outliers>,
}

impl<'a> PackedColumns<'a> {
    fn precomputed(table: Data<'a>, rows: RowSelection<'a>) -> Self {
        Self { len: rows.len(), values: ColumnValues::Precomputed(table, rows), outliers: None }
    }
}

enum ColumnValues<'a> {
    F32(Panels<f32>),
    F64(Panels<f64>),
    /// Rows of a precomputed or stored kernel, which need no packing.
    Precomputed(Data<'a>, RowSelection<'a>),
}

/// Columns in the layout of the tiled product.
struct Panels<C> {
    packed: PackedRows<C>,
    /// |b|²/2 for each column, for the Gaussian kernel only.
    half_squared_norms: Vec<C>,
}

/// The columns whose Gaussian kernel values are computed from differences.
struct Outliers {
    /// Their indices among the columns.
    indices: Vec<usize>,
    rows: ReferenceSet<'static>,
}

/// One thread's buffers for [`KernelMatrix::for_each_strip`].
#[derive(Default)]
pub(super) struct StripScratch {
    rows: LoadedRows,
    strip_f32: Aligned<f32>,
    strip: Aligned<f64>,
    distances: pairwise::PairwiseScratch,
}

impl<'a> KernelMatrix<'a> {
    /// The kernel matrix of dense rows in `f64`, about an `origin` that may be empty.
    pub fn about(origin: Vec<f64>, kernel: Kernel, x: Data<'a>) -> Self {
        let max_squared_norm = f64::INFINITY;
        Self { kernel, x, origin, density: None, is_f32: false, max_squared_norm, table: None }
    }

    /// The same matrix, whose values are from now on read from a `table`.
    pub fn with_table(self, table: Matrix<f64>) -> Self {
        Self { table: Some(table), is_f32: false, ..self }
    }

    /// Chooses whether to skip zeros, whether to centre the rows, and the precision.
    ///
    /// `sensitivity` is the largest coefficient that will multiply a kernel value, divided by the
    /// tolerance for the result. `f32` is used only if `allow_f32`, and it is accurate enough.
    pub fn new(
        kernel: Kernel,
        x: Data<'a>,
        weights: Weights,
        sensitivity: f64,
        allow_f32: bool,
    ) -> Self {
        // This solves ε (1 + γ |b|²) = error for the squared norm of b as `read` scales it.
        let max_squared_norm = |max_error: f64, epsilon: f64| {
            2.0 * LOG2_E * (max_error.min(ERROR_BUDGET / sensitivity) / epsilon - 1.0)
        };
        let limit_f32 = max_squared_norm(MAX_ERROR_F32, f32::EPSILON.into());
        let limit_f64 = max_squared_norm(MAX_ERROR_F64, f64::EPSILON);
        let sample = weights.representative_rows(x.n_rows(), RADIUS_SAMPLE_SIZE);

        let mut matrix = Self { max_squared_norm: limit_f64, ..Self::about(Vec::new(), kernel, x) };
        if kernel == Kernel::Precomputed || x.n_rows() == 0 {
            return matrix;
        }
        matrix.density = Some(x.density()).filter(|&density| density < MAX_SPARSE_DENSITY);

        // Centring fills in the zeros, so dense data skips them only if it needs no centring.
        let needs_centring = match kernel {
            Kernel::Linear => true,
            Kernel::Gaussian { .. } => {
                matrix.density.is_none() || matrix.squared_radius(&sample) > limit_f64
            }
            _ => false,
        };
        let stays_sparse = x.is_sparse() && matrix.density.is_some();
        if needs_centring && !stays_sparse {
            matrix.origin = origin::for_dense_rows(x, weights);
            matrix.density = None;
        }

        if kernel.is_gaussian() && allow_f32 && matrix.squared_radius(&sample) <= limit_f32 {
            matrix.is_f32 = true;
            matrix.max_squared_norm = limit_f32;
        }
        matrix
    }

    /// The largest squared norm among `rows` as they are read, apart from a few outliers.
    fn squared_radius(&self, rows: &[u32]) -> f64 {
        let mut block = Block::<f64>::default();
        let mut squared_norms = Vec::new();
        for rows in rows.chunks(self.block_height()) {
            self.read(self.x, &RowSelection::List(rows), &mut block);
            squared_norms.extend_from_slice(block.squared_norms());
        }
        squared_norms.sort_unstable_by(|a, b| b.total_cmp(a));
        squared_norms.get(rows.len() / ROWS_PER_OUTLIER).copied().unwrap_or(0.0)
    }

    pub fn data(&self) -> Data<'a> {
        self.x
    }

    /// The number of rows to read at once, where each is used just once.
    pub fn block_height(&self) -> usize {
        (BLOCK_VALUES / self.x.row_cost()).max(1)
    }

    /// The values among the matrix's own rows, if they are precomputed or stored.
    pub fn table(&self) -> Option<Data<'_>> {
        let stored = self.table.as_ref().map(|table| table.view().into());
        if self.kernel == Kernel::Precomputed { Some(self.x) } else { stored }
    }

    /// The data, if the kernel is linear.
    pub fn linear_data(&self) -> Option<Data<'a>> {
        (self.kernel == Kernel::Linear).then_some(self.x)
    }

    /// Whether an `f32` holds every value exactly.
    pub fn is_f32(&self) -> bool {
        self.is_f32
    }

    /// Columns are computed in groups of this many, and a partial group costs as much as a full
    /// one.
    pub fn panel_width(&self) -> usize {
        if self.is_f32 { panel_width::<f32>() } else { panel_width::<f64>() }
    }

    /// A rough count of the multiply-adds in one kernel value, for choosing a strategy.
    pub fn cost(&self) -> usize {
        const LOOKUP_COST: usize = 8;
        const FUNCTION_COST: usize = 20;
        if self.table().is_some() {
            return LOOKUP_COST;
        }
        let n_features = self.x.n_cols() as f64;
        let dot_cost = self.density.map_or(n_features, |density| 2.0 * density * n_features);
        FUNCTION_COST + dot_cost as usize
    }

    /// The work in `n_values` kernel values, for choosing a number of threads. A multiply-add in a
    /// tile counts as a quarter of an ordinary one.
    pub fn work(&self, n_values: usize) -> usize {
        n_values.saturating_mul(self.cost()) / 4
    }

    /// Whether a [product](super::kernel_product) is faster than summing rows from a cache would be.
    pub fn has_fast_product(&self) -> bool {
        self.kernel == Kernel::Linear || self.table().is_some()
    }

    /// Loads `rows` of `x` into `block`, centred. For the Gaussian kernel they are also scaled, so
    /// that K = 2^(-|a - b|²/2), and their squared norms are computed.
    pub fn read<C: Float>(&self, x: Data, rows: &RowSelection, block: &mut Block<C>) {
        let scale = match self.kernel {
            Kernel::Gaussian { gamma } => (2.0 * LOG2_E * gamma).sqrt(),
            _ => 1.0,
        };
        let origin = &self.origin;
        let reading = match self.density {
            Some(_) => LoadMode::Nonzeros { scale },
            None => LoadMode::Dense { origin: (!origin.is_empty()).then_some(origin), scale },
        };
        block.load(x, rows, reading);
        if self.kernel.is_gaussian() {
            block.compute_squared_norms();
        }
    }

    /// Loads some of the matrix's own `rows` in its precision.
    fn load(&self, rows: &RowSelection, out: &mut LoadedRows) {
        if self.is_f32 {
            self.read(self.x, rows, &mut out.in_f32);
        } else {
            self.read(self.x, rows, &mut out.in_f64);
        }
    }

    /// About the memory that [`Self::load_strips`] takes for each row.
    pub fn loaded_row_bytes(&self) -> usize {
        let value_bytes = if self.is_f32 { size_of::<f32>() } else { size_of::<f64>() };
        let n_features = self.x.n_cols();
        let overhead = size_of::<LoadedRows>() / STRIP_HEIGHT + 2 * size_of::<f64>();
        // A sparse block grows as it is filled, and may end with twice the room that it needs.
        let n_entries = |density: f64| (2.0 * density * n_features as f64) as usize;
        let sparse_bytes = |density| n_entries(density) * (value_bytes + size_of::<u32>());
        overhead + self.density.map_or(n_features * value_bytes, sparse_bytes)
    }

    /// Loads every strip of some of the matrix's own `rows`.
    pub fn load_strips(&self, rows: &[u32], ctx: Context) -> Result<Vec<LoadedRows>> {
        // A value that is gathered from memory counts as many multiply-adds.
        const WORK_PER_VALUE: usize = 32;

        let ctx = ctx.for_work(WORK_PER_VALUE * rows.len() * self.x.row_cost());
        ctx.map(rows.chunks(STRIP_HEIGHT), |rows| {
            let mut strip = LoadedRows::default();
            self.load(&RowSelection::List(rows), &mut strip);
            Ok(strip)
        })
    }

    /// Packs some of the matrix's own `rows` as columns.
    pub fn pack_own_columns<'c>(
        &'c self,
        rows: &'c [u32],
        scratch: &mut StripScratch,
    ) -> PackedColumns<'c> {
        match self.table() {
            Some(table) => PackedColumns::precomputed(table, RowSelection::List(rows)),
            None => self.pack_columns(self.x, RowSelection::List(rows), scratch),
        }
    }

    /// Packs `rows` of `x` as columns.
    pub fn pack_columns<'c>(
        &self,
        x: Data<'c>,
        rows: RowSelection<'c>,
        scratch: &mut StripScratch,
    ) -> PackedColumns<'c> {
        let len = rows.len();
        if self.kernel == Kernel::Precomputed {
            return PackedColumns::precomputed(x, rows);
        }

        let mut indices = Vec::new();
        let values = if self.is_f32 {
            ColumnValues::F32(self.pack_panels(x, &rows, &mut scratch.rows.in_f32, &mut indices))
        } else {
            ColumnValues::F64(self.pack_panels(x, &rows, &mut scratch.rows.in_f64, &mut indices))
        };

        let outliers = (!indices.is_empty()).then(|| {
            let list: Vec<u32> = indices.iter().map(|&index| rows.get(index) as u32).collect();
            let rows = ReferenceSet::new(Metric::Euclidean, x, &RowSelection::List(&list), self.x);
            Outliers { indices, rows }
        });
        PackedColumns { len, values, outliers }
    }

    /// Packs `rows` of `x`, and appends the indices of the outliers among them to `outliers`.
    fn pack_panels<C: Float>(
        &self,
        x: Data,
        rows: &RowSelection,
        block: &mut Block<C>,
        outliers: &mut Vec<usize>,
    ) -> Panels<C> {
        self.read(x, rows, block);
        let is_very_sparse =
            self.density.is_some_and(|d| d < PackedRows::<C>::MAX_INVERTED_DENSITY);
        let packed = PackedRows::new(block, is_very_sparse);

        let mut half_squared_norms = Vec::new();
        if self.kernel.is_gaussian() {
            let norms = block.squared_norms();
            outliers.extend((0..rows.len()).filter(|&j| norms[j].f64() > self.max_squared_norm));
            half_squared_norms.extend(norms.iter().map(|&norm| norm * C::of(0.5)));
            half_squared_norms.resize(packed.stride(), C::zero());
        }
        Panels { packed, half_squared_norms }
    }

    /// Calls `visit` with consecutive strips of the kernel between some rows and `columns`, each
    /// with the position of its first row. The rows of a strip end in meaningless padding.
    pub fn for_each_strip(
        &self,
        strips: &Strips,
        columns: &PackedColumns,
        scratch: &mut StripScratch,
        visit: &mut dyn FnMut(usize, MatrixView<f64>),
    ) {
        let stride = match &columns.values {
            ColumnValues::F32(panels) => panels.packed.stride(),
            _ => columns.len.next_multiple_of(panel_width::<f64>()),
        };
        let outliers = columns.outliers.as_ref();
        let all_outliers = outliers.is_some_and(|outliers| outliers.indices.len() == columns.len);
        let is_multiplied = self.table().is_none() && !all_outliers;

        for (index, range) in chunks(strips.selection.len(), STRIP_HEIGHT).enumerate() {
            let rows = strips.selection.slice(range.clone());
            if is_multiplied && strips.loaded.is_empty() {
                self.load(&rows, &mut scratch.rows);
            }
            let loaded = strips.loaded.get(index).unwrap_or(&scratch.rows);
            let strip = scratch.strip.prefix_mut(rows.len() * stride);
            match &columns.values {
                _ if all_outliers => {}
                ColumnValues::F32(panels) => {
                    let strip_f32 = scratch.strip_f32.prefix_mut(strip.len());
                    self.compute_from_dots(&loaded.in_f32, panels, strip_f32);
                    vectorized!(_simd => widen(strip_f32, strip));
                }
                ColumnValues::F64(panels) => {
                    self.compute_from_dots(&loaded.in_f64, panels, strip);
                }
                ColumnValues::Precomputed(table, columns) => {
                    typed!(table, table => copy_transposed(table, columns, &rows, strip, stride));
                }
            }
            if let Some(outliers) = outliers {
                self.compute_outliers(&rows, outliers, &mut scratch.distances, strip, stride);
            }
            visit(range.start, MatrixView::from_prefix(strip, rows.len(), stride));
        }
    }

    /// Fills `strip` with the kernel between the rows of a `block` and `columns`.
    fn compute_from_dots<C: Float>(&self, block: &Block<C>, columns: &Panels<C>, strip: &mut [C]) {
        columns.packed.dot_products(block, strip);
        match self.kernel {
            Kernel::Linear | Kernel::Precomputed => {}
            Kernel::Gaussian { .. } => {
                let column_terms = &columns.half_squared_norms;
                vectorized!(simd => gaussian_from_dots(simd, strip, block.squared_norms(), column_terms));
            }
            Kernel::Polynomial { gamma, coef0, degree } => {
                let gamma = C::of(gamma);
                let coef0 = C::of(coef0);
                vectorized!(simd => polynomial_from_dots(simd, strip, gamma, coef0, degree));
            }
            Kernel::Sigmoid { gamma, coef0 } => {
                for dot in strip {
                    *dot = (C::of(gamma) * *dot + C::of(coef0)).tanh();
                }
            }
        }
    }

    /// Overwrites the outliers' columns of `strip` with values from exact squared distances.
    fn compute_outliers(
        &self,
        rows: &RowSelection,
        outliers: &Outliers,
        scratch: &mut pairwise::PairwiseScratch,
        strip: &mut [f64],
        stride: usize,
    ) {
        let Kernel::Gaussian { gamma } = self.kernel else { return };
        let mut values = vec![0.0; outliers.indices.len().next_multiple_of(panel_width::<f64>())];
        outliers.rows.for_each_query(self.x, rows, scratch, |i, squared_distances| {
            for (exponent, squared_distance) in values.iter_mut().zip(&*squared_distances) {
                *exponent = -gamma * LOG2_E * squared_distance;
            }
            values[squared_distances.len()..].fill(0.0);
            vectorized!(simd => exp2_in_place(simd, &mut values));

            for (&j, &value) in outliers.indices.iter().zip(&values) {
                // Rounding gives the value the same bits here as in an `f32` cache.
                strip[i * stride + j] = if self.is_f32 { f32::of(value).f64() } else { value };
            }
        });
    }

    /// The point that rows are centred on. It is empty if they are not centred.
    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    /// `origin · weights`: the amount by which centring shifts the intercept of a linear machine.
    pub fn dot_with_origin(&self, weights: &[f64]) -> f64 {
        dot_product(&self.origin, weights)
    }
}

#[inline(always)]
fn widen(values: &[f32], out: &mut [f64]) {
    for (out, &value) in out.iter_mut().zip(values) {
        *out = f64::from(value);
    }
}

/// `strip[i, j] = table[columns[j], rows[i]]`.
#[inline(always)]
fn copy_transposed<T: Float>(
    table: &Rows<T>,
    columns: &RowSelection,
    rows: &RowSelection,
    strip: &mut [f64],
    stride: usize,
) {
    for j in 0..columns.len() {
        let values = table.row(columns.get(j)).values();
        for i in 0..rows.len() {
            strip[i * stride + j] = values[rows.get(i)].f64();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::testing::{self, Hazard};

    const N_ROWS: usize = 29;
    /// Row 14 is the outlier of [`Hazard::WildRow`].
    const COLUMNS: [u32; 5] = [3, 14, 0, 28, 9];
    const COEFFICIENTS: [f64; 5] = [1.0, -0.5, 0.25, -2.0, 1.25];

    /// A table for each hazard, and one that is mostly zeros.
    fn tables() -> Vec<Matrix<f64>> {
        let mut tables = Hazard::ALL.map(|hazard| testing::table(hazard, N_ROWS, 7, 1)).to_vec();
        let thinned = |i, j| if (i + j) % 5 == 0 { tables[0].row(i)[j] } else { 0.0 };
        tables.push(Matrix::from_fn(N_ROWS, 7, thinned));
        tables
    }

    fn product(matrix: &KernelMatrix) -> Vec<f64> {
        let rows: Vec<u32> = (0..N_ROWS as u32).collect();
        let mut negated = vec![0.0; N_ROWS];
        let ctx = Context::with_threads(1);
        matrix
            .subtract_product(&Strips::of(&rows), &COLUMNS, &COEFFICIENTS, &mut negated, ctx)
            .unwrap();
        negated.iter().map(|value| -value).collect()
    }

    fn naive_product(kernel: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let terms = COLUMNS.iter().zip(COEFFICIENTS);
        let sum = |i| terms.clone().map(|(&j, beta)| beta * kernel(i, j as usize)).sum();
        (0..N_ROWS).map(sum).collect()
    }

    #[test]
    fn products_match_the_formulas() {
        let kernels = [
            Kernel::Gaussian { gamma: 0.1 },
            Kernel::Polynomial { gamma: 0.1, coef0: 1.0, degree: 5 },
            Kernel::Sigmoid { gamma: 0.1, coef0: -0.5 },
        ];
        for table in tables() {
            for kernel in kernels {
                let expected = naive_product(|i, j| kernel.naive(table.row(i), table.row(j)));
                for x in testing::layouts(&table) {
                    let x = x.view();
                    let matrix = KernelMatrix::new(kernel, x, Weights::UNIT, 1.0, x.is_f32());
                    let max_error = if matrix.is_f32() { MAX_ERROR_F32 } else { MAX_ERROR_F64 };
                    testing::assert_close(&product(&matrix), &expected, 5.0 * max_error);
                }
            }
        }
    }

    #[test]
    fn centring_shifts_a_linear_product_by_a_constant() {
        for table in tables() {
            let expected = naive_product(|i, j| Kernel::Linear.naive(table.row(i), table.row(j)));
            for x in testing::layouts(&table) {
                let matrix = KernelMatrix::new(Kernel::Linear, x.view(), Weights::UNIT, 1.0, false);
                let shift = matrix.dot_with_origin(&matrix.primal_weights(&COLUMNS, &COEFFICIENTS));
                let found: Vec<f64> = product(&matrix).iter().map(|value| value + shift).collect();
                testing::assert_close(&found, &expected, 1e-11);
            }
        }
    }

    #[test]
    fn a_precomputed_column_is_a_row_of_the_data() {
        let table = testing::table(Hazard::None, N_ROWS, N_ROWS, 2);
        let x = table.view().into();
        let matrix = KernelMatrix::new(Kernel::Precomputed, x, Weights::UNIT, 1.0, false);
        testing::assert_close(&product(&matrix), &naive_product(|i, j| table.row(j)[i]), 1e-14);
    }
}
