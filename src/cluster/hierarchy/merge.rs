//! A merge, as the methods record it.

use crate::spatial::spanning_tree::Edge;

/// The merge of the cluster that holds row `a` with the cluster that holds row `b`.
///
/// Naming a cluster by any one of its rows lets merges be sorted after they are found.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub a: u32,
    pub b: u32,
    pub dissimilarity: f64,
}

impl Merge {
    /// Orders merges by dissimilarity. One that rounding has left below zero counts as zero.
    pub fn key(&self) -> u64 {
        self.dissimilarity.max(0.0).abs().to_bits()
    }

    /// Translates a merge whose `a` and `b` are indices into `rows`.
    pub fn renumbered(self, rows: &[u32]) -> Self {
        Self { a: rows[self.a as usize], b: rows[self.b as usize], ..self }
    }
}

impl From<Edge> for Merge {
    fn from(edge: Edge) -> Self {
        Self { a: edge.a, b: edge.b, dissimilarity: edge.distance }
    }
}
