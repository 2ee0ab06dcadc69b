//! An R factor from the Gram matrix of columns of which some are combinations of others, as one-hot
//! columns are once they are centred.
//!
//! A Gram matrix cannot tell a small direction from none, so pivoted Cholesky only proposes the
//! combinations. One pass over the rows, at 2 n d for each, then corrects them and measures what they
//! leave. Unless that is rounding, the proposal is dropped.

use super::{NormalFactor, Sample, SufficientStatistics, error_growth};
use crate::data::typed;
use crate::linalg::design::Design;
use crate::linalg::{self, tabulate};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{add_scaled, inner, length};
use crate::{Context, Matrix, Result};

/// A column is proposed as a combination if the others leave less than this fraction of its square.
/// It is between the rounding of the Gram matrix and the least that a usable factor has.
const LEAST_PIVOT: f64 = 1e-10;

/// Centred features as a basis, combinations of that, and constants.
pub(crate) struct Collinear {
    /// The factor of the basis.
    pub factor: NormalFactor,
    /// The features that are combinations.
    pub dependent: Vec<usize>,
    /// For each of those, its factor on each feature of the basis.
    pub combinations: Matrix<f64>,
}

impl Collinear {
    /// `None` unless the factor of the basis `is_good`, and the rows bear the combinations out.
    pub fn find(
        gram: &SufficientStatistics,
        sample: Sample,
        is_good: impl Fn(&NormalFactor) -> bool,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let Some((factor, dependent)) = propose(gram)? else { return Ok(None) };
        if !is_good(&factor) || !are_constant(gram, sample, &gram.spreads()?, ctx)? {
            return Ok(None);
        }
        let found = combinations(gram, sample, &factor, &dependent, ctx)?;
        Ok(found.map(|combinations| Self { factor, dependent, combinations }))
    }

    /// The proposal as it stands, for a `gram` whose rows are known to have borne it out.
    pub fn assume(gram: &SufficientStatistics) -> Result<Option<Self>> {
        let Some((factor, dependent)) = propose(gram)? else { return Ok(None) };
        let fits = projections(gram, &factor, &dependent)?;
        let basis = &factor.columns;
        let combinations = tabulate(dependent.len(), basis.len(), |a, b| fits.row(a)[basis[b]])?;
        Ok(Some(Self { factor, dependent, combinations }))
    }

    /// The `gram` as an R factor, with a row for each feature of the basis.
    pub fn r_factor(&self, gram: SufficientStatistics) -> Result<SufficientStatistics> {
        let mut matrix = self.factor.r_factor(&gram)?;
        for row in matrix.chunks_mut(1) {
            let basis: Vec<f64> = self.factor.columns.iter().map(|&j| row[j]).collect();
            for (&j, combination) in self.dependent.iter().zip(self.combinations.view().rows()) {
                row[j] = inner(&basis, combination);
            }
        }
        Ok(SufficientStatistics { matrix, noise: None, ..gram })
    }
}

/// The factor of a basis, and the other features that vary.
fn propose(gram: &SufficientStatistics) -> Result<Option<(NormalFactor, Vec<usize>)>> {
    let Some(noise) = &gram.noise else { return Ok(None) };
    let lengths = gram.spreads()?;
    let varied: Vec<usize> = (0..lengths.len()).filter(|&j| lengths[j] > 0.0).collect();
    if varied.is_empty() || varied.iter().any(|&j| LEAST_PIVOT * lengths[j].powi(2) < noise[j]) {
        return Ok(None);
    }
    let correlation = |i, j| gram.product(i, j, true) / lengths[i] / lengths[j];
    let side = varied.len();
    let correlations = tabulate(side, side, |a, b| correlation(varied[a], varied[b]))?;
    let is_basic = linalg::independent_columns(correlations, LEAST_PIVOT);
    let those = |basic: bool| -> Vec<usize> {
        (0..side).filter(|&a| is_basic[a] == basic).map(|a| varied[a]).collect()
    };
    let factor = NormalFactor::among(gram, those(true), true, |_| 0.0)?;
    Ok(factor.map(|factor| (factor, those(false))))
}

