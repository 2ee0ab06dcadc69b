//! The packed node. Its children are adjacent, so a step is `first_child + (value > threshold)`.

use std::ops::Range;

use bytemuck::Zeroable;

use crate::tree::model::outputs::MAX_WIDTH;

/// A node in 16 bytes, four to a cache line.
///
/// A *terminal* node is one that the branch-free step cannot leave: a leaf, or a *general split*,
/// which has to be routed by ordinary code. It is its own first child, and its payload is a NaN,
/// which no value exceeds. The NaN's spare bits say which it is:
///
/// | node | sign | bit 50 | bits 49 to 19 | bits 18 to 0 |
/// | --- | --- | --- | --- | --- |
/// | pure leaf, whose one value is 1 | 0 | 1 | its index in its tree | the column of that value |
/// | leaf of one inline value | 0 | 0 | its index in its tree | 0 |
/// | any other leaf | 0 | 0 | where its values start | their number |
/// | general split | 1 | 0 | | |
///
/// The low 32 bits of a general split are its index among its tree's general splits.
#[derive(Debug, Clone, Copy, Zeroable)]
pub(super) struct PackedNode {
    /// The bits of the threshold; in an encoded tree, a sort key or a bit mask.
    pub payload: u64,
    /// The index in the row of the value to compare. A terminal node ignores its value.
    pub input: u32,
    pub first_child: u32,
}

const QUIET_NAN: u64 = 0x7ff8 << 48;
const IS_GENERAL: u64 = 1 << 63;
const IS_PURE: u64 = 1 << 50;
const COUNT_BITS: u32 = MAX_WIDTH.ilog2() + 1;

/// What a leaf predicts.
pub(super) enum LeafValues {
    /// 1 in a column, and 0 in the others, as in most leaves of a fully grown classifier.
    Pure { index: usize, column: usize },
    /// The inline value of the leaf of this index, which is read from the tree itself.
    Inline { index: usize },
    /// This range of its tree's leaf values, which is not empty.
    Listed(Range<usize>),
}

impl PackedNode {
    /// A leaf, to be stored at `position`.
    pub fn leaf(position: u32, values: LeafValues) -> Self {
        let bits = match values {
            LeafValues::Pure { index, column } => {
                IS_PURE | (index as u64) << COUNT_BITS | column as u64
            }
            LeafValues::Inline { index } => (index as u64) << COUNT_BITS,
            LeafValues::Listed(range) => (range.start as u64) << COUNT_BITS | range.len() as u64,
        };
        Self { payload: QUIET_NAN | bits, input: 0, first_child: position }
    }

    /// The general split numbered `index`, to be stored at `position`.
    pub fn general_split(position: u32, index: u32) -> Self {
        Self { payload: QUIET_NAN | IS_GENERAL | u64::from(index), input: 0, first_child: position }
    }

    /// Whether this node, which is stored at `position`, is terminal.
    #[inline(always)]
    pub fn is_terminal(self, position: u32) -> bool {
        self.first_child == position
    }

    /// If this node, which is stored at `position`, is a general split: its index.
    #[inline(always)]
    pub fn general_index(self, position: u32) -> Option<usize> {
        let is_general = self.is_terminal(position) & (self.payload & IS_GENERAL != 0);
        is_general.then_some(self.payload as u32 as usize)
    }
}

/// The leaf at which a walk ended.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub payload: u64,
}

impl Leaf {
    #[inline(always)]
    pub fn values(self) -> LeafValues {
        let high = ((self.payload & (IS_PURE - 1)) >> COUNT_BITS) as usize;
        let low = self.payload as usize & ((1 << COUNT_BITS) - 1);
        if self.payload & IS_PURE != 0 {
            LeafValues::Pure { index: high, column: low }
        } else if low == 0 {
            LeafValues::Inline { index: high }
        } else {
            LeafValues::Listed(high..high + low)
        }
    }
}

/// A value of a row, in a form that the branch-free step can compare with a node.
pub(super) trait Input: Copy {
    /// Whether the row goes to the second child of a node with this payload.
    fn goes_second(self, payload: u64) -> bool;

    /// Whether it is a NaN, of which the payload does not say where it goes.
    #[inline(always)]
    fn is_missing(self) -> bool {
        false
    }
}

impl<T: crate::Float> Input for T {
    #[inline(always)]
    fn goes_second(self, payload: u64) -> bool {
        self.f64() > f64::from_bits(payload)
    }

    #[inline(always)]
    fn is_missing(self) -> bool {
        self.f64().is_nan()
    }
}
