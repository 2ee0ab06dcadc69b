//! What a network is to give for each row: its loss, that loss's gradient, and a score.

use crate::data::{RowSelection, Weights};
use crate::error::{require, same_size};
use crate::neural::grid::Grid;
use crate::optim::softmax::Exponentials;
use crate::{Context, Data, Error, Float, MatrixView, Result, memory};

/// The targets, and with them the loss.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// A class for each row: the cross-entropy of a softmax. One output scores the second of two.
    Classes(&'a [u32]),
    /// 0 or 1 for each row and output: the sum of their cross-entropies.
    Labels(MatrixView<'a, u32>),
    /// Half the squared error.
    Values(MatrixView<'a, f64>),
    /// Half the Poisson deviance, where an output is the log of the mean.
    Counts(MatrixView<'a, f64>),
}

impl Targets<'_> {
    /// What a loss is divided by when it is reported: a squared error is the mean over the targets.
    pub(super) fn divisor(self) -> f64 {
        if let Self::Values(y) = self { y.n_cols() as f64 } else { 1.0 }
    }
}

/// Rows with their targets.
#[derive(Debug, Clone, Copy)]
pub struct Examples<'a> {
    /// The rows.
    pub x: Data<'a>,
    /// What each is to give.
    pub targets: Targets<'a>,
    /// A factor on each one's loss.
    pub weights: Option<&'a [f64]>,
}

impl Examples<'_> {
    pub(super) fn check(&self, n_outputs: usize, ctx: Context) -> Result<()> {
        self.x.check("X", ctx)?;
        Weights::new(self.weights, self.x.n_rows())?;
        let within = |labels: &[u32], end: usize| {
            let greatest = labels.iter().copied().max().unwrap_or(0);
            require(
                (greatest as usize) < end,
                "a label",
                "one that the network has an output for",
                greatest,
            )
        };
        let shape = match self.targets {
            Targets::Classes(labels) => {
                within(labels, n_outputs.max(2)).map(|()| (labels.len(), n_outputs))
            }
            Targets::Labels(labels) => {
                within(labels.values(), 2).map(|()| (labels.n_rows(), labels.n_cols()))
            }
            Targets::Counts(y) if y.values().iter().any(|&y| y < 0.0) => Err(Error::Input(
                "Some value(s) of y are negative, which the Poisson loss does not allow.".into(),
            )),
            Targets::Values(y) | Targets::Counts(y) => {
                Data::from(y).check("y", ctx).map(|()| (y.n_rows(), y.n_cols()))
            }
        }?;
        same_size("the length of y", shape.0, self.x.n_rows())?;
        same_size("the number of outputs of y", shape.1, n_outputs)
    }

    #[inline(always)]
    pub(super) fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The rows whose weight is not zero.
    pub(super) fn rows(&self) -> Result<Vec<u32>> {
        memory::collect((0..self.x.n_rows() as u32).filter(|&i| self.weight(i as usize) > 0.0))
    }
}

/// Space in which losses are worked out, in `f64`.
#[derive(Default)]
pub(super) struct Head {
    scores: Vec<f64>,
    labels: Vec<u32>,
    sums: Exponentials,
    /// For each row, its weighted loss.
    pub losses: Vec<f64>,
}

