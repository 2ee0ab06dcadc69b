//! HDBSCAN's parameters.

use crate::Result;
use crate::error::require;
use crate::spatial::nearest::Algorithm;

/// How clusters are chosen from the condensed tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Selection {
    /// Those of the largest total stability, or *excess of mass*.
    #[default]
    ExcessOfMass,
    /// Those that never split.
    Leaves,
}

/// The parameters of [`fit`](super::fit()).
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// The fewest rows of a cluster, at least 2. The default is 5.
    pub min_cluster_size: usize,
    /// A row's core distance is that to its neighbour of this rank, counting itself. The default,
    /// `None`, stands for `min_cluster_size`.
    pub min_samples: Option<usize>,
    /// Distances between rows, but not core distances, are divided by this. The default is 1.
    pub alpha: f64,
    /// The default is [`Selection::ExcessOfMass`].
    pub selection: Selection,
    /// Clusters that part at a smaller distance than this stay together. The default is 0.
    pub selection_epsilon: f64,
    /// Excess of mass chooses no cluster of more rows than this. The default is `None`.
    pub max_cluster_size: Option<usize>,
    /// Whether the root of the tree may be chosen. The default is `false`.
    pub allow_single_cluster: bool,
    /// The core distance of a row of a sparse precomputed table that stores too few distances. With
    /// the default, `None`, such a row is an error.
    pub max_distance: Option<f64>,
    /// The default is [`Algorithm::Auto`].
    pub algorithm: Algorithm,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            min_cluster_size: 5,
            min_samples: None,
            alpha: 1.0,
            selection: Selection::ExcessOfMass,
            selection_epsilon: 0.0,
            max_cluster_size: None,
            allow_single_cluster: false,
            max_distance: None,
            algorithm: Algorithm::Auto,
        }
    }
}

impl Params {
    pub(super) fn check(&self) -> Result<()> {
        let Self { min_cluster_size, alpha, selection_epsilon: epsilon, .. } = *self;
        let is_positive = |value: f64| value > 0.0 && value.is_finite();
        require(min_cluster_size >= 2, "min_cluster_size", "at least 2", min_cluster_size)?;
        require(self.min_samples != Some(0), "min_samples", "at least 1", 0)?;
        require(is_positive(alpha), "alpha", "finite and above 0", alpha)?;
        require(epsilon >= 0.0, "cluster_selection_epsilon", "at least 0", epsilon)?;
        self.max_distance.map_or(Ok(()), |distance| {
            require(is_positive(distance), "max_distance", "finite and above 0", distance)
        })
    }
}
