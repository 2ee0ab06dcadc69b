//! Seeded tables for the tests that compare a kernel with its naive twin.

use crate::rng::Rng;
use crate::{Csr, Float, Matrix, OwnedData};

/// What makes a table hard.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Hazard {
    /// Nothing: the values are standard normal.
    None,
    /// The values are a few whole numbers, and many are zero.
    Ties,
    /// Every row is a copy of one of the first few.
    Duplicates,
    /// The columns have scales from 1e-3 to 1e3, and offsets a hundred times those.
    MixedUnits,
    /// One row holds the sentinel 999999999.
    WildRow,
}

impl Hazard {
    pub const ALL: [Self; 5] =
        [Self::None, Self::Ties, Self::Duplicates, Self::MixedUnits, Self::WildRow];
}

/// A random table. `f32` holds each value exactly, so all its [`layouts`] are the same data.
pub(crate) fn table(hazard: Hazard, n_rows: usize, n_cols: usize, seed: u64) -> Matrix<f64> {
    let mut rng = Rng::new(seed);
    let normal = Matrix::from_fn(n_rows, n_cols, |_, _| rng.normal());
    Matrix::from_fn(n_rows, n_cols, |i, j| {
        let value = normal.row(i)[j];
        let value = match hazard {
            Hazard::Ties => value.round() + 0.0,
            Hazard::Duplicates => normal.row(i % n_rows.div_ceil(3))[j],
            Hazard::MixedUnits => (100.0 + value) * 10f64.powi((j * 3 % 7) as i32 - 3),
            Hazard::WildRow if i == n_rows / 2 => 999_999_999.0,
            Hazard::None | Hazard::WildRow => value,
        };
        f64::from(value as f32)
    })
}

/// The table as dense and as CSR, in `f64` and in `f32`.
pub(crate) fn layouts(table: &Matrix<f64>) -> [OwnedData; 4] {
    let narrow = Matrix::from_fn(table.n_rows(), table.n_cols(), |i, j| table.row(i)[j] as f32);
    [
        OwnedData::DenseF64(table.clone()),
        OwnedData::DenseF32(narrow),
        OwnedData::SparseF64(csr(table)),
        OwnedData::SparseF32(csr(table)),
    ]
}

/// The nonzeros of a table.
pub(crate) fn csr<T: Float>(table: &Matrix<f64>) -> Csr<T> {
    let mut sparse = Csr::empty(table.n_cols());
    for row in table.view().rows() {
        for (column, &value) in row.iter().enumerate() {
            if value != 0.0 {
                sparse.push(column, T::of(value));
            }
        }
        sparse.end_row();
    }
    sparse
}

/// Uneven sample weights, of which every fifth is zero.
pub(crate) fn weights(n_rows: usize, seed: u64) -> Vec<f64> {
    let mut rng = Rng::new(seed);
    (0..n_rows).map(|i| if i % 5 == 4 { 0.0 } else { 0.25 + 2.0 * rng.uniform() }).collect()
}

/// Asserts that each value is within `tolerance` of the expected one, relative to the largest
/// expected value.
#[track_caller]
pub(crate) fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let scale = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    for (index, (a, b)) in found.iter().zip(expected).enumerate() {
        assert!((a - b).abs() <= tolerance * scale, "value {index} is {a}, and should be {b}");
    }
}
