//! The least recently used kernel rows, for kernels that cost more to compute than to read.
//!
//! A kernel value has the same bits whenever it is computed, and rows are applied one by one in
//! the order asked for. So the capacity changes the time taken and never the result.

use super::gram::{Gram, MOST_COLUMNS, Scratch};
use crate::data::{Pick, at};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Result};

/// Variables in one task: each writes this long a piece of every new row.
const PIECE: usize = 192;

/// Rows of the kernel among one set of variables, each named by its variable's place.
pub(super) struct RowCache {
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
    pub fn capacity(len: usize, bytes: usize) -> usize {
        bytes / (len * size_of::<f64>()).max(1)
    }

    pub fn new(len: usize, bytes: usize) -> Self {
        let capacity = Self::capacity(len, bytes).max(1);
        Self { capacity, slots: Vec::new(), slot_of: vec![None; len], clock: 0 }
    }

    pub fn get(&self, place: u32) -> Option<&[f64]> {
        self.slot_of[place as usize].map(|slot| &*self.slots[slot as usize].values)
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
        let is_missing = |place: &&u32| self.get(**place).is_none();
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
            let cached: Vec<&[f64]> = places.iter().filter_map(|&place| self.get(place)).collect();
            let tasks = chunks(rows.len(), 8 * PIECE).zip(residuals.chunks_mut(8 * PIECE));
            ctx.for_work(rows.len() * places.len()).for_each(tasks, |(part, residuals)| {
                vectorized!(_simd => for (row, coefficient) in cached.iter().zip(coefficients) {
                    for (residual, value) in residuals.iter_mut().zip(&row[part.clone()]) {
                        *residual -= coefficient * value;
                    }
                });
                Ok(())
            })?;
        }
        Ok(())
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
        let mut pieces: Vec<Vec<&mut [f64]>> = rows.chunks(PIECE).map(|_| Vec::new()).collect();
        for row in &mut fresh {
            pieces
                .iter_mut()
                .zip(row.chunks_mut(PIECE))
                .for_each(|(pieces, piece)| pieces.push(piece));
        }
        let sources = at(rows, &missing);
        let columns = gram.own_columns(&sources, &mut Scratch::default());
        let ctx = ctx.for_work(rows.len() * missing.len() * gram.cost() / 4);
        ctx.for_each_with(
            rows.chunks(PIECE).zip(pieces),
            Scratch::default,
            |scratch, (rows, mut pieces)| {
                gram.strips(&Pick::List(rows), &columns, scratch, &mut |first, strip| {
                    for (j, piece) in pieces.iter_mut().enumerate() {
                        piece[first..]
                            .iter_mut()
                            .zip(strip.rows())
                            .for_each(|(out, row)| *out = row[j]);
                    }
                });
                Ok(())
            },
        )?;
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
            self.slots.push(Slot { place: 0, last_used: 0, values: vec![0.0; len] });
        }
        for (&slot, &place) in slots.iter().zip(places) {
            (self.slots[slot].place, self.slots[slot].last_used) = (place, self.clock);
            self.slot_of[place as usize] = Some(slot as u32);
        }
        slots
    }
}
