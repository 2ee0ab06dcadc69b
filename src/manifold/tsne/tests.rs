//! Tests of the affinities and the gradients against their definitions.

use super::affinities::{Conditional, calibrate, neighbors_for};
use super::fit::objective;
use super::{Method, Params};
use crate::testing::{Hazard, table};
use crate::{Context, Matrix};

const N: usize = 150;
const PERPLEXITY: f64 = 7.0;

/// The divergence and its gradient, pair by pair.
fn naive(conditional: &Conditional, y: &Matrix<f32>) -> (f64, Vec<f64>) {
    let dimension = y.n_cols();
    let freedom = (dimension as f64 - 1.0).max(1.0);
    let mut joint = vec![0.0; N * N];
    for i in 0..N {
        for (j, p) in conditional.row(i) {
            joint[i * N + j] += p / (2 * N) as f64;
            joint[j * N + i] += p / (2 * N) as f64;
        }
    }

    let offset = |i: usize, j: usize, c: usize| f64::from(y.row(i)[c]) - f64::from(y.row(j)[c]);
    let base = |i, j| 1.0 + (0..dimension).map(|c| offset(i, j, c).powi(2)).sum::<f64>() / freedom;
    let similarity = |i, j| base(i, j).powf(-(freedom + 1.0) / 2.0);
    let pairs = || (0..N).flat_map(|i| (0..N).map(move |j| (i, j))).filter(|(i, j)| i != j);
    let total: f64 = pairs().map(|(i, j)| similarity(i, j)).sum();

    let mut divergence = 0.0;
    let mut gradient = vec![0.0; N * dimension];
    for (i, j) in pairs() {
        let p = joint[i * N + j];
        let q = similarity(i, j) / total;
        divergence += if p > 0.0 { p * (p / q).ln() } else { 0.0 };
        for c in 0..dimension {
            let factor = 2.0 * (freedom + 1.0) / freedom;
            gradient[i * dimension + c] += factor * (p - q) / base(i, j) * offset(i, j, c);
        }
    }
    (divergence, gradient)
}

/// Asserts that a method is within a relative `tolerance` of [`naive`], on hostile rows and
/// layouts.
fn check(method: Method, n_components: usize, tolerance: f64) {
    let ctx = Context::default();
    let params = Params { method, n_components, perplexity: PERPLEXITY, ..Params::default() };
    let k = if method == Method::Exact { N - 1 } else { neighbors_for(PERPLEXITY) };
    for hazard in [Hazard::None, Hazard::Ties, Hazard::Duplicates, Hazard::WildRow] {
        let x = table(hazard, N, 4, 0);
        let x = x.view().into();
        let layout = table(hazard, N, n_components, 1);
        let y = Matrix::from_fn(N, n_components, |i, c| (3.0 * layout.row(i)[c]).min(1e7) as f32);
        let conditional = Conditional::among(x, params.metric, k, PERPLEXITY, ctx).unwrap();
        let (divergence, expected) = naive(&conditional, &y);

        let mut objective = objective(x, &params, ctx).unwrap();
        let mut found = vec![0.0; expected.len()];
        objective.gradient(y.view(), 1.0, &mut found, ctx).unwrap();
        let errors = found.iter().zip(&expected).map(|(&a, b)| (f64::from(a) - b).powi(2));
        let norm: f64 = expected.iter().map(|value| value * value).sum();
        assert!(errors.sum::<f64>() <= tolerance.powi(2) * norm, "{hazard:?} in {n_components}");
        let found = objective.divergence(y.view(), ctx).unwrap();
        assert!((found - divergence).abs() <= tolerance * divergence);
    }
}

#[test]
fn the_exact_gradient_is_the_naive_one() {
    (1..=5).for_each(|dimension| check(Method::Exact, dimension, 1e-5));
}

#[test]
fn the_tree_is_exact_at_an_angle_of_zero_and_close_at_the_default() {
    for dimension in 1..=3 {
        check(Method::BarnesHut { angle: 0.0 }, dimension, 1e-5);
        check(Method::BarnesHut { angle: 0.5 }, dimension, 3e-2);
    }
}

#[test]
fn affinities_have_the_perplexity_at_any_scale_and_beside_a_wild_distance() {
    for scale in [1e-140, 1.0, 1e140] {
        for perplexity in [2.5, 4.0, 6.9] {
            let mut row = [1.0, 1.0, 1.0 + 1e-12, 2.0, 2.0, 3.0, 90.0, 1e13].map(|d| d * scale);
            calibrate(&mut row, perplexity).unwrap();
            let entropy: f64 = row.iter().filter(|&&p| p > 0.0).map(|p| -p * p.ln()).sum();
            assert!((entropy.exp() - perplexity).abs() < 1e-6);
        }
    }
}

#[test]
fn more_ties_than_the_perplexity_share_the_affinity() {
    let mut row = [0.0, 0.0, 0.0, 0.0, 1.0];
    calibrate(&mut row, 2.0).unwrap();
    assert_eq!(row, [0.25, 0.25, 0.25, 0.25, 0.0]);
}
