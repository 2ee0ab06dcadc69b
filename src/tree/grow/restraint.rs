//! Keeps columns of many levels from fitting noise.
//!
//! With enough levels, some split of a column parts any node perfectly. So in each node, a *restrained*
//! column has its lone levels [pooled](super::groups), is split only on [evidence](super::evidence) that
//! its levels matter, and has its gain discounted for the noise in their means. Which columns are
//! restrained is decided once for all the trees. docs/categories.md has the measurements behind each
//! constant.

use super::copies::Copies;
use super::evidence::{self, Class};
use super::groups::Groups;
use super::node::{NodeSample, samples_of};
use super::ranks::{Keys, Ranks};
use super::stats::Stats;
use super::weighting::Weighting;
use super::workspace::SearchScratch;
use crate::data::Weights;
use crate::tree::{Method, Params, Problem, Targets};
use crate::{Context, Result, memory};

/// A column of no more levels is never restrained. Its best split is about as lucky as a numeric one's.
const FEW_LEVELS: usize = 8;

/// A column of no more levels is restrained only if a table that is not small shows no evidence for it.
/// Unrestrained, noise in 12 or 16 levels of 30 rows cost a regression tree seven points of R². Real
/// columns of this size gain nothing from the test in each node, and it slows them.
const SOME_LEVELS: usize = 16;

/// In a table of no more rows, even a strong effect of some levels can fall short of [`PROOF`].
const SMALL_TABLE: usize = 200;

/// The evidence, in standard errors, that proves a column. Any from 2 to 6 kept noise out equally well.
const PROOF: f64 = 3.0;

/// A column whose levels' means are this reliable, in this share of the rows, is not restrained. At 0.9,
/// a column that only stood in for a numeric one cost a regression tree nearly three points of R².
const DEPENDABLE: f64 = 0.99;

/// With this many rows to a level, even a leaf for each level of noise costs at most a point of R².
const WELL_FILLED: usize = 100;

/// CART's gain is multiplied by this power of the reliability. At 1, a column that stood in for a numeric
/// one cost up to 0.8 points, and at 2 a real effect in levels of five rows lost up to 7 points more.
const DISCOUNT_POWER: f64 = 1.5;

/// How a column is split.
#[derive(Clone, Copy, PartialEq)]
enum Restraint {
    /// As its criterion says.
    Free,
    /// Where the evidence is positive, since the whole table has proved that its levels matter.
    Proven,
    /// Where a node proves that its levels matter.
    Unproven,
    /// Never, since no two rows share a level, or only copies of rows vouch for the levels.
    Unique,
}

/// What a node may do with a categorical column.
pub(super) enum Verdict {
    /// Nothing, since its rows have one level.
    Constant,
    /// Nothing, for lack of evidence.
    Refused,
    /// Split it for want of anything better. There is no evidence, but the levels are so well filled that
    /// a split does no harm, and it may uncover an interaction such as parity.
    Tolerated,
    /// Split it, with the gain multiplied by `discount`.
    Admitted { discount: f64 },
}

/// The restraint of every column.
pub(super) struct Restraints {
    method: Method,
    /// Empty if all are free.
    columns: Vec<Restraint>,
    /// See [`evidence::rank_targets`]. Empty for classes.
    target_ranks: Vec<Vec<f64>>,
}

fn is_suspect(n_levels: &Option<u32>) -> bool {
    n_levels.is_some_and(|n| n as usize > FEW_LEVELS)
}

impl Restraints {
    /// Judges each column by all the rows that have weight.
    pub fn new(problem: Problem, params: &Params, ranks: &Ranks, ctx: Context) -> Result<Self> {
        let method = params.method;
        let mut new = Self { method, columns: Vec::new(), target_ranks: Vec::new() };
        if !problem.n_levels.iter().any(is_suspect) {
            return Ok(new);
        }
        let n_rows = problem.x.n_rows();
        let weights = Weights::new(problem.weights, n_rows)?;
        if let Targets::Values(values) = problem.targets {
            new.target_ranks = evidence::rank_targets(values, weights, ctx)?;
        }
        let samples = samples_of(problem.targets, (0..n_rows).map(|row| weights.get(row)))?;
        let copies = Copies::find(problem.x, &samples)?;
        new.columns = new.judge_columns(problem, params, ranks, samples, ctx)?;

        // A column that the distinct rows do not prove would be proved by their copies in some node.
        if let Some(copies) = copies {
            let weight = |row| if copies.is_original(row) { weights.get(row) } else { 0.0 };
            let originals = samples_of(problem.targets, (0..n_rows).map(weight))?;
            let judged = new.judge_columns(problem, params, ranks, originals, ctx)?;
            for (feature, restraint) in judged.into_iter().enumerate() {
                let n_levels = problem.n_levels[feature].unwrap_or(0) as usize;
                if matches!(restraint, Restraint::Unproven | Restraint::Unique)
                    && n_levels > SOME_LEVELS
                    && copies.n_originals() < WELL_FILLED * n_levels
                    && copies.are_distinct_without(feature)?
                {
                    new.columns[feature] = Restraint::Unique;
                }
            }
        }
        // ID3 takes even measurements for levels. With nothing else to learn, it still recalls its rows.
        if method == Method::Id3 && new.columns.iter().all(|&column| column == Restraint::Unique) {
            new.columns.clear();
        }
        Ok(new)
    }

