//! The naive versions of K-means's steps, for tests to compare the fast ones with.

use super::assign::assigner::Assigner;
use super::problem::Problem;
use super::search::nearest::Nearest;
use super::search::quantized::{QuantizedRows, Quantizer};
use crate::data::Weights;
use crate::rng::Rng;
use crate::testing::{Hazard, table};
use crate::{Context, Data, Matrix, MatrixView};

pub(super) fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

pub(super) fn first_rows(x: &Matrix<f64>, count: usize) -> Matrix<f64> {
    Matrix::from_fn(count, x.n_cols(), |i, j| x.row(i)[j])
}

pub(super) fn quantize(x: Data) -> QuantizedRows {
    QuantizedRows::new(x, &Quantizer::new(x).unwrap(), Context::default()).unwrap()
}

/// A table that is mostly zeros, whose columns are the rarer the farther right, as words are.
pub(super) fn sparse_table(hazard: Hazard, n: usize, d: usize) -> Matrix<f64> {
    let values = table(hazard, n, d, 1);
    let mut rng = Rng::new(2);
    Matrix::from_fn(n, d, |i, j| if rng.below(1 + j / 3) == 0 { values.row(i)[j] } else { 0.0 })
}

/// The nearest centre of each row, and on a tie the first.
pub(super) fn naive_labels(x: &Matrix<f64>, centers: &Matrix<f64>) -> Vec<u32> {
    let nearest = |row: &[f64]| {
        let distances = centers.view().rows().map(|center| squared_distance(row, center));
        let (_, label) = distances.zip(0..).min_by(|(a, _), (b, _)| a.total_cmp(b)).unwrap();
        label
    };
    x.view().rows().map(nearest).collect()
}

/// The weighted mean of each of `k` clusters, none of which is empty.
pub(super) fn naive_means(
    x: &Matrix<f64>,
    weights: &[f64],
    labels: &[u32],
    k: usize,
) -> Matrix<f64> {
    Matrix::from_fn(k, x.n_cols(), |cluster, column| {
        let members = (0..x.n_rows()).filter(|&i| labels[i] as usize == cluster);
        let total_weight: f64 = members.clone().map(|i| weights[i]).sum();
        members.map(|i| weights[i] * x.row(i)[column]).sum::<f64>() / total_weight
    })
}

/// The centres and labels at which Lloyd's algorithm stops changing. No cluster may become empty.
pub(super) fn naive_lloyd(
    x: &Matrix<f64>,
    weights: &[f64],
    mut centers: Matrix<f64>,
) -> (Matrix<f64>, Vec<u32>) {
    loop {
        let labels = naive_labels(x, &centers);
        let means = naive_means(x, weights, &labels, centers.n_rows());
        assert!(means.values().iter().all(|mean| mean.is_finite()));
        if means == centers {
            return (centers, labels);
        }
        centers = means;
    }
}

/// Asserts that the bounds in `found` are true of the Euclidean distances from `row`.
#[track_caller]
pub(super) fn assert_bounds_hold(found: Nearest, row: &[f64], centers: &Matrix<f64>) {
    for (label, center) in (0..).zip(centers.view().rows()) {
        let distance = squared_distance(row, center).sqrt();
        if label == found.label {
            assert!(distance <= found.upper, "{distance} is above {}", found.upper);
        } else {
            assert!(distance >= found.lower, "{distance} is below {}", found.lower);
        }
    }
}

/// What a test needs to make an [`Assigner`].
pub(super) struct AssignerCase<'a> {
    pub problem: Problem<'a>,
    pub quantized: &'a QuantizedRows,
    pub centers: Matrix<f64>,
    pub group_size: usize,
}

/// Asserts that assigners agree with a naive search while the centres move at random. The rows are
/// integers and the centres multiples of a half, so that distances are exact and often tie.
pub(super) fn assert_matches_naive_search(
    new_assigner: for<'a> fn(&AssignerCase<'a>) -> Box<dyn Assigner + 'a>,
) {
    let ctx = Context::default();
    let mut rng = Rng::new(7);
    for case in 0..24 {
        let k = 1 + rng.below([20, 20, 20, 20, 20, 20, 90][case % 7]);
        let n = 2 * k + rng.below(100);
        let d = 1 + rng.below(20);
        let offset = [0.0, 1e5][case % 2];
        let mut x = Matrix::from_fn(n, d, |_, _| offset + rng.below(6) as f64);
        // An outlier, which may be out of the quantised range, and at times is a centre.
        x.row_mut(rng.below(2 * k))[0] += 100.0;
        let values: Vec<f32> = x.values().iter().map(|&value| value as f32).collect();
        let data = Data::from(MatrixView::from_prefix(&values, n, d));

        let origin = vec![offset + [2.5, 2.5, 0.0][case % 3]; d];
        // In the coarsest of these units, most rows have several contenders.
        let quantizer = Quantizer::about(origin, [1500.0, 400.0, 90.0, 3.0, 1e4][case % 5], true);
        let quantized = QuantizedRows::new(data, &quantizer.unwrap(), ctx).unwrap();
        let mut centers = first_rows(&x, k);
        let mut assigner = new_assigner(&AssignerCase {
            problem: Problem::euclidean(data, Weights::UNIT),
            quantized: &quantized,
            centers: centers.clone(),
            group_size: 1 + case % 4,
        });

        let mut labels = vec![0; n];
        let mut drifts = vec![0.0; k];
        for _ in 0..10 {
            assigner.assign(centers.view(), &drifts, &mut labels, ctx).unwrap();
            assert_eq!(labels, naive_labels(&x, &centers));

            let relocated = rng.below(n);
            assigner.reset_bounds(relocated, labels[relocated]);
            labels[relocated] = rng.below(k) as u32;

            for (j, drift) in drifts.iter_mut().enumerate() {
                let step = [0.0, 0.0, 0.5, -0.5][rng.below(4)];
                centers.row_mut(j)[rng.below(d)] += step;
                *drift = f64::abs(step);
            }
        }
    }
}
