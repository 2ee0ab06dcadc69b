//! Small trees as lists of steps and of leaf values, and the step that both kinds of scan take.

use std::ops::Range;

use super::recoding::{ByteTest, Recoding};
use crate::simd::{Select, Simd, SimdBase};
use crate::tree::model::ensemble::Member;
use crate::tree::model::tree::Node;
use crate::{Result, memory};

/// A leaf's number is a byte.
const MAX_LEAVES: usize = 256;

/// A split, with the leaves that it moves a row between. Their numbers wrap round at 128.
#[derive(Debug, Clone, Copy)]
pub(super) struct Step {
    pub test: ByteTest,
    /// The first leaf under the split.
    pub from: i8,
    /// The first leaf under its second child.
    pub to: i8,
}

/// A [`Step`] in each lane of a vector.
#[derive(Clone, Copy)]
pub(super) struct StepLanes<S: Simd> {
    pub mask: S::i8s,
    pub threshold: S::i8s,
    pub from: S::i8s,
    pub to: S::i8s,
}

impl<S: Simd> StepLanes<S> {
    /// Where each lane stands after the step, given its leaf and the byte that the step tests.
    #[inline(always)]
    pub fn take(self, leaves: S::i8s, bytes: S::i8s) -> S::i8s {
        let goes_second = (bytes & self.mask).simd_gt(self.threshold);
        (goes_second & leaves.simd_eq(self.from)).select(self.to, leaves)
    }
}

#[derive(Debug, Clone)]
pub(super) struct SmallTree {
    /// The column of the scores that it feeds.
    pub column: usize,
    steps: Range<usize>,
    first_value: usize,
}

/// The trees of an ensemble, ready to be scanned.
#[derive(Debug, Clone)]
pub(super) struct SmallTrees {
    pub recoding: Recoding,
    /// By column, and within a column in the ensemble's order, which is that of their addition.
    pub trees: Vec<SmallTree>,
    /// The splits of each tree in turn, in preorder.
    steps: Vec<Step>,
    /// The scaled leaf values of each tree in turn, and then [`MAX_LEAVES`] of padding.
    values: Vec<f64>,
}

impl SmallTrees {
    /// The members of a checked ensemble, unless one is too large, predicts several values, or has
    /// a split that cannot be recoded.
    pub fn new(members: &[Member]) -> Result<Option<Self>> {
        let is_small = |Member { tree, .. }: &Member| {
            tree.n_nodes() < 2 * MAX_LEAVES && tree.outputs().width() == 1
        };
        if !members.iter().all(is_small) {
            return Ok(None);
        }
        let columns = members.iter().map(|member| member.column.unwrap_or(0));
        let mut order = memory::collect(columns.zip(0..members.len()))?;
        order.sort_unstable();

        let nodes = order.iter().flat_map(|&(_, index)| members[index].tree.nodes());
        let splits = memory::collect(nodes.filter_map(Node::split))?;
        let Some((recoding, tests)) = Recoding::new(&splits)? else { return Ok(None) };

        let mut small = Self {
            recoding,
            trees: memory::with_capacity(members.len())?,
            steps: memory::with_capacity(tests.len())?,
            values: memory::with_capacity(tests.len() + members.len() + MAX_LEAVES)?,
        };
        for (column, index) in order {
            small.push(members[index], column, &tests);
        }
        small.values.extend([0.0; MAX_LEAVES]);
        Ok(Some(small))
    }

    /// Adds a tree, for which there is room. `tests` has an entry for each step of all the trees.
    fn push(&mut self, member: Member, column: usize, tests: &[ByteTest]) {
        let first_step = self.steps.len();
        let first_value = self.values.len();
        for node in member.tree.nodes() {
            if let Some(first_child) = node.children().next() {
                let from = self.values.len() - first_value;
                let to = from + first_child.subtree().len().div_ceil(2);
                let test = tests[self.steps.len()];
                self.steps.push(Step { test, from: from as i8, to: to as i8 });
            } else {
                // A leaf may list no value, and adding -0.0 changes no bit.
                let value = node.prediction().next();
                self.values.push(value.map_or(-0.0, |(_, value)| member.scale * value));
            }
        }
        self.trees.push(SmallTree { column, steps: first_step..self.steps.len(), first_value });
    }

    /// The number of splits in all the trees.
    pub fn n_steps(&self) -> usize {
        self.steps.len()
    }

    #[inline(always)]
    pub fn steps(&self, tree: &SmallTree) -> &[Step] {
        &self.steps[tree.steps.clone()]
    }

    /// The values of the leaves of `tree`, followed by others so that any byte is an index.
    #[inline(always)]
    pub fn values(&self, tree: &SmallTree) -> &[f64; MAX_LEAVES] {
        self.values[tree.first_value..].first_chunk().expect("the values are padded")
    }
}
