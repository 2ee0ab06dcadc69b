//! Whether the levels of a column tell anything about the targets in a node.
//!
//! The levels' means differ even if the column is noise, because each row pulls its own level's mean
//! towards itself. So only *pairs* of different rows in one level are evidence. The sum of the products
//! of their residuals estimates the true sum of squares between levels, and is near zero for noise.
//! The squares of the same products estimate its variance, so that no single pair, however heavy or
//! rare, can pass for proof. A bootstrap's repeats are one row of a greater weight, and make no pair.
//!
//! A class's residual is its indicator less the node's class shares. A quantity is replaced by its
//! rank, so that a wild value hides nothing. The cost is O(rows) for each output.

use super::node::NodeSample;
use super::ranks::{ordered_bits, sort_interruptibly};
use super::stats::Stats;
use crate::data::Weights;
use crate::{Context, MatrixView, Result, memory};

/// Sums over the levels of a node, for one output.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// The sum of squares between the levels' means.
    pub observed: f64,
    /// The estimate, from pairs of rows, of how much of that is real.
    pub real: f64,
    /// The variance of that estimate if the column is noise.
    variance: f64,
}

impl Evidence {
    /// Whether the real sum of squares is more than `bar` standard errors above zero.
    pub fn exceeds(&self, bar: f64) -> bool {
        self.real > bar * self.variance.max(0.0).sqrt()
    }

    fn add(&mut self, level: &Level) {
        if level.pair_weight > 0.0 {
            // The weighted mean of the products estimates the square of the level's true mean.
            let factor = level.weight / level.pair_weight;
            self.observed += (level.own + 2.0 * level.products) / level.weight;
            self.real += factor * level.products;
            self.variance += factor * (factor * level.squared_products);
        }
    }
}

/// Sums over the rows of one level, and over its pairs of rows. Residuals are weighted.
#[derive(Default)]
struct Level {
    weight: f64,
    /// The products of the weights of each pair.
    pair_weight: f64,
    /// The product of each residual with itself.
    own: f64,
    products: f64,
    squared_products: f64,
}

impl Level {
    #[inline(always)]
    fn add_weight(&mut self, weight: f64) {
        self.pair_weight += weight * self.weight;
        self.weight += weight;
    }
}

/// The evidence of `levels`, each of which lists its rows, about a `score` of the given `mean`.
pub(super) fn of_scores<'s>(
    levels: impl Iterator<Item = impl Iterator<Item = &'s NodeSample>>,
    stats: &Stats,
    mean: f64,
    score: impl Fn(&NodeSample) -> f64,
) -> Evidence {
    let scale = stats.weight.recip();
    let mut evidence = Evidence::default();
    for rows in levels {
        let mut level = Level::default();
        let mut sum = 0.0;
        for sample in rows {
            let weight = scale * sample.weight;
            let residual = weight * (score(sample) - mean);
            level.products += residual * sum;
            level.squared_products += residual * residual * level.own;
            level.own += residual * residual;
            level.add_weight(weight);
            sum += residual;
        }
        evidence.add(&level);
    }
    evidence
}

/// The weighted mean of a `score`. If all are equal, it is exactly that, and so leaves no residuals.
pub(super) fn mean_of(
    samples: &[NodeSample],
    stats: &Stats,
    score: impl Fn(&NodeSample) -> f64,
) -> f64 {
    let origin = score(&samples[0]);
    let total: f64 = samples.iter().map(|sample| sample.weight * (score(sample) - origin)).sum();
    origin + total / stats.weight
}

/// Sums over the rows of one class in the level at hand.
#[derive(Clone, Copy, Default)]
pub(super) struct Class {
    weight: f64,
    squared_weight: f64,
}

/// As [`of_scores`], about the classes of an `output`. `classes` has a zero for each place of a bin, and
/// is left so.
///
/// With class shares p, the product of two residuals is [a = b] - q(a) - q(b) for classes a and b, where
/// q(a) = p(a) - Σ p² / 2. So a few running sums give each row's products with all before it.
pub(super) fn of_classes<'s>(
    levels: impl Iterator<Item = impl Iterator<Item = &'s NodeSample> + Clone>,
    samples: &[NodeSample],
    stats: &Stats,
    output: usize,
    classes: &mut [Class],
) -> Evidence {
    let scale = stats.weight.recip();
    let place = |sample: &NodeSample| stats.place_of_class(sample, output);
    let share = |sample: &NodeSample| scale * stats.totals[place(sample)];
    let purity: f64 = samples.iter().map(|sample| scale * sample.weight * share(sample)).sum();
    let mut evidence = Evidence::default();
    if samples.iter().all(|sample| place(sample) == place(&samples[0])) {
        return evidence;
    }
    for rows in levels {
        let mut level = Level::default();
        let mut sum_of_q = 0.0;
        // These are the sums of the squared weight times 1, q and q².
        let mut moments = [0.0; 3];
        for sample in rows.clone() {
            let weight = scale * sample.weight;
            let square = weight * weight;
            let q = share(sample) - 0.5 * purity;
            let class = &mut classes[place(sample)];
            let of_any_class = q * q * moments[0] + 2.0 * q * moments[1] + moments[2];
            level.products += weight * (class.weight - q * level.weight - sum_of_q);
            level.squared_products +=
                square * (class.squared_weight * (1.0 - 4.0 * q) + of_any_class);
            level.own += square * (1.0 - 2.0 * q);
            level.add_weight(weight);
            class.weight += weight;
            class.squared_weight += square;
            sum_of_q += weight * q;
            moments = [moments[0] + square, moments[1] + square * q, moments[2] + square * q * q];
        }
        rows.for_each(|sample| classes[place(sample)] = Class::default());
        evidence.add(&level);
    }
    evidence
}

