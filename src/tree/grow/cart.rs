//! CART's choice of a test: the two-way split, among some features drawn at random, that lowers the
//! impurity most.

use super::candidate::{SplitCandidate, SplitKind};
use super::deck::Deck;
use super::grower::Grower;
use super::node::PendingNode;
use super::ranks::{Keys, Ranks};
use super::restraint::Verdict;
use super::scan::{Cut, Limits, Search};
use super::subsets::Subset;
use super::threshold::on_rounding_edge;
use super::workspace::{SearchScratch, Workspace};
use super::{abreast, given, level_bins, subsets};
use crate::rng::Rng;
use crate::simd::sort::LANES;
use crate::tree::{Criterion, Method, Params};
use crate::{Context, Result, memory};

/// In a node of no more rows, one of the first few features is likely to leave no impurity, and
/// sorting costs nothing to speak of.
const TINY: usize = 8;

/// A node with more targets or more features looks for Ctrl-C between its features.
const CHECKED_SIZE: usize = 4096;

/// The features that a larger node draws at a time.
const HAND: usize = 4 * LANES;

/// What trying a feature found.
pub(super) enum Trial {
    Constant,
    /// No split satisfies the limits.
    Barred,
    /// There is no evidence that the feature's levels matter, so its draw does not count. It has a split
    /// only where that is [tolerated](Verdict::Tolerated).
    Unproven(Option<SplitCandidate>),
    Split(SplitCandidate),
}

impl Trial {
    /// Of a feature that varies, given its best cut.
    pub fn of(feature: usize, cut: Option<Cut>) -> Self {
        let choice = |cut: Cut| SplitCandidate {
            feature,
            gain: cut.gain,
            rule: SplitKind::Cut { cut, threshold: None },
        };
        cut.map_or(Self::Barred, |cut| Self::Split(choice(cut)))
    }
}

/// How features are tried: one alone, or up to eight in the lanes of a vector.
#[derive(Clone, Copy)]
enum Way {
    Alone,
    Categorical,
    Sorted,
    TwoValued,
    Random,
}

/// Whether features of plain data can share a vector.
fn has_lanes(params: &Params) -> bool {
    params.monotonic.is_empty() && params.criterion != Criterion::AbsoluteError
}

/// Whether dense numbers are read as they are, and need no ranks.
pub(super) fn reads_values(params: &Params) -> bool {
    params.method == Method::Random && has_lanes(params)
}

/// A node, and all that trying its features needs.
#[derive(Clone, Copy)]
struct Node<'a> {
    grower: &'a Grower<'a>,
    search: Search<'a>,
    place_of: &'a [u32],
    seed: u64,
}

