//! Histogram boosting on rows that are in partitions, such as those of a cluster.
//!
//! This is the data-parallel method of LightGBM (Ke and others, 2017). All partitions bin their
//! rows by the same edges. A driver runs the usual stages and grows the usual trees, but each
//! histogram is the sum of the partitions' own. Those are whole numbers, so their order changes
//! nothing.
//!
//! A stage costs one round trip, and a tree one for its root and at most one for each split. A
//! partition then sends O(255 d) numbers, however many rows it has.

mod driver;
mod partition;

pub(crate) use driver::{Survey, fit};
pub(crate) use partition::Partition;

pub(crate) use super::histogram::{ColumnBins, quantile_ranks, thresholds};
pub(crate) use super::query::{Answer, Question, Step};
