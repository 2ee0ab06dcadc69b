//! One run of training: it packs the layers, calls a solver, and unpacks the result.

use super::backprop::Network;
use super::dataset::Dataset;
use super::params::{Params, Solver};
use super::state::{Report, StateView, TrainingState};
use super::{full_batch, stochastic};
use crate::error::require;
use crate::neural::input_range::InputRange;
use crate::neural::layer::{Layer, check_shapes};
use crate::{Context, Error, Float, Result};

/// Trains a network further. A stochastic solver gives the same weights however its epochs are
/// divided among calls. `params.hidden_layer_sizes` and `params.seed` are not read, since `state`
/// fixes both.
///
/// Steps are taken as if `input_range` had been mapped to [0, 1]. The layers, before and after,
/// take the data as it is.
pub(crate) fn train<T: Float>(
    state: StateView<T>,
    data: Dataset,
    input_range: InputRange,
    params: &Params,
    ctx: Context,
) -> Result<(TrainingState<T>, Report)> {
    let StateView { layers, moments: saved_moments, mut progress } = state;
    require(!layers.is_empty(), "the number of layers", "at least 1", 0)?;
    let n_outputs = check_shapes(data.x.n_cols(), layers.iter().copied())?;
    data.check(n_outputs, ctx)?;
    input_range.check()?;

    let mut packed = layers.iter().map(|layer| layer.pack()).collect::<Result<Vec<_>>>()?;
    if input_range != InputRange::UNIT {
        let mut first = Layer::from_packed(std::mem::take(&mut packed[0]));
        first.adapt_to_scaled_inputs(input_range);
        packed[0] = first.view().pack()?;
    }
    let mut network = Network::new(packed, data.x, input_range, params.activation, params.alpha)?;

    let mut moments = Vec::new();
    let report = match params.solver {
        Solver::Stochastic(settings) => {
            let history = stochastic::History {
                saved_moments: &saved_moments,
                moments: &mut moments,
                progress: &mut progress,
            };
            stochastic::train(&mut network, history, data, &settings, params, ctx)?
        }
        Solver::Lbfgs { max_evaluations } => {
            full_batch::train(&mut network, data, max_evaluations, params, ctx)?
        }
    };
    if !network.is_finite() {
        return Err(Error::Overflow { what: "A weight" });
    }

    let mut layers: Vec<_> = network.layers.into_iter().map(Layer::from_packed).collect();
    layers[0].adapt_to_raw_inputs(input_range);
    Ok((TrainingState { layers, moments, progress }, report))
}
