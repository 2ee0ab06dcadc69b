//! The initial centres of a run on partitions, by k-means‖ (Bahmani and others, 2012).
//!
//! k-means++ would need a round trip for each centre. k-means‖ draws many candidates in each of a
//! few rounds, in proportion to weight times squared distance to the candidates so far. It then
//! weighs each candidate by the rows nearest to it, and clusters the candidates in memory. Here a
//! round draws a fixed number of rows without replacement, which needs no total of the costs, and
//! so takes one round trip and not two.

use super::query::Ranking;
use super::remote::RemoteRows;
use crate::cluster::kmeans::fit::fit;
use crate::cluster::kmeans::params::{Init, Params};
use crate::cluster::kmeans::problem::{round_centers, zero_centers};
use crate::error::require;
use crate::rng::Rng;
use crate::{Context, Matrix, Result, memory};

/// The paper finds five rounds of 2 k candidates as good as k-means++.
const N_ROUNDS: usize = 5;
const OVERSAMPLING: usize = 2;

/// The restarts in clustering the candidates. They are cheap, and cost no round trip.
const N_INIT_ON_CANDIDATES: usize = 3;

/// The centres from which run number `run_index` starts, in the precision of the data.
pub(super) fn initial_centers(
    rows: RemoteRows,
    params: &Params,
    run_index: usize,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let k = params.n_clusters;
    let mut rng = Rng::stream(params.seed, run_index);
    let mut centers = match &params.init {
        Init::KMeansPlusPlus(_) => kmeans_parallel(rows, k, &mut rng, ctx)?,
        Init::Random(_) => repeat_rows(&rows.sample_by_weight(k, rng.next_u64())?, k)?,
        Init::Given(starts) => starts[run_index].clone(),
    };
    round_centers(centers.values_mut(), rows.is_f32);
    Ok(centers)
}

fn kmeans_parallel(rows: RemoteRows, k: usize, rng: &mut Rng, ctx: Context) -> Result<Matrix<f64>> {
    let mut candidates = rows.sample_by_weight(1, rng.next_u64())?;
    for _ in 0..N_ROUNDS {
        let ranking = Ranking::SampleByCost { seed: rng.next_u64() };
        let drawn = rows.top_rows(candidates.view(), OVERSAMPLING * k, ranking)?;
        if drawn.len() == 0 {
            // Every row lies on a candidate already.
            break;
        }
        candidates.extend(drawn.values.values());
    }
    if candidates.n_rows() <= k {
        return repeat_rows(&candidates, k);
    }

    let sums = rows.summary(candidates.view())?.sums;
    let weights = memory::collect((0..candidates.n_rows()).map(|j| sums.weight(j)))?;
    let init = Init::KMeansPlusPlus(N_INIT_ON_CANDIDATES);
    let params = Params { init, seed: rng.next_u64(), ..Params::new(k) };
    Ok(fit(candidates.view().into(), Some(&weights), &params, ctx.subtask(0.0))?.centers)
}

/// `k` centres from as many `rows` or fewer, which repeat if need be.
fn repeat_rows(rows: &Matrix<f64>, k: usize) -> Result<Matrix<f64>> {
    require(rows.n_rows() > 0, "the number of rows in a sample", "at least 1", 0)?;
    let mut centers = zero_centers(k, rows.n_cols())?;
    for (center, row) in centers.chunks_mut(1).zip(rows.view().rows().cycle()) {
        center.copy_from_slice(row);
    }
    Ok(centers)
}
