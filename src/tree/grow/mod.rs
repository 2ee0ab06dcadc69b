//! Hunt's algorithm, from a list of pending nodes and with no recursion.
//!
//! A node's random draws come from a seed that its parent hands it, and nodes are numbered only at
//! the end. So they may be grown in any order: a lone tree tries the features of its large nodes
//! side by side, and then grows the subtrees below them side by side.

mod abreast;
mod cart;
mod copies;
mod deck;
mod evidence;
mod given;
mod groups;
mod level_bins;
mod median;
mod partition;
mod projection;
mod quinlan;
mod ranks;
mod records;
mod restraint;
mod scan;

pub(super) mod stats;
mod subsets;
mod sweep;
mod threshold;

use std::collections::BinaryHeap;

pub(crate) use super::model::Draft;
use super::model::Summary;
use super::{Method, Params, Problem, Targets, Tree, prune};
use crate::error::no_overflow;
use crate::float::unit_scale;
use crate::rng::Rng;
use crate::simd::sort::LANES;
use crate::{Context, Error, Result, memory};
use deck::Deck;
use groups::Groups;
use ranks::{Keys, Ranks};
use restraint::Restraints;
use scan::Cut;
use stats::Stats;
use subsets::Subset;

/// A row in a node.
#[derive(Clone, Copy)]
struct Sample {
    row: u32,
    /// For one output, the place in a bin of its class: see [`Stats`].
    place: u32,
    /// Its first output, which travels with it because a node's rows lie far apart.
    target: f64,
    weight: f64,
}

/// A node that is yet to be looked at.
struct Task {
    /// Its place in the draft.
    node: usize,
    samples: Vec<Sample>,
    depth: usize,
    seed: u64,
    /// The range that monotonic constraints leave to its prediction.
    bounds: (f64, f64),
    /// A bit for each feature that is known to be constant in it; or nothing, if it has no use for them.
    constant: Vec<u64>,
    /// See [`Stats::counts`].
    counts: Option<[f64; 2]>,
}

/// A test on ranks, and its gain, which is discounted if the column is [restrained](restraint).
struct Choice {
    feature: usize,
    gain: f64,
    rule: Rule,
}

enum Rule {
    /// Without a `threshold`, it lies midway.
    Cut { cut: Cut, threshold: Option<f64> },
    /// Of the values themselves, with a side for missing ones if the node has any.
    Threshold { threshold: f64, missing_left: Option<bool> },
    /// The categories on each side.
    Subset(Subset),
    /// The category of each branch, rising.
    Branches(Vec<u32>),
}

/// Buffers for trying a feature.
#[derive(Default)]
struct Probe {
    keys: Keys,
    scratch: scan::Scratch,
    panel: abreast::Panel,
    level_bins: level_bins::LevelBins,
    groups: Groups,
    classes: Vec<evidence::Class>,
    /// For each place of a bin, its value on the left of each given cut.
    sides: Vec<[f64; LANES]>,
    tallies: Vec<[[f32; LANES]; stats::COPIES]>,
    /// For each row, its values in the features whose cuts are being drawn.
    values: Vec<[f64; LANES]>,
}

/// One thread's buffers.
struct Workspace<'a> {
    stats: Stats<'a>,
    probe: Probe,
    deck: Deck,
    children: Vec<Vec<Sample>>,
    /// For sparse data, the place in the present node of each of its rows.
    place_of: Vec<u32>,
}

/// Ranked training data, from which any number of trees can be grown.
pub(crate) struct Grower<'a> {
    params: &'a Params,
    targets: Targets<'a>,
    ranks: Ranks<'a>,
    restraints: Restraints,
}

/// The rows whose `weights` are not zero.
fn samples_of(
    targets: Targets,
    weights: impl ExactSizeIterator<Item = f64>,
) -> Result<Vec<Sample>> {
    let mut samples = memory::with_capacity(weights.len())?;
    let target = |row: u32| match targets {
        Targets::Classes { labels, .. } => labels.row(row as usize)[0].into(),
        Targets::Values(values) => values.row(row as usize)[0],
    };
    let rows = weights.zip(0..).filter(|&(weight, _)| weight > 0.0);
    samples.extend(rows.map(|(weight, row)| Sample { row, place: 0, target: target(row), weight }));
    Ok(samples)
}

