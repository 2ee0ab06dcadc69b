//! A fitted multi-layer perceptron, and the functions that fit one.

use super::dataset::{Dataset, Targets};
use super::params::Params;
use super::state::{Report, TrainingState};
use super::train::train;
use super::validation::predicted_class;
use crate::neural::activation::Activation;
use crate::neural::forward::forward;
use crate::neural::input_range::InputRange;
use crate::neural::layer::Layer;
use crate::optim::softmax::probabilities;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// A fitted multi-layer perceptron.
///
/// Its predictions fail if `x` is not finite, or has the wrong number of features.
#[derive(Debug, Clone, PartialEq)]
pub struct Model<T> {
    state: TrainingState<T>,
    activation: Activation,
    input_range: InputRange,
    task: Task,
    report: Report,
}

/// The kind of [`Targets`] that a model was fitted to.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Task {
    Classes,
    Multilabel,
    Values,
    Counts,
}

impl Task {
    fn of(targets: Targets) -> Self {
        match targets {
            Targets::Classes(_) => Self::Classes,
            Targets::Multilabel(_) => Self::Multilabel,
            Targets::Values(_) => Self::Values,
            Targets::Counts(_) => Self::Counts,
        }
    }
}

/// Fits a network from random weights. It learns best if `x` and any real targets are of about unit
/// magnitude. A row's weight multiplies its loss.
///
/// # Errors
///
/// Fails if a parameter is out of range, if the lengths of the inputs differ, if an input is not
/// finite, or if training diverges. Not converging is no error: see [`Report::converged`].
pub fn fit<T: Float>(
    x: Data,
    targets: Targets,
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model<T>> {
    fit_pretrained(Vec::new(), InputRange::UNIT, x, targets, weights, params, ctx)
}

/// As [`fit`], but the first layers start as the `pretrained` ones, such as those of a
/// [belief network](crate::neural::belief). They must match `params.hidden_layer_sizes`, and work
/// on inputs whose `input_range` has been mapped to [0, 1].
pub fn fit_pretrained<T: Float>(
    pretrained: Vec<Layer<T>>,
    input_range: InputRange,
    x: Data,
    targets: Targets,
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model<T>> {
    let sizes = [&[x.n_cols()], &params.hidden_layer_sizes[..], &[targets.n_outputs()]].concat();
    let start = Model {
        state: TrainingState::new(&sizes, params.activation, pretrained, input_range, params.seed)?,
        activation: params.activation,
        input_range,
        task: Task::of(targets),
        report: Report::default(),
    };
    resume(start, x, targets, weights, params, ctx)
}

/// As [`fit`], but it goes on from `model`, which fixes `hidden_layer_sizes`, `activation`, `seed`
/// and the kind of targets. A stochastic solver gives the same weights however its epochs are
/// divided among calls.
pub fn resume<T: Float>(
    model: Model<T>,
    x: Data,
    targets: Targets,
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model<T>> {
    params.check()?;
    if Task::of(targets) != model.task {
        return Err(Error::Input(format!("The model needs Targets::{:?}.", model.task)));
    }

    let params = Params { activation: model.activation, ..params.clone() };
    let data = Dataset { x, targets, weights };
    let (state, report) = train(model.state.view(), data, model.input_range, &params, ctx)?;
    Ok(Model { state, report, ..model })
}

impl<T: Float> Model<T> {
    /// The layers, from the inputs to the outputs. The first takes the data as it is.
    pub fn layers(&self) -> &[Layer<T>] {
        &self.state.layers
    }

    /// What the last run of training did.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// For each row, the weighted sums of the last layer: scores for classes and labels,
    /// predictions for values, and logarithms of the mean for counts.
    pub fn decision_function(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        self.outputs(x, Activation::Identity, ctx)
    }

    /// For each row, the predicted targets: the class in a single column, 0 or 1 for each label, or
    /// the mean of each value or count.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        match self.task {
            Task::Values => self.outputs(x, Activation::Identity, ctx),
            Task::Counts => self.outputs(x, Activation::Exp, ctx),
            Task::Classes => {
                let classes = self.predict_class(x, ctx)?;
                Ok(Matrix::from_fn(classes.len(), 1, |i, _| T::of(classes[i].into())))
            }
            Task::Multilabel => {
                let mut labels = self.decision_function(x, ctx)?;
                for label in labels.values_mut() {
                    *label = T::of(predicted_class(&[*label]).into());
                }
                Ok(labels)
            }
        }
    }

    /// For each row, the most probable class. Fails unless the targets were [`Targets::Classes`].
    pub fn predict_class(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        if self.task != Task::Classes {
            return Err(Error::Input("predict_class needs a model of classes.".into()));
        }
        memory::collect(self.decision_function(x, ctx)?.view().rows().map(predicted_class))
    }

    /// For each row, the probability of each class or label. Fails for values and counts.
    pub fn predict_proba(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        let activation = match self.task {
            Task::Classes => Activation::Identity,
            Task::Multilabel => Activation::Logistic,
            Task::Values | Task::Counts => {
                let message = "predict_proba needs a model of classes or labels.";
                return Err(Error::Input(message.into()));
            }
        };
        let outputs = self.outputs(x, activation, ctx)?;
        let values = memory::collect(outputs.values().iter().map(|output| output.f64()))?;
        if self.task == Task::Multilabel {
            return Matrix::new(values, outputs.n_rows(), outputs.n_cols());
        }
        probabilities(MatrixView::new(&values, outputs.n_rows(), outputs.n_cols())?, false, ctx)
    }

    fn outputs(&self, x: Data, output_activation: Activation, ctx: Context) -> Result<Matrix<T>> {
        let layers: Vec<_> = self.layers().iter().map(Layer::view).collect();
        forward(x, InputRange::UNIT, &layers, self.activation, output_activation, ctx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::neural::mlp::{Solver, Stochastic};
    use crate::testing::{self, Hazard};

    #[test]
    fn a_model_predicts_each_kind_of_target() {
        let table = Matrix::from_fn(3, 3, |i, j| f64::from(i == j));
        let x = Data::from(table.view());
        let ctx = Context::with_threads(1);
        let solver = Solver::Lbfgs { max_evaluations: 100 };
        let params = Params { hidden_layer_sizes: vec![], alpha: 0.0, solver, ..Params::default() };
        let y = [2.0, 0.5, 1.0];
        let column = MatrixView::new(&y, 3, 1).unwrap();
        let labels = MatrixView::new(&[1, 0, 1, 1, 0, 0], 3, 2).unwrap();
        let label_values = [1.0, 0.0, 1.0, 1.0, 0.0, 0.0];

        let check = |targets, predictions: &[f64], probabilities: Option<&[f64]>| {
            let model = fit::<f64>(x, targets, None, &params, ctx).unwrap();
            testing::assert_close(model.predict(x, ctx).unwrap().values(), predictions, 1e-2);
            match (model.predict_proba(x, ctx), probabilities) {
                (Ok(found), Some(expected)) => {
                    testing::assert_close(found.values(), expected, 1e-2)
                }
                (found, expected) => assert!(found.is_err() && expected.is_none()),
            }
        };
        check(Targets::Classes(&[0, 1, 2]), &[0.0, 1.0, 2.0], Some(table.values()));
        check(Targets::Classes(&[1, 0, 1]), &[1.0, 0.0, 1.0], Some(&[0., 1., 1., 0., 0., 1.]));
        check(Targets::Multilabel(labels), &label_values, Some(&label_values));
        check(Targets::Values(column), &y, None);
        check(Targets::Counts(column), &y, None);
    }

    #[test]
    fn resuming_gives_the_weights_of_one_long_run() {
        let table = testing::table(Hazard::None, 9, 3, 1);
        let x = Data::from(table.view());
        let targets = Targets::Values(table.view());
        let ctx = Context::with_threads(1);
        let settings = Stochastic { batch_size: 4, dropout: 0.2, ..Stochastic::default() };
        let params = |max_iter| Params {
            hidden_layer_sizes: vec![5],
            solver: Solver::Stochastic(settings),
            max_iter,
            ..Params::default()
        };

        let whole = fit::<f32>(x, targets, None, &params(3), ctx).unwrap();
        let started = fit::<f32>(x, targets, None, &params(1), ctx).unwrap();
        assert_ne!(started.layers(), whole.layers());
        let resumed = resume(started, x, targets, None, &params(2), ctx).unwrap();
        assert_eq!(resumed.layers(), whole.layers());
        assert!(resume(resumed, x, Targets::Classes(&[0; 9]), None, &params(1), ctx).is_err());
    }
}
