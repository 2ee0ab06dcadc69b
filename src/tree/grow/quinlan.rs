//! ID3's and C4.5's choice of a test (Quinlan, 1986, 1993 and 1996).
//!
//! A categorical feature has a branch for each category, and a numeric one the threshold of
//! greatest information gain. ID3 takes the feature of greatest gain, and counts a missing category
//! as one more.
//!
//! C4.5 takes the greatest *gain ratio*, the gain over the entropy of the branches' sizes, among
//! the tests of at least average gain. It measures gain on the rows that have the value, times
//! their share; counts the others as one more branch in the ratio; and charges a threshold for the
//! choice among its candidates.

use super::scan::{Cut, sort};
use super::stats::Stats;
use super::sweep::x_log_x;
use super::{Choice, Grower, Probe, Rule, Sample, Workspace};
use crate::tree::Method;
use crate::{Context, Result};

/// A test, whose `gain` is in bits times weight, and the information of its branches likewise.
struct Candidate {
    choice: Choice,
    split_information: f64,
}

/// Weight times entropy, of a set whose parts have `weights`.
fn information(weights: impl Iterator<Item = f64> + Clone) -> f64 {
    x_log_x(weights.clone().sum()) - weights.map(x_log_x).sum::<f64>()
}

pub(super) fn choose(
    grower: &Grower,
    samples: &[Sample],
    work: &Workspace,
    ctx: Context,
) -> Result<Option<Choice>> {
    let (stats, d, is_id3) =
        (&work.stats, grower.ranks.columns.len(), grower.params.method == Method::Id3);
    let trials =
        ctx.for_work(32 * samples.len() * d).map_with(0..d, Probe::default, |probe, feature| {
            grower.ranks.gather(feature, samples, &work.place_of, &mut probe.keys);
            Ok(if probe.keys.is_constant(samples.len()) {
                None
            } else {
                candidate(grower, feature, samples, stats, probe)
            })
        })?;
    let margin = stats.margin();
    // ID3 goes on through tests of no gain, as parity needs.
    let candidates: Vec<Candidate> =
        trials.into_iter().flatten().filter(|c| is_id3 || c.choice.gain > margin).collect();
    let average = candidates.iter().map(|c| c.choice.gain).sum::<f64>() / candidates.len() as f64;
    let worth = |c: &Candidate| {
        c.choice.gain * if is_id3 { 1.0 } else { stats.weight / c.split_information }
    };
    let eligible = candidates.into_iter().filter(|c| is_id3 || c.choice.gain >= average - margin);
    Ok(eligible
        .reduce(|best, next| if worth(&next) > worth(&best) + margin { next } else { best })
        .map(|c| c.choice))
}

fn candidate(
    grower: &Grower,
    feature: usize,
    samples: &[Sample],
    stats: &Stats,
    probe: &mut Probe,
) -> Option<Candidate> {
    let (keys, is_id3) = (&mut probe.keys, grower.params.method == Method::Id3);
    let is_categorical = grower.ranks.columns[feature].is_categorical;
    keys.expand(samples.len());
    let counts = |key: u32| key != keys.missing || (is_id3 && is_categorical);
    let mut order: Vec<u64> = keys
        .keys
        .iter()
        .zip(0..)
        .filter(|&(&key, _)| counts(key))
        .map(|(&key, place)| u64::from(key) << 32 | place)
        .collect();
    sort(&mut order, keys.missing, &mut Vec::new());
    let add = |entries: &[u64], classes: &mut [f64]| {
        entries
            .iter()
            .map(|&entry| &samples[entry as u32 as usize])
            .for_each(|sample| classes[sample.place as usize] += sample.weight);
    };
    let mut known = vec![0.0; stats.classes.len()];
    add(&order, &mut known);
    let (weight, before) = (known.iter().sum::<f64>(), information(known.iter().copied()));
    let groups: Vec<&[u64]> = order.chunk_by(|a, b| a >> 32 == b >> 32).collect();
    let (key, least) = (
        |group: &[u64]| (group[0] >> 32) as u32,
        grower.params.min_samples_leaf as f64 * (1.0 - 1e-9),
    );

    let (mut classes, mut sizes) = (vec![0.0; known.len()], Vec::new());
    let (gain, rule) = if is_categorical {
        let mut after = 0.0;
        for group in &groups {
            classes.fill(0.0);
            add(group, &mut classes);
            after += information(classes.iter().copied());
            sizes.push(classes.iter().sum());
        }
        sizes.iter().filter(|&&size| size >= least).nth(1)?;
        (before - after, Rule::Branches(groups.iter().map(|group| key(group)).collect()))
    } else {
        let (mut best, mut n_cuts): (Option<Cut>, _) = (None, 0.0);
        for pair in groups.windows(2) {
            add(pair[0], &mut classes);
            let left: f64 = classes.iter().sum();
            if left.min(weight - left) >= least {
                n_cuts += 1.0;
                let right = known.iter().zip(&classes).map(|(known, left)| known - left);
                let gain = before - information(classes.iter().copied()) - information(right);
                if best.is_none_or(|best| gain > best.gain + stats.margin()) {
                    best = Some(Cut {
                        gain,
                        below: key(pair[0]),
                        above: key(pair[1]),
                        missing_left: None,
                        middle: 0.0,
                    });
                    sizes = vec![left, weight - left];
                }
            }
        }
        (
            best?.gain - if is_id3 { 0.0 } else { f64::log2(n_cuts) },
            Rule::Cut { cut: best?, threshold: None },
        )
    };
    sizes.push((stats.weight - weight).max(0.0));
    Some(Candidate {
        choice: Choice { feature, gain, rule },
        split_information: information(sizes.iter().copied()),
    })
}