pub(super) fn choose(
    grower: &Grower,
    task: &mut PendingNode,
    min_weight: f64,
    work: &mut Workspace,
    ctx: Context,
) -> Result<Option<SplitCandidate>> {
    let Grower { params, ranks, .. } = grower;
    let Workspace { stats, probe, deck, place_of, .. } = work;
    let d = ranks.x.n_cols();
    let samples = &task.samples[..];
    let limits = Limits {
        count: params.min_samples_leaf.max(1),
        weight: min_weight,
        direction: 0,
        bounds: task.bounds,
    };
    let search = Search { stats, samples, limits, ctx: &ctx };
    let node = Node { grower, search, place_of, seed: task.seed };
    ranks.mark_absent(samples, &mut task.constant)?;
    let differences = ranks.differences(samples);
    probe.panel.forget();
    deck.reset(task.seed);

    // No later feature can beat a split that leaves no impurity, as most in small nodes do.
    let margin = stats.margin();
    let perfect = stats.impurity * stats.weight * stats.n_outputs as f64 - 0.5 * margin;
    let mut lead = Lead { best: None, any_varies: false, n_unproven: 0, margin };
    let ctx = ctx.for_work(8 * samples.len() * params.max_features.min(d));
    let is_shared = ctx.threads() > 1 && samples.len() > TINY;
    let size = if is_shared {
        d
    } else if samples.len() > TINY {
        HAND
    } else if samples.len() <= 3 && ranks.has_categories {
        // Categories share no vector, and the first feature that varies is likely to be the last.
        1
    } else {
        LANES
    };
    let mut most = d.min(params.max_features);
    while !lead.reaches(perfect) {
        // Unproven features are replaced only now, so that the draws are the same at any thread count.
        if deck.n_drawn() >= most {
            most = d.min(params.max_features.saturating_add(lead.n_unproven));
        }
        if deck.n_drawn() >= if lead.any_varies { most } else { d } {
            break;
        } else if deck.n_drawn() > CHECKED_SIZE && deck.n_drawn() < most {
            ctx.check_interrupt()?;
        }
        let is_marked =
            |feature: u32| task.constant[feature as usize / 64] >> (feature % 64) & 1 == 1;
        // Past `max_features`, the draws go on only to the first feature that varies.
        let (size, most) = if deck.n_drawn() < most { (size, most) } else { (1, d) };
        match &differences {
            Some(differences) => deck.deal(size, most, |feature| differences.is_constant(feature)),
            None => deck.deal(size, most, is_marked),
        }
        if !is_shared {
            let mut note = |feature, trial| lead.note(feature, trial, deck, &mut task.constant);
            node.plan(deck.hand(), |way, features| node.try_out(way, features, probe, &mut note))?;
            continue;
        }
        let mut parts = Vec::new();
        let mut planned = Vec::new();
        for (turn, hand) in deck.hand().chunks(HAND).enumerate() {
            node.plan(hand, |way, features| {
                memory::push(
                    &mut parts,
                    (turn, way, planned.len()..planned.len() + features.len()),
                )?;
                memory::extend(&mut planned, features.iter().copied())
            })?;
        }
        let tasks = parts.chunks(parts.len().div_ceil(8 * ctx.threads()).max(1));
        let trials = ctx.map_with(tasks, SearchScratch::default, |probe, parts| {
            let mut trials = Vec::new();
            for (turn, way, part) in parts {
                memory::reserve(&mut trials, part.len())?;
                node.try_out(*way, &planned[part.clone()], probe, |feature, trial| {
                    trials.push((*turn, feature, trial))
                })?;
            }
            Ok(trials)
        })?;
        // They count only up to the hand at which one thread would have stopped.
        let mut last_turn = 0;
        for (turn, feature, trial) in trials.into_iter().flatten() {
            if std::mem::replace(&mut last_turn, turn) != turn && lead.reaches(perfect) {
                break;
            }
            lead.note(feature, trial, deck, &mut task.constant);
        }
    }
    Ok(lead.best)
}

/// The best split so far. Of those whose gains are within the margin, the first drawn wins.
struct Lead {
    best: Option<SplitCandidate>,
    any_varies: bool,
    n_unproven: usize,
    margin: f64,
}

impl Lead {
    fn reaches(&self, gain: f64) -> bool {
        self.best.as_ref().is_some_and(|best| best.gain >= gain)
    }

    #[inline(always)]
    fn note(&mut self, feature: u32, trial: Trial, deck: &Deck, constant: &mut [u64]) {
        self.any_varies |= matches!(trial, Trial::Barred | Trial::Split(_));
        self.n_unproven += usize::from(matches!(trial, Trial::Unproven(_)));
        let beats = |new: &SplitCandidate, best: &SplitCandidate| {
            let is_earlier = deck.turn(new.feature) < deck.turn(best.feature);
            new.gain > best.gain + if is_earlier { -self.margin } else { self.margin }
        };
        match trial {
            Trial::Constant => constant[feature as usize / 64] |= 1 << (feature % 64),
            Trial::Split(choice) | Trial::Unproven(Some(choice))
                if self.best.as_ref().is_none_or(|best| beats(&choice, best)) =>
            {
                self.best = Some(choice);
            }
            _ => {}
        }
    }
}

