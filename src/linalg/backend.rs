//! What every call into faer needs: conversions of matrices, and a check of memory beforehand,
//! because an allocation that fails inside faer cannot be reported as an error.

use std::cell::Cell;
use std::hint::black_box;
use std::num::NonZero;
use std::ops::Range;
use std::thread;

use faer::{Mat, MatMut, MatRef};

use crate::parallel::chunks;
use crate::simd::product::Strided;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// What to tell the user when a matrix of this floor does not fit in memory.
pub(super) const MEMORY_ADVICE: &str = "Use fewer features.";

/// faer allocates a thread's packing buffer in its first product of more multiply-adds than this.
const MAX_UNPACKED_WORK: usize = 16 * 16 * 16;

/// faer does about this many multiply-adds in one unit of [`Context::for_work`]. A heuristic.
const MULTIPLY_ADDS_PER_WORK: usize = 8;

/// The context for a loop whose matrix products take this many `multiply_adds` in all.
pub(super) fn for_products(ctx: Context, multiply_adds: usize) -> Context {
    ctx.for_work(multiply_adds / MULTIPLY_ADDS_PER_WORK)
}

/// Cuts a `matrix` into bands of `width` columns, each with its range of columns.
pub(super) fn column_bands(
    matrix: MatMut<'_, f64>,
    width: usize,
) -> impl Iterator<Item = (Range<usize>, MatMut<'_, f64>)> + Send {
    chunks(matrix.ncols(), width).scan(Some(matrix), |rest, columns| {
        let (band, others) = rest.take()?.split_at_col_mut(columns.len());
        *rest = Some(others);
        Some((columns, band))
    })
}

/// Makes faer allocate this thread's packing buffer, while a lack of memory can still be returned
/// as an error. Call it before any faer routine, with that routine's `work` in multiply-adds.
pub(super) fn prepare_thread(work: usize) -> Result<()> {
    thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });
    if work <= MAX_UNPACKED_WORK || IS_PREPARED.get() {
        return Ok(());
    }

    // The buffer is twice the machine's last-level cache, which is seldom over 4 MiB a core.
    let n_cores = thread::available_parallelism().map_or(1, NonZero::get);
    let mebibytes = (8 * n_cores).clamp(72, 1024);
    let bytes = (mebibytes << 20) as f64;
    memory::ensure_room(bytes, "A product of matrices", "Raise the memory limit.")?;

    let square = Mat::<f64>::zeros(32, 32);
    black_box(&square * &square);
    IS_PREPARED.set(true);
    Ok(())
}

/// Borrows a matrix for faer.
pub(super) fn as_faer<'a>(matrix: MatrixView<'a, f64>) -> MatRef<'a, f64> {
    MatRef::from_row_major_slice(matrix.values(), matrix.n_rows(), matrix.n_cols())
}

/// Borrows a matrix whose rows or whose columns are contiguous.
pub(super) fn strided_as_faer<'a>(matrix: Strided<'a, f64>) -> MatRef<'a, f64> {
    let Strided { values, n_rows, n_cols, row_stride: row_step, col_stride: col_step } = matrix;
    if col_step == 1 && row_step >= n_cols {
        MatRef::from_row_major_slice_with_stride(values, n_rows, n_cols, row_step)
    } else {
        MatRef::from_column_major_slice_with_stride(values, n_rows, n_cols, col_step)
    }
}

/// Copies a matrix out of faer.
pub(super) fn from_faer(matrix: MatRef<f64>) -> Matrix<f64> {
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
}

/// The result of `factorize`. Asserts that it is the same on 1, 3 and 8 threads, and that the
/// factorisation heeds a request to stop.
#[cfg(test)]
pub(super) fn on_any_threads<R: PartialEq>(factorize: impl Fn(Context) -> Result<R>) -> R {
    let monitor = crate::Monitor::new(&|_| false);
    let stopped = Context::with_exactly(3).monitored(&monitor);
    while stopped.check_interrupt().is_ok() {
        thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!(matches!(factorize(stopped), Err(crate::Error::Interrupted)));

    let result = factorize(Context::with_exactly(1)).unwrap();
    for threads in [3, 8] {
        assert!(factorize(Context::with_exactly(threads)).unwrap() == result);
    }
    result
}
