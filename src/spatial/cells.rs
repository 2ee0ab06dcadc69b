//! The rows in *cells* of at most 64, for algorithms that search among the rows themselves.
//!
//! The rows of one cell, the *home*, are the queries. A [walk](Cells::walk) offers them the other
//! cells, roughly nearest first, and a [`Probe`] compares them with one. A set of rows of a cell is
//! a mask, with a bit for each *lane*. So an algorithm can drop each query that has its answer,
//! and skip whole regions, without ever listing a neighbourhood.
//!
//! | layout | cells | a probe computes |
//! | --- | --- | --- |
//! | tree | the leaves of a KD-tree | distances, for the queries that reach the cell's box |
//! | screen | runs of rows in a spatial order | coarse dot products, and distances on demand |
//! | inverted | runs of very sparse rows | dot products from an index, and distances on demand |
//! | table | runs of a few very long rows | nothing, since all distances are computed at the start |
//! | scan | runs of rows | every distance |

use std::ops::Range;

use fearless_simd::f64x8;

use super::kd_tree::{Child, KdTree, MAX_TREE_DIMS, QueryBox, SearchStack, Visitor, WIDTH};
use super::nearest::{
    Algorithm, CellScreen, CellScreenScratch, InvertedIndex, InvertedProbe, WideScan, can_screen,
    chosen_tree,
};
use super::pairwise::{PairwiseScratch, ReferenceSet};
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Simd, vectorized};
use crate::{Context, Data, Float, Matrix, Result, Rows, WeightedMetric, memory};

/// The most rows in a cell.
pub(crate) const LANES: usize = u64::BITS as usize;

/// The leaves in one parallel task. A leaf can take under a microsecond, which is too little.
const LEAVES_PER_TASK: usize = 32;

/// The rough cost of a walk of a tree for each row, in multiply-adds, for choosing threads.
const TREE_COST_PER_ROW: usize = 200;

/// The cells that a walk offers between two checks for cancellation.
const CELLS_PER_CHECK: usize = 16;

/// The rows of a matrix, in cells. A row's index in the order of the cells is its *position*.
pub(crate) struct Cells<'a> {
    x: Data<'a>,
    weighted: WeightedMetric<'a>,
    layout: Layout,
    cells: Vec<Region>,
}

enum Layout {
    Tree(KdTree),
    Screen(CellScreen),
    /// Holds the rows, in their own order.
    Runs(Vec<u32>, Source),
}

/// Where the distances between runs of rows come from.
enum Source {
    Inverted(InvertedIndex),
    Table(Matrix<f64>),
    Scan,
}

/// A cell, or a subtree of several.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    /// Its index in the result of [`Cells::summarise`].
    pub index: usize,
    pub start: usize,
    pub end: usize,
    pub is_cell: bool,
}

impl Region {
    fn of_child(tree: &KdTree, child: Child) -> Self {
        let Range { start, end } = tree.positions(child);
        Self { index: child.node * WIDTH + child.lane, start, end, is_cell: tree.is_leaf(child) }
    }

    fn child(self) -> Child {
        Child { node: self.index / WIDTH, lane: self.index % WIDTH }
    }

    pub fn positions(self) -> Range<usize> {
        self.start..self.end
    }

    /// The mask of all the rows of a cell.
    pub fn all_lanes(self) -> u64 {
        u64::MAX >> (LANES - self.positions().len())
    }
}

/// The lanes that are set in `mask`, from the lowest.
#[inline(always)]
pub(crate) fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The mask of those of `lanes` that pass `test`.
#[inline(always)]
pub(crate) fn lanes_where(lanes: u64, mut test: impl FnMut(usize) -> bool) -> u64 {
    lanes_of(lanes).fold(0, |mask, lane| mask | u64::from(test(lane)) << lane)
}

/// How a walk goes on after a region.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Step {
    /// To the region's parts, if it has any, and then to the next.
    Continue,
    /// To the next region, without this one's parts.
    Skip,
    Stop,
}

