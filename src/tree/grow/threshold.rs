//! Where in the gap between two training values a threshold lies.
//!
//! Other libraries round their input to `f32` before they compare it. A threshold at the end of an `f32`
//! rounding interval gives every input the same side whether it was rounded or not, so such a tree can be
//! handed to them exactly. Moving there changes a threshold by less than one step of `f32`.

/// A threshold t with `low <= t < high`: their midpoint, unless that rounds up to `high`.
pub(super) fn midpoint(low: f64, high: f64) -> f64 {
    Some(low.midpoint(high)).filter(|&middle| middle < high).unwrap_or(low)
}

/// The end of the rounding interval that holds `threshold`, or else of the interval before. If neither
/// is at least `low` and below `high`, then `threshold` itself, which has to be.
#[inline]
pub(super) fn on_rounding_edge(threshold: f64, low: f64, high: f64) -> f64 {
    let rounded = threshold as f32;
    let after = greatest_rounding_to(rounded);
    let edge = if after < high { after } else { greatest_rounding_to(rounded.next_down()) };
    if rounded.is_finite() && low <= edge && edge < high { edge } else { threshold }
}

#[inline]
fn greatest_rounding_to(value: f32) -> f64 {
    let tie = 0.5 * (f64::from(value) + f64::from(value.next_up()));
    if tie as f32 == value { tie } else { tie.next_down() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn values_that_f32_keeps_apart_get_an_edge_between_them() {
        let mut rng = Rng::new(0);
        for _ in 0..100_000 {
            let low = (rng.uniform() - 0.5) * 10f64.powf(85.0 * rng.uniform() - 50.0);
            let high = low + low.abs() * 10f64.powf(12.0 * rng.uniform() - 10.0);
            let threshold = on_rounding_edge(midpoint(low, high), low, high);
            assert!(low <= threshold && threshold < high);
            let is_edge = (threshold as f32) < threshold.next_up() as f32;
            assert_eq!(is_edge, (low as f32) < high as f32, "{low} and {high}");
        }
    }
}
