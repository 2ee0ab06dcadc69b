//! Estimates what a scan costs with rows or with trees in the lanes, and takes the cheaper.
//!
//! Costs are in processor cycles. They affect only speed: every way gives the same bits.

use std::ops::Range;

use super::row_lanes::{self, BLOCK_ROWS, VECTORS_PER_STRIPE};
use super::tree_lanes::{GROUP_SIZE, TreeLanes};
use super::trees::SmallTrees;
use crate::simd::native_lanes;
use crate::tree::model::ensemble::{Aggregation, Ensemble};
use crate::{Data, Result};

/// Fewer trees than this seldom repay the recoding, so no tables are made for them. It is a
/// heuristic, which spares the predictor of each single stage of boosting.
const MIN_TREES: usize = 8;

// The costs are rough. They were checked against timings of boosted trees of 31 leaves, on 8 to 784
// features, on one processor with AVX-512 and with AVX2.

/// A probe of a binary search, where it overlaps with others and where it waits on the last.
const GROUPED_PROBE_CYCLES: usize = 2;
const LONE_PROBE_CYCLES: usize = 5;

/// A vector's step, likewise.
const GROUPED_STEP_CYCLES: usize = 2;
const LONE_STEP_CYCLES: usize = 5;

/// A stored value of a sparse row, which takes a search for its feature and one for its bytes.
const SPARSE_VALUE_CYCLES: usize = 96;

/// The addition of a leaf's value, where it waits on the last.
const ADDITION_CYCLES: usize = 2;

/// The lookup of a vector's bytes in one vector of a recoded row.
const SHUFFLE_CYCLES: usize = 2;

/// A sum of small trees, laid out to be scanned.
#[derive(Debug, Clone)]
pub struct Scanner {
    small: SmallTrees,
    /// With the cycles that a row takes in them, apart from its recoding.
    tree_lanes: Option<(TreeLanes, usize)>,
    /// The rows that step together when they are in the lanes.
    stripe_rows: usize,
}

impl Scanner {
    /// A scanner for a checked ensemble, if it is a sum of enough trees that can all be scanned.
    /// It costs a sort of their splits.
    pub fn new(ensemble: &Ensemble) -> Result<Option<Self>> {
        if ensemble.aggregation != Aggregation::Sum || ensemble.members.len() < MIN_TREES {
            return Ok(None);
        }
        let Some(small) = SmallTrees::new(&ensemble.members)? else { return Ok(None) };

        let lanes = native_lanes::<f32>() * size_of::<f32>();
        let n_shuffles = small.recoding.n_columns().div_ceil(lanes);
        let step_cycles = GROUP_SIZE / lanes * (LONE_STEP_CYCLES + SHUFFLE_CYCLES * n_shuffles);
        let tree_lanes = TreeLanes::new(&small)?.map(|tree_lanes| {
            let cycles = step_cycles * tree_lanes.n_steps() + ADDITION_CYCLES * small.trees.len();
            (tree_lanes, cycles)
        });
        Ok(Some(Self { small, tree_lanes, stripe_rows: VECTORS_PER_STRIPE * lanes }))
    }

    /// Roughly the cycles that each row of `x` takes.
    pub fn cycles_per_row(&self, x: Data) -> usize {
        let n_rows = x.n_rows().min(BLOCK_ROWS);
        let in_lanes = self.cycles_in_lanes(x, n_rows);
        self.cycles_alone(x).map_or(in_lanes, |alone| alone.min(in_lanes))
    }

    /// Adds all the trees to the `scores` of at most [`BLOCK_ROWS`] `rows` of `x`.
    pub fn add_scores(
        &self,
        x: Data,
        rows: Range<usize>,
        scratch: &mut Vec<i8>,
        scores: &mut [f64],
    ) -> Result<()> {
        let in_lanes = self.cycles_in_lanes(x, rows.len());
        match &self.tree_lanes {
            Some((tree_lanes, _)) if self.cycles_alone(x) < Some(in_lanes) => {
                let width = scores.len() / rows.len();
                for (row, scores) in rows.zip(scores.chunks_exact_mut(width)) {
                    tree_lanes.add_scores(&self.small, x, row, scores);
                }
                Ok(())
            }
            _ => row_lanes::add_scores(&self.small, x, rows, scratch, scores),
        }
    }

    /// The cycles for each row of a block of `n_rows` that are in the lanes.
    fn cycles_in_lanes(&self, x: Data, n_rows: usize) -> usize {
        let n_vectors = VECTORS_PER_STRIPE * n_rows.div_ceil(self.stripe_rows);
        let steps = GROUPED_STEP_CYCLES * n_vectors * self.small.n_steps() / n_rows;
        let recoding =
            self.search_cycles(x, GROUPED_PROBE_CYCLES) + self.small.recoding.n_columns();
        recoding + steps + self.small.trees.len()
    }

    /// The cycles for a row with the trees in the lanes, if they can be.
    fn cycles_alone(&self, x: Data) -> Option<usize> {
        let (_, cycles) = self.tree_lanes.as_ref()?;
        Some(cycles + self.search_cycles(x, LONE_PROBE_CYCLES))
    }

