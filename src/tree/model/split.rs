//! How a node sends a row to its children.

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

/// A [`Split`] in 16 bytes. Its categories are `start..end` of a list that a whole tree shares.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum StoredSplit {
    Threshold { feature: u32, threshold: f64, missing: Missing },
    Subset { feature: u32, start: u32, end: u32, missing: Missing },
    Multiway { feature: u32, start: u32, end: u32 },
}

impl StoredSplit {
    /// Stores `split`, and appends its categories to `all_categories`.
    #[inline]
    pub fn new(split: Split, all_categories: &mut Vec<u32>) -> Result<Self> {
        let feature = split.feature() as u32;
        let start = all_categories.len() as u32;
        if let Split::Subset { categories, .. } | Split::Multiway { categories, .. } = split {
            memory::extend(all_categories, categories.iter().copied())?;
        }
        let end = all_categories.len() as u32;

        Ok(match split {
            Split::Threshold { threshold, missing, .. } => {
                Self::Threshold { feature, threshold, missing }
            }
            Split::Subset { missing, .. } => Self::Subset { feature, start, end, missing },
            Split::Multiway { .. } => Self::Multiway { feature, start, end },
        })
    }

    /// The split, given the list that [`StoredSplit::new`] appended to.
    #[inline]
    pub fn view(self, all_categories: &[u32]) -> Split<'_> {
        match self {
            Self::Threshold { feature, threshold, missing } => {
                Split::Threshold { feature: feature as usize, threshold, missing }
            }
            Self::Subset { feature, start, end, missing } => {
                let categories = &all_categories[start as usize..end as usize];
                Split::Subset { feature: feature as usize, categories, missing }
            }
            Self::Multiway { feature, start, end } => {
                let categories = &all_categories[start as usize..end as usize];
                Split::Multiway { feature: feature as usize, categories }
            }
        }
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
