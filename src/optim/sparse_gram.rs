//! The Gram matrix Aᵀ D A of some sparse columns, as a sparse matrix.
//!
//! In tall sparse data, such as text, the columns of a working set have many more nonzeros than
//! their Gram matrix has, so sweeps on it are cheaper. It is a sum of outer products, one for each
//! row of A, and costs half the sum of the rows' squared lengths.
//!
//! Late in a fit, the working set and most of D hardly change between Newton steps. So a
//! [`GramCache`] keeps the sums, and adds only the terms that are new or have changed.

use std::ops::Range;

use crate::simd::vector::nonzero_mask;
use crate::simd::{Simd, vectorized};
use crate::{Context, Csr, CsrView, Result, memory};

/// The rows between two checks for cancellation.
const CHECK_INTERVAL: usize = 1024;

/// A row's term is kept while its element of D is within this fraction of the true one. The matrix
/// is then as near in every direction, and a Newton step leaves at most the square of this fraction
/// of its gain.
const MAX_DRIFT: f64 = 0.1;

/// The sums start again once a diagonal element is under this fraction of its largest value so far.
/// Until then, subtraction has cost them at most two digits.
const MIN_UNCANCELLED: f64 = 0.01;

/// They also start again once they would cover one idle column for this many that are asked for.
const MAX_IDLE_ONE_IN: usize = 2;

/// Marks a column that has no slot, or a slot that has no position.
const NONE: u32 = u32::MAX;

/// A sparse symmetric matrix.
pub(crate) struct SparseGram {
    /// One of each pair of entries off the diagonal. The columns of a row are in no order.
    half: Csr<f64>,
    diagonal: Vec<f64>,
    /// The transpose of `half`.
    mirror: Csr<f64>,
}

impl SparseGram {
    pub fn diagonal(&self) -> &[f64] {
        &self.diagonal
    }

    /// The number of entries in row `j`.
    pub fn row_len(&self, j: usize) -> usize {
        self.half.view().row(j).0.len() + 1 + self.mirror.view().row(j).0.len()
    }

    /// Entries of row `j` off the diagonal, such that each pair of indices comes in just one row.
    pub fn half_row(&self, j: usize) -> impl Iterator<Item = (usize, f64)> {
        let (columns, values) = self.half.view().row(j);
        columns.iter().map(|&column| column as usize).zip(values.iter().copied())
    }

    /// Adds `factor` times row `j` to `out`.
    pub fn add_row(&self, j: usize, factor: f64, out: &mut [f64]) {
        out[j] += factor * self.diagonal[j];
        for half in [&self.half, &self.mirror] {
            let (columns, values) = half.view().row(j);
            for (&column, value) in columns.iter().zip(values) {
                out[column as usize] += factor * value;
            }
        }
    }
}

/// The sums of the last Gram matrix of one design A. Each column that they cover has a *slot*.
#[derive(Default)]
pub(crate) struct GramCache {
    /// The column in each slot.
    columns: Vec<usize>,
    /// The slot of each column of A.
    slots: Vec<u32>,
    /// The rows of A in those columns, by slot.
    rows: Option<Csr<f64>>,
    /// The D of the sums.
    curvatures: Vec<f64>,
    /// The row of the matrix for each slot, as far as the diagonal.
    sums: Vec<Vec<f64>>,
    /// The largest value that each diagonal element has had.
    peaks: Vec<f64>,
}

impl GramCache {
    /// Aᵀ D A over the `columns` of A at `indices`, with each element of D within [`MAX_DRIFT`] of
    /// its `curvature`.
    pub fn gram_matrix(
        &mut self,
        columns: CsrView<f64>,
        indices: &[usize],
        curvature: impl Fn(usize) -> f64,
        ctx: Context,
    ) -> Result<SparseGram> {
        let is_new = |&&j: &&usize| self.slots[j] == NONE;
        let n_slots = || self.columns.len() + indices.iter().filter(is_new).count();
        if self.slots.is_empty() || n_slots() > indices.len() + indices.len() / MAX_IDLE_ONE_IN {
            let slots = memory::filled(NONE, columns.n_rows())?;
            *self = Self { slots, curvatures: memory::zeros(columns.n_cols())?, ..Self::default() };
        }
        let n_old_slots = self.columns.len();
        self.assign_slots(columns, indices, ctx)?;

        let changes = self.update_curvatures(&curvature)?;
        self.add_outer_products(n_old_slots, &changes, ctx)?;
        let has_cancelled =
            |slot: usize| self.sums[slot][slot] < MIN_UNCANCELLED * self.peaks[slot];
        if (0..n_old_slots).any(has_cancelled) {
            self.sums.iter_mut().for_each(|sums| sums.fill(0.0));
            self.peaks.fill(0.0);
            self.add_outer_products(0, &changes, ctx)?;
        }
        for (slot, peak) in self.peaks.iter_mut().enumerate() {
            *peak = peak.max(self.sums[slot][slot]);
        }
        self.extract(indices)
    }

