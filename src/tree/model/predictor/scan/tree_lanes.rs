//! Scans many trees at a time for one row, with a tree in each lane.
//!
//! The recoded row fits in a few vectors, so each tree gets the byte that it tests by a shuffle.
//! Trees of uneven depth cost no more than even ones, which is not so for interleaved walks.

use bytemuck::Zeroable;

use super::trees::{SmallTrees, StepLanes};
use crate::data::typed;
use crate::simd::{Simd, SimdBase, level_name, store, vectorized};
use crate::{Data, Result, memory};

/// The trees that step together, which fill the widest vector.
pub(super) const GROUP_SIZE: usize = 64;

/// A shuffle's index is a byte.
const MAX_COLUMNS: usize = 256;

/// One step of each tree of a group. A tree that has run out has zeros, which move no row.
#[derive(Debug, Clone, Copy, Zeroable)]
#[repr(align(64))]
struct GroupStep {
    column: [u8; GROUP_SIZE],
    mask: [i8; GROUP_SIZE],
    threshold: [i8; GROUP_SIZE],
    from: [i8; GROUP_SIZE],
    to: [i8; GROUP_SIZE],
}

/// The steps of some [`SmallTrees`], transposed.
#[derive(Debug, Clone)]
pub(super) struct TreeLanes {
    groups: Vec<Vec<GroupStep>>,
}

impl TreeLanes {
    /// It is `None` if a recoded row is too long, or if the processor cannot shuffle bytes.
    pub fn new(small: &SmallTrees) -> Result<Option<Self>> {
        if small.recoding.n_columns() > MAX_COLUMNS || level_name() == "baseline" {
            return Ok(None);
        }
        let groups = small.trees.chunks(GROUP_SIZE).map(|trees| {
            let n_steps = trees.iter().map(|tree| small.steps(tree).len()).max();
            let mut group: Vec<GroupStep> = memory::zeros(n_steps.unwrap_or(0))?;
            for (lane, tree) in trees.iter().enumerate() {
                for (out, step) in group.iter_mut().zip(small.steps(tree)) {
                    out.column[lane] = step.test.column as u8;
                    out.mask[lane] = step.test.mask;
                    out.threshold[lane] = step.test.threshold;
                    out.from[lane] = step.from;
                    out.to[lane] = step.to;
                }
            }
            Ok(group)
        });
        Ok(Some(Self { groups: memory::try_collect(groups)? }))
    }

    /// The number of steps of all the groups.
    pub fn n_steps(&self) -> usize {
        self.groups.iter().map(Vec::len).sum()
    }

    /// Adds all the trees to the `scores` of one `row` of `x`. It allocates nothing.
    pub fn add_scores(&self, small: &SmallTrees, x: Data, row: usize, scores: &mut [f64]) {
        let mut bytes = [0; MAX_COLUMNS];
        typed!(x, x => small.recoding.recode::<_, 1>(x, row..row + 1, &mut bytes));
        let n_columns = small.recoding.n_columns();

        // The sum of the current column is kept in a register.
        let mut column = 0;
        let mut sum = scores[column];
        for (steps, trees) in self.groups.iter().zip(small.trees.chunks(GROUP_SIZE)) {
            let leaves = vectorized!(simd => find_leaves(simd, steps, &bytes, n_columns));
            for (tree, leaf) in trees.iter().zip(leaves) {
                if tree.column != column {
                    scores[column] = sum;
                    column = tree.column;
                    sum = scores[column];
                }
                sum += small.values(tree)[leaf as u8 as usize];
            }
        }
        scores[column] = sum;
    }
}

/// The leaf that a recoded `row` of `n_columns` reaches in each tree of a group.
#[inline(always)]
fn find_leaves<S: Simd>(
    simd: S,
    steps: &[GroupStep],
    row: &[i8; MAX_COLUMNS],
    n_columns: usize,
) -> [i8; GROUP_SIZE] {
    let lanes = S::i8s::LEN;
    let row = &row[..n_columns.next_multiple_of(lanes)];
    let mut out = [0; GROUP_SIZE];
    for start in (0..GROUP_SIZE).step_by(lanes) {
        let mut leaves = S::i8s::splat(simd, 0);
        for step in steps {
            let columns = SimdBase::from_slice(simd, &step.column[start..][..lanes]);
            let step = StepLanes::<S> {
                mask: SimdBase::from_slice(simd, &step.mask[start..][..lanes]),
                threshold: SimdBase::from_slice(simd, &step.threshold[start..][..lanes]),
                from: SimdBase::from_slice(simd, &step.from[start..][..lanes]),
                to: SimdBase::from_slice(simd, &step.to[start..][..lanes]),
            };
            leaves = step.take(leaves, look_up(simd, row, columns));
        }
        store(leaves, &mut out[start..]);
    }
    out
}

/// The byte of `row`, which is a whole number of vectors, at each of `columns`.
#[inline(always)]
fn look_up<S: Simd>(simd: S, row: &[i8], mut columns: S::u8s) -> S::i8s {
    let lanes = S::i8s::LEN;
    let mut bytes = S::i8s::splat(simd, 0);
    for part in row.chunks_exact(lanes) {
        // A column outside this part yields zero.
        bytes |= S::i8s::from_slice(simd, part).swizzle_dyn_precise(columns);
        columns -= S::u8s::splat(simd, lanes as u8);
    }
    bytes
}
