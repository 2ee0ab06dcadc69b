//! Grows the whole subtree of a small node, in one loop that allocates nothing.
//!
//! Nearly all the nodes of a fully grown tree are small, and the bookkeeping of `growth` would be
//! most of their cost. Here a node is a range of one buffer, and its search leaves its samples in
//! the other, with those of the first child in front. The draws and the splits are those of `cart`.
//!
//! It serves Gini impurity and squared error of one output, on numeric features that are dense and
//! have no missing values.
//!
//! | file | job |
//! | --- | --- |
//! | `subtree` | the loop over the nodes |
//! | `splitter` | the choice of one node's split |

mod splitter;
mod subtree;

pub(super) use splitter::{ConstantFeatures, SmallSplitter};
pub(super) use subtree::{SmallSubtree, max_small_samples};
