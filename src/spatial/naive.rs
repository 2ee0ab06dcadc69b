//! Distances by their textbook formulas, for the tests of the fast kernels.

use crate::{BooleanMetric, Matrix, Metric};

/// A metric of each kind that takes rows of any length.
pub(crate) const METRICS: [Metric; 12] = [
    Metric::Euclidean,
    Metric::SquaredEuclidean,
    Metric::Manhattan,
    Metric::Chebyshev,
    Metric::Minkowski(3.0),
    Metric::Cosine,
    Metric::Hamming,
    Metric::Canberra,
    Metric::Sorensen,
    Metric::NanEuclidean,
    Metric::Boolean(BooleanMetric::Jaccard),
    Metric::Boolean(BooleanMetric::Yule),
];

/// The distance between two rows.
pub(crate) fn distance(metric: Metric, a: &[f64], b: &[f64]) -> f64 {
    let differences = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let haversine = |angle: f64| (angle / 2.0).sin().powi(2);
    let pairs = || a.iter().zip(b);
    match metric {
        Metric::Euclidean => differences.map(|d| d * d).sum::<f64>().sqrt(),
        Metric::SquaredEuclidean => differences.map(|d| d * d).sum(),
        Metric::Manhattan => differences.sum(),
        Metric::Chebyshev => differences.fold(0.0, f64::max),
        Metric::Minkowski(p) => differences.map(|d| d.powf(p)).sum::<f64>().powf(p.recip()),
        Metric::Hamming => differences.filter(|&d| d != 0.0).count() as f64 / a.len() as f64,
        Metric::Cosine => {
            let norms = (dot(a, a) * dot(b, b)).sqrt();
            if norms == 0.0 { 1.0 } else { 1.0 - dot(a, b) / norms }
        }
        Metric::Haversine => {
            let across = a[0].cos() * b[0].cos() * haversine(a[1] - b[1]);
            2.0 * (haversine(a[0] - b[0]) + across).sqrt().asin()
        }
        Metric::Canberra => pairs().map(|(a, b)| ratio((a - b).abs(), a.abs() + b.abs())).sum(),
        Metric::BrayCurtis => ratio(differences.sum(), pairs().map(|(a, b)| (a + b).abs()).sum()),
        Metric::Sorensen => ratio(differences.sum(), a.iter().chain(b).map(|v| v.abs()).sum()),
        Metric::NanEuclidean => {
            let squares: Vec<f64> = differences.filter(|d| !d.is_nan()).map(|d| d * d).collect();
            (squares.iter().sum::<f64>() * a.len() as f64 / squares.len() as f64).sqrt()
        }
        Metric::Boolean(metric) => boolean_distance(metric, a, b),
    }
}

fn boolean_distance(metric: BooleanMetric, first: &[f64], second: &[f64]) -> f64 {
    let truths = || first.iter().zip(second).map(|(&a, &b)| [a != 0.0, b != 0.0]);
    let cells = [[true, true], [true, false], [false, true], [false, false]];
    let [t, a, b, f] = cells.map(|cell| truths().filter(|&pair| pair == cell).count() as f64);
    match metric {
        BooleanMetric::Jaccard => ratio(a + b, a + b + t),
        BooleanMetric::Dice => ratio(a + b, a + b + 2.0 * t),
        BooleanMetric::RogersTanimoto => ratio(2.0 * (a + b), 2.0 * (a + b) + t + f),
        BooleanMetric::RussellRao => ratio(a + b + f, a + b + t + f),
        BooleanMetric::SokalSneath => ratio(2.0 * (a + b), 2.0 * (a + b) + t),
        BooleanMetric::Yule => ratio(2.0 * a * b, a * b + t * f),
    }
}

fn ratio(numerator: f64, denominator: f64) -> f64 {
    if numerator == 0.0 { 0.0 } else { numerator / denominator }
}

/// The distance from each row of `a` to each row of `b`.
pub(crate) fn distance_matrix(metric: Metric, a: &Matrix<f64>, b: &Matrix<f64>) -> Matrix<f64> {
    Matrix::from_fn(a.n_rows(), b.n_rows(), |i, j| distance(metric, a.row(i), b.row(j)))
}

/// Asserts that two distances agree, each to its own magnitude, so that an outlier hides nothing.
/// The absolute tolerance is for the cosine's formula, which cancels near zero.
#[track_caller]
pub(crate) fn assert_same_distance(found: f64, expected: f64) {
    let tolerance = 1e-10 * expected.abs() + 1e-13;
    assert!((found - expected).abs() <= tolerance, "found {found}, expected {expected}");
}

/// Asserts that `found`, as distances and rows, are the `k` nearest rows of `x` to `query`.
#[track_caller]
pub(crate) fn assert_nearest(
    found: impl IntoIterator<Item = (f64, usize)>,
    k: usize,
    metric: Metric,
    query: &[f64],
    x: &Matrix<f64>,
) {
    let found: Vec<(f64, usize)> = found.into_iter().collect();
    assert_eq!(found.len(), k);
    assert!(found.is_sorted_by(|a, b| a < b), "not in order of distance and row: {found:?}");

    let distances: Vec<f64> = x.view().rows().map(|row| distance(metric, query, row)).collect();
    let mut sorted = distances.clone();
    sorted.sort_by(f64::total_cmp);
    for (&(distance, row), &expected) in found.iter().zip(&sorted) {
        assert_same_distance(distance, expected);
        assert_same_distance(distance, distances[row]);

        // Copies of a row tie however they are rounded, so an earlier one must have been found too.
        for copy in (0..row).filter(|&earlier| x.row(earlier) == x.row(row)) {
            assert!(found.contains(&(distance, copy)), "row {row} won its tie with row {copy}");
        }
    }
}
