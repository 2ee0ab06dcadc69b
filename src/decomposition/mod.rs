//! Matrix decompositions that reduce the dimension of data.

pub mod pca;
pub mod truncated_svd;
