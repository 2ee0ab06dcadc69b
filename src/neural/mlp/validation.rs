//! The validation set, and the network's score on it: accuracy for classes, and R² for quantities.

use super::dataset::{Dataset, Targets};
use crate::error::require_size;
use crate::rng::Rng;
use crate::{Context, Error, Float, Result, memory};

/// The rows that the network is scored on after each epoch.
#[derive(Debug, Clone, Copy)]
pub enum Validation<'a> {
    /// Some of the training rows, which are then not trained on.
    HeldOut {
        /// The fraction of the rows, and of each class, to hold out.
        fraction: f64,
        /// The weight in the score of each training row, should it be held out.
        weights: Option<&'a [f64]>,
    },
    /// Separate rows, with the same kind of targets as the training rows.
    Given(Dataset<'a>),
}

/// Some `rows` of `data`, to be scored.
pub(super) struct ValidationSet<'a> {
    pub data: Dataset<'a>,
    pub rows: Vec<u32>,
}

impl<'a> Validation<'a> {
    /// Selects and checks the validation rows. Any that are held out leave `training_rows`.
    pub(super) fn split(
        self,
        training: Dataset<'a>,
        training_rows: &mut Vec<u32>,
        n_outputs: usize,
        seed: u64,
        ctx: Context,
    ) -> Result<ValidationSet<'a>> {
        match self {
            Self::HeldOut { fraction, weights } => {
                let mut rows = hold_out(training_rows, fraction, training.targets, seed)?;
                let data = Dataset { weights, ..training };
                data.check(n_outputs, ctx)?;
                rows.retain(|&row| data.weight(row as usize) > 0.0);
                if rows.is_empty() {
                    return Err(Error::Input(
                        "No row of the validation set has any weight.".into(),
                    ));
                }
                Ok(ValidationSet { data, rows })
            }
            Self::Given(data) => {
                require_size(
                    "the number of features of X_val",
                    data.x.n_cols(),
                    training.x.n_cols(),
                )?;
                data.check(n_outputs, ctx)?;
                Ok(ValidationSet { data, rows: data.weighted_rows()? })
            }
        }
    }
}

/// Removes a random `fraction` of `rows`, stratified by class, and returns them. Both lists end up
/// sorted.
fn hold_out(rows: &mut Vec<u32>, fraction: f64, targets: Targets, seed: u64) -> Result<Vec<u32>> {
    let n_rows = rows.len();
    let n_held = (fraction * n_rows as f64).ceil() as usize;
    if n_held < 2 || n_held >= n_rows {
        let why = if n_held < 2 { "validation set is too small" } else { "training set is empty" };
        return Err(Error::Input(format!(
            "The {why}. Change 'validation_fraction', or use more rows."
        )));
    }

    Rng::new(seed).shuffle(rows);
    if let Targets::Classes(labels) = targets {
        memory::ensure_room_to_sort(rows)?;
        rows.sort_by_key(|&row| labels[row as usize]);
    }

    // Evenly spaced positions in this order take the same fraction of every class.
    let is_held = |position: usize| (position * n_held + n_rows / 2) % n_rows < n_held;
    let mut positions = 0..;
    let mut held = memory::collect(rows.extract_if(.., |_| positions.next().is_some_and(is_held)))?;
    rows.sort_unstable();
    held.sort_unstable();
    Ok(held)
}

/// The class that a row's `outputs` predict: that of the first largest output. A single output is
/// the log-odds of class 1.
pub(super) fn predicted_class<T: Float>(outputs: &[T]) -> u32 {
    if let [log_odds] = outputs {
        return u32::from(*log_odds > T::zero());
    }
    let larger =
        |best: usize, class: usize| if outputs[class] > outputs[best] { class } else { best };
    (1..outputs.len()).fold(0, larger) as u32
}

/// Accumulates the accuracy, or the mean R² of the outputs, one row at a time.
pub(super) struct Scorer<'a> {
    data: Dataset<'a>,
    total_weight: f64,
    /// For classification, the weight of the rows that were predicted wrongly.
    wrong_weight: f64,
    /// For regression, the sums of each output.
    sums: Vec<SumsOfSquares>,
}

