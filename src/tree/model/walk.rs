//! Rows walk down a [`Walker`]'s trees.
//!
//! Each step waits on two loads, so walks go abreast: rows down one tree, or a few rows down many. All
//! take as many steps as most need, and the few that have not ended are then gathered to go on. Missing
//! values and categories take a general walk.

use std::ops::Range;

use super::Walker;
use super::layout::{Leaf, Step};
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::vector::first_greatest;
use crate::simd::{in_batches, set_bits, vectorized};
use crate::{Data, Float, MatrixView, Result, Rows, memory};

/// Trees are taken together until there are this many walks.
const WALKS_ABREAST: usize = 256;

/// The walks that step together. Twelve beat eight and sixteen, which outgrow the registers.
const GROUP: usize = 12;

/// The steps between two looks at which walks have ended.
const STRIDE: usize = 3;

/// A row on its way down a tree.
#[derive(Clone, Copy)]
struct Walk {
    /// Where the row's values start.
    start: usize,
    at: u32,
    /// The walk's place among the results.
    number: u32,
}

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Scratch {
    walks: [Vec<Walk>; 2],
    leaves: Vec<u32>,
    /// A sparse row written out; between rows, zeros.
    dense: Vec<f64>,
}

impl Scratch {
    #[inline(always)]
    pub fn make_room(&mut self, x: Data) -> Result<()> {
        memory::resize(&mut self.dense, if x.is_sparse() { x.n_cols() } else { 0 }, 0.0)
    }
}

/// Some rows of `x`, which have been checked.
pub(super) struct Block<'a> {
    x: Data<'a>,
    pub rows: Range<usize>,
    is_complete: bool,
}

impl<'a> Block<'a> {
    #[inline(always)]
    pub fn new(x: Data<'a>, rows: Range<usize>) -> Result<Self> {
        let is_complete = x.all_finite(rows.clone());
        if !is_complete {
            x.check_rows_allowing_nan(rows.clone())?;
        }
        Ok(Self { x, rows, is_complete })
    }

    #[inline(always)]
    pub fn all(&self) -> RowSelection<'static> {
        RowSelection::Range(0..self.rows.len())
    }
}

impl Walker {
    /// Calls `reach` with each of some `places` in a block, each of some `trees`, a leaf and the row's
    /// share in it. For any one row, the trees come in order.
    #[inline(always)]
    pub(super) fn visit(
        &self,
        Block { x, rows, is_complete }: &Block,
        places: &RowSelection,
        trees: Range<usize>,
        shares: bool,
        scratch: &mut Scratch,
        mut reach: impl FnMut(usize, usize, Leaf, f64),
    ) {
        let is_quick = *is_complete && !self.has_categories;
        let d = self.n_features;
        typed!(*x, typed => match typed {
            Rows::Dense(_) if is_quick && places.len() * trees.len() > 2 => {
                let block = MatrixView::leading(typed.values(rows.clone()), rows.len(), d);
                self.walk_all(block, places, trees, scratch, reach);
            }
            Rows::Dense(matrix) => {
                for tree in trees {
                    for place in places.iter() {
                        let row = matrix.row(rows.start + place);
                        let reach = |leaf, share| reach(place, tree, leaf, share);
                        self.walk(tree, shares, |feature| row[feature].f64(), reach);
                    }
                }
            }
            Rows::Sparse(_) => {
                let mut dense = std::mem::take(&mut scratch.dense);
                for place in places.iter() {
                    let row = typed.row(rows.start + place);
                    row.for_each(|column, value| dense[column] = value);
                    if is_quick && trees.len() > 2 {
                        let block = MatrixView::leading(&dense, 1, d);
                        let reach = |_, tree, leaf, share| reach(place, tree, leaf, share);
                        self.walk_all(block, &RowSelection::Range(0..1), trees.clone(), scratch, reach);
                    } else {
                        for tree in trees.clone() {
                            let reach = |leaf, share| reach(place, tree, leaf, share);
                            self.walk(tree, shares, |feature| dense[feature], reach);
                        }
                    }
                    row.for_each(|column, _| dense[column] = 0.0);
                }
                scratch.dense = dense;
            }
        });
    }

