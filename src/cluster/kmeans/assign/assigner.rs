//! The interface of the assignment step.

use crate::{Context, Data, MatrixView, Result, memory};

/// Keeps each row at its nearest centre as the centres move, and searches as few rows as it can.
pub(crate) trait Assigner {
    /// Gives every row its nearest centre, and returns the changes in row order, in one list for
    /// each task. `drifts` bounds how far each centre has moved since the last call.
    fn assign(
        &mut self,
        centers: MatrixView<f64>,
        drifts: &[f64],
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>>;

    /// Drops the bounds of a row whose label the caller has changed from `old_label`.
    fn reset_bounds(&mut self, row: usize, old_label: u32);
}

/// A row's change of cluster.
#[derive(Clone, Copy)]
pub(crate) struct Move {
    pub row: u32,
    pub from: u32,
    pub to: u32,
}

impl Move {
    /// The `from` of a row that was in no cluster.
    pub const UNASSIGNED: u32 = u32::MAX;

    /// The moves that bring every row from no cluster to the one that `labels` gives it.
    pub fn from_unassigned(labels: &[u32]) -> Result<Vec<Self>> {
        memory::collect((0..).zip(labels).map(|(row, &to)| Self {
            row,
            from: Self::UNASSIGNED,
            to,
        }))
    }
}

/// Multiplying a sum of a few terms by this rounds it up, beyond their rounding errors.
pub(super) const ROUND_UP_F64: f64 = 1.0 + 8.0 * f64::EPSILON;

/// The rows in one task of an assignment. Most rows are skipped, so it takes many to fill a block
/// of the search, unless they are very long; and each thread gets about eight tasks, for balance.
/// The limits are heuristics.
pub(super) fn rows_per_assignment_task(x: Data, ctx: Context) -> usize {
    let min_rows = ((1 << 18) / x.row_cost()).clamp(16, 256);
    x.n_rows().div_ceil(8 * ctx.threads()).clamp(min_rows, 16_384)
}
