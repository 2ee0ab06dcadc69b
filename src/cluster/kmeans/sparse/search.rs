//! Distances from sparse rows to the centres, as |x|² + |c|² - 2 x·c or as 1 - x·c / (|x| |c|).
//!
//! A row costs O(k) for each value that it stores, at most. Where the formula cancels, the distance
//! is computed again from differences. Each dot product adds its terms in column order, so its bits
//! do not depend on how the centres are stored, and so not on how many rows are searched together.

use std::ops::Range;

use super::columns::{BLOCK_CENTERS, Block, CenterColumns, Size};
use super::kernels::{Query, dense_size, top_two};
use super::layout::Layout;
use crate::cluster::kmeans::search::nearest::{Nearest, TopTwo};
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Simd, SimdBase, SimdMask, vectorized};
use crate::spatial::pairwise::ReferenceSet;
use crate::{Context, Data, Float, Metric, Result, Rows, memory};

/// A reduced distance below this fraction of the terms that were subtracted to get it has lost four
/// digits. [`ReferenceSet::relative_error`] allows for as much.
const CANCELLATION: f64 = 1e-4;

/// Storing the centres by column pays once the rows have this over k² values for each column. It
/// was fitted to the sizes at which both layouts were as fast on text, with 4 to 100 centres.
const VALUES_PER_COLUMN_TO_PACK: f64 = 400.0;

/// However many the centres, it takes at least this many. It is a heuristic.
const MIN_VALUES_PER_COLUMN_TO_PACK: f64 = 1.0 / 32.0;

/// The products of several rows, up to this many blocks, are computed before any is turned into
/// distances. That lets the long chains of dependent steps at the rows' ends overlap.
const BLOCKS_PER_BATCH: usize = 32;

/// A thread reads all the blocks first if there are at most this many for each value of its first
/// task. It is a heuristic: a thread has about as many tasks.
const WARMED_BLOCKS_PER_VALUE: usize = 8;

/// Centres, prepared to be measured against the rows of one sparse matrix.
pub(crate) struct SparseSearch<'a> {
    x: Data<'a>,
    metric: Metric,
    layout: Layout<'a>,
    sizes: Vec<Size>,
    /// What the metric multiplies each centre by: the inverse of its norm under the cosine, or 1.
    scales: Vec<f64>,
    /// A reduced distance is the row's term, plus the centre's, less the factor times x·c.
    center_terms: Vec<Block>,
    factors: Vec<Block>,
}

impl<'a> SparseSearch<'a> {
    /// Whether this method applies to the rows of `x` under `metric`.
    pub fn supports(x: Data, metric: Metric) -> bool {
        x.is_sparse() && matches!(metric, Metric::Euclidean | Metric::Cosine)
    }

    /// For measuring every row against all the dense `centers`. Fails unless those are finite.
    pub fn new(x: Data<'a>, centers: Data<'a>, metric: Metric, ctx: Context) -> Result<Self> {
        let values_per_column = (x.n_rows() * x.row_cost()) as f64 / x.n_cols() as f64;
        let break_even = VALUES_PER_COLUMN_TO_PACK / (centers.n_rows() as f64).powi(2);
        if values_per_column < break_even.max(MIN_VALUES_PER_COLUMN_TO_PACK) {
            return Self::unpacked(x, centers, metric, ctx);
        }
        let search = Self::of_columns(x, CenterColumns::new(centers, ctx)?, metric)?;
        search.checked(centers, ctx)
    }

    /// As [`Self::new`], for so few rows or centres that those are best left as they are.
    pub fn unpacked(x: Data<'a>, centers: Data<'a>, metric: Metric, ctx: Context) -> Result<Self> {
        let k = centers.n_rows();
        let sizes = ctx.for_work(k * centers.n_cols()).map(0..k, |j| {
            Ok(typed!(centers, rows => vectorized!(simd => dense_size(simd, rows.row(j).values()))))
        })?;
        Self::with_sizes(x, Layout::Rows(centers), sizes, metric)?.checked(centers, ctx)
    }

