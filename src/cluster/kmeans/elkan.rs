//! Assignment with a bound for each row and group of centres (Elkan, 2003; Ding and others, 2015).
//!
//! Each row keeps an upper bound on the distance to its own centre, and for each group a lower
//! bound on the distances to the group's other centres. Only groups whose bound falls below the
//! upper one are measured. That pays where rows are long: a distance is dear and bounds are cheap.
//! A group is one centre unless the table would then outgrow its limit.
//!
//! As in [`hamerly`](super::hamerly), bounds are stored against odometers of the centres' moves,
//! so that skipped rows are only read. All lengths are in the units of the first step's filter.

use std::ops::Range;
use std::sync::OnceLock;

use super::Problem;
use super::filter::{self, Filter};
use super::lloyd::{Assigner, Move, rows_per_chunk};
use super::nearest::{Scratch, Search};
use crate::data::block::Packed;
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::{Aligned, Simd, SimdBase, SimdMask, lanes, load, prefetch, vector, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, Rows, memory};

/// With fewer features a whole tiled search costs about as much as a few lone distances.
const FROM_FEATURES: usize = 48;

/// With fewer groups than this, the bounds are no better than Hamerly's.
const FEWEST_GROUPS: usize = 8;

/// A lone distance costs about this many of a tile's, so a row whose bounds leave more than one
/// centre in this many open is searched afresh.
const STALE_SHARE: usize = 5;

/// Rows taken together, so that those searched afresh are still in cache.
const BATCH: usize = 48;

/// Rounding factors that keep a stored bound on its safe side.
const UP: f32 = 1.0 + 4.0 * f32::EPSILON;
const DOWN: f32 = 1.0 - 4.0 * f32::EPSILON;

pub(super) struct Elkan<'a> {
    x: Data<'a>,
    odometers: Odometers,
    /// For each row, its upper bound less its centre's odometer.
    upper: Vec<f64>,
    /// For each row and group, the lower bound plus the group's odometer.
    lower: Matrix<f32>,
}

struct Odometers {
    scale: f64,
    group_size: usize,
    centres: Vec<f64>,
    groups: Vec<f32>,
}

impl<'a> Elkan<'a> {
    /// The number of centres in a group, if this method suits the problem and has `room`, in bytes.
    pub fn group_size(problem: Problem, k: usize, room: usize) -> Option<usize> {
        let n = problem.x.n_rows();
        let d = problem.x.n_cols();
        let groups = k.min(room / (4 * n)).min(2 * d);
        let suits =
            problem.metric == Metric::Euclidean && !problem.x.is_sparse() && Filter::suits(d);
        (suits && d >= FROM_FEATURES && groups >= k.min(FEWEST_GROUPS)).then(|| k.div_ceil(groups))
    }

    /// Knows nothing yet: every bound is zero.
    pub fn new(x: Data<'a>, centres: MatrixView<f64>, group_size: usize) -> Result<Self> {
        let n = x.n_rows();
        let k = centres.n_rows();
        let scale = Filter::new(centres).scale();
        let groups = k.div_ceil(group_size);
        Ok(Self {
            x,
            odometers: Odometers {
                scale,
                group_size,
                centres: vec![0.0; k],
                groups: vec![0.0; groups],
            },
            upper: memory::filled(f64::INFINITY, n)?,
            lower: Matrix::zeros(n, groups, "The table of bounds", "Use fewer rows.")?,
        })
    }

    fn assign_rows<T: Float>(
        &mut self,
        x: MatrixView<T>,
        centres: MatrixView<f64>,
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        let n = x.n_rows();
        let groups = self.lower.n_cols();
        // Centres are already rounded to the precision of the data.
        let mut narrow = Aligned::default();
        narrow
            .reserve(centres.values().len())
            .iter_mut()
            .zip(centres.values())
            .for_each(|(out, &value)| *out = T::of(value));
        let step = Step {
            data: self.x,
            x,
            centres,
            narrow: MatrixView::leading(narrow.values(), centres.n_rows(), centres.n_cols()),
            odometers: &self.odometers,
            filter: OnceLock::new(),
            exact: OnceLock::new(),
        };
        let ctx = ctx.for_work(n * (groups + x.n_cols() / 2));
        let size = rows_per_chunk(n, ctx).min(1024);
        let bounds = self.upper.chunks_mut(size).zip(self.lower.chunks_mut(size));
        let tasks = chunks(n, size).zip(labels.chunks_mut(size).zip(bounds));
        ctx.map_with(tasks, Default::default, |scratch, (rows, (labels, (upper, lower)))| {
            let before = labels.to_vec();
            step.assign(
                &mut Chunk { first: rows.start, groups, labels, upper, lower },
                scratch,
                ctx,
            )?;
            let changes =
                rows.zip(before.into_iter().zip(&*labels)).filter(|(_, (from, to))| from != *to);
            Ok(changes.map(|(row, (from, &to))| Move { row: row as u32, from, to }).collect())
        })
    }
}

