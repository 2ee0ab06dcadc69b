//! Partial dependence by a weighted walk of each tree (Friedman, 2001, "Greedy function
//! approximation: a gradient boosting machine", section 8.2).
//!
//! A point of the grid has values for a few target features. It follows its own branch at a split
//! on one of them, and takes every branch of any other split, in proportion to the training weight.
//!
//! Those proportions are the same for all points. So each tree is first cut at its target splits
//! into regions, and the leaves of a region are summed once. A tree then costs one pass over its
//! nodes, and a point only the target splits that it reaches.

use super::ensemble::{Aggregation, Ensemble, Member};
use super::tree::{Node, Tree};
use crate::error::{require, require_size};
use crate::parallel::chunks;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The points walked between two checks for cancellation. The value is a heuristic.
const POINTS_PER_CHECK: usize = 64;

impl Ensemble<'_> {
    /// The mean prediction at each row of `grid`, which has a column for each of the `features`.
    /// The mean is over the other features, as the training weights of the nodes record them.
    ///
    /// # Errors
    /// If the ensemble is not valid, a feature does not exist, or the grid has another width.
    pub fn partial_dependence(
        &self,
        features: &[usize],
        grid: MatrixView<f64>,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        self.check()?;
        require_size("the number of columns of the grid", grid.n_cols(), features.len())?;
        let n_features = self.members[0].tree.n_features();
        for &feature in features {
            require(feature < n_features, "a feature", "below the number of features", feature)?;
        }

        let width = self.outputs.width();
        let n_trees = self.members.len();
        let n_nodes: usize = self.members.iter().map(|member| member.tree.n_nodes()).sum();
        let work = n_nodes.saturating_mul(grid.n_rows());
        let add_trees = |(): &mut (), batch: std::ops::Range<usize>, sums: &mut [f64]| {
            let mut members = self.members[batch].iter();
            members.try_for_each(|member| add_tree(member, features, grid, sums, ctx))
        };
        let len = grid.n_rows().saturating_mul(width);
        let mut sums =
            ctx.for_work(work).sum(chunks(n_trees, 1), work / n_trees, len, add_trees)?;

        let mut divisors = memory::filled(1, width)?;
        if self.aggregation == Aggregation::Mean {
            self.count_trees(&mut divisors);
        }
        for (index, sum) in sums.iter_mut().enumerate() {
            let column = index % width;
            let base_score = self.base_scores.get(column).unwrap_or(&0.0);
            *sum = base_score + *sum / divisors[column].max(1) as f64;
        }
        Matrix::new(sums, grid.n_rows(), width)
    }
}

/// Adds one tree's partial dependence to `sums`, which has a row for each point.
fn add_tree(
    member: &Member,
    features: &[usize],
    grid: MatrixView<f64>,
    sums: &mut [f64],
    ctx: Context,
) -> Result<()> {
    let regions = Regions::of(member.tree, features)?;
    let width = sums.len() / grid.n_rows().max(1);
    let mut pending = memory::with_capacity(regions.last_exits.len())?;
    for point in 0..grid.n_rows() {
        if point.is_multiple_of(POINTS_PER_CHECK) {
            ctx.check_interrupt()?;
        }
        let out = &mut sums[point * width + member.column.unwrap_or(0)..];
        pending.push((0, member.scale));
        while let Some((region, scale)) = pending.pop() {
            out.iter_mut().zip(regions.sums(region)).for_each(|(out, sum)| *out += scale * sum);
            for exit in regions.exits(region) {
                let split = exit.node.split().expect("an exit is a split");
                match split.route(grid.row(point)[exit.grid_column]) {
                    Some(child) => pending.push((exit.first_region + child, scale)),
                    None => {
                        let regions = (exit.first_region..).zip(weight_fractions(exit.node));
                        pending.extend(regions.map(|(region, share)| (region, scale * share)));
                    }
                }
            }
        }
    }
    Ok(())
}

/// A tree cut at its target splits. A region is the nodes that are reached from the root, or from a
/// child of a target split, without passing another target split. That of the root is the first.
struct Regions<'a> {
    width: usize,
    /// A row for each region: the sum of the predictions of its leaves, each times the fraction
    /// that the splits on other features let through from the root.
    sums: Vec<f64>,
    /// For each region, the head of the linked list of its `exits`.
    last_exits: Vec<Option<usize>>,
    exits: Vec<Exit<'a>>,
}

/// A split on a target feature.
struct Exit<'a> {
    node: Node<'a>,
    grid_column: usize,
    /// The region of the first child. Those of the other children follow it.
    first_region: usize,
    /// The exit of the same region that comes before this one.
    previous: Option<usize>,
}

impl<'a> Regions<'a> {
    fn of(tree: &'a Tree, features: &[usize]) -> Result<Self> {
        let width = tree.outputs().width();
        let mut sums: Vec<f64> = memory::zeros(width)?;
        let mut last_exits = vec![None];
        let mut exits = Vec::new();

        // Each node's region and fraction are set by its parent, which comes earlier in preorder.
        let mut arrivals = memory::filled((0, 1.0), tree.n_nodes())?;
        for node in tree.nodes() {
            let (region, fraction) = arrivals[node.index()];
            let Some(split) = node.split() else {
                for (column, value) in node.prediction() {
                    sums[region * width + column as usize] += fraction * value;
                }
                continue;
            };
            let Some(grid_column) = features.iter().position(|&j| j == split.feature()) else {
                for (child, share) in node.children().zip(weight_fractions(node)) {
                    arrivals[child.index()] = (region, fraction * share);
                }
                continue;
            };

            let first_region = last_exits.len();
            let previous = last_exits[region].replace(exits.len());
            memory::push(&mut exits, Exit { node, grid_column, first_region, previous })?;
            for child in node.children() {
                arrivals[child.index()] = (last_exits.len(), fraction);
                memory::push(&mut last_exits, None)?;
                memory::extend(&mut sums, std::iter::repeat_n(0.0, width))?;
            }
        }
        Ok(Self { width, sums, last_exits, exits })
    }

    fn sums(&self, region: usize) -> &[f64] {
        &self.sums[region * self.width..][..self.width]
    }

    fn exits(&self, region: usize) -> impl Iterator<Item = &Exit<'a>> {
        let exit = |index: Option<usize>| index.map(|index| &self.exits[index]);
        std::iter::successors(exit(self.last_exits[region]), move |later| exit(later.previous))
    }
}

/// Each child's fraction of the weight of all the children.
fn weight_fractions(node: Node<'_>) -> impl Iterator<Item = f64> {
    let total: f64 = node.children().map(Node::weight).sum();
    node.children().map(move |child| child.weight() / total)
}
