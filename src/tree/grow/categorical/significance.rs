//! A test of whether the categories of a feature tell anything about the targets in a node.
//!
//! The categories' means differ even if the feature is noise, because each row pulls the mean of
//! its own category towards itself. So only *pairs* of different rows in one category are
//! evidence. The sum of the products of their residuals estimates the true sum of squares between
//! categories, and is near zero for noise. The squares of the same products estimate its variance,
//! so that no single pair, however heavy or rare, can be significant. A bootstrap's repeats are one
//! row of a larger weight, and make no pair.
//!
//! The residual of a class is its indicator less the node's class probabilities. A numeric target
//! is replaced by its rank, so that an outlier hides nothing. The cost is O(rows) for each output.

use crate::data::Weights;
use crate::tree::grow::ranks::{ordered_bits, sort_interruptibly};
use crate::tree::grow::sample::NodeSample;
use crate::tree::grow::stats::NodeStats;
use crate::{Context, MatrixView, Result, memory};

/// Sums over the categories of a node, for one output.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// The sum of squares between the categories' means.
    pub observed: f64,
    /// The estimate, from pairs of rows, of how much of that is real.
    pub real: f64,
    /// The variance of that estimate if the column is noise.
    variance: f64,
}

impl Evidence {
    /// Whether the real sum of squares is more than `critical_z` standard errors above zero.
    pub fn exceeds(&self, critical_z: f64) -> bool {
        self.real > critical_z * self.variance.max(0.0).sqrt()
    }

    fn add(&mut self, category: &CategorySums) {
        if category.pair_weight > 0.0 {
            // The weighted mean of the products estimates the square of the category's true mean.
            let factor = category.weight / category.pair_weight;
            self.observed += (category.squares + 2.0 * category.products) / category.weight;
            self.real += factor * category.products;
            self.variance += factor * (factor * category.squared_products);
        }
    }
}

/// Sums over the rows of one category, and over its pairs of rows. Residuals are weighted.
#[derive(Default)]
struct CategorySums {
    weight: f64,
    /// The products of the weights of each pair.
    pair_weight: f64,
    /// The product of each residual with itself.
    squares: f64,
    /// The products of the residuals of each pair, and the squares of those products.
    products: f64,
    squared_products: f64,
}

impl CategorySums {
    #[inline(always)]
    fn add_weight(&mut self, weight: f64) {
        self.pair_weight += weight * self.weight;
        self.weight += weight;
    }
}

/// The evidence of `categories`, each of which lists its rows, about a `score` of the given `mean`.
pub(super) fn of_scores<'s>(
    categories: impl Iterator<Item = impl Iterator<Item = &'s NodeSample>>,
    stats: &NodeStats,
    mean: f64,
    score: impl Fn(&NodeSample) -> f64,
) -> Evidence {
    let scale = stats.weight.recip();
    let mut evidence = Evidence::default();
    for rows in categories {
        let mut category = CategorySums::default();
        let mut sum = 0.0;
        for sample in rows {
            let weight = scale * sample.weight;
            let residual = weight * (score(sample) - mean);

            category.products += residual * sum;
            category.squared_products += residual * residual * category.squares;
            category.squares += residual * residual;
            category.add_weight(weight);
            sum += residual;
        }
        evidence.add(&category);
    }
    evidence
}

/// The weighted mean of a `score`. If all are equal, it is exactly that, and so leaves no
/// residuals.
pub(super) fn mean_of(
    samples: &[NodeSample],
    stats: &NodeStats,
    score: impl Fn(&NodeSample) -> f64,
) -> f64 {
    let origin = score(&samples[0]);
    let total: f64 = samples.iter().map(|sample| sample.weight * (score(sample) - origin)).sum();
    origin + total / stats.weight
}

/// Sums over the rows of one class in the current category.
#[derive(Clone, Copy, Default)]
pub(super) struct ClassSums {
    weight: f64,
    squared_weight: f64,
}

