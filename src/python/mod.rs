//! The extension module `mlrs._core`: it borrows arrays, releases the GIL and maps errors.
//! Defaults and messages for people belong to the Python layer, and the maths to the rest of the
//! crate.
//!
//! Each family has a submodule here, and a stub of the same name in `python/mlrs/_core/`.
//!
//! The other files serve several families. `convert` borrows and returns arrays, `runner` releases
//! the GIL, `callbacks` takes it back, and `error` makes exceptions. `runtime` binds the thread
//! count and checks of input, `table` reads columns of Python objects, and `statistics` converts
//! sufficient statistics.
//!
//! Whatever has several parts crosses the boundary in one way. It is a struct that derives
//! `FromPyObject` (with `from_item_all`) or `IntoPyObject`, and a `TypedDict` with the same name
//! and fields in the stub. Only what owns Rust memory, such as a tree, is a class.

mod callbacks;
mod convert;
mod error;
mod runner;
mod runtime;
mod statistics;
mod unconverted;

mod bayes;
mod cluster;
mod decomposition;
mod ensemble;
mod linear;
mod manifold;
mod neighbors;
mod neural;
mod preprocessing;
mod svm;
mod table;
mod text;
mod tree;

#[pyo3::pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::bayes::module as bayes;
    #[pymodule_export]
    use super::cluster::module as cluster;
    #[pymodule_export]
    use super::decomposition::module as decomposition;
    #[pymodule_export]
    use super::ensemble::module as ensemble;
    #[pymodule_export]
    use super::linear::module as linear;
    #[pymodule_export]
    use super::manifold::module as manifold;
    #[pymodule_export]
    use super::neighbors::module as neighbors;
    #[pymodule_export]
    use super::neural::module as neural;
    #[pymodule_export]
    use super::preprocessing::module as preprocessing;
    #[pymodule_export]
    use super::runtime::{all_finite, check_rows, project, simd_level, sorted_rows, threads_under};
    #[pymodule_export]
    use super::svm::module as svm;
    #[pymodule_export]
    use super::table::module as table;
    #[pymodule_export]
    use super::text::module as text;
    #[pymodule_export]
    use super::tree::module as tree;
    #[pymodule_export]
    use super::unconverted::converted;

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        // The headroom is set aside while there is address space to spare.
        crate::memory::check_headroom()?;

        // `import` and pickle look for a submodule in `sys.modules`, under its full name.
        let loaded = module.py().import("sys")?.getattr("modules")?;
        for (name, member) in module.dict() {
            if member.is_instance_of::<PyModule>() {
                let full_name = format!("mlrs._core.{name}");
                member.setattr("__name__", &full_name)?;
                loaded.set_item(full_name, member)?;
            }
        }
        Ok(())
    }
}
