//! The sufficient statistics of least squares and PCA: the total weight of some rows, their mean,
//! and their scatter matrix Σ w (x - mean) (x - mean)ᵀ.
//!
//! The scatter matrix is stored in one of two forms. As a *Gram matrix* it takes one fast pass, n
//! d² / 2 multiply-adds, but squares the condition number. As an *R factor*, which is any R whose
//! Rᵀ R is the scatter matrix, it takes Householder reflections at several times the cost, and
//! loses nothing. Targets are carried as further columns, so the cost is linear in their number.
//!
//! | file | what it holds |
//! | --- | --- |
//! | [`sufficient`] | [`SufficientStatistics`], and the model of its rounding error |
//! | [`from_rows`] | computing either form from data |
//! | [`merge`] | combining the statistics of two sets of rows |
//! | [`gram_factor`] | the Cholesky factor of the Gram matrix, and the R factor from that |
//! | [`collinear`] | the same conversion where some columns are linear combinations of others |

mod collinear;
mod from_rows;
mod gram_factor;
mod merge;
mod sufficient;

pub(crate) use collinear::Collinearity;
pub(crate) use from_rows::{Precision, WeightedRows};
pub(crate) use gram_factor::{GramFactor, NEGLIGIBLE_ERROR};
pub use sufficient::SufficientStatistics;
pub(crate) use sufficient::{Centering, MAX_KEPT_VALUES, error_growth};
