//! Tables of reduced distances from *query* rows to a small set of *reference* rows.
//!
//! The references are packed once, and the queries stream past them in strips that stay in cache.
//! The cost is O(d) for each pair, or the number of nonzeros for sparse rows.
//!
//! Distances are computed in `f64` and from differences, so an offset in the data costs no digits.
//! Sparse rows under the Euclidean and cosine metrics are the exception, since differences would
//! fill in their zeros. They use |a|² + |b|² - 2 a·b, and fall back on differences for the pairs
//! where that cancels. Very sparse rows do the same under the Manhattan metric. The
//! [`boolean`](super::boolean) and [`termwise`](super::termwise) metrics have formulas of their own.

use super::boolean::BooleanMetric;
use super::metric::Difference;
use super::points::{cosine_distance, list_differences, load_points, sparse_squared_distance};
use super::termwise::Termwise;
use crate::data::block::{Block, PackedRows};
use crate::data::tile::{Panels, pairwise_sums};
use crate::data::{Row, RowSelection};
use crate::parallel::chunks;
use crate::simd::term::{AbsoluteDifference, Inequality, MaxDifference, SquaredDifference};
use crate::simd::{Aligned, Simd, vector, vectorized};
use crate::{Csr, CsrView, Data, Matrix, Metric, Rows, WeightedMetric};

/// A reduced distance below this fraction of the terms that were subtracted to get it has lost four
/// digits, and is computed again from differences.
pub(super) const CANCELLATION: f64 = 1e-4;

/// Two rows that store fewer values than this get their distance from differences, which then
/// round as dense rows' do. In a longer sum, the order of the terms already changes the last bit.
const MIN_STORED_FOR_DOT_PRODUCT: usize = 8;

/// The values in one strip of the table, or in its queries: half of a small second-level cache.
const STRIP_VALUES: usize = 16 * 1024;

/// The height of a strip is a multiple of this, which both heights of tile (4 and 6) divide.
const STRIP_HEIGHT_STEP: usize = 12;
const MAX_STRIP_HEIGHT: usize = 20 * STRIP_HEIGHT_STEP;

/// The values in one batch of dense references (1 MiB), which keeps them near the cache.
const BATCH_VALUES: usize = 1 << 17;

/// The number of references in a batch is a multiple of this, which fills whole panels.
const BATCH_SIZE_STEP: usize = 16;
pub(super) const MAX_BATCH_SIZE: usize = 256;

/// The multiply-adds between checks for cancellation: about a twentieth of a second of vector code.
const WORK_PER_CHECK: usize = 1 << 28;

/// The rough cost, in vector multiply-adds, of a scalar term that may take a power.
const SCALAR_TERM_COST: usize = 128;

/// The rough cost, in the same unit, of a vector term that may take a division.
const DIVISION_COST: usize = 16;

/// Reference rows, prepared for computing the distances from many queries to each of them.
pub(crate) struct ReferenceSet<'a> {
    weighted: WeightedMetric<'a>,
    points: Block<f64>,
    method: Method,
}

/// How a table is computed.
enum Method {
    /// The tiled kernel, on the differences of dense points.
    Differences(PackedRows<f64>),
    /// From norms and dot products, for sparse queries.
    DotProducts(PackedRows<f64>),
    /// From L1 norms and the columns that two rows share, for very sparse Manhattan distances.
    SharedColumns {
        /// For each column, the references that store it.
        inverted_index: Csr<f64>,
        l1_norms: Vec<f64>,
    },
    /// From the dot products of rows of zeros and ones.
    Counts { metric: BooleanMetric, packed: PackedRows<f64>, skips_zeros: bool },
    /// Feature by feature, across dense references, which are the columns of the matrix.
    Terms(Termwise, Matrix<f64>),
    /// One pair at a time, over the entries that either row stores.
    PairByPair { skips_zeros: bool },
}

/// One thread's buffers for [`ReferenceSet::for_each_query`].
#[derive(Default)]
pub(crate) struct PairwiseScratch {
    queries: Block<f64>,
    table: Aligned<f64>,
}