/// For each output in turn, each row's rank among those that have weight. Ties share their mean rank.
pub(super) fn rank_targets(
    values: MatrixView<f64>,
    weights: Weights,
    ctx: Context,
) -> Result<Vec<Vec<f64>>> {
    memory::try_collect((0..values.n_cols()).map(|output| {
        let rows = (0..values.n_rows()).filter(|&row| weights.get(row) > 0.0);
        let entry = |row: usize| (ordered_bits(values.row(row)[output]), row as u32);
        let mut sorted = memory::collect(rows.map(entry))?;
        ctx.check_interrupt()?;
        sort_interruptibly(&mut sorted, ctx)?;
        let mut ranks = memory::zeros(values.n_rows())?;
        let mut n_below = 0;
        for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
            let rank = n_below as f64 + 0.5 * ties.len() as f64;
            ties.iter().for_each(|&(_, row)| ranks[row as usize] = rank);
            n_below += ties.len();
        }
        Ok(ranks)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;
    use crate::tree::grow::groups::Groups;
    use crate::tree::grow::node::samples_of;
    use crate::tree::grow::ranks::Keys;
    use crate::tree::{Criterion, Targets};

    /// The three sums from their definitions, pair by pair.
    fn naive(levels: &[u32], labels: &[u32], weights: &[f64], n_classes: u32) -> [f64; 3] {
        let total: f64 = weights.iter().sum();
        let rows = 0..labels.len();
        let indicator = |row: usize, class: u32| f64::from(labels[row] == class);
        let residual = |row: usize, class: u32| {
            let of_class: f64 = rows.clone().map(|i| weights[i] * indicator(i, class)).sum();
            weights[row] / total * (indicator(row, class) - of_class / total)
        };
        let product = |i, j| (0..n_classes).map(|c| residual(i, c) * residual(j, c)).sum::<f64>();
        let mut sums = [0.0; 3];
        for level in 0..=*levels.iter().max().unwrap() {
            let own: Vec<usize> = rows.clone().filter(|&row| levels[row] == level).collect();
            if own.len() < 2 {
                continue;
            }
            let all = own.iter().flat_map(|&i| own.iter().map(move |&j| (i, j)));
            let pairs = all.clone().filter(|(i, j)| i < j);
            let weight = own.iter().map(|&row| weights[row]).sum::<f64>() / total;
            let pair_weight: f64 = pairs.clone().map(|(i, j)| weights[i] * weights[j]).sum();
            let factor = weight * total * total / pair_weight;
            sums[0] += all.map(|(i, j)| product(i, j)).sum::<f64>() / weight;
            for (i, j) in pairs {
                sums[1] += factor * product(i, j);
                sums[2] += (factor * product(i, j)).powi(2);
            }
        }
        sums
    }

    #[test]
    fn running_sums_equal_sums_over_pairs() -> Result<()> {
        let mut rng = Rng::new(0);
        let mut groups = Groups::default();
        for n_classes in [2, 3, 7] {
            let labels: Vec<u32> = (0..60).map(|_| rng.below(n_classes) as u32).collect();
            let weights: Vec<f64> = (0..60).map(|_| 0.1 + rng.uniform()).collect();
            let levels: Vec<u32> = (0..60).map(|_| rng.below(26) as u32).collect();
            let mut keys = Keys { keys: levels.clone(), missing: 25, ..Keys::default() };
            groups.pool(&mut keys)?;
            let is_lone = |level: u32| levels.iter().filter(|&&other| other == level).count() == 1;
            let pooled = levels.iter().map(|&level| if is_lone(level) { 25 } else { level });
            assert_eq!(keys.keys, pooled.collect::<Vec<_>>());

            let table = MatrixView::new(&labels, 60, 1)?;
            let targets = Targets::Classes { labels: table, n_classes: &[n_classes] };
            let mut samples = samples_of(targets, weights.iter().copied())?;
            let mut stats = Stats::new(Criterion::Gini, targets, false)?;
            stats.open(&mut samples, None)?;
            let expected = naive(&keys.keys, &labels, &weights, n_classes as u32);
            let assert_agrees = |found: Evidence, scale: f64| {
                let found =
                    [scale * found.observed, scale * found.real, scale * scale * found.variance];
                for (found, expected) in found.iter().zip(expected) {
                    assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
                }
            };
            let mut classes = vec![Class::default(); n_classes];
            assert_agrees(
                of_classes(groups.rows(&samples), &samples, &stats, 0, &mut classes),
                1.0,
            );
            if n_classes == 2 {
                // One indicator has half of the squares of the two.
                let score = |sample: &NodeSample| sample.target;
                let mean = mean_of(&samples, &stats, score);
                assert_agrees(of_scores(groups.rows(&samples), &stats, mean, score), 2.0);
            }
        }
        Ok(())
    }
}
