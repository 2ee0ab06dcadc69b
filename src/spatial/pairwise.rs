//! Tables of distances between two sets of rows, in `f64` and from differences.
//!
//! Sparse rows under the Euclidean and cosine metrics are the exception, since differences would
//! fill in their zeros. They use |a|² + |b|² - 2 a·b, and take differences only for the pairs
//! where that cancels. Very sparse rows do the like under the Manhattan metric.

use crate::data::block::{Block, Packed, Reading};
use crate::data::tile::table;
use crate::data::{Row, RowSelection};
use crate::parallel::chunks;
use crate::simd::term::{AbsoluteDifference, GreatestDifference, Inequality, SquaredDifference};
use crate::simd::{Aligned, vector, vectorized};
use crate::{Csr, CsrView, Data, Measure, Metric, Rows, memory};

/// A squared distance below this share of |a|² + |b|² has lost four digits, and is done again.
const CANCELLATION: f64 = 1e-4;

/// The values in a strip of the table or of its rows: half of a small second-level cache.
const STRIP_VALUES: usize = 16 * 1024;

/// Rows prepared to have many others measured against them.
pub(crate) struct Targets<'a> {
    measure: Measure<'a>,
    rows: Block<f64>,
    method: Method,
}

enum Method {
    /// The tiled kernel, on differences.
    Differences(Packed<f64>),
    Products(Packed<f64>),
    /// For the Manhattan distance: the rows that have each column, and each row's length.
    Overlaps(Csr<f64>, Vec<f64>),
    /// Pair by pair, over the entries that either row stores.
    Pairs {
        skips_zeros: bool,
    },
}

/// One thread's buffers for [`Targets::measure`].
#[derive(Default)]
pub(crate) struct Scratch {
    rows: Block<f64>,
    table: Aligned<f64>,
}

impl<'a> Targets<'a> {
    /// Prepares the rows `selection` of `x` for queries from `queries`.
    pub fn new(
        measure: impl Into<Measure<'a>>,
        x: Data,
        selection: &RowSelection,
        queries: Data,
    ) -> Self {
        let measure: Measure = measure.into();
        let metric = measure.metric;

        let by_products =
            queries.is_sparse() && metric.sums_squares() && metric != Metric::Haversine;
        let skips_zeros =
            is_thin(x) && is_thin(queries) && !matches!(metric, Metric::Minkowski(p) if p < 0.0);
        let mut rows = Block::default();
        read(&mut rows, x, selection, metric, skips_zeros || (by_products && x.is_sparse()));
        let method = if by_products {
            rows.measure();
            Method::Products(Packed::new(&rows, is_thin(x)))
        } else if let (Metric::Manhattan, Rows::Sparse(stored)) = (metric, rows.rows()) {
            Method::Overlaps(
                stored.transposed(),
                (0..selection.len()).map(|i| taxicab(rows.row(i))).collect(),
            )
        } else if skips_zeros || matches!(metric, Metric::Minkowski(_)) {
            Method::Pairs { skips_zeros }
        } else {
            Method::Differences(Packed::new(&rows, false))
        };
        Self { measure, rows, method }
    }

    /// How many rows of `x` to prepare at once: as many as stay near the cache.
    pub fn batch(x: Data) -> usize {
        if is_thin(x) { 256 } else { ((1 << 17) / x.n_cols()).clamp(16, 256) / 16 * 16 }
    }

    /// How many rows of `queries`, up to `most`, to measure between two looks for Ctrl-C.
    pub fn rows_between_checks(&self, queries: Data, most: usize) -> usize {
        // About a twentieth of a second of vector multiply-adds. Pair by pair, a term may need a power.
        const WORK: usize = 1 << 28;
        let term_cost = if matches!(self.method, Method::Pairs { .. }) { 128 } else { 1 };
        let terms = if matches!(self.method, Method::Differences(_)) {
            queries.n_cols()
        } else {
            queries.row_cost()
        };
        (WORK / (term_cost * terms * self.rows.n_rows()).max(1)).clamp(1, most)
    }

    /// A bound on the relative error of a reduced distance between rows of `x`'s shape.
    pub fn relative_error(x: Data) -> f64 {
        let rounding = (x.n_cols() + 8) as f64 * f64::EPSILON;
        if x.is_sparse() { 2.0 * rounding / CANCELLATION } else { rounding }
    }

    /// Calls `each` with the place in `selection` of every row of `queries`, in order, and its reduced
    /// distances to the targets.
    #[inline]
    pub fn measure(
        &self,
        queries: Data,
        selection: &RowSelection,
        scratch: &mut Scratch,
        mut each: impl FnMut(usize, &mut [f64]),
    ) {
        self.for_each_row(queries, selection, scratch, |place, _, reduced| each(place, reduced));
    }

