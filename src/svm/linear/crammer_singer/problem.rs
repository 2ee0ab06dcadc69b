//! The data that Crammer and Singer's solvers share.

use crate::linalg::design::Design;

#[derive(Clone, Copy)]
pub(in crate::svm::linear) struct MulticlassProblem<'a> {
    pub design: Design<'a>,
    pub labels: &'a [u32],
    pub n_classes: usize,
    /// Each row's C.
    pub costs: &'a [f64],
}

impl MulticlassProblem<'_> {
    pub fn n_weights(&self) -> usize {
        self.n_classes * self.design.width()
    }

    /// The rows whose cost is not zero.
    pub fn weighted_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.costs.len()).filter(|&i| self.costs[i] > 0.0)
    }
}
