//! Training by [L-BFGS](crate::optim::lbfgs), on the objective over all the rows.
//!
//! L-BFGS sees the packed layers, padding included, as one long `f64` vector. The gradient is
//! summed a batch at a time, so the memory needed does not grow with the number of rows.

use super::backprop::{Network, weight_blocks};
use super::dataset::Dataset;
use super::params::Params;
use super::state::Report;
use crate::data::RowSelection;
use crate::optim::lbfgs::{self, Evaluation};
use crate::{Context, Float, Result, memory};

/// The rows that go through the network at once. The value is a heuristic: larger batches need
/// more memory, and smaller ones make more passes over the weights.
const BATCH_SIZE: usize = 512;

pub(super) fn train<T: Float>(
    network: &mut Network<T>,
    data: Dataset,
    max_evaluations: usize,
    params: &Params,
    ctx: Context,
) -> Result<Report> {
    let rows = data.weighted_rows()?;
    let bytes = (lbfgs::N_VECTORS * size_of::<f64>()) as f64 * network.padded_len() as f64;
    memory::ensure_room(bytes, "L-BFGS", "Use solver='adam'.")?;
    let start = flatten_weights(network)?;
    let ctx = network.prepare(BATCH_SIZE.min(rows.len()), ctx)?;

    let objective = |weights: &[f64], gradient: &mut [f64]| {
        load_weights(network, weights);
        evaluate(network, &data, &rows, gradient, ctx)
    };
    let limits = lbfgs::Params { tol: params.tol, max_iter: params.max_iter, max_evaluations };
    let solution = lbfgs::minimise(start, objective, &limits, ctx)?;
    load_weights(network, &solution.x);

    // The loss at the start is reported only if there is no other.
    let n_iter = solution.n_iter();
    let losses = solution.history[n_iter.min(1)..].to_vec();
    Ok(Report { losses, validation_scores: Vec::new(), n_iter, converged: solution.converged })
}

fn flatten_weights<T: Float>(network: &Network<T>) -> Result<Vec<f64>> {
    let weights = network.layers.iter().flat_map(|layer| layer.values());
    memory::collect(weights.map(|weight| weight.f64()))
}

fn load_weights<T: Float>(network: &mut Network<T>, weights: &[f64]) {
    let packed = network.layers.iter_mut().flat_map(|layer| layer.values_mut());
    packed.zip(weights).for_each(|(out, &weight)| *out = T::of(weight));
    network.update_transposes();
}

/// The objective on `rows`, and its `gradient`. The record is the loss as it is reported.
fn evaluate<T: Float>(
    network: &mut Network<T>,
    data: &Dataset,
    rows: &[u32],
    gradient: &mut [f64],
    ctx: Context,
) -> Result<Evaluation<f64>> {
    let total_weight = data.total_weight(rows);
    let block_lens: Vec<usize> = weight_blocks(&mut network.layers).map(|b| b.len()).collect();
    let accumulate = |_: &mut [T], batch_gradient: &[T], sums: &mut [f64]| {
        sums.iter_mut().zip(batch_gradient).for_each(|(sum, term)| *sum += term.f64());
    };

    gradient.fill(0.0);
    let mut loss = 0.0;
    for (index, batch) in rows.chunks(BATCH_SIZE).enumerate() {
        let batch = RowSelection::List(batch);
        loss += network.backpropagate(data, &batch, total_weight, None, ctx)?;

        // The penalty is counted once, with the first batch.
        let penalty_factor = if index == 0 { total_weight.recip() } else { 0.0 };
        let mut rest = &mut gradient[..];
        let sums = block_lens.iter().map(|&len| rest.split_off_mut(..len).unwrap_or_default());
        network.for_each_gradient_block(data.x, &batch, penalty_factor, sums, accumulate, ctx)?;
    }

    let penalty = network.penalty();
    Ok(Evaluation {
        value: (loss + penalty) / total_weight,
        record: (loss / data.targets.reported_loss_divisor() + penalty) / total_weight,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::neural::layer::pack_all;
    use crate::neural::mlp::{Targets, TrainingState};
    use crate::neural::{Activation, InputRange};
    use crate::testing::{self, Hazard};

    #[test]
    fn the_gradient_over_two_batches_matches_finite_differences() {
        const N_ROWS: usize = BATCH_SIZE + 5;
        const STEP: f64 = 1e-6;
        let x = testing::table(Hazard::None, N_ROWS, 2, 1);
        let y = Matrix::from_fn(N_ROWS, 1, |i, _| x.row(i)[0] + 1.0);
        let data =
            Dataset { x: x.view().into(), targets: Targets::Values(y.view()), weights: None };
        let rows = data.weighted_rows().unwrap();

        let activation = Activation::Identity;
        let range = InputRange::UNIT;
        let state = TrainingState::<f64>::new(&[2, 1], activation, Vec::new(), range, 0).unwrap();
        let layers = pack_all(&state.layers).unwrap();
        let mut network = Network::new(layers, data.x, range, activation, 100.0).unwrap();
        let ctx = network.prepare(BATCH_SIZE, Context::with_threads(1)).unwrap();

        let start = flatten_weights(&network).unwrap();
        let mut gradient = vec![0.0; start.len()];
        let mut objective_at = |shift: f64, gradient: &mut [f64]| {
            let mut weights = start.clone();
            weights[0] += shift;
            load_weights(&mut network, &weights);
            evaluate(&mut network, &data, &rows, gradient, ctx).unwrap().value
        };
        let difference = objective_at(STEP, &mut gradient) - objective_at(-STEP, &mut gradient);
        objective_at(0.0, &mut gradient);
        testing::assert_close(&gradient[..1], &[difference / (2.0 * STEP)], 1e-6);
    }
}
