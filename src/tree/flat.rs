//! A decision tree as a few flat arrays, for model files, and the way back, which trusts nothing.

use std::vec::IntoIter;

use super::criterion::Criterion;
use super::decision_tree::{DecisionTree, DecisionTreeBuilder};
use super::grow::threshold_before_rounding;
use super::model::{MAX_SIZE, Missing, Node, Outputs, Split, TreeBuilder};
use crate::error::{require, require_size};
use crate::{Error, Result, memory};

// The codes in `Flat::kinds`. Those of binary splits are offset by an index into `MISSING_CODES`.
const LEAF: u8 = 0;
const THRESHOLD: u8 = 1;
const SUBSET: u8 = 4;
const MULTIWAY: u8 = 6;
const MISSING_CODES: [Missing; 3] = [Missing::First, Missing::Second, Missing::Shared];

/// A [`DecisionTree`] as arrays. Each is in the preorder of the nodes that it has entries for.
///
/// Whatever follows from the rest is left out, so that a file of many trees is small.
#[derive(Debug, Clone, PartialEq)]
pub struct Flat {
    /// The number of features.
    pub n_features: usize,
    /// For each output, its number of classes, or 1 if it is numeric.
    pub widths: Vec<usize>,
    /// The impurity.
    pub criterion: Criterion,
    /// For each node: 0 is a leaf; 1, 2 and 3 a threshold split whose missing values go to the
    /// first child, go to the second, or are shared; 4 and 5 a subset split, likewise; 6 a multiway
    /// split.
    pub kinds: Vec<u8>,
    /// The number of training rows of each node; or of each leaf, if the others are sums of those.
    pub n_samples: Vec<u32>,
    /// For each split, its feature.
    pub features: Vec<u32>,
    /// For each threshold split, an `f32` such that the threshold is the largest `f64` that rounds
    /// to it, or NaN if there is none. It may be empty, which stands for all NaN.
    pub rounded_thresholds: Vec<f32>,
    /// The threshold of each threshold split that has no rounded one.
    pub thresholds: Vec<f64>,
    /// For each categorical split: its number of categories, and then those.
    pub categories: Vec<u32>,
    /// How many values each leaf has; or each node, if there are `weights_and_impurities`. It is
    /// empty if each has one.
    pub value_counts: Vec<u32>,
    /// The column of each value, among those of all the outputs. It is empty if all are 0.
    pub value_columns: Vec<u32>,
    /// Class weights, or predicted values.
    pub values: Vec<f64>,
    /// Each node's weight and impurity, or nothing if those follow from the leaves.
    pub weights_and_impurities: Vec<f64>,
    /// For a regressor without `weights_and_impurities`, each leaf's weight. It is empty if those
    /// are their numbers of rows.
    pub leaf_weights: Vec<f64>,
    /// For such a regressor, each leaf's impurity. It is empty if all are zero.
    pub leaf_impurities: Vec<f64>,
    /// See [`DecisionTree::node_ids`].
    pub node_ids: Vec<u32>,
}

impl DecisionTree {
    /// The tree as flat arrays.
    pub fn to_flat(&self) -> Result<Flat> {
        let tree = self.tree();
        let mut flat = Flat {
            n_features: tree.n_features(),
            widths: memory::copy(tree.outputs().widths())?,
            criterion: self.criterion(),
            kinds: memory::with_capacity(tree.n_nodes())?,
            n_samples: Vec::new(),
            features: Vec::new(),
            rounded_thresholds: Vec::new(),
            thresholds: Vec::new(),
            categories: Vec::new(),
            value_counts: Vec::new(),
            value_columns: Vec::new(),
            values: Vec::new(),
            weights_and_impurities: Vec::new(),
            leaf_weights: Vec::new(),
            leaf_impurities: Vec::new(),
            node_ids: memory::copy(self.node_ids())?,
        };

        let counts_add_up = tree.nodes().all(counts_its_children);
        let mut impurities = self.stored_impurities();
        for node in tree.nodes() {
            flat.push_split(node.split())?;
            if node.is_leaf() || !counts_add_up {
                memory::push(&mut flat.n_samples, node.n_samples())?;
            }
            if !(node.is_leaf() || self.stores_inner_nodes()) {
                continue;
            }

            memory::push(&mut flat.value_counts, node.values().len() as u32)?;
            memory::extend(&mut flat.value_columns, node.values().map(|(column, _)| column))?;
            memory::extend(&mut flat.values, node.values().map(|(_, value)| value))?;
            let impurity = impurities.next().unwrap_or_default();
            if self.stores_inner_nodes() {
                memory::extend(&mut flat.weights_and_impurities, [node.weight(), impurity])?;
            } else if self.derives_means() {
                memory::push(&mut flat.leaf_weights, node.weight())?;
                memory::push(&mut flat.leaf_impurities, impurity)?;
            }
        }
        flat.drop_defaults();
        Ok(flat)
    }

