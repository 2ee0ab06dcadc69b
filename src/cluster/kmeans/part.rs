//! What one part of the rows contributes to a Euclidean fit of rows that are held in many.

use super::{Problem, nearest, predict, zero_centres};
use crate::data::{Weights, typed};
use crate::simd::vector::add_scaled;
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, memory};

/// Some rows, each at its nearest centre.
#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    /// Each row's centre.
    pub labels: Vec<u32>,
    /// Each row's squared distance from it.
    pub costs: Vec<f64>,
    /// For each centre, Σ weight (row - centre), and then Σ weight. These add up across parts, and
    /// the one over the other is Lloyd's step.
    pub pulls: Matrix<f64>,
}

/// The weights may all be zero.
pub fn assign(
    x: Data,
    weights: Option<&[f64]>,
    centres: MatrixView<f64>,
    ctx: Context,
) -> Result<Assignment> {
    let metric = Metric::Euclidean;
    let d = x.n_cols();
    let problem = Problem { x, weights: Weights::of_batch(weights, x.n_rows())?, metric };
    let labels = predict(x, centres, metric, ctx)?;
    let costs = nearest::map_distances(problem, centres, &labels, ctx, |_, costs| costs.to_vec())?;
    let costs = memory::concat(&costs)?;
    // Dense rows are taken from their centres one by one, so that no offset costs digits.
    let mut pulls = zero_centres(centres.n_rows(), d + 1)?;
    typed!(x, rows => for (i, &label) in labels.iter().enumerate() {
        let pull = pulls.row_mut(label as usize);
        let centre = centres.row(label as usize);
        let weight = problem.weights.get(i);
        if x.is_sparse() {
            rows.row(i).add_to(pull, weight);
        } else {
            let gaps = rows.row(i).values().iter().zip(centre).map(|(&value, centre)| value.f64() - centre);
            pull.iter_mut().zip(gaps).for_each(|(pull, gap)| *pull += weight * gap);
        }
        pull[d] += weight;
    });
    for (pull, centre) in pulls.chunks_mut(1).zip(centres.rows()).filter(|_| x.is_sparse()) {
        let weight = pull[d];
        add_scaled(pull, -weight, centre);
    }
    Ok(Assignment { labels, costs, pulls })
}
