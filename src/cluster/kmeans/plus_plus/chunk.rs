//! The state of k-means++ for some consecutive rows, and what each candidate would gain there.

use std::ops::Range;

use fearless_simd::f64x8;

use super::groups::Groups;
use crate::cluster::kmeans::points::Points;
use crate::cluster::kmeans::problem::{Problem, rows_as_centers};
use crate::cluster::kmeans::search::i16_filter::{I16Filter, I16Scratch};
use crate::cluster::kmeans::search::quantized::QuantizedRows;
use crate::cluster::kmeans::search::short::ShortPoints;
use crate::data::RowSelection;
use crate::simd::{Select, Simd, SimdBase, SimdMask, for_each_where, vector, vectorized};
use crate::spatial::pairwise;
use crate::{Result, memory};

/// A candidate is a bit of a `u32`. With k below 2³¹, there are at most 23.
pub(super) const MAX_CANDIDATES: usize = 32;

/// The candidates whose gains are summed in one vector.
const LANES: usize = 8;

/// The candidates for the next centre, with what rules rows out cheaply.
pub(super) struct Candidates<'a> {
    count: usize,
    prepared: Points<'a>,
    /// The same points, if the rows are short enough to be measured where they lie.
    short: Option<ShortPoints>,
    /// For each centre so far, the squared distance within which no candidate can take its rows.
    safe_squared_radii: Vec<f64>,
    filter: Option<I16Filter<'a>>,
}

impl<'a> Candidates<'a> {
    /// `drawn` are the candidates' rows, and `chosen` those of the centres so far.
    pub fn new(
        problem: Problem<'a>,
        quantized: Option<&'a QuantizedRows>,
        drawn: &[u32],
        chosen: &[u32],
        scratch: &mut pairwise::PairwiseScratch,
    ) -> Result<Self> {
        let Problem { x, metric, .. } = problem;
        let prepared = Points::new(problem, drawn)?;

        // The safe radius is half of the distance to the nearest candidate.
        let mut safe_squared_radii = vec![0.0; chosen.len()];
        if metric.has_triangle_inequality() {
            prepared.for_each_query(x, &RowSelection::List(chosen), scratch, |j, reduced| {
                let nearest = reduced.iter().copied().fold(f64::INFINITY, f64::min);
                safe_squared_radii[j] = metric.squared_norm(nearest) / 4.0;
            });
        }

        // With m centres, each candidate takes about one row in m. So the filter has many rows to
        // rule out only when the centres outnumber the candidates.
        let filter = match quantized.filter(|_| chosen.len() > drawn.len()) {
            Some(quantized) => I16Filter::new(quantized, rows_as_centers(x, drawn)?.view().into()),
            None => None,
        };
        let short = match ShortPoints::suits(x, metric) {
            true => Some(ShortPoints::new(rows_as_centers(x, drawn)?.view())),
            false => None,
        };
        Ok(Self { count: drawn.len(), prepared, short, safe_squared_radii, filter })
    }

    /// Writes the squared distances from each of some `rows` to the candidates.
    fn fill_table(
        &self,
        problem: Problem,
        rows: &[u32],
        scratch: &mut pairwise::PairwiseScratch,
        table: &mut [f64],
    ) {
        if let Some(points) = &self.short {
            return points.fill_table(problem.x, rows, table);
        }
        self.prepared.for_each_query(
            problem.x,
            &RowSelection::List(rows),
            scratch,
            |i, reduced| {
                for (squared, &reduced) in table[i * self.count..].iter_mut().zip(reduced) {
                    *squared = problem.metric.squared_norm(reduced);
                }
            },
        );
    }
}

/// One thread's buffers for [`Chunk::gains`].
#[derive(Default)]
pub(super) struct GainScratch {
    exact: pairwise::PairwiseScratch,
    filter: I16Scratch,
    /// The squared distances from each contested row to the candidates, and a vector of padding.
    table: Vec<f64>,
}

/// The state of k-means++ for some consecutive rows.
pub(super) struct Chunk {
    pub rows: Range<usize>,
    groups: Groups,
    /// Each row's squared distance to its nearest centre so far.
    squared_distances: Vec<f64>,
    /// The weighted sum of `squared_distances`.
    pub potential: f64,
    /// The rows that the latest candidates might take.
    contested: Vec<u32>,
    /// For each of those, a bit for each candidate that is nearer than its centre.
    claims: Vec<u32>,
}