    /// The inverse of [`DecisionTree::to_flat`].
    ///
    /// # Errors
    /// Unless the arrays are a tree on which every prediction ends, within bounds.
    pub fn from_flat(flat: Flat) -> Result<Self> {
        let stores_inner_nodes = !flat.weights_and_impurities.is_empty();
        let outputs = flat.check_sizes()?;
        let counts_every_node = flat.n_samples.len() == flat.kinds.len();
        let counts_values = !flat.value_counts.is_empty();
        let mut builder = DecisionTreeBuilder::annotated(flat.n_features, outputs);
        let mut splits = SplitReader {
            n_features: flat.n_features,
            features: flat.features.into_iter(),
            rounded_thresholds: flat.rounded_thresholds.into_iter(),
            thresholds: flat.thresholds.into_iter(),
            categories: &flat.categories,
        };
        let mut value_counts = flat.value_counts.into_iter();
        let mut columns = flat.value_columns.into_iter();
        let mut values = flat.values.into_iter().map(|value| (columns.next().unwrap_or(0), value));
        let mut n_samples = flat.n_samples.into_iter();
        let mut leaf_weights = flat.leaf_weights.into_iter();
        let mut leaf_impurities = flat.leaf_impurities.into_iter();
        let mut weights_and_impurities = flat.weights_and_impurities.as_chunks().0.iter();

        // The builder's numbers for the nodes that are yet to be read, with the next on top.
        let mut pending = vec![TreeBuilder::ROOT];
        for kind in flat.kinds {
            require(!pending.is_empty(), "the number of roots", "1", "more")?;
            let node = pending.pop().unwrap_or_default();
            if kind == LEAF || counts_every_node {
                builder.set_n_samples(node, n_samples.next().unwrap_or_default())?;
            }

            if kind != LEAF {
                let children =
                    builder.split(node, splits.read(kind)?).map_err(blame("categories"))?;
                memory::extend(&mut pending, children.rev())?;
            }
            if kind == LEAF || stores_inner_nodes {
                let count = if counts_values { value_counts.next() } else { Some(1) };
                let count = count.ok_or_else(|| damaged("values"))? as usize;
                if count > values.len() {
                    return Err(damaged("lists"));
                }
                builder.set_values(node, values.by_ref().take(count)).map_err(blame("values"))?;
            }
            if let Some(&[weight, impurity]) = weights_and_impurities.next() {
                builder.set_weight(node, weight).map_err(blame("weights"))?;
                builder.annotate(node, impurity);
            } else if kind == LEAF {
                if let Some(weight) = leaf_weights.next() {
                    builder.set_weight(node, weight).map_err(blame("weights"))?;
                }
                builder.annotate(node, leaf_impurities.next().unwrap_or_default());
            }
        }

        require(pending.is_empty(), "a node", "followed by its children", "one that is not")?;
        if splits.n_unread() + value_counts.len() + values.len() > 0 {
            return Err(damaged("lists"));
        }
        let tree = Self::build(&mut builder, flat.criterion, stores_inner_nodes);
        tree.map_err(blame("weights"))?.with_node_ids(flat.node_ids).map_err(blame("node ids"))
    }
}

