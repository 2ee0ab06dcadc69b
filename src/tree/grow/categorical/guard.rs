//! Keeps categorical columns of high cardinality from fitting noise.
//!
//! With enough categories, some split of a column separates any node perfectly. So in each node, a
//! *guarded* column has its singleton categories [pooled](super::groups), is split only if a
//! [test](super::significance) finds that its categories matter, and has its gain discounted for
//! the noise in their means. Which columns are guarded is decided once for all the trees.
//! docs/categories.md has the measurements behind each constant.

use super::duplicates::{Duplicates, RowHashes};
use super::groups::CategoryGroups;
use super::significance::{self, ClassSums};
use crate::data::Weights;
use crate::tree::grow::ranks::{NodeKeys, Ranks};
use crate::tree::grow::sample::{NodeSample, samples_of};
use crate::tree::grow::stats::NodeStats;
use crate::tree::grow::weighting::Weighting;
use crate::tree::{Method, Params, Problem, Targets};
use crate::{Context, Data, Result, memory};

/// A column of at most this many categories is never guarded. Its best split is about as lucky as a
/// numeric one's.
const FEW_CATEGORIES: usize = 8;

/// A column of at most this many categories is guarded only if a table that is not small shows no
/// evidence for it. Unguarded, noise in 12 or 16 categories of 30 rows cost a regression tree seven
/// points of R². Real columns of this size gain nothing from the test in each node, and it slows
/// them.
const SOME_CATEGORIES: usize = 16;

/// In a table of at most this many rows, even a strong effect of some categories can fall short of
/// [`CRITICAL_Z`].
const MAX_SMALL_TABLE_ROWS: usize = 200;

/// The evidence, in standard errors, that is significant. Any from 2 to 6 kept noise out equally
/// well.
const CRITICAL_Z: f64 = 3.0;

/// A column whose categories' means are this reliable, in this fraction of the rows, is not
/// guarded. At 0.9, a column that only stood in for a numeric one cost a regression tree nearly
/// three points of R².
const MIN_FREE_RELIABILITY: f64 = 0.99;

/// With this many rows to a category, even a leaf for each category of noise costs at most a point
/// of R².
const HARMLESS_ROWS_PER_CATEGORY: usize = 100;

/// CART's gain is multiplied by this power of the reliability. At 1, a column that stood in for a
/// numeric one cost up to 0.8 points, and at 2 a real effect in categories of five rows lost up to
/// 7 points more.
const DISCOUNT_POWER: f64 = 1.5;

/// Each of k outputs is another chance for noise to pass, and the tail of the statistic is at worst
/// about exponential. So the critical value is multiplied by 1 + this times ln k.
const MULTIPLE_OUTPUT_PENALTY: f64 = 0.25;

/// A rough cost of testing one value, from which the threads are chosen.
const WORK_PER_VALUE: usize = 32;

/// Cancellation is checked at every output of a node with more than `MAX_UNCHECKED_SAMPLES`, and
/// otherwise once in `OUTPUTS_PER_CHECK`. Both are heuristics.
const MAX_UNCHECKED_SAMPLES: usize = 4096;
const OUTPUTS_PER_CHECK: usize = 64;

/// One thread's buffers.
#[derive(Default)]
pub(crate) struct GuardScratch {
    groups: CategoryGroups,
    classes: Vec<ClassSums>,
}

/// Where a column may be split.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    /// Anywhere, as its criterion says.
    Free,
    /// Where the evidence is positive, since its categories are significant in the whole table.
    WherePositive,
    /// Only in nodes where its categories are significant.
    WhereSignificant,
    /// Never, since no two rows share a category, or the categories are significant only through
    /// duplicate rows.
    Never,
}

/// What a node may do with a categorical column.
pub(crate) enum Permission {
    /// Nothing, since its rows have one category.
    Constant,
    /// Nothing, for lack of evidence.
    Refused,
    /// Split it for want of anything better. There is no evidence, but the categories are so well
    /// filled that a split does no harm, and it may uncover an interaction such as parity.
    Tolerated,
    /// Split it, with the gain multiplied by `discount`.
    Granted { discount: f64 },
}

/// The policy of every column.
pub(crate) struct CategoryGuard {
    method: Method,
    /// Empty if all are free.
    columns: Vec<Policy>,
    /// See [`significance::rank_targets`]. Empty for classes.
    target_ranks: Vec<Vec<f64>>,
}

/// Whether a column has enough categories to be tested at all.
fn needs_test(n_categories: &Option<u32>) -> bool {
    n_categories.is_some_and(|n| n as usize > FEW_CATEGORIES)
}

