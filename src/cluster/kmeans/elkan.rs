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

use super::Problem;
use super::filter::{self, Filter};
use super::lloyd::{Assigner, Move, rows_per_chunk};
use super::nearest::{Scratch, Search};
use crate::data::{Pick, typed};
use crate::parallel::chunks;
use crate::simd::{Simd, prefetch, vector, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Metric, Result, Rows};

/// With fewer features a whole tiled search costs about as much as a few lone distances.
const FROM_FEATURES: usize = 48;

/// The table of bounds may take half the size of the data, or at least and at most these bytes.
const TABLE_BYTES: (usize, usize) = (32 << 20, 256 << 20);

/// With fewer groups than this, the bounds are no better than Hamerly's.
const FEWEST_GROUPS: usize = 8;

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
    /// The number of centres in a group, if this method suits the problem.
    pub fn group_size(problem: Problem, k: usize) -> Option<usize> {
        let (n, d) = (problem.x.n_rows(), problem.x.n_cols());
        let data_bytes = n * d * if problem.x.is_single() { 4 } else { 8 };
        let groups =
            k.min((data_bytes / 2).clamp(TABLE_BYTES.0, TABLE_BYTES.1) / (4 * n)).min(2 * d);
        let suits =
            problem.metric == Metric::Euclidean && !problem.x.is_sparse() && Filter::suits(k, d);
        (suits && d >= FROM_FEATURES && groups >= k.min(FEWEST_GROUPS)).then(|| k.div_ceil(groups))
    }

    /// Fills the table from one tiled pass, and sets `labels` to the seemingly nearest centres.
    pub fn new(
        x: Data<'a>,
        centres: MatrixView<f64>,
        group_size: usize,
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Self> {
        const HEIGHT: usize = 48;
        let (n, k) = (x.n_rows(), centres.n_rows());
        let (filter, groups) = (Filter::new(centres), k.div_ceil(group_size));
        let packed = filter.packed();
        let mut lower = Matrix::zeros(n, groups, "The table of bounds", "Use fewer rows.")?;
        let tasks = chunks(n, HEIGHT).zip(labels.chunks_mut(HEIGHT).zip(lower.chunks_mut(HEIGHT)));
        let ctx = ctx.for_work(n * k * x.n_cols() / 8);
        ctx.for_each_with(tasks, filter::Scratch::default, |scratch, (rows, (labels, lower))| {
            filter.lower_bounds(&packed, x, &Pick::Range(rows), scratch, |i, bounds| {
                let own = (0..k).min_by_key(|&j| bounds[j].to_bits()).unwrap_or(0);
                labels[i] = own as u32;
                for (group, lower) in chunks(k, group_size).zip(&mut lower[i * groups..]) {
                    *lower = group
                        .filter(|&j| j != own)
                        .fold(f32::INFINITY, |least, j| least.min(bounds[j]));
                }
            });
            Ok(())
        })?;
        let odometers = Odometers {
            scale: filter.scale(),
            group_size,
            centres: vec![0.0; k],
            groups: vec![0.0; groups],
        };
        Ok(Self { x, odometers, upper: vec![f64::INFINITY; n], lower })
    }

    fn assign_rows<T: Float>(
        &mut self,
        x: MatrixView<T>,
        centres: MatrixView<f64>,
        labels: &mut [u32],
        ctx: Context,
    ) -> Result<Vec<Vec<Move>>> {
        let (n, odometers, groups) = (x.n_rows(), &self.odometers, self.lower.n_cols());
        // Centres are already rounded to the precision of the data.
        let narrow: Vec<T> = centres.values().iter().map(|&value| T::of(value)).collect();
        let narrow = MatrixView::leading(&narrow, centres.n_rows(), centres.n_cols());
        let exact = std::sync::OnceLock::new();
        let ctx = ctx.for_work(n * (groups + x.n_cols() / 4));
        let size = rows_per_chunk(n, ctx).min(1024);
        let state = labels
            .chunks_mut(size)
            .zip(self.upper.chunks_mut(size).zip(self.lower.chunks_mut(size)));
        ctx.map_with(chunks(n, size).zip(state), Scratch::default, |scratch, (rows, (labels, (upper, lower)))| {
            let (before, mut doubtful) = (labels.to_vec(), Vec::new());
            vectorized!(simd => {
                let mut open = Vec::new();
                for (i, lower) in lower.chunks_exact(groups).enumerate() {
                    if !odometers.settles(lower, upper[i] + odometers.centres[labels[i] as usize]) {
                        open.push(i);
                    }
                }
                for (turn, &i) in open.iter().enumerate() {
                    if let Some(next) = open.get(turn + 1) {
                        prefetch(x.row(rows.start + next));
                    }
                    let (row, lower) = (x.row(rows.start + i), &mut lower[i * groups..][..groups]);
                    let bound = odometers.search(simd, row, narrow, &mut labels[i], lower);
                    upper[i] = bound - odometers.centres[labels[i] as usize];
                    if !odometers.settles(lower, bound) {
                        doubtful.push((rows.start + i) as u32);
                    }
                }
            });
            if !doubtful.is_empty() {
                let exact = exact.get_or_init(|| Search::exact(self.x, centres, Metric::Euclidean));
                for (&row, found) in doubtful.iter().zip(exact.find(&Pick::List(&doubtful), scratch, ctx)?) {
                    let i = row as usize - rows.start;
                    if labels[i] != found.label {
                        lower[i * groups + labels[i] as usize / odometers.group_size] = 0.0;
                        (labels[i], upper[i]) = (found.label, f64::INFINITY);
                    }
                }
            }
            let changes = rows.zip(before.into_iter().zip(&*labels)).filter(|(_, (from, to))| from != *to);
            Ok(changes.map(|(row, (from, &to))| Move { row: row as u32, from, to }).collect())
        })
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

    /// Whether a row's stored `lower` bounds put every other centre beyond `upper`.
    #[inline(always)]
    fn settles(&self, lower: &[f32], upper: f64) -> bool {
        let upper = upper as f32 * UP;
        let beyond =
            lower.iter().zip(&self.groups).map(|(lower, odometer)| lower - odometer > upper);
        beyond.map(u32::from).sum::<u32>() as usize == lower.len()
    }

    /// Measures the groups that may hold a nearer centre, updates `label` and `lower`, and
    /// returns the new upper bound.
    #[inline(always)]
    fn search<S: Simd, T: Float>(
        &self,
        simd: S,
        row: &[T],
        centres: MatrixView<T>,
        label: &mut u32,
        lower: &mut [f32],
    ) -> f64 {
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
        let mut upper = above(best) as f32 * UP;
        for group in 0..lower.len() {
            if lower[group] - self.groups[group] > upper {
                continue;
            }
            lower[group] = f32::INFINITY;
            for j in self.members(group) {
                if j == own {
                    continue;
                }
                let mut loser =
                    (j, vector::squared_distance(simd, row, centres.row(j)).f64().sqrt());
                if loser.1 < best {
                    (loser, (own, best)) = ((own, best), loser);
                    upper = above(best) as f32 * UP;
                }
                let group = if loser.0 == j { group } else { loser.0 / self.group_size };
                lower[group] = lower[group].min(stored(loser.1, group));
            }
        }
        *label = own as u32;
        above(best)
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
