//! Scans one tree at a time for a block of rows, with a row in each lane.

use std::ops::Range;

use super::trees::{SmallTree, SmallTrees, Step, StepLanes};
use crate::data::typed;
use crate::simd::{Simd, SimdBase, store, vectorized};
use crate::{Data, Result, memory};

/// The vectors of rows that take each step together. A step has to wait for the one before, and
/// this many fill that time and still fit in the 16 registers of AVX2.
pub(super) const VECTORS_PER_STRIPE: usize = 8;

/// The most rows in a block: one stripe of the widest vectors.
pub const BLOCK_ROWS: usize = VECTORS_PER_STRIPE * WIDEST_VECTOR;

const WIDEST_VECTOR: usize = 64;

/// The trees whose values are added to a sum between its load and its store. It is a heuristic.
const TREES_PER_PASS: usize = 4;

/// A byte for each row of a block.
type Column = [i8; BLOCK_ROWS];

/// Adds all the trees to the `scores` of a block of `rows` of `x`.
pub(super) fn add_scores(
    small: &SmallTrees,
    x: Data,
    rows: Range<usize>,
    scratch: &mut Vec<i8>,
    scores: &mut [f64],
) -> Result<()> {
    let n_rows = rows.len();
    let width = scores.len() / n_rows;

    // The columns are aligned, so that no vector straddles two cache lines.
    memory::resize(scratch, small.recoding.n_columns() * BLOCK_ROWS + WIDEST_VECTOR, 0)?;
    let start = scratch.as_ptr().addr().wrapping_neg() % WIDEST_VECTOR;
    let bytes = &mut scratch[start..];
    typed!(x, x => small.recoding.recode::<_, BLOCK_ROWS>(x, rows, bytes));
    let (columns, _) = bytes.as_chunks();

    let sums = &mut [0.0; BLOCK_ROWS][..n_rows];
    let mut leaves = [[0; BLOCK_ROWS]; TREES_PER_PASS];
    for trees in small.trees.chunk_by(|a, b| a.column == b.column) {
        let scores = &mut scores[trees[0].column..];
        sums.iter_mut().zip(scores.iter().step_by(width)).for_each(|(sum, score)| *sum = *score);
        for trees in trees.chunks(TREES_PER_PASS) {
            for (tree, leaves) in trees.iter().zip(&mut leaves) {
                let steps = small.steps(tree);
                vectorized!(simd => find_leaves(simd, steps, columns, &mut leaves[..], n_rows));
            }
            add_values(small, trees, &leaves, sums);
        }
        scores.iter_mut().step_by(width).zip(&*sums).for_each(|(score, sum)| *score = *sum);
    }
    Ok(())
}

/// Writes to `out` the leaf of each of the first `n_rows` rows, in the tree that has these `steps`.
#[inline(always)]
fn find_leaves<S: Simd>(
    simd: S,
    steps: &[Step],
    columns: &[Column],
    out: &mut [i8],
    n_rows: usize,
) {
    let lanes = S::i8s::LEN;
    let stripe_rows = VECTORS_PER_STRIPE * lanes;
    for stripe in 0..n_rows.min(BLOCK_ROWS).div_ceil(stripe_rows) {
        let start = stripe * stripe_rows;
        let mut leaves = [S::i8s::splat(simd, 0); VECTORS_PER_STRIPE];
        for &Step { test, from, to } in steps {
            let step = StepLanes::<S> {
                mask: SimdBase::splat(simd, test.mask),
                threshold: SimdBase::splat(simd, test.threshold),
                from: SimdBase::splat(simd, from),
                to: SimdBase::splat(simd, to),
            };
            let bytes = &columns[test.column as usize][start..][..stripe_rows];
            for (vector, leaves) in leaves.iter_mut().enumerate() {
                let bytes = SimdBase::from_slice(simd, &bytes[vector * lanes..][..lanes]);
                *leaves = step.take(*leaves, bytes);
            }
        }
        for (vector, leaves) in leaves.into_iter().enumerate() {
            store(leaves, &mut out[start + vector * lanes..]);
        }
    }
}

/// Adds to each row's sum the value of its leaf in each of the `trees` of a pass, in order.
#[inline(never)]
fn add_values(
    small: &SmallTrees,
    trees: &[SmallTree],
    leaves: &[Column; TREES_PER_PASS],
    sums: &mut [f64],
) {
    if let Some(trees) = trees.first_chunk::<TREES_PER_PASS>() {
        let values = trees.each_ref().map(|tree| small.values(tree));
        for (row, sum) in (0..BLOCK_ROWS).zip(sums) {
            let terms = values.iter().zip(leaves);
            *sum =
                terms.fold(*sum, |sum, (values, leaves)| sum + values[leaves[row] as u8 as usize]);
        }
        return;
    }
    for (tree, leaves) in trees.iter().zip(leaves) {
        let values = small.values(tree);
        sums.iter_mut().zip(leaves).for_each(|(sum, &leaf)| *sum += values[leaf as u8 as usize]);
    }
}