impl Node<'_> {
    /// Calls `each` with parts of up to [`HAND`] features, and the quickest way to try each.
    #[inline(always)]
    fn plan(self, hand: &[u32], mut each: impl FnMut(Way, &[u32]) -> Result<()>) -> Result<()> {
        let Grower { params, ranks, .. } = self.grower;
        let search = self.search;
        let mut numeric;
        let mut hand = hand;
        if ranks.has_categories {
            numeric = [0; HAND];
            let mut n_numeric = 0;
            for &feature in hand {
                if ranks.columns[feature as usize].is_categorical {
                    each(Way::Categorical, &[feature])?;
                } else {
                    numeric[n_numeric] = feature;
                    n_numeric += 1;
                }
            }
            hand = &numeric[..n_numeric];
        }
        if reads_values(params) && !ranks.x.is_sparse() {
            return hand.chunks(LANES).try_for_each(|features| each(Way::Random, features));
        } else if !(ranks.is_plain && has_lanes(params)) {
            return hand.chunks(1).try_for_each(|feature| each(Way::Alone, feature));
        }
        let sorts = abreast::serves(search.stats);
        if sorts && search.samples.len() <= TINY && ranks.x.n_rows() < 1 << 29 {
            return hand.chunks(LANES).try_for_each(|features| each(Way::Sorted, features));
        }
        let mut kinds = [[0; HAND]; 2];
        let mut lens = [0; 2];
        for &feature in hand {
            let kind = usize::from(ranks.is_two_valued(feature));
            kinds[kind][lens[kind]] = feature;
            lens[kind] += 1;
        }
        kinds[1][..lens[1]]
            .chunks(LANES)
            .try_for_each(|features| each(Way::TwoValued, features))?;
        for features in kinds[0][..lens[0]].chunks(LANES) {
            if sorts && abreast::pays(ranks, search, features) {
                each(Way::Sorted, features)?;
            } else {
                features.chunks(1).try_for_each(|feature| each(Way::Alone, feature))?;
            }
        }
        Ok(())
    }

    fn try_out(
        self,
        way: Way,
        features: &[u32],
        probe: &mut SearchScratch,
        mut note: impl FnMut(u32, Trial),
    ) -> Result<()> {
        let Grower { params, ranks, .. } = self.grower;
        let search = self.search;
        if search.samples.len() * search.stats.n_outputs > CHECKED_SIZE {
            search.ctx.check_interrupt()?;
        }
        let rng = |feature: u32| Rng::new(Rng::derive_seed(self.seed, feature as usize));
        match way {
            Way::Sorted => probe.panel.try_features(ranks, search, features, note),
            Way::TwoValued => given::try_two_valued(ranks, search, features, probe, note),
            Way::Random => given::try_random(ranks, search, features, rng, probe, note),
            Way::Categorical => {
                let rng = (params.method == Method::Random).then(|| rng(features[0]));
                note(features[0], self.try_categorical(features[0] as usize, rng, probe)?);
                Ok(())
            }
            Way::Alone => {
                let feature = features[0] as usize;
                let direction = params.monotonic.get(feature).copied().unwrap_or(0);
                let search = Search { limits: Limits { direction, ..search.limits }, ..search };
                let column = &ranks.columns[feature];
                let found = if let (Some(bytes), Method::Best) = (column.bytes(), params.method)
                    && search.is_crowded(column.n_values)
                {
                    let cut =
                        search.best_cut_of_bytes(bytes, column.n_values, &mut probe.scratch)?;
                    cut.map_or(Trial::Constant, |cut| Trial::of(feature, cut))
                } else {
                    ranks.gather(feature, search.samples, self.place_of, &mut probe.keys)?;
                    if probe.keys.is_constant(search.samples.len()) {
                        Trial::Constant
                    } else {
                        let mut rng = (params.method == Method::Random).then(|| rng(features[0]));
                        trial(ranks, search, feature, rng.as_mut(), probe)?
                    }
                };
                note(features[0], found);
                Ok(())
            }
        }
    }

    /// The best split of a categorical feature, or with `rng` a random one.
    fn try_categorical(
        self,
        feature: usize,
        rng: Option<Rng>,
        probe: &mut SearchScratch,
    ) -> Result<Trial> {
        let Grower { ranks, restraints, .. } = self.grower;
        let search = self.search;
        let choice = |subset: Subset, discount: f64| SplitCandidate {
            feature,
            gain: discount * subset.gain,
            rule: SplitKind::Subset(subset),
        };
        let Search { stats, samples, ctx, .. } = search;
        let has_bins = rng.is_none() && level_bins::serves(search, ranks.columns[feature].n_values);
        if has_bins
            && restraints.is_free(feature)
            && let Some(levels) = ranks.bytes_for(feature, samples)
        {
            let rows = samples.iter().map(|sample| (levels[sample.row as usize].into(), sample));
            if probe.level_bins.fill(search, rows) < 2 {
                return Ok(Trial::Constant);
            }
            let subset = probe.level_bins.best_split(search, &mut probe.scratch)?;
            return Ok(subset.map_or(Trial::Barred, |subset| Trial::Split(choice(subset, 1.0))));
        }
        let verdict = restraints.judge(ranks, feature, samples, stats, probe, *ctx)?;
        let SearchScratch { keys, level_bins, scratch, .. } = probe;
        let split = || {
            if !has_bins {
                return subsets::split(search, keys, rng, scratch);
            }
            level_bins.fill(search, keys.keys.iter().copied().zip(samples));
            level_bins.best_split(search, scratch)
        };
        Ok(match verdict {
            Verdict::Constant => Trial::Constant,
            Verdict::Refused => Trial::Unproven(None),
            Verdict::Tolerated => Trial::Unproven(split()?.map(|subset| choice(subset, 1.0))),
            Verdict::Admitted { discount } => {
                split()?.map_or(Trial::Barred, |subset| Trial::Split(choice(subset, discount)))
            }
        })
    }
}

