//! A KD-tree (Friedman, Bentley and Finkel, 1977), laid out for vector instructions.
//!
//! Three levels of binary splits make one node of up to eight children, whose bounding boxes lie
//! across the lanes of a vector. Points are stored by column in the order of the leaves, so a leaf
//! too is scanned eight points at a time. A point's index in that order is its *position*.
//!
//! Building is O(n log n) whatever the ties, and in few dimensions a search visits O(log n) nodes.
//! The tree does not know what a search is for: that is up to a [`Visitor`].

mod boxes;
mod build;
mod layout;
mod leaf_pairs;
mod search;
mod split;

pub(crate) use build::MAX_LEAF_SIZE;
pub(crate) use layout::{Child, KdTree, MAX_TREE_DIMS, WIDTH};
pub(crate) use search::{QueryBox, SearchStack, Visitor};
