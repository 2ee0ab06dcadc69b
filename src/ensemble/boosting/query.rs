//! What the driver of a partitioned fit tells the partitions, what it asks, and what they answer.
//!
//! A partition's state follows from its rows and the [`Step`]s so far, and a [`Question`] changes
//! nothing. So a partition that is lost can be rebuilt by replaying the steps.

use crate::error::require_size;
use crate::{Result, memory};

/// A change to the state of every partition.
pub(crate) enum Step {
    /// Multiplies the targets by `unit`, and starts the scores at `unit` times `base_scores`.
    Start { unit: f64, base_scores: Vec<f64> },
    /// Starts a stage: computes the derivatives of the loss at the present scores.
    Derivatives,
    /// Starts the tree of one score. The other fields are totals over all partitions.
    Root { score: usize, n_rows: usize, abs_gradient: f64, hessian: f64 },
    /// Splits a node on the feature in one lane of a block. `sides` has each bin's child.
    Split { node: usize, block: usize, lane: usize, sides: Vec<u8> },
    /// Ends the tree: adds to each row's score the value of its leaf.
    Leaves { nodes: Vec<usize>, values: Vec<f64> },
}

/// A request for sums over the rows.
pub(crate) enum Question {
    /// An integer for each column, which is positive if a training row is in its missing bin.
    Missing,
    /// Two floats for each score: the summed magnitudes of the gradients, and the summed Hessians.
    Totals,
    /// Those, and then the summed loss and weight of the training rows and of the held-out rows.
    TotalsAndLosses,
    /// As integers, the histogram of each node and then the sums of the root. As a float, the sum
    /// of the root's squared gradients.
    Histograms { nodes: Vec<usize> },
    /// A float for each leaf of the tree: the weight of its rows.
    LeafWeights { nodes: Vec<usize> },
}

/// The answers of two sets of rows are merged by adding them, entry by entry.
#[derive(Default)]
pub(crate) struct Answer {
    pub integers: Vec<i64>,
    pub floats: Vec<f64>,
}

/// Has every partition take some more steps, and returns their merged answers to a question. A
/// call is one round trip.
pub(crate) type Ask<'a> = dyn Fn(Vec<Step>, Question) -> Result<Answer> + 'a;

/// The driver's line to the partitions. Steps wait here, and travel with the next question.
pub(super) struct Channel<'a> {
    ask: &'a Ask<'a>,
    pending: Vec<Step>,
}

impl<'a> Channel<'a> {
    pub fn new(ask: &'a Ask<'a>) -> Self {
        Self { ask, pending: Vec::new() }
    }

    pub fn tell(&mut self, step: Step) -> Result<()> {
        memory::push(&mut self.pending, step)
    }

    /// Fails unless the answer, which comes from other processes, has the expected sizes.
    pub fn ask(
        &mut self,
        question: Question,
        n_integers: usize,
        n_floats: usize,
    ) -> Result<Answer> {
        let answer = (self.ask)(std::mem::take(&mut self.pending), question)?;
        require_size("the number of integers in an answer", answer.integers.len(), n_integers)?;
        require_size("the number of floats in an answer", answer.floats.len(), n_floats)?;
        Ok(answer)
    }
}
