//! Sums rows into the histogram of one bundle. Most of the time of a fit is spent here.

use std::ops::Range;

use super::binning::MAX_BYTE_BINS;
use super::bundle::RowBins;
use super::fixed_point::Sums;
use super::layout::{BinRow, LANES};
use crate::simd::{load_then_store, prefetch_line};

/// How many rows ahead a gather asks for memory.
const LOOK_AHEAD: usize = 32;

/// With fewer rows than this, their bins and sums stay in the second-level cache, and asking ahead
/// only takes time.
const MIN_PREFETCHED_ROWS: usize = 40_000;

/// The rows to sum.
#[derive(Clone)]
pub(super) enum NodeRows<'a> {
    Range(Range<usize>),
    List(&'a [u32]),
}

/// Adds the `sums` of each of the `rows` to its bin of each feature. `histogram` must have at least
/// [`MAX_BYTE_BINS`] entries, so that no bin needs a bounds check; only the bundle's own change.
pub(super) fn accumulate(bins: &RowBins, sums: &[Sums], rows: NodeRows, histogram: &mut [BinRow]) {
    match bins {
        RowBins::Bytes { rows: bins, n_lanes } => {
            let histogram = histogram.first_chunk_mut().expect("there is room for any byte");
            let add = match n_lanes {
                1 => add_bytes::<1>,
                2 => add_bytes::<2>,
                3 => add_bytes::<3>,
                4 => add_bytes::<4>,
                5 => add_bytes::<5>,
                6 => add_bytes::<6>,
                7 => add_bytes::<7>,
                _ => add_bytes::<LANES>,
            };
            add(bins, sums, rows, histogram);
        }
        RowBins::Wide(bins) => {
            let histogram: &mut [Sums] = bytemuck::cast_slice_mut(histogram);
            for_each_row(bins, sums, rows, |bin, sums| histogram[bin as usize] += sums);
        }
    }
}

fn add_bytes<const N: usize>(
    bins: &[[u8; LANES]],
    sums: &[Sums],
    rows: NodeRows,
    histogram: &mut [BinRow; MAX_BYTE_BINS],
) {
    for_each_row(
        bins,
        sums,
        rows,
        #[inline(always)]
        |bins, sums| {
            let word = u64::from_le_bytes(bins);
            for lane in 0..N {
                histogram[(word >> (8 * lane)) as u8 as usize].0[lane] += sums;
            }
        },
    );
}

#[inline(always)]
fn for_each_row<B: Copy>(bins: &[B], sums: &[Sums], rows: NodeRows, mut add: impl FnMut(B, Sums)) {
    let sums = &sums[..bins.len()];
    match rows {
        NodeRows::Range(range) => {
            let bins = &bins[range.clone()];
            let sums = &sums[range];
            load_then_store(
                bins.len(),
                |row| (bins[row], sums[row]),
                #[inline(always)]
                |(bins, sums)| add(bins, sums),
            );
        }
        NodeRows::List(list) if bins.len() < MIN_PREFETCHED_ROWS => {
            for &row in list {
                add(bins[row as usize], sums[row as usize]);
            }
        }
        NodeRows::List(list) => {
            let load = |index: usize| {
                if let Some(&ahead) = list.get(index + LOOK_AHEAD) {
                    prefetch_line(&bins[ahead as usize]);
                    prefetch_line(&sums[ahead as usize]);
                }
                let row = list[index] as usize;
                (bins[row], sums[row])
            };
            load_then_store(
                list.len(),
                load,
                #[inline(always)]
                |(bins, sums)| add(bins, sums),
            );
        }
    }
}

/// `histogram += other`.
#[inline(always)]
pub(super) fn add(histogram: &mut [BinRow], other: &[BinRow]) {
    let words: &mut [i64] = bytemuck::cast_slice_mut(histogram);
    words.iter_mut().zip(bytemuck::cast_slice::<_, i64>(other)).for_each(|(a, b)| *a += b);
}

/// `histogram -= other`.
#[inline(always)]
pub(super) fn subtract(histogram: &mut [BinRow], other: &[BinRow]) {
    let words: &mut [i64] = bytemuck::cast_slice_mut(histogram);
    words.iter_mut().zip(bytemuck::cast_slice::<_, i64>(other)).for_each(|(a, b)| *a -= b);
}

/// The sum of `rows`, lane by lane.
#[inline(always)]
pub(super) fn total(rows: &[BinRow]) -> BinRow {
    let mut total = BinRow::default();
    for row in rows {
        total.0.iter_mut().zip(&row.0).for_each(|(total, &sums)| *total += sums);
    }
    total
}
