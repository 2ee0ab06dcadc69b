//! From the counts of one document to its TF-IDF weights.

use crate::error::require_size;
use crate::simd::math::ln_in_place;
use crate::{Error, Float, Result};

/// A sum of squares above this has lost nothing that matters to underflow.
const MIN_SAFE_LENGTH: f64 = 1e-140;

/// The length that is made 1 in each row.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Norm {
    /// The sum of the magnitudes.
    L1,
    /// The Euclidean length.
    L2,
}

impl Norm {
    #[inline]
    fn of(self, row: &[f64]) -> f64 {
        match self {
            Self::L1 => row.iter().map(|value| value.abs()).sum(),
            Self::L2 => row.iter().map(|value| value * value).sum::<f64>().sqrt(),
        }
    }
}

/// How counts become weights of type `T`. The default leaves them as they are.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Weighting<'a, T> {
    /// Whether a count `c` is first replaced by `1 + ln c`.
    pub sublinear: bool,
    /// The factor of each column.
    pub idf: Option<&'a [T]>,
    /// The norm of each row that is not all zeros.
    pub norm: Option<Norm>,
}

impl<T: Float> Weighting<'_, T> {
    pub(super) fn check(&self, n_cols: usize) -> Result<()> {
        self.idf.map_or(Ok(()), |idf| require_size("the length of idf_", idf.len(), n_cols))
    }

    /// Writes the weights of a `row` of counts to the start of `out`, and overwrites the row.
    #[inline]
    pub(super) fn apply(&self, columns: &[u32], row: &mut [f64], out: &mut [T]) -> Result<()> {
        if self.sublinear {
            ln_in_place(row);
            row.iter_mut().for_each(|log| *log += 1.0);
        }
        if let Some(idf) = self.idf {
            row.iter_mut()
                .zip(columns)
                .for_each(|(value, &column)| *value *= idf[column as usize].f64());
        }
        let length = self.norm.map_or(1.0, |norm| divisor(norm, row));
        let mut is_finite = true;
        for (weight, value) in out.iter_mut().zip(row.iter()) {
            *weight = T::of(value / length);
            is_finite &= weight.f64().is_finite();
        }
        if is_finite { Ok(()) } else { Err(self.failure(columns)) }
    }

    #[cold]
    fn failure(&self, columns: &[u32]) -> Error {
        let is_unseen = |&&c: &&u32| self.idf.is_some_and(|idf| !idf[c as usize].f64().is_finite());
        match columns.iter().find(is_unseen) {
            Some(column) => Error::Input(format!(
                "The idf of column {column} is infinity or NaN, as it is for a term that was in no \
                 training document. Use smooth_idf=True."
            )),
            None => Error::Overflow { what: "A TF-IDF weight" },
        }
    }
}

/// What to divide a row by. It is rescaled first if its length would overflow or underflow.
#[inline]
fn divisor(norm: Norm, row: &mut [f64]) -> f64 {
    let length = norm.of(row);
    if (MIN_SAFE_LENGTH..f64::INFINITY).contains(&length) {
        return length;
    }
    let largest = row.iter().fold(0.0, |largest, value| value.abs().max(largest));
    if largest == 0.0 {
        return 1.0;
    }
    row.iter_mut().for_each(|value| *value /= largest);
    norm.of(row)
}
