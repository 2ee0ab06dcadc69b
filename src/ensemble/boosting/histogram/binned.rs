//! The training rows as bins: a byte a cell, and eight features to a word.

use std::ops::Range;

use super::binning::{Bins, DistinctValues, MISSING_BIN};
use super::bundle::Bundle;
use super::layout::{Block, BlockKind, Feature, LANES, Layout};
use super::params::HistogramParams;
use super::storage::{RowBins, Storage};
use crate::data::{Weights, typed};
use crate::error::require;
use crate::parallel::chunks;
use crate::{Context, CsrView, Data, Float, MatrixView, Result, Rows, memory};

/// The quantiles of a dense column come from at most this many rows, as in scikit-learn.
pub(super) const MAX_QUANTILE_ROWS: usize = 200_000;

/// The rows in one item of the loop that bins them: few enough to stay in cache for every block.
const ROWS_PER_TASK: usize = 1024;

/// Rough costs of sorting a value and of finding its bin, from which threads are chosen.
const WORK_PER_CELL: usize = 50;

pub(super) struct BinnedData {
    pub layout: Layout,
    /// The blocks of the layout, in order.
    pub bundles: Vec<Bundle>,
    pub storage: Storage,
    /// For each column, whether a training row is in its missing bin.
    pub has_missing: Vec<bool>,
    pub n_rows: usize,
}

impl BinnedData {
    /// Chooses bins from the rows of positive weight, and bins all the rows. A column that no tree
    /// could split is left out.
    pub fn new(
        x: Data,
        n_categories: &[Option<u32>],
        weights: Weights,
        params: &HistogramParams,
        ctx: Context,
    ) -> Result<Self> {
        let ctx = ctx.for_work(WORK_PER_CELL * x.n_rows() * x.row_cost());
        let binner = Binner { n_categories, weights, params };
        typed!(x, rows => binner.run(rows, ctx))
    }

    /// Bins the rows by a `layout` that was chosen elsewhere.
    pub fn with_layout(x: Data, layout: Layout, weights: Weights, ctx: Context) -> Result<Self> {
        let ctx = ctx.for_work(WORK_PER_CELL * x.n_rows() * x.row_cost());
        typed!(x, rows => match rows {
            Rows::Dense(x) => Self::of_dense(x, layout, weights, ctx),
            Rows::Sparse(x) => Self::of_sparse(x.transposed().view(), layout, weights, ctx),
        })
    }

    /// What a search needs to know of rows that are elsewhere.
    pub fn without_rows(layout: Layout, has_missing: Vec<bool>) -> Result<Self> {
        let blocks = memory::try_collect(layout.blocks.iter().map(|own| RowBins::zeros(own, 0)))?;
        let empty = Self::of_blocks(layout, blocks, 0, Weights::UNIT, Context::with_threads(1))?;
        Ok(Self { has_missing, ..empty })
    }

    fn of_dense<T: Float>(
        x: MatrixView<T>,
        layout: Layout,
        weights: Weights,
        ctx: Context,
    ) -> Result<Self> {
        let blocks = bin_dense(x, &layout, ctx)?;
        Self::of_blocks(layout, blocks, x.n_rows(), weights, ctx)
    }

    /// `columns` is the transpose of X.
    fn of_sparse<T: Float>(
        columns: CsrView<T>,
        layout: Layout,
        weights: Weights,
        ctx: Context,
    ) -> Result<Self> {
        ensure_room_for_bins(&layout, columns.n_cols())?;
        let blocks = ctx.map(layout.blocks.iter(), |block| bin_sparse(columns, block))?;
        Self::of_blocks(layout, blocks, columns.n_cols(), weights, ctx)
    }

    fn of_blocks(
        layout: Layout,
        blocks: Vec<RowBins>,
        n_rows: usize,
        weights: Weights,
        ctx: Context,
    ) -> Result<Self> {
        let mut has_missing = memory::zeros(layout.n_columns)?;
        let lanes = ctx.map(blocks.iter(), |bins| Ok(lanes_with_missing(bins, weights)))?;
        for (block, lanes) in layout.blocks.iter().zip(lanes) {
            for (feature, found) in block.features.iter().zip(lanes) {
                has_missing[feature.column] = found;
            }
        }
        let (bundles, bins) = Bundle::all_of(&layout.blocks, blocks)?;
        let storage = Storage::new(bins, n_rows, ctx)?;
        Ok(Self { layout, bundles, storage, has_missing, n_rows })
    }