impl<'a> ReferenceSet<'a> {
    /// Prepares the rows `selection` of `x` for queries that will come from `queries`.
    pub fn new(
        metric: impl Into<WeightedMetric<'a>>,
        x: Data,
        selection: &RowSelection,
        queries: Data,
    ) -> Self {
        let weighted: WeightedMetric = metric.into();
        let metric = weighted.metric;

        let uses_dot_products =
            queries.is_sparse() && metric.is_sum_of_squares() && metric != Metric::Haversine;
        let has_negative_order = matches!(metric, Metric::Minkowski(p) if p < 0.0);
        let skips_zeros = is_very_sparse(x) && is_very_sparse(queries) && !has_negative_order;
        let counts = matches!(metric, Metric::Boolean(_));
        let stays_sparse = skips_zeros || uses_dot_products || (counts && x.is_sparse());

        let mut points = Block::default();
        load_points(&mut points, x, selection, metric, stays_sparse);

        let method = if uses_dot_products {
            points.compute_squared_norms();
            Method::DotProducts(PackedRows::new(&points, skips_zeros))
        } else if let Metric::Boolean(metric) = metric {
            let packed = PackedRows::new(&points, is_very_sparse(x));
            Method::Counts { metric, packed, skips_zeros: queries.is_sparse() }
        } else if let (Metric::Manhattan, Rows::Sparse(stored)) = (metric, points.rows()) {
            Method::SharedColumns {
                inverted_index: stored.transposed(),
                l1_norms: (0..selection.len()).map(|i| l1_norm(points.row(i).values())).collect(),
            }
        } else if skips_zeros || matches!(metric, Metric::Minkowski(_)) {
            Method::PairByPair { skips_zeros }
        } else if let Some(termwise) = Termwise::of(metric) {
            Method::Terms(termwise, points.dense().transposed())
        } else {
            Method::Differences(PackedRows::new(&points, false))
        };
        Self { weighted, points, method }
    }

    /// How many rows of `x` to prepare as references at once.
    pub fn batch_size(x: Data) -> usize {
        if is_very_sparse(x) {
            return MAX_BATCH_SIZE;
        }
        let size = (BATCH_VALUES / x.n_cols()).clamp(BATCH_SIZE_STEP, MAX_BATCH_SIZE);
        size / BATCH_SIZE_STEP * BATCH_SIZE_STEP
    }

    /// How many rows of `queries`, up to `max_rows`, to take between two checks for cancellation.
    pub fn rows_between_checks(&self, queries: Data, max_rows: usize) -> usize {
        let pair_cost = match self.method {
            Method::Differences(_) => queries.n_cols(),
            Method::DotProducts(_) | Method::SharedColumns { .. } => queries.row_cost(),
            Method::Counts { .. } => queries.row_cost(),
            Method::Terms(..) => DIVISION_COST * queries.n_cols(),
            Method::PairByPair { .. } => SCALAR_TERM_COST * queries.row_cost(),
        };
        let query_cost = pair_cost * self.points.n_rows();
        (WORK_PER_CHECK / query_cost.max(1)).clamp(1, max_rows)
    }

    /// A bound on the relative error of a reduced distance between rows like those of `x`.
    ///
    /// A sum of d terms rounds d times, and 8 more roundings are allowed for forming the terms. The
    /// sparse methods subtract such sums, which magnifies the error by up to 1 / `CANCELLATION`.
    pub fn relative_error(x: Data) -> f64 {
        let rounding = (x.n_cols() + 8) as f64 * f64::EPSILON;
        if x.is_sparse() { 2.0 * rounding / CANCELLATION } else { rounding }
    }

    /// Calls `each`, for the rows `selection` of `queries` in order, with the query's index in
    /// `selection` and its reduced distances to all the references.
    #[inline]
    pub fn for_each_query(
        &self,
        queries: Data,
        selection: &RowSelection,
        scratch: &mut PairwiseScratch,
        mut each: impl FnMut(usize, &mut [f64]),
    ) {
        self.for_each_point(queries, selection, scratch, |query, _, _, reduced| {
            each(query, reduced)
        });
    }

