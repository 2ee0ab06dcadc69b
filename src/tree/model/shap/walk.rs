//! A depth-first walk over the edges of a tree, which tracks the distinct features on the path.
//!
//! The path is kept on the heap, so no depth overflows the stack.

use super::slots::Slots;
use crate::tree::model::split::Split;
use crate::tree::model::tree::{Node, Tree};
use crate::{Context, Result, memory};

/// The work, in multiply-adds or the like, between two checks for cancellation. It is a heuristic,
/// of about a millisecond.
const WORK_PER_CHECK: usize = 1 << 20;

/// The edge from a parent to its `child`.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub parent: Node<'a>,
    pub child: Node<'a>,
    /// The child's position among the children.
    pub position: usize,
    /// The child's depth, which is at least 1.
    pub depth: usize,
    /// The slot of the feature that the parent splits on.
    pub slot: usize,
    /// The depth of the last edge above that is on the same feature, or 0 if there is none.
    pub previous: usize,
    /// The fraction of the parent's cover that the child has.
    pub cover_fraction: f64,
    /// The child's cover, and the first node after its subtree. The walk needs each several times,
    /// and the tree has them packed.
    cover: f64,
    end: usize,
}

impl<'a> Edge<'a> {
    /// The parent's split.
    #[inline(always)]
    pub fn split(&self) -> Split<'a> {
        self.parent.split().expect("a parent has a split")
    }
}

/// A move along an edge. Every edge is taken down, and after the child's subtree, up.
pub enum Step<'a> {
    Down(Edge<'a>),
    Up(Edge<'a>),
}

/// The state of a walk. Its memory serves one tree after another.
#[derive(Default)]
pub struct Walk<'a> {
    /// The edges from the root to the current node.
    path: Vec<Edge<'a>>,
    /// For each slot, the depth of the last edge of the path that is on it, or 0.
    latest: Vec<usize>,
    /// The next node in preorder.
    next: usize,
    /// That node's position among its parent's children.
    position: usize,
}

impl<'a> Walk<'a> {
    /// Moves to the root of a tree that is at most `max_depth` deep.
    pub fn start(&mut self, max_depth: usize, slots: &Slots) -> Result<()> {
        for edge in self.path.drain(..) {
            self.latest[edge.slot] = 0;
        }
        memory::reserve(&mut self.path, max_depth)?;
        memory::resize(&mut self.latest, slots.len(), 0)?;
        self.next = 1;
        self.position = 0;
        Ok(())
    }

    /// Takes the next step, unless the walk has ended.
    #[inline(always)]
    pub fn step(&mut self, tree: &'a Tree, slots: &Slots) -> Option<Step<'a>> {
        let (node, parent_cover, end) = match self.path.last() {
            Some(edge) => (edge.child, edge.cover, edge.end),
            None => (tree.root(), tree.root().weight(), tree.n_nodes()),
        };
        if self.next == end {
            let edge = self.path.pop()?;
            self.latest[edge.slot] = edge.previous;
            self.position = edge.position + 1;
            return Some(Step::Up(edge));
        }

        let slot = slots.of_feature[node.stored().feature as usize] as usize;
        let child = tree.node(self.next)?;
        let cover = child.weight();
        let edge = Edge {
            parent: node,
            child,
            position: self.position,
            depth: self.path.len() + 1,
            slot,
            previous: self.latest[slot],
            cover_fraction: cover / parent_cover,
            cover,
            end: child.subtree_end(),
        };
        self.path.push(edge);
        self.latest[slot] = edge.depth;
        self.next += 1;
        self.position = 0;
        Some(Step::Down(edge))
    }

    /// Passes over all that is below the current node, so that the next step is up.
    pub fn skip_subtree(&mut self) {
        self.next = self.path.last().map_or(self.next, |edge| edge.end);
    }

    /// The edges from the root to the current node.
    pub fn path(&self) -> &[Edge<'a>] {
        &self.path
    }

    /// For each distinct feature on the path, its last edge.
    #[inline(always)]
    pub fn last_edges(&self) -> impl Iterator<Item = &Edge<'a>> {
        self.path.iter().filter(|edge| self.latest[edge.slot] == edge.depth)
    }
}

/// Checks for cancellation each time that a walk has done enough work.
#[derive(Default)]
pub struct Pacer {
    work: usize,
}

impl Pacer {
    #[inline(always)]
    pub fn record(&mut self, work: usize, ctx: Context) -> Result<()> {
        self.work += work;
        if self.work < WORK_PER_CHECK {
            return Ok(());
        }
        self.work = 0;
        ctx.check_interrupt()
    }
}