impl<'a> Cells<'a> {
    /// Checks the rows of `x`, and puts them in the cells that suit `algorithm`.
    pub fn new(
        x: Data<'a>,
        weighted: WeightedMetric<'a>,
        algorithm: Algorithm,
        ctx: Context,
    ) -> Result<Self> {
        weighted.check(x, ctx)?;

        if let Some(tree) = chosen_tree(x, weighted, algorithm, ctx)? {
            let leaves = tree.leaves()?.into_iter();
            let cells = memory::collect(leaves.map(|leaf| Region::of_child(&tree, leaf)))?;
            return Ok(Self { x, weighted, layout: Layout::Tree(tree), cells });
        }
        let layout = if can_screen(x, weighted) {
            Layout::Screen(CellScreen::new(x, weighted.metric, ctx)?)
        } else {
            let metric = weighted.metric;
            let source = if InvertedIndex::supports(x, metric) {
                Source::Inverted(InvertedIndex::new(x, metric, ctx)?)
            } else if WideScan::supports(x, metric) {
                Source::Table(WideScan::new(x, metric, ctx)?.table(x, ctx)?)
            } else {
                Source::Scan
            };
            Layout::Runs(memory::collect(0..x.n_rows() as u32)?, source)
        };
        let cell = |(index, Range { start, end })| Region { index, start, end, is_cell: true };
        let cells = memory::collect(chunks(x.n_rows(), LANES).enumerate().map(cell))?;
        Ok(Self { x, weighted, layout, cells })
    }

    /// The row of the data at each position.
    pub fn rows(&self) -> &[u32] {
        match &self.layout {
            Layout::Tree(tree) => tree.rows(),
            Layout::Screen(screen) => screen.rows(),
            Layout::Runs(rows, _) => rows,
        }
    }

