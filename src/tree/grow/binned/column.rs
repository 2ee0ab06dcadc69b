//! Cuts a numeric column into bins of consecutive ranks, which have about equally many rows.
//!
//! A bin is *pure* if it has one rank, and otherwise *mixed*. The rows of the mixed bins are put in
//! order by a counting sort, so the cost is O(n).

use std::ops::Range;

use crate::tree::grow::ranks::RankedColumn;
use crate::{Result, memory};

/// The most bins that a column aims for. With more, the histograms of the columns that are summed
/// together would take much of the second-level cache.
const MAX_TARGET_BINS: usize = 512;

/// A column with at most this many ranks for each bin that it aims for has only pure bins. It is a
/// heuristic: they are more, but none has to be swept.
const MAX_PURE_RANKS_PER_BIN: usize = 2;

#[derive(Clone, Copy)]
struct Bin {
    first_rank: u32,
    /// Where its rows end in `sorted_rows`.
    rows_end: u32,
}

/// The bins of one column, of which the last is for missing values. One that is categorical
/// or constant has none.
#[derive(Default)]
pub(super) struct BinnedColumn {
    bins: Vec<Bin>,
    /// The rows of the mixed bins, in order of rank.
    sorted_rows: Vec<u32>,
    /// The index of its first bin in a histogram.
    pub offset: usize,
    /// The pure bin of the column's dominant rank, whose rows are not listed anywhere.
    pub dominant_bin: Option<usize>,
    /// The number of rows outside the dominant bin.
    pub n_listed: usize,
    /// Whether every row has the dominant rank.
    pub is_constant: bool,
}

impl BinnedColumn {
    pub fn new(column: &RankedColumn) -> Result<Self> {
        if column.is_categorical {
            return Ok(Self::default());
        }
        let mut counts: Vec<u32> = memory::zeros(column.n_values as usize + 1)?;
        column.for_each_listed(|_, rank| counts[rank as usize] += 1);
        let n_listed = counts.iter().map(|&count| count as usize).sum();
        if n_listed == 0 {
            return Ok(Self { is_constant: true, ..Self::default() });
        }
        let mut binned = Self { n_listed, ..Self::default() };

        // Each rank's count becomes the index of its next row in `sorted_rows`.
        const UNSORTED: u32 = u32::MAX;
        let mut rows_end = 0;
        for ranks in cut(&counts, n_listed, column.dominant_rank)? {
            for count in &mut counts[ranks.clone()] {
                match ranks.len() {
                    1 => *count = UNSORTED,
                    _ => rows_end += std::mem::replace(count, rows_end),
                }
            }
            let first_rank = ranks.start as u32;
            if column.dominant_rank == Some(first_rank) {
                binned.dominant_bin = Some(binned.bins.len());
            }
            memory::push(&mut binned.bins, Bin { first_rank, rows_end })?;
        }

        if rows_end > 0 {
            binned.sorted_rows = memory::zeros(rows_end as usize)?;
            column.for_each_listed(|row, rank| {
                let next = &mut counts[rank as usize];
                if *next != UNSORTED {
                    binned.sorted_rows[*next as usize] = row as u32;
                    *next += 1;
                }
            });
        }
        Ok(binned)
    }

    /// The indices of its bins in a histogram.
    #[inline(always)]
    pub fn span(&self) -> Range<usize> {
        self.offset..self.offset + self.bins.len()
    }

    #[inline(always)]
    pub fn has_mixed_bins(&self) -> bool {
        !self.sorted_rows.is_empty()
    }

    #[inline(always)]
    pub fn first_rank(&self, bin: usize) -> u32 {
        self.bins[bin].first_rank
    }

    /// The rows of a mixed `bin`, in order of rank. A pure one has none.
    #[inline(always)]
    pub fn sorted_rows(&self, bin: usize) -> &[u32] {
        let start = bin.checked_sub(1).map_or(0, |previous| self.bins[previous].rows_end);
        &self.sorted_rows[start as usize..self.bins[bin].rows_end as usize]
    }

    /// Fills `out` with the bin of each rank.
    pub fn list_bins_of_ranks(&self, out: &mut Vec<u16>) -> Result<()> {
        out.clear();
        for (bin, next) in (0..).zip(&self.bins[1..]) {
            memory::resize(out, next.first_rank as usize, bin)?;
        }
        memory::push(out, self.bins.len() as u16 - 1)
    }
}

/// The ranks of each bin, given the `counts` of the ranks, which add up to `n_listed`.
///
/// A node's cost grows with the number of bins, and with the rows of those that it sweeps. The
/// square root balances the two. It also keeps the slack of a bin's bound near the gain of noise.
fn cut(counts: &[u32], n_listed: usize, dominant: Option<u32>) -> Result<Vec<Range<usize>>> {
    let n_bins = n_listed.isqrt().clamp(1, MAX_TARGET_BINS);
    let are_pure = counts.len() <= MAX_PURE_RANKS_PER_BIN * n_bins;
    let bin_rows = if are_pure { 0 } else { n_listed.div_ceil(n_bins) };
    let stands_alone = |rank: usize| {
        counts[rank] as usize >= bin_rows
            || rank + 1 == counts.len()
            || dominant == Some(rank as u32)
    };

    let mut bins = Vec::new();
    let mut start = 0;
    let mut n_rows = 0;
    for (rank, &count) in counts.iter().enumerate() {
        n_rows += count as usize;
        if n_rows >= bin_rows || stands_alone(rank) || stands_alone(rank + 1) {
            memory::push(&mut bins, start..rank + 1)?;
            start = rank + 1;
            n_rows = 0;
        }
    }
    Ok(bins)
}