    /// The index of the bundle that has `block`.
    pub fn bundle_of(&self, block: usize) -> usize {
        self.bundles.partition_point(|bundle| bundle.blocks.end <= block)
    }

    /// The length of the joint histograms of all the bundles.
    pub fn joint_len(&self) -> usize {
        self.bundles.last().map_or(0, |bundle| bundle.joint_rows.end)
    }
}

/// The layout that [`BinnedData::new`] would choose for these numeric columns.
pub(super) fn choose_layout(
    x: Data,
    weights: Weights,
    params: &HistogramParams,
    ctx: Context,
) -> Result<Layout> {
    let ctx = ctx.for_work(WORK_PER_CELL * x.n_rows() * x.row_cost());
    let binner = Binner { n_categories: &[], weights, params };
    typed!(x, rows => match rows {
        Rows::Dense(x) => binner.dense_layout(x, ctx),
        Rows::Sparse(x) => binner.sparse_layout(x.transposed().view(), ctx),
    })
}

struct Binner<'a> {
    n_categories: &'a [Option<u32>],
    weights: Weights<'a>,
    params: &'a HistogramParams,
}

impl Binner<'_> {
    fn run<T: Float>(&self, x: Rows<T>, ctx: Context) -> Result<BinnedData> {
        match x {
            Rows::Dense(x) => {
                BinnedData::of_dense(x, self.dense_layout(x, ctx)?, self.weights, ctx)
            }
            Rows::Sparse(x) => {
                let columns = x.transposed();
                let layout = self.sparse_layout(columns.view(), ctx)?;
                BinnedData::of_sparse(columns.view(), layout, self.weights, ctx)
            }
        }
    }

    fn dense_layout<T: Float>(&self, x: MatrixView<T>, ctx: Context) -> Result<Layout> {
        let sample = self.weights.representative_rows(x.n_rows(), MAX_QUANTILE_ROWS);
        let features = ctx.map(0..x.n_cols(), |column| {
            let value = |row: usize| x.row(row)[column].f64();
            let bins = match self.n_categories.get(column).copied().flatten() {
                Some(n_categories) => {
                    self.categorical_bins((0..x.n_rows()).map(value), n_categories)?
                }
                None => self.numeric_bins(sample.iter().map(|&row| row as usize), value)?,
            };
            // Without a threshold or a second category, only a missing value can tell rows apart.
            let is_missing = |row: usize| value(row).is_nan() && self.weights.get(row) > 0.0;
            let can_split = match &bins {
                Bins::Numeric { thresholds } if thresholds.is_empty() => {
                    (0..x.n_rows()).any(is_missing)
                }
                bins => bins.len() > 1,
            };
            Ok(can_split.then_some(Feature { column, bins }))
        })?;
        Layout::new(memory::collect(features.into_iter().flatten())?, x.n_cols())
    }

    fn numeric_bins(
        &self,
        rows: impl Iterator<Item = usize> + Clone,
        value: impl Fn(usize) -> f64,
    ) -> Result<Bins> {
        let weight = |row: usize| self.weights.get(row);
        let first_weight = rows.clone().next().map(weight);
        let values = if rows.clone().all(|row| Some(weight(row)) == first_weight) {
            DistinctValues::of(&mut memory::collect(rows.map(value))?)?
        } else {
            let mut pairs = memory::collect(rows.map(|row| (value(row), weight(row))))?;
            DistinctValues::of_weighted(&mut pairs)?
        };
        Ok(Bins::numeric(&values, self.params.max_bins))
    }

    fn categorical_bins(
        &self,
        codes: impl Iterator<Item = f64>,
        n_categories: u32,
    ) -> Result<Bins> {
        let mut counts: Vec<u32> = memory::zeros(n_categories as usize)?;
        for (row, code) in codes.enumerate().filter(|(_, code)| !code.is_nan()) {
            let is_code = code < n_categories.into() && f64::from(code as u32) == code;
            require(is_code, "a category", "a whole number from 0, below their count", code)?;
            counts[code as usize] += u32::from(self.weights.get(row) > 0.0);
        }
        Bins::categorical(&counts)
    }

    /// `columns` is the transpose of X.
    fn sparse_layout<T: Float>(&self, columns: CsrView<T>, ctx: Context) -> Result<Layout> {
        let n_rows = columns.n_cols();
        let n_training_rows = (0..n_rows).filter(|&row| self.weights.get(row) > 0.0).count();
        let total_weight = self.weights.total(n_rows);

        let features = ctx.map(0..columns.n_rows(), |column| {
            let (rows, values) = columns.row(column);
            let pairs = rows.iter().zip(values);
            let pairs = pairs.map(|(&row, value)| (value.f64(), self.weights.get(row as usize)));
            let mut pairs = memory::collect(pairs.filter(|&(_, weight)| weight > 0.0))?;

            // One child of any split has no zeros, so it has at most the stored values.
            if pairs.len() < self.params.min_samples_leaf {
                return Ok(None);
            }
            if pairs.len() < n_training_rows {
                let stored_weight: f64 = pairs.iter().map(|(_, weight)| weight).sum();
                memory::push(&mut pairs, (0.0, (total_weight - stored_weight).max(0.0)))?;
            }
            let values = DistinctValues::of_weighted(&mut pairs)?;
            Ok(Some(Feature { column, bins: Bins::numeric(&values, self.params.max_bins) }))
        })?;
        Layout::new(memory::collect(features.into_iter().flatten())?, columns.n_rows())
    }
}