    /// Gives a slot to each of the `columns` at `indices` that has none.
    fn assign_slots(
        &mut self,
        columns: CsrView<f64>,
        indices: &[usize],
        ctx: Context,
    ) -> Result<()> {
        for &j in indices {
            if self.slots[j] == NONE {
                self.slots[j] = self.columns.len() as u32;
                memory::push(&mut self.columns, j)?;
                memory::push(&mut self.sums, memory::zeros(self.columns.len())?)?;
                memory::push(&mut self.peaks, 0.0)?;
                self.rows = None;
            }
        }
        if self.rows.is_none() {
            self.rows = Some(rows_in_columns(columns, &self.columns, ctx)?);
        }
        Ok(())
    }

    /// Renews the elements of D that have drifted, and returns the change in each.
    fn update_curvatures(&mut self, curvature: impl Fn(usize) -> f64) -> Result<Vec<f64>> {
        memory::collect(self.curvatures.iter_mut().enumerate().map(|(i, kept)| {
            let new = curvature(i);
            let change = if (new - *kept).abs() > MAX_DRIFT * new { new - *kept } else { 0.0 };
            *kept = if change == 0.0 { *kept } else { new };
            change
        }))
    }

    /// Adds the `changes` in D to the sums of the first `n_old_slots`, and all of D to the others.
    fn add_outer_products(
        &mut self,
        n_old_slots: usize,
        changes: &[f64],
        ctx: Context,
    ) -> Result<()> {
        let Some(rows) = self.rows.as_ref().map(Csr::view) else { return Ok(()) };
        let side = self.sums.len();
        let n_pairs = rows.values().len().saturating_pow(2) / rows.n_rows();
        let ctx = ctx.for_work(n_pairs);

        // Each sum is taken in the order of the rows, so the bands have no effect on the result.
        let (old, new) = self.sums.split_at_mut(n_old_slots);
        let mut tasks = Vec::new();
        for (slots, mut sums, factors) in
            [(0..n_old_slots, old, changes), (n_old_slots..side, new, &self.curvatures)]
        {
            for band in bands(slots, (side.pow(2) / ctx.threads()).max(1)) {
                let sums = sums.split_off_mut(..band.len()).expect("the bands cover the slots");
                memory::push(&mut tasks, (band, sums, factors))?;
            }
        }
        ctx.for_each(tasks.into_iter(), |(band, sums, factors)| {
            add_to_band(rows, factors, band, sums, ctx)
        })
    }

    /// The matrix over the columns at `indices`, in their order.
    fn extract(&self, indices: &[usize]) -> Result<SparseGram> {
        let slots = memory::collect(indices.iter().map(|&j| self.slots[j] as usize))?;
        let mut positions = memory::filled(NONE, self.sums.len())?;
        let mut wanted: Vec<u64> = memory::zeros(self.sums.len().div_ceil(64))?;
        for (position, &slot) in slots.iter().enumerate() {
            positions[slot] = position as u32;
            wanted[slot / 64] |= 1 << (slot % 64);
        }

        let mut half = Csr::empty(indices.len());
        for &slot in &slots {
            let sums = &self.sums[slot][..slot];
            vectorized!(simd => push_nonzeros(simd, sums, &wanted, &mut half));
        }
        let (starts, mut columns, values) = half.into_parts();
        columns.iter_mut().for_each(|column| *column = positions[*column as usize]);
        let half = Csr::from_parts(starts, columns, values, indices.len());

        let diagonal = memory::collect(slots.iter().map(|&slot| self.sums[slot][slot]))?;
        Ok(SparseGram { mirror: half.view().transposed(), half, diagonal })
    }
}

