//! Many strings in one buffer, which is how both documents and terms are held.

use std::ops::Range;

use crate::{Error, Result, memory};

/// The bytes of documents in one item of a parallel loop. It is a heuristic: an item should take a
/// millisecond or so.
const TASK_BYTES: usize = 1 << 16;

/// The work on a byte of text, in the units of `Context::for_work`. It is a rough estimate.
const WORK_PER_BYTE: usize = 16;

/// A list of strings in UTF-8, where a lone surrogate is encoded like any other code point.
///
/// The order of such bytes is the order of their code points.
#[derive(Debug, Clone, PartialEq)]
pub struct Texts {
    bytes: Vec<u8>,
    /// String `i` is `offsets[i]..offsets[i + 1]` of the bytes.
    offsets: Vec<usize>,
}

impl Default for Texts {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }
}

impl Texts {
    /// A copy of some strings.
    pub fn from_strings(strings: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut texts = Self::default();
        strings.into_iter().try_for_each(|string| texts.push(string.as_ref().as_bytes()))?;
        Ok(texts)
    }

    /// The inverse of [`into_parts`](Self::into_parts).
    pub(crate) fn from_parts(bytes: Vec<u8>, offsets: Vec<usize>) -> Result<Self> {
        let covers_bytes = offsets.first() == Some(&0) && offsets.last() == Some(&bytes.len());
        if !covers_bytes || !offsets.is_sorted() {
            return Err(Error::Input("The offsets of the terms do not cover their bytes.".into()));
        }
        Ok(Self { bytes, offsets })
    }

    /// The bytes of all the strings, and the offsets that delimit them.
    pub(crate) fn into_parts(self) -> (Vec<u8>, Vec<usize>) {
        (self.bytes, self.offsets)
    }

    /// The number of strings.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether there are no strings.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// String `i`. Panics if there is none.
    #[inline]
    pub fn get(&self, i: usize) -> &[u8] {
        &self.bytes[self.span(i)]
    }

    /// Appends a string, whose bytes must be encoded as this type describes.
    #[inline]
    pub(crate) fn push(&mut self, string: &[u8]) -> Result<()> {
        memory::reserve(&mut self.bytes, string.len())?;
        self.bytes.extend_from_slice(string);
        memory::push(&mut self.offsets, self.bytes.len())
    }

    /// Appends all the strings of `other`.
    pub(super) fn append(&mut self, other: &Self) -> Result<()> {
        let base = self.bytes.len();
        memory::extend(&mut self.bytes, other.bytes.iter().copied())?;
        memory::extend(&mut self.offsets, other.offsets[1..].iter().map(|end| base + end))
    }

    /// Removes every string, keeping the memory.
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.truncate(1);
    }

    /// The bytes held, with the offsets, so that empty strings count too.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.offsets[..])
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub(super) fn span(&self, i: usize) -> Range<usize> {
        self.offsets[i]..self.offsets[i + 1]
    }

    /// The cost of counting these documents.
    pub(super) fn work(&self) -> usize {
        self.size().saturating_mul(WORK_PER_BYTE)
    }

    /// Consecutive ranges of documents, each of which is an item of a parallel loop.
    pub(super) fn tasks(&self) -> Vec<Range<usize>> {
        let mut tasks = Vec::new();
        let mut first = 0;
        while first < self.len() {
            let limit = self.offsets[first] + TASK_BYTES;
            let candidates = &self.offsets[first..self.len().min(first + TASK_BYTES)];
            let end = first + candidates.partition_point(|&offset| offset < limit);
            tasks.push(first..end);
            first = end;
        }
        tasks
    }
}
