//! Non-linear maps of data to a few dimensions.

pub mod tsne;
