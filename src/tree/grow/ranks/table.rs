//! The ranks of all the columns, and the reading of a node's ranks from the copy that is fastest.
//!
//! The ranks take no more memory than the data, unless that is small.

use fearless_simd::u32x8;

use super::build::rank_columns;
use super::by_feature::ByFeature;
use super::column::{RankedColumn, Storage, list_byte_ranks, list_sparse_ranks};
use super::keys::NodeKeys;
use super::packed::{ConstantFeatures, PackedRows, VECTOR_BYTES};
use crate::data::{Row, typed};
use crate::simd::sort::LANES;
use crate::simd::{Simd, SimdBase};
use crate::tree::grow::sample::NodeSample;
use crate::{Context, Data, Error, Float, Result, memory};

/// The bytes that the ranks may take even if the data is smaller. It is a heuristic.
const MIN_MEMORY_BUDGET: usize = 48 << 20;

/// A rough cost of ranking one value, from which the threads are chosen.
const WORK_PER_VALUE: usize = 16;

/// The samples whose ranks are read from eight columns before they are used. They are few enough
/// for the vectors to stay in cache while their lanes are filled.
const SAMPLES_PER_BLOCK: usize = 128;

/// A table of more columns than this for each row is not packed, since a node finds its rows closer
/// together in the columns. It is a heuristic.
const MAX_COLUMNS_PER_ROW: usize = 8;

/// Some dozen columns of this many bytes stay in the second-level cache.
const MAX_CACHED_COLUMN_BYTES: usize = 1 << 16;

/// A numeric column with at most this many ranks soon becomes constant as nodes shrink, and a node
/// of at most this many samples is likely to have many such columns. Both are heuristics.
const FEW_RANKS: u32 = 4;
const MAX_SAMPLES_TO_COMPARE: usize = 1024;

/// A node with fewer samples lists even those of a dense column's dominant rank. It is a heuristic.
const MIN_SAMPLES_FOR_IMPLICIT_KEY: usize = 33;

pub(crate) struct Ranks<'a> {
    pub x: Data<'a>,
    /// Empty if the data has not been ranked.
    pub columns: ByFeature<RankedColumn>,
    /// Whether the data is dense, and no numeric column has missing values.
    pub is_dense_and_complete: bool,
    pub has_categories: bool,
    /// A bit for each column that has at most two ranks.
    two_valued: Vec<u64>,
    /// Whether most columns have few ranks, or are categorical.
    pub is_mostly_discrete: bool,
    packed: Option<PackedRows>,
}

impl<'a> Ranks<'a> {
    /// Checks `x` and ranks it. Dense numeric data is ranked only if the caller `needs_ranks`.
    pub fn new(
        x: Data<'a>,
        n_categories: &[Option<u32>],
        needs_ranks: bool,
        ctx: Context,
    ) -> Result<Self> {
        let is_complete = match x.check_finite("X", ctx) {
            Err(Error::NotFinite { .. }) => x.check_allowing_nan(ctx).map(|()| false)?,
            checked => checked.map(|()| true)?,
        };
        let has_categories = n_categories.iter().any(Option::is_some);
        let unranked = Self {
            x,
            columns: ByFeature::new(Vec::new()),
            is_dense_and_complete: is_complete && !x.is_sparse(),
            has_categories,
            two_valued: Vec::new(),
            is_mostly_discrete: false,
            packed: None,
        };
        if !(x.is_sparse() || has_categories || needs_ranks) {
            return Ok(unranked);
        }

        let n_rows = x.n_rows();
        let ctx = ctx.for_work(WORK_PER_VALUE * n_rows * x.row_cost());
        let value_bytes = if x.is_f32() { size_of::<f32>() } else { size_of::<f64>() };
        let budget = (n_rows * x.n_cols()).saturating_mul(value_bytes).max(MIN_MEMORY_BUDGET);
        let ranked = typed!(x, rows => rank_columns(rows, n_categories, budget, ctx))?;
        if x.is_sparse() {
            return Ok(Self { columns: ranked, ..unranked });
        }

        let columns = ranked.items();
        let packed = if x.n_cols() > MAX_COLUMNS_PER_ROW * n_rows {
            None
        } else {
            let used: usize = columns.iter().map(RankedColumn::n_bytes).sum();
            let max_row_bytes = (budget.saturating_sub(used) / n_rows).max(VECTOR_BYTES);
            PackedRows::new(columns, n_rows, max_row_bytes, ctx)?
        };

        let two_valued_bits = |columns: &[RankedColumn]| {
            columns.iter().rfold(0, |bits, column| 2 * bits + u64::from(column.max_rank < 2))
        };
        let is_discrete =
            |column: &&RankedColumn| column.max_rank < FEW_RANKS || column.is_categorical;
        let lacks_numbers =
            |column: &RankedColumn| !column.is_categorical && column.max_rank >= column.n_values;
        Ok(Self {
            x,
            is_dense_and_complete: !columns.iter().any(lacks_numbers),
            has_categories,
            two_valued: memory::collect(columns.chunks(64).map(two_valued_bits))?,
            is_mostly_discrete: 2 * columns.iter().filter(is_discrete).count() > columns.len(),
            columns: ranked,
            packed,
        })
    }

