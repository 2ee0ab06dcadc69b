//! Finds a node's best numeric split from its histogram, by branch and bound.
//!
//! The best gain between two bins is a floor. A split inside a bin can exceed it only if the bin's
//! bound does, and only such bins are swept row by row.
//!
//! # The bound
//!
//! Let a bin have weight w and a sum of squares V about its own mean, with weights a before it and
//! b after it, in a node of weight W. The square root of a gain is the size of a linear function of
//! the targets, so it is at most the sum of two parts.
//!
//! - Give each sample of the bin the bin's mean. The gain is then convex in the weight that goes
//!   left, and so is at most G, the larger of the gains at the bin's two ends.
//! - Keep only the deviations from that mean. By the Cauchy-Schwarz inequality, their gain is at
//!   most D = V w W / (w W + 4 a b).
//!
//! So no split inside the bin gains more than (√G + √D)².
//!
//! # Ties
//!
//! These sums are rounded differently from those of the other searches. So features whose splits
//! are too close to call are left to those searches, and their rule for ties.

use super::column::BinnedColumn;
use super::table::BinnedTable;
use crate::Result;
use crate::memory;
use crate::simd::{for_each_where, set_bits, vectorized};
use crate::tree::grow::candidate::{FeatureOutcome, KeySplit};
use crate::tree::grow::gain::{SplitSums, right_weight};
use crate::tree::grow::moments::{MomentHistogram, Moments};
use crate::tree::grow::ranks::Ranks;
use crate::tree::grow::search::NodeView;

/// Gains are too close to call if they differ by less than this fraction of the histogram's scale.
/// It is a heuristic: a hundred times the margin within which the other searches see a tie.
const RELATIVE_TOLERANCE: f64 = 1e-11;

/// A histogram is summed afresh if the node's sum of squares is below this fraction of its scale,
/// as it is once an outlier has been split off. It is a heuristic that gives up four digits.
const MIN_FRACTION_OF_SCALE: f64 = 1e-4;

/// A rough cost of scoring one bin, from which the threads are chosen.
const WORK_PER_BIN: usize = 64;

/// The features are cut into this many tasks for each thread, to balance them. It is a heuristic.
const TASKS_PER_THREAD: usize = 4;

/// What the bins of a feature tell, before any is swept.
#[derive(Clone, Copy)]
enum Survey {
    Constant,
    /// The feature is categorical, or all the samples are in one mixed bin.
    Unknown,
    /// The feature varies, but a better split than any of its own is known.
    Beaten,
    /// The best gain of a valid split between bins, or minus infinity.
    Varies(f64),
}

/// The best split of a feature, and the gain of its second best.
struct Contender {
    feature: u32,
    split: KeySplit,
    runner_up: f64,
}

/// A node with its histogram.
pub(crate) struct Screen<'a> {
    table: &'a BinnedTable,
    ranks: &'a Ranks<'a>,
    node: NodeView<'a>,
    position_of: &'a [u32],
    histogram: &'a MomentHistogram,
    tolerance: f64,
}

impl<'a> Screen<'a> {
    /// Sums the node's `histogram`, unless it has inherited one that is precise enough.
    pub(in crate::tree::grow) fn new(
        table: &'a BinnedTable,
        ranks: &'a Ranks<'a>,
        node: NodeView<'a>,
        position_of: &'a [u32],
        histogram: &'a mut Option<Box<MomentHistogram>>,
    ) -> Result<Self> {
        let NodeView { stats, samples, ctx, .. } = node;
        let squares = stats.impurity * stats.weight;
        let inherited = histogram.take().filter(|own| squares >= MIN_FRACTION_OF_SCALE * own.scale);
        let histogram = histogram.insert(match inherited {
            Some(inherited) => inherited,
            None => Box::new(table.histogram(samples, stats.centers[0], *ctx)?),
        });
        let tolerance = RELATIVE_TOLERANCE * histogram.scale;
        Ok(Self { table, ranks, node, position_of, histogram, tolerance })
    }

