//! Both kernels against the definition: sums over all the subsets of the features.

use super::explainer::Explainer;
use crate::rng::Rng;
use crate::testing::Hazard;
use crate::tree::model::random_trees::{self, Kind, N_FEATURES};
use crate::tree::model::{Aggregation, Ensemble, Member, Missing, Node, Outputs, Split};
use crate::tree::model::{Tree, TreeBuilder};
use crate::{Context, Matrix, Result};

const WHOLE: [Kind; 3] = [Kind::Threshold, Kind::NarrowSubset, Kind::WideSubset];
const SHARING: [Kind; 3] = [Kind::Threshold, Kind::SharedThreshold, Kind::Multiway];

/// What `node` predicts in one `column`, where `value` gives the features that are known.
fn expectation(node: Node, column: usize, value: &dyn Fn(usize) -> Option<f64>) -> f64 {
    let Some(split) = node.split() else {
        return node.prediction().filter(|entry| entry.0 as usize == column).map(|e| e.1).sum();
    };
    let below = |child: Node| expectation(child, column, value);
    match value(split.feature()).and_then(|value| split.route(value)) {
        Some(position) => below(node.children().nth(position).unwrap()),
        None => node.children().map(|child| child.weight() / node.weight() * below(child)).sum(),
    }
}

/// The worth of each coalition, whose features are the bits of its index.
fn worths(
    ensemble: &Ensemble,
    row: &[f64],
    background: Option<&Matrix<f64>>,
    column: usize,
) -> Vec<f64> {
    let n_others = background.map_or(1, Matrix::n_rows);
    let worth = |coalition: usize| {
        let against = |other: usize| {
            let value = |feature: usize| match coalition >> feature & 1 {
                1 => Some(row[feature]),
                _ => background.map(|rows| rows.row(other)[feature]),
            };
            let members = ensemble.members.iter();
            members.map(|m| m.scale * expectation(m.tree.root(), column, &value)).sum::<f64>()
        };
        (0..n_others).map(against).sum::<f64>() / (n_others * ensemble.members.len()) as f64
    };
    (0..1 << N_FEATURES).map(worth).collect()
}

/// The Shapley interaction index of the features that are the bits of `players`. For one feature,
/// it is the Shapley value.
fn shapley_index(worths: &[f64], players: usize) -> f64 {
    let factorial = |n: u32| (1..=n).map(f64::from).product::<f64>();
    let n_others = N_FEATURES as u32 - players.count_ones();
    let term = |coalition: usize| {
        let size = (coalition & !players).count_ones();
        let sign = (-1f64).powi((players & !coalition).count_ones() as i32);
        sign * factorial(size) * factorial(n_others - size) * worths[coalition]
    };
    (0..worths.len()).map(term).sum::<f64>() / factorial(n_others + 1)
}

fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
}

fn compare_with_subsets(kinds: &[Kind], outputs: Outputs, has_background: bool) -> Result<()> {
    let ctx = Context::default();
    let width = outputs.width();
    for seed in 0..2 {
        let rng = &mut Rng::stream(seed, 0);
        let x = random_trees::rows(Hazard::Ties, 11, true, rng);
        let background = has_background.then(|| random_trees::rows(Hazard::Ties, 4, true, rng));
        let trees = [(); 2].map(|()| random_trees::tree(kinds, &outputs, &x, rng).unwrap());
        let members = trees.iter().map(|tree| Member { tree, column: None, scale: 0.5 }).collect();
        let ensemble = Ensemble {
            outputs: outputs.clone(),
            base_scores: Vec::new(),
            aggregation: Aggregation::Mean,
            members,
        };

        let data = background.as_ref().map(|rows| rows.view().into());
        let explainer = Explainer::new(&ensemble, data, ctx)?;
        let values = explainer.shap_values(x.view().into(), ctx)?;
        let interactions = explainer.interaction_values(x.view().into(), ctx)?;
        for row in 0..x.n_rows() {
            let column = (row * 7) % width;
            let worths = worths(&ensemble, x.row(row), background.as_ref(), column);
            assert_close(explainer.expected_values()[column], worths[0]);
            for i in 0..N_FEATURES {
                let value = shapley_index(&worths, 1 << i);
                let entry = |j: usize| interactions.row(row)[(i * N_FEATURES + j) * width + column];
                assert_close(values.row(row)[i * width + column], value);
                assert_close((0..N_FEATURES).map(entry).sum(), value);
                for j in (0..N_FEATURES).filter(|&j| j != i) {
                    assert_close(entry(j), shapley_index(&worths, 1 << i | 1 << j) / 2.0);
                }
            }
        }
    }
    Ok(())
}

#[test]
fn path_dependent_values_are_the_sums_over_all_subsets() -> Result<()> {
    compare_with_subsets(&WHOLE, Outputs::values(1)?, false)?;
    compare_with_subsets(&WHOLE, Outputs::classes(&[37])?, false)?;
    compare_with_subsets(&SHARING, Outputs::classes(&[3])?, false)
}

#[test]
fn interventional_values_are_the_sums_over_all_subsets() -> Result<()> {
    compare_with_subsets(&WHOLE, Outputs::values(2)?, true)?;
    compare_with_subsets(&SHARING, Outputs::classes(&[3])?, true)
}

/// A tree that is 1 if no value is positive, and else 0. Its splits take the features in turn.
fn chain(depth: usize, n_features: usize, missing: Missing) -> Result<Tree> {
    let mut builder = TreeBuilder::new(n_features, Outputs::values(1)?);
    let mut node = TreeBuilder::ROOT;
    for feature in (0..n_features).cycle().take(depth) {
        node = builder.split(node, Split::Threshold { feature, threshold: 0.0, missing })?.start;
    }
    builder.set_values(node, [(0, 1.0)])?;
    builder.build()
}

#[test]
fn values_add_up_in_very_deep_trees() -> Result<()> {
    let ctx = Context::default();
    for (depth, n_features) in [(200, 200), (1000, 3)] {
        let x = Matrix::from_fn(3, n_features, |row, j| f64::from(row > 0 && j % row == 0));
        for missing in [Missing::First, Missing::Shared] {
            let tree = chain(depth, n_features, missing)?;
            let ensemble = Ensemble::mean_of([&tree])?;
            for background in [None, Some(x.view().into())] {
                let explainer = Explainer::new(&ensemble, background, ctx)?;
                let values = explainer.shap_values(x.view().into(), ctx)?;
                for (row, prediction) in [1.0, 0.0, 0.0].into_iter().enumerate() {
                    let sum = explainer.expected_values()[0] + values.row(row).iter().sum::<f64>();
                    assert!((sum - prediction).abs() < 1e-11, "{depth} {row} {sum}");
                }
            }
        }
    }
    Ok(())
}
