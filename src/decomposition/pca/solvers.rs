//! Four ways to the principal axes. Each also bounds the error that it leaves in each variance, so
//! that the caller can reject it for a slower and more accurate one.
//!
//! The three that find eigenvalues square the condition number, and so lose small variances. The
//! SVD does not.

use super::axes::{EIGENVALUE_ERROR, F32_TOLERANCE, PrincipalAxes, variance_tolerance};
use super::basis::resize_basis;
use super::deflation::{self, BoundedSpectrum};
use super::params::Components;
use super::passes::{map_rows, normalize_rows};
use super::sparse;
use crate::data::{Moments, Weights, origin, typed};
use crate::linalg::design::Design;
use crate::linalg::lanczos::{self, Limits};
use crate::linalg::panel::Panel;
use crate::linalg::statistics::{Centering, SufficientStatistics, error_growth};
use crate::linalg::{self, GradedQr, Spectrum, matmul, tabulate};
use crate::simd::product::Strided;
use crate::simd::vector::{dot_product, max_abs};
use crate::{Context, Data, MatrixView, Result, Rows, memory};

/// A plain SVD is accurate to ε times the largest norm of a column. That leaves nine digits of a
/// column whose norm is this many times smaller.
const MAX_NORM_RATIO: f64 = 1e7;

/// An eigenvalue below this may have lost digits to underflow.
const UNDERFLOW_ERROR: f64 = f64::MIN_POSITIVE / f64::EPSILON;

/// By the eigenvectors of the d × d scatter matrix, which the `statistics` hold as a Gram matrix
/// with no targets. With a `count`, only that many are found.
pub(super) fn by_covariance(
    statistics: &SufficientStatistics,
    count: Option<usize>,
    ctx: Context,
) -> Result<PrincipalAxes> {
    let eigen = leading_eigenpairs(statistics.scatter.view(), count, ctx)?;

    // An eigenvalue has the error of the eigensolver, and that of the matrix along its vector.
    let solver_error = EIGENVALUE_ERROR * eigen.max_value();
    let gram_errors = statistics.gram_errors.as_deref().unwrap_or_default();
    let errors = map_rows(eigen.vectors.view(), ctx, |_, vector, scratch| {
        scratch.iter_mut().zip(vector).for_each(|(square, v)| *square = v * v);
        solver_error + dot_product(scratch, gram_errors)
    })?;
    axes_from(statistics, into_singular_values(eigen), errors)
}

/// By the eigenvectors of R Rᵀ, for `statistics` that hold an R factor. `None` if that is not
/// accurate enough for these components.
pub(super) fn by_row_gram_matrix(
    statistics: &SufficientStatistics,
    n_components: Components,
    ctx: Context,
) -> Result<Option<PrincipalAxes>> {
    let r = Strided { n_cols: statistics.n_features, ..statistics.scatter.view().strided() };
    let gram = linalg::row_gram_matrix(r, ctx)?;
    let eigen = leading_eigenpairs(gram.view(), n_components.fixed_count(), ctx)?;
    let mut spectrum = into_singular_values(eigen);
    let error = EIGENVALUE_ERROR * spectrum.max_value().powi(2) + UNDERFLOW_ERROR;

    // Centring lowers the rank by one, so the last singular value is exactly zero.
    let max_rank = statistics.n_samples - 1;
    if spectrum.values.len() >= max_rank {
        spectrum.values.truncate(max_rank);
        spectrum.values.push(0.0);
    }

    let errors = vec![error; spectrum.values.len()];
    let mut axes = axes_from(statistics, spectrum, errors)?;
    let count = axes.count(n_components);
    let n_nonzero = count.min(max_rank);
    if !axes.is_accurate_for(Components::Count(n_nonzero)) {
        return Ok(None);
    }

    // So far the vectors are left singular vectors u. Each right one is Rᵀ u, normalised.
    let vectors = &mut axes.spectrum.vectors;
    vectors.truncate(n_nonzero);
    *vectors = matmul(vectors.view().strided(), r, ctx)?;
    normalize_rows(vectors, ctx)?;
    resize_basis(vectors, count, ctx)?;
    Ok(Some(axes))
}

