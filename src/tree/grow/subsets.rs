//! The best way to part the categories of a column in two. A missing value is one more category.
//!
//! For two classes, and for squared error or Poisson deviance of one output, the best parting is a
//! cut of the categories sorted by their mean (Breiman and others, 1984), but for the case of
//! [`Categories::zeros_with_one_more`]. Otherwise all partings of
//! a few categories are tried. Many are sorted along the first principal component of their class
//! shares or means (Coppersmith, Hong and Hosking, 1999), or by median, which is a heuristic.

use super::projection::project;
use super::ranks::Keys;
use super::scan::{Cut, Scratch, Search};
use crate::data::weighted_median;
use crate::rng::Rng;
use crate::tree::{Criterion, Targets};
use crate::{MatrixView, Result, memory};

/// All partings are tried up to this many categories; fewer for absolute error, where each one
/// costs a pass over the rows.
pub(super) const EXHAUSTIVE: usize = 12;
const EXHAUSTIVE_ABSOLUTE: usize = 8;

/// A parting of the categories that a node has.
pub(super) struct Subset {
    pub gain: f64,
    /// Those that go left, and then the others.
    pub levels: Vec<u32>,
    pub n_left: usize,
}

/// The categories that a node has.
struct Categories<'a> {
    search: Search<'a>,
    /// Their codes, rising.
    levels: Vec<u32>,
    /// For each row, the index of its own among those.
    of_rows: &'a [u32],
}

/// The best parting, or with `rng` a random one.
pub(super) fn split(
    search: Search,
    keys: &mut Keys,
    rng: Option<Rng>,
    scratch: &mut Scratch,
) -> Result<Option<Subset>> {
    let Search { stats, samples, .. } = search;
    let levels = present(keys, samples.len())?;
    let n = levels.len();
    let categories = Categories { search, levels, of_rows: &keys.keys };
    if let Some(mut rng) = rng {
        let mut sides = memory::collect((0..n).map(|_| rng.below(2) as u32))?;
        if sides.iter().all(|&side| side == sides[0]) {
            sides[rng.below(n)] ^= 1;
        }
        return categories.cut_by_keys(&sides, scratch);
    }
    if let (Criterion::AbsoluteError, Targets::Values(values)) = (stats.criterion, stats.targets) {
        return categories.by_absolute_error(values, scratch);
    }
    let sorts_exactly = stats.n_outputs == 1 && stats.classes.len() <= 2;
    // A limit on the leaves can rule out every cut of the sorted order.
    if n <= EXHAUSTIVE && (search.limits.restrict_leaves() || !sorts_exactly) {
        categories.by_all_partings(scratch)
    } else if sorts_exactly {
        categories.by_mean(scratch)
    } else {
        categories.cut_by_values(&project(search, categories.of_rows, n)?, scratch)
    }
}

/// The best of all partings of a few categories, given the bin of each and its number of rows. Returns
/// its gain, and a bit for each category that goes left. The last one stays on the right.
pub(super) fn best_of_all(
    search: Search,
    bins: &[f64],
    counts: &[usize],
    scratch: &mut Scratch,
) -> Result<Option<(f64, u64)>> {
    // In Gray's order, one category changes sides from each way to the next.
    let gray = |step: u32| step ^ step >> 1;
    let mut count = 0;
    let left_side = |step: u32, bin: &mut [f64]| {
        let moved = step.trailing_zeros() as usize;
        let joins = gray(step) >> moved & 1 == 1;
        let sign = if joins { 1.0 } else { -1.0 };
        let own = &bins[moved * bin.len()..];
        bin.iter_mut().zip(own).for_each(|(sum, part)| *sum += sign * part);
        count = if joins { count + counts[moved] } else { count - counts[moved] };
        count
    };
    let cut = search.best_of(1..1 << (counts.len() - 1), left_side, scratch)?;
    Ok(cut.map(|cut| (cut.gain, gray(cut.below).into())))
}

/// The categories that a node has, rising. Replaces `keys` with places among them.
fn present(keys: &mut Keys, len: usize) -> Result<Vec<u32>> {
    keys.expand(len)?;
    if keys.missing as usize > 8 * len {
        let mut levels = memory::copy(&keys.keys)?;
        levels.sort_unstable();
        levels.dedup();
        keys.keys
            .iter_mut()
            .for_each(|key| *key = levels.partition_point(|level| level < key) as u32);
        return Ok(levels);
    }
    let mut places = memory::filled(u32::MAX, keys.missing as usize + 1)?;
    keys.keys.iter().for_each(|&key| places[key as usize] = 0);
    let levels = memory::collect((0..=keys.missing).filter(|&level| places[level as usize] == 0))?;
    levels.iter().zip(0..).for_each(|(&level, place)| places[level as usize] = place);
    keys.keys.iter_mut().for_each(|key| *key = places[*key as usize]);
    Ok(levels)
}

