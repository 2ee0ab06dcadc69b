//! The scores X Wᵀ + b of a fitted linear model, and the classes that they predict.
//!
//! X is not checked beforehand, which would take a second pass. A value that is not finite spoils
//! the scores of its row, so the input is searched for one only when a score is not finite.

use bytemuck::Zeroable;

use super::backend::MEMORY_ADVICE;
use super::column_scores::scores_by_column;
use super::design::{Design, MapScores};
use super::direct_scores;
use super::rounding::{check_finite, round, round_scaled};
use crate::data::{Number, Unconverted};
use crate::error::{require, require_size};
use crate::parallel::chunks;
use crate::simd::specialize_short_len;
use crate::simd::vector::argmax;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// With this many rows for each score, a block outweighs the laying out of the weights. A heuristic.
const BLOCK_ROWS_PER_SCORE: usize = 16;

/// The weights that one task transposes, which stay in the second-level cache. A heuristic.
const TRANSPOSED_VALUES: usize = 1 << 14;

/// `x` times the transpose of `coefficients`, plus `intercepts`: a column for each output.
pub(crate) fn scores(
    x: Data,
    coefficients: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    check_shapes(x, coefficients, intercepts)?;
    let scores = Design::uncentered(x, 1.0).affine_map(coefficients, intercepts, ctx);
    scores.map_err(|error| root_cause(error, coefficients, ctx))
}