    pub fn of_columns(x: Data<'a>, centers: CenterColumns, metric: Metric) -> Result<Self> {
        let sizes = centers.sizes()?;
        Self::with_sizes(x, Layout::Columns(centers), sizes, metric)
    }

    fn with_sizes(
        x: Data<'a>,
        layout: Layout<'a>,
        sizes: Vec<Size>,
        metric: Metric,
    ) -> Result<Self> {
        // The padding of the last block is infinitely far from every row.
        let n_blocks = sizes.len().div_ceil(BLOCK_CENTERS);
        let mut center_terms = memory::filled(Block([f64::INFINITY; BLOCK_CENTERS]), n_blocks)?;
        let mut factors = memory::filled(Block::default(), n_blocks)?;
        let mut scales = memory::filled(1.0, sizes.len())?;
        for (j, size) in sizes.iter().enumerate() {
            // Under the cosine the norms are taken to be exactly 1, so that all rows with no
            // nonzero feature in common tie.
            let (term, factor) = match metric {
                Metric::Cosine => {
                    scales[j] = layout.inverse_norm(j, size.squared_norm, x.n_cols())?;
                    (0.5, scales[j])
                }
                _ => (size.squared_norm, 2.0),
            };
            center_terms[j / BLOCK_CENTERS].0[j % BLOCK_CENTERS] = term;
            factors[j / BLOCK_CENTERS].0[j % BLOCK_CENTERS] = factor;
        }
        Ok(Self { x, metric, layout, sizes, scales, center_terms, factors })
    }

    /// Finite norms prove that the `centers` are finite, which saves a pass.
    fn checked(self, centers: Data, ctx: Context) -> Result<Self> {
        if !self.sizes.iter().all(|size| size.squared_norm.is_finite()) {
            centers.check_finite("centers", ctx)?;
        }
        Ok(self)
    }

    /// The centres of a search that was made by [`Self::of_columns`].
    pub fn columns(&self) -> &CenterColumns {
        let Layout::Columns(columns) = &self.layout else { unreachable!("not stored by column") };
        columns
    }

    /// As [`Self::columns`], giving up the search.
    pub fn into_columns(self) -> CenterColumns {
        let Layout::Columns(columns) = self.layout else { unreachable!("not stored by column") };
        columns
    }

    pub fn n_centers(&self) -> usize {
        self.sizes.len()
    }

    /// The norm of a centre.
    pub fn norm(&self, center: usize) -> f64 {
        self.sizes[center].squared_norm.sqrt()
    }

    /// Brings the centres into this thread's cache, if a search of `n_rows` makes that worthwhile.
    pub fn warm_cache(&self, n_rows: usize) {
        if let Layout::Columns(centers) = &self.layout {
            centers.warm_cache(WARMED_BLOCKS_PER_VALUE * n_rows * self.x.row_cost());
        }
    }

    /// Writes the nearest centre of each of some `rows`, and the reduced distance to it, which is not
    /// finite unless the row is.
    pub fn measure(&self, rows: Range<usize>, labels: &mut [u32], distances: &mut [f64]) {
        self.for_each_row(&RowSelection::Range(rows), &mut |position, _, top| {
            labels[position] = top.label;
            distances[position] = top.best;
        });
    }

    /// Fills `out` with the nearest centre of each selected row.
    pub fn nearest(&self, selection: &RowSelection, out: &mut [Nearest]) {
        let relative_error = ReferenceSet::relative_error(self.x);
        self.for_each_row(selection, &mut |position, _, top| {
            out[position] = top.to_nearest(self.metric, relative_error);
        });
    }

    /// Calls `each`, for the selected rows in order, with the row's position in the selection and
    /// its reduced distances to all the centres.
    pub fn for_each_query(&self, selection: &RowSelection, mut each: impl FnMut(usize, &[f64])) {
        self.for_each_row(selection, &mut |position, blocks, _| {
            each(position, &bytemuck::cast_slice(blocks)[..self.sizes.len()]);
        });
    }

