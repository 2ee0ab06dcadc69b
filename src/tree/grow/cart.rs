//! CART's choice of a split (Breiman and others, 1984): the binary split that lowers the impurity
//! most, among `max_features` features drawn at random. Extra trees choose in the same way, among
//! one random split of each feature.
//!
//! Features are drawn and searched in batches. The search stops early at a split that leaves no
//! impurity, as most small nodes have.

use std::ops::Range;

use super::binned::Screen;
use super::candidate::{FeatureOutcome, SplitCandidate};
use super::categorical::{Permission, SmallHistogram, best_subset};
use super::feature_sampler::FeatureSampler;
use super::grower::Grower;
use super::node::{PendingNode, feature_rng};
use super::ranks::Tally;
use super::search::{Constraints, HistogramSearch, NodeView, random_split_of_ranks};
use super::strategy::{MAX_BATCH, MAX_TINY_SAMPLES, Strategy, allows_tally, plan};
use super::workspace::{SearchScratch, Workspace};
use crate::simd::sort::LANES;
use crate::tree::Method;
use crate::{Context, Result, memory};

/// A node with more targets or more drawn features than this checks for cancellation between its
/// features. It is a heuristic.
const MAX_UNCHECKED_SIZE: usize = 4096;

/// A rough cost of searching one value, from which the threads are chosen.
const WORK_PER_VALUE: usize = 8;

/// A parallel search is cut into this many tasks for each thread, to balance it. It is a heuristic.
const TASKS_PER_THREAD: usize = 8;

/// In a node of at most this many samples, the first feature that varies is likely to be the last.
const MAX_TRIVIAL_SAMPLES: usize = 3;

/// The best valid split of `pending`, whose statistics are in `workspace`. Features that turn out
/// to be constant are marked in `pending`.
pub(super) fn best_split<'a>(
    grower: &'a Grower,
    pending: &mut PendingNode<'a>,
    min_leaf_weight: f64,
    workspace: &mut Workspace,
    ctx: Context,
) -> Result<Option<SplitCandidate>> {
    let Grower { params, ranks, .. } = grower;
    let Workspace { stats, search: scratch, feature_sampler: sampler, position_of, .. } = workspace;
    let n_features = ranks.x.n_cols();
    let samples = &pending.samples[..];
    let constraints = Constraints {
        min_weight: min_leaf_weight,
        bounds: pending.bounds,
        ..Constraints::of_size(params.min_samples_leaf)
    };
    let node = NodeView { stats, samples, constraints, ctx: &ctx };
    if pending.depth == 0 && allows_tally(params) {
        pending.tally = Tally::of_root(ranks, samples, stats, params)?;
    }
    let tally = pending.tally.as_ref();
    let searcher = FeatureSearcher { grower, node, tally, position_of, seed: pending.seed };

    ranks.mark_unstored_features(samples, &mut pending.constant_features)?;
    let all_constant_features = ranks.constant_features(samples);
    scratch.simd_sorted.start_node();
    scratch.scalar.bucketed.start_node();
    sampler.reset(pending.seed);

    let mut max_draws = params.max_features.min(n_features);
    let ctx = ctx.for_work(WORK_PER_VALUE * samples.len() * max_draws);
    let is_parallel = ctx.threads() > 1 && samples.len() > MAX_TINY_SAMPLES;
    let bins = grower.bins.filter(|bins| bins.suits(samples.len()));
    let screen = bins
        .map(|bins| Screen::new(bins, ranks, node, position_of, &mut pending.histogram))
        .transpose()?;
    let draws_all = is_parallel || screen.is_some();
    let batch_size = if draws_all { n_features } else { searcher.serial_batch_size() };

    let mut best = BestCandidate::new(node, &mut pending.constant_features);
    while !best.is_perfect() {
        // Features that were not significant are replaced only once all the others have been drawn,
        // so that the draws are the same at any thread count.
        let n_drawn = sampler.n_drawn();
        if n_drawn >= max_draws {
            max_draws = n_features.min(params.max_features.saturating_add(best.n_not_significant));
        }

        // Past `max_features`, the draws go on one by one, until some feature varies.
        let has_draws_left = n_drawn < max_draws;
        if !has_draws_left && (best.any_feature_varies || n_drawn >= n_features) {
            break;
        }
        if has_draws_left && n_drawn > MAX_UNCHECKED_SIZE {
            ctx.check_interrupt()?;
        }
        let (size, limit) = if has_draws_left { (batch_size, max_draws) } else { (1, n_features) };
        match &all_constant_features {
            Some(constant) => sampler.draw_batch(size, limit, |feature| constant.contains(feature)),
            None if sampler.is_scrambled() => {
                sampler.draw_scrambled(size, best.constant_features, |_| false);
            }
            None => sampler.draw_batch(size, limit, |feature| best.is_known_constant(feature)),
        }

        let mut undecided;
        let mut features = sampler.batch();
        let mut is_parallel = is_parallel;
        if let Some(screen) = &screen {
            let report = |feature, outcome| best.update(feature, outcome, sampler);
            undecided = screen.search(features, report)?;
            undecided.sort_unstable_by_key(|&feature| sampler.draw_order(feature as usize));
            features = &undecided;
            is_parallel =
                ctx.for_work(WORK_PER_VALUE * samples.len() * features.len()).threads() > 1;
        }
        if is_parallel {
            searcher.search_in_parallel(features, sampler, &mut best, ctx)?;
        } else {
            searcher.search_serially(features, sampler, &mut best, scratch)?;
        }
    }

    if bins.is_some_and(|bins| !bins.is_worth_keeping(samples.len())) {
        pending.histogram = None;
    }
    Ok(best.candidate)
}

