//! The loss of a batch, and its gradient in the network's outputs.
//!
//! Both are computed in `f64`, whatever the precision of the network.

use super::dataset::{Dataset, Targets};
use crate::data::RowSelection;
use crate::neural::padded::PaddedMatrix;
use crate::optim::softmax::SoftmaxWorkspace;
use crate::{Float, MatrixView, memory};

/// The losses of some rows, and the buffers for computing them.
#[derive(Default)]
pub(super) struct RowLosses {
    /// The weighted loss of each row.
    pub losses: Vec<f64>,
    /// The outputs without padding. They are replaced with the derivatives of the loss.
    outputs: Vec<f64>,
    labels: Vec<u32>,
    softmax: SoftmaxWorkspace,
}

/// The loss of one output, and its derivative.
struct PointLoss {
    value: f64,
    derivative: f64,
}

fn half_squared_error(output: f64, y: f64) -> PointLoss {
    PointLoss { value: 0.5 * (output - y).powi(2), derivative: output - y }
}

fn half_poisson_deviance(log_mean: f64, y: f64) -> PointLoss {
    let derivative = log_mean.exp() - y;
    let log_term = if y > 0.0 { y * (y.ln() - log_mean) } else { 0.0 };
    PointLoss { value: derivative + log_term, derivative }
}

impl RowLosses {
    /// Computes the losses of some `rows`, and replaces their `outputs` with the gradient of
    /// Σ weight × loss / `total_weight`.
    pub fn differentiate<T: Float>(
        &mut self,
        outputs: &mut PaddedMatrix<T>,
        data: &Dataset,
        rows: &RowSelection,
        total_weight: f64,
    ) {
        let n_outputs = outputs.n_cols;
        self.outputs.clear();
        memory::or_unwind(memory::reserve(&mut self.outputs, rows.len() * n_outputs));
        for row in outputs.rows_mut() {
            self.outputs.extend(row.iter().map(|output| output.f64()));
        }
        self.labels.clear();
        self.losses.clear();
        self.losses.resize(rows.len(), 0.0);

        match data.targets {
            Targets::Values(y) => self.regression(y, rows, half_squared_error),
            Targets::Counts(y) => self.regression(y, rows, half_poisson_deviance),
            Targets::Classes(labels) => {
                self.labels.extend(rows.iter().map(|row| labels[row]));
                let record = |index: usize, loss| self.losses[index] = loss;
                self.softmax.cross_entropy(&mut self.outputs, &self.labels, record);
            }
            Targets::Multilabel(labels) => {
                // Each label of each row counts as a binary problem of its own.
                memory::or_unwind(memory::reserve(&mut self.labels, rows.len() * n_outputs));
                rows.iter().for_each(|row| self.labels.extend_from_slice(labels.row(row)));
                let record = |index: usize, loss: f64| self.losses[index / n_outputs] += loss;
                self.softmax.cross_entropy(&mut self.outputs, &self.labels, record);
            }
        }

        // A derivative whose square would be a slow subnormal number is too small to matter.
        let negligible = T::min_positive_value().f64().sqrt();
        let derivatives = self.outputs.chunks_exact(n_outputs);
        for (index, (out, derivatives)) in outputs.rows_mut().zip(derivatives).enumerate() {
            let weight = data.weight(rows.get(index));
            let factor = weight / total_weight;
            self.losses[index] *= weight;
            for (out, &derivative) in out.iter_mut().zip(derivatives) {
                *out = T::of(if derivative.abs() < negligible { 0.0 } else { derivative * factor });
            }
        }
    }

    fn regression(
        &mut self,
        y: MatrixView<f64>,
        rows: &RowSelection,
        point_loss: impl Fn(f64, f64) -> PointLoss,
    ) {
        let outputs = self.outputs.chunks_exact_mut(y.n_cols());
        for ((outputs, loss), row) in outputs.zip(&mut self.losses).zip(rows.iter()) {
            for (output, &y) in outputs.iter_mut().zip(y.row(row)) {
                let PointLoss { value, derivative } = point_loss(*output, y);
                *loss += value;
                *output = derivative;
            }
        }
    }
}