    fn for_each_row(
        &self,
        selection: &RowSelection,
        each: &mut dyn FnMut(usize, &[Block], TopTwo),
    ) {
        let n_blocks = self.factors.len();
        let batch_rows = (BLOCKS_PER_BATCH / n_blocks).min(selection.len()).max(1);
        let mut table = memory::or_unwind(memory::filled(Block::default(), batch_rows * n_blocks));
        typed!(self.x, x => vectorized!(simd => self.measure_rows(simd, x, selection, &mut table, each)));
    }

    #[inline(always)]
    fn measure_rows<S: Simd, T: Float>(
        &self,
        simd: S,
        x: Rows<T>,
        selection: &RowSelection,
        table: &mut [Block],
        each: &mut dyn FnMut(usize, &[Block], TopTwo),
    ) {
        let n_blocks = self.factors.len();
        let mut row_terms = [0.0; BLOCKS_PER_BATCH];
        for batch in chunks(selection.len(), table.len() / n_blocks) {
            let outputs = table.chunks_exact_mut(n_blocks).zip(&mut row_terms);
            for (position, (blocks, row_term)) in batch.clone().zip(outputs) {
                if position + 1 < selection.len() {
                    self.layout.prefetch(x.row(selection.get(position + 1)));
                }
                let query = Query::new(x.row(selection.get(position)), self.metric);
                *row_term = self.row_term(self.layout.dot_products(simd, &query, blocks));
            }

            let products = table.chunks_exact_mut(n_blocks).zip(&row_terms);
            for (position, (blocks, &row_term)) in batch.zip(products) {
                if self.products_to_distances(simd, row_term, blocks) {
                    let query = Query::new(x.row(selection.get(position)), self.metric);
                    for j in 0..self.sizes.len() {
                        let reduced = &mut blocks[j / BLOCK_CENTERS].0[j % BLOCK_CENTERS];
                        *reduced = self.unless_cancelled(*reduced, &query, row_term, j);
                    }
                }
                each(position, blocks, top_two(simd, blocks));
            }
        }
    }

    /// The reduced distance from one `row` to one `center`.
    pub fn reduced_distance(&self, row: usize, center: usize) -> f64 {
        typed!(self.x, x => self.distance_from(&Query::new(x.row(row), self.metric), center))
    }

    fn distance_from<T: Float>(&self, query: &Query<T>, center: usize) -> f64 {
        let mut squared_norm = 0.0;
        let mut product = 0.0;
        for (column, value) in query.entries() {
            squared_norm += value * value;
            product += value * self.layout.get(center, column);
        }

        let index = center / BLOCK_CENTERS;
        let lane = center % BLOCK_CENTERS;
        let row_term = self.row_term(squared_norm);
        let terms = row_term + self.center_terms[index].0[lane];
        let reduced = terms - self.factors[index].0[lane] * product;
        self.unless_cancelled(reduced, query, row_term, center)
    }

    /// The term of a reduced distance for a row with this `squared_norm`.
    #[inline(always)]
    fn row_term(&self, squared_norm: f64) -> f64 {
        if self.metric == Metric::Cosine { 0.5 } else { squared_norm }
    }

    /// Turns a row's dot products into reduced distances, and returns whether any has cancelled.
    #[inline(always)]
    fn products_to_distances<S: Simd>(&self, simd: S, row_term: f64, blocks: &mut [Block]) -> bool {
        let mut has_cancelled = false;
        for ((block, term), factor) in blocks.iter_mut().zip(&self.center_terms).zip(&self.factors)
        {
            let terms = term.load(simd) + row_term;
            let reduced = terms - factor.load(simd) * block.load(simd);
            has_cancelled |= reduced.simd_lt(terms * CANCELLATION).any_true();
            *block = Block(reduced.to_array());
        }
        has_cancelled
    }

