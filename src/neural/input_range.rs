//! The range of input values that a network maps to [0, 1].

use crate::data::typed;
use crate::error::require;
use crate::{Context, Data, Float, Result};

/// Below this fraction of nonzeros, sparse rows are multiplied one stored value at a time. The
/// value is a heuristic: above it, a dense tiled product is faster despite the zeros.
const MAX_SPARSE_DENSITY: f64 = 0.15;

/// The input values that a network treats as 0 and 1. One range serves all features.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct InputRange {
    /// The value that counts as 0.
    pub low: f64,
    /// The distance from `low` to the value that counts as 1. It must be positive.
    pub width: f64,
}

impl InputRange {
    /// [0, 1], which leaves every value as it is.
    pub const UNIT: Self = Self { low: 0.0, width: 1.0 };

    /// [0, 1] if that holds all of `x`, and otherwise the range of `x`. Also returns whether `x` is
    /// binary, in that every value is at one end of the range or the other.
    pub(crate) fn of(x: Data, ctx: Context) -> Result<(Self, bool)> {
        x.check_finite("X", ctx)?;
        let n_rows = x.n_rows();
        let has_implicit_zeros = typed!(x, x => x.values(0..n_rows).len()) < n_rows * x.n_cols();
        let (min, max) = typed!(x, x => min_and_max(x.values(0..n_rows), has_implicit_zeros));
        let (low, high) = if min >= 0.0 && max <= 1.0 { (0.0, 1.0) } else { (min, max) };

        let is_end = |value: f64| value == low || value == high;
        let is_binary = (!has_implicit_zeros || is_end(0.0))
            && typed!(x, x => x.values(0..n_rows).iter().all(|value| is_end(value.f64())));

        // Constant data gets a width of 1, or the spacing of floats at its magnitude if that is
        // more.
        let width = if high > low { high - low } else { (low.next_up() - low).max(1.0) };
        let range = Self { low, width };
        range.check()?;
        Ok((range, is_binary))
    }

    /// Whether every value of `x` is from 0 to 1. Fails if one is not finite.
    #[cfg(feature = "python")]
    pub(crate) fn unit_holds(x: Data, ctx: Context) -> Result<bool> {
        x.check_finite("X", ctx)?;
        Ok(crate::data::UnsortedData::from(x).all_within(0..x.n_rows(), &(0.0..=1.0)))
    }

    pub(super) fn check(self) -> Result<()> {
        let is_valid = self.low.is_finite() && self.width.is_normal() && self.width > 0.0;
        require(is_valid, "the range of X", "finite and not empty; rescale the data", self.width)
    }

    /// Whether the first layer should read `x` as sparse rows, without making them dense.
    pub(super) fn keeps_sparse(self, x: Data) -> bool {
        self == Self::UNIT && x.is_sparse() && x.density() < MAX_SPARSE_DENSITY
    }
}

fn min_and_max<T: Float>(values: &[T], includes_zero: bool) -> (f64, f64) {
    let mut min = if includes_zero { 0.0 } else { f64::INFINITY };
    let mut max = if includes_zero { 0.0 } else { f64::NEG_INFINITY };
    for value in values.iter().map(|value| value.f64()) {
        min = if value < min { value } else { min };
        max = if value > max { value } else { max };
    }
    (min, max)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Matrix, testing};

    #[test]
    fn the_range_is_the_same_whether_or_not_zeros_are_stored() {
        let cases = [
            ([0.0, 255.0, 255.0], InputRange { low: 0.0, width: 255.0 }, true),
            ([-1.0, 0.0, 1.0], InputRange { low: -1.0, width: 2.0 }, false),
            ([0.25, 0.5, 0.5], InputRange::UNIT, false),
            ([7.0, 7.0, 7.0], InputRange { low: 7.0, width: 1.0 }, true),
        ];
        for (values, range, is_binary) in cases {
            for x in testing::layouts(&Matrix::new(values.to_vec(), 1, 3).unwrap()) {
                let found = InputRange::of(x.view(), Context::with_threads(1));
                assert_eq!(found, Ok((range, is_binary)));
            }
        }
    }
}
