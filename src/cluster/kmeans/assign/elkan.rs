//! Assignment with a bound for each row and group of centres (Elkan, 2003; Ding and others, 2015).
//!
//! A row is measured only against the groups that its [bounds](super::elkan_bounds) cannot rule
//! out. That is faster than Hamerly's method where rows are long, so that a distance costs far more
//! than a bound. A group is one centre, unless the table of bounds would then exceed its memory
//! budget. An iteration costs O(groups) for each row, and O(d) for each distance.
//!
//! Distances are [measured in 16 bits](super::quantized_centers), and the few *contenders* that this
//! cannot tell apart are measured again in `f64`. A row whose bounds rule out too little has them
//! all refreshed by one tiled pass. A row that is still in doubt gets a search of all the centres.

use std::ops::Range;
use std::sync::OnceLock;

use super::assigner::{Assigner, Move, rows_per_assignment_task};
use super::elkan_bounds::{Drift, RowBounds};
use super::quantized_centers::QuantizedCenters;
use crate::cluster::kmeans::search::nearest::TopTwo;
use crate::cluster::kmeans::search::quantized::{QuantizedRows, Quantizer, is_in_range};
use crate::cluster::kmeans::search::{Cascade, Search, SearchScratch, direct};
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Aligned, Simd, prefetch_all, vectorized};
use crate::spatial::pairwise::ReferenceSet;
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, Rows, memory};

/// A single distance costs about this many of a tile's. So if more than one centre in this many
/// is a candidate, it is faster to refresh all of the row's bounds.
const SINGLE_DISTANCE_COST: usize = 5;

/// A row may always take this many single distances more, since a tile is padded to a whole panel.
const EXTRA_SINGLE_DISTANCES: usize = 8;

/// The rows that are refreshed together, and that are searched between checks for cancellation.
const BATCH_ROWS: usize = 48;

/// The most rows in a task. Rows are long and vary in cost, so short tasks balance the threads.
const MAX_TASK_ROWS: usize = 512;

pub(super) struct Elkan<'a> {
    x: Data<'a>,
    quantizer: &'a Quantizer,
    /// Without this copy, a row is quantised each time that it is searched.
    quantized: Option<&'a QuantizedRows>,
    drift: Drift,
    /// [`RowBounds::upper`] of each row.
    upper: Vec<u16>,
    /// [`RowBounds::lower`] of each row.
    lower: Matrix<u16>,
}

impl<'a> Elkan<'a> {
    /// The bounds start by ruling nothing out. `quantized`, if given, is `x` under `quantizer`.
    pub fn new(
        x: Data<'a>,
        quantizer: &'a Quantizer,
        quantized: Option<&'a QuantizedRows>,
        k: usize,
        n_groups: usize,
    ) -> Result<Self> {
        let n = x.n_rows();
        let drift = Drift::new(k, n_groups)?;
        let upper = memory::filled(u16::MAX, n)?;
        let width = Drift::padded_len(n_groups);
        let lower = Matrix::zeros(n, width, "The table of bounds", "Use fewer rows.")?;
        Ok(Self { x, quantizer, quantized, drift, upper, lower })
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
        let Self { x, quantizer, quantized, .. } = *self;
        self.drift.accumulate(drifts, quantizer.scale());
        let iteration = Iteration {
            x,
            quantizer,
            quantized,
            centers,
            quantized_centers: QuantizedCenters::new(quantizer, centers, ctx)?,
            max_distances: centers.n_rows() / SINGLE_DISTANCE_COST + EXTRA_SINGLE_DISTANCES,
            drift: &self.drift,
            full_search: OnceLock::new(),
        };

        let n = x.n_rows();
        let width = self.lower.n_cols();
        let ctx = ctx.for_work(n * (width + x.n_cols() / 2));
        let task_rows = rows_per_assignment_task(x, ctx).min(MAX_TASK_ROWS);
        let bounds = self.upper.chunks_mut(task_rows).zip(self.lower.chunks_mut(task_rows));
        let tasks = chunks(n, task_rows).zip(labels.chunks_mut(task_rows)).zip(bounds);
        ctx.map_with(tasks, ElkanScratch::default, |scratch, ((rows, labels), (upper, lower))| {
            let old_labels = labels.to_vec();
            let mut chunk = Chunk { rows: rows.clone(), width, labels, upper, lower };
            iteration.assign(&mut chunk, scratch, ctx)?;

            let transitions = rows.zip(old_labels).zip(&*labels);
            let moves = transitions.map(|((row, from), &to)| Move { row: row as u32, from, to });
            Ok(moves.filter(|change| change.from != change.to).collect())
        })
    }