/// Finds the bins of a feature's values.
enum Lookup {
    /// The thresholds, padded with infinities to one less than a power of two.
    Numeric(Vec<f64>),
    /// The bin of each code, up to the last that has one.
    Categorical(Vec<u32>),
}

impl Lookup {
    fn new(bins: &Bins) -> Result<Self> {
        Ok(match bins {
            Bins::Numeric { thresholds } => {
                let mut padded = thresholds.clone();
                padded.resize((thresholds.len() + 1).next_power_of_two() - 1, f64::INFINITY);
                Self::Numeric(padded)
            }
            Bins::Categorical { categories, .. } => {
                let n_codes = categories.last().map_or(0, |&last| last as usize + 1);
                let mut bins = memory::filled(MISSING_BIN as u32, n_codes)?;
                for (bin, &code) in (1..).zip(categories) {
                    bins[code as usize] = bin;
                }
                Self::Categorical(bins)
            }
        })
    }

    /// The bins of `N` values. Their binary searches are interleaved, and have no branches.
    #[inline(always)]
    fn bins<const N: usize>(&self, values: [f64; N]) -> [u32; N] {
        let mut bins = [0usize; N];
        match self {
            Self::Numeric(thresholds) => {
                let mut step = thresholds.len().div_ceil(2);
                while step > 0 {
                    for (bin, value) in bins.iter_mut().zip(values) {
                        let is_above = value > thresholds[*bin + step - 1];
                        *bin = std::hint::select_unpredictable(is_above, *bin + step, *bin);
                    }
                    step /= 2;
                }
                bins.iter_mut().for_each(|bin| *bin += 1);
            }
            Self::Categorical(table) => {
                bins = values
                    .map(|code| table.get(code as usize).map_or(MISSING_BIN, |&bin| bin as usize));
            }
        }
        std::array::from_fn(|i| if values[i].is_nan() { MISSING_BIN } else { bins[i] } as u32)
    }

    /// Calls `store(i, bin)` with the bin of `value(i)`, for each `i` below `len`.
    #[inline(always)]
    fn for_each(
        &self,
        len: usize,
        value: impl Fn(usize) -> f64,
        mut store: impl FnMut(usize, u32),
    ) {
        const BATCH: usize = 8;
        let whole = len - len % BATCH;
        for first in (0..whole).step_by(BATCH) {
            let bins = self.bins::<BATCH>(std::array::from_fn(|i| value(first + i)));
            for (i, bin) in bins.into_iter().enumerate() {
                store(first + i, bin);
            }
        }
        for i in whole..len {
            store(i, self.bins([value(i)])[0]);
        }
    }
}

