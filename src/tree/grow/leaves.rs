//! The leaf that each training row reaches in a finished tree.
//!
//! The rows that a tree was grown on have been divided among its leaves already. So one row of each
//! leaf is sent down the tree, which holds however the nodes were then numbered or pruned. Rows of
//! no weight are sent down together, at O(depth) each.

use super::sample::NodeSample;
use crate::data::typed;
use crate::simd::{for_each_where, set_bits};
use crate::tree::model::{Missing, Split, Tree};
use crate::{Context, Data, Float, Result, Rows, memory};

/// The rows that are sent down the tree together. It is a heuristic: they stay in cache.
const ROWS_PER_TASK: usize = 4096;

/// A rough cost of sending one row down a tree, from which the threads are chosen.
const WORK_PER_ROW: usize = 32;

/// Stands for the leaf of a row until that is known.
const UNKNOWN: u32 = u32::MAX;

/// The rows of each leaf, as it was grown.
#[derive(Default)]
pub(super) struct LeafRows(Vec<Vec<u32>>);

impl LeafRows {
    pub fn push(&mut self, samples: &[NodeSample]) -> Result<()> {
        memory::push(&mut self.0, memory::collect(samples.iter().map(|sample| sample.row))?)
    }

    pub fn append(&mut self, other: Self) -> Result<()> {
        memory::extend(&mut self.0, other.0)
    }

    /// Writes to `leaves` the index in `tree` of the leaf of each row of `x`.
    pub fn write(&self, tree: &Tree, x: Data, leaves: &mut [u32], ctx: Context) -> Result<()> {
        let n_unknown = leaves.len() - self.0.iter().map(Vec::len).sum::<usize>();
        if n_unknown > 0 {
            leaves.fill(UNKNOWN);
        }
        for rows in &self.0 {
            let leaf = typed!(x, x => leaf_of(tree, x, rows[0]));
            rows.iter().for_each(|&row| leaves[row as usize] = leaf);
        }
        if n_unknown == 0 {
            return Ok(());
        }

        let tasks = leaves.chunks_mut(ROWS_PER_TASK).enumerate();
        ctx.for_work(WORK_PER_ROW * n_unknown).for_each(
            tasks,
            |(task, leaves)| typed!(x, x => route_unknown(tree, x, task * ROWS_PER_TASK, leaves)),
        )
    }
}

/// The index of the leaf that a `row` reaches.
fn leaf_of<T: Float>(tree: &Tree, x: Rows<T>, row: u32) -> u32 {
    let mut node = tree.root();
    while let Some(split) = node.split() {
        let side = goes_right(split, x.row(row as usize).get(split.feature()));
        node = node.children().nth(side.into()).expect("a split has two children");
    }
    node.index() as u32
}

/// Finds those of `leaves` that are unknown. They are for the rows from `first_row` on.
fn route_unknown<T: Float>(
    tree: &Tree,
    x: Rows<T>,
    first_row: usize,
    leaves: &mut [u32],
) -> Result<()> {
    let mut unknown = memory::with_capacity(leaves.len())?;
    for_each_where(leaves.len(), |index| leaves[index] == UNKNOWN, |index| unknown.push(index));

    let mut pending = vec![(tree.root(), unknown)];
    while let Some((node, indices)) = pending.pop() {
        let Some(split) = node.split() else {
            indices.iter().for_each(|&index| leaves[index] = node.index() as u32);
            continue;
        };
        let feature = split.feature();
        let mut left = memory::with_capacity(indices.len())?;
        let mut right = memory::with_capacity(indices.len())?;
        for block in indices.chunks(64) {
            let side = |&index: &usize| goes_right(split, x.row(first_row + index).get(feature));
            let mask = block.iter().rfold(0, |mask, index| 2 * mask + u64::from(side(index)));
            left.extend(set_bits(!mask & u64::MAX >> (64 - block.len())).map(|bit| block[bit]));
            right.extend(set_bits(mask).map(|bit| block[bit]));
        }
        let children = node.children().zip([left, right]);
        memory::extend(&mut pending, children.filter(|(_, indices)| !indices.is_empty()))?;
    }
    Ok(())
}

/// Whether a binary `split` sends `value` to its second child. A threshold takes no branch.
#[inline(always)]
fn goes_right(split: Split, value: f64) -> bool {
    match split {
        Split::Threshold { threshold, missing, .. } => {
            (value > threshold) | (value.is_nan() & (missing == Missing::Second))
        }
        _ => split.route(value) == Some(1),
    }
}
