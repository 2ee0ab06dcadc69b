//! Tables of distances between two sets of rows, in `f64` and from differences.
//!
//! Sparse rows under the Euclidean and cosine metrics are the exception, since differences would
//! fill in their zeros. They use |a|² + |b|² - 2 a·b, and take differences only for the pairs
//! where that cancels.

use crate::data::{Pick, Row};
use crate::metric::power_mean;
use crate::parallel::chunks;
use crate::simd::Aligned;
use crate::simd::block::{Block, Packed, Reading};
use crate::simd::tile::{AbsoluteDifference, GreatestDifference, SquaredDifference, table};
use crate::{Data, MatrixView, Metric};

/// A squared distance below this share of |a|² + |b|² has lost four digits, and is done again.
const CANCELLATION: f64 = 1e-4;

/// The values in a strip of the table or of its rows: half of a small second-level cache.
const STRIP_VALUES: usize = 16 * 1024;

/// Rows prepared to have many others measured against them.
pub(crate) struct Targets {
    metric: Metric,
    by_products: bool,
    rows: Block<f64>,
    packed: Packed<f64>,
}

/// One thread's buffers for [`Targets::measure`].
#[derive(Default)]
pub(crate) struct Scratch {
    rows: Block<f64>,
    table: Aligned<f64>,
}

impl Targets {
    /// Prepares the rows `pick` of `x` for queries from `queries`.
    pub fn new(metric: Metric, x: Data, pick: &Pick, queries: Data) -> Self {
        let by_products =
            queries.is_sparse() && matches!(metric, Metric::Euclidean | Metric::Cosine);
        let mut rows = Block::default();
        read(&mut rows, x, pick, metric, by_products);
        let packed = Packed::new(&rows, x.is_sparse() && x.density() < Packed::<f64>::INVERT_BELOW);
        Self { metric, by_products, rows, packed }
    }

    /// A bound on the relative error of a reduced distance between rows of `x`'s shape.
    pub fn relative_error(x: Data) -> f64 {
        let rounding = (x.n_cols() + 8) as f64 * f64::EPSILON;
        if x.is_sparse() { 2.0 * rounding / CANCELLATION } else { rounding }
    }

    /// Calls `each` with the place in `pick` of every row of `queries`, in order, and its reduced
    /// distances to the targets.
    #[inline]
    pub fn measure(
        &self,
        queries: Data,
        pick: &Pick,
        scratch: &mut Scratch,
        mut each: impl FnMut(usize, &[f64]),
    ) {
        let row_cost = if self.by_products { queries.row_cost() } else { queries.n_cols() };
        let height = (STRIP_VALUES / self.packed.stride().max(row_cost)).clamp(12, 240) / 12 * 12;
        for part in chunks(pick.len(), height) {
            let strip = self.strip(queries, &pick.slice(part.clone()), scratch);
            for (place, reduced) in part.zip(strip.rows()) {
                each(place, &reduced[..self.rows.n_rows()]);
            }
        }
    }

    fn strip<'s>(
        &self,
        queries: Data,
        pick: &Pick,
        scratch: &'s mut Scratch,
    ) -> MatrixView<'s, f64> {
        let (left, stride) = (&mut scratch.rows, self.packed.stride());
        read(left, queries, pick, self.metric, self.by_products);
        let out = scratch.table.reserve(pick.len() * stride);
        match (&self.packed, self.metric) {
            (Packed::Panels(right), metric) if !self.by_products => match metric {
                Metric::Euclidean | Metric::Cosine => {
                    table::<_, SquaredDifference>(left.dense(), right, out);
                }
                Metric::Manhattan => table::<_, AbsoluteDifference>(left.dense(), right, out),
                Metric::Chebyshev => table::<_, GreatestDifference>(left.dense(), right, out),
                Metric::Minkowski(p) => {
                    for (a, out) in left.dense().rows().zip(out.chunks_exact_mut(stride)) {
                        for (b, out) in self.rows.dense().rows().zip(out) {
                            *out = power_mean(a, b, p);
                        }
                    }
                }
            },
            _ => self.squares_by_products(left, out),
        }
        if self.metric == Metric::Cosine {
            // Between unit vectors, 1 - cos = |a - b|² / 2.
            out.iter_mut().for_each(|square| *square *= 0.5);
        }
        MatrixView::leading(out, pick.len(), stride)
    }

    fn squares_by_products(&self, left: &Block<f64>, out: &mut [f64]) {
        self.packed.products(left, out);
        for (i, out) in out.chunks_exact_mut(self.packed.stride()).enumerate() {
            for (j, (out, norm)) in out.iter_mut().zip(self.rows.norms()).enumerate() {
                let norms = left.norms()[i] + norm;
                *out = norms - 2.0 * *out;
                if *out < CANCELLATION * norms {
                    *out = sparse_squared_distance(left.row(i), self.rows.row(j));
                }
            }
        }
    }
}

fn read(block: &mut Block<f64>, x: Data, pick: &Pick, metric: Metric, by_products: bool) {
    let sparse = by_products && x.is_sparse();
    block.load(x, pick, if sparse { Reading::Nonzeros { scale: 1.0 } } else { Reading::PLAIN });
    if metric == Metric::Cosine {
        block.normalise();
    }
    if by_products {
        block.measure();
    }
}

/// |a - b|² from differences, by merging the stored entries of the two rows.
fn sparse_squared_distance(a: Row<f64>, b: Row<f64>) -> f64 {
    let column_of = |place: usize| match a {
        Row::Dense(values) => (place < values.len()).then_some(place),
        Row::Sparse(columns, _) => columns.get(place).map(|&column| column as usize),
    };
    let (mut sum, mut place, values) = (0.0, 0, a.values());
    b.for_each(|column, mut gap| {
        while let Some(own) = column_of(place).filter(|&own| own <= column) {
            if own == column {
                gap -= values[place];
            } else {
                sum += values[place].powi(2);
            }
            place += 1;
        }
        sum += gap * gap;
    });
    sum + values[place..].iter().map(|value| value * value).sum::<f64>()
}