/// Some consecutive rows of a [`RowBins`].
enum BinsMut<'a> {
    Bytes(&'a mut [[u8; LANES]]),
    Wide(&'a mut [u32]),
}

impl RowBins {
    fn zeros(block: &Block, n_rows: usize) -> Result<Self> {
        let what = "The binned rows";
        let advice = "Use fewer rows or features.";
        Ok(match block.kind {
            BlockKind::Wide => Self::Wide(memory::matrix_of_zeros(n_rows, 1, what, advice)?),
            _ => {
                let rows = memory::matrix_of_zeros(n_rows, 1, what, advice)?;
                Self::Bytes { rows, n_lanes: block.features.len() }
            }
        })
    }

    fn chunks_mut(&mut self, len: usize) -> Box<dyn Iterator<Item = BinsMut<'_>> + Send + '_> {
        match self {
            Self::Bytes { rows, .. } => Box::new(rows.chunks_mut(len).map(BinsMut::Bytes)),
            Self::Wide(rows) => Box::new(rows.chunks_mut(len).map(BinsMut::Wide)),
        }
    }
}

fn bin_dense<T: Float>(x: MatrixView<T>, layout: &Layout, ctx: Context) -> Result<Vec<RowBins>> {
    ensure_room_for_bins(layout, x.n_rows())?;
    let lookups = memory::try_collect(layout.features().map(|own| Lookup::new(&own.bins)))?;
    let mut blocks = ctx.map(layout.blocks.iter(), |block| RowBins::zeros(block, x.n_rows()))?;

    let mut pieces = Vec::from_iter(blocks.iter_mut().map(|bins| bins.chunks_mut(ROWS_PER_TASK)));
    let tasks = chunks(x.n_rows(), ROWS_PER_TASK)
        .map(move |rows| (rows, Vec::from_iter(pieces.iter_mut().flat_map(Iterator::next))));

    ctx.for_each(tasks, |(rows, pieces): (Range<usize>, Vec<BinsMut>)| {
        let mut lookups = lookups.iter();
        for (block, mut piece) in layout.blocks.iter().zip(pieces) {
            for ((lane, feature), lookup) in block.features.iter().enumerate().zip(&mut lookups) {
                let value = |i: usize| x.row(rows.start + i)[feature.column].f64();
                match &mut piece {
                    BinsMut::Bytes(out) => {
                        lookup.for_each(out.len(), value, |i, bin| out[i][lane] = bin as u8);
                    }
                    BinsMut::Wide(out) => lookup.for_each(out.len(), value, |i, bin| out[i] = bin),
                }
            }
        }
        Ok(())
    })?;
    Ok(blocks)
}

/// Refuses at once what would not fit. Each block alone might, since its pages are not yet touched.
fn ensure_room_for_bins(layout: &Layout, n_rows: usize) -> Result<()> {
    let bytes = (layout.blocks.len() * LANES) as f64 * n_rows as f64;
    memory::ensure_room(bytes, "The binned rows", "Use fewer rows or features.")
}

/// The bins of one numeric block. `columns` is the transpose of X.
fn bin_sparse<T: Float>(columns: CsrView<T>, block: &Block) -> Result<RowBins> {
    let lookups = memory::try_collect(block.features.iter().map(|own| Lookup::new(&own.bins)))?;
    let mut bins_of_zero = [0; LANES];
    for (bin, lookup) in bins_of_zero.iter_mut().zip(&lookups) {
        *bin = lookup.bins([0.0])[0] as u8;
    }

    let mut out = memory::filled(bins_of_zero, columns.n_cols())?;
    for (lane, (feature, lookup)) in block.features.iter().zip(&lookups).enumerate() {
        let (rows, values) = columns.row(feature.column);
        let store = |i: usize, bin| out[rows[i] as usize][lane] = bin as u8;
        lookup.for_each(rows.len(), |i| values[i].f64(), store);
    }
    Ok(RowBins::Bytes { rows: out, n_lanes: block.features.len() })
}

/// For each lane, whether a row of positive weight is in its missing bin.
fn lanes_with_missing(bins: &RowBins, weights: Weights) -> [bool; LANES] {
    let mut found = [false; LANES];
    match bins {
        RowBins::Bytes { rows, .. } => {
            for (_, bins) in rows.iter().enumerate().filter(|(row, _)| weights.get(*row) > 0.0) {
                for (found, &bin) in found.iter_mut().zip(bins) {
                    *found |= usize::from(bin) == MISSING_BIN;
                }
            }
        }
        RowBins::Wide(rows) => {
            let is_missing = |row: usize| rows[row] as usize == MISSING_BIN;
            found[0] = (0..rows.len()).any(|row| is_missing(row) && weights.get(row) > 0.0);
        }
    }
    found
}
