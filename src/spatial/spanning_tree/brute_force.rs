//! Borůvka's searches by brute force: all rows stream past each batch of the points that need a new
//! link, at O(n d) for each such point.

use super::boruvka::{Edge, Forest, Link, NONE, boruvka};
use crate::data::RowSelection;
use crate::simd::vectorized;
use crate::spatial::distances::Distances;
use crate::spatial::pairwise::PairwiseScratch;
use crate::{Context, Data, Result, WeightedMetric, memory};

/// A row seldom improves any link, so this many are tested for that at once, without branches.
const LINKS_PER_TEST: usize = 32;

/// The edges of a minimum spanning tree of the rows of `x`.
pub(super) fn spanning_tree(x: Data, weighted: WeightedMetric, ctx: Context) -> Result<Vec<Edge>> {
    let distances = Distances::Between(x, weighted);
    boruvka(x.n_rows(), ctx, |forest, links| update_links(distances, forest, links, ctx))
}

fn update_links(
    distances: Distances,
    forest: &Forest,
    links: &mut [Link],
    ctx: Context,
) -> Result<()> {
    let n = links.len();
    let shortest = |point: u32| forest.shortest[forest.components[point as usize] as usize];
    let all_links = (0..).zip(links);
    let mut pending =
        memory::collect(all_links.filter(|(point, link)| link.needs_search(shortest(*point))))?;

    let ctx = ctx.for_work(pending.len() * n * distances.cost());
    let batches = pending.chunks_mut(distances.batch_size());
    ctx.for_each_with(batches, PairwiseScratch::default, |scratch, batch| {
        let points: Vec<u32> = batch.iter().map(|&(point, _)| point).collect();
        let mut nearest = NearestOutside::new(&points, forest);

        let mut offer_row = |row: usize, distances: &[f64]| {
            let component = forest.components[row];
            vectorized!(_simd => nearest.offer(row as u32, component, distances));
        };
        let rows = RowSelection::Range(0..n);
        distances.for_each_row(
            &rows,
            &RowSelection::List(&points),
            scratch,
            ctx,
            &mut offer_row,
        )?;

        for (index, (_, link)) in batch.iter_mut().enumerate() {
            **link = Link { distance: nearest.distances[index], to: nearest.rows[index] };
        }
        Ok(())
    })
}

/// For each point of a batch, the nearest row so far that is outside its component.
struct NearestOutside {
    /// The points' own components, as wide as a distance so that both fill the same vector lanes.
    components: Vec<u64>,
    distances: Vec<f64>,
    rows: Vec<u32>,
}

impl NearestOutside {
    fn new(points: &[u32], forest: &Forest) -> Self {
        let component = |&point: &u32| u64::from(forest.components[point as usize]);
        Self {
            components: points.iter().map(component).collect(),
            distances: vec![f64::INFINITY; points.len()],
            rows: vec![NONE; points.len()],
        }
    }

    /// Considers `row`, which is in `component` and at `distances` from the points.
    #[inline(always)]
    fn offer(&mut self, row: u32, component: u32, distances: &[f64]) {
        let component = u64::from(component);
        for (group, distances) in distances.chunks(LINKS_PER_TEST).enumerate() {
            let first = group * LINKS_PER_TEST;
            let best = &mut self.distances[first..][..distances.len()];
            let components = &self.components[first..][..distances.len()];

            let mut improves_any = false;
            for j in 0..distances.len() {
                improves_any |= (distances[j] < best[j]) & (components[j] != component);
            }
            if !improves_any {
                continue;
            }

            for (j, &distance) in distances.iter().enumerate() {
                if distance < best[j] && components[j] != component {
                    best[j] = distance;
                    self.rows[first + j] = row;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric;
    use crate::spatial::spanning_tree::boruvka::assert_matches_prim;
    use crate::testing::{self, Hazard};

    #[test]
    fn the_spanning_tree_matches_prim() {
        for hazard in Hazard::ALL {
            let values = testing::table(hazard, 45, 5, 0);
            for (x, metric) in testing::layouts(&values).iter().zip([
                Metric::Cosine,
                Metric::Euclidean,
                Metric::Manhattan,
                Metric::Euclidean,
            ]) {
                let edges = spanning_tree(x.view(), metric.into(), Context::default()).unwrap();
                assert_matches_prim(&edges, metric, &values);
            }
        }
    }
}
