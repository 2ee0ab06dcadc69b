//! The nearest centre of a row, and what the row costs there.

use std::sync::OnceLock;

use super::coarse::{self, Coarse, Grid};
use super::filter::{self, Filter};
use super::{Problem, finite_distance};
use crate::data::RowSelection;
use crate::data::block::Block;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::{vector, vectorized};
use crate::spatial::metric::divisor;
use crate::spatial::pairwise::{self, Targets};
use crate::{Context, Data, MatrixView, Metric, Result, memory};

/// With fewer rows, setting up the filter takes longer than it saves.
const FILTER_FROM_ROWS: usize = 32;

/// A row's nearest centre, with bounds on lengths (see [`Metric::squared_length`]).
#[derive(Clone, Copy, Default)]
pub(super) struct Nearest {
    pub label: u32,
    /// The nearest centre is no farther than this.
    pub upper: f64,
    /// No other centre is nearer than this.
    pub lower: f64,
}

/// Centres prepared for the rows of one matrix. Each of up to three looks, finer and slower than the
/// last, takes the rows that are still in doubt.
pub(super) struct Search<'a> {
    x: Data<'a>,
    centres: MatrixView<'a, f64>,
    metric: Metric,
    coarse: Option<Coarse<'a>>,
    filter: Option<Filter>,
    exact: OnceLock<Targets<'static>>,
}

#[derive(Default)]
pub(super) struct Scratch {
    coarse: coarse::Scratch,
    fine: Fine,
    found: [Vec<Nearest>; 2],
}

#[derive(Default)]
struct Fine {
    filter: filter::Scratch,
    exact: pairwise::Scratch,
}

impl<'a> Search<'a> {
    /// `grid` is that of `x`, if there is one.
    pub fn new(
        x: Data<'a>,
        grid: Option<&'a Grid>,
        centres: MatrixView<'a, f64>,
        metric: Metric,
    ) -> Self {
        let filtered = metric == Metric::Euclidean
            && !x.is_sparse()
            && x.n_rows() >= FILTER_FROM_ROWS
            && Filter::suits(x.n_cols());
        let coarse = grid.and_then(|grid| Coarse::new(grid, centres));
        Self {
            coarse,
            filter: filtered.then(|| Filter::new(centres)),
            ..Self::exact(x, centres, metric)
        }
    }

    /// For rows that a filter has already left in doubt.
    pub fn exact(x: Data<'a>, centres: MatrixView<'a, f64>, metric: Metric) -> Self {
        Self { x, centres, metric, coarse: None, filter: None, exact: OnceLock::new() }
    }

    /// The nearest centre of each of the rows `selection`.
    pub fn find<'s>(
        &self,
        selection: &RowSelection,
        scratch: &'s mut Scratch,
        ctx: Context,
    ) -> Result<&'s [Nearest]> {
        let Scratch { coarse, fine, found: [found, again] } = scratch;
        found.resize(selection.len().max(found.len()), Nearest::default());
        let found = &mut found[..selection.len()];
        let Some(centres) = &self.coarse else {
            return self.find_finely(selection, fine, found, ctx).map(|()| &*found);
        };
        let places = centres.nearest(selection, coarse, found);
        let doubtful: Vec<u32> = places.iter().map(|&place| selection.get(place) as u32).collect();
        again.resize(places.len(), Nearest::default());
        self.find_finely(&RowSelection::List(&doubtful), fine, again, ctx)?;
        places.iter().zip(&*again).for_each(|(&place, &nearest)| found[place] = nearest);
        Ok(found)
    }

    fn find_finely(
        &self,
        selection: &RowSelection,
        scratch: &mut Fine,
        found: &mut [Nearest],
        ctx: Context,
    ) -> Result<()> {
        // Blocks that stay in the first-level cache where rows are short.
        let height = (2048 / self.x.row_cost()).clamp(32, 512) / 32 * 32;
        for (part, found) in chunks(selection.len(), height).zip(found.chunks_mut(height)) {
            ctx.check()?;
            let rows = selection.slice(part);
            let places = match &self.filter {
                Some(filter) => filter.nearest(self.x, &rows, &mut scratch.filter, found),
                None => (0..rows.len()).collect(),
            };
            if places.is_empty() {
                continue;
            }
            let all = RowSelection::Range(0..self.centres.n_rows());
            let exact = self
                .exact
                .get_or_init(|| Targets::new(self.metric, self.centres.into(), &all, self.x));
            let doubtful: Vec<u32> = places.iter().map(|&place| rows.get(place) as u32).collect();
            let size = exact.rows_between_checks(self.x, doubtful.len());
            for (doubtful, places) in doubtful.chunks(size).zip(places.chunks(size)) {
                exact.measure(
                    self.x,
                    &RowSelection::List(doubtful),
                    &mut scratch.exact,
                    |i, reduced| {
                        found[places[i]] = self.best_two(reduced);
                    },
                );
                ctx.check()?;
            }
            places.iter().try_for_each(|&place| finite_distance(found[place].upper))?;
        }
        Ok(())
    }

    fn best_two(&self, reduced: &[f64]) -> Nearest {
        let mut label = 0;
        let mut best = f64::INFINITY;
        let mut second = f64::INFINITY;
        for (j, &value) in reduced.iter().enumerate() {
            if value < second {
                (label, best, second) =
                    if value < best { (j, value, best) } else { (label, best, value) };
            }
        }
        let length = |reduced| self.metric.squared_length(reduced).min(f64::MAX).sqrt();
        let error = Targets::relative_error(self.x);
        // Scaling rows to unit length moves them by an absolute amount.
        let moved = if self.metric == Metric::Cosine { error } else { 0.0 };
        Nearest {
            label: label as u32,
            upper: if best.is_finite() { length(best) * (1.0 + error) + moved } else { best },
            lower: length(second) * (1.0 - error) - moved,
        }
    }
}

