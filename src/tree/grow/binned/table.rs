//! The bins of each row, and the summing of a node's samples into them.
//!
//! Features are stored in groups, row by row, so that a sample is read once for a whole group. A
//! thread sums a group at a time, in the order of the samples. So no sum depends on the grouping or
//! on the number of threads. A dominant bin is skipped, and gets the rest of the total.

use fearless_simd::f64x4;

use super::column::BinnedColumn;
use crate::simd::{Simd, SimdBase, load_then_store, prefetch_line, vectorized};
use crate::tree::grow::moments::{MomentHistogram, Moments};
use crate::tree::grow::ranks::{ByFeature, Ranks};
use crate::tree::grow::sample::NodeSample;
use crate::{Context, Data, Result, memory};

/// The features in a dense group, and the bins that a row of a sparse group lists together. Rows
/// are padded to these with spare bins, which are the first of each group.
const DENSE_WIDTH: usize = 8;
const SPARSE_WIDTH: usize = 4;

/// Rough costs of binning a value, and of summing it, from which the threads are chosen.
const WORK_TO_BIN: usize = 16;
const WORK_TO_SUM: usize = 4;

/// Columns are binned in this many tasks for each thread, to balance them. It is a heuristic.
const TASKS_PER_THREAD: usize = 16;

/// A histogram sums about this many values while the other searches take one. It is a heuristic.
const VALUES_PER_SEARCHED_VALUE: usize = 4;

/// Heuristic costs, in dense values of the other searches: of a bin, of a bin in a column that may
/// have to be swept row by row, and of a sparse value in those searches.
const BIN_COST: usize = 4;
const MIXED_BIN_COST: usize = 24;
const SPARSE_VALUE_COST: usize = 128;

/// In a node of fewer samples, splits often tie, and the other searches would have to follow.
const MIN_SAMPLES: usize = 32;

/// How many samples ahead a row's bins are prefetched. It is a heuristic.
const PREFETCH_DISTANCE: usize = 32;

/// A group numbers its bins in 32 bits.
const MAX_BINS: usize = 1 << 31;

/// The bins of a group's features in each row, counted from the group's first bin.
enum RowBins {
    Dense(Vec<[u16; DENSE_WIDTH]>),
    /// For features that have a dominant bin. A row's others are `starts[row]..starts[row + 1]`.
    Sparse {
        starts: Vec<usize>,
        bins: Vec<[u32; SPARSE_WIDTH]>,
    },
}

/// Some features whose bins are consecutive in a histogram.
struct Group {
    features: Vec<u32>,
    first_bin: usize,
    n_bins: usize,
    rows: RowBins,
}

pub(crate) struct BinnedTable {
    pub(super) columns: ByFeature<BinnedColumn>,
    groups: Vec<Group>,
    /// The bins of all the columns. Unlike the spare ones, they do not depend on the threads.
    pub(super) n_bins: usize,
    /// The mean number of bins that a row is added to, rounded up.
    pub bins_per_row: usize,
    /// The fewest samples for which a histogram is the fastest search.
    pub min_samples: usize,
}

impl BinnedTable {
    /// Bins the numeric columns, unless searching `max_features` of them by other means is faster.
    pub fn new(ranks: &Ranks, max_features: usize, ctx: Context) -> Result<Option<Self>> {
        let x = ranks.x;
        let ctx = ctx.for_work(WORK_TO_BIN * x.n_rows() * x.row_cost());
        let ranked = ranks.columns.items();
        let tasks = ranked.chunks(ranked.len().div_ceil(TASKS_PER_THREAD * ctx.threads()));
        let parts =
            ctx.map(tasks, |part| memory::try_collect(part.iter().map(BinnedColumn::new)))?;
        let mut columns =
            ranks.columns.with_items(memory::collect(parts.into_iter().flatten())?)?;

        let n_listed: usize = columns.items().iter().map(|column| column.n_listed).sum();
        let bins_per_row = n_listed.div_ceil(x.n_rows());
        let n_bins = columns.items().iter().map(|column| column.span().len()).sum();
        let min_samples = min_samples(columns.items(), x);
        let n_searched = (x.row_cost() * max_features.min(x.n_cols())).div_ceil(x.n_cols());
        let is_faster = (1..=VALUES_PER_SEARCHED_VALUE * n_searched).contains(&bins_per_row);
        if !is_faster || x.n_rows() < min_samples || n_bins > MAX_BINS {
            return Ok(None);
        }

        let mut layout = Vec::new();
        let mut end = 0;
        for features in group_features(&columns, x.n_rows(), ctx)? {
            let first_bin = end;
            end += DENSE_WIDTH;
            for &feature in &features {
                columns[feature as usize].offset = end;
                end = columns[feature as usize].span().end;
            }
            memory::push(&mut layout, (features, first_bin, end - first_bin))?;
        }

        let groups = ctx.map(layout.into_iter(), |(features, first_bin, n_bins)| {
            let lister = Lister { ranks, columns: &columns, features: &features, first_bin, ctx };
            let is_sparse = columns[features[0] as usize].dominant_bin.is_some();
            let rows = if is_sparse { lister.sparse_rows()? } else { lister.dense_rows()? };
            Ok(Group { features, first_bin, n_bins, rows })
        })?;
        Ok(Some(Self { columns, groups, n_bins, bins_per_row, min_samples }))
    }

