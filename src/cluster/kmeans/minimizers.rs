//! Centres for the cost Σ |x - c|^p, which separates into one small problem for each column.
//!
//! For p = 1 the answer is a weighted median. For p > 1 the cost is convex, and a safeguarded
//! Newton's method finds its minimum. For p < 1 a heuristic search never raises it. Each reads a
//! cluster's column a small number of times, though for p < 1 it sorts it first.

use std::ops::Range;

use super::problem::Problem;
use crate::data::{typed, weighted_median};
use crate::parallel::chunks;
use crate::{Context, Csr, Float, Matrix, Metric, Result, Rows, memory};

/// A column's value in one row of a cluster, and that row's weight.
type WeightedValue = (f64, f64);

/// The dense columns that are gathered in one pass over a cluster: a cache line of `f64`.
const COLUMNS_PER_TASK: usize = 8;

/// The work on each value, as a rough number of multiply-adds, to choose a number of threads.
const WORK_PER_VALUE: usize = 32;

/// A column with more values than this is preceded by a check for cancellation.
const VALUES_PER_CHECK: usize = 4096;

/// For p < 1, the values that are tried in each round. More find a better centre, and each costs
/// a pass over the column. It is a heuristic.
const TRIALS_PER_ROUND: usize = 8;

/// The order p of a metric whose centre is found here, or `None` if its centre is a mean.
pub(super) fn order(metric: Metric) -> Option<f64> {
    match metric {
        Metric::Manhattan => Some(1.0),
        Metric::Minkowski(p) if p > 0.0 && p.is_finite() => Some(p),
        _ => None,
    }
}

/// Moves each centre that `is_stale` to minimise the cost of the rows that `labels` gives it.
pub(super) fn update(
    problem: Problem,
    p: f64,
    labels: &[u32],
    is_stale: &[bool],
    centers: &mut Matrix<f64>,
    ctx: Context,
) -> Result<()> {
    let x = problem.x;
    let d = centers.n_cols();
    let mut members = vec![Vec::new(); is_stale.len()];
    for (row, &label) in labels.iter().enumerate() {
        if is_stale[label as usize] && problem.has_weight(row) {
            memory::push(&mut members[label as usize], row)?;
        }
    }

    let width = if x.is_sparse() { d } else { COLUMNS_PER_TASK };
    let clusters = members.iter().zip(centers.chunks_mut(1));
    let tasks =
        clusters.filter(|(members, _)| !members.is_empty()).flat_map(|(members, center)| {
            chunks(d, width).zip(center.chunks_mut(width)).map(move |strip| (members, strip))
        });
    let ctx_for_tasks = ctx.for_work(WORK_PER_VALUE * x.n_rows() * x.row_cost());
    ctx_for_tasks.for_each(tasks, |(members, (columns, center))| {
        let columns = typed!(x, rows => gather_columns(problem, rows, members, columns))?;
        for (mut column, coordinate) in columns.into_iter().zip(center) {
            if column.len() > VALUES_PER_CHECK {
                ctx.check_interrupt()?;
            }
            *coordinate = match p {
                1.0 => weighted_median(&mut column),
                _ if p > 1.0 => convex_minimizer(&column, p, ctx)?,
                _ => concave_improvement(&mut column, p, *coordinate, ctx)?,
            };
        }
        Ok(())
    })
}

/// The values of each of `columns` in the rows `members`. The zeros of a sparse column come as one
/// value with their total weight. For sparse rows, `columns` must be all the columns.
fn gather_columns<T: Float>(
    problem: Problem,
    rows: Rows<T>,
    members: &[usize],
    columns: Range<usize>,
) -> Result<Vec<Vec<WeightedValue>>> {
    let weight = |row| problem.weights.get(row);
    if let Rows::Dense(x) = rows {
        let dense_column = |j: usize| {
            memory::collect(members.iter().map(|&row| (x.row(row)[j].f64(), weight(row))))
        };
        return memory::try_collect(columns.map(dense_column));
    }

    let mut by_row = Csr::empty(columns.len());
    for &row in members {
        rows.row(row).for_each(|column, value| by_row.push(column, value));
        by_row.end_row();
    }
    let by_column = by_row.view().transposed();

    let total_weight = members.iter().map(|&row| weight(row)).sum::<f64>();
    let sparse_column = |j| {
        let (positions, values) = by_column.view().row(j);
        let weights = positions.iter().map(|&position| weight(members[position as usize]));
        let mut column = memory::with_capacity(values.len() + 1)?;
        column.extend(values.iter().copied().zip(weights.clone()));
        if column.len() < members.len() {
            let weight_of_zeros = (total_weight - weights.sum::<f64>()).max(0.0);
            column.push((0.0, weight_of_zeros));
        }
        Ok(column)
    };
    memory::try_collect(columns.map(sparse_column))
}