#[derive(Clone, Default)]
struct SumsOfSquares {
    /// The running mean of the target, for Welford's update.
    mean: f64,
    /// The sum of squares about the mean.
    total: f64,
    /// The sum of squares about the predictions.
    residual: f64,
}

impl SumsOfSquares {
    /// A constant target scores 1 if it is predicted exactly, and otherwise 0.
    fn r_squared(&self) -> f64 {
        if self.total > 0.0 {
            1.0 - self.residual / self.total
        } else {
            f64::from(self.residual == 0.0)
        }
    }
}

impl<'a> Scorer<'a> {
    pub fn new(data: Dataset<'a>, n_outputs: usize) -> Self {
        let sums = vec![SumsOfSquares::default(); n_outputs];
        Self { data, total_weight: 0.0, wrong_weight: 0.0, sums }
    }

    /// Counts a `row` of positive weight, for which the network gave `outputs`.
    pub fn add<T: Float>(&mut self, row: usize, outputs: &[T]) {
        let weight = self.data.weight(row);
        self.total_weight += weight;
        let outputs_f64 = outputs.iter().map(|output| output.f64());
        match self.data.targets {
            Targets::Classes(labels) => {
                self.add_classification(predicted_class(outputs) == labels[row], weight);
            }
            Targets::Multilabel(labels) => {
                let predicted = outputs.chunks(1).map(predicted_class);
                self.add_classification(predicted.eq(labels.row(row).iter().copied()), weight);
            }
            Targets::Values(y) => self.add_regression(y.row(row), outputs_f64, weight),
            Targets::Counts(y) => {
                self.add_regression(y.row(row), outputs_f64.map(f64::exp), weight)
            }
        }
    }

    fn add_classification(&mut self, is_right: bool, weight: f64) {
        if !is_right {
            self.wrong_weight += weight;
        }
    }

    fn add_regression(&mut self, y: &[f64], predictions: impl Iterator<Item = f64>, weight: f64) {
        for ((sums, &y), prediction) in self.sums.iter_mut().zip(y).zip(predictions) {
            let deviation = y - sums.mean;
            sums.mean += weight / self.total_weight * deviation;
            sums.total += weight * deviation * (y - sums.mean);
            sums.residual += weight * (y - prediction).powi(2);
        }
    }

    pub fn score(&self) -> f64 {
        match self.data.targets {
            Targets::Classes(_) | Targets::Multilabel(_) => {
                1.0 - self.wrong_weight / self.total_weight
            }
            Targets::Values(_) | Targets::Counts(_) => {
                self.sums.iter().map(SumsOfSquares::r_squared).sum::<f64>() / self.sums.len() as f64
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;

    #[test]
    fn the_same_fraction_of_each_class_is_held_out() {
        let labels: Vec<u32> = (0..50).map(|i| u32::from(i % 5 == 0)).collect();
        let mut rows: Vec<u32> = (0..50).collect();
        let held = hold_out(&mut rows, 0.2, Targets::Classes(&labels), 1).unwrap();
        assert_eq!([held.len(), rows.len()], [10, 40]);
        assert_eq!(held.iter().map(|&row| labels[row as usize]).sum::<u32>(), 2);
    }

    #[test]
    fn held_out_rows_of_no_weight_do_not_spoil_the_score() {
        let y = Matrix::from_fn(40, 1, |i, _| i as f64);
        let weights: Vec<f64> = (0..40).map(|i| f64::from(i >= 20)).collect();
        let data =
            Dataset { x: y.view().into(), targets: Targets::Values(y.view()), weights: None };
        let validation = Validation::HeldOut { fraction: 0.5, weights: Some(&weights) };
        let mut rows = data.weighted_rows().unwrap();
        let set = validation.split(data, &mut rows, 1, 0, Context::with_threads(1)).unwrap();

        // Each prediction is out by 1.
        let mut scorer = Scorer::new(set.data, 1);
        set.rows.iter().for_each(|&row| scorer.add(row as usize, &[f64::from(row + 1)]));

        let targets = set.rows.iter().filter(|&&row| row >= 20).map(|&row| f64::from(row));
        let count = targets.clone().count() as f64;
        let mean = targets.clone().sum::<f64>() / count;
        let expected = 1.0 - count / targets.map(|y| (y - mean).powi(2)).sum::<f64>();
        assert!((scorer.score() - expected).abs() < 1e-12);
    }
}
