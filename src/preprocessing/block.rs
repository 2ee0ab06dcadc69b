//! Some adjacent columns of a result, as a recipe that yields any of their rows on demand.
//!
//! Imputing, scaling and encoding each act on a column by itself. So a chain of them needs no
//! table between its steps: numbers pass through all their operations while a tile of them is in
//! the cache, and categories are looked up by their codes. The cost is linear in the cells read.

use std::ops::Range;

use super::grid::Grid;
use crate::data::typed;
use crate::error::require_size;
use crate::parallel::chunks;
use crate::simd::{Simd, vectorized};
use crate::{Data, Error, Result, memory};

/// The values in a tile, which then fits the L1 cache.
const TILE_VALUES: usize = 2048;

/// The fewest rows in a tile, so that a table stored by columns is read in whole cache lines.
pub(super) const MIN_TILE_ROWS: usize = 8;

/// The values in a cache line.
const LINE_VALUES: usize = 8;

/// The most columns of a tile, which with the fewest rows then still fits the L1 cache.
pub(super) const MAX_TILE_COLUMNS: usize = 512;

/// Rows of fewer columns than this fill no vectors, so this many of them are taken as one row.
pub(super) const NARROW: usize = 16;

/// What is done to each number of a block. An operand has a value for each column, or one for all.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Makes NaN of a value that equals the operand.
    Mark(&'a [f64]),
    /// Replaces NaN.
    Fill(&'a [f64]),
    Subtract(&'a [f64]),
    Divide(&'a [f64]),
    Multiply(&'a [f64]),
    Add(&'a [f64]),
    /// Raises a smaller value to the operand, and keeps NaN.
    AtLeast(&'a [f64]),
    /// Lowers a larger value to the operand, and keeps NaN.
    AtMost(&'a [f64]),
    /// Gives 1 for NaN, and 0 for any other value.
    IsNan,
    /// Rounds to the nearest `f32`.
    Round,
}

impl Operation<'_> {
    fn operand(&self) -> Option<&[f64]> {
        match *self {
            Self::Mark(operand)
            | Self::Fill(operand)
            | Self::Subtract(operand)
            | Self::Divide(operand)
            | Self::Multiply(operand)
            | Self::Add(operand)
            | Self::AtLeast(operand)
            | Self::AtMost(operand) => Some(operand),
            Self::IsNan | Self::Round => None,
        }
    }

    #[inline(always)]
    fn apply(self, tile: &mut Tile) {
        match self {
            Self::Mark(by) => tile.combine(by, |x, a| if x == a { f64::NAN } else { x }),
            Self::Fill(by) => tile.combine(by, |x, a| if x.is_nan() { a } else { x }),
            Self::Subtract(by) => tile.combine(by, |x, a| x - a),
            Self::Divide(by) => tile.combine(by, |x, a| x / a),
            Self::Multiply(by) => tile.combine(by, |x, a| x * a),
            Self::Add(by) => tile.combine(by, |x, a| x + a),
            Self::AtLeast(by) => tile.combine(by, |x, a| if x < a { a } else { x }),
            Self::AtMost(by) => tile.combine(by, |x, a| if x > a { a } else { x }),
            Self::IsNan => tile.values.iter_mut().for_each(|x| *x = x.is_nan().into()),
            Self::Round => tile.values.iter_mut().for_each(|x| *x = f64::from(*x as f32)),
        }
    }
}

/// The values in some columns of some rows, one row after another.
pub(crate) struct Tile<'a> {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub values: &'a mut [f64],
}

impl Tile<'_> {
    /// Replaces each value by `f` of it and of its column's operand.
    #[inline(always)]
    fn combine(&mut self, operands: &[f64], f: impl Fn(f64, f64) -> f64) {
        if let [operand] = *operands {
            return self.values.iter_mut().for_each(|value| *value = f(*value, operand));
        }
        let mut operands = &operands[self.columns.clone()];
        let mut repeated;
        if operands.len() < NARROW && self.rows.len() > NARROW {
            repeated = [0.0; NARROW * NARROW];
            let repeated = &mut repeated[..NARROW * operands.len()];
            repeated[..operands.len()].copy_from_slice(operands);
            for doubling in 0..NARROW.ilog2() {
                let len = operands.len() << doubling;
                repeated.copy_within(..len, len);
            }
            operands = repeated;
        }
        for run in self.values.chunks_mut(operands.len()) {
            for (value, &operand) in run.iter_mut().zip(operands) {
                *value = f(*value, operand);
            }
        }
    }
}

/// A table of numbers, and the operations that they go through in turn.
pub(crate) struct Numbers<'a> {
    pub grid: Grid<'a>,
    pub operations: Vec<Operation<'a>>,
    /// Whether the table may hold NaN.
    pub allows_nan: bool,
    /// Whether the table may hold an infinity.
    pub allows_infinity: bool,
}

impl Numbers<'_> {
    /// Fails unless each operand has a value for each column, or one for all.
    pub fn check(&self) -> Result<()> {
        let operands = self.operations.iter().filter_map(Operation::operand);
        operands.filter(|operand| operand.len() != 1).try_for_each(|operand| {
            require_size("the length of an operand", operand.len(), self.grid.n_cols)
        })
    }

    /// Computes some `columns` of some `rows` in tiles, and gives each to `visit`.
    pub fn for_each_tile(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        scratch: &mut Vec<f64>,
        mut visit: impl FnMut(&Tile),
    ) -> Result<()> {
        let width = columns.len().min(MAX_TILE_COLUMNS);
        if width == 0 {
            return Ok(());
        }
        let multiple = if width < NARROW { NARROW } else { MIN_TILE_ROWS };
        let height = (TILE_VALUES / width).next_multiple_of(multiple);

        // A vector that straddles two cache lines takes twice as long to load and to store.
        memory::resize(scratch, height.min(rows.len()) * width + LINE_VALUES, 0.0)?;
        let skipped = scratch.as_ptr().addr().wrapping_neg() / size_of::<f64>() % LINE_VALUES;
        for tile_rows in parts(rows, height) {
            for tile_columns in parts(columns.clone(), width) {
                let mut tile = Tile {
                    values: &mut scratch[skipped..][..tile_rows.len() * tile_columns.len()],
                    rows: tile_rows.clone(),
                    columns: tile_columns,
                };
                compute_tile(self, &mut tile)?;
                visit(&tile);
            }
        }
        Ok(())
    }

    /// Computes the values of a `tile`, or fails if it has one that is not allowed.
    #[inline(always)]
    fn compute<S: Simd>(&self, simd: S, tile: &mut Tile) -> Result<()> {
        self.grid.read(simd, tile.rows.clone(), tile.columns.clone(), tile.values);
        // The first search has no early exit, so that it is vectorised.
        if tile.values.iter().fold(false, |any, &value| any | self.refuses(value))
            && let Some(index) = tile.values.iter().position(|&value| self.refuses(value))
        {
            let row = tile.rows.start + index / tile.columns.len();
            let column = tile.columns.start + index % tile.columns.len();
            return Err(Error::NotFinite { name: "X", value: tile.values[index], row, column });
        }
        for operation in &self.operations {
            operation.apply(tile);
        }
        Ok(())
    }

    #[inline(always)]
    fn refuses(&self, value: f64) -> bool {
        (value.is_nan() & !self.allows_nan) | (value.is_infinite() & !self.allows_infinity)
    }
}

/// Some adjacent columns of a result.
pub(crate) enum Block<'a> {
    Numbers(Numbers<'a>),
    /// One column, in which row `i` is `table[codes[i]]`.
    Lookup {
        codes: &'a [u32],
        table: &'a [f64],
    },
    /// Columns of zeros, but for a 1 in column `positions[codes[i]]` of row `i`, unless that is
    /// negative.
    Indicators {
        codes: &'a [u32],
        positions: &'a [i64],
        width: usize,
    },
    /// A matrix that is already computed.
    Sparse(Data<'a>),
}

/// Receives the values of a block. Within a row they come from left to right, and a value that
/// does not come is zero.
pub(crate) trait Sink {
    /// Takes some values of one row, of which the first is in `column`.
    fn put(&mut self, row: usize, column: usize, values: &[f64]);

    /// Takes a `tile` of a block whose columns are numbered from `first`.
    fn put_tile(&mut self, first: usize, tile: &Tile) {
        for (row, values) in tile.rows.clone().zip(tile.values.chunks_exact(tile.columns.len())) {
            self.put(row, first + tile.columns.start, values);
        }
    }
}

impl Block<'_> {
    /// The number of columns.
    pub fn width(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.grid.n_cols,
            Self::Lookup { .. } => 1,
            Self::Indicators { width, .. } => *width,
            Self::Sparse(matrix) => matrix.n_cols(),
        }
    }

    /// The number of values that a row yields, on average.
    pub fn row_cost(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.grid.n_cols,
            Self::Lookup { .. } | Self::Indicators { .. } => 1,
            Self::Sparse(matrix) => matrix.row_cost(),
        }
    }

    /// Fails unless the block has `n_rows`, and its parts agree with its width.
    pub fn check(&self, n_rows: usize) -> Result<()> {
        let found = match self {
            Self::Numbers(numbers) => {
                numbers.check()?;
                numbers.grid.n_rows
            }
            Self::Lookup { codes, .. } => codes.len(),
            Self::Indicators { codes, positions, width } => {
                if positions.iter().any(|&position| position >= *width as i64) {
                    return Err(Error::Input("an indicator lies outside its block".into()));
                }
                codes.len()
            }
            Self::Sparse(matrix) => matrix.n_rows(),
        };
        require_size("the number of rows of a block", found, n_rows)
    }

    /// Gives `sink` the values of some rows, with the block's columns numbered from `first`.
    pub fn emit(
        &self,
        rows: Range<usize>,
        first: usize,
        scratch: &mut Vec<f64>,
        sink: &mut impl Sink,
    ) -> Result<()> {
        match self {
            Self::Numbers(numbers) => {
                numbers.for_each_tile(rows, 0..numbers.grid.n_cols, scratch, |tile| {
                    sink.put_tile(first, tile)
                })?;
            }
            Self::Lookup { codes, table } => {
                for row in rows {
                    sink.put(row, first, &[look_up(table, codes[row])?]);
                }
            }
            Self::Indicators { codes, positions, .. } => {
                for row in rows {
                    if let Ok(position) = usize::try_from(look_up(positions, codes[row])?) {
                        sink.put(row, first + position, &[1.0]);
                    }
                }
            }
            Self::Sparse(matrix) => {
                for row in rows {
                    let put = |column, value| sink.put(row, first + column, &[value]);
                    typed!(matrix, matrix => matrix.row(row).for_each(put));
                }
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn look_up<T: Copy>(table: &[T], code: u32) -> Result<T> {
    let entry = table.get(code as usize).copied();
    entry.ok_or_else(|| Error::Input("a code lies outside its table".into()))
}

/// A range in parts of `len`, of which the last may be shorter.
fn parts(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    chunks(range.len(), len).map(move |part| range.start + part.start..range.start + part.end)
}

/// Enters the vector code, which is thus compiled once for all sinks.
fn compute_tile(numbers: &Numbers, tile: &mut Tile) -> Result<()> {
    vectorized!(simd => numbers.compute(simd, tile))
}
