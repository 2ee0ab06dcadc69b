//! Recodes rows as signed bytes, such that every binary split is `(byte & mask) > threshold`.
//!
//! - A number becomes its rank among the thresholds that the trees use on its feature. NaN becomes
//!   the lowest or the highest byte, so the splits that send it to each side have separate columns.
//!   A feature has another column for every 255 thresholds.
//! - A category becomes a bit for each subset split of its feature, seven to a column.
//!
//! A row costs a binary search for each column of ranks and for each categorical feature, and a
//! lookup for each column of bits.

use std::cmp::Ordering;
use std::hint::select_unpredictable;
use std::ops::Range;

use bytemuck::Zeroable;

use crate::parallel::chunks;
use crate::tree::model::split::{Missing, Split, category_of};
use crate::{Float, Result, Rows, memory};

/// A byte tells apart the 256 intervals around this many thresholds.
const THRESHOLDS_PER_COLUMN: usize = u8::MAX as usize;

/// The sign bit is left out, since it would turn the comparison round.
const SUBSETS_PER_COLUMN: usize = 7;

/// The most bytes in one feature's table of bits, which grows as its categories times its splits.
/// It is a heuristic: lookups in a larger table would miss the cache.
const MAX_TABLE_BYTES: usize = 1 << 22;

/// The binary searches that step in turn, so that their loads overlap. It is a heuristic: as many
/// as fit in the registers.
const SEARCHES_PER_GROUP: usize = 8;

/// Dense rows are recoded this many at a time, so that a cache line of each is still there for the
/// next feature. They fill one line of a column.
const ROWS_PER_TILE: usize = 64;

/// A row goes to the second child if `(row[column] & mask) > threshold`.
#[derive(Debug, Clone, Copy, Zeroable)]
pub(super) struct ByteTest {
    pub column: u32,
    pub mask: i8,
    pub threshold: i8,
}

/// How rows are recoded.
#[derive(Debug, Clone, Default)]
pub(super) struct Recoding {
    /// In the order of their features, and of their columns.
    recoders: Vec<Recoder>,
    /// The bytes of a row of zeros.
    zero_row: Vec<i8>,
    n_probes: usize,
}

/// Makes some consecutive columns from one feature.
#[derive(Debug, Clone)]
struct Recoder {
    feature: usize,
    first_column: usize,
    method: Method,
}

#[derive(Debug, Clone)]
enum Method {
    Ranks(Ranks),
    Subsets(Subsets),
}

/// One column, of ranks among thresholds.
#[derive(Debug, Clone)]
struct Ranks {
    /// Increasing, and padded with at least one infinity to a power of two.
    thresholds: Vec<f64>,
    missing_byte: i8,
}

/// The columns of bits of one feature.
#[derive(Debug, Clone)]
struct Subsets {
    /// The categories that any split lists, in increasing order.
    categories: Vec<u32>,
    n_columns: usize,
    /// The bytes of each of the `categories` in turn, and then those of all other values.
    table: Vec<i8>,
}

/// A split, and its index among those that were given.
type Indexed<'a> = (Split<'a>, usize);

impl Recoding {
    /// A recoding for `splits`, and the test of each. It is `None` if a split is multiway or shares
    /// rows, or if a table would be too large.
    pub fn new(splits: &[Split]) -> Result<Option<(Self, Vec<ByteTest>)>> {
        let mut sorted: Vec<Indexed> = memory::collect(splits.iter().copied().zip(0..))?;
        sorted.sort_unstable_by(|a, b| compare(a.0, b.0));

        let mut recoding = Self::default();
        let mut tests = memory::zeros(splits.len())?;
        for family in sorted.chunk_by(|a, b| family_of(a.0) == family_of(b.0)) {
            let distinct = memory::collect(family.chunk_by(|a, b| a.0 == b.0))?;
            match family[0].0 {
                Split::Threshold { missing: Missing::Shared, .. } | Split::Multiway { .. } => {
                    return Ok(None);
                }
                Split::Threshold { feature, missing, .. } => {
                    for distinct in distinct.chunks(THRESHOLDS_PER_COLUMN) {
                        let ranks = Ranks::new(distinct, missing)?;
                        recoding.assign(distinct, Ranks::test, &mut tests);
                        recoding.push(feature, Method::Ranks(ranks))?;
                    }
                }
                Split::Subset { feature, .. } => {
                    let Some(subsets) = Subsets::new(&distinct)? else { return Ok(None) };
                    recoding.assign(&distinct, Subsets::test, &mut tests);
                    recoding.push(feature, Method::Subsets(subsets))?;
                }
            }
        }
        Ok(Some((recoding, tests)))
    }

