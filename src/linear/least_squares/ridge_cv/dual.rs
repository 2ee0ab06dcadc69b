//! Leave-one-out residuals of wide data, in which every leverage is near 1.
//!
//! With M = (X Xᵀ + α)⁻¹, the residual of row i is (M y)ᵢ / Mᵢᵢ (Rifkin and Lippert, 2007). The
//! [`RidgeSpectrum`] of Xᵀ gives M = B Bᵀ. A free intercept takes from each row of B its component
//! along Bᵀ 1. So Mᵢᵢ is a sum of squares, and nothing is subtracted from 1.
//!
//! It costs a copy of X, n² d / 2 multiply-adds and an O(n³) factorisation, and n² for each α.

use super::residuals::LeaveOneOut;
use super::spectrum::{Band, RidgeSpectrum};
use crate::data::{origin, typed};
use crate::linalg::design::Design;
use crate::linalg::statistics::{Centering, Precision, WeightedRows};
use crate::linalg::{matmul, r_factor, tabulate};
use crate::linear::least_squares::params::Params;
use crate::linear::least_squares::strategy::fit;
use crate::simd::vector::{add_scaled, dot_product, l2_norm, scale};
use crate::{Context, Csr, Data, Matrix, OwnedData, Result, memory};

/// The features in a batch of the QR factorisation, for each row. The factor so far is then the
/// smaller part of the work.
const FEATURES_PER_ROW: usize = 4;

/// Records the residuals for one `band`. The α of the `params` is not used.
pub(super) fn record(
    data: WeightedRows,
    params: &Params,
    band: &Band,
    found: &mut LeaveOneOut,
    ctx: Context,
) -> Result<()> {
    data.x.check_finite("X", ctx)?;
    let rows = data.weights.positive_rows(data.x.n_rows());
    let n = rows.len();
    let roots = memory::collect(rows.iter().map(|&i| data.weights.get(i as usize).sqrt()))?;
    let origin_of = |values: Data| match params.centering() {
        Centering::AboutMean => Ok(origin::of(values, data.weights)),
        Centering::AboutZero => memory::zeros(values.n_cols()),
    };

    let x_origin = origin_of(data.x)?;
    let features = weighted_features(Design::centered_on(data.x, &x_origin), &rows, &roots)?;
    let spectrum = factorize(features.view(), band, ctx)?;
    let y_origin = origin_of(data.y.into())?;
    let weighted = |i: usize, t: usize| roots[i] * (data.y.row(rows[i] as usize)[t] - y_origin[t]);
    let y = tabulate(n, data.y.n_cols(), weighted)?;

    for (filter, &alpha) in spectrum.filters.view().rows().zip(&band.indices) {
        ctx.check_interrupt()?;
        let gains = memory::collect(filter.iter().map(|value| value.sqrt()))?;
        let mut factor = tabulate(n, n, |i, k| spectrum.basis.row(i)[k] * gains[k])?;
        if params.fit_intercept {
            remove_intercept(&mut factor, &roots)?;
        }
        let b = factor.view().strided();
        let whitened = matmul(b.transposed(), y.view().strided(), ctx)?;
        let duals = matmul(b, whitened.view().strided(), ctx)?;
        for (position, &i) in rows.iter().enumerate() {
            let norm = l2_norm(factor.row(position));
            for (target, dual) in duals.row(position).iter().enumerate() {
                let residual = dual / norm / norm / roots[position];
                found.add(i as usize, data.weights.get(i as usize), target, alpha, residual);
            }
        }
    }

    record_unweighted_rows(data, params, band, found, ctx)
}

