//! The data of a fit, and a weighted subset of its rows such as one side of a fold.
//!
//! X and y are always read less an origin, their medians, so that an offset costs no digits. The
//! small means that remain are taken out of sums, and never out of the values.

use super::model::Solution;
use crate::data::{Row, RowSelection, Weights, origin, typed};
use crate::error::{require, require_size};
use crate::float::power_of_two_scale;
use crate::linalg::design::{Design, MAX_HESSIAN_WIDTH};
use crate::linalg::tabulate;
use crate::simd::vector::{add_scaled, dot_product};
use crate::{Context, Data, Error, Float, MatrixView, Result, memory};

/// A single penalty reads the data a few times, so beyond this many features a Gram matrix of them
/// all costs more than it saves. A heuristic.
const MAX_GRAM_FEATURES_FOR_ONE_ALPHA: usize = 1000;

/// The rounding error of a sum, in epsilons of a bound on the sum of its terms' magnitudes. It is a
/// heuristic: the errors of the terms mostly cancel.
pub(super) const ROUNDING: f64 = 8.0 * f64::EPSILON;

/// Checked input.
pub(super) struct Dataset<'a> {
    pub x: Data<'a>,
    pub y: MatrixView<'a, f64>,
    pub fit_intercept: bool,
    pub x_origin: Vec<f64>,
    pub y_origin: Vec<f64>,
    weights: Weights<'a>,
}

impl<'a> Dataset<'a> {
    pub fn new(
        x: Data<'a>,
        y: MatrixView<'a, f64>,
        sample_weights: Option<&'a [f64]>,
        fit_intercept: bool,
        ctx: Context,
    ) -> Result<Self> {
        x.check_finite("X", ctx)?;
        require_size("The number of rows of y", y.n_rows(), x.n_rows())?;
        Data::from(y).check_finite("y", ctx)?;
        x.check_underflow()?;
        let weights = Weights::new(sample_weights, x.n_rows())?;
        let origin_of = |data: Data| {
            if fit_intercept { Ok(origin::of(data, weights)) } else { memory::zeros(data.n_cols()) }
        };
        let x_origin = origin_of(x)?;
        Ok(Self { x, y, fit_intercept, x_origin, y_origin: origin_of(y.into())?, weights })
    }

    pub fn n_features(&self) -> usize {
        self.x.n_cols()
    }

    /// X less its origin, with a column of ones.
    pub fn design(&self) -> Design<'_> {
        Design::centered_on(self.x, &self.x_origin)
    }

    /// The value of a `target` in row `i`, less its origin.
    pub fn target(&self, i: usize, target: usize) -> f64 {
        self.y.row(i)[target] - self.y_origin[target]
    }

    /// Whether the Gram matrix of all the features is the cheapest form of the loss.
    pub fn suits_gram(&self, is_path: bool) -> bool {
        let limit = if is_path { MAX_HESSIAN_WIDTH } else { MAX_GRAM_FEATURES_FOR_ONE_ALPHA };
        let n_stored = self.x.n_rows() * self.x.row_cost();
        self.n_features() <= limit && self.n_features().pow(2) <= n_stored
    }

    /// The intercept of a `solution` for X and y as they were given.
    pub fn intercept(&self, solution: &Solution, target: usize) -> f64 {
        let offset = self.y_origin[target] - dot_product(&self.x_origin, &solution.coefficients);
        offset + solution.shifted_intercept
    }

    pub fn all_rows(&self) -> Result<Sample<'_>> {
        self.sample(0..self.x.n_rows())
    }

    /// The rows at `indices`. One that is repeated counts that many times.
    pub fn sample(&self, indices: impl Iterator<Item = usize>) -> Result<Sample<'_>> {
        let n_rows = self.x.n_rows();
        let unit = power_of_two_scale(self.weights.max());
        let mut weights: Vec<f64> = memory::zeros(n_rows)?;
        for i in indices {
            require(i < n_rows, "an index in a fold", "below the number of rows", i)?;
            weights[i] += self.weights.get(i) * unit;
        }
        let rows = Weights::trusted(&weights).positive_rows(n_rows);
        if rows.is_empty() {
            let message = "The sample weights sum to zero on one side of a cross-validation split.";
            return Err(Error::Input(message.into()));
        }
        Ok(Sample { data: self, total_weight: weights.iter().sum(), rows, weights })
    }
}

/// Some rows of a [`Dataset`].
pub(super) struct Sample<'a> {
    pub data: &'a Dataset<'a>,
    /// The rows of positive weight, in ascending order.
    pub rows: Vec<u32>,
    /// A weight for every row of the data.
    pub weights: Vec<f64>,
    pub total_weight: f64,
}

