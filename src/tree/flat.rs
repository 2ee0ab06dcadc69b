//! A decision tree as a few flat arrays, for model files, and the way back, which trusts nothing.

use std::vec::IntoIter;

use super::criterion::Criterion;
use super::decision_tree::{DecisionTree, DecisionTreeBuilder};
use super::model::{MAX_SIZE, Missing, Outputs, Split, TreeBuilder};
use crate::error::{require, require_size};
use crate::{Error, Result, memory};

// The codes in `Flat::kinds`. Those of binary splits are offset by an index into `MISSING_CODES`.
const LEAF: u8 = 0;
const THRESHOLD: u8 = 1;
const SUBSET: u8 = 4;
const MULTIWAY: u8 = 6;
const MISSING_CODES: [Missing; 3] = [Missing::First, Missing::Second, Missing::Shared];

/// A [`DecisionTree`] as arrays. Each is in the preorder of the nodes that it has entries for.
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
    /// For each node, its number of training rows.
    pub n_samples: Vec<u32>,
    /// For each split, its feature.
    pub features: Vec<u32>,
    /// For each threshold split, its threshold.
    pub thresholds: Vec<f64>,
    /// For each categorical split: its number of categories, and then those.
    pub categories: Vec<u32>,
    /// How many values each leaf has; or each node, if there are `weights_and_impurities`.
    pub value_counts: Vec<u32>,
    /// The column of each value, among those of all the outputs.
    pub value_columns: Vec<u32>,
    /// Class weights, or predicted values.
    pub values: Vec<f64>,
    /// Each node's weight and impurity, or nothing if those follow from the leaves' class weights.
    pub weights_and_impurities: Vec<f64>,
    /// See [`DecisionTree::node_ids`].
    pub node_ids: Vec<u32>,
}

impl DecisionTree {
    /// The tree as flat arrays.
    pub fn to_flat(&self) -> Result<Flat> {
        let tree = self.tree();
        let n_values = tree.nodes().map(|node| node.values().len()).sum();
        let mut flat = Flat {
            n_features: tree.n_features(),
            widths: memory::copy(tree.outputs().widths())?,
            criterion: self.criterion(),
            kinds: memory::with_capacity(tree.n_nodes())?,
            n_samples: memory::collect(tree.nodes().map(|node| node.n_samples()))?,
            features: Vec::new(),
            thresholds: Vec::new(),
            categories: Vec::new(),
            value_counts: Vec::new(),
            value_columns: memory::with_capacity(n_values)?,
            values: memory::with_capacity(n_values)?,
            weights_and_impurities: memory::with_capacity(2 * self.stored_impurities().len())?,
            node_ids: memory::copy(self.node_ids())?,
        };

        for node in tree.nodes() {
            flat.push_split(node.split())?;
            if node.is_leaf() || self.stores_inner_nodes() {
                memory::push(&mut flat.value_counts, node.values().len() as u32)?;
                for (column, value) in node.values() {
                    flat.value_columns.push(column);
                    flat.values.push(value);
                }
            }
        }
        for (node, &impurity) in tree.nodes().zip(self.stored_impurities()) {
            flat.weights_and_impurities.extend([node.weight(), impurity]);
        }
        Ok(flat)
    }

    /// The inverse of [`DecisionTree::to_flat`].
    ///
    /// # Errors
    /// Unless the arrays are a tree on which every prediction ends, within bounds.
    pub fn from_flat(flat: Flat) -> Result<Self> {
        let stores_inner_nodes =
            !flat.weights_and_impurities.is_empty() || !flat.criterion.classifies();
        let outputs = flat.check_sizes(stores_inner_nodes)?;
        let mut builder = DecisionTreeBuilder::annotated(flat.n_features, outputs);
        let mut splits = SplitReader {
            n_features: flat.n_features,
            features: flat.features.into_iter(),
            thresholds: flat.thresholds.into_iter(),
            categories: &flat.categories,
        };
        let mut value_counts = flat.value_counts.into_iter();
        let mut values = flat.value_columns.into_iter().zip(flat.values);
        let mut weights_and_impurities = flat.weights_and_impurities.as_chunks().0.iter();

        // The builder's numbers for the nodes that are yet to be read, with the next on top.
        let mut pending = vec![TreeBuilder::ROOT];
        for (kind, n_samples) in flat.kinds.into_iter().zip(flat.n_samples) {
            require(!pending.is_empty(), "the number of roots", "1", "more")?;
            let node = pending.pop().unwrap_or_default();
            builder.set_n_samples(node, n_samples)?;

            if kind != LEAF {
                let children =
                    builder.split(node, splits.read(kind)?).map_err(blame("categories"))?;
                memory::extend(&mut pending, children.rev())?;
            }
            if kind == LEAF || stores_inner_nodes {
                let count = value_counts.next().ok_or_else(|| damaged("values"))? as usize;
                if count > values.len() {
                    return Err(damaged("lists"));
                }
                builder.set_values(node, values.by_ref().take(count)).map_err(blame("values"))?;
            }
            if let Some(&[weight, impurity]) = weights_and_impurities.next() {
                builder.set_weight(node, weight).map_err(blame("weights"))?;
                builder.annotate(node, impurity);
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

impl Flat {
    /// Appends a node's split, or `None` for a leaf.
    fn push_split(&mut self, split: Option<Split>) -> Result<()> {
        let Some(split) = split else { return memory::push(&mut self.kinds, LEAF) };
        memory::push(&mut self.features, split.feature() as u32)?;

        let kind = match split {
            Split::Threshold { threshold, missing, .. } => {
                memory::push(&mut self.thresholds, threshold)?;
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
    fn check_sizes(&self, stores_inner_nodes: bool) -> Result<Outputs> {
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

        let n_stored = if stores_inner_nodes { 2 * n_nodes } else { 0 };
        require_size("the number of sample counts", self.n_samples.len(), n_nodes)?;
        require_size("the number of value columns", self.value_columns.len(), self.values.len())?;
        require_size(
            "the number of weights and impurities",
            self.weights_and_impurities.len(),
            n_stored,
        )?;
        if !self.weights_and_impurities.iter().all(|value| value.is_finite()) {
            return Err(damaged("values"));
        }
        Ok(outputs)
    }
}

/// What is still unread of the arrays that describe splits.
struct SplitReader<'a> {
    n_features: usize,
    features: IntoIter<u32>,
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
        let threshold = self.thresholds.next();
        threshold.filter(|threshold| !threshold.is_nan()).ok_or_else(|| damaged("thresholds"))
    }

    fn read_categories(&mut self) -> Result<&'a [u32]> {
        let count = self.categories.split_off_first();
        let categories = count.and_then(|&count| self.categories.split_off(..count as usize));
        categories.ok_or_else(|| damaged("categories"))
    }

    fn n_unread(&self) -> usize {
        self.features.len() + self.thresholds.len() + self.categories.len()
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