/// The state of some consecutive rows.
struct Chunk<'a> {
    first: usize,
    groups: usize,
    labels: &'a mut [u32],
    upper: &'a mut [f64],
    lower: &'a mut [f32],
}

impl Chunk<'_> {
    /// The label, upper bound and lower bounds of a row of the data.
    #[inline(always)]
    fn of(&mut self, row: u32) -> (&mut u32, &mut f64, &mut [f32]) {
        let i = row as usize - self.first;
        (&mut self.labels[i], &mut self.upper[i], &mut self.lower[i * self.groups..][..self.groups])
    }
}

/// What the tasks of one assignment share.
struct Step<'a, T> {
    data: Data<'a>,
    x: MatrixView<'a, T>,
    centres: MatrixView<'a, f64>,
    narrow: MatrixView<'a, T>,
    odometers: &'a Odometers,
    filter: OnceLock<(Filter, Packed<f32>)>,
    exact: OnceLock<Search<'a>>,
}

impl<T: Float> Step<'_, T> {
    fn assign(
        &self,
        chunk: &mut Chunk,
        scratch: &mut (filter::Scratch, Scratch),
        ctx: Context,
    ) -> Result<()> {
        let mut open = Vec::new();
        let mut doubtful = Vec::new();
        vectorized!(simd => for row in (chunk.first..chunk.first + chunk.labels.len()).map(|row| row as u32) {
            let (label, upper, lower) = chunk.of(row);
            let upper = *upper + self.odometers.centres[*label as usize];
            if self.odometers.first_open(simd, lower, 0, upper).is_some() {
                open.push(row);
            }
        });
        for rows in open.chunks(BATCH) {
            ctx.check()?;
            let stale = self.search(
                chunk,
                rows,
                self.odometers.centres.len() / STALE_SHARE + 2,
                &mut doubtful,
            );
            if !stale.is_empty() {
                self.renew(chunk, &stale, &mut scratch.0);
                self.search(chunk, &stale, usize::MAX, &mut doubtful);
            }
        }
        if !doubtful.is_empty() {
            let exact = self
                .exact
                .get_or_init(|| Search::exact(self.data, self.centres, Metric::Euclidean));
            for (&row, found) in doubtful.iter().zip(exact.find(
                &RowSelection::List(&doubtful),
                &mut scratch.1,
                ctx,
            )?) {
                let (label, upper, lower) = chunk.of(row);
                if *label != found.label {
                    lower[*label as usize / self.odometers.group_size] = 0.0;
                    *label = found.label;
                    *upper = f64::INFINITY;
                }
            }
        }
        Ok(())
    }

    /// Labels `rows` by lone distances, and lists those that rounding leaves `doubtful`. Rows that
    /// would take more than `most` distances are returned instead.
    fn search(
        &self,
        chunk: &mut Chunk,
        rows: &[u32],
        most: usize,
        doubtful: &mut Vec<u32>,
    ) -> Vec<u32> {
        let odometers = self.odometers;
        let mut stale = Vec::new();
        vectorized!(simd => for (turn, &row) in rows.iter().enumerate() {
            if let Some(&next) = rows.get(turn + 1) {
                prefetch(self.x.row(next as usize));
            }
            let (label, upper, lower) = chunk.of(row);
            let Some(bound) = odometers.search(simd, self.x.row(row as usize), self.narrow, label, lower, most) else {
                stale.push(row);
                continue;
            };
            *upper = bound - odometers.centres[*label as usize];
            if odometers.first_open(simd, lower, 0, bound).is_some() {
                doubtful.push(row);
            }
        });
        stale
    }

    /// Replaces the lower bounds of `rows` by one tiled pass, and guesses their labels.
    fn renew(&self, chunk: &mut Chunk, rows: &[u32], scratch: &mut filter::Scratch) {
        let (filter, packed) = self.filter.get_or_init(|| {
            let filter = Filter::new(self.centres);
            let packed = filter.packed();
            (filter, packed)
        });
        let Odometers { scale, group_size, groups: odometers, .. } = self.odometers;
        let rescale = (scale / filter.scale()).min(1e15) as f32;
        filter.lower_bounds(packed, self.data, &RowSelection::List(rows), scratch, |i, bounds| {
            let (label, _, lower) = chunk.of(rows[i]);
            // The bounds are not negative, so they order as their bits do.
            let least = |bounds: &[f32]| {
                bounds
                    .iter()
                    .fold(f32::INFINITY.to_bits(), |least, bound| least.min(bound.to_bits()))
            };
            let nearest = least(bounds);
            let own = bounds.iter().position(|bound| bound.to_bits() == nearest).unwrap_or(0);
            *label = own as u32;
            bounds[own] = f32::INFINITY;
            for ((lower, odometer), bounds) in
                lower.iter_mut().zip(odometers).zip(bounds.chunks(*group_size))
            {
                *lower = (f32::from_bits(least(bounds)) * rescale + odometer) * DOWN;
            }
        });
    }
}

