//! Borůvka's searches by brute force, among [cells](crate::spatial::cells) that are not a tree's.
//! A search costs O(n d) at worst.
//!
//! No edge from a point is shorter than its core distance, and most points have one of just that
//! length to a near cell. So most searches end early, and after the first round only the densest
//! points of a component search at all. Points are positions, and distances are reduced.

use std::ops::Range;

use super::boruvka::{Edge, Forest, Link, NONE, boruvka};
use super::tree_search::common_component;
use crate::spatial::cells::{Cells, LANES, Probe, Region, Step, lanes_of, lanes_where};
use crate::{Context, Result, memory};

/// The edges of a minimum spanning tree, none shorter than the `core_distances` of its ends.
pub(super) fn edges_between_positions(
    cells: &Cells,
    core_distances: &[f64],
    ctx: Context,
) -> Result<Vec<Edge>> {
    let least = |positions: Range<usize>| {
        core_distances[positions].iter().copied().fold(f64::INFINITY, f64::min)
    };
    let least_cores = cells.summarise(least, f64::min)?;
    let repeated_rows = cells.repeated_rows()?;

    boruvka(core_distances.len(), ctx, |forest, links| {
        let cell_components = cells.summarise(
            |positions| common_component(&forest.components[positions]),
            |a, b| if a == b { a } else { NONE },
        )?;
        let mut redundant = memory::copy(&repeated_rows)?;
        for (lanes, components) in redundant.iter_mut().zip(forest.components.chunks(LANES)) {
            *lanes = lanes_where(*lanes, |lane| components[lane] == components[lane - 1]);
        }
        let round = Round {
            cells,
            core_distances,
            least_cores: &least_cores,
            forest,
            cell_components: &cell_components,
            redundant: &redundant,
        };
        cells.for_each_home(0.0, links, ctx, |probe, links| round.update_links(probe, links, ctx))
    })
}

/// What all the searches of one round read.
struct Round<'a> {
    cells: &'a Cells<'a>,
    core_distances: &'a [f64],
    /// The least core distance in each cell.
    least_cores: &'a [f64],
    forest: &'a Forest,
    /// The component of each cell, or [`NONE`] if it holds several.
    cell_components: &'a [u32],
    /// In each cell, the copies of the row before them that are in its component. That row stands
    /// for them at both ends of an edge, which spares the search all their ties.
    redundant: &'a [u64],
}

impl Round<'_> {
    /// Updates the `links` of the probe's home.
    fn update_links(&self, probe: &mut Probe, links: &mut [Link], ctx: Context) -> Result<()> {
        let home = probe.home;
        let components = &self.forest.components[home.positions()];
        for (query, link) in links.iter_mut().enumerate() {
            link.distance = link.distance.max(self.core_distances[home.start + query]);
            probe.limits[query] = self.forest.shortest[components[query] as usize];
        }

        // A query's limit is the shortest edge out of its component that this home knows of.
        let searching = lanes_where(home.all_lanes() & !self.redundant[home.index], |query| {
            links[query].needs_search(probe.limits[query])
        });
        if searching == 0 {
            return Ok(());
        }
        let mut pending = searching;
        let mut nearest = [Link::unknown(f64::INFINITY); LANES];
        self.cells.walk(probe, ctx, &mut |cell, probe| {
            let queries = lanes_where(pending, |query| {
                (components[query] != self.cell_components[cell.index])
                    & (self.least_cores[cell.index] < probe.limits[query])
            });
            for query in lanes_of(probe.compare(cell, queries)) {
                let floor = links[query].distance;
                let Some(link) = self.shorter_link(probe, query, floor, cell) else {
                    continue;
                };
                nearest[query] = link;
                for other in lanes_of(searching) {
                    if components[other] == components[query] {
                        probe.limits[other] = link.distance;
                        pending &= !(u64::from(link.distance <= links[other].distance) << other);
                    }
                }
            }
            if pending == 0 { Step::Stop } else { Step::Continue }
        })?;

        for query in lanes_of(searching) {
            let limit = probe.limits[query];
            links[query] = if nearest[query].distance <= limit {
                nearest[query]
            } else {
                Link::unknown(limit.max(links[query].distance))
            };
        }
        Ok(())
    }

    /// The best link from `query` to its candidates in `cell`, if it beats the limit.
    /// No link from the query is shorter than `floor`.
    fn shorter_link(&self, probe: &Probe, query: usize, floor: f64, cell: Region) -> Option<Link> {
        let first = cell.start;
        let components = &self.forest.components;
        let own_component = components[probe.home.start + query];
        let mut best = Link::unknown(probe.limits[query]);
        for lane in lanes_of(probe.candidates(query) & !self.redundant[cell.index]) {
            let bound = floor.max(self.core_distances[first + lane]);
            if (bound < best.distance) & (components[first + lane] != own_component) {
                let distance = bound.max(probe.reduced(query, lane));
                if distance < best.distance {
                    best = Link { distance, to: (first + lane) as u32 };
                }
            }
        }
        (best.to != NONE).then_some(best)
    }
}