/// What the search of a node has found so far. Of splits that tie, the first drawn wins.
struct BestCandidate<'a> {
    candidate: Option<SplitCandidate>,
    any_feature_varies: bool,
    n_not_significant: usize,
    /// A bit for each feature that is known to be constant.
    constant_features: &'a mut [u64],
    tie_margin: f64,
    perfect_gain: f64,
}

impl<'a> BestCandidate<'a> {
    #[inline(always)]
    fn new(NodeView { stats, .. }: NodeView, constant_features: &'a mut [u64]) -> Self {
        Self {
            candidate: None,
            any_feature_varies: false,
            n_not_significant: 0,
            constant_features,
            tie_margin: stats.tie_margin(),
            perfect_gain: stats.perfect_gain(),
        }
    }

    fn is_perfect(&self) -> bool {
        self.candidate.as_ref().is_some_and(|best| best.gain >= self.perfect_gain)
    }

    #[inline(always)]
    fn is_known_constant(&self, feature: u32) -> bool {
        self.constant_features[feature as usize / 64] >> (feature % 64) & 1 == 1
    }

    #[inline(always)]
    fn update(&mut self, feature: u32, outcome: FeatureOutcome, sampler: &FeatureSampler) {
        use FeatureOutcome::{Constant, NoValidSplit, NotSignificant, Split};

        self.any_feature_varies |= matches!(outcome, NoValidSplit | Split(_));
        self.n_not_significant += usize::from(matches!(outcome, NotSignificant(_)));
        let beats = |new: &SplitCandidate, best: &SplitCandidate| {
            let is_earlier = sampler.draw_order(new.feature) < sampler.draw_order(best.feature);
            new.gain > best.gain + if is_earlier { -self.tie_margin } else { self.tie_margin }
        };
        match outcome {
            Constant => self.constant_features[feature as usize / 64] |= 1 << (feature % 64),
            Split(new) | NotSignificant(Some(new))
                if self.candidate.as_ref().is_none_or(|best| beats(&new, best)) =>
            {
                self.candidate = Some(new);
            }
            _ => {}
        }
    }
}

