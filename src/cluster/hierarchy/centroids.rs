//! Clusters as points with sizes, for Ward, centroid and median linkage in O(n d) memory.
//!
//! The value between two is 2 |a - b|² / (spread a + spread b). A cluster's *spread* is one over
//! its size under Ward's linkage, and otherwise 1.

use fearless_simd::f64x8;

use super::merging::{Clusters, Neighbor};
use super::{Linkage, OVERFLOW};
use crate::data::block::{Block, Reading};
use crate::data::{RowSelection, Weights, at, origin};
use crate::neighbors::{TREE_DIMS, tree};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::{Simd, for_each_bit, vector, vectorized};
use crate::spatial::kd_tree::{Child, Frame, KdTree, Visitor};
use crate::spatial::pairwise::{Scratch, Targets};
use crate::{Context, Data, Matrix, Metric, Result, memory};

/// The points and sizes of clusters, in slots.
pub(super) struct Points {
    linkage: Linkage,
    centres: Matrix<f64>,
    sizes: Vec<f64>,
}

impl Points {
    /// The rows `selection` of `x`, about a point among them, so that an offset costs the means no digits.
    pub fn new(x: Data, selection: &RowSelection, linkage: Linkage) -> Result<Self> {
        let advice = "Use fewer features, or single linkage.";
        let mut centres =
            Matrix::zeros(selection.len(), x.n_cols(), "The table of centroids", advice)?;
        let origin = origin::for_dense_rows(x, Weights::UNIT);
        let mut block = Block::default();
        for (part, out) in chunks(selection.len(), 256).zip(centres.chunks_mut(256)) {
            block.load(
                x,
                &selection.slice(part),
                Reading::Dense { origin: Some(&origin), scale: 1.0 },
            );
            out.copy_from_slice(block.dense().values());
        }
        Ok(Self { linkage, centres, sizes: memory::filled(1.0, selection.len())? })
    }

    #[inline(always)]
    fn spread(&self, slot: usize) -> f64 {
        if self.linkage == Linkage::Ward { self.sizes[slot].recip() } else { 1.0 }
    }

    /// The value between two slots.
    pub fn value(&self, a: usize, b: usize) -> f64 {
        let square = vectorized!(simd => vector::squared_distance(simd, self.centres.row(a), self.centres.row(b)));
        2.0 * square / (self.spread(a) + self.spread(b))
    }

    /// Makes slot `a` the two merged.
    pub fn absorb(&mut self, a: usize, b: usize) {
        let share = self.linkage.share(self.sizes[a], self.sizes[b]);
        let d = self.centres.n_cols();
        let values = self.centres.values_mut();
        for j in 0..d {
            values[a * d + j] += share * (values[b * d + j] - values[a * d + j]);
        }
        self.sizes[a] += self.sizes[b];
    }
}

/// Points that can be searched. Slots are renumbered whenever enough of them have emptied.
pub(super) struct Centroids {
    points: Points,
    /// For each slot: its cluster, and its spread, which is NaN if it is empty.
    clusters: Vec<u32>,
    spreads: Vec<f64>,
    /// No spread is greater.
    widest: f64,
    slot_of: Vec<u32>,
    n_alive: usize,
    /// In few dimensions, a tree whose positions are the slots.
    tree: Option<KdTree>,
    stack: Vec<Frame>,
}

/// The nearest found so far to the cluster in one slot.
struct Best<'a> {
    centroids: &'a Centroids,
    slot: usize,
    value: f64,
    other: Option<u32>,
}

impl Best<'_> {
    fn found(&self) -> Option<Neighbor> {
        self.other.map(|other| (self.value, other))
    }
}

impl Best<'_> {
    #[inline(always)]
    fn offer(&mut self, slot: usize, square: f64) {
        let value =
            2.0 * square / (self.centroids.spreads[self.slot] + self.centroids.spreads[slot]);
        if value < self.value && slot != self.slot {
            self.value = value;
            self.other = Some(self.centroids.clusters[slot]);
        }
    }
}

