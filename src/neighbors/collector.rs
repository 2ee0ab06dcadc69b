//! The best neighbours found so far for one query.

use crate::{Metric, memory};

/// Up to this many neighbours are kept in order; more, in a heap.
const SORTED_UP_TO: usize = 48;

/// A distance and a row. Pairs order by distance, then by row.
pub(super) type Found = (f64, u32);

/// What a query asks for.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// The most neighbours.
    pub k: usize,
    pub radius: f64,
    /// A row that does not count: the query itself.
    pub except: Option<u32>,
}

pub(super) struct Collector {
    metric: Metric,
    n_cols: usize,
    request: Request,
    found: Vec<Found>,
    /// Only what comes before this is wanted.
    worst: Found,
    limit: f64,
}

/// Distances are not negative, so they order as their bits do.
#[inline(always)]
fn key((distance, row): Found) -> u128 {
    u128::from(distance.to_bits()) << 32 | u128::from(row)
}

impl Collector {
    pub fn new(metric: Metric, n_cols: usize) -> Self {
        let request = Request { k: 0, radius: 0.0, except: None };
        Self { metric, n_cols, request, found: Vec::new(), worst: (0.0, 0), limit: 0.0 }
    }

    pub fn start(&mut self, request: Request) {
        self.request = request;
        self.found.clear();
        self.set_worst((request.radius.abs(), u32::MAX));
    }

    #[inline(always)]
    fn set_worst(&mut self, worst: Found) {
        self.worst = worst;
        self.limit = self.metric.reduced_limit(worst.0, self.n_cols);
    }

    /// No row at a greater reduced distance is wanted.
    #[inline(always)]
    pub fn limit(&self) -> f64 {
        self.limit
    }

    /// Whether rows from number `first`, at the reduced distance `bound` or more, would lose even
    /// a tie. This is what keeps a search quick among many duplicates.
    #[inline(always)]
    pub fn loses_ties(&self, bound: f64, first: u32) -> bool {
        bound >= self.limit * (1.0 - 64.0 * f64::EPSILON)
            && first > self.worst.1
            && self.metric.distance(bound, self.n_cols) >= self.worst.0
    }

    #[inline(always)]
    pub fn offer(&mut self, reduced: f64, row: u32) {
        let new = (self.metric.distance(reduced, self.n_cols).abs(), row);
        if key(new) >= key(self.worst) || self.request.except == Some(row) {
            return;
        }
        let k = self.request.k;
        let found = &mut self.found;
        if k <= SORTED_UP_TO {
            if found.len() < k {
                found.push(new);
            }
            let mut place = found.len() - 1;
            while place > 0 && key(new) < key(found[place - 1]) {
                found[place] = found[place - 1];
                place -= 1;
            }
            found[place] = new;
            if found.len() == k {
                self.set_worst(self.found[k - 1]);
            }
        } else {
            self.offer_to_heap(new);
        }
    }

    /// The heap has the worst at its top, and is only made once there are k.
    fn offer_to_heap(&mut self, new: Found) {
        let k = self.request.k;
        let heap = &mut self.found;
        if heap.len() < k {
            memory::or_unwind(memory::push(heap, new));
            if heap.len() < k {
                return;
            }
            heap.sort_unstable_by_key(|&found| std::cmp::Reverse(key(found)));
        } else {
            let mut place = 0;
            while let Some(child) =
                (2 * place + 1..k.min(2 * place + 3)).max_by_key(|&child| key(heap[child]))
                && key(heap[child]) > key(new)
            {
                heap[place] = heap[child];
                place = child;
            }
            heap[place] = new;
        }
        self.set_worst(self.found[0]);
    }

    /// How many have been found.
    pub fn count(&self) -> usize {
        self.found.len()
    }

    /// All that were found, in order. The search cannot go on afterwards.
    pub fn finish(&mut self) -> &[Found] {
        if self.request.k > SORTED_UP_TO {
            self.found.sort_unstable_by_key(|&found| key(found));
        }
        &self.found
    }
}
