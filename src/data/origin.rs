//! Chooses the origin that algorithms subtract from rows, so that an offset costs no digits.
//!
//! The origin is each column's median over a sample of the rows of positive weight. A mean would
//! follow one outlier, and subtracting it would round away the digits of all the other rows; a
//! median moves only if half the sample are outliers. The magnitude of a weight does not count,
//! since an outlier may be heavy too.
//!
//! The cost is O(d) for d columns, and one pass over the weights if there are any.

use super::{Row, Weights, typed};
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Data, Float, Rows, memory};

/// The most rows in the sample. If a tenth of a column is sentinels, such as 999999999, they make
/// up half of this many rows less than once in 10⁷.
const MAX_SAMPLED_ROWS: usize = 31;

/// The columns that are sorted side by side, in the lanes of a few vectors.
const STRIP_COLUMNS: usize = 16;

/// A column whose median is within this many spreads of zero loses at most four bits uncentred.
const MAX_HARMLESS_OFFSET: f64 = 16.0;

/// A column has many zeros if more than one value in this many is zero. The value is a heuristic.
const MANY_ZEROS_ONE_IN: usize = 8;

/// The sampled rows of a strip of columns.
type Strip = [[f64; STRIP_COLUMNS]; MAX_SAMPLED_ROWS];

/// An origin to subtract from the stored values of `x`.
///
/// For sparse data it is zero in every column that some row of positive weight does not store, so
/// the data stays sparse.
pub(crate) fn of(x: Data, weights: Weights) -> Vec<f64> {
    if !x.is_sparse() {
        return for_dense_rows(x, weights);
    }
    let sampled = weights.representative_rows(x.n_rows(), MAX_SAMPLED_ROWS);
    let mut origin = memory::or_unwind(memory::zeros(x.n_cols()));
    for column in typed!(x, rows => full_columns(rows, x.n_rows(), weights)) {
        let value = |&i: &u32| typed!(x, rows => rows.row(i as usize).get(column as usize));
        let mut values: Vec<f64> = sampled.iter().map(value).collect();
        values.sort_unstable_by(f64::total_cmp);
        origin[column as usize] = column_origin(values.len(), |rank| values[rank]);
    }
    origin
}

/// An origin for a caller that writes each row out in full, whether or not `x` is sparse.
pub(crate) fn for_dense_rows(x: Data, weights: Weights) -> Vec<f64> {
    let sampled = weights.representative_rows(x.n_rows(), MAX_SAMPLED_ROWS);
    let mut origin = memory::or_unwind(memory::zeros(x.n_cols()));
    if sampled.is_empty() {
        return origin;
    }

    let network = sorting_network(sampled.len());
    let mut strip: Strip = [[0.0; STRIP_COLUMNS]; MAX_SAMPLED_ROWS];
    let strips = chunks(x.n_cols(), STRIP_COLUMNS).zip(origin.chunks_mut(STRIP_COLUMNS));
    for (columns, origin) in strips {
        for (out, &i) in strip.iter_mut().zip(&sampled) {
            let out = &mut out[..columns.len()];
            typed!(x, rows => read_columns(rows.row(i as usize), columns.start, out));
        }
        vectorized!(_simd => sort_columns(&mut strip, &network));
        for (lane, origin) in origin.iter_mut().enumerate() {
            *origin = column_origin(sampled.len(), |rank| strip[rank][lane]);
        }
    }
    origin
}

/// Applies a sorting `network` to every column of `strip`.
#[inline(always)]
fn sort_columns(strip: &mut Strip, network: &[(usize, usize)]) {
    for &(low, high) in network {
        let a = strip[low];
        let b = strip[high];
        for lane in 0..STRIP_COLUMNS {
            strip[low][lane] = if a[lane] < b[lane] { a[lane] } else { b[lane] };
        }
        for lane in 0..STRIP_COLUMNS {
            strip[high][lane] = if b[lane] > a[lane] { b[lane] } else { a[lane] };
        }
    }
}

/// The origin of one column, where `sorted(rank)` gives `len` of its values in ascending order.
#[inline(always)]
fn column_origin(len: usize, sorted: impl Fn(usize) -> f64) -> f64 {
    // Of two middle values, the one of larger magnitude is the likelier to be a sentinel.
    let lower = sorted((len - 1) / 2);
    let upper = sorted(len / 2);
    let median = if lower.abs() < upper.abs() { lower } else { upper };
    if median == 0.0 {
        return median;
    }

    // Products skip zeros, so a column that has many keeps them unless that would cost digits.
    let n_zeros = (0..len).filter(|&rank| sorted(rank) == 0.0).count();
    if MANY_ZEROS_ONE_IN * n_zeros <= len {
        return median;
    }

    // The spread is the width of the shortest interval that holds over half of the values.
    let half = len / 2;
    let widths = (half..len).map(|rank| sorted(rank) - sorted(rank - half));
    let spread = widths.fold(f64::INFINITY, f64::min);
    if median.abs() <= MAX_HARMLESS_OFFSET * spread { 0.0 } else { median }
}

