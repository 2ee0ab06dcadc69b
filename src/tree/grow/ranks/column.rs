//! The ranks of one column, in the narrowest type that holds them.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::u8x64;

use super::keys::NodeKeys;
use super::ranking::Ranking;
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit, for_each_where, vectorized};
use crate::tree::grow::mask::bit_mask;
use crate::tree::grow::sample::NodeSample;
use crate::{Context, Error, Float, Result, memory};

/// A category's code has to be below this, whatever the number of categories.
const MAX_CATEGORIES: u32 = 1 << 30;

/// The number of evenly spaced rows that are looked at to find a dominant rank. It is a heuristic.
const ROWS_SAMPLED: usize = 16;

/// A node looks its rows up in a sparse column, and does not scan it, if the column has more than
/// this many entries for each sample. It is a heuristic for the cost of a binary search.
const ENTRIES_PER_LOOKUP: usize = 16;

pub(super) enum Storage {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    /// The stored rows in increasing order, and their ranks. All others have the dominant rank.
    Sparse {
        rows: Vec<u32>,
        ranks: Vec<u32>,
    },
}

pub(crate) struct RankedColumn {
    pub(super) storage: Storage,
    /// The number of distinct values or of categories, which is also the rank of a missing value.
    pub n_values: u32,
    /// The largest rank that a row has. For a sparse column it is only a bound.
    pub max_rank: u32,
    pub is_categorical: bool,
    /// The value of each rank. Empty if there is no room for them.
    pub(super) values: Vec<f64>,
    /// The rank of zero in a sparse column, or one that most rows have in a column of bytes.
    pub dominant_rank: Option<u32>,
}

impl RankedColumn {
    /// A dense column of categories, whose `values` are their codes. It is this `feature`.
    pub(super) fn categorical<T: Float>(
        values: &[T],
        n_categories: u32,
        feature: usize,
    ) -> Result<Self> {
        let code = |value: &T| category_code(value.f64(), n_categories, feature);
        let ranks = memory::try_collect(values.iter().map(code))?;
        let ranking = Ranking { ranks, n_distinct: n_categories, distinct: Vec::new() };
        Ok(Self { is_categorical: true, ..Self::dense(ranking)? })
    }

    /// A dense column of numbers.
    pub(super) fn dense(Ranking { ranks, n_distinct, distinct }: Ranking) -> Result<Self> {
        let max_rank = ranks.iter().copied().fold(0, u32::max);
        let mut dominant_rank = None;
        let storage = if max_rank <= u8::MAX.into() {
            let bytes = memory::collect(ranks.iter().map(|&rank| rank as u8))?;
            dominant_rank = find_dominant_rank(&bytes);
            Storage::U8(bytes)
        } else if max_rank <= u16::MAX.into() {
            Storage::U16(memory::collect(ranks.iter().map(|&rank| rank as u16))?)
        } else {
            Storage::U32(ranks)
        };

        Ok(Self {
            storage,
            n_values: n_distinct,
            max_rank,
            is_categorical: false,
            values: distinct,
            dominant_rank,
        })
    }

    /// Ranks a column that has `values` in some `rows`, and zero in the others.
    pub(super) fn sparse<T: Float>(rows: &[u32], values: &[T], ctx: Context) -> Result<Self> {
        let with_zero = memory::collect(values.iter().copied().chain([T::zero()]))?;
        let Ranking { mut ranks, n_distinct, distinct } =
            Ranking::new(&with_zero, size_of_val(values), ctx)?;
        let rank_of_zero = ranks.pop();

        Ok(Self {
            storage: Storage::Sparse { rows: memory::copy(rows)?, ranks },
            n_values: n_distinct,
            max_rank: n_distinct,
            is_categorical: false,
            values: distinct,
            dominant_rank: rank_of_zero,
        })
    }