    /// Calls `report` with outcomes of a `batch` of features, and returns those that it leaves to
    /// the other searches. A feature that cannot be the best is reported to have no valid split.
    pub fn search(
        &self,
        batch: &[u32],
        mut report: impl FnMut(u32, FeatureOutcome),
    ) -> Result<Vec<u32>> {
        let features = in_order(batch, self.table.columns.len())?;
        let n_bins = self.table.n_bins * features.len() / self.table.columns.len();
        let ctx = self.node.ctx.for_work(WORK_PER_BIN * n_bins);
        let task_len = features.len().div_ceil(TASKS_PER_THREAD * ctx.threads()).max(1);

        let mut surveys = memory::filled(Survey::Unknown, features.len())?;
        ctx.for_each(features.chunks(task_len).zip(surveys.chunks_mut(task_len)), |(own, out)| {
            vectorized!(_simd => self.survey_all(own, out));
            Ok(())
        })?;

        let mut undecided = Vec::new();
        let mut floor = f64::NEG_INFINITY;
        for (&feature, &survey) in features.iter().zip(&surveys) {
            match survey {
                Survey::Constant => report(feature, FeatureOutcome::Constant),
                Survey::Unknown => memory::push(&mut undecided, feature)?,
                Survey::Beaten => report(feature, FeatureOutcome::NoValidSplit),
                Survey::Varies(gain) => {
                    report(feature, FeatureOutcome::NoValidSplit);
                    floor = floor.max(gain);
                }
            }
        }

        let min_gain = (floor - self.tolerance).max(0.0);
        let tasks = features.chunks(task_len).zip(surveys.chunks(task_len));
        let parts = ctx.map(
            tasks,
            |(own, surveys)| vectorized!(_simd => self.contenders(own, surveys, min_gain)),
        )?;
        let mut contenders = memory::collect(parts.into_iter().flatten())?;

        let best_gain = contenders.iter().fold(floor, |best, own| own.split.gain.max(best));
        let is_close = |gain: f64| gain >= best_gain - self.tolerance;
        contenders.retain(|contender| is_close(contender.split.gain));
        match contenders[..] {
            [Contender { feature, split, runner_up }] if !is_close(runner_up) => {
                report(feature, FeatureOutcome::Split(split.on_feature(feature as usize)));
            }
            // The floor was an artefact of rounding, as very uneven weights can make it.
            [] if floor > f64::NEG_INFINITY => return Ok(features),
            _ => memory::extend(&mut undecided, contenders.iter().map(|own| own.feature))?,
        }
        Ok(undecided)
    }

    #[inline(always)]
    fn survey_all(&self, features: &[u32], out: &mut [Survey]) {
        let mut floor = f64::NEG_INFINITY;
        for (&feature, out) in features.iter().zip(out) {
            *out = self.survey(&self.table.columns[feature as usize], floor - self.tolerance);
            if let Survey::Varies(gain) = *out {
                floor = floor.max(gain);
            }
        }
    }

    #[inline(always)]
    fn survey(&self, column: &BinnedColumn, min_gain: f64) -> Survey {
        if column.is_constant {
            return Survey::Constant;
        }
        let bins = &self.histogram.bins[column.span()];
        if let Some(dominant) = column.dominant_bin.map(|index| bins[index]) {
            if dominant.count == self.histogram.total.count {
                return Survey::Constant;
            } else if self.is_too_rare(dominant, min_gain) {
                return Survey::Beaten;
            }
        }
        let Some(first) = bins.iter().position(|bin| !bin.is_empty()) else {
            return Survey::Unknown;
        };
        if bins[first].count == self.histogram.total.count {
            let is_pure = column.sorted_rows(first).is_empty();
            return if is_pure { Survey::Constant } else { Survey::Unknown };
        }

        let mut best = f64::NEG_INFINITY;
        for (mut left, _) in starts(bins) {
            for &bin in &bins[first..bins.len() - 1] {
                left = left + bin;
                let gain = self.gain(left);
                if gain > best && self.allows(left, left) {
                    best = gain;
                }
            }
        }
        Survey::Varies(best)
    }