    /// The cycles of the searches that recode a row, given those of one probe for a dense row.
    fn search_cycles(&self, x: Data, probe_cycles: usize) -> usize {
        if x.is_sparse() {
            return SPARSE_VALUE_CYCLES * x.row_cost();
        }
        probe_cycles * self.small.recoding.n_probes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::testing::{Hazard, layouts};
    use crate::tree::model::builder::TreeBuilder;
    use crate::tree::model::ensemble::Member;
    use crate::tree::model::outputs::Outputs;
    use crate::tree::model::random_trees::Kind::{self, *};
    use crate::tree::model::random_trees::{self, N_FEATURES, naive_leaf};
    use crate::tree::model::split::{Missing, Split};
    use crate::tree::model::tree::Tree;
    use crate::{Matrix, parallel};

    /// A sum in three columns, of which the first gets no tree.
    fn sum_of(trees: &[Tree]) -> Result<Ensemble<'_>> {
        let columns = [2, 1, 2].into_iter().cycle().map(Some);
        let members = trees.iter().zip(columns);
        Ok(Ensemble {
            outputs: Outputs::values(3)?,
            base_scores: Vec::new(),
            aggregation: Aggregation::Sum,
            members: members.map(|(tree, column)| Member { tree, column, scale: 0.1 }).collect(),
        })
    }

    fn trees_of(kinds: &[Kind], count: usize, x: &Matrix<f64>, rng: &mut Rng) -> Result<Vec<Tree>> {
        (0..count).map(|_| random_trees::tree(kinds, &Outputs::values(1)?, x, rng)).collect()
    }

    /// Compares both kinds of scan with naive walks, bit for bit, in every layout of `x`.
    fn assert_matches_naive(trees: &[Tree], x: &Matrix<f64>) -> Result<()> {
        let ensemble = sum_of(trees)?;
        let start = vec![0.3; 3 * x.n_rows()];
        let mut expected = start.clone();
        for (row, scores) in x.view().rows().zip(expected.chunks_mut(3)) {
            for Member { tree, column, scale } in &ensemble.members {
                let leaf = tree.node(naive_leaf(tree.root(), row)).unwrap();
                leaf.values().for_each(|(_, value)| scores[column.unwrap()] += scale * value);
            }
        }

        let Scanner { small, tree_lanes, .. } = Scanner::new(&ensemble)?.unwrap();
        assert_eq!(tree_lanes.is_none(), crate::simd::level_name() == "baseline");
        for data in layouts(x) {
            let mut found = start.clone();
            let mut scratch = Vec::new();
            let blocks = parallel::chunks(x.n_rows(), BLOCK_ROWS);
            for (rows, scores) in blocks.zip(found.chunks_mut(3 * BLOCK_ROWS)) {
                row_lanes::add_scores(&small, data.view(), rows, &mut scratch, scores)?;
            }
            assert_eq!(found, expected);

            let Some((tree_lanes, _)) = &tree_lanes else { continue };
            let mut found = start.clone();
            for (row, scores) in found.chunks_mut(3).enumerate() {
                tree_lanes.add_scores(&small, data.view(), row, scores);
            }
            assert_eq!(found, expected);
        }
        Ok(())
    }

    #[test]
    fn scans_match_a_naive_walk() -> Result<()> {
        let mut rng = Rng::new(0);
        let shapes = [(1, 8), (7, 64), (70, 131), (300, 9), (BLOCK_ROWS + 9, 21)];
        for (hazard, (n_rows, n_trees)) in Hazard::ALL.into_iter().zip(shapes) {
            let x = random_trees::rows(hazard, n_rows, true, &mut rng);
            let kinds = [Threshold, Threshold, NarrowSubset, WideSubset];
            assert_matches_naive(&trees_of(&kinds, n_trees, &x, &mut rng)?, &x)?;
        }
        Ok(())
    }

    /// A tree with a leaf for each interval between `thresholds`, which increase.
    fn staircase(thresholds: &[f64], missing: Missing) -> Result<Tree> {
        let mut builder = TreeBuilder::new(N_FEATURES, Outputs::values(1)?);
        let mut leaf = TreeBuilder::ROOT;
        for (index, &threshold) in thresholds.iter().enumerate() {
            let children =
                builder.split(leaf, Split::Threshold { feature: 0, threshold, missing })?;
            builder.set_values(children.start, [(0, 1.0 + index as f64)])?;
            leaf = children.start + 1;
        }
        builder.set_values(leaf, [(0, -1.0)])?;
        builder.build()
    }

    #[test]
    fn the_largest_trees_and_many_thresholds_match_a_naive_walk() -> Result<()> {
        let mut values = vec![f64::NEG_INFINITY];
        values.extend((-300..300).map(f64::from));
        values.extend([f64::INFINITY, f64::NAN, -0.0]);
        let x = Matrix::from_fn(values.len(), N_FEATURES, |row, _| values[row]);

        let mut trees = Vec::new();
        for missing in [Missing::First, Missing::Second] {
            for range in [0..255, 200..455, 347..602, 0..0] {
                trees.push(staircase(&values[range], missing)?);
            }
        }
        assert_matches_naive(&trees, &x)?;

        trees.push(staircase(&values[..256], Missing::First)?);
        assert!(Scanner::new(&sum_of(&trees)?)?.is_none());
        Ok(())
    }

    #[test]
    fn trees_that_share_rows_are_not_scanned() -> Result<()> {
        let mut rng = Rng::new(1);
        let x = random_trees::rows(Hazard::None, 20, true, &mut rng);
        for kind in [SharedThreshold, Multiway] {
            let trees = trees_of(&[Threshold, kind], MIN_TREES, &x, &mut rng)?;
            assert!(Scanner::new(&sum_of(&trees)?)?.is_none());
        }
        Ok(())
    }
}
