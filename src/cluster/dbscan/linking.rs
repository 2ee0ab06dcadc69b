//! Joins the core rows that are within `eps` of each other, in a shared union-find.
//!
//! A pair that is already joined needs no distance. So links are made at three growing ranges:
//! within each cell, between cells that are close in order, and between all the rest. Before each,
//! the regions whose core rows are all in one set are noted, and a query in that set skips them
//! whole. The sets are the connected components, whichever thread makes each link.

use std::ops::Range;

use crate::spatial::cells::{Cells, LANES, Probe, Region, Step, lanes_of};
use crate::spatial::union_find::SharedUnionFind;
use crate::{Context, Result, memory};

/// Cells are close in order if fewer positions than this lie between their starts. It is a
/// heuristic: a few cells are enough to chain a dense region together.
const CLOSE_POSITIONS: usize = 4 * LANES;

/// The sets of a region's core rows, when it was last looked at.
#[derive(Clone, Copy, PartialEq, Default)]
enum Membership {
    #[default]
    NoCoreRows,
    /// They are all in the set of this position.
    One(u32),
    Several,
}

impl Membership {
    fn combine(self, other: Self) -> Self {
        match (self, other) {
            (Self::NoCoreRows, only) | (only, Self::NoCoreRows) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

/// Some core rows of a home that are in one set.
#[derive(Clone, Copy, Default)]
struct Group {
    lanes: u64,
    member: u32,
}

/// The sets of positions that links join. `core_masks` has the core rows of each region.
pub(super) fn link_core_rows(
    cells: &Cells,
    limit: f64,
    core_masks: &[u64],
    ctx: Context,
) -> Result<SharedUnionFind> {
    let n = cells.rows().len();
    let linker = Linker { cells, core_masks, sets: SharedUnionFind::new(n)? };

    // The position that names each core row's set within its cell.
    let mut seeds = memory::filled(None, n)?;
    cells.for_each_home(limit, &mut seeds, ctx, |probe, seeds| {
        linker.link_within_home(probe, seeds);
        Ok(())
    })?;

    for gaps in [1..CLOSE_POSITIONS, CLOSE_POSITIONS..n] {
        let membership = |positions: Range<usize>| {
            let own_seeds = positions.filter(|&position| seeds[position] == Some(position as u32));
            let sets = own_seeds.map(|seed| Membership::One(linker.sets.find(seed as u32)));
            sets.fold(Membership::NoCoreRows, Membership::combine)
        };
        let memberships = cells.summarise(membership, Membership::combine)?;
        cells.for_each_home(limit, &mut vec![(); n], ctx, |probe, _| {
            let seeds = &seeds[probe.home.positions()];
            linker.link_to_earlier_cells(probe, seeds, &gaps, &memberships, ctx)
        })?;
    }
    Ok(linker.sets)
}

struct Linker<'a> {
    cells: &'a Cells<'a>,
    core_masks: &'a [u64],
    sets: SharedUnionFind,
}

impl Linker<'_> {
    /// Floods the home's core rows from one seed after another, and writes each row's seed.
    fn link_within_home(&self, probe: &mut Probe, seeds: &mut [Option<u32>]) {
        let home = probe.home;
        let mut unreached = self.core_masks[home.index];
        while let Some(seed_lane) = lanes_of(unreached).next() {
            let seed = (home.start + seed_lane) as u32;
            seeds[seed_lane] = Some(seed);
            let mut frontier = 1 << seed_lane;
            unreached &= !frontier;
            while frontier != 0 && unreached != 0 {
                let before = unreached;
                for query in lanes_of(probe.compare(home, frontier)) {
                    for lane in lanes_of(probe.candidates(query) & unreached) {
                        if probe.is_within(query, lane) {
                            unreached &= !(1 << lane);
                            seeds[lane] = Some(seed);
                            self.sets.adopt(seed, (home.start + lane) as u32);
                        }
                    }
                }
                frontier = before & !unreached;
            }
        }
    }

    /// Links the home with each cell that starts before it by one of `gaps`.
    fn link_to_earlier_cells(
        &self,
        probe: &mut Probe,
        seeds: &[Option<u32>],
        gaps: &Range<usize>,
        memberships: &[Membership],
        ctx: Context,
    ) -> Result<()> {
        let home = probe.home;
        let mut groups = [Group::default(); LANES];
        let groups = match memberships[home.index] {
            Membership::NoCoreRows => return Ok(()),
            Membership::One(member) => &[Group { lanes: self.core_masks[home.index], member }],
            Membership::Several => self.group_by_set(seeds, &mut groups),
        };

        self.cells.walk(probe, ctx, &mut |region, probe| {
            let last_start = if region.is_cell { region.start } else { region.end - 1 };
            if region.start + gaps.start > home.start || last_start + gaps.end <= home.start {
                return Step::Skip;
            }
            let membership = memberships[region.index];
            let is_apart = |group: &&Group| match membership {
                Membership::NoCoreRows => false,
                Membership::One(member) => !self.sets.are_joined(group.member, member),
                Membership::Several => true,
            };
            let queries = groups.iter().filter(is_apart).fold(0, |all, group| all | group.lanes);
            if queries == 0 {
                return Step::Skip;
            }
            if region.is_cell {
                let near = probe.compare(region, queries);
                for group in groups {
                    let group = Group { lanes: group.lanes & near, ..*group };
                    self.link_group(probe, group, region, membership != Membership::Several);
                }
            }
            Step::Continue
        })
    }

    /// Groups the rows that have `seeds` by their present sets.
    fn group_by_set<'g>(&self, seeds: &[Option<u32>], groups: &'g mut [Group]) -> &'g [Group] {
        let mut n_groups = 0;
        for (lane, seed) in seeds.iter().enumerate() {
            let Some(seed) = *seed else { continue };
            let member = self.sets.find(seed);
            let known = groups[..n_groups].iter().position(|group| group.member == member);
            let index = known.unwrap_or(n_groups);
            n_groups = n_groups.max(index + 1);
            groups[index] = Group { lanes: groups[index].lanes | 1 << lane, member };
        }
        &groups[..n_groups]
    }

    /// Links a group with its candidates in `cell`. If those are all in one set, one link does.
    fn link_group(&self, probe: &Probe, group: Group, cell: Region, is_one_set: bool) {
        let mut apart = self.core_masks[cell.index];
        for query in lanes_of(group.lanes) {
            for lane in lanes_of(probe.candidates(query) & apart) {
                let position = (cell.start + lane) as u32;
                if !self.sets.are_joined(group.member, position) {
                    if !probe.is_within(query, lane) {
                        continue;
                    }
                    self.sets.union(group.member, position);
                }
                if is_one_set {
                    return;
                }
                apart &= !(1 << lane);
            }
        }
    }
}
