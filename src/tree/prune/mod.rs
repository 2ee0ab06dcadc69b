//! Pruning: CART's by cost and complexity, and C4.5's by pessimistic errors.

mod collapse;
mod cost_complexity;
mod pessimistic;

pub(super) use cost_complexity::prune_by_cost_complexity;
pub use cost_complexity::{PruningPath, pruning_path};
pub(super) use pessimistic::prune_by_pessimistic_error;
