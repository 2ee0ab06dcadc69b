//! Each column as the ranks of its values, in the narrowest type that holds them.
//!
//! Ranks order rows exactly as the values do, so nothing is lost, and small whole numbers can be
//! counted where values would have to be sorted. A missing value ranks last. The ranks take no more
//! room than the data, unless that is small.

use fearless_simd::{u8x64, u32x8};

use super::node::NodeSample;
use super::records::{Differences, Records};
use crate::data::{Row, typed};
use crate::parallel::chunks;
use crate::simd::sort::LANES;
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit, for_each_where, vectorized};
use crate::{Context, Data, Error, Float, Result, Rows, memory};

/// Dense columns ranked from one pass over the rows: a cache line of `f64`.
const COLUMNS_PER_TASK: usize = 8;

/// The bytes that ranks may take beside data that is smaller.
const LEAST_ROOM: usize = 48 << 20;

/// Rows whose ranks are gathered from the columns at once, so that the lanes fill within the cache.
const ROWS_PER_BLOCK: usize = 128;

/// The most values that are sorted between two looks for Ctrl-C: about a tenth of a second.
const SORTED_AT_ONCE: usize = 1 << 22;

/// Some dozen columns of this many bytes stay in the second-level cache.
const CACHED_COLUMN: usize = 1 << 16;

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
    /// The greatest rank that a row has.
    pub last: u32,
    pub is_categorical: bool,
    /// The distinct values, if there is room for them.
    values: Vec<f64>,
    /// A rank that most rows have.
    common: Option<u32>,
}

pub(super) struct Ranks<'a> {
    pub x: Data<'a>,
    pub columns: Vec<Column>,
    /// Whether the data is dense, and its numeric columns are complete.
    pub is_plain: bool,
    pub has_categories: bool,
    /// A bit for each column that has two values at most.
    two_valued: Vec<u64>,
    /// Whether most columns have only a few, or are categorical.
    is_few_valued: bool,
    records: Option<Records>,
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
    /// The place in the node of the row that has an entry of `keys`.
    #[inline(always)]
    pub fn place(&self, entry: usize) -> usize {
        if self.common.is_some() { self.places[entry] as usize } else { entry }
    }

    /// Makes each key 0 or 1, by whether it `goes_right`.
    pub fn part(&mut self, goes_right: impl Fn(u32) -> bool) {
        self.keys.iter_mut().for_each(|key| *key = goes_right(*key).into());
        self.common = self.common.map(|key| goes_right(key).into());
        self.missing = 2;
        if let Some(common) = self.common {
            let mut keys = self.keys.iter();
            self.places.retain(|_| keys.next() != Some(&common));
            self.keys.retain(|&key| key != common);
        }
    }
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
    pub fn expand(&mut self, len: usize) -> Result<()> {
        if let Some(common) = self.common.take() {
            let listed = std::mem::replace(&mut self.keys, memory::filled(common, len)?);
            self.places
                .iter()
                .zip(listed)
                .for_each(|(&place, key)| self.keys[place as usize] = key);
        }
        Ok(())
    }
}

