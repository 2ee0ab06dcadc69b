//! Everything about every node, rebuilt from what a tree keeps.

use super::{Test, Tree};
use crate::tree::grow::stats::class_impurity;
use crate::{Matrix, Result};

/// One entry, or one row, for each node.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeTable {
    /// The training weight that reached it.
    pub weights: Vec<f64>,
    /// The impurity of that.
    pub impurities: Vec<f64>,
    /// The weight of each class of each output in turn, or the prediction for each output.
    pub sums: Matrix<f64>,
    /// Its parent; the root is its own.
    pub parents: Vec<u32>,
    /// The tests above it.
    pub depths: Vec<u32>,
}

impl Tree {
    /// The table of all nodes.
    pub fn table(&self) -> Result<NodeTable> {
        let (n, width) = (self.nodes.len(), self.widths.iter().sum());
        let mut sums =
            Matrix::zeros(n, width, "The table of every node's values", "Grow a smaller tree.")?;
        let (weights, mut parents, mut depths) = (self.weights(), vec![0; n], vec![0; n]);
        for node in 0..n {
            self.children(node).for_each(|child| {
                (parents[child], depths[child]) = (node as u32, depths[node] + 1)
            });
        }
        let mut impurities = vec![0.0; n];
        for node in (0..n).rev() {
            self.own_values(node)
                .for_each(|(slot, value)| sums.row_mut(node)[slot as usize] += value);
            if let Some(&[_, impurity]) = self.measures.get(node) {
                impurities[node] = impurity;
                continue;
            }
            impurities[node] =
                class_impurity(self.criterion, sums.row(node), weights[node], self.widths.len());
            if node > 0 {
                let (above, own) = sums.values_mut().split_at_mut(node * width);
                above[parents[node] as usize * width..][..width]
                    .iter_mut()
                    .zip(own)
                    .for_each(|(sum, own)| *sum += *own);
            }
        }
        Ok(NodeTable { weights, impurities, sums, parents, depths })
    }

    /// Each feature's share of the fall in weight times impurity; zeros if there is none.
    pub fn importances(&self) -> Result<Vec<f64>> {
        let (table, mut falls) = (self.table()?, vec![0.0; self.n_features]);
        let risk = |node: usize| table.weights[node] * table.impurities[node];
        for (index, node) in
            self.nodes.iter().enumerate().filter(|(_, node)| node.test != Test::Leaf)
        {
            falls[node.feature as usize] +=
                (risk(index) - self.children(index).map(risk).sum::<f64>()).max(0.0);
        }
        let total: f64 = falls.iter().sum();
        falls.iter_mut().for_each(|fall| *fall /= if total > 0.0 { total } else { 1.0 });
        Ok(falls)
    }
}
