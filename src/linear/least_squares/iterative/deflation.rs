//! A start for unpenalised least squares on sparse data in which a few columns are far commoner
//! than the rest, as words are.
//!
//! Those columns give N = Aᵀ A its large eigenvalues. Scaling them down would give up the minimum
//! norm, so the rows are weighted instead. With H for those columns and a shift c, the weight is
//!
//! ```text
//! W = c (H Hᵀ + c)⁻¹ = I - H (Hᵀ H + c)⁻¹ Hᵀ
//! ```
//!
//! by Woodbury's identity (Hager, 1989), and it brings those eigenvalues down to about c. The
//! columns of H are in the range of A, so Aᵀ W A β = Aᵀ W y has the solutions of the normal
//! equation, and conjugate gradients on it stay in the span of the rows. A step costs two passes
//! over A. On text, there are a quarter as many steps or fewer.

use super::centered::{CenteredMatrix, ErrorProducts};
use crate::data::typed;
use crate::linalg::statistics::{GramFactor, Precision, WeightedRows};
use crate::linear::least_squares::params::Params;
use crate::optim::conjugate_gradient::{self, Progress};
use crate::simd::vector::{add_scaled, dot_product, l2_norm, max_abs};
use crate::{Context, Csr, Data, Result, memory};

/// The most columns in H, and the fewest entries of A for each entry of their factor. Heuristics,
/// which keep a solve with the factor far quicker than a pass.
const MAX_COLUMNS: usize = 2048;
const ENTRIES_PER_FACTOR_ENTRY: usize = 4;

/// The bounds on the largest squared norm of a column, over c. Below the first, too few steps are
/// saved to pay for the second pass. Above the second, W cancels over half the digits.
const MIN_SPREAD: f64 = 30.0;
const MAX_SPREAD: f64 = 1e8;

/// The start aims at this fraction of the tolerance, since it measures the gradient differently, but
/// at no less than the floor, which is well above rounding. Heuristics.
const TOL_FRACTION: f64 = 0.1;
const MIN_TOL: f64 = 1e-11;

/// It may take one in so many of the steps that a fit is allowed. A heuristic.
const STEPS_ONE_IN: usize = 4;

pub(super) struct Deflation<'a> {
    matrix: &'a CenteredMatrix,
    /// The columns of the matrix that make H, in the order of their features.
    columns: Vec<usize>,
    /// c.
    shift: f64,
    /// The factor of Hᵀ H + c.
    factor: GramFactor,
}

impl<'a> Deflation<'a> {
    /// For the `matrix` of some `data`. `None` unless its commonest columns are also far the largest.
    pub fn new(
        matrix: &'a CenteredMatrix,
        data: WeightedRows,
        params: &Params,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let squares = &matrix.squared_norms;
        let n_entries = matrix.product_work() / 2;
        let n_columns =
            (n_entries / ENTRIES_PER_FACTOR_ENTRY).isqrt().min(MAX_COLUMNS).min(squares.len() / 2);
        let shift = max_abs(&squares[n_columns..]);
        if !(MIN_SPREAD..MAX_SPREAD).contains(&(max_abs(squares) / shift)) {
            return Ok(None);
        }

        let mut columns = memory::collect(0..n_columns)?;
        columns.sort_unstable_by_key(|&column| matrix.features[column]);
        let common =
            select_features(data.x, columns.iter().map(|&column| matrix.features[column]))?;
        let rows = WeightedRows { x: common.view().into(), ..data };
        let Some(gram) = rows.gram_statistics(Precision::F64, ctx)? else { return Ok(None) };
        let factor = GramFactor::new(&gram, params.centering(), shift, ctx)?;
        Ok(factor.map(|factor| Self { matrix, columns, shift, factor }))
    }

    /// A fit to `y` in the span of the rows, and the steps that it took, for a method that has this
    /// `tol` and `max_steps`.
    pub fn solve(
        &self,
        y: &[f64],
        tol: f64,
        max_steps: usize,
        ctx: Context,
    ) -> Result<(Vec<f64>, usize)> {
        let mut products = self.matrix.new_products()?;
        let zeros = memory::zeros(self.matrix.features.len())?;
        let mut right_hand_side = self.gradient(&zeros, Some(y), &mut products, ctx)?;
        right_hand_side.iter_mut().for_each(|value| *value = -*value);

        let relative_goal = (TOL_FRACTION * tol).max(MIN_TOL);
        let goal = (relative_goal * l2_norm(&right_hand_side) / self.shift.sqrt()).powi(2);
        let mut n_steps = 0;
        let is_done = |now: &Progress| {
            n_steps = now.n_steps;
            now.squared_norm <= goal || n_steps >= max_steps / STEPS_ONE_IN
        };
        let product = |vector: &[f64]| self.gradient(vector, None, &mut products, ctx);
        // Dividing by c keeps the sums in range, whatever the units of X.
        let rescale = |residual: &[f64]| memory::collect(residual.iter().map(|r| r / self.shift));
        let weights = conjugate_gradient::solve(right_hand_side, product, rescale, is_done)?;
        Ok((weights, n_steps))
    }

    /// Aᵀ W (A `vector` - `y`), where a `y` that is left out counts as zero.
    fn gradient(
        &self,
        vector: &[f64],
        y: Option<&[f64]>,
        products: &mut ErrorProducts,
        ctx: Context,
    ) -> Result<Vec<f64>> {
        let multiply = |vector: &[f64], products: &mut ErrorProducts| {
            let at_mean = dot_product(vector, &self.matrix.means);
            self.matrix.multiply_errors(Some((vector, at_mean)), y, products, ctx)
        };

        // Regress the errors on H.
        multiply(vector, products)?;
        let n_columns = self.columns.len();
        let mut fit = memory::zeros(n_columns)?;
        products.add_to(&mut fit, 1.0, 0..n_columns);
        let mut by_feature = memory::collect(self.columns.iter().map(|&column| fit[column]))?;
        self.factor.solve_in_place(&mut by_feature);
        self.columns.iter().zip(by_feature).for_each(|(&column, value)| fit[column] = value);

        // The fit is subtracted before the product with Aᵀ, which keeps that in the span of the rows.
        let mut buffer = memory::copy(vector)?;
        add_scaled(&mut buffer[..n_columns], -1.0, &fit);
        multiply(&buffer, products)?;
        buffer.fill(0.0);
        products.add_to(&mut buffer, 1.0, 0..vector.len());
        Ok(buffer)
    }
}

/// The columns of `x` at some `features`, which ascend.
fn select_features(x: Data, features: impl ExactSizeIterator<Item = u32>) -> Result<Csr<f64>> {
    let mut selected = Csr::empty(features.len());
    let mut positions: Vec<Option<u32>> = memory::filled(None, x.n_cols())?;
    features.zip(0..).for_each(|(j, position)| positions[j as usize] = Some(position));
    for i in 0..x.n_rows() {
        let push = |j: usize, value: f64| {
            if let Some(position) = positions[j] {
                selected.push(position as usize, value);
            }
        };
        typed!(x, x => x.row(i).for_each(push));
        selected.end_row();
    }
    Ok(selected)
}
