//! The sufficient statistics of least squares and PCA: the weight of some rows, their mean, and their
//! scatter about it. Those of two sets of rows [merge](SufficientStatistics::merged), whether they come from two
//! threads, two batches or two machines.
//!
//! The scatter has one of two forms. A *Gram matrix* takes one quick pass, n d² / 2 multiply-adds, but
//! squares the condition number. An *R factor*, any R whose Rᵀ R is that matrix, takes Householder
//! reflections (TSQR: Demmel, Grigori, Hoemmen and Langou, 2012) at several times the cost, and loses
//! nothing. Targets ride along as further columns, so the cost is linear in their number.

mod collinear;
mod normal;
mod sample;

pub(crate) use collinear::Collinear;
pub(crate) use normal::NormalFactor;
pub(crate) use sample::Sample;

use crate::data::Pooling;
use crate::error::{no_overflow, require, same_size};
use crate::simd::vector::{SAFE_SQUARES, length};
use crate::{Context, Data, Matrix, MatrixView, Result, linalg, memory};

/// The relative error up to which a Gram matrix serves as it is, with nothing to refine it.
pub(crate) const TRUSTED_ERROR: f64 = 1e-11;

/// The most values in a scatter that a fit hands back, for later rows to join.
const KEPT_VALUES: usize = 1 << 20;

/// The statistics of rows of features, each followed by its targets if it has any.
#[derive(Debug, PartialEq)]
pub struct SufficientStatistics {
    /// The rows whose weight is not zero.
    pub n_rows: usize,
    /// Their total weight.
    pub weight: f64,
    /// The columns that are features.
    pub n_features: usize,
    /// The machine epsilon of the type that the features came in. It says how many digits PCA owes,
    /// and has no part in any rank.
    pub epsilon: f64,
    /// The mean is this plus `offset`, so that the gap between two means keeps its digits.
    pub origin: Vec<f64>,
    /// The mean, less `origin`.
    pub offset: Vec<f64>,
    /// The upper triangle of the Gram matrix, or an R factor: a row for each feature at most.
    pub matrix: Matrix<f64>,
    /// For a Gram matrix, the rounding error of each value on its diagonal. `None` for an R factor.
    pub noise: Option<Vec<f64>>,
}

impl Clone for SufficientStatistics {
    fn clone(&self) -> Self {
        let copy = |values: &Vec<f64>| memory::or_unwind(memory::copy(values));
        Self {
            origin: copy(&self.origin),
            offset: copy(&self.offset),
            matrix: self.matrix.clone(),
            noise: self.noise.as_ref().map(copy),
            ..*self
        }
    }
}

/// The rounding error that a factorisation leaves in a column, in units of ε times its length.
///
/// Errors grow as the square root of the size (Higham and Mary, 2019). A plain SVD assumes the size
/// itself, so past 16 rows or columns it keeps no direction that mlrs drops.
pub(crate) fn error_growth(n_rows: usize, n_features: usize) -> f64 {
    4.0 * (n_rows.max(n_features) as f64).sqrt()
}

impl SufficientStatistics {
    /// The scatter of `x` and any targets `y`, in the cheapest form that loses nothing of note.
    pub fn of(
        x: Data,
        y: Option<MatrixView<f64>>,
        weights: Option<&[f64]>,
        ctx: Context,
    ) -> Result<Self> {
        let sample = Sample::new(x, y, weights, ctx)?;
        if x.n_rows() > 4 * x.n_cols()
            && let Some(gram) = sample.gram(false, ctx)?
            && NormalFactor::new(&gram, true, 0.0)?.is_some_and(|f| f.error <= TRUSTED_ERROR)
        {
            return Ok(gram);
        }
        sample.r_factor(ctx)
    }

    /// Fails unless the sizes agree and the values are finite.
    pub fn check(&self) -> Result<()> {
        let width = self.origin.len();
        let d = self.n_features;
        require((1..=width).contains(&d), "n_features", "between 1 and the number of columns", d)?;
        same_size("the length of the offset", self.offset.len(), width)?;
        same_size("the width of the scatter", self.matrix.n_cols(), width)?;
        if let Some(noise) = &self.noise {
            same_size("the length of the noise", noise.len(), d)?;
            same_size("the height of the Gram matrix", self.matrix.n_rows(), d)?;
        }
        let weight = self.weight;
        require(weight > 0.0 && self.n_rows > 0, "the weight of the rows", "above 0", weight)?;
        [&[weight, self.epsilon], &self.origin[..], &self.offset, self.matrix.values()]
            .into_iter()
            .try_for_each(|values| no_overflow("The scatter of X", values))
    }