/// The nearest centre of every row.
pub(super) fn labels(
    x: Data,
    centres: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<Vec<u32>> {
    let n = x.n_rows();
    let work = centres.n_rows() * x.row_cost();
    let search = Search::new(x, None, centres, metric);
    let mut labels = memory::zeros(n)?;
    let size = rows_per_task(work / 4);
    let tasks = chunks(n, size).zip(labels.chunks_mut(size));
    ctx.for_work(n * work / 4).for_each_with(
        tasks,
        Scratch::default,
        |scratch, (rows, labels)| {
            for (label, found) in
                labels.iter_mut().zip(search.find(&RowSelection::Range(rows), scratch, ctx)?)
            {
                *label = found.label;
            }
            Ok(())
        },
    )?;
    Ok(labels)
}

/// `each` of every chunk of rows: of its first row's number, and of the reduced distance from
/// each row to the centre that `labels` gives it.
pub(super) fn map_distances<R: Send>(
    problem: Problem,
    centres: MatrixView<f64>,
    labels: &[u32],
    ctx: Context,
    each: impl Fn(usize, &[f64]) -> R + Sync,
) -> Result<Vec<R>> {
    let Problem { x, metric, .. } = problem;
    let n = x.n_rows();
    let all = RowSelection::Range(0..centres.n_rows());
    let ctx = ctx.for_work(n * x.row_cost());
    let parts = chunks(n, rows_per_task(16 * x.row_cost()));
    if x.is_sparse() {
        // All k distances from the stored values are cheaper than one from every column.
        let targets = Targets::new(metric, centres.into(), &all, x);
        return ctx.map_with(parts, pairwise::Scratch::default, |scratch, rows| {
            let first = rows.start;
            let mut own = Vec::new();
            targets.measure(x, &RowSelection::Range(rows), scratch, |i, reduced| {
                own.push(reduced[labels[first + i] as usize]);
            });
            Ok(each(first, &own))
        });
    }
    let read = |block: &mut Block<f64>, x: Data, selection: &RowSelection| {
        pairwise::read(block, x, selection, metric, false)
    };
    let mut targets = Block::default();
    read(&mut targets, centres.into(), &all);
    ctx.map_with(parts, Block::default, |block, rows| {
        read(block, x, &RowSelection::Range(rows.clone()));
        let mut own = Vec::with_capacity(rows.len());
        vectorized!(simd => for (row, &label) in block.dense().rows().zip(&labels[rows.clone()]) {
            own.push(metric.reduced(simd, row, targets.dense().row(label as usize)));
        });
        Ok(each(rows.start, &own))
    })
}

/// The weighted sum of the rows' costs.
pub(super) fn inertia(
    problem: Problem,
    centres: MatrixView<f64>,
    labels: &[u32],
    ctx: Context,
) -> Result<f64> {
    let d = problem.x.n_cols();
    let cost = |reduced: f64| match problem.metric {
        Metric::Minkowski(p) if p > 0.0 && p.is_finite() => divisor(p, d) * reduced.powf(p),
        Metric::Minkowski(_) => problem.metric.distance(reduced, d),
        _ => reduced,
    };
    let sums = map_distances(problem, centres, labels, ctx, |first, reduced| {
        let weights = (first..).map(|row| problem.weights.get(row));
        let counted = weights.zip(reduced).filter(|(weight, _)| *weight > 0.0);
        counted.map(|(weight, &reduced)| weight * cost(reduced)).sum::<f64>()
    })?;
    Ok(sums.iter().sum())
}

/// An upper bound on the length (see [`Metric::squared_length`]) of a centre's move.
pub(super) fn drift(metric: Metric, from: &[f64], to: &[f64]) -> f64 {
    let error = (from.len() + 8) as f64 * f64::EPSILON;
    let length = |a: &[f64], b: &[f64]| {
        metric.squared_length(vectorized!(simd => metric.reduced(simd, a, b))).sqrt()
    };
    if metric != Metric::Cosine {
        return length(from, to) * (1.0 + error);
    }
    let unit = |row: &[f64]| {
        let inverse = vector::inverse_length(row);
        memory::or_unwind(memory::collect(row.iter().map(|value| value * inverse)))
    };
    length(&unit(from), &unit(to)) + 2.0 * error
}
