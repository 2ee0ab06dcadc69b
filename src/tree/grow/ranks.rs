//! Each column as the ranks of its values, in the narrowest type that holds them.
//!
//! Ranks order rows exactly as the values do, so nothing is lost, and small whole numbers can be
//! counted where values would have to be sorted. A missing value ranks last. The ranks take no more
//! room than the data.

use fearless_simd::u8x64;

use super::Sample;
use crate::data::{Row, typed};
use crate::parallel::chunks;
use crate::simd::{SimdBase, SimdMask, for_each_bit, for_each_where, vectorized};
use crate::{Context, Data, Error, Float, Matrix, Result, Rows};

/// Dense columns ranked from one pass over the rows: a cache line of `f64`.
const COLUMNS_PER_TASK: usize = 8;

/// A node of no more rows reads the row-major copy, in which they stay in the second-level cache.
const SMALL_NODE_BYTES: usize = 384 << 10;

enum Store {
    Bytes(Vec<u8>),
    Shorts(Vec<u16>),
    Words(Vec<u32>),
    /// The rows that are stored, rising, and their ranks. All others have the common rank.
    Sparse(Vec<u32>, Vec<u32>),
}

pub(super) struct Column {
    store: Store,
    /// The number of distinct values or categories, which is also the rank of a missing value.
    pub n_values: u32,
    pub is_categorical: bool,
    /// The distinct values, if there is room for them.
    values: Vec<f64>,
    /// A rank that most rows have.
    common: Option<u32>,
}

pub(super) struct Ranks<'a> {
    pub x: Data<'a>,
    pub columns: Vec<Column>,
    /// Whether the data is dense, numeric and complete.
    pub is_plain: bool,
    /// The byte-sized columns again, by row; the others are zeros.
    by_row: Option<Matrix<u8>>,
}

/// The ranks of a node's rows in one column, or keys that stand in for them.
#[derive(Default)]
pub(super) struct Keys {
    /// One for each row; or if there is a `common` key, for each of `places`.
    pub keys: Vec<u32>,
    pub places: Vec<u32>,
    pub common: Option<u32>,
    /// The key of a missing value. All others are lower.
    pub missing: u32,
}

impl Keys {
    /// Whether all `len` rows have the same key.
    pub fn is_constant(&self, len: usize) -> bool {
        let Some(&first) = self.keys.first() else { return true };
        self.keys.len() == len
            && self
                .keys
                .chunks(32)
                .all(|keys| keys.iter().fold(0, |any, key| any | (key ^ first)) == 0)
    }

    /// Writes out the common key, so that there is one key for each of `len` rows.
    pub fn expand(&mut self, len: usize) {
        if let Some(common) = self.common.take() {
            let listed = std::mem::replace(&mut self.keys, vec![common; len]);
            self.places
                .iter()
                .zip(listed)
                .for_each(|(&place, key)| self.keys[place as usize] = key);
        }
    }
}

