//! Minimum spanning trees of the complete graph on the rows, in O(n d) memory.
//!
//! An edge is as long as the mutual `reachability` of its rows, of which their distance is a case.
//! [`boruvka`] runs the rounds of Borůvka's algorithm, and leaves the search for each component's
//! shortest outgoing edge to one of these:
//!
//! | search | for | time |
//! | --- | --- | --- |
//! | `tree_search` | rows for which a KD-tree is faster | about O(n log n) |
//! | `cell_search` | other rows, if core distances, a screen or a table serve | at most O(n² d) a round |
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
use super::distances::Distances;
use super::nearest::{Algorithm, WideScan, can_screen};
use super::pairwise::PairwiseScratch;
use crate::data::RowSelection;
use crate::{Context, Data, Result, WeightedMetric};

/// The screen does not pay if it must pass more than one pair in this many. A pair that passed was
/// measured to cost three to four times as much as one in a batch, on one-hot rows.
const PAIRS_PER_TIE: usize = 4;

/// The n - 1 edges of a minimum spanning tree of the rows of `x`, in no particular order.
pub(crate) fn minimum_spanning_tree(
    x: Data,
    weighted: WeightedMetric,
    ctx: Context,
) -> Result<Vec<Edge>> {
    if x.is_sparse() {
        return brute_force::spanning_tree(x, weighted, ctx);
    }
    let cells = Cells::new(x, weighted, Algorithm::Auto, ctx)?;
    let may_batch = cells.tree().is_none() && !WideScan::supports(x, weighted.metric);
    if may_batch && (!can_screen(x, weighted) || has_many_ties(x, weighted, ctx)?) {
        return brute_force::spanning_tree(x, weighted, ctx);
    }
    Ok(Reachability::DISTANCE.tree_of_cells(&cells, x.n_cols(), ctx)?.edges)
}

/// Whether a row has many equally near neighbours, as a one-hot row does, judging by a sample. The
/// screen cannot tell those apart, and so passes them all.
fn has_many_ties(x: Data, weighted: WeightedMetric, ctx: Context) -> Result<bool> {
    let sample = x.representative_rows();
    let mut n_ties = 0;
    let mut count_ties = |_row: usize, distances: &[f64]| {
        let positive = || distances.iter().copied().filter(|&distance| distance > 0.0);
        let limit = positive().fold(f64::INFINITY, f64::min) * (1.0 + f64::from(f32::EPSILON));
        n_ties += positive().filter(|&distance| distance <= limit).count();
    };
    let rows = RowSelection::List(&sample);
    let scratch = &mut PairwiseScratch::default();
    Distances::Between(x, weighted).for_each_row(&rows, &rows, scratch, ctx, &mut count_ties)?;
    Ok(n_ties * PAIRS_PER_TIE > sample.len().pow(2))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};
    use crate::{MatrixView, Metric};

    #[test]
    fn one_hot_rows_have_many_ties_and_copies_do_not() {
        let ties = |x: Data| has_many_ties(x, Metric::Euclidean.into(), Context::default());
        let identity: Vec<f64> = (0..100 * 100).map(|cell| f64::from(cell % 101 == 0)).collect();
        assert!(ties(MatrixView::new(&identity, 100, 100).unwrap().into()).unwrap());
        assert!(!ties(testing::table(Hazard::Duplicates, 200, 30, 0).view().into()).unwrap());
    }
}
