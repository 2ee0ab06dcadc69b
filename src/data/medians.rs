//! Plain and weighted medians, by quickselect, in linear time.

/// The middle one of `values`, or the larger of the two middle ones. Panics if there are none.
pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    let (_, median, _) = values.select_nth_unstable_by(middle, f64::total_cmp);
    *median
}

/// The weighted median of `(value, weight)` pairs, which are reordered. Panics if there are none.
///
/// If exactly half the weight lies at or below some value, it is midway from that to the next.
pub(crate) fn weighted_median(mut pairs: &mut [(f64, f64)]) -> f64 {
    let weight_of = |pairs: &[(f64, f64)]| pairs.iter().map(|&(_, weight)| weight).sum::<f64>();

    // The search narrows `pairs`. These are the weight in them that lies below the median, and the
    // smallest value that was discarded above them.
    let mut target = weight_of(pairs) / 2.0;
    let mut next_value = None;
    loop {
        let (below, &mut (pivot, pivot_weight), above) =
            pairs.select_nth_unstable_by(pairs.len() / 2, |(a, _), (b, _)| a.total_cmp(b));
        let weight_below = weight_of(below);
        if weight_below >= target && !below.is_empty() {
            pairs = below;
            next_value = Some(pivot);
        } else if weight_below + pivot_weight < target && !above.is_empty() {
            pairs = above;
            target = target - weight_below - pivot_weight;
        } else if weight_below + pivot_weight == target {
            let larger_values = above.iter().map(|&(value, _)| value).chain(next_value);
            return pivot.midpoint(larger_values.reduce(f64::min).unwrap_or(pivot));
        } else {
            return pivot;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn whole_weights_count_as_copies() {
        let mut rng = Rng::new(0);
        for len in 1..200 {
            let mut draw = || (rng.below(len) as f64, 1.0 + rng.below(3) as f64);
            let mut pairs: Vec<(f64, f64)> = (0..len).map(|_| draw()).collect();
            let copies = pairs.iter().flat_map(|&(value, weight)| vec![value; weight as usize]);
            let copies: Vec<f64> = copies.collect();

            let mut sorted = copies.clone();
            sorted.sort_by(f64::total_cmp);
            let lower = sorted[(sorted.len() - 1) / 2];
            let upper = sorted[sorted.len() / 2];
            assert_eq!(weighted_median(&mut pairs), lower.midpoint(upper));
            assert_eq!(median(copies), upper);
        }
    }
}
