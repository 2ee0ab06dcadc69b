//! The order in which to merge, given a way to find a cluster's nearest neighbour.
//!
//! Under a reducible linkage any two mutual neighbours can be merged. *Rounds* merge all such
//! pairs at once, with their searches side by side. When rounds yield too little, the
//! *nearest-neighbour chain* (Murtagh, 1983) finishes in at most three searches a merge. The other
//! linkages need the closest pair at each step, which a *heap* of nearest neighbours gives
//! (Müllner, 2011).

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::dendrogram::Merge;
use super::{Linkage, OVERFLOW};
use crate::{Context, Result, memory};

/// Rounds must make a merge for this many searches. The chain needs only three, but a search in a
/// batch is several times cheaper.
const SEARCHES_PER_MERGE: usize = 12;

/// A round searches for at least one cluster in this many, to be worth its pass over them all.
const SMALLEST_BATCH: usize = 64;

/// A value, and the cluster that lies at it.
pub(super) type Neighbor = (f64, u32);

/// Clusters numbered from zero. A merged cluster keeps the number of one of its parts.
pub(super) trait Clusters {
    /// Whether [`Clusters::all_nearest`] is much quicker than one search after another.
    const BATCHES: bool;

    /// How many there were at first.
    fn count(&self) -> usize;

    /// The height, as a value, at which each was formed.
    fn floors(&self) -> Result<Vec<f64>> {
        memory::zeros(self.count())
    }

    /// The nearest other cluster, if it is strictly `below` a value.
    fn nearest(&mut self, cluster: u32, below: f64, ctx: Context) -> Result<Option<Neighbor>>;

    /// The nearest other cluster of each of `clusters`.
    fn all_nearest(&mut self, clusters: &[u32], ctx: Context) -> Result<Vec<Neighbor>> {
        memory::try_collect(clusters.iter().map(|&cluster| nearest_of(self, cluster, ctx)))
    }

    /// Merges two that lie at `value`, and returns the number of the result.
    fn merge(&mut self, a: u32, b: u32, value: f64, ctx: Context) -> Result<u32>;
}

fn nearest_of<C: Clusters + ?Sized>(
    clusters: &mut C,
    cluster: u32,
    ctx: Context,
) -> Result<Neighbor> {
    clusters.nearest(cluster, f64::INFINITY, ctx)?.ok_or(OVERFLOW)
}

/// Merges until one cluster is left.
pub(super) fn merge_all<C: Clusters>(
    clusters: &mut C,
    linkage: Linkage,
    ctx: Context,
) -> Result<Vec<Merge>> {
    let n = clusters.count();
    let floors = linkage.is_reducible().then(|| clusters.floors()).transpose()?;
    let mut run = Run {
        clusters,
        floors,
        merges: memory::with_capacity(n)?,
        changed: memory::zeros(n)?,
        is_gone: memory::zeros(n)?,
        ctx,
    };
    if !linkage.is_reducible() {
        run.by_heap()?;
    } else {
        if C::BATCHES {
            run.by_rounds()?;
        }
        run.by_chain()?;
    }
    Ok(run.merges)
}

struct Run<'a, C> {
    clusters: &'a mut C,
    /// Under a reducible linkage, the value at which each cluster was formed.
    floors: Option<Vec<f64>>,
    merges: Vec<Merge>,
    /// How many merges had been made when each cluster last took part in one.
    changed: Vec<u32>,
    is_gone: Vec<bool>,
    ctx: Context<'a>,
}

