//! Everything about every node, rebuilt from what a tree keeps.

use super::{Test, Tree};
use crate::tree::grow::stats::class_impurity;
use crate::{Context, Matrix, Result, memory};

/// One entry for each node.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeTable {
    /// The training weight that reached it.
    pub weights: Vec<f64>,
    /// The impurity of that.
    pub impurities: Vec<f64>,
    /// Its parent; the root is its own.
    pub parents: Vec<u32>,
    /// The tests above it.
    pub depths: Vec<u32>,
}

/// Sorts the slots and values from `start` on, and adds up those of each slot.
pub(super) fn merge(values: &mut Vec<(u32, f64)>, start: usize) {
    values[start..].sort_unstable_by_key(|&(slot, _)| slot);
    let mut end = start;
    for index in start..values.len() {
        let (slot, value) = values[index];
        if end > start && values[end - 1].0 == slot {
            values[end - 1].1 += value;
        } else {
            values[end] = (slot, value);
            end += 1;
        }
    }
    values.truncate(end);
}

impl Tree {
    /// Calls `each` with every node, children first, and the slots and values that it has.
    pub(in crate::tree) fn for_each_values(
        &self,
        ctx: Context,
        mut each: impl FnMut(usize, &[(u32, f64)]),
    ) -> Result<()> {
        // The values of the subtrees whose parents are yet to come, and where each one's start.
        let mut stack = Vec::new();
        let mut starts: Vec<usize> = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if !self.measures.is_empty() {
                stack.clear();
                memory::extend(&mut stack, self.own_values(index))?;
                each(index, &stack);
                continue;
            }
            let first_child = starts.len() - node.test.arity();
            let start = starts.get(first_child).copied().unwrap_or(stack.len());
            starts.truncate(first_child);
            memory::push(&mut starts, start)?;
            memory::extend(&mut stack, self.own_values(index))?;
            merge(&mut stack, start);
            if stack.len() - start > 256 || index.is_multiple_of(4096) {
                ctx.check()?;
            }
            each(index, &stack[start..]);
        }
        Ok(())
    }

    /// The table of all nodes.
    pub fn table(&self, ctx: Context) -> Result<NodeTable> {
        let n = self.nodes.len();
        let weights = self.weights()?;
        let mut parents = memory::zeros(n)?;
        let mut depths: Vec<u32> = memory::zeros(n)?;
        for node in 0..n {
            for child in self.children(node) {
                parents[child] = node as u32;
                depths[child] = depths[node] + 1;
            }
        }
        let mut impurities = memory::zeros(n)?;
        if self.measures.is_empty() {
            self.for_each_values(ctx, |node, values| {
                let classes = values.iter().map(|&(_, weight)| weight);
                impurities[node] =
                    class_impurity(self.criterion, classes, weights[node], self.widths.len());
            })?;
        }
        impurities.iter_mut().zip(&self.measures).for_each(|(out, &[_, impurity])| *out = impurity);
        Ok(NodeTable { weights, impurities, parents, depths })
    }

    /// A row for each node: the weight of each class of each output in turn, or the prediction for
    /// each output.
    pub fn values(&self, ctx: Context) -> Result<Matrix<f64>> {
        let what = "The table of every node's values";
        let advice = "Grow a smaller tree.";
        let mut table = Matrix::zeros(self.nodes.len(), self.widths.iter().sum(), what, advice)?;
        self.for_each_values(ctx, |node, values| {
            values.iter().for_each(|&(slot, value)| table.row_mut(node)[slot as usize] += value);
        })?;
        Ok(table)
    }

    /// Each feature's share of the fall in weight times impurity; zeros if there is none.
    pub fn importances(&self, ctx: Context) -> Result<Vec<f64>> {
        let table = self.table(ctx)?;
        let mut falls: Vec<f64> = memory::zeros(self.n_features)?;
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
