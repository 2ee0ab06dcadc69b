//! Each decomposition is checked against its definition.

use super::*;
use crate::linalg::backend::on_any_threads;
use crate::linalg::matmul;
use crate::testing::{Hazard, assert_close, table};

/// Matrices with close, equal, graded and zero values, and ones that are reduced already.
fn hard_matrices(n_rows: usize, n_cols: usize) -> Vec<Matrix<f64>> {
    let normal = table(Hazard::None, n_rows, n_cols, 0);
    let random = |i: usize, j: usize| normal.row(i)[j];
    let banded = |i: usize, j: usize, on: f64, off: f64| match j.checked_sub(i) {
        Some(0) => on,
        Some(1) => off,
        _ => 0.0,
    };
    let entries: [&dyn Fn(usize, usize) -> f64; 11] = [
        &|_, _| 0.0,
        &|_, _| 1e200,
        &|i, j| f64::from(i == j),
        &|i, j| f64::from(i == j) + 1e-15 * random(i, j),
        &|i, j| 1e-200 * random(i, j),
        &|i, j| random(i, j) * 0.01f64.powi((i + j) as i32),
        &|i, j| random(i, j) * f64::from(i % 3 > 0 && j % 3 > 0),
        &|i, j| 1.0 / (1 + i + j) as f64,
        &|i, j| banded(i, j, 2.0, -1.0),
        &|i, j| banded(i, j, 0.0, 1.0),
        // Copies of Wilkinson's matrix, weakly joined.
        &|i, j| banded(i, j, (i % 21).abs_diff(10) as f64, if i % 21 == 20 { 1e-9 } else { 1.0 }),
    ];
    let hazards = [Hazard::Ties, Hazard::Duplicates, Hazard::MixedUnits];
    let tables = hazards.into_iter().map(|hazard| table(hazard, n_rows, n_cols, 1));
    entries.iter().map(|entry| Matrix::from_fn(n_rows, n_cols, entry)).chain(tables).collect()
}

/// Asserts that both sets of vectors are orthonormal, and with the values make up the `matrix`.
fn check(matrix: &Matrix<f64>, left: &Matrix<f64>, spectrum: &Spectrum) {
    let ctx = Context::default();
    let Spectrum { values, vectors: right } = spectrum;
    assert!(values.is_sorted_by(|a, b| a >= b));
    let identity = Matrix::from_fn(values.len(), values.len(), |i, j| f64::from(i == j));
    for vectors in [left.view().strided(), right.view().strided()] {
        let gram = matmul(vectors, vectors.transposed(), ctx).unwrap();
        assert_close(gram.values(), identity.values(), 2e-14);
    }

    let scaled = Matrix::from_fn(left.n_cols(), values.len(), |i, k| left.row(k)[i] * values[k]);
    let product = matmul(scaled.view().strided(), right.view().strided(), ctx).unwrap();
    for (found, expected) in product.values().iter().zip(matrix.values()) {
        assert!((found - expected).abs() <= 2e-14 * max_abs(values));
    }
}

#[test]
fn eigenpairs_reproduce_the_upper_triangle() {
    for n in [1, 2, 25, 33, 56] {
        for upper in hard_matrices(n, n) {
            let spectrum = symmetric_eigen(upper.view(), Context::default()).unwrap();
            let symmetric = Matrix::from_fn(n, n, |i, j| upper.row(i.min(j))[i.max(j)]);
            check(&symmetric, &spectrum.vectors, &spectrum);
        }
    }
}

#[test]
fn the_svd_reproduces_tall_square_and_wide_matrices() {
    for (n_rows, n_cols) in [(13, 4), (5, 7), (3, 11), (25, 25), (33, 41), (60, 32), (53, 53)] {
        for matrix in hard_matrices(n_rows, n_cols) {
            let found = svd(matrix.view(), Context::default()).unwrap();
            assert!(found.spectrum.values.iter().all(|&value| value >= 0.0));
            check(&matrix, &found.left_vectors, &found.spectrum);
        }
    }
}

#[test]
fn partial_decompositions_are_the_start_of_whole_ones() {
    let ctx = Context::default();
    for n in [7, 50] {
        let matrix = table(Hazard::None, n, n, 0);
        let whole = symmetric_eigen(matrix.view(), ctx).unwrap();
        let part = partial_symmetric_eigen(matrix.view(), 3, ctx).unwrap();
        assert_eq!(part.values, whole.values);
        assert_close(part.vectors.values(), &whole.vectors.values()[..3 * n], 1e-13);

        let whole = svd(matrix.view(), ctx).unwrap();
        let part = partial_svd(matrix.view(), 2, 3, ctx).unwrap();
        assert_eq!(singular_values(matrix.view(), ctx).unwrap(), whole.spectrum.values);
        assert_close(part.left_vectors.values(), &whole.left_vectors.values()[..2 * n], 1e-13);
        let right_vectors = &whole.spectrum.vectors.values()[..3 * n];
        assert_close(part.spectrum.vectors.values(), right_vectors, 1e-13);
    }
}

#[test]
fn decompositions_of_several_tasks_are_right_repeatable_and_can_be_interrupted() {
    let n = 450;
    let upper = table(Hazard::None, n, n, 0);
    let (values, vectors) = on_any_threads(|ctx| {
        symmetric_eigen(upper.view(), ctx).map(|found| (found.values, found.vectors))
    });
    let symmetric = Matrix::from_fn(n, n, |i, j| upper.row(i.min(j))[i.max(j)]);
    check(&symmetric, &vectors.clone(), &Spectrum { values, vectors });

    let matrix = table(Hazard::None, 330, 320, 1);
    let (left, values, vectors) = on_any_threads(|ctx| {
        let ThinSvd { left_vectors, spectrum } = svd(matrix.view(), ctx)?;
        Ok((left_vectors, spectrum.values, spectrum.vectors))
    });
    check(&matrix, &left, &Spectrum { values, vectors });
}
