//! Input as the algorithms see it: dense or sparse, `f32` or `f64`, and always borrowed.
//!
//! [`Data`] hides which of the four it is, so that an algorithm is compiled once. Only its
//! innermost loops, reached through [`typed!`], are compiled for each precision. They see [`Rows`],
//! and each [`Row`] of those.
//!
//! To compute dot products or distances between many pairs of rows, gather a few rows into a
//! [`block`], pack the other side once, and run the kernel in [`tile`]. To keep an offset in the
//! data from costing digits, subtract the [`origin`] on the way.
//!
//! | file | job |
//! | --- | --- |
//! | `view`, `row`, `selection` | [`Data`], one row of it, and a subset of its rows |
//! | `matrix`, `sparse` | dense and CSR matrices, owned and borrowed |
//! | `transpose`, `unconverted` | turning columns into rows, and tables of another order or type |
//! | `unsorted` | sparse input whose columns may be out of order or repeated |
//! | `column_ranks` | the columns that sparse rows use, numbered without gaps |
//! | `owned` | copies of rows, for a model that keeps training data |
//! | `checks`, `weights` | validation of values, and of sample weights |
//! | `moments`, `medians`, `origin` | statistics of columns, and the point to centre rows on |
//! | `block`, `tile` | the operands of the register-tiled kernel, and that kernel |
//! | `inverted` | an index of a few very sparse rows, for their dot products |

pub(crate) mod block;
mod checks;
mod column_ranks;
mod inverted;
mod matrix;
mod medians;
mod moments;
pub(crate) mod origin;
mod owned;
mod row;
mod row_sort;
mod selection;
mod sparse;
pub(crate) mod tile;
pub(crate) mod transpose;
mod unconverted;
mod unsorted;
mod view;
mod weights;

pub(crate) use column_ranks::ColumnRanks;
pub use matrix::{Matrix, MatrixView};
pub(crate) use medians::{median, weighted_median};
pub(crate) use moments::{ColumnMoments, Moments, Pooling, ShiftedSums, moment_chunks};
pub use owned::OwnedData;
pub(crate) use row::Row;
pub(crate) use selection::{RowSelection, values_at};
pub use sparse::{Csr, CsrView};
pub(crate) use unconverted::{Number, Unconverted};
pub(crate) use unsorted::UnsortedData;
pub(crate) use view::typed;
pub use view::{Data, Rows};
pub(crate) use weights::{RowSampler, Weights};