impl Sample<'_> {
    pub fn selection(&self) -> RowSelection<'_> {
        RowSelection::List(&self.rows)
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().map(|&i| i as usize)
    }

    /// The weighted mean of the squared errors of each of the `solutions`, for the first target.
    /// Each row is fetched once for all of them.
    pub fn mean_squared_errors(&self, solutions: &[Solution], ctx: Context) -> Result<Vec<f64>> {
        let data = self.data;
        let is_used = |&j: &usize| solutions.iter().any(|one| one.coefficients[j] != 0.0);
        let support = memory::collect((0..data.n_features()).filter(is_used))?;
        let coefficients =
            tabulate(support.len(), solutions.len(), |a, b| solutions[b].coefficients[support[a]])?;
        let mut positions = memory::filled(None, data.n_features())?;
        support.iter().enumerate().for_each(|(position, &j)| positions[j] = Some(position));

        let mut totals: Vec<f64> = memory::zeros(solutions.len())?;
        for i in self.indices() {
            ctx.check_interrupt()?;
            let centered = |one: &Solution| data.target(i, 0) - one.shifted_intercept;
            let mut residuals = memory::collect(solutions.iter().map(centered))?;
            let mut subtract = |position: usize, value: f64| {
                let centered = value - data.x_origin[support[position]];
                add_scaled(&mut residuals, -centered, coefficients.row(position));
            };
            typed!(data.x, x => for_each_in_support(x.row(i), &support, &positions, &mut subtract));
            for (total, residual) in totals.iter_mut().zip(residuals) {
                *total += self.weights[i] * residual * residual;
            }
        }
        memory::collect(totals.iter().map(|total| total / self.total_weight))
    }
}

/// Calls `f` with the position in a `support` and the value of each entry of a `row` that is in it.
/// `positions` is the inverse of the support.
fn for_each_in_support<T: Float>(
    row: Row<T>,
    support: &[usize],
    positions: &[Option<usize>],
    mut f: impl FnMut(usize, f64),
) {
    match row {
        Row::Dense(values) => {
            support.iter().enumerate().for_each(|(position, &j)| f(position, values[j].f64()))
        }
        Row::Sparse(..) => row.for_each(|j, value| {
            if let Some(position) = positions[j] {
                f(position, value);
            }
        }),
    }
}

/// The weighted moments of the columns of X and of one target, about their origins.
pub(super) struct Centering {
    pub total_weight: f64,
    /// The means are zero if there is no intercept.
    pub means: Vec<f64>,
    pub target_mean: f64,
    /// The sums of squares about the means.
    pub curvatures: Vec<f64>,
    /// The norms before centring, which set the size of rounding errors.
    norms: Vec<f64>,
    target_norm: f64,
}

impl Centering {
    /// From the sum and the sum of squares of each column, and of the `target`.
    pub fn new(
        columns: impl Iterator<Item = (f64, f64)> + Clone,
        target: (f64, f64),
        total_weight: f64,
        fit_intercept: bool,
    ) -> Result<Self> {
        let mean = |(sum, _): (f64, f64)| if fit_intercept { sum / total_weight } else { 0.0 };
        let curvature = |(sum, squares): (f64, f64)| {
            let centered = squares - sum * mean((sum, squares));
            if centered > ROUNDING * squares { centered } else { 0.0 }
        };
        Ok(Self {
            total_weight,
            means: memory::collect(columns.clone().map(mean))?,
            target_mean: mean(target),
            curvatures: memory::collect(columns.clone().map(curvature))?,
            norms: memory::collect(columns.map(|(_, squares)| squares.sqrt()))?,
            target_norm: target.1.sqrt(),
        })
    }

    /// The product of two centred columns, from that of the columns themselves.
    pub fn centered_product(&self, i: usize, j: usize, product: f64) -> f64 {
        if i == j {
            return self.curvatures[j];
        }
        product - self.total_weight * (self.means[i] * self.means[j])
    }

    /// The best intercept under these `weights`, for X and y less their origins.
    pub fn intercept(&self, weights: &[f64]) -> f64 {
        self.target_mean - dot_product(&self.means, weights)
    }

    /// A bound on the norm of the terms that cancel in the residual.
    pub fn magnitude(&self, weights: &[f64]) -> f64 {
        self.target_norm + weights.iter().zip(&self.norms).map(|(w, n)| w.abs() * n).sum::<f64>()
    }

    /// A bound on the rounding error in each column's correlation with the residual.
    pub fn errors(&self, weights: &[f64]) -> Result<Vec<f64>> {
        let residual_error = ROUNDING * self.magnitude(weights);
        memory::collect(self.norms.iter().map(|norm| norm * residual_error))
    }
}
