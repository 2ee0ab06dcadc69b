//! The best way to part the categories of a column in two. A missing value is one more category.
//!
//! For two classes, and for squared error or Poisson deviance of one output, the best parting is a
//! cut of the categories sorted by their mean (Breiman and others, 1984). Otherwise all partings of
//! a few categories are tried. Many are sorted along the first principal component of their class
//! shares or means (Coppersmith, Hong and Hosking, 1999), or by median, which is a heuristic.

use super::ranks::Keys;
use super::scan::{Cut, Scratch, Search};
use crate::data::weighted_median;
use crate::rng::Rng;
use crate::tree::{Criterion, Targets};

/// All partings are tried up to this many categories; fewer for absolute error, where each one
/// costs a pass over the rows.
const EXHAUSTIVE: usize = 12;
const EXHAUSTIVE_ABSOLUTE: usize = 8;

/// The categories that a node has, rising. Replaces `keys` with places among them.
fn present(keys: &mut Keys, len: usize) -> Vec<u32> {
    keys.expand(len);
    if keys.missing as usize > 8 * len {
        let mut levels = keys.keys.clone();
        levels.sort_unstable();
        levels.dedup();
        keys.keys
            .iter_mut()
            .for_each(|key| *key = levels.partition_point(|level| level < key) as u32);
        return levels;
    }
    let mut places = vec![u32::MAX; keys.missing as usize + 1];
    keys.keys.iter().for_each(|&key| places[key as usize] = 0);
    let levels: Vec<u32> =
        (0..=keys.missing).filter(|&level| places[level as usize] == 0).collect();
    levels.iter().zip(0..).for_each(|(&level, place)| places[level as usize] = place);
    keys.keys.iter_mut().for_each(|key| *key = places[*key as usize]);
    levels
}

/// The cut of the rows by `order`, which gives each category a key.
fn cut_by(search: Search, keys: &Keys, order: &[u32], scratch: &mut Scratch) -> Option<Cut> {
    let ordered = keys.keys.iter().map(|&place| order[place as usize]).collect();
    search.best_cut(
        &mut Keys { keys: ordered, missing: order.len() as u32, ..Keys::default() },
        scratch,
    )
}

/// The gain of the best parting, or with `rng` of a random one, and the categories that go left.
pub(super) fn split(
    search: Search,
    keys: &mut Keys,
    rng: Option<&mut Rng>,
    scratch: &mut Scratch,
) -> Option<(f64, Vec<u32>)> {
    let (Search { stats, samples, limits }, levels) = (search, present(keys, search.samples.len()));
    let (n, width) = (levels.len(), stats.totals.len());
    let left_of = |order: &[u32], cut: Cut| {
        (
            cut.gain,
            levels
                .iter()
                .zip(order)
                .filter(|&(_, &key)| key <= cut.below)
                .map(|(&level, _)| level)
                .collect(),
        )
    };
    if let Some(rng) = rng {
        let mut sides: Vec<u32> = (0..n).map(|_| rng.below(2) as u32).collect();
        if sides.iter().all(|&side| side == sides[0]) {
            sides[rng.below(n)] ^= 1;
        }
        return cut_by(search, keys, &sides, scratch).map(|cut| left_of(&sides, cut));
    }
    // The last category stays on the right, and the bits of a way's number plus one send others left.
    let (n_ways, sides_of) = ((1u32 << (n - 1).min(31)) - 1, |way: u32| {
        (0..n).map(|i| !(way + 1) >> i & 1).collect::<Vec<u32>>()
    });
    let mut means = vec![0.0; n];
    if let (Criterion::AbsoluteError, Targets::Values(values)) = (stats.criterion, stats.targets) {
        if n <= EXHAUSTIVE_ABSOLUTE {
            let cuts = (0..n_ways).map(sides_of).filter_map(|sides| {
                cut_by(search, keys, &sides, scratch).map(|cut| left_of(&sides, cut))
            });
            return cuts
                .reduce(|best, next| if next.0 > best.0 + stats.margin() { next } else { best });
        }
        let mut groups = vec![Vec::new(); n];
        for (sample, &place) in samples.iter().zip(&keys.keys) {
            groups[place as usize]
                .push((values.row(sample.row as usize).iter().sum(), sample.weight));
        }
        means = groups.iter_mut().map(|group| weighted_median(group)).collect();
    } else {
        let (mut bins, mut counts) = (vec![0.0; n * width], vec![0; n]);
        for (sample, &place) in samples.iter().zip(&keys.keys) {
            stats.spread(sample, |at, amount| bins[place as usize * width + at] += amount);
            counts[place as usize] += 1;
        }
        let sorts_exactly = stats.n_outputs == 1 && stats.classes.len() <= 2;
        // A limit on the leaves can rule out every cut of the sorted order.
        if n <= EXHAUSTIVE && !(sorts_exactly && limits.count <= 1 && limits.weight == 0.0) {
            // In Gray's order, one category changes sides from each way to the next.
            let (gray, mut count) = (|way: u32| (way + 1) ^ (way + 1) >> 1, 0);
            let left_side = |way: u32, bin: &mut [f64]| {
                let moved = (way + 1).trailing_zeros() as usize;
                let sign = if gray(way) >> moved & 1 == 1 { 1 } else { -1 };
                bin.iter_mut()
                    .zip(&bins[moved * width..])
                    .for_each(|(sum, part)| *sum += f64::from(sign) * part);
                count += sign * counts[moved];
                count as usize
            };
            let cut = search.best_of(0..n_ways, left_side, scratch)?;
            return Some(left_of(&sides_of(gray(cut.below) - 1), Cut { below: 0, ..cut }));
        }
        let axis = if sorts_exactly {
            (0..width).map(|at| f64::from(at == 1)).collect()
        } else {
            principal_axis(search, &bins)
        };
        for (mean, bin) in means.iter_mut().zip(bins.chunks_exact(width)) {
            *mean = bin.iter().zip(&axis).map(|(sum, along)| sum * along).sum::<f64>()
                / stats.weight_of(bin);
        }
    }
    let mut sorted: Vec<usize> = (0..n).collect();
    sorted.sort_by(|&a, &b| means[a].total_cmp(&means[b]));
    let mut order = vec![0; n];
    sorted.into_iter().zip(0..).for_each(|(place, key)| order[place] = key);
    cut_by(search, keys, &order, scratch).map(|cut| left_of(&order, cut))
}

/// The direction in which the categories' means vary most, by power iteration.
fn principal_axis(search: Search, bins: &[f64]) -> Vec<f64> {
    let (stats, width) = (search.stats, search.stats.totals.len());
    let deviation = |bin: &[f64]| -> Vec<f64> {
        let weight = stats.weight_of(bin);
        bin.iter()
            .zip(&stats.totals)
            .map(|(sum, total)| weight.sqrt() * (sum / weight - total / stats.weight))
            .collect()
    };
    let deviations: Vec<Vec<f64>> = bins.chunks_exact(width).map(deviation).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut axis = deviations
        .iter()
        .max_by(|a, b| dot(a, a).total_cmp(&dot(b, b)))
        .cloned()
        .unwrap_or_default();
    for _ in 0..16 {
        let (length, mut next) =
            (dot(&axis, &axis).sqrt().max(f64::MIN_POSITIVE), vec![0.0; width]);
        for deviation in &deviations {
            let along = dot(deviation, &axis) / length;
            next.iter_mut().zip(deviation).for_each(|(sum, value)| *sum += along * value);
        }
        axis = next;
    }
    axis
}
