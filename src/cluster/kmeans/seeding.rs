//! Starting centres.
//!
//! k-means++ (Arthur and Vassilvitskii, 2007) draws each centre from the rows, in proportion to
//! weight times squared distance to the nearest centre so far. The greedy form draws 2 + ln k
//! candidates and keeps the one that lowers the sum of those most. That is O(n k d log k), but a
//! candidate cannot take a row from a centre that is over twice as far from it as the row is, and
//! as the centres fill in, that rules out nearly every row.

use std::ops::Range;

use super::coarse::{self, Coarse, Grid};
use super::{Init, Params, Problem, finite_distance, zero_centres};
use crate::data::RowSelection;
use crate::parallel::{chunks, rows_per_task};
use crate::rng::Rng;
use crate::simd::{for_each_where, vector};
use crate::spatial::pairwise::{Scratch, Targets};
use crate::{Context, Data, Matrix, Result, memory};

/// The centres from which run number `run` starts.
pub(super) fn start(
    problem: Problem,
    grid: Option<&Grid>,
    params: &Params,
    run: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = params.n_clusters;
    let mut centres = match &params.init {
        Init::KMeansPlusPlus(_) => rows_at(problem.x, &plus_plus(problem, grid, k, rng, ctx)?)?,
        Init::Random(_) => rows_at(problem.x, &random_rows(problem, k, rng)?)?,
        Init::Given(starts) => starts[run].clone(),
    };
    problem.round(centres.values_mut());
    Ok(centres)
}

fn rows_at(x: Data, rows: &[u32]) -> Result<Matrix<f64>> {
    let mut copy = zero_centres(rows.len(), x.n_cols())?;
    rows.iter().zip(copy.chunks_mut(1)).for_each(|(&row, out)| x.read_row(row as usize, out));
    Ok(copy)
}

/// `k` rows drawn by weight without replacement (Efraimidis and Spirakis, 2006), and repeated
/// only if fewer than `k` have any weight.
fn random_rows(problem: Problem, k: usize, rng: &mut Rng) -> Result<Vec<u32>> {
    let rows = problem.weights.positive(problem.x.n_rows()).into_iter();
    let arrival = |row: u32| (-(1.0 - rng.uniform()).ln() / problem.weights.get(row as usize), row);
    let mut queue = memory::collect(rows.map(arrival))?;
    let earliest = |a: &(f64, u32), b: &(f64, u32)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
    if queue.len() > k {
        queue.select_nth_unstable_by(k, earliest);
        queue.truncate(k);
    }
    queue.sort_unstable_by(earliest);
    memory::collect(queue.iter().map(|&(_, row)| row).cycle().take(k))
}

/// The state of k-means++ for some consecutive rows.
struct Chunk {
    rows: Range<usize>,
    /// Each row's squared length to the nearest centre so far, and that centre.
    squares: Vec<f64>,
    owners: Vec<u32>,
    /// The weighted sum of `squares`.
    potential: f64,
    /// The rows that some candidate would take, each with a bit for every such candidate.
    claims: Vec<(u32, u32)>,
}

impl Chunk {
    fn new(problem: Problem, rows: Range<usize>) -> Result<Self> {
        // Equal lengths make the first draw one by weight alone.
        let squares = memory::filled(1.0, rows.len())?;
        let owners = memory::zeros(rows.len())?;
        let mut chunk = Self { rows, squares, owners, potential: 0.0, claims: Vec::new() };
        chunk.add_up(problem);
        Ok(chunk)
    }

    fn add_up(&mut self, problem: Problem) {
        self.potential = match problem.weights.list() {
            None => vector::total(&self.squares),
            Some(_) => self.shares(problem).sum(),
        };
    }

    fn shares(&self, problem: Problem) -> impl Iterator<Item = f64> + Clone {
        let weights = self.rows.clone().map(move |row| problem.weights.get(row));
        weights
            .zip(&self.squares)
            .map(|(weight, square)| if weight > 0.0 { weight * square } else { 0.0 })
    }

    /// How far each candidate would lower the potential. Rows within `safe[owner]` are skipped, and
    /// so are those that a `coarse` look shows to be too far from all.
    fn gains(
        &mut self,
        problem: Problem,
        candidates: &Targets,
        coarse: Option<&Coarse>,
        safe: &[f64],
        scratch: &mut (Scratch, coarse::Scratch, Vec<u32>),
    ) -> [f64; 32] {
        let (scratch, rough, listed) = scratch;
        let squares = &self.squares[..];
        let owners = &self.owners[..];
        let is_open = |place: usize| squares[place] > safe[owners[place] as usize];
        listed.clear();
        for_each_where(squares.len(), is_open, |place| {
            listed.push((self.rows.start + place) as u32)
        });
        if let Some(coarse) = coarse {
            coarse.keep_within(listed, |row| squares[row as usize - self.rows.start], rough);
        }
        let mut gains = [0.0; 32];
        self.claims.clear();
        candidates.measure(problem.x, &RowSelection::List(listed), scratch, |i, reduced| {
            let row = listed[i] as usize;
            let square = self.squares[row - self.rows.start];
            let weight = problem.weights.get(row);
            if reduced.iter().fold(true, |all, &reduced| {
                all & (problem.metric.squared_length(reduced) >= square)
            }) {
                return;
            }
            let mut takers = 0;
            for (c, (total, &reduced)) in gains.iter_mut().zip(&*reduced).enumerate() {
                let gain = square - problem.metric.squared_length(reduced);
                *total += if gain > 0.0 { weight * gain } else { 0.0 };
                takers |= u32::from(gain > 0.0) << c;
            }
            self.claims.push((row as u32, takers));
        });
        gains
    }

