//! Recodes rows, so that one branch-free comparison serves thresholds and subsets alike.
//!
//! A value becomes a `key` and a `shift`, and a row goes to the second child if
//! `(payload << shift) < key`, as unsigned integers.
//!
//! - For a threshold split the shift is 0, and the key and the payload are the value and the
//!   threshold, mapped to integers in the same order. NaN becomes the smallest or the largest key,
//!   so a feature is encoded twice if some splits send NaN to the first child and some to the
//!   second.
//! - For a subset split the payload has a bit for each category, from the top down, which is set if
//!   the category goes to the first child. The shift is the category, which brings its bit to the
//!   top, and the key is 2^63. The last bit stands for NaN and for every category above 62.
//!
//! The alternative is to tag each node and compute both tests at every step. Encoding instead
//! decides a value's kind once for a row, and leaves a step only one load and one shift longer.

use super::node::Input;
use crate::tree::model::split::{Missing, Split, category_of};
use crate::{Float, MatrixView, Result, memory};

const TOP_BIT: u64 = 1 << 63;

/// The shift of every value that is not a category with a bit of its own.
const OTHER_CATEGORY: u32 = u64::BITS - 1;

/// A value of an encoded row.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct EncodedValue {
    key: u64,
    shift: u32,
}

impl Input for EncodedValue {
    #[inline(always)]
    fn goes_second(self, payload: u64) -> bool {
        payload.wrapping_shl(self.shift) < self.key
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Encoding {
    /// A key of 0, which no payload is below. Terminal nodes read this, and so are never left.
    Zero,
    MissingFirst,
    MissingSecond,
    Category,
}

/// A column of an encoded row: a feature, and how it is encoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct EncodedFeature {
    encoding: Encoding,
    pub feature: u32,
}

impl EncodedFeature {
    /// The column that terminal nodes read. It sorts first, so its index is 0.
    const ZERO: Self = Self { encoding: Encoding::Zero, feature: 0 };

    /// The column that `split` reads, or `None` if the split has no branch-free form.
    pub fn of(split: Split) -> Option<Self> {
        let encoding = match split {
            Split::Threshold { missing: Missing::First, .. } => Encoding::MissingFirst,
            Split::Threshold { missing: Missing::Second, .. } => Encoding::MissingSecond,
            Split::Subset { categories: &[.., last], .. } if last < OTHER_CATEGORY => {
                Encoding::Category
            }
            _ => return None,
        };
        Some(Self { encoding, feature: split.feature() as u32 })
    }

    #[inline(always)]
    pub fn encode(self, value: f64) -> EncodedValue {
        let number = |missing_key| {
            let key = if value.is_nan() { missing_key } else { sort_key(value) };
            EncodedValue { key, shift: 0 }
        };
        match self.encoding {
            Encoding::Zero => EncodedValue::default(),
            Encoding::MissingFirst => number(u64::MIN),
            Encoding::MissingSecond => number(u64::MAX),
            Encoding::Category => {
                let shift = category_of(value).unwrap_or(OTHER_CATEGORY).min(OTHER_CATEGORY);
                EncodedValue { key: TOP_BIT, shift }
            }
        }
    }
}

/// An integer that orders as `value` does. The two zeros get the same one.
#[inline(always)]
fn sort_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    let sign_mask = ((bits as i64) >> 63) as u64;
    bits ^ (sign_mask | TOP_BIT)
}

/// The columns of an encoded row. There are none if no tree is encoded.
#[derive(Debug, Clone, Default)]
pub(super) struct Encoder {
    /// Sorted, and starting with [`EncodedFeature::ZERO`].
    columns: Vec<EncodedFeature>,
}

impl Encoder {
    /// An encoder that has each of `columns` once.
    pub fn new(mut columns: Vec<EncodedFeature>) -> Result<Self> {
        memory::push(&mut columns, EncodedFeature::ZERO)?;
        columns.sort_unstable();
        columns.dedup();
        Ok(Self { columns: memory::copy(&columns)? })
    }

    #[inline(always)]
    pub fn columns(&self) -> &[EncodedFeature] {
        &self.columns
    }

    /// The same columns, each of the feature that `renumber` gives for its own. The result only
    /// encodes rows, since its columns may be out of order.
    pub fn with_features_renumbered(
        &self,
        mut renumber: impl FnMut(u32) -> Result<u32>,
    ) -> Result<Self> {
        let mut columns = memory::copy(&self.columns)?;
        for column in &mut columns {
            column.feature = renumber(column.feature)?;
        }
        Ok(Self { columns })
    }

    /// The column and the payload of the packed node for `split`, if it can have one.
    pub fn pack(&self, split: Split) -> Option<(u32, u64)> {
        let column = self.columns.binary_search(&EncodedFeature::of(split)?).ok()?;
        let payload = match split {
            Split::Threshold { threshold, .. } => sort_key(threshold),
            Split::Subset { categories, missing, .. } => {
                let listed = categories.iter().fold(0, |mask, category| mask | TOP_BIT >> category);
                if missing == Missing::First { !listed } else { listed }
            }
            Split::Multiway { .. } => return None,
        };
        Some((column as u32, payload))
    }

    /// Encodes the rows of `x` into `out`, which has room for exactly that many.
    pub fn encode_rows<T: Float>(&self, x: MatrixView<T>, out: &mut [EncodedValue]) {
        // Column by column, so that the choice of encoding is outside the inner loop.
        for (index, column) in self.columns.iter().enumerate() {
            for (row, out) in x.rows().zip(out.chunks_exact_mut(self.columns.len())) {
                out[index] = column.encode(row[column.feature as usize].f64());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_encoded_step_agrees_with_the_split() -> Result<()> {
        let magnitudes = [0.0, 5e-324, 0.5, 1.0, 7.0, 62.0, 63.0, 64.0, 126.0, 1e10, f64::MAX];
        let numbers = Vec::from_iter(magnitudes.iter().flat_map(|&value| [value, -value]));

        let mut splits = Vec::new();
        for missing in [Missing::First, Missing::Second] {
            for &threshold in numbers.iter().chain(&[f64::INFINITY, f64::NEG_INFINITY]) {
                splits.push(Split::Threshold { feature: 0, threshold, missing });
            }
            for categories in [&[0][..], &[62], &[0, 1, 7, 62]] {
                splits.push(Split::Subset { feature: 0, categories, missing });
            }
        }

        let encoder =
            Encoder::new(splits.iter().copied().filter_map(EncodedFeature::of).collect())?;
        for split in splits {
            let (column, payload) = encoder.pack(split).unwrap();
            for &value in numbers.iter().chain(&[f64::NAN]) {
                let goes_second =
                    encoder.columns[column as usize].encode(value).goes_second(payload);
                assert_eq!(Some(usize::from(goes_second)), split.route(value), "{split:?} {value}");
                assert!(!encoder.columns[0].encode(value).goes_second(payload));
            }
        }
        Ok(())
    }
}