    /// Those of `features` that have a valid split of at least `min_gain`.
    #[inline(always)]
    fn contenders(
        &self,
        features: &[u32],
        surveys: &[Survey],
        min_gain: f64,
    ) -> Result<Vec<Contender>> {
        let mut contenders = Vec::new();
        for (&feature, &survey) in features.iter().zip(surveys) {
            let Survey::Varies(gain) = survey else { continue };
            let column = &self.table.columns[feature as usize];
            let dominant =
                column.dominant_bin.map(|index| self.histogram.bins[column.offset + index]);
            let is_beaten = dominant.is_some_and(|dominant| self.is_too_rare(dominant, min_gain));
            if gain >= min_gain || (column.has_mixed_bins() && !is_beaten) {
                let contender = self.sweep(feature, min_gain);
                if contender.split.gain >= min_gain {
                    memory::push(&mut contenders, contender)?;
                }
            }
        }
        Ok(contenders)
    }

    /// The two best valid splits of a `feature`, of those that gain at least `min_gain`.
    ///
    /// Both neighbours of such a split between bins are swept, so the ranks beside it are known.
    #[inline(always)]
    fn sweep(&self, feature: u32, min_gain: f64) -> Contender {
        let column = &self.table.columns[feature as usize];
        let bins = &self.histogram.bins[column.span()];
        let split = KeySplit::between(0, 0, f64::NEG_INFINITY);
        let mut best = Contender { feature, split, runner_up: f64::NEG_INFINITY };

        for (mut before, missing_left) in starts(bins) {
            let n_bins = bins.len() - usize::from(missing_left == Some(true));
            let mut gain_before = self.gain(before);
            let mut last_rank = None;
            for (index, &bin) in bins[..n_bins].iter().enumerate() {
                if bin.is_empty() {
                    continue;
                }
                let after = before + bin;
                let gain_after = self.gain(after);
                let end_gain = if gain_before > gain_after { gain_before } else { gain_after };
                let can_contend = reaches(end_gain, self.deviation_gain(before, bin), min_gain);

                if can_contend && self.allows(after, before) {
                    let mut left = before;
                    self.for_each_part(feature, index, bin, |rank, part| {
                        if let Some(last_left) = last_rank.replace(rank) {
                            let split = KeySplit::between(last_left, rank, self.gain(left));
                            let is_near = split.gain >= min_gain;
                            if is_near && last_left != rank && self.allows(left, left) {
                                best.offer(KeySplit { missing_left, ..split });
                            }
                        }
                        left = left + part;
                    });
                } else {
                    last_rank = None;
                }
                before = after;
                gain_before = gain_after;
            }
        }
        best
    }

    /// Calls `each` with the rank and the moments of each sample of a mixed `bin`, in order, or
    /// once for the whole of a pure one. It has this `index` among the bins of a `feature`.
    #[inline(always)]
    fn for_each_part(
        &self,
        feature: u32,
        index: usize,
        bin: Moments,
        mut each: impl FnMut(u32, Moments),
    ) {
        let column = &self.table.columns[feature as usize];
        let rows = column.sorted_rows(index);
        if rows.is_empty() {
            return each(column.first_rank(index), bin);
        }

        // A row of another node has a stale position, at which some other row is found.
        let samples = self.node.samples;
        let sample_at = |entry: usize| {
            &samples[(self.position_of[rows[entry] as usize] as usize).min(samples.len() - 1)]
        };
        let ranks = &self.ranks.columns[feature as usize];
        for_each_where(
            rows.len(),
            |entry| sample_at(entry).row == rows[entry],
            #[inline(always)]
            |entry| {
                let sample = sample_at(entry);
                let moments = Moments::of(sample.target - self.histogram.center, sample.weight);
                each(ranks.rank_of(sample.row), moments);
            },
        );
    }

