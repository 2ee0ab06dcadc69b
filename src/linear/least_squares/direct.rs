//! (Xᵀ X + α I)⁺ from a scatter, in the form that its shape and conditioning call for.

use crate::error::{no_overflow, require};
use crate::linalg::{self, Cholesky, Spectrum};
use crate::linear::collinear::Collinear;
use crate::linear::scatter::{CLEARANCE, Factored, Scatter, TRUSTED_ERROR};
use crate::simd::product::Strided;
use crate::simd::vector::{add_scaled, greatest_size, inner, length, scale};
use crate::{Context, Matrix, MatrixView, Result};

/// Up to this many features, a root with fewer rows is filled up with zeros and treated as tall.
const ALWAYS_TALL: usize = 128;

pub(crate) enum Inverse {
    /// From products.
    Normal(Factored),
    /// From those of some columns, of which the others are combinations.
    Collinear(Collinear),
    /// From the SVD of a tall root with scaled columns. The inverse is Bᵀ B, and the solution Bᵀ Uᵀ z.
    Tall { basis: Matrix<f64>, left: Matrix<f64>, error: f64 },
    /// From the SVD of a wide root: the solution is Bᵀ Uᵀ z.
    Wide { basis: Matrix<f64>, left: Matrix<f64>, values: Vec<f64> },
    /// From R Rᵀ + α I, for a wide root R.
    Dual { features: Matrix<f64>, cholesky: Cholesky },
}

/// The columns of a root, with the row that puts the mean back unless `is_centred`.
pub(super) fn columns(root: &Scatter, is_centred: bool, picked: &[usize]) -> Matrix<f64> {
    let (n_rows, mean) = (root.matrix.n_rows(), root.mean());
    Matrix::from_fn(n_rows + usize::from(!is_centred), picked.len(), |i, j| match i < n_rows {
        true => root.matrix.row(i)[picked[j]],
        false => root.weight.sqrt() * mean[picked[j]],
    })
}

fn features(root: &Scatter, is_centred: bool) -> Matrix<f64> {
    columns(root, is_centred, &(0..root.n_features).collect::<Vec<_>>())
}

/// The features that are more than rounding, and each one's resolution.
pub(super) fn resolved(root: &Scatter, is_centred: bool, alpha: f64) -> (Vec<usize>, Vec<f64>) {
    let sizes = root.spreads().into_iter().zip(root.mean());
    let lengths =
        sizes.map(|(s, mean)| if is_centred { s } else { s.hypot(root.weight.sqrt() * mean) });
    let lengths: Vec<f64> = lengths.collect();
    let with_ridge: Vec<f64> = lengths.iter().map(|length| length.hypot(alpha.sqrt())).collect();
    let resolutions = root.resolutions(&with_ridge).into_iter().enumerate();
    resolutions
        .filter(|&(j, r)| r.is_normal() && lengths[j] > 0.0 && with_ridge[j] > CLEARANCE * r)
        .unzip()
}

/// Σ factor × row.
fn combination(rows: MatrixView<f64>, factors: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut sum = vec![0.0; rows.n_cols()];
    rows.rows().zip(factors).for_each(|(row, factor)| add_scaled(&mut sum, factor, row));
    sum
}

/// The SVD of wide `rows` whose rank is at most `rank`, from their `products`, if those resolve that many.
fn svd_by_products(
    rows: &Matrix<f64>,
    products: &Matrix<f64>,
    rank: usize,
    ctx: Context,
) -> Result<Option<(Matrix<f64>, Spectrum)>> {
    if rank == 0 || no_overflow("", products.values()).is_err() {
        return Ok(None);
    }
    let Spectrum { mut values, vectors: mut left } = linalg::eigen(products.view())?;
    if f64::EPSILON * values[0] + f64::MIN_POSITIVE / f64::EPSILON
        > TRUSTED_ERROR * values[rank - 1]
    {
        return Ok(None);
    }
    values.truncate(rank);
    left.truncate(rank);
    let mut vectors = linalg::product(Strided::of(left.view()), Strided::of(rows.view()), ctx)?;
    for (vector, value) in vectors.chunks_mut(1).zip(&mut values) {
        *value = value.sqrt();
        scale(value.recip(), vector);
    }
    Ok(Some((left, Spectrum { values, vectors })))
}

