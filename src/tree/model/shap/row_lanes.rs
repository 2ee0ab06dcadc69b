//! Path-dependent values of a tree that never shares a row, with rows in the vector lanes.
//!
//! An edge changes the factor `f` of one feature, and so its logarithmic derivative `g`. On the way
//! down, the product `P` at each quadrature point is multiplied by the ratio of the new factor to
//! the old. On the way up, `H`, the sum of `v P` over the leaves below, is passed to the parent,
//! and the feature is credited with the integral of `H` times the change in `g`. Along a path those
//! changes add up to the leaf's own `g`. In the same way, an edge changes `g_i g_j` by its change
//! in `g_i` times the present `g_j`, which gives the interactions.
//!
//! A row costs O(nodes × points) for each column, and interactions cost that for each distinct
//! feature on a path.

use std::ops::Range;

use bytemuck::Zeroable;

use super::block::{Block, LANES, Lanes, Totals};
use super::lane_edge::{AtPoints, Cases, Cell, Coefficients, Points, load, route, splat, store};
use super::quadrature::BATCH;
use super::survey::{NODE_WORK, SurveyedTree};
use super::walk::{Edge, Pacer, Step, Walk};
use crate::parallel::chunks;
use crate::simd::{Select, Simd, SimdBase, set_bits, vectorized};
use crate::{Context, Result, memory};

/// The most columns of one walk, which are the bits of a `u32`.
const MAX_COLUMNS: usize = 32;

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
        scratch.prepare(tree.shape.depth, columns.len(), block)?;
        for batch in tree.rule {
            walk.start(tree.shape.depth, tree.slots)?;
            let pass = Pass { tree, block, points: Points::new(*batch), columns: columns.clone() };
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
    fn prepare(&mut self, depth: usize, n_columns: usize, block: &Block) -> Result<()> {
        let n_vectors = block.n_vectors();
        grow(&mut self.coefficients, depth + 1)?;
        grow(&mut self.columns_in_use, depth + 1)?;
        grow(&mut self.cells, (depth + 1) * n_vectors)?;
        grow(&mut self.sums, (depth + 1) * n_columns * n_vectors)?;

        let ones = Lanes([1.0; LANES]);
        self.coefficients[0] = Coefficients::root();
        let root = Cell { one_fraction: ones, choice: ones, product: [ones; BATCH] };
        self.cells[..n_vectors].fill(root);

        // The rows that pad the last vector have left every split, so they are credited nothing.
        let n_last_rows = block.n_rows() - (n_vectors - 1) * LANES;
        self.cells[n_vectors - 1].one_fraction.0[n_last_rows..].fill(0.0);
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
    points: Points,
    columns: Range<usize>,
}

impl<'a> Pass<'a, '_> {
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
        let coefficients =
            Coefficients::new(edge, &scratch.coefficients[edge.previous], &self.points);
        scratch.coefficients[edge.depth] = coefficients;

        let (above, below) = scratch.cells.split_at_mut(edge.depth * n);
        if edge.position == 0 {
            let parent = &mut above[(edge.depth - 1) * n..];
            let split = edge.split();
            route(simd, split, self.block.vectors(self.tree.slots.input_of(split)), parent);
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
        // A mask saves the loop a branch at each point.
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
                    let terms = own.times_derivative(simd, credits, cell, &self.points);
                    cases.add_integral(
                        simd,
                        terms,
                        &mut totals[start_of(other.slot) + i * LANES..],
                    );
                }
            }
        }
    }
}
