//! Many walks at a time: many rows down one tree, or a few rows down many trees.
//!
//! Each step of a walk waits on two loads, a node and then a value. A group of walks therefore
//! takes its steps in turn, without branches, so that the processor overlaps their loads. A walk
//! that has reached a terminal node stands still. All walks first take as many steps as a typical
//! one needs, and then the few that have not ended are gathered and taken further, round by round.
//! Between rounds, walks that wait at a general split are routed through it.

use std::ops::Range;

use super::encoding::EncodedValue;
use super::node::{Input, PackedNode};
use super::packing::{PackedTree, PackedTrees};
use crate::data::RowSelection;
use crate::simd::set_bits;
use crate::{Float, MatrixView};

/// The walks that step in turn. Twelve beat eight and sixteen, which outgrow the registers.
const GROUP_SIZE: usize = 12;

/// The steps of each round after the first. It is a heuristic: longer rounds waste steps on walks
/// that have ended, and shorter ones gather more often.
const STEPS_PER_ROUND: usize = 3;

/// On a long way down, a round is this fraction of the steps so far, which bounds both kinds of
/// waste. It is a heuristic.
const STEPS_SO_FAR_PER_STEP: usize = 8;

/// The walks that one bit mask covers.
const MASK_BITS: usize = u64::BITS as usize;

/// Dense rows, in each of the forms that trees read.
#[derive(Clone, Copy)]
pub(super) struct DenseRows<'a, T> {
    pub values: MatrixView<'a, T>,
    /// The same rows, encoded.
    pub encoded: MatrixView<'a, EncodedValue>,
    pub has_nan: bool,
}

impl<T> DenseRows<'_, T> {
    /// Whether walks down `tree` are interleaved. The plain step cannot share a NaN.
    #[inline(always)]
    pub fn can_interleave(&self, tree: &PackedTree) -> bool {
        tree.is_interleaved && (tree.is_encoded || !self.has_nan || !tree.can_share_rows)
    }
}

/// A row on its way down a tree.
#[derive(Clone, Copy)]
struct Walk {
    /// Where the row starts among the inputs.
    row_start: usize,
    /// The node that it has reached.
    position: u32,
    /// The walk's index among the results.
    id: u32,
}

/// One thread's buffers for interleaved walks.
#[derive(Default)]
pub(super) struct WalkScratch {
    walks: Vec<Walk>,
    unfinished: Vec<Walk>,
    ends: Vec<u32>,
}

/// The walks of each of some rows down each of some trees. Those of a tree have consecutive ids.
struct Batch<'a, T> {
    packed: &'a PackedTrees,
    trees: &'a [PackedTree],
    x: DenseRows<'a, T>,
    rows: &'a RowSelection<'a>,
}

impl PackedTrees {
    /// For each of `trees` in turn, the position at which the walk of each of `rows` ended.
    ///
    /// That is a leaf, or a general split that shares the row. The entries of a tree whose walks
    /// [cannot be interleaved](DenseRows::can_interleave) mean nothing.
    pub fn walk_interleaved<'s, T: Float>(
        &self,
        x: DenseRows<T>,
        rows: &RowSelection,
        trees: Range<usize>,
        scratch: &'s mut WalkScratch,
    ) -> &'s [u32] {
        assert_eq!(x.values.n_cols(), self.n_features);
        assert_eq!(x.encoded.n_cols(), self.encoder.columns().len());
        scratch.ends.resize(trees.len() * rows.len(), 0);

        let batch = Batch { packed: self, trees: &self.trees[trees], x, rows };
        batch.run(false, x.values, scratch);
        if x.encoded.n_cols() > 0 {
            batch.run(true, x.encoded, scratch);
        }
        &scratch.ends
    }
}

