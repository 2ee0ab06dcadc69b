//! A second copy of the ranks, stored row by row with only the bits that each column needs.
//!
//! A small node's rows lie far apart in a column, so each rank read there is a cache miss. A packed
//! row is a few cache lines, which stay in cache for the whole subtree. If it fits one vector, one
//! shuffle extracts the ranks of eight features.

use fearless_simd::{u8x32, u32x8};

use super::column::RankedColumn;
use crate::parallel::chunks;
use crate::simd::sort::LANES;
use crate::simd::{Bytes, Simd, SimdBase, prefetch_line, vectorized};
use crate::tree::grow::sample::NodeSample;
use crate::{Context, Result, memory};

/// The bytes in a vector, which is also how far a read may go past the end of a row.
pub(super) const VECTOR_BYTES: usize = 32;

/// A rank is read from a word of this many bytes.
const WORD_BYTES: usize = size_of::<u32>();

/// Rows up to this long are cheap to compare whole. It is a heuristic.
const MAX_COMPARED_BYTES: usize = 4 * VECTOR_BYTES;

/// A node's rows are taken to stay in cache if they are no larger than this. It is a heuristic.
const MAX_CACHED_BYTES: usize = 1 << 20;

/// A node that has at least one row in this many finds a few of them in each cache line of a
/// column, so that a single column is less to fetch than its rows. It is a heuristic.
const MAX_ROW_SPACING: usize = 24;

/// Any node reads whole rows if they have at most this many bytes for each feature that it wants.
/// It is a heuristic.
const MAX_BYTES_PER_FEATURE: usize = 8;

/// The rows that one task packs, and how many samples ahead a row is prefetched. Both are
/// heuristics.
const ROWS_PER_TASK: usize = 128;
const PREFETCH_DISTANCE: usize = 24;

/// A field's first byte has to be below this.
const MAX_ROW_BYTES: usize = 1 << 24;

/// Where a column's rank lies in a row. From the top: 24 bits for the byte at which a word starts,
/// 3 for the rank's shift in that word, and 5 for its width.
#[derive(Clone, Copy)]
struct BitField(u32);

impl BitField {
    fn new(first_bit: usize, width: usize) -> Self {
        Self((first_bit << 5 | width) as u32)
    }

    #[inline(always)]
    fn byte(self) -> usize {
        self.0 as usize >> 8
    }

    #[inline(always)]
    fn shift(self) -> u32 {
        self.0 >> 5 & 7
    }

    /// The field of the row that starts at `row_start` in `bytes`.
    #[inline(always)]
    fn read(self, bytes: &[u8], row_start: usize) -> u32 {
        self.extract(read_word(bytes, row_start + self.byte()))
    }

    #[inline(always)]
    fn extract(self, word: u32) -> u32 {
        word >> self.shift() & ((1 << (self.0 & 31)) - 1)
    }
}

#[inline(always)]
fn read_word(bytes: &[u8], start: usize) -> u32 {
    u32::from_le_bytes(bytes[start..start + WORD_BYTES].try_into().expect("four bytes"))
}

pub(super) struct PackedRows {
    fields: Vec<BitField>,
    n_rows: usize,
    row_bytes: usize,
    bytes: Vec<u8>,
}

/// Tells which features are constant among some samples.
pub(crate) struct ConstantFeatures<'a> {
    fields: &'a [BitField],
    /// The bits of a packed row in which any two of the samples differ.
    differing_bits: [u8; MAX_COMPARED_BYTES + WORD_BYTES],
}

impl ConstantFeatures<'_> {
    #[inline(always)]
    pub fn contains(&self, feature: u32) -> bool {
        self.fields[feature as usize].read(&self.differing_bits, 0) == 0
    }
}