    /// The restraint of each column, by these `samples`.
    fn judge_columns(
        &self,
        problem: Problem,
        params: &Params,
        ranks: &Ranks,
        mut samples: Vec<NodeSample>,
        ctx: Context,
    ) -> Result<Vec<Restraint>> {
        let weighting = Weighting::normalise(&mut samples, self.method);
        let mut stats = Stats::new(params.criterion, problem.targets, weighting.is_whole)?;
        stats.open(&mut samples, None)?;
        let judge = |probe: &mut SearchScratch, feature: usize| {
            if !is_suspect(&problem.n_levels[feature]) {
                return Ok(Restraint::Free);
            }
            ranks.gather_all(feature, &samples, &[], &mut probe.keys)?;
            self.judge_column(&samples, &stats, probe, ctx)
        };
        let n_features = problem.n_levels.len();
        let ctx = ctx.for_work(32 * samples.len() * n_features);
        ctx.map_with(0..n_features, SearchScratch::default, judge)
    }

    /// The restraint of the column whose keys for the whole table are in `probe`.
    fn judge_column(
        &self,
        samples: &[NodeSample],
        stats: &Stats,
        probe: &mut SearchScratch,
        ctx: Context,
    ) -> Result<Restraint> {
        probe.groups.pool(&mut probe.keys)?;
        let Groups { n_levels, n_lone, .. } = probe.groups;
        let has_many = n_levels > SOME_LEVELS;
        if n_levels <= FEW_LEVELS || (!has_many && samples.len() <= SMALL_TABLE) {
            return Ok(Restraint::Free);
        } else if n_lone == n_levels {
            return Ok(Restraint::Unique);
        }
        let Some(reliability) = self.reliability(PROOF, samples, stats, probe, ctx)? else {
            return Ok(Restraint::Unproven);
        };
        let repeated_share = 1.0 - n_lone as f64 / samples.len() as f64;
        let is_dependable = reliability * repeated_share >= DEPENDABLE;
        // A random split is not fitted to the levels' means, so their noise does not flatter it.
        let is_free = !has_many || is_dependable || self.method == Method::Random;
        Ok(if is_free { Restraint::Free } else { Restraint::Proven })
    }

    #[inline(always)]
    pub fn is_free(&self, feature: usize) -> bool {
        self.columns.get(feature).is_none_or(|&column| column == Restraint::Free)
    }

    /// Puts the `keys` of a node that is being split in the form in which they were searched.
    pub fn pool(&self, feature: usize, keys: &mut Keys, groups: &mut Groups) -> Result<()> {
        if self.is_free(feature) { Ok(()) } else { groups.pool(keys) }
    }

    /// Judges a categorical column in a node. If it may be split, its keys are left in `probe`.
    pub fn judge(
        &self,
        ranks: &Ranks,
        feature: usize,
        samples: &[NodeSample],
        stats: &Stats,
        probe: &mut SearchScratch,
        ctx: Context,
    ) -> Result<Verdict> {
        let restraint = self.columns.get(feature).copied().unwrap_or(Restraint::Free);
        if restraint == Restraint::Unique {
            return Ok(Verdict::Refused);
        }
        ranks.gather_all(feature, samples, &[], &mut probe.keys)?;
        if probe.keys.is_constant(samples.len()) {
            return Ok(Verdict::Constant);
        } else if restraint == Restraint::Free {
            return Ok(Verdict::Admitted { discount: 1.0 });
        }
        probe.groups.pool(&mut probe.keys)?;
        if probe.groups.len() < 2 {
            return Ok(Verdict::Refused);
        }
        let bar = if restraint == Restraint::Proven { 0.0 } else { PROOF };
        let reliability = self.reliability(bar, samples, stats, probe, ctx)?;
        Ok(match reliability.map(|reliability| self.discount(reliability)) {
            Some(discount) if discount > 0.0 => Verdict::Admitted { discount },
            _ if samples.len() >= WELL_FILLED * probe.groups.len() => Verdict::Tolerated,
            _ => Verdict::Refused,
        })
    }

    /// The share of a split's gain that new rows may be expected to see.
    fn discount(&self, reliability: f64) -> f64 {
        match self.method {
            Method::Best => reliability.powf(DISCOUNT_POWER),
            Method::Random => 1.0,
            // A branch for each level gains the real part of their means, and loses the noise in them.
            Method::Id3 | Method::C45 { .. } => reliability - (1.0 - reliability),
        }
    }

    /// The share that is real of the sum of squares between the groups in `probe`, if the evidence about
    /// any output exceeds `bar` standard errors.
    fn reliability(
        &self,
        bar: f64,
        samples: &[NodeSample],
        stats: &Stats,
        probe: &mut SearchScratch,
        ctx: Context,
    ) -> Result<Option<f64>> {
        // Each output is another chance for noise to pass. The tail is at worst about exponential.
        let bar = bar * (1.0 + 0.25 * (stats.n_outputs as f64).ln());
        let mut passes = false;
        let mut observed = 0.0;
        let mut real = 0.0;
        for output in 0..stats.n_outputs {
            if samples.len() > 4096 || output % 64 == 63 {
                ctx.check_interrupt()?;
            }
            let levels = probe.groups.rows(samples);
            let evidence = if let Some(ranks) = self.target_ranks.get(output) {
                let rank = |sample: &NodeSample| ranks[sample.row as usize];
                evidence::of_scores(levels, stats, evidence::mean_of(samples, stats, rank), rank)
            } else if stats.is_pair() {
                let share = stats.totals[1] / stats.weight;
                evidence::of_scores(levels, stats, share, |sample| sample.place.into())
            } else {
                memory::resize(&mut probe.classes, stats.classes.len(), Class::default())?;
                evidence::of_classes(levels, samples, stats, output, &mut probe.classes)
            };
            passes |= evidence.exceeds(bar);
            observed += evidence.observed;
            real += evidence.real.max(0.0);
        }
        Ok((passes && observed > 0.0).then(|| (real / observed).min(1.0)))
    }
}
