//! What a unit makes of its input.

use crate::Float;
use crate::rng::Rng;
use crate::simd::math::{exp, map_in_place};
use crate::simd::{
    Select, Simd, SimdBase, SimdFloat, Vector, lanes, load, splat, store, vectorized,
};

/// A function of each unit's input.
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

#[inline(always)]
fn logistic<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    // Capped well short of the denormal range, which squares of the result must stay out of too.
    let floor = splat(simd, T::of(if T::IS_F32 { -40.0 } else { -300.0 }));
    let power = exp::<S, T>(simd, floor.max(-x.abs()));
    x.simd_ge(T::zero()).select(splat(simd, T::one()), power) / (power + T::one())
}

#[inline(always)]
fn tanh<S: Simd, T: Float>(simd: S, x: Vector<S, T>) -> Vector<S, T> {
    let power = exp::<S, T>(simd, x.abs() * T::of(-2.0));
    let square = x * x;
    let far = ((splat(simd, T::one()) - power) / (power + T::one())).copysign(x);
    // Near zero that difference has no digits left, and three terms of the series have them all.
    let near = x * square.mul_add(square.mul_add(T::of(2.0 / 15.0), T::of(-1.0 / 3.0)), T::one());
    square.simd_lt(T::of(if T::IS_F32 { 1e-2 } else { 2e-5 })).select(near, far)
}

impl Activation {
    /// Replaces inputs with outputs. A NaN stays one.
    pub(super) fn apply<T: Float>(self, values: &mut [T]) {
        vectorized!(simd => match self {
            Self::Identity => {}
            Self::Logistic => map_in_place(simd, values, #[inline(always)] |x| logistic::<_, T>(simd, x)),
            Self::Tanh => map_in_place(simd, values, #[inline(always)] |x| tanh::<_, T>(simd, x)),
            Self::Relu => values.iter_mut().for_each(|x| *x = if *x < T::zero() { T::zero() } else { *x }),
            Self::Exp => values.iter_mut().for_each(|x| *x = x.exp()),
        });
    }

    /// Multiplies each of `errors` by the derivative at the unit that gave one of `outputs`. Under
    /// dropout, those are zero, or have been divided by the share that is `kept`. Both are whole vectors.
    pub(super) fn chain<T: Float>(self, outputs: &[T], errors: &mut [T], kept: f64) {
        #[inline(always)]
        fn run<S: Simd, T: Float>(
            simd: S,
            kind: Activation,
            outputs: &[T],
            errors: &mut [T],
            kept: f64,
        ) {
            let side = lanes::<S, T>();
            let zero = splat(simd, T::zero());
            let one = splat(simd, T::one());
            for (errors, outputs) in errors.chunks_exact_mut(side).zip(outputs.chunks_exact(side)) {
                let y = load(simd, outputs) * T::of(kept);
                let slope = match kind {
                    Activation::Identity => one,
                    Activation::Logistic => y * (one - y),
                    Activation::Tanh => one - y * y,
                    Activation::Relu => y.simd_gt(zero).select(one, zero),
                    Activation::Exp => y,
                };
                let slope = if kept < 1.0 {
                    y.simd_eq(zero).select(zero, slope * T::of(kept.recip()))
                } else {
                    slope
                };
                store(load(simd, errors) * slope, errors);
            }
        }
        vectorized!(simd => run(simd, self, outputs, errors, kept));
    }
}

/// Calls `f` with each value and a draw from [0, 1).
#[inline(always)]
pub(super) fn with_draws<T: Float>(values: &mut [T], rng: &mut Rng, f: impl Fn(T, f32) -> T) {
    const RUN: usize = 64;
    vectorized!(_simd => for values in values.chunks_mut(RUN) {
        let mut bits = [0u64; RUN / 2];
        bits[..values.len().div_ceil(2)].fill_with(|| rng.bits());
        for (value, &bits) in values.iter_mut().zip(bytemuck::cast_slice::<_, u32>(&bits)) {
            *value = f(*value, (bits >> 8) as i32 as f32 / (1 << 24) as f32);
        }
    });
}

/// Replaces each probability with a draw of 0 or 1.
pub(super) fn sample<T: Float>(values: &mut [T], rng: &mut Rng) {
    with_draws(values, rng, |p, draw| if T::of(draw.into()) < p { T::one() } else { T::zero() });
}
