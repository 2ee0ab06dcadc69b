//! Cluster means of sparse rows, computed column by column.
//!
//! Each column of the data is summed by cluster, and gives the same column of the centres. That
//! costs O(1) for each stored value, whatever the number of centres, and needs no table of k by d
//! sums. The sums are compensated, so the means are those of [`ClusterSums`] to the last bit or so.
//!
//! [`ClusterSums`]: crate::cluster::kmeans::means::ClusterSums

use std::mem::take;
use std::ops::Range;

use super::columns::{BLOCK_CENTERS, Block, BlockSums, CenterColumns, STRIP_COLUMNS, Strip};
use crate::cluster::kmeans::means::compensated_quotient;
use crate::cluster::kmeans::problem::{Problem, round_centers};
use crate::data::typed;
use crate::float::two_sum;
use crate::parallel::chunks;
use crate::simd::{Simd, set_bits, vector, vectorized};
use crate::{Context, Csr, CsrView, Float, Metric, Result, Rows, memory};

/// The cost of a stored value, as a rough number of multiply-adds.
const VALUE_WORK: usize = 16;

const MASK_BITS: usize = u64::BITS as usize;

/// The columns of sparse data, with each value multiplied by its row's factor in the sums.
pub(crate) struct WeightedColumns(Csr<f64>);

impl WeightedColumns {
    pub fn new(problem: Problem, ctx: Context) -> Result<Self> {
        let Problem { x, weights, metric } = problem;
        let factor = |i: usize| match metric {
            Metric::Cosine => {
                weights.get(i) * typed!(x, rows => vector::inverse_l2_norm(rows.row(i).values()))
            }
            _ => weights.get(i),
        };
        let factors = memory::collect((0..x.n_rows()).map(factor))?;
        typed!(x, rows => Self::of_rows(rows, &factors, ctx))
    }

    fn of_rows<T: Float>(rows: Rows<T>, factors: &[f64], ctx: Context) -> Result<Self> {
        let Rows::Sparse(rows) = rows else { unreachable!("dense rows have dense centres") };
        rows.map_transposed(ctx, |row, value| factors[row] * value.f64()).map(Self)
    }

    /// Writes the centres of the clusters that `labels` gives to `next`, and returns the squared
    /// distance that each has moved from `current`. An empty cluster keeps its centre.
    ///
    /// With `running_weights`, each current centre counts in its mean as a row of that weight, and
    /// the means are left in `f64`. Otherwise they are rounded to the precision of the data.
    pub fn next_centers(
        &self,
        problem: Problem,
        labels: &[u32],
        running_weights: Option<&[f64]>,
        current: &CenterColumns,
        next: &mut CenterColumns,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let n_blocks = current.k.div_ceil(BLOCK_CENTERS);
        let mut divisors = memory::filled(BlockSums::default(), n_blocks)?;
        for (row, &label) in labels.iter().enumerate() {
            let j = label as usize;
            divisors[j / BLOCK_CENTERS].add(j % BLOCK_CENTERS, problem.weights.get(row));
        }
        let mut carried_weights = memory::filled(Block::default(), n_blocks)?;
        for (j, &weight) in running_weights.unwrap_or_default().iter().enumerate() {
            let divisors = &mut divisors[j / BLOCK_CENTERS];
            if divisors.sums.0[j % BLOCK_CENTERS] > 0.0 {
                divisors.add(j % BLOCK_CENTERS, weight);
                carried_weights[j / BLOCK_CENTERS].0[j % BLOCK_CENTERS] = weight;
            }
        }

        let columns = self.0.view();
        let rounds = problem.x.is_f32() && running_weights.is_none();
        let mut pass = Pass { columns, labels, rounds, current, carried_weights, divisors };
        let squared_shifts = pass.run(next, ctx)?;
        if problem.metric != Metric::Cosine {
            return Ok(squared_shifts);
        }

        // A second pass scales the means to unit norm. Where the rows cancel, the centre stays.
        for (j, size) in next.sizes()?.into_iter().enumerate() {
            let BlockSums { sums, errors } = &mut pass.divisors[j / BLOCK_CENTERS];
            sums.0[j % BLOCK_CENTERS] *= size.squared_norm.sqrt();
            errors.0[j % BLOCK_CENTERS] *= size.squared_norm.sqrt();
        }
        pass.run(next, ctx)
    }
}

