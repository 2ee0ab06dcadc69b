//! Assignment with a bound for each row and group of centres (Elkan, 2003; Ding and others, 2015).
//!
//! A row is measured only against the groups that its [bounds](super::elkan_bounds) cannot rule
//! out. That is faster than Hamerly's method where rows are long, so that a distance costs far more
//! than a bound. A group is one centre, unless the table of bounds would then exceed its memory
//! budget. An iteration costs O(groups) for each row, and O(d) for each distance.
//!
//! A row whose bounds rule out too little has them all refreshed by one tiled pass of the `f32`
//! filter. A row that rounding leaves ambiguous is searched again in `f64`.

use std::ops::Range;
use std::sync::OnceLock;

use super::assigner::{Assigner, Move, rows_per_assignment_task};
use super::elkan_bounds::{CumulativeDrift, RowBounds, RowOutcome};
use crate::cluster::kmeans::problem::Problem;
use crate::cluster::kmeans::search::f32_filter::{F32Filter, F32Scratch};
use crate::cluster::kmeans::search::{CenterSearch, SearchScratch};
use crate::data::block::PackedRows;
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Aligned, Simd, prefetch, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, Rows, memory};

/// With fewer features, a whole tiled search costs about as much as a few single distances.
const MIN_FEATURES: usize = 48;

/// With fewer groups than this, the bounds are no better than Hamerly's.
const MIN_GROUPS: usize = 8;

/// The most groups for each feature, so that reading a row's bounds costs about as much as reading
/// the row, at worst.
const MAX_GROUPS_PER_FEATURE: usize = 2;

/// A single distance costs about this many of a tile's. So if more than one centre in this many
/// is a candidate, it is faster to refresh all of the row's bounds.
const SINGLE_DISTANCE_COST: usize = 5;

/// A row may always take this many single distances more, which matters where centres are few.
const EXTRA_SINGLE_DISTANCES: usize = 2;

/// The rows that are searched together, so that those to be refreshed are still in cache.
const BATCH_ROWS: usize = 48;

/// The most rows in a task. Rows are long and vary in cost, so short tasks balance the threads.
const MAX_TASK_ROWS: usize = 1024;

pub(super) struct Elkan<'a> {
    x: Data<'a>,
    drift: CumulativeDrift,
    /// [`RowBounds::upper`] of each row.
    upper: Vec<f64>,
    /// [`RowBounds::lower`] of each row.
    lower: Matrix<f32>,
}

impl<'a> Elkan<'a> {
    /// The number of centres in a group, if this method suits the problem and its bounds fit in
    /// `budget` bytes.
    pub fn group_size(problem: Problem, k: usize, budget: usize) -> Option<usize> {
        let d = problem.x.n_cols();
        let affordable_groups = budget / (size_of::<f32>() * problem.x.n_rows());
        let n_groups = k.min(affordable_groups).min(MAX_GROUPS_PER_FEATURE * d);
        let is_suitable = F32Filter::supports(problem.x, problem.metric)
            && d >= MIN_FEATURES
            && n_groups >= k.min(MIN_GROUPS);
        is_suitable.then(|| k.div_ceil(n_groups))
    }

    /// The bounds start at infinity and zero, which rule nothing out. Their units are those of the
    /// `f32` filter for the initial `centers`.
    pub fn new(x: Data<'a>, centers: MatrixView<f64>, group_size: usize) -> Result<Self> {
        let n = x.n_rows();
        let scale = F32Filter::new(centers).scale();
        let drift = CumulativeDrift::new(centers.n_rows(), group_size, scale);
        let upper = memory::filled(f64::INFINITY, n)?;
        let lower = Matrix::zeros(n, drift.n_groups(), "The table of bounds", "Use fewer rows.")?;
        Ok(Self { x, drift, upper, lower })
    }

