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
use crate::simd::prefetch_line;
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

/// The slots of a [`Memo`]. Those of a task's columns fit the L2 cache, and those in use the L1.
const MEMO_SLOTS: usize = 1024;

/// A column of more distinct cells has no use for a [`Memo`], where too many would share a slot.
const MAX_MEMO_CELLS: usize = MEMO_SLOTS / 8;

/// A direct-mapped cache of cells and their codes, in which a look-up is one comparison.
type Memo = Vec<(u64, u32)>;

/// The code of each distinct cell.
type Codes<K> = HashMap<K, u32, foldhash::fast::RandomState>;

/// A column of cells that all have the same number of bytes.
pub trait FixedCells: Sync {
    /// The bytes of the cell in a row.
    fn cell(&self, row: usize) -> &[u8];

    /// The bytes of all cells, if they lie end to end.
    fn contiguous(&self) -> Option<&[u8]> {
        None
    }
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

/// How many of the `codes` are each of the first `n_codes`.
pub fn count_codes(codes: &[u32], n_codes: usize) -> Result<Vec<i64>> {
    let mut counts = memory::zeros::<i64>(n_codes)?;
    for &code in codes {
        if let Some(count) = counts.get_mut(code as usize) {
            *count += 1;
        }
    }
    Ok(counts)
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
        let upcoming = rows.end..n_rows.min(rows.end + TILE_ROWS);
        for (index, encoder) in encoders.iter_mut().enumerate() {
            // In a wide table the rows lie too far apart for the processor to fetch them early.
            // The columns share a cache line, so they take turns to ask for it.
            let turn = upcoming.clone().skip(index).step_by(MAX_TASK_COLUMNS);
            turn.filter_map(|row| encoder.column.cell(row).first()).for_each(prefetch_line);
            encoder.read(rows.clone())?;
        }
    }
    memory::collect(encoders.into_iter().map(|encoder| encoder.result))
}

/// A column that is partly encoded. Only the table that suits the size of its cells is filled.
struct Encoder<'a, C> {
    column: &'a C,
    codes_of_words: Codes<u64>,
    /// Empty until the second tile, so that a short column does not pay for it.
    memo: Memo,
    codes_of_slices: Codes<&'a [u8]>,
    result: Factorization,
}

impl<'a, C: FixedCells> Encoder<'a, C> {
    fn new(column: &'a C, n_rows: usize) -> Result<Self> {
        Ok(Self {
            column,
            codes_of_words: Codes::default(),
            memo: Memo::new(),
            codes_of_slices: Codes::default(),
            result: Factorization { codes: memory::with_capacity(n_rows)?, first_rows: Vec::new() },
        })
    }

    /// Encodes the next `rows`. A cell of up to 8 bytes is its own key, which is quick to compare.
    fn read(&mut self, rows: Range<usize>) -> Result<()> {
        let column = self.column;
        let mut words = [0; TILE_ROWS];
        let words = &mut words[..rows.len()];
        match column.cell(rows.start).len() {
            1 => read_words::<1>(column, rows.start, words),
            2 => read_words::<2>(column, rows.start, words),
            4 => read_words::<4>(column, rows.start, words),
            8 => read_words::<8>(column, rows.start, words),
            _ => {
                return self.result.extend(&mut self.codes_of_slices, rows.map(|i| column.cell(i)));
            }
        }
        if rows.start == 0 || self.result.first_rows.len() > MAX_MEMO_CELLS {
            return self.result.extend(&mut self.codes_of_words, words.iter().copied());
        }
        self.extend_by_memo(words)
    }

    /// Encodes the next `words` of a column that already has a code.
    fn extend_by_memo(&mut self, words: &[u64]) -> Result<()> {
        if self.memo.is_empty() {
            // Any true entry serves for an empty slot.
            let known = self.codes_of_words.iter().next().expect("a tile has been read");
            self.memo = memory::filled((*known.0, *known.1), MEMO_SLOTS)?;
        }
        let memo = &mut self.memo[..MEMO_SLOTS];
        let first_row = self.result.codes.len();
        let mut codes = [0; TILE_ROWS];
        for (i, (code, &word)) in codes.iter_mut().zip(words).enumerate() {
            let slot = &mut memo[memo_slot(word)];
            if slot.0 != word {
                *slot = (word, self.result.code_of(&mut self.codes_of_words, word, first_row + i)?);
            }
            *code = slot.1;
        }
        self.result.codes.extend_from_slice(&codes[..words.len()]);
        Ok(())
    }
}

/// Fibonacci hashing (Knuth, 1973), after a fold, since round floats differ in their high bits.
#[inline(always)]
fn memo_slot(word: u64) -> usize {
    let product = (word ^ (word >> 44)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (product >> (u64::BITS - MEMO_SLOTS.ilog2())) as usize
}

/// Reads cells of `SIZE` bytes as integers, from the row `first` on.
#[inline(always)]
fn read_words<const SIZE: usize>(column: &impl FixedCells, first: usize, words: &mut [u64]) {
    let as_word = |cell: &[u8]| {
        let mut bytes = [0; 8];
        bytes[..SIZE].copy_from_slice(&cell[..SIZE]);
        u64::from_le_bytes(bytes)
    };
    if let Some(all) = column.contiguous() {
        let cells = all[first * SIZE..].chunks_exact(SIZE);
        words.iter_mut().zip(cells).for_each(|(word, cell)| *word = as_word(cell));
    } else {
        words.iter_mut().zip(first..).for_each(|(word, row)| *word = as_word(column.cell(row)));
    }
}

impl Factorization {
    /// Appends the codes of the next `keys`.
    fn extend<K: Hash + Eq>(
        &mut self,
        known: &mut Codes<K>,
        keys: impl Iterator<Item = K>,
    ) -> Result<()> {
        for key in keys {
            let code = self.code_of(known, key, self.codes.len())?;
            self.codes.push(code);
        }
        Ok(())
    }

    /// The code of the `key` in a `row`, which is added to the `known` ones if it is new.
    #[inline(always)]
    fn code_of<K: Hash + Eq>(&mut self, known: &mut Codes<K>, key: K, row: usize) -> Result<u32> {
        match known.get(&key) {
            Some(&code) => Ok(code),
            None => self.add(known, key, row),
        }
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
