//! Prediction, from a layout of one or more trees that is made for it.
//!
//! A node is 16 bytes and its children are adjacent, so a step is `first + (value > threshold)`,
//! with no branch. Each step still waits on two loads, so many walks go abreast: rows down one tree,
//! or for a few rows, the trees for one row. Missing values and categories take a general walk.

use std::ops::Range;

use super::{MOST_SLOTS, Test, Tree};
use crate::data::{Row, typed};
use crate::error::{require, same_size};
use crate::parallel::chunks;
use crate::{Context, Data, Float, Matrix, Result, Rows};

/// Walks abreast. Eight hide the second-level cache; the trees of one row come from the third.
const ROWS_ABREAST: usize = 8;
const TREES_ABREAST: usize = 32;

/// A leaf is its own first child, and its threshold is a NaN, which no value exceeds. The NaN's spare
/// bits say where the leaf's entries are.
#[derive(Debug, Clone, Copy)]
struct Step {
    threshold: f64,
    feature: u32,
    first: u32,
}

const NAN_BITS: u64 = 0x7ff8 << 48;
const COUNT_BITS: u32 = MOST_SLOTS.ilog2() + 1;

/// What the quick walk does not need to know of a node.
#[derive(Debug, Clone)]
struct Detail {
    /// The node's number in its own tree.
    node: u32,

    /// Its place among the unusual tests; else `u32::MAX - c`, where missing values go to child c.
    test: u32,
}

/// Trees laid out to predict: the mean over them of each slot's class share or quantity.
#[derive(Debug)]
pub struct Walker {
    n_features: usize,
    widths: Vec<usize>,
    roots: Vec<u32>,
    steps: Vec<Step>,
    details: Vec<Detail>,
    /// The tests that are no plain threshold, each with its children's shares.
    unusual: Vec<(Test, Box<[f64]>)>,
    has_categories: bool,
    /// Slots and amounts. The first are a whole share for each slot, which all pure leaves use.
    entries: Vec<(u32, f64)>,
}

/// Whether a row counts for a tree.
pub(crate) type Mask<'a> = &'a (dyn Fn(usize, usize) -> bool + Sync);

impl Walker {
    /// Fails unless there are trees, all of the same features and outputs.
    pub fn new(trees: &[&Tree]) -> Result<Self> {
        require(!trees.is_empty(), "the number of trees", "at least 1", 0)?;
        let shape =
            |tree: &Tree| (tree.n_features, tree.widths.clone(), tree.criterion.classifies());
        require(
            trees.iter().all(|tree| shape(tree) == shape(trees[0])),
            "each tree",
            "of the same features and classes",
            "others",
        )?;
        let size: usize = trees.iter().map(|tree| tree.nodes.len().max(tree.values.len())).sum();
        require(size < 1 << 31, "the size of a forest", "below 2^31", size)?;

        let (widths, total) =
            (trees[0].widths.clone(), trees.iter().map(|tree| tree.nodes.len()).sum());
        let mut walker = Self {
            n_features: trees[0].n_features,
            entries: (0..widths.iter().sum::<usize>() as u32).map(|slot| (slot, 1.0)).collect(),
            widths,
            roots: Vec::new(),
            steps: Vec::with_capacity(total),
            details: Vec::with_capacity(total),
            unusual: Vec::new(),
            has_categories: false,
        };
        trees.iter().for_each(|tree| walker.lay_out(tree));
        Ok(walker)
    }

    /// Siblings are placed together, in the preorder of their parents.
    fn lay_out(&mut self, tree: &Tree) {
        let (root, weights, n) = (self.steps.len(), tree.weights(), tree.nodes.len());
        self.roots.push(root as u32);
        self.steps.resize(root + n, Step { threshold: 0.0, feature: 0, first: 0 });
        self.details.resize(root + n, Detail { node: 0, test: 0 });
        let (mut places, mut next) = (vec![root as u32; n], root as u32 + 1);
        for (index, node) in tree.nodes.iter().enumerate() {
            let (place, mut step, mut test) = (
                places[index],
                Step { threshold: 0.0, feature: node.feature, first: next },
                u32::MAX,
            );
            for child in tree.children(index) {
                (places[child], next) = (next, next + 1);
            }
            match (&node.test, node.test.route(f64::NAN)) {
                (Test::Leaf, _) => {
                    let divisor = if tree.criterion.classifies() { weights[index] } else { 1.0 };
                    let entries = self.add_entries(
                        tree.own_values(index).map(|(slot, value)| (slot, value / divisor)),
                    );
                    step = Step {
                        threshold: f64::from_bits(NAN_BITS | entries),
                        feature: 0,
                        first: place,
                    };
                }
                (Test::Threshold { threshold, .. }, Some(side)) => {
                    (step.threshold, test) = (*threshold, u32::MAX - side as u32)
                }
                (other, _) => {
                    match other {
                        Test::Threshold { threshold, .. } => step.threshold = *threshold,
                        _ => self.has_categories = true,
                    }
                    test = self.unusual.len() as u32;
                    self.unusual.push((
                        other.clone(),
                        tree.children(index).map(|child| weights[child] / weights[index]).collect(),
                    ));
                }
            }
            (self.steps[place as usize], self.details[place as usize]) =
                (step, Detail { node: index as u32, test });
        }
    }

