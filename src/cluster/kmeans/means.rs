//! Cluster means, kept up to date from the rows that move.
//!
//! Adding and subtracting rows would let rounding pile up, and a huge row would leave its error
//! behind when it left. So each sum is held as two `f64`s, a value and its error, which makes the
//! mean that of the present members to the last bit or so, whatever their history.

use super::lloyd::Move;
use super::{Problem, zero_centres};
use crate::data::{Row, typed};
use crate::float::two_sum;
use crate::parallel::chunks;
use crate::simd::{for_each_where, prefetch, vector, vectorized};
use crate::{Context, Float, Matrix, Metric, Result, Rows, memory};

pub(super) struct Means<'a> {
    problem: Problem<'a>,
    /// For each cluster: the weighted sums of the columns, then the sum of the weights.
    sums: Matrix<f64>,
    errors: Matrix<f64>,
}

impl<'a> Means<'a> {
    pub fn new(problem: Problem<'a>, k: usize) -> Result<Self> {
        let width = problem.x.n_cols() + 1;
        Ok(Self { problem, sums: zero_centres(k, width)?, errors: zero_centres(k, width)? })
    }

    /// Applies `moves`, and sets each `stale` centre to its cluster's mean.
    ///
    /// A task owns some clusters and takes their moves in row order, so the sums are the same
    /// however the clusters are dealt out.
    pub fn update(
        &mut self,
        moves: &[Move],
        stale: &[bool],
        centres: &mut Matrix<f64>,
        ctx: Context,
    ) -> Result<()> {
        let problem = self.problem;
        let k = stale.len();
        let d = centres.n_cols();
        let ctx = ctx.for_work(4 * (moves.len() * (problem.x.row_cost() + 8) + k * d));
        let size = k.div_ceil(ctx.threads());
        let state = self.sums.chunks_mut(size).zip(self.errors.chunks_mut(size));
        let tasks = chunks(k, size).zip(state.zip(centres.chunks_mut(size)));
        ctx.for_each(tasks, |(clusters, ((sums, errors), centres))| {
            for moves in moves.chunks(4096) {
                ctx.check()?;
                typed!(problem.x, rows => apply(problem, rows, moves, clusters.start, sums, errors));
            }
            let state = sums.chunks_exact(d + 1).zip(errors.chunks_exact(d + 1));
            for (j, ((sums, errors), centre)) in clusters.zip(state.zip(centres.chunks_exact_mut(d))) {
                match problem.metric {
                    _ if !stale[j] => {}
                    Metric::Cosine => set_direction(sums, errors, centre),
                    _ => set_mean(sums, errors, centre),
                }
            }
            Ok(())
        })
    }
}

/// Applies the part of `moves` that touches the clusters from `first` whose sums these are.
fn apply<T: Float>(
    problem: Problem,
    rows: Rows<T>,
    moves: &[Move],
    first: usize,
    sums: &mut [f64],
    errors: &mut [f64],
) {
    let width = problem.x.n_cols() + 1;
    let owned = (sums.len() / width) as u32;
    // Listing the relevant ends first keeps their coin-toss branches out of the loop below.
    let mut ends = Vec::new();
    let end = |i: usize| [moves[i / 2].from, moves[i / 2].to][i % 2].wrapping_sub(first as u32);
    for_each_where(
        2 * moves.len(),
        |i| end(i) < owned,
        |i| {
            memory::or_unwind(memory::push(
                &mut ends,
                (moves[i / 2].row, end(i), [-1.0, 1.0][i % 2]),
            ))
        },
    );
    vectorized!(_simd => for (turn, &(i, place, sign)) in ends.iter().enumerate() {
        if let Some(&(next, ..)) = ends.get(turn + 8) {
            prefetch(rows.row(next as usize).values());
        }
        let row = rows.row(i as usize);
        let at = place as usize * width;
        let sums = &mut sums[at..at + width];
        let errors = &mut errors[at..at + width];
        let weight = sign * problem.weights.get(i as usize);
        let factor = match problem.metric {
            Metric::Cosine => weight * vector::inverse_length(row.values()),
            _ => weight,
        };
        add(&mut sums[width - 1], &mut errors[width - 1], weight);
        match row {
            Row::Sparse(..) => row.for_each(|j, value| add(&mut sums[j], &mut errors[j], factor * value)),
            Row::Dense(values) => {
                for ((sum, error), value) in sums.iter_mut().zip(&mut *errors).zip(values) {
                    add(sum, error, factor * value.f64());
                }
            }
        }
    });
}

#[inline(always)]
fn add(sum: &mut f64, error: &mut f64, term: f64) {
    let (rounded, lost) = two_sum(*sum, term);
    *sum = rounded;
    *error += lost;
}

/// Divides with one correction, so that the mean of equal rows is exactly that row.
fn set_mean(sums: &[f64], errors: &[f64], centre: &mut [f64]) {
    let (weight, weight_error) = two_sum(sums[centre.len()], errors[centre.len()]);
    vectorized!(_simd => for ((centre, &sum), &error) in centre.iter_mut().zip(sums).zip(errors) {
        let (sum, error) = two_sum(sum, error);
        let mean = sum / weight;
        *centre = mean + (mean.mul_add(-weight, sum) + error - mean * weight_error) / weight;
    });
}

/// Where the rows cancel, every direction costs the same and the centre stays.
fn set_direction(sums: &[f64], errors: &[f64], centre: &mut [f64]) {
    let total = sums[..centre.len()].iter().zip(errors).map(|(sum, error)| sum + error);
    let total = memory::or_unwind(memory::collect(total));
    let inverse = vector::inverse_length(&total);
    if inverse > 0.0 {
        centre.iter_mut().zip(total).for_each(|(centre, total)| *centre = total * inverse);
    }
}
