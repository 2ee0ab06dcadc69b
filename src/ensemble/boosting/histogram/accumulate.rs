//! Sums rows into the histogram of one bundle. Most of the time of a fit is spent here.

use std::ops::Range;

use super::binning::MAX_BYTE_BINS;
use super::fixed_point::Sums;
use super::layout::{BinRow, LANES};
use super::storage::{BinsView, Word};

/// The rows to sum.
#[derive(Clone)]
pub(super) enum NodeRows<'a> {
    Range(Range<usize>),
    List(&'a [u32]),
}

impl<'a> NodeRows<'a> {
    /// Rows that increase, as a range if they are consecutive.
    #[inline(always)]
    pub fn of(rows: &'a [u32]) -> Self {
        match *rows {
            [first, .., last] if (last - first) as usize + 1 == rows.len() => {
                Self::Range(first as usize..last as usize + 1)
            }
            _ => Self::List(rows),
        }
    }
}

/// Adds the `sums` of each of the `rows` to its bin of each feature. `histogram` must have at least
/// [`MAX_BYTE_BINS`] entries, so that no bin needs a bounds check; only the bundle's own change.
pub(super) fn accumulate(bins: BinsView, sums: &[Sums], rows: NodeRows, histogram: &mut [BinRow]) {
    match bins {
        BinsView::Bytes { words, stride, n_lanes } => {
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
            add(words, stride, sums, rows, histogram);
        }
        BinsView::Wide(bins) => {
            let histogram: &mut [Sums] = bytemuck::cast_slice_mut(histogram);
            for_each_row(bins, 1, sums, rows, |bin, sums| histogram[bin as usize] += sums);
        }
    }
}

fn add_bytes<const N: usize>(
    words: &[Word],
    stride: usize,
    sums: &[Sums],
    rows: NodeRows,
    histogram: &mut [BinRow; MAX_BYTE_BINS],
) {
    for_each_row(
        words,
        stride,
        sums,
        rows,
        #[inline(always)]
        |word, sums| {
            let word = u64::from_le_bytes(word);
            for lane in 0..N {
                histogram[(word >> (8 * lane)) as u8 as usize].0[lane] += sums;
            }
        },
    );
}

/// Calls `add` with the bins and the sums of each of the `rows`.
#[inline(always)]
fn for_each_row<B: Copy>(
    bins: &[B],
    stride: usize,
    sums: &[Sums],
    rows: NodeRows,
    mut add: impl FnMut(B, Sums),
) {
    match rows {
        NodeRows::Range(range) => {
            for (row, &sums) in range.clone().zip(&sums[range]) {
                add(bins[row * stride], sums);
            }
        }
        NodeRows::List(list) => {
            for &row in list {
                add(bins[row as usize * stride], sums[row as usize]);
            }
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
