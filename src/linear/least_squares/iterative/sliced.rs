//! A sparse matrix B, laid out for many products of the form Bᵀ f(B v).
//!
//! A loop over short rows of random lengths spends most of its time on mispredicted branches. So
//! the owner puts the rows in order of length, and eight at a time are padded to one length and
//! interleaved, as in the sliced ELLPACK format of Kreutzer and others (2014). A long row is a
//! slice by itself. Both products are made while a slice is in cache, so they read the matrix once.

use std::ops::Range;

use crate::{Context, Matrix, Result, memory};

/// The entries in a block, and so the rows in a slice. They are summed side by side.
const LANES: usize = 8;

/// A row longer than this is a slice by itself, which bounds the padding. A heuristic.
const MAX_SHORT_LEN: usize = 128;

/// The slices in one task of the copy, and between two checks for cancellation.
const BATCH_SLICES: usize = 256;

/// Each group of slices is a task with column sums of its own. To repay those, it has this many
/// entries for each column, unless there are only two groups, and this many in all. Heuristics.
const MIN_ENTRIES_PER_COLUMN: usize = 8;
const MIN_GROUP_ENTRIES: usize = 1 << 14;
const MAX_GROUPS: usize = 64;

/// Consecutive rows that are stored together.
struct Slice {
    rows: Range<usize>,
    blocks: Range<usize>,
    /// Whether one row takes all the lanes.
    is_long: bool,
}

impl Slice {
    /// For each lane, the multiplier of its row, given the `scores` of the rows.
    #[inline(always)]
    fn multipliers(
        &self,
        scores: [f64; LANES],
        multiplier: &impl Fn(usize, f64, &mut [f64; 2]) -> f64,
        totals: &mut [f64; 2],
    ) -> [f64; LANES] {
        if self.is_long {
            return [multiplier(self.rows.start, scores[0], totals); LANES];
        }
        // A loop of constant length keeps the scores in registers.
        let mut factors = [0.0; LANES];
        for lane in 0..LANES {
            if lane < self.rows.len() {
                factors[lane] = multiplier(self.rows.start + lane, scores[lane], totals);
            }
        }
        factors
    }
}

pub(super) struct SlicedMatrix {
    slices: Vec<Slice>,
    /// The entries, in blocks. Padding is a zero in the first column.
    columns: Vec<u32>,
    values: Vec<f64>,
    n_cols: usize,
    /// Ranges of slices, of about equal work.
    groups: Vec<Range<usize>>,
}

/// Appends entries to one row.
pub(super) struct RowWriter<'a> {
    columns: &'a mut [u32],
    values: &'a mut [f64],
    next: usize,
    stride: usize,
}

impl RowWriter<'_> {
    #[inline(always)]
    pub fn push(&mut self, column: u32, value: f64) {
        self.columns[self.next] = column;
        self.values[self.next] = value;
        self.next += self.stride;
    }
}

/// A sum for each column, in a part for each group of rows.
///
/// Each sum lies beside a copy of the column's value in the vector that is being multiplied. The
/// second product then finds its sums in the cache lines that the first has just read.
pub(super) struct ColumnSums(Matrix<[f64; 2]>);

impl ColumnSums {
    /// Adds `factor` times the sums of some `columns` to `out`.
    pub fn add_to(&self, out: &mut [f64], factor: f64, columns: Range<usize>) {
        for part in self.0.view().rows() {
            for (out, [_, sum]) in out.iter_mut().zip(&part[columns.clone()]) {
                *out += factor * sum;
            }
        }
    }
}

impl SlicedMatrix {
    /// The matrix whose rows have these `lengths`, and are each written by `fill`.
    pub fn new(
        lengths: &[u32],
        n_cols: usize,
        fill: impl Fn(usize, RowWriter) + Sync,
        ctx: Context,
    ) -> Result<Self> {
        let slices = cut_into_slices(lengths)?;
        let n_blocks = slices.last().map_or(0, |slice| slice.blocks.end);
        let advice = "Use fewer rows or features.";
        let mut columns = memory::matrix_of_zeros(n_blocks, LANES, "A copy of X", advice)?;
        let mut values = memory::matrix_of_zeros(n_blocks, LANES, "A copy of X", advice)?;

        let mut rest = (&mut columns[..], &mut values[..]);
        let tasks = slices.chunks(BATCH_SLICES).map(|batch| {
            let len = LANES * (batch[batch.len() - 1].blocks.end - batch[0].blocks.start);
            (batch, rest.0.split_off_mut(..len).zip(rest.1.split_off_mut(..len)))
        });
        ctx.for_work(4 * LANES * n_blocks).for_each(tasks, |(batch, entries)| {
            let (columns, values) = entries.expect("the batches fit in the whole");
            for slice in batch {
                let start = LANES * (slice.blocks.start - batch[0].blocks.start);
                let stride = if slice.is_long { 1 } else { LANES };
                for (next, row) in (start..).zip(slice.rows.clone()) {
                    fill(row, RowWriter { columns, values, next, stride });
                }
            }
            Ok(())
        })?;

        let groups = cut_into_groups(&slices, values.len(), n_cols);
        Ok(Self { slices, columns, values, n_cols, groups })
    }

    /// The number of entries, padding included.
    pub fn n_entries(&self) -> usize {
        self.values.len()
    }

    /// Room for the results of [`sweep`](Self::sweep).
    pub fn new_sums(&self) -> Result<ColumnSums> {
        let advice = "Use fewer features.";
        Matrix::zeros(self.groups.len(), self.n_cols, "A table of sums", advice).map(ColumnSums)
    }