impl PackedRows {
    /// Packs dense `columns`, unless a row would take more than `max_row_bytes`.
    pub fn new(
        columns: &[RankedColumn],
        n_rows: usize,
        max_row_bytes: usize,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let mut n_bits = 0usize;
        let next_field = |column: &RankedColumn| {
            let width = (u32::BITS - column.max_rank.leading_zeros()) as usize;
            let fits_word = n_bits % 8 + width <= u32::BITS as usize;
            let start = if fits_word { n_bits } else { n_bits.next_multiple_of(8) };
            n_bits = start + width;
            BitField::new(start, width)
        };
        let fields = memory::collect(columns.iter().map(next_field))?;
        let row_bytes = n_bits.div_ceil(8).max(1);
        if row_bytes > max_row_bytes || row_bytes >= MAX_ROW_BYTES {
            return Ok(None);
        }

        let n_bytes = n_rows * row_bytes + VECTOR_BYTES;
        let mut bytes =
            memory::matrix_of_zeros(n_bytes, 1, "The table of ranks", "Use fewer rows.")?;
        let tasks = chunks(n_rows, ROWS_PER_TASK).zip(bytes.chunks_mut(ROWS_PER_TASK * row_bytes));
        ctx.for_each_with(tasks, Vec::new, |buffer, (rows, out)| {
            // The last word may reach into the next task's bytes, so rows are packed in a buffer.
            let len = rows.len() * row_bytes;
            buffer.clear();
            memory::resize(buffer, len + WORD_BYTES, 0)?;

            // The fields that start in one byte share a word, which is written once.
            let mut columns = columns.iter();
            for neighbours in fields.chunk_by(|a, b| a.byte() == b.byte()) {
                let mut words = [0; ROWS_PER_TASK];
                for (field, column) in neighbours.iter().zip(&mut columns) {
                    column.add_shifted_ranks(rows.clone(), field.shift(), &mut words);
                }
                for (start, word) in (neighbours[0].byte()..len).step_by(row_bytes).zip(words) {
                    let word = word | read_word(buffer, start);
                    buffer[start..start + WORD_BYTES].copy_from_slice(&word.to_le_bytes());
                }
            }
            out[..len].copy_from_slice(&buffer[..len]);
            Ok(())
        })?;
        Ok(Some(Self { fields, n_rows, row_bytes, bytes }))
    }

    /// Whether a node of `n_samples` reads `n_features` faster here than from the columns.
    #[inline(always)]
    pub fn are_faster(&self, n_samples: usize, n_features: usize) -> bool {
        let fetches_less = n_features > 1 || MAX_ROW_SPACING * n_samples < self.n_rows;
        (fetches_less && n_samples * self.row_bytes <= MAX_CACHED_BYTES)
            || self.row_bytes <= MAX_BYTES_PER_FEATURE * n_features
    }

    /// Whether the rows are short enough for [`constant_features`](Self::constant_features).
    pub fn are_comparable(&self) -> bool {
        self.row_bytes <= MAX_COMPARED_BYTES
    }

