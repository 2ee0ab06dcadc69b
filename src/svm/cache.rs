//! The least recently used kernel rows, for kernels that cost more to compute than to read.
//!
//! A kernel value has the same bits whenever it is computed, and rows are applied one by one in
//! the order asked for. So the capacity changes the time taken and never the result.

use super::gram::{Gram, MOST_COLUMNS, Scratch};
use crate::data::{RowSelection, at};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Float, Result, memory};

/// Variables in one task: each writes this long a piece of every new row.
const PIECE: usize = 192;

/// Rows of the kernel among one set of variables, each named by its variable's place.
pub(super) struct RowCache {
    /// Whether values are kept as `f32`, two to each `f64` of a slot.
    single: bool,
    capacity: usize,
    slots: Vec<Slot>,
    slot_of: Vec<Option<u32>>,
    clock: u64,
}

struct Slot {
    place: u32,
    last_used: u64,
    values: Vec<f64>,
}

impl RowCache {
    /// The rows among `len` variables that fit in `bytes`.
    pub fn capacity(gram: &Gram, len: usize, bytes: usize) -> usize {
        bytes / (len * if gram.is_f32() { 4 } else { 8 }).max(1)
    }

    pub fn new(gram: &Gram, len: usize, bytes: usize) -> Self {
        let single = gram.is_f32();
        let capacity = Self::capacity(gram, len, bytes).max(1);
        Self {
            single,
            capacity,
            slots: Vec::new(),
            slot_of: memory::or_unwind(memory::filled(None, len)),
            clock: 0,
        }
    }

    fn row<C: Float>(&self, place: u32) -> &[C] {
        let slot = self.slot_of[place as usize].expect("the row has been fetched");
        bytemuck::cast_slice(&self.slots[slot as usize].values)
    }

    pub fn has(&self, place: u32) -> bool {
        self.slot_of[place as usize].is_some()
    }

    /// Fills each of `outs` with the values at `columns` of the row at its place, which is here.
    pub fn read(
        &self,
        outs: &mut [(u32, &mut [f64])],
        columns: &[u32],
        ctx: Context,
    ) -> Result<()> {
        fn selection<C: Float>(row: &[C], columns: &[u32], out: &mut [f64]) {
            out.iter_mut().zip(columns).for_each(|(out, &i)| *out = row[i as usize].f64());
        }
        // Nearly every value is a cache miss.
        ctx.for_work(16 * outs.len() * columns.len()).for_each(outs.chunks_mut(16), |outs| {
            for (place, out) in outs {
                match self.single {
                    true => selection::<f32>(self.row(*place), columns, out),
                    false => selection::<f64>(self.row(*place), columns, out),
                }
            }
            Ok(())
        })
    }

    /// Computes the missing rows at `needed`, if they all fit, and with them as many of `likely` as
    /// come free: a pass over the data costs the same for one column as for a panel of them.
    pub fn prepare(
        &mut self,
        gram: &Gram,
        rows: &[u32],
        needed: &[u32],
        likely: &[u32],
        ctx: Context,
    ) -> Result<()> {
        let is_missing = |place: &&u32| !self.has(**place);
        let n_missing = needed.iter().filter(is_missing).count();
        let spare = n_missing.next_multiple_of(gram.panel_width()) - n_missing;
        let extra =
            likely.iter().filter(is_missing).filter(|place| !needed.contains(place)).take(spare);
        let places: Vec<u32> = needed.iter().chain(extra).copied().collect();
        if places.len() <= self.capacity && n_missing <= MOST_COLUMNS {
            self.fetch(gram, rows, &places, ctx)?;
        }
        Ok(())
    }

    /// Subtracts from `residuals` the rows at `places`, each times its coefficient. `rows` holds
    /// the row of the data behind each variable.
    pub fn subtract(
        &mut self,
        gram: &Gram,
        rows: &[u32],
        places: &[u32],
        coefficients: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let batch = self.capacity.min(MOST_COLUMNS);
        for (places, coefficients) in places.chunks(batch).zip(coefficients.chunks(batch)) {
            self.fetch(gram, rows, places, ctx)?;
            if self.single {
                self.subtract_cached::<f32>(places, coefficients, residuals, ctx)?;
            } else {
                self.subtract_cached::<f64>(places, coefficients, residuals, ctx)?;
            }
        }
        Ok(())
    }

