//! One row of a dense or a sparse matrix.

use crate::Float;
use crate::simd::{Simd, vector};

/// A borrowed row.
#[derive(Clone, Copy)]
pub(crate) enum Row<'a, T> {
    /// A value for every column.
    Dense(&'a [T]),
    /// The columns that are stored, in ascending order, and their values.
    Sparse(&'a [u32], &'a [T]),
}

impl<'a, T: Float> Row<'a, T> {
    /// The stored values.
    #[inline(always)]
    pub fn values(self) -> &'a [T] {
        match self {
            Self::Dense(values) | Self::Sparse(_, values) => values,
        }
    }

    /// Calls `f` with the column and value of each stored entry.
    #[inline(always)]
    pub fn for_each(self, mut f: impl FnMut(usize, f64)) {
        match self {
            Self::Dense(values) => {
                for (column, value) in values.iter().enumerate() {
                    f(column, value.f64());
                }
            }
            Self::Sparse(columns, values) => {
                for (&column, value) in columns.iter().zip(values) {
                    f(column as usize, value.f64());
                }
            }
        }
    }

    /// The value in `column`. In a sparse row this is a binary search.
    #[inline(always)]
    pub fn get(self, column: usize) -> f64 {
        match self {
            Self::Dense(values) => values[column].f64(),
            Self::Sparse(columns, values) => {
                columns.binary_search(&(column as u32)).map_or(0.0, |index| values[index].f64())
            }
        }
    }

    /// The dot product with `weights`, in `f64`.
    #[inline(always)]
    pub fn dot<S: Simd>(self, simd: S, weights: &[f64]) -> f64 {
        let Self::Dense(values) = self else {
            let mut total = 0.0;
            self.for_each(
                #[inline(always)]
                |column, value| total += value * weights[column],
            );
            return total;
        };
        vector::dense_dots(simd, [values], None, weights)[0]
    }

    /// `out += factor * self`.
    #[inline(always)]
    pub fn add_to(self, out: &mut [f64], factor: f64) {
        match self {
            Self::Dense(values) => {
                for (sum, value) in out.iter_mut().zip(values) {
                    *sum += factor * value.f64();
                }
            }
            Self::Sparse(..) => self.for_each(|column, value| out[column] += factor * value),
        }
    }
}
