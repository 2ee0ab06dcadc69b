//! Bindings for the text vectorisers.
//!
//! `strings` converts terms, `analyzer` reads documents, `counting` counts their terms, and
//! `matrix` makes the result.

mod analyzer;
mod counting;
mod matrix;
mod strings;

#[pyo3::pymodule(submodule, name = "text")]
pub(super) mod module {
    #[pymodule_export]
    use super::analyzer::{Alphabet, Analyzer, reads_pattern};
    #[pymodule_export]
    use super::counting::{Vocabulary, count_objects, count_terms, learn_objects, learn_terms};
    #[pymodule_export]
    use super::matrix::{Counts, fit_idf, weigh};
    #[pymodule_export]
    use super::strings::{pack, unpack};
}