impl<C: Clusters> Run<'_, C> {
    fn is_done(&self) -> bool {
        self.merges.len() + 1 >= self.is_gone.len()
    }

    fn changed_since(&self, cluster: u32, time: usize) -> bool {
        self.changed[cluster as usize] as usize > time
    }

    fn merge(&mut self, a: u32, b: u32, mut value: f64) -> Result<u32> {
        let kept = self.clusters.merge(a, b, value, self.ctx)?;
        if let Some(floors) = &mut self.floors {
            // Rounding must not sort a merge before those that it builds on.
            value = value.max(floors[a as usize]).max(floors[b as usize]);
            floors[kept as usize] = value;
        }
        self.merges.push(Merge { a, b, value });
        (self.changed[a as usize], self.changed[b as usize]) =
            (self.merges.len() as u32, self.merges.len() as u32);
        self.is_gone[(a ^ b ^ kept) as usize] = true;
        if self.merges.len().is_multiple_of(16) {
            self.ctx.advance(16.0 / self.is_gone.len() as f64);
            self.ctx.check()?;
        }
        Ok(kept)
    }

    /// A neighbour that has since merged leaves its value behind as a lower bound. Such a *stale*
    /// cluster searches again only if it is new, or another is waiting on its answer: in many
    /// dimensions most point at a few hubs, and would go stale again at once.
    fn by_rounds(&mut self) -> Result<()> {
        let n = self.is_gone.len();
        let mut alive = memory::collect(0..n as u32)?;
        let mut batch = memory::copy(&alive)?;
        let mut nearest = memory::filled((0.0, 0), n)?;
        let mut is_stale = memory::filled(false, n)?;
        let mut searches = 0;
        while !self.is_done() && searches <= n + SEARCHES_PER_MERGE * self.merges.len() {
            for (&cluster, found) in batch.iter().zip(self.clusters.all_nearest(&batch, self.ctx)?)
            {
                nearest[cluster as usize] = found;
            }
            searches += batch.len().max(alive.len() / SMALLEST_BATCH).max(1);
            let start = self.merges.len();
            batch.clear();
            for &a in alive.iter().filter(|&&a| !is_stale[a as usize]) {
                // With ties, it is enough that b has no nearer neighbour than a.
                let (value, b) = nearest[a as usize];
                if value <= nearest[b as usize].0
                    && !self.changed_since(a, start)
                    && !self.changed_since(b, start)
                {
                    batch.push(self.merge(a, b, value)?);
                }
            }
            alive.retain(|&cluster| !self.is_gone[cluster as usize]);
            for &a in &alive {
                is_stale[a as usize] |= self.changed_since(a, start)
                    || self.changed_since(nearest[a as usize].1, start);
            }
            batch.extend(
                alive.iter().filter(|&&a| !is_stale[a as usize]).map(|&a| nearest[a as usize].1),
            );
            batch.retain(|&cluster| std::mem::take(&mut is_stale[cluster as usize]));
            let room = (alive.len() / SMALLEST_BATCH).saturating_sub(batch.len());
            batch.extend(
                alive.iter().filter(|&&a| std::mem::take(&mut is_stale[a as usize])).take(room),
            );
        }
        Ok(())
    }

    fn by_chain(&mut self) -> Result<()> {
        let n = self.is_gone.len();
        // Each link is a cluster, and its value to the link before, which falls strictly.
        let mut chain: Vec<Neighbor> = Vec::new();
        let mut is_linked = memory::filled(false, n)?;
        let mut starts = VecDeque::from(memory::collect(0..n as u32)?);
        while !self.is_done() {
            let Some(&(value, top)) = chain.last() else {
                // Taking turns keeps the clusters of a size, which keeps searches local.
                if let Some(start) =
                    starts.pop_front().filter(|&start| !self.is_gone[start as usize])
                {
                    starts.push_back(start);
                    chain.push((f64::INFINITY, start));
                    is_linked[start as usize] = true;
                }
                continue;
            };
            match self.clusters.nearest(top, value, self.ctx)? {
                // Only rounding can bring an earlier link nearer.
                Some((value, next)) if !is_linked[next as usize] => {
                    memory::push(&mut chain, (value, next))?;
                    is_linked[next as usize] = true;
                }
                _ => {
                    chain.pop();
                    let (_, before) = chain.pop().ok_or(OVERFLOW)?;
                    (is_linked[top as usize], is_linked[before as usize]) = (false, false);
                    self.merge(before, top, value)?;
                }
            }
        }
        Ok(())
    }

    /// Of any two clusters, the one that searched last saw the other, so the least entry is never
    /// above the closest pair. It is that pair, unless its neighbour has changed since.
    fn by_heap(&mut self) -> Result<()> {
        let entry = |cluster: u32, (value, other): Neighbor, time: usize| {
            Reverse((value.max(0.0).abs().to_bits(), Reverse(time), cluster, other))
        };
        let all = memory::collect(0..self.is_gone.len() as u32)?;
        let found = self.clusters.all_nearest(&all, self.ctx)?;
        let entries = all.into_iter().zip(found).map(|(cluster, found)| entry(cluster, found, 0));
        let mut heap = BinaryHeap::from(memory::collect(entries)?);
        while let Some(Reverse((bits, Reverse(time), mut cluster, other))) = heap.pop() {
            if self.changed_since(cluster, time) {
                continue;
            }
            if !self.changed_since(other, time) {
                cluster = self.merge(cluster, other, f64::from_bits(bits))?;
            }
            if self.is_done() {
                break;
            }
            heap.push(entry(
                cluster,
                nearest_of(self.clusters, cluster, self.ctx)?,
                self.merges.len(),
            ));
        }
        Ok(())
    }
}
