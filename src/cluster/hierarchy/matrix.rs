//! Clusters as one condensed matrix of distances, updated in place.
//!
//! Row `i` holds the values to the clusters after `i`. Reading a column costs a cache miss for
//! each value, and the nearest-neighbour chain reads four for every merge. So for as long as it
//! pays, *sweeps* go along the rows only: each merges every mutually nearest pair, closes up the
//! columns, and finds the new minima on the way.

use super::Linkage;
use super::dendrogram::Merge;
use super::merging::{Clusters, Neighbor};
use crate::data::{RowSelection, at};
use crate::parallel::chunks;
use crate::simd::{prefetch, vector, vectorized};
use crate::spatial::distances::{Distances, condensed_start};
use crate::spatial::pairwise::Scratch;
use crate::{Context, Result, memory};

/// A sweep must merge one cluster in this many to beat the chain.
const SWEEP_PAYS: usize = 48;

pub(super) struct DistanceMatrix {
    linkage: Linkage,
    values: Vec<f64>,
    /// For each cluster: where its row starts, a row of the data in it, its size, and the value at
    /// which it was formed.
    starts: Vec<usize>,
    rows: Vec<u32>,
    sizes: Vec<f64>,
    floors: Vec<f64>,
    /// The clusters that the chain has left, rising.
    alive: Vec<u32>,
}

/// Two clusters to merge, the lower first.
type Pair = (usize, usize);

impl DistanceMatrix {
    pub fn new(distances: Distances, linkage: Linkage, ctx: Context) -> Result<Self> {
        const HEIGHT: usize = 384;
        let n = distances.n_rows();
        let advice =
            "Single, ward, centroid and median linkage on the rows themselves need no matrix.";
        let mut matrix = Self {
            linkage,
            values: memory::zeroed(
                1,
                condensed_start(n, n - 1),
                "The matrix of distances",
                advice,
            )?,
            starts: (0..n).map(|i| condensed_start(n, i)).collect(),
            rows: (0..n as u32).collect(),
            sizes: vec![1.0; n],
            floors: vec![0.0; n],
            alive: (0..n as u32).collect(),
        };
        let mut rows = matrix.rows_mut(0..n, n);
        let tasks = chunks(n, HEIGHT).zip(rows.chunks_mut(HEIGHT));
        ctx.for_work(n * n * distances.cost()).for_each_with(
            tasks,
            Scratch::default,
            |scratch, (part, rows)| {
                for columns in chunks(n - part.start, distances.batch())
                    .map(|c| part.start + c.start..part.start + c.end)
                {
                    let above = RowSelection::Range(part.start..part.end.min(columns.end - 1));
                    distances.visit(
                        &above,
                        &RowSelection::Range(columns.clone()),
                        scratch,
                        ctx,
                        &mut |place, values| {
                            let i = part.start + place;
                            let first = columns.start.max(part.start + place + 1);
                            let out = &mut rows[place][first - i - 1..columns.end - i - 1];
                            out.copy_from_slice(&values[first - columns.start..]);
                            if linkage.is_geometric() {
                                out.iter_mut().for_each(|value| *value *= *value);
                            }
                        },
                    )?;
                }
                ctx.advance(2.0 * (part.len() * (n - part.start)) as f64 / (n * n) as f64);
                Ok(())
            },
        )?;
        Ok(matrix)
    }

    /// A row of the data in each cluster.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// The rows of `clusters`, which rise, among `n` in all.
    fn rows_mut(&mut self, clusters: impl Iterator<Item = usize>, n: usize) -> Vec<&mut [f64]> {
        let mut rest = &mut self.values[..];
        let mut passed = 0;
        let row = |i: usize| {
            let (row, after) =
                std::mem::take(&mut rest)[self.starts[i] - passed..].split_at_mut(n - 1 - i);
            rest = after;
            passed = self.starts[i] + row.len();
            row
        };
        clusters.map(row).collect()
    }