impl<'a> Ranks<'a> {
    pub fn new(x: Data<'a>, n_levels: &[Option<u32>], ctx: Context) -> Result<Self> {
        let (n, d) = (x.n_rows(), x.n_cols());
        let is_complete = match x.check("X", ctx) {
            Err(Error::NotFinite { .. }) => x.check_allowing_nan(ctx).map(|()| false)?,
            checked => checked.map(|()| true)?,
        };
        let is_plain = is_complete && !x.is_sparse() && n_levels.iter().all(Option::is_none);
        let ctx = ctx.for_work(16 * n * x.row_cost());
        let columns = typed!(x, rows => match rows {
            Rows::Dense(matrix) => ctx.map(chunks(d, COLUMNS_PER_TASK.min(d.div_ceil(ctx.threads()))), |part| {
                let mut values: Vec<_> = part.clone().map(|_| Vec::with_capacity(n)).collect();
                for rows in chunks(n, 256) {
                    for (j, values) in part.clone().zip(&mut values) {
                        values.extend(rows.clone().map(|i| matrix.values()[i * d + j]));
                    }
                }
                ctx.advance(part.len() as f64 / d as f64);
                let column = |(j, values): (usize, Vec<_>)| {
                    ctx.check()?;
                    Column::dense(&values, n_levels.get(j).copied().flatten(), j)
                };
                part.zip(values).map(column).collect::<Result<Vec<_>>>()
            })?,
            Rows::Sparse(matrix) => {
                let by_column = matrix.transposed();
                ctx.map(chunks(d, 256), |part| Ok(part.map(|j| Column::sparse(by_column.view().row(j))).collect()))?
            }
        });
        let mut ranks =
            Self { x, columns: columns.into_iter().flatten().collect(), is_plain, by_row: None };
        let n_bytes =
            ranks.columns.iter().filter(|column| matches!(column.store, Store::Bytes(_))).count();
        if n_bytes >= d / 2 && n * d > 16 * SMALL_NODE_BYTES {
            ranks.by_row = Some(ranks.transposed(ctx)?);
        }
        Ok(ranks)
    }

    fn transposed(&self, ctx: Context) -> Result<Matrix<u8>> {
        let (n, d) = (self.x.n_rows(), self.x.n_cols());
        let mut by_row = Matrix::zeros(n, d, "The table of ranks", "Use fewer rows.")?;
        ctx.for_each(chunks(n, 128).zip(by_row.chunks_mut(128)), |(rows, out)| {
            for (j, column) in self.columns.iter().enumerate() {
                if let Store::Bytes(ranks) = &column.store {
                    out.chunks_exact_mut(d)
                        .zip(&ranks[rows.clone()])
                        .for_each(|(out, &rank)| out[j] = rank);
                }
            }
            Ok(())
        })?;
        Ok(by_row)
    }