    fn assign_rows<T: Float>(
        &mut self,
        rows: Rows<T>,
        centers: MatrixView<f64>,
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        let Rows::Dense(x) = rows else { unreachable!("`group_size` refuses sparse data") };
        let n = x.n_rows();
        let n_groups = self.drift.n_groups();

        // The centres are already rounded to the precision of the data, so this copy is exact.
        let mut buffer = Aligned::default();
        for (out, &value) in
            buffer.prefix_mut(centers.values().len()).iter_mut().zip(centers.values())
        {
            *out = T::of(value);
        }
        let iteration = Iteration {
            data: self.x,
            x,
            centers,
            typed_centers: MatrixView::from_prefix(
                buffer.values(),
                centers.n_rows(),
                centers.n_cols(),
            ),
            drift: &self.drift,
            filter: OnceLock::new(),
            exact: OnceLock::new(),
        };

        let ctx = ctx.for_work(n * (n_groups + x.n_cols() / 2));
        let task_rows = rows_per_assignment_task(n, ctx).min(MAX_TASK_ROWS);
        let bounds = self.upper.chunks_mut(task_rows).zip(self.lower.chunks_mut(task_rows));
        let tasks = chunks(n, task_rows).zip(labels.chunks_mut(task_rows)).zip(bounds);
        ctx.map_with(tasks, ElkanScratch::default, |scratch, ((rows, labels), (upper, lower))| {
            let old_labels = labels.to_vec();
            let mut chunk = Chunk { rows: rows.clone(), n_groups, labels, upper, lower };
            iteration.assign(&mut chunk, scratch, ctx)?;

            let transitions = rows.zip(old_labels).zip(&*labels);
            let moves = transitions.map(|((row, from), &to)| Move { row: row as u32, from, to });
            Ok(moves.filter(|change| change.from != change.to).collect())
        })
    }
}

impl Assigner for Elkan<'_> {
    fn assign(
        &mut self,
        centers: MatrixView<f64>,
        drifts: &[f64],
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        self.drift.accumulate(drifts);
        typed!(self.x, rows => self.assign_rows(rows, centers, labels, ctx))
    }

    fn reset_bounds(&mut self, row: usize, old_label: u32) {
        self.drift.reset(old_label, &mut self.upper[row], self.lower.row_mut(row));
    }
}

/// One thread's buffers.
#[derive(Default)]
struct ElkanScratch {
    filter: F32Scratch,
    exact: SearchScratch,
}

/// The labels and bounds of some consecutive rows.
struct Chunk<'a> {
    rows: Range<usize>,
    n_groups: usize,
    labels: &'a mut [u32],
    upper: &'a mut [f64],
    lower: &'a mut [f32],
}

impl Chunk<'_> {
    /// `row` is an index into the whole data.
    #[inline(always)]
    fn bounds(&mut self, row: u32) -> RowBounds<'_> {
        let i = row as usize - self.rows.start;
        RowBounds {
            label: &mut self.labels[i],
            upper: &mut self.upper[i],
            lower: &mut self.lower[i * self.n_groups..][..self.n_groups],
        }
    }
}

/// The rows that a search by single distances could not finish.
#[derive(Default)]
struct Unfinished {
    /// Their bounds left too many candidates.
    loose: Vec<u32>,
    /// Rounding left their label ambiguous.
    ambiguous: Vec<u32>,
}

/// What the tasks of one assignment share.
struct Iteration<'a, T> {
    data: Data<'a>,
    /// The same rows as `data`, in their own type.
    x: MatrixView<'a, T>,
    centers: MatrixView<'a, f64>,
    /// The same centres, in the type of the rows.
    typed_centers: MatrixView<'a, T>,
    drift: &'a CumulativeDrift,
    /// The filter and its packed centres, prepared when a row first needs a refresh.
    filter: OnceLock<(F32Filter, PackedRows<f32>)>,
    /// Prepared when a row is first ambiguous.
    exact: OnceLock<CenterSearch<'a>>,
}

