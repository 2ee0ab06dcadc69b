//! Assignment with one bound a row (Hamerly, 2010).
//!
//! When a row is searched, its second-nearest centre lies some way beyond its nearest. A step can
//! close that lead by no more than the move of the row's own centre plus the greatest move of any
//! other. The row is not looked at again until those have added up to its lead.
//!
//! The sum is kept once for each cluster, as an odometer, and a row stores the reading at which
//! it falls due. So a step writes nothing for the rows that it skips, and the rest are gathered
//! into dense blocks for the tiled search.

use super::Problem;
use super::coarse::Grid;
use super::lloyd::{Assigner, Move, rows_per_chunk};
use super::nearest::{Scratch, Search};
use crate::data::RowSelection;
use crate::parallel::chunks;
use crate::simd::for_each_where;
use crate::{Context, MatrixView, Result, memory};

pub(super) struct Hamerly<'a> {
    problem: Problem<'a>,
    grid: Option<&'a Grid>,
    odometers: Vec<f64>,
    due: Vec<f64>,
}

impl<'a> Hamerly<'a> {
    pub fn new(problem: Problem<'a>, grid: Option<&'a Grid>, k: usize) -> Result<Self> {
        Ok(Self {
            problem,
            grid,
            odometers: memory::zeros(k)?,
            due: memory::zeros(problem.x.n_rows())?,
        })
    }

    fn wind(&mut self, drifts: &[f64]) {
        let mut greatest = 0.0;
        let mut next = 0.0;
        for &drift in drifts {
            (greatest, next) = (drift.max(greatest), drift.min(greatest).max(next));
        }
        for (odometer, &own) in self.odometers.iter_mut().zip(drifts) {
            let other = if own == greatest { next } else { greatest };
            *odometer = (*odometer + own + other) * (1.0 + 8.0 * f64::EPSILON);
        }
    }
}

impl Assigner for Hamerly<'_> {
    fn assign(
        &mut self,
        centres: MatrixView<f64>,
        drifts: &[f64],
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        let Problem { x, metric, .. } = self.problem;
        // Without the triangle inequality no lead is safe, and every row is always due.
        let trusts_leads = metric.has_triangle_inequality();
        self.wind(drifts);
        let search = Search::new(x, self.grid, centres, metric);
        let odometers = &self.odometers[..];
        let ctx = ctx.for_work(x.n_rows() * (8 + (8 + centres.n_rows()) * x.row_cost() / 16));
        let size = rows_per_chunk(x.n_rows(), ctx);
        let tasks =
            chunks(x.n_rows(), size).zip(labels.chunks_mut(size).zip(self.due.chunks_mut(size)));
        ctx.map_with(
            tasks,
            <(Scratch, Vec<u32>)>::default,
            |(scratch, listed), (rows, (labels, due))| {
                let is_due = |place: usize| due[place] <= odometers[labels[place] as usize];
                listed.clear();
                for_each_where(rows.len(), is_due, |place| {
                    listed.push((rows.start + place) as u32)
                });
                let mut moves = Vec::new();
                let found = search.find(&RowSelection::List(listed), scratch, ctx)?;
                for (&row, found) in listed.iter().zip(found) {
                    let place = row as usize - rows.start;
                    if trusts_leads {
                        due[place] = odometers[found.label as usize] + (found.lower - found.upper);
                    }
                    Move::record(&mut moves, row, &mut labels[place], found.label);
                }
                Ok(moves)
            },
        )
    }

    fn forget(&mut self, row: usize, _: u32) {
        self.due[row] = 0.0;
    }
}
