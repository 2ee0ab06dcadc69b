//! Logistic regression on rows that are held elsewhere, in partitions.
//!
//! Newton's method runs in one place, and sends a [`Query`] for each sum over the rows that it
//! needs. Each partition gives the [`answer`] for its own rows, and the answers are added up. No
//! partition remembers anything, so any of them may be asked again.

use super::local::LocalLoss;
use super::loss::{LargeChanges, LogisticLoss, Sampling};
use super::model::Model;
use super::newton;
use super::parametrization::{Parametrization, check_classes};
use super::params::Params;
use crate::data::{Weights, origin};
use crate::error::{require, require_size};
use crate::optim::line_search::LossAlongLine;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Data, Matrix, Result, memory};

/// The most columns for which a block of the Hessian is worth sending. It is then 2 MB.
const MAX_BLOCK_WIDTH: usize = 512;

/// A sum over the rows, at some weights. Each variant is a method of [`LogisticLoss`].
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Query {
    /// The gradient, followed by the loss.
    Gradient,
    /// The Hessian times this vector.
    HessianProduct(Vec<f64>),
    /// The block of the Hessian for two outputs.
    HessianBlock(usize, usize),
    /// The moments that give the Hessian's diagonal.
    Moments,
    /// The moments for the test of stationarity, of one output or of all.
    AbsoluteMoments(Option<usize>),
    /// How many significant probabilities this step changes much, and how many negligible ones.
    LargeChanges(Vec<f64>),
    /// Another query, with negligible probabilities taken to be zero.
    WithoutNegligible(Box<Query>),
}

/// Puts a query, at some weights, to all partitions, and returns the sum of their answers.
pub(crate) type AskAll<'a> = dyn Fn(&[f64], Query) -> Result<Vec<f64>> + Sync + 'a;

/// Some of the rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Partition<'a> {
    pub x: Data<'a>,
    pub labels: &'a [u32],
    pub sample_weights: Option<&'a [f64]>,
}

/// What [`fit`] has to know of a partition before it starts.
pub(crate) struct Survey {
    /// The sample weight of each class.
    pub class_totals: Vec<f64>,
    /// A point inside the rows. All partitions can use it if they are dense, and otherwise in the
    /// columns where no partition's origin is zero.
    pub origin: Vec<f64>,
}

/// What every partition must agree on with [`fit`].
#[derive(Clone, Copy)]
pub(crate) struct Setup<'a> {
    pub n_classes: usize,
    pub origin: &'a [f64],
    pub params: &'a Params,
}

/// Checks a partition, and surveys it.
pub(crate) fn survey(partition: Partition, n_classes: usize, ctx: Context) -> Result<Survey> {
    let Partition { x, labels, sample_weights } = partition;
    x.check_finite("X", ctx)?;
    let sample_weights = Weights::allowing_all_zero(sample_weights, x.n_rows())?;
    let class_totals = sample_weights.class_totals(labels, x.n_rows(), Some(n_classes))?;
    Ok(Survey { class_totals, origin: origin::of(x, sample_weights) })
}

/// One partition's answer to a `query` at some `weights`.
pub(crate) fn answer(
    partition: Partition,
    setup: Setup,
    weights: &[f64],
    query: &Query,
    ctx: Context,
) -> Result<Vec<f64>> {
    let Partition { x, labels, sample_weights } = partition;
    let Setup { n_classes, origin, params } = setup;
    let sample_weights = Weights::allowing_all_zero(sample_weights, x.n_rows())?;
    let parametrization = Parametrization::new(x.n_cols(), n_classes, || origin.to_vec(), params)?;
    let n_outputs = parametrization.n_outputs;

    // This checks the labels.
    sample_weights.class_totals(labels, x.n_rows(), Some(n_classes))?;
    require_size("the number of features of X", x.n_cols(), origin.len())?;
    require_size("the number of weights", weights.len(), n_outputs.saturating_mul(x.n_cols() + 1))?;

    let mut loss =
        LocalLoss::new(parametrization.design(x), labels, sample_weights, n_outputs, ctx)?;
    let value = loss.move_to(weights)?;
    evaluate(&mut loss, value, query, ctx)
}

