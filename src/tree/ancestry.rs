//! The parent and depth of each node, which a fitted tree does not store.

use super::model::Tree;
use crate::{Result, memory};

/// A node's place in its tree.
#[derive(Debug, Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Ancestry {
    /// The root is its own parent.
    pub parent: u32,
    pub depth: u32,
}

impl Ancestry {
    /// That of each node of `tree`.
    pub fn of_nodes(tree: &Tree) -> Result<Vec<Self>> {
        let mut ancestries: Vec<Self> = memory::zeros(tree.n_nodes())?;
        for node in tree.nodes() {
            let depth = ancestries[node.index()].depth + 1;
            for child in node.children() {
                ancestries[child.index()] = Self { parent: node.index() as u32, depth };
            }
        }
        Ok(ancestries)
    }
}
