//! How a node sends a row to its children.

use bytemuck::Zeroable;

use crate::error::require;
use crate::{Result, memory};

/// Where a row goes if its value is missing (NaN), or is a category that the split does not list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// To the first child.
    First,
    /// To the second child.
    Second,
    /// To every child, in proportion to that child's weight, as in C4.5.
    Shared,
}

impl Missing {
    /// The position of the child, or `None` if the row is shared.
    #[inline]
    pub fn child(self) -> Option<usize> {
        match self {
            Self::First => Some(0),
            Self::Second => Some(1),
            Self::Shared => None,
        }
    }
}

/// The split of an inner node. A categorical feature holds whole-number codes from zero.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Split<'a> {
    /// A binary split on a numeric feature.
    Threshold {
        /// The column of the row to look at.
        feature: usize,
        /// Values up to this go to the first child, and larger ones to the second. It is not NaN.
        threshold: f64,
        /// Where NaN goes.
        missing: Missing,
    },
    /// A binary split on a categorical feature.
    Subset {
        /// The column of the row to look at.
        feature: usize,
        /// The categories that go to the child that `missing` does not name, in increasing order.
        categories: &'a [u32],
        /// Where NaN and all other categories go. It is not [`Missing::Shared`].
        missing: Missing,
    },
    /// A child for each category, as in ID3 and C4.5.
    Multiway {
        /// The column of the row to look at.
        feature: usize,
        /// The category of each child, in increasing order. NaN and all other categories go to the
        /// child of [`Split::MISSING`] if there is one, and otherwise are [`Missing::Shared`].
        categories: &'a [u32],
    },
}

impl Split<'_> {
    /// In a multiway split, the category of the child for missing values and unlisted categories.
    pub const MISSING: u32 = u32::MAX;

    /// The column of the row that the split looks at.
    #[inline]
    pub fn feature(self) -> usize {
        match self {
            Self::Threshold { feature, .. }
            | Self::Subset { feature, .. }
            | Self::Multiway { feature, .. } => feature,
        }
    }

    /// The number of children.
    #[inline]
    pub fn n_children(self) -> usize {
        match self {
            Self::Threshold { .. } | Self::Subset { .. } => 2,
            Self::Multiway { categories, .. } => categories.len(),
        }
    }

    /// The position of the child that `value` goes to, or `None` if the row is shared among them.
    #[inline]
    pub fn route(self, value: f64) -> Option<usize> {
        match self {
            Self::Threshold { missing, .. } if value.is_nan() => missing.child(),
            Self::Threshold { threshold, .. } => Some(usize::from(value > threshold)),
            Self::Subset { categories, missing, .. } => {
                let is_listed = position_of(value, categories).is_some();
                missing.child().map(|child| child ^ usize::from(is_listed))
            }
            Self::Multiway { categories, .. } => {
                let has_missing_child = categories.last() == Some(&Self::MISSING);
                position_of(value, categories).or(has_missing_child.then(|| categories.len() - 1))
            }
        }
    }

    /// Fails unless the split is as its fields describe, on one of `n_features` features.
    #[inline(always)]
    pub(super) fn check(self, n_features: usize) -> Result<()> {
        let feature = self.feature();
        require(
            feature < n_features,
            "a split's feature",
            "below the number of features",
            feature,
        )?;
        match self {
            Self::Threshold { threshold, .. } => {
                require(!threshold.is_nan(), "a threshold", "a number", threshold)
            }
            Self::Subset { categories, missing, .. } => {
                let has_side = missing != Missing::Shared;
                require(has_side, "a subset split's missing side", "First or Second", "Shared")?;
                check_categories(categories)
            }
            Self::Multiway { categories, .. } => check_categories(categories),
        }
    }
}

fn check_categories(categories: &[u32]) -> Result<()> {
    let name = "a split's categories";
    require(!categories.is_empty(), name, "at least one", "none")?;
    require(categories.is_sorted_by(|a, b| a < b), name, "strictly increasing", "another order")
}

/// The category that `value` stands for, or `None` unless it is a whole number that fits a `u32`.
#[inline(always)]
pub(super) fn category_of(value: f64) -> Option<u32> {
    let category = value as u32;
    (f64::from(category) == value).then_some(category)
}

#[inline]
fn position_of(value: f64, categories: &[u32]) -> Option<usize> {
    categories.binary_search(&category_of(value)?).ok()
}

/// What a node is, in a byte that is 0 for a leaf of listed values. The two low bits of a binary
/// split's are its [`Missing`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Zeroable)]
pub(super) struct Kind(u8);

