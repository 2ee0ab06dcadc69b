//! The unit of work of a search by brute force.

use std::ops::Range;

use super::collector::Collector;
use crate::Data;
use crate::data::RowSelection;

/// Some queries, and the training rows that they are to be compared with.
#[derive(Clone)]
pub(super) struct Batch<'a> {
    pub x: Data<'a>,
    /// The rows of `x` to search.
    pub rows: Range<usize>,
    pub queries: Data<'a>,
    /// The rows of `queries` to answer, each of which has a collector.
    pub selection: RowSelection<'a>,
}

impl Batch<'_> {
    /// The rows in blocks of `height`, in the order in which to offer them to collectors like
    /// `collector`.
    ///
    /// In sorted data, each row would displace a neighbour until the query's own place came. So a
    /// search for the nearest takes the blocks in bit-reversed order, in which O(log n) of them
    /// bring nearer rows. A radius never shrinks, and its rows come in order.
    pub fn blocks(
        &self,
        height: usize,
        collector: &Collector,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let Range { start: first, end } = self.rows;
        let scatters = collector.n_rows_needed() < self.rows.len();
        let n_slots = self.rows.len().div_ceil(height).next_power_of_two().max(2);
        let reversed = move |slot: usize| slot.reverse_bits() >> (usize::BITS - n_slots.ilog2());
        (0..n_slots)
            .map(move |slot| first + height * if scatters { reversed(slot) } else { slot })
            .filter(move |&start| start < end)
            .map(move |start| start..end.min(start + height))
    }
}
