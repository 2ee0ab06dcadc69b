//! The moments of columns in one pass, from sums of differences from a shift.
//!
//! Each column is shifted by its first value, so an offset costs no digits and a constant column
//! has a variance of exactly zero. That fails only if the first value is wild, which the sums
//! reveal. The pass is then repeated with the mean as the shift.

use super::column::ColumnMoments;
use crate::data::Weights;
use crate::float::two_sum;
use crate::simd::{prefetch_all, prefetch_line, vectorized};
use crate::{CsrView, Float, MatrixView, Result, memory};

/// A pass is repeated if the sum of squares is this many times the squared deviations, which would
/// lose ten of their bits. The shift is then over 32 standard deviations from the mean.
const MAX_CANCELLATION: f64 = 1024.0;

/// Each pass brings the shift some twelve digits nearer to the mean, so this many span the range
/// in which squares are finite. Only a wild value of vanishing weight needs more than two.
const MAX_PASSES: usize = 32;

/// The rows that are added together, so that the sums are loaded and stored once for them all.
const GROUP_ROWS: usize = 4;

/// The columns between two requests for memory. The value is a heuristic: enough for a few turns of
/// the vector loop, and few enough that the requests do not stall it.
const STRIP_COLUMNS: usize = 128;

/// The sums of this many columns fill a second-level cache of 1 MiB.
const MAX_CACHED_COLUMNS: usize = 1 << 15;

/// A column's shift, weight, sum and sum of squares.
type Sums = [f64; 4];

/// For each column, weighted sums of the differences from its shift, and of their squares.
///
/// If it `SKIPS_NAN`, a NaN is a missing value. Otherwise it makes the column's moments NaN.
pub(crate) struct ShiftedSums<const SKIPS_NAN: bool> {
    /// NaN until a column has a value.
    shifts: Vec<f64>,
    weights: Vec<f64>,
    sums: Vec<f64>,
    squares: Vec<f64>,
}

