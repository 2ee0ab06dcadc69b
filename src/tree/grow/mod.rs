//! Grows CART, extremely randomised, ID3 and C4.5 trees, with exact splits.
//!
//! A [`Grower`] ranks the training data once, and then grows any number of trees from it.
//!
//! # The steps
//!
//! | step | where |
//! | --- | --- |
//! | Once: replace each value by its rank in its column, if that pays | `grower`, `ranks/` |
//! | Once: find the categorical features that would overfit | `categorical/guard` |
//! | For each tree: rescale the sample weights | `weighting` |
//! | Take a pending node, as in Hunt's algorithm | `growth`, `node`, `sample` |
//! | Sum its targets, and find its impurity | `stats` |
//! | Apply the stopping rules | `growth` |
//! | Draw the features to search | `feature_sampler` |
//! | Find each feature's best split | `strategy`, `search/`, `categorical/` |
//! | Score a split by its decrease in impurity | `gain` |
//! | Choose among the features | `cart` or `quinlan`, `candidate` |
//! | Set the threshold, and partition the samples among the children | `threshold`, `partition` |
//!
//! The subtree of a small node takes the same steps in one loop of its own, in `small/`.
//!
//! Pruning follows, in `tree/prune`. Each thread keeps its buffers in a `workspace`.
//!
//! # Which split search serves a node
//!
//! All the searches for the best threshold are exact, and differ only in speed. For CART and extra
//! trees, `strategy` chooses one for each node and feature:
//!
//! - `search/two_valued` serves features of two values. Each has only one split, so one pass over
//!   the samples scores eight features. A large node of a classifier inherits the sums of them all,
//!   in a `ranks/tally`, and needs no pass.
//! - `search/simd_sorted` serves Gini impurity and squared error where a node has few samples for
//!   each distinct value, as most small nodes do. It sorts and sweeps eight features at once.
//! - `search/bucketed` serves squared error and two classes in large nodes of many values. It
//!   bounds the gains in ranges of values, and sorts only those that may hold the best split.
//! - `search/histogram` serves a feature that has few distinct values for the size of the node, as
//!   near the root. Summing the samples of each value replaces the sort.
//! - `search/sorted` is the textbook's search. It serves every other numeric feature, and absolute
//!   error, which sums cannot track.
//! - `search/random` serves extra trees. Their thresholds are drawn, so nothing is sorted.
//! - `categorical/small_histogram` serves fewer than 64 categories, with two classes or squared
//!   error. A set of categories is then one word, and a small node costs little.
//! - `categorical/subsets` serves every other categorical feature.
//!
//! A [`TreeSeries`] grows many regression trees on the same rows, as boosting does. Its large nodes
//! first go through `binned/`, which nearly always finds the best numeric split by itself, and
//! `leaves` gives it each row's leaf.
//!
//! The searches of eight features at once need dense data and no monotonic constraint, and only
//! random thresholds allow missing values. ID3 and C4.5 have their own search, in `quinlan`.
//!
//! # Words
//!
//! - A *row* is an index into the training data. A *sample* is a row in a node, with its weight,
//!   and its *position* is its index among the node's samples.
//! - A *key* is a small whole number by which a search orders the samples. It is usually a rank.
//! - A *bin* holds the sums of the targets of some samples, one sum in each of its *slots*.
//! - A *sweep* moves samples or bins from the right side of a split to the left, in order of key.
//! - The *gain* of a split is the decrease in weight times impurity, summed over the outputs.

mod binned;
mod candidate;
mod cart;
mod categorical;
mod feature_sampler;
mod gain;
mod grower;
mod growth;
mod leaves;
mod mask;
mod moments;
mod node;
mod partition;
mod quinlan;
mod ranks;
mod sample;
mod search;
mod series;
mod small;
mod stats;
mod strategy;
#[cfg(test)]
mod testing;
mod threshold;
mod weighting;
mod workspace;

pub(crate) use grower::Grower;
pub(crate) use series::TreeSeries;
pub(crate) use threshold::{snap_to_f32_boundary, threshold_before_rounding};