/// The matrix whose columns are the rows of `columns` at `indices`.
fn rows_in_columns(columns: CsrView<f64>, indices: &[usize], ctx: Context) -> Result<Csr<f64>> {
    let mut starts = memory::with_capacity(indices.len() + 1)?;
    let mut rows = memory::with_capacity(indices.iter().map(|&j| columns.row(j).0.len()).sum())?;
    for &j in indices {
        starts.push(rows.len());
        rows.extend_from_slice(columns.row(j).0);
    }
    let entries_from = |first: usize| {
        let slot = starts.partition_point(|&start| start <= first) - 1;
        let of_slot =
            |slot: usize| columns.row(indices[slot]).1.iter().map(move |&x| (slot as u32, x));
        (slot..indices.len()).flat_map(of_slot).skip(first - starts[slot])
    };

    let mut slots = memory::zeros(rows.len())?;
    let mut values = memory::zeros(rows.len())?;
    let starts =
        ctx.counting_sort(&rows, columns.n_cols(), entries_from, (&mut slots, &mut values))?;
    Ok(Csr::from_parts(starts, slots, values, indices.len()))
}

/// The rows `slots` of a triangle, in bands whose ends' squares differ by about `area`.
fn bands(mut slots: Range<usize>, area: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let band = slots.start..slots.end.min((slots.start.pow(2) + area).isqrt() + 1);
        slots.start = band.end;
        (!band.is_empty()).then_some(band)
    })
}

/// Adds Σ f a aᵀ over the `rows` a, with their `factors` f, to the `sums` of a `band` of slots.
fn add_to_band(
    rows: CsrView<f64>,
    factors: &[f64],
    band: Range<usize>,
    sums: &mut [Vec<f64>],
    ctx: Context,
) -> Result<()> {
    for (i, &factor) in factors.iter().enumerate() {
        if i.is_multiple_of(CHECK_INTERVAL) {
            ctx.check_interrupt()?;
        }
        if factor == 0.0 {
            continue;
        }
        let (slots, values) = rows.row(i);
        for (position, (&slot, value)) in slots.iter().zip(values).enumerate().rev() {
            let Some(offset) = (slot as usize).checked_sub(band.start) else { break };
            let Some(sums) = sums.get_mut(offset).map(Vec::as_mut_slice) else { continue };
            let scaled = factor * value;
            for (&other, value) in slots[..position + 1].iter().zip(values) {
                sums[other as usize] += scaled * value;
            }
        }
    }
    Ok(())
}

/// Adds a row to `out`, of those `values` that are not zero and whose bits are set in `wanted`.
#[inline(always)]
fn push_nonzeros<S: Simd>(simd: S, values: &[f64], wanted: &[u64], out: &mut Csr<f64>) {
    for (index, (values, wanted)) in values.chunks(64).zip(wanted).enumerate() {
        out.push_masked(64 * index, nonzero_mask(simd, values) & wanted, |bit| values[bit]);
    }
    out.end_row();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn it_follows_the_columns_and_the_curvatures_on_any_number_of_threads() {
        let mut table = testing::table(Hazard::Duplicates, 900, 80, 2);
        table.values_mut().iter_mut().filter(|x| x.abs() < 0.8).for_each(|x| *x = 0.0);
        let dense = table.view().transposed();
        let columns = testing::csr::<f64>(&dense);
        let mut caches = [GramCache::default(), GramCache::default()];

        for round in 0..5 {
            // Columns come and go, a third of the rows change, and one is wild for a time.
            let indices: Vec<usize> =
                (0..80).filter(|j| j % 7 != round && j * round < 90).collect();
            let wild = if round == 1 { 1e18 } else { 0.0 };
            let curvature = |i: usize| if i == 5 { wild } else { (i % 3 * round + i % 2) as f64 };
            let grams = [0, 1].map(|index| {
                let ctx = Context::with_exactly(1 + 2 * index);
                caches[index].gram_matrix(columns.view(), &indices, curvature, ctx).unwrap()
            });

            for (position, &j) in indices.iter().enumerate() {
                let [serial, parallel] = grams.each_ref().map(|gram| {
                    let mut row = vec![0.0; indices.len()];
                    gram.add_row(position, 1.0, &mut row);
                    row
                });
                let entry = |&other: &usize| {
                    (0..900).map(|i| curvature(i) * dense.row(j)[i] * dense.row(other)[i]).sum()
                };
                let expected: Vec<f64> = indices.iter().map(entry).collect();
                testing::assert_close(&serial, &expected, 1e-12);
                assert_eq!(serial, parallel);
            }
        }
    }
}