impl Visitor for Best<'_> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        (0.5 * self.value * (self.centroids.spreads[self.slot] + self.centroids.widest))
            .min(f64::MAX)
    }

    #[inline(always)]
    fn skips(&mut self, _: Child, bound: f64) -> bool {
        bound >= self.limit()
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, first: usize, squares: f64x8<S>, within: u64) {
        for_each_bit(
            within,
            #[inline(always)]
            |lane| self.offer(first + lane, squares[lane]),
        );
    }
}

impl Centroids {
    /// Also returns the row of `x` behind each cluster: they are numbered in the tree's order.
    pub fn new(x: Data, linkage: Linkage, ctx: Context) -> Result<(Self, Vec<u32>)> {
        let n = x.n_rows();
        let all = memory::collect(0..n as u32)?;
        let mut new = Self {
            points: Points::new(x, &RowSelection::Range(0..n), linkage)?,
            clusters: memory::copy(&all)?,
            spreads: memory::filled(1.0, n)?,
            widest: 1.0,
            slot_of: memory::copy(&all)?,
            n_alive: n,
            tree: None,
            stack: Vec::new(),
        };
        if x.n_cols() <= TREE_DIMS {
            let centres = new.points.centres.view();
            let tree = KdTree::new(centres, ctx)?;

            if tree::pays(
                &tree,
                centres.into(),
                Metric::Euclidean.into(),
                tree::EXACT_ROWS_PER_VISIT,
                ctx,
            ) {
                new.keep(tree.rows())?;
                new.tree = Some(tree);
            }
        }
        new.slot_of.clone_from(&all);
        let rows = std::mem::replace(&mut new.clusters, all);
        Ok((new, rows))
    }

    /// Makes `slots` the only ones, in that order.
    fn keep(&mut self, slots: &[u32]) -> Result<()> {
        let d = self.points.centres.n_cols();
        let points = &mut self.points;
        let mut values = memory::with_capacity(slots.len() * d)?;
        slots.iter().for_each(|&slot| values.extend_from_slice(points.centres.row(slot as usize)));
        points.centres = Matrix::new(values, slots.len(), d)?;
        points.sizes = memory::collect(slots.iter().map(|&slot| points.sizes[slot as usize]))?;
        self.clusters = memory::collect(slots.iter().map(|&slot| self.clusters[slot as usize]))?;
        self.clusters
            .iter()
            .zip(0..)
            .for_each(|(&cluster, slot)| self.slot_of[cluster as usize] = slot);
        self.spreads = memory::collect((0..slots.len()).map(|slot| self.points.spread(slot)))?;
        self.widest = self.spreads.iter().copied().fold(0.0, f64::max);
        Ok(())
    }

    /// Drops the empty slots once they slow a search by more than dropping them costs.
    fn tidy(&mut self, ctx: Context) -> Result<()> {
        let spare = if self.tree.is_some() { self.n_alive } else { self.n_alive / 16 };
        if self.clusters.len() > self.n_alive + spare {
            let slots = 0..self.clusters.len() as u32;
            let alive =
                memory::collect(slots.filter(|&slot| !self.spreads[slot as usize].is_nan()))?;
            self.keep(&alive)?;
            if self.tree.is_some() {
                let tree = KdTree::new(self.points.centres.view(), ctx)?;
                self.keep(tree.rows())?;
                self.tree = Some(tree);
            }
        }
        Ok(())
    }

