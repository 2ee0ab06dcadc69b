//! Dictionary encoding of columns whose cells have a fixed size, such as numbers or padded text.
//!
//! One pass looks each cell up in a hash table of the cells before it, so the cost is linear, where
//! sorting the column would take `n log n` comparisons. Cells are compared as bytes. A caller to
//! whom two patterns are one value, as 0.0 and -0.0 are, merges them among the distinct cells.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use crate::error::require;
use crate::parallel::chunks;
use crate::{Context, Error, Result, memory};

/// The most columns that one task reads together. Eight cells of 8 bytes fill a cache line, so a
/// table in C order is fetched from memory once, and not once for each column.
const MAX_TASK_COLUMNS: usize = 8;

/// The rows that a task reads of one column before it turns to the next. A cache line for each of
/// them fills a quarter of a 32 KiB L1 cache.
const TILE_ROWS: usize = 128;

/// The tiles between two checks for Ctrl-C, which take some milliseconds to read.
const TILES_PER_CHECK: usize = 1024;

/// A rough cost of looking up one cell, in multiply-adds.
const CELL_WORK: usize = 20;

/// The code of each distinct cell.
type Codes<K> = HashMap<K, u32, foldhash::fast::RandomState>;

/// A column of cells that all have the same number of bytes.
pub trait FixedCells: Sync {
    /// The bytes of the cell in a row.
    fn cell(&self, row: usize) -> &[u8];
}

/// The dictionary encoding of a column.
#[derive(Debug, PartialEq)]
pub struct Factorization {
    /// Each row's index among the distinct cells, which are in order of first appearance.
    pub codes: Vec<u32>,
    /// The row where each distinct cell first appears.
    pub first_rows: Vec<usize>,
}

/// Encodes each of some columns of `n_rows` cells.
pub fn factorize<C: FixedCells>(
    columns: &[C],
    n_rows: usize,
    ctx: Context,
) -> Result<Vec<Factorization>> {
    require(u32::try_from(n_rows).is_ok(), "the number of rows", "below 4294967296", n_rows)?;
    let ctx = ctx.for_work(n_rows.saturating_mul(columns.len() * CELL_WORK));
    let task_columns = columns.len().div_ceil(ctx.threads()).clamp(1, MAX_TASK_COLUMNS);
    let groups = ctx.map(columns.chunks(task_columns), |group| encode_group(group, n_rows, ctx))?;
    memory::collect(groups.into_iter().flatten())
}

/// Encodes neighbouring columns, a tile of rows at a time.
fn encode_group<C: FixedCells>(
    columns: &[C],
    n_rows: usize,
    ctx: Context,
) -> Result<Vec<Factorization>> {
    let mut encoders = memory::try_collect(columns.iter().map(|c| Encoder::new(c, n_rows)))?;
    for (tile, rows) in chunks(n_rows, TILE_ROWS).enumerate() {
        if tile % TILES_PER_CHECK == 0 {
            ctx.check_interrupt()?;
        }
        for encoder in &mut encoders {
            encoder.read(rows.clone())?;
        }
    }
    memory::collect(encoders.into_iter().map(|encoder| encoder.result))
}

/// A column that is partly encoded. Only the table that suits the size of its cells is filled.
struct Encoder<'a, C> {
    column: &'a C,
    codes_of_words: Codes<u64>,
    codes_of_slices: Codes<&'a [u8]>,
    result: Factorization,
}

impl<'a, C: FixedCells> Encoder<'a, C> {
    fn new(column: &'a C, n_rows: usize) -> Result<Self> {
        Ok(Self {
            column,
            codes_of_words: Codes::default(),
            codes_of_slices: Codes::default(),
            result: Factorization { codes: memory::with_capacity(n_rows)?, first_rows: Vec::new() },
        })
    }

    /// Encodes the next `rows`. A cell of up to 8 bytes is its own key, which is quick to compare.
    fn read(&mut self, rows: Range<usize>) -> Result<()> {
        let Self { column, codes_of_words: words, codes_of_slices: slices, result } = self;
        let column: &'a C = column;
        match column.cell(rows.start).len() {
            1 => result.extend(words, rows, |row| word::<1>(column.cell(row))),
            2 => result.extend(words, rows, |row| word::<2>(column.cell(row))),
            4 => result.extend(words, rows, |row| word::<4>(column.cell(row))),
            8 => result.extend(words, rows, |row| word::<8>(column.cell(row))),
            _ => result.extend(slices, rows, |row| column.cell(row)),
        }
    }
}

/// A cell of `SIZE` bytes as an integer.
#[inline(always)]
fn word<const SIZE: usize>(cell: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..SIZE].copy_from_slice(&cell[..SIZE]);
    u64::from_le_bytes(bytes)
}

impl Factorization {
    /// Appends the codes of some `rows`, and adds the keys that are new to the `known` ones.
    fn extend<K: Hash + Eq>(
        &mut self,
        known: &mut Codes<K>,
        rows: Range<usize>,
        key_of: impl Fn(usize) -> K,
    ) -> Result<()> {
        for row in rows {
            let key = key_of(row);
            let code = match known.get(&key) {
                Some(&code) => code,
                None => self.add(known, key, row)?,
            };
            self.codes.push(code);
        }
        Ok(())
    }

    /// Gives the next code to a `key` that first appears in `row`.
    #[cold]
    fn add<K: Hash + Eq>(&mut self, known: &mut Codes<K>, key: K, row: usize) -> Result<u32> {
        known.try_reserve(1).map_err(|_| Error::Memory {
            what: "The table of a column's distinct values",
            bytes: (2 * known.capacity() * size_of::<(K, u32)>()) as f64,
            advice: "Encode only columns whose values repeat.",
        })?;
        let code = self.first_rows.len() as u32;
        memory::push(&mut self.first_rows, row)?;
        known.insert(key, code);
        Ok(code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    impl FixedCells for Vec<Vec<u8>> {
        fn cell(&self, row: usize) -> &[u8] {
            &self[row]
        }
    }

    fn by_linear_search(cells: &[Vec<u8>]) -> Factorization {
        let mut first_rows: Vec<usize> = Vec::new();
        let mut codes = Vec::new();
        for (row, cell) in cells.iter().enumerate() {
            let found = first_rows.iter().position(|&first| cells[first] == *cell);
            codes.push(found.unwrap_or(first_rows.len()) as u32);
            first_rows.extend(found.is_none().then_some(row));
        }
        Factorization { codes, first_rows }
    }

    #[test]
    fn cells_of_every_size_get_the_codes_of_a_linear_search() {
        let mut rng = Rng::new(0);
        let n_rows = 10 * TILE_ROWS + 3;
        // A cell has one byte that is not zero, so a key that skips a byte merges two cells.
        let mut draw = |size: usize| {
            let mut cell = vec![0; size];
            cell[rng.below(size)] = rng.below(4) as u8;
            cell
        };
        let columns: Vec<Vec<_>> =
            (1..=20).map(|size| (0..n_rows).map(|_| draw(size)).collect()).collect();
        let expected: Vec<_> = columns.iter().map(|cells| by_linear_search(cells)).collect();
        for threads in [1, 3] {
            assert_eq!(
                factorize(&columns, n_rows, Context::with_exactly(threads)).unwrap(),
                expected
            );
        }
    }
}
