//! How a KD-tree is stored, and the ways to read it.

use std::ops::Range;

use crate::{Matrix, Result, memory};

/// The most children of a node, and the number of points scanned at once.
pub(crate) const WIDTH: usize = 8;

/// Beyond this many features no tree is built, because a search would look at nearly every row.
pub(crate) const MAX_TREE_DIMS: usize = 32;

/// The index of the root node.
pub(super) const ROOT: usize = 0;

/// Marks a child that is a leaf. It cannot be mistaken for a node, as the root is nobody's child.
const LEAF: u32 = ROOT as u32;

/// A KD-tree, with its own copy of the points.
pub(crate) struct KdTree {
    /// The row of the data at each position.
    pub(super) rows: Vec<u32>,
    /// The points: a row for each dimension, and a column for each position, followed by `WIDTH`
    /// columns of padding. A removed point is NaN.
    pub(super) coordinates: Matrix<f64>,
    /// The root first, and every node before its children.
    pub(super) nodes: Vec<Node>,
    /// The bounding boxes of each node's children, with an entry for each dimension.
    pub(super) boxes: Vec<Intervals>,
}

/// The bounding boxes of a node's children in one dimension, with a lane for each child.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Intervals {
    pub low: [f64; WIDTH],
    pub high: [f64; WIDTH],
}

impl Intervals {
    /// Intervals that hold no point.
    pub const EMPTY: Self = Self { low: [f64::INFINITY; WIDTH], high: [f64::NEG_INFINITY; WIDTH] };
}

/// An inner node. Its arrays have a lane for each child.
#[derive(Clone, Default)]
pub(super) struct Node {
    pub n_children: usize,
    /// The child in `lane` has the positions `starts[lane]..starts[lane + 1]`.
    pub starts: [u32; WIDTH + 1],
    /// The index of each child's own node, or `LEAF`, which is the default.
    pub children: [u32; WIDTH],
    /// The lowest row of the data in each child.
    pub first_rows: [u32; WIDTH],
}

impl Node {
    /// This node, once `offset` others have been put before it and its descendants.
    pub fn shifted(self, offset: u32) -> Self {
        let children = self.children.map(|child| if child == LEAF { LEAF } else { child + offset });
        Self { children, ..self }
    }

    /// The positions of the points in the child in `lane`.
    #[inline(always)]
    pub fn positions(&self, lane: usize) -> Range<usize> {
        self.starts[lane] as usize..self.starts[lane + 1] as usize
    }

    /// The index of the node of the child in `lane`, or `None` if that child is a leaf.
    #[inline(always)]
    pub fn child_node(&self, lane: usize) -> Option<usize> {
        match self.children[lane] {
            LEAF => None,
            node => Some(node as usize),
        }
    }
}

/// A subtree or a leaf, named by its parent node and its lane there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Child {
    pub node: usize,
    pub lane: usize,
}

impl KdTree {
    /// The number of coordinates of a point.
    #[inline(always)]
    pub fn n_dims(&self) -> usize {
        self.coordinates.n_rows()
    }

    /// The row of the data at each position.
    #[inline(always)]
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// The coordinate in `dim` of the point at each position.
    #[inline(always)]
    pub fn coordinates_in(&self, dim: usize) -> &[f64] {
        self.coordinates.row(dim)
    }

    /// Copies out the point at `position`.
    #[inline(always)]
    pub fn read_point(&self, position: usize, out: &mut [f64]) {
        for (out, values) in out.iter_mut().zip(self.coordinates.view().rows()) {
            *out = values[position];
        }
    }

    /// Copies out the corners of a child's bounding box.
    #[inline(always)]
    pub fn read_box(&self, child: Child, low: &mut [f64], high: &mut [f64]) {
        let corners = low.iter_mut().zip(high);
        for (intervals, (low, high)) in self.intervals(child.node).iter().zip(corners) {
            *low = intervals.low[child.lane];
            *high = intervals.high[child.lane];
        }
    }

    /// The lowest row of the data in `child`.
    #[inline(always)]
    pub fn first_row(&self, child: Child) -> u32 {
        self.nodes[child.node].first_rows[child.lane]
    }

    /// The positions of the points in `child`.
    #[inline(always)]
    pub fn positions(&self, child: Child) -> Range<usize> {
        self.nodes[child.node].positions(child.lane)
    }

    #[inline(always)]
    pub fn is_leaf(&self, child: Child) -> bool {
        self.node_of(child).is_none()
    }

    /// The index of a child's own node, or `None` if it is a leaf.
    #[inline(always)]
    pub(super) fn node_of(&self, child: Child) -> Option<usize> {
        self.nodes[child.node].child_node(child.lane)
    }

    /// The bounding boxes of the children of `node`, with an entry for each dimension.
    #[inline(always)]
    pub(super) fn intervals(&self, node: usize) -> &[Intervals] {
        &self.boxes[node * self.n_dims()..][..self.n_dims()]
    }

    /// The leaves, in the order of their positions.
    pub fn leaves(&self) -> Result<Vec<Child>> {
        let children_of =
            |node: usize| (0..self.nodes[node].n_children).map(move |lane| Child { node, lane });
        let children = (0..self.nodes.len()).flat_map(children_of);
        let mut leaves = memory::collect(children.filter(|&child| self.is_leaf(child)))?;
        leaves.sort_unstable_by_key(|&leaf| self.positions(leaf).start);
        Ok(leaves)
    }

    /// A summary of every child, by node and lane. That of a leaf is `of_leaf` of its positions,
    /// and that of a subtree is its children's, folded with `combine`.
    pub fn summarise<T: Copy + Default>(
        &self,
        of_leaf: impl Fn(Range<usize>) -> T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Vec<[T; WIDTH]>> {
        let mut summaries = memory::filled([T::default(); WIDTH], self.nodes.len())?;
        for (index, node) in self.nodes.iter().enumerate().rev() {
            for lane in 0..node.n_children {
                summaries[index][lane] = match node.child_node(lane) {
                    None => of_leaf(node.positions(lane)),
                    Some(below) => {
                        let parts = &summaries[below][..self.nodes[below].n_children];
                        parts[1..].iter().fold(parts[0], |total, &part| combine(total, part))
                    }
                };
            }
        }
        Ok(summaries)
    }

    /// Fills `path` with the children that hold `position`, from its leaf up to the root's child.
    pub fn write_path(&self, position: usize, path: &mut Vec<Child>) {
        path.clear();
        let mut next = Some(ROOT);
        while let Some(node) = next {
            let child = self.child_holding(node, position);
            path.push(child);
            next = self.node_of(child);
        }
        path.reverse();
    }

    /// The child of `node` that holds `position`.
    pub(super) fn child_holding(&self, node: usize, position: usize) -> Child {
        let Node { n_children, starts, .. } = &self.nodes[node];
        let boundaries = starts[1..*n_children].iter();
        Child { node, lane: boundaries.filter(|&&start| start as usize <= position).count() }
    }
}
