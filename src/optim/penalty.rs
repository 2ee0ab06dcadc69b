//! The elastic-net penalty, and soft thresholding.

/// `l1` |w|₁ + ½ `l2` |w|², over the leading weights.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Penalty {
    pub l1: f64,
    pub l2: f64,
    /// The number of weights that are penalised. Any that follow are free intercepts.
    pub n_penalized: usize,
}

impl Penalty {
    pub const ZERO: Self = Self { l1: 0.0, l2: 0.0, n_penalized: 0 };

    /// The strength of the L1 penalty on one weight.
    #[inline(always)]
    pub fn l1_at(self, index: usize) -> f64 {
        if index < self.n_penalized { self.l1 } else { 0.0 }
    }

    /// The strength of the L2 penalty on one weight.
    #[inline(always)]
    pub fn l2_at(self, index: usize) -> f64 {
        if index < self.n_penalized { self.l2 } else { 0.0 }
    }

    pub fn is_zero(self) -> bool {
        self.l1 == 0.0 && self.l2 == 0.0
    }

    pub fn value(self, weights: &[f64]) -> f64 {
        self.value_along(weights, weights, 0.0)
    }

    /// The value at `weights` + `step` × `direction`.
    pub fn value_along(self, weights: &[f64], direction: &[f64], step: f64) -> f64 {
        sum_pairs(&weights[..self.n_penalized], direction, |w, d| {
            let moved = w + step * d;
            self.l1 * moved.abs() + 0.5 * self.l2 * moved * moved
        })
    }

    /// The right-hand derivative of [`value_along`](Self::value_along) with respect to `step`.
    pub fn derivative_along(self, weights: &[f64], direction: &[f64], step: f64) -> f64 {
        let derivative = |(weight, &change): (&f64, &f64)| {
            let moved = weight + step * change;
            let sign = if moved == 0.0 { change } else { moved };
            (self.l1.copysign(sign) + self.l2 * moved) * change
        };
        weights[..self.n_penalized].iter().zip(direction).map(derivative).sum()
    }

    /// How much the L1 part grows from `weights` to `weights` + `direction`.
    pub fn l1_change(self, weights: &[f64], direction: &[f64]) -> f64 {
        if self.l1 == 0.0 {
            return 0.0;
        }
        self.l1 * sum_pairs(&weights[..self.n_penalized], direction, |w, d| (w + d).abs() - w.abs())
    }

    /// Adds the gradient of the L2 part at `weights` to `out`. That is also the product of its
    /// Hessian with `weights`.
    pub fn add_l2_gradient(self, weights: &[f64], out: &mut [f64]) {
        for (out, weight) in out.iter_mut().zip(&weights[..self.n_penalized]) {
            *out += self.l2 * weight;
        }
    }
}

/// The sum of a `term` of each of the `weights` and its element of the `direction`.
#[inline(always)]
fn sum_pairs(weights: &[f64], direction: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    /// The independent sums, which the compiler can keep in vectors.
    const N_SUMS: usize = 8;

    let (weight_groups, last_weights) = weights.as_chunks::<N_SUMS>();
    let (change_groups, last_changes) = direction[..weights.len()].as_chunks::<N_SUMS>();
    let mut sums = [0.0; N_SUMS];
    for (weights, changes) in weight_groups.iter().zip(change_groups) {
        sums = std::array::from_fn(|lane| sums[lane] + term(weights[lane], changes[lane]));
    }
    let last_terms = last_weights.iter().zip(last_changes).map(|(&w, &d)| term(w, d));
    sums.into_iter().chain(last_terms).sum()
}

/// The signs that penalised weights may have.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Signs {
    Any,
    NonNegative,
}

impl Signs {
    /// The nearest allowed value.
    #[inline(always)]
    pub fn clamp(self, value: f64) -> f64 {
        if self == Self::NonNegative { value.max(0.0) } else { value }
    }
}

/// `value` moved towards zero by `threshold`, and no further: the proximal map of the L1 norm.
#[inline(always)]
pub(crate) fn soft_threshold(value: f64, threshold: f64) -> f64 {
    if value.abs() > threshold { value - threshold.copysign(value) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_derivative_is_taken_from_the_right_and_skips_the_intercept() {
        let penalty = Penalty { l1: 2.0, l2: 3.0, n_penalized: 3 };
        let weights = [1.0, 0.0, -0.5, 7.0];
        let direction = [-1.0, -2.0, 0.25, 9.0];
        // A weight is at zero at each of these steps.
        for step in [0.0, 1.0, 2.0] {
            let value = |step| penalty.value_along(&weights, &direction, step);
            let difference = (value(step + 1e-7) - value(step)) / 1e-7;
            let derivative = penalty.derivative_along(&weights, &direction, step);
            assert!((derivative - difference).abs() < 1e-5, "{derivative} at {step}");
        }
        assert_eq!(penalty.value(&weights), 2.0 * 1.5 + 1.5 * 1.25);
    }
}