impl Inverse {
    pub fn of_root(
        root: &Scatter,
        is_centred: bool,
        alpha: f64,
        rank_tol: f64,
        ctx: Context,
    ) -> Result<Self> {
        let spread = greatest_size(&root.spreads());
        let allowed = "0 or at least 1e-290, or its rounding vanishes; rescale the data";
        require(
            alpha > 0.0 || spread == 0.0 || spread >= 1e-290,
            "the spread of X",
            allowed,
            format_args!("{spread:e}"),
        )?;
        if root.n_features <= ALWAYS_TALL.max(root.matrix.n_rows() + 1) {
            return Self::tall(root, is_centred, alpha, rank_tol, ctx);
        }
        let features = features(root, is_centred);
        let dual = linalg::row_products(Strided::of(features.view()), ctx)?;
        let greatest = (0..dual.n_rows()).map(|i| dual.row(i)[i]).fold(0.0, f64::max);
        // Along the directions in which α alone holds the matrix up, Rᵀ removes the error again.
        if alpha > 0.0 && f64::EPSILON * greatest / alpha <= 100.0 * TRUSTED_ERROR {
            let mut dual = dual.clone();
            (0..dual.n_rows()).for_each(|i| dual.row_mut(i)[i] += alpha);
            if let Some(cholesky) = Cholesky::new(dual) {
                return Ok(Self::Dual { features, cholesky });
            }
        }
        let most = dual.n_rows().min(root.n_rows - usize::from(is_centred));
        let (mut left, mut spectrum) = match svd_by_products(&features, &dual, most, ctx)? {
            Some(factors) => factors,
            None => linalg::svd(features.view())?,
        };
        let (values, resolutions) = (spectrum.values, root.resolutions(&root.spreads()));
        let floor = values.first().map_or(0.0, |first| rank_tol.max(8.0 * f64::EPSILON) * first);
        let (mut rank, mut noise) = (0, vec![0.0; root.n_features]);
        for (i, &value) in values.iter().enumerate() {
            let mut vector = spectrum.vectors.row(i).to_vec();
            noise
                .iter_mut()
                .zip(vector.iter().zip(&resolutions))
                .for_each(|(n, (v, r))| *n = v * r);
            if value > floor.max(CLEARANCE * length(&noise)) {
                scale((value + alpha / value).recip(), &mut vector);
                spectrum.vectors.row_mut(rank).copy_from_slice(&vector);
                let side = left.n_cols();
                left.values_mut().copy_within(i * side..(i + 1) * side, rank * side);
                rank += 1;
            }
        }
        spectrum.vectors.truncate(rank);
        Ok(Self::Wide { basis: spectrum.vectors, left, values })
    }

    fn tall(
        root: &Scatter,
        is_centred: bool,
        alpha: f64,
        rank_tol: f64,
        ctx: Context,
    ) -> Result<Self> {
        // In units of each column's resolution, a singular value below `CLEARANCE` is rounding.
        let (kept, units) = resolved(root, is_centred, alpha);
        let (side, rows) = (kept.len(), columns(root, is_centred, &kept));
        let height = if alpha > 0.0 { rows.n_rows() + side } else { rows.n_rows().max(side) };
        let scaled = Matrix::from_fn(height, side, |i, j| match i.checked_sub(rows.n_rows()) {
            None => rows.row(i)[j] / units[j],
            Some(below) => {
                if below == j {
                    alpha.sqrt() / units[j]
                } else {
                    0.0
                }
            }
        });
        let (left, spectrum) = linalg::svd(scaled.view())?;
        let (values, vectors) = (&spectrum.values, spectrum.vectors.view());
        let floor = values.first().map_or(0.0, |first| CLEARANCE.max(rank_tol * first));
        let rank = values.partition_point(|&value| value > floor);
        let mut basis =
            Matrix::from_fn(rank, side, |i, j| vectors.row(i)[j] / (values[i] * units[j]));
        if 0 < rank && rank < side {
            // The shortest solution has no part in the null space. A column that is in that only by
            // rounding is taken out first, or in very small units it would seem to be most of it.
            let null = MatrixView::leading(&vectors.values()[rank * side..], side - rank, side);
            let rounding = (CLEARANCE / values[rank - 1]).min(1e-5);
            let takes_part: Vec<bool> =
                (0..side).map(|j| length(&null.column(j)) > rounding).collect();
            let least = units.iter().copied().fold(f64::INFINITY, f64::min);
            let null = Matrix::from_fn(side - rank, side, |i, j| match takes_part[j] {
                true => null.row(i)[j] * (least / units[j]),
                false => 0.0,
            });
            let null = linalg::orthonormal(null.view());
            let null = Strided::of(null.view());
            let overlaps = linalg::product(Strided::of(basis.view()), null.transposed(), ctx)?;
            let parts = linalg::product(Strided::of(overlaps.view()), null, ctx)?;
            add_scaled(basis.values_mut(), -1.0, parts.values());
        }
        let mut full = Matrix::from_fn(rank, root.n_features, |_, _| 0.0);
        for (out, row) in full.chunks_mut(1).zip(basis.view().rows()) {
            kept.iter().zip(row).for_each(|(&j, &value)| out[j] = value);
        }
        // With a large residual, the error of even a stable method has the square of the condition.
        let condition = if rank > 0 { values[0] / values[rank - 1] } else { 1.0 };
        Ok(Self::Tall { basis: full, left, error: 4.0 * f64::EPSILON * condition.powi(2) })
    }

