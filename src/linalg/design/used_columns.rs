//! Sparse rows without their empty columns.
//!
//! Hashed text has a million columns, and may use a few in a hundred. A solver's vectors are as
//! wide as its data, so it would spend most of its time on weights that stay at zero. The narrow
//! rows share the values of the wide ones, and cost an index for each.

use crate::data::ColumnRanks;
use crate::{CsrView, Data, Float, Result, Rows, memory};

/// With more nonzeros than this for each column, the width costs too little to look into.
const MAX_NONZEROS_PER_COLUMN: usize = 8;

/// The columns are numbered again if at least one in this many is empty. A heuristic.
const MIN_EMPTY_ONE_IN: usize = 4;

/// The columns in which some sparse rows store a value.
pub(crate) struct UsedColumns {
    /// The index of each among all the columns, in ascending order.
    pub indices: Vec<u32>,
    starts: Vec<usize>,
    /// For each stored value, the position of its column in `indices`.
    positions: Vec<u32>,
}

impl UsedColumns {
    /// `None` unless `x` is sparse, and many of its columns are empty but not all.
    pub fn of(x: Data) -> Result<Option<Self>> {
        match x {
            Data::F32(Rows::Sparse(x)) => Self::of_sparse(x),
            Data::F64(Rows::Sparse(x)) => Self::of_sparse(x),
            _ => Ok(None),
        }
    }

    fn of_sparse<T: Float>(x: CsrView<T>) -> Result<Option<Self>> {
        let n_cols = x.n_cols();
        let n_stored = x.values().len();
        if n_stored > MAX_NONZEROS_PER_COLUMN * n_cols {
            return Ok(None);
        }
        let ranks = ColumnRanks::new(x, std::iter::empty())?;
        if ranks.n_used() == 0 || (n_cols - ranks.n_used()) * MIN_EMPTY_ONE_IN < n_cols {
            return Ok(None);
        }
        let starts = memory::copy(x.starts())?;
        Ok(Some(Self { indices: ranks.indices()?, starts, positions: ranks.of_values(x)? }))
    }

    /// The rows `x` that these were found in, with these columns alone.
    pub fn select<'a>(&'a self, x: Data<'a>) -> Result<Data<'a>> {
        let Self { indices, starts, positions } = self;
        let all = 0..x.n_rows();
        Ok(match x {
            Data::F32(x) => CsrView::new(starts, positions, x.values(all), indices.len())?.into(),
            Data::F64(x) => CsrView::new(starts, positions, x.values(all), indices.len())?.into(),
        })
    }

    /// Writes the `values` of these columns to their places in a row that has all the columns.
    pub fn scatter(&self, values: &[f64], out: &mut [f64]) {
        self.indices.iter().zip(values).for_each(|(&j, &value)| out[j as usize] = value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::testing::{Hazard, csr, table};

    #[test]
    fn the_narrow_rows_scatter_back_to_the_wide_ones() {
        let narrow = table(Hazard::Ties, 9, 4, 0);
        let wide =
            Matrix::from_fn(9, 13, |i, j| if j % 3 == 2 { narrow.row(i)[j / 3] } else { 0.0 });
        let sparse = csr::<f32>(&wide);
        let used = UsedColumns::of(sparse.view().into()).unwrap().unwrap();
        let selected = used.select(sparse.view().into()).unwrap();
        assert_eq!(used.indices, [2, 5, 8, 11]);

        for (i, expected) in wide.view().rows().enumerate() {
            let mut row = [0.0; 4];
            let mut found = [0.0; 13];
            selected.read_row(i, &mut row);
            used.scatter(&row, &mut found);
            assert_eq!(found, expected);
        }
        assert!(UsedColumns::of(selected).unwrap().is_none());
    }
}
