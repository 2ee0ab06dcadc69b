//! The Shapley values of one leaf of value 1, for one row against many background rows.
//!
//! The players are the distinct features on the path, and the integrals are those of the
//! [module](super). Where every fraction is 0 or 1, they are beta functions. Say that the row fails
//! the splits on `a` features, and the background row those on `b` others. Each of the `a` then has
//! the value `-1 / (a C)`, and each of the `b` has `1 / (b C)`, where `C` is `a + b` choose `a`.

use super::quadrature::{BATCH, Batch};
use crate::{Result, memory};

/// How much of a row passes the splits on each feature of a path.
#[derive(Clone, Copy)]
pub struct Pattern<'a> {
    pub fractions: &'a [f64],
    /// What [`count_zeros`] gives for the fractions.
    pub n_zeros: Option<usize>,
}

/// The number of `fractions` that are 0, if all the others are 1.
pub fn count_zeros(fractions: &[f64]) -> Option<usize> {
    let count = |value: f64| fractions.iter().filter(|&&fraction| fraction == value).count();
    let n_zeros = count(0.0);
    (n_zeros + count(1.0) == fractions.len()).then_some(n_zeros)
}

/// The sums of the values of several games that have the same row.
#[derive(Default)]
pub struct Games {
    /// The Shapley value of each feature.
    pub values: Vec<f64>,
    /// The interactions, as the lower triangle of a square matrix. It is empty if none are wanted.
    pub interactions: Vec<f64>,
    /// Entry `b` is `1 / C` for the row's `a`. It is extended as far as it is needed.
    inverse_binomials: Vec<f64>,
    /// Each feature whose two fractions differ, with its `g` at each point of a batch.
    derivatives: Vec<(usize, [f64; BATCH])>,
}

impl Games {
    /// Starts again from zero, for another row.
    pub fn reset(&mut self, n_features: usize, has_interactions: bool) -> Result<()> {
        self.values.clear();
        memory::resize(&mut self.values, n_features, 0.0)?;
        self.interactions.clear();
        if has_interactions {
            memory::resize(&mut self.interactions, n_features * n_features, 0.0)?;
        }
        self.inverse_binomials.clear();
        memory::reserve(&mut self.inverse_binomials, n_features + 1)?;
        self.inverse_binomials.push(1.0);
        self.derivatives.clear();
        memory::reserve(&mut self.derivatives, n_features)
    }

    /// Adds `count` times the game of `row` against `background`. No feature may have two fractions
    /// of zero.
    pub fn add(&mut self, row: Pattern, background: Pattern, count: f64, rule: &[Batch]) {
        match (row.n_zeros, background.n_zeros) {
            (Some(a), Some(b)) if self.interactions.is_empty() => {
                let weight = count * self.inverse_binomial(a, b);
                let loss = weight / a.max(1) as f64;
                let gain = weight / b.max(1) as f64;
                let fractions = row.fractions.iter().zip(background.fractions);
                for (value, (one, zero)) in self.values.iter_mut().zip(fractions) {
                    *value += gain * (1.0 - zero) - loss * (1.0 - one);
                }
            }
            _ => {
                for batch in rule {
                    self.integrate(row.fractions, background.fractions, count, batch);
                }
            }
        }
    }

    fn inverse_binomial(&mut self, a: usize, b: usize) -> f64 {
        for k in self.inverse_binomials.len()..=b {
            let next = self.inverse_binomials[k - 1] * (k as f64 / (a + k) as f64);
            self.inverse_binomials.push(next);
        }
        self.inverse_binomials[b]
    }

    /// Adds the terms that the points of `batch` give to the integrals.
    fn integrate(&mut self, ones: &[f64], zeros: &[f64], count: f64, batch: &Batch) {
        let mut product = batch.weights.map(|weight| count * weight);
        self.derivatives.clear();
        for (feature, (&one, &zero)) in ones.iter().zip(zeros).enumerate() {
            if one == zero {
                product = product.map(|product| product * one);
                continue;
            }
            let factor: [f64; BATCH] =
                std::array::from_fn(|q| zero * batch.complements[q] + one * batch.points[q]);
            product = times(product, factor);
            self.derivatives.push((feature, factor.map(|factor| (one - zero) / factor)));
        }

        for (index, &(feature, derivative)) in self.derivatives.iter().enumerate() {
            let terms = times(product, derivative);
            self.values[feature] += terms.iter().sum::<f64>();
            if !self.interactions.is_empty() {
                let interactions = &mut self.interactions[feature * ones.len()..];
                for &(other, derivative) in &self.derivatives[..index] {
                    interactions[other] += times(terms, derivative).iter().sum::<f64>();
                }
            }
        }
    }
}

fn times(a: [f64; BATCH], b: [f64; BATCH]) -> [f64; BATCH] {
    std::array::from_fn(|q| a[q] * b[q])
}
