//! The nearest neighbours found so far for one query.
//!
//! A few neighbours are kept in order by insertion, at O(k) for each that is accepted, and many in
//! a max-heap, at O(log k). Those within a radius are only listed, and sorted at the end. Ties in
//! distance go to the lower row.

use std::cmp::Reverse;

use fearless_simd::f64x8;

use super::neighbor::{self, Neighbor, insert_in_order};
use crate::error::check_overflow;
use crate::simd::{Simd, SimdBase, SimdMask, for_each_bit};
use crate::{Metric, Result, memory};

/// Up to this many neighbours are kept sorted, and more in a heap. It is a heuristic: insertion
/// moves more entries, and a heap has less predictable branches.
const MAX_SORTED: usize = 48;

/// A bound this close to the limit, relatively, may be a tie. It exceeds the margin that
/// [`Metric::reduced_limit`] adds, and only spares most bounds their conversion to a distance.
const TIE_TOLERANCE: f64 = 64.0 * f64::EPSILON;

/// What a query asks for: the `k` nearest rows that are within `radius`.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub k: usize,
    pub radius: f64,
    /// A row that does not count, because it is the query itself.
    pub excluded_row: Option<u32>,
    /// Whether the distances will be read, and not only the rows.
    pub needs_distances: bool,
}

impl Request {
    pub fn nearest(k: usize) -> Self {
        Self { k, radius: f64::INFINITY, excluded_row: None, needs_distances: true }
    }

    pub fn within(radius: f64) -> Self {
        Self { k: usize::MAX, radius, excluded_row: None, needs_distances: true }
    }
}

/// Keeps the best of the rows that are offered for one query.
#[derive(Clone)]
pub(crate) struct Collector {
    metric: Metric,
    n_features: usize,
    request: Request,
    /// In a search by radius, their distances are reduced ones until it is finished.
    neighbors: Vec<Neighbor>,
    /// A candidate is accepted only if it comes before this: the k-th neighbour, or else the
    /// radius.
    cutoff: Neighbor,
    /// An upper bound on the reduced distance of the cutoff.
    limit: f64,
}

impl Collector {
    pub(super) fn new(metric: Metric, n_features: usize, request: Request) -> Self {
        let cutoff = Neighbor { distance: 0.0, row: 0 };
        let mut collector =
            Self { metric, n_features, request, neighbors: Vec::new(), cutoff, limit: 0.0 };
        collector.restart(request);
        collector
    }

    /// Begins another query, and keeps the buffer.
    pub(super) fn restart(&mut self, request: Request) {
        self.request = request;
        self.neighbors.clear();
        // Here and in `distance`, `abs` turns -0, whose bits would sort last, into 0.
        self.set_cutoff(Neighbor { distance: request.radius.abs(), row: u32::MAX });
    }

    /// Only a caller that keeps the neighbours itself needs this, and then hands them to `push`.
    #[inline(always)]
    pub(super) fn set_cutoff(&mut self, cutoff: Neighbor) {
        self.cutoff = cutoff;
        self.limit = self.metric.reduced_limit(cutoff.distance, self.n_features);
    }

    /// The largest reduced distance that may still be accepted.
    #[inline(always)]
    pub(super) fn limit(&self) -> f64 {
        self.limit
    }

    /// How many of the nearest rows hold the answer, counting one that is excluded. It is
    /// `usize::MAX` for a radius.
    pub(super) fn n_rows_needed(&self) -> usize {
        self.request.k.saturating_add(usize::from(self.request.excluded_row.is_some()))
    }

    pub(super) fn needs_distances(&self) -> bool {
        self.request.needs_distances
    }

    /// Whether a row may be offered at an estimate of its reduced distance, which is at most `upper`.
    #[inline(always)]
    pub(super) fn accepts_estimate(&self, upper: f64) -> bool {
        !self.request.needs_distances && upper < self.safe_limit()
    }

    /// Any smaller reduced distance is nearer than the cutoff, however it rounds.
    #[inline(always)]
    fn safe_limit(&self) -> f64 {
        self.limit * (1.0 - TIE_TOLERANCE)
    }

