//! Greedy k-means++ seeding (Arthur and Vassilvitskii, 2007).
//!
//! k-means++ draws each centre from the rows, in proportion to weight times squared distance to
//! the nearest centre so far. The sum of those products is the *potential*. The greedy form draws
//! 2 + ln k candidates, as scikit-learn does, and keeps the one that lowers the potential most.
//!
//! That is O(n k d log k). But by the triangle inequality, a candidate cannot take a row from a
//! centre that is over twice as far from the candidate as from the row. As the centres fill in,
//! that rules out nearly every row.

use std::ops::Range;

use super::points::Points;
use super::problem::{Problem, check_distance, rows_as_centers};
use super::search::i16_filter::{I16Filter, I16Scratch};
use super::search::quantized::QuantizedRows;
use crate::data::RowSelection;
use crate::parallel::{chunks, rows_per_task};
use crate::rng::Rng;
use crate::simd::{for_each_where, vector};
use crate::spatial::pairwise;
use crate::{Context, Result, memory};

/// A candidate is a bit of a `u32`. With k below 2³¹, there are at most 23.
const MAX_CANDIDATES: usize = 32;

/// The maximum number of rows in a chunk. A draw scans one chunk, so longer ones slow it down.
const MAX_CHUNK_ROWS: usize = 4096;

/// A guess at the number of candidates, used only to size the chunks.
const TYPICAL_CANDIDATES: usize = 8;

/// The indices of `k` rows to start from. `quantized`, if given, is a copy of the problem's rows.
pub(super) fn choose_rows(
    problem: Problem,
    quantized: Option<&QuantizedRows>,
    k: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<u32>> {
    let x = problem.x;
    let n_candidates = 2 + (k as f64).ln() as usize;
    let chunk_rows = rows_per_task(TYPICAL_CANDIDATES * x.row_cost()).min(MAX_CHUNK_ROWS);
    let mut state =
        memory::try_collect(chunks(x.n_rows(), chunk_rows).map(|rows| Chunk::new(problem, rows)))?;
    let ctx = ctx.for_work(2 * problem.pass_work());

    // The first centre is drawn by weight alone, and takes every row.
    let mut chosen = vec![draw_row(problem, &state, total_potential(&state), rng)];
    let first = Points::new(problem, &chosen)?;
    ctx.for_each_with(state.iter_mut(), pairwise::PairwiseScratch::default, |scratch, chunk| {
        chunk.assign(problem, &RowSelection::Range(chunk.rows.clone()), &first, 0, scratch);
        Ok(())
    })?;

    let mut scratch = pairwise::PairwiseScratch::default();
    while chosen.len() < k {
        let potential = total_potential(&state);
        check_distance(potential)?;
        if potential == 0.0 {
            // Every row lies on a centre already. The clusters of these copies will stay empty.
            chosen.resize(k, chosen[0]);
            break;
        }

        let drawn: Vec<u32> =
            (0..n_candidates).map(|_| draw_row(problem, &state, potential, rng)).collect();
        let candidates = Candidates::new(problem, quantized, &drawn, &chosen, &mut scratch)?;
        let gains = ctx.map_with(state.iter_mut(), GainScratch::default, |scratch, chunk| {
            Ok(chunk.gains(problem, &candidates, scratch))
        })?;
        let best = best_candidate(&gains, n_candidates);

        let center = Points::new(problem, &drawn[best..=best])?;
        ctx.for_each_with(
            state.iter_mut(),
            pairwise::PairwiseScratch::default,
            |scratch, chunk| {
                let rows = chunk.rows_claimed_by(best);
                chunk.assign(problem, &RowSelection::List(&rows), &center, chosen.len(), scratch);
                Ok(())
            },
        )?;
        chosen.push(drawn[best]);
        ctx.report_progress(1.0 / k as f64);
    }
    Ok(chosen)
}

fn total_potential(state: &[Chunk]) -> f64 {
    state.iter().map(|chunk| chunk.potential).sum()
}

/// Draws a row in proportion to its term of the `potential`: first a chunk, then a row in it.
fn draw_row(problem: Problem, state: &[Chunk], potential: f64, rng: &mut Rng) -> u32 {
    let target = rng.uniform() * potential;
    let (index, remainder) = locate(state.iter().map(|chunk| chunk.potential), target);
    let chunk = &state[index];
    let (position, _) = locate(chunk.potential_terms(problem), remainder);
    (chunk.rows.start + position) as u32
}

/// The position at which the running total of `terms` passes `target`, and what is left of the
/// target there. It is never the position of a zero, unless all are zero.
fn locate(terms: impl Iterator<Item = f64>, mut target: f64) -> (usize, f64) {
    let mut last = (0, 0.0);
    for (position, term) in terms.enumerate().filter(|&(_, term)| term > 0.0) {
        last = (position, target);
        if target < term {
            break;
        }
        target -= term;
    }
    last
}

/// The candidate with the largest gain over all chunks, and on a tie the first.
fn best_candidate(gains: &[[f64; MAX_CANDIDATES]], n_candidates: usize) -> usize {
    let total_gain = |candidate: usize| gains.iter().map(|chunk| chunk[candidate]).sum::<f64>();
    let mut best = 0;
    let mut best_gain = total_gain(0);
    for candidate in 1..n_candidates {
        let gain = total_gain(candidate);
        if gain > best_gain {
            best = candidate;
            best_gain = gain;
        }
    }
    best
}

/// The candidates for the next centre, with what rules rows out cheaply.
struct Candidates<'a> {
    prepared: Points<'a>,
    /// For each centre so far, the squared distance within which no candidate can take its rows.
    safe_squared_radii: Vec<f64>,
    filter: Option<I16Filter<'a>>,
}