/// Some features that are searched together, in a parallel search.
struct FeatureGroup {
    /// The batch in which a single thread would have drawn them.
    batch: usize,
    strategy: Strategy,
    /// Their indices in a list that all the groups share.
    indices: Range<usize>,
}

/// A node, with all that the search of its features needs.
#[derive(Clone, Copy)]
struct FeatureSearcher<'a> {
    grower: &'a Grower<'a>,
    node: NodeView<'a>,
    tally: Option<&'a Tally<'a>>,
    position_of: &'a [u32],
    seed: u64,
}

impl FeatureSearcher<'_> {
    /// The number of features that a single thread draws at a time.
    #[inline(always)]
    fn serial_batch_size(self) -> usize {
        let n_samples = self.node.samples.len();
        if n_samples > MAX_TINY_SAMPLES {
            MAX_BATCH
        } else if n_samples <= MAX_TRIVIAL_SAMPLES && self.grower.ranks.has_categories {
            // Categorical features share no vector, so a larger batch would only be more work.
            1
        } else {
            LANES
        }
    }

    /// Searches the `drawn` features a batch at a time, until a split is perfect.
    #[inline(always)]
    fn search_serially(
        self,
        drawn: &[u32],
        sampler: &FeatureSampler,
        best: &mut BestCandidate,
        scratch: &mut SearchScratch,
    ) -> Result<()> {
        let Grower { params, ranks, .. } = self.grower;
        for batch in drawn.chunks(MAX_BATCH) {
            let mut report = |feature, outcome| best.update(feature, outcome, sampler);
            plan(params, ranks, self.node, batch, |strategy, features| {
                self.search(strategy, features, scratch, &mut report)
            })?;
            if best.is_perfect() {
                break;
            }
        }
        Ok(())
    }

    /// Searches the `drawn` features on all the threads, with the result of a single one.
    fn search_in_parallel(
        self,
        drawn: &[u32],
        sampler: &FeatureSampler,
        best: &mut BestCandidate,
        ctx: Context,
    ) -> Result<()> {
        let Grower { params, ranks, .. } = self.grower;
        let mut groups = Vec::new();
        let mut features = Vec::new();
        for (batch, drawn) in drawn.chunks(MAX_BATCH).enumerate() {
            plan(params, ranks, self.node, drawn, |strategy, group| {
                let indices = features.len()..features.len() + group.len();
                memory::push(&mut groups, FeatureGroup { batch, strategy, indices })?;
                memory::extend(&mut features, group.iter().copied())
            })?;
        }

        let tasks = groups.chunks(groups.len().div_ceil(TASKS_PER_THREAD * ctx.threads()).max(1));
        let outcomes = ctx.map_with(tasks, SearchScratch::default, |scratch, groups| {
            let mut outcomes = Vec::new();
            for group in groups {
                memory::reserve(&mut outcomes, group.indices.len())?;
                let report = |feature, outcome| outcomes.push((group.batch, feature, outcome));
                self.search(group.strategy, &features[group.indices.clone()], scratch, report)?;
            }
            Ok(outcomes)
        })?;

        // Outcomes count only up to the batch after which a single thread would have stopped.
        let mut previous_batch = 0;
        for (batch, feature, outcome) in outcomes.into_iter().flatten() {
            if batch != previous_batch && best.is_perfect() {
                break;
            }
            previous_batch = batch;
            best.update(feature, outcome, sampler);
        }
        Ok(())
    }

    /// Searches a group of `features` by their `strategy`, and calls `report` with the outcomes.
    fn search(
        self,
        strategy: Strategy,
        features: &[u32],
        scratch: &mut SearchScratch,
        mut report: impl FnMut(u32, FeatureOutcome),
    ) -> Result<()> {
        let ranks = &self.grower.ranks;
        let node = self.node;
        if node.samples.len() * node.stats.n_outputs > MAX_UNCHECKED_SIZE {
            node.ctx.check_interrupt()?;
        }

        match strategy {
            Strategy::SimdSorted => scratch.simd_sorted.search(ranks, node, features, report)?,
            Strategy::TwoValued => {
                scratch.two_valued.search(ranks, node, self.tally, features, report)?;
            }
            Strategy::Random => {
                let rng = |feature: u32| feature_rng(self.seed, feature as usize);
                scratch.random.search(ranks.x, node, features, rng, report)?;
            }
            Strategy::Categorical => {
                report(features[0], self.search_categorical(features[0] as usize, scratch)?);
            }
            Strategy::Scalar => {
                report(features[0], self.search_numeric(features[0] as usize, scratch)?);
            }
        }
        Ok(())
    }

    /// The best split of a numeric feature, or for extra trees a random one.
    #[inline(always)]
    fn search_numeric(self, feature: usize, scratch: &mut SearchScratch) -> Result<FeatureOutcome> {
        let Grower { params, ranks, .. } = self.grower;
        let SearchScratch { keys, scalar, .. } = scratch;
        let mut node = self.node;
        node.constraints.monotonic = params.monotonic.get(feature).copied().unwrap_or(0);

        let column = ranks.columns.get(feature);
        if params.method == Method::Best
            && let Some(column) = column
            && let Some(bytes) = column.numeric_bytes()
            && HistogramSearch::suits_bytes(node, column.n_values)
        {
            return scalar.histogram.search_bytes(node, feature, bytes, column.n_values);
        }

        ranks.gather(feature, node.samples, self.position_of, keys)?;
        if keys.is_constant(node.samples.len()) {
            return Ok(FeatureOutcome::Constant);
        }
        let best = if params.method == Method::Random {
            random_split_of_ranks(
                ranks,
                node,
                feature,
                keys,
                feature_rng(self.seed, feature),
                scalar,
            )?
        } else if let Some(column) = column {
            scalar.best_contender(node, column, keys)?.map(|split| split.on_feature(feature))
        } else {
            scalar.best_split(node, keys)?.map(|split| split.on_feature(feature))
        };
        Ok(FeatureOutcome::of(best))
    }

    /// The best split of a categorical feature, or for extra trees a random one.
    fn search_categorical(
        self,
        feature: usize,
        scratch: &mut SearchScratch,
    ) -> Result<FeatureOutcome> {
        let Grower { params, ranks, guard, .. } = self.grower;
        let SearchScratch { keys, small_histogram, subsets, .. } = scratch;
        let node = self.node;
        let samples = node.samples;
        let rng = (params.method == Method::Random).then(|| feature_rng(self.seed, feature));
        let n_categories = ranks.columns[feature].n_values;
        let is_small = rng.is_none() && SmallHistogram::supports(node, n_categories);

        // In the usual case, the categories are read where they lie, and never gathered.
        if is_small
            && guard.is_free(feature)
            && let Some(codes) = ranks.byte_column(feature, samples)
        {
            let entries = samples.iter().map(|sample| (codes[sample.row as usize].into(), sample));
            if small_histogram.fill(node, entries) < 2 {
                return Ok(FeatureOutcome::Constant);
            }
            let best = small_histogram.best_split(node)?;
            return Ok(FeatureOutcome::of(best.map(|split| split.on_feature(feature, 1.0))));
        }

        let buffers = (&mut *keys, &mut scratch.guard);
        let permission =
            guard.permission(ranks, feature, samples, node.stats, buffers, *node.ctx)?;
        let search = |discount: f64| -> Result<_> {
            let best = if is_small {
                small_histogram.fill(node, keys.listed.iter().copied().zip(samples));
                small_histogram.best_split(node)?
            } else {
                best_subset(node, keys, rng, subsets)?
            };
            Ok(best.map(|split| split.on_feature(feature, discount)))
        };
        Ok(match permission {
            Permission::Constant => FeatureOutcome::Constant,
            Permission::Refused => FeatureOutcome::NotSignificant(None),
            Permission::Tolerated => FeatureOutcome::NotSignificant(search(1.0)?),
            Permission::Granted { discount } => FeatureOutcome::of(search(discount)?),
        })
    }
}