/// As [`of_scores`], about the classes of an `output`. `classes` has a zero for each slot of a bin,
/// and is left so.
///
/// With class probabilities p, the product of two residuals is [a = b] - q(a) - q(b) for classes a
/// and b, where q(a) = p(a) - Σ p² / 2. So a few running sums give each row's products with all
/// before it.
pub(super) fn of_classes<'s>(
    categories: impl Iterator<Item = impl Iterator<Item = &'s NodeSample> + Clone>,
    samples: &[NodeSample],
    stats: &NodeStats,
    output: usize,
    classes: &mut [ClassSums],
) -> Evidence {
    let scale = stats.weight.recip();
    let slot = |sample: &NodeSample| stats.class_slot(sample, output);
    let probability = |sample: &NodeSample| scale * stats.totals[slot(sample)];
    let purity: f64 =
        samples.iter().map(|sample| scale * sample.weight * probability(sample)).sum();
    let mut evidence = Evidence::default();
    if samples.iter().all(|sample| slot(sample) == slot(&samples[0])) {
        return evidence;
    }

    for rows in categories {
        let mut category = CategorySums::default();
        let mut sum_of_q = 0.0;
        // Entry k is the sum of the squared weight times q to the power k.
        let mut moments = [0.0; 3];
        for sample in rows.clone() {
            let weight = scale * sample.weight;
            let square = weight * weight;
            let q = probability(sample) - 0.5 * purity;
            let class = &mut classes[slot(sample)];
            let of_any_class = q * q * moments[0] + 2.0 * q * moments[1] + moments[2];

            category.products += weight * (class.weight - q * category.weight - sum_of_q);
            category.squared_products +=
                square * (class.squared_weight * (1.0 - 4.0 * q) + of_any_class);
            category.squares += square * (1.0 - 2.0 * q);
            category.add_weight(weight);

            class.weight += weight;
            class.squared_weight += square;
            sum_of_q += weight * q;
            moments = [moments[0] + square, moments[1] + square * q, moments[2] + square * q * q];
        }
        rows.for_each(|sample| classes[slot(sample)] = ClassSums::default());
        evidence.add(&category);
    }
    evidence
}

/// For each output in turn, each row's rank among those that have weight. Ties share their mean
/// rank.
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
    use crate::tree::grow::categorical::groups::CategoryGroups;
    use crate::tree::grow::ranks::NodeKeys;
    use crate::tree::grow::sample::samples_of;
    use crate::tree::{Criterion, Targets};

    /// The three sums from their definitions, pair by pair.
    fn naive(categories: &[u32], labels: &[u32], weights: &[f64], n_classes: u32) -> [f64; 3] {
        let total: f64 = weights.iter().sum();
        let rows = 0..labels.len();
        let indicator = |row: usize, class: u32| f64::from(labels[row] == class);
        let residual = |row: usize, class: u32| {
            let of_class: f64 = rows.clone().map(|i| weights[i] * indicator(i, class)).sum();
            weights[row] / total * (indicator(row, class) - of_class / total)
        };
        let product = |i, j| (0..n_classes).map(|c| residual(i, c) * residual(j, c)).sum::<f64>();
        let mut sums = [0.0; 3];
        for category in 0..=*categories.iter().max().unwrap() {
            let members: Vec<usize> =
                rows.clone().filter(|&row| categories[row] == category).collect();
            if members.len() < 2 {
                continue;
            }
            let all = members.iter().flat_map(|&i| members.iter().map(move |&j| (i, j)));
            let pairs = all.clone().filter(|(i, j)| i < j);
            let weight = members.iter().map(|&row| weights[row]).sum::<f64>() / total;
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
        let mut groups = CategoryGroups::default();
        for n_classes in [2, 3, 7] {
            let labels: Vec<u32> = (0..60).map(|_| rng.below(n_classes) as u32).collect();
            let weights: Vec<f64> = (0..60).map(|_| 0.1 + rng.uniform()).collect();
            let categories: Vec<u32> = (0..60).map(|_| rng.below(26) as u32).collect();
            let mut keys = NodeKeys::new(categories.clone(), 25);
            groups.group_and_pool(&mut keys)?;
            let is_singleton =
                |category: u32| categories.iter().filter(|&&other| other == category).count() == 1;
            let pooled = categories
                .iter()
                .map(|&category| if is_singleton(category) { 25 } else { category });
            assert_eq!(keys.listed, pooled.collect::<Vec<_>>());

            let table = MatrixView::new(&labels, 60, 1)?;
            let targets = Targets::Classes { labels: table, n_classes: &[n_classes] };
            let mut samples = samples_of(targets, weights.iter().copied())?;
            let mut stats = NodeStats::new(Criterion::Gini, targets, false)?;
            stats.compute(&mut samples, None)?;
            let expected = naive(&keys.listed, &labels, &weights, n_classes as u32);
            let assert_agrees = |found: Evidence, scale: f64| {
                let found =
                    [scale * found.observed, scale * found.real, scale * scale * found.variance];
                for (found, expected) in found.iter().zip(expected) {
                    assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
                }
            };
            let mut classes = vec![ClassSums::default(); n_classes];
            assert_agrees(
                of_classes(groups.samples(&samples), &samples, &stats, 0, &mut classes),
                1.0,
            );
            if n_classes == 2 {
                // One indicator has half of the squares of the two.
                let score = |sample: &NodeSample| sample.target;
                let mean = mean_of(&samples, &stats, score);
                assert_agrees(of_scores(groups.samples(&samples), &stats, mean, score), 2.0);
            }
        }
        Ok(())
    }
}