impl<'a> Candidates<'a> {
    /// `drawn` are the candidates' rows, and `chosen` those of the centres so far.
    fn new(
        problem: Problem<'a>,
        quantized: Option<&'a QuantizedRows>,
        drawn: &[u32],
        chosen: &[u32],
        scratch: &mut pairwise::PairwiseScratch,
    ) -> Result<Self> {
        let Problem { x, metric, .. } = problem;
        let prepared = Points::new(problem, drawn)?;

        // The safe radius is half of the distance to the nearest candidate.
        let mut safe_squared_radii = vec![0.0; chosen.len()];
        if metric.has_triangle_inequality() {
            prepared.for_each_query(x, &RowSelection::List(chosen), scratch, |j, reduced| {
                let nearest = reduced.iter().copied().fold(f64::INFINITY, f64::min);
                safe_squared_radii[j] = metric.squared_norm(nearest) / 4.0;
            });
        }

        // With m centres, each candidate takes about one row in m. So the filter has many rows to
        // rule out only when the centres outnumber the candidates.
        let filter = match quantized.filter(|_| chosen.len() > drawn.len()) {
            Some(quantized) => I16Filter::new(quantized, rows_as_centers(x, drawn)?.view().into()),
            None => None,
        };
        Ok(Self { prepared, safe_squared_radii, filter })
    }
}

/// One thread's buffers for [`Chunk::gains`].
#[derive(Default)]
struct GainScratch {
    exact: pairwise::PairwiseScratch,
    filter: I16Scratch,
    /// The rows that a candidate might take.
    contested: Vec<u32>,
}

/// A row that is nearer to some candidates than to its centre.
struct Claim {
    row: u32,
    /// A bit for each of those candidates.
    candidates: u32,
}

/// The state of k-means++ for some consecutive rows.
struct Chunk {
    rows: Range<usize>,
    /// Each row's nearest centre so far.
    labels: Vec<u32>,
    /// Each row's squared distance to that centre.
    squared_distances: Vec<f64>,
    /// The weighted sum of `squared_distances`.
    potential: f64,
    /// The claims of the latest candidates.
    claims: Vec<Claim>,
}

impl Chunk {
    fn new(problem: Problem, rows: Range<usize>) -> Result<Self> {
        // Equal distances make the first draw one by weight alone.
        let squared_distances = memory::filled(1.0, rows.len())?;
        let labels = memory::zeros(rows.len())?;
        let mut chunk =
            Self { rows, labels, squared_distances, potential: 0.0, claims: Vec::new() };
        chunk.update_potential(problem);
        Ok(chunk)
    }

    fn update_potential(&mut self, problem: Problem) {
        self.potential = match problem.weights.as_slice() {
            None => vector::sum(&self.squared_distances),
            Some(_) => self.potential_terms(problem).sum(),
        };
    }

    /// Each row's weight times its squared distance.
    fn potential_terms(&self, problem: Problem) -> impl Iterator<Item = f64> {
        let weights = self.rows.clone().map(move |row| problem.weights.get(row));
        let terms = weights.zip(&self.squared_distances);
        terms.map(|(weight, squared)| if weight > 0.0 { weight * squared } else { 0.0 })
    }