    /// A `reduced` distance from dot products, or if that has cancelled, one from differences.
    fn unless_cancelled<T: Float>(
        &self,
        reduced: f64,
        query: &Query<T>,
        row_term: f64,
        center: usize,
    ) -> f64 {
        let center_term = self.center_terms[center / BLOCK_CENTERS].0[center % BLOCK_CENTERS];
        if reduced < CANCELLATION * (row_term + center_term) {
            self.distance_from_differences(query, center)
        } else {
            reduced
        }
    }

    fn distance_from_differences<T: Float>(&self, query: &Query<T>, center: usize) -> f64 {
        let scale = self.scales[center];
        let mut squared = 0.0;
        let mut n_unseen = self.sizes[center].n_nonzeros;
        for (column, value) in query.entries() {
            let other = self.layout.get(center, column);
            squared += (value - other * scale).powi(2);
            n_unseen -= usize::from(other != 0.0);
        }

        // A centre this near is most often a copy of the row, and has no other values to find.
        let mut stored = query.columns.iter().peekable();
        let others = (0..self.x.n_cols())
            .filter(|&column| stored.next_if(|&&next| next as usize == column).is_none())
            .map(|column| self.layout.get(center, column));
        for other in others.filter(|&other| other != 0.0).take(n_unseen) {
            squared += (other * scale).powi(2);
        }
        if self.metric == Metric::Cosine { 0.5 * squared } else { squared }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::cluster::kmeans::testing::{sparse_table, squared_distance};
    use crate::simd::vector;
    use crate::testing::{Hazard, assert_close, csr};

    fn unit(row: &[f64]) -> Vec<f64> {
        let norm = vector::l2_norm(row);
        row.iter().map(|value| value / norm).collect()
    }

    #[test]
    fn both_layouts_give_the_same_bits_and_match_a_plain_loop() {
        let n = 22;
        let ctx = Context::default();
        for (hazard, k) in Hazard::ALL.into_iter().zip([20, 8, 3, 9, 70]) {
            let x = sparse_table(hazard, n, 600);
            // Even centres are copies of rows, and odd ones differ from a row by a trace.
            let trace = |j: usize| if j % 2 == 1 { 1e-6 } else { 0.0 };
            let centers =
                Matrix::from_fn(k, 600, |j, c| x.row(j % n)[c] + trace(j) * x.row((j + 1) % n)[c]);
            let rows = csr::<f64>(&x);
            let data = Data::from(rows.view());
            let listed: Vec<u32> = (0..k as u32).collect();

            for metric in [Metric::Euclidean, Metric::Cosine] {
                let naive = |row: &[f64], center: &[f64]| match metric {
                    Metric::Cosine => 0.5 * squared_distance(&unit(row), &unit(center)),
                    _ => squared_distance(row, center),
                };
                let columns = match k % 2 {
                    0 => CenterColumns::new(centers.view().into(), ctx),
                    _ => CenterColumns::of_rows(csr::<f64>(&centers).view().into(), &listed),
                };
                let columns = columns.unwrap();
                let packed = SparseSearch::of_columns(data, columns, metric).unwrap();
                let unpacked = SparseSearch::unpacked(data, centers.view().into(), metric, ctx);
                let unpacked = unpacked.unwrap();

                let measure = |search: &SparseSearch| {
                    let mut found = (vec![0; n], vec![0.0; n]);
                    search.measure(0..n, &mut found.0, &mut found.1);
                    found
                };
                assert_eq!(measure(&packed), measure(&unpacked));
                packed.for_each_row(&RowSelection::Range(0..n), &mut |i, blocks, top| {
                    let found = &bytemuck::cast_slice(blocks)[..k];
                    let expected = TopTwo::of(found);
                    assert_eq!((top.label, top.second), (expected.label, expected.second));
                    for (j, &found) in found.iter().enumerate() {
                        assert_eq!(found, unpacked.reduced_distance(i, j));
                        let expected = naive(x.row(i), centers.row(j));
                        if metric == Metric::Cosine {
                            assert!((found.sqrt() - expected.sqrt()).abs() < 1e-12);
                        } else {
                            assert_close(&[found], &[expected], 1e-10);
                        }
                    }
                });
            }
        }
    }
}