/// Whether a node is a leaf, or has as many rows as its children.
fn counts_its_children(node: Node) -> bool {
    let sum: u64 = node.children().map(|child| u64::from(child.n_samples())).sum();
    node.is_leaf() || sum == u64::from(node.n_samples())
}

/// Empties an array if all its entries are the default, for which an empty one stands.
fn drop_if_all<T>(entries: &mut Vec<T>, is_default: impl FnMut(&T) -> bool) {
    if entries.iter().all(is_default) {
        *entries = Vec::new();
    }
}

impl Flat {
    fn drop_defaults(&mut self) {
        drop_if_all(&mut self.rounded_thresholds, |rounded| rounded.is_nan());
        drop_if_all(&mut self.value_counts, |&count| count == 1);
        drop_if_all(&mut self.value_columns, |&column| column == 0);
        drop_if_all(&mut self.leaf_impurities, |&impurity| impurity == 0.0);
        if self.leaf_weights.iter().copied().eq(self.n_samples.iter().map(|&n| f64::from(n))) {
            self.leaf_weights = Vec::new();
        }
    }

    /// Appends a node's split, or `None` for a leaf.
    fn push_split(&mut self, split: Option<Split>) -> Result<()> {
        let Some(split) = split else { return memory::push(&mut self.kinds, LEAF) };
        memory::push(&mut self.features, split.feature() as u32)?;

        let kind = match split {
            Split::Threshold { threshold, missing, .. } => {
                let mut rounded = threshold as f32;
                if threshold_before_rounding(rounded.into()).to_bits() != threshold.to_bits() {
                    rounded = f32::NAN;
                    memory::push(&mut self.thresholds, threshold)?;
                }
                memory::push(&mut self.rounded_thresholds, rounded)?;
                THRESHOLD + missing as u8
            }
            Split::Subset { missing, .. } => SUBSET + missing as u8,
            Split::Multiway { .. } => MULTIWAY,
        };
        if let Split::Subset { categories, .. } | Split::Multiway { categories, .. } = split {
            memory::push(&mut self.categories, categories.len() as u32)?;
            memory::extend(&mut self.categories, categories.iter().copied())?;
        }
        memory::push(&mut self.kinds, kind)
    }

    /// Checks what can be checked without reading the nodes, and returns the tree's outputs.
    fn check_sizes(&self) -> Result<Outputs> {
        let n_nodes = self.kinds.len();
        let size = n_nodes.max(self.values.len()).max(self.n_features);
        let is_in_range = size < MAX_SIZE && self.n_features > 0;
        require(is_in_range, "the size of a tree", "from 1 to 2^31", size)?;

        let outputs = if self.criterion.classifies() {
            Outputs::classes(&self.widths)
        } else {
            Outputs::values(self.widths.len())
        };
        let outputs = outputs.map_err(blame("outputs"))?;
        if outputs.widths() != self.widths {
            return Err(damaged("outputs"));
        }

        let n_leaves = self.kinds.iter().filter(|&&kind| kind == LEAF).count();
        let has_only_leaves = self.weights_and_impurities.is_empty();
        let derives_means = has_only_leaves && self.criterion == Criterion::SquaredError;
        let n_leaf_entries = if derives_means { n_leaves } else { 0 };
        if !(has_only_leaves && (derives_means || self.criterion.classifies())) {
            let found = self.weights_and_impurities.len();
            require_size("the number of weights and impurities", found, 2 * n_nodes)?;
        }
        if self.n_samples.len() != n_leaves {
            require_size("the number of sample counts", self.n_samples.len(), n_nodes)?;
        }
        for (what, found, expected) in [
            ("the number of value columns", self.value_columns.len(), self.values.len()),
            ("the number of leaf weights", self.leaf_weights.len(), n_leaf_entries),
            ("the number of leaf impurities", self.leaf_impurities.len(), n_leaf_entries),
        ] {
            if found > 0 {
                require_size(what, found, expected)?;
            }
        }
        let mut measures = self.weights_and_impurities.iter().chain(&self.leaf_impurities);
        if !measures.all(|value| value.is_finite()) {
            return Err(damaged("values"));
        }
        Ok(outputs)
    }
}

