//! The [inverted index](super::inverted), between cells of the rows themselves.
//!
//! A cell alone is too few rows to repay the look-up of a query's columns. So a query adds up its dot
//! products with a *window* of many cells, when it first meets one of them. A walk goes outwards
//! from its home, and so needs one window on either side.

use std::ops::Range;

use super::inverted::{InvertedIndex, ROWS_PER_TEST};
use crate::Data;
use crate::data::RowSelection;
use crate::data::block::Block;
use crate::simd::{Aligned, for_each_bit, vectorized};

/// The rows in a cell, which has a bit of a `u64` for each.
const CELL_SIZE: usize = ROWS_PER_TEST;

/// The most rows in a window. It is a heuristic: the sums of a cell of queries then take 1 MiB.
const WINDOW_ROWS: usize = 32 * CELL_SIZE;

/// One thread's state for the cell whose rows are the queries.
#[derive(Default)]
pub(crate) struct InvertedProbe {
    first_query: usize,
    queries: Block<f64>,
    /// The number of sums for each query in a window.
    width: usize,
    /// The window that the home is in or after, and one before that.
    windows: [Window; 2],
}

#[derive(Default)]
struct Window {
    first_row: usize,
    /// The queries whose sums are there.
    filled: u64,
    sums: Aligned<f64>,
}

impl InvertedProbe {
    /// Makes the rows `home` of `x` the queries.
    pub fn start(&mut self, index: &InvertedIndex, x: Data, home: Range<usize>) {
        self.first_query = home.start;
        self.width = WINDOW_ROWS.min(x.n_rows().next_multiple_of(CELL_SIZE));
        index.load_queries(x, &RowSelection::Range(home), &mut self.queries);
        self.windows.iter_mut().for_each(|window| window.filled = 0);
    }

    fn side_of(&self, row: usize) -> usize {
        usize::from(row / WINDOW_ROWS < self.first_query / WINDOW_ROWS)
    }

    /// For each of `queries`, writes a mask of the rows of `cell` that may be within its reduced
    /// limit. Returns the queries that have any.
    pub fn mask_candidates(
        &mut self,
        index: &InvertedIndex,
        cell: Range<usize>,
        queries: u64,
        limits: &[f64; CELL_SIZE],
        masks: &mut [u64; CELL_SIZE],
    ) -> u64 {
        let width = self.width;
        let first_row = cell.start / WINDOW_ROWS * WINDOW_ROWS;
        let window = &mut self.windows[self.side_of(cell.start)];
        if window.first_row != first_row {
            window.first_row = first_row;
            window.filled = 0;
        }
        let sums = window.sums.prefix_mut(CELL_SIZE * width);
        for_each_bit(queries & !window.filled, |query| {
            let sums = &mut sums[query * width..][..width];
            sums.fill(0.0);
            index.accumulate(index.query(&self.queries, query), first_row..first_row + width, sums);
        });
        window.filled |= queries;

        let whole_cell = u64::MAX >> (CELL_SIZE - cell.len());
        let mut near = 0;
        vectorized!(simd => for_each_bit(
            queries,
            #[inline(always)]
            |lane| {
                let query = index.query(&self.queries, lane);
                let sums = &sums[lane * width + cell.start - first_row..];
                let mask = index.mask_candidates(simd, query, limits[lane], cell.start, sums);
                masks[lane] = mask & whole_cell;
                near |= u64::from(masks[lane] != 0) << lane;
            },
        ));
        near
    }

    /// The exact reduced distance from a query to a `row` of the last cell.
    #[inline]
    pub fn reduced(&self, index: &InvertedIndex, x: Data, query: usize, row: usize) -> f64 {
        index.reduced(x, index.query(&self.queries, query), row, self.sum(query, row))
    }

    /// Whether that distance is at most `limit`.
    #[inline]
    pub fn is_within(
        &self,
        index: &InvertedIndex,
        x: Data,
        query: usize,
        row: usize,
        limit: f64,
    ) -> bool {
        index.is_within(x, index.query(&self.queries, query), row, self.sum(query, row), limit)
    }

    fn sum(&self, query: usize, row: usize) -> f64 {
        self.windows[self.side_of(row)].sums.values()[query * self.width + row % WINDOW_ROWS]
    }
}