impl Odometers {
    fn wind(&mut self, drifts: &[f64]) {
        for (odometer, drift) in self.centres.iter_mut().zip(drifts) {
            *odometer = (*odometer + drift * self.scale) * (1.0 + 8.0 * f64::EPSILON);
        }
        for (odometer, drifts) in self.groups.iter_mut().zip(drifts.chunks(self.group_size)) {
            let greatest = drifts.iter().copied().fold(0.0, f64::max);
            if greatest > 0.0 {
                *odometer = ((*odometer + (greatest * self.scale) as f32) * UP).next_up();
            }
        }
    }

    fn members(&self, group: usize) -> Range<usize> {
        group * self.group_size..self.centres.len().min((group + 1) * self.group_size)
    }

    /// The first group, from `start`, that a row's stored `lower` bounds do not put beyond `upper`.
    #[inline(always)]
    fn first_open<S: Simd>(
        &self,
        simd: S,
        lower: &[f32],
        start: usize,
        upper: f64,
    ) -> Option<usize> {
        let side = lanes::<S, f32>();
        let upper = upper as f32 * UP;
        let odometers = &self.groups[..lower.len()];
        if lower.len() < side {
            let is_beyond = |group: usize| lower[group] - odometers[group] > upper;
            return (start..lower.len()).find(|&group| !is_beyond(group));
        }
        let mut next = start;
        while next < lower.len() {
            // The last vector overlaps groups that are done, and shifts them out.
            let at = next.min(lower.len() - side);
            let bounds = load(simd, &lower[at..]) - load(simd, &odometers[at..]);
            let open = (!bounds.simd_gt(upper)).to_bitmask() >> (next - at);
            if open != 0 {
                return Some(next + open.trailing_zeros() as usize);
            }
            next += side;
        }
        None
    }

    /// Measures the groups that may hold a nearer centre, updates `label` and `lower`, and
    /// returns the new upper bound; or `None` if they hold more than `most` centres.
    #[inline(always)]
    fn search<S: Simd, T: Float>(
        &self,
        simd: S,
        row: &[T],
        centres: MatrixView<T>,
        label: &mut u32,
        lower: &mut [f32],
        most: usize,
    ) -> Option<f64> {
        // The sum runs in at least eight chains, each of which rounds once for each of its terms.
        let error = (row.len() / 8 + 32) as f64 * T::epsilon().f64();
        let underflow = (row.len() as f64 * T::min_positive_value().f64()).sqrt();
        let above = |length: f64| (length * (1.0 + error) + underflow) * self.scale;
        let stored = |length: f64, group: usize| {
            let below = (length * (1.0 - error) - underflow) * self.scale;
            let stored = (below as f32 + self.groups[group]) * DOWN;
            if stored.is_finite() { stored } else { 0.0 }
        };
        let mut own = *label as usize;
        let mut best = vector::squared_distance(simd, row, centres.row(own)).f64().sqrt();
        let upper = above(best) as f32;
        let is_open = lower
            .iter()
            .zip(&self.groups)
            .map(|(lower, odometer)| u32::from(lower - odometer <= upper));
        if is_open.sum::<u32>() as usize * self.group_size > most {
            return None;
        }
        let mut start = 0;
        while let Some(group) = self.first_open(simd, lower, start, above(best)) {
            start = group + 1;
            lower[group] = f32::INFINITY;
            for j in self.members(group) {
                if j == own {
                    continue;
                }
                let mut loser =
                    (j, vector::squared_distance(simd, row, centres.row(j)).f64().sqrt());
                if loser.1 < best {
                    (loser, (own, best)) = ((own, best), loser);
                }
                let group = if loser.0 == j { group } else { loser.0 / self.group_size };
                lower[group] = lower[group].min(stored(loser.1, group));
            }
        }
        *label = own as u32;
        Some(above(best))
    }
}

impl Assigner for Elkan<'_> {
    fn assign(
        &mut self,
        centres: MatrixView<f64>,
        drifts: &[f64],
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        self.odometers.wind(drifts);
        typed!(self.x, rows => match rows {
            Rows::Dense(x) => self.assign_rows(x, centres, labels, ctx),
            Rows::Sparse(_) => unreachable!("`group_size` turns sparse data away"),
        })
    }

    fn forget(&mut self, row: usize, old_label: u32) {
        self.upper[row] = f64::INFINITY;
        self.lower.row_mut(row)[old_label as usize / self.odometers.group_size] = 0.0;
    }
}
