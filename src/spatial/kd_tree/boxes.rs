//! The bounding boxes of a KD-tree: fitting them, and keeping them tight as points move or go.
//!
//! A point that moves stays in its leaf. Searches rely on the boxes alone and not on the splits, so
//! they stay exact, and only slow down as boxes come to overlap.

use super::layout::{Child, Intervals, KdTree, Node, ROOT};
use crate::{Context, MatrixView, Result};

/// The nodes in one parallel task.
const NODES_PER_TASK: usize = 64;

impl KdTree {
    /// Fits every box: those of the leaves in parallel, and then the rest from the bottom up.
    pub fn fit_all_boxes(&mut self, ctx: Context) -> Result<()> {
        let n_dims = self.n_dims();
        let coordinates = self.coordinates.view();
        let boxes = self.boxes.chunks_mut(NODES_PER_TASK * n_dims);
        ctx.for_each(self.nodes.chunks(NODES_PER_TASK).zip(boxes), |(nodes, boxes)| {
            for (node, boxes) in nodes.iter().zip(boxes.chunks_exact_mut(n_dims)) {
                fit_leaf_boxes(node, coordinates, boxes);
            }
            Ok(())
        })?;

        for node in (0..self.nodes.len()).rev() {
            for lane in 0..self.nodes[node].n_children {
                let child = Child { node, lane };
                if !self.is_leaf(child) {
                    self.fit_box(child);
                }
            }
        }
        Ok(())
    }

    /// Moves the point at `position`.
    pub fn move_point(&mut self, position: usize, point: &[f64]) {
        self.set_point(position, |dim| point[dim]);
    }

    /// Removes the point at `position`. No search finds it afterwards, under a metric that is a sum
    /// of squares.
    pub fn remove_point(&mut self, position: usize) {
        self.set_point(position, |_| f64::NAN);
    }

    /// Writes the point at `position`, or NaNs to remove it, and leaves the boxes to a later
    /// [`Self::fit_all_boxes`].
    pub fn write_point(&mut self, position: usize, coordinate: impl Fn(usize) -> f64) {
        for dim in 0..self.n_dims() {
            self.coordinates.row_mut(dim)[position] = coordinate(dim);
        }
    }

    fn set_point(&mut self, position: usize, coordinate: impl Fn(usize) -> f64) {
        self.write_point(position, coordinate);
        self.refit_path(ROOT, position);
    }

    /// Refits the boxes below `node` that hold `position`, from the leaf upwards, and stops at the
    /// first that does not change. Returns whether the topmost changed.
    fn refit_path(&mut self, node: usize, position: usize) -> bool {
        let child = self.child_holding(node, position);
        let may_change = self.node_of(child).is_none_or(|below| self.refit_path(below, position));
        may_change && self.fit_box(child)
    }

    /// Sets a child's box from its points or its children's boxes. Returns whether it changed.
    fn fit_box(&mut self, child: Child) -> bool {
        let n_dims = self.n_dims();
        let below = self.node_of(child);
        let mut changed = false;
        for dim in 0..n_dims {
            let (low, high) = match below {
                None => min_and_max(&self.coordinates.row(dim)[self.positions(child)]),
                Some(node) => {
                    let intervals = &self.intervals(node)[dim];
                    let (low, _) = min_and_max(&intervals.low);
                    let (_, high) = min_and_max(&intervals.high);
                    (low, high)
                }
            };

            let intervals = &mut self.boxes[child.node * n_dims + dim];
            changed |= low != intervals.low[child.lane] || high != intervals.high[child.lane];
            intervals.low[child.lane] = low;
            intervals.high[child.lane] = high;
        }
        changed
    }
}

/// Fits the boxes of those children of `node` that are leaves.
fn fit_leaf_boxes(node: &Node, coordinates: MatrixView<f64>, boxes: &mut [Intervals]) {
    for (intervals, values) in boxes.iter_mut().zip(coordinates.rows()) {
        for lane in (0..node.n_children).filter(|&lane| node.child_node(lane).is_none()) {
            let (low, high) = min_and_max(&values[node.positions(lane)]);
            intervals.low[lane] = low;
            intervals.high[lane] = high;
        }
    }
}

/// The smallest and the largest of `values`, ignoring NaNs, or +∞ and -∞ if there are none.
#[inline(always)]
fn min_and_max(values: &[f64]) -> (f64, f64) {
    let mut min = f64::INFINITY;
    let mut max = f64::NEG_INFINITY;
    for &value in values {
        min = if value < min { value } else { min };
        max = if value > max { value } else { max };
    }
    (min, max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    fn assert_boxes_are_tight(tree: &KdTree) {
        for (node, Node { n_children, .. }) in tree.nodes.iter().enumerate() {
            for lane in 0..*n_children {
                for (dim, intervals) in tree.intervals(node).iter().enumerate() {
                    let values = &tree.coordinates.row(dim)[tree.positions(Child { node, lane })];
                    let min = values.iter().copied().fold(f64::INFINITY, f64::min);
                    let max = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                    assert_eq!([intervals.low[lane], intervals.high[lane]], [min, max]);
                }
            }
        }
    }

    #[test]
    fn boxes_stay_tight_as_points_move_and_go() {
        let x = testing::table(Hazard::WildRow, 701, 3, 0);
        let mut tree = KdTree::new(x.view(), Context::default()).unwrap();
        assert!(tree.nodes.len() > 1);
        assert_boxes_are_tight(&tree);

        (0..150).for_each(|position| tree.remove_point(position));
        (150..701).step_by(7).for_each(|position| tree.move_point(position, x.row(position)));
        assert_boxes_are_tight(&tree);
    }
}