    pub fn weighted(&self) -> WeightedMetric<'a> {
        self.weighted
    }

    /// The tree, if the cells are its leaves.
    pub fn tree(&self) -> Option<&KdTree> {
        match &self.layout {
            Layout::Tree(tree) => Some(tree),
            _ => None,
        }
    }

    /// A summary of every region, by its index. That of a cell is `of_cell` of its positions, and
    /// that of a subtree is its parts', folded with `combine`.
    pub fn summarise<T: Copy + Default>(
        &self,
        of_cell: impl Fn(Range<usize>) -> T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Vec<T>> {
        match self.tree() {
            Some(tree) => Ok(tree.summarise(of_cell, combine)?.into_flattened()),
            None => memory::collect(self.cells.iter().map(|cell| of_cell(cell.positions()))),
        }
    }

    /// For each cell, by its index, the mask of the rows that are copies of the row before them.
    pub fn repeated_rows(&self) -> Result<Vec<u64>> {
        let mask = |positions: Range<usize>| {
            let pairs = self.rows()[positions].windows(2);
            let is_copy = |pair: &[u32]| typed!(self.x, x => are_equal(x, pair[0], pair[1]));
            pairs.rfold(0, |mask, pair| (mask | u64::from(is_copy(pair))) << 1)
        };
        self.summarise(mask, |_, _| 0)
    }

    /// Calls `task` in parallel, with a probe whose home is each cell, and with that cell's part of
    /// `outputs`, which has an entry for each position. The probe's limits all start at `limit`.
    pub fn for_each_home<T: Send>(
        &self,
        limit: f64,
        mut outputs: &mut [T],
        ctx: Context,
        task: impl Fn(&mut Probe, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let n = self.x.n_rows();
        let (cells_per_task, cost_per_row) = match self.layout {
            Layout::Tree(_) => (LEAVES_PER_TASK, TREE_COST_PER_ROW),
            _ => (1, n * self.x.row_cost() / WIDTH),
        };
        let tasks = self.cells.chunks(cells_per_task).map(|homes| {
            let n_rows = homes[homes.len() - 1].end - homes[0].start;
            let (own, rest) = std::mem::take(&mut outputs).split_at_mut(n_rows);
            outputs = rest;
            (homes, own)
        });

        let ctx = ctx.for_work(n.saturating_mul(cost_per_row));
        ctx.for_each_with(
            tasks,
            || Probe::new(self),
            |probe, (homes, outputs)| {
                for &home in homes {
                    probe.restart(home, limit);
                    let offset = home.start - homes[0].start;
                    task(probe, &mut outputs[offset..][..home.positions().len()])?;
                }
                Ok(())
            },
        )
    }

    /// Offers `visit` the probe's home, and then every region that may hold a row within the limit
    /// of one of the home's. A subtree comes before its parts.
    pub fn walk(
        &self,
        probe: &mut Probe,
        ctx: Context,
        visit: &mut dyn FnMut(Region, &mut Probe) -> Step,
    ) -> Result<()> {
        let home = probe.home;
        if visit(home, probe) == Step::Stop {
            return Ok(());
        }
        let mut status = Ok(());
        let mut n_offered = 0usize;
        let mut offer = |region: Region, probe: &mut Probe| {
            n_offered += 1;
            if n_offered.is_multiple_of(CELLS_PER_CHECK) {
                status = ctx.check_interrupt();
            }
            if status.is_ok() { visit(region, probe) } else { Step::Stop }
        };

        if let Some(tree) = self.tree() {
            walk_tree(tree, self.weighted, probe, &mut offer);
        } else {
            // Cells that are near in order are the likeliest to be near in space.
            let either_side = |gap| [home.index.wrapping_sub(gap), home.index + gap];
            let outwards = (1..self.cells.len()).flat_map(either_side);
            for &cell in outwards.filter_map(|index| self.cells.get(index)) {
                if offer(cell, probe) == Step::Stop {
                    break;
                }
            }
        }
        status
    }
}

fn are_equal<T: Float>(x: Rows<T>, a: u32, b: u32) -> bool {
    match (x.row(a as usize), x.row(b as usize)) {
        (Row::Sparse(a_columns, a), Row::Sparse(b_columns, b)) => a_columns == b_columns && a == b,
        (a, b) => a.values() == b.values(),
    }
}

fn walk_tree(
    tree: &KdTree,
    weighted: WeightedMetric,
    probe: &mut Probe,
    visit: &mut dyn FnMut(Region, &mut Probe) -> Step,
) {
    let mut corners = [[0.0; MAX_TREE_DIMS]; 2];
    let [low, high] = &mut corners;
    tree.read_box(probe.home.child(), low, high);
    let query = QueryBox { low, high };

    let mut stack = std::mem::take(&mut probe.stack);
    let mut visitor = RegionVisitor { tree, limit: probe.limits[0], probe, visit };
    vectorized!(simd => tree.search(simd, weighted, query, &mut stack, &mut visitor));
    probe.stack = stack;
}

/// Hands on each child that a search from a box meets, and lets the search scan no leaf.
struct RegionVisitor<'a, 'b> {
    tree: &'a KdTree,
    limit: f64,
    probe: &'a mut Probe<'b>,
    visit: &'a mut dyn FnMut(Region, &mut Probe) -> Step,
}

impl Visitor for RegionVisitor<'_, '_> {
    #[inline(always)]
    fn limit(&self) -> f64 {
        self.limit
    }

    #[inline(always)]
    fn prunes(&mut self, child: Child, _bound: f64) -> bool {
        let region = Region::of_child(self.tree, child);
        if region.index == self.probe.home.index {
            return true;
        }
        let step = (self.visit)(region, self.probe);
        if step == Step::Stop {
            self.limit = f64::NEG_INFINITY;
        }
        region.is_cell || step != Step::Continue
    }

    #[inline(always)]
    fn visit_points<S: Simd>(&mut self, _first: usize, _reduced: f64x8<S>, _within: u64) {}
}

/// Compares the rows of one cell, the queries, with those of others.
pub(crate) struct Probe<'a> {
    cells: &'a Cells<'a>,
    pub home: Region,
    /// The largest reduced distance of interest to each query. In a tree, they must stay equal.
    pub limits: [f64; LANES],
    /// The cell that was compared last, and each query's candidates in it.
    other: Region,
    masks: [u64; LANES],
    stack: SearchStack,
    screen: CellScreenScratch,
    inverted: InvertedProbe,
    scan: ScanScratch<'a>,
}

#[derive(Default)]
struct ScanScratch<'a> {
    /// Some of the queries, packed, and the mask of them.
    packed: Option<(ReferenceSet<'a>, u64)>,
    pairwise: PairwiseScratch,
    /// The reduced distances of the candidates, by query and lane.
    table: Vec<[f64; LANES]>,
}

impl<'a> Probe<'a> {
    fn new(cells: &'a Cells<'a>) -> Self {
        Self {
            cells,
            home: cells.cells[0],
            limits: [0.0; LANES],
            other: cells.cells[0],
            masks: [0; LANES],
            stack: SearchStack::default(),
            screen: CellScreenScratch::default(),
            inverted: InvertedProbe::default(),
            scan: ScanScratch::default(),
        }
    }

    fn restart(&mut self, home: Region, limit: f64) {
        self.home = home;
        self.limits.fill(limit);
        self.scan.packed = None;
        let x = self.cells.x;
        match &self.cells.layout {
            Layout::Screen(screen) => screen.start(x, home.index, &mut self.screen),
            Layout::Runs(_, Source::Inverted(index)) => {
                self.inverted.start(index, x, home.positions())
            }
            _ => {}
        }
    }

