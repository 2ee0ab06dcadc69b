//! Lloyd's loop: assign, refill empty clusters, move the centres.

use std::collections::HashSet;

use super::coarse::Grid;
use super::elkan::Elkan;
use super::hamerly::Hamerly;
use super::means::Means;
use super::{Init, Model, Params, Problem, minimisers, nearest};
use crate::rng::Rng;
use crate::simd::{vector, vectorized};
use crate::{Context, Matrix, MatrixView, Metric, Result, memory};

/// A grid or a table of bounds may take half the size of the data, or at least and at most these bytes.
const ROOM: (usize, usize) = (32 << 20, 256 << 20);

/// A row's change of cluster.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub row: u32,
    pub from: u32,
    pub to: u32,
}

impl Move {
    /// The `from` of a row that was in no cluster.
    pub const NOWHERE: u32 = u32::MAX;

    /// Sets `label` to `to`, and lists the move if it is one.
    #[inline(always)]
    pub fn record(moves: &mut Vec<Self>, row: u32, label: &mut u32, to: u32) {
        if *label != to {
            memory::or_unwind(memory::push(
                moves,
                Self { row, from: std::mem::replace(label, to), to },
            ));
        }
    }
}

/// Keeps the labels true to centres that move, looking at as few rows as it can.
pub(super) trait Assigner {
    /// Gives every row its nearest centre, and lists the changes in row order. `drifts` bounds how
    /// far each centre has moved since the last call.
    fn assign(
        &mut self,
        centres: MatrixView<f64>,
        drifts: &[f64],
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>>;

    /// Drops what is known of a row whose label the caller has changed.
    fn forget(&mut self, row: usize, old_label: u32);
}

/// How rows are assigned, and what all the runs of a fit share for that.
pub(super) struct Method {
    /// For seeding, and for Hamerly's method.
    pub grid: Option<Grid>,
    /// For Elkan's method, if that is the one.
    group_size: Option<usize>,
}

impl Method {
    /// With fewer features, the filter takes differences, and the grid's rows would be mostly padding.
    const GRID_FROM_FEATURES: usize = 7;

    /// Up to this many values in the centres, searching all of them on the grid is as quick as Elkan's
    /// method on images, and quicker on Gaussian clusters.
    const GRID_VALUES: usize = 32 << 10;

