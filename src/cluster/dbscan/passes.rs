//! DBSCAN in three passes over the [cells](crate::spatial::cells) of the rows: find the core rows,
//! [link](super::linking) them, and attach the border rows.
//!
//! No pass lists a neighbourhood. The first stops counting at `min_samples`, so a larger `eps`
//! makes it faster. Rows go by their positions until the end.

use std::ops::Range;

use super::linking::link_core_rows;
use crate::cluster::density::{NOISE, renumber};
use crate::data::values_at;
use crate::spatial::cells::{Cells, LANES, Step, lanes_of, lanes_where};
use crate::{Context, Result, memory};

/// Stands for no cluster, and is above every label.
const UNLABELLED: u32 = u32::MAX;

/// What the count of a row's neighbours found.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Core,
    /// It is not a core row but has neighbours, so it may be a border row.
    Fringe,
    Isolated,
}

/// The label of each row, and whether it is a core row. `limit` is the reduced form of `eps`.
pub(super) fn cluster(
    cells: &Cells,
    limit: f64,
    weights: Option<&[f64]>,
    min_weight: f64,
    ctx: Context,
) -> Result<(Vec<i64>, Vec<bool>)> {
    let rows = cells.rows();
    let n = rows.len();
    let weights = weights.map(|weights| values_at(weights, rows));
    let roles = find_roles(cells, limit, weights.as_deref(), min_weight, ctx)?;

    let core_lanes = |positions: Range<usize>| {
        roles[positions].iter().rfold(0, |mask, &role| mask << 1 | u64::from(role == Role::Core))
    };
    let core_masks = cells.summarise(core_lanes, |a, b| a | b)?;
    let sets = link_core_rows(cells, limit, &core_masks, ctx)?;

    let mut labels = memory::filled(NOISE, n)?;
    for position in (0..n).filter(|&position| roles[position] == Role::Core) {
        labels[rows[position] as usize] = sets.find(position as u32).into();
    }
    renumber(&mut labels, n)?;
    let is_core = memory::collect(labels.iter().map(|&label| label != NOISE))?;

    // Noise wraps around to `UNLABELLED`.
    let core_labels = memory::collect(rows.iter().map(|&row| labels[row as usize] as u32))?;
    let border_labels = label_borders(cells, limit, &roles, &core_labels, &core_masks, ctx)?;
    for (&row, label) in rows.iter().zip(border_labels) {
        if label != UNLABELLED {
            labels[row as usize] = label.into();
        }
    }
    Ok((labels, is_core))
}

fn find_roles(
    cells: &Cells,
    limit: f64,
    weights: Option<&[f64]>,
    min_weight: f64,
    ctx: Context,
) -> Result<Vec<Role>> {
    let weight = |position: usize| weights.map_or(1.0, |weights| weights[position]);
    // A negative weight can lower a total again, so then every neighbour must be counted.
    let has_negative = weights.is_some_and(|weights| weights.iter().any(|&weight| weight < 0.0));
    let enough = if has_negative { f64::INFINITY } else { min_weight };

    let mut roles = memory::filled(Role::Isolated, cells.rows().len())?;
    cells.for_each_home(limit, &mut roles, ctx, |probe, roles| {
        let home = probe.home;
        let mut totals = [0.0; LANES];
        for (total, position) in totals.iter_mut().zip(home.positions()) {
            *total = weight(position);
        }
        let weightless = lanes_where(home.all_lanes(), |query| totals[query] == 0.0);
        let mut pending = lanes_where(home.all_lanes(), |query| totals[query] < enough);
        pending &= !weightless;
        let mut has_neighbors = weightless;

        cells.walk(probe, ctx, &mut |region, probe| {
            if !region.is_cell {
                return Step::Continue;
            }
            let is_home = region.index == home.index;
            for query in lanes_of(probe.compare(region, pending)) {
                let candidates = probe.candidates(query) & !(u64::from(is_home) << query);
                let total = &mut totals[query];
                has_neighbors |= u64::from(candidates != 0) << query;
                if weights.is_none() && probe.is_exact() {
                    *total += f64::from(candidates.count_ones());
                } else {
                    for lane in lanes_of(candidates) {
                        if *total < enough && probe.is_within(query, lane) {
                            *total += weight(region.start + lane);
                        }
                    }
                }
                pending &= !(u64::from(*total >= enough) << query);
            }
            if pending == 0 { Step::Stop } else { Step::Continue }
        })?;

        for (query, role) in roles.iter_mut().enumerate() {
            if totals[query] >= min_weight {
                *role = Role::Core;
            } else if has_neighbors >> query & 1 == 1 {
                *role = Role::Fringe;
            }
        }
        Ok(())
    })?;
    Ok(roles)
}

/// For each fringe row, the lowest of the `core_labels` within the limit.
fn label_borders(
    cells: &Cells,
    limit: f64,
    roles: &[Role],
    core_labels: &[u32],
    core_masks: &[u64],
    ctx: Context,
) -> Result<Vec<u32>> {
    let lowest =
        |positions: Range<usize>| core_labels[positions].iter().copied().fold(UNLABELLED, u32::min);
    let lowest_labels = cells.summarise(lowest, u32::min)?;

    let mut labels = memory::filled(UNLABELLED, roles.len())?;
    cells.for_each_home(limit, &mut labels, ctx, |probe, labels| {
        let home = probe.home;
        let fringe =
            lanes_where(home.all_lanes(), |query| roles[home.start + query] == Role::Fringe);
        if fringe == 0 {
            return Ok(());
        }
        cells.walk(probe, ctx, &mut |region, probe| {
            let queries = lanes_where(fringe, |query| lowest_labels[region.index] < labels[query]);
            if queries == 0 {
                return Step::Skip;
            }
            if region.is_cell {
                for query in lanes_of(probe.compare(region, queries)) {
                    for lane in lanes_of(probe.candidates(query) & core_masks[region.index]) {
                        let label = core_labels[region.start + lane];
                        if label < labels[query] && probe.is_within(query, lane) {
                            labels[query] = label;
                        }
                    }
                }
            }
            Step::Continue
        })
    })?;
    Ok(labels)
}