/// The transpose of some `rows` of the design, each times its value in `roots`.
fn weighted_features(design: Design, rows: &[u32], roots: &[f64]) -> Result<OwnedData> {
    let x = design.x;
    if x.is_sparse() {
        return Ok(OwnedData::SparseF64(
            weighted_sparse_rows(design, rows, roots).view().transposed(),
        ));
    }

    let mut copy = Matrix::zeros(x.n_cols(), rows.len(), "A copy of X", "Use fewer features.")?;
    for (position, (&i, root)) in rows.iter().zip(roots).enumerate() {
        let store = |j, value: f64| copy.row_mut(j)[position] = root * value;
        typed!(x, x => design.for_each_feature(x.row(i as usize), store));
    }
    Ok(OwnedData::DenseF64(copy))
}

/// Some `rows` of a sparse design, each times its value in `roots`.
pub(super) fn weighted_sparse_rows(design: Design, rows: &[u32], roots: &[f64]) -> Csr<f64> {
    let mut copy = Csr::empty(design.x.n_cols());
    for (&i, root) in rows.iter().zip(roots) {
        let push = |j, value: f64| copy.push(j, root * value);
        typed!(design.x, x => design.for_each_feature(x.row(i as usize), push));
        copy.end_row();
    }
    copy
}

/// From the Gram matrix of the `features`, which are rows here, or else from their R factor.
fn factorize(features: Data, band: &Band, ctx: Context) -> Result<RidgeSpectrum> {
    let rows = WeightedRows::new(features, None, None, ctx)?;
    if let Some(gram) = rows.gram_statistics(Precision::F64, ctx)?
        && let Some(spectrum) = RidgeSpectrum::from_gram(&gram, Centering::AboutZero, band, ctx)?
    {
        return Ok(spectrum);
    }

    // Reflections keep the digits of small features if large ones go first (Cox and Higham, 1998).
    let n = features.n_cols();
    let sizes = Design::uncentered(features, 0.0).squared_row_norms()?;
    let mut order = memory::collect((0..sizes.len()).filter(|&j| sizes[j] > 0.0))?;
    order.sort_unstable_by(|&a, &b| sizes[b].total_cmp(&sizes[a]));

    let mut factor = tabulate(0, n, |_, _| 0.0)?;
    let mut feature = memory::zeros(n)?;
    for batch in order.chunks(FEATURES_PER_ROW * n) {
        for &j in batch {
            features.read_row(j, &mut feature);
            factor.extend(&feature);
        }
        factor = r_factor(factor.view(), n, ctx)?;
    }
    RidgeSpectrum::from_rows(factor.view(), n, band, ctx)
}

/// Makes the rows of B orthogonal to Bᵀ u, where u is the weighted column of ones.
fn remove_intercept(factor: &mut Matrix<f64>, ones: &[f64]) -> Result<()> {
    let mut direction = memory::zeros(factor.n_cols())?;
    for (row, &one) in factor.view().rows().zip(ones) {
        add_scaled(&mut direction, one, row);
    }
    scale(l2_norm(&direction).recip(), &mut direction);
    for row in factor.chunks_mut(1) {
        let component = dot_product(row, &direction);
        add_scaled(row, -component, &direction);
    }
    Ok(())
}

/// A row of no weight is left out already, so its residual is that of an ordinary fit.
pub(super) fn record_unweighted_rows(
    data: WeightedRows,
    params: &Params,
    band: &Band,
    found: &mut LeaveOneOut,
    ctx: Context,
) -> Result<()> {
    let has_zeros = data.weights.as_slice().is_some_and(|weights| weights.contains(&0.0));
    if found.residuals.is_none() || !has_zeros {
        return Ok(());
    }
    for (&alpha, &index) in band.alphas.iter().zip(&band.indices) {
        let params = Params { alphas: vec![alpha], ..*params };
        let model = fit(data.x, data.y, data.weights.as_slice(), &params, ctx)?;
        let predictions = model.predict(data.x, ctx)?;
        for i in (0..data.x.n_rows()).filter(|&i| data.weights.get(i) == 0.0) {
            for (target, (y, fitted)) in data.y.row(i).iter().zip(predictions.row(i)).enumerate() {
                found.add(i, 0.0, target, index, y - fitted);
            }
        }
    }
    Ok(())
}