impl CategoryGuard {
    /// The hashes that [`new`](Self::new) needs, which are none unless it will test a column.
    pub fn hash_rows(x: Data, n_categories: &[Option<u32>]) -> Result<RowHashes> {
        if n_categories.iter().any(needs_test) {
            RowHashes::new(x)
        } else {
            Ok(RowHashes::default())
        }
    }

    /// Chooses the policy of each column from all the rows that have weight.
    pub fn new(
        problem: Problem,
        params: &Params,
        ranks: &Ranks,
        hashes: &RowHashes,
        ctx: Context,
    ) -> Result<Self> {
        let method = params.method;
        let mut guard = Self { method, columns: Vec::new(), target_ranks: Vec::new() };
        if !problem.n_categories.iter().any(needs_test) {
            return Ok(guard);
        }

        let n_rows = problem.x.n_rows();
        let weights = Weights::new(problem.weights, n_rows)?;
        if let Targets::Values(values) = problem.targets {
            guard.target_ranks = significance::rank_targets(values, weights, ctx)?;
        }
        let samples = samples_of(problem.targets, (0..n_rows).map(|row| weights.get(row)))?;
        let duplicates = Duplicates::find(problem.x, hashes, &samples)?;
        guard.columns = guard.column_policies(problem, params, ranks, samples, ctx)?;

        // A column that is not significant among the distinct rows would be made so, in some node,
        // by their duplicates.
        if let Some(duplicates) = duplicates {
            let weight = |row| if duplicates.is_original(row) { weights.get(row) } else { 0.0 };
            let originals = samples_of(problem.targets, (0..n_rows).map(weight))?;
            let policies = guard.column_policies(problem, params, ranks, originals, ctx)?;
            for (feature, policy) in policies.into_iter().enumerate() {
                let n_categories = problem.n_categories[feature].unwrap_or(0) as usize;
                if matches!(policy, Policy::WhereSignificant | Policy::Never)
                    && n_categories > SOME_CATEGORIES
                    && duplicates.n_originals() < HARMLESS_ROWS_PER_CATEGORY * n_categories
                    && duplicates.are_distinct_without(feature)?
                {
                    guard.columns[feature] = Policy::Never;
                }
            }
        }

        // ID3 treats even measurements as categories. If no column could be split at all, the guard
        // is dropped, so that the tree still fits its training rows.
        if method == Method::Id3 && guard.columns.iter().all(|&column| column == Policy::Never) {
            guard.columns.clear();
        }
        Ok(guard)
    }

    /// The policy of each column, by these `samples`.
    fn column_policies(
        &self,
        problem: Problem,
        params: &Params,
        ranks: &Ranks,
        mut samples: Vec<NodeSample>,
        ctx: Context,
    ) -> Result<Vec<Policy>> {
        let weighting = Weighting::normalise(&mut samples, self.method);
        let mut stats = NodeStats::new(params.criterion, problem.targets, weighting.is_whole)?;
        stats.compute(&mut samples, None)?;
        let policy_of = |(keys, scratch): &mut (NodeKeys, GuardScratch), feature: usize| {
            if !needs_test(&problem.n_categories[feature]) {
                return Ok(Policy::Free);
            }
            ranks.gather_all(feature, &samples, &[], keys)?;
            self.column_policy(&samples, &stats, keys, scratch, ctx)
        };

        let n_features = problem.n_categories.len();
        let ctx = ctx.for_work(WORK_PER_VALUE * samples.len() * n_features);
        ctx.map_with(0..n_features, Default::default, policy_of)
    }

    /// The policy of the column that has these `keys` in the whole table.
    fn column_policy(
        &self,
        samples: &[NodeSample],
        stats: &NodeStats,
        keys: &mut NodeKeys,
        scratch: &mut GuardScratch,
        ctx: Context,
    ) -> Result<Policy> {
        scratch.groups.group_and_pool(keys)?;
        let CategoryGroups { n_categories, n_singletons, .. } = scratch.groups;
        let has_many = n_categories > SOME_CATEGORIES;
        if n_categories <= FEW_CATEGORIES || (!has_many && samples.len() <= MAX_SMALL_TABLE_ROWS) {
            return Ok(Policy::Free);
        } else if n_singletons == n_categories {
            return Ok(Policy::Never);
        }

        let Some(reliability) = self.reliability(CRITICAL_Z, samples, stats, scratch, ctx)? else {
            return Ok(Policy::WhereSignificant);
        };
        let repeated_fraction = 1.0 - n_singletons as f64 / samples.len() as f64;
        let is_reliable = reliability * repeated_fraction >= MIN_FREE_RELIABILITY;
        // A random split is not fitted to the categories' means, so their noise does not inflate
        // its gain.
        let is_free = !has_many || is_reliable || self.method == Method::Random;
        Ok(if is_free { Policy::Free } else { Policy::WherePositive })
    }

