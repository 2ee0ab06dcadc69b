//! Bindings for neural networks. Python casts all of a network's arrays to one type, and passes
//! `is_f32` to say which.

/// Calls a generic function with `f32` if `is_f32`, and otherwise with `f64`.
macro_rules! in_precision {
    ($is_f32:expr, $function:ident($($argument:expr),*)) => {
        if $is_f32 { $function::<f32>($($argument),*) } else { $function::<f64>($($argument),*) }
    };
}

mod belief;
mod layers;
mod mlp;
mod mlp_params;
mod rbm;

use pyo3::prelude::*;

#[pymodule(submodule, name = "neural")]
pub(super) mod module {
    #[pymodule_export]
    use super::belief::{
        belief_fine_tune, belief_inverse_transform, belief_pretrain, belief_sample,
    };
    #[pymodule_export]
    use super::layers::{forward, is_in_unit_range};
    #[pymodule_export]
    use super::mlp::{mlp_initialize, mlp_train};
    #[pymodule_export]
    use super::rbm::{rbm_gibbs, rbm_initialize, rbm_pseudo_likelihoods, rbm_train};
}
