//! Centres stored by column, without their blocks of zeros.
//!
//! A *block* is one column's values in eight consecutive centres, and only blocks that are not all
//! zero are stored. So a rare word has one, as in an inverted index, and a common word has all of
//! them, as in a dense table. A column lists a *slot* for each of its blocks, and the slots of the
//! missing ones lead to a shared block of zeros. So reading takes no branch, and stays in cache.
//! The columns are divided into *strips*, which threads build independently.

use std::hint::black_box;
use std::ops::Range;

use fearless_simd::f64x8;

use crate::data::typed;
use crate::error::require;
use crate::float::two_sum;
use crate::parallel::chunks;
use crate::simd::{
    Select, Simd, SimdBase, for_each_bit, prefetch_line, set_bits, vector, vectorized,
};
use crate::{Context, Data, Float, Matrix, Result, Rows, memory};

/// The centres in a block, whose values fill a cache line.
pub(super) const BLOCK_CENTERS: usize = 8;

/// The columns in a strip. It is a heuristic: a vocabulary should give many strips to each thread.
pub(super) const STRIP_COLUMNS: usize = 512;

/// One value for each of some consecutive centres.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub(super) struct Block(pub [f64; BLOCK_CENTERS]);

impl Block {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }
}

/// A compensated sum for each of some consecutive centres.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockSums {
    pub sums: Block,
    pub errors: Block,
}

impl BlockSums {
    #[inline(always)]
    pub fn add(&mut self, lane: usize, term: f64) {
        let (sum, error) = two_sum(self.sums.0[lane], term);
        self.sums.0[lane] = sum;
        self.errors.0[lane] += error;
    }
}

/// In each lane, the sum of the squares of some values, and how many of them are not zero.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    squares: BlockSums,
    counts: Block,
}

impl Totals {
    /// The steps are those of [`two_sum`], which the compiler does not vectorise here.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, values: f64x8<S>) {
        let BlockSums { sums, errors } = &mut self.squares;
        let before = sums.load(simd);
        let squares = values * values;
        let after = before + squares;
        let squares_rounded = after - before;
        let lost = (before - (after - squares_rounded)) + (squares - squares_rounded);
        *sums = Block(after.to_array());
        *errors = Block((errors.load(simd) + lost).to_array());

        let counts = self.counts.load(simd);
        self.counts = Block(values.simd_eq(0.0).select(counts, counts + 1.0).to_array());
    }
}

/// The size of one centre.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub squared_norm: f64,
    pub n_nonzeros: usize,
}

impl Size {
    /// From the lanes of some totals that cover the centre between them.
    ///
    /// Rows of unit norm often tie but for the rounding of these norms. A compensated sum is the
    /// true one correctly rounded, so ties fall the same way however the values were grouped.
    pub fn of<'a>(lanes: impl Iterator<Item = (&'a Totals, usize)>) -> Self {
        let mut sum = 0.0;
        let mut error = 0.0;
        let mut n_nonzeros = 0;
        for (Totals { squares, counts }, lane) in lanes {
            let (rounded, lost) = two_sum(sum, squares.sums.0[lane]);
            sum = rounded;
            error += squares.errors.0[lane] + lost;
            n_nonzeros += counts.0[lane] as usize;
        }
        Self { squared_norm: if sum.is_finite() { sum + error } else { sum }, n_nonzeros }
    }
}

/// The blocks of up to [`STRIP_COLUMNS`] consecutive columns.
pub(super) struct Strip {
    /// Where each column's slots start. The columns with no block share the first slots.
    starts: [u32; STRIP_COLUMNS],
    /// Positions in `blocks`, whose first is the block of zeros.
    slots: Vec<u32>,
    blocks: Vec<Block>,
    /// The totals of this strip's values, for each eight centres.
    totals: Vec<Totals>,
}

impl Default for Strip {
    fn default() -> Self {
        let starts = [0; STRIP_COLUMNS];
        Self { starts, slots: Vec::new(), blocks: Vec::new(), totals: Vec::new() }
    }
}

impl Strip {
    /// Makes this a strip of `k` centres that are all zero, keeping the memory.
    pub fn clear(&mut self, k: usize) -> Result<()> {
        let n_blocks = k.div_ceil(BLOCK_CENTERS);
        self.starts.fill(0);
        self.slots.clear();
        self.blocks.clear();
        self.totals.clear();
        memory::resize(&mut self.slots, n_blocks, 0)?;
        memory::push(&mut self.blocks, Block::default())?;
        memory::resize(&mut self.totals, n_blocks, Totals::default())
    }