    /// Calls `each(query, reference, reduced)` for the pairs whose reduced distance may be within
    /// the reference's entry in `limits`. The call returns the new limit of that reference.
    ///
    /// Except under the cosine, the less accurate sparse methods serve only as a filter, and these
    /// few distances come from differences. A pair is spared that if it [`keeps_digits`], or if it
    /// is well within its limit and the caller never `needs_distances`.
    pub fn for_each_pair_within(
        &self,
        queries: Data,
        selection: &RowSelection,
        mut limits: Vec<f64>,
        needs_distances: bool,
        scratch: &mut PairwiseScratch,
        mut each: impl FnMut(usize, usize, f64) -> f64,
    ) {
        let is_filter = self.weighted.metric != Metric::Cosine
            && matches!(self.method, Method::DotProducts(_) | Method::SharedColumns { .. });
        let slack = if is_filter { 1.0 + Self::relative_error(queries) } else { 1.0 };
        // A search that needs no distances has a fixed radius.
        let mut well_within = if needs_distances { Vec::new() } else { limits.clone() };
        vector::scale(slack.powi(-2), &mut well_within);
        vector::scale(slack, &mut limits);

        let mut differences = Vec::new();
        self.for_each_point(queries, selection, scratch, |query, block, i, reduced| {
            vector::update_limits_reached(reduced, &mut limits, |reference| {
                let estimate = reduced[reference];
                let is_accurate = || {
                    let norms = block.squared_norms()[i] + self.points.squared_norms()[reference];
                    let n_stored =
                        block.row(i).values().len() + self.points.row(reference).values().len();
                    keeps_digits(estimate, norms, n_stored)
                };
                let is_final = !is_filter
                    || well_within.get(reference).is_some_and(|&limit| estimate < limit)
                    || (matches!(self.method, Method::DotProducts(_)) && is_accurate());
                let mut exact =
                    || self.exact(block.row(i), reference, queries.n_cols(), &mut differences);
                slack * each(query, reference, if is_final { estimate } else { exact() })
            });
        });
    }

    /// Calls `each` with the index of every query, a block and the index there of its point, and
    /// its row of the table.
    #[inline]
    fn for_each_point(
        &self,
        queries: Data,
        selection: &RowSelection,
        scratch: &mut PairwiseScratch,
        mut each: impl FnMut(usize, &Block<f64>, usize, &mut [f64]),
    ) {
        let n_references = self.points.n_rows();
        let stride = self.stride();
        let skips_zeros = match self.method {
            Method::Differences(_) | Method::Terms(..) => false,
            Method::DotProducts(_) | Method::SharedColumns { .. } => true,
            Method::Counts { skips_zeros, .. } | Method::PairByPair { skips_zeros } => skips_zeros,
        };
        let query_len = if skips_zeros { queries.row_cost() } else { queries.n_cols() };
        let max_height = STRIP_VALUES / stride.max(query_len);
        let n_steps = max_height.clamp(STRIP_HEIGHT_STEP, MAX_STRIP_HEIGHT) / STRIP_HEIGHT_STEP;

        for strip in chunks(selection.len(), n_steps * STRIP_HEIGHT_STEP) {
            let rows = selection.slice(strip.clone());
            load_points(&mut scratch.queries, queries, &rows, self.weighted.metric, skips_zeros);

            let table = scratch.table.prefix_mut(strip.len() * stride);
            self.fill_table(&mut scratch.queries, queries.n_cols(), table);
            for (i, reduced) in table.chunks_exact_mut(stride).enumerate() {
                each(strip.start + i, &scratch.queries, i, &mut reduced[..n_references]);
            }
        }
    }

    /// The length of a row of the table: the number of references, with any padding.
    fn stride(&self) -> usize {
        match &self.method {
            Method::Differences(packed) | Method::DotProducts(packed) => packed.stride(),
            Method::Counts { packed, .. } => packed.stride(),
            Method::SharedColumns { .. } | Method::Terms(..) | Method::PairByPair { .. } => {
                self.points.n_rows()
            }
        }
    }

    /// Fills `out` with a row of reduced distances for each of `queries`.
    fn fill_table(&self, queries: &mut Block<f64>, n_features: usize, out: &mut [f64]) {
        let stride = self.stride();
        match &self.method {
            Method::Differences(PackedRows::Panels(panels)) => {
                self.fill_by_tiles(queries, panels, out)
            }
            Method::DotProducts(packed) => {
                queries.compute_squared_norms();
                packed.dot_products(queries, out);
                self.dot_products_to_distances(queries, n_features, out);
            }
            Method::SharedColumns { inverted_index, l1_norms } => {
                let index = inverted_index.view();
                for (i, out) in out.chunks_exact_mut(stride).enumerate() {
                    self.sparse_manhattan(queries.row(i), n_features, index, l1_norms, out);
                }
            }
            Method::Counts { metric, packed, .. } => {
                packed.dot_products(queries, out);
                let counts = self.points.squared_norms();
                for (row, &count) in out.chunks_exact_mut(stride).zip(queries.squared_norms()) {
                    metric.distances_from_dot_products(count, counts, n_features, row);
                }
            }
            Method::Terms(termwise, by_feature) => {
                for (out, query) in out.chunks_exact_mut(stride).zip(queries.dense().rows()) {
                    termwise.fill_row(query, by_feature.view(), out);
                }
            }
            _ => {
                let mut differences = Vec::new();
                for (i, out) in out.chunks_exact_mut(stride).enumerate() {
                    for (j, out) in out.iter_mut().enumerate() {
                        *out = self.exact(queries.row(i), j, n_features, &mut differences);
                    }
                }
            }
        }
    }