/// What is still unread of the arrays that describe splits.
struct SplitReader<'a> {
    n_features: usize,
    features: IntoIter<u32>,
    rounded_thresholds: IntoIter<f32>,
    thresholds: IntoIter<f64>,
    categories: &'a [u32],
}

impl<'a> SplitReader<'a> {
    fn read(&mut self, kind: u8) -> Result<Split<'a>> {
        Ok(match kind {
            THRESHOLD..SUBSET => Split::Threshold {
                threshold: self.read_threshold()?,
                feature: self.read_feature()?,
                missing: MISSING_CODES[usize::from(kind - THRESHOLD)],
            },
            SUBSET..MULTIWAY => Split::Subset {
                categories: self.read_categories()?,
                feature: self.read_feature()?,
                missing: MISSING_CODES[usize::from(kind - SUBSET)],
            },
            MULTIWAY => Split::Multiway {
                categories: self.read_categories()?,
                feature: self.read_feature()?,
            },
            _ => return Err(damaged("kinds")),
        })
    }

    fn read_feature(&mut self) -> Result<usize> {
        let feature = self.features.next().map(|feature| feature as usize);
        feature.filter(|&feature| feature < self.n_features).ok_or_else(|| damaged("features"))
    }

    fn read_threshold(&mut self) -> Result<f64> {
        let threshold = match self.rounded_thresholds.next() {
            Some(rounded) if !rounded.is_nan() => Some(threshold_before_rounding(rounded.into())),
            _ => self.thresholds.next(),
        };
        threshold.filter(|threshold| !threshold.is_nan()).ok_or_else(|| damaged("thresholds"))
    }

    fn read_categories(&mut self) -> Result<&'a [u32]> {
        let count = self.categories.split_off_first();
        let categories = count.and_then(|&count| self.categories.split_off(..count as usize));
        categories.ok_or_else(|| damaged("categories"))
    }

    fn n_unread(&self) -> usize {
        let n_thresholds = self.rounded_thresholds.len() + self.thresholds.len();
        self.features.len() + n_thresholds + self.categories.len()
    }
}

fn damaged(what: &str) -> Error {
    Error::Input(format!("The tree is damaged: its {what} do not match its nodes."))
}

/// Reports a refusal by the builder as damage to `what`. A lack of memory stays what it is.
fn blame(what: &'static str) -> impl Fn(Error) -> Error {
    move |error| if let Error::Parameter { .. } = error { damaged(what) } else { error }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};
    use crate::tree::{self, Method, Params, Problem, Targets};
    use crate::{Context, Matrix};

    #[test]
    fn every_kind_of_tree_round_trips_and_a_cut_one_is_refused() -> Result<()> {
        let table = testing::table(Hazard::Ties, 60, 3, 0);
        let x = Matrix::from_fn(60, 3, |row, column| table.row(row)[column].abs());
        let values = Matrix::from_fn(60, 1, |row, _| x.row(row).iter().sum::<f64>());
        let labels = Matrix::from_fn(60, 1, |row, _| values.row(row)[0] as u32 % 3);
        let classes = Targets::Classes { labels: labels.view(), n_classes: &[3] };

        for (method, criterion, targets) in [
            (Method::Best, Criterion::Gini, classes),
            (Method::Id3, Criterion::Entropy, classes),
            (Method::Best, Criterion::SquaredError, Targets::Values(values.view())),
        ] {
            let n_categories = &[Some(6), None, None];
            let problem = Problem { x: x.view().into(), n_categories, targets, weights: None };
            let params = Params { method, criterion, ..Params::default() };
            let model = tree::fit(problem, &params, 0, Context::with_threads(1))?;
            assert!(model.tree().has_categorical_splits());

            let mut flat = model.to_flat()?;
            assert_eq!(DecisionTree::from_flat(flat.clone())?, model);
            flat.kinds.pop();
            flat.n_samples.pop();
            assert!(DecisionTree::from_flat(flat).is_err());
        }
        Ok(())
    }
}
