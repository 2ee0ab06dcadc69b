//! Linear algebra that several families share. It is the only code that names faer.
//!
//! | to do this | use |
//! | --- | --- |
//! | multiply by the data, shifted and with an intercept column | [`design`] |
//! | form Aᵀ D A of a design matrix | [`gram`] |
//! | apply a fitted linear model | [`scores`] |
//! | take the dot products of a few long rows with a few others | [`dots`] |
//! | restore rows from their coordinates in a basis | [`combinations`] |
//! | summarise rows for least squares or PCA, in mergeable parts | [`statistics`] |
//! | multiply two dense matrices | [`dense`] |
//! | solve a positive definite system | [`cholesky`] |
//! | update its factor as unknowns enter and leave | [`updatable_cholesky`] |
//! | factorise a whole matrix as Q R | [`householder`] |
//! | multiply by a Q of Householder vectors | [`reflectors`] |
//! | update an R factor as rows arrive | [`givens`] |
//! | update a QR factorisation as columns enter and leave | [`gram_schmidt`] |
//! | factorise columns whose scales differ by many orders of magnitude | [`graded_qr`] |
//! | find all eigenvalues or singular values | [`spectral`] |
//! | find the leading eigenpairs of an operator | [`lanczos`], on the vectors of [`panel`] |
//!
//! Matrices are row-major, as in the rest of the crate, so our upper triangle is faer's lower one,
//! and a set of vectors is a matrix with one vector in each row. faer is built without its threads.
//! A factorisation is cut into parts that depend on its size alone, and each part is a serial call
//! into faer from one of our loops. [`backend`] holds what is needed to make such a call.

mod backend;
mod cholesky;
mod column_scores;
mod combinations;
mod dense;
pub(crate) mod design;
mod direct_scores;
pub(crate) mod dots;
pub(crate) mod givens;
mod graded_qr;
mod gram;
pub(crate) mod gram_schmidt;
mod householder;
pub(crate) mod lanczos;
pub(crate) mod panel;
mod reflectors;
mod rounding;
pub(crate) mod scores;
mod spectral;
pub(crate) mod statistics;
mod updatable_cholesky;

pub(crate) use cholesky::{Cholesky, independent_columns};
pub(crate) use combinations::combine_rows;
pub(crate) use dense::{copy, matmul, row_gram_matrix, tabulate};
pub(crate) use graded_qr::GradedQr;
pub(crate) use gram::ExtraColumns;
pub(crate) use householder::r_factor;
pub(crate) use spectral::{
    Spectrum, approximate_principal_axes, partial_svd, partial_symmetric_eigen, singular_values,
    svd, symmetric_eigen,
};
pub(crate) use updatable_cholesky::UpdatableCholesky;