/// For each row, the index of the largest of its [`scores`], and the first of any that tie. A model
/// with one score predicts class 1 where that is positive, and otherwise class 0.
pub(crate) fn predict_classes(
    x: Data,
    coefficients: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Vec<u32>> {
    check_shapes(x, coefficients, intercepts)?;
    let classify = |scores: &[f64], classes: &mut [u32]| {
        specialize_short_len(
            intercepts.len(),
            #[inline(always)]
            |k| {
                for (row, class) in scores.chunks_exact(k).zip(classes) {
                    *class = if k == 1 { (row[0] > 0.0).into() } else { argmax(row) as u32 };
                }
            },
        );
        check_finite(scores)
    };
    let design = Design::uncentered(x, 1.0);
    let classes = design.map_model_scores(coefficients, intercepts, 1, &classify, ctx);
    classes.map(Matrix::into_values).map_err(|error| root_cause(error, coefficients, ctx))
}

/// The [`scores`] of a table that is not yet floats in row-major order.
pub(crate) fn scores_of_unconverted<I: Number>(
    x: Unconverted<I>,
    coefficients: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    if let Some(scores) = scores_by_column(x, coefficients, intercepts, ctx)? {
        return Ok(scores);
    }
    let score = |x: Data| Ok(scores(x, coefficients, intercepts, ctx)?.into_values());
    predict_in_blocks(x, intercepts.len(), intercepts.len(), &score, ctx)
}

/// [`predict_classes`], for a table that is not yet floats in row-major order.
pub(crate) fn classes_of_unconverted<I: Number>(
    x: Unconverted<I>,
    coefficients: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Vec<u32>> {
    if let Some(scores) = scores_by_column(x, coefficients, intercepts, ctx)? {
        return memory::collect(scores.values().iter().map(|&score| (score > 0.0).into()));
    }
    let classify = |x: Data| predict_classes(x, coefficients, intercepts, ctx);
    predict_in_blocks(x, intercepts.len(), 1, &classify, ctx).map(Matrix::into_values)
}

/// The `out_width` results that `predict` makes of each row of a table, which is converted a block
/// at a time. `predict` applies a linear model of `n_scores`, as [`scores`] does.
pub(crate) fn predict_in_blocks<I: Number, O: Copy + Zeroable + Send>(
    x: Unconverted<I>,
    n_scores: usize,
    out_width: usize,
    predict: &(dyn Fn(Data) -> Result<Vec<O>> + Sync),
    ctx: Context,
) -> Result<Matrix<O>> {
    // Each block lays out the weights again. None is so short that it would be scored directly, so
    // the bits are those of the whole table.
    let min_rows = (direct_scores::max_dense_rows(n_scores, x.n_cols()) + 1)
        .max(BLOCK_ROWS_PER_SCORE * n_scores);
    match x.map_blocks(min_rows, out_width, predict, ctx) {
        // The error is to name a row of the table, and not one of a block.
        Err(error @ (Error::NotFinite { .. } | Error::Overflow { .. })) => {
            Data::from(x.converted(ctx)?.view()).check_finite("X", ctx).and(Err(error))
        }
        outcome => outcome,
    }
}

impl Design<'_> {
    /// (X - origin) times the transpose of `coefficients`, plus `intercepts`, rounded to `O`. The
    /// constant column must be 1.
    pub fn affine_map<O: Float>(
        &self,
        coefficients: MatrixView<f64>,
        intercepts: &[f64],
        ctx: Context,
    ) -> Result<Matrix<O>> {
        self.map_model_scores(coefficients, intercepts, intercepts.len(), &round, ctx)
    }

    /// As [`Self::affine_map`], with each output then multiplied by its entry of `scales`.
    pub fn scaled_affine_map<O: Float>(
        &self,
        coefficients: MatrixView<f64>,
        intercepts: &[f64],
        scales: &[f64],
        ctx: Context,
    ) -> Result<Matrix<O>> {
        let scale = |scores: &[f64], out: &mut [O]| round_scaled(scores, scales, out);
        self.map_model_scores(coefficients, intercepts, intercepts.len(), &scale, ctx)
    }

    /// The `out_width` results for each row that `map` makes of its scores. `map` must fail with
    /// [`Error::Overflow`] if a score is not finite.
    fn map_model_scores<O: Zeroable + Send>(
        &self,
        coefficients: MatrixView<f64>,
        intercepts: &[f64],
        out_width: usize,
        map: &MapScores<O>,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        let x = self.x;
        x.check_size()?;
        let mut out = Matrix::for_results(x.n_rows(), out_width)?;

        let outcome = if intercepts.is_empty() {
            x.check_finite("X", ctx)
        } else if direct_scores::are_faster(self, intercepts.len()) {
            direct_scores::map_scores(self, (coefficients, intercepts), &mut out, map, ctx)
        } else {
            let weights = stacked_weights(coefficients, intercepts, ctx)?;
            self.map_scores(weights.values(), out.values_mut(), map, ctx)
        };

        if let Err(Error::Overflow { .. }) = outcome {
            x.check_finite("X", ctx)?;
        }
        outcome.map(|()| out)
    }
}

/// The transpose of the `coefficients`, with the `intercepts` as a last row.
fn stacked_weights(
    coefficients: MatrixView<f64>,
    intercepts: &[f64],
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_features = coefficients.n_cols();
    let k = intercepts.len();
    let mut weights = Matrix::zeros(n_features + 1, k, "A copy of the weights", MEMORY_ADVICE)?;
    weights.row_mut(n_features).copy_from_slice(intercepts);

    let task_features = (TRANSPOSED_VALUES / k).next_multiple_of(8).max(8);
    let tasks = chunks(n_features, task_features).zip(weights.chunks_mut(task_features));
    ctx.for_work(2 * coefficients.values().len()).for_each(tasks, |(features, out)| {
        for (output, row) in coefficients.rows().enumerate() {
            let slots = out.chunks_exact_mut(k).zip(&row[features.clone()]);
            slots.for_each(|(weights, &value)| weights[output] = value);
        }
        Ok(())
    })?;
    Ok(weights)
}

fn check_shapes(x: Data, coefficients: MatrixView<f64>, intercepts: &[f64]) -> Result<()> {
    require_size("the length of intercept_", intercepts.len(), coefficients.n_rows())?;
    require_size("the number of features of X", x.n_cols(), coefficients.n_cols())?;
    require(!intercepts.is_empty(), "the number of rows of coef_", "at least 1", 0)
}

/// The error that names a coefficient which is not finite, if there is one, and otherwise `error`.
fn root_cause(error: Error, coefficients: MatrixView<f64>, ctx: Context) -> Error {
    Data::from(coefficients).check_finite("coef_", ctx).err().unwrap_or(error)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::fixtures::{for_each_design, naive_product, random_values};
    use crate::testing::assert_close;

    #[test]
    fn scores_of_few_and_of_many_rows_match_the_definition() {
        for (n_rows, n_cols) in [(3, 9), (101, 9), (11, direct_scores::LONG_ROW_COLUMNS)] {
            let weights = random_values(n_cols + 1, 2);
            let coefficients = MatrixView::from_prefix(&weights, n_cols, 2).transposed();
            let intercepts = &weights[2 * n_cols..];
            for_each_design(n_rows, n_cols, |design, explicit| {
                if design.constant == 1.0 {
                    let ctx = Context::default();
                    let found = design.affine_map(coefficients.view(), intercepts, ctx);
                    assert_close(
                        found.unwrap().values(),
                        &naive_product(explicit, &weights),
                        1e-12,
                    );
                }
            });
        }
    }

    #[test]
    fn a_tie_goes_to_the_first_class() {
        let x = Data::from(MatrixView::new(&[-1.0, 0.0, 1.0], 3, 1).unwrap());
        let predict = |coefficients: &[f64]| {
            let k = coefficients.len();
            let coefficients = MatrixView::new(coefficients, k, 1).unwrap();
            predict_classes(x, coefficients, &vec![0.0; k], Context::default()).unwrap()
        };
        assert_eq!(predict(&[1.0]), [0, 0, 1]);
        assert_eq!(predict(&[0.0, 1.0, -1.0]), [2, 0, 1]);
    }

    #[test]
    fn a_nan_is_traced_to_the_input_that_holds_it() {
        let culprit = |x: f64, coefficient: f64| {
            let values = [x, coefficient];
            let x = MatrixView::from_prefix(&values, 1, 1).into();
            match scores(x, MatrixView::from_prefix(&values[1..], 1, 1), &[0.0], Context::default())
            {
                Err(Error::NotFinite { name, .. }) => name,
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(culprit(f64::NAN, 1.0), "X");
        assert_eq!(culprit(1.0, f64::NAN), "coef_");
    }
}