    /// Calls `each` with the place of a row of `queries`, that of a target and their reduced distance,
    /// wherever that may be within the target's limit. It returns the new limit. Except under the
    /// cosine, these few distances are from differences, and anything rougher is only a filter.
    pub fn measure_within(
        &self,
        queries: Data,
        selection: &RowSelection,
        mut limits: Vec<f64>,
        scratch: &mut Scratch,
        mut each: impl FnMut(usize, usize, f64) -> f64,
    ) {
        let metric = self.measure.metric;
        let is_rough = metric != Metric::Cosine
            && matches!(self.method, Method::Products(_) | Method::Overlaps(..));
        let slack = if is_rough { 1.0 + Self::relative_error(queries) } else { 1.0 };
        vector::scale(slack, &mut limits);
        let mut gaps = Vec::new();
        self.for_each_row(queries, selection, scratch, |place, row, reduced| {
            vector::for_each_within(reduced, &mut limits, |j| {
                if !is_rough {
                    return each(place, j, reduced[j]);
                }
                list_gaps(row, self.rows.row(j), None, &mut gaps);
                slack * each(place, j, metric.reduce_gaps(gaps.iter().copied(), 0))
            });
        });
    }

    #[inline]
    fn for_each_row(
        &self,
        queries: Data,
        selection: &RowSelection,
        scratch: &mut Scratch,
        mut each: impl FnMut(usize, Row<f64>, &mut [f64]),
    ) {
        let (stride, is_sparse) = match &self.method {
            Method::Differences(packed) => (packed.stride(), false),
            Method::Products(packed) => (packed.stride(), true),
            Method::Overlaps(..) => (self.rows.n_rows(), true),
            Method::Pairs { skips_zeros } => (self.rows.n_rows(), *skips_zeros),
        };
        let row_cost = if is_sparse { queries.row_cost() } else { queries.n_cols() };
        let height = (STRIP_VALUES / stride.max(row_cost)).clamp(12, 240) / 12 * 12;
        for part in chunks(selection.len(), height) {
            read(
                &mut scratch.rows,
                queries,
                &selection.slice(part.clone()),
                self.measure.metric,
                is_sparse,
            );
            let strip = scratch.table.reserve(part.len() * stride);
            self.fill(&mut scratch.rows, queries.n_cols(), strip, stride);
            for (i, reduced) in strip.chunks_exact_mut(stride).enumerate() {
                each(part.start + i, scratch.rows.row(i), &mut reduced[..self.rows.n_rows()]);
            }
        }
    }

    fn fill(&self, left: &mut Block<f64>, n_cols: usize, out: &mut [f64], stride: usize) {
        let metric = self.measure.metric;
        match &self.method {
            Method::Differences(Packed::Panels(right)) => match metric {
                Metric::Manhattan => table::<_, AbsoluteDifference>(left.dense(), right, out),
                Metric::Chebyshev => table::<_, GreatestDifference>(left.dense(), right, out),
                Metric::Hamming => table::<_, Inequality>(left.dense(), right, out),
                _ => {
                    table::<_, SquaredDifference>(left.dense(), right, out);
                    if metric == Metric::Cosine {
                        self.squares_to_cosines(left, out, stride);
                    }
                }
            },
            Method::Products(packed) => {
                left.measure();
                packed.products(left, out);
                self.products_to_distances(left, out, stride);
            }
            Method::Overlaps(index, lengths) => {
                for (i, out) in out.chunks_exact_mut(stride).enumerate() {
                    self.manhattan(left.row(i), index.view(), lengths, out);
                }
            }
            _ => {
                let mut gaps = Vec::new();
                for (i, out) in out.chunks_exact_mut(stride).enumerate() {
                    for (j, out) in out.iter_mut().enumerate() {
                        list_gaps(left.row(i), self.rows.row(j), self.measure.weights, &mut gaps);
                        *out = metric.reduce_gaps(gaps.iter().copied(), n_cols);
                    }
                }
            }
        }
    }

    /// The sum of the two lengths, less what the columns that both rows have take from it.
    fn manhattan(&self, row: Row<f64>, index: CsrView<f64>, lengths: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        row.for_each(|column, value| {
            let (others, values) = index.row(column);
            for (&j, other) in others.iter().zip(values) {
                out[j as usize] += value.abs() + other.abs() - (value - other).abs();
            }
        });
        let own = taxicab(row);
        let mut gaps = Vec::new();
        for (j, (out, length)) in out.iter_mut().zip(lengths).enumerate() {
            *out = own + length - *out;
            if *out < CANCELLATION * (own + length) || !out.is_finite() {
                list_gaps(row, self.rows.row(j), None, &mut gaps);
                *out = Metric::Manhattan.reduce_gaps(gaps.iter().copied(), 0);
            }
        }
    }

