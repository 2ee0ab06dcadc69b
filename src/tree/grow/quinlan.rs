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
//!
//! In both, a [restrained](super::restraint) column has one branch for its missing values and lone levels.

use super::candidate::{SplitCandidate, SplitKind};
use super::grower::Grower;
use super::node::NodeSample;
use super::restraint::Verdict;
use super::scan::{Cut, sort};
use super::stats::Stats;
use super::sweep::x_log_x;
use super::workspace::{SearchScratch, Workspace};
use crate::tree::Method;
use crate::{Context, Result, memory};

/// A test, whose `gain` is in bits times weight, and the information of its branches likewise.
struct Candidate {
    choice: SplitCandidate,
    split_information: f64,
}

/// Weight times entropy, of a set whose parts have `weights`.
fn information(weights: impl Iterator<Item = f64> + Clone) -> f64 {
    x_log_x(weights.clone().sum()) - weights.map(x_log_x).sum::<f64>()
}

pub(super) fn choose(
    grower: &Grower,
    samples: &[NodeSample],
    work: &mut Workspace,
    ctx: Context,
) -> Result<Option<SplitCandidate>> {
    let Grower { params, ranks, restraints, .. } = grower;
    let Workspace { stats, probe, place_of, .. } = work;
    let d = ranks.columns.len();
    let is_id3 = params.method == Method::Id3;
    let try_feature = |probe: &mut SearchScratch, feature: usize| {
        let discount = if ranks.columns[feature].is_categorical {
            match restraints.judge(ranks, feature, samples, stats, probe, ctx)? {
                Verdict::Constant | Verdict::Refused => return Ok(None),
                Verdict::Tolerated => 0.0,
                Verdict::Admitted { discount } => discount,
            }
        } else {
            ranks.gather(feature, samples, place_of, &mut probe.keys)?;
            if probe.keys.is_constant(samples.len()) {
                return Ok(None);
            }
            1.0
        };
        let mut found = candidate(grower, feature, samples, stats, probe)?;
        if let Some(candidate) = &mut found {
            candidate.choice.gain *= discount;
        }
        Ok(found)
    };
    let ctx = ctx.for_work(32 * samples.len() * d);
    let trials = if ctx.threads() > 1 {
        ctx.map_with(0..d, SearchScratch::default, try_feature)?
    } else {
        // A new probe would cost a small node a counter for every level of the column.
        memory::try_collect((0..d).map(|feature| {
            if samples.len() > 256 || feature % 256 == 255 {
                ctx.check_interrupt()?;
            }
            try_feature(probe, feature)
        }))?
    };
    let margin = stats.margin();
    // ID3 goes on through tests of no gain, as parity needs.
    let candidates =
        memory::collect(trials.into_iter().flatten().filter(|c| is_id3 || c.choice.gain > margin))?;
    let average = candidates.iter().map(|c| c.choice.gain).sum::<f64>() / candidates.len() as f64;
    let worth = |c: &Candidate| {
        c.choice.gain * if is_id3 { 1.0 } else { stats.weight / c.split_information }
    };
    let eligible = candidates.into_iter().filter(|c| is_id3 || c.choice.gain >= average - margin);
    Ok(eligible
        .reduce(|best, next| if worth(&next) > worth(&best) + margin { next } else { best })
        .map(|c| c.choice))
}

/// The weight of each class among some rows. Its cost is by the classes that they have, not by all.
struct Tally<'a> {
    samples: &'a [NodeSample],
    weights: Vec<f64>,
    present: Vec<usize>,
}

impl<'a> Tally<'a> {
    fn new(samples: &'a [NodeSample], n_classes: usize) -> Result<Self> {
        let weights = memory::zeros(n_classes)?;
        Ok(Self { samples, weights, present: memory::with_capacity(n_classes)? })
    }

