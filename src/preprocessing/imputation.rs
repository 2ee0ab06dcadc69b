//! The mean, median or mode of the observed values of each column, where NaN is not observed.
//!
//! Columns are summarised in parallel. A mean is a compensated sum (Neumaier, 1974) and a median is
//! found by quickselect, both in linear time. A mode is the longest run after a sort of the values
//! that hashing cannot show to be unique. The zeros that a sparse column does not store are
//! counted, and never written out.

use super::grid::Grid;
use crate::data::typed;
use crate::float::two_sum;
use crate::parallel::chunks;
use crate::{Context, Data, Result, memory};

/// The columns in one cache line of a table that is stored by rows, which are read together.
const LINE_COLUMNS: usize = 8;

/// A task takes more columns if they are so short that it would not have this many values, which
/// fit the L1 cache.
const TASK_VALUES: usize = 4096;

/// The cost of a value in multiply-adds, as a rough guess.
const VALUE_WORK: usize = 8;

/// A shorter column is sorted whole. A heuristic.
const MIN_HASHED_VALUES: usize = 64;

/// With at least this many slots for each value, under an eighth of the unique ones share a slot.
const SLOTS_PER_VALUE: usize = 8;

/// What stands for a column's observed values.
#[derive(Clone, Copy)]
pub(crate) enum Statistic {
    Mean,
    Median,
    /// The most frequent value, and the smallest of those if there are several.
    Mode,
}

/// What is learnt of one column.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    /// The statistic, or NaN if no value is observed.
    pub value: f64,
    pub n_missing: usize,
    pub has_infinity: bool,
}

/// Summarises each column of a dense table.
pub(crate) fn of_dense(x: Grid, statistic: Statistic, ctx: Context) -> Result<Vec<Summary>> {
    let ctx = ctx.for_work(x.n_rows * x.n_cols * VALUE_WORK);
    let max_columns = (TASK_VALUES / x.n_rows.max(1)).max(LINE_COLUMNS);
    let task_columns = (x.n_cols / ctx.threads()).clamp(1, max_columns);
    let groups = ctx.map_with(chunks(x.n_cols, task_columns), Vec::new, |tile, columns| {
        memory::resize(tile, columns.len() * x.n_rows, 0.0)?;
        x.read_columns(columns.clone(), tile);
        let summarize_column = |j| {
            if x.n_rows > TASK_VALUES {
                ctx.check_interrupt()?;
            }
            summarize(&mut tile[j * x.n_rows..][..x.n_rows], 0, statistic)
        };
        memory::try_collect((0..columns.len()).map(summarize_column))
    })?;
    memory::collect(groups.into_iter().flatten())
}

/// Summarises each column of a sparse table, given as the rows of its transpose.
pub(crate) fn of_sparse(columns: Data, statistic: Statistic, ctx: Context) -> Result<Vec<Summary>> {
    let ctx = ctx.for_work(columns.n_rows() * columns.row_cost() * VALUE_WORK);
    ctx.map_with(0..columns.n_rows(), Vec::new, |stored: &mut Vec<f64>, j| {
        stored.clear();
        memory::reserve(stored, typed!(columns, columns => columns.row(j).values().len()))?;
        typed!(columns, columns => columns.row(j).for_each(|_, value| stored.push(value)));
        let n_zeros = columns.n_cols() - stored.len();
        summarize(stored, n_zeros, statistic)
    })
}

/// Summarises a column of `values`, which are overwritten, and of `n_zeros` more zeros.
fn summarize(values: &mut [f64], n_zeros: usize, statistic: Statistic) -> Result<Summary> {
    let mut n_observed = 0;
    let mut has_infinity = false;
    for index in 0..values.len() {
        // Adding zero turns -0 into 0, so that the two are one value in a sort.
        let value = values[index] + 0.0;
        values[n_observed] = value;
        n_observed += usize::from(!value.is_nan());
        has_infinity |= value.is_infinite();
    }
    let n_missing = values.len() - n_observed;
    let observed = &mut values[..n_observed];
    let value = match statistic {
        _ if n_observed + n_zeros == 0 => f64::NAN,
        Statistic::Mean => mean(observed, n_zeros),
        Statistic::Median => median(observed, n_zeros),
        Statistic::Mode => mode(observed, n_zeros)?,
    };
    Ok(Summary { value, n_missing, has_infinity })
}

