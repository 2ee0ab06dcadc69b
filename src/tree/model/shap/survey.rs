//! What is worked out once for an ensemble: the shapes of its trees, and its expected prediction.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::quadrature::{Batch, gauss_legendre, n_batches};
use super::slots::{Players, Slots};
use super::walk::{Step, Walk};
use crate::tree::model::ensemble::{Aggregation, Ensemble, Member};
use crate::tree::model::predictor::Predictor;
use crate::tree::model::tree::{Node, Tree};
use crate::{Context, Data, Result, memory};

/// What the walk spends on a node, in multiply-adds or the like. It is a rough count.
pub const NODE_WORK: usize = 32;

/// What the kernels need to know of a tree before they walk it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shape {
    pub depth: usize,
    /// The most distinct features on one path.
    pub path_features: usize,
    /// Whether a split may share a row among its children.
    pub shares_rows: bool,
}

/// One tree of an ensemble, with all that is needed to explain it.
#[derive(Clone, Copy)]
pub struct SurveyedTree<'a> {
    pub member: Member<'a>,
    pub shape: Shape,
    /// A quadrature rule that is exact on every path.
    pub rule: &'a [Batch],
    pub slots: &'a Slots,
}

/// The facts about an ensemble and its background that hold for every row to be explained.
#[derive(Debug, Clone)]
pub(crate) struct Survey {
    pub(super) slots: Slots,
    pub(super) shapes: Vec<Shape>,
    /// For each column, what its sum over the trees is divided by.
    pub(super) divisors: Vec<f64>,
    expected_values: Vec<f64>,
    pub(super) allow_infinities: bool,
    /// The quadrature rules, by their number of batches.
    rules: BTreeMap<usize, Vec<Batch>>,
}

impl Survey {
    pub(crate) fn new(
        ensemble: &Ensemble,
        background: Option<Data>,
        players: Option<Players>,
        allow_infinities: bool,
        ctx: Context,
    ) -> Result<Self> {
        ensemble.check()?;
        let trees = || ensemble.members.iter().map(|member| member.tree);
        let slots = Slots::new(trees(), ensemble.members[0].tree.n_features(), players)?;
        let work = NODE_WORK * trees().map(Tree::n_nodes).sum::<usize>();
        let measured = ctx
            .for_work(work)
            .map_with(trees(), Walk::default, |walk, tree| measure(tree, &slots, walk))?;
        let shapes = memory::collect(measured.iter().map(|(shape, _)| *shape))?;

        let mut rules = BTreeMap::new();
        for count in shapes.iter().map(|shape| n_batches(shape.path_features)) {
            if let Entry::Vacant(entry) = rules.entry(count) {
                entry.insert(gauss_legendre(count, ctx)?);
            }
        }

        let divisors = divisors(ensemble)?;
        let expected_values = match background {
            Some(rows) => mean_prediction(ensemble, rows, allow_infinities, ctx)?,
            None => combine(ensemble, measured.iter().map(|(_, means)| &means[..]), &divisors)?,
        };
        Ok(Self { slots, shapes, divisors, expected_values, allow_infinities, rules })
    }

    pub(crate) fn expected_values(&self) -> &[f64] {
        &self.expected_values
    }

    /// Tree number `index` of the `ensemble` that was surveyed.
    pub(super) fn tree<'a>(&'a self, ensemble: &Ensemble<'a>, index: usize) -> SurveyedTree<'a> {
        let shape = self.shapes[index];
        let rule = &self.rules[&n_batches(shape.path_features)];
        SurveyedTree { member: ensemble.members[index], shape, rule, slots: &self.slots }
    }
}

/// The shape of a tree, and the mean of its leaves, weighted by cover.
fn measure<'a>(tree: &'a Tree, slots: &Slots, walk: &mut Walk<'a>) -> Result<(Shape, Vec<f64>)> {
    let mut shape = Shape::default();
    let mut means = memory::zeros(tree.outputs().width())?;
    let mut add_if_leaf = |node: Node, probability: f64| {
        if node.is_leaf() {
            node.prediction()
                .for_each(|(column, value)| means[column as usize] += probability * value);
        }
    };
    add_if_leaf(tree.root(), 1.0);

    let mut path_features = 0;
    walk.start(tree.n_nodes(), slots)?;
    while let Some(step) = walk.step(tree, slots) {
        match step {
            Step::Down(edge) => {
                path_features += usize::from(edge.previous == 0);
                shape.path_features = shape.path_features.max(path_features);
                shape.depth = shape.depth.max(edge.depth);
                shape.shares_rows |= edge.split().route(f64::NAN).is_none();
                add_if_leaf(edge.child, edge.child.weight() / tree.root().weight());
            }
            Step::Up(edge) => path_features -= usize::from(edge.previous == 0),
        }
    }
    Ok((shape, means))
}

fn divisors(ensemble: &Ensemble) -> Result<Vec<f64>> {
    let mut counts = memory::filled(1, ensemble.outputs.width())?;
    if ensemble.aggregation == Aggregation::Mean {
        ensemble.count_trees(&mut counts);
    }
    memory::collect(counts.into_iter().map(|count| count.max(1) as f64))
}

/// What the ensemble predicts if its trees make these `predictions`.
fn combine<'a>(
    ensemble: &Ensemble,
    predictions: impl Iterator<Item = &'a [f64]>,
    divisors: &[f64],
) -> Result<Vec<f64>> {
    let mut sums: Vec<f64> = memory::zeros(divisors.len())?;
    for (member, prediction) in ensemble.members.iter().zip(predictions) {
        for (sum, value) in sums[member.column.unwrap_or(0)..].iter_mut().zip(prediction) {
            *sum += member.scale * value;
        }
    }
    for (column, sum) in sums.iter_mut().enumerate() {
        *sum = *sum / divisors[column] + ensemble.base_scores.get(column).unwrap_or(&0.0);
    }
    Ok(sums)
}

fn mean_prediction(
    ensemble: &Ensemble,
    rows: Data,
    allow_infinities: bool,
    ctx: Context,
) -> Result<Vec<f64>> {
    let predictor = Predictor::new(ensemble, ctx)?.allow_infinities(allow_infinities);
    let predictions = predictor.predict(rows, ctx)?;
    let width = ensemble.outputs.width();
    let mean = |column: usize| {
        predictions.values()[column..].iter().step_by(width).sum::<f64>() / rows.n_rows() as f64
    };
    memory::collect((0..width).map(mean))
}