impl<T: Float> Batch<'_, T> {
    /// Walks the trees that are encoded, or those that are not. `inputs` is what those trees read.
    fn run<I: Input>(&self, is_encoded: bool, inputs: MatrixView<I>, scratch: &mut WalkScratch) {
        let WalkScratch { walks, unfinished, ends } = scratch;
        let nodes = &self.packed.nodes[..];
        let n_rows = self.rows.len();

        walks.clear();
        // Growing these by doubling would be much of the time of a call for one row.
        walks.reserve(ends.len());
        unfinished.clear();
        unfinished.reserve(ends.len());

        let mut n_steps = 0;
        let mut has_general_nodes = false;
        for (index, tree) in self.trees.iter().enumerate() {
            if tree.is_encoded != is_encoded || !self.x.can_interleave(tree) {
                continue;
            }
            if walks.is_empty() {
                n_steps = tree.typical_depth + 1;
            }
            has_general_nodes |= tree.has_general_nodes;
            walks.extend((0..n_rows).map(|row| Walk {
                row_start: self.rows.get(row) * inputs.n_cols(),
                position: tree.root,
                id: (index * n_rows + row) as u32,
            }));
        }

        // A general split at the root would hold up every walk for the whole of the first round.
        if has_general_nodes {
            self.pass_general_splits(walks);
        }
        let mut n_steps_so_far = 0;
        while !walks.is_empty() {
            unfinished.clear();
            for walks in walks.chunks_mut(MASK_BITS / GROUP_SIZE * GROUP_SIZE) {
                for group in walks.chunks_mut(GROUP_SIZE) {
                    if self.x.has_nan && !is_encoded {
                        advance::<I, true>(self.packed, group, inputs, n_steps);
                    } else {
                        advance::<I, false>(self.packed, group, inputs, n_steps);
                    }
                }
                if has_general_nodes {
                    self.pass_general_splits(walks);
                }
                gather_unfinished(nodes, walks, unfinished, ends);
            }
            std::mem::swap(walks, unfinished);
            n_steps_so_far += n_steps;
            // Walks stand still at a general split, so longer rounds would not take them further.
            let long_round =
                if has_general_nodes { 0 } else { n_steps_so_far / STEPS_SO_FAR_PER_STEP };
            n_steps = STEPS_PER_ROUND.max(long_round);
        }
    }

    /// Moves each walk past the general splits that it stands at, unless one shares its row.
    fn pass_general_splits(&self, walks: &mut [Walk]) {
        let nodes = &self.packed.nodes[..];
        let n_rows = self.rows.len() as u32;
        let general_index =
            |walk: &Walk| nodes[walk.position as usize].general_index(walk.position);

        for walks in walks.chunks_mut(MASK_BITS) {
            for waiting in set_bits(mask_of(walks, |walk| general_index(walk).is_some())) {
                let walk = &mut walks[waiting];
                let tree = &self.trees[(walk.id / n_rows) as usize];
                let row = self.x.values.row(self.rows.get((walk.id % n_rows) as usize));
                while let Some(index) = general_index(walk) {
                    match tree.route(&tree.general_splits[index], |feature| row[feature].f64()) {
                        Some(child) => walk.position = child,
                        None => break,
                    }
                }
            }
        }
    }
}

/// Takes each walk of a `group` some steps on. The walks are in trees that read `inputs`.
///
/// With `HAS_NAN`, a step also loads the side that NaN goes to. The trees must not share rows.
#[inline(always)]
fn advance<I: Input, const HAS_NAN: bool>(
    packed: &PackedTrees,
    group: &mut [Walk],
    inputs: MatrixView<I>,
    n_steps: usize,
) {
    let nodes = &packed.nodes[..];
    let missing_routes = &packed.missing_routes[..];
    // A short group is padded with copies of its last walk.
    let walk = |lane: usize| group[lane.min(group.len() - 1)];
    let rows: [&[I]; GROUP_SIZE] =
        std::array::from_fn(|lane| &inputs.values()[walk(lane).row_start..][..inputs.n_cols()]);
    let mut positions: [u32; GROUP_SIZE] = std::array::from_fn(|lane| walk(lane).position);

    for _ in 0..n_steps {
        for (position, row) in positions.iter_mut().zip(&rows) {
            #[allow(unsafe_code)]
            // SAFETY: `position` is a root, or a child of a node. By the invariants of
            // `PackedTrees::nodes`, a node that is not terminal has two children, and every input
            // is below the length of a row, which `walk_interleaved` has asserted. A terminal node
            // is never left: it compares a value with NaN, or reads the encoded key of zero, and
            // its missing route is 0.
            let (node, value) = unsafe {
                let node = nodes.get_unchecked(*position as usize);
                (node, row.get_unchecked(node.input as usize))
            };
            let mut child = u32::from(value.goes_second(node.payload));
            if HAS_NAN {
                child |=
                    u32::from(u8::from(value.is_missing()) & missing_routes[*position as usize]);
            }
            *position = node.first_child + child;
        }
    }

    for (walk, position) in group.iter_mut().zip(positions) {
        walk.position = position;
    }
}

/// Records in `ends` where each of up to 64 `walks` stands, and copies those that can go on to
/// `unfinished`.
#[inline(always)]
fn gather_unfinished(
    nodes: &[PackedNode],
    walks: &[Walk],
    unfinished: &mut Vec<Walk>,
    ends: &mut [u32],
) {
    let mask = mask_of(walks, |walk| !nodes[walk.position as usize].is_terminal(walk.position));
    for walk in walks {
        ends[walk.id as usize] = walk.position;
    }
    unfinished.extend(set_bits(mask).map(|index| walks[index]));
}

/// A bit for each of up to 64 `walks` that satisfies `predicate`, which is too erratic to branch
/// on.
#[inline(always)]
fn mask_of(walks: &[Walk], predicate: impl Fn(&Walk) -> bool) -> u64 {
    let mut mask = 0;
    for walk in walks.iter().rev() {
        mask = 2 * mask + u64::from(predicate(walk));
    }
    mask
}
