//! One row's walk down one packed tree. It handles every kind of split, and missing values.

use super::node::{Input, Leaf};
use super::packing::{PackedTree, PackedTrees, SHARED};
use crate::simd::vector::argmax;

/// What becomes of a row that a split shares among its children.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SharedRows {
    /// A fraction of it goes to each child, so it reaches several leaves.
    Divide,
    /// All of it goes to the heaviest child, so it reaches one leaf.
    FollowHeaviest,
}

/// The outcome of looking at a node.
enum Step {
    /// The row goes on to the node at this position.
    Child(u32),
    /// The row has to be routed by the general split of this index.
    General(usize),
    Leaf,
}

impl PackedTrees {
    /// Walks down `tree` from the node at `position`, and calls `on_leaf` with each leaf that the
    /// row reaches and the fraction of the row that reaches it.
    ///
    /// `value_of` gives the row's value of a feature. It is asked only for the features on the way.
    #[inline(always)]
    pub fn walk_from(
        &self,
        tree: usize,
        mut position: u32,
        shared_rows: SharedRows,
        mut value_of: impl FnMut(usize) -> f64,
        mut on_leaf: impl FnMut(Leaf, f64),
    ) {
        let tree = &self.trees[tree];
        let mut fraction = 1.0;
        // The other parts of a divided row, each with its position and fraction.
        let mut pending = Vec::new();

        loop {
            match self.step(tree, position, &mut value_of) {
                Step::Child(child) => position = child,
                Step::Leaf => {
                    on_leaf(self.leaf(position), fraction);
                    let Some(part) = pending.pop() else { return };
                    (position, fraction) = part;
                }
                Step::General(index) => {
                    let general = &tree.general_splits[index];
                    if let Some(child) = tree.route(general, &mut value_of) {
                        position = child;
                    } else if shared_rows == SharedRows::FollowHeaviest {
                        position = general.first_child + argmax(&general.fractions) as u32;
                    } else {
                        let parts = general.fractions.iter().map(|part| fraction * part);
                        pending.extend((general.first_child..).zip(parts).skip(1));
                        position = general.first_child;
                        fraction *= general.fractions[0];
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn step(&self, tree: &PackedTree, position: u32, value_of: impl FnOnce(usize) -> f64) -> Step {
        let node = self.nodes[position as usize];
        if node.is_terminal(position) {
            return node.general_index(position).map_or(Step::Leaf, Step::General);
        }

        if tree.is_encoded {
            let column = self.encoder.columns()[node.input as usize];
            let value = column.encode(value_of(column.feature as usize));
            return Step::Child(node.first_child + u32::from(value.goes_second(node.payload)));
        }

        let value = value_of(node.input as usize);
        if !value.is_nan() {
            return Step::Child(node.first_child + u32::from(value.goes_second(node.payload)));
        }
        match self.missing_routes[position as usize] {
            SHARED => Step::General(tree.general_split_above(node.first_child)),
            child => Step::Child(node.first_child + u32::from(child)),
        }
    }
}
