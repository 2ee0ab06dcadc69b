//! The rules that turn a gradient into a step: momentum (Sutskever, Martens, Dahl and Hinton, 2013)
//! and Adam (Kingma and Ba, 2015).
//!
//! Each keeps running averages for every weight, its *moments*, and costs one pass over the
//! weights.

use crate::error::require;
use crate::simd::vectorized;
use crate::{Float, Result};

/// How the learning rate of [`Optimiser::Momentum`] changes from epoch to epoch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Schedule {
    /// The rate stays as it is.
    Constant,
    /// The rate is divided by (1 + the number of rows seen so far) to this power.
    InverseScaling(f64),
    /// Whenever training would stop, the rate is divided by five, until it is at most 1e-6.
    Adaptive,
}

/// The rule for a step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Optimiser {
    /// Stochastic gradient descent with momentum.
    Momentum {
        /// The fraction of the velocity that carries over to the next step: in [0, 1].
        momentum: f64,
        /// Whether to use Nesterov's momentum.
        nesterov: bool,
        /// How the learning rate changes.
        schedule: Schedule,
    },
    /// Adam, in which a weight's step is its mean gradient over the root of its mean square.
    Adam {
        /// The decay of the mean gradient: in [0, 1). The default is 0.9.
        beta_1: f64,
        /// The decay of the mean square: in [0, 1). The default is 0.999.
        beta_2: f64,
        /// What is added to the denominator: at least 0. The default is 1e-8.
        epsilon: f64,
    },
}

impl Default for Optimiser {
    /// Adam, with the values that its paper recommends.
    fn default() -> Self {
        Self::Adam { beta_1: 0.9, beta_2: 0.999, epsilon: 1e-8 }
    }
}

/// The moments of some weights.
pub(super) struct MomentSlices<'a, T> {
    /// The velocity, or Adam's mean gradient.
    pub first: &'a mut [T],
    /// Adam's mean squared gradient. It is empty for momentum.
    pub second: &'a mut [T],
}

impl Optimiser {
    pub(super) fn check(self) -> Result<()> {
        match self {
            Self::Momentum { momentum, .. } => {
                require((0.0..=1.0).contains(&momentum), "momentum", "in [0, 1]", momentum)
            }
            Self::Adam { beta_1, beta_2, epsilon } => {
                require((0.0..1.0).contains(&beta_1), "beta_1", "in [0, 1)", beta_1)?;
                require((0.0..1.0).contains(&beta_2), "beta_2", "in [0, 1)", beta_2)?;
                require(epsilon >= 0.0, "epsilon", "at least 0", epsilon)
            }
        }
    }

    pub(super) fn is_adam(self) -> bool {
        matches!(self, Self::Adam { .. })
    }

    /// The number of moments that it keeps for each weight.
    pub(super) fn n_moments(self) -> usize {
        if self.is_adam() { 2 } else { 1 }
    }

    pub(super) fn schedule(self) -> Schedule {
        match self {
            Self::Momentum { schedule, .. } => schedule,
            Self::Adam { .. } => Schedule::Constant,
        }
    }

    /// The factor on the learning rate that makes up for Adam's moments having started at zero.
    /// `step` counts from 1.
    pub(super) fn bias_correction(self, step: usize) -> f64 {
        let Self::Adam { beta_1, beta_2, .. } = self else { return 1.0 };
        (1.0 - beta_2.powf(step as f64)).sqrt() / (1.0 - beta_1.powf(step as f64))
    }

    /// Updates `weights` and their `moments`. `rate` includes the bias correction.
    pub(super) fn step<T: Float>(
        self,
        weights: &mut [T],
        gradient: &[T],
        moments: MomentSlices<T>,
        rate: f64,
    ) {
        vectorized!(_simd => update(self, weights, gradient, moments, T::of(rate)));
    }
}

#[inline(always)]
fn update<T: Float>(
    optimiser: Optimiser,
    weights: &mut [T],
    gradient: &[T],
    moments: MomentSlices<T>,
    rate: T,
) {
    let entries = weights.iter_mut().zip(gradient).zip(moments.first);
    match optimiser {
        Optimiser::Momentum { momentum, nesterov, .. } => {
            let momentum = T::of(momentum);
            for ((weight, &gradient), velocity) in entries {
                *velocity = flush_to_zero(momentum * *velocity - rate * gradient);
                let look_ahead = momentum * *velocity - rate * gradient;
                *weight = flush_to_zero(*weight + if nesterov { look_ahead } else { *velocity });
            }
        }
        Optimiser::Adam { beta_1, beta_2, epsilon } => {
            let gain_1 = T::of(1.0 - beta_1);
            let gain_2 = T::of(1.0 - beta_2);
            let beta_1 = T::of(beta_1);
            let beta_2 = T::of(beta_2);
            let epsilon = T::of(epsilon.max(T::min_positive_value().f64()));
            for (((weight, &gradient), mean), square) in entries.zip(moments.second) {
                *mean = flush_to_zero(beta_1 * *mean + gain_1 * gradient);
                *square = flush_to_zero(beta_2 * *square + gain_2 * gradient * gradient);
                *weight = flush_to_zero(*weight - rate * *mean / (square.sqrt() + epsilon));
            }
        }
    }
}

/// Rounds a value that has all but decayed away to zero, before it becomes a slow subnormal number.
/// The margin of ε⁻² keeps its products with small factors normal too.
#[inline(always)]
fn flush_to_zero<T: Float>(value: T) -> T {
    let threshold = T::min_positive_value() / (T::epsilon() * T::epsilon());
    if num_traits::Float::abs(value) < threshold { T::zero() } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    const RATE: f64 = 0.1;

    /// The weights after two steps from zero, both with the same `gradient`.
    fn two_steps(optimiser: Optimiser, gradient: &[f64]) -> Vec<f64> {
        let [mut weights, mut first, mut second] = [0; 3].map(|_| vec![0.0; gradient.len()]);
        for step in 1..=2 {
            let moments = MomentSlices { first: &mut first, second: &mut second };
            optimiser.step(&mut weights, gradient, moments, RATE * optimiser.bias_correction(step));
        }
        weights
    }

    #[test]
    fn steps_on_a_constant_gradient_match_their_closed_forms() {
        let gradient = testing::table(Hazard::None, 1, 19, 1).into_values();
        let check = |optimiser, step_of: fn(f64) -> f64| {
            let expected: Vec<f64> = gradient.iter().map(|&g| -RATE * step_of(g)).collect();
            testing::assert_close(&two_steps(optimiser, &gradient), &expected, 1e-12);
        };

        let schedule = Schedule::Constant;
        check(Optimiser::Momentum { momentum: 0.5, nesterov: false, schedule }, |g| 2.5 * g);
        check(Optimiser::Momentum { momentum: 0.5, nesterov: true, schedule }, |g| 3.25 * g);
        check(Optimiser::Adam { beta_1: 0.9, beta_2: 0.99, epsilon: 0.0 }, |g| 2.0 * g.signum());
    }
}
