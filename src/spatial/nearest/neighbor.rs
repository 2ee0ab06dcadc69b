//! A neighbour, and the order of neighbours: by distance, and then by row.
//!
//! A long list is sorted by distribution (Knuth, volume 3, section 5.2.5), in O(n) if its distances
//! are spread out or tie in runs of ascending rows, and in O(n log n) at worst.

use crate::{Result, memory};

/// Fewer neighbours than this, in a list or in a bucket, are sorted by insertion. It is a heuristic.
const MIN_DISTRIBUTED: usize = 24;

/// A list whose ordered runs are this long on average is only merged. It is a heuristic.
const MIN_MERGED_RUN: usize = 32;

/// With more buckets than neighbours, few share one, and insertion has little left to do.
const BUCKETS_PER_NEIGHBOR: usize = 2;

/// A row, and its distance from the query.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Neighbor {
    pub distance: f64,
    pub row: u32,
}

impl Neighbor {
    /// Orders by distance and then by row. Distances are not negative, so they order as their bits.
    #[inline(always)]
    pub(super) fn key(self) -> u128 {
        u128::from(self.distance.to_bits()) << 32 | u128::from(self.row)
    }
}

/// Puts `neighbors` in order.
pub(super) fn sort(neighbors: &mut [Neighbor]) -> Result<()> {
    if neighbors.len() < MIN_DISTRIBUTED {
        insertion_sort(neighbors);
        return Ok(());
    }
    let n_descents = neighbors.windows(2).filter(|pair| pair[0].key() > pair[1].key()).count();
    match n_descents {
        0 => Ok(()),
        _ if n_descents * MIN_MERGED_RUN < neighbors.len() => merge_sort(neighbors),
        _ => distribution_sort(neighbors),
    }
}

/// The standard library's stable sort merges the ordered runs that it finds.
fn merge_sort(neighbors: &mut [Neighbor]) -> Result<()> {
    memory::ensure_room_to_sort(neighbors)?;
    neighbors.sort_by_key(|neighbor| neighbor.key());
    Ok(())
}

fn distribution_sort(neighbors: &mut [Neighbor]) -> Result<()> {
    let bits = neighbors.iter().map(|neighbor| neighbor.distance.to_bits());
    let inverse_max = f64::from_bits(bits.fold(0, u64::max)).recip();
    if !inverse_max.is_normal() {
        return merge_sort(neighbors);
    }

    // The squares of the distances are spread evenly in a plane, and more evenly in any higher space.
    let n_buckets = BUCKETS_PER_NEIGHBOR * neighbors.len();
    let bucket_of = |neighbor: &Neighbor| {
        ((neighbor.distance * inverse_max).powi(2) * (n_buckets - 1) as f64) as u32
    };
    let buckets = memory::collect(neighbors.iter().map(bucket_of))?;
    let mut cursors = memory::zeros::<u32>(n_buckets)?;
    buckets.iter().for_each(|&bucket| cursors[bucket as usize] += 1);

    let mut crowded = Vec::new();
    let mut n_before = 0;
    for cursor in &mut cursors {
        let count = std::mem::replace(cursor, n_before);
        if count as usize >= MIN_DISTRIBUTED {
            memory::push(&mut crowded, n_before as usize..(n_before + count) as usize)?;
        }
        n_before += count;
    }
    for (neighbor, bucket) in memory::copy(neighbors)?.into_iter().zip(buckets) {
        let cursor = &mut cursors[bucket as usize];
        neighbors[*cursor as usize] = neighbor;
        *cursor += 1;
    }

    crowded.into_iter().try_for_each(|bucket| merge_sort(&mut neighbors[bucket]))?;
    insertion_sort(neighbors);
    Ok(())
}

fn insertion_sort(neighbors: &mut [Neighbor]) {
    for last in 1..neighbors.len() {
        let neighbor = neighbors[last];
        insert_in_order(&mut neighbors[..=last], neighbor);
    }
}

/// Overwrites the last of `sorted`, and puts `new` in its place among the others.
#[inline(always)]
pub(super) fn insert_in_order(sorted: &mut [Neighbor], new: Neighbor) {
    let mut index = sorted.len() - 1;
    while index > 0 && new.key() < sorted[index - 1].key() {
        sorted[index] = sorted[index - 1];
        index -= 1;
    }
    sorted[index] = new;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn every_spread_of_distances_is_sorted() {
        let spreads: [fn(u32, f64) -> f64; 6] = [
            |_, draw| draw,
            |_, draw| (3.0 * draw).floor(),
            |_, draw| 1e-310 * draw,
            |row, draw| if row == 5 { 1e300 } else { draw },
            |row, draw| if row == 5 { f64::INFINITY } else { draw },
            |row, _| f64::from(row % 100),
        ];
        let mut rng = Rng::new(0);
        for spread in spreads {
            for n in [0, 9, 300] {
                let neighbor =
                    |row| Neighbor { distance: spread(row, rng.uniform()), row: n - row };
                let mut found: Vec<Neighbor> = (0..n).map(neighbor).collect();
                let mut expected = found.clone();
                expected.sort_by(|a, b| a.distance.total_cmp(&b.distance).then(a.row.cmp(&b.row)));
                sort(&mut found).unwrap();
                assert_eq!(found, expected);
            }
        }
    }
}
