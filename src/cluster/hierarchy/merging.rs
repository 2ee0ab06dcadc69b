//! The order in which to merge, given a way to find a cluster's nearest neighbour.
//!
//! Under a reducible linkage, any two clusters that are each other's nearest can be merged.
//! *Rounds* merge all such reciprocal pairs at once, with their searches in parallel. When rounds
//! yield too little, the *nearest-neighbour chain* (Murtagh, 1983) finishes in at most three
//! searches for each merge.
//!
//! The other linkages need the closest pair of all at each step, which a *heap* of nearest
//! neighbours gives (the generic algorithm of Müllner, 2011).

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::linkage::Linkage;
use super::merge::Merge;
use crate::simd::for_each_where;
use crate::spatial::distances::DISTANCE_OVERFLOW;
use crate::{Context, Result, memory};

/// Rounds go on while they average no more searches than this for each merge. The chain needs only
/// three, but a search in a batch is several times cheaper.
const MAX_SEARCHES_PER_MERGE: usize = 12;

/// A round searches for at least one cluster in this many, to be worth its pass over them all.
const MAX_CLUSTERS_PER_SEARCH: usize = 64;

/// The merges between two reports of progress and checks for cancellation.
const MERGES_PER_CHECK: usize = 16;

/// Another cluster, and the dissimilarity to it.
#[derive(Clone, Copy)]
pub(super) struct NearestCluster {
    pub cluster: u32,
    pub dissimilarity: f64,
}

/// Clusters that can be searched and merged. They are numbered from zero, and a merged cluster
/// keeps the number of one of its parts.
pub(super) trait Clusters {
    /// Whether [`Clusters::nearest_to_each`] is much faster than one search after another.
    const HAS_FAST_BATCHES: bool;

    /// The number of clusters before any call of [`Clusters::merge`].
    fn n_initial(&self) -> usize;

    /// The dissimilarity at which each of those clusters was formed.
    fn formed_at(&self) -> Result<Vec<f64>> {
        memory::zeros(self.n_initial())
    }

    /// The nearest other cluster, if its dissimilarity is strictly below `limit`.
    fn nearest(&mut self, cluster: u32, limit: f64, ctx: Context)
    -> Result<Option<NearestCluster>>;

    /// The nearest other cluster, however far it is.
    fn nearest_of_all(&mut self, cluster: u32, ctx: Context) -> Result<NearestCluster> {
        self.nearest(cluster, f64::INFINITY, ctx)?.ok_or(DISTANCE_OVERFLOW)
    }

    /// The nearest other cluster to each of `clusters`.
    fn nearest_to_each(&mut self, clusters: &[u32], ctx: Context) -> Result<Vec<NearestCluster>> {
        memory::try_collect(clusters.iter().map(|&cluster| self.nearest_of_all(cluster, ctx)))
    }

    /// Merges `a` and `b`, which are at `dissimilarity`, and returns the number of the result.
    fn merge(&mut self, a: u32, b: u32, dissimilarity: f64) -> u32;
}

/// Merges until one cluster is left. The merges name clusters by their numbers.
pub(super) fn merge_all<C: Clusters>(
    clusters: &mut C,
    linkage: Linkage,
    ctx: Context,
) -> Result<Vec<Merge>> {
    let n = clusters.n_initial();
    let formed_at = if linkage.is_reducible() { Some(clusters.formed_at()?) } else { None };
    let mut agglomeration = Agglomeration {
        clusters,
        formed_at,
        merges: memory::with_capacity(n)?,
        last_merged: memory::zeros(n)?,
        is_absorbed: memory::zeros(n)?,
        ctx,
    };

    if linkage.is_reducible() {
        if C::HAS_FAST_BATCHES {
            agglomeration.merge_in_rounds()?;
        }
        agglomeration.merge_by_chain()?;
    } else {
        agglomeration.merge_by_heap()?;
    }
    Ok(agglomeration.merges)
}

/// The state of the merging. *Time* is counted in merges made.
struct Agglomeration<'a, C> {
    clusters: &'a mut C,
    /// Under a reducible linkage, the dissimilarity at which each cluster was formed.
    formed_at: Option<Vec<f64>>,
    merges: Vec<Merge>,
    /// The time just after each cluster last took part in a merge.
    last_merged: Vec<u32>,
    /// Whether each cluster has been merged into one with another number.
    is_absorbed: Vec<bool>,
    ctx: Context<'a>,
}

/// What one round hands on to the next.
struct Rounds {
    /// The clusters that have not been absorbed.
    active: Vec<u32>,
    /// The clusters to search for next.
    batch: Vec<u32>,
    /// The result of each cluster's last search.
    nearest: Vec<NearestCluster>,
    /// Whether the cluster or that neighbour has merged since, which leaves only a lower bound.
    is_stale: Vec<bool>,
}

