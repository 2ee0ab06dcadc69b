//! Path-dependent values of a tree that never shares a row, with rows in the vector lanes.
//!
//! An edge changes the factor `f` of one feature, and so its logarithmic derivative `g`. On the way
//! down, the product `P` at each quadrature point is multiplied by the ratio of the new factor to
//! the old. On the way up, `H`, the sum of `v P` over the leaves below, is passed to the parent,
//! and the feature is credited with the integral of `H` times the change in `g`. Along a path those
//! changes add up to the leaf's own `g`. In the same way, an edge changes `g_i g_j` by its change
//! in `g_i` times the present `g_j`, which gives the interactions.
//!
//! The zero fraction is the same for all rows, and the one fraction is 1 while a row *follows* the
//! path's splits on the feature, and then 0. So an edge has only three cases, whose coefficients
//! are worked out once for the block, and a row needs no division and no branch.
//!
//! A row costs O(nodes × points) for each column, and interactions cost that for each distinct
//! feature on a path.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::Zeroable;
use fearless_simd::{f64x8, mask64x8};

use super::block::{Block, LANES, Lanes, Totals};
use super::quadrature::{BATCH, Batch};
use super::survey::{NODE_WORK, SurveyedTree};
use super::walk::{Edge, Pacer, Step, Walk};
use crate::parallel::chunks;
use crate::simd::{Select, Simd, SimdBase, set_bits, vectorized};
use crate::tree::model::split::{Missing, Split};
use crate::{Context, Result, memory};

/// The most columns of one walk, which are the bits of a `u32`.
const MAX_COLUMNS: usize = 32;

/// A categorical split of up to this many categories is routed by comparing a vector with each. A
/// longer list is searched for each row. The value is a heuristic.
const MAX_COMPARED_CATEGORIES: usize = 64;

/// A vector of rows at each point of a batch.
type AtPoints = [Lanes; BATCH];

/// What an edge does to the factor of its feature, at each point of a batch.
///
/// A row either goes on following the feature's splits, or leaves them at this edge, or has left
/// them before. In the last case the factor is scaled by the cover fraction, and `g` is unchanged.
#[derive(Clone, Copy, Zeroable)]
struct Coefficients {
    zero_fraction: f64,
    cover_fraction: f64,
    /// One over the factor of a row that follows.
    inverse: [f64; BATCH],
    /// The ratio of the new factor to the old.
    ratio_if_following: [f64; BATCH],
    ratio_if_leaving: [f64; BATCH],
    /// The change in `g`, times the point's weight.
    credit_if_following: [f64; BATCH],
    credit_if_leaving: [f64; BATCH],
}

/// The state of a vector of rows at one node of the path.
#[derive(Clone, Copy, Zeroable)]
struct Cell {
    /// The one fraction of the feature of the edge above the node.
    one_fraction: Lanes,
    /// The position of the child that the node's split chooses.
    choice: Lanes,
    /// `P`, over the edges from the root to the node.
    product: AtPoints,
}

/// The state of each node of the path, by depth.
#[derive(Default)]
pub struct Scratch {
    coefficients: Vec<Coefficients>,
    /// A cell for each vector.
    cells: Vec<Cell>,
    /// `H`, for each column and vector.
    sums: Vec<AtPoints>,
    /// A bit for each column of `sums` that has been written. Few classes occur in a small subtree.
    columns_in_use: Vec<u32>,
    pacer: Pacer,
}

/// The scratch memory of one row, in a tree of this `depth` and number of columns.
pub fn bytes_per_row(depth: usize, n_columns: usize) -> usize {
    (depth + 1) * (size_of::<Cell>() + n_columns.min(MAX_COLUMNS) * size_of::<AtPoints>()) / LANES
}

/// Adds the values of `tree` for the rows of `block` to `totals`.
pub fn add_tree<'a>(
    tree: SurveyedTree<'a>,
    block: &Block,
    totals: &mut Totals,
    walk: &mut Walk<'a>,
    scratch: &mut Scratch,
    ctx: Context,
) -> Result<()> {
    let width = tree.member.tree.outputs().width();
    for columns in chunks(width, MAX_COLUMNS) {
        scratch.prepare(tree.shape.depth, columns.len(), block.n_vectors())?;
        for batch in tree.rule {
            walk.start(tree.shape.depth, tree.slots)?;
            let pass = Pass::new(tree, block, batch, columns.clone());
            if totals.layout.has_interactions {
                vectorized!(simd => pass.run::<_, true>(simd, walk, scratch, totals, ctx))?;
            } else {
                vectorized!(simd => pass.run::<_, false>(simd, walk, scratch, totals, ctx))?;
            }
        }
    }
    Ok(())
}

