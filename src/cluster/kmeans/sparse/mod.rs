//! Centres for sparse rows, under the Euclidean and cosine metrics.
//!
//! The centres of wide sparse data, such as text, are mostly zeros themselves. `columns` stores
//! them as an inverted index, `search` measures rows against them, and `means` computes them from
//! the columns of the data. None of those costs anything for a zero.

pub(super) mod columns;
mod kernels;
mod layout;
pub(super) mod means;
pub(super) mod search;