/// A cluster's nearest neighbour at some time. The fields are in the order of comparison.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HeapEntry {
    /// The dissimilarity is not negative, so it orders as its bits do.
    dissimilarity_bits: u64,
    /// The newer of two equal entries comes first.
    time: Reverse<usize>,
    cluster: u32,
    neighbor: u32,
}

impl HeapEntry {
    fn new(cluster: u32, nearest: NearestCluster, time: usize) -> Self {
        let dissimilarity_bits = nearest.dissimilarity.max(0.0).abs().to_bits();
        Self { dissimilarity_bits, time: Reverse(time), cluster, neighbor: nearest.cluster }
    }
}

impl<C: Clusters> Agglomeration<'_, C> {
    fn n_initial(&self) -> usize {
        self.is_absorbed.len()
    }

    fn time(&self) -> usize {
        self.merges.len()
    }

    fn is_done(&self) -> bool {
        self.merges.len() + 1 >= self.n_initial()
    }

    fn has_merged_since(&self, cluster: u32, time: usize) -> bool {
        self.last_merged[cluster as usize] as usize > time
    }

    /// Makes and records one merge. Returns the number of the merged cluster.
    fn merge(&mut self, a: u32, b: u32, mut dissimilarity: f64) -> Result<u32> {
        let kept = self.clusters.merge(a, b, dissimilarity);
        let absorbed = if kept == a { b } else { a };
        if let Some(formed_at) = &mut self.formed_at {
            // Rounding must not sort a merge before those that it builds on.
            dissimilarity = dissimilarity.max(formed_at[a as usize]).max(formed_at[b as usize]);
            formed_at[kept as usize] = dissimilarity;
        }

        self.merges.push(Merge { a, b, dissimilarity });
        let time = self.time();
        self.last_merged[a as usize] = time as u32;
        self.last_merged[b as usize] = time as u32;
        self.is_absorbed[absorbed as usize] = true;

        if time.is_multiple_of(MERGES_PER_CHECK) {
            self.ctx.report_progress(MERGES_PER_CHECK as f64 / self.n_initial() as f64);
            self.ctx.check_interrupt()?;
        }
        Ok(kept)
    }

    /// Merges reciprocal nearest neighbours, for as long as that is faster than the chain.
    fn merge_in_rounds(&mut self) -> Result<()> {
        let n = self.n_initial();
        let mut rounds = Rounds {
            active: memory::collect(0..n as u32)?,
            batch: memory::collect(0..n as u32)?,
            nearest: memory::filled(NearestCluster { cluster: 0, dissimilarity: 0.0 }, n)?,
            is_stale: memory::filled(false, n)?,
        };

        let mut n_searches = 0;
        while !self.is_done() && n_searches <= n + MAX_SEARCHES_PER_MERGE * self.merges.len() {
            let found = self.clusters.nearest_to_each(&rounds.batch, self.ctx)?;
            for (&cluster, nearest) in rounds.batch.iter().zip(found) {
                rounds.nearest[cluster as usize] = nearest;
            }
            n_searches += rounds.batch.len().max(rounds.min_batch_size()).max(1);

            let round_start = self.time();
            self.merge_reciprocal_pairs(&mut rounds)?;
            self.mark_stale(&mut rounds, round_start);
            rounds.complete_batch()?;
        }
        Ok(())
    }

    /// Merges the clusters that are each other's nearest, and starts the next batch with the
    /// results.
    fn merge_reciprocal_pairs(&mut self, rounds: &mut Rounds) -> Result<()> {
        let Rounds { active, batch, nearest, is_stale } = rounds;
        let round_start = self.time();
        batch.clear();
        // With ties, it is enough that b has no nearer neighbour than a.
        let is_reciprocal = |a: usize| {
            let NearestCluster { cluster: b, dissimilarity } = nearest[a];
            !is_stale[a] & (dissimilarity <= nearest[b as usize].dissimilarity)
        };
        for a in clusters_where(active, is_reciprocal)? {
            let NearestCluster { cluster: b, dissimilarity } = nearest[a as usize];
            if !self.has_merged_since(a, round_start) && !self.has_merged_since(b, round_start) {
                batch.push(self.merge(a, b, dissimilarity)?);
            }
        }
        *active = clusters_where(active, |cluster| !self.is_absorbed[cluster])?;
        Ok(())
    }

    fn mark_stale(&self, rounds: &mut Rounds, round_start: usize) {
        for &cluster in &rounds.active {
            let neighbor = rounds.nearest[cluster as usize].cluster;
            rounds.is_stale[cluster as usize] |= self.has_merged_since(cluster, round_start)
                | self.has_merged_since(neighbor, round_start);
        }
    }

    /// Follows nearest neighbours until two point at each other, merges those, and goes on from the
    /// rest of the chain.
    fn merge_by_chain(&mut self) -> Result<()> {
        let n = self.n_initial();
        // Each link has its dissimilarity to the link before it, and those fall strictly.
        let mut chain: Vec<NearestCluster> = Vec::new();
        let mut is_in_chain = memory::filled(false, n)?;
        // New chains start from each cluster in turn. That keeps the clusters similar in size,
        // which keeps the searches local.
        let mut starts = VecDeque::from(memory::collect(0..n as u32)?);

        while !self.is_done() {
            let Some(&top) = chain.last() else {
                if let Some(start) = starts.pop_front()
                    && !self.is_absorbed[start as usize]
                {
                    starts.push_back(start);
                    chain.push(NearestCluster { cluster: start, dissimilarity: f64::INFINITY });
                    is_in_chain[start as usize] = true;
                }
                continue;
            };

            // Only rounding can make an earlier link the nearest, and that counts as a tie.
            let nearer = self.clusters.nearest(top.cluster, top.dissimilarity, self.ctx)?;
            if let Some(next) = nearer.filter(|next| !is_in_chain[next.cluster as usize]) {
                memory::push(&mut chain, next)?;
                is_in_chain[next.cluster as usize] = true;
            } else {
                chain.pop();
                let previous = chain.pop().ok_or(DISTANCE_OVERFLOW)?;
                is_in_chain[top.cluster as usize] = false;
                is_in_chain[previous.cluster as usize] = false;
                self.merge(previous.cluster, top.cluster, top.dissimilarity)?;
            }
        }
        Ok(())
    }

    /// Merges the closest pair at each step.
    ///
    /// Of any two clusters, the one that searched last saw the other, so the smallest entry is
    /// never above the closest pair. It is that pair, unless its neighbour has merged since.
    fn merge_by_heap(&mut self) -> Result<()> {
        let all = memory::collect(0..self.n_initial() as u32)?;
        let found = self.clusters.nearest_to_each(&all, self.ctx)?;
        let entries =
            (0..).zip(found).map(|(cluster, nearest)| HeapEntry::new(cluster, nearest, 0));
        let mut heap = BinaryHeap::from(memory::collect(entries.map(Reverse))?);

        while let Some(Reverse(entry)) = heap.pop() {
            let HeapEntry { dissimilarity_bits, time: Reverse(time), mut cluster, neighbor } =
                entry;
            if self.has_merged_since(cluster, time) {
                continue;
            }
            if !self.has_merged_since(neighbor, time) {
                cluster = self.merge(cluster, neighbor, f64::from_bits(dissimilarity_bits))?;
            }
            if self.is_done() {
                break;
            }

            let nearest = self.clusters.nearest_of_all(cluster, self.ctx)?;
            heap.push(Reverse(HeapEntry::new(cluster, nearest, self.time())));
        }
        Ok(())
    }
}