    /// Finds all the features that are constant among `samples`, by comparing whole rows.
    pub fn constant_features(&self, samples: &[NodeSample]) -> ConstantFeatures<'_> {
        let mut differing_bits = [0; MAX_COMPARED_BYTES + WORD_BYTES];
        let out = &mut differing_bits[..self.row_bytes.next_multiple_of(VECTOR_BYTES)];
        vectorized!(simd => self.find_differing_bits(simd, samples, out));
        ConstantFeatures { fields: &self.fields, differing_bits }
    }

    #[inline(always)]
    fn find_differing_bits<S: Simd>(&self, simd: S, samples: &[NodeSample], out: &mut [u8]) {
        for (vector, out) in out.chunks_exact_mut(VECTOR_BYTES).enumerate() {
            let read = |sample: &NodeSample| {
                let start = sample.row as usize * self.row_bytes + VECTOR_BYTES * vector;
                &self.bytes[start..][..VECTOR_BYTES]
            };
            let first = u8x32::from_slice(simd, read(&samples[0]));
            let mut differing = u8x32::splat(simd, 0);
            for sample in &samples[1..] {
                differing |= first ^ u8x32::from_slice(simd, read(sample));
            }
            differing.store_slice(out);
        }
    }

    /// The bytes of a `row`, and at least [`VECTOR_BYTES`] more.
    #[inline(always)]
    pub fn bytes_from(&self, row: u32) -> &[u8] {
        &self.bytes[row as usize * self.row_bytes..]
    }

    /// The bit of a row at which the rank of a `feature` starts, unless that is always 0.
    #[inline(always)]
    pub fn first_bit(&self, feature: usize) -> Option<usize> {
        let BitField(field) = self.fields[feature];
        (field & 31 > 0).then_some(field as usize >> 5)
    }

    #[inline(always)]
    pub fn rank_of(&self, feature: usize, row: u32) -> u32 {
        self.fields[feature].read(&self.bytes, row as usize * self.row_bytes)
    }

    /// Writes the rank of each of `samples` in a `feature` to `ranks`.
    #[inline(always)]
    pub fn gather(&self, feature: usize, samples: &[NodeSample], ranks: &mut [u32]) {
        let field = self.fields[feature];
        let bytes = &self.bytes[field.byte()..];
        let row_bytes = self.short_row_bytes();
        for (rank, sample) in ranks.iter_mut().zip(samples) {
            *rank = read_word(bytes, sample.row as usize * row_bytes);
        }
        ranks.iter_mut().for_each(|word| *word = field.extract(*word));
    }

    /// The bytes in a row, in a form that tells the compiler that no offset overflows.
    #[inline(always)]
    fn short_row_bytes(&self) -> usize {
        self.row_bytes % MAX_ROW_BYTES
    }

    /// Calls `each` with the position of every one of `samples`, and its ranks in up to eight
    /// `features`, one in each lane.
    #[inline(always)]
    pub fn for_each_rank_vector<S: Simd>(
        &self,
        simd: S,
        features: &[u32],
        samples: &[NodeSample],
        mut each: impl FnMut(usize, u32x8<S>),
    ) {
        // Spare lanes repeat the last feature.
        let mut fields = [self.fields[0]; LANES];
        for (lane, field) in fields.iter_mut().enumerate() {
            *field = self.fields[features[lane.min(features.len() - 1)] as usize];
        }
        let lanes = u32x8::from_fn(simd, |lane| fields[lane].0);
        let shifts = lanes >> 5 & 7;
        let masks = (u32x8::splat(simd, 1) << (lanes & 31)) - 1;
        let row_bytes = self.short_row_bytes();
        let bytes = &self.bytes[..];

        if row_bytes <= VECTOR_BYTES {
            // The four bytes of each lane are the indices start, start + 1, start + 2, start + 3.
            let indices = ((lanes >> 8) * 0x0101_0101 + 0x0302_0100).bitcast::<u8x32<S>>();
            let indices = indices & (VECTOR_BYTES as u8 - 1);

            let prefetched = if bytes.len() > MAX_CACHED_BYTES { samples } else { &[] };
            for (position, sample) in samples.iter().enumerate() {
                if let Some(ahead) = prefetched.get(position + PREFETCH_DISTANCE) {
                    prefetch_line(&bytes[ahead.row as usize * row_bytes + VECTOR_BYTES / 2]);
                }
                let start = sample.row as usize * row_bytes;
                let row = &bytes[start..start + VECTOR_BYTES];
                let words = u8x32::from_slice(simd, row).swizzle_dyn(indices);
                each(position, words.bitcast::<u32x8<S>>() >> shifts & masks);
            }
            return;
        }

        // This lets the compiler drop the bounds checks from the loop.
        assert!(fields.iter().all(|field| field.byte() <= row_bytes));
        for (position, sample) in samples.iter().enumerate() {
            let row = &bytes[sample.row as usize * row_bytes..][..row_bytes + WORD_BYTES];
            let words = u32x8::from_fn(
                simd,
                #[inline(always)]
                |lane| read_word(row, fields[lane].byte()),
            );
            each(position, words >> shifts & masks);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::testing::unit_samples;

    #[test]
    fn packed_rows_give_back_the_ranks_of_the_columns() -> Result<()> {
        let ctx = Context::default();
        let n_rows = 150;
        let mut rng = Rng::new(0);

        // The rows are shorter than a vector, and longer. The fields have from 0 to 30 bits.
        for widths in [&[3, 0, 30, 1, 9, 17][..], &[7, 29, 0, 1, 30, 27, 2, 16, 30, 28].repeat(3)] {
            let mut codes: Vec<Vec<u32>> = Vec::new();
            let mut columns = Vec::new();
            for &width in widths {
                let column: Vec<u32> = (0..n_rows).map(|_| rng.below(1 << width) as u32).collect();
                let values: Vec<f64> = column.iter().map(|&code| code.into()).collect();
                columns.push(RankedColumn::categorical(&values, 1 << width, 0)?);
                codes.push(column);
            }
            assert!(PackedRows::new(&columns, n_rows, 4, ctx)?.is_none());
            let packed = PackedRows::new(&columns, n_rows, usize::MAX, ctx)?.unwrap();
            let features: Vec<u32> = (0..widths.len() as u32).rev().collect();

            for rows in [vec![149], vec![3, 130], vec![7, 8, 9], (0..n_rows).rev().collect()] {
                let samples = unit_samples(rows.iter().copied());
                let constant = packed.constant_features(&samples);
                for (feature, codes) in codes.iter().enumerate() {
                    let expected: Vec<u32> = rows.iter().map(|&row| codes[row]).collect();
                    let mut found = vec![u32::MAX; rows.len()];
                    packed.gather(feature, &samples, &mut found);
                    assert_eq!(found, expected);

                    let is_constant = expected.iter().all(|&code| code == expected[0]);
                    assert_eq!(constant.contains(feature as u32), is_constant);
                }

                for features in features.chunks(LANES) {
                    let mut found = vec![[u32::MAX; LANES]; rows.len()];
                    vectorized!(simd => read(simd, &packed, features, &samples, &mut found));
                    for (ranks, &row) in found.iter().zip(&rows) {
                        let expected = features.iter().map(|&j| codes[j as usize][row]);
                        assert!(expected.eq(ranks[..features.len()].iter().copied()));
                    }
                }
            }
        }
        Ok(())
    }

    fn read<S: Simd>(
        simd: S,
        packed: &PackedRows,
        features: &[u32],
        samples: &[NodeSample],
        out: &mut [[u32; LANES]],
    ) {
        packed.for_each_rank_vector(simd, features, samples, |i, ranks| out[i] = ranks.to_array());
    }
}
