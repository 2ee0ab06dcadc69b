//! The splits of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).
//!
//! A feature's threshold is drawn uniformly between its smallest and its largest value in the node,
//! and missing values go to a random side. For m samples the cost is O(m).
//!
//! [`RandomSearch`] reads dense data as it is, eight features at once. [`random_split_of_ranks`]
//! serves the rest: sparse data, absolute error and monotonic constraints. Given the same random
//! numbers, the two split the samples alike.

use fearless_simd::{f64x8, mask64x8};

use super::fixed::{FixedSplits, LeftSides};
use super::node_view::NodeView;
use super::scalar::ScalarSearch;
use crate::data::typed;
use crate::rng::Rng;
use crate::simd::sort::LANES;
use crate::simd::{Select, Simd, SimdBase, SimdFloat, SimdMask, prefetch_line, vectorized};
use crate::tree::grow::candidate::{FeatureOutcome, KeySplit, SplitCandidate, SplitKind};
use crate::tree::grow::ranks::{NodeKeys, Ranks};
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::threshold::snap_to_f32_boundary;
use crate::{Data, Float, MatrixView, Result, Rows, memory};

/// The rows of a large node are out of cache, and too far apart for the hardware to foresee. So
/// rows are prefetched, some samples ahead, if the node has more values than `MAX_CACHED_VALUES`. A
/// row of at most `MAX_SHORT_ROW` is prefetched whole. All three are heuristics.
const MAX_CACHED_VALUES: usize = 1 << 10;
const MAX_SHORT_ROW: usize = 8;
const PREFETCH_DISTANCE: usize = 16;

/// A node of more samples than this reads short rows twice. Keeping their values in between would
/// take more room than the second-level cache has, and more than the rows themselves.
const MAX_KEPT_SHORT_ROWS: usize = 1 << 12;

#[derive(Clone, Copy)]
struct RandomSplit {
    threshold: f64,
    missing_left: bool,
}

impl RandomSplit {
    /// The only split of a feature that has one value: the missing values go right, alone.
    const MISSING_APART: Self = Self { threshold: f64::INFINITY, missing_left: false };

    /// Draws a threshold in `min..max`, and a side for missing values.
    #[inline(always)]
    fn draw(min: f64, max: f64, rng: impl FnOnce() -> Rng) -> Self {
        if min >= max {
            return Self::MISSING_APART;
        }
        let mut rng = rng();
        let fraction = rng.uniform();
        let threshold = (min * (1.0 - fraction) + max * fraction).clamp(min, max.next_down());
        Self { threshold, missing_left: rng.below(2) == 1 }
    }
}

/// The threshold that `rng` draws for a feature whose values run from `min` to `max`.
#[inline(always)]
pub(crate) fn random_threshold(min: f64, max: f64, rng: Rng) -> f64 {
    RandomSplit::draw(min, max, || rng).threshold
}

/// The split that was drawn in each lane.
struct LaneDraws {
    thresholds: [f64; LANES],
    /// The side of missing values, if the node has any.
    missing_left: [Option<bool>; LANES],
    n_left: [i64; LANES],
}

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct RandomSearch {
    fixed: FixedSplits,
    /// For each sample, its value of the feature in each lane.
    values: Vec<[f64; LANES]>,
}

impl RandomSearch {
    /// Draws a split of each of up to eight `features` of dense data, from that feature's `rng`.
    /// Calls `report` for each one that is constant, and for the best of the others.
    #[inline]
    pub fn search(
        &mut self,
        x: Data,
        node: NodeView,
        features: &[u32],
        rng: impl Fn(u32) -> Rng,
        report: impl FnMut(u32, FeatureOutcome),
    ) -> Result<()> {
        memory::resize(&mut self.fixed.left_sums, node.stats.bin_len(), [0.0; LANES])?;
        if keeps_values(node, x.n_cols()) && self.values.len() < node.samples.len() {
            memory::resize(&mut self.values, node.samples.len(), [0.0; LANES])?;
        }

        let draws = typed!(x, x => vectorized!(simd => self.draw(simd, x, node, features, &rng)));
        let kind = |lane: usize, _| SplitKind::Threshold {
            threshold: draws.thresholds[lane],
            missing_left: draws.missing_left[lane],
        };
        self.fixed.report_best(node, features, draws.n_left, kind, report)
    }

