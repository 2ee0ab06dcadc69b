//! Nearest-cluster searches among [centroids](super::centroids), for Ward, centroid and median
//! linkage in O(n d) memory.
//!
//! No inverse weight exceeds a known maximum, so a limit on the dissimilarity gives a limit on the
//! Euclidean distance between centres. Searches prune by that: on a KD-tree whose points move as
//! clusters merge, for as long as a tree is faster, and otherwise by brute force at O(n d) each.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use fearless_simd::{f64x8, mask64x8};

use super::centroids::{Centroids, dissimilarity};
use super::linkage::Linkage;
use super::merging::{Clusters, NearestCluster};
use crate::data::block::{Block, LoadMode};
use crate::data::tile::{MAX_LANES, Panels, sweep_panel};
use crate::data::{RowSelection, values_at};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::term::SquaredDifference;
use crate::simd::{
    ExtractToken, Select, Simd, SimdBase, SimdMask, lanes, load, set_bits, store, vector,
    vectorized,
};
use crate::spatial::distances::DISTANCE_OVERFLOW;
use crate::spatial::kd_tree::{Child, KdTree, QueryBox, SearchStack, Visitor, WIDTH};
use crate::spatial::nearest::tree_if_faster;
use crate::spatial::pairwise::ReferenceSet;
use crate::{Context, Data, MatrixView, Metric, Result, memory};

/// Brute force pays for every empty slot in every search, so they are dropped once there is one for
/// this many clusters. A tree is rebuilt only when half its slots are empty. Both are heuristics.
const CLUSTERS_PER_EMPTY_SLOT: usize = 16;

/// The rough cost of one search of the tree for each feature, in multiply-adds, for choosing a number
/// of threads.
const TREE_SEARCH_COST: usize = 2000;

/// The slots that the tiles get through while a search of the tree visits one child. In 16
/// dimensions 128 was faster than 32 or 64, and in 2 dimensions all three were alike.
const SLOTS_PER_VISIT: usize = 128;

/// Refitting the boxes above one slot costs about as much as refitting all the boxes does for this
/// many slots. It is a heuristic.
const SLOTS_PER_PATH_REFIT: usize = 32;

/// The searches of the tree between two checks for cancellation.
const TREE_SEARCHES_PER_CHECK: usize = 16;

/// A batch that is shrunk to give every thread one stays a multiple of this, to fill its vectors.
const BATCH_SIZE_STEP: usize = 16;

/// The slots that meet a panel of queries between two updates of its limits. It is a heuristic, and
/// a whole number of tiles.
const STRIP_SLOTS: usize = 64;

/// A filter multiplies where the dissimilarity divides, so it allows for a few roundings.
const FILTER_SLACK: f64 = 1.0 + 8.0 * f64::EPSILON;

/// Centroids that can be searched. A merge empties a slot, and the slots are compacted whenever
/// enough of them are empty.
pub(super) struct CentroidSearch {
    centroids: Centroids,
    /// The cluster in each slot, and the slot of each cluster.
    cluster_in_slot: Vec<u32>,
    slot_of_cluster: Vec<u32>,
    /// The inverse weight in each slot. It is NaN if the slot is empty, which fails every
    /// comparison, and so is a last vector of padding.
    inverse_weights: Vec<f64>,
    /// An upper bound on those.
    max_inverse_weight: f64,
    /// With a tree, an upper bound on those in each child. They only fall as clusters merge.
    child_inverse_weights: Vec<[f64; WIDTH]>,
    n_active: usize,
    /// A tree of the centres, whose positions are the slots.
    tree: Option<KdTree>,
    /// The slots that merges have changed since the tree was last brought up to date.
    changed_slots: Vec<u32>,
    stack: SearchStack,
}

/// One search, with the nearest cluster that it has found so far.
struct Query<'a> {
    clusters: &'a CentroidSearch,
    slot: usize,
    /// The dissimilarity to `nearest`, or the limit of the search while there is none.
    dissimilarity: f64,
    /// The slot of the nearest cluster.
    nearest: Option<u32>,
    /// The children of the tree that it has visited.
    n_visits: usize,
}