    /// Stores the block with this `index` of a `column`, which has not been stored before.
    #[inline(always)]
    pub fn push<S: Simd>(
        &mut self,
        simd: S,
        column: usize,
        index: usize,
        block: Block,
    ) -> Result<()> {
        let start = &mut self.starts[column % STRIP_COLUMNS];
        if *start == 0 {
            *start = self.slots.len() as u32;
            memory::resize(&mut self.slots, *start as usize + self.totals.len(), 0)?;
        }
        self.slots[*start as usize + index] = self.blocks.len() as u32;
        self.totals[index].add(simd, block.load(simd));
        memory::push(&mut self.blocks, block)
    }

    /// Stores up to 64 `columns` of the `k` dense `centers`. `masks` has room for a mask for
    /// each index of a block.
    #[inline(always)]
    fn push_dense<S: Simd, T: Float>(
        &mut self,
        simd: S,
        centers: Rows<T>,
        k: usize,
        columns: Range<usize>,
        masks: &mut [u64],
    ) {
        masks.fill(0);
        for j in 0..k {
            let values = &centers.row(j).values()[columns.clone()];
            masks[j / BLOCK_CENTERS] |= vector::nonzero_mask(simd, values);
        }

        for bit in set_bits(masks.iter().fold(0, |any, mask| any | mask)) {
            let column = columns.start + bit;
            for (group, masks) in masks.chunks(u64::BITS as usize).enumerate() {
                let has_block = masks.iter().rev().fold(0, |all, mask| all << 1 | mask >> bit & 1);
                for_each_bit(
                    has_block,
                    #[inline(always)]
                    |offset| {
                        let index = group * u64::BITS as usize + offset;
                        let mut block = Block::default();
                        for (value, j) in block.0.iter_mut().zip(index * BLOCK_CENTERS..k) {
                            *value = centers.row(j).values()[column].f64();
                        }
                        memory::or_unwind(self.push(simd, column, index, block));
                    },
                );
            }
        }
    }
}

/// One column of the centres.
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    strip: &'a Strip,
    start: usize,
}

impl<'a> Column<'a> {
    /// Whether the column is zero in every centre.
    #[inline(always)]
    pub fn is_zero(self) -> bool {
        self.start == 0
    }

    /// Whether the block with this `index` is stored.
    #[inline(always)]
    pub fn has_block(self, index: usize) -> bool {
        self.strip.slots[self.start + index] != 0
    }

    #[inline(always)]
    pub fn block(self, index: usize) -> &'a Block {
        &self.strip.blocks[self.strip.slots[self.start + index] as usize]
    }

    /// `N` blocks, from the index `first` on.
    #[inline(always)]
    pub fn blocks<const N: usize>(self, first: usize) -> [&'a Block; N] {
        let slots = &self.strip.slots[self.start + first..][..N];
        let stored = &self.strip.blocks[..];
        let mut blocks = [&stored[slots[0] as usize]; N];
        for (block, &slot) in blocks.iter_mut().zip(slots) {
            *block = &stored[slot as usize];
        }
        blocks
    }

    /// Asks for the slots to be brought into cache.
    #[inline(always)]
    pub fn prefetch(self) {
        prefetch_line(&self.strip.slots[self.start]);
    }
}

/// `k` centres, by column.
#[derive(Default)]
pub(crate) struct CenterColumns {
    pub(super) k: usize,
    pub(super) strips: Vec<Strip>,
}

impl CenterColumns {
    /// From dense `centers`, in O(k d).
    pub fn new(centers: Data, ctx: Context) -> Result<Self> {
        let k = centers.n_rows();
        let d = centers.n_cols();
        // A strip's slots are counted in 32 bits.
        let n_slots = k.div_ceil(BLOCK_CENTERS) * (d.min(STRIP_COLUMNS) + 1);
        require(n_slots < u32::MAX as usize, "n_clusters", "smaller for so many features", k)?;
        let strips = ctx.for_work(8 * k * d).map(chunks(d, STRIP_COLUMNS), |columns| {
            let mut strip = Strip::default();
            strip.clear(k)?;
            let mut masks = memory::zeros(k.div_ceil(BLOCK_CENTERS))?;
            for first in columns.clone().step_by(u64::BITS as usize) {
                let columns = first..columns.end.min(first + u64::BITS as usize);
                typed!(centers, centers => {
                    vectorized!(simd => strip.push_dense(simd, centers, k, columns, &mut masks))
                });
            }
            Ok(strip)
        })?;
        Ok(Self { k, strips })
    }