    #[inline(always)]
    fn is_for_radius(&self) -> bool {
        self.request.k == usize::MAX
    }

    #[inline(always)]
    fn distance(&self, reduced: f64) -> f64 {
        self.metric.distance_from_reduced(reduced, self.n_features).abs()
    }

    /// Whether rows numbered `first_row` or above, at a reduced distance of `bound` or more, could
    /// at best tie with the cutoff and would lose. This keeps a search fast among many duplicates.
    #[inline(always)]
    pub(super) fn would_lose_tie(&self, bound: f64, first_row: u32) -> bool {
        bound >= self.safe_limit()
            && first_row > self.cutoff.row
            && self.metric.distance_from_reduced(bound, self.n_features) >= self.cutoff.distance
    }

    /// Considers `row`, which is at the given reduced distance from the query.
    #[inline(always)]
    pub(super) fn offer(&mut self, reduced: f64, row: u32) {
        if self.request.excluded_row == Some(row) {
            return;
        }
        if !self.is_for_radius() {
            self.insert(Neighbor { distance: self.distance(reduced), row });
        } else if reduced < self.safe_limit() || self.distance(reduced) <= self.cutoff.distance {
            let neighbor = Neighbor { distance: reduced, row };
            memory::or_unwind(memory::push(&mut self.neighbors, neighbor));
        }
    }

    /// Considers the `rows` in the `lanes` of a vector of `reduced` distances.
    #[inline(always)]
    pub(super) fn offer_lanes<S: Simd>(&mut self, reduced: f64x8<S>, rows: &[u32], lanes: u64) {
        // Most vectors of a large neighbourhood are wholly within the radius.
        if self.is_for_radius()
            && (lanes & reduced.simd_lt(self.safe_limit()).to_bitmask()) == u64::from(u8::MAX)
            && let Some(rows) = rows.first_chunk::<8>()
            && self.request.excluded_row.is_none_or(|row| !rows.contains(&row))
        {
            let neighbors: [_; 8] =
                std::array::from_fn(|lane| Neighbor { distance: reduced[lane], row: rows[lane] });
            memory::or_unwind(memory::reserve(&mut self.neighbors, neighbors.len()));
            return self.neighbors.extend_from_slice(&neighbors);
        }
        for_each_bit(
            lanes,
            #[inline(always)]
            |lane| self.offer(reduced[lane], rows[lane]),
        );
    }

    /// Considers the neighbours that `other` has found for the same request, among other rows.
    pub(super) fn merge(&mut self, other: &Self) -> Result<()> {
        if self.is_for_radius() {
            return memory::extend(&mut self.neighbors, other.neighbors.iter().copied());
        }
        other.neighbors.iter().for_each(|&neighbor| self.insert(neighbor));
        Ok(())
    }

    #[inline(always)]
    fn insert(&mut self, candidate: Neighbor) {
        if candidate.key() >= self.cutoff.key() {
            return;
        }

        if self.request.k <= MAX_SORTED {
            self.insert_sorted(candidate);
        } else {
            self.insert_in_heap(candidate);
        }
    }

    /// `row` as a neighbour at the given reduced distance, unless it is excluded.
    #[inline(always)]
    pub(super) fn candidate(&self, reduced: f64, row: u32) -> Option<Neighbor> {
        let distance = self.distance(reduced);
        (self.request.excluded_row != Some(row)).then_some(Neighbor { distance, row })
    }

    /// Adds a neighbour that is farther than all so far, and among the k nearest.
    #[inline(always)]
    pub(super) fn push(&mut self, neighbor: Neighbor) {
        self.neighbors.push(neighbor);
    }

    /// The number of neighbours asked for, which is `usize::MAX` for a radius.
    #[inline(always)]
    pub(super) fn k(&self) -> usize {
        self.request.k
    }

    /// One step of insertion sort, which drops the last neighbour if there are k already.
    #[inline(always)]
    fn insert_sorted(&mut self, candidate: Neighbor) {
        let k = self.request.k;
        let sorted = &mut self.neighbors;
        if sorted.len() < k {
            sorted.push(candidate);
        }

        insert_in_order(sorted, candidate);

        if sorted.len() == k {
            self.set_cutoff(self.neighbors[k - 1]);
        }
    }