    /// Whether the columns have been ranked. If not, the ranks that a node gathers are among its
    /// own samples.
    #[inline(always)]
    pub fn is_ranked(&self) -> bool {
        !self.columns.items().is_empty()
    }

    /// Whether a feature has at most two ranks.
    #[inline(always)]
    pub fn is_two_valued(&self, feature: u32) -> bool {
        self.two_valued[feature as usize / 64] >> (feature % 64) & 1 == 1
    }

    /// The copy of the ranks that is stored row by row, if there is one.
    pub(super) fn packed_rows(&self) -> Option<&PackedRows> {
        self.packed.as_ref()
    }

    /// Whether a node of `n_samples` finds all its constant features before it searches any. It
    /// does where many are likely to be constant, and the comparison is cheap.
    #[inline(always)]
    pub fn finds_constant_features(&self, n_samples: usize) -> bool {
        n_samples <= MAX_SAMPLES_TO_COMPARE
            && self.is_mostly_discrete
            && self.packed.as_ref().is_some_and(PackedRows::are_comparable)
    }

    /// The features that are constant among `samples`, if a node of their number
    /// [finds them](Self::finds_constant_features).
    #[inline(always)]
    pub fn constant_features(&self, samples: &[NodeSample]) -> Option<ConstantFeatures<'_>> {
        let packed =
            self.packed.as_ref().filter(|_| self.finds_constant_features(samples.len()))?;
        Some(packed.constant_features(samples))
    }

    /// For sparse data whose `samples` store fewer values than there are features: sets the bit in
    /// `constant_features` of every feature that none of them stores.
    pub fn mark_unstored_features(
        &self,
        samples: &[NodeSample],
        constant_features: &mut [u64],
    ) -> Result<()> {
        if !self.x.is_sparse() || samples.len() * self.x.row_cost() > self.x.n_cols() {
            return Ok(());
        }
        let mut unstored = memory::filled(u64::MAX, constant_features.len())?;
        for row in rows_of(samples) {
            typed!(self.x, rows => clear_stored_bits(rows.row(row), &mut unstored));
        }
        for (constant, unstored) in constant_features.iter_mut().zip(unstored) {
            *constant |= unstored;
        }
        Ok(())
    }

    /// Fills `out` with the ranks of `samples` in a `feature`. A dominant rank may be implicit.
    ///
    /// Sparse data needs `position_of`, which has the position among `samples` of each of their
    /// rows, and anything for other rows.
    pub fn gather(
        &self,
        feature: usize,
        samples: &[NodeSample],
        position_of: &[u32],
        out: &mut NodeKeys,
    ) -> Result<()> {
        let Some(column) = self.columns.get(feature) else {
            return self.gather_all(feature, samples, position_of, out);
        };
        out.implicit = column.dominant_rank;
        out.missing = column.n_values;
        out.listed.clear();
        out.positions.clear();

        let allows_implicit_key =
            samples.len() >= MIN_SAMPLES_FOR_IMPLICIT_KEY && self.packed_for(samples, 1).is_none();
        match (&column.storage, column.dominant_rank) {
            (Storage::U8(ranks), Some(dominant)) if allows_implicit_key => {
                list_byte_ranks(ranks, dominant as u8, samples, out)
            }
            (Storage::Sparse { rows, ranks }, _) => {
                list_sparse_ranks(rows, ranks, samples, position_of, out)
            }
            _ => self.gather_all(feature, samples, position_of, out),
        }
    }

    /// As [`gather`](Self::gather), but every key is listed.
    pub fn gather_all(
        &self,
        feature: usize,
        samples: &[NodeSample],
        position_of: &[u32],
        out: &mut NodeKeys,
    ) -> Result<()> {
        if self.x.is_sparse() {
            self.gather(feature, samples, position_of, out)?;
            return out.list_all(samples.len());
        }
        if !self.is_ranked() {
            let rows = rows_of(samples);
            return typed!(self.x, x => out.rank(rows.map(|row| x.row(row).get(feature))));
        }
        out.implicit = None;
        out.missing = self.columns[feature].n_values;
        memory::resize(&mut out.listed, samples.len(), 0)?;

        let keys = &mut out.listed[..samples.len()];
        match self.packed_for(samples, 1) {
            Some(packed) => packed.gather(feature, samples, keys),
            None => {
                let store = |position: usize, rank: u32| keys[position] = rank;
                self.columns[feature].for_each_rank(rows_of(samples), store);
            }
        }
        Ok(())
    }

    /// The rank of every row in a `feature`, if the ranks are bytes, and the column is the fastest
    /// copy for these `samples`.
    #[inline(always)]
    pub fn byte_column(&self, feature: usize, samples: &[NodeSample]) -> Option<&[u8]> {
        let Storage::U8(ranks) = &self.columns[feature].storage else { return None };
        let is_cached = ranks.len() <= MAX_CACHED_COLUMN_BYTES;
        (is_cached || self.packed_for(samples, 1).is_none()).then_some(ranks)
    }

    /// Calls `each` with the position of every one of `samples`, and its ranks in up to eight dense
    /// `features`, one in each lane.
    #[inline(always)]
    pub fn for_each_rank_vector<S: Simd>(
        &self,
        simd: S,
        features: &[u32],
        samples: &[NodeSample],
        mut each: impl FnMut(usize, u32x8<S>),
    ) {
        if let Some(packed) = self.packed_for(samples, features.len()) {
            return packed.for_each_rank_vector(simd, features, samples, each);
        }

        let mut block = [[0; LANES]; SAMPLES_PER_BLOCK];
        let firsts = (0..).step_by(SAMPLES_PER_BLOCK);
        for (first, samples) in firsts.zip(samples.chunks(SAMPLES_PER_BLOCK)) {
            let block = &mut block[..samples.len()];
            for (lane, &feature) in features.iter().enumerate().take(LANES) {
                let column = &self.columns[feature as usize];
                column.for_each_rank(rows_of(samples), |index, rank| block[index][lane] = rank);
            }
            for (position, ranks) in (first..).zip(&*block) {
                each(position, u32x8::load_array_ref(simd, ranks));
            }
        }
    }

    /// The packed rows, if these `samples` read `n_features` faster there than from the columns.
    #[inline(always)]
    fn packed_for(&self, samples: &[NodeSample], n_features: usize) -> Option<&PackedRows> {
        self.packed.as_ref().filter(|packed| packed.are_faster(samples.len(), n_features))
    }

    /// The rank of a `row` in a dense `feature`, for a small node.
    #[inline(always)]
    pub fn rank_of(&self, feature: usize, row: u32) -> u32 {
        match &self.packed {
            Some(packed) => packed.rank_of(feature, row),
            None => self.columns[feature].rank_of(row),
        }
    }

    /// The value of a `feature` in a `row` whose rank there is `rank`.
    #[inline(always)]
    pub fn value(&self, feature: usize, rank: u32, row: u32) -> f64 {
        match self.kept_value(feature, rank) {
            Some(value) => value,
            None => typed!(self.x, rows => rows.row(row as usize).get(feature)),
        }
    }

    #[inline(always)]
    fn kept_value(&self, feature: usize, rank: u32) -> Option<f64> {
        self.columns.get(feature)?.values.get(rank as usize).copied()
    }

    /// The value of a `feature` that has `rank`. One of `samples`, whose ranks are `keys`, has it.
    pub fn value_among(
        &self,
        feature: usize,
        rank: u32,
        samples: &[NodeSample],
        keys: &NodeKeys,
    ) -> f64 {
        if let Some(value) = self.kept_value(feature, rank) {
            return value;
        }
        let row = match keys.listed.iter().position(|&key| key == rank) {
            Some(entry) => samples[keys.position(entry)].row,
            None if self.x.is_sparse() => return 0.0,
            None => {
                let mut rows = samples.iter().map(|sample| sample.row);
                let has_rank = |&row: &u32| self.columns[feature].rank_of(row) == rank;
                rows.find(has_rank).expect("some sample has the implicit key")
            }
        };
        self.value(feature, rank, row)
    }
}

