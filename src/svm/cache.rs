//! The kernel cache: the most recently used rows of the kernel matrix, for kernels that cost more
//! to compute than to read back.
//!
//! A kernel value has the same bits whenever it is computed, and rows are applied one by one in
//! the order requested. So the capacity of the cache changes the running time, but never the
//! result.

use super::kernel_matrix::{KernelMatrix, MAX_COLUMNS, StripScratch};
use super::strips::{Strips, copy_columns};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Float, Result, memory};

/// One task computes a segment of this length of every new row. It is eight strips: a heuristic
/// that trades the overhead of a task against the balance among threads.
const SEGMENT_LEN: usize = 192;

/// Cached rows of the kernel among the variables of one problem, indexed by variable.
///
/// The methods that compute take `rows`, which holds the row of the data for each variable.
pub(super) struct KernelCache<'a> {
    matrix: &'a KernelMatrix<'a>,
    /// The most rows that are kept.
    capacity: usize,
    slots: Vec<Slot>,
    /// For each variable, the slot that holds its row.
    slot_of: Vec<Option<u32>>,
    /// The number of fetches so far.
    clock: u64,
}

struct Slot {
    variable: u32,
    last_used: u64,
    /// The kernel row. If the matrix is `f32`, each `f64` stores two values.
    values: Vec<f64>,
}

impl<'a> KernelCache<'a> {
    /// The number of kernel rows that fit in `bytes`.
    pub fn capacity(matrix: &KernelMatrix, n_variables: usize, bytes: usize) -> usize {
        let value_bytes = if matrix.is_f32() { size_of::<f32>() } else { size_of::<f64>() };
        bytes / (n_variables * value_bytes).max(1)
    }

    /// An empty cache that may grow to `bytes`, or to one row if that is more.
    pub fn new(matrix: &'a KernelMatrix<'a>, n_variables: usize, bytes: usize) -> Self {
        Self {
            matrix,
            capacity: Self::capacity(matrix, n_variables, bytes).max(1),
            slots: Vec::new(),
            slot_of: memory::or_unwind(memory::filled(None, n_variables)),
            clock: 0,
        }
    }

    pub fn contains(&self, variable: u32) -> bool {
        self.slot_of[variable as usize].is_some()
    }

    fn row<C: Float>(&self, variable: u32) -> &[C] {
        let slot = self.slot_of[variable as usize].expect("the row has been fetched");
        bytemuck::cast_slice(&self.slots[slot as usize].values)
    }

    /// Each request is a cached variable and a buffer. Fills the buffer with the entries at
    /// `columns` of that variable's row.
    pub fn gather(
        &self,
        requests: &mut [(u32, &mut [f64])],
        columns: &[u32],
        ctx: Context,
    ) -> Result<()> {
        // Nearly every value misses the processor's cache, so it counts as many multiply-adds.
        const WORK_PER_VALUE: usize = 16;
        const REQUESTS_PER_TASK: usize = 16;

        let ctx = ctx.for_work(WORK_PER_VALUE * requests.len() * columns.len());
        ctx.for_each(requests.chunks_mut(REQUESTS_PER_TASK), |requests| {
            for (variable, out) in requests {
                if self.matrix.is_f32() {
                    gather_row::<f32>(self.row(*variable), columns, out);
                } else {
                    gather_row::<f64>(self.row(*variable), columns, out);
                }
            }
            Ok(())
        })
    }

    /// The number of further rows that come free with those of the `needed` variables. A pass over
    /// the data costs the same for one row as for a whole panel.
    pub fn n_free_rows(&self, needed: &[u32]) -> usize {
        let n_missing = self.n_missing(needed);
        n_missing.next_multiple_of(self.matrix.panel_width()) - n_missing
    }

    fn n_missing(&self, variables: &[u32]) -> usize {
        variables.iter().filter(|&&variable| !self.contains(variable)).count()
    }

    /// Fetches the rows of some distinct `variables`, if they fit and take a single pass.
    pub fn prefetch(&mut self, rows: &Strips, variables: &[u32], ctx: Context) -> Result<()> {
        if variables.len() <= self.capacity && self.n_missing(variables) <= MAX_COLUMNS {
            self.fetch(rows, variables, ctx)?;
        }
        Ok(())
    }

