//! One hidden layer of rectifiers, trained by plain gradient descent on batches, from one start.

use criterion::Criterion;
use mlrs::Context;
use mlrs::neural::mlp::{self, Optimiser, Schedule, Solver, Stochastic, Targets};
use mlrs::neural::{Activation, Layer};

use crate::Contest;
use crate::data::{Blobs, accuracy};

const SIZES: [usize; 3] = [32, 100, 8];
const BATCH: usize = 100;
const EPOCHS: usize = 2;
const RATE: f64 = 0.01;

pub fn bench(criterion: &mut Criterion) {
    let (train, test) = Blobs::split(10_000, SIZES[0], SIZES[2]);
    let mut contest = Contest::new(criterion, "backpropagation 10000x32", "accuracy");
    let ctx = Context::default();
    let score = |outputs: Vec<f64>| {
        let best =
            |row: &[f64]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).unwrap() as u32;
        accuracy(&test.clusters, outputs.chunks(SIZES[2]).map(best))
    };

    let solver = Solver::Stochastic(Stochastic {
        optimiser: Optimiser::Momentum {
            momentum: 0.0,
            nesterov: false,
            schedule: Schedule::Constant,
        },
        learning_rate: RATE,
        batch_size: BATCH,
        shuffle: false,
        dropout: 0.0,
        n_iter_no_change: EPOCHS,
        validation: None,
        early_stopping: false,
    });
    let fit = |max_iter: usize| {
        let params = mlp::Params {
            hidden_layer_sizes: vec![SIZES[1]],
            activation: Activation::Relu,
            alpha: 0.0,
            solver,
            tol: 0.0,
            max_iter,
            seed: 0,
        };
        let targets = Targets::Classes(&train.clusters);
        mlp::fit::<f64>(train.mlrs(), targets, None, &params, ctx).unwrap()
    };
    let work = || fit(EPOCHS).decision_function(test.mlrs(), ctx).unwrap().into_values();
    contest.enter("mlrs", work, score);

    // With no epochs, a fit returns the initial weights that the seed gives.
    let start = fit(0);
    let work = || {
        let mut network = Textbook::new(start.layers());
        let rows: Vec<_> = train.rows().zip(&train.clusters).collect();
        (0..EPOCHS).flat_map(|_| rows.chunks(BATCH)).for_each(|batch| network.step(batch));
        test.rows().flat_map(|row| network.forward(row).pop().unwrap()).collect()
    };
    contest.enter("textbook", work, score);
}

/// A row at a time, in nested loops. For each layer and unit: its weights, and then its bias.
#[derive(Clone)]
struct Textbook(Vec<Vec<Vec<f64>>>);

impl Textbook {
    fn new(layers: &[Layer<f64>]) -> Self {
        let unit = |layer: &Layer<f64>, j: usize| {
            layer.weights.view().rows().map(|row| row[j]).chain([layer.biases[j]]).collect()
        };
        Self(
            layers
                .iter()
                .map(|layer| (0..layer.biases.len()).map(|j| unit(layer, j)).collect())
                .collect(),
        )
    }

    /// The input, and each layer's output.
    fn forward(&self, row: &[f64]) -> Vec<Vec<f64>> {
        let mut outputs = vec![row.to_vec()];
        for (depth, layer) in self.0.iter().enumerate() {
            let sum = |unit: &Vec<f64>| {
                unit.iter()
                    .zip(outputs[depth].iter().chain(&[1.0]))
                    .map(|(w, x)| w * x)
                    .sum::<f64>()
            };
            let floor = if depth + 1 < self.0.len() { 0.0 } else { f64::NEG_INFINITY };
            outputs.push(layer.iter().map(|unit| sum(unit).max(floor)).collect());
        }
        outputs
    }

    fn step(&mut self, batch: &[(&[f64], &u32)]) {
        let mut next = self.clone();
        for &(row, &label) in batch {
            let mut outputs = self.forward(row);
            let mut errors: Vec<f64> =
                outputs.pop().unwrap().iter().map(|score| score.exp()).collect();
            let total: f64 = errors.iter().sum();
            errors.iter_mut().for_each(|error| *error /= total);
            errors[label as usize] -= 1.0;
            for (depth, inputs) in outputs.iter().enumerate().rev() {
                for (unit, error) in next.0[depth].iter_mut().zip(&errors) {
                    let step = RATE * error / batch.len() as f64;
                    unit.iter_mut()
                        .zip(inputs.iter().chain(&[1.0]))
                        .for_each(|(w, x)| *w -= step * x);
                }
                let back =
                    |j: usize| self.0[depth].iter().zip(&errors).map(|(unit, e)| unit[j] * e).sum();
                let hidden = if depth > 0 { inputs.len() } else { 0 };
                errors = (0..hidden).map(|j| if inputs[j] > 0.0 { back(j) } else { 0.0 }).collect();
            }
        }
        *self = next;
    }
}
