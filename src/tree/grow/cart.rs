//! CART's choice of a test: the two-way split, among some features drawn at random, that lowers the
//! impurity most.

use super::ranks::{Keys, Ranks};
use super::scan::{Cut, Limits, Search};
use super::{Choice, Grower, Probe, Rule, Task, Workspace, small, subsets};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::tree::Method;
use crate::{Context, Result};

/// What trying a feature found.
enum Trial {
    Constant,
    /// No split satisfies the limits.
    Barred,
    Split(Choice),
}

pub(super) fn choose(
    grower: &Grower,
    task: &mut Task,
    min_weight: f64,
    work: &mut Workspace,
    ctx: Context,
) -> Result<Option<Choice>> {
    let (
        Grower { params, ranks, .. },
        Workspace { stats, probe, panel, features, swaps, place_of },
    ) = (grower, work);
    let (d, samples) = (features.len(), &task.samples[..]);
    let limits = Limits {
        count: params.min_samples_leaf.max(1),
        weight: min_weight,
        direction: 0,
        bounds: task.bounds,
    };
    let (search, mut rng) = (Search { stats, samples, limits }, Rng::new(task.seed));
    ranks.mark_absent(samples, &mut task.constant);
    let try_feature = |feature: u32, probe: &mut Probe| {
        let direction = params.monotonic.get(feature as usize).copied().unwrap_or(0);
        let search = Search { limits: Limits { direction, ..limits }, ..search };
        ranks.gather(feature as usize, samples, place_of, &mut probe.keys);
        let mut rng = (params.method == Method::Random)
            .then(|| Rng::new(Rng::derive(task.seed, feature as usize)));
        trial(ranks, search, feature as usize, rng.as_mut(), probe)
    };

    let (mut best, mut any_varies, mut drawn): (Option<Choice>, _, _) = (None, false, 0);
    let margin = stats.margin();
    // No later feature can beat a split that leaves no impurity, as most in small nodes do.
    let perfect = stats.impurity * stats.weight * stats.n_outputs as f64 - 0.5 * margin;
    let is_free = limits.count == 1 && min_weight == 0.0 && params.monotonic.is_empty();
    let is_small =
        is_free && params.method == Method::Best && ranks.is_plain && small::suits(stats, samples);
    swaps.clear();
    while drawn < d && !any_varies {
        // A partial shuffle, undone below so that no node depends on which came before it.
        let (mut open, end) = (drawn, d.min(params.max_features.max(drawn + 1)));
        for place in drawn..end {
            let other = place + rng.below(d - place);
            features.swap(place, other);
            swaps.push((place, other));
            if task.constant[features[place] as usize / 64] >> (features[place] % 64) & 1 == 0 {
                features.swap(open, place);
                swaps.push((open, place));
                open += 1;
            }
        }
        let batch = &features[drawn..open];
        drawn = end;
        let mut note = |feature: u32, trial: Trial| match trial {
            Trial::Constant => task.constant[feature as usize / 64] |= 1 << (feature % 64),
            Trial::Split(choice)
                if best.as_ref().is_none_or(|best| choice.gain > best.gain + margin) =>
            {
                (best, any_varies) = (Some(choice), true);
            }
            _ => any_varies = true,
        };
        let ctx = ctx.for_work(8 * samples.len() * batch.len());
        if is_small {
            small::search(ranks, stats, samples, batch, panel, |feature, cut| {
                let choice = |cut: Cut| Choice {
                    feature: feature as usize,
                    gain: cut.gain,
                    rule: Rule::Cut { cut, threshold: None },
                };
                note(feature, cut.map_or(Trial::Constant, |cut| Trial::Split(choice(cut))));
            });
        } else if ctx.threads() > 1 {
            let parts = chunks(batch.len(), batch.len().div_ceil(8 * ctx.threads()));
            let trials = ctx.map_with(parts, Probe::default, |probe, part| {
                batch[part]
                    .iter()
                    .map(|&feature| ctx.check().map(|()| try_feature(feature, probe)))
                    .collect::<Result<Vec<_>>>()
            })?;
            batch
                .iter()
                .zip(trials.into_iter().flatten())
                .for_each(|(&feature, trial)| note(feature, trial));
        } else {
            for &feature in batch {
                if samples.len() > 4096 {
                    ctx.check()?;
                }
                let trial = try_feature(feature, probe);
                let is_perfect = matches!(&trial, Trial::Split(choice) if choice.gain >= perfect);
                note(feature, trial);
                if is_perfect {
                    break;
                }
            }
        }
    }
    swaps.iter().rev().for_each(|&(a, b)| features.swap(a, b));
    Ok(best)
}

/// The best split of a feature whose keys are in `probe`, or with `rng` a random one.
fn trial(
    ranks: &Ranks,
    search: Search,
    feature: usize,
    rng: Option<&mut Rng>,
    probe: &mut Probe,
) -> Trial {
    let Probe { keys, scratch } = probe;
    if keys.is_constant(search.samples.len()) {
        return Trial::Constant;
    }
    let by_cut = |cut: Cut, threshold| (cut.gain, Rule::Cut { cut, threshold });
    let found = match rng {
        _ if ranks.columns[feature].is_categorical => subsets::split(search, keys, rng, scratch)
            .map(|(gain, left)| (gain, Rule::Subset(left))),
        None => search.best_cut(keys, scratch).map(|cut| by_cut(cut, None)),
        Some(rng) => {
            let (below, missing_left, threshold) = draw_cut(ranks, search, feature, keys, rng);
            let cut = search.best_cut(keys, scratch);
            cut.map(|cut| by_cut(Cut { below, missing_left, ..cut }, Some(threshold)))
        }
    };
    found.map_or(Trial::Barred, |(gain, rule)| Trial::Split(Choice { feature, gain, rule }))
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
    let (samples, missing) = (search.samples, keys.missing);
    keys.expand(samples.len());
    let known = keys.keys.iter().map(|&key| if key == missing { 0 } else { key });
    let (mut below, last) =
        (keys.keys.iter().fold(missing, |first, &key| first.min(key)), known.fold(0, u32::max));
    let has_missing = keys.keys.contains(&missing);
    let (mut threshold, mut missing_left) = (f64::INFINITY, false);
    if below < last {
        let [least, greatest] =
            [below, last].map(|rank| ranks.value_among(feature, rank, samples, &keys.keys));
        let share = rng.uniform();
        threshold = (least * (1.0 - share) + greatest * share).clamp(least, greatest.next_down());
        missing_left = rng.below(2) == 1;
        // Each value that is looked up narrows the ranks that are still in doubt.
        let mut above = last;
        for (&key, sample) in keys.keys.iter().zip(samples) {
            if key.wrapping_sub(below + 1) < above - below - 1 {
                *(if ranks.value(feature, key, sample.row) <= threshold {
                    &mut below
                } else {
                    &mut above
                }) = key;
            }
        }
    }
    keys.keys.iter_mut().for_each(|key| {
        *key = u32::from(if *key == missing { !missing_left } else { *key > below })
    });
    keys.missing = 2;
    (below, has_missing.then_some(missing_left), threshold)
}
