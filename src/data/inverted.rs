//! An inverted index of a few sparse rows, which lists for each feature the rows that have it.
//!
//! A dot product through the index costs a multiply-add for each feature that both rows have.
//! Hashed text has a million columns, of which a few rows use hundreds. So only the columns in use
//! have a list, and a column finds its list by its rank in a bit set (Jacobson, 1989). The width
//! then costs two bits for each column.

use bytemuck::{Pod, Zeroable};

use crate::simd::vectorized;
use crate::{Csr, CsrView, Float, Rows, memory};

/// The columns in a [`Word`].
const WORD_COLUMNS: usize = u32::BITS as usize;

/// Consecutive columns of the bit set.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Word {
    /// A bit for each column that is in use.
    used: u32,
    /// The number of earlier columns that are in use. It is set only if some of these are.
    first_rank: u32,
}

/// The position of `column` among those that are in use, if it is one of them.
#[inline(always)]
fn rank(words: &[Word], column: usize) -> Option<u32> {
    let Word { used, first_rank } = words[column / WORD_COLUMNS];
    let bit = 1 << (column % WORD_COLUMNS);
    if used & bit == 0 { None } else { Some(first_rank + (used & (bit - 1)).count_ones()) }
}

/// Sparse rows, by column.
pub(crate) struct InvertedRows<C> {
    words: Vec<Word>,
    /// A row for each column that is in use.
    lists: Csr<C>,
}

impl<C: Float> InvertedRows<C> {
    pub fn new(rows: CsrView<C>) -> Self {
        let n_words = rows.n_cols().div_ceil(WORD_COLUMNS);
        let mut words: Vec<Word> = memory::or_unwind(memory::zeros(n_words));
        let columns = || (0..rows.n_rows()).flat_map(|i| rows.row(i).0).map(|&j| j as usize);

        // Any order of the words would do, but the transposition expects ascending columns.
        let mut used_words = memory::or_unwind(memory::with_capacity(rows.values().len()));
        for column in columns() {
            let word = &mut words[column / WORD_COLUMNS];
            if word.used == 0 {
                used_words.push((column / WORD_COLUMNS) as u32);
            }
            word.used |= 1 << (column % WORD_COLUMNS);
        }
        used_words.sort_unstable();
        let mut n_used = 0;
        for index in used_words {
            let word = &mut words[index as usize];
            word.first_rank = n_used;
            n_used += word.used.count_ones();
        }

        let starts = (0..=rows.n_rows()).map(|i| rows.entry_range(0..i).end);
        let ranks = columns().filter_map(|column| rank(&words, column));
        let narrow = Csr::from_parts(
            memory::or_unwind(memory::collect(starts)),
            memory::or_unwind(memory::collect(ranks)),
            memory::or_unwind(memory::copy(rows.values())),
            n_used as usize,
        );
        Self { words, lists: narrow.view().transposed() }
    }

    pub fn n_rows(&self) -> usize {
        self.lists.view().n_cols()
    }

    /// Fills a row of `stride` values of `out`, for each row of `left`, with its dot products.
    pub fn dot_products(&self, left: Rows<C>, stride: usize, out: &mut [C]) {
        out.fill(C::zero());
        vectorized!(_simd => self.add_dot_products(left, stride, out));
    }

    #[inline(always)]
    fn add_dot_products(&self, left: Rows<C>, stride: usize, out: &mut [C]) {
        let lists = self.lists.view();
        for (i, out) in out.chunks_exact_mut(stride).enumerate() {
            left.row(i).for_each(
                #[inline(always)]
                |column, left_value| {
                    let Some(rank) = rank(&self.words, column) else { return };
                    let (right_rows, right_values) = lists.row(rank as usize);
                    for (&j, &right_value) in right_rows.iter().zip(right_values) {
                        out[j as usize] += C::of(left_value) * right_value;
                    }
                },
            );
        }
    }
}
