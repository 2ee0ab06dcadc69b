//! Minimum spanning trees of the complete graph on the rows, in O(n d) memory.
//!
//! An edge is as long as the mutual `reachability` of its rows, of which their distance is a case.
//! [`boruvka`] runs the rounds of Borůvka's algorithm, and leaves the search for each component's
//! shortest outgoing edge to one of these:
//!
//! | search | for | time |
//! | --- | --- | --- |
//! | `tree_search` | rows for which a KD-tree is faster | about O(n log n) |
//! | `cell_search` | other rows, if core distances or the screen can prune | at most O(n² d) a round |
//! | `brute_force` | the rest, whose distances are fastest in large batches | O(n² d) a round |
//! | `stored` | precomputed distances | O(n²) a round |

mod boruvka;
mod brute_force;
mod cell_search;
mod reachability;
mod stored;
mod tree_search;

pub(crate) use boruvka::Edge;
pub(crate) use reachability::{Reachability, ReachabilityTree};

use super::cells::Cells;
use super::nearest::{Algorithm, can_screen};
use crate::{Context, Data, Result, WeightedMetric};

/// The n - 1 edges of a minimum spanning tree of the rows of `x`, in no particular order.
pub(crate) fn minimum_spanning_tree(
    x: Data,
    weighted: WeightedMetric,
    ctx: Context,
) -> Result<Vec<Edge>> {
    let cells = Cells::new(x, weighted, Algorithm::Auto, ctx)?;
    if cells.tree().is_none() && !can_screen(x, weighted) {
        return brute_force::spanning_tree(x, weighted, ctx);
    }
    Ok(Reachability::DISTANCE.tree_of_cells(&cells, x.n_cols(), ctx)?.edges)
}