    /// Where the value between clusters `i < j` is.
    #[inline(always)]
    fn place(&self, i: usize, j: usize) -> usize {
        self.starts[i] + (j - i - 1)
    }

    /// Merges by sweeps for as long as they pay, and renumbers the clusters that are left.
    pub fn merge_in_sweeps(&mut self, ctx: Context) -> Result<Vec<Merge>> {
        let total = self.rows.len();
        let mut merges = Vec::new();
        let mut pairs = Vec::new();
        // The geometric updates depend on the third cluster, and so on the order of the merges.
        while !self.linkage.is_geometric() && self.rows.len() > 1 {
            let ctx = ctx.for_work(self.rows.len().pow(2));
            self.merge_rows(&pairs, ctx)?;
            let (after, least) = self.merge_columns(&pairs, ctx)?;
            let mut is_taken = vec![false; least.len()];
            pairs.clear();
            for (a, &(value, b)) in after.iter().enumerate() {
                let b = b as usize;
                if b > a && value <= least[a].min(least[b]) && !is_taken[a] && !is_taken[b] {
                    is_taken[b] = true;
                    pairs.push((a, b));
                }
            }
            if pairs.len() * SWEEP_PAYS < least.len() {
                break;
            }
            for &(a, b) in &pairs {
                self.floors[a] = after[a].0.max(self.floors[a]).max(self.floors[b]);
                merges.push(Merge { a: self.rows[a], b: self.rows[b], value: self.floors[a] });
            }
            ctx.advance(pairs.len() as f64 / total as f64);
        }
        self.alive.truncate(self.rows.len());
        Ok(merges)
    }

    /// Gives row `a` of each pair the values from both to every later cluster, as those were.
    ///
    /// A row needs only later rows, so pairs go in rising order, a batch at a time through a buffer.
    fn merge_rows(&mut self, pairs: &[Pair], ctx: Context) -> Result<()> {
        const BATCH: usize = 64;
        let n = self.rows.len();
        let mut buffers = vec![Vec::new(); BATCH.min(pairs.len())];
        for batch in pairs.chunks(BATCH) {
            ctx.for_each(batch.iter().zip(&mut buffers), |(&(a, b), of_b)| {
                of_b.clear();
                memory::reserve(of_b, n - 1 - a)?;
                of_b.extend((a + 1..b).map(|c| self.values[self.place(c, b)]));
                of_b.push(0.0);
                of_b.extend_from_slice(&self.values[self.starts[b]..][..n - 1 - b]);
                Ok(())
            })?;
            let linkage = self.linkage;
            let shares: Vec<f64> =
                batch.iter().map(|&(a, b)| linkage.share(self.sizes[a], self.sizes[b])).collect();
            let rows = self.rows_mut(batch.iter().map(|pair| pair.0), n);
            ctx.for_each(
                rows.into_iter().zip(buffers.iter().zip(shares)),
                |(row, (of_b, share))| {
                    vectorized!(_simd => for (to_a, &to_b) in row.iter_mut().zip(of_b) {
                        *to_a = linkage.blend(*to_a, to_b, share);
                    });
                    Ok(())
                },
            )?;
        }
        Ok(())
    }

