//! A boosted model, and its predictions.

use std::sync::OnceLock;

use super::loss::Link;
use crate::error::{check_overflow, require, require_size};
use crate::optim::softmax;
use crate::simd::vector::argmax;
use crate::tree::DecisionTree;
use crate::tree::model::{Ensemble, Predictor};
use crate::tree::supervised::normalise_importances;
use crate::{Context, Data, Matrix, Result, memory};

/// The mean losses of one fit: first that before its first stage, and then that after each. A list
/// is empty if there are no such rows, or if losses were not recorded.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct History {
    /// On the rows that the stage was grown on.
    pub train: Vec<f64>,
    /// On the training rows that the stage's subsample left out.
    pub out_of_bag: Vec<f64>,
    /// On the validation rows.
    pub validation: Vec<f64>,
}

/// Base scores plus a sum of trees.
///
/// The methods that predict take dense or sparse rows, in which NaN is a missing value. They fail
/// if `x` has no rows or the wrong number of features. Infinities are ordinary values to a model
/// that was fitted with histogram trees, and any other refuses them.
#[derive(Debug, Clone)]
pub struct Model {
    pub(super) link: Link,
    pub(super) base_scores: Vec<f64>,
    pub(super) trees: Vec<DecisionTree>,
    pub(super) learning_rates: Vec<f64>,
    pub(super) history: History,
    pub(super) allows_infinities: bool,
    predictor: OnceLock<Predictor>,
}

impl Model {
    /// A model from its parts, as the methods of those names give them.
    ///
    /// # Errors
    /// Unless there is a score, and a tree for each score and learning rate.
    pub fn new(
        link: Link,
        base_scores: Vec<f64>,
        trees: Vec<DecisionTree>,
        learning_rates: Vec<f64>,
    ) -> Result<Self> {
        let n_scores = base_scores.len();
        let is_valid = n_scores == 1 || n_scores > 1 && link == Link::Logit;
        require(is_valid, "the number of scores", "1, or more with the logit link", n_scores)?;
        require_size("the number of trees", trees.len(), n_scores * learning_rates.len())?;
        Ok(Self {
            link,
            base_scores,
            trees,
            learning_rates,
            history: History::default(),
            allows_infinities: false,
            predictor: OnceLock::new(),
        })
    }

    /// What the scores mean.
    pub fn link(&self) -> Link {
        self.link
    }

    /// The scores before the first stage.
    pub fn base_scores(&self) -> &[f64] {
        &self.base_scores
    }

    /// The trees of each stage in turn, one for each score.
    pub fn trees(&self) -> &[DecisionTree] {
        &self.trees
    }

    /// What the trees of each stage are multiplied by.
    pub fn learning_rates(&self) -> &[f64] {
        &self.learning_rates
    }

    /// The losses that were recorded.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// The model as an ensemble of trees, which gives its scores.
    pub fn ensemble(&self) -> Result<Ensemble<'_>> {
        ensemble_of(&self.base_scores, self.trees.iter(), &self.learning_rates)
    }

    /// Each row's scores.
    pub fn decision_function(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        if self.predictor.get().is_none() {
            let predictor = Predictor::new(&self.ensemble()?, ctx)?;
            self.predictor.get_or_init(|| predictor.allow_infinities(self.allows_infinities));
        }
        self.predictor.wait().predict(x, ctx)
    }

    /// Each row's predicted value, or the number of its predicted class.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<f64>> {
        self.link.values(self.decision_function(x, ctx)?)
    }

    /// Each row's likeliest class, and of equals the first. Fails for a regressor.
    pub fn predict_class(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        self.link.classes(&self.decision_function(x, ctx)?)
    }

    /// Each row's probability of each class. Fails for a regressor.
    pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.link.probabilities(self.decision_function(x, ctx)?, false, ctx)
    }

    /// Each feature's fraction of the gain of all the splits; zeros if there is none.
    pub fn feature_importances(&self, ctx: Context) -> Result<Vec<f64>> {
        feature_importances(self.trees.iter(), ctx)
    }

    /// Adds a stage.
    pub(super) fn extend(&mut self, trees: Vec<DecisionTree>, learning_rate: f64) -> Result<()> {
        self.predictor = OnceLock::new();
        memory::extend(&mut self.trees, trees)?;
        memory::push(&mut self.learning_rates, learning_rate)
    }

    /// The trees, which the model gives up.
    pub(crate) fn into_trees(self) -> Vec<DecisionTree> {
        self.trees
    }
}

/// The sum of `trees`, of which each stage has one for each of the `base_scores`.
pub(crate) fn ensemble_of<'a>(
    base_scores: &[f64],
    trees: impl ExactSizeIterator<Item = &'a DecisionTree>,
    learning_rates: &[f64],
) -> Result<Ensemble<'a>> {
    Ensemble::of_stages(base_scores, trees.map(DecisionTree::tree), learning_rates)
}

/// Each feature's fraction of the gain of all the splits of `trees`.
pub(crate) fn feature_importances<'a>(
    trees: impl Iterator<Item = &'a DecisionTree>,
    ctx: Context,
) -> Result<Vec<f64>> {
    let mut totals: Vec<f64> = Vec::new();
    for tree in trees {
        ctx.check_interrupt()?;
        let gains = tree.impurity_decreases(ctx)?;
        let n_features = gains.len().max(totals.len());
        memory::resize(&mut totals, n_features, 0.0)?;
        totals.iter_mut().zip(gains).for_each(|(total, gain)| *total += gain);
    }
    normalise_importances(&mut totals);
    Ok(totals)
}

impl Link {
    /// Each row's predicted value, or the number of its predicted class.
    pub(crate) fn values(self, scores: Matrix<f64>) -> Result<Vec<f64>> {
        match self {
            Self::Identity => Ok(scores.into_values()),
            Self::Log => {
                let mut values = scores.into_values();
                values.iter_mut().for_each(|value| *value = value.exp());
                check_overflow("A prediction", &values)?;
                Ok(values)
            }
            Self::Logit | Self::HalfLogit => {
                memory::collect(self.classes(&scores)?.into_iter().map(f64::from))
            }
        }
    }

    /// Each row's likeliest class, and of equals the first.
    pub(crate) fn classes(self, scores: &Matrix<f64>) -> Result<Vec<u32>> {
        self.require_classifier()?;
        memory::collect(scores.view().rows().map(|row| match row {
            &[score] => u32::from(score > 0.0),
            _ => argmax(row) as u32,
        }))
    }

    /// Each row's probability of each class, or its logarithm.
    pub(crate) fn probabilities(
        self,
        mut scores: Matrix<f64>,
        logarithms: bool,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        self.require_classifier()?;
        if self == Self::HalfLogit {
            scores.values_mut().iter_mut().for_each(|score| *score *= 2.0);
        }
        softmax::probabilities(scores.view(), logarithms, ctx)
    }

    fn require_classifier(self) -> Result<()> {
        let classifies = matches!(self, Self::Logit | Self::HalfLogit);
        require(classifies, "the model", "a classifier", "a regressor")
    }
}