    fn best(&self, cluster: u32, below: f64) -> Best<'_> {
        Best {
            centroids: self,
            slot: self.slot_of[cluster as usize] as usize,
            value: below,
            other: None,
        }
    }

    fn search_tree(
        &self,
        tree: &KdTree,
        cluster: u32,
        below: f64,
        stack: &mut Vec<Frame>,
    ) -> Option<Neighbor> {
        let mut best = self.best(cluster, below);
        let point = self.points.centres.row(best.slot);
        vectorized!(simd => tree.search(simd, Metric::Euclidean.into(), (point, point), stack, &mut best));
        best.found()
    }

    /// Searches for a batch of clusters at once, by measuring every slot against them.
    fn search_tiles(
        &self,
        clusters: &[u32],
        scratch: &mut Scratch,
        ctx: Context,
    ) -> Result<Vec<Option<Neighbor>>> {
        let centres = Data::from(self.points.centres.view());
        let mut batch: Vec<Best> =
            clusters.iter().map(|&cluster| self.best(cluster, f64::INFINITY)).collect();
        let targets = Targets::new(
            Metric::Euclidean,
            centres,
            &RowSelection::List(&at(&self.slot_of, clusters)),
            centres,
        );
        let mut limits = vec![f64::MAX; batch.len()];
        for slots in chunks(centres.n_rows(), 960) {
            ctx.check()?;
            targets.measure(
                centres,
                &RowSelection::Range(slots.clone()),
                scratch,
                |place, squares| {
                    vector::for_each_within(squares, &mut limits, |j| {
                        batch[j].offer(slots.start + place, squares[j]);
                        batch[j].limit().next_down()
                    });
                },
            );
        }
        Ok(batch.iter().map(Best::found).collect())
    }
}

impl Clusters for Centroids {
    const BATCHES: bool = true;

    fn count(&self) -> usize {
        self.slot_of.len()
    }

    fn nearest(&mut self, cluster: u32, below: f64, ctx: Context) -> Result<Option<Neighbor>> {
        self.tidy(ctx)?;
        let mut stack = std::mem::take(&mut self.stack);
        if let Some(tree) = &self.tree {
            let found = self.search_tree(tree, cluster, below, &mut stack);
            self.stack = stack;
            return Ok(found);
        }
        let centres = self.points.centres.view();
        let n = centres.n_rows();
        let d = centres.n_cols();
        let parts = ctx.for_work(n * (d + 8)).map(chunks(n, rows_per_task(4 * d)), |slots| {
            let mut best = self.best(cluster, below);
            let point = centres.row(best.slot);
            let mut limit = best.limit();
            vectorized!(simd => for slot in slots {
                let square = vector::squared_distance(simd, point, centres.row(slot));
                if square < limit {
                    best.offer(slot, square);
                    limit = best.limit();
                }
            });
            Ok(best.found())
        })?;
        Ok(parts.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0)))
    }

    fn all_nearest(&mut self, clusters: &[u32], ctx: Context) -> Result<Vec<Neighbor>> {
        self.tidy(ctx)?;
        let centres = self.points.centres.view();
        let ctx = ctx.for_work(
            clusters.len() * if self.tree.is_some() { 1000 } else { centres.values().len() / 2 },
        );
        let size = Targets::batch(centres.into())
            .min(clusters.len().div_ceil(ctx.threads()).next_multiple_of(8).max(8));
        let found =
            ctx.map_with(
                clusters.chunks(size),
                <(Vec<Frame>, Scratch)>::default,
                |(stack, scratch), clusters| match &self.tree {
                    Some(tree) => {
                        let mut found = Vec::with_capacity(clusters.len());
                        for few in clusters.chunks(16) {
                            ctx.check()?;
                            found.extend(few.iter().map(|&cluster| {
                                self.search_tree(tree, cluster, f64::INFINITY, stack)
                            }));
                        }
                        Ok(found)
                    }
                    None => self.search_tiles(clusters, scratch, ctx),
                },
            )?;
        memory::try_collect(found.into_iter().flatten().map(|found| found.ok_or(OVERFLOW)))
    }

    fn merge(&mut self, a: u32, b: u32, _: f64, _: Context) -> Result<u32> {
        // The larger moves less, so it strays less from its place in the tree.
        let [a, b] = [a, b].map(|cluster| self.slot_of[cluster as usize] as usize);
        let (kept, gone) =
            if self.points.sizes[a] < self.points.sizes[b] { (b, a) } else { (a, b) };
        self.points.absorb(kept, gone);
        (self.spreads[kept], self.spreads[gone]) = (self.points.spread(kept), f64::NAN);
        self.n_alive -= 1;
        if let Some(tree) = &mut self.tree {
            tree.set_point(gone, None);
            tree.set_point(kept, Some(self.points.centres.row(kept)));
        }
        Ok(self.clusters[kept])
    }
}
