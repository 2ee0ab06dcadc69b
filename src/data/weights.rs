//! Sample weights.

use crate::error::{finite_vector, same_size};
use crate::{Error, Result};

/// One weight for each row: finite, not negative and not all zero. Without a list, all are 1.
#[derive(Clone, Copy)]
pub(crate) struct Weights<'a>(Option<&'a [f64]>);

impl<'a> Weights<'a> {
    pub const UNIT: Self = Self(None);

    pub fn new(weights: Option<&'a [f64]>, n_rows: usize) -> Result<Self> {
        let Some(list) = weights else { return Ok(Self::UNIT) };
        same_size("the length of sample_weight", list.len(), n_rows)?;
        finite_vector("sample_weight", list)?;
        if let Some(row) = list.iter().position(|&w| w < 0.0) {
            return Err(Error::Input(format!(
                "Negative values in data passed to `sample_weight`: row {row} has {}.",
                list[row]
            )));
        }
        if list.iter().all(|&w| w == 0.0) {
            let why = "Sample weights must contain at least one non-zero number.";
            return Err(Error::Input(why.into()));
        }
        Ok(Self(weights))
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> f64 {
        self.0.map_or(1.0, |list| list[row])
    }

    pub fn list(self) -> Option<&'a [f64]> {
        self.0
    }

    pub fn greatest(self) -> f64 {
        self.0.map_or(1.0, |list| list.iter().copied().fold(0.0, f64::max))
    }

    /// The rows, of `n_rows`, whose weight is not zero.
    pub fn positive(self, n_rows: usize) -> Vec<u32> {
        (0..n_rows as u32).filter(|&i| self.get(i as usize) > 0.0).collect()
    }
}
