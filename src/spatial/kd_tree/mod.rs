//! A KD-tree (Friedman, Bentley and Finkel, 1977), laid out for vector instructions.
//!
//! Three levels of splits make one node of up to eight children, whose bounding boxes lie across
//! the lanes of a vector. Points are stored by column in the order of the leaves, so a leaf too is
//! measured eight at a time. Building is O(n log n) whatever the ties, and in few dimensions a
//! search visits O(log n) nodes.

mod build;
mod search;

use std::ops::Range;

pub(crate) use search::{Frame, Visitor};

use crate::{Matrix, Metric, Result, memory};

/// The children of a node, and the points measured at once.
pub(crate) const WIDTH: usize = 8;

pub(crate) struct KdTree {
    /// The row of the data at each position.
    rows: Vec<u32>,
    /// A row for each dimension, and `WIDTH` columns of padding. A removed point is NaN.
    columns: Matrix<f64>,
    /// The root first, and every node before its children.
    nodes: Vec<Node>,
    /// For each node and dimension, the low and the high sides of the children's boxes.
    boxes: Vec<Sides>,
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Sides {
    low: [f64; WIDTH],
    high: [f64; WIDTH],
}

#[derive(Clone, Default)]
struct Node {
    n_children: usize,
    /// Child `c` has the positions `starts[c]..starts[c + 1]`.
    starts: [u32; WIDTH + 1],
    /// The node of each child; 0 for a leaf.
    children: [u32; WIDTH],
    /// The lowest row of the data in each child.
    first_rows: [u32; WIDTH],
}

impl Node {
    #[inline(always)]
    fn positions(&self, lane: usize) -> Range<usize> {
        self.starts[lane] as usize..self.starts[lane + 1] as usize
    }
}

/// A node's child.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Child {
    pub node: usize,
    pub lane: usize,
}

impl KdTree {
    /// Whether a tree can bound this metric.
    pub fn supports(metric: Metric) -> bool {
        !matches!(metric, Metric::Cosine | Metric::Hamming)
    }

    pub fn n_dims(&self) -> usize {
        self.columns.n_rows()
    }

    /// The row of the data at each position.
    #[inline(always)]
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Copies out the point at `position`.
    #[inline(always)]
    pub fn read_point(&self, position: usize, out: &mut [f64]) {
        out.iter_mut()
            .zip(self.columns.view().rows())
            .for_each(|(out, column)| *out = column[position]);
    }

    #[inline(always)]
    pub fn first_row(&self, child: Child) -> u32 {
        self.nodes[child.node].first_rows[child.lane]
    }

    #[inline(always)]
    pub fn positions(&self, child: Child) -> Range<usize> {
        self.nodes[child.node].positions(child.lane)
    }

    #[inline(always)]
    pub fn is_leaf(&self, child: Child) -> bool {
        self.nodes[child.node].children[child.lane] == 0
    }

    /// The leaves, in the order of their positions.
    pub fn leaves(&self) -> Result<Vec<Child>> {
        let children = self
            .nodes
            .iter()
            .enumerate()
            .flat_map(|(node, n)| (0..n.n_children).map(move |lane| Child { node, lane }));
        let mut leaves = memory::collect(children.filter(|&child| self.is_leaf(child)))?;
        leaves.sort_unstable_by_key(|&leaf| self.positions(leaf).start);
        Ok(leaves)
    }

    #[inline(always)]
    fn sides(&self, node: usize) -> &[Sides] {
        &self.boxes[node * self.n_dims()..][..self.n_dims()]
    }

    /// Copies out the corners of a child's box.
    #[inline(always)]
    pub fn read_box(&self, child: Child, low: &mut [f64], high: &mut [f64]) {
        for (sides, (low, high)) in self.sides(child.node).iter().zip(low.iter_mut().zip(high)) {
            *low = sides.low[child.lane];
            *high = sides.high[child.lane];
        }
    }

    /// A value for every child: `of_leaf` of a leaf's positions, and else `join` of its children's.
    pub fn summarise<T: Copy + Default>(
        &self,
        of_leaf: impl Fn(Range<usize>) -> T,
        join: impl Fn(T, T) -> T,
    ) -> Result<Vec<[T; WIDTH]>> {
        let mut values = memory::filled([T::default(); WIDTH], self.nodes.len())?;
        for (index, node) in self.nodes.iter().enumerate().rev() {
            for lane in 0..node.n_children {
                values[index][lane] = match node.children[lane] as usize {
                    0 => of_leaf(node.positions(lane)),
                    child => values[child][1..self.nodes[child].n_children]
                        .iter()
                        .fold(values[child][0], |a, &b| join(a, b)),
                };
            }
        }
        Ok(values)
    }

    /// Fills an empty `path` with the children that hold `position`, from its leaf up to the root's.
    pub fn write_path(&self, position: usize, path: &mut Vec<Child>) {
        let below = |above: &Child| {
            Some(self.nodes[above.node].children[above.lane] as usize).filter(|&node| node != 0)
        };
        let down = std::iter::successors(Some(self.child_at(0, position)), |above| {
            Some(self.child_at(below(above)?, position))
        });
        path.extend(down);
        path.reverse();
    }

    fn child_at(&self, node: usize, position: usize) -> Child {
        let Node { n_children, starts, .. } = &self.nodes[node];
        Child {
            node,
            lane: starts[1..*n_children]
                .iter()
                .filter(|&&start| start as usize <= position)
                .count(),
        }
    }

    /// Moves the point at `position`, or with `None` removes it, and refits the boxes above it.
    pub fn set_point(&mut self, position: usize, point: Option<&[f64]>) {
        for dim in 0..self.n_dims() {
            self.columns.row_mut(dim)[position] = point.map_or(f64::NAN, |point| point[dim]);
        }
        self.refit(0, position);
    }

    /// Returns whether the box of the child of `node` that holds `position` changed.
    fn refit(&mut self, node: usize, position: usize) -> bool {
        let child = self.child_at(node, position);
        let below = self.nodes[node].children[child.lane] as usize;
        (below == 0 || self.refit(below, position)) && self.fit(child)
    }

    /// Sets a child's box from its points or its children's boxes. Returns whether that changed it.
    fn fit(&mut self, child: Child) -> bool {
        let d = self.n_dims();
        let below = self.nodes[child.node].children[child.lane] as usize;
        let mut changed = false;
        for dim in 0..d {
            let range = match below {
                0 => extent(&self.columns.row(dim)[self.positions(child)]),
                _ => {
                    (extent(&self.sides(below)[dim].low).0, extent(&self.sides(below)[dim].high).1)
                }
            };
            let sides = &mut self.boxes[child.node * d + dim];
            changed |= range != (sides.low[child.lane], sides.high[child.lane]);
            (sides.low[child.lane], sides.high[child.lane]) = range;
        }
        changed
    }
}

/// The least and the greatest of `values`, NaNs aside; +∞ and -∞ if there are none.
#[inline(always)]
fn extent(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| {
        (if value < low { value } else { low }, if value > high { value } else { high })
    })
}
