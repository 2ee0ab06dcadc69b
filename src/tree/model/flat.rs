//! A tree as a few flat arrays, and the one way back from them, which trusts nothing.

use super::{MOST_SLOTS, Missing, Node, Test, Tree};
use crate::error::{require, same_size};
use crate::tree::Criterion;
use crate::{Error, Result, memory};

const SIDES: [Missing; 3] = [Missing::First, Missing::Second, Missing::Shared];

/// A [`Tree`], with each list in the order of the nodes that it has entries for.
#[derive(Debug, Clone, PartialEq)]
pub struct Flat {
    /// The number of features.
    pub n_features: usize,
    /// For each output, its number of classes; 1 for a quantity.
    pub widths: Vec<usize>,
    /// The impurity.
    pub criterion: Criterion,
    /// For each node: 0 is a leaf; 1, 2 and 3 a threshold whose missing values go to the first child,
    /// to the second, or are shared; 4 and 5 a subset, likewise; 6 a branch for each category.
    pub kinds: Vec<u8>,
    /// For each node.
    pub n_samples: Vec<u32>,
    /// For each node but the leaves.
    pub features: Vec<u32>,
    /// For each threshold.
    pub thresholds: Vec<f64>,
    /// For each categorical test: its number of categories, and then those.
    pub levels: Vec<u32>,
    /// How many values each leaf has; or each node, if there are `measures`.
    pub value_counts: Vec<u32>,
    /// The slot of each value.
    pub slots: Vec<u32>,
    /// Class weights, or predicted quantities.
    pub values: Vec<f64>,
    /// Each node's weight and impurity, or nothing if those follow from the leaves' class weights.
    pub measures: Vec<f64>,
}

impl Tree {
    /// The tree as flat arrays.
    pub fn to_flat(&self) -> Result<Flat> {
        let mut kinds = memory::with_capacity(self.nodes.len())?;
        let mut features = Vec::new();
        let mut thresholds = Vec::new();
        let mut levels = Vec::new();
        let mut value_counts = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let (kind, listed) = match &node.test {
                Test::Leaf => (0, None),
                Test::Threshold { threshold, missing } => {
                    memory::push(&mut thresholds, *threshold)?;
                    (1 + *missing as u8, None)
                }
                Test::Subset { levels, missing } => (4 + *missing as u8, Some(levels)),
                Test::Branches { levels } => (6, Some(levels)),
            };
            kinds.push(kind);
            if kind != 0 {
                memory::push(&mut features, node.feature)?;
            }
            if let Some(listed) = listed {
                memory::push(&mut levels, listed.len() as u32)?;
                memory::extend(&mut levels, listed.iter().copied())?;
            }
            if kind == 0 || !self.measures.is_empty() {
                memory::push(&mut value_counts, self.value_range(index).len() as u32)?;
            }
        }
        Ok(Flat {
            n_features: self.n_features,
            widths: self.widths.clone(),
            criterion: self.criterion,
            kinds,
            n_samples: memory::collect(self.nodes.iter().map(|node| node.n_samples))?,
            features,
            thresholds,
            levels,
            value_counts,
            slots: memory::copy(&self.slots)?,
            values: memory::copy(&self.values)?,
            measures: memory::copy(self.measures.as_flattened())?,
        })
    }

    /// Fails unless the arrays are a tree on which every prediction ends, within bounds.
    pub fn from_flat(flat: Flat) -> Result<Self> {
        let Flat { n_features, widths, criterion, kinds, slots, values, .. } = flat;
        let damaged = |what: &str| {
            Error::Input(format!("The tree is damaged: its {what} do not match its nodes."))
        };
        let width = widths.iter().fold(0, |sum: usize, &width| sum.saturating_add(width));
        let size = kinds.len().max(values.len()).max(n_features);
        require(size < 1 << 31 && n_features > 0, "the size of a tree", "from 1 to 2^31", size)?;
        if !(1..=MOST_SLOTS).contains(&width) || widths.contains(&0) {
            return Err(damaged("outputs"));
        }
        same_size("the number of sample counts", flat.n_samples.len(), kinds.len())?;
        same_size("the number of slots", slots.len(), values.len())?;
        let keeps_all = !flat.measures.is_empty() || !criterion.classifies();
        same_size(
            "the number of measures",
            flat.measures.len(),
            if keeps_all { 2 * kinds.len() } else { 0 },
        )?;
        if slots.iter().any(|&slot| slot as usize >= width)
            || !values.iter().chain(&flat.measures).all(|v| v.is_finite())
        {
            return Err(damaged("values"));
        }

        let mut features = flat.features.into_iter();
        let mut thresholds = flat.thresholds.into_iter();
        let mut levels = flat.levels.into_iter();
        let mut value_counts = flat.value_counts.into_iter();
        let mut nodes = memory::with_capacity(kinds.len())?;
        let mut values_end = 0u32;
        for (kind, n_samples) in kinds.into_iter().zip(flat.n_samples) {
            let mut listed = || {
                let count = levels.next().map_or(0, |count| count as usize);
                let listed: Box<[u32]> = memory::collect(levels.by_ref().take(count))?.into();
                (count > 0 && listed.len() == count && listed.is_sorted_by(|a, b| a < b))
                    .then_some(listed)
                    .ok_or_else(|| damaged("categories"))
            };
            let test = match kind {
                0 => Test::Leaf,
                1..=3 => {
                    let threshold = thresholds
                        .next()
                        .filter(|t| !t.is_nan())
                        .ok_or_else(|| damaged("thresholds"))?;
                    Test::Threshold { threshold, missing: SIDES[kind as usize - 1] }
                }
                4..=5 => Test::Subset { levels: listed()?, missing: SIDES[kind as usize - 4] },
                6 => Test::Branches { levels: listed()? },
                _ => return Err(damaged("kinds")),
            };
            let feature = if kind == 0 {
                Some(0)
            } else {
                features.next().filter(|&feature| (feature as usize) < n_features)
            };
            let n_values = if kind == 0 || keeps_all {
                value_counts.next().filter(|&count| count as usize <= width)
            } else {
                Some(0)
            };
            values_end = n_values
                .and_then(|count| values_end.checked_add(count))
                .ok_or_else(|| damaged("values"))?;
            nodes.push(Node {
                test,
                feature: feature.ok_or_else(|| damaged("features"))?,
                n_samples,
                end: 0,
                values_end,
            });
        }
        if values_end as usize != values.len()
            || features.len() + thresholds.len() + levels.len() + value_counts.len() > 0
        {
            return Err(damaged("lists"));
        }
        let measures = memory::copy(flat.measures.as_chunks().0)?;
        let mut tree = Self { n_features, widths, criterion, nodes, slots, values, measures };
        tree.link()?;
        if tree.weights()?.iter().all(|&weight| weight > 0.0 && weight.is_finite()) {
            Ok(tree)
        } else {
            Err(damaged("weights"))
        }
    }
}
