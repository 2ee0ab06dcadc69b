//! TF-IDF: a term's count in a document, weighted by how rare the term is among documents.
//!
//! The inverse document frequency of a term that is in `df` of `n` documents is `1 + ln(n / df)`
//! (Spärck Jones, 1972). Each weighted row is then scaled to unit length. A row is computed in
//! `f64` and rounded once, and the cost is linear in the nonzeros.

use super::counts::WORK_PER_ENTRY;
use super::matrix::TermMatrix;
use crate::data::typed;
use crate::parallel::{chunks, rows_per_task};
use crate::{Context, Data, Error, Float, Result, Rows, memory};

pub use super::weighting::{Norm, Weighting};

/// The inverse document frequency of each term, from the number of documents that hold it.
///
/// If `smooth`, one more document holds every term. Otherwise that of an unseen term is infinite.
pub fn inverse_frequencies(
    frequencies: &[u64],
    n_documents: usize,
    smooth: bool,
) -> Result<Vec<f64>> {
    let extra = f64::from(u8::from(smooth));
    let n = n_documents as f64 + extra;
    let inverse = |df: u64| (n / (df as f64 + extra)).ln() + 1.0;

    // Most terms are rare, and share a few logarithms.
    let of_rare: [f64; 16] = std::array::from_fn(|df| inverse(df as u64));
    let look_up = |&df: &u64| of_rare.get(df as usize).copied().unwrap_or_else(|| inverse(df));
    memory::collect(frequencies.iter().map(look_up))
}

/// The [`inverse_frequencies`] of the columns of a matrix of counts. A stored zero is no count.
pub fn fit(x: Data, smooth: bool, ctx: Context) -> Result<Vec<f64>> {
    x.check_size()?;
    x.check_finite("X", ctx)?;
    let mut frequencies: Vec<u64> = memory::zeros(x.n_cols())?;
    for task in chunks(x.n_rows(), rows_per_task(x.row_cost())) {
        ctx.check_interrupt()?;
        typed!(x, rows => for i in task {
            rows.row(i).for_each(|column, count| frequencies[column] += u64::from(count != 0.0));
        });
    }
    inverse_frequencies(&frequencies, x.n_rows(), smooth)
}

/// The weights of the nonzeros in a matrix of counts.
pub fn transform<T: Float>(
    x: Data,
    weighting: &Weighting<T>,
    ctx: Context,
) -> Result<TermMatrix<T>> {
    weighting.check(x.n_cols())?;
    x.check_finite("X", ctx)?;
    typed!(x, rows => weigh(x, &rows, weighting, ctx))
}

/// [`transform`], where `typed_rows` is `x` in its own type.
fn weigh<S: Float, T: Float>(
    x: Data,
    typed_rows: &Rows<S>,
    weighting: &Weighting<T>,
    ctx: Context,
) -> Result<TermMatrix<T>> {
    let ctx = ctx.for_work(x.n_rows() * x.row_cost() * WORK_PER_ENTRY);
    let task_rows = rows_per_task(x.row_cost() * WORK_PER_ENTRY);
    let mut starts: Vec<usize> = memory::zeros(x.n_rows() + 1)?;
    let tasks = chunks(x.n_rows(), task_rows).zip(starts[1..].chunks_mut(task_rows));
    ctx.for_each(tasks, |(rows, lengths)| {
        for (i, length) in rows.zip(lengths) {
            *length = typed_rows.row(i).values().iter().filter(|count| count.f64() != 0.0).count();
        }
        Ok(())
    })?;
    (0..x.n_rows()).for_each(|i| starts[i + 1] += starts[i]);

    let mut matrix = TermMatrix::zeros(starts, x.n_cols())?;
    let ends = chunks(x.n_rows(), task_rows).map(|rows| rows.end);
    let tasks = chunks(x.n_rows(), task_rows).zip(matrix.split_at_rows(ends)?);
    ctx.for_each_with(tasks, Vec::new, |counts, (rows, (mut columns, mut values))| {
        for row in rows.map(|i| typed_rows.row(i)) {
            counts.clear();
            memory::reserve(counts, row.values().len())?;
            row.for_each(|column, count| {
                if count != 0.0 {
                    columns[counts.len()] = column as u32;
                    counts.push(count);
                }
            });
            if weighting.sublinear && counts.iter().any(|&count| count < 0.0) {
                let message = "Negative values in X have no logarithm, which sublinear_tf takes.";
                return Err(Error::Input(message.into()));
            }
            weighting.apply(&columns[..counts.len()], counts, &mut values[..])?;
            columns = &mut columns[counts.len()..];
            values = &mut values[counts.len()..];
        }
        Ok(())
    })?;
    Ok(matrix)
}
