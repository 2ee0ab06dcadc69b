//! Where in the gap between two training values a threshold lies.
//!
//! Other libraries round their input to `f32` before they compare it. Call the largest `f64` that
//! rounds to some `f32` a *boundary*. A threshold on a boundary gives every input the same side
//! whether it was rounded or not, so such a tree can be exported exactly. Moving a threshold there
//! changes it by less than one step of `f32`.

/// A threshold t with `low <= t < high`: their midpoint, unless that rounds up to `high`.
#[inline]
pub(super) fn midpoint(low: f64, high: f64) -> f64 {
    let middle = low.midpoint(high);
    if middle < high { middle } else { low }
}

/// Moves `threshold` to the next boundary, or else to the previous one, but only within
/// `low..high`. It has to be in that range, and stays as it is if neither boundary is.
#[inline]
pub(crate) fn snap_to_f32_boundary(threshold: f64, low: f64, high: f64) -> f64 {
    let rounded = threshold as f32;
    let next = largest_rounding_to(rounded);
    let boundary = if next < high { next } else { largest_rounding_to(rounded.next_down()) };
    if rounded.is_finite() && low <= boundary && boundary < high { boundary } else { threshold }
}

/// The boundary that sends each value where `threshold` sends that value rounded to `f32`.
#[inline]
pub(crate) fn threshold_before_rounding(threshold: f64) -> f64 {
    let nearest = threshold as f32;
    largest_rounding_to(if f64::from(nearest) > threshold { nearest.next_down() } else { nearest })
}

/// The largest `f64` that rounds to `value`.
#[inline]
fn largest_rounding_to(value: f32) -> f64 {
    let halfway = 0.5 * (f64::from(value) + f64::from(value.next_up()));
    if halfway as f32 == value { halfway } else { halfway.next_down() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn values_that_f32_keeps_apart_get_a_boundary_between_them() {
        let mut rng = Rng::new(0);
        for _ in 0..100_000 {
            let low = (rng.uniform() - 0.5) * 10f64.powf(85.0 * rng.uniform() - 50.0);
            let high = low + low.abs() * 10f64.powf(12.0 * rng.uniform() - 10.0);
            let threshold = snap_to_f32_boundary(midpoint(low, high), low, high);
            assert!(low <= threshold && threshold < high);
            let is_boundary = (threshold as f32) < threshold.next_up() as f32;
            assert_eq!(is_boundary, (low as f32) < high as f32, "{low} and {high}");
        }
    }
}
