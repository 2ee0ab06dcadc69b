//! Input whose sparse rows may list their columns in any order, and more than once.
//!
//! scikit-learn's `CountVectorizer` returns such rows, and sorting them takes ten times as long as
//! adding them up. Everything that takes a [`Data`] may rely on sorted columns, so these rows have
//! a type of their own. It never gives out the `Data` inside it, and offers only operations that
//! are right in any order.

use std::ops::{Range, RangeInclusive};

use super::owned::OwnedData;
use super::row_sort;
use super::sparse::CsrView;
use super::view::{Data, Rows, typed};
use crate::simd::vectorized;
use crate::{Context, Float, Result};

/// A matrix of samples that can only be checked, summed and sorted. Any [`Data`] converts into one.
#[derive(Clone, Copy)]
pub(crate) struct UnsortedData<'a>(Data<'a>);

impl<'a> From<Data<'a>> for UnsortedData<'a> {
    fn from(x: Data<'a>) -> Self {
        Self(x)
    }
}

impl<'a> UnsortedData<'a> {
    /// As [`CsrView::new`], without the condition that a row's columns ascend.
    pub fn from_csr<T>(
        starts: &'a [usize],
        columns: &'a [u32],
        values: &'a [T],
        n_cols: usize,
    ) -> Result<Self>
    where
        CsrView<'a, T>: Into<Data<'a>>,
    {
        Ok(Self(CsrView::unsorted(starts, columns, values, n_cols)?.into()))
    }

    pub fn n_rows(self) -> usize {
        self.0.n_rows()
    }

    pub fn n_cols(self) -> usize {
        self.0.n_cols()
    }

    /// A copy of sparse rows whose columns strictly ascend, or `None` if the rows are dense.
    pub fn sorted(self, ctx: Context) -> Result<Option<OwnedData>> {
        Ok(match self.0 {
            Data::F32(Rows::Sparse(x)) => Some(OwnedData::SparseF32(row_sort::sorted(x, ctx)?)),
            Data::F64(Rows::Sparse(x)) => Some(OwnedData::SparseF64(row_sort::sorted(x, ctx)?)),
            _ => None,
        })
    }

    /// As [`Data::row_cost`].
    pub fn row_cost(self) -> usize {
        self.0.row_cost()
    }

    /// As [`Data::check_size`].
    pub fn check_size(self) -> Result<()> {
        self.0.check_size()
    }

    /// As [`Data::check_rows_allowing_nan`].
    pub fn check_rows_allowing_nan(self, rows: Range<usize>) -> Result<()> {
        self.0.check_rows_allowing_nan(rows)
    }

    /// Whether every stored value of `rows` is within `bounds`, which a NaN is not.
    pub fn all_within(self, rows: Range<usize>, bounds: &RangeInclusive<f64>) -> bool {
        typed!(self.0, x => vectorized!(_simd => all_within(x.values(rows), bounds)))
    }

    /// Whether some stored value of row `i` is below or above `bounds`, which a NaN is not.
    pub fn any_outside(self, i: usize, bounds: &RangeInclusive<f64>) -> bool {
        let is_outside = |value: f64| value < *bounds.start() || value > *bounds.end();
        typed!(self.0, x => x.row(i).values().iter().any(|value| is_outside(value.f64())))
    }

    /// Adds each of `rows` to one row of the matrix `sums`. For row `i`, `target(i)` gives the
    /// index of that row and a weight. NaNs are skipped if `has_nan`.
    pub fn add_rows_to(
        self,
        sums: &mut [f64],
        rows: Range<usize>,
        has_nan: bool,
        target: impl Fn(usize) -> (usize, f64),
    ) {
        let d = self.n_cols();
        typed!(self.0, x => vectorized!(_simd => add_rows(x, d, rows, has_nan, &target, sums)));
    }
}

#[inline(always)]
fn all_within<T: Float>(values: &[T], bounds: &RangeInclusive<f64>) -> bool {
    let low = *bounds.start();
    let high = *bounds.end();
    values.iter().fold(true, |all, value| all & (value.f64() >= low) & (value.f64() <= high))
}

#[inline(always)]
fn add_rows<T: Float>(
    x: Rows<T>,
    n_cols: usize,
    rows: Range<usize>,
    has_nan: bool,
    target: &impl Fn(usize) -> (usize, f64),
    sums: &mut [f64],
) {
    for i in rows {
        let (sum_row, weight) = target(i);
        let sums = &mut sums[sum_row * n_cols..];
        if has_nan {
            x.row(i).for_each(|column, value| {
                if !value.is_nan() {
                    sums[column] += weight * value;
                }
            });
        } else {
            x.row(i).add_to(sums, weight);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsorted_and_repeated_columns_are_summed() {
        let values = [1.0, 2.0, 4.0, f64::NAN, 8.0];
        let x = UnsortedData::from_csr(&[0, 3, 5], &[2, 0, 2, 1, 0], &values, 3).unwrap();
        let mut sums = [0.0; 3];
        x.add_rows_to(&mut sums, 0..1, false, |_| (0, 1.0));
        x.add_rows_to(&mut sums, 1..2, true, |_| (0, 0.5));
        assert_eq!(sums, [6.0, 0.0, 5.0]);
    }

    #[test]
    fn a_column_past_the_end_is_refused() {
        assert!(UnsortedData::from_csr(&[0, 2], &[3, 0], &[1.0f32, 1.0], 3).is_err());
    }
}
