//! The rows of every node of a growing tree, as ranges of one list.
//!
//! A split reorders its node's range so that the first child's rows come first. It keeps the rows
//! of each child in increasing order, so that later reads of their bins move forward in memory.

use std::ops::Range;

use fearless_simd::{mask32x16, u8x16, u32x16};

use crate::simd::{Simd, SimdBase, SimdMask, vectorized};
use crate::{Result, memory};

/// The rows in a vector.
const WIDTH: usize = 16;

/// The sides of this many rows are looked up before any of them is moved, so that the lookups do
/// not wait for the moves.
const ROWS_PER_TILE: usize = 1024;

#[derive(Default)]
pub(super) struct Partition {
    rows: Vec<u32>,
    /// For each node, its range of `rows`.
    ranges: Vec<Range<usize>>,
    /// The second child's rows, while a node is being split.
    second: Vec<u32>,
}

impl Partition {
    /// Starts a tree whose root has these rows.
    pub fn reset(&mut self, rows: impl Iterator<Item = u32>) -> Result<()> {
        self.rows.clear();
        memory::extend(&mut self.rows, rows)?;
        memory::resize(&mut self.second, self.rows.len(), 0)?;
        self.ranges.clear();
        self.ranges.push(0..self.rows.len());
        Ok(())
    }

    /// Takes the rows for which `side` is 1 out of the root, and starts `other` with those.
    pub fn move_out(&mut self, other: &mut Self, side: impl Fn(usize) -> u8) -> Result<()> {
        self.split(0, side)?;
        other.reset(self.rows(2).iter().copied())?;
        self.ranges.swap(0, 1);
        self.ranges.truncate(1);
        Ok(())
    }

    pub fn rows(&self, node: usize) -> &[u32] {
        &self.rows[self.ranges[node].clone()]
    }

    /// Divides the rows of `node` between two new nodes, which take the next two numbers.
    /// `side(row)` is 0 for the first and 1 for the second.
    pub fn split(&mut self, node: usize, side: impl Fn(usize) -> u8) -> Result<()> {
        let range = self.ranges[node].clone();
        let rows = &mut self.rows[range.clone()];
        let second = &mut self.second[..rows.len()];
        let n_first = match rows {
            [] => 0,
            _ => vectorized!(simd => stable_partition(simd, rows, second, &side)),
        };

        let middle = range.start + n_first;
        memory::extend(&mut self.ranges, [range.start..middle, middle..range.end])
    }
}

/// Moves the rows of side 0 to the front, and returns their number. `second` is scratch.
#[inline(always)]
fn stable_partition<S: Simd>(
    simd: S,
    rows: &mut [u32],
    second: &mut [u32],
    side: &impl Fn(usize) -> u8,
) -> usize {
    let whole = rows.len() - rows.len() % WIDTH;
    let mut sides = [0; ROWS_PER_TILE];
    let mut n_first = 0;
    let mut n_second = 0;

    for start in (0..whole).step_by(ROWS_PER_TILE) {
        let sides = &mut sides[..ROWS_PER_TILE.min(whole - start)];
        for (out, &row) in sides.iter_mut().zip(&rows[start..]) {
            *out = side(row as usize);
        }
        for (index, sides) in sides.as_chunks::<WIDTH>().0.iter().enumerate() {
            let goes_first = u8x16::load_array_ref(simd, sides).simd_eq(0).to_bitmask();
            let mask = mask32x16::from_bitmask(simd, goes_first);
            let batch = u32x16::from_slice(simd, &rows[start + index * WIDTH..][..WIDTH]);

            // The lanes that are stored past the kept ones fall on rows that have been read.
            batch.compress(mask).store_slice(&mut rows[n_first..][..WIDTH]);
            batch.compress(!mask).store_slice(&mut second[n_second..][..WIDTH]);
            n_first += goes_first.count_ones() as usize;
            n_second += WIDTH - goes_first.count_ones() as usize;
        }
    }

    for index in whole..rows.len() {
        let row = rows[index];
        let side = usize::from(side(row as usize));
        rows[n_first] = row;
        second[n_second] = row;
        n_first += 1 - side;
        n_second += side;
    }
    rows[n_first..].copy_from_slice(&second[..n_second]);
    n_first
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn a_split_keeps_each_side_in_order() {
        let mut rng = Rng::new(0);
        for len in [0, 1, 15, 16, 17, 100, ROWS_PER_TILE, 2 * ROWS_PER_TILE + 19] {
            for fraction in [0.0, 0.1, 0.5, 1.0] {
                let sides = Vec::from_iter((0..len).map(|_| u8::from(rng.uniform() < fraction)));
                let mut partition = Partition::default();
                partition.reset(0..len as u32).unwrap();
                partition.split(0, |row| sides[row]).unwrap();

                let (first, second): (Vec<u32>, Vec<u32>) =
                    (0..len as u32).partition(|&row| sides[row as usize] == 0);
                assert_eq!(partition.rows(1), first);
                assert_eq!(partition.rows(2), second);
            }
        }
    }
}
