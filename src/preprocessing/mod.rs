//! The steps that stand between a raw table and a model.
//!
//! | file | what it holds |
//! | --- | --- |
//! | `grid` | a borrowed dense table that is stored by rows or by columns |
//! | `block` | some columns of a result, described but not yet computed |
//! | `writer` | computes blocks into their places in one dense or sparse matrix |
//! | `imputation` | the mean, median or mode of each column's observed values |

pub(crate) mod block;
pub(crate) mod grid;
pub(crate) mod imputation;
pub(crate) mod writer;