    /// The scatter of these rows and the `other` together, as an R factor.
    pub fn merged(self, other: Self, ctx: Context) -> Result<Self> {
        same_size("the number of features", other.n_features, self.n_features)?;
        same_size("the number of targets", other.n_targets(), self.n_targets())?;
        let mut total = self.into_r_factor()?;
        let other = other.into_r_factor()?;

        // The gap between the two means is one more row of the factor.
        let pooling = Pooling::new(total.weight, other.weight);
        let mut between = memory::with_capacity(total.origin.len())?;
        for (j, offset) in total.offset.iter_mut().enumerate() {
            let gap = (other.origin[j] - total.origin[j]) + (other.offset[j] - *offset);
            *offset += pooling.share * gap;
            between.push(pooling.leverage.sqrt() * gap);
        }
        total.matrix = match total.weight > 0.0 {
            true => stacked(total.matrix, [other.matrix.values(), &between])?,
            false => other.matrix,
        };
        if total.matrix.n_rows() > total.n_features {
            total.matrix = linalg::r_factor(total.matrix.view(), total.n_features, ctx)?;
        }
        total.n_rows = total.n_rows.saturating_add(other.n_rows);
        total.weight += other.weight;
        total.epsilon = total.epsilon.max(other.epsilon);
        total.check().map(|()| total)
    }

    /// The columns that are targets.
    pub fn n_targets(&self) -> usize {
        self.origin.len() - self.n_features
    }

    /// The mean of column `j`.
    pub fn mean(&self, j: usize) -> f64 {
        self.origin[j] + self.offset[j]
    }

    /// The mean of each feature.
    pub(crate) fn feature_means(&self) -> Result<Vec<f64>> {
        memory::collect((0..self.n_features).map(|j| self.mean(j)))
    }

    /// Whether it is small enough to keep in a model.
    pub(crate) fn is_kept(&self) -> bool {
        self.matrix.n_rows() * self.n_features <= KEPT_VALUES
    }

    pub(crate) fn kept(self) -> Option<Self> {
        self.is_kept().then_some(self)
    }

    /// The length of each centred feature.
    pub(crate) fn spreads(&self) -> Result<Vec<f64>> {
        let matrix = self.matrix.view();
        if self.noise.is_some() {
            return memory::collect((0..self.n_features).map(|j| matrix.row(j)[j].max(0.0).sqrt()));
        }
        let mut spreads: Vec<f64> = memory::zeros(self.n_features)?;
        for row in matrix.rows() {
            spreads.iter_mut().zip(row).for_each(|(squares, value)| *squares += value * value);
        }
        for (j, spread) in spreads.iter_mut().enumerate() {
            let is_in_range = SAFE_SQUARES.contains(spread);
            *spread = if is_in_range { spread.sqrt() } else { length(&matrix.column(j)) };
        }
        Ok(spreads)
    }

    /// The rounding error of feature `j`, in units of ε, when it has this `length` in a factorisation.
    ///
    /// Its mean counts too: however exact the values are, x·β is rounded at their whole size, so
    /// no model can use a finer direction.
    pub(crate) fn resolution(&self, j: usize, length: f64) -> f64 {
        error_growth(self.n_rows, self.n_features) * length + self.length_of_mean(j)
    }

    /// The length of a column in which every value is the mean of column `j`.
    pub(crate) fn length_of_mean(&self, j: usize) -> f64 {
        self.weight.sqrt() * self.mean(j).abs()
    }

    /// In a Gram matrix, the product of a feature and any column, about the mean or else about zero.
    pub(crate) fn product(&self, i: usize, j: usize, is_centred: bool) -> f64 {
        let centred = self.matrix.row(i.min(j))[i.max(j)];
        if is_centred { centred } else { centred + self.weight * self.mean(i) * self.mean(j) }
    }

    /// As an R factor of exactly lower rank, for a Gram matrix of columns that are known to be collinear.
    pub fn into_collinear(self) -> Result<Self> {
        match Collinear::assume(&self)? {
            Some(collinear) => collinear.r_factor(self),
            None => Ok(self),
        }
    }

    /// The same statistics with an R factor.
    pub(crate) fn into_r_factor(self) -> Result<Self> {
        if self.noise.is_none() {
            return Ok(self);
        }
        let matrix = NormalFactor::within_rounding(&self)?.r_factor(&self)?;
        Ok(Self { matrix, noise: None, ..self })
    }
}

/// A matrix with further rows below it.
fn stacked(top: Matrix<f64>, below: [&[f64]; 2]) -> Result<Matrix<f64>> {
    let width = top.n_cols();
    let mut values = top.into_values();
    memory::reserve(&mut values, below[0].len() + below[1].len())?;
    below.into_iter().for_each(|rows| values.extend_from_slice(rows));
    let height = values.len() / width;
    Matrix::new(values, height, width)
}