    fn reset_bounds(&mut self, row: usize, old_label: u32) {
        self.drift.reset(old_label, &mut self.upper[row], self.lower.row_mut(row));
    }
}

/// One thread's buffers.
#[derive(Default)]
struct ElkanScratch {
    /// The quantised values of the rows that wait for a refresh, and then of the row in hand.
    pairs: Aligned<f32>,
    table: Aligned<f32>,
    candidates: Candidates,
    full_search: SearchScratch,
}

/// The centres that one row is measured against.
#[derive(Default)]
struct Candidates {
    centers: Vec<u32>,
    /// The rough distance to each.
    distances: Vec<i32>,
    /// Those that may be the nearest, and their squared distances in `f64`.
    contenders: Vec<u32>,
    squared_distances: Vec<f64>,
}

/// The labels and bounds of some consecutive rows.
struct Chunk<'a> {
    rows: Range<usize>,
    /// The length of a row of `lower`.
    width: usize,
    labels: &'a mut [u32],
    upper: &'a mut [u16],
    lower: &'a mut [u16],
}

impl Chunk<'_> {
    /// `row` is an index into the whole data.
    #[inline(always)]
    fn bounds(&mut self, row: u32) -> RowBounds<'_> {
        let i = row as usize - self.rows.start;
        RowBounds {
            label: &mut self.labels[i],
            upper: &mut self.upper[i],
            lower: &mut self.lower[i * self.width..][..self.width],
        }
    }
}

/// How the search of a row by single distances ended.
#[derive(PartialEq)]
enum Outcome {
    Certain,
    /// Its bounds left too many candidates.
    Loose,
    /// It is out of range, or two of its contenders tie.
    Ambiguous,
}

/// The rows whose search did not end as [`Outcome::Certain`].
#[derive(Default)]
struct Unfinished {
    loose: Vec<u32>,
    ambiguous: Vec<u32>,
}

/// What the tasks of one assignment share.
struct Iteration<'a> {
    x: Data<'a>,
    quantizer: &'a Quantizer,
    quantized: Option<&'a QuantizedRows>,
    centers: MatrixView<'a, f64>,
    quantized_centers: QuantizedCenters,
    /// The most single distances that a row may take.
    max_distances: usize,
    drift: &'a Drift,
    /// Prepared when a row is first ambiguous.
    full_search: OnceLock<Cascade<'a>>,
}

