//! Completing a connectivity graph that is not connected, as scikit-learn does: every two of its
//! components get an edge between their closest rows.
//!
//! That takes the distance between every two rows in different components, and for c components,
//! c (c - 1) / 2 new edges.

use crate::data::RowSelection;
use crate::spatial::distances::Distances;
use crate::spatial::pairwise::PairwiseScratch;
use crate::spatial::union_find::UnionFind;
use crate::{Context, Result, memory};

/// A rough allowance, times the square of the number of components, for all the copies of the new
/// edges that are made in the course of a fit.
const BYTES_PER_COMPONENT_PAIR: f64 = 64.0;

/// The connected components of a graph on the rows, numbered from the smallest to the largest.
pub(super) struct Components {
    /// The rows, in order of their components.
    rows: Vec<u32>,
    /// Component `c` has `rows[starts[c]..starts[c + 1]]`.
    starts: Vec<usize>,
    /// The component of each entry of `rows`.
    component_at: Vec<usize>,
}

/// The closest two rows found so far between two components.
struct Bridge {
    distance: f64,
    ends: [u32; 2],
}

impl Components {
    pub fn new(n_rows: usize, edges: &[[u32; 2]]) -> Result<Self> {
        let mut sets = UnionFind::new(n_rows)?;
        for &[a, b] in edges {
            sets.union(a, b);
        }
        let roots = memory::collect((0..n_rows as u32).map(|row| sets.find(row)))?;
        let root = |&row: &u32| roots[row as usize];

        let mut rows = memory::collect(0..n_rows as u32)?;
        memory::ensure_room_to_sort(&rows)?;
        rows.sort_by_key(|row| (sets.size(root(row)), root(row)));

        let mut starts = vec![0];
        let mut component_at = memory::with_capacity(n_rows)?;
        for (component, members) in rows.chunk_by(|a, b| root(a) == root(b)).enumerate() {
            component_at.extend(members.iter().map(|_| component));
            memory::push(&mut starts, component_at.len())?;
        }
        Ok(Self { rows, starts, component_at })
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// For every two components, the edge between their closest rows.
    pub fn bridges(&self, distances: Distances, ctx: Context) -> Result<Vec<[u32; 2]>> {
        let bytes = BYTES_PER_COMPONENT_PAIR * (self.count() as f64).powi(2);
        let advice = "Give a connectivity with fewer connected components.";
        memory::ensure_room(bytes, "Joining every two components", advice)?;

        // Each component is compared with the later ones only, so the largest needs no task.
        let n_tasks = self.count() - 1;
        let task_ctx = ctx.for_work(n_tasks * self.rows.len() * distances.cost());
        let bridges =
            task_ctx.map_with(0..n_tasks, PairwiseScratch::default, |scratch, component| {
                self.bridges_from(component, distances, scratch, ctx)
            })?;
        memory::collect(bridges.into_iter().flatten().map(|bridge| bridge.ends))
    }

    fn members(&self, component: usize) -> &[u32] {
        &self.rows[self.starts[component]..self.starts[component + 1]]
    }

    /// The bridge from `component` to each later one.
    fn bridges_from(
        &self,
        component: usize,
        distances: Distances,
        scratch: &mut PairwiseScratch,
        ctx: Context,
    ) -> Result<Vec<Bridge>> {
        let members = self.members(component);
        let first_later = component + 1;
        let later_rows = &self.rows[self.starts[first_later]..];
        let later_components = &self.component_at[self.starts[first_later]..];

        let mut bridges: Vec<Bridge> = (first_later..self.count())
            .map(|later| [self.members(later)[0], members[0]])
            .map(|ends| Bridge { distance: f64::INFINITY, ends })
            .collect();
        for batch in members.chunks(distances.batch_size()) {
            let mut shorten = |index: usize, to_batch: &[f64]| {
                let bridge = &mut bridges[later_components[index] - first_later];
                for (&distance, &member) in to_batch.iter().zip(batch) {
                    if distance < bridge.distance {
                        *bridge = Bridge { distance, ends: [later_rows[index], member] };
                    }
                }
            };
            let rows = RowSelection::List(later_rows);
            distances.for_each_row(
                &rows,
                &RowSelection::List(batch),
                scratch,
                ctx,
                &mut shorten,
            )?;
        }
        Ok(bridges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MatrixView, Metric};

    #[test]
    fn every_two_components_are_joined_at_their_closest_rows() {
        let x = MatrixView::new(&[0.0, 10.0, 1.0, 12.0, 30.0, 2.0], 6, 1).unwrap();
        let distances = Distances::Between(x.into(), Metric::Euclidean.into());
        let components = Components::new(6, &[[0, 2], [5, 0], [1, 3]]).unwrap();
        assert_eq!(components.count(), 3);
        let bridges = components.bridges(distances, Context::default()).unwrap();
        assert_eq!(bridges, [[3, 4], [5, 4], [5, 1]]);
    }
}