    /// Gives each set of equal splits its `test`, in the columns that are to be added next.
    fn assign(&self, distinct: &[&[Indexed]], test: fn(usize) -> ByteTest, out: &mut [ByteTest]) {
        for (position, equals) in distinct.iter().enumerate() {
            let mut test = test(position);
            test.column += self.n_columns() as u32;
            equals.iter().for_each(|&(_, index)| out[index] = test);
        }
    }

    fn push(&mut self, feature: usize, method: Method) -> Result<()> {
        let first_column = self.n_columns();
        match &method {
            Method::Ranks(ranks) => memory::extend(&mut self.zero_row, ranks.bytes([0.0]))?,
            Method::Subsets(subsets) => {
                memory::extend(&mut self.zero_row, subsets.bytes(0.0).iter().copied())?;
            }
        }
        let n_keys = match &method {
            Method::Ranks(ranks) => ranks.thresholds.len(),
            Method::Subsets(subsets) => subsets.categories.len(),
        };
        self.n_probes += 1 + n_keys.ilog2() as usize;
        memory::push(&mut self.recoders, Recoder { feature, first_column, method })
    }

    /// The number of bytes in a recoded row.
    pub fn n_columns(&self) -> usize {
        self.zero_row.len()
    }

    /// The loads of all the binary searches that a dense row takes.
    pub fn n_probes(&self) -> usize {
        self.n_probes
    }

    /// Recodes some `rows` of `x` into `out`, in which a column starts every `STRIDE` bytes.
    /// There are at most that many rows.
    pub fn recode<T: Float, const STRIDE: usize>(
        &self,
        x: Rows<T>,
        rows: Range<usize>,
        out: &mut [i8],
    ) {
        if let Rows::Dense(matrix) = x {
            let values = x.values(rows.clone());
            let n_cols = matrix.n_cols();
            for tile in chunks(rows.len(), ROWS_PER_TILE) {
                for recoder in &self.recoders {
                    let value_of = |row: usize| values[row * n_cols + recoder.feature].f64();
                    recoder.recode::<STRIDE>(tile.clone(), value_of, out);
                }
            }
            return;
        }

        for (column, &byte) in out.chunks_exact_mut(STRIDE).zip(&self.zero_row) {
            column[..rows.len()].fill(byte);
        }
        for (index, row) in rows.enumerate() {
            x.row(row).for_each(|feature, value| {
                let first = self.recoders.partition_point(|recoder| recoder.feature < feature);
                for recoder in self.recoders[first..].iter().take_while(|r| r.feature == feature) {
                    recoder.recode::<STRIDE>(index..index + 1, |_| value, out);
                }
            });
        }
    }
}

impl Recoder {
    /// Writes the bytes of `rows` to its own columns of `out`.
    #[inline(always)]
    fn recode<const STRIDE: usize>(
        &self,
        mut rows: Range<usize>,
        value_of: impl Fn(usize) -> f64,
        out: &mut [i8],
    ) {
        let out = &mut out[self.first_column * STRIDE..];
        match &self.method {
            Method::Ranks(ranks) => {
                while STRIDE > 1 && rows.len() >= SEARCHES_PER_GROUP {
                    let values = std::array::from_fn(|lane| value_of(rows.start + lane));
                    let bytes: [i8; SEARCHES_PER_GROUP] = ranks.bytes(values);
                    out[rows.start..][..SEARCHES_PER_GROUP].copy_from_slice(&bytes);
                    rows.start += SEARCHES_PER_GROUP;
                }
                rows.for_each(|row| [out[row]] = ranks.bytes([value_of(row)]));
            }
            Method::Subsets(subsets) if STRIDE == 1 => {
                out[..subsets.n_columns].copy_from_slice(subsets.bytes(value_of(0)));
            }
            Method::Subsets(subsets) => {
                while rows.len() >= SEARCHES_PER_GROUP {
                    let bytes: [&[i8]; SEARCHES_PER_GROUP] =
                        std::array::from_fn(|lane| subsets.bytes(value_of(rows.start + lane)));
                    for column in 0..subsets.n_columns {
                        let out = &mut out[column * STRIDE + rows.start..][..SEARCHES_PER_GROUP];
                        out.iter_mut().zip(bytes).for_each(|(out, bytes)| *out = bytes[column]);
                    }
                    rows.start += SEARCHES_PER_GROUP;
                }
                for row in rows {
                    let columns = out.chunks_exact_mut(STRIDE).zip(subsets.bytes(value_of(row)));
                    columns.for_each(|(column, &byte)| column[row] = byte);
                }
            }
        }
    }
}

