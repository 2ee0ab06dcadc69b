//! The steps that stand between a raw table and a model.
//!
//! | file | what it holds |
//! | --- | --- |
//! | `grid` | a borrowed dense table that is stored by rows or by columns |
//! | `block` | some columns of a result, described but not yet computed |
//! | `writer` | computes blocks into their places in one dense or sparse matrix |
//! | [`scaling`] | standardisation, and scaling to a range |
//! | `imputation` | the mean, median or mode of each column's observed values |
//! | `factorize` | the distinct cells of columns of numbers or padded text |
//! | `one_hot` | decodes one-hot rows |
//! | `ordinal` | decodes rows of ordinal codes |

pub(crate) mod block;
pub(crate) mod factorize;
pub(crate) mod grid;
pub(crate) mod imputation;
pub(crate) mod one_hot;
pub(crate) mod ordinal;
pub mod scaling;
pub(crate) mod writer;