/// The answer of a `loss` that has this `value` at its current point.
fn evaluate(loss: &mut LocalLoss, value: f64, query: &Query, ctx: Context) -> Result<Vec<f64>> {
    let n_weights = loss.n_weights();
    let n_outputs = loss.n_outputs();
    let check_vector =
        |vector: &[f64]| require_size("the length of the vector", vector.len(), n_weights);
    let check_output =
        |output: usize| require(output < n_outputs, "a score", "one that the model has", output);

    match *query {
        Query::Gradient => {
            let mut sums = loss.gradient()?;
            memory::push(&mut sums, value)?;
            Ok(sums)
        }
        Query::HessianProduct(ref vector) => {
            check_vector(vector)?;
            loss.hessian_product(vector)
        }
        Query::HessianBlock(a, b) => {
            check_output(a.max(b))?;
            loss.hessian_block(a, b, Sampling::AllRows, ctx).map(Matrix::into_values)
        }
        Query::Moments => loss.moments(Sampling::AllRows),
        Query::AbsoluteMoments(class) => {
            check_output(class.unwrap_or(0))?;
            loss.absolute_moments(class)
        }
        Query::LargeChanges(ref direction) => {
            check_vector(direction)?;
            loss.set_direction(direction)?;
            let changes = loss.large_changes()?;
            Ok(vec![changes.significant as f64, changes.negligible as f64])
        }
        Query::WithoutNegligible(ref query) => {
            loss.drop_negligible();
            evaluate(loss, value, query, ctx)
        }
    }
}

/// Fits the partitions that `ask_all` reaches, given the sum of their `class_totals` and an
/// `origin` that all can use.
pub(crate) fn fit(
    class_totals: &[f64],
    origin: &[f64],
    params: &Params,
    ask_all: &AskAll,
    ctx: Context,
) -> Result<Model> {
    check_classes(class_totals)?;
    let parametrization =
        Parametrization::new(origin.len(), class_totals.len(), || origin.to_vec(), params)?;
    let mut loss = RemoteLoss {
        ask_all,
        n_outputs: parametrization.n_outputs,
        origin: &parametrization.origin,
        line_start: Vec::new(),
        direction: Vec::new(),
        point: Vec::new(),
        gradient: Vec::new(),
        drops_negligible: false,
    };

    let start = parametrization.initial_weights(&mut loss, class_totals, params)?;
    let solution = newton::solve(&mut loss, start, parametrization.penalty, params, ctx.serial())?;
    parametrization.model(solution, class_totals)
}

/// The loss of all partitions. Each value along a line costs a round of queries.
struct RemoteLoss<'a> {
    ask_all: &'a AskAll<'a>,
    n_outputs: usize,
    origin: &'a [f64],
    line_start: Vec<f64>,
    direction: Vec<f64>,
    /// The current point.
    point: Vec<f64>,
    /// The gradient there, which comes with the loss.
    gradient: Vec<f64>,
    drops_negligible: bool,
}

impl RemoteLoss<'_> {
    fn ask(&self, query: Query, expected_len: usize) -> Result<Vec<f64>> {
        let query =
            if self.drops_negligible { Query::WithoutNegligible(query.into()) } else { query };
        let sums = (self.ask_all)(&self.point, query)?;
        require_size("the length of an answer", sums.len(), expected_len)?;
        Ok(sums)
    }
}

impl LossAlongLine for RemoteLoss<'_> {
    fn loss_at(&mut self, step: f64) -> Result<f64> {
        self.drops_negligible = false;
        self.point = memory::copy(&self.line_start)?;
        add_scaled(&mut self.point, step, &self.direction);

        self.gradient = self.ask(Query::Gradient, self.n_weights() + 1)?;
        Ok(self.gradient.swap_remove(self.point.len()))
    }

    fn derivative_at(&mut self, step: f64) -> Result<f64> {
        self.loss_at(step)?;
        Ok(dot_product(&self.gradient, &self.direction))
    }
}

