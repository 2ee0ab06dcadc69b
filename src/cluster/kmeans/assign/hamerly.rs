//! Assignment with one bound for each row (Hamerly, 2010).
//!
//! When a row is searched, its second-nearest centre lies some *margin* beyond its nearest. An
//! iteration can narrow that margin by no more than the drift of the row's own centre plus the
//! largest drift of any other. The row is not searched again until those add up to its margin.
//!
//! That sum is kept once for each cluster, as its *cumulative drift*, and a row stores the value at
//! which its bound expires. So an iteration writes nothing for the rows that it skips, and costs
//! O(1) for each. The rest are gathered into dense blocks, and searched at O(k d) each.

use super::assigner::{Assigner, Move, ROUND_UP_F64, rows_per_assignment_task};
use crate::cluster::kmeans::problem::{Problem, ROW_OVERHEAD};
use crate::cluster::kmeans::search::quantized::QuantizedRows;
use crate::cluster::kmeans::search::{self, Search, SearchScratch};
use crate::data::RowSelection;
use crate::parallel::chunks;
use crate::simd::for_each_where;
use crate::{Context, MatrixView, Result, memory};

pub(crate) struct Hamerly<'a> {
    problem: Problem<'a>,
    quantized: Option<&'a QuantizedRows>,
    /// For each cluster, a bound on how much its rows' margins have narrowed since the run began.
    cumulative_drifts: Vec<f64>,
    /// For each row, the cumulative drift of its cluster at which it must be searched again.
    expiries: Vec<f64>,
}

/// One thread's buffers.
#[derive(Default)]
struct HamerlyScratch {
    search: SearchScratch,
    expired_rows: Vec<u32>,
}

impl<'a> Hamerly<'a> {
    /// Every bound starts as expired. `quantized`, if given, is a copy of the problem's rows.
    pub fn new(
        problem: Problem<'a>,
        quantized: Option<&'a QuantizedRows>,
        k: usize,
    ) -> Result<Self> {
        Ok(Self {
            problem,
            quantized,
            cumulative_drifts: memory::zeros(k)?,
            expiries: memory::zeros(problem.x.n_rows())?,
        })
    }

    /// As [`Assigner::assign`], for centres that are prepared as a `search`.
    pub fn assign_by(
        &mut self,
        search: &dyn Search,
        drifts: &[f64],
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        let Problem { x, metric, .. } = self.problem;
        self.accumulate_drifts(drifts);
        let cumulative_drifts = &self.cumulative_drifts[..];
        // Without the triangle inequality no margin is safe, and every bound stays expired.
        let keeps_bounds = metric.has_triangle_inequality();

        let ctx = ctx.for_work(assignment_work(self.problem, drifts.len()));
        let task_rows = rows_per_assignment_task(x, ctx);
        let tasks = chunks(x.n_rows(), task_rows)
            .zip(labels.chunks_mut(task_rows))
            .zip(self.expiries.chunks_mut(task_rows));
        ctx.map_with(tasks, HamerlyScratch::default, |scratch, ((rows, labels), expiries)| {
            let expired_rows = &mut scratch.expired_rows;
            expired_rows.clear();
            for_each_where(
                rows.len(),
                |i| expiries[i] <= cumulative_drifts[labels[i] as usize],
                |i| expired_rows.push((rows.start + i) as u32),
            );
            let found = search.find(&RowSelection::List(expired_rows), &mut scratch.search, ctx)?;

            let mut moves = Vec::new();
            for (&row, found) in expired_rows.iter().zip(found) {
                let i = row as usize - rows.start;
                if keeps_bounds {
                    let margin = found.lower - found.upper;
                    expiries[i] = cumulative_drifts[found.label as usize] + margin;
                }
                if labels[i] != found.label {
                    let change = Move { row, from: labels[i], to: found.label };
                    memory::or_unwind(memory::push(&mut moves, change));
                    labels[i] = found.label;
                }
            }
            Ok(moves)
        })
    }

    fn accumulate_drifts(&mut self, drifts: &[f64]) {
        let mut largest = 0.0;
        let mut second_largest = 0.0;
        for &drift in drifts {
            second_largest = drift.min(largest).max(second_largest);
            largest = drift.max(largest);
        }

        for (cumulative, &own) in self.cumulative_drifts.iter_mut().zip(drifts) {
            let largest_other = if own == largest { second_largest } else { largest };
            *cumulative = (*cumulative + own + largest_other) * ROUND_UP_F64;
        }
    }
}

/// A guess at the multiply-adds of an assignment, used only to choose a number of threads. Every
/// row has its bound tested, and its search is discounted for skipping, and if it is dense for low
/// precision.
fn assignment_work(problem: Problem, k: usize) -> usize {
    let search_work = (ROW_OVERHEAD + k) * problem.x.row_cost();
    let discount = if problem.x.is_sparse() { 2 } else { 16 };
    problem.x.n_rows() * (ROW_OVERHEAD + search_work / discount)
}

impl Assigner for Hamerly<'_> {
    fn assign(
        &mut self,
        centers: MatrixView<f64>,
        drifts: &[f64],
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        let Problem { x, metric, .. } = self.problem;
        let search = search::prepare(x, self.quantized, centers.into(), metric, ctx)?;
        self.assign_by(&*search, drifts, labels, ctx)
    }

    fn reset_bounds(&mut self, row: usize, _: u32) {
        self.expiries[row] = 0.0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::testing::assert_matches_naive_search;

    #[test]
    fn matches_a_naive_search() {
        assert_matches_naive_search(|case| {
            Box::new(Hamerly::new(case.problem, None, case.centers.n_rows()).unwrap())
        });
    }

    #[test]
    fn matches_a_naive_search_with_quantized_rows() {
        assert_matches_naive_search(|case| {
            let k = case.centers.n_rows();
            Box::new(Hamerly::new(case.problem, Some(case.quantized), k).unwrap())
        });
    }
}
