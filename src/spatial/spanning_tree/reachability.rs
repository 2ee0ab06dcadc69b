//! The minimum spanning tree under *mutual reachability* (Campello, Moulavi and Sander, 2013).
//!
//! The mutual reachability of two rows is the largest of their two core distances and their own
//! distance over `alpha`. The searches compare reduced distances, so they multiply the core
//! distances by `alpha` instead, which orders the edges in the same way.

use super::boruvka::Edge;
use super::{cell_search, stored, tree_search};
use crate::error::check_overflow;
use crate::parallel::rows_per_task;
use crate::spatial::cells::Cells;
use crate::spatial::core_distances::core_distances;
use crate::{Context, Data, Result, memory};

/// The rough cost of naming an edge's rows and finding its length, in multiply-adds.
const COST_PER_EDGE: usize = 64;

/// The settings of the mutual reachability distance.
#[derive(Clone, Copy)]
pub(crate) struct Reachability {
    /// The rank of the neighbour that sets a row's core distance, from 1 to the number of rows.
    pub min_samples: usize,
    pub alpha: f64,
}

/// The n - 1 edges of the tree, in no particular order, and the core distance of each row.
pub(crate) struct ReachabilityTree {
    pub edges: Vec<Edge>,
    pub core_distances: Vec<f64>,
}

impl Reachability {
    /// Every core distance is zero, which leaves the distance itself.
    pub const DISTANCE: Self = Self { min_samples: 1, alpha: 1.0 };

    /// The tree of the rows in `cells`, which have `n_features`.
    pub fn tree_of_cells(
        self,
        cells: &Cells,
        n_features: usize,
        ctx: Context,
    ) -> Result<ReachabilityTree> {
        let weighted = cells.weighted();
        let expand =
            |reduced: f64| weighted.metric.distance_from_reduced(reduced, n_features).abs();
        let rows = cells.rows();

        let mut floors = core_distances(cells, self.min_samples, ctx)?;
        let mut cores = memory::zeros(rows.len())?;
        for (floor, &row) in floors.iter_mut().zip(rows) {
            let core = expand(*floor);
            cores[row as usize] = core;
            if self.alpha != 1.0 {
                *floor = weighted.metric.largest_reduced_within(self.alpha * core, n_features);
            }
        }

        let mut edges = match cells.tree() {
            Some(tree) => {
                let floors = (self.min_samples > 1).then_some(&floors[..]);
                tree_search::edges_between_positions(tree, weighted, floors, ctx)?
            }
            None => cell_search::edges_between_positions(cells, &floors, ctx)?,
        };
        let finish = |edge: &mut Edge| {
            let floor = floors[edge.a as usize].max(floors[edge.b as usize]);
            let scaled =
                if edge.distance > floor { expand(edge.distance) / self.alpha } else { 0.0 };
            edge.a = rows[edge.a as usize];
            edge.b = rows[edge.b as usize];
            edge.distance = scaled.max(cores[edge.a as usize]).max(cores[edge.b as usize]);
            check_overflow("A distance", &[edge.distance])
        };
        let tasks = edges.chunks_mut(rows_per_task(COST_PER_EDGE));
        ctx.for_work(COST_PER_EDGE * rows.len())
            .for_each(tasks, |edges| edges.iter_mut().try_for_each(finish))?;
        Ok(ReachabilityTree { edges, core_distances: cores })
    }

    /// The tree of a square `table` of distances, which it checks. `max_distance` is the core
    /// distance of a sparse row that stores too few.
    pub fn tree_of_table(
        self,
        table: Data,
        max_distance: Option<f64>,
        ctx: Context,
    ) -> Result<ReachabilityTree> {
        stored::check(table, ctx)?;
        let core_distances = stored::core_distances(table, self.min_samples, max_distance, ctx)?;
        let edges = stored::edges(table, &core_distances, self.alpha, ctx)?;
        Ok(ReachabilityTree { edges, core_distances })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric;
    use crate::spatial::nearest::Algorithm;
    use crate::spatial::spanning_tree::boruvka::assert_matches_prim;
    use crate::testing::{self, Hazard};

    fn edges(x: Data, metric: Metric, algorithm: Algorithm) -> Vec<Edge> {
        let ctx = Context::default();
        let cells = Cells::new(x, metric.into(), algorithm, ctx).unwrap();
        Reachability::DISTANCE.tree_of_cells(&cells, x.n_cols(), ctx).unwrap().edges
    }

    #[test]
    fn the_search_of_a_tree_matches_prim() {
        for (hazard, metric, n) in [
            (Hazard::None, Metric::Euclidean, 451),
            (Hazard::None, Metric::Haversine, 101),
            (Hazard::Ties, Metric::Chebyshev, 203),
            (Hazard::Duplicates, Metric::Minkowski(3.0), 101),
            (Hazard::MixedUnits, Metric::Manhattan, 203),
            (Hazard::WildRow, Metric::Euclidean, 203),
        ] {
            let x = testing::table(hazard, n, 2, 0);
            assert_matches_prim(&edges(x.view().into(), metric, Algorithm::KdTree), metric, &x);
        }
    }

    #[test]
    fn a_table_of_wide_rows_gives_the_tree_of_prim() {
        for (hazard, metric) in
            [(Hazard::Duplicates, Metric::Euclidean), (Hazard::Ties, Metric::Cosine)]
        {
            let x = testing::table(hazard, 35, 1030, 0);
            assert_matches_prim(&edges(x.view().into(), metric, Algorithm::Brute), metric, &x);
        }
    }

    #[test]
    fn the_search_of_cells_matches_prim() {
        let metrics = [Metric::Cosine, Metric::Euclidean, Metric::Manhattan, Metric::Euclidean];
        for hazard in Hazard::ALL {
            let values = testing::table(hazard, 145, 5, 0);
            for (x, metric) in testing::layouts(&values).iter().zip(metrics) {
                assert_matches_prim(&edges(x.view(), metric, Algorithm::Brute), metric, &values);
            }
        }
    }
}
