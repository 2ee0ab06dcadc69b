//! The initial centres of a run.

use super::assign::Strategy;
use super::params::{Init, Params};
use super::plus_plus;
use super::problem::{Problem, round_centers, rows_as_centers, zero_centers};
use super::ranking::{RankedRow, keep_top, sampling_key};
use crate::rng::Rng;
use crate::{Context, Matrix, Result, memory};

/// The centres from which run number `run_index` starts, in the precision of the data.
/// The `strategy`, if given, is that of this problem.
pub(super) fn initial_centers(
    problem: Problem,
    strategy: Option<&Strategy>,
    params: &Params,
    run_index: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = params.n_clusters;
    let mut centers = match &params.init {
        Init::KMeansPlusPlus(_) => {
            let rows = match strategy {
                Some(strategy) => strategy.with_quantized(problem.x, ctx, |quantized| {
                    plus_plus::choose_rows(problem, quantized, k, rng, ctx)
                }),
                None => plus_plus::choose_rows(problem, None, k, rng, ctx),
            }?;
            rows_as_centers(problem.x, &rows)?
        }
        Init::Random(_) => rows_as_centers(problem.x, &random_rows(problem, k, rng)?)?,
        Init::Given(starts) => {
            let mut centers = zero_centers(k, problem.x.n_cols())?;
            centers.values_mut().copy_from_slice(starts[run_index].values());
            centers
        }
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