impl Query<'_> {
    /// Considers the cluster in `slot`, whose centre is at this squared distance.
    #[inline(always)]
    fn offer(&mut self, slot: usize, squared_distance: f64) {
        let inverse_weights = &self.clusters.inverse_weights;
        let sum = inverse_weights[self.slot] + inverse_weights[slot];
        let candidate = dissimilarity(squared_distance, sum);
        if candidate < self.dissimilarity && slot != self.slot {
            self.dissimilarity = candidate;
            self.nearest = Some(slot as u32);
        }
    }

    /// Times the sum of two inverse weights, this bounds the squared distance to a nearer cluster.
    #[inline(always)]
    fn limit_per_weight(&self) -> f64 {
        if self.dissimilarity > 0.0 { 0.5 * FILTER_SLACK * self.dissimilarity } else { -1.0 }
    }

    /// Considers the clusters in `slots`, one at a time.
    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, slots: Range<usize>) {
        let centers = self.clusters.centroids.centers();
        let center = centers.row(self.slot);
        let mut limit = self.limit();
        for slot in slots {
            let squared_distance = vector::squared_distance(simd, center, centers.row(slot));
            if squared_distance < limit {
                self.offer(slot, squared_distance);
                limit = self.limit();
            }
        }
    }

    fn search_tree(&mut self, tree: &KdTree, stack: &mut SearchStack) -> Option<NearestCluster> {
        let center = QueryBox::point(self.clusters.centroids.centers().row(self.slot));
        vectorized!(simd => tree.search(simd, Metric::Euclidean.into(), center, stack, self));
        self.result()
    }

    fn result(&self) -> Option<NearestCluster> {
        let cluster = self.clusters.cluster_in_slot[self.nearest? as usize];
        Some(NearestCluster { cluster, dissimilarity: self.dissimilarity })
    }
}

impl Visitor for Query<'_> {
    /// The squared distance between centres at which even the lightest cluster would be no nearer.
    #[inline(always)]
    fn limit(&self) -> f64 {
        let max_sum = self.clusters.inverse_weights[self.slot] + self.clusters.max_inverse_weight;
        (0.5 * self.dissimilarity * max_sum).min(f64::MAX)
    }

    #[inline(always)]
    fn prunes(&mut self, child: Child, bound: f64) -> bool {
        let theirs = self.clusters.child_inverse_weights[child.node][child.lane];
        let max_sum = self.clusters.inverse_weights[self.slot] + theirs;
        let prunes = bound >= 0.5 * self.dissimilarity * max_sum;
        self.n_visits += usize::from(!prunes);
        prunes
    }

    #[inline(always)]
    fn visit_points<S: Simd>(&mut self, first: usize, squared_distances: f64x8<S>, within: u64) {
        if within == 0 {
            return;
        }
        // Which lane is nearest cannot be predicted, so the rest has no branches.
        let simd = squared_distances.token();
        let inverse_weights = &self.clusters.inverse_weights;
        let sums = f64x8::from_slice(simd, &inverse_weights[first..][..WIDTH])
            + inverse_weights[self.slot];
        let own_lane = 1 << self.slot.wrapping_sub(first).min(WIDTH);
        let candidates = mask64x8::from_bitmask(simd, within & !own_lane)
            .select(squared_distances * 2.0 / sums, f64x8::splat(simd, f64::INFINITY));

        let least = candidates.reduce_min();
        let slot = first + candidates.simd_eq(least).to_bitmask().trailing_zeros() as usize;
        let is_nearer = least < self.dissimilarity;
        self.nearest = select_unpredictable(is_nearer, Some(slot as u32), self.nearest);
        self.dissimilarity = select_unpredictable(is_nearer, least, self.dissimilarity);
    }
}

impl CentroidSearch {
    /// A cluster for each row of `x`. Clusters are numbered in the order of the tree if there is
    /// one, so this also returns the row of each.
    pub fn new(x: Data, linkage: Linkage, ctx: Context) -> Result<(Self, Vec<u32>)> {
        let n = x.n_rows();
        let mut centroids = Centroids::new(x, linkage)?;
        let tree = tree_if_faster(centroids.centers().into(), Metric::Euclidean.into(), ctx)?;
        let rows = match &tree {
            Some(tree) => {
                centroids.select(tree.rows())?;
                memory::copy(tree.rows())?
            }
            None => memory::collect(0..n as u32)?,
        };

        let mut clusters = Self {
            centroids,
            cluster_in_slot: memory::collect(0..n as u32)?,
            slot_of_cluster: memory::collect(0..n as u32)?,
            inverse_weights: memory::collect(std::iter::repeat_n(1.0, n).chain([f64::NAN; WIDTH]))?,
            max_inverse_weight: 1.0,
            child_inverse_weights: Vec::new(),
            n_active: n,
            tree,
            changed_slots: memory::with_capacity(2 * n)?,
            stack: SearchStack::default(),
        };
        clusters.bound_child_weights()?;
        Ok((clusters, rows))
    }