    /// Fills `out` with the ranks of `samples` in column `feature`. Sparse data needs `place_of`,
    /// which gives the place among `samples` of each of their rows, and anything for other rows.
    pub fn gather(&self, feature: usize, samples: &[Sample], place_of: &[u32], out: &mut Keys) {
        let (column, d) = (&self.columns[feature], self.columns.len());
        let Keys { keys, places, common, missing } = out;
        (*common, *missing) = (None, column.n_values);
        keys.clear();
        places.clear();
        let rows = samples.iter().map(|sample| sample.row as usize);
        let is_by_column =
            samples.len() > 32 && (self.by_row.is_none() || samples.len() * d > SMALL_NODE_BYTES);
        match (&column.store, column.common) {
            (Store::Bytes(ranks), Some(usual)) if is_by_column => {
                let mut word = [usual as u8; 64];
                vectorized!(simd => for (first, samples) in (0..).step_by(64).zip(samples.chunks(64)) {
                    word[samples.len()..].fill(usual as u8);
                    word.iter_mut().zip(samples).for_each(|(rank, sample)| *rank = ranks[sample.row as usize]);
                    for_each_bit(u8x64::load_array_ref(simd, &word).simd_ne(usual as u8).to_bitmask(), #[inline(always)] |bit| {
                        places.push(first + bit as u32);
                        keys.push(word[bit % 64].into());
                    });
                });
                *common = column.common;
            }
            (Store::Sparse(stored, ranks), _) => {
                *common = column.common;
                let mut list = |place: usize, entry: usize| {
                    if Some(ranks[entry]) != column.common {
                        places.push(place as u32);
                        keys.push(ranks[entry]);
                    }
                };
                if 16 * samples.len() < stored.len() {
                    let found =
                        rows.map(|row| stored.binary_search(&(row as u32)).ok()).enumerate();
                    found.for_each(|(place, entry)| {
                        entry.into_iter().for_each(|entry| list(place, entry))
                    });
                } else {
                    let place = |entry: usize| place_of[stored[entry] as usize] as usize;
                    let is_here = |entry: usize| {
                        samples[place(entry).min(samples.len() - 1)].row == stored[entry]
                    };
                    for_each_where(stored.len(), is_here, |entry| list(place(entry), entry));
                }
            }
            _ => {
                keys.resize(samples.len(), 0);
                let keys = &mut keys[..samples.len()];
                self.for_each_rank(feature, samples, |place, rank| keys[place] = rank);
            }
        }
    }

    /// Calls `each` with the place of every one of `samples`, and its rank in a dense column.
    #[inline(always)]
    pub fn for_each_rank(
        &self,
        feature: usize,
        samples: &[Sample],
        mut each: impl FnMut(usize, u32),
    ) {
        let (rows, d) =
            (samples.iter().map(|sample| sample.row as usize).enumerate(), self.columns.len());
        match (&self.columns[feature].store, &self.by_row) {
            (Store::Bytes(_), Some(by_row)) if samples.len() * d <= SMALL_NODE_BYTES => {
                let ranks = &by_row.values()[feature..];
                rows.for_each(|(place, row)| each(place, ranks[row * d].into()));
            }
            (Store::Bytes(ranks), _) => {
                rows.for_each(|(place, row)| each(place, ranks[row].into()))
            }
            (Store::Shorts(ranks), _) => {
                rows.for_each(|(place, row)| each(place, ranks[row].into()))
            }
            (Store::Words(ranks), _) => rows.for_each(|(place, row)| each(place, ranks[row])),
            (Store::Sparse(..), _) => unreachable!("sparse columns are gathered"),
        }
    }

    /// The value in column `feature` of a `row` whose rank there is `rank`.
    #[inline]
    pub fn value(&self, feature: usize, rank: u32, row: u32) -> f64 {
        let known = self.columns[feature].values.get(rank as usize);
        known
            .copied()
            .unwrap_or_else(|| typed!(self.x, rows => rows.row(row as usize).get(feature)))
    }

    /// The value in column `feature` that has `rank`, which one of `samples` has among `keys`.
    pub fn value_among(&self, feature: usize, rank: u32, samples: &[Sample], keys: &[u32]) -> f64 {
        let known = self.columns[feature].values.get(rank as usize);
        let place = || {
            keys.iter().position(|&key| key == rank).expect("a split lies between keys of the node")
        };
        known.copied().unwrap_or_else(|| self.value(feature, rank, samples[place()].row))
    }

    /// For sparse data whose `samples` store few values: marks in `constant` every feature that none
    /// of them stores.
    pub fn mark_absent(&self, samples: &[Sample], constant: &mut [u64]) {
        if !self.x.is_sparse() || samples.len() * self.x.row_cost() > self.columns.len() {
            return;
        }
        let mut absent = vec![u64::MAX; constant.len()];
        for sample in samples {
            typed!(self.x, rows => if let Row::Sparse(columns, _) = rows.row(sample.row as usize) {
                columns.iter().for_each(|&j| absent[j as usize / 64] &= !(1 << (j % 64)));
            });
        }
        constant.iter_mut().zip(absent).for_each(|(known, absent)| *known |= absent);
    }
}

impl Column {
    fn dense<T: Float>(values: &[T], n_levels: Option<u32>, feature: usize) -> Result<Self> {
        let (ranks, n_values, distinct) = match n_levels {
            None => rank(values),
            Some(n_levels) => {
                let code = |&value: &T| match value.f64() {
                    value if value.is_nan() => Ok(n_levels),
                    value
                        if value.fract() == 0.0
                            && (0.0..n_levels.min(1 << 30).into()).contains(&value) =>
                    {
                        Ok(value as u32)
                    }
                    value => Err(Error::Input(format!(
                        "Column {feature} has {n_levels} categories, so {value} is no code of one."
                    ))),
                };
                (values.iter().map(code).collect::<Result<_>>()?, n_levels, Vec::new())
            }
        };
        let (last, mut common) = (ranks.iter().fold(0, |last, &rank| last.max(rank)), None);
        let store = match last {
            0..=0xff => {
                let mut counts = [0; 256];
                ranks
                    .iter()
                    .step_by(ranks.len().div_ceil(512))
                    .for_each(|&rank| counts[rank as usize] += 1);
                let total: usize = counts.iter().sum();
                common =
                    counts.iter().position(|&count| 4 * count > 3 * total).map(|rank| rank as u32);
                Store::Bytes(ranks.iter().map(|&rank| rank as u8).collect())
            }
            0x100..=0xffff => Store::Shorts(ranks.iter().map(|&rank| rank as u16).collect()),
            _ => Store::Words(ranks),
        };
        Ok(Self { store, n_values, is_categorical: n_levels.is_some(), values: distinct, common })
    }

