//! The rows C B + m: combinations of the rows of a basis B, about a point m, at k d multiply-adds
//! each for k rows of d entries.
//!
//! The kernels of a design matrix pack B, and hold whole rows of the result for a batch. That is
//! most of the time when there are few combinations, or few and long rows in B. Those cases read B
//! in place, and make the result a tile at a time.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::backend::{as_faer, prepare_thread};
use super::design::Design;
use super::scores::round;
use crate::parallel::chunks;
use crate::{Context, Data, Float, Matrix, MatrixView, Result, memory};

/// The shape of a tile, which stays in the second-level cache. Heuristics.
const TILE_ROWS: usize = 24;
const TILE_COLUMNS: usize = 1024;

/// With more rows in the basis, the arithmetic outweighs the packing. A heuristic.
const MAX_TILED_DEPTH: usize = 64;

/// `coefficients` times `basis`, plus `origin` in each row, rounded to `O`.
pub(crate) fn combine_rows<O: Float>(
    coefficients: Data,
    basis: MatrixView<f64>,
    origin: &[f64],
    ctx: Context,
) -> Result<Matrix<O>> {
    coefficients.check_size()?;
    coefficients.check_finite("X", ctx)?;
    let n_rows = coefficients.n_rows();
    let mut out = Matrix::for_results(n_rows, origin.len())?;

    let has_few_long_rows = basis.n_rows() <= MAX_TILED_DEPTH && basis.n_cols() > TILE_COLUMNS;
    if n_rows <= TILE_ROWS || has_few_long_rows {
        let tasks = chunks(n_rows, TILE_ROWS).zip(out.chunks_mut(TILE_ROWS));
        ctx.for_work(n_rows * origin.len()).for_each(tasks, |(rows, out)| {
            combine_by_tiles(coefficients, rows, basis, origin, out)
        })?;
    } else {
        let mut weights = memory::with_capacity(basis.values().len() + origin.len())?;
        weights.extend_from_slice(basis.values());
        weights.extend_from_slice(origin);
        let design = Design { use_f32: O::IS_F32, ..Design::uncentered(coefficients, 1.0) };
        design.map_scores(&weights, out.values_mut(), &round, ctx)?;
    }
    Ok(out)
}

/// Writes the combinations of some `rows` of the `coefficients`.
fn combine_by_tiles<O: Float>(
    coefficients: Data,
    rows: Range<usize>,
    basis: MatrixView<f64>,
    origin: &[f64],
    out: &mut [O],
) -> Result<()> {
    let height = rows.len();
    let depth = basis.n_rows();
    prepare_thread(out.len().saturating_mul(depth))?;
    let mut left = memory::zeros(height * depth)?;
    rows.zip(left.chunks_exact_mut(depth)).for_each(|(i, row)| coefficients.read_row(i, row));
    let left = MatRef::from_row_major_slice(&left, height, depth);

    let mut tile = memory::with_capacity(height * TILE_COLUMNS.min(origin.len()))?;
    for columns in chunks(origin.len(), TILE_COLUMNS) {
        tile.clear();
        (0..height).for_each(|_| tile.extend_from_slice(&origin[columns.clone()]));
        let sums = MatMut::from_row_major_slice_mut(&mut tile, height, columns.len());
        matmul(sums, Accum::Add, left, as_faer(basis).get(.., columns.clone()), 1.0, Par::Seq);

        for (sums, out) in tile.chunks_exact(columns.len()).zip(out.chunks_exact_mut(origin.len()))
        {
            round(sums, &mut out[columns.clone()])?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, assert_close, layouts, table};

    #[test]
    fn combinations_match_the_definition_by_either_route() {
        for (n_rows, n_cols) in [(1, 5), (TILE_ROWS + 1, 5), (TILE_ROWS + 1, TILE_COLUMNS + 3)] {
            let coefficients = table(Hazard::Ties, n_rows, 3, 0);
            let basis = table(Hazard::None, 3, n_cols, 1);
            let origin = table(Hazard::None, 1, n_cols, 2).into_values();
            let term = |i: usize, j: usize, c: usize| coefficients.row(i)[c] * basis.row(c)[j];
            let entry = |i, j: usize| origin[j] + (0..3).map(|c| term(i, j, c)).sum::<f64>();
            let expected = Matrix::from_fn(n_rows, n_cols, entry);

            for x in layouts(&coefficients) {
                let found = combine_rows(x.view(), basis.view(), &origin, Context::default());
                assert_close(found.unwrap().values(), expected.values(), 1e-14);
            }
        }
    }
}
