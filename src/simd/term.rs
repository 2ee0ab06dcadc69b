//! What a dot product or a distance adds up for each feature of a pair of rows.

use super::{Select, Simd, SimdFloat};

/// The contribution of one feature to a dot product or a distance between two rows.
pub(crate) trait Term {
    /// Whether the term needs a register for a difference. Such tiles are four rows high, not six:
    /// with sixteen registers, six spill and run at a sixth of the speed.
    const SUBTRACTS: bool = true;

    /// Combines the running `sum` with the term for the values `a` and `b`, lane by lane.
    fn add<S: Simd, V: SimdFloat<S>>(sum: V, a: V, b: V) -> V;
}

/// The sum of a b: the dot product.
pub(crate) struct Product;

/// The sum of (a - b)²: the squared Euclidean distance.
pub(crate) struct SquaredDifference;

/// The sum of |a - b|: the Manhattan distance.
pub(crate) struct AbsoluteDifference;

/// The largest |a - b|: the Chebyshev distance.
pub(crate) struct MaxDifference;

/// The number of features in which a and b differ: the Hamming distance, not normalised.
pub(crate) struct Inequality;

impl Term for Inequality {
    #[inline(always)]
    fn add<S: Simd, V: SimdFloat<S>>(sum: V, a: V, b: V) -> V {
        a.simd_eq(b).select(sum, sum + V::Element::from(1u8))
    }
}

impl Term for Product {
    const SUBTRACTS: bool = false;

    #[inline(always)]
    fn add<S: Simd, V: SimdFloat<S>>(sum: V, a: V, b: V) -> V {
        a.mul_add(b, sum)
    }
}

impl Term for SquaredDifference {
    #[inline(always)]
    fn add<S: Simd, V: SimdFloat<S>>(sum: V, a: V, b: V) -> V {
        (a - b).mul_add(a - b, sum)
    }
}

impl Term for AbsoluteDifference {
    #[inline(always)]
    fn add<S: Simd, V: SimdFloat<S>>(sum: V, a: V, b: V) -> V {
        sum + (a - b).abs()
    }
}

impl Term for MaxDifference {
    #[inline(always)]
    fn add<S: Simd, V: SimdFloat<S>>(sum: V, a: V, b: V) -> V {
        sum.max((a - b).abs())
    }
}
