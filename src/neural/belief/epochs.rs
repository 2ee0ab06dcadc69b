//! The schedule of batches and learning rates that pre-training and wake-sleep share.

use crate::data::RowSelection;
use crate::neural::rbm::TrainingRun;
use crate::rng::Rng;
use crate::{Data, Result, memory};

/// The most rows that a mean is estimated from. It is a heuristic, which keeps the estimate much
/// cheaper than an epoch on large data.
const MAX_SUBSAMPLE_SIZE: usize = 1000;

/// Shuffled batches of rows, with a learning rate that falls linearly to zero over a run.
pub(super) struct BatchSchedule {
    order: Vec<u32>,
    rng: Rng,
    batch_size: usize,
    initial_rate: f64,
    steps_done: f64,
    total_steps: f64,
}

impl BatchSchedule {
    pub fn new(n_rows: usize, batch_size: usize, run: &TrainingRun) -> Result<Self> {
        Ok(Self {
            order: memory::collect(0..n_rows as u32)?,
            rng: Rng::new(run.seed),
            batch_size,
            initial_rate: run.learning_rate,
            steps_done: 0.0,
            total_steps: run.n_epochs as f64 * n_rows.div_ceil(batch_size) as f64,
        })
    }

    /// The batches of the next epoch, each with its learning rate.
    pub fn next_epoch(&mut self) -> impl Iterator<Item = (RowSelection<'_>, f64)> {
        self.rng.shuffle(&mut self.order);
        self.order.chunks(self.batch_size).map(|batch| {
            let rate = self.initial_rate * (1.0 - self.steps_done / self.total_steps);
            self.steps_done += 1.0;
            (RowSelection::List(batch), rate)
        })
    }
}

/// Evenly spaced rows of `x`, to estimate a mean from.
pub(super) fn subsample(x: Data) -> Vec<u32> {
    (0..x.n_rows() as u32).step_by(x.n_rows().div_ceil(MAX_SUBSAMPLE_SIZE)).collect()
}