    /// The reduced distance from `query` to one reference, from the entries of the two.
    #[inline]
    fn exact(
        &self,
        query: Row<f64>,
        reference: usize,
        n_features: usize,
        differences: &mut Vec<Difference>,
    ) -> f64 {
        if let Some(termwise) = Termwise::of(self.weighted.metric) {
            return termwise.distance(query, self.points.row(reference), n_features);
        }
        if let Method::DotProducts(_) = self.method {
            let squares = sparse_squared_distance(query, self.points.row(reference), 1.0);
            return if self.weighted.metric == Metric::Cosine { 0.5 * squares } else { squares };
        }
        list_differences(query, self.points.row(reference), self.weighted.weights, differences);
        self.weighted.metric.reduce_differences(differences.iter().copied(), n_features)
    }

    fn fill_by_tiles(&self, queries: &Block<f64>, panels: &Panels<f64>, out: &mut [f64]) {
        let points = queries.dense();
        match self.weighted.metric {
            Metric::Manhattan => pairwise_sums::<_, AbsoluteDifference>(points, panels, out),
            Metric::Chebyshev => pairwise_sums::<_, MaxDifference>(points, panels, out),
            Metric::Hamming => pairwise_sums::<_, Inequality>(points, panels, out),
            _ => pairwise_sums::<_, SquaredDifference>(points, panels, out),
        }
        if self.weighted.metric == Metric::Cosine {
            let stride = self.stride();
            vectorized!(simd => squares_to_cosines(simd, queries, &self.points, stride, out));
        }
    }

    /// The Manhattan distance is |a|₁ + |b|₁, less |a| + |b| - |a - b| in each shared column.
    fn sparse_manhattan(
        &self,
        query: Row<f64>,
        n_features: usize,
        inverted_index: CsrView<f64>,
        l1_norms: &[f64],
        out: &mut [f64],
    ) {
        out.fill(0.0);
        query.for_each(|column, value| {
            let (references, values) = inverted_index.row(column);
            for (&j, other) in references.iter().zip(values) {
                out[j as usize] += value.abs() + other.abs() - (value - other).abs();
            }
        });

        let query_norm = l1_norm(query.values());
        let mut differences = Vec::new();
        for (j, (out, reference_norm)) in out.iter_mut().zip(l1_norms).enumerate() {
            let norms = query_norm + reference_norm;
            *out = norms - *out;
            if *out < CANCELLATION * norms || !out.is_finite() {
                *out = self.exact(query, j, n_features, &mut differences);
            }
        }
    }

    /// Turns a table of dot products into one of reduced distances.
    fn dot_products_to_distances(&self, queries: &Block<f64>, n_features: usize, out: &mut [f64]) {
        // Under the cosine the norms are taken to be exactly 1, so that all rows with no nonzero
        // feature in common tie.
        let is_cosine = self.weighted.metric == Metric::Cosine;
        let squared_norms = self.points.squared_norms();

        let mut differences = Vec::new();
        for (i, out) in out.chunks_exact_mut(self.stride()).enumerate() {
            let query_norm = queries.squared_norms()[i];
            let norms = |squared_norm: f64| if is_cosine { 1.0 } else { query_norm + squared_norm };
            let factor = if is_cosine { 1.0 } else { 2.0 };
            if !vectorized!(_simd => subtract_from_norms(squared_norms, norms, factor, out)) {
                continue;
            }
            for (j, (out, &squared_norm)) in out.iter_mut().zip(squared_norms).enumerate() {
                if *out < CANCELLATION * norms(squared_norm) {
                    *out = self.exact(queries.row(i), j, n_features, &mut differences);
                }
            }
        }
    }
}

