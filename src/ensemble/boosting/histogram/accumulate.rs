//! Sums rows into the histogram of one bundle. Most of the time of a fit is spent here.

use std::ops::Range;

use super::binning::MAX_BYTE_BINS;
use super::fixed_point::Sums;
use super::layout::{BinRow, LANES};
use super::storage::{BinsView, Word};

/// Gathered rows are summed in runs of this many. Memory is asked for between them, a little at a
/// time, since a burst of requests would wait for room.
pub(super) const ROWS_PER_RUN: usize = 8;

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

/// Calls a function whose first generic argument is the number of lanes, so that it is unrolled.
macro_rules! with_lanes {
    ($n_lanes:expr, $function:ident $arguments:tt) => {
        match $n_lanes {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            3 => $function::<3> $arguments,
            4 => $function::<4> $arguments,
            5 => $function::<5> $arguments,
            6 => $function::<6> $arguments,
            7 => $function::<7> $arguments,
            _ => $function::<LANES> $arguments,
        }
    };
}

/// Adds the `sums` of each of the `rows` to its bin of each feature. `histogram` must have at least
/// [`MAX_BYTE_BINS`] entries, so that no bin needs a bounds check; only the bundle's own change.
pub(super) fn accumulate(bins: BinsView, sums: &[Sums], rows: NodeRows, histogram: &mut [BinRow]) {
    match bins {
        BinsView::Bytes { words, stride, n_lanes } => {
            with_lanes!(n_lanes, add_rows(words, stride, sums, rows, histogram));
        }
        BinsView::Wide(bins) => {
            let histogram: &mut [Sums] = bytemuck::cast_slice_mut(histogram);
            for_each_row(bins, 1, sums, rows, |bin, sums| histogram[bin as usize] += sums);
        }
    }
}

/// As [`accumulate`], for rows whose `words` and `sums` have been gathered. It calls `before_run`
/// before each whole run of [`ROWS_PER_RUN`].
pub(super) fn accumulate_gathered(
    words: &[Word],
    n_lanes: usize,
    sums: &[Sums],
    histogram: &mut [BinRow],
    before_run: impl FnMut(),
) {
    with_lanes!(n_lanes, add_runs(words, sums, histogram, before_run));
}

#[inline(never)]
fn add_rows<const N: usize>(
    words: &[Word],
    stride: usize,
    sums: &[Sums],
    rows: NodeRows,
    histogram: &mut [BinRow],
) {
    let histogram = histogram.first_chunk_mut().expect("there is room for any byte");
    for_each_row(
        words,
        stride,
        sums,
        rows,
        #[inline(always)]
        |word, sums| add_row::<N>(word, sums, histogram),
    );
}

#[inline(never)]
fn add_runs<const N: usize>(
    words: &[Word],
    sums: &[Sums],
    histogram: &mut [BinRow],
    mut before_run: impl FnMut(),
) {
    let histogram = histogram.first_chunk_mut().expect("there is room for any byte");
    let (word_runs, last_words) = words[..sums.len()].as_chunks::<ROWS_PER_RUN>();
    let (sum_runs, last_sums) = sums.as_chunks::<ROWS_PER_RUN>();
    for (words, sums) in word_runs.iter().zip(sum_runs) {
        before_run();
        for (&word, &sums) in words.iter().zip(sums) {
            add_row::<N>(word, sums, histogram);
        }
    }
    for (&word, &sums) in last_words.iter().zip(last_sums) {
        add_row::<N>(word, sums, histogram);
    }
}

/// Adds one row's `sums` to its bin in each of `N` lanes.
#[inline(always)]
fn add_row<const N: usize>(word: Word, sums: Sums, histogram: &mut [BinRow; MAX_BYTE_BINS]) {
    let word = u64::from_le_bytes(word);
    for lane in 0..N {
        histogram[(word >> (8 * lane)) as u8 as usize].0[lane] += sums;
    }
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