impl<'a> Ranks<'a> {
    /// Dense data with no categories is left with no columns, unless it `needs_ranks`.
    pub fn new(
        x: Data<'a>,
        n_levels: &[Option<u32>],
        needs_ranks: bool,
        ctx: Context,
    ) -> Result<Self> {
        let n = x.n_rows();
        let d = x.n_cols();
        let is_complete = match x.check_finite("X", ctx) {
            Err(Error::NotFinite { .. }) => x.check_allowing_nan(ctx).map(|()| false)?,
            checked => checked.map(|()| true)?,
        };
        let has_categories = n_levels.iter().any(Option::is_some);
        if !(x.is_sparse() || has_categories || needs_ranks) {
            return Ok(Self {
                x,
                columns: Vec::new(),
                is_plain: is_complete,
                has_categories,
                two_valued: Vec::new(),
                is_few_valued: false,
                records: None,
            });
        }
        let ctx = ctx.for_work(16 * n * x.row_cost());
        let room = (n * d).saturating_mul(if x.is_f32() { 4 } else { 8 }).max(LEAST_ROOM);
        let parts = typed!(x, rows => match rows {
            Rows::Dense(matrix) => ctx.map(chunks(d, COLUMNS_PER_TASK.min(d.div_ceil(ctx.threads()))), |part| {
                let mut values = memory::try_collect(part.clone().map(|_| memory::with_capacity(n)))?;
                for rows in chunks(n, 256) {
                    if rows.end.is_multiple_of(1 << 16) {
                        ctx.check_interrupt()?;
                    }
                    for (j, values) in part.clone().zip(&mut values) {
                        values.extend(rows.clone().map(|i| matrix.values()[i * d + j]));
                    }
                }
                ctx.report_progress(part.len() as f64 / d as f64);
                let column = |(j, values): (usize, Vec<_>)| {
                    ctx.check_interrupt()?;
                    Column::dense(&values, n_levels.get(j).copied().flatten(), j, room / d, ctx)
                };
                part.zip(values).map(column).collect::<Result<Vec<_>>>()
            })?,
            Rows::Sparse(matrix) => {
                let by_column = matrix.transposed();
                ctx.map(chunks(d, 256), |part| {
                    memory::try_collect(part.map(|j| Column::sparse(by_column.view().row(j), ctx)))
                })?
            }
        });
        let mut columns = memory::with_capacity(d)?;
        parts.into_iter().for_each(|part| columns.extend(part));
        let room = room.saturating_sub(columns.iter().map(Column::size).sum::<usize>()) / n;
        let records =
            if x.is_sparse() { None } else { Records::new(&columns, n, room.max(32), ctx)? };
        let word = |columns: &[Column]| {
            columns.iter().rfold(0, |bits, c| 2 * bits + u64::from(c.last < 2))
        };
        let two_valued = memory::collect(columns.chunks(64).map(word))?;
        let is_soon_constant = |column: &&Column| column.last < 4 || column.is_categorical;
        let is_few_valued = 2 * columns.iter().filter(is_soon_constant).count() > d;
        let is_plain = !x.is_sparse()
            && columns.iter().all(|column| column.is_categorical || column.last < column.n_values);
        Ok(Self { x, columns, is_plain, has_categories, two_valued, is_few_valued, records })
    }

    /// Whether a node of `len` rows looks which columns vary: many are likely not to, and it is cheap.
    #[inline(always)]
    pub fn tells_differences(&self, len: usize) -> bool {
        len <= 1024 && self.is_few_valued && self.records.as_ref().is_some_and(Records::are_short)
    }