impl Categories<'_> {
    fn subset(&self, gain: f64, goes_left: impl Fn(usize) -> bool) -> Result<Subset> {
        let side = |is_left: bool| {
            let goes_left = &goes_left;
            let indices = (0..self.levels.len()).filter(move |&index| goes_left(index) == is_left);
            indices.map(|index| self.levels[index])
        };
        let mut levels = memory::with_capacity(self.levels.len())?;
        levels.extend(side(true));
        let n_left = levels.len();
        levels.extend(side(false));
        Ok(Subset { gain, levels, n_left })
    }

    /// Of two that tie, the first.
    fn better(&self, first: Option<Subset>, second: Option<Subset>) -> Option<Subset> {
        let bar = first.as_ref().map_or(f64::MIN, |first| first.gain + self.search.stats.margin());
        second.filter(|second| second.gain > bar).or(first)
    }

    /// The best cut of the rows by `order`, which gives each category a key.
    fn cut_by_keys(&self, order: &[u32], scratch: &mut Scratch) -> Result<Option<Subset>> {
        let keys = memory::collect(self.of_rows.iter().map(|&index| order[index as usize]))?;
        let mut keys = Keys { keys, missing: order.len() as u32, ..Keys::default() };
        let cut = self.search.best_cut(&mut keys, scratch)?;
        cut.map(|cut| self.subset(cut.gain, |index| order[index] <= cut.below)).transpose()
    }

    /// The best cut of the categories sorted by their `values`.
    fn cut_by_values(&self, values: &[f64], scratch: &mut Scratch) -> Result<Option<Subset>> {
        let mut sorted = memory::collect(0..values.len())?;
        sorted.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]).then(a.cmp(&b)));
        let mut order = memory::zeros(values.len())?;
        sorted.into_iter().zip(0..).for_each(|(index, key)| order[index] = key);
        self.cut_by_keys(&order, scratch)
    }

    /// The bin of each category, and its number of rows. Either the categories or the classes are few.
    fn bins(&self) -> Result<(Vec<f64>, Vec<usize>)> {
        let Search { stats, samples, .. } = self.search;
        let width = stats.totals.len();
        let mut bins: Vec<f64> = memory::zeros(self.levels.len() * width)?;
        let mut counts: Vec<usize> = memory::zeros(self.levels.len())?;
        for (sample, &index) in samples.iter().zip(self.of_rows) {
            stats.spread(sample, |place, amount| bins[index as usize * width + place] += amount);
            counts[index as usize] += 1;
        }
        Ok((bins, counts))
    }

    /// The partings in which the last category stays on the right. A way's bits send the others left.
    fn ways(&self) -> std::ops::Range<u32> {
        1..1 << (self.levels.len() - 1)
    }

    fn by_all_partings(&self, scratch: &mut Scratch) -> Result<Option<Subset>> {
        let (bins, counts) = self.bins()?;
        let best = best_of_all(self.search, &bins, &counts, scratch)?;
        best.map(|(gain, is_left)| self.subset(gain, |index| is_left >> index & 1 == 1)).transpose()
    }

    /// For one output that is a quantity, or has two classes.
    fn by_mean(&self, scratch: &mut Scratch) -> Result<Option<Subset>> {
        let stats = self.search.stats;
        let (bins, counts) = self.bins()?;
        let mean = |bin: &[f64]| bin[1] / stats.weight_of(bin);
        let means = memory::collect(bins.chunks_exact(stats.totals.len()).map(mean))?;
        let best = self.cut_by_values(&means, scratch)?;
        if stats.criterion != Criterion::Poisson {
            return Ok(best);
        }
        Ok(self.better(best, self.zeros_with_one_more(&bins, &counts, scratch)?))
    }

    /// Under Poisson deviance, the categories whose targets are all zero may not be a side alone. The
    /// gain is convex in a side's weight and sum, so where that rules out the best cut of the sorted
    /// order, the best parting is another such cut, or those categories with any one more.
    fn zeros_with_one_more(
        &self,
        bins: &[f64],
        counts: &[usize],
        scratch: &mut Scratch,
    ) -> Result<Option<Subset>> {
        let Search { stats, samples, .. } = self.search;
        let mut is_zero = memory::filled(true, self.levels.len())?;
        for (sample, &index) in samples.iter().zip(self.of_rows) {
            is_zero[index as usize] &= sample.target == 0.0;
        }
        let width = stats.totals.len();
        let mut zeros_bin = vec![0.0; width];
        let mut zeros_count = 0;
        for index in (0..is_zero.len()).filter(|&index| is_zero[index]) {
            zeros_bin.iter_mut().zip(&bins[index * width..]).for_each(|(sum, part)| *sum += part);
            zeros_count += counts[index];
        }
        if zeros_count == 0 {
            return Ok(None);
        }
        let left_side = |index: u32, bin: &mut [f64]| {
            for (place, sum) in bin.iter_mut().enumerate() {
                *sum = zeros_bin[place] + bins[index as usize * width + place];
            }
            zeros_count + counts[index as usize]
        };
        let others = (0..is_zero.len() as u32).filter(|&index| !is_zero[index as usize]);
        let cut = self.search.best_of(others, left_side, scratch)?;
        let subset =
            |cut: Cut| self.subset(cut.gain, |index| is_zero[index] || index == cut.below as usize);
        cut.map(subset).transpose()
    }

    fn by_absolute_error(
        &self,
        values: MatrixView<f64>,
        scratch: &mut Scratch,
    ) -> Result<Option<Subset>> {
        let n = self.levels.len();
        if n <= EXHAUSTIVE_ABSOLUTE {
            return self.ways().try_fold(None, |best, way| {
                let sides: Vec<u32> = (0..n).map(|index| !way >> index & 1).collect();
                Ok(self.better(best, self.cut_by_keys(&sides, scratch)?))
            });
        }
        let mut groups = memory::filled(Vec::new(), n)?;
        for (sample, &index) in self.search.samples.iter().zip(self.of_rows) {
            let total = values.row(sample.row as usize).iter().sum();
            memory::push(&mut groups[index as usize], (total, sample.weight))?;
        }
        let medians = memory::collect(groups.iter_mut().map(|group| weighted_median(group)))?;
        self.cut_by_values(&medians, scratch)
    }
}