impl Kind {
    /// A leaf of exactly one value, as most are. That value is *inline*: the node itself holds it.
    const INLINE_LEAF: u8 = 1;
    const THRESHOLD: u8 = 4;
    const SUBSET: u8 = 8;
    const MULTIWAY: u8 = 12;

    #[inline(always)]
    pub fn is_leaf(self) -> bool {
        self.0 < Self::THRESHOLD
    }

    #[inline(always)]
    pub fn has_inline_value(self) -> bool {
        self.0 == Self::INLINE_LEAF
    }

    #[inline(always)]
    fn missing(self) -> Missing {
        match self.0 % 4 {
            0 => Missing::First,
            1 => Missing::Second,
            _ => Missing::Shared,
        }
    }
}

/// A split or a leaf. As zeros, it is a leaf that has no inline value.
#[derive(Debug, Clone, Copy, PartialEq, Zeroable)]
pub(super) struct StoredNode {
    pub kind: Kind,
    /// The feature of a split, or the column of an inline value.
    pub feature: u32,
    /// The bits of a threshold or of an inline value. For a categorical split, where its categories
    /// start in a list that the whole tree shares, and in the low half their number.
    pub payload: u64,
}

impl StoredNode {
    /// Stores `split`, and appends its categories to `all_categories`.
    #[inline(always)]
    pub fn of_split(split: Split, all_categories: &mut Vec<u32>) -> Result<Self> {
        let mut list = |categories: &[u32]| {
            let payload = (all_categories.len() as u64) << 32 | categories.len() as u64;
            memory::extend(all_categories, categories.iter().copied()).map(|()| payload)
        };
        let (kind, payload) = match split {
            Split::Threshold { threshold, missing, .. } => {
                (Kind::THRESHOLD + missing as u8, threshold.to_bits())
            }
            Split::Subset { categories, missing, .. } => {
                (Kind::SUBSET + missing as u8, list(categories)?)
            }
            Split::Multiway { categories, .. } => (Kind::MULTIWAY, list(categories)?),
        };
        Ok(Self { kind: Kind(kind), feature: split.feature() as u32, payload })
    }

    /// A leaf whose one `value` is in this `column`.
    #[inline(always)]
    pub fn of_value(column: u32, value: f64) -> Self {
        Self { kind: Kind(Kind::INLINE_LEAF), feature: column, payload: value.to_bits() }
    }

    /// The node's split, given the list that [`StoredNode::of_split`] appended to.
    #[inline(always)]
    pub fn split(self, all_categories: &[u32]) -> Option<Split<'_>> {
        let feature = self.feature as usize;
        let missing = self.kind.missing();
        let categories =
            || &all_categories[(self.payload >> 32) as usize..][..self.payload as u32 as usize];
        Some(match self.kind.0 {
            ..Kind::THRESHOLD => return None,
            Kind::THRESHOLD..Kind::SUBSET => {
                Split::Threshold { feature, threshold: f64::from_bits(self.payload), missing }
            }
            Kind::SUBSET..Kind::MULTIWAY => {
                Split::Subset { feature, categories: categories(), missing }
            }
            _ => Split::Multiway { feature, categories: categories() },
        })
    }

    /// The column and the value of a leaf that holds its one value itself.
    #[inline(always)]
    pub fn inline_value(self) -> Option<(u32, f64)> {
        self.kind.has_inline_value().then_some((self.feature, f64::from_bits(self.payload)))
    }

    #[inline(always)]
    pub fn n_children(self) -> usize {
        match self.kind.0 {
            ..Kind::THRESHOLD => 0,
            Kind::THRESHOLD..Kind::MULTIWAY => 2,
            _ => self.payload as u32 as usize,
        }
    }

    /// The same node, with its categories copied from one tree's list to another's.
    #[inline(always)]
    pub fn moved(self, from: &[u32], to: &mut Vec<u32>) -> Result<Self> {
        if self.kind.0 < Kind::SUBSET {
            return Ok(self);
        }
        self.split(from).map_or(Ok(self), |split| Self::of_split(split, to))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unlisted_and_invalid_categories_count_as_missing() {
        let subset = Split::Subset { feature: 0, categories: &[0, 3], missing: Missing::Second };
        let shared = Split::Multiway { feature: 0, categories: &[0, 3] };
        let with_child = Split::Multiway { feature: 0, categories: &[0, 3, Split::MISSING] };
        let route = |value| [subset, shared, with_child].map(|split| split.route(value));

        assert_eq!(route(-0.0), [Some(0), Some(0), Some(0)]);
        assert_eq!(route(3.0), [Some(0), Some(1), Some(1)]);
        for value in [1.0, 3.5, -1.0, 1e300, f64::NAN] {
            assert_eq!(route(value), [Some(1), None, Some(2)], "{value}");
        }
    }
}