    fn sparse<T: Float>((rows, values): (&[u32], &[T])) -> Self {
        let (mut ranks, n_values, values) = rank(&[values, &[T::zero()]].concat());
        let common = ranks.pop();
        Self {
            store: Store::Sparse(rows.to_vec(), ranks),
            n_values,
            is_categorical: false,
            values,
            common,
        }
    }
}

/// The rank of each value, the number of distinct ones, and those if there is room for them.
fn rank<T: Float>(values: &[T]) -> (Vec<u32>, u32, Vec<f64>) {
    // Bits that order as the values do, with both zeros alike and every NaN last.
    let key = |value: T| match (value.f64() + 0.0).to_bits() {
        _ if value.is_nan() => u64::MAX,
        bits if bits >> 63 == 0 => bits | 1 << 63,
        bits => !bits,
    };
    let few = (values.len() > 1024)
        .then(|| number_if_few(values.iter().map(|&value| key(value))))
        .flatten();
    // Only one row of each value is sorted, where those are known.
    let rows: Vec<u32> = few
        .as_ref()
        .map_or_else(|| (0..values.len() as u32).collect(), |(_, firsts)| firsts.clone());
    let mut sorted: Vec<(u64, u32)> =
        rows.iter().zip(0..).map(|(&row, place)| (key(values[row as usize]), place)).collect();
    sorted.sort_unstable_by_key(|entry| entry.0);
    let (mut ranks, mut distinct, mut n_values) = (vec![0; rows.len()], Vec::new(), 0);
    // What the column's own size leaves after its ranks.
    let room =
        (values.len() * (size_of::<T>() - if values.len() > 0xffff { 4 } else { 2 }) / 8).max(256);
    for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
        equal.iter().for_each(|&(_, place)| ranks[place as usize] = n_values);
        if equal[0].0 != u64::MAX {
            n_values += 1;
            if n_values as usize <= room {
                distinct.push(values[rows[equal[0].1 as usize] as usize].f64());
            }
        }
    }
    if n_values as usize > room {
        distinct = Vec::new();
    }
    if let Some((mut numbers, _)) = few {
        numbers.iter_mut().for_each(|number| *number = ranks[*number as usize]);
        ranks = numbers;
    }
    (ranks, n_values, distinct)
}

/// Numbers the distinct keys as they come, by hashing, and lists the first place of each; or gives
/// up once they are many. No key is zero.
fn number_if_few(keys: impl ExactSizeIterator<Item = u64>) -> Option<(Vec<u32>, Vec<u32>)> {
    const SLOTS: usize = 4096;
    let (mut table, mut numbers, mut firsts) =
        (vec![(0, 0); SLOTS], vec![0; keys.len()], Vec::new());
    for ((place, key), number) in keys.enumerate().zip(&mut numbers) {
        let mut slot = ((key ^ key >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            >> (64 - SLOTS.ilog2())) as usize;
        while table[slot].0 != key {
            if table[slot].0 != 0 {
                slot = (slot + 1) % SLOTS;
            } else if firsts.len() < SLOTS / 4 {
                table[slot] = (key, firsts.len() as u32);
                firsts.push(place as u32);
            } else {
                return None;
            }
        }
        *number = table[slot].1;
    }
    Some((numbers, firsts))
}