    /// Hands `rows` to the centre number `owner`.
    fn give(
        &mut self,
        problem: Problem,
        rows: &RowSelection,
        centre: &Targets,
        owner: usize,
        scratch: &mut Scratch,
    ) {
        centre.measure(problem.x, rows, scratch, |i, reduced| {
            let place = rows.get(i) - self.rows.start;
            let counts = problem.weights.get(rows.get(i)) > 0.0;
            self.squares[place] =
                if counts { problem.metric.squared_length(reduced[0]) } else { 0.0 };
            self.owners[place] = owner as u32;
        });
        if rows.len() > 0 {
            self.add_up(problem);
        }
    }
}

/// The place at which the running total of `shares` passes `target`, and what is left of the
/// target there. It is never the place of a zero, unless all are.
fn locate(shares: impl Iterator<Item = f64>, mut target: f64) -> (usize, f64) {
    let mut last = (0, 0.0);
    for (place, share) in shares.enumerate().filter(|&(_, share)| share > 0.0) {
        last = (place, target);
        if target < share {
            break;
        }
        target -= share;
    }
    last
}

fn draw(problem: Problem, state: &[Chunk], potential: f64, rng: &mut Rng) -> u32 {
    let (chunk, target) =
        locate(state.iter().map(|chunk| chunk.potential), rng.uniform() * potential);
    (state[chunk].rows.start + locate(state[chunk].shares(problem), target).0) as u32
}

fn plus_plus(
    problem: Problem,
    grid: Option<&Grid>,
    k: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<u32>> {
    let Problem { x, metric, .. } = problem;
    let trials = 2 + (k as f64).ln() as usize;
    let size = rows_per_task(8 * x.row_cost()).min(4096);
    let mut state =
        memory::try_collect(chunks(x.n_rows(), size).map(|rows| Chunk::new(problem, rows)))?;
    let potential = |state: &[Chunk]| state.iter().map(|chunk| chunk.potential).sum::<f64>();
    let targets = |rows: &[u32]| Targets::new(metric, x, &RowSelection::List(rows), x);
    let ctx = ctx.for_work(x.n_rows() * (8 + x.row_cost()) * 2);

    let mut chosen = vec![draw(problem, &state, potential(&state), rng)];
    let first = targets(&chosen);
    ctx.for_each_with(state.iter_mut(), Scratch::default, |scratch, chunk| {
        chunk.give(problem, &RowSelection::Range(chunk.rows.clone()), &first, 0, scratch);
        Ok(())
    })?;
    let mut scratch = Scratch::default();
    while chosen.len() < k {
        let potential = potential(&state);
        finite_distance(potential)?;
        if potential == 0.0 {
            // Every row is a centre already. The copies will stay empty.
            chosen.resize(k, chosen[0]);
            break;
        }
        let drawn: Vec<u32> = (0..trials).map(|_| draw(problem, &state, potential, rng)).collect();
        let candidates = targets(&drawn);
        let mut safe = vec![0.0; chosen.len()];
        if metric.has_triangle_inequality() {
            candidates.measure(x, &RowSelection::List(&chosen), &mut scratch, |j, reduced| {
                safe[j] = metric
                    .squared_length(reduced.iter().copied().fold(f64::INFINITY, f64::min))
                    / 4.0;
            });
        }
        // Each candidate takes about one row in as many as there are centres.
        let coarse = match grid.filter(|_| chosen.len() > trials) {
            Some(grid) => Coarse::new(grid, rows_at(x, &drawn)?.view()),
            None => None,
        };
        let gains = ctx.map_with(state.iter_mut(), Default::default, |scratch, chunk| {
            Ok(chunk.gains(problem, &candidates, coarse.as_ref(), &safe, scratch))
        })?;
        let totals = (0..trials).map(|c| (gains.iter().map(|chunk| chunk[c]).sum::<f64>(), c));
        let winner = totals
            .reduce(|best, next| if next.0 > best.0 { next } else { best })
            .map_or(0, |best| best.1);
        let centre = targets(&drawn[winner..=winner]);
        ctx.for_each_with(state.iter_mut(), Scratch::default, |scratch, chunk| {
            let won = chunk.claims.iter().filter(|(_, takers)| takers >> winner & 1 == 1);
            let rows: Vec<u32> = won.map(|&(row, _)| row).collect();
            chunk.give(problem, &RowSelection::List(&rows), &centre, chosen.len(), scratch);
            Ok(())
        })?;
        chosen.push(drawn[winner]);
        ctx.advance(1.0 / k as f64);
    }
    Ok(chosen)
}
