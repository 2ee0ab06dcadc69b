//! Exact searches for the k nearest rows to a query, or for all rows within a radius.
//!
//! A [`Searcher`] chooses a strategy for its data, and runs batches of queries in parallel. Every
//! strategy offers candidate rows to one [`Collector`] for each query:
//!
//! | strategy | for | skips a row by |
//! | --- | --- | --- |
//! | `tree` | dense rows of few features | the bounding boxes of a KD-tree |
//! | `screen` | other dense rows, Euclidean or cosine | coarse dot products, perhaps of a `sketch` |
//! | `inverted` | sparse rows, also Manhattan | sums over the shared columns, from `postings` |
//! | `wide` | a few very long dense rows, under the same three | nothing |
//! | `scan` | anything else, and precomputed distances | nothing |
//!
//! When the queries are the rows themselves, `self_search` runs the screen between cells of near
//! rows, and skips most of them.
//!
//! Rows are skipped only by true lower bounds, so all strategies give the same neighbours and the
//! same bits, ordered by distance and then by row.

mod batch;
mod cell_screen;
mod collector;
mod copies;
mod error_bound;
mod inverted;
mod inverted_cells;
mod neighbor;
mod operand;
mod plan;
mod postings;
mod rerank;
mod rescaling;
mod scan;
mod scores;
mod screen;
mod searcher;
mod self_search;
mod short_list;
mod sketch;
mod strategy;
mod tree;
mod wide;

pub(crate) use cell_screen::{CellScreen, CellScreenScratch};
pub(crate) use collector::Collector;
pub(crate) use inverted::InvertedIndex;
pub(crate) use inverted_cells::InvertedProbe;
pub(crate) use neighbor::Neighbor;
pub(crate) use searcher::Searcher;
pub use strategy::Algorithm;
pub(crate) use strategy::{can_screen, chosen_tree, tree_if_faster};
pub(crate) use wide::WideScan;