    /// How much each candidate would lower this chunk's potential. Also records their claims.
    fn gains(
        &mut self,
        problem: Problem,
        candidates: &Candidates,
        scratch: &mut GainScratch,
    ) -> [f64; MAX_CANDIDATES] {
        let GainScratch { exact, filter: filter_scratch, contested } = scratch;
        let first_row = self.rows.start;
        let squared_distances = &self.squared_distances[..];
        let labels = &self.labels[..];
        let safe_squared_radii = &candidates.safe_squared_radii[..];

        // Rule rows out by the triangle inequality, and then by the filter.
        contested.clear();
        for_each_where(
            squared_distances.len(),
            |i| squared_distances[i] > safe_squared_radii[labels[i] as usize],
            |i| contested.push((first_row + i) as u32),
        );
        if let Some(filter) = &candidates.filter {
            let limit = |row: u32| squared_distances[row as usize - first_row];
            filter.retain_within(contested, limit, filter_scratch);
        }

        let mut gains = [0.0; MAX_CANDIDATES];
        self.claims.clear();
        let selection = RowSelection::List(contested);
        candidates.prepared.for_each_query(problem.x, &selection, exact, |i, reduced| {
            let row = contested[i];
            let current = squared_distances[row as usize - first_row];
            let squared = |reduced: f64| problem.metric.squared_norm(reduced);
            // A fold has no early exit, and so it vectorises.
            let is_unclaimed =
                reduced.iter().fold(true, |all, &reduced| all & (squared(reduced) >= current));
            if is_unclaimed {
                return;
            }

            let weight = problem.weights.get(row as usize);
            let mut claimants = 0;
            for (candidate, (total, &reduced)) in gains.iter_mut().zip(reduced).enumerate() {
                let gain = current - squared(reduced);
                *total += if gain > 0.0 { weight * gain } else { 0.0 };
                claimants |= u32::from(gain > 0.0) << candidate;
            }
            self.claims.push(Claim { row, candidates: claimants });
        });
        gains
    }

    fn rows_claimed_by(&self, candidate: usize) -> Vec<u32> {
        let claims = self.claims.iter().filter(|claim| claim.candidates >> candidate & 1 == 1);
        claims.map(|claim| claim.row).collect()
    }

    /// Assigns some of this chunk's `rows` to a new `center`, whose index is `label`.
    fn assign(
        &mut self,
        problem: Problem,
        rows: &RowSelection,
        center: &Points,
        label: usize,
        scratch: &mut pairwise::PairwiseScratch,
    ) {
        center.for_each_query(problem.x, rows, scratch, |i, reduced| {
            let row = rows.get(i);
            let position = row - self.rows.start;
            // A distance of zero keeps a row of no weight out of every later search.
            self.squared_distances[position] = match problem.has_weight(row) {
                true => problem.metric.squared_norm(reduced[0]),
                false => 0.0,
            };
            self.labels[position] = label as u32;
        });
        if rows.len() > 0 {
            self.update_potential(problem);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::cluster::kmeans::testing::{quantize, squared_distance};
    use crate::data::Weights;
    use crate::testing::{Hazard, layouts, table, weights};

    /// Greedy k-means++ that measures every row against every candidate.
    fn naive_choose_rows(x: &Matrix<f64>, weights: &[f64], k: usize, rng: &mut Rng) -> Vec<u32> {
        let terms = |centers: &[u32]| -> Vec<f64> {
            let nearest = |i: usize| {
                let to_center = |&center: &u32| squared_distance(x.row(i), x.row(center as usize));
                centers.iter().map(to_center).reduce(f64::min).unwrap_or(1.0)
            };
            (0..x.n_rows()).map(|i| weights[i] * nearest(i)).collect()
        };
        let mut chosen = Vec::new();
        while chosen.len() < k {
            let current = terms(&chosen);
            let potential: f64 = current.iter().sum();
            let n_candidates = if chosen.is_empty() { 1 } else { 2 + (k as f64).ln() as usize };
            let outcomes = (0..n_candidates).map(|_| {
                let (row, _) = locate(current.iter().copied(), rng.uniform() * potential);
                let centers = [&chosen[..], &[row as u32]].concat();
                (terms(&centers).iter().sum::<f64>(), centers)
            });
            (_, chosen) = outcomes.min_by(|(a, _), (b, _)| a.total_cmp(b)).unwrap();
        }
        chosen
    }

    #[test]
    fn pruning_does_not_change_the_chosen_rows() {
        let n = 83;
        let k = 9;
        let weights = weights(n, 1);
        for (hazard, d) in [(Hazard::None, 2), (Hazard::Duplicates, 9), (Hazard::MixedUnits, 70)] {
            let x = table(hazard, n, d, 2);
            let expected = naive_choose_rows(&x, &weights, k, &mut Rng::new(3));
            let quantized = quantize(x.view().into());

            for data in layouts(&x) {
                let weights = Weights::new(Some(&weights), n).unwrap();
                let problem = Problem::euclidean(data.view(), weights);
                for quantized in [None, Some(&quantized)] {
                    let mut rng = Rng::new(3);
                    let found = choose_rows(problem, quantized, k, &mut rng, Context::default());
                    assert_eq!(found.unwrap(), expected);
                }
            }
        }
    }
}