    pub fn differences(&self, samples: &[NodeSample]) -> Option<Differences<'_>> {
        let records = self.records.as_ref().filter(|_| self.tells_differences(samples.len()))?;
        Some(records.differences(samples))
    }

    #[inline(always)]
    pub fn is_two_valued(&self, feature: u32) -> bool {
        self.two_valued[feature as usize / 64] >> (feature % 64) & 1 == 1
    }

    /// As [`Ranks::gather`], with a key for every row.
    pub fn gather_all(
        &self,
        feature: usize,
        samples: &[NodeSample],
        place_of: &[u32],
        out: &mut Keys,
    ) -> Result<()> {
        if self.x.is_sparse() {
            self.gather(feature, samples, place_of, out)?;
            return out.expand(samples.len());
        }
        (out.common, out.missing) = (None, self.columns[feature].n_values);
        memory::resize(&mut out.keys, samples.len(), 0)?;
        let keys = &mut out.keys[..samples.len()];
        self.for_each_rank(feature, samples, |place, rank| keys[place] = rank);
        Ok(())
    }

    /// Fills `out` with the ranks of `samples` in column `feature`. Sparse data needs `place_of`,
    /// which gives the place among `samples` of each of their rows, and anything for other rows.
    pub fn gather(
        &self,
        feature: usize,
        samples: &[NodeSample],
        place_of: &[u32],
        out: &mut Keys,
    ) -> Result<()> {
        let column = &self.columns[feature];
        let Keys { keys, places, common, missing } = out;
        *common = None;
        *missing = column.n_values;
        keys.clear();
        places.clear();
        let rows = samples.iter().map(|sample| sample.row as usize);
        let is_by_column = samples.len() > 32 && self.records_for(samples, 1).is_none();
        match (&column.store, column.common) {
            (Store::Bytes(ranks), Some(usual)) if is_by_column => {
                memory::reserve(keys, samples.len())?;
                memory::reserve(places, samples.len())?;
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
                memory::reserve(keys, samples.len().min(stored.len()))?;
                memory::reserve(places, samples.len().min(stored.len()))?;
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
            _ => return self.gather_all(feature, samples, place_of, out),
        }
        Ok(())
    }

    #[inline(always)]
    fn records_for(&self, samples: &[NodeSample], n_features: usize) -> Option<&Records> {
        self.records.as_ref().filter(|records| records.suit(samples.len(), n_features))
    }

    /// Calls `each` with the place of every one of `samples`, and its rank in a dense column.
    #[inline(always)]
    fn for_each_rank(&self, feature: usize, samples: &[NodeSample], each: impl FnMut(usize, u32)) {
        match self.records_for(samples, 1) {
            Some(records) => records.for_each_rank(feature, samples, each),
            None => self.columns[feature].for_each_rank(rows_of(samples), each),
        }
    }

    /// The ranks of all rows in a column, if they are bytes and a node of `samples` does well to read them.
    #[inline(always)]
    pub fn bytes_for(&self, feature: usize, samples: &[NodeSample]) -> Option<&[u8]> {
        let Store::Bytes(ranks) = &self.columns[feature].store else { return None };
        (ranks.len() <= CACHED_COLUMN || self.records_for(samples, 1).is_none()).then_some(ranks)
    }

    /// As [`Ranks::for_each_rank`], with a lane for each of some `features`.
    #[inline(always)]
    pub fn for_each_abreast<S: Simd>(
        &self,
        simd: S,
        features: &[u32],
        samples: &[NodeSample],
        mut each: impl FnMut(usize, u32x8<S>),
    ) {
        if let Some(records) = self.records_for(samples, features.len()) {
            return records.for_each_abreast(simd, features, samples, each);
        }
        let mut block = [[0; LANES]; ROWS_PER_BLOCK];
        for (first, samples) in (0..).step_by(ROWS_PER_BLOCK).zip(samples.chunks(ROWS_PER_BLOCK)) {
            let block = &mut block[..samples.len()];
            for (lane, &feature) in features.iter().enumerate().take(LANES) {
                let column = &self.columns[feature as usize];
                column.for_each_rank(rows_of(samples), |place, rank| block[place][lane] = rank);
            }
            for (place, ranks) in (first..).zip(&*block) {
                each(place, u32x8::load_array_ref(simd, ranks));
            }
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
    pub fn value_among(
        &self,
        feature: usize,
        rank: u32,
        samples: &[NodeSample],
        keys: &Keys,
    ) -> f64 {
        let known = self.columns[feature].values.get(rank as usize);
        // Only a sparse column has a common rank whose value is not known.
        let look_up = || match keys.keys.iter().position(|&key| key == rank) {
            Some(entry) => self.value(feature, rank, samples[keys.place(entry)].row),
            None => 0.0,
        };
        known.copied().unwrap_or_else(look_up)
    }

    /// For sparse data whose `samples` store few values: marks in `constant` every feature that none
    /// of them stores.
    pub fn mark_absent(&self, samples: &[NodeSample], constant: &mut [u64]) -> Result<()> {
        if !self.x.is_sparse() || samples.len() * self.x.row_cost() > self.x.n_cols() {
            return Ok(());
        }
        let mut absent = memory::filled(u64::MAX, constant.len())?;
        for sample in samples {
            typed!(self.x, rows => if let Row::Sparse(columns, _) = rows.row(sample.row as usize) {
                columns.iter().for_each(|&j| absent[j as usize / 64] &= !(1 << (j % 64)));
            });
        }
        constant.iter_mut().zip(absent).for_each(|(known, absent)| *known |= absent);
        Ok(())
    }
}

#[inline(always)]
fn rows_of(samples: &[NodeSample]) -> impl Iterator<Item = usize> {
    samples.iter().map(|sample| sample.row as usize)
}

impl Column {
    /// Calls `each` with the place of every one of `rows`, and its rank. The column is dense.
    #[inline(always)]
    pub fn for_each_rank(
        &self,
        rows: impl Iterator<Item = usize>,
        mut each: impl FnMut(usize, u32),
    ) {
        #[inline(always)]
        fn visit<R: Copy + Into<u32>>(
            ranks: &[R],
            rows: impl Iterator<Item = usize>,
            each: &mut impl FnMut(usize, u32),
        ) {
            for (place, row) in rows.enumerate() {
                each(place, ranks[row].into());
            }
        }
        match &self.store {
            Store::Bytes(ranks) => visit(ranks, rows, &mut each),
            Store::Shorts(ranks) => visit(ranks, rows, &mut each),
            Store::Words(ranks) => visit(ranks, rows, &mut each),
            Store::Sparse(..) => unreachable!("sparse columns are gathered"),
        }
    }

    /// The ranks of a numeric column, if they are bytes and none is common.
    pub fn bytes(&self) -> Option<&[u8]> {
        let Store::Bytes(ranks) = &self.store else { return None };
        (self.common.is_none() && !self.is_categorical).then_some(ranks)
    }

    /// In bytes.
    fn size(&self) -> usize {
        size_of_val(&self.values[..])
            + match &self.store {
                Store::Bytes(ranks) => ranks.len(),
                Store::Shorts(ranks) => 2 * ranks.len(),
                Store::Words(ranks) => 4 * ranks.len(),
                Store::Sparse(rows, _) => 8 * rows.len(),
            }
    }

    fn dense<T: Float>(
        values: &[T],
        n_levels: Option<u32>,
        feature: usize,
        room: usize,
        ctx: Context,
    ) -> Result<Self> {
        let (ranks, n_values, distinct) = match n_levels {
            None => rank(values, room, ctx)?,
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
                (memory::try_collect(values.iter().map(code))?, n_levels, Vec::new())
            }
        };
        let last = ranks.iter().fold(0, |last, &rank| last.max(rank));
        let mut common = None;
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
                Store::Bytes(memory::collect(ranks.iter().map(|&rank| rank as u8))?)
            }
            0x100..=0xffff => {
                Store::Shorts(memory::collect(ranks.iter().map(|&rank| rank as u16))?)
            }
            _ => Store::Words(ranks),
        };
        Ok(Self {
            store,
            n_values,
            last,
            is_categorical: n_levels.is_some(),
            values: distinct,
            common,
        })
    }

    fn sparse<T: Float>((rows, values): (&[u32], &[T]), ctx: Context) -> Result<Self> {
        let with_zero = memory::collect(values.iter().copied().chain([T::zero()]))?;
        let (mut ranks, n_values, values) = rank(&with_zero, size_of_val(values), ctx)?;
        let common = ranks.pop();
        Ok(Self {
            store: Store::Sparse(memory::copy(rows)?, ranks),
            n_values,
            last: n_values,
            is_categorical: false,
            values,
            common,
        })
    }
}

