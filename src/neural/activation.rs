//! Activation functions and their derivatives, as vector code.

use crate::Float;
use crate::simd::math::{exp, map_in_place};
use crate::simd::{
    Select, Simd, SimdBase, SimdFloat, Vector, lanes, load, splat, store, vectorized,
};

/// The function that turns a unit's weighted sum x into its output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    /// x.
    Identity,
    /// 1 / (1 + e⁻ˣ).
    Logistic,
    /// tanh x.
    Tanh,
    /// max(0, x).
    Relu,
    /// eˣ.
    Exp,
}

impl Activation {
    /// Applies the function to each value. A NaN stays a NaN.
    pub(super) fn apply<T: Float>(self, values: &mut [T]) {
        vectorized!(simd => activate(simd, self, values));
    }

    /// The chain rule: multiplies each of `deltas` by the derivative of the function at the unit
    /// that gave the matching one of `outputs`. Both slices must be whole SIMD vectors.
    ///
    /// Under dropout, each output is either zero or has been divided by `keep_probability`.
    pub(super) fn multiply_by_derivative<T: Float>(
        self,
        outputs: &[T],
        deltas: &mut [T],
        keep_probability: f64,
    ) {
        vectorized!(simd => chain_rule(simd, self, outputs, deltas, keep_probability));
    }
}

#[inline(always)]
fn activate<S: Simd, T: Float>(simd: S, activation: Activation, values: &mut [T]) {
    match activation {
        Activation::Identity => {}
        Activation::Logistic => map_in_place(
            simd,
            values,
            #[inline(always)]
            |x| logistic::<S, T>(simd, x),
        ),
        Activation::Tanh => map_in_place(
            simd,
            values,
            #[inline(always)]
            |x| tanh::<S, T>(simd, x),
        ),
        Activation::Relu => {
            for x in values {
                *x = if *x < T::zero() { T::zero() } else { *x };
            }
        }
        Activation::Exp => {
            for x in values {
                *x = x.exp();
            }
        }
    }
}

#[inline(always)]
fn logistic<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    // Subnormal numbers are slow. This bound keeps even the square of the result above them.
    let min_exponent = splat(simd, T::of(if T::IS_F32 { -40.0 } else { -300.0 }));
    let power = exp::<S, T>(simd, min_exponent.max(-x.abs()));
    x.simd_ge(T::zero()).select(splat(simd, T::one()), power) / (power + T::one())
}

#[inline(always)]
fn tanh<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    let power = exp::<S, T>(simd, x.abs() * T::of(-2.0));
    let quotient = ((splat(simd, T::one()) - power) / (power + T::one())).copysign(x);

    // Near zero, 1 - power cancels, and x - x³/3 + 2x⁵/15 is used instead. Its relative error is
    // 17x⁶/315, which is about the machine epsilon at this bound on x².
    let max_square = T::of(if T::IS_F32 { 1e-2 } else { 2e-5 });
    let square = x * x;
    let series = x * square.mul_add(square.mul_add(T::of(2.0 / 15.0), T::of(-1.0 / 3.0)), T::one());
    square.simd_lt(max_square).select(series, quotient)
}

#[inline(always)]
fn chain_rule<S: Simd, T: Float>(
    simd: S,
    activation: Activation,
    outputs: &[T],
    deltas: &mut [T],
    keep_probability: f64,
) {
    let width = lanes::<S, T>();
    let zero = splat(simd, T::zero());
    let one = splat(simd, T::one());
    for (deltas, outputs) in deltas.chunks_exact_mut(width).zip(outputs.chunks_exact(width)) {
        let y = load(simd, outputs) * T::of(keep_probability);
        let mut derivative = match activation {
            Activation::Identity => one,
            Activation::Logistic => y * (one - y),
            Activation::Tanh => one - y * y,
            Activation::Relu => y.simd_gt(zero).select(one, zero),
            Activation::Exp => y,
        };
        if keep_probability < 1.0 {
            derivative = y.simd_eq(zero).select(zero, derivative * T::of(keep_probability.recip()));
        }
        store(load(simd, deltas) * derivative, deltas);
    }
}

#[cfg(test)]
impl Activation {
    pub(super) const ALL: [Self; 5] =
        [Self::Identity, Self::Logistic, Self::Tanh, Self::Relu, Self::Exp];

    /// The function straight from its formula, for tests to compare with.
    pub(super) fn naive(self, x: f64) -> f64 {
        match self {
            Self::Identity => x,
            Self::Logistic => 1.0 / (1.0 + (-x).exp()),
            Self::Tanh => x.tanh(),
            Self::Relu => x.max(0.0),
            Self::Exp => x.exp(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    fn check<T: Float>(tolerance: f64) {
        let magnitudes = [0.0, 1e-9, 0.004, 0.005, 0.09, 0.11, 1.0, 5.0, 30.0];
        let inputs: Vec<T> = magnitudes.iter().flat_map(|&x| [T::of(x), T::of(-x)]).collect();
        for activation in Activation::ALL {
            let mut outputs = inputs.clone();
            outputs.push(T::of(f64::NAN));
            activation.apply(&mut outputs);

            assert!(outputs[inputs.len()].f64().is_nan(), "{activation:?}");
            for (x, y) in inputs.iter().zip(outputs) {
                assert_close(&[y.f64()], &[activation.naive(x.f64())], tolerance);
            }
        }
    }

    #[test]
    fn each_function_matches_its_formula_and_keeps_nan() {
        check::<f32>(1e-5);
        check::<f64>(1e-12);
    }
}