    /// Subtracts from `residuals` the row of each of the `variables`, times its coefficient.
    pub fn subtract_product(
        &mut self,
        rows: &Strips,
        variables: &[u32],
        coefficients: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let batch_size = self.capacity.min(MAX_COLUMNS);
        let batches = variables.chunks(batch_size).zip(coefficients.chunks(batch_size));
        for (variables, coefficients) in batches {
            self.fetch(rows, variables, ctx)?;
            if self.matrix.is_f32() {
                self.subtract_cached::<f32>(variables, coefficients, residuals, ctx)?;
            } else {
                self.subtract_cached::<f64>(variables, coefficients, residuals, ctx)?;
            }
        }
        Ok(())
    }

    fn subtract_cached<C: Float>(
        &self,
        variables: &[u32],
        coefficients: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let cached: Vec<&[C]> = variables.iter().map(|&variable| self.row(variable)).collect();
        // Reading four rows at a time keeps more memory requests in flight.
        let (row_groups, last_rows) = cached.as_chunks::<4>();
        let (coefficient_groups, last_coefficients) = coefficients.as_chunks::<4>();

        let len = residuals.len();
        let ctx = ctx.for_work(len * variables.len());
        let task_size = len.div_ceil(2 * ctx.threads()).clamp(SEGMENT_LEN, 8 * SEGMENT_LEN);
        let tasks = chunks(len, task_size).zip(residuals.chunks_mut(task_size));
        ctx.for_each(tasks, |(range, residuals)| {
            for (rows, &coefficients) in row_groups.iter().zip(coefficient_groups) {
                let rows = rows.map(|row| &row[range.clone()]);
                vectorized!(_simd => subtract_rows(rows, coefficients, residuals));
            }
            for (row, &coefficient) in last_rows.iter().zip(last_coefficients) {
                let row = &row[range.clone()];
                vectorized!(_simd => subtract_rows([row], [coefficient], residuals));
            }
            Ok(())
        })
    }

