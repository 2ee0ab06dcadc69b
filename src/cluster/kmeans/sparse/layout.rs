//! The two ways in which a sparse search reads its centres.

use super::columns::{BLOCK_CENTERS, Block, CenterColumns};
use super::kernels::{Query, products_by_column, products_by_row};
use crate::data::{Row, typed};
use crate::simd::{Simd, vector};
use crate::{Data, Float, Result, memory};

pub(super) enum Layout<'a> {
    /// Dense centres, read where they lie.
    Rows(Data<'a>),
    Columns(CenterColumns),
}

impl Layout<'_> {
    #[inline(always)]
    pub fn get(&self, center: usize, column: usize) -> f64 {
        match self {
            Self::Rows(centers) => typed!(centers, rows => rows.row(center).get(column)),
            Self::Columns(centers) => centers.get(center, column),
        }
    }

    /// One over the norm of a centre of `d` values, even if its `squared_norm` is out of range.
    pub fn inverse_norm(&self, center: usize, squared_norm: f64, d: usize) -> Result<f64> {
        if vector::SAFE_SQUARES.contains(&squared_norm) {
            return Ok(squared_norm.sqrt().recip());
        }
        let values = memory::collect((0..d).map(|column| self.get(center, column)))?;
        Ok(vector::inverse_l2_norm(&values))
    }

    /// Writes the products of a `query` with all the centres, and returns its squared norm.
    #[inline(always)]
    pub fn dot_products<S: Simd, T: Float>(
        &self,
        simd: S,
        query: &Query<T>,
        out: &mut [Block],
    ) -> f64 {
        match self {
            Self::Columns(centers) => products_by_column(simd, query, centers, out),
            Self::Rows(centers) => {
                // The padding of the last block must be finite.
                out[out.len() - 1] = Block::default();
                let out = &mut bytemuck::cast_slice_mut(out)[..centers.n_rows()];
                typed!(*centers, centers => products_by_row(query, centers, out))
            }
        }
    }

    /// Asks for the columns of a `row` to be brought into cache, if they have several blocks.
    #[inline(always)]
    pub fn prefetch<T: Float>(&self, row: Row<T>) {
        if let Self::Columns(centers) = self
            && centers.n_centers() > BLOCK_CENTERS
        {
            row.for_each(
                #[inline(always)]
                |column, _| centers.column(column).prefetch(),
            );
        }
    }
}