    fn squares_to_cosines(&self, left: &Block<f64>, out: &mut [f64], stride: usize) {
        let left_rows = left.dense();
        let rows = self.rows.dense();
        vectorized!(simd => for (i, out) in out.chunks_exact_mut(stride).enumerate() {
            for (j, (out, &norm)) in out.iter_mut().zip(self.rows.norms()).enumerate() {
                let product = || vector::dot(simd, left_rows.row(i), rows.row(j));
                *out = if left.norms()[i] * norm == 0.0 { 1.0 } else { cosine(*out, product) };
            }
        });
    }

    fn products_to_distances(&self, left: &Block<f64>, out: &mut [f64], stride: usize) {
        let metric = self.measure.metric;
        let mut gaps = Vec::new();
        // Taking unit rows as exactly that makes all rows with nothing in common tie, at 1.
        let is_cosine = metric == Metric::Cosine;
        for (i, out) in out.chunks_exact_mut(stride).enumerate() {
            for (j, (out, norm)) in out.iter_mut().zip(self.rows.norms()).enumerate() {
                let (norms, factor) =
                    if is_cosine { (1.0, 1.0) } else { (left.norms()[i] + norm, 2.0) };
                *out = norms - factor * *out;
                if *out < CANCELLATION * norms {
                    list_gaps(left.row(i), self.rows.row(j), None, &mut gaps);
                    *out = metric.reduce_gaps(gaps.iter().copied(), 0);
                }
            }
        }
    }
}

fn taxicab(row: Row<f64>) -> f64 {
    row.values().iter().map(|value| value.abs()).sum()
}

/// Whether `x` stores so few values that its zeros are worth skipping.
fn is_thin(x: Data) -> bool {
    x.is_sparse() && x.density() < Packed::<f64>::INVERT_BELOW
}

/// The cosine distance of unit vectors from |a - b|², which keeps the digits of small angles.
///
/// Near a right angle it comes from their `product`, so that rows with nothing in common tie at 1.
#[inline(always)]
pub(crate) fn cosine(squares: f64, product: impl FnOnce() -> f64) -> f64 {
    if (squares - 2.0).abs() < 1e-9 { 1.0 - product() } else { 0.5 * squares }
}

/// Reads rows as the metric compares them: at unit length for the cosine, and as points of the
/// unit sphere for the haversine.
pub(crate) fn read(
    block: &mut Block<f64>,
    x: Data,
    selection: &RowSelection,
    metric: Metric,
    skips_zeros: bool,
) {
    block.load(
        x,
        selection,
        if skips_zeros { Reading::Nonzeros { scale: 1.0 } } else { Reading::PLAIN },
    );
    match metric {
        Metric::Cosine => {
            block.normalise();
            block.measure();
        }
        Metric::Haversine => block.widen(|place| {
            let (sin_lat, cos_lat) = place[0].sin_cos();
            let (sin_lon, cos_lon) = place[1].sin_cos();
            [cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]
        }),
        _ => {}
    }
}

/// The absolute difference and the weight of each column that either row stores.
fn list_gaps(a: Row<f64>, b: Row<f64>, weights: Option<&[f64]>, gaps: &mut Vec<(f64, f64)>) {
    let entry =
        |column: usize, gap: f64| (gap.abs(), weights.map_or(1.0, |weights| weights[column]));
    gaps.clear();
    memory::or_unwind(memory::reserve(gaps, a.values().len().max(b.values().len())));
    if let (Row::Dense(a), Row::Dense(b)) = (a, b) {
        return gaps
            .extend(a.iter().zip(b).enumerate().map(|(column, (a, b))| entry(column, a - b)));
    }
    let column_of = |place: usize| match a {
        Row::Dense(values) => (place < values.len()).then_some(place),
        Row::Sparse(columns, _) => columns.get(place).map(|&column| column as usize),
    };
    let mut place = 0;
    let values = a.values();
    b.for_each(|column, mut gap| {
        while let Some(own) = column_of(place).filter(|&own| own <= column) {
            if own == column {
                gap -= values[place];
            } else {
                gaps.push(entry(own, values[place]));
            }
            place += 1;
        }
        gaps.push(entry(column, gap));
    });
    gaps.extend(
        (place..values.len()).filter_map(|place| Some(entry(column_of(place)?, values[place]))),
    );
}
