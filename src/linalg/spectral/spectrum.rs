//! The results of decompositions.

use crate::Matrix;

/// Eigenvalues or singular values in descending order, and a row of `vectors` for each of the
/// first, or of all.
#[derive(Clone)]
pub(crate) struct Spectrum {
    pub values: Vec<f64>,
    pub vectors: Matrix<f64>,
}

impl Spectrum {
    /// The largest value, or zero if there is none.
    pub fn max_value(&self) -> f64 {
        self.values.first().copied().unwrap_or(0.0)
    }

    /// Keeps the first `count` values and vectors.
    pub fn truncate(&mut self, count: usize) {
        self.values.truncate(count);
        self.vectors.truncate(count);
    }
}

/// A thin singular value decomposition U Σ Vᵀ.
pub(crate) struct ThinSvd {
    /// Uᵀ: a left singular vector in each row.
    pub left_vectors: Matrix<f64>,
    /// The singular values, with the right singular vectors.
    pub spectrum: Spectrum,
}

impl ThinSvd {
    /// The decomposition of the transpose.
    pub(super) fn transposed(self) -> Self {
        let Spectrum { values, vectors } = self.spectrum;
        Self { left_vectors: vectors, spectrum: Spectrum { values, vectors: self.left_vectors } }
    }
}