/// By the SVD of the R factor that the `statistics` hold.
pub(super) fn by_svd(statistics: &SufficientStatistics, ctx: Context) -> Result<PrincipalAxes> {
    let d = statistics.n_features;
    let r = &statistics.scatter;
    let max_components = statistics.n_samples.min(d);
    let norms = statistics.centered_norms()?;
    let max_norm = max_abs(&norms);

    let has_even_scales =
        norms.iter().all(|&value| value == 0.0 || value * MAX_NORM_RATIO >= max_norm);
    if has_even_scales {
        // A factor of low rank is padded with rows of zeros, so that the SVD gives every vector.
        let padded = |i: usize, j: usize| if i < r.n_rows() { r.row(i)[j] } else { 0.0 };
        let n_rows = r.n_rows().max(max_components);
        let padded = tabulate(n_rows, d, padded)?;
        let spectrum = linalg::partial_svd(padded.view(), 0, usize::MAX, ctx)?.spectrum;
        let error = f64::EPSILON * error_growth(statistics.n_samples, d) * spectrum.max_value();
        return axes_from(statistics, spectrum, vec![error.powi(2); max_components]);
    }

    // Jacobi's method keeps the digits of the small columns.
    let resolution = |j: usize| statistics.resolution(j, norms[j]).max(f64::MIN_POSITIVE);
    let scales = memory::collect((0..d).map(resolution))?;
    let columns = tabulate(d, r.n_rows(), |j, i| r.row(i)[j] / scales[j])?;
    let mut spectrum = GradedQr::new(columns, scales, f64::EPSILON, ctx)?.spectrum(ctx)?;
    spectrum.values.resize(max_components, 0.0);
    resize_basis(&mut spectrum.vectors, max_components, ctx)?;
    axes_from(statistics, spectrum, vec![0.0; max_components])
}

/// The leading `k` axes, by the Lanczos method on the scatter matrix, which is never formed.
pub(super) fn by_lanczos(
    x: Data,
    k: usize,
    centering: Centering,
    ctx: Context,
) -> Result<PrincipalAxes> {
    let Moments { mut mean, squared_deviations: mut squares, .. } =
        Moments::of(x, Weights::UNIT, ctx)?;
    if centering == Centering::AboutZero {
        for (squares, mean) in squares.iter_mut().zip(&mut mean) {
            *squares += x.n_rows() as f64 * std::mem::take(mean).powi(2);
        }
    }

    let tolerance = variance_tolerance(x.epsilon());
    let sparse_origin = || match centering {
        Centering::AboutMean => Ok(origin::of(x, Weights::UNIT)),
        Centering::AboutZero => memory::zeros(x.n_cols()),
    };
    let BoundedSpectrum { spectrum, errors, converged, .. } = typed!(x, rows => match rows {
        Rows::Sparse(rows) => {
            sparse::leading_eigenpairs(rows, &sparse_origin()?, centering, k, tolerance, ctx)
        }
        Rows::Dense(_) => dense_eigenpairs(x, &mean, k, tolerance, ctx),
    })?;
    let has_four_digits =
        spectrum.values.iter().zip(&errors).all(|(value, &error)| error <= F32_TOLERANCE * value);

    Ok(PrincipalAxes {
        n_samples: x.n_rows(),
        mean,
        feature_norms: memory::collect(squares.iter().map(|squares| squares.sqrt()))?,
        input_epsilon: x.epsilon(),
        spectrum: into_singular_values(spectrum),
        eigenvalue_errors: errors,
        converged: converged && has_four_digits,
    })
}

/// The leading eigenpairs of the scatter of a dense `x` about a `center`.
fn dense_eigenpairs(
    x: Data,
    center: &[f64],
    k: usize,
    tolerance: f64,
    ctx: Context,
) -> Result<BoundedSpectrum> {
    let design = Design::centered_on(x, center);
    let shifts = memory::zeros(center.len())?;
    let scatter_times = |panel: &Panel| {
        let vectors = panel.columns().transposed();
        let products = design.scatter_matvecs(vectors.view(), &shifts, Weights::UNIT, ctx)?;
        Panel::from_columns(products.view().transposed().view())
    };
    deflation::leading_eigenpairs(x.n_cols(), k, tolerance, &scatter_times, ctx)
}

/// Whether `k` eigenpairs are so few, of a matrix of this `side`, that the Lanczos method is faster
/// than a reduction to tridiagonal form. It was so at a side of 784 for 50 pairs, and not at 300
/// for two.
fn is_small_part(k: usize, side: usize) -> bool {
    side > 8 * k + 320
}

