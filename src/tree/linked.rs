//! A binary tree that another library has grown, read from arrays in which each node has the
//! indices of its children.
//!
//! The nodes may be in any order that has the root first, and are renumbered in preorder. Every
//! node keeps its values, weight and impurity, and has its former index as its id.

use super::criterion::Criterion;
use super::decision_tree::{DecisionTree, DecisionTreeBuilder};
use super::grow::threshold_before_rounding;
use super::model::{Missing, Outputs, Split, TreeBuilder};
use crate::error::{require, require_size};
use crate::{MatrixView, Result, memory};

/// The nodes of a binary tree. Each array has an entry for every node, unless it says otherwise.
#[derive(Debug, Clone, Copy)]
pub struct Linked<'a> {
    /// The number of features.
    pub n_features: usize,
    /// For each output, its number of classes, or 1 if it is numeric.
    pub widths: &'a [usize],
    /// The impurity.
    pub criterion: Criterion,
    /// Whether the other library rounds a value to `f32` before it compares it with a threshold.
    /// Each threshold is then moved to where it sends the value itself the same way.
    pub rounds_to_f32: bool,
    /// The first child, or a negative number at a leaf.
    pub children_left: &'a [i64],
    /// The second child.
    pub children_right: &'a [i64],
    /// The feature of the split.
    pub features: &'a [i64],
    /// The largest value that goes to the first child, at a split that lists no categories.
    pub thresholds: &'a [f64],
    /// Not zero if missing values go to the first child.
    pub missing_go_to_left: &'a [u8],
    /// For each categorical split in turn, the categories that do not go with the missing values,
    /// in increasing order.
    pub categories: &'a [u32],
    /// Where each node's `categories` start, and then their number. It may be empty if they are.
    pub category_starts: &'a [usize],
    /// The number of training rows.
    pub n_samples: &'a [i64],
    /// Their weight.
    pub weights: &'a [f64],
    /// The impurity. One that is not finite is taken as zero.
    pub impurities: &'a [f64],
    /// A row for each node: the probability of each class of each output in turn, or the prediction
    /// for each output.
    pub values: MatrixView<'a, f64>,
}

impl DecisionTree {
    /// The tree that predicts as `linked` does.
    ///
    /// # Errors
    /// Unless the arrays are a tree whose values are finite, and whose weights are positive.
    pub fn from_linked(linked: Linked) -> Result<Self> {
        let outputs = linked.check_sizes()?;
        let n_nodes = linked.children_left.len();
        let mut builder = DecisionTreeBuilder::annotated(linked.n_features, outputs);

        let mut node_ids = memory::with_capacity(n_nodes)?;

        // The nodes that are yet to be read: each one's index in `linked`, and in the builder.
        let mut pending = vec![(0, TreeBuilder::ROOT)];
        while let Some((source, node)) = pending.pop() {
            // A cycle makes ever more nodes, so this ends it.
            let is_valid = source < n_nodes && node < n_nodes;
            require(is_valid, "a child", "a node that has no other parent", source)?;
            linked.copy_statistics(source, &mut builder, node)?;
            memory::push(&mut node_ids, source as u32)?;

            if let Ok(left) = usize::try_from(linked.children_left[source]) {
                let right = linked.children_right[source] as usize;
                let first = builder.split(node, linked.split(source))?.start;
                memory::extend(&mut pending, [(right, first + 1), (left, first)])?;
            }
        }
        Self::build(&mut builder, linked.criterion, true)?.with_node_ids(node_ids)
    }
}

