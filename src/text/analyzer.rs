//! Cutting a document into terms: n-grams of words or of characters.
//!
//! The document is rewritten so that every term is a range of one buffer: its words are joined by
//! single spaces, or its white space is collapsed. So no term is ever copied or allocated.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::alphabet::{Alphabet, CONTINUATION, Folded, SPACE};
use super::pattern::StandIn;
use super::tokenizer::Tokenizer;
use super::vocabulary::Vocabulary;
use crate::error::require;
use crate::{Context, Result, memory};

/// The terms that are handed over together. It is a heuristic: enough that their slots in a large
/// hash table are fetched side by side, and few enough that those stay in the first-level cache.
const GROUP_LEN: usize = 128;

/// The groups of terms between two checks for an interrupt, within one document.
const GROUPS_PER_CHECK: usize = 256;

/// Offsets and counts within a document are 32-bit, and padding words can double its length.
const MAX_DOCUMENT_BYTES: usize = (1 << 31) - 2;

/// What the n-grams are made of.
pub enum Unit {
    /// Words, which are joined by a space.
    Word {
        /// What a word is.
        tokenizer: Tokenizer,
        /// Words that are dropped before n-grams are made.
        stop_words: Option<Vocabulary>,
    },
    /// Characters, where two or more of white space count as one space.
    Char,
    /// Characters within one run between white space, which is padded with a space at each end.
    /// A run too short for an n-gram is a term once, as a whole.
    CharInWord,
}

/// The whole way from a document to its terms.
pub struct Analyzer {
    alphabet: Arc<Alphabet>,
    unit: Unit,
    lengths: RangeInclusive<usize>,
}

/// The buffers of one thread.
#[derive(Default)]
pub(super) struct Scratch {
    folded: Folded,
    stand_in: StandIn,
    rewritten: Rewritten,
    group: Vec<Range<usize>>,
}

/// A document as a sequence of units: unit `i` starts at `starts[i]`, and a last entry ends them.
#[derive(Default)]
struct Rewritten {
    text: Vec<u8>,
    starts: Vec<u32>,
    /// For [`Unit::CharInWord`], the index of the unit after each padded run.
    run_ends: Vec<u32>,
}

impl Analyzer {
    /// An analyzer for the n-grams of these `lengths`. Fails unless they start at 1 or more.
    pub fn new(
        alphabet: Arc<Alphabet>,
        unit: Unit,
        lengths: RangeInclusive<usize>,
    ) -> Result<Self> {
        require(*lengths.start() > 0, "the length of an n-gram", "at least 1", lengths.start())?;
        Ok(Self { alphabet, unit, lengths })
    }

    /// The alphabet, which must learn the characters of documents before they are counted.
    pub fn alphabet(&self) -> &Alphabet {
        &self.alphabet
    }

    /// Calls `visit` with a buffer and the ranges of some terms in it, until it has seen them all.
    pub(super) fn for_each_group(
        &self,
        document: &[u8],
        scratch: &mut Scratch,
        ctx: Context,
        mut visit: impl FnMut(&[u8], &[Range<usize>]) -> Result<()>,
    ) -> Result<()> {
        self.rewrite(document, scratch)?;
        let Rewritten { text, starts, run_ends } = &scratch.rewritten;
        let group = &mut scratch.group;
        group.clear();
        let mut n_groups = 0;

        // Adds the n-grams of some units, each of which is followed by a separator of `gap` bytes.
        let mut add = |mut starts: &[u32], n: usize, gap: u32| -> Result<()> {
            while starts.len() > n {
                let count = (starts.len() - n).min(GROUP_LEN - group.len());
                let bounds = starts[..count].iter().zip(&starts[n..]);
                group.extend(bounds.map(|(&start, &end)| start as usize..(end - gap) as usize));
                starts = &starts[count..];
                if group.len() == GROUP_LEN {
                    visit(text, group)?;
                    group.clear();
                    n_groups += 1;
                    if n_groups % GROUPS_PER_CHECK == 0 {
                        ctx.check_interrupt()?;
                    }
                }
            }
            Ok(())
        };

        let (&min_n, &max_n) = (self.lengths.start(), self.lengths.end());
        if let Unit::CharInWord = self.unit {
            let mut first = 0;
            for end in run_ends.iter().map(|&end| end as usize) {
                let len = end - first;
                for n in min_n.min(len)..=max_n.min(len) {
                    add(&starts[first..=end], n, 0)?;
                }
                first = end;
            }
        } else {
            let gap = u32::from(matches!(self.unit, Unit::Word { .. }));
            for n in min_n..=max_n.min(starts.len() - 1) {
                add(starts, n, gap)?;
            }
        }
        visit(text, group)
    }

    fn rewrite(&self, document: &[u8], scratch: &mut Scratch) -> Result<()> {
        let Scratch { folded, stand_in, rewritten: out, .. } = scratch;
        self.alphabet.fold(document, folded)?;
        let len = folded.bytes.len();
        require(len <= MAX_DOCUMENT_BYTES, "the size of a document", "under 2 GiB", len)?;

        out.text.clear();
        out.starts.clear();
        out.run_ends.clear();
        match &self.unit {
            Unit::Word { tokenizer, stop_words } => {
                tokenizer.for_each_word(folded, stand_in, |word| {
                    let stops = |words: &Vocabulary| words.contains(&folded.bytes, word.clone());
                    if stop_words.as_ref().is_some_and(stops) {
                        return Ok(());
                    }
                    out.push_word(&folded.bytes[word])
                })?;
            }
            Unit::Char => out.collapse_spaces(folded)?,
            Unit::CharInWord => out.pad_runs(folded)?,
        }
        memory::push(&mut out.starts, out.text.len() as u32)?;
        // With bytes to spare after it, a term's key is read by one load.
        memory::extend(&mut out.text, [0; 16])
    }
}

impl Rewritten {
    #[inline(always)]
    fn push_word(&mut self, word: &[u8]) -> Result<()> {
        memory::push(&mut self.starts, self.text.len() as u32)?;
        memory::reserve(&mut self.text, word.len() + 1)?;
        self.text.extend_from_slice(word);
        self.text.push(b' ');
        Ok(())
    }

    /// Appends one byte of a character.
    #[inline(always)]
    fn push_byte(&mut self, byte: u8, flags: u8) -> Result<()> {
        if flags & CONTINUATION == 0 {
            memory::push(&mut self.starts, self.text.len() as u32)?;
        }
        memory::push(&mut self.text, byte)
    }

    fn collapse_spaces(&mut self, Folded { bytes, flags }: &Folded) -> Result<()> {
        let mut i = 0;
        while i < bytes.len() {
            let spaces = flags[i..].iter().take_while(|&flags| flags & SPACE != 0);
            if spaces.clone().filter(|&flags| flags & CONTINUATION == 0).nth(1).is_some() {
                self.push_byte(b' ', SPACE)?;
                i += spaces.count();
            } else {
                self.push_byte(bytes[i], flags[i])?;
                i += 1;
            }
        }
        Ok(())
    }

    fn pad_runs(&mut self, Folded { bytes, flags }: &Folded) -> Result<()> {
        let mut start = 0;
        for run in flags.split(|flags| flags & SPACE != 0) {
            if !run.is_empty() {
                self.push_byte(b' ', SPACE)?;
                for (&byte, &flags) in bytes[start..].iter().zip(run) {
                    self.push_byte(byte, flags)?;
                }
                self.push_byte(b' ', SPACE)?;
                memory::push(&mut self.run_ends, self.starts.len() as u32)?;
            }
            start += run.len() + 1;
        }
        Ok(())
    }
}
