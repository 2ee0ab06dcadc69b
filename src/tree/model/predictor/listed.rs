//! The predictions of those leaves of one tree that are neither pure nor inline.
//!
//! A leaf has few of many classes, so it lists those. It has all the targets of a regression, so
//! they are a row, which is added with no index.

use std::ops::Range;

use crate::tree::model::outputs::Outputs;
use crate::tree::model::tree::Node;
use crate::{Result, memory};

#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    /// The index of its leaf in the tree.
    leaf: u32,
    column: u32,
    value: f64,
}

/// A leaf is known by a range that is not empty: of the entries, or of the rows.
#[derive(Debug, Clone)]
pub(super) enum ListedValues {
    Entries(Vec<Entry>),
    Rows { width: usize, values: Vec<f64>, leaves: Vec<u32> },
}

impl Default for ListedValues {
    fn default() -> Self {
        Self::Entries(Vec::new())
    }
}

impl ListedValues {
    pub fn for_outputs(outputs: &Outputs) -> Self {
        match outputs.n_outputs() {
            width @ 2.. if !outputs.are_classes() => {
                Self::Rows { width, values: Vec::new(), leaves: Vec::new() }
            }
            _ => Self::default(),
        }
    }

    /// Lists `scale` times the prediction of `leaf`, and returns its range. Only a tree of one
    /// value may have a `first_column` other than 0.
    pub fn push(&mut self, leaf: Node, first_column: usize, scale: f64) -> Result<Range<usize>> {
        match self {
            Self::Entries(entries) => {
                let start = entries.len();
                let entry = |(column, value): (u32, f64)| Entry {
                    leaf: leaf.index() as u32,
                    column: first_column as u32 + column,
                    value: scale * value,
                };
                memory::extend(entries, leaf.prediction().map(entry))?;
                // A leaf of no values lists a zero, by which its index is known.
                if entries.len() == start {
                    memory::push(entries, entry((0, 0.0)))?;
                }
                Ok(start..entries.len())
            }
            Self::Rows { width, values, leaves } => {
                let start = values.len();
                memory::extend(values, std::iter::repeat_n(0.0, *width))?;
                for (column, value) in leaf.prediction() {
                    values[start + column as usize] += scale * value;
                }
                memory::push(leaves, leaf.index() as u32)?;
                Ok(leaves.len() - 1..leaves.len())
            }
        }
    }

    /// Adds `fraction` of the prediction of the leaf of this `range` to `sums`.
    #[inline(always)]
    pub fn add_to(&self, range: Range<usize>, fraction: f64, sums: &mut [f64]) {
        match self {
            Self::Entries(entries) => {
                for &Entry { column, value, .. } in &entries[range] {
                    sums[column as usize] += fraction * value;
                }
            }
            Self::Rows { width, values, .. } => {
                let row = &values[range.start * width..][..*width];
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += fraction * value);
            }
        }
    }

    /// The index in its tree of the leaf of this `range`.
    #[inline(always)]
    pub fn leaf_index(&self, range: Range<usize>) -> usize {
        match self {
            Self::Entries(entries) => entries[range.start].leaf as usize,
            Self::Rows { leaves, .. } => leaves[range.start] as usize,
        }
    }
}