    /// B `vector`, on one thread.
    pub fn multiply(&self, vector: &[f64]) -> Result<Vec<f64>> {
        let of_slice =
            |slice: &Slice| self.scores(slice, |j| vector[j]).into_iter().take(slice.rows.len());
        memory::collect(self.slices.iter().flat_map(of_slice))
    }

    /// Sets the `sums` to Σ term(b) f over the entries b of each column.
    ///
    /// A row's f is `multiplier(row, score, totals)`. The scores are B `vector`, or else zeros. The
    /// multiplier may add to two `totals`, which are returned.
    pub fn sweep(
        &self,
        vector: Option<&[f64]>,
        multiplier: impl Fn(usize, f64, &mut [f64; 2]) -> f64 + Sync,
        term: impl Fn(f64) -> f64 + Sync,
        sums: &mut ColumnSums,
        ctx: Context,
    ) -> Result<[f64; 2]> {
        let tasks = self.groups.iter().zip(sums.0.chunks_mut(1));
        let parts = ctx.for_work(2 * self.n_entries()).map(tasks, |(group, cells)| {
            match vector {
                Some(vector) => {
                    cells.iter_mut().zip(vector).for_each(|(cell, &value)| *cell = [value, 0.0])
                }
                None => cells.fill([0.0; 2]),
            }
            let mut totals = [0.0; 2];
            for batch in self.slices[group.clone()].chunks(BATCH_SLICES) {
                ctx.check_interrupt()?;
                for slice in batch {
                    let scores = if vector.is_some() {
                        self.scores(slice, |j| cells[j][0])
                    } else {
                        [0.0; LANES]
                    };
                    let factors = slice.multipliers(scores, &multiplier, &mut totals);
                    for (columns, values) in self.blocks(slice) {
                        for lane in 0..LANES {
                            cells[columns[lane] as usize][1] += term(values[lane]) * factors[lane];
                        }
                    }
                }
            }
            Ok(totals)
        })?;
        Ok(add_pairs(&parts))
    }

    #[inline(always)]
    fn blocks(&self, slice: &Slice) -> impl Iterator<Item = (&[u32; LANES], &[f64; LANES])> {
        let (columns, _) = self.columns.as_chunks();
        let (values, _) = self.values.as_chunks();
        columns[slice.blocks.clone()].iter().zip(&values[slice.blocks.clone()])
    }

    /// The dot product of each row of a `slice` with the `vector` of this value for each column.
    #[inline(always)]
    fn scores(&self, slice: &Slice, vector: impl Fn(usize) -> f64) -> [f64; LANES] {
        let mut scores = [0.0; LANES];
        for (columns, values) in self.blocks(slice) {
            for lane in 0..LANES {
                scores[lane] += values[lane] * vector(columns[lane] as usize);
            }
        }
        if slice.is_long {
            scores[0] = scores.iter().sum();
        }
        scores
    }
}

/// The totals of the two sums that each task returned.
pub(super) fn add_pairs(pairs: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|index| pairs.iter().map(|pair| pair[index]).sum())
}

/// The slices of rows of these `lengths`. A slice ends early before a row that is longer than its
/// first.
fn cut_into_slices(lengths: &[u32]) -> Result<Vec<Slice>> {
    let mut slices = Vec::new();
    let mut first = 0;
    let mut n_blocks = 0;
    while first < lengths.len() {
        let len = lengths[first] as usize;
        let is_long = len > MAX_SHORT_LEN;
        let n_fitting =
            lengths[first..].iter().take(LANES).take_while(|&&other| other as usize <= len).count();
        let rows = first..first + if is_long { 1 } else { n_fitting };
        let blocks = n_blocks..n_blocks + if is_long { len.div_ceil(LANES) } else { len };
        first = rows.end;
        n_blocks = blocks.end;
        memory::push(&mut slices, Slice { rows, blocks, is_long })?;
    }
    Ok(slices)
}

/// The groups of some `slices`. Their number is a power of two.
fn cut_into_groups(slices: &[Slice], n_entries: usize, n_cols: usize) -> Vec<Range<usize>> {
    let repaid = (n_entries / (MIN_ENTRIES_PER_COLUMN * n_cols)).max(2);
    let n_groups = 1 << repaid.min(n_entries / MIN_GROUP_ENTRIES).clamp(1, MAX_GROUPS).ilog2();

    let work_before = |slice: &Slice| LANES * slice.blocks.start + slice.rows.start;
    let total_work = n_entries + slices.last().map_or(0, |slice| slice.rows.end);
    let start = |group: usize| {
        slices.partition_point(|slice| work_before(slice) < total_work * group / n_groups)
    };
    (0..n_groups).map(|group| start(group)..start(group + 1)).collect()
}

/// Sorts `items` from the greatest `length` to the least, by a stable counting sort.
pub(super) fn sort_by_length(items: &mut [u32], length: impl Fn(u32) -> usize) -> Result<()> {
    let longest = items.iter().map(|&item| length(item)).max().unwrap_or(0);
    let mut next: Vec<usize> = memory::zeros(longest + 2)?;
    items.iter().for_each(|&item| next[longest - length(item) + 1] += 1);
    for rank in 1..next.len() {
        next[rank] += next[rank - 1];
    }
    for item in memory::copy(items)? {
        let position = &mut next[longest - length(item)];
        items[*position] = item;
        *position += 1;
    }
    Ok(())
}
