//! Medians, in linear time.

/// The middle one of some values; of an even number, the higher of the two.
pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The two ends of the interval of weighted medians, by quickselect.
fn median_interval(mut samples: &mut [(f64, f64)]) -> (f64, f64) {
    let weigh = |samples: &[(f64, f64)]| samples.iter().map(|s| s.1).sum::<f64>();
    // The weight still to pass, and the least value known to lie beyond `samples`.
    let mut half = weigh(samples) / 2.0;
    let mut next = None;
    loop {
        let (below, pivot, above) =
            samples.select_nth_unstable_by(samples.len() / 2, |a, b| a.0.total_cmp(&b.0));
        let passed = weigh(below);
        if passed >= half && !below.is_empty() {
            samples = below;
            next = Some(pivot.0);
        } else if passed + pivot.1 < half && !above.is_empty() {
            samples = above;
            half = half - passed - pivot.1;
        } else if passed + pivot.1 == half {
            return (
                pivot.0,
                above.iter().map(|s| s.0).chain(next).reduce(f64::min).unwrap_or(pivot.0),
            );
        } else {
            return (pivot.0, pivot.0);
        }
    }
}

/// The median of some values, each with its weight; of an interval of them, its middle.
pub(crate) fn weighted_median(samples: &mut [(f64, f64)]) -> f64 {
    let (low, high) = median_interval(samples);
    low.midpoint(high)
}