/// How the weights of a tree's samples stand to those that were given.
#[derive(Clone, Copy)]
struct Weighting {
    /// The given weight of a sample that weighs 1.
    unit: f64,
    /// The weight of all the samples.
    total: f64,
    is_whole: bool,
}

impl Weighting {
    /// Brings the weights of `samples` near 1, so that their scale decides nothing. Whole numbers stay,
    /// since their sums are exact. C4.5 takes weights for numbers of cases, so there they are only
    /// raised, until the mean row is one case.
    fn normalise(samples: &mut Vec<Sample>, method: Method) -> Self {
        let total_of = |samples: &[Sample]| samples.iter().map(|sample| sample.weight).sum::<f64>();
        let are_whole = |samples: &[Sample]| {
            samples.iter().all(|sample| f64::from(sample.weight as u32) == sample.weight)
        };
        let total = total_of(samples);
        if are_whole(samples) {
            return Self { unit: 1.0, total, is_whole: method.is_cart() };
        }
        let first = samples[0].weight;
        let are_equal = samples.iter().all(|sample| sample.weight == first);
        let mean = if are_equal { first } else { total / samples.len() as f64 };
        let unit = match method {
            Method::C45 { .. } => mean.min(1.0),
            _ if are_equal => mean,
            // Dividing by a power of two rounds nothing.
            _ => unit_scale(mean).recip(),
        };
        samples.iter_mut().for_each(|sample| sample.weight /= unit);
        samples.retain(|sample| sample.weight > 0.0);
        Self { unit, total: total_of(samples), is_whole: method.is_cart() && are_whole(samples) }
    }
}

/// The growing of one tree, or of a subtree.
struct Growth<'a> {
    grower: &'a Grower<'a>,
    weighting: Weighting,
    work: Workspace<'a>,
    draft: Draft,
    /// The share of the weight in leaves that the progress does not show yet.
    unreported: f64,
    ctx: Context<'a>,
}

impl<'a> Grower<'a> {
    pub fn new(problem: Problem<'a>, params: &'a Params, ctx: Context) -> Result<Self> {
        params.check(problem)?;
        let ranks = Ranks::new(problem.x, problem.n_levels, !cart::reads_values(params), ctx)?;
        let restraints = Restraints::new(problem, params, &ranks, ctx)?;
        Ok(Self { params, targets: problem.targets, ranks, restraints })
    }

    /// A tree of the rows whose `weights` are not zero, of which there is at least one. The `draft` is
    /// only room, which one tree leaves to the next.
    pub fn grow(
        &self,
        draft: &mut Draft,
        weights: impl ExactSizeIterator<Item = f64>,
        seed: u64,
        ctx: Context,
    ) -> Result<Tree> {
        let mut samples = samples_of(self.targets, weights)?;
        let d = self.ranks.x.n_cols();
        let weighting = Weighting::normalise(&mut samples, self.params.method);
        let ctx = ctx
            .for_work(64 * samples.len() * self.params.max_features.min(self.ranks.x.row_cost()));
        let small = if ctx.threads() > 1 { samples.len() / (8 * ctx.threads()) } else { 0 };
        let bounds = (f64::NEG_INFINITY, f64::INFINITY);
        let root = Task {
            node: 0,
            samples,
            depth: 0,
            seed,
            bounds,
            constant: memory::zeros(d.div_ceil(64))?,
            counts: None,
        };

        let mut growth = self.growth(weighting, ctx)?;
        std::mem::swap(draft, &mut growth.draft);
        match self.params.max_leaf_nodes {
            Some(most) => growth.best_first(root, most)?,
            None => {
                let mut subtrees = growth.depth_first(root, small)?;
                subtrees.sort_unstable_by_key(|task| std::cmp::Reverse(task.samples.len()));
                let drafts = ctx.map_with(
                    subtrees.into_iter(),
                    || self.growth(weighting, ctx.serial()),
                    |growth, task| {
                        let growth = growth.as_mut().map_err(|error| error.clone())?;
                        let node = task.node;
                        growth.depth_first(Task { node: 0, ..task }, 0)?;
                        Ok((node, std::mem::replace(&mut growth.draft, Draft::new())))
                    },
                )?;
                drafts.into_iter().try_for_each(|(node, draft)| growth.draft.graft(node, draft))?;
            }
        }
        let widths = self.targets.widths();
        let tree = growth.draft.finish(d, widths, self.params.criterion, self.keeps_all())?;
        *draft = growth.draft;
        match self.params.method {
            Method::C45 { confidence: Some(level) } => {
                prune::by_errors(tree, level, weighting.unit, ctx)
            }
            _ => prune::by_cost(tree, self.params.ccp_alpha, ctx),
        }
    }

