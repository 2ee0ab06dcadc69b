//! A copy of a design matrix by columns, which is what coordinate descent reads.
//!
//! It is a counting sort of the nonzeros, in which each block of rows has its own counts.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::matrix::Design;
use crate::parallel::chunks;
use crate::{Context, Csr, Result, memory};

/// The bytes of one entry of a sparse matrix: an `f64` and a `u32` index.
const ENTRY_BYTES: f64 = 12.0;

/// The rows between two checks for cancellation.
const CHECK_INTERVAL: usize = 1024;

impl Design<'_> {
    /// A sparse copy of Aᵀ, whose rows are the columns of A.
    pub fn copy_by_columns(self, ctx: Context) -> Result<Csr<f64>> {
        let n_rows = self.x.n_rows();
        let width = self.width();
        let n_entries = n_rows as f64 * (self.x.density() * width as f64 + 1.0);
        memory::ensure_room(
            ENTRY_BYTES * n_entries,
            "A copy of X by columns",
            "Use an L2 penalty.",
        )?;

        // The blocks have no effect on the result. Each must outweigh its counts.
        let ctx = ctx.for_work(4 * self.n_stored());
        let n_blocks = ctx.threads().min(self.n_stored() / (2 * width)).max(1);
        let blocks = || chunks(n_rows, n_rows.div_ceil(n_blocks));
        let mut offsets = ctx.map(blocks(), |rows| {
            let mut counts: Vec<u32> = memory::zeros(width)?;
            self.for_each_nonzero(rows, ctx, |_, j, _| counts[j] += 1)?;
            Ok(counts)
        })?;

        // Each count becomes the offset of its block within the column.
        let mut lens: Vec<u32> = memory::zeros(width)?;
        for counts in &mut offsets {
            for (count, len) in counts.iter_mut().zip(&mut lens) {
                *len += std::mem::replace(count, *len);
            }
        }
        let mut starts: Vec<usize> = memory::zeros(width + 1)?;
        for (j, &len) in lens.iter().enumerate() {
            starts[j + 1] = starts[j] + len as usize;
        }

        // Blocks write to interleaved places, which atomics allow at the cost of a plain store.
        // The conversions to and from them reuse the allocations.
        let rows: Vec<_> = memory::zeros(starts[width])?.into_iter().map(AtomicU32::new).collect();
        let values: Vec<_> = memory::zeros(rows.len())?.into_iter().map(AtomicU64::new).collect();
        ctx.for_each(blocks().zip(offsets), |(block, mut offsets)| {
            self.for_each_nonzero(block, ctx, |i, j, value| {
                let entry = starts[j] + offsets[j] as usize;
                offsets[j] += 1;
                rows[entry].store(i as u32, Relaxed);
                values[entry].store(value.to_bits(), Relaxed);
            })
        })?;

        let rows = rows.into_iter().map(AtomicU32::into_inner).collect();
        let values = values.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect();
        Ok(Csr::from_parts(starts, rows, values, n_rows))
    }

    /// Calls `f(row, column, value)` for each nonzero of some `rows` of A.
    #[inline(always)]
    fn for_each_nonzero(
        &self,
        rows: Range<usize>,
        ctx: Context,
        mut f: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        for i in rows {
            if i.is_multiple_of(CHECK_INTERVAL) {
                ctx.check_interrupt()?;
            }
            self.for_each_entry(
                i,
                #[inline(always)]
                |j, value| {
                    if value != 0.0 {
                        f(i, j, value);
                    }
                },
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::fixtures::for_each_design;
    use crate::testing::{Hazard, csr, table};

    #[test]
    fn the_copy_is_the_transpose_on_any_number_of_threads() {
        for_each_design(9, 4, |design, explicit| {
            let copy = design.copy_by_columns(Context::default()).unwrap();
            assert_eq!(copy, csr(&explicit.transposed()));
        });

        let x = table(Hazard::Ties, 4001, 40, 0);
        let copy = |threads| {
            let design = Design::uncentered(x.view().into(), 1.0);
            design.copy_by_columns(Context::with_exactly(threads)).unwrap()
        };
        assert_eq!(copy(3), copy(1));
    }
}