    /// From a few `rows` of the sparse matrix `x`, in O(d) and the time to sort their values.
    pub fn of_rows(x: Data, rows: &[u32]) -> Result<Self> {
        let k = rows.len();
        let mut entries = Vec::new();
        for (j, &row) in rows.iter().enumerate() {
            typed!(x, x => x.row(row as usize).for_each(|column, value| {
                memory::or_unwind(memory::push(&mut entries, (column, j, value)));
            }));
        }
        entries.sort_unstable_by_key(|&(column, j, _)| (column, j));

        let n_strips = x.n_cols().div_ceil(STRIP_COLUMNS);
        let mut strips = memory::collect((0..n_strips).map(|_| Strip::default()))?;
        strips.iter_mut().try_for_each(|strip| strip.clear(k))?;
        let block_of = |&(column, j, _): &(usize, usize, f64)| (column, j / BLOCK_CENTERS);
        for entries in entries.chunk_by(|a, b| block_of(a) == block_of(b)) {
            let (column, index) = block_of(&entries[0]);
            let mut block = Block::default();
            entries.iter().for_each(|&(_, j, value)| block.0[j % BLOCK_CENTERS] = value);
            vectorized!(simd => strips[column / STRIP_COLUMNS].push(simd, column, index, block))?;
        }
        Ok(Self { k, strips })
    }

    pub fn n_centers(&self) -> usize {
        self.k
    }

    #[inline(always)]
    pub(super) fn column(&self, column: usize) -> Column<'_> {
        let strip = &self.strips[column / STRIP_COLUMNS];
        Column { strip, start: strip.starts[column % STRIP_COLUMNS] as usize }
    }

    /// The value of one `center` in a `column`.
    #[inline(always)]
    pub(super) fn get(&self, center: usize, column: usize) -> f64 {
        self.column(column).block(center / BLOCK_CENTERS).0[center % BLOCK_CENTERS]
    }

    /// Reads the centres in order, if they have at most `max_blocks`, to bring them into cache.
    ///
    /// Other cores wrote most of them. Met one at a time by a search, each such block would cost
    /// the whole latency of a transfer between caches.
    pub(super) fn warm_cache(&self, max_blocks: usize) {
        const SLOTS_PER_LINE: usize = size_of::<Block>() / size_of::<u32>();
        if self.strips.iter().map(|strip| strip.blocks.len()).sum::<usize>() > max_blocks {
            return;
        }
        for Strip { starts, slots, blocks, .. } in &self.strips {
            let indices = starts.iter().step_by(SLOTS_PER_LINE);
            let indices = indices.chain(slots.iter().step_by(SLOTS_PER_LINE));
            black_box(indices.fold(0, |all, index| all | index));
            black_box(blocks.iter().fold(0, |all, block| all | block.0[0].to_bits()));
        }
    }

    /// The size of each centre.
    pub(super) fn sizes(&self) -> Result<Vec<Size>> {
        memory::collect((0..self.k).map(|j| {
            let totals = self.strips.iter().map(|strip| &strip.totals[j / BLOCK_CENTERS]);
            Size::of(totals.map(|totals| (totals, j % BLOCK_CENTERS)))
        }))
    }

    /// Writes the centres out in full, over whatever `dense` held.
    pub fn write_dense(&self, dense: &mut Matrix<f64>, ctx: Context) -> Result<()> {
        let d = dense.n_cols();
        let tasks = dense.chunks_mut(BLOCK_CENTERS).zip(0..);
        ctx.for_work(self.k * d).for_each(tasks, |(centers, index)| {
            centers.fill(0.0);
            for column in (0..d).filter(|&column| self.column(column).has_block(index)) {
                let values = self.column(column).block(index).0;
                for (center, value) in centers.chunks_exact_mut(d).zip(values) {
                    center[column] = value;
                }
            }
            Ok(())
        })
    }
}