    #[inline(always)]
    pub fn is_free(&self, feature: usize) -> bool {
        self.columns.get(feature).is_none_or(|&column| column == Policy::Free)
    }

    /// Puts the `keys` of a node that is being split in the form in which they were searched.
    pub fn pool_singletons(
        &self,
        feature: usize,
        keys: &mut NodeKeys,
        scratch: &mut GuardScratch,
    ) -> Result<()> {
        if self.is_free(feature) { Ok(()) } else { scratch.groups.group_and_pool(keys) }
    }

    /// Tests a categorical column in a node. If it may be split, its keys are left in `keys`.
    pub fn permission(
        &self,
        ranks: &Ranks,
        feature: usize,
        samples: &[NodeSample],
        stats: &NodeStats,
        (keys, scratch): (&mut NodeKeys, &mut GuardScratch),
        ctx: Context,
    ) -> Result<Permission> {
        let policy = self.columns.get(feature).copied().unwrap_or(Policy::Free);
        if policy == Policy::Never {
            return Ok(Permission::Refused);
        }

        ranks.gather_all(feature, samples, &[], keys)?;
        if keys.is_constant(samples.len()) {
            return Ok(Permission::Constant);
        } else if policy == Policy::Free {
            return Ok(Permission::Granted { discount: 1.0 });
        }
        scratch.groups.group_and_pool(keys)?;
        if scratch.groups.len() < 2 {
            return Ok(Permission::Refused);
        }

        let critical_z = if policy == Policy::WherePositive { 0.0 } else { CRITICAL_Z };
        let reliability = self.reliability(critical_z, samples, stats, scratch, ctx)?;
        Ok(match reliability.map(|reliability| self.discount(reliability)) {
            Some(discount) if discount > 0.0 => Permission::Granted { discount },
            _ if samples.len() >= HARMLESS_ROWS_PER_CATEGORY * scratch.groups.len() => {
                Permission::Tolerated
            }
            _ => Permission::Refused,
        })
    }

    /// The fraction of a split's gain that new rows may be expected to see.
    fn discount(&self, reliability: f64) -> f64 {
        match self.method {
            Method::Best => reliability.powf(DISCOUNT_POWER),
            Method::Random => 1.0,
            // A child for each category gains the real part of their means, and loses the noise in
            // them.
            Method::Id3 | Method::C45 { .. } => reliability - (1.0 - reliability),
        }
    }

    /// The fraction of the sum of squares between the groups in `scratch` that is real, if the
    /// evidence about any output exceeds `critical_z` standard errors.
    fn reliability(
        &self,
        critical_z: f64,
        samples: &[NodeSample],
        stats: &NodeStats,
        scratch: &mut GuardScratch,
        ctx: Context,
    ) -> Result<Option<f64>> {
        let critical_z =
            critical_z * (1.0 + MULTIPLE_OUTPUT_PENALTY * (stats.n_outputs as f64).ln());
        let is_large = samples.len() > MAX_UNCHECKED_SAMPLES;

        let mut is_significant = false;
        let mut observed = 0.0;
        let mut real = 0.0;
        for output in 0..stats.n_outputs {
            if is_large || (output + 1).is_multiple_of(OUTPUTS_PER_CHECK) {
                ctx.check_interrupt()?;
            }
            let categories = scratch.groups.samples(samples);
            let evidence = if let Some(ranks) = self.target_ranks.get(output) {
                let rank = |sample: &NodeSample| ranks[sample.row as usize];
                let mean = significance::mean_of(samples, stats, rank);
                significance::of_scores(categories, stats, mean, rank)
            } else if stats.bins_are_pairs() {
                let probability = stats.totals[1] / stats.weight;
                let indicator = |sample: &NodeSample| f64::from(sample.class_index);
                significance::of_scores(categories, stats, probability, indicator)
            } else {
                memory::resize(&mut scratch.classes, stats.classes.len(), ClassSums::default())?;
                significance::of_classes(categories, samples, stats, output, &mut scratch.classes)
            };
            is_significant |= evidence.exceeds(critical_z);
            observed += evidence.observed;
            real += evidence.real.max(0.0);
        }
        Ok((is_significant && observed > 0.0).then(|| (real / observed).min(1.0)))
    }
}
