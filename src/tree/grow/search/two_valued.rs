//! Scores the only split of features that have two values, such as one-hot columns, eight at once.
//!
//! The features are dense and have no missing values, so each rank is 0 or 1. For m samples the
//! cost is O(m), or O(1) if the node has a [`Tally`].

use fearless_simd::{f32x8, u32x8};

use super::fixed::{FixedSplits, LeftSides};
use super::node_view::NodeView;
use crate::simd::sort::LANES;
use crate::simd::{Bytes, Simd, SimdBase, SimdCombine, SimdMask, SimdWiden, vectorized};
use crate::tree::grow::candidate::{FeatureOutcome, KeySplit, SplitKind};
use crate::tree::grow::ranks::{Ranks, Tally};
use crate::tree::grow::stats::N_ACCUMULATORS;
use crate::{Result, memory};

/// With fewer samples, clearing and adding up the `f32` accumulators costs more than they save. It
/// is a heuristic.
const MIN_SAMPLES_FOR_F32: usize = 24;

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct TwoValuedSearch {
    fixed: FixedSplits,
    /// For each class, accumulators of its weight on the left side of each lane's split.
    class_counts: Vec<[[f32; LANES]; N_ACCUMULATORS]>,
}

impl TwoValuedSearch {
    /// Scores up to eight `features`. Calls `report` for each one that is constant, and for the
    /// best of the others.
    pub fn search(
        &mut self,
        ranks: &Ranks,
        node: NodeView,
        tally: Option<&Tally>,
        features: &[u32],
        report: impl FnMut(u32, FeatureOutcome),
    ) -> Result<()> {
        let bin_len = node.stats.bin_len();
        memory::resize(&mut self.fixed.left_sums, bin_len, [0.0; LANES])?;

        let n_left = if let Some(tally) = tally {
            self.read_left_sides(tally, node, features)
        } else if node.stats.has_exact_counts() && node.samples.len() >= MIN_SAMPLES_FOR_F32 {
            self.class_counts.clear();
            memory::resize(&mut self.class_counts, bin_len, [[0.0; LANES]; N_ACCUMULATORS])?;
            vectorized!(simd => self.count_left_sides(simd, ranks, node, features))
        } else {
            vectorized!(simd => self.sum_left_sides(simd, ranks, node, features))
        };

        let kind =
            |_, gain| SplitKind::Ranks { split: KeySplit::between(0, 1, gain), threshold: None };
        self.fixed.report_best(node, features, n_left, kind, report)
    }

    /// As [`sum_left_sides`](Self::sum_left_sides), from the node's `tally`.
    fn read_left_sides(&mut self, tally: &Tally, node: NodeView, features: &[u32]) -> [i64; LANES] {
        let NodeView { stats, samples, .. } = node;
        let left_sums = &mut self.fixed.left_sums;
        left_sums.fill([0.0; LANES]);
        for ((sums, &class), total) in left_sums.iter_mut().zip(&stats.classes).zip(&stats.totals) {
            for (sum, &feature) in sums.iter_mut().zip(features) {
                *sum = total - f64::from(tally.right_weight(feature, class));
            }
        }

        let mut n_left = [0; LANES];
        for (lane, &feature) in features.iter().enumerate() {
            // Where a leaf may have one sample, it only matters whether a side is empty.
            let left_weight: f64 = left_sums.iter().map(|sums| sums[lane]).sum();
            n_left[lane] = match tally.n_right(feature) {
                Some(n_right) => (samples.len() - n_right) as i64,
                None if left_weight == stats.weight => samples.len() as i64,
                None => i64::from(left_weight > 0.0),
            };
        }
        n_left
    }

    /// Sums the samples of rank 0 in each lane, and returns their number.
    #[inline(always)]
    fn sum_left_sides<S: Simd>(
        &mut self,
        simd: S,
        ranks: &Ranks,
        node: NodeView,
        features: &[u32],
    ) -> [i64; LANES] {
        let mut sides = LeftSides::new(simd, node.stats, &mut self.fixed.left_sums);
        ranks.for_each_rank_vector(
            simd,
            features,
            node.samples,
            #[inline(always)]
            |position, ranks| {
                let (low, high) = ranks.simd_eq(0).to_vector().widen();
                sides.add(&node.samples[position], low.combine(high));
            },
        );
        sides.finish()
    }

    /// As [`sum_left_sides`](Self::sum_left_sides), for class counts that `f32` adds exactly. Its
    /// vectors are half as long.
    #[inline(always)]
    fn count_left_sides<S: Simd>(
        &mut self,
        simd: S,
        ranks: &Ranks,
        node: NodeView,
        features: &[u32],
    ) -> [i64; LANES] {
        let samples = node.samples;
        let class_counts = &mut self.class_counts[..];
        let mut n_right = u32x8::splat(simd, 0);
        ranks.for_each_rank_vector(
            simd,
            features,
            samples,
            #[inline(always)]
            |position, ranks| {
                let sample = &samples[position];
                // Subtracting 1 turns a rank of 0 into all ones, and a rank of 1 into zero.
                let weight: f32x8<S> = ((ranks - 1) & (sample.weight as f32).to_bits()).bitcast();
                let accumulators = &mut class_counts[sample.class_index as usize];
                let sums = &mut accumulators[position % N_ACCUMULATORS];
                (f32x8::load_array_ref(simd, sums) + weight).store_array(sums);
                n_right += ranks;
            },
        );

        for (left_sums, accumulators) in self.fixed.left_sums.iter_mut().zip(&*class_counts) {
            let mut total = f32x8::splat(simd, 0.0);
            for sums in accumulators {
                total += f32x8::load_array_ref(simd, sums);
            }
            *left_sums = total.to_array().map(f64::from);
        }
        n_right.to_array().map(|n_right| samples.len() as i64 - i64::from(n_right))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::Criterion;
    use crate::tree::grow::testing::{assert_best_of_features, for_each_node};
    use crate::{Context, Matrix};

    #[test]
    fn finds_the_best_of_the_features() -> Result<()> {
        let mut rng = Rng::new(0);
        let mut search = TwoValuedSearch::default();
        for n_rows in [9, 45] {
            // The first column is constant, and the others are less and less skewed.
            let x = Matrix::from_fn(n_rows, 11, |_, j| f64::from(rng.below(20) < j));
            let ranks = Ranks::new(x.view().into(), &[], true, Context::default())?;

            for_each_node(n_rows, |node| {
                if node.stats.criterion == Criterion::AbsoluteError {
                    return;
                }
                for features in [&[7, 6, 5, 4, 3, 2, 1, 0][..], &[10, 8, 9]] {
                    assert_best_of_features(&ranks, node, features, |report| {
                        search.search(&ranks, node, None, features, report)
                    });
                }
            });
        }
        Ok(())
    }
}