/// At least the leading `count` eigenpairs of a symmetric matrix, or without a count, all of them.
/// Only its `upper` triangle is read.
fn leading_eigenpairs(
    upper: MatrixView<f64>,
    count: Option<usize>,
    ctx: Context,
) -> Result<Spectrum> {
    let n = upper.n_rows();
    if let Some(k) = count.filter(|&k| is_small_part(k, n)) {
        let mut matrix = upper.par_transposed(ctx)?;
        for (i, row) in matrix.chunks_mut(1).enumerate() {
            row[i..].copy_from_slice(&upper.row(i)[i..]);
        }
        let matrix = matrix.view();
        let matrix_times = |panel: &Panel| {
            Panel::from_columns(matmul(matrix.strided(), panel.columns().strided(), ctx)?.view())
        };
        // Where the spectrum is flat it converges slowly, and the full decomposition is the faster.
        let limits = Limits { max_matvecs: n / 2, noise: 0.0 };
        let pairs = lanczos::leading_eigenpairs(n, k, limits, &matrix_times, ctx)?;
        if pairs.converged {
            return pairs.into_spectrum(ctx);
        }
    }
    linalg::partial_symmetric_eigen(upper, count.unwrap_or(n), ctx)
}

/// Replaces the eigenvalues of a Gram matrix with their square roots.
fn into_singular_values(mut eigen: Spectrum) -> Spectrum {
    eigen.values.iter_mut().for_each(|value| *value = value.max(0.0).sqrt());
    eigen
}

fn axes_from(
    statistics: &SufficientStatistics,
    spectrum: Spectrum,
    eigenvalue_errors: Vec<f64>,
) -> Result<PrincipalAxes> {
    Ok(PrincipalAxes {
        n_samples: statistics.n_samples,
        mean: statistics.feature_means()?,
        feature_norms: statistics.centered_norms()?,
        input_epsilon: statistics.input_epsilon,
        spectrum,
        eigenvalue_errors,
        converged: true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::decomposition::pca::params::Params;
    use crate::linalg::statistics::{Precision, WeightedRows};
    use crate::simd::vector::l2_norm;
    use crate::testing::{Hazard, assert_close, layouts, table};

    const K: usize = 2;

    /// Asserts that the leading axes are eigenvectors of the two-pass covariance of `x`, with its
    /// largest eigenvalues.
    fn check(axes: PrincipalAxes, x: &Matrix<f64>) {
        let n = x.n_rows() as f64;
        let mut columns = x.view().transposed();
        for column in columns.chunks_mut(1) {
            let mean = column.iter().sum::<f64>() / n;
            column.iter_mut().for_each(|value| *value -= mean);
        }
        let entry = |a: usize, b: usize| dot_product(columns.row(a), columns.row(b)) / (n - 1.0);
        let covariance = Matrix::from_fn(x.n_cols(), x.n_cols(), entry);

        let params = Params { n_components: Components::Count(K), ..Params::default() };
        let model = axes.into_model(&params, Context::default()).unwrap();
        let eigenvalues =
            linalg::symmetric_eigen(covariance.view(), Context::default()).unwrap().values;
        assert_close(&model.explained_variance, &eigenvalues[..K], 1e-9);
        for (component, eigenvalue) in model.components.view().rows().zip(&eigenvalues) {
            assert!((l2_norm(component) - 1.0).abs() < 1e-12);
            for (row, value) in covariance.view().rows().zip(component) {
                assert!(
                    (dot_product(row, component) - eigenvalue * value).abs()
                        <= 1e-8 * eigenvalues[0]
                );
            }
        }
    }

    #[test]
    fn every_solver_finds_the_leading_eigenvectors_of_the_covariance() {
        let ctx = Context::default();
        let hazards = [Hazard::None, Hazard::Ties, Hazard::Duplicates, Hazard::MixedUnits];
        for (layout, hazard) in hazards.into_iter().enumerate() {
            let values = table(hazard, 11, 17, 0);
            let x = &layouts(&values)[layout];
            let data = WeightedRows::new(x.view(), None, None, ctx).unwrap();
            let gram = data.gram_statistics(Precision::F64, ctx).unwrap().unwrap();
            let r_factor = data.r_factor_statistics(ctx).unwrap();

            check(by_covariance(&gram, Some(K), ctx).unwrap(), &values);
            check(
                by_row_gram_matrix(&r_factor, Components::Count(K), ctx).unwrap().unwrap(),
                &values,
            );
            check(by_svd(&r_factor, ctx).unwrap(), &values);

            let values = table(hazard, 11, 4 * K + 64, 0);
            let x = &layouts(&values)[layout];
            check(by_lanczos(x.view(), K, Centering::AboutMean, ctx).unwrap(), &values);
        }
    }
}