impl<'a> Linked<'a> {
    /// Checks that the arrays agree in size, and returns the tree's outputs.
    fn check_sizes(&self) -> Result<Outputs> {
        let outputs = if self.criterion.classifies() {
            Outputs::classes(self.widths)?
        } else {
            Outputs::values(self.widths.len())?
        };
        require_size("a node's number of values", self.values.n_cols(), outputs.width())?;

        let n_nodes = self.children_left.len();
        for len in [
            self.children_right.len(),
            self.features.len(),
            self.thresholds.len(),
            self.missing_go_to_left.len(),
            self.n_samples.len(),
            self.weights.len(),
            self.impurities.len(),
            self.values.n_rows(),
        ] {
            require_size("the length of an array of nodes", len, n_nodes)?;
        }

        let starts = self.category_starts;
        let n_listed = starts.last().copied().unwrap_or(0);
        require_size("the number of categories", self.categories.len(), n_listed)?;
        let is_valid = starts.is_empty() || (starts.len() == n_nodes + 1 && starts.is_sorted());
        require(is_valid, "the starts of categories", "in order, and one a node", starts.len())?;
        Ok(outputs)
    }

    fn split(&self, source: usize) -> Split<'a> {
        let feature = self.features[source] as usize;
        let goes_left = self.missing_go_to_left[source] != 0;
        let missing = if goes_left { Missing::First } else { Missing::Second };

        if let Some(&[start, end]) = self.category_starts.get(source..source + 2)
            && start < end
        {
            return Split::Subset { feature, categories: &self.categories[start..end], missing };
        }
        let given = self.thresholds[source];
        let threshold = if self.rounds_to_f32 { threshold_before_rounding(given) } else { given };
        Split::Threshold { feature, threshold, missing }
    }

    /// Gives the builder's `node` all that is known of the training rows at `source`.
    fn copy_statistics(
        &self,
        source: usize,
        builder: &mut DecisionTreeBuilder,
        node: usize,
    ) -> Result<()> {
        let weight = self.weights[source];
        builder.set_weight(node, weight)?;
        builder.set_n_samples(node, self.n_samples[source].try_into().unwrap_or(u32::MAX))?;
        let impurity = self.impurities[source];
        builder.annotate(node, if impurity.is_finite() { impurity } else { 0.0 });

        let values = (0..).zip(self.values.row(source).iter().copied());
        if self.criterion.classifies() {
            let present = values.filter(|&(_, probability)| probability != 0.0);
            let class_weights = present.map(|(class, probability)| (class, probability * weight));
            builder.set_values(node, class_weights)
        } else {
            builder.set_values(node, values)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Context;

    #[test]
    fn nodes_in_any_order_are_read_and_a_cycle_is_refused() -> Result<()> {
        let linked = Linked {
            n_features: 2,
            widths: &[1],
            criterion: Criterion::SquaredError,
            rounds_to_f32: true,
            children_left: &[2, -1, 4, -1, -1],
            children_right: &[1, -1, 3, -1, -1],
            features: &[0, -2, 1, -2, -2],
            thresholds: &[1.0; 5],
            missing_go_to_left: &[0, 0, 1, 0, 0],
            categories: &[2],
            category_starts: &[0, 0, 0, 1, 1, 1],
            n_samples: &[3, 1, 2, 1, 1],
            weights: &[6.0, 1.0, 5.0, 2.0, 3.0],
            impurities: &[0.0; 5],
            values: MatrixView::new(&[0.0, 1.0, 2.0, 3.0, 4.0], 5, 1)?,
        };
        let model = DecisionTree::from_linked(linked)?;
        let x = MatrixView::new(&[1.0 + 1e-9, 0.0, 1.0, 2.0, 1.0 + 1e-7, 0.0], 3, 2)?;
        assert_eq!(model.predict(x.into(), Context::with_threads(1))?.values(), [4.0, 3.0, 1.0]);
        let weights = Vec::from_iter(model.tree().nodes().map(|node| node.weight()));
        assert_eq!(weights, [6.0, 5.0, 3.0, 2.0, 1.0]);
        assert_eq!(model.node_ids(), [0, 2, 4, 3, 1]);

        let cyclic = Linked { children_left: &[2, -1, 0, -1, -1], ..linked };
        assert!(DecisionTree::from_linked(cyclic).is_err());
        Ok(())
    }
}
