//! What the two clusterings by density share: their input, and their labels.

use crate::{Data, Error, Result, WeightedMetric, memory};

/// The label of a row that is in no cluster.
pub const NOISE: i64 = -1;

/// The rows to cluster by density.
#[derive(Debug, Clone, Copy)]
pub enum Samples<'a> {
    /// The rows themselves, dense or sparse, and the metric between them.
    Rows(Data<'a>, WeightedMetric<'a>),
    /// A square table of their distances. In a sparse one, only the stored pairs are neighbours.
    Precomputed(Data<'a>),
}

impl Samples<'_> {
    /// The number of rows, or an error if precomputed distances are not square.
    pub(super) fn checked_len(self) -> Result<usize> {
        match self {
            Self::Precomputed(x) if x.n_rows() != x.n_cols() => Err(Error::Input(format!(
                "A precomputed distance matrix must be square, but it has shape ({}, {}).",
                x.n_rows(),
                x.n_cols()
            ))),
            Self::Rows(x, _) | Self::Precomputed(x) => Ok(x.n_rows()),
        }
    }
}

/// Replaces each label that is not noise, and is below `n_names`, by its rank in order of first
/// appearance. Returns the old label of each new one.
pub(super) fn renumber(labels: &mut [i64], n_names: usize) -> Result<Vec<usize>> {
    let mut new_labels = memory::filled(NOISE, n_names)?;
    let mut names = Vec::new();
    for label in labels.iter_mut().filter(|label| **label != NOISE) {
        let name = *label as usize;
        if new_labels[name] == NOISE {
            new_labels[name] = names.len() as i64;
            memory::push(&mut names, name)?;
        }
        *label = new_labels[name];
    }
    Ok(names)
}