/// For each `dependent` feature, the least squares fit of the basis to it.
fn projections(
    gram: &SufficientStatistics,
    factor: &NormalFactor,
    dependent: &[usize],
) -> Result<Matrix<f64>> {
    let product = |a: usize, i: usize| gram.product(i, dependent[a], true);
    let mut fits = tabulate(dependent.len(), gram.n_features, product)?;
    fits.chunks_mut(1).for_each(|fit| factor.solve(fit));
    Ok(fits)
}

/// Each `dependent` feature as a combination of the basis, if every one is that to within rounding.
fn combinations(
    gram: &SufficientStatistics,
    sample: Sample,
    factor: &NormalFactor,
    dependent: &[usize],
    ctx: Context,
) -> Result<Option<Matrix<f64>>> {
    let d = gram.n_features;
    let lengths = gram.spreads()?;
    let basis = &factor.columns;
    if dependent.is_empty() {
        return Matrix::new(Vec::new(), 0, basis.len()).map(Some);
    }
    // A null vector is a dependent feature of unit length, less its projection on the basis.
    let mut null = projections(gram, factor, dependent)?;
    for (vector, &j) in null.chunks_mut(1).zip(dependent) {
        vector[j] = -1.0;
        vector.iter_mut().for_each(|value| *value /= -lengths[j]);
    }
    let shifts: Vec<f64> = gram.offset[..d].iter().map(|offset| -offset).collect();
    let design = Design::about(sample.x, &gram.origin[..d]);
    let gradients = design.shifted_images(null.view(), &shifts, sample.weights, ctx)?;

    for (vector, gradient) in null.chunks_mut(1).zip(gradients.view().rows()) {
        let mut correction = gradient.to_vec();
        factor.solve(&mut correction);
        add_scaled(vector, -1.0, &correction);
        let scaled: Vec<f64> = vector.iter().zip(&lengths).map(|(v, length)| v * length).collect();
        let rounding = f64::EPSILON * error_growth(gram.n_rows, d) * length(&scaled);
        // What the corrected vector leaves is orthogonal to the basis, so this is its squared length.
        // Whatever is near the line between rounding and rank is left to the SVD.
        let is_null = inner(vector, gradient).abs() <= (0.5 * rounding).powi(2);
        if !is_null {
            return Ok(None);
        }
        // Values that are rounding even all together would, in a much shorter column, seem to be
        // most of the vector. It is as null without them.
        let negligible = rounding / (d as f64).sqrt();
        for (value, _) in vector.iter_mut().zip(scaled).filter(|(_, s)| s.abs() <= negligible) {
            *value = 0.0;
        }
    }
    let combination = |a: usize, b: usize| -null.row(a)[basis[b]] * lengths[dependent[a]];
    tabulate(dependent.len(), basis.len(), combination).map(Some)
}

/// Whether each feature whose length is zero is constant in truth, and not by underflow.
fn are_constant(
    gram: &SufficientStatistics,
    sample: Sample,
    lengths: &[f64],
    ctx: Context,
) -> Result<bool> {
    if !lengths.contains(&0.0) {
        return Ok(true);
    }
    let Sample { x, weights, .. } = sample;
    let design = Design::about(x, &gram.origin[..lengths.len()]);
    let parts = chunks(x.n_rows(), rows_per_task(x.row_cost()));
    let varies = ctx.for_work(x.n_rows() * x.row_cost()).map(parts, |part| {
        let mut varies = false;
        for i in part.filter(|&i| weights.get(i) > 0.0) {
            let note = |j: usize, value: f64| varies |= (lengths[j] == 0.0) & (value != 0.0);
            typed!(x, rows => design.for_each(rows.row(i), note));
        }
        Ok(varies)
    })?;
    Ok(!varies.contains(&true))
}
