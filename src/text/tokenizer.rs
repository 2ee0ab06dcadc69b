//! Finding the words of a folded document.

use std::ops::Range;

use super::alphabet::{CONTINUATION, Folded, WORD};
use super::pattern::{Pattern, StandIn};
use crate::Result;

/// What a word is.
#[derive(Clone)]
pub enum Tokenizer {
    /// A longest run of letters, digits and underscores.
    WordRuns {
        /// Shorter runs are dropped. It is at least 1.
        min_chars: usize,
    },
    /// A match of a regular expression.
    Pattern(Pattern),
}

impl Tokenizer {
    /// The tokenizer that finds what Python's `re.findall` does, if there is one.
    pub fn from_python_pattern(pattern: &str) -> Option<Self> {
        match pattern.strip_prefix("(?u)").unwrap_or(pattern) {
            r"\w+" | r"\b\w+\b" => Some(Self::WordRuns { min_chars: 1 }),
            r"\w\w+" | r"\b\w\w+\b" => Some(Self::WordRuns { min_chars: 2 }),
            other => Pattern::from_python(other).map(Self::Pattern),
        }
    }

    /// Calls `visit` with the range of bytes of each word, in order.
    #[inline]
    pub(super) fn for_each_word(
        &self,
        document: &Folded,
        stand_in: &mut StandIn,
        mut visit: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Pattern(pattern) => pattern.for_each_match(document, stand_in, visit),
            &Self::WordRuns { min_chars } => for_each_word_run(&document.flags, |run| {
                let mut chars =
                    document.flags[run.clone()].iter().filter(|&f| f & CONTINUATION == 0);
                if chars.nth(min_chars.saturating_sub(1)).is_some() { visit(run) } else { Ok(()) }
            }),
        }
    }
}

/// Calls `visit` with each longest run of bytes that have the flag `WORD`.
///
/// A loop over bytes would mispredict a branch at both ends of each word. This one makes a mask of
/// 64 bytes, and visits the bits at which it changes.
#[inline]
fn for_each_word_run(
    flags: &[u8],
    mut visit: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    let (whole, rest) = flags.as_chunks::<64>();
    // The last group is padded with at least one byte that is in no word, which ends any run.
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);

    let mut start = None;
    for (number, group) in whole.iter().chain([&last]).enumerate() {
        let mask = word_mask(group);
        let mut changes = mask ^ (mask << 1 | u64::from(start.is_some()));
        while changes != 0 {
            let position = 64 * number + changes.trailing_zeros() as usize;
            changes &= changes - 1;
            match start.take() {
                None => start = Some(position),
                Some(start) => visit(start..position)?,
            }
        }
    }
    Ok(())
}

/// A bit for each byte, set if it has the flag `WORD`, which is its lowest bit.
#[inline(always)]
fn word_mask(flags: &[u8; 64]) -> u64 {
    // The product has the lowest bits of eight bytes side by side in its highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    flags.as_chunks::<8>().0.iter().enumerate().fold(0, |mask, (i, &eight)| {
        let bits = u64::from_le_bytes(eight) & u64::from_le_bytes([WORD; 8]);
        mask | (bits.wrapping_mul(GATHER) >> 56) << (8 * i)
    })
}