    /// Whether a histogram is the fastest search of a node of `n_samples`.
    pub fn suits(&self, n_samples: usize) -> bool {
        n_samples >= self.min_samples
    }

    /// Whether a pending node of `n_samples` should hold on to a histogram. It does if summing one
    /// costs well more than its size, so all that are held take less memory than the data.
    pub fn is_worth_keeping(&self, n_samples: usize) -> bool {
        self.suits(n_samples) && n_samples * self.bins_per_row >= BIN_COST * self.n_bins
    }

    /// The histogram of `samples`, whose targets it measures from `center`.
    pub(in crate::tree::grow) fn histogram(
        &self,
        samples: &[NodeSample],
        center: f64,
        ctx: Context,
    ) -> Result<MomentHistogram> {
        let mut bins = memory::zeros(self.n_bins + DENSE_WIDTH * self.groups.len())?;
        let mut rest = &mut bins[..];
        let tasks = self.groups.iter().map(|group| (group, rest.split_off_mut(..group.n_bins)));

        let ctx = ctx.for_work(WORK_TO_SUM * samples.len() * self.bins_per_row);
        let totals = ctx.map(tasks, |(group, bins)| {
            let bins = bins.expect("the groups divide the bins among them");
            let total = vectorized!(simd => accumulate(simd, &group.rows, samples, center, bins));
            self.fill_dominant_bins(group, total, bins);
            Ok(total)
        })?;
        Ok(MomentHistogram { bins, total: totals[0], center, scale: totals[0].squares })
    }

    /// The histograms of two `children`, where they are worth keeping. Only the smaller child is
    /// summed, and the larger has the rest of the `parent`.
    pub(in crate::tree::grow) fn child_histograms(
        &self,
        mut parent: MomentHistogram,
        children: &[Vec<NodeSample>],
        ctx: Context,
    ) -> Result<[Option<Box<MomentHistogram>>; 2]> {
        let mut histograms = [None, None];
        let smaller = usize::from(children[1].len() < children[0].len());
        if self.is_worth_keeping(children[1 - smaller].len()) {
            let summed = self.histogram(&children[smaller], parent.center, ctx)?;
            parent.subtract(&summed);
            histograms[1 - smaller] = Some(Box::new(parent));
            histograms[smaller] =
                self.is_worth_keeping(children[smaller].len()).then(|| Box::new(summed));
        }
        Ok(histograms)
    }

    fn fill_dominant_bins(&self, group: &Group, total: Moments, bins: &mut [Moments]) {
        for &feature in &group.features {
            let column = &self.columns[feature as usize];
            if let Some(dominant) = column.dominant_bin {
                let bins = &mut bins[column.offset - group.first_bin..][..column.span().len()];
                bins[dominant] = bins.iter().fold(total, |rest, &bin| rest - bin);
            }
        }
    }
}

/// The fewest samples whose search by other means costs as much as the bins of all the `columns`.
fn min_samples(columns: &[BinnedColumn], x: Data) -> usize {
    let cost = |column: &BinnedColumn| {
        // Most columns that have a dominant bin are ruled out as a whole.
        let is_swept = column.has_mixed_bins() && column.dominant_bin.is_none();
        column.span().len() * if is_swept { MIXED_BIN_COST } else { BIN_COST }
    };
    let sample_cost = x.row_cost() * if x.is_sparse() { SPARSE_VALUE_COST } else { 1 };
    (columns.iter().map(cost).sum::<usize>() / sample_cost).max(MIN_SAMPLES)
}

/// Divides the numeric features into groups. Those that have a dominant bin make at most a group
/// for each thread, since every group costs a pass over the samples however few bins they list.
fn group_features(
    columns: &ByFeature<BinnedColumn>,
    n_rows: usize,
    ctx: Context,
) -> Result<Vec<Vec<u32>>> {
    let all = (0..columns.len()).map(|feature| (feature as u32, &columns[feature]));
    let numeric = all.filter(|(_, column)| !column.span().is_empty());
    let sparse = numeric.clone().filter(|(_, column)| column.dominant_bin.is_some());
    let dense = numeric.filter(|(_, column)| column.dominant_bin.is_none());

    let n_listed: usize = sparse.clone().map(|(_, column)| column.n_listed).sum();
    let n_groups = (n_listed / (DENSE_WIDTH * n_rows)).clamp(1, ctx.threads());
    let mut groups = memory::filled(Vec::new(), n_groups)?;
    let mut n_before = 0;
    for (feature, column) in sparse {
        memory::push(&mut groups[n_before / (n_listed / n_groups + 1)], feature)?;
        n_before += column.n_listed;
    }
    groups.retain(|features| !features.is_empty());

    let dense = memory::collect(dense.map(|(feature, _)| feature))?;
    memory::extend(&mut groups, dense.chunks(DENSE_WIDTH).map(<[u32]>::to_vec))?;
    Ok(groups)
}