    /// Takes in the merges since the last search.
    fn prepare_to_search(&mut self, ctx: Context) -> Result<()> {
        self.compact_if_needed(ctx)?;
        if let Some(tree) = &mut self.tree {
            let refits_all = self.changed_slots.len() * SLOTS_PER_PATH_REFIT > tree.rows().len();
            for slot in self.changed_slots.iter().map(|&slot| slot as usize) {
                let is_empty = self.inverse_weights[slot].is_nan();
                let center = self.centroids.centers().row(slot);
                match (refits_all, is_empty) {
                    (true, _) => {
                        tree.write_point(slot, |dim| if is_empty { f64::NAN } else { center[dim] })
                    }
                    (false, true) => tree.remove_point(slot),
                    (false, false) => tree.move_point(slot, center),
                }
            }
            if refits_all {
                tree.fit_all_boxes(ctx.for_work(8 * self.centroids.centers().values().len()))?;
            }
        }
        self.changed_slots.clear();
        Ok(())
    }

    /// Drops the empty slots, if they slow the searches by more than dropping them costs.
    fn compact_if_needed(&mut self, ctx: Context) -> Result<()> {
        let n_slots = self.cluster_in_slot.len();
        let max_empty = match self.tree {
            Some(_) => self.n_active,
            None => self.n_active / CLUSTERS_PER_EMPTY_SLOT,
        };
        if n_slots <= self.n_active + max_empty {
            return Ok(());
        }

        let is_occupied = |&slot: &u32| !self.inverse_weights[slot as usize].is_nan();
        let occupied = memory::collect((0..n_slots as u32).filter(is_occupied))?;
        self.select_slots(&occupied)?;
        if self.tree.is_some() {
            self.build_tree(ctx)?;
        }
        Ok(())
    }

    /// Builds the tree of the slots, none of which may be empty, and puts them in its order.
    fn build_tree(&mut self, ctx: Context) -> Result<()> {
        let tree = KdTree::new(self.centroids.centers(), ctx)?;
        self.select_slots(tree.rows())?;
        self.tree = Some(tree);
        self.bound_child_weights()
    }

    fn bound_child_weights(&mut self) -> Result<()> {
        let Some(tree) = &self.tree else { return Ok(()) };
        let max =
            |slots: Range<usize>| self.inverse_weights[slots].iter().copied().fold(0.0, f64::max);
        self.child_inverse_weights = tree.summarise(max, f64::max)?;
        Ok(())
    }

    /// Keeps only `slots`, which are numbered afresh in that order.
    fn select_slots(&mut self, slots: &[u32]) -> Result<()> {
        self.changed_slots.clear();
        self.centroids.select(slots)?;
        let clusters = slots.iter().map(|&slot| self.cluster_in_slot[slot as usize]);
        self.cluster_in_slot = memory::collect(clusters)?;
        for (&cluster, slot) in self.cluster_in_slot.iter().zip(0..) {
            self.slot_of_cluster[cluster as usize] = slot;
        }

        let inverse_weights = (0..slots.len()).map(|slot| self.centroids.inverse_weight(slot));
        self.inverse_weights = memory::collect(inverse_weights.chain([f64::NAN; WIDTH]))?;
        self.max_inverse_weight = self.inverse_weights.iter().copied().fold(0.0, f64::max);
        Ok(())
    }

