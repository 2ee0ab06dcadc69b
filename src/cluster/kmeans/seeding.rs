//! The initial centres of a run.

use super::params::{Init, Params};
use super::plus_plus;
use super::problem::{Problem, round_centers, rows_as_centers};
use super::ranking::{RankedRow, keep_top, sampling_key};
use super::search::quantized::QuantizedRows;
use crate::rng::Rng;
use crate::{Context, Matrix, Result, memory};

/// The centres from which run number `run_index` starts, in the precision of the data.
/// `quantized`, if given, is a copy of the problem's rows.
pub(super) fn initial_centers(
    problem: Problem,
    quantized: Option<&QuantizedRows>,
    params: &Params,
    run_index: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = params.n_clusters;
    let mut centers = match &params.init {
        Init::KMeansPlusPlus(_) => {
            let rows = plus_plus::choose_rows(problem, quantized, k, rng, ctx)?;
            rows_as_centers(problem.x, &rows)?
        }
        Init::Random(_) => rows_as_centers(problem.x, &random_rows(problem, k, rng)?)?,
        Init::Given(starts) => starts[run_index].clone(),
    };
    round_centers(centers.values_mut(), problem.x.is_f32());
    Ok(centers)
}

/// `k` rows drawn by weight without replacement. They repeat only if fewer than `k` have weight.
fn random_rows(problem: Problem, k: usize, rng: &mut Rng) -> Result<Vec<u32>> {
    let rows = problem.weights.positive_rows(problem.x.n_rows());
    let mut sample = memory::collect(rows.into_iter().map(|row| {
        let row = row as usize;
        RankedRow { key: sampling_key(problem.weights.get(row), rng), row }
    }))?;
    keep_top(&mut sample, k);
    memory::collect(sample.iter().map(|ranked| ranked.row as u32).cycle().take(k))
}