impl Scratch {
    /// Makes room for a tree, and sets the root's state, in which every factor is 1.
    fn prepare(&mut self, depth: usize, n_columns: usize, n_vectors: usize) -> Result<()> {
        grow(&mut self.coefficients, depth + 1)?;
        grow(&mut self.columns_in_use, depth + 1)?;
        grow(&mut self.cells, (depth + 1) * n_vectors)?;
        grow(&mut self.sums, (depth + 1) * n_columns * n_vectors)?;

        let ones = Lanes([1.0; LANES]);
        self.coefficients[0].zero_fraction = 1.0;
        self.coefficients[0].inverse = [1.0; BATCH];
        let root = Cell { one_fraction: ones, choice: ones, product: [ones; BATCH] };
        self.cells[..n_vectors].fill(root);
        Ok(())
    }
}

fn grow<T: Zeroable + Clone>(values: &mut Vec<T>, len: usize) -> Result<()> {
    memory::resize(values, len.max(values.len()), T::zeroed())
}

/// One walk over a tree, for one batch of points and some of the tree's columns.
struct Pass<'a, 'b> {
    tree: SurveyedTree<'a>,
    block: &'b Block,
    batch: Batch,
    /// `g` of a row that has left, at each point.
    derivative_if_left: [f64; BATCH],
    columns: Range<usize>,
}

impl<'a, 'b> Pass<'a, 'b> {
    fn new(tree: SurveyedTree<'a>, block: &'b Block, batch: &Batch, columns: Range<usize>) -> Self {
        let derivative_if_left = batch.complements.map(|complement| -1.0 / complement);
        Self { tree, block, batch: *batch, derivative_if_left, columns }
    }

    #[inline(always)]
    fn run<S: Simd, const INTERACTIONS: bool>(
        &self,
        simd: S,
        walk: &mut Walk<'a>,
        scratch: &mut Scratch,
        totals: &mut Totals,
        ctx: Context,
    ) -> Result<()> {
        let member = self.tree.member;
        scratch.columns_in_use[0] = 0;
        while let Some(step) = walk.step(member.tree, self.tree.slots) {
            match step {
                Step::Down(edge) => {
                    self.descend(simd, &edge, scratch);
                    scratch.pacer.record(NODE_WORK + self.block.n_rows() * BATCH, ctx)?;
                }
                Step::Up(edge) if edge.child.is_leaf() => {
                    for (column, value) in edge.child.prediction() {
                        if self.columns.contains(&(column as usize)) {
                            let column = column as usize - self.columns.start;
                            let leaf = Some(member.scale * value);
                            self.ascend::<S, INTERACTIONS>(
                                simd, &edge, column, leaf, walk, scratch, totals,
                            );
                        }
                    }
                }
                Step::Up(edge) => {
                    for column in set_bits(scratch.columns_in_use[edge.depth].into()) {
                        self.ascend::<S, INTERACTIONS>(
                            simd, &edge, column, None, walk, scratch, totals,
                        );
                    }
                }
            }
        }
        Ok(())
    }

    /// Works out the coefficients of `edge`, and the state of its child unless that is a leaf.
    #[inline(always)]
    fn descend<S: Simd>(&self, simd: S, edge: &Edge, scratch: &mut Scratch) {
        let n = self.block.n_vectors();
        let coefficients = self.coefficients(edge, &scratch.coefficients[edge.previous]);
        scratch.coefficients[edge.depth] = coefficients;

        let (above, below) = scratch.cells.split_at_mut(edge.depth * n);
        if edge.position == 0 {
            let parent = &mut above[(edge.depth - 1) * n..];
            route(simd, edge.split(), self.block.vectors(edge.slot), parent);
        }
        if edge.child.is_leaf() {
            return;
        }

        scratch.columns_in_use[edge.depth] = 0;
        let parent = &above[(edge.depth - 1) * n..][..n];
        let previous = &above[edge.previous * n..][..n];
        for (i, cell) in below[..n].iter_mut().enumerate() {
            let cases = Cases::new(simd, edge, &parent[i], &previous[i]);
            store(cases.follows.select(splat(simd, 1.0), splat(simd, 0.0)), &mut cell.one_fraction);
            for q in 0..BATCH {
                let ratio = cases.ratio(simd, &coefficients, q);
                store(load(simd, &parent[i].product[q]) * ratio, &mut cell.product[q]);
            }
        }
    }

