//! From a gradient to a step: momentum (Sutskever, Martens, Dahl and Hinton, 2013), and Adam (Kingma
//! and Ba, 2015).

use super::backprop::Slab;
use crate::Float;
use crate::simd::vectorized;

/// How the learning rate of [`Optimiser::Momentum`] changes from epoch to epoch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Schedule {
    /// It does not.
    Constant,
    /// It is divided by (1 + the rows seen) to this power.
    Inverse(f64),
    /// It is divided by five whenever training would stop, down to 1e-6.
    Adaptive,
}

/// The rule for a step.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the fields are named as in the papers")]
pub enum Optimiser {
    /// Stochastic gradient descent.
    Momentum { momentum: f64, nesterov: bool, schedule: Schedule },
    /// Each weight's step is its mean gradient over the root of its mean square.
    Adam { beta_1: f64, beta_2: f64, epsilon: f64 },
}

/// Zero for what has decayed to nothing, before it becomes a slow denormal.
#[inline(always)]
fn flushed<T: Float>(value: T) -> T {
    let least = T::min_positive_value() / (T::epsilon() * T::epsilon());
    if num_traits::Float::abs(value) < least { T::zero() } else { value }
}

impl Optimiser {
    /// The running means that it keeps for each weight.
    pub(super) fn n_moments(self) -> usize {
        if matches!(self, Self::Adam { .. }) { 2 } else { 1 }
    }

    /// The factor on the learning rate in a step, counted from 1, that makes up for means that
    /// started at zero.
    pub(super) fn correction(self, step: usize) -> f64 {
        let Self::Adam { beta_1, beta_2, .. } = self else { return 1.0 };
        (1.0 - beta_2.powf(step as f64)).sqrt() / (1.0 - beta_1.powf(step as f64))
    }

    pub(super) fn step<T: Float>(
        self,
        slab: Slab<T>,
        first: &mut [T],
        second: &mut [T],
        rate: f64,
    ) {
        let rate = T::of(rate);
        let pairs = slab.weights.iter_mut().zip(slab.gradient).zip(first);
        vectorized!(_simd => match self {
            Self::Momentum { momentum, nesterov, .. } => {
                let momentum = T::of(momentum);
                for ((weight, &slope), velocity) in pairs {
                    *velocity = flushed(momentum * *velocity - rate * slope);
                    *weight = flushed(*weight + if nesterov { momentum * *velocity - rate * slope } else { *velocity });
                }
            }
            Self::Adam { beta_1, beta_2, epsilon } => {
                let [beta_1, rest_1, beta_2, rest_2] = [beta_1, 1.0 - beta_1, beta_2, 1.0 - beta_2].map(T::of);
                let epsilon = T::of(epsilon.max(T::min_positive_value().f64()));
                for (((weight, &slope), mean), square) in pairs.zip(second) {
                    *mean = flushed(beta_1 * *mean + rest_1 * slope);
                    *square = flushed(beta_2 * *square + rest_2 * slope * slope);
                    *weight = flushed(*weight - rate * *mean / (square.sqrt() + epsilon));
                }
            }
        });
    }
}