    /// The neighbours are an unordered list until there are k, and a max-heap from then on.
    fn insert_in_heap(&mut self, candidate: Neighbor) {
        let k = self.request.k;
        let heap = &mut self.neighbors;
        if heap.len() < k {
            memory::or_unwind(memory::push(heap, candidate));
            if heap.len() < k {
                return;
            }
            // A list in descending order is a max-heap.
            heap.sort_unstable_by_key(|neighbor| Reverse(neighbor.key()));
        } else {
            replace_max(heap, candidate);
        }
        self.set_cutoff(self.neighbors[0]);
    }

    /// The number of neighbours found.
    pub fn count(&self) -> usize {
        self.neighbors.len()
    }

    /// The neighbours in order of row, and otherwise as [`finish`](Self::finish).
    pub fn finish_by_row(&mut self) -> Result<&[Neighbor]> {
        self.convert_from_reduced();
        memory::ensure_room_to_sort(&self.neighbors)?;
        self.neighbors.sort_by_key(|neighbor| neighbor.row);
        self.checked(self.neighbors.iter().fold(0.0, |max, neighbor| neighbor.distance.max(max)))
    }

    /// The rows of the neighbours, in no particular order.
    pub fn rows(&self) -> impl Iterator<Item = u32> {
        self.neighbors.iter().map(|neighbor| neighbor.row)
    }

    /// The neighbours in order, or an error if a distance has overflowed. It ends the search, and is
    /// called once.
    pub fn finish(&mut self) -> Result<&[Neighbor]> {
        if self.request.k > MAX_SORTED {
            self.convert_from_reduced();
            neighbor::sort(&mut self.neighbors)?;
        }
        self.checked(self.neighbors.last().map_or(0.0, |neighbor| neighbor.distance))
    }

    /// Gives the neighbours of a search by radius their distances.
    fn convert_from_reduced(&mut self) {
        if !self.is_for_radius() {
            return;
        }
        for neighbor in &mut self.neighbors {
            neighbor.distance =
                self.metric.distance_from_reduced(neighbor.distance, self.n_features).abs();
        }
    }

    fn checked(&self, max_distance: f64) -> Result<&[Neighbor]> {
        if !self.metric.can_be_infinite() {
            check_overflow("A distance", &[max_distance])?;
        }
        Ok(&self.neighbors)
    }
}

/// Replaces the top of a max-heap, and sifts the new entry down.
fn replace_max(heap: &mut [Neighbor], new: Neighbor) {
    let mut index = 0;
    loop {
        let children = 2 * index + 1..heap.len().min(2 * index + 3);
        match children.max_by_key(|&child| heap[child].key()) {
            Some(child) if heap[child].key() > new.key() => {
                heap[index] = heap[child];
                index = child;
            }
            _ => break,
        }
    }
    heap[index] = new;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn the_list_and_the_heap_match_a_full_sort() {
        let mut rng = Rng::new(0);
        let mut offered: Vec<Neighbor> =
            (0..200).map(|row| Neighbor { distance: rng.below(20) as f64, row }).collect();
        let mut sorted = offered.clone();
        sorted.sort_by(|a, b| a.distance.total_cmp(&b.distance));
        let excluded_row = Some(sorted.remove(1).row);
        rng.shuffle(&mut offered);

        for k in [1, 5, MAX_SORTED, MAX_SORTED + 1, 120, usize::MAX] {
            for radius in [0.0, 7.0, f64::INFINITY] {
                let request = Request { k, radius, excluded_row, needs_distances: true };
                let [mut collector, other] = [&offered[..130], &offered[130..]].map(|part| {
                    let mut collector = Collector::new(Metric::Euclidean, 1, request);
                    part.iter()
                        .for_each(|found| collector.offer(found.distance.powi(2), found.row));
                    collector
                });
                collector.merge(&other).unwrap();

                let within = sorted.iter().copied().filter(|neighbor| neighbor.distance <= radius);
                assert_eq!(collector.finish().unwrap(), within.take(k).collect::<Vec<_>>());
            }
        }
    }
}