    /// A search for the nearest cluster to `cluster`, strictly below `limit`.
    fn query(&self, cluster: u32, limit: f64) -> Query<'_> {
        let slot = self.slot_of_cluster[cluster as usize] as usize;
        Query { clusters: self, slot, dissimilarity: limit, nearest: None, n_visits: 0 }
    }

    /// One search by brute force, with the slots shared among the threads.
    fn scan_all(&self, cluster: u32, limit: f64, ctx: Context) -> Result<Option<NearestCluster>> {
        let n_slots = self.cluster_in_slot.len();
        let n_features = self.centroids.centers().n_cols();
        let ctx = ctx.for_work(n_slots * (n_features + 8));
        let found = ctx.map(chunks(n_slots, rows_per_task(4 * n_features)), |slots| {
            let mut query = self.query(cluster, limit);
            vectorized!(simd => query.scan(simd, slots));
            Ok(query.result())
        })?;
        Ok(found.into_iter().flatten().min_by(|a, b| a.dissimilarity.total_cmp(&b.dissimilarity)))
    }

    /// Searches the tree for each of `batch`, and adds the children visited to `n_visits`.
    fn search_batch_in_tree(
        &self,
        tree: &KdTree,
        batch: &[u32],
        stack: &mut SearchStack,
        n_visits: &AtomicUsize,
        ctx: Context,
    ) -> Result<Vec<Option<NearestCluster>>> {
        let mut found = Vec::with_capacity(batch.len());
        let mut n_batch_visits = 0;
        for clusters in batch.chunks(TREE_SEARCHES_PER_CHECK) {
            ctx.check_interrupt()?;
            for &cluster in clusters {
                let mut query = self.query(cluster, f64::INFINITY);
                found.push(query.search_tree(tree, stack));
                n_batch_visits += query.n_visits;
            }
        }
        n_visits.fetch_add(n_batch_visits, Ordering::Relaxed);
        Ok(found)
    }

    /// Searches for a whole batch by brute force, as all the slots stream past it in tiles.
    fn search_batch_in_tiles(
        &self,
        batch: &[u32],
        (block, panels): &mut (Block<f64>, Panels<f64>),
        ctx: Context,
    ) -> Result<Vec<Option<NearestCluster>>> {
        let centers = self.centroids.centers();
        let batch_slots = values_at(&self.slot_of_cluster, batch);
        block.load(centers.into(), &RowSelection::List(&batch_slots), LoadMode::PLAIN);
        panels.pack(block.dense());
        let mut queries: Vec<Query> =
            batch.iter().map(|&cluster| self.query(cluster, f64::INFINITY)).collect();

        for slots in chunks(centers.n_rows(), STRIP_SLOTS) {
            ctx.check_interrupt()?;
            vectorized!(simd => self.sweep_strip(simd, slots, panels, &mut queries));
        }
        Ok(queries.iter().map(Query::result).collect())
    }

    /// Offers the `queries`, whose centres are in `panels`, those of `slots` that may be nearer.
    #[inline(always)]
    fn sweep_strip<S: Simd>(
        &self,
        simd: S,
        slots: Range<usize>,
        panels: &Panels<f64>,
        queries: &mut [Query],
    ) {
        let n_lanes = lanes::<S, f64>();
        let centers = self.centroids.centers();
        let values = &centers.values()[slots.start * centers.n_cols()..];
        let strip = MatrixView::from_prefix(values, slots.len(), centers.n_cols());
        let strip_weights = &self.inverse_weights[slots.clone()];

        let mut table = [[0.0; MAX_LANES]; STRIP_SLOTS];
        let mut masks = [0; STRIP_SLOTS];
        for (panel, queries) in panels.iter(simd).zip(queries.chunks_mut(2 * n_lanes)) {
            // The padding fails every comparison.
            let mut weights = [f64::NAN; MAX_LANES];
            let mut limits = [f64::NAN; MAX_LANES];
            for (lane, query) in queries.iter().enumerate() {
                weights[lane] = self.inverse_weights[query.slot];
                limits[lane] = query.limit_per_weight();
            }

            let mut with_candidates = 0;
            sweep_panel::<S, f64, SquaredDifference>(
                simd,
                strip,
                panel,
                #[inline(always)]
                |i, squares| {
                    let mut mask = 0;
                    for (half, squares) in squares.into_iter().enumerate() {
                        let first = half * n_lanes;
                        let sums = load(simd, &weights[first..]) + strip_weights[i];
                        let limits = sums * load(simd, &limits[first..]);
                        mask |= squares.simd_le(limits).to_bitmask() << first;
                        store(squares, &mut table[i % STRIP_SLOTS][first..]);
                    }
                    masks[i % STRIP_SLOTS] = mask;
                    with_candidates |= u64::from(mask != 0) << i;
                },
            );
            for i in set_bits(with_candidates) {
                for lane in set_bits(masks[i]) {
                    queries[lane].offer(slots.start + i, table[i][lane]);
                }
            }
        }
    }
}

impl Clusters for CentroidSearch {
    const HAS_FAST_BATCHES: bool = true;

    fn n_initial(&self) -> usize {
        self.slot_of_cluster.len()
    }

    fn nearest(
        &mut self,
        cluster: u32,
        limit: f64,
        ctx: Context,
    ) -> Result<Option<NearestCluster>> {
        self.prepare_to_search(ctx)?;
        let Some(tree) = &self.tree else { return self.scan_all(cluster, limit, ctx) };

        let mut stack = std::mem::take(&mut self.stack);
        let found = self.query(cluster, limit).search_tree(tree, &mut stack);
        self.stack = stack;
        Ok(found)
    }