    /// Brings the rows of the `variables` into the cache. They must not outnumber its capacity.
    fn fetch(&mut self, rows: &Strips, variables: &[u32], ctx: Context) -> Result<()> {
        self.clock += 1;
        let mut missing = Vec::new();
        for &variable in variables {
            match self.slot_of[variable as usize] {
                Some(slot) => self.slots[slot as usize].last_used = self.clock,
                None => missing.push(variable),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }

        let slots = self.assign_slots(&missing);
        let mut buffers: Vec<Vec<f64>> =
            slots.iter().map(|&slot| std::mem::take(&mut self.slots[slot].values)).collect();
        self.allocate_new(&mut buffers, ctx)?;
        let compute = if self.matrix.is_f32() { compute_rows::<f32> } else { compute_rows::<f64> };
        let row_of = |&variable: &u32| rows.selection.get(variable as usize) as u32;
        let missing_rows: Vec<u32> = missing.iter().map(row_of).collect();
        compute(self.matrix, rows, &missing_rows, &mut buffers, ctx)?;
        for (slot, values) in slots.into_iter().zip(buffers) {
            self.slots[slot].values = values;
        }
        Ok(())
    }

    /// Gives their memory to the `buffers` of new slots, which the allocator may have to clear.
    fn allocate_new(&self, buffers: &mut [Vec<f64>], ctx: Context) -> Result<()> {
        let n_variables = self.slot_of.len();
        let len = if self.matrix.is_f32() { n_variables.div_ceil(2) } else { n_variables };
        let new = Vec::from_iter(buffers.iter_mut().filter(|buffer| buffer.is_empty()));
        ctx.for_work(new.len() * len).for_each(new.into_iter(), |buffer| {
            *buffer = memory::zeros(len)?;
            Ok(())
        })
    }

    /// Gives each of the `variables` a slot: a new one while there is room, and after that the
    /// least recently used.
    fn assign_slots(&mut self, variables: &[u32]) -> Vec<usize> {
        let n_new = variables.len().min(self.capacity - self.slots.len());
        let n_evicted = variables.len() - n_new;

        let mut slots = Vec::new();
        if n_evicted > 0 {
            slots.extend(0..self.slots.len());
            slots.sort_unstable_by_key(|&slot| self.slots[slot].last_used);
            slots.truncate(n_evicted);
            for &slot in &slots {
                self.slot_of[self.slots[slot].variable as usize] = None;
            }
        }

        for _ in 0..n_new {
            slots.push(self.slots.len());
            self.slots.push(Slot { variable: 0, last_used: 0, values: Vec::new() });
        }

        for (&slot, &variable) in slots.iter().zip(variables) {
            self.slots[slot].variable = variable;
            self.slots[slot].last_used = self.clock;
            self.slot_of[variable as usize] = Some(slot as u32);
        }
        slots
    }
}

fn gather_row<C: Float>(row: &[C], columns: &[u32], out: &mut [f64]) {
    for (out, &column) in out.iter_mut().zip(columns) {
        *out = row[column as usize].f64();
    }
}

/// Subtracts each of `rows` in turn from `residuals`, times its coefficient.
#[inline(always)]
fn subtract_rows<C: Float, const N: usize>(
    rows: [&[C]; N],
    coefficients: [f64; N],
    residuals: &mut [f64],
) {
    let rows = rows.map(|row| &row[..residuals.len()]);
    for (i, residual) in residuals.iter_mut().enumerate() {
        *residual = (0..N).fold(*residual, |rest, j| rest - coefficients[j] * rows[j][i].f64());
    }
}

/// Fills each of the `buffers` with the kernel between one of the `missing` rows of the data and
/// all of `rows`.
fn compute_rows<C: Float>(
    matrix: &KernelMatrix,
    rows: &Strips,
    missing: &[u32],
    buffers: &mut [Vec<f64>],
    ctx: Context,
) -> Result<()> {
    // Each task owns one segment of every buffer.
    let mut segments: Vec<Vec<&mut [C]>> =
        rows.chunks(SEGMENT_LEN).map(|_| Vec::with_capacity(buffers.len())).collect();
    for buffer in buffers {
        let buffer = bytemuck::cast_slice_mut(buffer);
        for (task, segment) in segments.iter_mut().zip(buffer.chunks_mut(SEGMENT_LEN)) {
            task.push(segment);
        }
    }

    let columns = matrix.pack_own_columns(missing, &mut StripScratch::default());
    let tasks = rows.chunks(SEGMENT_LEN).zip(segments);
    let ctx = ctx.for_work(matrix.work(rows.selection.len() * missing.len()));
    ctx.for_each_with(tasks, StripScratch::default, |scratch, (rows, mut segments)| {
        matrix.for_each_strip(&rows, &columns, scratch, &mut |first, strip| {
            copy_columns(strip, &mut segments, first);
        });
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Weights;
    use crate::svm::Kernel;
    use crate::testing::{self, Hazard};

    #[test]
    fn products_are_right_and_do_not_depend_on_the_capacity() {
        const N: usize = SEGMENT_LEN + 7;
        let kernel = Kernel::Gaussian { gamma: 0.3 };
        let table = testing::table(Hazard::WildRow, N, 3, 1);
        let rows: Vec<u32> = (0..N as u32).collect();
        let rows = Strips::of(&rows);
        let requests: [&[u32]; 2] = [&[5, 99, 198, 0, 42], &[42, 7, 5]];
        let coefficients = [0.5, -1.0, 2.0, 0.25, -1.5];

        let mut expected = vec![0.0; N];
        for (&j, beta) in requests.iter().flat_map(|request| request.iter().zip(coefficients)) {
            for (i, residual) in expected.iter_mut().enumerate() {
                *residual -= beta * kernel.naive(table.row(i), table.row(j as usize));
            }
        }

        for x in &testing::layouts(&table)[..2] {
            let x = x.view();
            let matrix = KernelMatrix::new(kernel, x, Weights::UNIT, 1.0, x.is_f32());
            assert_eq!(matrix.is_f32(), x.is_f32());
            let [tiny, ample] = [16 * N, 1 << 20].map(|bytes| {
                let mut cache = KernelCache::new(&matrix, N, bytes);
                let mut residuals = vec![0.0; N];
                for request in requests {
                    let betas = &coefficients[..request.len()];
                    let ctx = Context::with_threads(1);
                    cache.subtract_product(&rows, request, betas, &mut residuals, ctx).unwrap();
                }
                residuals
            });
            assert_eq!(tiny, ample);
            testing::assert_close(&ample, &expected, if x.is_f32() { 1e-5 } else { 1e-11 });
        }
    }
}
