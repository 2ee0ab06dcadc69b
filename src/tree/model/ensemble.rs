//! How the predictions of several trees are combined.

use super::outputs::Outputs;
use super::tree::Tree;
use crate::error::{check_finite, require, require_size};
use crate::{Result, memory};

/// How the trees that feed a column are combined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aggregation {
    /// Their predictions are added to the base score one by one, in order, as in boosting.
    Sum,
    /// The mean of their predictions is added to the base score, as in a forest.
    Mean,
}

/// One tree of an [`Ensemble`].
#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    /// The tree.
    pub tree: &'a Tree,
    /// The one column that a tree of a single value feeds, as in multiclass boosting. With `None`,
    /// the tree has as many columns as the ensemble, and feeds them all.
    pub column: Option<usize>,
    /// What the tree's predictions are multiplied by, such as a learning rate. It is finite.
    pub scale: f64,
}

/// A base score plus a sum or a mean of trees.
#[derive(Debug, Clone)]
pub struct Ensemble<'a> {
    /// What the ensemble predicts. Where these are classes, the class of the largest score wins.
    pub outputs: Outputs,
    /// A finite score for each column, or empty for zeros.
    pub base_scores: Vec<f64>,
    /// How the trees are combined. A column that no tree feeds keeps its base score.
    pub aggregation: Aggregation,
    /// At least one tree. All have the same number of features.
    pub members: Vec<Member<'a>>,
}

impl<'a> Ensemble<'a> {
    /// The plain mean of `trees`: a forest, or a single tree.
    ///
    /// # Errors
    /// Unless there is a tree, and all have the same features and outputs.
    pub fn mean_of(trees: impl IntoIterator<Item = &'a Tree>) -> Result<Self> {
        let members =
            Vec::from_iter(trees.into_iter().map(|tree| Member { tree, column: None, scale: 1.0 }));
        require(!members.is_empty(), "the number of trees", "at least 1", 0)?;

        let first = members[0].tree;
        let is_alike = |Member { tree, .. }: &Member| {
            tree.n_features() == first.n_features() && tree.outputs() == first.outputs()
        };
        let are_alike = members.iter().all(is_alike);
        require(are_alike, "each tree", "of the same features and classes", "others")?;

        Ok(Self {
            outputs: first.outputs().clone(),
            base_scores: Vec::new(),
            aggregation: Aggregation::Mean,
            members,
        })
    }

    /// The scores of a booster. Each stage has a learning rate, and a tree for each score in turn.
    pub(crate) fn of_stages(
        base_scores: &[f64],
        trees: impl ExactSizeIterator<Item = &'a Tree>,
        learning_rates: &[f64],
    ) -> Result<Self> {
        let n_scores = base_scores.len();
        let outputs = Outputs::values(n_scores)?;
        require_size("the number of trees", trees.len(), n_scores * learning_rates.len())?;
        let members = memory::collect(trees.enumerate().map(|(index, tree)| Member {
            tree,
            column: Some(index % n_scores),
            scale: learning_rates[index / n_scores],
        }))?;
        let base_scores = base_scores.to_vec();
        Ok(Self { outputs, base_scores, aggregation: Aggregation::Sum, members })
    }

    /// Fails unless the ensemble is as its fields describe.
    pub(crate) fn check(&self) -> Result<()> {
        require(!self.members.is_empty(), "the number of trees", "at least 1", 0)?;
        let n_features = self.members[0].tree.n_features();
        let width = self.outputs.width();
        if !self.base_scores.is_empty() {
            require_size("the number of base scores", self.base_scores.len(), width)?;
            check_finite("base_scores", &self.base_scores)?;
        }

        for Member { tree, column, scale } in &self.members {
            require(scale.is_finite(), "a tree's scale", "finite", scale)?;
            require_size("a tree's number of features", tree.n_features(), n_features)?;
            let tree_width = if column.is_some() { 1 } else { width };
            require_size("a tree's number of columns", tree.outputs().width(), tree_width)?;
            if let &Some(column) = column {
                require(column < width, "a tree's column", "below the number of columns", column)?;
            }
        }
        Ok(())
    }

    /// Whether the prediction is a plain mean of class probabilities, as in a forest of
    /// classifiers.
    pub(super) fn is_soft_vote(&self) -> bool {
        let votes = |member: &Member| {
            member.column.is_none() && member.scale == 1.0 && member.tree.outputs().are_classes()
        };
        self.aggregation == Aggregation::Mean
            && self.base_scores.is_empty()
            && self.members.iter().all(votes)
    }

    /// For each column, the number of trees that feed it.
    pub(super) fn count_trees(&self, counts: &mut [usize]) {
        counts.fill(self.members.iter().filter(|member| member.column.is_none()).count());
        for column in self.members.iter().filter_map(|member| member.column) {
            counts[column] += 1;
        }
    }
}