    /// Draws the splits, and sums their left sides.
    #[inline(always)]
    fn draw<S: Simd, T: Float>(
        &mut self,
        simd: S,
        x: Rows<T>,
        node: NodeView,
        features: &[u32],
        rng: &impl Fn(u32) -> Rng,
    ) -> LaneDraws {
        // Gather the values, and find their ranges.
        let Rows::Dense(x) = x else { unreachable!("only dense data is read by value") };
        let n_kept = if keeps_values(node, x.n_cols()) { node.samples.len() } else { 0 };
        let kept = &mut self.values[..n_kept];
        let mut min = f64x8::splat(simd, f64::MAX);
        let mut max = f64x8::splat(simd, f64::MIN);
        let mut has_missing = mask64x8::splat(simd, false);
        for_each_value_vector(
            simd,
            x,
            features,
            node.samples,
            #[inline(always)]
            |position, values| {
                if let Some(kept) = kept.get_mut(position) {
                    values.store_array(kept);
                }
                // A comparison with NaN is false, so missing values change neither.
                min = values.simd_lt(min).select(values, min);
                max = values.simd_gt(max).select(values, max);
                has_missing |= values.is_nan();
            },
        );

        // Draw a split in each range.
        let mut thresholds = [f64::INFINITY; LANES];
        let mut missing_left = [None; LANES];
        let mut missing_left_bits = 0;
        for (lane, &feature) in features.iter().enumerate() {
            let split = RandomSplit::draw(min[lane], max[lane], || rng(feature));
            thresholds[lane] = split.threshold;
            missing_left[lane] = has_missing.test(lane).then_some(split.missing_left);
            missing_left_bits |= u64::from(split.missing_left) << lane;
        }

        // Sum the left sides.
        let threshold_lanes = f64x8::load_array(simd, thresholds);
        let missing_left_lanes = mask64x8::from_bitmask(simd, missing_left_bits);
        let mut sides = LeftSides::new(simd, node.stats, &mut self.fixed.left_sums);
        let mut add = {
            #[inline(always)]
            |position: usize, values: f64x8<S>| {
                let is_left =
                    values.simd_le(threshold_lanes) | (values.is_nan() & missing_left_lanes);
                sides.add(&node.samples[position], is_left.to_vector());
            }
        };
        if kept.is_empty() {
            for_each_value_vector(simd, x, features, node.samples, add);
        } else {
            for (position, values) in kept.iter().enumerate() {
                add(position, f64x8::load_array_ref(simd, values));
            }
        }
        LaneDraws { thresholds, missing_left, n_left: sides.finish() }
    }
}

#[inline(always)]
fn keeps_values(node: NodeView, n_cols: usize) -> bool {
    n_cols > MAX_SHORT_ROW || node.samples.len() <= MAX_KEPT_SHORT_ROWS
}

/// Calls `each` with the position of every one of `samples`, and its values of up to eight
/// `features`, one in each lane.
#[inline(always)]
fn for_each_value_vector<S: Simd, T: Float>(
    simd: S,
    x: MatrixView<T>,
    features: &[u32],
    samples: &[NodeSample],
    mut each: impl FnMut(usize, f64x8<S>),
) {
    // Spare lanes repeat the last feature. The assertion lets the compiler drop the bounds checks.
    let mut columns = [0; LANES];
    for (lane, column) in columns.iter_mut().enumerate() {
        *column = features[lane.min(features.len() - 1)] as usize;
    }
    assert!(columns.iter().all(|&column| column < x.n_cols()));

    let prefetches = samples.len() * x.n_cols() > MAX_CACHED_VALUES;
    for (position, sample) in samples.iter().enumerate() {
        if let Some(ahead) = samples.get(position + PREFETCH_DISTANCE).filter(|_| prefetches) {
            let row = x.row(ahead.row as usize);
            if row.len() <= MAX_SHORT_ROW {
                prefetch_line(&row[0]);
                prefetch_line(&row[row.len() - 1]);
            } else {
                columns.iter().for_each(|&column| prefetch_line(&row[column]));
            }
        }
        let row = x.row(sample.row as usize);
        let values = if features.len() == 1 {
            f64x8::splat(simd, row[columns[0]].f64())
        } else {
            f64x8::from_fn(
                simd,
                #[inline(always)]
                |lane| row[columns[lane]].f64(),
            )
        };
        each(position, values);
    }
}

