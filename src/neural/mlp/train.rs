//! One run of training: it packs the layers, calls a solver, and unpacks the result.

use super::backprop::Network;
use super::dataset::Dataset;
use super::params::{Params, Solver};
use super::state::{Report, TrainingState};
use super::{full_batch, stochastic};
use crate::error::require;
use crate::neural::input_range::InputRange;
use crate::neural::layer::{Layer, check_shapes, unpack_all};
use crate::{Context, Error, Float, Result};

/// Trains a network further. A stochastic solver gives the same weights however its epochs are
/// divided among calls. `params.hidden_layer_sizes` and `params.seed` are not read, since `state`
/// fixes both.
///
/// Steps are taken as if `input_range` had been mapped to [0, 1]. The layers, before and after,
/// take the data as it is.
pub(crate) fn train<T: Float>(
    state: TrainingState<T>,
    data: Dataset,
    input_range: InputRange,
    params: &Params,
    ctx: Context,
) -> Result<(TrainingState<T>, Report)> {
    let TrainingState { mut layers, mut moments, mut progress } = state;
    require(!layers.is_empty(), "the number of layers", "at least 1", 0)?;
    let n_outputs = check_shapes(data.x.n_cols(), layers.iter().map(Layer::view))?;
    data.check(n_outputs, ctx)?;
    input_range.check()?;

    layers[0].adapt_to_scaled_inputs(input_range);
    // Each layer is freed as soon as it has been packed.
    let packed = layers.into_iter().map(|layer| layer.view().pack()).collect::<Result<_>>()?;
    let mut network = Network::new(packed, data.x, input_range, params.activation, params.alpha)?;

    let report = match params.solver {
        Solver::Stochastic(settings) => {
            let history = stochastic::History { moments: &mut moments, progress: &mut progress };
            stochastic::train(&mut network, history, data, &settings, params, ctx)?
        }
        Solver::Lbfgs { max_evaluations } => {
            moments.clear();
            full_batch::train(&mut network, data, max_evaluations, params, ctx)?
        }
    };
    if !network.is_finite() {
        return Err(Error::Overflow { what: "A weight" });
    }

    let mut layers = unpack_all(&network.layers);
    layers[0].adapt_to_raw_inputs(input_range);
    Ok((TrainingState { layers, moments, progress }, report))
}
