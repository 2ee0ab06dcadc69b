//! The native vector type, and moves between it and slices.

use fearless_simd::prelude::*;

use super::vectorized;
use crate::Float;

/// The widest vector of `T` that the instruction set `S` has.
pub(crate) type Vector<S, T> = <T as SimdFloatElement>::Native<S>;

/// The number of `T` in a vector of `S`.
#[inline(always)]
pub(crate) const fn lanes<S: Simd, T: Float>() -> usize {
    <Vector<S, T> as SimdBase<S>>::LEN
}

/// [`lanes`] for the instruction set in use, from outside a kernel.
#[inline]
pub(crate) fn native_lanes<T: Float>() -> usize {
    #[inline(always)]
    fn lanes_of<S: Simd, T: Float>(_: S) -> usize {
        lanes::<S, T>()
    }
    vectorized!(simd => lanes_of::<_, T>(simd))
}

/// A vector with `value` in every lane.
#[inline(always)]
pub(crate) fn splat<S: Simd, T: Float>(simd: S, value: T) -> Vector<S, T> {
    SimdBase::splat(simd, value)
}

/// The vector at the front of `values`. Panics if they are too few.
#[inline(always)]
pub(crate) fn load<S: Simd, T: Float>(simd: S, values: &[T]) -> Vector<S, T> {
    SimdBase::from_slice(simd, &values[..lanes::<S, T>()])
}

/// The vector at the front of `values`, widened to `f64`.
#[inline(always)]
pub(crate) fn load_f64<S: Simd, T: Float>(simd: S, values: &[T]) -> Vector<S, f64> {
    let values = &values[..lanes::<S, f64>()];
    SimdBase::from_fn(
        simd,
        #[inline(always)]
        |lane| values[lane].f64(),
    )
}

/// Writes `vector` to the front of `out`.
#[inline(always)]
pub(crate) fn store<S: Simd, V: SimdBase<S>>(vector: V, out: &mut [V::Element]) {
    vector.store_slice(&mut out[..V::LEN]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::level_name;

    /// A script that is meant to test vectors of some width says so, and fails if it does not.
    #[test]
    fn vectors_have_the_expected_width() {
        let of_level = match level_name() {
            "avx512" => 512,
            "avx2" => 256,
            _ => 128,
        };
        let stated = std::env::var("MLRS_EXPECTED_VECTOR_BITS");
        let bits = stated.map_or(of_level, |bits| bits.parse().unwrap());

        assert_eq!(32 * native_lanes::<f32>(), bits);
        assert_eq!(64 * native_lanes::<f64>(), bits);
    }
}