fn mean(values: &[f64], n_zeros: usize) -> f64 {
    let count = (values.len() + n_zeros) as f64;
    let mean = compensated_sum(values.iter().copied()) / count;
    // The sum may overflow where the mean does not.
    if mean.is_finite() { mean } else { compensated_sum(values.iter().map(|value| value / count)) }
}

fn compensated_sum(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, lost) = values.fold((0.0, 0.0), |(sum, lost), value| {
        let (sum, error) = two_sum(sum, value);
        (sum, lost + error)
    });
    sum + lost
}

fn median(values: &mut [f64], n_zeros: usize) -> f64 {
    let count = values.len() + n_zeros;
    let n_negative = values.iter().filter(|&&value| value < 0.0).count();
    let mut of_rank = |rank: usize| {
        if (n_negative..n_negative + n_zeros).contains(&rank) {
            return 0.0;
        }
        let index = if rank < n_negative { rank } else { rank - n_zeros };
        *values.select_nth_unstable_by(index, f64::total_cmp).1
    };
    let upper = of_rank(count / 2);
    if count % 2 == 1 { upper } else { upper.midpoint(of_rank(count / 2 - 1)) }
}

fn mode(values: &mut [f64], n_zeros: usize) -> Result<f64> {
    let n_stored_zeros = values.iter().filter(|&&value| value == 0.0).count();
    let mut best = (n_zeros + n_stored_zeros, 0.0);
    let mut consider = |count: usize, value: f64| {
        if count > best.0 || (count == best.0 && value < best.1) {
            best = (count, value);
        }
    };
    // If no value repeats, the smallest is the mode.
    consider(1, values.iter().copied().fold(f64::INFINITY, f64::min));

    // Any order brings equal values together, and integers are the quickest to sort.
    let mut bits: &mut [u64] = bytemuck::cast_slice_mut(values);
    if bits.len() >= MIN_HASHED_VALUES {
        bits = possible_repeats(bits)?;
    }
    bits.sort_unstable();
    bits.chunk_by(|a, b| a == b).for_each(|run| consider(run.len(), f64::from_bits(run[0])));
    Ok(best.1)
}

/// Moves to the front, and returns, the `keys` that share their slot of a hash table with another.
/// Those include every copy of a repeated key.
fn possible_repeats(keys: &mut [u64]) -> Result<&mut [u64]> {
    /// 2⁶⁴ over the golden ratio, for Fibonacci hashing (Knuth, 1973).
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

    let n_slots = (SLOTS_PER_VALUE * keys.len()).next_power_of_two().max(64);
    let shift = 64 - n_slots.ilog2();
    let slot_of = |key: u64| {
        let slot = (key ^ (key >> 32)).wrapping_mul(MULTIPLIER) >> shift;
        (slot as usize / 64, 1u64 << (slot % 64))
    };

    // A slot is a bit in each of two words: one for its first key, and one for any more.
    let mut words = memory::zeros::<[u64; 2]>(n_slots / 64)?;
    for &key in &*keys {
        let (word, bit) = slot_of(key);
        let [taken, shared] = &mut words[word];
        *shared |= *taken & bit;
        *taken |= bit;
    }

    let mut n_kept = 0;
    for index in 0..keys.len() {
        let key = keys[index];
        let (word, bit) = slot_of(key);
        let [_, shared] = words[word];
        keys[n_kept] = key;
        n_kept += usize::from(shared & bit != 0);
    }
    Ok(&mut keys[..n_kept])
}