    /// Each of some `rows` of `x` down each of some `trees`, none of which has categories.
    #[inline(always)]
    fn walk_all<T: Float>(
        &self,
        x: MatrixView<T>,
        rows: &RowSelection,
        trees: Range<usize>,
        scratch: &mut Scratch,
        mut reach: impl FnMut(usize, usize, Leaf, f64),
    ) {
        let n = rows.len();
        for part in chunks(trees.len(), WALKS_ABREAST.div_ceil(n)) {
            let part = trees.start + part.start..trees.start + part.end;
            let leaves = self.walk_abreast(x, rows, part.clone(), scratch);
            for (tree, leaves) in part.zip(leaves.chunks_exact(n)) {
                in_batches(
                    n,
                    |place| (rows.get(place), self.leaf(leaves[place])),
                    #[inline(always)]
                    |(row, leaf)| reach(row, tree, leaf, 1.0),
                );
            }
        }
    }

    /// For each of some `trees`, the leaf of each of some `rows`.
    fn walk_abreast<'s, T: Float>(
        &self,
        x: MatrixView<T>,
        rows: &RowSelection,
        trees: Range<usize>,
        scratch: &'s mut Scratch,
    ) -> &'s [u32] {
        assert!(!self.has_categories && x.n_cols() == self.n_features);
        let Scratch { walks: [walks, unfinished], leaves, .. } = scratch;
        let n = rows.len();
        let members = &self.members[trees.clone()];
        let mut steps = self.members[trees.start].depth + 1;
        walks.clear();
        for (first, member) in (0..).step_by(n).zip(members) {
            let walk = |place| Walk {
                start: rows.get(place) * x.n_cols(),
                at: member.root,
                number: (first + place) as u32,
            };
            walks.extend((0..n).map(walk));
        }
        leaves.resize(walks.len(), 0);
        let table = &self.steps[..];
        while !walks.is_empty() {
            self.advance(walks, x.values(), std::mem::replace(&mut steps, STRIDE));
            unfinished.clear();
            vectorized!(_simd => for walks in walks.chunks(64) {
                let goes_on = |walk: &Walk| u64::from(table[walk.at as usize].first != walk.at);
                let mask = walks.iter().rev().fold(0, |mask, walk| 2 * mask + goes_on(walk));
                unfinished.extend(set_bits(mask).map(|place| walks[place]));
                walks.iter().for_each(|walk| leaves[walk.number as usize] = walk.at);
            });
            std::mem::swap(walks, unfinished);
        }
        leaves
    }

    /// Takes each of `walks` some `steps` on.
    fn advance<T: Float>(&self, walks: &mut [Walk], values: &[T], steps: usize) {
        for group in walks.chunks_mut(GROUP) {
            let walk = |lane: usize| group[lane.min(group.len() - 1)];
            let rows: [&[T]; GROUP] =
                std::array::from_fn(|lane| &values[walk(lane).start..][..self.n_features]);
            let mut at: [u32; GROUP] = std::array::from_fn(|lane| walk(lane).at);
            for _ in 0..steps {
                for (at, row) in at.iter_mut().zip(&rows) {
                    #[allow(unsafe_code)]
                    // SAFETY: `at` is a root or was stepped to. `lay_out` gives an inner step, with no
                    // categories, two children, and a leaf never steps on. A tree's features are below
                    // `n_features`, which is the length of the row.
                    let (step, value) = unsafe {
                        let step = self.steps.get_unchecked(*at as usize);
                        (step, row.get_unchecked(step.feature as usize))
                    };
                    *at = step.first + u32::from(value.f64() > step.threshold);
                }
            }
            group.iter_mut().zip(at).for_each(|(walk, at)| walk.at = at);
        }
    }

    /// Walks any tree with any row, whose `value` of each feature on the way is asked for. Unless it
    /// `shares`, a row with no one child follows the heaviest.
    #[inline(always)]
    pub(crate) fn walk(
        &self,
        tree: usize,
        shares: bool,
        mut value: impl FnMut(usize) -> f64,
        mut reach: impl FnMut(Leaf, f64),
    ) {
        let member = &self.members[tree];
        let mut at = member.root as usize;
        let mut share = 1.0;
        let mut others = Vec::new();
        loop {
            let Step { threshold, feature, first } = self.steps[at];
            if threshold.is_nan() {
                reach(self.leaf(at as u32), share);
                let Some(other) = others.pop() else { return };
                (at, share) = other;
                continue;
            }
            let value = value(feature as usize);
            let test = self.details[at].test;
            at = first as usize
                + match member.unusual.get(test as usize) {
                    None if value.is_nan() => !test as usize,
                    None => usize::from(value > threshold),
                    Some((test, parts)) => test.route(value).unwrap_or_else(|| {
                        if !shares {
                            return first_greatest(parts);
                        }
                        others.extend(
                            parts
                                .iter()
                                .enumerate()
                                .skip(1)
                                .map(|(child, part)| (first as usize + child, share * part)),
                        );
                        share *= parts[0];
                        0
                    }),
                };
        }
    }
}
