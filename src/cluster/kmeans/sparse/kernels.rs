//! The vector loops of the sparse search: dot products, norms and the two nearest centres.

use fearless_simd::f64x8;

use super::columns::{BLOCK_CENTERS, Block, CenterColumns, Size, Totals};
use crate::cluster::kmeans::search::nearest::TopTwo;
use crate::data::Row;
use crate::simd::{Select, Simd, SimdBase, lanes, vector};
use crate::{Float, Metric, Rows};

/// The dense centres that one pass over a row is multiplied by.
const GATHERED_CENTERS: usize = 4;

/// A row, as the metric sees it.
pub(super) struct Query<'a, T> {
    pub columns: &'a [u32],
    values: &'a [T],
    /// What the metric multiplies the values by.
    scale: f64,
}

impl<'a, T: Float> Query<'a, T> {
    #[inline(always)]
    pub fn new(row: Row<'a, T>, metric: Metric) -> Self {
        let Row::Sparse(columns, values) = row else { unreachable!("`supports` refuses it") };
        let scale = if metric == Metric::Cosine { vector::inverse_l2_norm(values) } else { 1.0 };
        Self { columns, values, scale }
    }

    #[inline(always)]
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.columns.iter().zip(self.values);
        entries.map(|(&column, value)| (column as usize, value.f64() * self.scale))
    }
}

/// Writes the dot products of a `query` with all the `centers`. Returns the query's squared norm,
/// which costs next to nothing in the same loop.
#[inline(always)]
pub(super) fn products_by_column<S: Simd, T: Float>(
    simd: S,
    query: &Query<T>,
    centers: &CenterColumns,
    out: &mut [Block],
) -> f64 {
    // One pass over the row keeps its sums in registers: eight blocks in the widest vectors, and
    // otherwise four.
    let pass_blocks = lanes::<S, f64>().max(4);
    let mut squared_norm = 0.0;
    for (pass, out) in out.chunks_mut(pass_blocks).enumerate() {
        let first = pass * pass_blocks;
        squared_norm = match out.len().min(pass_blocks) {
            1 => write_products::<S, T, 1>(simd, query, centers, first, out),
            2 => write_products::<S, T, 2>(simd, query, centers, first, out),
            3 => write_products::<S, T, 3>(simd, query, centers, first, out),
            4 => write_products::<S, T, 4>(simd, query, centers, first, out),
            5 => write_products::<S, T, 5>(simd, query, centers, first, out),
            6 => write_products::<S, T, 6>(simd, query, centers, first, out),
            7 => write_products::<S, T, 7>(simd, query, centers, first, out),
            8 => write_products::<S, T, 8>(simd, query, centers, first, out),
            _ => unreachable!("no vector has more than eight lanes of f64"),
        };
    }
    squared_norm
}

/// As [`products_by_column`], for dense `centers`.
#[inline(always)]
pub(super) fn products_by_row<T: Float, C: Float>(
    query: &Query<T>,
    centers: Rows<C>,
    out: &mut [f64],
) -> f64 {
    let mut squared_norm = 0.0;
    for (pass, out) in out.chunks_mut(GATHERED_CENTERS).enumerate() {
        let first = pass * GATHERED_CENTERS;
        squared_norm = match out.len() {
            1 => gather_products::<T, C, 1>(query, centers, first, out),
            2 => gather_products::<T, C, 2>(query, centers, first, out),
            3 => gather_products::<T, C, 3>(query, centers, first, out),
            _ => gather_products::<T, C, GATHERED_CENTERS>(query, centers, first, out),
        };
    }
    squared_norm
}

/// One pass of [`products_by_column`], for `N` blocks from the index `first` on.
#[inline(always)]
fn write_products<S: Simd, T: Float, const N: usize>(
    simd: S,
    query: &Query<T>,
    centers: &CenterColumns,
    first: usize,
    out: &mut [Block],
) -> f64 {
    let mut squared_norm = 0.0;
    let mut sums = [f64x8::splat(simd, 0.0); N];
    for (column, value) in query.entries() {
        squared_norm += value * value;
        for (sum, block) in sums.iter_mut().zip(centers.column(column).blocks::<N>(first)) {
            *sum += block.load(simd) * value;
        }
    }
    let out = &mut out[..N];
    for i in 0..N {
        sums[i].store_array(&mut out[i].0);
    }
    squared_norm
}

/// One pass of [`products_by_row`], for `N` centres from the index `first` on.
#[inline(always)]
fn gather_products<T: Float, C: Float, const N: usize>(
    query: &Query<T>,
    centers: Rows<C>,
    first: usize,
    out: &mut [f64],
) -> f64 {
    let Rows::Dense(centers) = centers else { unreachable!("the centres are checked to be dense") };
    let mut rows: [&[C]; N] = [&[]; N];
    for (j, row) in rows.iter_mut().enumerate() {
        *row = centers.row(first + j);
    }

    let mut squared_norm = 0.0;
    let mut sums = [0.0; N];
    for (column, value) in query.entries() {
        squared_norm += value * value;
        for (sum, center) in sums.iter_mut().zip(rows) {
            *sum += center[column].f64() * value;
        }
    }
    out.copy_from_slice(&sums);
    squared_norm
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