impl Head {
    /// Replaces the `outputs` for some `rows` with the gradient of their weighted loss, over `total`.
    pub fn differentiate<T: Float>(
        &mut self,
        outputs: &mut Grid<T>,
        examples: &Examples,
        rows: &RowSelection,
        total: f64,
    ) {
        let Self { scores, labels, sums, losses } = self;
        let k = outputs.n_cols;
        scores.clear();
        memory::or_unwind(memory::reserve(scores, rows.len() * k));
        outputs.rows_mut().for_each(|row| scores.extend(row.iter().map(|score| score.f64())));
        labels.clear();
        losses.clear();
        losses.resize(rows.len(), 0.0);
        let mut regress = |y: MatrixView<f64>, f: fn(f64, f64) -> (f64, f64)| {
            for ((scores, loss), i) in
                scores.chunks_exact_mut(k).zip(losses.iter_mut()).zip(rows.iter())
            {
                for (score, &y) in scores.iter_mut().zip(y.row(i)) {
                    let (value, slope) = f(*score, y);
                    *loss = *loss + value;
                    *score = slope;
                }
            }
        };
        match examples.targets {
            Targets::Values(y) => regress(y, |score, y| (0.5 * (score - y).powi(2), score - y)),
            Targets::Counts(y) => regress(y, |score, y| {
                let error = score.exp() - y;
                (error + if y > 0.0 { y * (y.ln() - score) } else { 0.0 }, error)
            }),
            Targets::Classes(all) => {
                labels.extend(rows.iter().map(|i| all[i]));
                sums.losses(scores, labels, |place, loss| losses[place] = loss);
            }
            Targets::Labels(all) => {
                memory::or_unwind(memory::reserve(labels, rows.len() * k));
                rows.iter().for_each(|i| labels.extend_from_slice(all.row(i)));
                sums.losses(scores, labels, |place, loss| losses[place / k] += loss);
            }
        }
        // What is too small to matter becomes zero, not a slow denormal.
        let least = T::min_positive_value().f64().sqrt();
        for (place, (out, slopes)) in outputs.rows_mut().zip(scores.chunks_exact(k)).enumerate() {
            let weight = examples.weight(rows.get(place));
            losses[place] *= weight;
            for (out, &slope) in out.iter_mut().zip(slopes) {
                *out = T::of(if slope.abs() < least { 0.0 } else { slope * (weight / total) });
            }
        }
    }
}

/// The accuracy, or the mean R² of the targets, from the outputs for one row after another.
pub(super) struct Score<'a> {
    examples: Examples<'a>,
    weight: f64,
    /// For each target: the mean, and the sums of squares about it and about the predictions. For
    /// classes, the last of the first holds the weight of the mistakes.
    sums: Vec<[f64; 3]>,
}

impl<'a> Score<'a> {
    pub fn new(examples: Examples<'a>, n_outputs: usize) -> Self {
        Self { examples, weight: 0.0, sums: vec![[0.0; 3]; n_outputs] }
    }

    pub fn add<T: Float>(&mut self, row: usize, outputs: &[T]) {
        let weight = self.examples.weight(row);
        let on = |score: &T| u32::from(*score > T::zero());
        self.weight += weight;
        let is_right = match self.examples.targets {
            Targets::Classes(labels) if outputs.len() == 1 => on(&outputs[0]) == labels[row],
            Targets::Classes(labels) => {
                let best = (1..outputs.len())
                    .fold(0, |best, c| if outputs[c] > outputs[best] { c } else { best });
                best == labels[row] as usize
            }
            Targets::Labels(labels) => outputs.iter().map(on).eq(labels.row(row).iter().copied()),
            Targets::Values(y) | Targets::Counts(y) => {
                let is_log = matches!(self.examples.targets, Targets::Counts(_));
                for (([mean, scatter, errors], &y), output) in
                    self.sums.iter_mut().zip(y.row(row)).zip(outputs)
                {
                    let gap = y - *mean;
                    *mean += weight / self.weight * gap;
                    *scatter += weight * gap * (y - *mean);
                    *errors += weight
                        * (y - if is_log { output.f64().exp() } else { output.f64() }).powi(2);
                }
                return;
            }
        };
        self.sums[0][2] += if is_right { 0.0 } else { weight };
    }

    pub fn value(&self) -> f64 {
        let explained = |&[_, scatter, errors]: &[f64; 3]| match scatter > 0.0 {
            true => 1.0 - errors / scatter,
            false => f64::from(u8::from(errors == 0.0)),
        };
        match self.examples.targets {
            Targets::Classes(_) | Targets::Labels(_) => 1.0 - self.sums[0][2] / self.weight,
            _ => self.sums.iter().map(explained).sum::<f64>() / self.sums.len() as f64,
        }
    }
}