    /// The coefficients of `edge`, from those of the `previous` edge on its feature.
    #[inline(always)]
    fn coefficients(&self, edge: &Edge, previous: &Coefficients) -> Coefficients {
        let Batch { points, complements, weights } = self.batch;
        let cover_fraction = edge.cover_fraction();
        let zero_fraction = previous.zero_fraction * cover_fraction;
        let lost = previous.zero_fraction - zero_fraction;

        let mut new = Coefficients { zero_fraction, cover_fraction, ..Zeroable::zeroed() };
        for q in 0..BATCH {
            let factor_if_leaving = zero_fraction * complements[q];
            let factor_if_following = factor_if_leaving + points[q];
            let weight = weights[q] * previous.inverse[q];
            new.inverse[q] = 1.0 / factor_if_following;
            new.ratio_if_following[q] = factor_if_following * previous.inverse[q];
            new.ratio_if_leaving[q] = factor_if_leaving * previous.inverse[q];
            // These are differences of `g`, put over a common denominator so that nothing cancels.
            new.credit_if_following[q] = weight * lost * new.inverse[q];
            new.credit_if_leaving[q] = weight * self.derivative_if_left[q];
        }
        new
    }

    /// For one `column`, credits the feature of `edge`, and adds the child's `H` to the parent's.
    /// If the child is a `leaf`, its `H` is worked out here from its value.
    #[inline(always)]
    #[allow(clippy::too_many_arguments)]
    fn ascend<S: Simd, const INTERACTIONS: bool>(
        &self,
        simd: S,
        edge: &Edge,
        column: usize,
        leaf: Option<f64>,
        walk: &Walk,
        scratch: &mut Scratch,
        totals: &mut Totals,
    ) {
        let n = self.block.n_vectors();
        let coefficients = scratch.coefficients[edge.depth].scaled(leaf.unwrap_or(1.0));
        let parent = &scratch.cells[(edge.depth - 1) * n..][..n];
        let previous = &scratch.cells[edge.previous * n..][..n];

        let start = |depth: usize| (depth * self.columns.len() + column) * n;
        let (above, below) = scratch.sums.split_at_mut(start(edge.depth));
        let parent_sums = &mut above[start(edge.depth - 1)..][..n];
        let child_sums = &below[..n];
        let is_first = scratch.columns_in_use[edge.depth - 1] & (1 << column) == 0;
        scratch.columns_in_use[edge.depth - 1] |= 1 << column;

        let output = self.tree.member.column.unwrap_or(self.columns.start + column);
        let layout = totals.layout;
        let totals = &mut *totals.values;
        let start_of = |other: usize| layout.range(output, edge.slot, other).start;
        let own_start = start_of(edge.slot);
        let zero = splat(simd, 0.0);
        let is_first = splat(simd, f64::from(is_first)).simd_gt(zero);
        for i in 0..n {
            let cases = Cases::new(simd, edge, &parent[i], &previous[i]);
            let mut credits = [zero; BATCH];
            for q in 0..BATCH {
                let sum = match leaf {
                    Some(_) => {
                        load(simd, &parent[i].product[q]) * cases.ratio(simd, &coefficients, q)
                    }
                    None => load(simd, &child_sums[i][q]),
                };
                let earlier = is_first.select(zero, load(simd, &parent_sums[i][q]));
                store(earlier + sum, &mut parent_sums[i][q]);
                credits[q] = sum * cases.credit(simd, &coefficients, q);
            }
            cases.add_integral(simd, credits, &mut totals[own_start + i * LANES..]);

            if INTERACTIONS {
                for other in walk.last_edges().filter(|other| other.slot != edge.slot) {
                    let own = &scratch.coefficients[other.depth];
                    let cell = &scratch.cells[other.depth * n + i];
                    let terms = self.times_derivative(simd, credits, own, cell);
                    cases.add_integral(
                        simd,
                        terms,
                        &mut totals[start_of(other.slot) + i * LANES..],
                    );
                }
            }
        }
    }

    /// `terms` times `g` of the feature whose last edge has these `coefficients` and this `cell`.
    #[inline(always)]
    fn times_derivative<S: Simd>(
        &self,
        simd: S,
        mut terms: [f64x8<S>; BATCH],
        coefficients: &Coefficients,
        cell: &Cell,
    ) -> [f64x8<S>; BATCH] {
        let follows = load(simd, &cell.one_fraction).simd_gt(splat(simd, 0.0));
        for (q, term) in terms.iter_mut().enumerate() {
            let if_following = (1.0 - coefficients.zero_fraction) * coefficients.inverse[q];
            let if_left = self.derivative_if_left[q];
            *term *= follows.select(splat(simd, if_following), splat(simd, if_left));
        }
        terms
    }
}

