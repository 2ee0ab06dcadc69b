//! A few nearest neighbours, kept in order across the lanes of vectors.
//!
//! Where a new neighbour goes in a sorted list cannot be predicted, and in a search of a tree those
//! branches cost more than the distances do. Here each entry becomes the median of itself, the one
//! before it and the candidate, which takes no branch. The order is by distance and then by row.

use fearless_simd::f64x8;

use super::neighbor::Neighbor;
use crate::simd::{Select, Simd, SimdBase};

/// The entries in one vector.
pub(super) const LANES: usize = 8;

/// The row of an entry that is empty. Its distance is infinite.
const NO_ROW: u32 = u32::MAX;

/// The `N` vectors of nearest neighbours. A row is held as a float, to share its distance's masks.
pub(super) struct ShortList<S: Simd, const N: usize> {
    simd: S,
    distances: [f64x8<S>; N],
    rows: [f64x8<S>; N],
}

impl<S: Simd, const N: usize> ShortList<S, N> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let distances = [f64x8::splat(simd, f64::INFINITY); N];
        Self { simd, distances, rows: [f64x8::splat(simd, f64::from(NO_ROW)); N] }
    }

    /// Inserts `candidate`, and drops the last entry, which may be the candidate.
    #[inline(always)]
    pub fn insert(&mut self, candidate: Neighbor) {
        let distance = f64x8::splat(self.simd, candidate.distance);
        let row = f64x8::splat(self.simd, f64::from(candidate.row));

        // Something nearer than any candidate stands before the first entry.
        let mut last_distances = f64x8::splat(self.simd, -1.0);
        let mut last_rows = row;
        for (distances, rows) in self.distances.iter_mut().zip(&mut self.rows) {
            let distances_before = last_distances.slide::<{ LANES - 1 }>(*distances);
            let rows_before = last_rows.slide::<{ LANES - 1 }>(*rows);
            last_distances = *distances;
            last_rows = *rows;

            let stays =
                distances.simd_lt(distance) | (distances.simd_eq(distance) & rows.simd_lt(row));
            let one_before_stays = distances_before.simd_lt(distance)
                | (distances_before.simd_eq(distance) & rows_before.simd_lt(row));
            *rows = stays.select(*rows, one_before_stays.select(row, rows_before));
            *distances = distances.min(distance).max(distances_before);
        }
    }

    /// The entry of this `rank`. An empty one comes after every neighbour.
    #[inline(always)]
    pub fn get(&self, rank: usize) -> Neighbor {
        let (vector, lane) = (rank / LANES, rank % LANES);
        Neighbor { distance: self.distances[vector][lane], row: self.rows[vector][lane] as u32 }
    }

    /// Calls `each` with the nearest `k` neighbours in order, or with all if there are fewer.
    #[inline(always)]
    pub fn for_each(&self, k: usize, mut each: impl FnMut(Neighbor)) {
        for rank in 0..k {
            let neighbor = self.get(rank);
            if neighbor.row != NO_ROW {
                each(neighbor);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::simd::vectorized;

    #[test]
    fn the_list_matches_a_full_sort() {
        let mut rng = Rng::new(0);
        for n in [5, 90] {
            let mut offered: Vec<Neighbor> =
                (0..n).map(|row| Neighbor { distance: rng.below(12) as f64, row }).collect();
            let mut sorted = offered.clone();
            sorted.sort_by(|a, b| a.distance.total_cmp(&b.distance));
            sorted.truncate(21);
            rng.shuffle(&mut offered);

            let mut found = Vec::new();
            vectorized!(simd => {
                let mut list = ShortList::<_, 3>::new(simd);
                offered.iter().for_each(|&neighbor| list.insert(neighbor));
                list.for_each(21, |neighbor| found.push(neighbor));
            });
            assert_eq!(found, sorted);
        }
    }
}
