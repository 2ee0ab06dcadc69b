//! A small training set with naive estimates, against which each kind of model is tested.

use crate::testing::{self, Hazard, assert_close, layouts, table};
use crate::{Context, Data, Matrix, OwnedData, Result};

const N_ROWS: usize = 29;
pub(super) const N_CLASSES: usize = 3;

/// Labelled rows with uneven weights, of which some are zero.
pub(super) struct Case {
    x: Matrix<f64>,
    pub labels: Vec<u32>,
    pub weights: Vec<f64>,
}

impl Case {
    /// A table whose values have gone through `map`, and the same with some of them missing.
    pub fn with_and_without_missing(
        hazard: Hazard,
        n_cols: usize,
        map: fn(f64) -> f64,
    ) -> [Self; 2] {
        let values = table(hazard, N_ROWS, n_cols, 0);
        [true, false].map(|has_missing| Self {
            x: Matrix::from_fn(N_ROWS, n_cols, |i, j| {
                if has_missing && (i + 2 * j) % 13 == 0 { f64::NAN } else { map(values.row(i)[j]) }
            }),
            labels: (0..N_ROWS).map(|i| (i % N_CLASSES) as u32).collect(),
            weights: testing::weights(N_ROWS, 0),
        })
    }

    /// The column and the value of each feature of row `i` that is not missing.
    pub fn present(&self, i: usize) -> impl Iterator<Item = (usize, f64)> {
        self.x.row(i).iter().copied().enumerate().filter(|(_, value)| !value.is_nan())
    }

    /// As [`present`](Self::present), without the values that no row of positive weight has.
    pub fn known(&self, i: usize) -> Vec<(usize, f64)> {
        self.present(i).filter(|&(j, value)| self.categories(j).contains(&value)).collect()
    }

    fn categories(&self, j: usize) -> Vec<f64> {
        let positive = (0..N_ROWS).filter(|&i| self.weights[i] > 0.0);
        let mut values: Vec<f64> = positive.map(|i| self.x.row(i)[j]).collect();
        values.retain(|value| !value.is_nan());
        values.sort_by(f64::total_cmp);
        values.dedup();
        values
    }

    /// The weight of the rows for which `test(class, row)` holds.
    pub fn weight_where(&self, test: impl Fn(usize, &[f64]) -> bool) -> f64 {
        let passes = |&i: &usize| test(self.labels[i] as usize, self.x.row(i));
        (0..N_ROWS).filter(passes).map(|i| self.weights[i]).sum()
    }

    /// The weighted sum of `f` of feature `j`, over the rows of `class` where it is not missing.
    pub fn class_sum(&self, class: usize, j: usize, f: impl Fn(f64) -> f64) -> f64 {
        let counts = |&i: &usize| self.labels[i] as usize == class && !self.x.row(i)[j].is_nan();
        (0..N_ROWS).filter(counts).map(|i| self.weights[i] * f(self.x.row(i)[j])).sum()
    }

    /// P(feature `j` is `value`) among the rows of `class` that meet a `condition`, with alpha = 1.
    pub fn probability(
        &self,
        class: usize,
        j: usize,
        value: f64,
        condition: impl Fn(&[f64]) -> bool,
    ) -> f64 {
        let smoothed = |category: f64| {
            1.0 + self.weight_where(|own, row| own == class && row[j] == category && condition(row))
        };
        smoothed(value) / self.categories(j).into_iter().map(smoothed).sum::<f64>()
    }

    /// Asserts that `joint` gives the empirical log prior plus `log_likelihood(row, class)`.
    pub fn check_all_layouts(
        &self,
        log_likelihood: impl Fn(usize, usize) -> f64,
        joint: impl Fn(Data, Context) -> Result<Matrix<f64>>,
    ) {
        self.check(&layouts(&self.x), log_likelihood, joint);
    }

    /// As [`check_all_layouts`](Self::check_all_layouts), for a model that takes only dense data.
    pub fn check_dense(
        &self,
        log_likelihood: impl Fn(usize, usize) -> f64,
        joint: impl Fn(Data, Context) -> Result<Matrix<f64>>,
    ) {
        let mut dense = layouts(&self.x).to_vec();
        dense.retain(|x| !x.view().is_sparse());
        self.check(&dense, log_likelihood, joint);
    }

    fn check(
        &self,
        layouts: &[OwnedData],
        log_likelihood: impl Fn(usize, usize) -> f64,
        joint: impl Fn(Data, Context) -> Result<Matrix<f64>>,
    ) {
        let expected = Matrix::from_fn(N_ROWS, N_CLASSES, |i, class| {
            let prior = self.weight_where(|own, _| own == class) / self.weight_where(|_, _| true);
            prior.ln() + log_likelihood(i, class)
        });
        for x in layouts {
            let found = joint(x.view(), Context::default()).unwrap();
            // A product with `f32` data is computed in `f32`.
            let tolerance = if x.view().is_f32() { 1e-6 } else { 1e-10 };
            assert_close(found.values(), expected.values(), tolerance);
        }
    }
}