    /// Compares `queries` with the rows of `cell`, and returns those that may have
    /// [candidates](Self::candidates) there.
    pub fn compare(&mut self, cell: Region, queries: u64) -> u64 {
        if queries == 0 {
            return 0;
        }
        self.other = cell;
        let masks = &mut self.masks;
        match &self.cells.layout {
            Layout::Tree(tree) => {
                let weighted = self.cells.weighted;
                let home = self.home.positions();
                let limit = self.limits[0];
                let leaf = cell.child();
                vectorized!(simd => {
                    let first = home.start;
                    let near = tree.queries_near_box(simd, weighted, home, queries, leaf, limit);
                    tree.mask_pairs_within(simd, weighted, first, near, leaf, limit, masks);
                    near
                })
            }
            Layout::Screen(screen) => {
                screen.mask_candidates(cell.index, queries, &self.limits, &mut self.screen, masks)
            }
            Layout::Runs(_, Source::Inverted(index)) => {
                self.inverted.mask_candidates(index, cell.positions(), queries, &self.limits, masks)
            }
            Layout::Runs(_, Source::Table(table)) => {
                for query in lanes_of(queries) {
                    let reduced = &table.row(self.home.start + query)[cell.positions()];
                    masks[query] =
                        lanes_where(cell.all_lanes(), |lane| reduced[lane] <= self.limits[query]);
                }
                queries
            }
            Layout::Runs(_, Source::Scan) => {
                self.scan_cell(cell, queries);
                queries
            }
        }
    }

    /// The rows of the last cell that may be within the limit of a query that
    /// [`compare`](Self::compare) returned.
    #[inline(always)]
    pub fn candidates(&self, query: usize) -> u64 {
        self.masks[query]
    }

    /// Whether every candidate is within its query's limit.
    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        !matches!(self.cells.layout, Layout::Screen(_) | Layout::Runs(_, Source::Inverted(_)))
    }

    /// Whether the candidate in `lane` is within the limit of `query`.
    #[inline(always)]
    pub fn is_within(&self, query: usize, lane: usize) -> bool {
        let limit = self.limits[query];
        if let Layout::Runs(_, Source::Inverted(index)) = &self.cells.layout {
            return self.inverted.is_within(
                index,
                self.cells.x,
                query,
                self.other.start + lane,
                limit,
            );
        }
        self.is_exact() || self.reduced(query, lane) <= limit
    }

    /// The reduced distance from `query` to its candidate in `lane`. The cells may not be a tree's,
    /// whose own searches serve an algorithm that needs distances.
    #[inline]
    pub fn reduced(&self, query: usize, lane: usize) -> f64 {
        match &self.cells.layout {
            Layout::Screen(screen) => {
                screen.reduced(self.cells.x, query, self.other.start + lane, &self.screen)
            }
            Layout::Runs(_, Source::Inverted(index)) => {
                self.inverted.reduced(index, self.cells.x, query, self.other.start + lane)
            }
            Layout::Runs(_, Source::Table(table)) => {
                table.row(self.home.start + query)[self.other.start + lane]
            }
            _ => self.scan.table[query][lane],
        }
    }

    fn scan_cell(&mut self, cell: Region, queries: u64) {
        let Cells { x, weighted, .. } = *self.cells;
        let ScanScratch { packed, pairwise, table } = &mut self.scan;
        table.resize(LANES, [0.0; LANES]);

        // The queries are packed again if one is missing, or if half have dropped out.
        packed.take_if(|(_, lanes)| {
            queries & !*lanes != 0 || 2 * queries.count_ones() <= lanes.count_ones()
        });
        let first_row = self.home.start;
        let (references, lanes) = packed.get_or_insert_with(|| {
            let rows: Vec<u32> = lanes_of(queries).map(|lane| (first_row + lane) as u32).collect();
            (ReferenceSet::new(weighted, x, &RowSelection::List(&rows), x), queries)
        });

        let lanes: Vec<usize> = lanes_of(*lanes).collect();
        let limits = lanes.iter().map(|&query| self.limits[query]).collect();
        self.masks.fill(0);
        let rows = RowSelection::Range(cell.positions());
        references.for_each_pair_within(
            x,
            &rows,
            limits,
            true,
            pairwise,
            |lane, reference, reduced| {
                let query = lanes[reference];
                table[query][lane] = reduced;
                self.masks[query] |= u64::from(reduced <= self.limits[query]) << lane;
                self.limits[query]
            },
        );
    }
}