    /// Returns where they start and how many they are, in one number.
    fn add_entries(&mut self, entries: impl Iterator<Item = (u32, f64)> + Clone) -> u64 {
        let (start, count) = (self.entries.len() as u64, entries.clone().count() as u64);
        if let (1, Some((slot, 1.0))) = (count, entries.clone().next()) {
            return u64::from(slot) << COUNT_BITS | 1;
        }
        self.entries.extend(entries);
        start << COUNT_BITS | count
    }

    /// The number of trees.
    pub fn n_trees(&self) -> usize {
        self.roots.len()
    }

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
            (1..width).fold(0, |best, class| if own[class] > own[best] { class } else { best })
        })
    }

    /// For each row and tree, the number of the leaf that it reaches. A row that is shared among
    /// children follows the heaviest.
    pub fn leaves(&self, x: Data, ctx: Context) -> Result<Matrix<i64>> {
        self.map_blocks(x, self.n_trees(), ctx, |rows, out: &mut [i64], scratch| {
            self.visit(x, rows, false, scratch, |row, tree, leaf, _| {
                out[row * self.n_trees() + tree] = self.details[leaf].node.into()
            })
        })
    }

    pub(crate) fn n_features(&self) -> usize {
        self.n_features
    }

    pub(crate) fn width(&self) -> usize {
        self.widths.iter().sum()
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
                    self.add_leaf(leaf, share, &mut sums[row * width..]);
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
        each: impl Fn(Range<usize>, &mut [T], &mut Vec<f64>) -> Result<()> + Sync,
    ) -> Result<Matrix<T>> {
        x.check_size()?;
        same_size("the number of features of X", x.n_cols(), self.n_features)?;
        let (n, mut results) = (x.n_rows(), Matrix::for_results(x.n_rows(), n_cols)?);
        if n == 1 {
            return each(0..1, results.values_mut(), &mut Vec::new()).map(|()| results);
        }
        let ctx = ctx.for_work(n * (100 * self.n_trees() + x.row_cost()));
        // As many rows as leave room in the second-level cache for a tree to be used again.
        let size = (32_768 / (x.row_cost() + self.width()))
            .clamp(128, 1024)
            .min(n.div_ceil(ctx.threads()));
        ctx.for_each_with(
            chunks(n, size).zip(results.chunks_mut(size)),
            Vec::new,
            |scratch, (rows, out)| each(rows, out, scratch),
        )?;
        Ok(results)
    }

    /// Adds `share` of a leaf's entries to `sums`.
    #[inline(always)]
    pub(crate) fn add_leaf(&self, leaf: usize, share: f64, sums: &mut [f64]) {
        let bits = self.steps[leaf].threshold.to_bits() ^ NAN_BITS;
        let (start, count) =
            ((bits >> COUNT_BITS) as usize, bits as usize & ((1 << COUNT_BITS) - 1));
        for &(slot, amount) in &self.entries[start..start + count] {
            sums[slot as usize] += share * amount;
        }
    }

    /// Calls `reach` with each row's place in `rows`, a tree, a leaf and the row's share in it. For
    /// any one row, the trees come in order.
    #[inline(always)]
    fn visit(
        &self,
        x: Data,
        rows: Range<usize>,
        shares: bool,
        dense: &mut Vec<f64>,
        mut reach: impl FnMut(usize, usize, usize, f64),
    ) -> Result<()> {
        let is_plain = x.all_finite(rows.clone());
        if !is_plain {
            x.check_rows_allowing_nan(rows.clone())?;
        }
        let is_quick = is_plain && !self.has_categories;
        typed!(x, typed => match typed {
            Rows::Dense(matrix) if is_quick && rows.len() >= 2 * ROWS_ABREAST => {
                let (d, values) = (self.n_features, &matrix.values()[rows.start * self.n_features..rows.end * self.n_features]);
                for (tree, &root) in self.roots.iter().enumerate() {
                    for group in chunks(rows.len(), ROWS_ABREAST) {
                        let starts: [usize; ROWS_ABREAST] = std::array::from_fn(|lane| (group.start + lane).min(group.end - 1) * d);
                        let leaves = self.walk_abreast([root; ROWS_ABREAST], values, starts);
                        group.zip(leaves).for_each(|(row, leaf)| reach(row, tree, leaf as usize, 1.0));
                    }
                }
            }
            Rows::Dense(matrix) if !is_quick => {
                for tree in 0..self.n_trees() {
                    for (place, row) in rows.clone().enumerate() {
                        self.walk(tree, shares, |feature| matrix.row(row)[feature].f64(), |leaf, share| reach(place, tree, leaf, share));
                    }
                }
            }
            _ => for (place, row) in rows.enumerate() {
                match typed.row(row) {
                    Row::Dense(values) => self.walk_trees(values, |tree, leaf| reach(place, tree, leaf, 1.0)),
                    sparse => {
                        dense.resize(self.n_features, 0.0);
                        sparse.for_each(|column, value| dense[column] = value);
                        if is_quick {
                            self.walk_trees(dense, |tree, leaf| reach(place, tree, leaf, 1.0));
                        } else {
                            (0..self.n_trees()).for_each(|tree| self.walk(tree, shares, |feature| dense[feature], |leaf, share| reach(place, tree, leaf, share)));
                        }
                        sparse.for_each(|column, _| dense[column] = 0.0);
                    }
                }
            },
        });
        Ok(())
    }

    /// One row down every tree.
    #[inline(always)]
    fn walk_trees<T: Float>(&self, row: &[T], mut reach: impl FnMut(usize, usize)) {
        let (groups, rest) = self.roots.as_chunks::<TREES_ABREAST>();
        let mut tree = 0..;
        for &roots in groups {
            self.walk_abreast(roots, row, [0; TREES_ABREAST])
                .into_iter()
                .zip(&mut tree)
                .for_each(|(leaf, tree)| reach(tree, leaf as usize));
        }
        for roots in rest.chunks(4) {
            let leaves = self.walk_abreast(
                std::array::from_fn(|lane| roots[lane.min(roots.len() - 1)]),
                row,
                [0; 4],
            );
            leaves
                .into_iter()
                .take(roots.len())
                .zip(&mut tree)
                .for_each(|(leaf, tree)| reach(tree, leaf as usize));
        }
    }

    /// Walks from each of the roots `at` with the row that `starts` there in `values`.
    #[inline(always)]
    fn walk_abreast<T: Float, const N: usize>(
        &self,
        mut at: [u32; N],
        values: &[T],
        starts: [usize; N],
    ) -> [u32; N] {
        assert!(
            !self.has_categories
                && starts.iter().all(|start| start + self.n_features <= values.len())
        );
        loop {
            let mut moved = 0;
            for (at, start) in at.iter_mut().zip(starts) {
                #[allow(unsafe_code)]
                // SAFETY: `at` is a root or was stepped to. `lay_out` gives an inner step, with no
                // categories, two children, and a leaf never steps on. A tree's features are below
                // `n_features`, and the assertion leaves room for that many.
                let (step, value) = unsafe {
                    let step = self.steps.get_unchecked(*at as usize);
                    (step, values.get_unchecked(start + step.feature as usize))
                };
                let next = step.first + u32::from(value.f64() > step.threshold);
                moved |= next ^ *at;
                *at = next;
            }
            if moved == 0 {
                return at;
            }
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
        mut reach: impl FnMut(usize, f64),
    ) {
        let (mut at, mut share, mut others) = (self.roots[tree] as usize, 1.0, Vec::new());
        loop {
            let Step { threshold, feature, first } = self.steps[at];
            if threshold.is_nan() {
                reach(at, share);
                let Some(other) = others.pop() else { return };
                (at, share) = other;
                continue;
            }
            let (value, test) = (value(feature as usize), self.details[at].test);
            at = first as usize
                + match self.unusual.get(test as usize) {
                    None if value.is_nan() => !test as usize,
                    None => usize::from(value > threshold),
                    Some((test, parts)) => test.route(value).unwrap_or_else(|| {
                        if !shares {
                            return (1..parts.len()).fold(0, |best, child| {
                                if parts[child] > parts[best] { child } else { best }
                            });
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
