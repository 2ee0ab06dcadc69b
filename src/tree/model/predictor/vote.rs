//! The vote of a forest of classifiers, which stops for a row once its class is certain.
//!
//! A tree adds at most 1 to a class. So a class that leads by more than the number of trees that
//! are left is the one that all the trees would choose. That saves up to half of the walks.

use std::ops::Range;

use super::block::Block;
use crate::data::RowSelection;
use crate::tree::model::outputs::Outputs;

/// A vote is looked at after each twelfth of the trees, once past the half, but never after fewer
/// walks than fill two interleaved groups. Both are heuristics.
const MAX_VOTING_ROUNDS: usize = 12;
const MIN_WALKS_PER_ROUND: usize = 24;

/// The margin, relative to the top class's votes, that is put down to rounding. A sum of n terms is
/// off by at most about n × 1e-16 of itself, and there are fewer than 2^31 leaves.
const VOTE_TOLERANCE: f64 = 1e-6;

/// Sums class probabilities into `votes`, over as many trees as each row needs to be decided.
/// `add_trees` adds the probabilities of some trees to the votes of some rows.
pub(super) fn vote_until_decided(
    block: &mut Block,
    outputs: &Outputs,
    n_trees: usize,
    votes: &mut [f64],
    add_trees: impl Fn(&mut Block, &RowSelection, Range<usize>, &mut [f64]),
) {
    let width = outputs.width();
    // A look at a row's votes costs about its width, which a round's walks have to outweigh.
    let min_round = (n_trees / MAX_VOTING_ROUNDS).max(width / 4);
    let round_size = |n_rows: usize| min_round.max(MIN_WALKS_PER_ROUND.div_ceil(n_rows));

    // No row can be decided before half of the trees have voted.
    let mut trees = 0..n_trees.min(n_trees / 2 + round_size(block.rows.len()));
    let mut undecided: Option<Vec<u32>> = None;
    loop {
        let rows = undecided.as_deref().map_or(block.all_rows(), RowSelection::List);
        add_trees(block, &rows, trees.clone(), votes);
        let n_remaining = n_trees - trees.end;
        if n_remaining == 0 {
            return;
        }

        let rows =
            rows.iter().filter(|row| !is_decided(outputs, &votes[row * width..], n_remaining));
        let rows = Vec::from_iter(rows.map(|row| row as u32));
        if rows.is_empty() {
            return;
        }
        trees = trees.end..trees.end + n_remaining.min(round_size(rows.len()));
        undecided = Some(rows);
    }
}

/// Whether in every output the leading class is ahead by more than `n_remaining` trees can add.
fn is_decided(outputs: &Outputs, votes: &[f64], n_remaining: usize) -> bool {
    outputs.split_row(votes).all(|votes| {
        let mut first = 0.0;
        let mut second = 0.0;
        for &vote in votes {
            let smaller = if vote > first { first } else { vote };
            first = if vote > first { vote } else { first };
            second = if smaller > second { smaller } else { second };
        }
        first - second > n_remaining as f64 + VOTE_TOLERANCE * first
    })
}
