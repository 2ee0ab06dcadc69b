//! DBSCAN's parameters and model, and the checks of its input.

use super::{expansion, passes};
use crate::cluster::density::Samples;
use crate::data::typed;
use crate::error::{check_finite, check_overflow, require, require_size};
use crate::spatial::cells::Cells;
use crate::spatial::distances::zero_tolerance;
use crate::spatial::nearest::Algorithm;
use crate::{Context, Data, Error, Result, memory};

/// The parameters of [`fit`].
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// The largest distance between two neighbours, above 0. The default is 0.5.
    pub eps: f64,
    /// The least weight of a core row's neighbourhood, at least 1. The default is 5.
    pub min_samples: usize,
    /// The default is [`Algorithm::Auto`].
    pub algorithm: Algorithm,
}

impl Default for Params {
    fn default() -> Self {
        Self { eps: 0.5, min_samples: 5, algorithm: Algorithm::Auto }
    }
}

/// A clustering of the training rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// The cluster of each row, or [`NOISE`](crate::cluster::NOISE).
    pub labels: Vec<i64>,
    /// The indices of the core rows, in order.
    pub core_rows: Vec<i64>,
}

/// Clusters the rows. A weight may be negative, and a row of weight zero is never a core row, so
/// that it changes no other row's label.
///
/// # Errors
///
/// Fails if a parameter is out of range, if the rows or the weights are not finite, if all weights
/// are zero, or if precomputed distances are negative or not square.
pub fn fit(
    samples: Samples,
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    let Params { eps, min_samples, algorithm } = *params;
    require(eps > 0.0, "eps", "above 0", eps)?;
    require(min_samples > 0, "min_samples", "at least 1", min_samples)?;
    let n = samples.checked_len()?;
    if let Some(weights) = weights {
        require_size("the length of sample_weight", weights.len(), n)?;
        check_finite("sample_weight", weights)?;
        if weights.iter().all(|&weight| weight == 0.0) {
            let why = "Sample weights must contain at least one non-zero number.";
            return Err(Error::Input(why.into()));
        }
    }

    let min_weight = min_samples as f64;
    let (labels, is_core) = match samples {
        Samples::Rows(x, weighted) => {
            let cells = Cells::new(x, weighted, algorithm, ctx)?;
            let limit = weighted.metric.largest_reduced_within(eps, x.n_cols());
            if limit == f64::MAX {
                check_squares_are_finite(x)?;
            }
            passes::cluster(&cells, limit, weights, min_weight, ctx)?
        }
        Samples::Precomputed(table) => {
            table.check_distances(zero_tolerance(table), ctx)?;
            expansion::cluster(table, eps, weights, min_weight, ctx)?
        }
    };
    let core_rows = memory::collect((0..n as i64).filter(|&row| is_core[row as usize]))?;
    Ok(Model { labels, core_rows })
}

/// Fails if a sum of squared differences could overflow. That only matters if the square of `eps`
/// overflows too, since otherwise such a pair is rightly taken to be beyond it.
fn check_squares_are_finite(x: Data) -> Result<()> {
    let mut widest = 0f64;
    for row in 0..x.n_rows() {
        typed!(x, x => x.row(row).for_each(|_, value| widest = widest.max(2.0 * value.abs())));
    }
    check_overflow("A distance", &[widest * widest * x.n_cols() as f64])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spatial::naive::{METRICS, distance_matrix};
    use crate::testing::{self, Hazard};

    #[test]
    fn every_layout_of_cells_matches_the_expansion_of_all_distances() {
        let n = 203;
        let ctx = Context::default();
        let weights: Vec<f64> = (0..n).map(|row| (row % 3) as f64).collect();
        for (hazard, metric) in Hazard::ALL.into_iter().flat_map(|h| METRICS.map(|m| (h, m))) {
            let x = testing::table(hazard, n, 3, 0);
            let table = distance_matrix(metric, &x, &x);
            let mut sorted = table.values().to_vec();
            let eps = 1.001 * *sorted.select_nth_unstable_by(5 * n, f64::total_cmp).1 + 1e-6;

            for (algorithm, weights) in
                [(Algorithm::KdTree, None), (Algorithm::Brute, Some(&weights[..]))]
            {
                let params = Params { eps, min_samples: 5, algorithm };
                let found =
                    fit(Samples::Rows(x.view().into(), metric.into()), weights, &params, ctx);
                let expected =
                    fit(Samples::Precomputed(table.view().into()), weights, &params, ctx);
                assert_eq!(found.unwrap(), expected.unwrap(), "{hazard:?}, {metric:?}");
            }
        }
    }
}
