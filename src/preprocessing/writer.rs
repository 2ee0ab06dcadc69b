//! Computes blocks of columns side by side into one matrix.
//!
//! Each task owns some rows of the result, and every block writes its part of them while they are
//! in the cache. A sparse result takes two passes: one counts the nonzeros of each row, and the
//! other writes them. So no memory is needed beyond the result.

use std::ops::Range;

use super::block::{Block, MIN_TILE_ROWS, Sink, Tile};
use crate::error::require;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Csr, Float, Matrix, Result, memory};

/// The cost of a cell in multiply-adds. It is a rough guess, which puts a task's rows of a dense
/// result within the L2 cache.
const CELL_WORK: usize = 16;

/// From this many columns, the rows of one tile are work enough for a task, and a table may have too
/// few rows for larger ones. It is a heuristic.
const MIN_WIDE_COLUMNS: usize = 1 << 14;

/// The blocks side by side, as a dense matrix.
pub(crate) fn dense<T: Float>(blocks: &[Block], n_rows: usize, ctx: Context) -> Result<Matrix<T>> {
    let n_cols = checked_width(blocks, n_rows)?;
    let advice = "Ask for sparse output, or pass the rows in batches.";
    let mut result = Matrix::zeros(n_rows, n_cols, "The transformed table", advice)?;
    if n_cols == 0 {
        return Ok(result);
    }
    let is_wide = n_cols >= MIN_WIDE_COLUMNS;
    let task_rows = if is_wide { MIN_TILE_ROWS } else { rows_per_task(n_cols * CELL_WORK) };
    let tasks = chunks(n_rows, task_rows).zip(result.chunks_mut(task_rows));
    ctx.for_work(n_rows * n_cols * CELL_WORK).for_each_with(
        tasks,
        Vec::new,
        |scratch, (rows, values)| {
            let mut sink = DenseRows { first_row: rows.start, n_cols, values };
            emit_all(blocks, rows, scratch, &mut sink)
        },
    )?;
    Ok(result)
}

/// The blocks side by side, as a sparse matrix that stores no zero.
pub(crate) fn sparse<T: Float + Default>(
    blocks: &[Block],
    n_rows: usize,
    ctx: Context,
) -> Result<Csr<T>> {
    let n_cols = checked_width(blocks, n_rows)?;
    require(i32::try_from(n_cols).is_ok(), "the number of columns", "below 2^31", n_cols)?;
    let row_work = CELL_WORK * blocks.iter().map(Block::row_cost).sum::<usize>();
    let task_rows = rows_per_task(row_work);
    let ctx = ctx.for_work(n_rows * row_work);

    let mut starts = memory::zeros::<usize>(n_rows + 1)?;
    let tasks = chunks(n_rows, task_rows).zip(starts[1..].chunks_mut(task_rows));
    ctx.for_each_with(tasks, Vec::new, |scratch, (rows, counts)| {
        emit_all(blocks, rows.clone(), scratch, &mut Counts { first_row: rows.start, counts })
    })?;
    for row in 0..n_rows {
        starts[row + 1] += starts[row];
    }

    let advice = "Pass the rows in batches.";
    let mut columns = memory::matrix_of_zeros(starts[n_rows], 1, "The transformed table", advice)?;
    let mut values = memory::matrix_of_zeros(starts[n_rows], 1, "The transformed table", advice)?;
    let mut columns_left = &mut columns[..];
    let mut values_left = &mut values[..];
    let tasks = chunks(n_rows, task_rows).map(|rows| {
        let entries = ..starts[rows.end] - starts[rows.start];
        let columns = columns_left.split_off_mut(entries).expect("the entries were counted");
        let values = values_left.split_off_mut(entries).expect("the entries were counted");
        (rows, columns, values)
    });
    ctx.for_each_with(tasks, Vec::new, |scratch, (rows, columns, values)| {
        let next = starts[rows.clone()].iter().map(|start| start - starts[rows.start]).collect();
        let mut sink = SparseRows { first_row: rows.start, next, columns, values };
        emit_all(blocks, rows, scratch, &mut sink)
    })?;
    Ok(Csr::from_parts(starts, columns, values, n_cols))
}

fn checked_width(blocks: &[Block], n_rows: usize) -> Result<usize> {
    blocks.iter().map(|block| block.check(n_rows).map(|()| block.width())).sum()
}

fn emit_all(
    blocks: &[Block],
    rows: Range<usize>,
    scratch: &mut Vec<f64>,
    sink: &mut impl Sink,
) -> Result<()> {
    let mut first = 0;
    for block in blocks {
        block.emit(rows.clone(), first, scratch, sink)?;
        first += block.width();
    }
    Ok(())
}

/// Some rows of a dense result, which start as zeros.
struct DenseRows<'a, T> {
    first_row: usize,
    n_cols: usize,
    values: &'a mut [T],
}