impl Iteration<'_> {
    fn assign(&self, chunk: &mut Chunk, scratch: &mut ElkanScratch, ctx: Context) -> Result<()> {
        let to_search = vectorized!(simd => self.rows_to_search(simd, chunk));
        let mut unfinished = Unfinished::default();
        let mut remaining = &to_search[..];
        while !remaining.is_empty() {
            ctx.check_interrupt()?;
            let (batch, rest) =
                remaining.split_at(remaining.len().min(BATCH_ROWS - unfinished.loose.len()));
            remaining = rest;
            typed!(self.x, x => {
                vectorized!(simd => self.search_rows(simd, x, chunk, batch, scratch, &mut unfinished))
            });
            if remaining.is_empty() || 2 * unfinished.loose.len() >= BATCH_ROWS {
                self.refresh(chunk, scratch, &mut unfinished);
            }
        }
        self.search_all_centers(chunk, &unfinished.ambiguous, &mut scratch.full_search, ctx)
    }

    /// Loosens the bounds of every row, and returns the rows whose labels they no longer prove.
    #[inline(always)]
    fn rows_to_search<S: Simd>(&self, simd: S, chunk: &mut Chunk) -> Vec<u32> {
        let mut rows = Vec::new();
        for row in chunk.rows.start as u32..chunk.rows.end as u32 {
            let mut bounds = chunk.bounds(row);
            self.drift.loosen(&mut bounds);
            if self.drift.has_candidate(simd, &bounds) {
                rows.push(row);
            }
        }
        rows
    }

    /// Labels `rows` by single distances, or lists them in `unfinished`.
    #[inline(always)]
    fn search_rows<S: Simd, T: Float>(
        &self,
        simd: S,
        x: Rows<T>,
        chunk: &mut Chunk,
        rows: &[u32],
        scratch: &mut ElkanScratch,
        unfinished: &mut Unfinished,
    ) {
        let width = self.quantizer.width();
        let slots = scratch.pairs.prefix_mut(BATCH_ROWS * width);
        for (position, &row) in rows.iter().enumerate() {
            let slot = &mut slots[unfinished.loose.len() * width..][..width];
            let upcoming = rows[(position + 1).min(rows.len() - 1)];
            if let Some(quantized) = self.quantized {
                prefetch_all(quantized.pairs().row(upcoming as usize));
                slot.copy_from_slice(quantized.pairs().row(row as usize));
            } else {
                self.quantizer.quantize(simd, x.row(row as usize).values(), slot);
                prefetch_all(x.row(upcoming as usize).values());
            }
            prefetch_all(chunk.bounds(upcoming).lower);

            match self.search_row(simd, row, slot, chunk.bounds(row), &mut scratch.candidates) {
                Outcome::Certain => {}
                Outcome::Loose => unfinished.loose.push(row),
                Outcome::Ambiguous => unfinished.ambiguous.push(row),
            }
        }
    }

    /// Measures the candidates of a `row` that is quantised as `pairs`, and updates its label and
    /// bounds. Whatever the outcome, the bounds stay true.
    #[inline(always)]
    fn search_row<S: Simd>(
        &self,
        simd: S,
        row: u32,
        pairs: &[f32],
        mut bounds: RowBounds,
        candidates: &mut Candidates,
    ) -> Outcome {
        if !is_in_range(pairs) {
            return Outcome::Ambiguous;
        }
        let quantized = &self.quantized_centers;
        let Candidates { centers, distances, contenders, squared_distances } = candidates;
        let own = *bounds.label;
        let (own_distance, row_norm) = quantized.measure_one(simd, pairs, own);
        *bounds.upper = quantized.upper_bound(own, own_distance).min(*bounds.upper);
        if !self.drift.take_candidates(simd, &mut bounds, self.max_distances, centers) {
            return Outcome::Loose;
        }
        if centers.is_empty() {
            return Outcome::Certain;
        }
        quantized.measure_some(simd, (pairs, row_norm), centers, distances);
        centers.push(own);
        distances.push(own_distance);

        let mut upper = *bounds.upper;
        for (&center, &distance) in centers.iter().zip(&*distances) {
            upper = upper.min(quantized.upper_bound(center, distance));
        }
        contenders.clear();
        for (&center, &distance) in centers.iter().zip(&*distances) {
            match quantized.lower_bound(distance) {
                lower if lower > upper => self.drift.include(bounds.lower, center, lower),
                _ => contenders.push(center),
            }
        }

        if let [nearest] = contenders[..] {
            *bounds.label = nearest;
            *bounds.upper = upper;
            return Outcome::Certain;
        }
        self.rerank(row, contenders, squared_distances, bounds)
    }

    /// Chooses among the `contenders` of a `row` in `f64`, and includes the others in its bounds.
    fn rerank(
        &self,
        row: u32,
        contenders: &[u32],
        squared_distances: &mut Vec<f64>,
        bounds: RowBounds,
    ) -> Outcome {
        squared_distances.clear();
        squared_distances.extend(contenders.iter().map(|&center| {
            let center = self.centers.row(center as usize);
            typed!(self.x, x => {
                let row = x.row(row as usize).values();
                vectorized!(simd => direct::squared_distance(simd, row, center))
            })
        }));
        let top = TopTwo::of(squared_distances);

        let error = ReferenceSet::relative_error(self.x);
        *bounds.label = contenders[top.label as usize];
        *bounds.upper = self.units_above(top.best.sqrt() * (1.0 + error));
        for (&center, squared) in contenders.iter().zip(&*squared_distances) {
            if center != *bounds.label {
                let lower = self.units_below(squared.min(f64::MAX).sqrt() * (1.0 - error));
                self.drift.include(bounds.lower, center, lower);
            }
        }
        match top.to_nearest(Metric::Euclidean, error).is_certain() {
            true => Outcome::Certain,
            false => Outcome::Ambiguous,
        }
    }

    fn units_above(&self, distance: f64) -> u16 {
        (distance * self.quantizer.scale() + 1.0) as u16
    }

    fn units_below(&self, distance: f64) -> u16 {
        (distance * self.quantizer.scale()) as u16
    }

    /// Replaces the bounds of the loose rows by one tiled pass, and searches those rows again.
    fn refresh(&self, chunk: &mut Chunk, scratch: &mut ElkanScratch, unfinished: &mut Unfinished) {
        let Unfinished { loose, ambiguous } = unfinished;
        if loose.is_empty() {
            return;
        }
        let ElkanScratch { pairs, table, candidates, .. } = scratch;
        let pairs = MatrixView::from_prefix(pairs.values(), loose.len(), self.quantizer.width());
        self.quantized_centers.measure_all(pairs, table, |i, distances| {
            let row = loose[i];
            let outcome = vectorized!(simd => {
                self.replace_bounds(chunk.bounds(row), distances);
                self.search_row(simd, row, pairs.row(i), chunk.bounds(row), candidates)
            });
            if outcome != Outcome::Certain {
                ambiguous.push(row);
            }
        });
        loose.clear();
    }

    /// Guesses a row's label from its rough `distances` to all centres, and sets its bounds.
    #[inline(always)]
    fn replace_bounds(&self, bounds: RowBounds, distances: &mut [i32]) {
        // A distance has 16 bits, so one minimum finds the lowest and its position in a run.
        const RUN: usize = 1 << 15;
        let mut best = (i32::MAX, 0);
        for (run, distances) in distances.chunks(RUN).enumerate() {
            let keys = distances.iter().zip(0..).map(|(distance, j)| distance * RUN as i32 + j);
            let key = keys.fold(i32::MAX, i32::min);
            best = best.min((key / RUN as i32, run * RUN + key as usize % RUN));
        }
        let (distance, guess) = best;

        *bounds.label = guess as u32;
        *bounds.upper = self.quantized_centers.upper_bound(guess as u32, distance);
        distances[guess] = u16::MAX.into();
        self.drift.replace(
            bounds.lower,
            distances,
            #[inline(always)]
            |distance| self.quantized_centers.lower_bound(distance),
        );
    }

    /// Labels `rows` by a search of all the centres.
    fn search_all_centers(
        &self,
        chunk: &mut Chunk,
        rows: &[u32],
        scratch: &mut SearchScratch,
        ctx: Context,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let search = (self.full_search)
            .get_or_init(|| Cascade::new(self.x, None, self.centers.into(), Metric::Euclidean));
        for (&row, found) in
            rows.iter().zip(search.find(&RowSelection::List(rows), scratch, ctx)?)
        {
            let RowBounds { label, upper, lower } = chunk.bounds(row);
            self.drift.reset(*label, upper, lower);
            self.drift.raise(lower, self.units_below(found.lower));
            *label = found.label;
            *upper = self.units_above(found.upper);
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
            let k = case.centers.n_rows();
            let copy = (k % 2 == 0).then_some(case.quantized);
            let n_groups = k.div_ceil(case.group_size);
            let quantizer = case.quantized.quantizer();
            Box::new(Elkan::new(case.problem.x, quantizer, copy, k, n_groups).unwrap())
        });
    }
}
