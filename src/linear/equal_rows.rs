//! Finds the sets of equal rows, so that a fit can take each as one row with their total weight.
//!
//! Sorting finds them in n log n comparisons, each of which ends at the first difference.

use std::cmp::Ordering;

use crate::data::{Row, typed};
use crate::{Data, Float, Result, memory};

/// A partition of some rows into sets that store the same values.
pub(super) struct EqualRows {
    /// The rows, set after set.
    order: Vec<u32>,
    /// Where each set ends in that order.
    ends: Vec<usize>,
}

impl EqualRows {
    /// Partitions some `rows` of `x`, which keep their order within a set. Rows of different
    /// `labels` are never in one set.
    pub fn find(x: Data, mut rows: Vec<u32>, labels: Option<&[u32]>) -> Result<Self> {
        let label = |i: usize| labels.map(|labels| labels[i]);
        let compare = |&a: &u32, &b: &u32| {
            let (a, b) = (a as usize, b as usize);
            label(a).cmp(&label(b)).then_with(|| typed!(x, x => compare_rows(x.row(a), x.row(b))))
        };
        memory::ensure_room_to_sort(&rows)?;
        rows.sort_by(compare);
        let is_end =
            |&end: &usize| rows.get(end).is_none_or(|next| compare(&rows[end - 1], next).is_ne());
        let ends = memory::collect((1..=rows.len()).filter(is_end))?;
        Ok(Self { order: rows, ends })
    }

    /// The number of sets, as a fraction of the number of rows.
    pub fn distinct_fraction(&self) -> f64 {
        self.ends.len() as f64 / self.order.len() as f64
    }

    /// The rows of each set.
    pub fn sets(&self) -> impl Iterator<Item = &[u32]> {
        let starts = [&0].into_iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.order[start..end])
    }
}

/// A total order in which only rows that store the same values are equal. It compares bytes, which
/// is several times as fast as comparing numbers.
fn compare_rows<T: Float>(a: Row<T>, b: Row<T>) -> Ordering {
    let by_columns = match (a, b) {
        (Row::Sparse(a, _), Row::Sparse(b, _)) => a.cmp(b),
        _ => Ordering::Equal,
    };
    let [a, b] = [a, b].map(|row| bytemuck::cast_slice::<T, u8>(row.values()));
    by_columns.then_with(|| a.cmp(b))
}