/// The best split of a numeric feature whose keys are in `probe` and vary, or with `rng` a random one.
fn trial(
    ranks: &Ranks,
    search: Search,
    feature: usize,
    rng: Option<&mut Rng>,
    probe: &mut SearchScratch,
) -> Result<Trial> {
    let SearchScratch { keys, scratch, .. } = probe;

    let by_cut = |cut: Cut, threshold| (cut.gain, SplitKind::Cut { cut, threshold });
    let found = match rng {
        None => search.best_cut(keys, scratch)?.map(|cut| by_cut(cut, None)),
        Some(rng) => {
            let (below, missing_left, threshold) = draw_cut(ranks, search, feature, keys, rng);
            let cut = search.best_cut(keys, scratch)?;
            cut.map(|cut| by_cut(Cut { below, missing_left, ..cut }, Some(threshold)))
        }
    };
    Ok(found
        .map_or(Trial::Barred, |(gain, rule)| Trial::Split(SplitCandidate { feature, gain, rule })))
}

/// A threshold of at least `least` and below `greatest`, and whether missing values go left. Where there
/// is none between, all values go left and missing ones right.
#[inline(always)]
pub(super) fn draw_split(least: f64, greatest: f64, rng: impl FnOnce() -> Rng) -> (f64, bool) {
    if least >= greatest {
        return (f64::INFINITY, false);
    }
    let mut rng = rng();
    let share = rng.uniform();
    let threshold = (least * (1.0 - share) + greatest * share).clamp(least, greatest.next_down());
    (threshold, rng.below(2) == 1)
}

/// Draws a threshold between the least value and the greatest, and a side for missing values, and
/// replaces `keys` with the sides. Returns the last rank on the left, that side, and the threshold.
fn draw_cut(
    ranks: &Ranks,
    search: Search,
    feature: usize,
    keys: &mut Keys,
    rng: &mut Rng,
) -> (u32, Option<bool>, f64) {
    let samples = search.samples;
    let missing = keys.missing;
    let common = keys.common.filter(|_| keys.keys.len() < samples.len());
    let all = keys.keys.iter().copied().chain(common);
    let known = all.clone().map(|key| if key == missing { 0 } else { key });
    let mut below = all.clone().fold(missing, u32::min);
    let last = known.fold(0, u32::max);
    let has_missing = all.fold(0, u32::max) == missing;
    let mut threshold = f64::INFINITY;
    let mut missing_left = false;
    if below < last {
        let value = |rank| ranks.value_among(feature, rank, samples, keys);
        (threshold, missing_left) = draw_split(value(below), value(last), || rng.clone());
        // Each value that is looked up narrows the ranks that are still in doubt.
        let mut above = last;
        let mut narrow = |key: u32, value: &dyn Fn() -> f64| {
            if key.wrapping_sub(below + 1) < above - below - 1 {
                *(if value() <= threshold { &mut below } else { &mut above }) = key;
            }
        };
        common.into_iter().for_each(|key| narrow(key, &|| value(key)));
        for (entry, &key) in keys.keys.iter().enumerate() {
            narrow(key, &|| ranks.value(feature, key, samples[keys.place(entry)].row));
        }
        threshold = on_rounding_edge(threshold, value(below), value(above));
    }
    keys.part(|key| if key == missing { !missing_left } else { key > below });
    (below, has_missing.then_some(missing_left), threshold)
}
