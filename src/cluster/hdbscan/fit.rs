//! HDBSCAN's fit and its model.

use super::condensed::CondensedTree;
use super::params::Params;
use super::predict::Predictor;
use super::selection::{choose, probability, reach};
use crate::cluster::density::{NOISE, Samples, renumber};
use crate::cluster::hierarchy::Dendrogram;
use crate::spatial::cells::Cells;
use crate::spatial::spanning_tree::{Reachability, ReachabilityTree};
use crate::{Context, Error, Matrix, Result, memory};

/// A clustering of n training rows, and the hierarchy that it was chosen from.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The cluster of each row, or [`NOISE`].
    pub labels: Vec<i64>,
    /// How firmly each row belongs to its cluster, from 0 to 1.
    pub probabilities: Vec<f64>,
    /// The distance from each row to its neighbour of rank `min_samples`, counting itself.
    pub core_distances: Vec<f64>,
    /// Single linkage under mutual reachability. An infinite distance is `f64::MAX` in it.
    pub dendrogram: Dendrogram,
    /// For each node but the root, in order: its parent, itself, the λ = 1 / distance at which it
    /// leaves the parent, and its size. Nodes below n are rows, n is the root, and every cluster
    /// comes after its parent.
    pub condensed_tree: Matrix<f64>,
    /// The node of the condensed tree that each label stands for.
    pub cluster_nodes: Vec<i64>,
    /// For each label, the largest mutual reachability at which a row belongs to the cluster.
    pub reaches: Vec<f64>,
    /// For each label, the distance at which the cluster splits or vanishes.
    pub deaths: Vec<f64>,
    /// The `alpha` of the fit.
    pub alpha: f64,
}

impl Model {
    /// What labels new rows.
    pub fn predictor(&self) -> Predictor<'_> {
        Predictor {
            labels: &self.labels,
            probabilities: &self.probabilities,
            core_distances: &self.core_distances,
            reaches: &self.reaches,
            deaths: &self.deaths,
            alpha: self.alpha,
        }
    }
}

/// Clusters the rows.
///
/// # Errors
///
/// Fails if a parameter is out of range, if there are fewer than two or than `min_samples` rows, or
/// if they are not finite. Precomputed distances may be infinite, but must be square, symmetric,
/// connected and not negative.
pub fn fit(samples: Samples, params: &Params, ctx: Context) -> Result<Model> {
    params.check()?;
    let n = samples.checked_len()?;
    let min_samples = params.min_samples.unwrap_or(params.min_cluster_size);
    if n < 2 {
        let why = format!("HDBSCAN requires more than one sample, but X has {n} sample(s).");
        return Err(Error::Input(why));
    }
    if min_samples > n {
        return Err(Error::Input(format!(
            "min_samples ({min_samples}) must be at most the number of samples in X ({n})"
        )));
    }

    let reachability = Reachability { min_samples, alpha: params.alpha };
    let ReachabilityTree { mut edges, core_distances } = match samples {
        Samples::Rows(x, weighted) => {
            let cells = Cells::new(x, weighted, params.algorithm, ctx)?;
            reachability.tree_of_cells(&cells, x.n_cols(), ctx)?
        }
        Samples::Precomputed(table) => {
            reachability.tree_of_table(table, params.max_distance, ctx)?
        }
    };
    // Distances are not negative, so they order as their bits do.
    edges.sort_unstable_by_key(|edge| edge.distance.abs().to_bits());
    let tree = CondensedTree::new(&edges, params.min_cluster_size, ctx)?;
    let owners = choose(&tree, params)?;

    let mut labels = memory::filled(NOISE, n)?;
    let mut probabilities = memory::zeros(n)?;
    for exit in &tree.exits {
        let Some(owner) = owners[exit.cluster as usize] else { continue };
        if exit.distance <= reach(&tree, owner as usize, params) {
            labels[exit.row as usize] = owner.into();
            let death = tree.clusters[owner as usize].death;
            probabilities[exit.row as usize] = probability(exit.distance, death);
        }
    }
    let chosen = renumber(&mut labels, tree.clusters.len())?;

    Ok(Model {
        labels,
        probabilities,
        core_distances,
        dendrogram: Dendrogram::from_sorted_edges(&edges)?,
        condensed_tree: tree.to_matrix()?,
        cluster_nodes: memory::collect(chosen.iter().map(|&index| tree.node(index) as i64))?,
        reaches: memory::collect(chosen.iter().map(|&index| reach(&tree, index, params)))?,
        deaths: memory::collect(chosen.iter().map(|&index| tree.clusters[index].death))?,
        alpha: params.alpha,
    })
}

/// The labels of DBSCAN without border rows: the components of a model's `dendrogram` below
/// `distance`, of which those with fewer than `min_cluster_size` rows are noise.
///
/// # Errors
///
/// Fails if `distance` is NaN.
pub fn cut(dendrogram: &Dendrogram, distance: f64, min_cluster_size: usize) -> Result<Vec<i64>> {
    let components = dendrogram.cut_at_height(distance)?;
    let mut sizes = memory::zeros::<u32>(components.len())?;
    for &component in &components {
        sizes[component as usize] += 1;
    }
    let label = |&component: &u32| {
        let is_large = sizes[component as usize] as usize >= min_cluster_size;
        if is_large { component.into() } else { NOISE }
    };
    let mut labels = memory::collect(components.iter().map(label))?;
    renumber(&mut labels, components.len())?;
    Ok(labels)
}
