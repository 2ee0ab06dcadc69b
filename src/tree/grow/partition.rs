//! From a chosen rule on ranks to the test on values that the tree keeps, and the children's rows.

use super::ranks::{Keys, Ranks};
use super::{Choice, Rule, Sample};
use crate::simd::{set_bits, vectorized};
use crate::tree::{Missing, Test};

/// The test, and the rows of each child in their old order. `keys` are those of the choice's
/// feature. If rows are `shared`, one that lacks the value goes to every child in part.
pub(super) fn partition(
    ranks: &Ranks,
    choice: Choice,
    samples: &[Sample],
    keys: &mut Keys,
    shared: bool,
) -> (Test, Vec<Vec<Sample>>) {
    keys.expand(samples.len());
    let (missing, keys) = (keys.missing, &keys.keys[..]);
    let side = |left: bool| if left { Missing::First } else { Missing::Second };
    match choice.rule {
        Rule::Cut { cut, threshold } => {
            let value = |rank| ranks.value_among(choice.feature, rank, samples, keys);
            let threshold = threshold.unwrap_or_else(|| {
                if cut.above == missing {
                    f64::INFINITY
                } else {
                    between(value(cut.below), value(cut.above))
                }
            });
            if shared {
                let children = deal(samples, keys, 2, |key| {
                    (key != missing).then_some(usize::from(key > cut.below))
                });
                return (Test::Threshold { threshold, missing: Missing::Shared }, children);
            }
            let also = if cut.missing_left == Some(true) { missing } else { cut.below };
            let children = halve(samples, keys, |key| (key <= cut.below) | (key == also));
            let missing = side(cut.missing_left.unwrap_or(children[0].len() > children[1].len()));
            (Test::Threshold { threshold, missing }, children)
        }
        Rule::Subset(left) => {
            let goes_left = |key: u32| left.binary_search(&key).is_ok();
            let children = halve(samples, keys, goes_left);
            let missing_left = if keys.contains(&missing) {
                goes_left(missing)
            } else {
                children[0].len() > children[1].len()
            };
            let mut levels: Vec<u32> = if missing_left {
                keys.iter().copied().filter(|&key| !goes_left(key)).collect()
            } else {
                left
            };
            levels.sort_unstable();
            levels.dedup();
            (Test::Subset { levels: levels.into(), missing: side(missing_left) }, children)
        }
        Rule::Branches(levels) => {
            let children = deal(samples, keys, levels.len(), |key| levels.binary_search(&key).ok());
            let levels =
                levels.iter().map(|&level| if level == missing { Test::MISSING } else { level });
            (Test::Branches { levels: levels.collect() }, children)
        }
    }
}

/// A threshold t with `low <= t < high`: their midpoint, unless that rounds up to `high`.
fn between(low: f64, high: f64) -> f64 {
    Some(low.midpoint(high)).filter(|&middle| middle < high).unwrap_or(low)
}

/// By bit masks, which no erratic branch and no computed store address can slow.
fn halve(samples: &[Sample], keys: &[u32], goes_left: impl Fn(u32) -> bool) -> Vec<Vec<Sample>> {
    let mask_of = |keys: &[u32]| {
        keys.iter().enumerate().fold(0, |mask, (bit, &key)| mask | u64::from(goes_left(key)) << bit)
    };
    let n_left = keys.iter().map(|&key| u32::from(goes_left(key))).sum::<u32>() as usize;
    let (mut left, mut right) =
        (Vec::with_capacity(n_left), Vec::with_capacity(keys.len() - n_left));
    vectorized!(_simd => for (samples, keys) in samples.chunks(64).zip(keys.chunks(64)) {
        let mask = mask_of(keys);
        left.extend(set_bits(mask).map(|place| samples[place]));
        right.extend(set_bits(!mask & u64::MAX >> (64 - keys.len())).map(|place| samples[place]));
    });
    vec![left, right]
}

/// A row with no `child` goes to each in proportion to the weight of the others there.
fn deal(
    samples: &[Sample],
    keys: &[u32],
    n_children: usize,
    child: impl Fn(u32) -> Option<usize>,
) -> Vec<Vec<Sample>> {
    let (mut children, mut lacking) = (vec![Vec::new(); n_children], Vec::new());
    for (&sample, &key) in samples.iter().zip(keys) {
        child(key).map_or(&mut lacking, |child| &mut children[child]).push(sample);
    }
    let weigh = |samples: &Vec<Sample>| samples.iter().map(|sample| sample.weight).sum::<f64>();
    let known: f64 = children.iter().map(weigh).sum();
    for child in &mut children {
        let share = weigh(child) / known;
        let parts =
            lacking.iter().map(|sample| Sample { weight: share * sample.weight, ..*sample });
        child.extend(parts.filter(|part| part.weight > 0.0));
    }
    children
}
