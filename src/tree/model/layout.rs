//! A layout of one or more trees that is made for prediction.
//!
//! A node is 16 bytes and its children are adjacent, so a step is `first + (value > threshold)`,
//! with no branch.

use bytemuck::Zeroable;

use super::{MOST_SLOTS, Test, Tree};
use crate::error::require;
use crate::{Context, Result, memory};

/// A leaf is its own first child, and its threshold is a NaN, which no value exceeds. The NaN's spare
/// bits say where the leaf's entries start and how many they are, or if it is [`PURE`], its slot.
#[derive(Debug, Clone, Copy, Zeroable)]
pub(super) struct Step {
    pub threshold: f64,
    pub feature: u32,
    pub first: u32,
}

const NAN_BITS: u64 = 0x7ff8 << 48;
const PURE: u64 = 1 << 50;
const COUNT_BITS: u32 = MOST_SLOTS.ilog2() + 1;

/// What the quick walk does not need to know of a node.
#[derive(Debug, Clone, Zeroable)]
pub(super) struct Detail {
    /// The node's number in its own tree.
    pub node: u32,
    /// Its place among the unusual tests; else `u32::MAX - c`, where missing values go to child c.
    pub test: u32,
}

/// What belongs to one tree alone.
#[derive(Debug, Default)]
pub(super) struct Member {
    pub root: u32,
    /// The mean number of tests that its training rows passed.
    pub depth: usize,
    /// Roughly the most steps that a row takes.
    cost: usize,
    /// The tests that are no plain threshold, each with its children's shares.
    pub unusual: Vec<(Test, Box<[f64]>)>,
    /// The slots and amounts of the leaves that are not pure.
    entries: Vec<(u32, f64)>,
}

/// Trees laid out to predict: the mean over them of each slot's class share or quantity.
#[derive(Debug)]
pub struct Walker {
    pub(super) n_features: usize,
    pub(super) widths: Vec<usize>,
    pub(super) members: Vec<Member>,
    pub(super) steps: Vec<Step>,
    pub(super) details: Vec<Detail>,
    pub(super) has_categories: bool,
    /// Roughly the most steps that a row takes in all the trees.
    pub(super) cost: usize,
}

impl Walker {
    /// Fails unless there are trees, all of the same features and outputs.
    pub fn new(trees: &[&Tree], ctx: Context) -> Result<Self> {
        require(!trees.is_empty(), "the number of trees", "at least 1", 0)?;
        let shape =
            |tree: &Tree| (tree.n_features, tree.widths.clone(), tree.criterion.classifies());
        require(
            trees.iter().all(|tree| shape(tree) == shape(trees[0])),
            "each tree",
            "of the same features and classes",
            "others",
        )?;
        let total: usize = trees.iter().map(|tree| tree.nodes.len()).sum();
        require(total < 1 << 31, "the size of a forest", "below 2^31", total)?;

        let what = "The layout of the trees";
        let advice = "Grow fewer or smaller trees.";
        let mut steps = memory::zeroed(total, 1, what, advice)?;
        let mut details = memory::zeroed(total, 1, what, advice)?;
        let mut rest = (&mut steps[..], &mut details[..]);
        let parts = trees.iter().map(|&tree| {
            let root = total - rest.0.len();
            let own = ..tree.nodes.len();
            (tree, root, rest.0.split_off_mut(own).zip(rest.1.split_off_mut(own)))
        });
        let members = ctx.for_work(32 * total).map(parts, |(tree, root, room)| {
            let (steps, details) = room.expect("there is a step for every node");
            Member::lay_out(tree, root as u32, steps, details)
        })?;
        let mut unusual = members.iter().flat_map(|member| &member.unusual);
        let has_categories = unusual.any(|(test, _)| !matches!(test, Test::Threshold { .. }));
        let n_features = trees[0].n_features;
        let widths = trees[0].widths.clone();
        let cost = members.iter().map(|member| member.cost).sum();
        Ok(Self { n_features, widths, members, steps, details, has_categories, cost })
    }

