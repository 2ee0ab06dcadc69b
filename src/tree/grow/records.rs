//! The ranks again, a row at a time and packed to the bit.
//!
//! A small node's rows lie far apart in a column, but each of their records is a few cache lines that
//! stay near for the whole subtree. A record of one vector gives eight ranks for one shuffle.

use fearless_simd::{u8x32, u32x8};

use super::node::NodeSample;
use super::ranks::Column;
use crate::parallel::chunks;
use crate::simd::sort::LANES;
use crate::simd::{Bytes, Simd, SimdBase, prefetch_line, vectorized};
use crate::{Context, Result, memory};

/// The bytes in a vector, which is also how far a read may go past a record.
const NARROW: usize = 32;

/// The longest records that are compared whole.
const COMPARED: usize = 4 * NARROW;

/// A node whose records are no larger reads them, since they then stay in cache.
const SMALL_NODE_BYTES: usize = 1 << 20;

/// Where a column's rank is in a record: within the four bytes from `byte`.
#[derive(Clone, Copy)]
struct Field {
    byte: usize,
    shift: u32,
    mask: u32,
}

pub(super) struct Records {
    fields: Vec<Field>,
    n_rows: usize,
    size: usize,
    bytes: Vec<u8>,
}

/// Which columns vary among some rows.
pub(super) struct Differences<'a> {
    fields: &'a [Field],
    bits: [u8; COMPARED + 4],
}

impl Differences<'_> {
    #[inline(always)]
    pub fn is_constant(&self, feature: u32) -> bool {
        let Field { byte, shift, mask } = self.fields[feature as usize];
        word(&self.bits, byte) >> shift & mask == 0
    }
}

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(bytes[at..at + 4].try_into().expect("four bytes"))
}

impl Records {
    /// Of `n` rows of dense `columns`, unless a record would have more than `most` bytes.
    pub fn new(columns: &[Column], n: usize, most: usize, ctx: Context) -> Result<Option<Self>> {
        let mut end = 0usize;
        let place = |column: &Column| {
            let bits = (u32::BITS - column.last.leading_zeros()) as usize;
            let start = if end % 8 + bits > 32 { end.next_multiple_of(8) } else { end };
            end = start + bits;
            Field { byte: start / 8, shift: start as u32 % 8, mask: (1 << bits) - 1 }
        };
        let fields = memory::collect(columns.iter().map(place))?;
        let size = end.div_ceil(8).max(1);
        if size > most {
            return Ok(None);
        }
        let mut bytes =
            memory::matrix_of_zeros(n * size + NARROW, 1, "The table of ranks", "Use fewer rows.")?;
        let tasks = chunks(n, 128).zip(bytes.chunks_mut(128 * size));
        ctx.for_each_with(tasks, Vec::new, |padded, (rows, out)| {
            padded.clear();
            memory::resize(padded, rows.len() * size + 4, 0)?;
            for (column, field) in columns.iter().zip(&fields) {
                column.for_each_rank(rows.clone(), |place, rank| {
                    let at = place * size + field.byte;
                    let merged = word(padded, at) | rank << field.shift;
                    padded[at..at + 4].copy_from_slice(&merged.to_le_bytes());
                });
            }
            out[..rows.len() * size].copy_from_slice(&padded[..rows.len() * size]);
            Ok(())
        })?;
        Ok(Some(Self { fields, n_rows: n, size, bytes }))
    }

    /// Whether a node of `len` rows reads `n_features` of its ranks sooner here than from the columns.
    #[inline(always)]
    pub fn suit(&self, len: usize, n_features: usize) -> bool {
        // With a few rows in each of its cache lines, a lone column is the less to fetch.
        let is_thin = n_features > 1 || 24 * len < self.n_rows;
        (is_thin && len * self.size <= SMALL_NODE_BYTES) || self.size <= 8 * n_features
    }

    pub fn are_short(&self) -> bool {
        self.size <= COMPARED
    }

    /// The bits in which any two of `samples` differ. The records [are short](Self::are_short).
    pub fn differences(&self, samples: &[NodeSample]) -> Differences<'_> {
        let mut bits = [0; COMPARED + 4];
        let parts = bits[..self.size.next_multiple_of(NARROW)].chunks_exact_mut(NARROW);
        vectorized!(simd => for (part, out) in parts.enumerate() {
            let read = |sample: &NodeSample| &self.bytes[sample.row as usize * self.size + NARROW * part..][..NARROW];
            let first = u8x32::from_slice(simd, read(&samples[0]));
            let mut any = u8x32::splat(simd, 0);
            for sample in &samples[1..] {
                any |= first ^ u8x32::from_slice(simd, read(sample));
            }
            any.store_slice(out);
        });
        Differences { fields: &self.fields, bits }
    }

    /// Calls `each` with the place of every one of `samples`, and its rank in a column.
    #[inline(always)]
    pub fn for_each_rank(
        &self,
        feature: usize,
        samples: &[NodeSample],
        mut each: impl FnMut(usize, u32),
    ) {
        let Field { byte, shift, mask } = self.fields[feature];
        for (place, sample) in samples.iter().enumerate() {
            each(place, word(&self.bytes, sample.row as usize * self.size + byte) >> shift & mask);
        }
    }

    /// As [`Records::for_each_rank`], with a lane for each of some `features`.
    #[inline(always)]
    pub fn for_each_abreast<S: Simd>(
        &self,
        simd: S,
        features: &[u32],
        samples: &[NodeSample],
        mut each: impl FnMut(usize, u32x8<S>),
    ) {
        let mut fields = [self.fields[0]; LANES];
        for (lane, field) in fields.iter_mut().enumerate() {
            *field = self.fields[features[lane.min(features.len() - 1)] as usize];
        }
        let shifts = u32x8::from_fn(simd, |lane| fields[lane].shift);
        let masks = u32x8::from_fn(simd, |lane| fields[lane].mask);
        let size = self.size;
        let bytes = &self.bytes[..];
        if size <= NARROW {
            let starts = u32x8::from_fn(simd, |lane| fields[lane].byte as u32);
            let picks = (starts * 0x0101_0101 + 0x0302_0100).bitcast::<u8x32<S>>() & 31;
            for (place, sample) in samples.iter().enumerate() {
                if let Some(ahead) = samples.get(place + 24) {
                    prefetch_line(&bytes[ahead.row as usize * size + NARROW / 2]);
                }
                let record =
                    u8x32::from_slice(simd, &bytes[sample.row as usize * size..][..NARROW]);
                each(place, record.swizzle_dyn(picks).bitcast::<u32x8<S>>() >> shifts & masks);
            }
            return;
        }
        assert!(fields.iter().all(|field| field.byte <= size));
        for (place, sample) in samples.iter().enumerate() {
            let record = &bytes[sample.row as usize * size..][..size + 4];
            let words = u32x8::from_fn(
                simd,
                #[inline(always)]
                |lane| word(record, fields[lane].byte),
            );
            each(place, words >> shifts & masks);
        }
    }
}