impl LogisticLoss for RemoteLoss<'_> {
    fn n_outputs(&self) -> usize {
        self.n_outputs
    }

    fn width(&self) -> usize {
        self.origin.len() + 1
    }

    fn origin(&self, column: usize) -> f64 {
        self.origin[column]
    }

    fn has_cheap_blocks(&self) -> bool {
        self.width() <= MAX_BLOCK_WIDTH
    }

    fn epsilon(&self) -> f64 {
        f64::EPSILON
    }

    fn move_to(&mut self, weights: &[f64]) -> Result<f64> {
        self.line_start = memory::copy(weights)?;
        self.loss_at(0.0)
    }

    fn set_direction(&mut self, direction: &[f64]) -> Result<()> {
        self.line_start = memory::copy(&self.point)?;
        self.direction = memory::copy(direction)?;
        Ok(())
    }

    fn large_changes(&self) -> Result<LargeChanges> {
        let counts = self.ask(Query::LargeChanges(memory::copy(&self.direction)?), 2)?;
        Ok(LargeChanges { significant: counts[0] as usize, negligible: counts[1] as usize })
    }

    fn drop_negligible(&mut self) {
        self.drops_negligible = true;
    }

    fn gradient(&self) -> Result<Vec<f64>> {
        memory::copy(&self.gradient)
    }

    fn absolute_moments(&self, class: Option<usize>) -> Result<Vec<f64>> {
        self.ask(Query::AbsoluteMoments(class), 2 * self.width() + 1)
    }

    fn moments(&self, _: Sampling) -> Result<Vec<f64>> {
        self.ask(Query::Moments, 2 * self.n_weights())
    }

    fn hessian_product(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.ask(Query::HessianProduct(memory::copy(vector)?), vector.len())
    }

    fn hessian_block(&self, a: usize, b: usize, _: Sampling, _: Context) -> Result<Matrix<f64>> {
        let width = self.width();
        Matrix::new(self.ask(Query::HessianBlock(a, b), width * width)?, width, width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MatrixView;
    use crate::linear::logistic;
    use crate::testing::{self, Hazard, assert_close};

    #[test]
    fn partitions_give_the_model_of_the_whole() {
        let ctx = Context::default();
        let table = testing::table(Hazard::Ties, 60, 3, 5);
        let labels: Vec<u32> = (0..60).map(|i| i * i / 7 % 3).collect();
        let partitions = [0..23, 23..60].map(|rows| {
            let values = &table.values()[3 * rows.start..3 * rows.end];
            let x = MatrixView::new(values, rows.len(), 3).unwrap().into();
            Partition { x, labels: &labels[rows], sample_weights: None }
        });
        let [mut total, other] = partitions.map(|partition| survey(partition, 3, ctx).unwrap());
        add_scaled(&mut total.class_totals, 1.0, &other.class_totals);

        for (l1, l2) in [(0.0, 1.0), (0.5, 0.5), (0.0, 0.0)] {
            let params = Params { l1, l2, tol: 1e-6, ..Params::default() };
            let setup = Setup { n_classes: 3, origin: &total.origin, params: &params };
            let ask_all = |weights: &[f64], query: Query| {
                let mut sums = answer(partitions[0], setup, weights, &query, ctx)?;
                add_scaled(&mut sums, 1.0, &answer(partitions[1], setup, weights, &query, ctx)?);
                Ok(sums)
            };
            let found = fit(&total.class_totals, &total.origin, &params, &ask_all, ctx).unwrap();
            let whole = logistic::fit(table.view().into(), &labels, None, &params, ctx).unwrap();
            assert_eq!(found.outcome, whole.outcome);
            assert_close(found.coefficients.values(), whole.coefficients.values(), 1e-5);
            assert_close(&found.intercepts, &whole.intercepts, 1e-5);
        }
    }
}