    /// `mean` is that of the rows.
    pub fn choose(problem: Problem, params: &Params, mean: Vec<f64>, ctx: Context) -> Result<Self> {
        let x = problem.x;
        let d = problem.x.n_cols();
        let k = params.n_clusters;
        let data_bytes = x.n_rows() * d * if x.is_f32() { 4 } else { 8 };
        let room = (data_bytes / 2).clamp(ROOM.0, ROOM.1);
        let suits_grid = problem.metric == Metric::Euclidean
            && !x.is_sparse()
            && d >= Self::GRID_FROM_FEATURES
            && Grid::bytes(x) <= room;
        let group_size = Elkan::group_size(problem, k, room)
            .filter(|_| !suits_grid || k * d > Self::GRID_VALUES);
        let is_used = group_size.is_none() || matches!(params.init, Init::KMeansPlusPlus(_));
        let grid = (suits_grid && is_used).then(|| Grid::new(x, mean, ctx)).transpose()?;
        Ok(Self { grid, group_size })
    }
}

/// Rows in one task of an assignment. Most are skipped, so it takes many to fill a block.
pub(super) fn rows_per_chunk(n: usize, ctx: Context) -> usize {
    n.div_ceil(8 * ctx.threads()).clamp(256, 16_384)
}

/// Who is in which cluster. Rows of no weight have labels, but are not members.
struct Membership {
    sizes: Vec<usize>,
    /// Whether each cluster gained or lost a member in this step.
    changed: Vec<bool>,
    /// A hash of the whole assignment, to notice a cycle.
    fingerprint: u64,
}

impl Membership {
    fn apply(&mut self, moves: &[Move], fingerprint: bool) {
        let hash = |row: u32, label: u32| Rng::new(u64::from(row) << 32 | u64::from(label)).bits();
        for &Move { row, from, to } in moves {
            self.sizes[to as usize] += 1;
            self.changed[to as usize] = true;
            if from != Move::NOWHERE {
                self.sizes[from as usize] -= 1;
                self.changed[from as usize] = true;
                if fingerprint {
                    self.fingerprint ^= hash(row, from) ^ hash(row, to);
                }
            }
        }
    }
}

/// One run from the given `centres`, until their squared moves add up to `tolerance` or less.
pub(super) fn run(
    problem: Problem,
    method: &Method,
    mut centres: Matrix<f64>,
    max_iter: usize,
    tolerance: f64,
    ctx: Context,
) -> Result<Model> {
    let n = problem.x.n_rows();
    let k = centres.n_rows();
    let mut labels = memory::zeros(n)?;
    let mut assigner: Box<dyn Assigner> = match method.group_size {
        Some(size) => Box::new(Elkan::new(problem.x, centres.view(), size)?),
        None => Box::new(Hamerly::new(problem, method.grid.as_ref(), k)?),
    };
    let mut means =
        minimisers::order(problem.metric).is_none().then(|| Means::new(problem, k)).transpose()?;
    let mut members = Membership { sizes: vec![0; k], changed: vec![false; k], fingerprint: 0 };
    // Where the centre minimises the cost, the cost falls at each step and cannot cycle.
    let may_cycle =
        means.is_some() && !matches!(problem.metric, Metric::Euclidean | Metric::Cosine);
    let mut seen = HashSet::new();
    let mut drifts = vec![0.0; k];
    let mut n_iter = 0;
    let mut converged = false;
    let mut stop = false;
    loop {
        let changes = assigner.assign(centres.view(), &drifts, &mut labels, ctx)?;
        // At first every row moves, and two lists of them would be most of the memory.
        let mut moves = if n_iter == 0 {
            drop(changes);
            memory::collect((0..).zip(&labels).map(|(row, &to)| Move {
                row,
                from: Move::NOWHERE,
                to,
            }))?
        } else {
            memory::concat(&changes)?
        };
        moves.retain(|change| problem.weights.get(change.row as usize) > 0.0);
        if stop {
            converged |= moves.is_empty();
            break;
        }
        n_iter += 1;
        members.changed.fill(false);
        members.apply(&moves, may_cycle);
        for change in refill(problem, centres.view(), &labels, &members.sizes, ctx)? {
            members.apply(&[change], may_cycle);
            assigner.forget(change.row as usize, change.from);
            Move::record(&mut moves, change.row, &mut labels[change.row as usize], change.to);
        }
        if moves.is_empty() {
            converged = true;
            break;
        }

        let before = centres.clone();
        let stale: Vec<bool> = (0..k).map(|j| members.changed[j] && members.sizes[j] > 0).collect();
        match &mut means {
            Some(means) => means.update(&moves, &stale, &mut centres, ctx)?,
            None => minimisers::update(problem, &labels, &stale, &mut centres, ctx)?,
        }
        let mut shift = 0.0;
        drifts.fill(0.0);
        for j in (0..k).filter(|&j| stale[j]) {
            problem.round(centres.row_mut(j));
            drifts[j] = nearest::drift(problem.metric, before.row(j), centres.row(j));
            shift +=
                vectorized!(simd => vector::squared_distance(simd, before.row(j), centres.row(j)));
        }
        ctx.advance(1.0 / max_iter as f64);
        converged = shift <= tolerance;
        stop = converged || n_iter == max_iter || (may_cycle && !seen.insert(members.fingerprint));
    }
    ctx.advance(1.0 - n_iter as f64 / max_iter as f64);
    let inertia = nearest::inertia(problem, centres.view(), &labels, ctx)?;
    Ok(Model { centres, labels, inertia, n_iter, converged })
}

/// Moves that give each empty cluster one row: the farthest from their centres, lowest number
/// first among equals. A row that sits on its centre, or is alone in its cluster, stays.
fn refill(
    problem: Problem,
    centres: MatrixView<f64>,
    labels: &[u32],
    sizes: &[usize],
    ctx: Context,
) -> Result<Vec<Move>> {
    let k = sizes.len();
    let mut empty = (0..k as u32).filter(|&j| sizes[j as usize] == 0).peekable();
    if empty.peek().is_none() {
        return Ok(Vec::new());
    }
    let farthest_first =
        |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    // A unit row's copies can differ from their mean by rounding alone.
    let rounding = if problem.x.is_f32() { f32::EPSILON.into() } else { 16.0 * f64::EPSILON };
    let on_centre = if problem.metric == Metric::Cosine { rounding * rounding } else { 0.0 };
    let far = nearest::map_distances(problem, centres, labels, ctx, |first, reduced| {
        let rows = reduced.iter().copied().zip(first..);
        let mut far: Vec<_> =
            rows.filter(|&(gap, row)| gap > on_centre && problem.weights.get(row) > 0.0).collect();
        // Each cluster takes a row or keeps one back, so k candidates are enough.
        if far.len() > k {
            far.select_nth_unstable_by(k, farthest_first);
        }
        far[..k.min(far.len())].to_vec()
    })?;
    let mut far = memory::concat(&far)?;
    far.sort_unstable_by(farthest_first);
    let mut sizes = sizes.to_vec();
    let spared = far.into_iter().map(|(_, row)| (row as u32, labels[row])).filter(|&(_, from)| {
        sizes[from as usize] -= 1;
        sizes[from as usize] > 0
    });
    Ok(empty.zip(spared).map(|(to, (row, from))| Move { row, from, to }).collect())
}