    /// Merges each pair's columns, drops the second of each, and renumbers. Returns each cluster's
    /// nearest among those after it, and its least value to any.
    fn merge_columns(&mut self, pairs: &[Pair], ctx: Context) -> Result<(Vec<Neighbor>, Vec<f64>)> {
        let n = self.rows.len();
        let linkage = self.linkage;
        let mut is_kept = vec![true; n];
        pairs.iter().for_each(|&(_, b)| is_kept[b] = false);
        let kept: Vec<u32> = (0..n as u32).filter(|&i| is_kept[i as usize]).collect();
        let sized: Vec<_> = pairs
            .iter()
            .map(|&(a, b)| (a, b, linkage.share(self.sizes[a], self.sizes[b])))
            .collect();
        let m = kept.len();
        let mut rows = self.rows_mut(kept.iter().map(|&i| i as usize), n);
        let mut after = vec![(f64::INFINITY, 0); m];
        // Minima are exact, so how the rows are dealt out does not matter.
        let size = m.div_ceil(16 * ctx.threads());
        let column_minima = ctx.map(chunks(m, size).zip(rows.chunks_mut(size).zip(after.chunks_mut(size))), |(part, (rows, after))| {
            let mut least = memory::filled(f64::INFINITY, m)?;
            for (new, (row, after)) in part.zip(rows.iter_mut().zip(after)) {
                ctx.check()?;
                let first = kept[new] as usize + 1;
                let later = &kept[new + 1..];
                vectorized!(_simd => {
                    if !pairs.is_empty() {
                        for &(a, b, share) in &sized[sized.partition_point(|pair| pair.0 < first)..] {
                            row[a - first] = linkage.blend(row[a - first], row[b - first], share);
                        }
                        for (place, &column) in later.iter().enumerate() { row[place] = row[column as usize - first]; }
                    }
                    for (least, &value) in least[new + 1..].iter_mut().zip(&**row) {
                        *least = if value < *least { value } else { *least };
                    }
                });
                if let Some((value, place)) = vector::least(&row[..later.len()]) {
                    *after = (value, (new + 1 + place) as u32);
                }
            }
            Ok(least)
        })?;
        let mut least: Vec<f64> = after.iter().map(|found| found.0).collect();
        for minima in column_minima {
            least.iter_mut().zip(minima).for_each(|(least, value)| *least = least.min(value));
        }
        pairs.iter().for_each(|&(a, b)| self.sizes[a] += self.sizes[b]);
        self.starts = at(&self.starts, &kept);
        self.rows = at(&self.rows, &kept);
        self.sizes = at(&self.sizes, &kept);
        self.floors = at(&self.floors, &kept);
        Ok((after, least))
    }

    /// Where the value between two clusters is, in either order.
    #[inline(always)]
    fn place_of(&self, a: u32, b: u32) -> usize {
        self.place(a.min(b) as usize, a.max(b) as usize)
    }

    /// Asks for the value between `cluster` and one that comes a little after `turn`, if that is
    /// down a column.
    #[inline(always)]
    fn look_ahead(&self, turn: usize, cluster: u32) {
        if let Some(&other) = self.alive.get(turn + 16).filter(|&&other| other < cluster) {
            prefetch(&self.values[self.place_of(other, cluster)..][..1]);
        }
    }
}

impl Clusters for DistanceMatrix {
    const BATCHES: bool = false;

    fn count(&self) -> usize {
        self.rows.len()
    }

    fn floors(&self) -> Result<Vec<f64>> {
        memory::copy(&self.floors)
    }

    fn nearest(&mut self, cluster: u32, below: f64, ctx: Context) -> Result<Option<Neighbor>> {
        ctx.check()?;
        let mut best = (below, cluster);
        for (turn, &other) in self.alive.iter().enumerate().filter(|&(_, &other)| other != cluster)
        {
            self.look_ahead(turn, cluster);
            let value = self.values[self.place_of(cluster, other)];
            if value < best.0 {
                best = (value, other);
            }
        }
        Ok(Some(best).filter(|best| best.1 != cluster))
    }

    fn merge(&mut self, a: u32, b: u32, between: f64, _: Context) -> Result<u32> {
        // The lower has the shorter column.
        let kept = a.min(b);
        let gone = a.max(b);
        self.alive.retain(|&cluster| cluster != gone);
        for (turn, &other) in self.alive.iter().enumerate().filter(|&(_, &other)| other != kept) {
            self.look_ahead(turn, kept);
            self.look_ahead(turn, gone);
            let place = self.place_of(kept, other);
            let sizes = [kept, gone, other].map(|i| self.sizes[i as usize]);
            self.values[place] = self.linkage.update(
                self.values[place],
                self.values[self.place_of(gone, other)],
                between,
                sizes,
            );
        }
        self.sizes[kept as usize] += self.sizes[gone as usize];
        Ok(kept)
    }
}
