//! The k nearest neighbours of the rows among themselves, behind the [screen of
//! cells](super::cell_screen).
//!
//! A batch of queries is one cell, and it meets the others nearest first. So its limits are soon
//! close to their final values: few pairs are re-ranked, and the boxes rule out most far cells
//! (Friedman, Bentley and Finkel, 1977). Where the rows have no structure the boxes rule out
//! nothing and the plain [screen](super::screen) is faster, so a trial on a sample chooses between
//! the two. The cost is O(n² d) at worst.

use std::ops::Range;

use super::cell_screen::{CELL_SIZE, CellScreen, CellScreenScratch, most_spread_columns};
use super::collector::Collector;
use super::rerank::Candidate;
use super::screen::{QueryBuffers, Screen, load_screened};
use crate::data::block::Block;
use crate::data::{RowSelection, Weights};
use crate::simd::{for_each_bit, vector, vectorized};
use crate::{Context, Data, MatrixView, Result};

/// Fewer rows are not put in cells. It is a heuristic: each query re-ranks its whole first cell,
/// which only the pruning of many others repays.
const MIN_ROWS: usize = 4096;

/// Longer rows go in cells only as sketches. It is a heuristic: a key has too small a part of their
/// coordinates to rule out much, and their copies are large.
const MAX_FEATURES: usize = 128;

/// The rows in the trial's sample, and those of them that are its queries.
const TRIAL_ROWS: usize = 256;
const TRIAL_QUERIES: usize = 16;

/// The box of a cell is taken to be narrow in this many coordinates, which is a heuristic.
const NARROW_COORDINATES: usize = 4;

/// Cells are used if those coordinates rule out this fraction of the trial's pairs. Up to 0.7 they
/// won on some tables and lost on others, and from 0.8 they won on all that were tried.
const MIN_FRACTION_RULED_OUT: f64 = 0.75;

/// The rows of a [`Screen`], in cells.
pub(super) struct SelfSearch<'a> {
    x: Data<'a>,
    screen: &'a Screen,
    cells: CellScreen,
}

/// One thread's buffers for [`SelfSearch::search`].
#[derive(Default)]
pub(super) struct SelfSearchScratch {
    queries: QueryBuffers,
    cells: CellScreenScratch,
    candidates: Vec<Candidate>,
}

impl<'a> SelfSearch<'a> {
    pub const BATCH_SIZE: usize = CELL_SIZE;

    /// Puts the rows of `x` in cells, or their sketches if `screen` has any.
    pub fn new(screen: &'a Screen, x: Data<'a>, ctx: Context) -> Result<Self> {
        let cells = CellScreen::with_sketch(x, screen.rescaling.metric, screen.sketch(), ctx)?;
        Ok(Self { x, screen, cells })
    }

    /// The search among the rows of `x`, if it is likely to beat the plain `screen`, which must
    /// have been [prepared](Screen::prepare) for them.
    pub fn if_faster(screen: &'a Screen, x: Data<'a>, ctx: Context) -> Result<Option<Self>> {
        let sketch = screen.sketch();
        if x.n_rows() < MIN_ROWS || (x.n_cols() > MAX_FEATURES && sketch.is_none()) {
            return Ok(None);
        }

        let rows = Weights::UNIT.representative_rows(x.n_rows(), TRIAL_ROWS);
        let mut sample = Block::default();
        load_screened(x, &screen.rescaling, sketch, &RowSelection::List(&rows), &mut sample);
        let is_faster = fraction_ruled_out(sample.dense()) >= MIN_FRACTION_RULED_OUT;
        is_faster.then(|| Self::new(screen, x, ctx)).transpose()
    }

    /// The order in which the rows must be queries.
    pub fn order(&self) -> &[u32] {
        self.cells.rows()
    }

    /// Fills the collectors of the queries at the indices `batch` of the order, which are one cell.
    pub fn search(
        &self,
        batch: Range<usize>,
        collectors: &mut [Collector],
        scratch: &mut SelfSearchScratch,
        ctx: Context,
    ) -> Result<()> {
        let home = batch.start / CELL_SIZE;
        let all_queries = u64::MAX >> (CELL_SIZE - batch.len());
        let selection = RowSelection::List(self.cells.rows_of(home));
        let reranker = self.screen.reranker(self.x, self.x, &selection, &mut scratch.queries);
        scratch.cells.set_home(home);

        let mut limits = [f64::INFINITY; CELL_SIZE];
        let mut masks = [0; CELL_SIZE];
        for cell in self.cells.nearest_first(home)? {
            ctx.check_interrupt()?;
            let near = self.cells.mask_candidates(
                cell,
                all_queries,
                &limits,
                &mut scratch.cells,
                &mut masks,
            );

            let mut with_candidates = 0;
            for_each_bit(near, |query| with_candidates |= u64::from(masks[query] != 0) << query);
            if with_candidates == 0 {
                continue;
            }

            let rows = self.cells.rows_of(cell);
            let first_row = rows.iter().copied().fold(u32::MAX, u32::min);
            let candidates = &mut scratch.candidates;
            candidates.clear();
            for_each_bit(with_candidates, |query| {
                if !collectors[query].would_lose_tie(0.0, first_row) {
                    let candidate =
                        |lane: usize| Candidate { row: rows[lane], query: query as u32 };
                    for_each_bit(masks[query], |lane| candidates.push(candidate(lane)));
                }
            });
            reranker.offer(candidates, collectors);
            for_each_bit(with_candidates, |query| limits[query] = collectors[query].limit());
        }
        Ok(())
    }
}

/// The fraction of `sample` that is farther from a query, in the most spread coordinates alone,
/// than the query's nearest neighbour is in all of them.
fn fraction_ruled_out(sample: MatrixView<f32>) -> f64 {
    let mut columns = most_spread_columns(sample);
    columns.truncate(NARROW_COORDINATES);

    let mut n_ruled_out = 0;
    for query in (0..TRIAL_ROWS).step_by(TRIAL_ROWS / TRIAL_QUERIES) {
        let point = sample.row(query);
        let mut nearest = f32::INFINITY;
        for other in (0..TRIAL_ROWS).filter(|&other| other != query) {
            let row = sample.row(other);
            nearest = nearest.min(vectorized!(simd => vector::squared_distance(simd, point, row)));
        }
        let bound = |row: &[f32]| columns.iter().map(|&j| (row[j] - point[j]).powi(2)).sum::<f32>();
        n_ruled_out += sample.rows().filter(|row| bound(row) > nearest).count();
    }
    n_ruled_out as f64 / (TRIAL_QUERIES * TRIAL_ROWS) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};
    use crate::{Matrix, Metric};

    #[test]
    fn the_trial_goes_by_intrinsic_dimension() {
        let cloud = testing::table(Hazard::None, MIN_ROWS, 24, 0);
        let plane = Matrix::from_fn(MIN_ROWS, 24, |i, j| cloud.row(i)[j] * f64::from(j < 2));
        let has_cells = |values: &Matrix<f64>| {
            let x = values.view().into();
            let screen = Screen::new(x, Metric::Euclidean, Context::default()).unwrap();
            SelfSearch::if_faster(&screen, x, Context::default()).unwrap().is_some()
        };
        assert!(has_cells(&plane));
        assert!(!has_cells(&cloud));
    }
}
