//! Bindings for the steps that prepare a table.

mod encoders;
mod imputation;
mod writer;

#[pyo3::pymodule(submodule, name = "preprocessing")]
pub(super) mod module {
    #[pymodule_export]
    use super::encoders::{factorize, hot_columns};
    #[pymodule_export]
    use super::imputation::summarize_columns;
    #[pymodule_export]
    use super::writer::write_blocks;
}