impl Ranks {
    fn new(distinct: &[&[Indexed]], missing: Missing) -> Result<Self> {
        let mut thresholds =
            memory::filled(f64::INFINITY, (distinct.len() + 1).next_power_of_two())?;
        for (out, equals) in thresholds.iter_mut().zip(distinct) {
            if let Split::Threshold { threshold, .. } = equals[0].0 {
                *out = threshold;
            }
        }
        let missing_byte = if missing == Missing::First { i8::MIN } else { i8::MAX };
        Ok(Self { thresholds, missing_byte })
    }

    /// The test of the threshold at `position`.
    fn test(position: usize) -> ByteTest {
        ByteTest { column: 0, mask: !0, threshold: byte_of_rank(position) }
    }

    /// The byte of each value, from the number of thresholds that it exceeds.
    #[inline(always)]
    fn bytes<const N: usize>(&self, values: [f64; N]) -> [i8; N] {
        let mut ranks = [0; N];
        let mut half = self.thresholds.len() / 2;
        while half > 0 {
            let pivots = &self.thresholds[half - 1..];
            for (rank, value) in ranks.iter_mut().zip(values) {
                *rank = select_unpredictable(value > pivots[*rank], *rank + half, *rank);
            }
            half /= 2;
        }
        std::array::from_fn(|lane| {
            select_unpredictable(
                values[lane].is_nan(),
                self.missing_byte,
                byte_of_rank(ranks[lane]),
            )
        })
    }
}

/// Ranks start from the lowest signed byte, since AVX2 cannot compare unsigned ones.
#[inline(always)]
fn byte_of_rank(rank: usize) -> i8 {
    i8::MIN.wrapping_add_unsigned(rank as u8)
}

impl Subsets {
    /// The columns for some subset splits, unless their table would be too large.
    fn new(distinct: &[&[Indexed]]) -> Result<Option<Self>> {
        let splits = distinct.iter().filter_map(|equals| match equals[0].0 {
            Split::Subset { categories, missing, .. } => Some((categories, missing)),
            _ => None,
        });
        let mut categories = memory::collect(splits.clone().flat_map(|split| split.0).copied())?;
        categories.sort_unstable();
        categories.dedup();
        let categories = memory::copy(&categories)?;

        let n_columns = distinct.len().div_ceil(SUBSETS_PER_COLUMN);
        let n_bytes = n_columns.saturating_mul(categories.len() + 1);
        if n_bytes > MAX_TABLE_BYTES {
            return Ok(None);
        }

        let mut table: Vec<i8> = memory::zeros(n_bytes)?;
        for (position, (listed, missing)) in splits.enumerate() {
            let ByteTest { column, mask, .. } = Self::test(position);
            let column = &mut table[column as usize..];
            if missing == Missing::Second {
                column.iter_mut().step_by(n_columns).for_each(|byte| *byte |= mask);
            }
            for category in listed {
                column[n_columns * categories.partition_point(|other| other < category)] ^= mask;
            }
        }
        Ok(Some(Self { categories, n_columns, table }))
    }

    /// The test of the split at `position`.
    fn test(position: usize) -> ByteTest {
        let column = (position / SUBSETS_PER_COLUMN) as u32;
        ByteTest { column, mask: 1 << (position % SUBSETS_PER_COLUMN), threshold: 0 }
    }

    #[inline(always)]
    fn bytes(&self, value: f64) -> &[i8] {
        let index = category_of(value).and_then(|code| self.categories.binary_search(&code).ok());
        &self.table[self.n_columns * index.unwrap_or(self.categories.len())..][..self.n_columns]
    }
}

/// What the splits that can share a column have in common.
fn family_of(split: Split) -> (usize, u8) {
    let kind = match split {
        Split::Threshold { missing: Missing::First, .. } => 0,
        Split::Threshold { missing: Missing::Second, .. } => 1,
        Split::Threshold { missing: Missing::Shared, .. } => 2,
        Split::Subset { .. } => 3,
        Split::Multiway { .. } => 4,
    };
    (split.feature(), kind)
}

/// Orders splits by family, and then so that thresholds increase and equal splits are adjacent.
fn compare(a: Split, b: Split) -> Ordering {
    family_of(a).cmp(&family_of(b)).then_with(|| match (a, b) {
        (Split::Threshold { threshold: a, .. }, Split::Threshold { threshold: b, .. }) => {
            a.total_cmp(&b)
        }
        (
            Split::Subset { categories: a, missing: a_missing, .. },
            Split::Subset { categories: b, missing: b_missing, .. },
        ) => (a, a_missing.child()).cmp(&(b, b_missing.child())),
        _ => Ordering::Equal,
    })
}