/// One pass over the columns.
struct Pass<'a> {
    columns: CsrView<'a, f64>,
    labels: &'a [u32],
    /// Whether the centres are rounded to `f32`.
    rounds: bool,
    current: &'a CenterColumns,
    /// The weight with which each current centre counts in its cluster's sums.
    carried_weights: Vec<Block>,
    /// What each cluster's sums are divided by. Where that is zero, the centre stays.
    divisors: Vec<BlockSums>,
}

/// One thread's buffers for a column. They are all zeros between columns.
struct ColumnScratch {
    sums: Vec<BlockSums>,
    /// A bit for each block that has a term in `sums`, or is stored in the current centres.
    is_used: Vec<u64>,
}

impl Pass<'_> {
    /// Fills `next`, and returns each centre's squared shift.
    fn run(&self, next: &mut CenterColumns, ctx: Context) -> Result<Vec<f64>> {
        let k = self.current.k;
        let n_blocks = self.divisors.len();
        let new_scratch = || ColumnScratch {
            sums: vec![BlockSums::default(); n_blocks],
            is_used: vec![0; n_blocks.div_ceil(MASK_BITS)],
        };

        next.k = k;
        let n_missing = self.current.strips.len() - next.strips.len();
        memory::extend(&mut next.strips, (0..n_missing).map(|_| Strip::default()))?;
        let tasks = chunks(self.columns.n_rows(), STRIP_COLUMNS).zip(&mut next.strips);
        let ctx = ctx.for_work(VALUE_WORK * self.columns.values().len() + self.columns.n_rows());
        let by_strip = ctx.map_with(tasks, new_scratch, |scratch, (columns, strip)| {
            strip.clear(k)?;
            let mut shifts = memory::filled(Block::default(), n_blocks)?;
            vectorized!(simd => self.fill_strip(simd, columns, scratch, strip, &mut shifts))?;
            Ok(shifts)
        })?;

        let total = |j: usize| {
            by_strip.iter().map(|shifts| shifts[j / BLOCK_CENTERS].0[j % BLOCK_CENTERS]).sum()
        };
        memory::collect((0..k).map(total))
    }

    #[inline(always)]
    fn fill_strip<S: Simd>(
        &self,
        simd: S,
        columns: Range<usize>,
        scratch: &mut ColumnScratch,
        strip: &mut Strip,
        squared_shifts: &mut [Block],
    ) -> Result<()> {
        for column in columns {
            self.load_column(column, scratch);
            for (word, mask) in scratch.is_used.iter_mut().enumerate() {
                for bit in set_bits(take(mask)) {
                    let index = word * MASK_BITS + bit;
                    let current = *self.current.column(column).block(index);
                    let sums = take(&mut scratch.sums[index]);
                    let next = self.divide(index, sums, current);

                    let mut has_value = false;
                    for lane in 0..BLOCK_CENTERS {
                        squared_shifts[index].0[lane] += (next.0[lane] - current.0[lane]).powi(2);
                        has_value |= next.0[lane] != 0.0;
                    }
                    if has_value {
                        strip.push(simd, column, index, next)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Sums a `column` of the data by cluster, and marks the blocks that may change.
    #[inline(always)]
    fn load_column(&self, column: usize, scratch: &mut ColumnScratch) {
        let (rows, values) = self.columns.row(column);
        for (&row, &value) in rows.iter().zip(values) {
            let label = self.labels[row as usize] as usize;
            let index = label / BLOCK_CENTERS;
            scratch.sums[index].add(label % BLOCK_CENTERS, value);
            scratch.is_used[index / MASK_BITS] |= 1 << (index % MASK_BITS);
        }

        let current = self.current.column(column);
        if !current.is_zero() {
            for index in 0..self.divisors.len() {
                let bit = u64::from(current.has_block(index));
                scratch.is_used[index / MASK_BITS] |= bit << (index % MASK_BITS);
            }
        }
    }

    /// One block of the next centres.
    #[inline(always)]
    fn divide(&self, index: usize, sums: BlockSums, current: Block) -> Block {
        let divisors = &self.divisors[index];
        let mut next = Block::default();
        for lane in 0..BLOCK_CENTERS {
            let divisor = two_sum(divisors.sums.0[lane], divisors.errors.0[lane]);
            let carried = self.carried_weights[index].0[lane] * current.0[lane];
            let sum = sums.sums.0[lane] + carried;
            let mean = compensated_quotient(sum, sums.errors.0[lane], divisor);
            next.0[lane] = if divisor.0 > 0.0 { mean } else { current.0[lane] };
        }
        round_centers(&mut next.0, self.rounds);
        next
    }
}