    fn subtract_cached<C: Float>(
        &self,
        places: &[u32],
        coefficients: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let cached: Vec<&[C]> = places.iter().map(|&place| self.row(place)).collect();
        let ctx = ctx.for_work(residuals.len() * places.len());
        let size = residuals.len().div_ceil(2 * ctx.threads()).clamp(PIECE, 8 * PIECE);
        ctx.for_each(
            chunks(residuals.len(), size).zip(residuals.chunks_mut(size)),
            |(part, residuals)| {
                // Several rows at a time keep more of memory's answers on their way.
                let (fours, rest) = cached.as_chunks::<4>();
                let (by_four, last) = coefficients.as_chunks();
                for (rows, coefficients) in fours.iter().zip(by_four) {
                    subtract_rows(rows.map(|row| &row[part.clone()]), *coefficients, residuals);
                }
                for (row, &coefficient) in rest.iter().zip(last) {
                    subtract_rows([&row[part.clone()]], [coefficient], residuals);
                }
                Ok(())
            },
        )
    }

    /// Makes sure of the rows at `places`, of which there are no more than the capacity.
    fn fetch(&mut self, gram: &Gram, rows: &[u32], places: &[u32], ctx: Context) -> Result<()> {
        self.clock += 1;
        let mut missing = Vec::new();
        for &place in places {
            match self.slot_of[place as usize] {
                Some(slot) => self.slots[slot as usize].last_used = self.clock,
                None => missing.push(place),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let slots = self.claim(&missing, rows.len());
        let mut fresh: Vec<Vec<f64>> =
            slots.iter().map(|&slot| std::mem::take(&mut self.slots[slot].values)).collect();
        let compute = if self.single { compute::<f32> } else { compute::<f64> };
        compute(gram, rows, &at(rows, &missing), &mut fresh, ctx)?;
        slots.into_iter().zip(fresh).for_each(|(slot, values)| self.slots[slot].values = values);
        Ok(())
    }

    /// A slot for each of `places`: new ones while there is room, then the longest unused.
    fn claim(&mut self, places: &[u32], len: usize) -> Vec<usize> {
        let n_new = places.len().min(self.capacity - self.slots.len());
        let mut slots = Vec::new();
        if n_new < places.len() {
            slots.extend(0..self.slots.len());
            slots.sort_unstable_by_key(|&slot| self.slots[slot].last_used);
            slots.truncate(places.len() - n_new);
            slots.iter().for_each(|&slot| self.slot_of[self.slots[slot].place as usize] = None);
        }
        for _ in 0..n_new {
            slots.push(self.slots.len());
            self.slots.push(Slot {
                place: 0,
                last_used: 0,
                values: memory::or_unwind(memory::zeros(if self.single {
                    len.div_ceil(2)
                } else {
                    len
                })),
            });
        }
        for (&slot, &place) in slots.iter().zip(places) {
            (self.slots[slot].place, self.slots[slot].last_used) = (place, self.clock);
            self.slot_of[place as usize] = Some(slot as u32);
        }
        slots
    }
}

fn subtract_rows<C: Float, const N: usize>(
    rows: [&[C]; N],
    coefficients: [f64; N],
    residuals: &mut [f64],
) {
    vectorized!(_simd => {
        let rows = rows.map(|row| &row[..residuals.len()]);
        for (i, residual) in residuals.iter_mut().enumerate() {
            *residual = (0..N).fold(*residual, |left, j| left - coefficients[j] * rows[j][i].f64());
        }
    });
}

/// Fills each of `out` with the kernel between one of `sources` and all `rows`.
fn compute<C: Float>(
    gram: &Gram,
    rows: &[u32],
    sources: &[u32],
    out: &mut [Vec<f64>],
    ctx: Context,
) -> Result<()> {
    let mut pieces: Vec<Vec<&mut [C]>> = rows.chunks(PIECE).map(|_| Vec::new()).collect();
    for row in out {
        let row = bytemuck::cast_slice_mut(row);
        pieces.iter_mut().zip(row.chunks_mut(PIECE)).for_each(|(pieces, piece)| pieces.push(piece));
    }
    let columns = gram.own_columns(sources, &mut Scratch::default());
    let ctx = ctx.for_work(rows.len() * sources.len() * gram.cost() / 4);
    ctx.for_each_with(
        rows.chunks(PIECE).zip(pieces),
        Scratch::default,
        |scratch, (rows, mut pieces)| {
            gram.strips(&RowSelection::List(rows), &columns, scratch, &mut |first, strip| {
                for (j, piece) in pieces.iter_mut().enumerate() {
                    piece[first..]
                        .iter_mut()
                        .zip(strip.rows())
                        .for_each(|(out, row)| *out = C::of(row[j]));
                }
            });
            Ok(())
        },
    )
}
