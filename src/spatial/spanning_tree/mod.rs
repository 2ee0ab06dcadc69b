//! Minimum spanning trees of the complete graph on the rows, in O(n d) memory.
//!
//! [`boruvka`] runs the rounds of Borůvka's algorithm, and leaves the search for each component's
//! shortest outgoing edge to `tree_search` where a KD-tree is faster, and otherwise to
//! `brute_force`. Time is about O(n log n) with the tree, and O(n² d) a round without.
//!
//! `reachability` builds the tree under HDBSCAN's mutual reachability distance, with the same
//! rounds. It searches by `tree_search` or `cell_search`, and `stored` reads precomputed distances.

mod boruvka;
mod brute_force;
mod cell_search;
mod reachability;
mod stored;
mod tree_search;

pub(crate) use boruvka::Edge;
pub(crate) use reachability::{Reachability, ReachabilityTree};

use super::nearest::tree_if_faster;
use crate::{Context, Data, Result, WeightedMetric};

/// The n - 1 edges of a minimum spanning tree of the rows of `x`, in no particular order. The rows
/// and the metric must have been checked.
pub(crate) fn minimum_spanning_tree(
    x: Data,
    weighted: WeightedMetric,
    ctx: Context,
) -> Result<Vec<Edge>> {
    match tree_if_faster(x, weighted, ctx)? {
        Some(tree) => tree_search::spanning_tree(&tree, weighted, x.n_cols(), ctx),
        None => brute_force::spanning_tree(x, weighted, ctx),
    }
}