/// Draws a split of a `feature` whose ranks are `keys`, and returns it if it is valid. The keys are
/// overwritten.
pub(crate) fn random_split_of_ranks(
    ranks: &Ranks,
    node: NodeView,
    feature: usize,
    keys: &mut NodeKeys,
    rng: Rng,
    scalar: &mut ScalarSearch,
) -> Result<Option<SplitCandidate>> {
    let missing = keys.missing;
    let implicit = keys.implicit_in_use(node.samples.len());
    let all_keys = keys.listed.iter().copied().chain(implicit);
    let has_missing = all_keys.clone().fold(0, u32::max) == missing;
    let min_rank = all_keys.clone().fold(missing, u32::min);
    let max_rank = all_keys.map(|key| if key == missing { 0 } else { key }).fold(0, u32::max);

    let (drawn, last_left) = if min_rank < max_rank {
        draw_between_ranks(ranks, node.samples, feature, keys, [min_rank, max_rank], rng)
    } else {
        (RandomSplit::MISSING_APART, min_rank)
    };

    // With a key for each side there is only one split, which the search scores and checks.
    keys.binarize(|key| if key == missing { !drawn.missing_left } else { key > last_left });
    let Some(scored) = scalar.best_split(node, keys)? else { return Ok(None) };

    let missing_left = has_missing.then_some(drawn.missing_left);
    let split = KeySplit { last_left, missing_left, ..scored };
    let kind = SplitKind::Ranks { split, threshold: Some(drawn.threshold) };
    Ok(Some(SplitCandidate { feature, gain: split.gain, kind }))
}

