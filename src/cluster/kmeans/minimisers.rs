//! Centres for the cost Σ |x - c|^p, which separates into one small problem for each column.

use std::ops::Range;

use super::Problem;
use crate::data::{typed, weighted_median};
use crate::parallel::chunks;
use crate::{Context, Csr, Float, Matrix, Metric, Result, Rows, memory};

/// A column's value in one row of a cluster, and the row's weight.
type Sample = (f64, f64);

/// Dense columns gathered in one pass over a cluster: a cache line of `f64`.
const COLUMNS_PER_TASK: usize = 8;

/// The p of a metric whose centre is found here; `None` where it is a mean.
pub(super) fn order(metric: Metric) -> Option<f64> {
    match metric {
        Metric::Manhattan => Some(1.0),
        Metric::Minkowski(p) if p > 0.0 && p.is_finite() => Some(p),
        _ => None,
    }
}

/// Moves each `stale` centre to suit the rows that `labels` gives it.
pub(super) fn update(
    problem: Problem,
    labels: &[u32],
    stale: &[bool],
    centres: &mut Matrix<f64>,
    ctx: Context,
) -> Result<()> {
    let Problem { x, weights, metric } = problem;
    let d = centres.n_cols();
    let Some(p) = order(metric) else { return Ok(()) };
    let mut members = vec![Vec::new(); stale.len()];
    for (row, &label) in labels.iter().enumerate() {
        if stale[label as usize] && weights.get(row) > 0.0 {
            memory::push(&mut members[label as usize], row)?;
        }
    }
    let width = if x.is_sparse() { d } else { COLUMNS_PER_TASK };
    let clusters = members.iter().zip(centres.chunks_mut(1)).filter(|(rows, _)| !rows.is_empty());
    let tasks = clusters.flat_map(|(rows, centre)| {
        chunks(d, width).zip(centre.chunks_mut(width)).map(move |part| (rows, part))
    });
    ctx.for_work(32 * x.n_rows() * x.row_cost()).for_each(tasks, |(members, (columns, centre))| {
        let columns = typed!(x, rows => gather(problem, rows, members, columns))?;
        for (mut samples, centre) in columns.into_iter().zip(centre) {
            if samples.len() > 4096 {
                ctx.check()?;
            }
            *centre = match p {
                1.0 => weighted_median(&mut samples),
                _ if p > 1.0 => convex_minimiser(&samples, p, ctx)?,
                _ => concave_improvement(&mut samples, p, *centre, ctx)?,
            };
        }
        Ok(())
    })
}

/// The samples of each of `columns`. The zeros of a sparse column come as one heavy sample.
fn gather<T: Float>(
    problem: Problem,
    rows: Rows<T>,
    members: &[usize],
    columns: Range<usize>,
) -> Result<Vec<Vec<Sample>>> {
    let weight = |row| problem.weights.get(row);
    if let Rows::Dense(x) = rows {
        let column = |j: usize| {
            memory::collect(members.iter().map(|&row| (x.row(row)[j].f64(), weight(row))))
        };
        return memory::try_collect(columns.map(column));
    }
    let mut stored = Csr::empty(columns.len());
    for &row in members {
        rows.row(row).for_each(|column, value| stored.push(column, value));
        stored.end_row();
    }
    let stored = stored.view().transposed();
    let total = members.iter().map(|&row| weight(row)).sum::<f64>();
    let column = |j| {
        let (places, values) = stored.view().row(j);
        let weights = places.iter().map(|&place| weight(members[place as usize]));
        let mut samples = memory::with_capacity(values.len() + 1)?;
        samples.extend(values.iter().copied().zip(weights.clone()));
        if samples.len() < members.len() {
            samples.push((0.0, (total - weights.sum::<f64>()).max(0.0)));
        }
        Ok(samples)
    };
    memory::try_collect(columns.map(column))
}

/// For p > 1: the root of the cost's slope, by Newton's method kept inside a bracket.
fn convex_minimiser(samples: &[Sample], p: f64, ctx: Context) -> Result<f64> {
    let values = samples.iter().map(|s| s.0);
    let least = values.clone().fold(f64::INFINITY, f64::min);
    let greatest = values.fold(f64::NEG_INFINITY, f64::max);
    let mut low = least;
    let mut high = greatest;
    let mut centre = least.midpoint(greatest);
    let precision = 4.0 * f64::EPSILON * (greatest - least);
    let mut last_step = greatest - least;
    while low < centre && centre < high && high - low > precision {
        ctx.check()?;
        // Gaps are divided by the greatest, so that no power overflows.
        let reach = (centre - least).max(greatest - centre);
        let mut slope = 0.0;
        let mut curvature = 0.0;
        for &(value, weight) in samples.iter().filter(|s| s.0 != centre) {
            let gap = (centre - value) / reach;
            let pull = weight * gap.abs().powf(p - 1.0);
            slope += pull.copysign(gap);
            curvature += (p - 1.0) * pull / gap.abs();
        }
        if slope == 0.0 {
            break;
        }
        *(if slope > 0.0 { &mut high } else { &mut low }) = centre;
        // A step of at least the precision closes the bracket from the far side of the root.
        let step = (reach * slope / curvature).abs().max(precision);
        let newton = centre - step.copysign(slope);
        let next = if low < newton && newton < high && 2.0 * step < last_step {
            newton
        } else {
            low.midpoint(high)
        };
        last_step = (next - centre).abs();
        centre = next;
    }
    Ok(centre)
}

/// For p < 1 the cost is concave between samples, so its minima lie on them, and finding the best
/// takes O(n²). This tries a spread of ranks, narrows in on the best of them, and keeps `current`
/// unless that is beaten.
fn concave_improvement(samples: &mut [Sample], p: f64, current: f64, ctx: Context) -> Result<f64> {
    const TRIES: usize = 8;
    samples.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let cost = |centre: f64| {
        samples.iter().map(|&(value, weight)| weight * (value - centre).abs().powf(p)).sum::<f64>()
    };
    let mut best = (cost(current), current);
    let mut ranks = 0..samples.len();
    loop {
        ctx.check()?;
        let stride = ranks.len().div_ceil(TRIES);
        let tried = ranks
            .clone()
            .skip(stride / 2)
            .step_by(stride)
            .map(|rank| (cost(samples[rank].0), rank));
        let Some((least, rank)) = tried.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Ok(best.1);
        };
        if least < best.0 {
            best = (least, samples[rank].0);
        }
        if stride == 1 {
            return Ok(best.1);
        }
        ranks = (rank + 1).saturating_sub(stride)..samples.len().min(rank + stride);
    }
}