    fn nearest_to_each(&mut self, clusters: &[u32], ctx: Context) -> Result<Vec<NearestCluster>> {
        self.prepare_to_search(ctx)?;
        let centers = self.centroids.centers();
        let search_cost = match self.tree {
            Some(_) => TREE_SEARCH_COST * centers.n_cols(),
            None => centers.values().len() / 2,
        };
        let ctx = ctx.for_work(clusters.len() * search_cost);
        let n_batches = clusters.len().div_ceil(ReferenceSet::batch_size(centers.into())).max(1);
        let n_batches = n_batches.next_multiple_of(ctx.threads());
        let batch_size =
            clusters.len().div_ceil(n_batches).max(1).next_multiple_of(BATCH_SIZE_STEP);

        let batches = clusters.chunks(batch_size);
        let n_visits = AtomicUsize::new(0);
        let found = match &self.tree {
            Some(tree) => ctx.map_with(batches, SearchStack::default, |stack, batch| {
                self.search_batch_in_tree(tree, batch, stack, &n_visits, ctx)
            })?,
            None => ctx.map_with(batches, Default::default, |scratch, batch| {
                self.search_batch_in_tiles(batch, scratch, ctx)
            })?,
        };
        // Searches reach farther as clusters grow, and in the end the tiles are faster.
        if n_visits.into_inner() * SLOTS_PER_VISIT > clusters.len() * self.n_active {
            self.tree = None;
        }
        memory::try_collect(found.into_iter().flatten().map(|found| found.ok_or(DISTANCE_OVERFLOW)))
    }

    fn merge(&mut self, a: u32, b: u32, _: f64) -> u32 {
        // The larger cluster keeps its slot: its centre moves less, so it stretches its leaf less.
        let a = self.slot_of_cluster[a as usize] as usize;
        let b = self.slot_of_cluster[b as usize] as usize;
        let b_is_larger = self.centroids.size(a) < self.centroids.size(b);
        let (kept, absorbed) = if b_is_larger { (b, a) } else { (a, b) };

        self.centroids.merge(kept, absorbed);
        self.inverse_weights[kept] = self.centroids.inverse_weight(kept);
        self.inverse_weights[absorbed] = f64::NAN;
        self.n_active -= 1;

        self.changed_slots.extend([absorbed as u32, kept as u32]);
        self.cluster_in_slot[kept]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn every_search_finds_the_nearest_cluster_as_clusters_merge() {
        let ctx = Context::default();
        let n = 75;
        for (hazard, linkage, has_tree) in [
            (Hazard::None, Linkage::Ward, true),
            (Hazard::None, Linkage::Ward, false),
            (Hazard::Ties, Linkage::Centroid, true),
            (Hazard::Duplicates, Linkage::Median, true),
            (Hazard::MixedUnits, Linkage::Centroid, false),
            (Hazard::WildRow, Linkage::Ward, true),
        ] {
            let x = testing::table(hazard, n, 3, 0);
            let (mut clusters, rows) = CentroidSearch::new(x.view().into(), linkage, ctx).unwrap();
            clusters.tree = None;
            if has_tree {
                clusters.build_tree(ctx).unwrap();
            }

            // The same clusters, in slots that never move.
            let mut plain = Centroids::new(x.view().into(), linkage).unwrap();
            plain.select(&rows).unwrap();
            let mut active: Vec<u32> = (0..n as u32).collect();
            while active.len() > 1 {
                let a = active[active.len() * 2 / 3];
                let to = |other: u32| plain.dissimilarity(a as usize, other as usize);
                let others = active.iter().filter(|&&other| other != a);
                let min = others.map(|&other| to(other)).fold(f64::INFINITY, f64::min);

                if has_tree && clusters.tree.is_none() {
                    clusters.select_slots(&values_at(&clusters.slot_of_cluster, &active)).unwrap();
                    clusters.build_tree(ctx).unwrap();
                }
                let alone = clusters.nearest_of_all(a, ctx).unwrap();
                let in_batch = clusters.nearest_to_each(&[active[0], a], ctx).unwrap()[1];
                for found in [alone, in_batch] {
                    assert!(found.cluster != a && active.contains(&found.cluster));
                    assert!((found.dissimilarity - min).abs() <= 1e-12 * min);
                    assert!(to(found.cluster) - min <= 1e-12 * min);
                }

                let kept = clusters.merge(a, alone.cluster, min);
                let absorbed = if kept == a { alone.cluster } else { a };
                plain.merge(kept as usize, absorbed as usize);
                active.retain(|&cluster| cluster != absorbed);
            }
        }
    }
}