    /// The relative error to expect of [`solution`](Self::solution), where that is known.
    pub fn error(&self) -> f64 {
        match self {
            Self::Normal(Factored { error, .. }) | Self::Tall { error, .. } => *error,
            Self::Collinear(found) => found.factored.error,
            _ => 0.0,
        }
    }

    pub fn rank(&self) -> usize {
        match self {
            Self::Normal(factored) => factored.scales.len(),
            Self::Collinear(found) => found.rank(),
            Self::Tall { basis, .. } | Self::Wide { basis, .. } => basis.n_rows(),
            Self::Dual { features, .. } => features.n_cols(),
        }
    }

    /// The β of a target.
    pub fn solution(&self, scatter: &Scatter, is_centred: bool, target: usize) -> Vec<f64> {
        let column = scatter.n_features + target;
        let z = || columns(scatter, is_centred, &[column]).into_values();
        match self {
            Self::Normal(_) | Self::Collinear(_) => {
                let products =
                    (0..scatter.n_features).map(|i| scatter.product(i, column, is_centred));
                self.times(products.collect())
            }
            Self::Tall { basis, left, .. } | Self::Wide { basis, left, .. } => {
                let z = z();
                combination(basis.view(), left.view().rows().map(|u| inner(&z, u)))
            }
            Self::Dual { features, cholesky } => {
                let mut z = z();
                cholesky.solve(&mut z);
                combination(features.view(), z)
            }
        }
    }

    /// Whether [`times`](Self::times) is the inverse. The wide forms hold only what a solution needs.
    pub fn can_refine(&self) -> bool {
        matches!(self, Self::Normal(_) | Self::Collinear(_) | Self::Tall { .. })
    }

    /// The inverse times a vector.
    pub fn times(&self, mut vector: Vec<f64>) -> Vec<f64> {
        match self {
            Self::Normal(factored) => {
                factored.solve(&mut vector);
                vector
            }
            Self::Collinear(found) => found.solve(vector),
            Self::Tall { basis, .. } => {
                combination(basis.view(), basis.view().rows().map(|row| inner(row, &vector)))
            }
            _ => vec![0.0; vector.len()],
        }
    }

    /// Those of the features, where finding the inverse has found them.
    pub fn into_singular_values(self) -> Option<Vec<f64>> {
        if let Self::Wide { values, .. } = self { Some(values) } else { None }
    }
}

/// The singular values of the features that a `scatter` stands for, from the greatest down: one for each
/// row or each feature, whichever are fewer.
pub fn singular_values(scatter: Scatter, is_centred: bool) -> Result<Vec<f64>> {
    scatter.check()?;
    let (d, count) = (scatter.n_features, scatter.n_features.min(scatter.n_rows));
    let root = match scatter.factored(is_centred, 0.0).filter(|factored| factored.error < 1.0) {
        Some(Factored { cholesky, scales, .. }) => {
            Matrix::from_fn(d, d, |i, j| cholesky.factor().row(i)[j] / scales[j])
        }
        None => features(&scatter.into_root()?, is_centred),
    };
    let mut values = linalg::singular_values(root.view())?;
    values.resize(count, 0.0);
    Ok(values)
}