/// The rank of each value, the number of distinct ones, and those if they and the ranks fit in
/// `room` bytes.
fn rank<T: Float>(values: &[T], room: usize, ctx: Context) -> Result<(Vec<u32>, u32, Vec<f64>)> {
    let key = |value: T| ordered_bits(value.f64());
    let few = match values.len() {
        ..=1024 => None,
        _ => number_if_few(values.iter().map(|&value| key(value)))?,
    };
    // Only one row of each value is sorted, where those are known.
    let rows = match &few {
        Some((_, firsts)) => firsts.clone(),
        None => memory::collect(0..values.len() as u32)?,
    };
    let entry = |(place, &row): (usize, &u32)| (key(values[row as usize]), place as u32);
    let mut sorted = memory::collect(rows.iter().enumerate().map(entry))?;
    sort_interruptibly(&mut sorted, ctx)?;
    let mut ranks = memory::zeros(rows.len())?;
    let mut distinct = Vec::new();
    let mut n_values = 0;
    // Ranks are kept by column, and again by row.
    let taken = values.len() * if values.len() > 0xffff { 7 } else { 4 };
    let room = (room.saturating_sub(taken) / 8).max(256);
    for equal in sorted.chunk_by(|a, b| a.0 == b.0) {
        equal.iter().for_each(|&(_, place)| ranks[place as usize] = n_values);
        if equal[0].0 != u64::MAX {
            n_values += 1;
            if n_values as usize <= room {
                memory::push(&mut distinct, values[rows[equal[0].1 as usize] as usize].f64())?;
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
    Ok((ranks, n_values, distinct))
}

/// Bits that order as the values do, with both zeros alike and every NaN last.
#[inline(always)]
pub(super) fn ordered_bits(value: f64) -> u64 {
    match (value + 0.0).to_bits() {
        _ if value.is_nan() => u64::MAX,
        bits if bits >> 63 == 0 => bits | 1 << 63,
        bits => !bits,
    }
}

/// Sorts by key. A long list is first parted at its median, again and again.
pub(super) fn sort_interruptibly(entries: &mut [(u64, u32)], ctx: Context) -> Result<()> {
    if entries.len() <= SORTED_AT_ONCE {
        entries.sort_unstable_by_key(|entry| entry.0);
        return Ok(());
    }
    let (low, _, high) = entries.select_nth_unstable_by_key(entries.len() / 2, |entry| entry.0);
    for half in [low, high] {
        ctx.check_interrupt()?;
        sort_interruptibly(half, ctx)?;
    }
    Ok(())
}

/// Numbers the distinct keys as they come, by hashing, and lists the first place of each; or gives
/// up once they are many. No key is zero.
fn number_if_few(keys: impl ExactSizeIterator<Item = u64>) -> Result<Option<(Vec<u32>, Vec<u32>)>> {
    const SLOTS: usize = 4096;
    let mut table = vec![(0, 0); SLOTS];
    let mut numbers = memory::zeros(keys.len())?;
    let mut firsts = Vec::new();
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
                return Ok(None);
            }
        }
        *number = table[slot].1;
    }
    Ok(Some((numbers, firsts)))
}