impl<T: Float> Iteration<'_, T> {
    fn assign(&self, chunk: &mut Chunk, scratch: &mut ElkanScratch, ctx: Context) -> Result<()> {
        let max_distances = self.centers.n_rows() / SINGLE_DISTANCE_COST + EXTRA_SINGLE_DISTANCES;
        let to_search = vectorized!(simd => self.rows_to_search(simd, chunk));

        let mut unfinished = Unfinished::default();
        for batch in to_search.chunks(BATCH_ROWS) {
            ctx.check_interrupt()?;
            self.search(chunk, batch, max_distances, &mut unfinished);
            let loose = std::mem::take(&mut unfinished.loose);
            if !loose.is_empty() {
                self.refresh_bounds(chunk, &loose, &mut scratch.filter);
                self.search(chunk, &loose, usize::MAX, &mut unfinished);
            }
        }

        if !unfinished.ambiguous.is_empty() {
            self.search_exactly(chunk, &unfinished.ambiguous, &mut scratch.exact, ctx)?;
        }
        Ok(())
    }

    /// The rows whose stored bounds do not prove their labels.
    #[inline(always)]
    fn rows_to_search<S: Simd>(&self, simd: S, chunk: &mut Chunk) -> Vec<u32> {
        let mut rows = Vec::new();
        for row in chunk.rows.start as u32..chunk.rows.end as u32 {
            if self.drift.needs_search(simd, &chunk.bounds(row)) {
                rows.push(row);
            }
        }
        rows
    }

    /// Labels `rows` by up to `max_distances` single distances each, or lists them in `unfinished`.
    fn search(
        &self,
        chunk: &mut Chunk,
        rows: &[u32],
        max_distances: usize,
        unfinished: &mut Unfinished,
    ) {
        vectorized!(simd => self.search_kernel(simd, chunk, rows, max_distances, unfinished));
    }

    #[inline(always)]
    fn search_kernel<S: Simd>(
        &self,
        simd: S,
        chunk: &mut Chunk,
        rows: &[u32],
        max_distances: usize,
        unfinished: &mut Unfinished,
    ) {
        for (position, &row) in rows.iter().enumerate() {
            if let Some(&next) = rows.get(position + 1) {
                prefetch(self.x.row(next as usize));
            }
            let values = self.x.row(row as usize);
            let bounds = chunk.bounds(row);
            match self.drift.search_row(simd, values, self.typed_centers, bounds, max_distances) {
                RowOutcome::Certain => {}
                RowOutcome::Ambiguous => unfinished.ambiguous.push(row),
                RowOutcome::TooManyCandidates => unfinished.loose.push(row),
            }
        }
    }

    /// Replaces the lower bounds of `rows` by one tiled pass, and guesses their labels.
    fn refresh_bounds(&self, chunk: &mut Chunk, rows: &[u32], scratch: &mut F32Scratch) {
        let (filter, packed_centers) = self.filter.get_or_init(|| {
            let filter = F32Filter::new(self.centers);
            let packed_centers = filter.pack_centers();
            (filter, packed_centers)
        });
        let selection = RowSelection::List(rows);
        filter.lower_bounds(packed_centers, self.data, &selection, scratch, |i, center_bounds| {
            self.drift.replace_lower_bounds(chunk.bounds(rows[i]), center_bounds, filter.scale());
        });
    }

    /// Labels `rows` by a search of all centres in `f64`.
    fn search_exactly(
        &self,
        chunk: &mut Chunk,
        rows: &[u32],
        scratch: &mut SearchScratch,
        ctx: Context,
    ) -> Result<()> {
        let exact = self
            .exact
            .get_or_init(|| CenterSearch::unfiltered(self.data, self.centers, Metric::Euclidean));
        let found = exact.find(&RowSelection::List(rows), scratch, ctx)?;
        for (&row, found) in rows.iter().zip(found) {
            let RowBounds { label, upper, lower } = chunk.bounds(row);
            if *label != found.label {
                self.drift.reset(*label, upper, lower);
                *label = found.label;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::assert_matches_naive_search;

    #[test]
    fn matches_a_naive_search_with_groups_of_any_size() {
        assert_matches_naive_search(|case| {
            Box::new(Elkan::new(case.problem.x, case.centers.view(), case.group_size).unwrap())
        });
    }
}
