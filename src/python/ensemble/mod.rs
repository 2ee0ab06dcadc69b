//! Bindings for forests and gradient boosting.

mod boosted_model;
mod boosting;
mod boosting_params;
mod forest;
mod isolation;
mod partitioned;
mod quantile;

use pyo3::prelude::*;

#[pymodule(submodule, name = "ensemble")]
pub(super) mod module {
    #[pymodule_export]
    use super::boosted_model::{BoostedPredictor, gain_importances, transform_scores};
    #[pymodule_export]
    use super::boosting::boost;
    #[pymodule_export]
    use super::forest::{
        bag_rows, grew_on_bags, grow_trees, oob_permutation_importances, oob_predictions,
    };
    #[pymodule_export]
    use super::isolation::{
        IsolationScorer, grow_isolation_trees, subsample_features, subsample_rows,
    };
    #[pymodule_export]
    use super::partitioned::{BoostingPartition, bin_thresholds, boost_partitions, quantile_ranks};
    #[pymodule_export]
    use super::quantile::{leaf_rows, predict_quantiles};
}
