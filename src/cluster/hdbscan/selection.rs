//! The choice of clusters from the condensed tree, in time linear in its size.
//!
//! With λ for one over the distance, a cluster's *stability* is the sum, over its rows, of the λ at
//! which each leaves it less the λ of its birth. Excess of mass keeps a cluster unless the best
//! choice among its descendants is more stable in total.

use super::condensed::CondensedTree;
use super::params::{Params, Selection};
use crate::{Result, memory};

/// For each cluster of the tree, the chosen cluster that it is, or that it descends from.
pub(super) fn choose(tree: &CondensedTree, params: &Params) -> Result<Vec<Option<u32>>> {
    let clusters = &tree.clusters;
    let mut is_candidate = match params.selection {
        Selection::ExcessOfMass => beats_descendants(tree, params)?,
        Selection::Leaves => memory::collect(
            clusters
                .iter()
                .map(|cluster| cluster.size_of_children == 0 && cluster.parent.is_some()),
        )?,
    };
    let owners = highest_candidates(tree, &is_candidate)?;
    let epsilon = params.selection_epsilon;
    if epsilon == 0.0 {
        return Ok(owners);
    }

    // A chosen cluster that is born below epsilon gives way to its first ancestor born above it.
    let mut must_rise = memory::filled(false, clusters.len())?;
    for (index, cluster) in clusters.iter().enumerate() {
        let is_chosen = owners[index] == Some(index as u32);
        let rises = (is_chosen && cluster.birth < epsilon)
            || (must_rise[index] && cluster.birth <= epsilon);
        let allowed = |&parent: &u32| params.allow_single_cluster || parent as usize != tree.root();
        is_candidate[index] = is_chosen || must_rise[index];
        if rises && let Some(parent) = cluster.parent.filter(allowed) {
            must_rise[parent as usize] = true;
        }
    }
    highest_candidates(tree, &is_candidate)
}

/// Whether each cluster may be chosen, and is as stable as any choice among its descendants.
fn beats_descendants(tree: &CondensedTree, params: &Params) -> Result<Vec<bool>> {
    let clusters = &tree.clusters;
    let deaths = clusters.iter().map(|cluster| cluster.death);
    // Stabilities are only compared, so their unit is free. This one keeps their sums finite.
    let unit = deaths.filter(|&death| death > 0.0).fold(f64::MAX, f64::min);
    let lifetime = |birth: f64, end: f64| unit / end - unit / birth;

    let mut stabilities = memory::zeros::<f64>(clusters.len())?;
    for exit in &tree.exits {
        let cluster = exit.cluster as usize;
        stabilities[cluster] += lifetime(clusters[cluster].birth, tree.end(exit));
    }

    let mut best_below = memory::zeros::<f64>(clusters.len())?;
    let mut beats = memory::filled(false, clusters.len())?;
    for (index, cluster) in clusters.iter().enumerate() {
        let mut stability = stabilities[index];
        if cluster.size_of_children > 0 {
            stability +=
                f64::from(cluster.size_of_children) * lifetime(cluster.birth, cluster.death);
        }
        // The rows that leave the root before it splits are noise, even if it is chosen.
        let is_root = cluster.parent.is_none();
        let size = if is_root { cluster.size_of_children } else { cluster.size };
        beats[index] = stability >= best_below[index]
            && params.max_cluster_size.is_none_or(|max| size as usize <= max)
            && (params.allow_single_cluster || !is_root);
        if let Some(parent) = cluster.parent {
            best_below[parent as usize] += if beats[index] { stability } else { best_below[index] };
        }
    }
    Ok(beats)
}

/// For each cluster, the highest candidate among itself and its ancestors.
fn highest_candidates(tree: &CondensedTree, is_candidate: &[bool]) -> Result<Vec<Option<u32>>> {
    let mut owners = memory::filled(None, tree.clusters.len())?;
    for (index, cluster) in tree.clusters.iter().enumerate().rev() {
        let inherited = cluster.parent.and_then(|parent| owners[parent as usize]);
        owners[index] = inherited.or(is_candidate[index].then_some(index as u32));
    }
    Ok(owners)
}

/// The largest distance at which a row can leave the chosen cluster `index` and still belong to it.
pub(super) fn reach(tree: &CondensedTree, index: usize, params: &Params) -> f64 {
    let cluster = tree.clusters[index];
    match cluster.parent {
        Some(_) => cluster.birth.next_down(),
        None if params.selection_epsilon > 0.0 => params.selection_epsilon,
        None => cluster.death,
    }
}

/// How firmly a row that leaves at `distance` belongs to a cluster that ends at `death`: its λ as a
/// fraction of the cluster's last.
pub(super) fn probability(distance: f64, death: f64) -> f64 {
    if distance <= death { 1.0 } else { death / distance }
}
