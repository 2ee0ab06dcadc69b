//! Newton trees grown from histograms, as in LightGBM (Ke and others, 2017).
//!
//! Each feature is cut into at most 255 bins, once. To split a node, the gradients and Hessians of
//! its rows are summed by bin, and every boundary between bins is scored by the gain of Chen and
//! Guestrin (2016). The leaf with the largest gain is split next. Only the smaller child's
//! histogram is summed from its rows; the larger one's is the parent's less that. A tree costs
//! O(n d) for each of a few passes, and O(255 d) for each node.
//!
//! The sums are [whole numbers](fixed_point), so they are the same in any order. The rows can then
//! be divided among threads in any way, and a subtraction loses nothing.
//!
//! | file | job |
//! | --- | --- |
//! | `binning` | the bins of each feature |
//! | `layout` | where each feature's bins lie in a histogram |
//! | `binned` | the rows, at a byte a cell |
//! | `bundle` | features of few bins, several to a byte |
//! | `storage` | how those bytes lie in memory |
//! | `fixed_point` | gradients and Hessians as whole numbers |
//! | `accumulate`, `partial` | sum rows into a histogram |
//! | `partition`, `shards` | which rows each node has |
//! | `gain`, `numeric`, `categorical` | the best split of a histogram |
//! | `evidence` | whether a feature of very many categories is more than noise |
//! | `constraints` | which features a node may use, and the bounds on its value |
//! | `search` | builds or subtracts the histograms of two children, and searches them |
//! | `grower`, `output` | best-first growth, and the finished tree |
//! | `rows` | how that growth reaches its rows |
//! | `shared_bins` | the bins of a table that is in partitions |
//! | `remote`, `follower` | growth on such a table: the driver's side, and a partition's |

mod accumulate;
mod binned;
mod binning;
mod bundle;
mod categorical;
mod constraints;
mod evidence;
mod fixed_point;
mod follower;
mod gain;
mod grower;
mod layout;
mod node;
mod numeric;
mod output;
mod params;
mod partial;
mod partition;
mod remote;
mod rows;
mod search;
mod shards;
mod shared_bins;
mod storage;
#[cfg(test)]
mod tests;

pub(super) use follower::Follower;
pub(super) use grower::{HistogramGrower, Workspace};
pub use params::{HistogramParams, Interactions};
pub(super) use remote::RemoteGrower;
pub(crate) use shared_bins::{ColumnBins, quantile_ranks, thresholds};