    /// Calls `each` with the position of every one of `rows`, and its rank. The column is dense.
    #[inline(always)]
    pub(super) fn for_each_rank(
        &self,
        rows: impl Iterator<Item = usize>,
        mut each: impl FnMut(usize, u32),
    ) {
        #[inline(always)]
        fn visit<R: Copy + Into<u32>>(
            ranks: &[R],
            rows: impl Iterator<Item = usize>,
            each: &mut impl FnMut(usize, u32),
        ) {
            for (position, row) in rows.enumerate() {
                each(position, ranks[row].into());
            }
        }

        match &self.storage {
            Storage::U8(ranks) => visit(ranks, rows, &mut each),
            Storage::U16(ranks) => visit(ranks, rows, &mut each),
            Storage::U32(ranks) => visit(ranks, rows, &mut each),
            Storage::Sparse { .. } => unreachable!("sparse columns are gathered"),
        }
    }

    /// Sets in each of the `words` the bits of one row's rank, shifted left. The column is dense.
    pub(super) fn add_shifted_ranks(&self, rows: Range<usize>, shift: u32, words: &mut [u32]) {
        fn add<R: Copy + Into<u32>>(ranks: &[R], shift: u32, words: &mut [u32]) {
            words.iter_mut().zip(ranks).for_each(|(word, &rank)| *word |= rank.into() << shift);
        }

        match &self.storage {
            Storage::U8(ranks) => add(&ranks[rows], shift, words),
            Storage::U16(ranks) => add(&ranks[rows], shift, words),
            Storage::U32(ranks) => add(&ranks[rows], shift, words),
            Storage::Sparse { .. } => unreachable!("sparse columns are not packed"),
        }
    }

    /// Calls `each` with every row whose rank is not the dominant one, in order, and that rank.
    #[inline(always)]
    pub fn for_each_listed(&self, mut each: impl FnMut(usize, u32)) {
        match (&self.storage, self.dominant_rank) {
            (Storage::Sparse { rows, ranks }, dominant) => {
                let listed = rows.iter().zip(ranks).filter(|&(_, &rank)| Some(rank) != dominant);
                listed.for_each(|(&row, &rank)| each(row as usize, rank));
            }
            (Storage::U8(ranks), Some(dominant)) => {
                let is_listed = |rank: u8| rank != dominant as u8;
                for (first, block) in (0..).step_by(64).zip(ranks.chunks(64)) {
                    let mask = vectorized!(simd => bit_mask(simd, block, is_listed));
                    for_each_bit(mask, |bit| each(first + bit, block[bit].into()));
                }
            }
            (Storage::U8(ranks), None) => self.for_each_rank(0..ranks.len(), each),
            (Storage::U16(ranks), _) => self.for_each_rank(0..ranks.len(), each),
            (Storage::U32(ranks), _) => self.for_each_rank(0..ranks.len(), each),
        }
    }

    /// The rank of one `row`.
    #[inline(always)]
    pub fn rank_of(&self, row: u32) -> u32 {
        match &self.storage {
            Storage::U8(ranks) => ranks[row as usize].into(),
            Storage::U16(ranks) => ranks[row as usize].into(),
            Storage::U32(ranks) => ranks[row as usize],
            Storage::Sparse { rows, ranks } => {
                let stored = rows.binary_search(&row).ok().map(|entry| ranks[entry]);
                stored.or(self.dominant_rank).expect("zero has a rank in a sparse column")
            }
        }
    }

    /// The rank of every row, if the column is numeric, its ranks are bytes, and none is dominant.
    pub fn numeric_bytes(&self) -> Option<&[u8]> {
        let Storage::U8(ranks) = &self.storage else { return None };
        (self.dominant_rank.is_none() && !self.is_categorical).then_some(ranks)
    }

    pub(super) fn n_bytes(&self) -> usize {
        let rank_bytes = match &self.storage {
            Storage::U8(ranks) => size_of_val(&ranks[..]),
            Storage::U16(ranks) => size_of_val(&ranks[..]),
            Storage::U32(ranks) => size_of_val(&ranks[..]),
            Storage::Sparse { rows, ranks } => size_of_val(&rows[..]) + size_of_val(&ranks[..]),
        };
        rank_bytes + size_of_val(&self.values[..])
    }
}