impl Chunk {
    pub fn new(problem: Problem, rows: Range<usize>) -> Result<Self> {
        // Equal distances make the first draw one by weight alone.
        let squared_distances = memory::filled(1.0, rows.len())?;
        let mut chunk = Self {
            groups: Groups::new(rows.len())?,
            rows,
            squared_distances,
            potential: 0.0,
            contested: Vec::new(),
            claims: Vec::new(),
        };
        chunk.update_potential(problem);
        Ok(chunk)
    }

    fn update_potential(&mut self, problem: Problem) {
        self.potential = match problem.weights.as_slice() {
            None => vector::sum(&self.squared_distances),
            Some(_) => self.potential_terms(problem).sum(),
        };
    }

    /// Each row's weight times its squared distance.
    pub fn potential_terms(&self, problem: Problem) -> impl Iterator<Item = f64> {
        let weights = self.rows.clone().map(move |row| problem.weights.get(row));
        let terms = weights.zip(&self.squared_distances);
        terms.map(|(weight, squared)| if weight > 0.0 { weight * squared } else { 0.0 })
    }

    /// How much each candidate would lower this chunk's potential. Also records their claims.
    pub fn gains(
        &mut self,
        problem: Problem,
        candidates: &Candidates,
        scratch: &mut GainScratch,
    ) -> Result<[f64; MAX_CANDIDATES]> {
        let GainScratch { exact, filter: filter_scratch, table } = scratch;
        let Self { groups, squared_distances, contested, .. } = self;
        let first_row = self.rows.start;

        // Rule rows out by the triangle inequality, and then by the filter.
        contested.clear();
        groups.for_each_beyond(&candidates.safe_squared_radii, squared_distances, |position| {
            memory::or_unwind(memory::push(contested, (first_row + position) as u32));
        });
        if let Some(filter) = &candidates.filter {
            let limit = |row: u32| squared_distances[row as usize - first_row];
            filter.retain_within(contested, limit, filter_scratch);
        }

        let count = candidates.count;
        memory::resize(table, table.len().max(contested.len() * count + LANES), 0.0)?;
        candidates.fill_table(problem, contested, exact, table);

        self.claims.clear();
        memory::resize(&mut self.claims, self.contested.len(), 0)?;
        Ok(vectorized!(simd => self.sum_gains(simd, problem, table, count)))
    }

    /// The gains and claims of `count` candidates, from their `table` of squared distances. Those
    /// past the last candidate mean nothing.
    #[inline(always)]
    fn sum_gains<S: Simd>(
        &mut self,
        simd: S,
        problem: Problem,
        table: &[f64],
        count: usize,
    ) -> [f64; MAX_CANDIDATES] {
        let mut gains = [0.0; MAX_CANDIDATES];
        for first in (0..count).step_by(LANES) {
            let mut totals = f64x8::splat(simd, 0.0);
            for (i, (&row, claims)) in self.contested.iter().zip(&mut self.claims).enumerate() {
                let current = self.squared_distances[row as usize - self.rows.start];
                let squared = f64x8::from_slice(simd, &table[i * count + first..][..LANES]);
                let gain = f64x8::splat(simd, current) - squared;
                let is_nearer = gain.simd_gt(0.0);
                totals =
                    is_nearer.select(totals + gain * problem.weights.get(row as usize), totals);
                *claims |= (is_nearer.to_bitmask() as u32) << first;
            }
            totals.store_slice(&mut gains[first..][..LANES]);
        }
        gains
    }

    pub fn rows_claimed_by(&self, candidate: usize) -> Vec<u32> {
        let mut rows = Vec::new();
        for_each_where(
            self.claims.len(),
            |i| self.claims[i] >> candidate & 1 == 1,
            |i| rows.push(self.contested[i]),
        );
        rows
    }

    /// Assigns some of this chunk's `rows` to a new `center`, whose index is `label`.
    pub fn assign(
        &mut self,
        problem: Problem,
        rows: &RowSelection,
        center: &Points,
        label: usize,
        scratch: &mut pairwise::PairwiseScratch,
    ) -> Result<()> {
        if rows.len() == 0 {
            return Ok(());
        }
        center.for_each_query(problem.x, rows, scratch, |i, reduced| {
            let row = rows.get(i);
            let position = row - self.rows.start;
            // A distance of zero keeps a row of no weight out of every later search.
            self.squared_distances[position] = match problem.has_weight(row) {
                true => problem.metric.squared_norm(reduced[0]),
                false => 0.0,
            };
        });
        self.update_potential(problem);
        self.groups.add(label as u32, rows.iter().map(|row| row - self.rows.start))
    }
}