/// Draws a split between the values of the node's smallest and largest rank. Returns it with the
/// largest of `keys` that goes left.
fn draw_between_ranks(
    ranks: &Ranks,
    samples: &[NodeSample],
    feature: usize,
    keys: &NodeKeys,
    [min_rank, max_rank]: [u32; 2],
    rng: Rng,
) -> (RandomSplit, u32) {
    let value_of = |rank| ranks.value_among(feature, rank, samples, keys);
    let drawn = RandomSplit::draw(value_of(min_rank), value_of(max_rank), || rng);

    // A value is looked up only if its rank lies strictly between those whose sides are known.
    let mut last_left = min_rank;
    let mut first_right = max_rank;
    let mut narrow = |key: u32, value: &dyn Fn() -> f64| {
        // This is `last_left < key && key < first_right`, in one comparison.
        if key.wrapping_sub(last_left + 1) < first_right - last_left - 1 {
            if value() <= drawn.threshold {
                last_left = key;
            } else {
                first_right = key;
            }
        }
    };
    if let Some(key) = keys.implicit_in_use(samples.len()) {
        narrow(key, &|| value_of(key));
    }
    for (entry, &key) in keys.listed.iter().enumerate() {
        narrow(key, &|| ranks.value(feature, key, samples[keys.position(entry)].row));
    }

    let threshold =
        snap_to_f32_boundary(drawn.threshold, value_of(last_left), value_of(first_right));
    (RandomSplit { threshold, ..drawn }, last_left)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Hazard, layouts, table};
    use crate::tree::Criterion;
    use crate::tree::grow::testing::{assert_same_gain, for_each_node, max_gain, naive_gain};
    use crate::{Context, Matrix};

    const N_ROWS: usize = 37;
    const FEATURES: [u32; 5] = [3, 0, 4, 1, 2];

    fn rng(feature: u32) -> Rng {
        Rng::new(feature.into())
    }

    /// The first column is constant, and the second too but for its missing values.
    fn table_with_gaps() -> Matrix<f64> {
        let x = table(Hazard::Ties, N_ROWS, FEATURES.len(), 0);
        Matrix::from_fn(N_ROWS, FEATURES.len(), |row, feature| match feature {
            1 | 3 if row % 4 == 0 => f64::NAN,
            0 | 1 => 1.0,
            _ => x.row(row)[feature],
        })
    }

    fn gain_of(node: NodeView, x: &Matrix<f64>, feature: usize, split: RandomSplit) -> Option<f64> {
        naive_gain(node, |position| {
            let value = x.row(node.samples[position].row as usize)[feature];
            if value.is_nan() { split.missing_left } else { value <= split.threshold }
        })
    }

    fn expected_gain(node: NodeView, x: &Matrix<f64>, feature: u32) -> Option<f64> {
        let values = node.samples.iter().map(|sample| x.row(sample.row as usize)[feature as usize]);
        let min = values.clone().fold(f64::MAX, f64::min);
        let max = values.fold(f64::MIN, f64::max);
        gain_of(node, x, feature as usize, RandomSplit::draw(min, max, || rng(feature)))
    }

    /// Asserts that a candidate claims the `expected` gain, and that its threshold has that gain.
    fn check(
        node: NodeView,
        x: &Matrix<f64>,
        found: Option<SplitCandidate>,
        expected: Option<f64>,
    ) {
        assert_same_gain(node, found.as_ref().map(|found| found.gain), expected);
        let Some(found) = found else { return };
        let (threshold, missing_left) = match found.kind {
            SplitKind::Threshold { threshold, missing_left } => (threshold, missing_left),
            SplitKind::Ranks { split, threshold } => (threshold.unwrap(), split.missing_left),
            _ => panic!("the feature is numeric"),
        };
        let split = RandomSplit { threshold, missing_left: missing_left == Some(true) };
        assert_same_gain(node, gain_of(node, x, found.feature, split), expected);
    }

    #[test]
    fn lanes_report_the_best_of_the_drawn_splits() {
        let x = table_with_gaps();
        let layouts = layouts(&x);
        let mut search = RandomSearch::default();
        for_each_node(N_ROWS, |node| {
            if node.stats.criterion == Criterion::AbsoluteError {
                return;
            }
            let expected = max_gain(FEATURES.map(|feature| expected_gain(node, &x, feature)));
            for dense in &layouts[..2] {
                let mut best = None;
                let report = |feature, outcome| match outcome {
                    FeatureOutcome::Split(candidate) => best = Some(candidate),
                    FeatureOutcome::Constant => assert_eq!(feature, 0),
                    _ => {}
                };
                search.search(dense.view(), node, &FEATURES, rng, report).unwrap();
                check(node, &x, best, expected);
            }
        });
    }

    #[test]
    fn ranks_give_the_drawn_split_in_dense_and_sparse_data() -> Result<()> {
        let x = table_with_gaps();
        let mut keys = NodeKeys::default();
        let mut scalar = ScalarSearch::default();
        for data in &layouts(&x)[1..3] {
            let ranks = Ranks::new(data.view(), &[], true, Context::default())?;
            for_each_node(N_ROWS, |node| {
                let mut position_of = [0; N_ROWS];
                for (sample, position) in node.samples.iter().zip(0..) {
                    position_of[sample.row as usize] = position;
                }
                for feature in 1..FEATURES.len() {
                    let rng = rng(feature as u32);
                    ranks.gather(feature, node.samples, &position_of, &mut keys).unwrap();
                    let found =
                        random_split_of_ranks(&ranks, node, feature, &mut keys, rng, &mut scalar);
                    check(node, &x, found.unwrap(), expected_gain(node, &x, feature as u32));
                }
            });
        }
        Ok(())
    }
}