impl Rounds {
    fn min_batch_size(&self) -> usize {
        self.active.len() / MAX_CLUSTERS_PER_SEARCH
    }

    /// Adds to the newly merged clusters the stale ones that should search again, and marks all of
    /// the batch as fresh.
    ///
    /// A stale cluster searches only if it is the nearest neighbour of a fresh one, or to fill a
    /// small batch. In many dimensions most clusters point at a few hubs, and would at once go
    /// stale again.
    fn complete_batch(&mut self) -> Result<()> {
        let min_batch_size = self.min_batch_size();
        let Self { active, batch, nearest, is_stale } = self;

        let awaits_neighbor =
            |cluster: usize| !is_stale[cluster] & is_stale[nearest[cluster].cluster as usize];
        let waiting = clusters_where(active, awaits_neighbor)?;
        memory::extend(batch, waiting.iter().map(|&cluster| nearest[cluster as usize].cluster))?;

        // Clearing the mark also keeps a cluster from being listed twice.
        let mut take_stale = |&cluster: &u32| std::mem::take(&mut is_stale[cluster as usize]);
        batch.retain(&mut take_stale);
        let shortfall = min_batch_size.saturating_sub(batch.len());
        batch.extend(active.iter().copied().filter(take_stale).take(shortfall));
        Ok(())
    }
}

/// Those of the `clusters` that pass a `test`, whose outcomes cannot be predicted.
fn clusters_where(clusters: &[u32], test: impl Fn(usize) -> bool) -> Result<Vec<u32>> {
    let mut passed = memory::with_capacity(clusters.len())?;
    for_each_where(clusters.len(), |i| test(clusters[i] as usize), |i| passed.push(clusters[i]));
    Ok(passed)
}
