//! The design matrix of a linear model, and its products with vectors and matrices.
//!
//! | file | what it holds |
//! | --- | --- |
//! | [`matrix`] | [`Design`], its operations on one row, and estimates of cost |
//! | [`products`] | A W and Aᵀ F over many rows, on all threads |
//! | [`kernel`] | the same two products for one batch, by [`row_kernel`] or [`tile_kernel`] |
//! | [`summaries`] | row norms, column moments and the Gram matrix of the rows |
//! | [`columns`] | a copy by columns, for coordinate descent |
//! | [`used_columns`] | sparse rows without their empty columns |
//!
//! The Gram matrix Aᵀ D A is in [`gram`](super::gram).

mod columns;
#[cfg(test)]
pub(super) mod fixtures;
mod kernel;
mod matrix;
mod products;
mod row_kernel;
mod summaries;
mod tile_kernel;
mod used_columns;

pub(crate) use matrix::{Design, MAX_HESSIAN_WIDTH};
pub(super) use products::MapScores;
pub(crate) use row_kernel::VECTOR_OUTPUTS;
pub(crate) use used_columns::UsedColumns;