impl Coefficients {
    /// These, with every ratio of factors multiplied by `scale`.
    #[inline(always)]
    fn scaled(self, scale: f64) -> Self {
        Self {
            cover_fraction: scale * self.cover_fraction,
            ratio_if_following: from_fn(|q| scale * self.ratio_if_following[q]),
            ratio_if_leaving: from_fn(|q| scale * self.ratio_if_leaving[q]),
            ..self
        }
    }
}

/// Which case of an edge each row of a vector is in.
#[derive(Clone, Copy)]
struct Cases<S: Simd> {
    /// Whether the row follows the splits on the feature that are above the edge.
    followed: mask64x8<S>,
    /// Whether it follows the edge as well.
    follows: mask64x8<S>,
}

impl<S: Simd> Cases<S> {
    #[inline(always)]
    fn new(simd: S, edge: &Edge, parent: &Cell, previous: &Cell) -> Self {
        let followed = load(simd, &previous.one_fraction).simd_gt(splat(simd, 0.0));
        let position = splat(simd, f64::from(edge.position as u32));
        Self { followed, follows: followed & load(simd, &parent.choice).simd_eq(position) }
    }

    #[inline(always)]
    fn ratio(self, simd: S, coefficients: &Coefficients, q: usize) -> f64x8<S> {
        let if_following = splat(simd, coefficients.ratio_if_following[q]);
        let if_leaving = splat(simd, coefficients.ratio_if_leaving[q]);
        let if_left = splat(simd, coefficients.cover_fraction);
        self.follows.select(if_following, self.followed.select(if_leaving, if_left))
    }

    /// The credit of a row that had not left before. [`Cases::add_integral`] drops the others.
    #[inline(always)]
    fn credit(self, simd: S, coefficients: &Coefficients, q: usize) -> f64x8<S> {
        let if_following = splat(simd, coefficients.credit_if_following[q]);
        self.follows.select(if_following, splat(simd, coefficients.credit_if_leaving[q]))
    }

    /// Adds the sum of `terms` to the front of `totals`, for the rows that had not left before.
    #[inline(always)]
    fn add_integral(self, simd: S, [a, b, c, d]: [f64x8<S>; BATCH], totals: &mut [f64]) {
        let totals = &mut totals[..LANES];
        let integral = self.followed.select((a + b) + (c + d), splat(simd, 0.0));
        (f64x8::from_slice(simd, totals) + integral).store_slice(totals);
    }
}

/// Sets the `choice` of each cell to what [`Split::route`] gives for the `values`.
#[inline(always)]
fn route<S: Simd>(simd: S, split: Split, values: &[Lanes], cells: &mut [Cell]) {
    let position_of = |value: f64| split.route(value).unwrap_or(0) as f64;
    let first = splat(simd, 0.0);
    let second = splat(simd, 1.0);
    for (values, cell) in values.iter().zip(cells) {
        let x = load(simd, values);
        let choice = match split {
            Split::Threshold { threshold, missing: Missing::First, .. } => {
                x.simd_gt(splat(simd, threshold)).select(second, first)
            }
            Split::Threshold { threshold, .. } => {
                x.simd_le(splat(simd, threshold)).select(first, second)
            }
            Split::Subset { categories, missing, .. }
                if categories.len() <= MAX_COMPARED_CATEGORIES =>
            {
                let mut is_listed = first;
                for &category in categories {
                    is_listed = x.simd_eq(splat(simd, category.into())).select(second, is_listed);
                }
                if missing == Missing::First { is_listed } else { second - is_listed }
            }
            _ => load(simd, &Lanes(values.0.map(position_of))),
        };
        store(choice, &mut cell.choice);
    }
}

#[inline(always)]
fn splat<S: Simd>(simd: S, value: f64) -> f64x8<S> {
    f64x8::splat(simd, value)
}

#[inline(always)]
fn load<S: Simd>(simd: S, lanes: &Lanes) -> f64x8<S> {
    f64x8::from_slice(simd, &lanes.0)
}

#[inline(always)]
fn store<S: Simd>(vector: f64x8<S>, lanes: &mut Lanes) {
    vector.store_slice(&mut lanes.0);
}