/// For p > 1: the root of the cost's derivative, by Newton's method inside a bracket. It bisects
/// wherever Newton's step would leave the bracket, or is not under half of the last step.
fn convex_minimizer(column: &[WeightedValue], p: f64, ctx: Context) -> Result<f64> {
    let values = column.iter().map(|&(value, _)| value);
    let min = values.clone().fold(f64::INFINITY, f64::min);
    let max = values.fold(f64::NEG_INFINITY, f64::max);
    // Differences from the values are rounded at this scale, so no finer root means anything.
    let precision = 4.0 * f64::EPSILON * (max - min);

    let mut low = min;
    let mut high = max;
    let mut center = min.midpoint(max);
    let mut last_step = max - min;
    while low < center && center < high && high - low > precision {
        ctx.check_interrupt()?;

        // Differences are divided by the largest, so that no power overflows.
        let scale = (center - min).max(max - center);
        let mut gradient = 0.0;
        let mut curvature = 0.0;
        for &(value, weight) in column.iter().filter(|&&(value, _)| value != center) {
            let difference = (center - value) / scale;
            let magnitude = weight * difference.abs().powf(p - 1.0);
            gradient += magnitude.copysign(difference);
            curvature += (p - 1.0) * magnitude / difference.abs();
        }
        if gradient == 0.0 {
            break;
        }
        if gradient > 0.0 {
            high = center;
        } else {
            low = center;
        }

        // A step of at least the precision closes the bracket from the far side of the root.
        let step = (scale * gradient / curvature).abs().max(precision);
        let newton = center - step.copysign(gradient);
        let is_safe = low < newton && newton < high && 2.0 * step < last_step;
        let next = if is_safe { newton } else { low.midpoint(high) };
        last_step = (next - center).abs();
        center = next;
    }
    Ok(center)
}

/// For p < 1 the cost is concave between the values, so its minima lie on them, and finding the
/// best takes O(n²). This tries evenly spaced ranks, narrows in on the best of them, and keeps
/// `current` unless that is beaten.
fn concave_improvement(
    column: &mut [WeightedValue],
    p: f64,
    current: f64,
    ctx: Context,
) -> Result<f64> {
    column.sort_unstable_by(|(a, _), (b, _)| a.total_cmp(b));
    let value_at = |rank: usize| column[rank].0;

    let mut best = current;
    let mut best_cost = column_cost(column, p, current);
    let mut ranks = 0..column.len();
    loop {
        ctx.check_interrupt()?;
        let stride = ranks.len().div_ceil(TRIALS_PER_ROUND);
        let trial_ranks = ranks.skip(stride / 2).step_by(stride);
        let trials = trial_ranks.map(|rank| (column_cost(column, p, value_at(rank)), rank));
        let Some((cost, rank)) = trials.min_by(|(a, _), (b, _)| a.total_cmp(b)) else {
            return Ok(best);
        };
        if cost < best_cost {
            best = value_at(rank);
            best_cost = cost;
        }
        if stride == 1 {
            return Ok(best);
        }
        ranks = (rank + 1).saturating_sub(stride)..column.len().min(rank + stride);
    }
}

/// Σ weight |value - center|^p.
fn column_cost(column: &[WeightedValue], p: f64, center: f64) -> f64 {
    column.iter().map(|&(value, weight)| weight * (value - center).abs().powf(p)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::kmeans::problem::zero_centers;
    use crate::data::Weights;
    use crate::testing::{Hazard, layouts, table, weights};

    #[test]
    fn no_value_and_no_nearby_point_beats_a_convex_minimizer() {
        let n = 23;
        let d = COLUMNS_PER_TASK + 1;
        let weights = weights(n, 1);
        for (hazard, p) in Hazard::ALL.into_iter().zip([1.5, 1.0, 3.0, 1.2, 4.0]) {
            let x = table(hazard, n, d, 2);
            for data in layouts(&x) {
                let problem = Problem {
                    x: data.view(),
                    weights: Weights::new(Some(&weights), n).unwrap(),
                    metric: Metric::minkowski(p),
                };
                let mut centers = zero_centers(1, d).unwrap();
                update(problem, p, &vec![0; n], &[true], &mut centers, Context::default()).unwrap();

                for (j, &center) in centers.values().iter().enumerate() {
                    let column: Vec<_> = (0..n).map(|i| (x.row(i)[j], weights[i])).collect();
                    let values = column.iter().map(|&(value, _)| value);
                    let cost = column_cost(&column, p, center);
                    for rival in values.chain([center * 0.9999, center * 1.0001]) {
                        assert!(cost <= column_cost(&column, p, rival) * (1.0 + 1e-12));
                    }
                }
            }
        }
    }

    #[test]
    fn the_concave_search_finds_a_dominant_value_and_keeps_a_better_center() {
        let ctx = Context::default();
        let mut column: Vec<_> = (0..100).map(|i| (f64::from(i), 1.0)).collect();
        column[41].1 = 1e3;
        assert_eq!(concave_improvement(&mut column, 0.5, -7.0, ctx), Ok(41.0));

        // At so small an order, the heavy value is too narrow a minimum for the search to find.
        column[41].1 = 1.0;
        column[0].1 = 9.0;
        assert_eq!(concave_improvement(&mut column, 0.01, 0.0, ctx), Ok(0.0));
    }
}