    /// Whether too few samples lie outside a feature's `dominant` bin for it to gain `min_gain`.
    ///
    /// One side of every split has only such samples. So by the Cauchy-Schwarz inequality, the gain
    /// is at most their sum of squares about the node's mean, over the dominant bin's share of the
    /// weight.
    #[inline(always)]
    fn is_too_rare(&self, dominant: Moments, min_gain: f64) -> bool {
        let total = self.histogram.total;
        let others = total - dominant;
        let mean = total.sum / total.weight;
        let squares = others.squares - mean * (2.0 * others.sum - mean * others.weight);
        let bound = (squares + self.tolerance) * total.weight;
        !dominant.is_empty() && bound < min_gain * dominant.weight
    }

    /// The gain of the split that has these moments on its `left`.
    #[inline(always)]
    fn gain(&self, left: Moments) -> f64 {
        let total = self.histogram.total;
        // Either weight may come from subtractions, so both are kept positive.
        let min_weight = f64::EPSILON * total.weight;
        let sums = SplitSums {
            node_weight: total.weight,
            node_sum: total.sum,
            left_weight: if left.weight > min_weight { left.weight } else { min_weight },
            left_sum: left.sum,
            right_weight: right_weight(total.weight, left.weight),
        };
        sums.squared_error_gain(1.0)
    }

    /// D in the bound of a `bin`, given the moments `before` it, with room for rounding.
    #[inline(always)]
    fn deviation_gain(&self, before: Moments, bin: Moments) -> f64 {
        let node_weight = self.histogram.total.weight;
        let weight_after = right_weight(node_weight, before.weight + bin.weight);
        let weight = bin.weight.abs() + f64::EPSILON * node_weight;
        let scaled_squares = ((bin.squares + self.tolerance) * weight - bin.sum * bin.sum).abs();
        let sides = 4.0 * before.weight.abs() * weight_after;
        scaled_squares * node_weight / (weight * node_weight + sides)
    }

    /// Whether the constraints allow a side of `left`, and another of all but `not_right`.
    #[inline(always)]
    fn allows(&self, left: Moments, not_right: Moments) -> bool {
        let constraints = self.node.constraints;
        let right = self.histogram.total - not_right;
        let is_heavy_enough = constraints.min_weight == 0.0
            || left.weight.min(right.weight) >= constraints.min_weight;
        left.count.min(right.count) >= constraints.min_samples as f64 && is_heavy_enough
    }
}

impl Contender {
    #[inline(always)]
    fn offer(&mut self, split: KeySplit) {
        self.runner_up = self.runner_up.max(split.gain.min(self.split.gain));
        if split.gain > self.split.gain {
            self.split = split;
        }
    }
}

/// The left side with which each sweep of a feature's `bins` starts, and whether missing values go
/// left in it, if there are any. They are tried on the right, and then on the left.
#[inline(always)]
fn starts(bins: &[Moments]) -> impl Iterator<Item = (Moments, Option<bool>)> {
    let missing = bins[bins.len() - 1];
    let has_missing = !missing.is_empty();
    (0..1 + usize::from(has_missing)).map(move |pass| {
        let left = if pass == 1 { missing } else { Moments::default() };
        (left, has_missing.then_some(pass == 1))
    })
}

/// Whether (√a + √b)² is at least `limit`. It is at most 2 (a + b), which mostly saves the roots.
#[inline(always)]
fn reaches(a: f64, b: f64, limit: f64) -> bool {
    2.0 * (a + b) >= limit && a + b + 2.0 * a.sqrt() * b.sqrt() >= limit
}

/// The distinct `features` in increasing order, in which their bins lie in memory.
fn in_order(features: &[u32], n_features: usize) -> Result<Vec<u32>> {
    let mut words: Vec<u64> = memory::zeros(n_features.div_ceil(64))?;
    for &feature in features {
        words[feature as usize / 64] |= 1 << (feature % 64);
    }
    let mut sorted = memory::with_capacity(features.len())?;
    for (first, word) in (0..).step_by(64).zip(words) {
        sorted.extend(set_bits(word).map(|bit| first + bit as u32));
    }
    Ok(sorted)
}
