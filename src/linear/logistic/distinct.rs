//! A copy of wide dense rows without their repeats.
//!
//! Rows that agree in their features and their class have the loss of one row with their total
//! weight. So a fit to the copy has the same optimum, and each of its passes is shorter.

use crate::data::{OwnedData, Weights};
use crate::error::require_size;
use crate::linalg::design::Design;
use crate::linear::equal_rows::EqualRows;
use crate::{Data, Result, memory};

/// A copy of a larger fraction of the rows is not worth its memory. A heuristic.
const MAX_DISTINCT_FRACTION: f64 = 0.7;

/// One row for each set of equal rows of a class.
pub(super) struct DistinctRows {
    pub x: OwnedData,
    pub labels: Vec<u32>,
    equal: EqualRows,
}

impl DistinctRows {
    /// `None` if few rows repeat, or if they are so short that a search costs many passes.
    pub fn of(x: Data, labels: &[u32]) -> Result<Option<Self>> {
        if x.is_sparse() || Design::uncentered(x, 1.0).suits_dense_hessian() {
            return Ok(None);
        }
        require_size("the length of y", labels.len(), x.n_rows())?;
        let equal = EqualRows::find(x, memory::collect(0..x.n_rows() as u32)?, Some(labels))?;
        if equal.distinct_fraction() > MAX_DISTINCT_FRACTION {
            return Ok(None);
        }
        let firsts = memory::collect(equal.sets().map(|set| set[0]))?;
        let labels = memory::collect(firsts.iter().map(|&i| labels[i as usize]))?;
        Ok(Some(Self { x: x.copy_rows(&firsts)?, labels, equal }))
    }

    /// The weight of each distinct row, from the `weights` of the original ones.
    pub fn weights(&self, weights: Weights) -> Result<Vec<f64>> {
        let total = |set: &[u32]| set.iter().map(|&i| weights.get(i as usize)).sum();
        memory::collect(self.equal.sets().map(total))
    }
}