/// Fills `out` with the values of `row`, from the column `first` on.
#[inline(always)]
fn read_columns<T: Float>(row: Row<T>, first: usize, out: &mut [f64]) {
    match row {
        Row::Dense(values) => {
            out.iter_mut().zip(&values[first..]).for_each(|(out, value)| *out = value.f64());
        }
        Row::Sparse(columns, values) => {
            out.fill(0.0);
            let start = columns.partition_point(|&column| (column as usize) < first);
            for (&column, value) in columns[start..].iter().zip(&values[start..]) {
                let Some(out) = out.get_mut(column as usize - first) else { break };
                *out = value.f64();
            }
        }
    }
}

/// The columns of sparse data that every row of positive weight stores.
fn full_columns<T: Float>(rows: Rows<T>, n_rows: usize, weights: Weights) -> Vec<u32> {
    let Rows::Sparse(matrix) = rows else { return Vec::new() };
    let mut positive_rows = (0..n_rows).filter(|&i| weights.get(i) > 0.0).map(|i| matrix.row(i));
    let (first_columns, _) = positive_rows.next().unwrap_or_default();

    let mut full = first_columns.to_vec();
    for (columns, _) in positive_rows {
        full.retain(|column| columns.binary_search(column).is_ok());
        if full.is_empty() {
            break;
        }
    }
    full
}

/// The comparators of Batcher's odd-even merge sort (1968) for `len` values, as pairs of indices.
/// They do not depend on the values, so many columns can be sorted at once.
fn sorting_network(len: usize) -> Vec<(usize, usize)> {
    let mut pairs = Vec::new();
    for level in 0..len.next_power_of_two().ilog2() {
        let run = 1 << level;
        let in_same_merge = |low: usize, high: usize| low / (2 * run) == high / (2 * run);
        for gap in (0..=level).rev().map(|power| 1 << power) {
            for start in (gap % run..len).step_by(2 * gap) {
                let candidates = (start..start + gap).map(|low| (low, low + gap));
                pairs.extend(
                    candidates.filter(|&(low, high)| high < len && in_same_merge(low, high)),
                );
            }
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::{Csr, Matrix};

    const SENTINEL: f64 = 999_999_999.0;

    fn of_column(values: &[f64], weights: Option<&[f64]>) -> f64 {
        let x = Matrix::from_fn(values.len(), 1, |i, _| values[i]);
        of(x.view().into(), Weights::allowing_all_zero(weights, values.len()).unwrap())[0]
    }

    #[test]
    fn it_is_the_median_of_each_column_of_a_few_rows() {
        let mut rng = Rng::new(0);
        for n in 1..=MAX_SAMPLED_ROWS {
            let x = Matrix::from_fn(n, 37, |_, _| 1.0 + rng.uniform());
            for (j, origin) in of(x.view().into(), Weights::UNIT).into_iter().enumerate() {
                let mut column = x.view().column(j);
                column.sort_by(f64::total_cmp);
                assert_eq!(origin, column[(n - 1) / 2]);
            }
        }
    }

    #[test]
    fn sentinels_do_not_move_it_at_any_size_or_period() {
        for n in 3..700 {
            for period in [n, 8, 10, 16, 64] {
                for (phase, sentinel) in [(0, SENTINEL), (2, -SENTINEL), (1, 0.0)] {
                    let value = |i| if i % period == phase { sentinel } else { 1e6 + i as f64 };
                    let origin = of_column(&(0..n).map(value).collect::<Vec<_>>(), None);
                    assert!((1e6..2e6).contains(&origin), "{n} rows, period {period}");
                }
            }
        }
    }

    #[test]
    fn rows_of_weight_zero_do_not_move_it() {
        let weights: Vec<f64> = (0..1000).map(|i| f64::from(i % 10 == 3)).collect();
        let value = |i: usize| if weights[i] > 0.0 { i as f64 } else { SENTINEL };
        let all: Vec<f64> = (0..1000).map(value).collect();
        let kept: Vec<f64> = all.iter().copied().filter(|&value| value != SENTINEL).collect();
        assert_eq!(of_column(&all, Some(&weights)), of_column(&kept, None));
        assert_eq!(of_column(&[5.0], Some(&[0.0])), 0.0);
    }

    #[test]
    fn zeros_stay_zeros_where_that_costs_no_digits() {
        assert_eq!(of_column(&[0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0], None), 0.0);
        let mut x = Csr::empty(40);
        for i in 0..5 {
            x.push(3, 10.0 + f64::from(i));
            if i > 0 {
                x.push(35, 1e9);
            }
            x.end_row();
        }
        let ends = |origin: Vec<f64>| [origin[3], origin[35]];
        assert_eq!(ends(of(x.view().into(), Weights::UNIT)), [12.0, 0.0]);
        assert_eq!(ends(for_dense_rows(x.view().into(), Weights::UNIT)), [12.0, 1e9]);
    }
}