#[inline(always)]
fn rows_of(samples: &[NodeSample]) -> impl Iterator<Item = usize> {
    samples.iter().map(|sample| sample.row as usize)
}

/// Clears the bit of each column that a sparse `row` stores.
#[inline(always)]
fn clear_stored_bits<T: Float>(row: Row<T>, bits: &mut [u64]) {
    if let Row::Sparse(columns, _) = row {
        for &column in columns {
            bits[column as usize / 64] &= !(1 << (column % 64));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::simd::vectorized;
    use crate::testing::{Hazard, layouts, table};
    use crate::tree::grow::testing::unit_samples;

    const N_ROWS: usize = 400;
    const N_COLS: usize = 21;

    /// Columns of many values, of few values, and of mostly zeros, with some values missing.
    fn mixed_table() -> Matrix<f64> {
        let normal = table(Hazard::None, N_ROWS, N_COLS, 0);
        Matrix::from_fn(N_ROWS, N_COLS, |row, feature| match normal.row(row)[feature] {
            // A sparse column has a rank for zero, whether or not any row is zero.
            _ if row == 1 => 0.0,
            _ if feature % 2 == 0 && row % 31 == 0 => f64::NAN,
            value if feature % 3 == 0 => value,
            value if feature % 3 == 1 => value.round(),
            value => (0.3 * value).round(),
        })
    }

    fn naive_ranks(x: &Matrix<f64>, feature: usize) -> Vec<u32> {
        let values: Vec<f64> = x.view().rows().map(|row| row[feature] + 0.0).collect();
        let mut distinct: Vec<f64> = values.iter().copied().filter(|v| !v.is_nan()).collect();
        distinct.sort_by(f64::total_cmp);
        distinct.dedup();
        let rank = |value: &f64| distinct.partition_point(|v| v < value || value.is_nan()) as u32;
        values.iter().map(rank).collect()
    }

    #[test]
    fn every_layout_gathers_the_same_ranks_and_values() -> Result<()> {
        let x = mixed_table();
        let expected: Vec<_> = (0..N_COLS).map(|feature| naive_ranks(&x, feature)).collect();
        let mut keys = NodeKeys::default();

        for data in layouts(&x) {
            let ranks = Ranks::new(data.view(), &[], true, Context::default())?;
            // This keeps the stale positions of earlier nodes, as a workspace does.
            let mut position_of = vec![0; N_ROWS];
            for step in [3, 7, 90] {
                let samples = unit_samples((0..N_ROWS).rev().step_by(step));
                rows_of(&samples).zip(0..).for_each(|(row, position)| position_of[row] = position);

                for (feature, expected) in expected.iter().enumerate() {
                    ranks.gather(feature, &samples, &position_of, &mut keys)?;
                    let missing = keys.missing;
                    for row in rows_of(&samples).filter(|&row| expected[row] != missing) {
                        let value = ranks.value_among(feature, expected[row], &samples, &keys);
                        assert_eq!(value, x.row(row)[feature]);
                    }

                    let expected: Vec<u32> = rows_of(&samples).map(|row| expected[row]).collect();
                    let is_constant = expected.iter().all(|&rank| rank == expected[0]);
                    assert_eq!(keys.is_constant(samples.len()), is_constant);
                    keys.list_all(samples.len())?;
                    assert_eq!(keys.listed, expected);
                }
            }
        }
        Ok(())
    }

    #[test]
    fn rank_vectors_are_read_from_the_columns_if_rows_are_not_packed() -> Result<()> {
        let x = mixed_table();
        let mut ranks = Ranks::new(x.view().into(), &[], true, Context::default())?;
        ranks.packed = None;
        let features = [20, 3, 4, 0, 11];
        let samples = unit_samples(1..N_ROWS);

        let found = vectorized!(simd => read_vectors(simd, &ranks, &features, &samples));
        for (lane, feature) in features.into_iter().enumerate() {
            let found: Vec<u32> = found.iter().map(|ranks| ranks[lane]).collect();
            assert_eq!(found, naive_ranks(&x, feature as usize)[1..]);
        }
        Ok(())
    }

    fn read_vectors<S: Simd>(
        simd: S,
        ranks: &Ranks,
        features: &[u32],
        samples: &[NodeSample],
    ) -> Vec<[u32; LANES]> {
        let mut out = vec![[u32::MAX; LANES]; samples.len()];
        ranks.for_each_rank_vector(simd, features, samples, |i, ranks| out[i] = ranks.to_array());
        out
    }
}
