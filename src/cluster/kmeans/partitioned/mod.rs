//! Euclidean K-means on rows that are held elsewhere, in partitions.
//!
//! The *driver* runs the seeding and Lloyd's algorithm in one place, and asks for what it needs of
//! the rows with a [`Query`]. Each partition computes its [`answer`], and the caller merges those,
//! in the order of the rows, with [`Answer::merge`]. No partition remembers anything, so any may be
//! asked again. A query and an answer are each O(k d), whatever the number of rows.
//!
//! | step | queries |
//! | --- | --- |
//! | the variance of the data | 2 |
//! | k-means‖ | at most 7 for each run |
//! | Lloyd's algorithm | 1 for each assignment, and 1 more if it leaves a cluster empty |

mod clustering;
mod driver;
mod partition;
mod query;
mod remote;
mod seeding;

pub(crate) use driver::{PartitionedFit, fit};
pub(crate) use partition::{Partition, answer};
pub(crate) use query::{Answer, Query, Ranking, Summary, TopRows};
pub(crate) use remote::RemoteRows;

pub(crate) use super::means::ClusterSums;
