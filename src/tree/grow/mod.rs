//! Grows CART, extremely randomised, ID3 and C4.5 trees, with exact splits.
//!
//! A [`Grower`] ranks the training data once, and then grows any number of trees from it.
//!
//! | files | job |
//! | --- | --- |
//! | `grower`, `ranks`, `records` | the training data, ranked |
//! | `growth` | Hunt's algorithm: the order in which nodes are examined and split |
//! | `node`, `weighting`, `stats` | a node's samples, their weights and their sums |
//! | `cart`, `quinlan`, `candidate` | the choice of a node's split |
//! | `partition`, `threshold` | the chosen split in terms of values, and the children's samples |
//! | `workspace` | one thread's buffers |
//! | `restraint`, `evidence`, `groups`, `copies` | the guard on columns of many categories |
//! | the others | the searches for the best split of one feature, or of several at once |

mod abreast;
mod candidate;
mod cart;
mod copies;
mod deck;
mod evidence;
mod given;
mod groups;
mod grower;
mod growth;
mod level_bins;
mod median;
mod node;
mod partition;
mod projection;
mod quinlan;
mod ranks;
mod records;
mod restraint;
mod scan;
mod stats;
mod subsets;
mod sweep;
mod threshold;
mod weighting;
mod workspace;

pub(crate) use grower::Grower;