impl<T: Float> Sink for DenseRows<'_, T> {
    #[inline(always)]
    fn put(&mut self, row: usize, column: usize, values: &[f64]) {
        let start = (row - self.first_row) * self.n_cols + column;
        for (out, &value) in self.values[start..start + values.len()].iter_mut().zip(values) {
            *out = T::of(value);
        }
    }

    fn put_tile(&mut self, first: usize, tile: &Tile) {
        // Whole rows lie end to end, and are written as one.
        let width = tile.columns.len();
        let run = if width == self.n_cols { tile.values.len() } else { width };
        vectorized!(_simd => for (row, values) in tile.rows.clone().zip(tile.values.chunks_exact(run)) {
            self.put(row, first + tile.columns.start, values);
        });
    }
}

/// The number of nonzeros in each of some rows.
struct Counts<'a> {
    first_row: usize,
    counts: &'a mut [usize],
}

impl Sink for Counts<'_> {
    #[inline(always)]
    fn put(&mut self, row: usize, _: usize, values: &[f64]) {
        self.counts[row - self.first_row] += values.iter().filter(|&&value| value != 0.0).count();
    }
}

/// The entries of some rows of a sparse result.
struct SparseRows<'a, T> {
    first_row: usize,
    /// For each row, the index of its next entry.
    next: Vec<usize>,
    columns: &'a mut [u32],
    values: &'a mut [T],
}

impl<T: Float> Sink for SparseRows<'_, T> {
    #[inline(always)]
    fn put(&mut self, row: usize, first: usize, values: &[f64]) {
        let next = &mut self.next[row - self.first_row];
        for (column, &value) in (first..).zip(values) {
            if value != 0.0 {
                self.columns[*next] = column as u32;
                self.values[*next] = T::of(value);
                *next += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preprocessing::block::{Numbers, Operation};
    use crate::preprocessing::grid::Grid;
    use crate::testing::{Hazard, csr, table};

    #[test]
    fn each_kind_of_block_is_written_in_its_place() {
        // The second shape has several tasks and tiles, and is transposed in registers. The rows of
        // the third span two tiles.
        for (n_rows, width) in [(3, 2), (3001, 11), (19, 515)] {
            let mut x = table(Hazard::Ties, n_rows, width, 0);
            x.values_mut().iter_mut().step_by(7).for_each(|value| *value = f64::NAN);
            let by_column = x.view().transposed();
            let computed = table(Hazard::Ties, n_rows, 3, 1);
            let computed_csr = csr::<f32>(&computed);
            let operands: Vec<f64> = (0..width).map(|j| j as f64).collect();
            let codes: Vec<u32> = (0..n_rows as u32).map(|i| i % 3).collect();
            let table = [0.0, 5.0, -2.0];
            let positions = [1, -1, 0];

            let mut expected = Vec::new();
            for (i, &code) in codes.iter().enumerate() {
                let cells = x.row(i).iter().zip(&operands);
                expected.extend(cells.map(|(x, a)| if x.is_nan() { 0.0 } else { x - a }));
                expected.push(table[code as usize]);
                expected.extend([0, 1].map(|j| f64::from(positions[code as usize] == j)));
                expected.extend(computed.row(i));
            }
            let expected = Matrix::new(expected, n_rows, width + 6).unwrap();

            for (stored, is_by_column) in [(&x, false), (&by_column, true)] {
                let blocks = [
                    Block::Numbers(Numbers {
                        grid: Grid::new(stored.view().into(), is_by_column).unwrap(),
                        operations: vec![
                            Operation::Fill(&operands),
                            Operation::Subtract(&operands),
                        ],
                        allows_nan: true,
                        allows_infinity: false,
                    }),
                    Block::Lookup { codes: &codes, table: &table },
                    Block::Indicators { codes: &codes, positions: &positions, width: 2 },
                    Block::Sparse(computed_csr.view().into()),
                ];
                let ctx = Context::default();
                assert_eq!(dense::<f64>(&blocks, n_rows, ctx).unwrap(), expected);
                assert_eq!(sparse::<f64>(&blocks, n_rows, ctx).unwrap(), csr(&expected));
            }
        }
    }

    #[test]
    fn a_block_that_would_write_outside_its_place_is_refused() {
        for block in [
            Block::Lookup { codes: &[0], table: &[1.0] },
            Block::Lookup { codes: &[0, 1], table: &[1.0] },
            Block::Indicators { codes: &[0, 0], positions: &[2], width: 2 },
        ] {
            let blocks = [block];
            assert!(dense::<f64>(&blocks, 2, Context::default()).is_err());
            assert!(sparse::<f64>(&blocks, 2, Context::default()).is_err());
        }
    }
}
