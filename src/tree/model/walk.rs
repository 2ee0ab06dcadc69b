//! Prediction: rows walk down a [`Walker`]'s trees.
//!
//! Each step waits on two loads, so walks go abreast: rows down one tree, or a few rows down many. All
//! take as many steps as most need, and the few that have not ended are then gathered to go on. Missing
//! values and categories take a general walk.

use std::ops::Range;

use super::Walker;
use super::layout::{Leaf, Step};
use crate::data::typed;
use crate::error::same_size;
use crate::parallel::chunks;
use crate::simd::vector::first_greatest;
use crate::simd::{in_batches, set_bits, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result, Rows};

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
struct Scratch {
    walks: [Vec<Walk>; 2],
    leaves: Vec<u32>,
    /// A sparse row written out; between rows, zeros.
    dense: Vec<f64>,
}

/// Whether a row counts for a tree.
pub(crate) type Mask<'a> = &'a (dyn Fn(usize, usize) -> bool + Sync);

impl Walker {
    /// For each row, every output's class shares in turn, or its quantities.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.predict_where(x, None, ctx)
    }

    /// As [`Walker::predict`], over the trees for which a row counts; NaN where there is none.
    pub(crate) fn predict_where(
        &self,
        x: Data,
        mask: Option<Mask>,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        self.map_sums(x, mask, self.width(), ctx, |row, sums, out| {
            let count = mask.map_or(self.n_trees(), |counts| {
                (0..self.n_trees()).filter(|&tree| counts(tree, row)).count()
            });
            out.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum / count as f64);
        })
    }

    /// For each row and output, the class with the greatest share, and of equals the first.
    pub fn winners(&self, x: Data, ctx: Context) -> Result<Matrix<u32>> {
        self.map_sums(x, None, self.widths.len(), ctx, |_, sums, out| {
            out.iter_mut()
                .zip(self.winners_of(sums))
                .for_each(|(out, winner)| *out = winner as u32);
        })
    }

    /// The first greatest of each output's part of `sums`.
    pub(crate) fn winners_of<'a>(&'a self, mut sums: &'a [f64]) -> impl Iterator<Item = usize> {
        self.widths.iter().map(move |&width| {
            let own;
            (own, sums) = sums.split_at(width);
            first_greatest(own)
        })
    }

    /// For each row and tree, the number of the leaf that it reaches. A row that is shared among
    /// children follows the heaviest.
    pub fn leaves(&self, x: Data, ctx: Context) -> Result<Matrix<i64>> {
        self.map_blocks(x, self.n_trees(), ctx, |rows, out: &mut [i64], scratch| {
            self.visit(x, rows, false, scratch, |row, tree, leaf, _| {
                out[row * self.n_trees() + tree] = self.details[leaf.place as usize].node.into()
            })
        })
    }

    fn map_sums<T: bytemuck::Zeroable + Send>(
        &self,
        x: Data,
        mask: Option<Mask>,
        n_cols: usize,
        ctx: Context,
        finish: impl Fn(usize, &[f64], &mut [T]) + Sync,
    ) -> Result<Matrix<T>> {
        let width = self.width();
        self.map_blocks(x, n_cols, ctx, |rows, out, scratch| {
            let (first, mut sums) = (rows.start, vec![0.0; rows.len() * width]);
            self.visit(x, rows, true, scratch, |row, tree, leaf, share| {
                if mask.is_none_or(|counts| counts(tree, first + row)) {
                    self.add_leaf(tree, leaf, share, &mut sums[row * width..]);
                }
            })?;
            sums.chunks_exact(width)
                .zip(out.chunks_exact_mut(n_cols))
                .zip(first..)
                .for_each(|((sums, out), row)| finish(row, sums, out));
            Ok(())
        })
    }

    fn map_blocks<T: bytemuck::Zeroable + Send>(
        &self,
        x: Data,
        n_cols: usize,
        ctx: Context,
        each: impl Fn(Range<usize>, &mut [T], &mut Scratch) -> Result<()> + Sync,
    ) -> Result<Matrix<T>> {
        x.check_size()?;
        same_size("the number of features of X", x.n_cols(), self.n_features)?;
        let (n, mut results) = (x.n_rows(), Matrix::for_results(x.n_rows(), n_cols)?);
        if n == 1 {
            return each(0..1, results.values_mut(), &mut Scratch::default()).map(|()| results);
        }
        let ctx = ctx.for_work(n * (100 * self.n_trees() + x.row_cost()));
        // As many rows as leave room in the second-level cache for a tree to be used again.
        let size = (32_768 / (x.row_cost() + self.width()))
            .clamp(128, 1024)
            .min(n.div_ceil(ctx.threads()));
        ctx.for_each_with(
            chunks(n, size).zip(results.chunks_mut(size)),
            Scratch::default,
            |scratch, (rows, out)| each(rows, out, scratch),
        )?;
        Ok(results)
    }

    /// Calls `reach` with each row's place in `rows`, a tree, a leaf and the row's share in it. For
    /// any one row, the trees come in order.
    #[inline(always)]
    fn visit(
        &self,
        x: Data,
        rows: Range<usize>,
        shares: bool,
        scratch: &mut Scratch,
        mut reach: impl FnMut(usize, usize, Leaf, f64),
    ) -> Result<()> {
        let is_plain = x.all_finite(rows.clone());
        if !is_plain {
            x.check_rows_allowing_nan(rows.clone())?;
        }
        let (is_quick, d) = (is_plain && !self.has_categories, self.n_features);
        typed!(x, typed => match typed {
            Rows::Dense(_) if is_quick && rows.len() * self.n_trees() > 2 => {
                self.walk_all(MatrixView::leading(typed.values(rows.clone()), rows.len(), d), scratch, reach);
            }
            Rows::Dense(matrix) => {
                for tree in 0..self.n_trees() {
                    for (place, row) in rows.clone().enumerate() {
                        self.walk(tree, shares, |feature| matrix.row(row)[feature].f64(), |leaf, share| reach(place, tree, leaf, share));
                    }
                }
            }
            Rows::Sparse(_) => {
                let mut dense = std::mem::take(&mut scratch.dense);
                dense.resize(d, 0.0);
                for (place, row) in rows.map(|row| typed.row(row)).enumerate() {
                    row.for_each(|column, value| dense[column] = value);
                    if is_quick && self.n_trees() > 2 {
                        self.walk_all(MatrixView::leading(&dense, 1, d), scratch, |_, tree, leaf, share| reach(place, tree, leaf, share));
                    } else {
                        (0..self.n_trees()).for_each(|tree| self.walk(tree, shares, |feature| dense[feature], |leaf, share| reach(place, tree, leaf, share)));
                    }
                    row.for_each(|column, _| dense[column] = 0.0);
                }
                scratch.dense = dense;
            }
        });
        Ok(())
    }

    /// Every row of `x` down every tree, none of which has categories.
    #[inline(always)]
    fn walk_all<T: Float>(
        &self,
        x: MatrixView<T>,
        scratch: &mut Scratch,
        mut reach: impl FnMut(usize, usize, Leaf, f64),
    ) {
        let n = x.n_rows();
        for trees in chunks(self.n_trees(), WALKS_ABREAST.div_ceil(n)) {
            let leaves = self.walk_abreast(x, trees.clone(), scratch);
            for (tree, leaves) in trees.zip(leaves.chunks_exact(n)) {
                in_batches(
                    n,
                    |row| (row, self.leaf(leaves[row])),
                    #[inline(always)]
                    |(row, leaf)| reach(row, tree, leaf, 1.0),
                );
            }
        }
    }

    /// For each of some `trees`, the leaf of each row.
    fn walk_abreast<'s, T: Float>(
        &self,
        x: MatrixView<T>,
        trees: Range<usize>,
        scratch: &'s mut Scratch,
    ) -> &'s [u32] {
        assert!(!self.has_categories && x.n_cols() == self.n_features);
        let (Scratch { walks: [walks, unfinished], leaves, .. }, n) = (scratch, x.n_rows());
        let (members, mut steps) =
            (&self.members[trees.clone()], self.members[trees.start].depth + 1);
        walks.clear();
        for (first, member) in (0..).step_by(n).zip(members) {
            let walk = |row| Walk {
                start: row * x.n_cols(),
                at: member.root,
                number: (first + row) as u32,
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
        let (mut at, mut share, mut others) = (member.root as usize, 1.0, Vec::new());
        loop {
            let Step { threshold, feature, first } = self.steps[at];
            if threshold.is_nan() {
                reach(self.leaf(at as u32), share);
                let Some(other) = others.pop() else { return };
                (at, share) = other;
                continue;
            }
            let (value, test) = (value(feature as usize), self.details[at].test);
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
