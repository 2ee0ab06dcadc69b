//! Greedy k-means++ seeding (Arthur and Vassilvitskii, 2007).
//!
//! k-means++ draws each centre from the rows, in proportion to weight times squared distance to
//! the nearest centre so far. The sum of those products is the *potential*. The greedy form draws
//! 2 + ln k candidates, as scikit-learn does, and keeps the one that lowers the potential most.
//!
//! That is O(n k d log k). But by the triangle inequality, a candidate cannot take a row from a
//! centre that is over twice as far from the candidate as from the row. As the centres fill in,
//! that rules out nearly every row, and most of them a whole cluster at a time.

mod chunk;
mod groups;

use self::chunk::{Candidates, Chunk, GainScratch, MAX_CANDIDATES};
use self::groups::MAX_CHUNK_ROWS;
use super::points::Points;
use super::problem::{Problem, check_distance};
use super::search::quantized::QuantizedRows;
use crate::data::RowSelection;
use crate::parallel::{chunks, rows_per_task};
use crate::rng::Rng;
use crate::spatial::pairwise;
use crate::{Context, Result, memory};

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
        chunk.assign(problem, &RowSelection::Range(chunk.rows.clone()), &first, 0, scratch)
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
            chunk.gains(problem, &candidates, scratch)
        })?;
        let best = best_candidate(&gains, n_candidates);

        let center = Points::new(problem, &drawn[best..=best])?;
        ctx.for_each_with(
            state.iter_mut(),
            pairwise::PairwiseScratch::default,
            |scratch, chunk| {
                let rows = chunk.rows_claimed_by(best);
                chunk.assign(problem, &RowSelection::List(&rows), &center, chosen.len(), scratch)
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