    /// Whether inner nodes keep their values, since those do not follow from the leaves'.
    fn keeps_all(&self) -> bool {
        !self.params.criterion.classifies() || !self.params.monotonic.is_empty()
    }

    fn growth<'g>(&'g self, weighting: Weighting, ctx: Context<'g>) -> Result<Growth<'g>> {
        let x = self.ranks.x;
        let work = Workspace {
            stats: Stats::new(self.params.criterion, self.targets, weighting.is_whole)?,
            probe: Probe::default(),
            deck: Deck::new(x.n_cols())?,
            children: Vec::new(),
            place_of: memory::zeros(if x.is_sparse() { x.n_rows() } else { 0 })?,
        };
        Ok(Growth { grower: self, weighting, work, draft: Draft::new(), unreported: 0.0, ctx })
    }
}

fn no_room_for_leaves(n_leaves: usize) -> Error {
    let bytes = (n_leaves * size_of::<Task>()) as f64;
    Error::Memory { what: "The queue of leaves", bytes, advice: "Lower max_leaf_nodes." }
}

impl Growth<'_> {
    /// Grows from `root`, and returns the nodes of no more than `small` rows, untouched.
    fn depth_first(&mut self, root: Task, small: usize) -> Result<Vec<Task>> {
        let mut pending = vec![root];
        let mut left_over = Vec::new();
        while let Some(mut task) = pending.pop() {
            if task.samples.len() <= small {
                memory::push(&mut left_over, task)?;
            } else if let Some(choice) = self.examine(&mut task)? {
                self.split(task, choice, &mut pending)?;
            }
        }
        Ok(left_over)
    }

    /// Splits the leaf of greatest gain, and of equals the oldest, until there are `most`.
    fn best_first(&mut self, root: Task, most: usize) -> Result<()> {
        let mut fresh = vec![root];
        let mut waiting = Vec::new();
        let mut heap = BinaryHeap::new();
        let mut n_leaves = 1;
        loop {
            for mut task in fresh.drain(..).rev() {
                if let Some(choice) = self.examine(&mut task)? {
                    heap.try_reserve(1).map_err(|_| no_room_for_leaves(waiting.len()))?;
                    heap.push((
                        choice.gain.max(0.0).abs().to_bits(),
                        std::cmp::Reverse(waiting.len()),
                    ));
                    memory::push(&mut waiting, Some((task, choice)))?;
                }
            }
            let next = heap
                .pop()
                .filter(|_| n_leaves < most)
                .and_then(|(_, place)| waiting[place.0].take());
            let Some((task, choice)) = next else { return Ok(()) };
            self.note_places(&task.samples);
            self.split(task, choice, &mut fresh)?;
            n_leaves += fresh.len() - 1;
        }
    }

    fn note_places(&mut self, samples: &[Sample]) {
        if !self.work.place_of.is_empty() {
            samples
                .iter()
                .zip(0..)
                .for_each(|(sample, place)| self.work.place_of[sample.row as usize] = place);
        }
    }

    /// Records a node as a leaf, and returns the test that it should have instead, if any.
    fn examine(&mut self, task: &mut Task) -> Result<Option<Choice>> {
        let params = self.grower.params;
        let len = task.samples.len();
        let is_wide = self.grower.ranks.x.n_cols() * self.work.stats.n_outputs > 4096;
        if len > 256 || is_wide || task.node.is_multiple_of(64) {
            self.ctx.advance(std::mem::take(&mut self.unreported));
            self.ctx.check()?;
        }
        self.work.stats.open(&mut task.samples, task.counts)?;
        task.counts = self.work.stats.counts();
        self.record(task)?;
        let stats = &self.work.stats;
        // A leaf of exactly the least weight passes, however its sum was rounded.
        let min_weight = params.min_weight_fraction_leaf * self.weighting.total * (1.0 - 1e-12);
        let weight = stats.weight;
        let is_cart = params.method.is_cart();
        let least_gain =
            params.min_impurity_decrease * self.weighting.total * stats.n_outputs as f64
                - 1e3 * stats.margin();
        let fewest = params.min_samples_split.max(if is_cart {
            params.min_samples_leaf.saturating_mul(2)
        } else {
            2
        });
        let mut choice = None;
        if !stats.is_pure
            && task.depth < params.max_depth
            && len >= fewest
            && weight >= 2.0 * min_weight
        {
            self.note_places(&task.samples);
            choice = if is_cart {
                cart::choose(self.grower, task, min_weight, &mut self.work, self.ctx)?
            } else {
                quinlan::choose(self.grower, &task.samples, &mut self.work, self.ctx)?
            };
        }
        let choice = choice.filter(|choice| choice.gain >= least_gain);
        if choice.is_none() {
            self.unreported += weight / self.weighting.total;
        }
        Ok(choice)
    }

    fn record(&mut self, task: &Task) -> Result<()> {
        let stats = &self.work.stats;
        let (low, high) = task.bounds;
        no_overflow("The impurity of a node", &[stats.impurity * stats.weight.powi(3)])?;
        let unit = self.weighting.unit;
        let weight = stats.weight * unit;
        let summary =
            Summary { n_samples: task.samples.len() as u32, weight, impurity: stats.impurity };
        match self.grower.targets {
            Targets::Values(_) => self.draft.record(
                task.node,
                summary,
                (0..stats.n_outputs as u32)
                    .zip(stats.centres.iter().map(|centre| centre.clamp(low, high))),
            ),
            Targets::Classes { n_classes: [2], .. } if !self.grower.params.monotonic.is_empty() => {
                let second =
                    stats.level_of(|place| stats.totals[place], stats.weight).clamp(low, high);
                self.draft.record(
                    task.node,
                    summary,
                    [(0, (1.0 - second) * weight), (1, second * weight)].into_iter(),
                )
            }
            Targets::Classes { .. } => self.draft.record(
                task.node,
                summary,
                stats.classes.iter().copied().zip(stats.totals.iter().map(|total| total * unit)),
            ),
        }
    }

    /// Gives a node its test, and adds its children to `pending`.
    fn split(&mut self, mut task: Task, choice: Choice, pending: &mut Vec<Task>) -> Result<()> {
        let Grower { params, ranks, restraints, .. } = self.grower;
        let feature = choice.feature;
        let mut bounds = [task.bounds; 2];
        if let (Rule::Cut { cut, .. }, Some(&direction @ (..=-1 | 1..))) =
            (&choice.rule, params.monotonic.get(feature))
        {
            let lower = usize::from(direction < 0);
            (bounds[lower].1, bounds[1 - lower].0) = (cut.middle, cut.middle);
        }
        let Workspace { stats, probe, place_of, children, .. } = &mut self.work;
        if !matches!(choice.rule, Rule::Threshold { .. }) {
            ranks.gather_all(feature, &task.samples, place_of, &mut probe.keys)?;
        }
        restraints.pool(feature, &mut probe.keys, &mut probe.groups)?;
        let shared = !params.method.is_cart();
        let test = partition::partition(
            ranks,
            choice,
            task.samples,
            &mut probe.keys,
            shared,
            children,
            self.ctx,
        )?;
        if !self.grower.keeps_all() {
            self.draft.forget_values(task.node);
        }
        let first = self.draft.branch(task.node, feature, test)?;
        memory::reserve(pending, children.len())?;
        let mut counts = [None; 2];
        if let Some(all) = task.counts {
            let small = usize::from(children[1].len() < children[0].len());
            let part = stats.pair_of(&children[small]);
            (counts[small], counts[1 - small]) =
                (Some(part), Some([all[0] - part[0], all[1] - part[1]]));
        }
        // The first child is grown first, so the draft is written nearly as it will be read.
        for (child, samples) in children.drain(..).enumerate().rev() {
            let constant = match (child, samples.len()) {
                (0, _) => std::mem::take(&mut task.constant),
                (_, len) if len == 1 || ranks.tells_differences(len) => Vec::new(),
                _ => memory::copy(&task.constant)?,
            };
            let seed = Rng::derive(task.seed, usize::MAX - child);
            pending.push(Task {
                node: first + child,
                samples,
                depth: task.depth + 1,
                seed,
                bounds: bounds[child.min(1)],
                constant,
                counts: counts[child.min(1)],
            });
        }
        Ok(())
    }
}
