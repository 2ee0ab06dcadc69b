//! The class and the weight of each training row.

use crate::data::Weights;
use crate::{Data, Result};

/// Validated labels and weights, one of each for every row of some data.
pub(crate) struct Labels<'a> {
    classes: &'a [u32],
    pub weights: Weights<'a>,
    /// The total weight of each class.
    pub class_totals: Vec<f64>,
}

impl<'a> Labels<'a> {
    /// For a whole training set `x`, whose classes run up to the largest label.
    pub fn new(x: Data, classes: &'a [u32], weights: Option<&'a [f64]>) -> Result<Self> {
        x.check_size()?;
        let weights = Weights::new(weights, x.n_rows())?;
        let class_totals = weights.class_totals(classes, x.n_rows(), None)?;
        Ok(Self { classes, weights, class_totals })
    }

    /// For one batch of a training set, which need not have every class, nor any weight.
    pub fn for_batch(
        n_rows: usize,
        classes: &'a [u32],
        n_classes: usize,
        weights: Option<&'a [f64]>,
    ) -> Result<Self> {
        let weights = Weights::allowing_all_zero(weights, n_rows)?;
        let class_totals = weights.class_totals(classes, n_rows, Some(n_classes))?;
        Ok(Self { classes, weights, class_totals })
    }

    pub fn n_classes(&self) -> usize {
        self.class_totals.len()
    }

    /// The class of row `i`.
    #[inline(always)]
    pub fn class(&self, i: usize) -> usize {
        self.classes[i] as usize
    }
}