/// Lists the bins of one group row by row.
struct Lister<'a> {
    ranks: &'a Ranks<'a>,
    columns: &'a ByFeature<BinnedColumn>,
    features: &'a [u32],
    first_bin: usize,
    ctx: Context<'a>,
}

impl Lister<'_> {
    /// Calls `each` with the index in the group of a feature, a row, and the row's bin there,
    /// unless that is dominant.
    fn for_each_bin(&self, mut each: impl FnMut(usize, usize, usize)) -> Result<()> {
        let mut bin_of_rank = Vec::new();
        for (index, &feature) in self.features.iter().enumerate() {
            self.ctx.check_interrupt()?;
            let column = &self.columns[feature as usize];
            column.list_bins_of_ranks(&mut bin_of_rank)?;
            let offset = column.offset - self.first_bin;
            self.ranks.columns[feature as usize].for_each_listed(|row, rank| {
                each(index, row, offset + usize::from(bin_of_rank[rank as usize]));
            });
        }
        Ok(())
    }

    fn dense_rows(&self) -> Result<RowBins> {
        let spare = std::array::from_fn(|lane| lane as u16);
        let mut rows = memory::filled(spare, self.ranks.x.n_rows())?;
        self.for_each_bin(|lane, row, bin| rows[row][lane] = bin as u16)?;
        Ok(RowBins::Dense(rows))
    }

    fn sparse_rows(&self) -> Result<RowBins> {
        let mut next: Vec<usize> = memory::zeros(self.ranks.x.n_rows())?;
        self.for_each_bin(|_, row, _| next[row] += 1)?;

        // Each row's count becomes the index of its next bin.
        let mut starts = memory::with_capacity(next.len() + 1)?;
        let mut start = 0;
        for count in &mut next {
            starts.push(start);
            start += std::mem::replace(count, SPARSE_WIDTH * start).div_ceil(SPARSE_WIDTH);
        }
        starts.push(start);

        let mut bins = memory::filled(std::array::from_fn(|lane| lane as u32), start)?;
        self.for_each_bin(|_, row, bin| {
            bins.as_flattened_mut()[next[row]] = bin as u32;
            next[row] += 1;
        })?;
        Ok(RowBins::Sparse { starts, bins })
    }
}

/// Adds each of `samples` to its `bins` in one group, and returns the moments of them all.
#[inline(always)]
fn accumulate<S: Simd>(
    simd: S,
    rows: &RowBins,
    samples: &[NodeSample],
    center: f64,
    bins: &mut [Moments],
) -> Moments {
    let bins: &mut [[f64; 4]] = bytemuck::cast_slice_mut(bins);
    let mut total = f64x4::splat(simd, 0.0);
    match rows {
        RowBins::Dense(rows) => load_then_store(
            samples.len(),
            #[inline(always)]
            |position| {
                if let Some(ahead) = samples.get(position + PREFETCH_DISTANCE) {
                    prefetch_line(&rows[ahead.row as usize]);
                }
                let sample = &samples[position];
                (&rows[sample.row as usize], moments_of(simd, sample, center))
            },
            #[inline(always)]
            |(&indices, moments)| {
                total += moments;
                add_to_bins(simd, moments, indices, bins);
            },
        ),
        RowBins::Sparse { starts, bins: listed } => load_then_store(
            samples.len(),
            #[inline(always)]
            |position| {
                let sample = &samples[position];
                let row = sample.row as usize;
                (&listed[starts[row]..starts[row + 1]], moments_of(simd, sample, center))
            },
            #[inline(always)]
            |(listed, moments)| {
                total += moments;
                for &indices in listed {
                    add_to_bins(simd, moments, indices, bins);
                }
            },
        ),
    }
    bytemuck::cast(total.to_array())
}

#[inline(always)]
fn moments_of<S: Simd>(simd: S, sample: &NodeSample, center: f64) -> f64x4<S> {
    f64x4::load_array(simd, bytemuck::cast(Moments::of(sample.target - center, sample.weight)))
}

#[inline(always)]
fn add_to_bins<S: Simd, I: Into<u32>, const N: usize>(
    simd: S,
    moments: f64x4<S>,
    indices: [I; N],
    bins: &mut [[f64; 4]],
) {
    for index in indices {
        let bin = &mut bins[index.into() as usize];
        (f64x4::load_array_ref(simd, bin) + moments).store_array(bin);
    }
}
