//! Distances from many rows to a few of them, as seeding needs, by the method that suits the data.

use super::problem::{Problem, rows_as_centers};
use super::search::direct;
use super::sparse::columns::CenterColumns;
use super::sparse::search::SparseSearch;
use crate::data::RowSelection;
use crate::spatial::pairwise::{self, ReferenceSet};
use crate::{Data, Matrix, Result};

/// A few of the problem's rows, prepared to have the others measured against them.
pub(super) enum Points<'a> {
    /// A panel of so few long rows would be mostly padding.
    Direct(Matrix<f64>),
    Sparse(Box<SparseSearch<'a>>),
    Packed(Box<ReferenceSet<'static>>),
}

impl<'a> Points<'a> {
    pub fn new(problem: Problem<'a>, rows: &[u32]) -> Result<Self> {
        let Problem { x, metric, .. } = problem;
        Ok(if direct::supports(x, metric) {
            Self::Direct(rows_as_centers(x, rows)?)
        } else if SparseSearch::supports(x, metric) {
            let columns = CenterColumns::of_rows(x, rows)?;
            Self::Sparse(Box::new(SparseSearch::of_columns(x, columns, metric)?))
        } else {
            Self::Packed(Box::new(ReferenceSet::new(metric, x, &RowSelection::List(rows), x)))
        })
    }

    /// As [`ReferenceSet::for_each_query`].
    #[inline]
    pub fn for_each_query(
        &self,
        x: Data,
        selection: &RowSelection,
        scratch: &mut pairwise::PairwiseScratch,
        mut each: impl FnMut(usize, &[f64]),
    ) {
        match self {
            Self::Direct(points) => direct::for_each_row(x, selection, points.view().into(), each),
            Self::Sparse(points) => points.for_each_query(selection, each),
            Self::Packed(points) => {
                points.for_each_query(x, selection, scratch, |i, reduced| each(i, reduced));
            }
        }
    }
}
