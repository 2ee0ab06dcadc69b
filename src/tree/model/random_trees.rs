//! Seeded trees and rows for tests, and a naive prediction that uses only the node view.

use super::builder::TreeBuilder;
use super::ensemble::{Aggregation, Ensemble};
use super::outputs::Outputs;
use super::split::{Missing, Split};
use super::tree::{Node, Tree};
use crate::rng::Rng;
use crate::testing::{self, Hazard};
use crate::{Matrix, Result};

pub const N_FEATURES: usize = 6;

/// The features from this one on are categorical.
const FIRST_CATEGORICAL: usize = 3;

/// The categories that splits list. They straddle the end of a 64-bit mask.
const CATEGORIES: [u32; 8] = [0, 1, 2, 31, 62, 63, 64, 200];

/// The kinds of split that a random tree draws from.
#[derive(Debug, Clone, Copy)]
pub enum Kind {
    Threshold,
    SharedThreshold,
    /// A subset of the categories below 63.
    NarrowSubset,
    WideSubset,
    Multiway,
}

/// Rows with numeric features of the `hazard`, and categories, some of which no split lists.
pub fn rows(hazard: Hazard, n_rows: usize, has_nan: bool, rng: &mut Rng) -> Matrix<f64> {
    let numbers = testing::table(hazard, n_rows, N_FEATURES, rng.next_u64());
    Matrix::from_fn(n_rows, N_FEATURES, |row, feature| match rng.below(12) {
        0 if has_nan => f64::NAN,
        1 => [-0.0, -1.0, 1.5, 5.0, 66.0, 2f64.powi(32)][rng.below(6)],
        _ if feature < FIRST_CATEGORICAL => numbers.row(row)[feature],
        _ => CATEGORIES[rng.below(CATEGORIES.len())].into(),
    })
}

/// A tree of uneven depth, whose thresholds are values of `x`, so that rows tie with them.
pub fn tree(kinds: &[Kind], outputs: &Outputs, x: &Matrix<f64>, rng: &mut Rng) -> Result<Tree> {
    let mut builder = TreeBuilder::new(N_FEATURES, outputs.clone());
    let mut leaves = vec![TreeBuilder::ROOT];
    for _ in 0..rng.below(30) {
        let leaf = leaves.swap_remove(rng.below(leaves.len()));
        let kind = kinds[rng.below(kinds.len())];
        let mut categories = Vec::new();
        leaves.extend(builder.split(leaf, split(kind, x, &mut categories, rng))?);
    }

    for leaf in leaves {
        let is_pure = rng.below(2) == 0;
        let mut values = Vec::new();
        if is_pure {
            values.push((rng.below(outputs.width()) as u32, 1.0));
        } else {
            for column in 0..outputs.width() as u32 {
                let value = if outputs.are_classes() { rng.uniform() } else { rng.normal() };
                values.push((column, value));
            }
        }
        builder.set_values(leaf, values)?;
    }
    builder.build()
}

fn split<'a>(
    kind: Kind,
    x: &Matrix<f64>,
    categories: &'a mut Vec<u32>,
    rng: &mut Rng,
) -> Split<'a> {
    let missing = [Missing::First, Missing::Second][rng.below(2)];
    if let Kind::Threshold | Kind::SharedThreshold = kind {
        // A categorical feature may be split by a threshold too.
        let feature = rng.below(FIRST_CATEGORICAL + 1);
        let value = x.row(rng.below(x.n_rows()))[feature];
        let threshold = if value.is_nan() { f64::INFINITY } else { value };
        let missing = if let Kind::Threshold = kind { missing } else { Missing::Shared };
        return Split::Threshold { feature, threshold, missing };
    }

    let feature = FIRST_CATEGORICAL + rng.below(N_FEATURES - FIRST_CATEGORICAL);
    let allowed = if let Kind::NarrowSubset = kind { &CATEGORIES[..5] } else { &CATEGORIES };
    while categories.is_empty() {
        categories.extend(allowed.iter().filter(|_| rng.below(2) == 0));
    }
    if let Kind::Multiway = kind {
        categories.extend((missing == Missing::First).then_some(Split::MISSING));
        return Split::Multiway { feature, categories };
    }
    Split::Subset { feature, categories, missing }
}

/// The prediction of `ensemble` for one row, from its definition.
pub fn naive_predict(ensemble: &Ensemble, row: &[f64]) -> Vec<f64> {
    let width = ensemble.outputs.width();
    let mut sums = vec![0.0; width];
    let mut counts = vec![0.0; width];
    for member in &ensemble.members {
        let columns = member.column.map_or(0..width, |column| column..column + 1);
        add_prediction(member.tree.root(), row, 1.0, &mut sums[columns.clone()]);
        counts[columns].iter_mut().for_each(|count| *count += 1.0);
    }

    let score = |column: usize| {
        let base_score = ensemble.base_scores.get(column).unwrap_or(&0.0);
        match ensemble.aggregation {
            Aggregation::Sum => base_score + sums[column],
            Aggregation::Mean => base_score + sums[column] / f64::max(counts[column], 1.0),
        }
    };
    (0..width).map(score).collect()
}

fn add_prediction(node: Node, row: &[f64], fraction: f64, sums: &mut [f64]) {
    let Some(split) = node.split() else {
        node.prediction().for_each(|(column, value)| sums[column as usize] += fraction * value);
        return;
    };
    let chosen = split.route(row[split.feature()]);
    for (position, child) in node.children().enumerate() {
        if chosen == Some(position) {
            add_prediction(child, row, fraction, sums);
        } else if chosen.is_none() {
            add_prediction(child, row, fraction * child.weight() / node.weight(), sums);
        }
    }
}

/// The leaf that `row` reaches, if a shared row follows the first of the heaviest children.
pub fn naive_leaf(node: Node, row: &[f64]) -> usize {
    let Some(split) = node.split() else { return node.index() };
    let child = match split.route(row[split.feature()]) {
        Some(position) => node.children().nth(position),
        None => node.children().reduce(|a, b| if b.weight() > a.weight() { b } else { a }),
    };
    naive_leaf(child.unwrap(), row)
}
