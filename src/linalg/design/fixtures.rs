//! Design matrices for tests, and the naive products that the kernels are compared with.

use super::kernel::Kernel;
use super::matrix::Design;
use crate::data::{RowSelection, Weights, origin};
use crate::testing::{Hazard, assert_close, layouts, table};
use crate::{Matrix, MatrixView};

/// Calls `check` with a design for each hazard and layout, and with that design written out in
/// full. Those with ties have no origin, and a constant other than 1.
pub(in crate::linalg) fn for_each_design(
    n_rows: usize,
    n_features: usize,
    mut check: impl FnMut(Design, MatrixView<f64>),
) {
    for hazard in Hazard::ALL {
        let values = table(hazard, n_rows, n_features, 0);
        for x in layouts(&values) {
            let origin = origin::of(x.view(), Weights::UNIT);
            let design = match hazard {
                Hazard::Ties => Design::uncentered(x.view(), 0.5),
                _ => Design::centered_on(x.view(), &origin),
            };
            let explicit = Matrix::from_fn(n_rows, n_features + 1, |i, j| {
                let shift = || design.origin.map_or(0.0, |origin| origin[j]);
                values.row(i).get(j).map_or(design.constant, |value| value - shift())
            });
            check(design, explicit.view());
        }
    }
}

/// Standard normal values for `n_rows` rows of `n_cols`.
pub(in crate::linalg) fn random_values(n_rows: usize, n_cols: usize) -> Vec<f64> {
    table(Hazard::None, n_rows, n_cols, 1).into_values()
}

/// `left` times the row-major matrix `right`, by the definition.
pub(in crate::linalg) fn naive_product(left: MatrixView<f64>, right: &[f64]) -> Vec<f64> {
    let n_cols = right.len() / left.n_cols();
    let entry = |i: usize, j: usize| {
        left.row(i).iter().enumerate().map(|(l, value)| value * right[l * n_cols + j]).sum()
    };
    Matrix::from_fn(left.n_rows(), n_cols, entry).into_values()
}

/// Asserts that a `kernel` made for these `weights` gives both products with the matrix `explicit`.
pub(super) fn check_kernel(
    kernel: impl Kernel,
    explicit: MatrixView<f64>,
    weights: &[f64],
    tolerance: f64,
) {
    let n_outputs = weights.len() / explicit.n_cols();
    let mut scratch = Default::default();

    // The batch ends early, so that the kernel has later rows to prefetch.
    let n_rows = explicit.n_rows() - 6;
    let rows = RowSelection::Range(0..n_rows);
    let batch = MatrixView::from_prefix(explicit.values(), n_rows, explicit.n_cols());

    let mut scores = vec![f64::NAN; n_rows * n_outputs];
    kernel.score(&mut scratch, &rows, &mut scores);
    assert_close(&scores, &naive_product(batch, weights), tolerance);

    let multipliers = random_values(n_rows, n_outputs);
    let mut sums = vec![0.0; weights.len()];
    kernel.accumulate(&mut scratch, &rows, &multipliers, &mut sums);
    assert_close(&sums, &naive_product(batch.transposed().view(), &multipliers), tolerance);
}