    /// The number of trees.
    pub fn n_trees(&self) -> usize {
        self.members.len()
    }

    pub(crate) fn n_features(&self) -> usize {
        self.n_features
    }

    pub(crate) fn width(&self) -> usize {
        self.widths.iter().sum()
    }

    /// Adds `share` of the entries of a tree's leaf to `sums`.
    #[inline(always)]
    pub(crate) fn add_leaf(&self, tree: usize, leaf: Leaf, share: f64, sums: &mut [f64]) {
        if leaf.bits & PURE != 0 {
            return sums[leaf.bits as u32 as usize] += share;
        }
        let bits = leaf.bits ^ NAN_BITS;
        let start = (bits >> COUNT_BITS) as usize;
        let count = bits as usize & ((1 << COUNT_BITS) - 1);
        for &(slot, amount) in &self.members[tree].entries[start..start + count] {
            sums[slot as usize] += share * amount;
        }
    }

    #[inline(always)]
    pub(super) fn leaf(&self, place: u32) -> Leaf {
        Leaf { place, bits: self.steps[place as usize].threshold.to_bits() }
    }
}

/// Where a walk ended.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leaf {
    pub(super) place: u32,
    bits: u64,
}

impl Member {
    /// Siblings are placed together, in the preorder of their parents.
    fn lay_out(tree: &Tree, root: u32, steps: &mut [Step], details: &mut [Detail]) -> Result<Self> {
        let mut member = Self { root, ..Self::default() };
        let weights = tree.weights()?;
        let mut places: Vec<u32> = memory::zeros(tree.nodes.len())?;
        let mut next = 1;
        let mut tests = 0;
        for (index, node) in tree.nodes.iter().enumerate() {
            let place = places[index];
            let mut test = u32::MAX;
            let mut step = Step { threshold: 0.0, feature: node.feature, first: root + next };
            for child in tree.children(index) {
                places[child] = next;
                next = next + 1;
                tests += u64::from(tree.nodes[child].n_samples);
            }
            match (&node.test, node.test.route(f64::NAN)) {
                (Test::Leaf, _) => {
                    let divisor = if tree.criterion.classifies() { weights[index] } else { 1.0 };
                    let entries = tree.own_values(index).map(|(slot, v)| (slot, v / divisor));
                    let threshold = f64::from_bits(NAN_BITS | member.add_entries(entries)?);
                    step = Step { threshold, feature: 0, first: root + place };
                }
                (Test::Threshold { threshold, .. }, Some(side)) => {
                    (step.threshold, test) = (*threshold, u32::MAX - side as u32)
                }
                (other, _) => {
                    if let Test::Threshold { threshold, .. } = other {
                        step.threshold = *threshold;
                    }
                    test = member.unusual.len() as u32;
                    let shares = tree.children(index).map(|child| weights[child] / weights[index]);
                    let entry = (other.try_clone()?, memory::collect(shares)?.into());
                    memory::push(&mut member.unusual, entry)?;
                }
            }
            steps[place as usize] = step;
            details[place as usize] = Detail { node: index as u32, test };
        }
        let depth = tests / u64::from(tree.nodes[0].n_samples).max(1);
        // A row that is shared among children may reach every node.
        let shares = member.unusual.iter().any(|(test, _)| test.route(f64::NAN).is_none());
        let cost = if shares { tree.nodes.len() } else { depth as usize + 1 };
        Ok(Self { depth: depth.min(64) as usize, cost, ..member })
    }

    /// Returns the spare bits of their leaf.
    fn add_entries(&mut self, entries: impl Iterator<Item = (u32, f64)>) -> Result<u64> {
        let start = self.entries.len();
        memory::extend(&mut self.entries, entries)?;
        if let [(slot, 1.0)] = self.entries[start..] {
            self.entries.pop();
            return Ok(PURE | u64::from(slot));
        }
        Ok((start as u64) << COUNT_BITS | (self.entries.len() - start) as u64)
    }
}