/// Subtracts `factor` times each of `dots` from its `norms`, and returns whether any cancels.
#[inline(always)]
fn subtract_from_norms(
    squared_norms: &[f64],
    norms: impl Fn(f64) -> f64,
    factor: f64,
    dots: &mut [f64],
) -> bool {
    let mut cancels = false;
    for (out, &squared_norm) in dots.iter_mut().zip(squared_norms) {
        *out = norms(squared_norm) - factor * *out;
        cancels |= *out < CANCELLATION * norms(squared_norm);
    }
    cancels
}

/// Turns a table of squared distances between unit vectors into one of cosine distances.
#[inline(always)]
fn squares_to_cosines<S: Simd>(
    simd: S,
    queries: &Block<f64>,
    references: &Block<f64>,
    stride: usize,
    table: &mut [f64],
) {
    let query_points = queries.dense();
    let reference_points = references.dense();
    for (i, row) in table.chunks_exact_mut(stride).enumerate() {
        for (j, (value, &squared_norm)) in
            row.iter_mut().zip(references.squared_norms()).enumerate()
        {
            if queries.squared_norms()[i] * squared_norm == 0.0 {
                *value = 1.0;
                continue;
            }
            *value = cosine_distance(
                *value,
                #[inline(always)]
                || vector::dot(simd, query_points.row(i), reference_points.row(j)),
            );
        }
    }
}

/// Whether a squared distance that is `norms` less twice a dot product is as good as one from
/// differences: nothing was subtracted, or at most one bit was lost. The rows store `n_stored` values.
#[inline(always)]
pub(super) fn keeps_digits(estimate: f64, norms: f64, n_stored: usize) -> bool {
    (estimate == norms) | ((n_stored >= MIN_STORED_FOR_DOT_PRODUCT) & (estimate >= 0.5 * norms))
}

pub(super) fn l1_norm(values: &[f64]) -> f64 {
    values.iter().map(|value| value.abs()).sum()
}

/// Whether `x` stores so few values that its zeros are worth skipping.
pub(super) fn is_very_sparse(x: Data) -> bool {
    x.is_sparse() && x.density() < PackedRows::<f64>::MAX_INVERTED_DENSITY
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spatial::naive::{self, METRICS, assert_same_distance};
    use crate::testing::{self, Hazard};

    /// Compares the distances among all rows with the formula, for every layout of the queries.
    fn assert_matches_formula(metric: Metric, values: &Matrix<f64>) {
        let expected = naive::distance_matrix(metric, values, values);
        let all = RowSelection::Range(0..values.n_rows());
        let layouts = testing::layouts(values);
        for (x, queries) in [(0, 1), (1, 2), (2, 3), (3, 0)] {
            let queries = layouts[queries].view();
            let references = ReferenceSet::new(metric, layouts[x].view(), &all, queries);
            let mut n_visited = 0;
            references.for_each_query(
                queries,
                &all,
                &mut PairwiseScratch::default(),
                |query, reduced| {
                    assert_eq!([query, reduced.len()], [n_visited, all.len()]);
                    for (&reduced, &expected) in reduced.iter().zip(expected.row(query)) {
                        assert_same_distance(
                            metric.distance_from_reduced(reduced, values.n_cols()),
                            expected,
                        );
                    }
                    n_visited += 1;
                },
            );
            assert_eq!(n_visited, all.len());
        }
    }

    #[test]
    fn tables_match_the_formulas() {
        for hazard in Hazard::ALL {
            for metric in METRICS {
                assert_matches_formula(metric, &testing::table(hazard, 19, 5, 0));
            }
        }
        assert_matches_formula(Metric::Haversine, &testing::table(Hazard::None, 19, 2, 0));
    }

    #[test]
    fn very_sparse_tables_match_the_formulas_where_the_norms_cancel() {
        let values = testing::table(Hazard::None, 13, 2, 1);
        let sparse = Matrix::from_fn(13, 90, |i, j| match j {
            _ if i == 6 => 0.0,
            _ if j == i % 3 => 1e9,
            _ if j == 40 + i % 4 => values.row(i)[0],
            _ => 0.0,
        });
        assert!(is_very_sparse(testing::layouts(&sparse)[2].view()));
        for metric in METRICS {
            assert_matches_formula(metric, &sparse);
        }
    }
}
