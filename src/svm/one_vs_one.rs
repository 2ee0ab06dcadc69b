//! One-vs-one classification: a binary machine for each pair of classes, and a vote among them.
//!
//! The machine for the pair (i, j), with i < j, has a positive decision value for class i.

use crate::simd::vector;

/// The pairs (i, j) with i < j, in the order of their machines: (0, 1), (0, 2), …, (1, 2), …
pub(super) fn pairs(n_classes: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..n_classes).flat_map(move |i| (i + 1..n_classes).map(move |j| (i, j)))
}

/// The row of the dual coefficients that holds the β of class `own` against class `other`.
pub(super) fn coefficient_row(own: usize, other: usize) -> usize {
    if other < own { other } else { other - 1 }
}

/// The machine that the β of class `own` in `row` of the dual coefficients belongs to.
#[inline(always)]
pub(super) fn machine_index(own: usize, row: usize, n_classes: usize) -> usize {
    let (i, j) = if row < own { (row, own) } else { (own, row + 1) };
    i * (2 * n_classes - i - 1) / 2 + j - i - 1
}

/// The class with the most votes, and of those that tie, the first. A decision value of zero is a
/// vote for the second class of its pair.
pub(super) fn vote(decisions: &[f64], n_classes: usize) -> u32 {
    let votes = count_votes(decisions, n_classes, |decision| decision > 0.0);
    vector::argmax(&votes) as u32
}

/// Fills `scores` with one score for each class: its votes, plus a term within ±1/3 that grows
/// with its decision values. That term can break a tie, but cannot overturn a vote.
///
/// Here a decision value of zero is a vote for the first class of its pair.
pub(super) fn one_vs_rest_scores(decisions: &[f64], scores: &mut [f64]) {
    let n_classes = scores.len();
    let votes = count_votes(decisions, n_classes, |decision| decision >= 0.0);

    let mut confidences = vec![0.0f64; n_classes];
    for ((i, j), &decision) in pairs(n_classes).zip(decisions) {
        confidences[i] += decision;
        confidences[j] -= decision;
    }

    for ((score, votes), confidence) in scores.iter_mut().zip(votes).zip(confidences) {
        *score = votes + confidence / (3.0 * (confidence.abs() + 1.0));
    }
}

fn count_votes(decisions: &[f64], n_classes: usize, first_wins: impl Fn(f64) -> bool) -> Vec<f64> {
    let mut votes = vec![0.0; n_classes];
    let mut rest = decisions;
    for first in 0..n_classes {
        let (own, later) = rest.split_at(n_classes - first - 1);
        let mut n_wins = 0u32;
        for (votes, &decision) in votes[first + 1..].iter_mut().zip(own) {
            n_wins += u32::from(first_wins(decision));
            *votes += f64::from(!first_wins(decision));
        }
        votes[first] += f64::from(n_wins);
        rest = later;
    }
    votes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_classes_of_a_pair_lead_back_to_its_machine() {
        for (machine, (i, j)) in pairs(5).enumerate() {
            assert_eq!(machine_index(i, coefficient_row(i, j), 5), machine);
            assert_eq!(machine_index(j, coefficient_row(j, i), 5), machine);
        }
    }

    #[test]
    fn scores_break_a_tied_vote() {
        // Class 0 beats 1, 2 beats 0 by a wide margin, and 1 beats 2.
        let decisions = [1.0, -5.0, 1.0];
        let mut scores = [0.0; 3];
        one_vs_rest_scores(&decisions, &mut scores);
        assert_eq!(vote(&decisions, 3), 0);
        assert_eq!(scores, [1.0 - 4.0 / 15.0, 1.0, 1.0 + 4.0 / 15.0]);
    }
}
