//! The vector loops of the sparse search: dot products, norms and the two nearest centres.

use fearless_simd::f64x8;

use super::columns::{BLOCK_CENTERS, Block, CenterColumns, Size, Totals};
use crate::cluster::kmeans::search::nearest::TopTwo;
use crate::data::Row;
use crate::simd::{Select, Simd, SimdBase, vector};
use crate::{Float, Metric};

/// A row, as the metric sees it.
pub(super) struct Query<'a, T> {
    pub columns: &'a [u32],
    values: &'a [T],
    /// What the metric multiplies the values by.
    scale: f64,
    /// The row's term of a reduced distance.
    pub term: f64,
}

impl<'a, T: Float> Query<'a, T> {
    #[inline(always)]
    pub fn new(row: Row<'a, T>, metric: Metric) -> Self {
        let Row::Sparse(columns, values) = row else { unreachable!("`supports` refuses it") };
        if metric == Metric::Cosine {
            return Self { columns, values, scale: vector::inverse_l2_norm(values), term: 0.5 };
        }
        let term = values.iter().map(|value| value.f64().powi(2)).sum();
        Self { columns, values, scale: 1.0, term }
    }

    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.columns.iter().zip(self.values);
        entries.map(|(&column, value)| (column as usize, value.f64() * self.scale))
    }
}

/// Writes the dot products of a `query` with `N` blocks of `centers`, from the index `first` on.
#[inline(always)]
pub(super) fn write_products<S: Simd, T: Float, const N: usize>(
    simd: S,
    query: &Query<T>,
    centers: &CenterColumns,
    first: usize,
    out: &mut [Block],
) {
    let mut sums = [f64x8::splat(simd, 0.0); N];
    for (column, value) in query.entries() {
        for (sum, block) in sums.iter_mut().zip(centers.column(column).blocks::<N>(first)) {
            *sum += block.load(simd) * value;
        }
    }
    let out = &mut out[..N];
    for i in 0..N {
        sums[i].store_array(&mut out[i].0);
    }
}

/// The size of a dense centre.
#[inline(always)]
pub(super) fn dense_size<S: Simd, T: Float>(simd: S, center: &[T]) -> Size {
    let (blocks, rest) = center.as_chunks::<BLOCK_CENTERS>();
    let mut padded_rest = [T::zero(); BLOCK_CENTERS];
    padded_rest[..rest.len()].copy_from_slice(rest);

    let mut totals = Totals::default();
    for values in blocks {
        totals.add(simd, widen(simd, values));
    }
    totals.add(simd, widen(simd, &padded_rest));
    Size::of((0..BLOCK_CENTERS).map(|lane| (&totals, lane)))
}

#[inline(always)]
fn widen<S: Simd, T: Float>(simd: S, values: &[T; BLOCK_CENTERS]) -> f64x8<S> {
    f64x8::from_fn(
        simd,
        #[inline(always)]
        |lane| values[lane].f64(),
    )
}

/// [`TopTwo::of`] without a branch.
#[inline(always)]
pub(super) fn top_two<S: Simd>(simd: S, reduced: &[Block]) -> TopTwo {
    let infinity = f64x8::splat(simd, f64::INFINITY);
    let mut labels = f64x8::from_fn(simd, |lane| lane as f64);
    let mut best_labels = labels;
    let mut best = infinity;
    let mut second = infinity;
    for block in reduced {
        let values = block.load(simd);
        let is_best = values.simd_lt(best);
        second = is_best.select(best, values.simd_lt(second).select(values, second));
        best = is_best.select(values, best);
        best_labels = is_best.select(labels, best_labels);
        labels += BLOCK_CENTERS as f64;
    }

    let lowest = best.reduce_min();
    let label = best.simd_eq(lowest).select(best_labels, infinity).reduce_min();
    let second = best_labels.simd_eq(label).select(second, best).reduce_min();
    TopTwo { label: label as u32, best: lowest, second }
}