/// The rank of a value of a categorical `feature`.
#[inline]
fn category_code(value: f64, n_categories: u32, feature: usize) -> Result<u32> {
    let codes = 0.0..f64::from(n_categories.min(MAX_CATEGORIES));
    if value.is_nan() {
        Ok(n_categories)
    } else if value.fract() == 0.0 && codes.contains(&value) {
        Ok(value as u32)
    } else {
        Err(Error::Input(format!(
            "Column {feature} has {n_categories} categories, so {value} is no code of one."
        )))
    }
}

/// A rank that over three quarters of the rows have, unless a sample of them hides it.
fn find_dominant_rank(ranks: &[u8]) -> Option<u32> {
    // A rank that most of the sample has wins the vote of Boyer and Moore (1991).
    let mut candidate = 0;
    let mut lead = 0;
    for &rank in ranks.iter().step_by(ranks.len().div_ceil(ROWS_SAMPLED)) {
        candidate = select_unpredictable(lead == 0, rank, candidate);
        lead += 2 * i32::from(rank == candidate) - 1;
    }
    let count: u32 = ranks.iter().map(|&rank| u32::from(rank == candidate)).sum();
    (4 * count as usize > 3 * ranks.len()).then_some(candidate.into())
}

/// Adds to `out` the `samples` whose rank in a column of bytes is not the `dominant` one.
#[inline(always)]
pub(super) fn list_byte_ranks(
    ranks: &[u8],
    dominant: u8,
    samples: &[NodeSample],
    out: &mut NodeKeys,
) -> Result<()> {
    memory::reserve(&mut out.listed, samples.len())?;
    memory::reserve(&mut out.positions, samples.len())?;
    vectorized!(simd => list_byte_ranks_kernel(simd, ranks, dominant, samples, out));
    Ok(())
}

#[inline(always)]
fn list_byte_ranks_kernel<S: Simd>(
    simd: S,
    ranks: &[u8],
    dominant: u8,
    samples: &[NodeSample],
    out: &mut NodeKeys,
) {
    let mut block = [dominant; 64];
    for (first, samples) in (0..).step_by(64).zip(samples.chunks(64)) {
        block[samples.len()..].fill(dominant);
        for (rank, sample) in block.iter_mut().zip(samples) {
            *rank = ranks[sample.row as usize];
        }

        let is_listed = u8x64::load_array_ref(simd, &block).simd_ne(dominant).to_bitmask();
        for_each_bit(
            is_listed,
            #[inline(always)]
            |bit| {
                out.positions.push(first + bit as u32);
                out.listed.push(block[bit % 64].into());
            },
        );
    }
}

/// Adds to `out` the `samples` whose rank in a sparse column is not the implicit key of `out`. The
/// column stores `ranks` for its `rows`.
#[inline(always)]
pub(super) fn list_sparse_ranks(
    rows: &[u32],
    ranks: &[u32],
    samples: &[NodeSample],
    position_of: &[u32],
    out: &mut NodeKeys,
) -> Result<()> {
    let max_listed = samples.len().min(rows.len());
    memory::reserve(&mut out.listed, max_listed)?;
    memory::reserve(&mut out.positions, max_listed)?;
    let implicit = out.implicit;
    let mut list = |position: usize, entry: usize| {
        if Some(ranks[entry]) != implicit {
            out.positions.push(position as u32);
            out.listed.push(ranks[entry]);
        }
    };

    if ENTRIES_PER_LOOKUP * samples.len() < rows.len() {
        for (position, sample) in samples.iter().enumerate() {
            if let Ok(entry) = rows.binary_search(&sample.row) {
                list(position, entry);
            }
        }
    } else {
        // A row of another node has a stale position, at which some other row is found.
        let position = |entry: usize| position_of[rows[entry] as usize] as usize;
        let is_in_node =
            |entry: usize| samples[position(entry).min(samples.len() - 1)].row == rows[entry];
        for_each_where(rows.len(), is_in_node, |entry| list(position(entry), entry));
    }
    Ok(())
}
