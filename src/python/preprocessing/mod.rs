//! Bindings for the steps that prepare a table.

mod encoders;
mod imputation;
mod scaling;
mod writer;

#[pyo3::pymodule(submodule, name = "preprocessing")]
pub(super) mod module {
    #[pymodule_export]
    use super::encoders::{count_codes, factorize, hot_columns, label_indices};
    #[pymodule_export]
    use super::imputation::summarize_columns;
    #[pymodule_export]
    use super::scaling::{
        column_extrema, dense_moments, maps_min_to_low, merge_moments, range_factors, scale_sparse,
        sparse_moments, standardization,
    };
    #[pymodule_export]
    use super::writer::write_blocks;
}