impl<const SKIPS_NAN: bool> ShiftedSums<SKIPS_NAN> {
    /// The moments of the rows that `pass` adds. It may be called again, to add the same rows.
    pub fn moments(
        n_cols: usize,
        mut pass: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<Vec<ColumnMoments>> {
        let mut sums = Self::about(memory::filled(f64::NAN, n_cols)?)?;
        pass(&mut sums)?;
        for _ in 1..MAX_PASSES {
            if !sums.recenter() {
                break;
            }
            sums = Self::about(sums.shifts)?;
            pass(&mut sums)?;
        }
        memory::collect((0..n_cols).map(|j| moments_of(sums.column(j))))
    }

    /// The moments of a sparse matrix times a `factor`, with the zeros that it does not store.
    ///
    /// Its columns are met in no order, so the sums of each lie together, in one cache line. The
    /// moments then take their place, since a wide matrix may have more columns than values.
    pub fn sparse_moments<T: Float>(
        x: CsrView<T>,
        factor: f64,
        weights: Weights,
    ) -> Result<Vec<ColumnMoments>> {
        let rows = || (0..x.n_rows()).filter(|&i| weights.get(i) > 0.0);
        let what = "The statistics of the columns";
        let mut columns = memory::matrix_of_zeros(1, x.n_cols(), what, "Use fewer features.")?;
        columns.fill([f64::NAN, 0.0, 0.0, 0.0]);
        for pass in 1..=MAX_PASSES {
            for i in rows() {
                if x.n_cols() > MAX_CACHED_COLUMNS && i + 1 < x.n_rows() {
                    x.row(i + 1).0.iter().for_each(|&j| prefetch_line(&columns[j as usize]));
                }
                let (indices, values) = x.row(i);
                for (&j, value) in indices.iter().zip(values) {
                    let column = &mut columns[j as usize];
                    *column = Self::with_value(*column, factor * value.f64(), weights.get(i));
                }
            }
            if pass == MAX_PASSES || columns.iter().all(|&column| better_shift(column).is_none()) {
                break;
            }
            for column in &mut columns {
                *column = [better_shift(*column).unwrap_or(column[0]), 0.0, 0.0, 0.0];
            }
        }
        columns.iter_mut().for_each(|column| *column = bytemuck::cast(moments_of(*column)));
        let mut moments: Vec<ColumnMoments> = bytemuck::cast_vec(columns);

        // The weights are added in the order of their total, so a full column is left no zeros.
        let total_weight = weights.total(x.n_rows());
        let with_zeros = |moments: ColumnMoments, stored_weight: f64| {
            let zeros =
                ColumnMoments { weight: total_weight - stored_weight, ..Default::default() };
            if moments.weight == 0.0 { zeros } else { moments.merged(zeros) }
        };
        if SKIPS_NAN && x.values().iter().fold(false, |any, value| any | value.f64().is_nan()) {
            let mut stored_weights = memory::zeros::<f64>(x.n_cols())?;
            for i in rows() {
                x.row(i).0.iter().for_each(|&j| stored_weights[j as usize] += weights.get(i));
            }
            for (moments, stored_weight) in moments.iter_mut().zip(stored_weights) {
                *moments = with_zeros(*moments, stored_weight);
            }
        } else {
            moments.iter_mut().for_each(|moments| *moments = with_zeros(*moments, moments.weight));
        }
        Ok(moments)
    }

    /// Adds some `rows` of `x`, each given as its index and its weight.
    pub fn add_rows<T: Float>(
        &mut self,
        x: MatrixView<T>,
        rows: impl Iterator<Item = (usize, f64)>,
    ) {
        vectorized!(_simd => self.add_in_groups(x, rows));
    }

    fn about(shifts: Vec<f64>) -> Result<Self> {
        let zeros = || memory::zeros(shifts.len());
        Ok(Self { weights: zeros()?, sums: zeros()?, squares: zeros()?, shifts })
    }

    #[inline(always)]
    fn add_in_groups<T: Float>(
        &mut self,
        x: MatrixView<T>,
        rows: impl Iterator<Item = (usize, f64)>,
    ) {
        let weighted = rows.filter(|&(_, weight)| weight > 0.0);
        let mut rows = weighted.map(|(i, weight)| (x.row(i), weight)).fuse();
        let mut take_group = || -> [_; GROUP_ROWS] { std::array::from_fn(|_| rows.next()) };

        let mut group = take_group();
        while group[GROUP_ROWS - 1].is_some() {
            let upcoming = take_group();
            self.add_prefetching(group.map(Option::unwrap_or_default), &upcoming);
            group = upcoming;
        }
        for row in group.into_iter().flatten() {
            self.add_prefetching([row], &[]);
        }
    }

    /// Adds `rows` a strip at a time, and meanwhile asks for the same strip of the `upcoming` ones.
    #[inline(always)]
    fn add_prefetching<T: Float, const N: usize>(
        &mut self,
        rows: [(&[T], f64); N],
        upcoming: &[Option<(&[T], f64)>],
    ) {
        let Self { shifts, weights, sums, squares } = self;
        for start in (0..shifts.len()).step_by(STRIP_COLUMNS) {
            let strip = start..shifts.len().min(start + STRIP_COLUMNS);
            for (row, _) in upcoming.iter().flatten() {
                prefetch_all(&row[strip.clone()]);
            }
            let mut parts = rows;
            parts.iter_mut().for_each(|(row, _)| *row = &row[start..]);
            let [weights, sums] = [&mut weights[start..], &mut sums[start..]];
            Self::add_group(parts, &mut shifts[strip], weights, sums, &mut squares[start..]);
        }
    }

    /// The sums are separate arguments, so that the compiler knows that they do not overlap.
    #[inline(always)]
    fn add_group<T: Float, const N: usize>(
        mut rows: [(&[T], f64); N],
        shifts: &mut [f64],
        weights: &mut [f64],
        sums: &mut [f64],
        squares: &mut [f64],
    ) {
        let n_cols = shifts.len();
        // With every slice cut to one length, the loop has no bounds checks and is vectorised.
        let weights = &mut weights[..n_cols];
        let sums = &mut sums[..n_cols];
        let squares = &mut squares[..n_cols];
        for (row, _) in &mut rows {
            *row = &row[..n_cols];
        }
        for j in 0..n_cols {
            let mut column = [shifts[j], weights[j], sums[j], squares[j]];
            for &(row, weight) in &rows {
                column = Self::with_value(column, row[j].f64(), weight);
            }
            [shifts[j], weights[j], sums[j], squares[j]] = column;
        }
    }

    /// A column's sums after one more value. It has no branches.
    #[inline(always)]
    fn with_value([shift, total, sum, squares]: Sums, value: f64, weight: f64) -> Sums {
        let shift = if shift.is_nan() { value } else { shift };
        let is_missing = SKIPS_NAN && value.is_nan();
        let weight = if is_missing { 0.0 } else { weight };
        let difference = if is_missing { 0.0 } else { value - shift };
        let term = weight * difference;
        [shift, total + weight, sum + term, squares + term * difference]
    }

    /// Moves each shift that has cost too many digits to the mean. Returns whether any has moved.
    fn recenter(&mut self) -> bool {
        let mut has_moved = false;
        for j in 0..self.shifts.len() {
            if let Some(shift) = better_shift(self.column(j)) {
                self.shifts[j] = shift;
                has_moved = true;
            }
        }
        has_moved
    }

    fn column(&self, j: usize) -> Sums {
        [self.shifts[j], self.weights[j], self.sums[j], self.squares[j]]
    }
}

/// The mean of a column, if its shift has cost too many digits.
fn better_shift(column @ [shift, _, _, squares]: Sums) -> Option<f64> {
    // Empty and constant columns are common in a wide table, and are spared the division.
    if squares == 0.0 {
        return None;
    }
    let ColumnMoments { mean, squared_deviations, .. } = moments_of(column);
    let has_cancelled = squares > MAX_CANCELLATION * squared_deviations;
    (has_cancelled && mean != shift).then_some(mean)
}

fn moments_of([shift, weight, sum, squares]: Sums) -> ColumnMoments {
    if weight == 0.0 {
        return ColumnMoments::default();
    }
    let mean_difference = sum / weight;
    let (mean, mean_error) = two_sum(shift, mean_difference);
    // Rounding can leave this just below zero. Unlike `max`, `abs` keeps a NaN.
    let squared_deviations = (squares - sum * mean_difference).abs();
    ColumnMoments { weight, mean, mean_error, squared_deviations }
}