    /// Calls `each` with every class among the rows of `entries`, and its weight. Returns their total.
    fn count(&mut self, entries: &[u64], mut each: impl FnMut(usize, f64)) -> f64 {
        for &entry in entries {
            let sample = &self.samples[entry as u32 as usize];
            let weight = &mut self.weights[sample.place as usize];
            if *weight == 0.0 {
                self.present.push(sample.place as usize);
            }
            *weight += sample.weight;
        }
        let mut total = 0.0;
        for class in self.present.drain(..) {
            let weight = std::mem::take(&mut self.weights[class]);
            each(class, weight);
            total += weight;
        }
        total
    }
}

/// A class during the sweep over thresholds.
#[derive(Clone, Copy, Default)]
struct Class {
    total: f64,
    left: f64,
    /// The sum of x log x over its weight on the left and that on the right.
    terms: f64,
}

fn candidate(
    grower: &Grower,
    feature: usize,
    samples: &[NodeSample],
    stats: &Stats,
    probe: &mut SearchScratch,
) -> Result<Option<Candidate>> {
    let keys = &mut probe.keys;
    let is_id3 = grower.params.method == Method::Id3;
    let is_categorical = grower.ranks.columns[feature].is_categorical;
    keys.expand(samples.len())?;
    let is_pooled = !grower.restraints.is_free(feature);
    let counts = |key: u32| key != keys.missing || is_pooled || (is_id3 && is_categorical);
    let entries = keys.keys.iter().zip(0..).filter(|&(&key, _)| counts(key));
    let mut order = memory::with_capacity(samples.len())?;
    order.extend(entries.map(|(&key, place)| u64::from(key) << 32 | place));
    sort(&mut order, keys.missing, &mut Vec::new())?;
    let groups = memory::collect(order.chunk_by(|a, b| a >> 32 == b >> 32))?;
    let key = |group: &[u64]| (group[0] >> 32) as u32;
    let least = grower.params.min_samples_leaf as f64 * (1.0 - 1e-9);

    let mut tally = Tally::new(samples, stats.classes.len())?;
    let mut classes = memory::filled(Class::default(), stats.classes.len())?;
    let known = tally.count(&order, |class, total| {
        classes[class] = Class { total, left: 0.0, terms: x_log_x(total) }
    });
    let before = information(classes.iter().map(|class| class.total));
    let lacking = (stats.weight - known).max(0.0);

    if is_categorical {
        let mut sizes = memory::with_capacity(groups.len() + 1)?;
        let mut after = 0.0;
        for group in &groups {
            let mut terms = 0.0;
            let size = tally.count(group, |_, weight| terms += x_log_x(weight));
            after += x_log_x(size) - terms;
            sizes.push(size);
        }
        if sizes.iter().filter(|&&size| size >= least).count() < 2 {
            return Ok(None);
        }
        sizes.push(lacking);
        let rule = SplitKind::Branches(memory::collect(groups.iter().map(|group| key(group)))?);
        return Ok(Some(Candidate {
            choice: SplitCandidate { feature, gain: before - after, rule },
            split_information: information(sizes.iter().copied()),
        }));
    }

    let mut best: Option<(Cut, f64)> = None;
    let mut n_cuts = 0.0;
    let mut left = 0.0;
    let mut terms: f64 = classes.iter().map(|class| class.terms).sum();
    for pair in groups.windows(2) {
        left += tally.count(pair[0], |class, weight| {
            let class = &mut classes[class];
            class.left += weight;
            let new = x_log_x(class.left) + x_log_x(class.total - class.left);
            terms += new - std::mem::replace(&mut class.terms, new);
        });
        if left.min(known - left) >= least {
            n_cuts += 1.0;
            let gain = before - (x_log_x(left) + x_log_x(known - left) - terms);
            if best.is_none_or(|(best, _)| gain > best.gain + stats.margin()) {
                let below = key(pair[0]);
                let above = key(pair[1]);
                best = Some((Cut { gain, below, above, missing_left: None, middle: 0.0 }, left));
            }
        }
    }
    Ok(best.map(|(cut, left)| {
        let gain = cut.gain - if is_id3 { 0.0 } else { f64::log2(n_cuts) };
        Candidate {
            choice: SplitCandidate { feature, gain, rule: SplitKind::Cut { cut, threshold: None } },
            split_information: information([left, known - left, lacking].into_iter()),
        }
    }))
}
