//! The hash table from a term to its number, by open addressing with linear probing.
//!
//! A large vocabulary does not fit in cache, so the time goes on fetching slots. A slot therefore
//! holds a short term itself, which then costs one fetch, and terms are looked up in groups whose
//! slots are all asked for first. A general hash map allows neither.

use std::hash::BuildHasher;
use std::ops::Range;

use bytemuck::Zeroable;
use foldhash::fast::RandomState;

use super::texts::Texts;
use crate::error::require;
use crate::simd::prefetch_line;
use crate::{Error, Result, memory};

/// The longest term that its key holds.
const MAX_SHORT_LEN: usize = 11;
/// The `tail` of the key of any longer term.
const LONG: u32 = u32::MAX;

const MIN_SLOTS: usize = 64;

/// SciPy numbers columns by 32-bit signed integers.
pub(super) const MAX_TERMS: usize = i32::MAX as usize;

/// A short term's bytes, padded with zeros, and then its length plus one. Or a long term's hash,
/// and [`LONG`]. So the `tail` is zero only in an empty slot.
#[derive(Clone, Copy, PartialEq, Zeroable)]
#[repr(C, packed(4))]
struct Key {
    head: u64,
    tail: u32,
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
struct Slot {
    key: Key,
    number: u32,
}

/// The keys and hashes of a group of terms, kept between groups for their memory.
#[derive(Default)]
pub(super) struct Keys(Vec<(Key, usize)>);

/// Distinct terms, numbered from zero in the order in which they were added.
pub struct Vocabulary {
    terms: Texts,
    /// A power of two in number, and at most half full.
    slots: Vec<Slot>,
    hasher: RandomState,
}

impl Default for Vocabulary {
    fn default() -> Self {
        let slots = vec![Slot::zeroed(); MIN_SLOTS];
        Self { terms: Texts::default(), slots, hasher: RandomState::default() }
    }
}

impl Vocabulary {
    /// The vocabulary of these terms. Fails if one is repeated.
    pub fn new(terms: &Texts) -> Result<Self> {
        let mut vocabulary = Self::default();
        vocabulary.reserve(terms.len())?;
        let mut keys = Keys::default();
        for group in crate::parallel::chunks(terms.len(), MIN_SLOTS) {
            let spans: Vec<_> = group.map(|i| terms.span(i)).collect();
            vocabulary.add_all(terms.bytes(), &spans, &mut keys, |_| Ok(()))?;
        }
        if vocabulary.len() < terms.len() {
            return Err(Error::Input("The vocabulary has a duplicate term.".into()));
        }
        Ok(vocabulary)
    }

    /// The number of terms.
    pub fn len(&self) -> usize {
        self.terms.len()
    }

    /// Whether there are no terms.
    pub fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    pub(super) fn into_terms(self) -> Texts {
        self.terms
    }

    /// Whether the `span` of `text` is a term.
    #[inline]
    pub(super) fn contains(&self, text: &[u8], span: Range<usize>) -> bool {
        let key = self.key(text, span.clone());
        self.probe(key, self.hash(key), text, &span).is_ok()
    }

    /// Calls `visit` with the number of each of the `spans` of `text` that is a term.
    #[inline]
    pub(super) fn find_all(
        &self,
        text: &[u8],
        spans: &[Range<usize>],
        keys: &mut Keys,
        mut visit: impl FnMut(u32) -> Result<()>,
    ) -> Result<()> {
        self.fetch(text, spans, keys);
        for (&(key, hash), span) in keys.0.iter().zip(spans) {
            if let Ok(number) = self.probe(key, hash, text, span) {
                visit(number)?;
            }
        }
        Ok(())
    }

    /// As [`find_all`](Self::find_all), but a span that is not yet a term becomes one.
    #[inline]
    pub(super) fn add_all(
        &mut self,
        text: &[u8],
        spans: &[Range<usize>],
        keys: &mut Keys,
        mut visit: impl FnMut(u32) -> Result<()>,
    ) -> Result<()> {
        self.reserve(spans.len())?;
        self.fetch(text, spans, keys);
        for (&(key, hash), span) in keys.0.iter().zip(spans) {
            let number = match self.probe(key, hash, text, span) {
                Ok(number) => number,
                Err(empty) => {
                    let number = self.len() as u32;
                    self.terms.push(&text[span.clone()])?;
                    self.slots[empty] = Slot { key, number };
                    number
                }
            };
            visit(number)?;
        }
        Ok(())
    }

    /// Computes the keys of a group, and asks for their slots.
    #[inline(always)]
    fn fetch(&self, text: &[u8], spans: &[Range<usize>], keys: &mut Keys) {
        keys.0.clear();
        keys.0.extend(spans.iter().map(|span| {
            let key = self.key(text, span.clone());
            let hash = self.hash(key);
            prefetch_line(&self.slots[hash & (self.slots.len() - 1)]);
            (key, hash)
        }));
    }

    #[inline(always)]
    fn key(&self, text: &[u8], span: Range<usize>) -> Key {
        let len = span.end - span.start;
        if len > MAX_SHORT_LEN {
            return Key { head: self.hasher.hash_one(&text[span]), tail: LONG };
        }
        let bytes = u128::from_le_bytes(first_bytes(&text[span.start..])) & ((1 << (8 * len)) - 1);
        Key { head: bytes as u64, tail: (bytes >> 64) as u32 | (len as u32 + 1) << 24 }
    }

    #[inline(always)]
    fn hash(&self, key: Key) -> usize {
        // The low bits of one folded product cluster for some seeds, which linear probing punishes.
        const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
        let hash = self.hasher.hash_one((key.head, key.tail));
        hash.wrapping_mul(SPREAD).rotate_left(32) as usize
    }

    /// The number of a term, or else the index of the empty slot where it belongs.
    #[inline(always)]
    fn probe(
        &self,
        key: Key,
        hash: usize,
        text: &[u8],
        span: &Range<usize>,
    ) -> std::result::Result<u32, usize> {
        let mask = self.slots.len() - 1;
        let mut index = hash & mask;
        loop {
            let slot = self.slots[index];
            let is_same = || self.terms.get(slot.number as usize) == &text[span.clone()];
            if slot.key == key && (key.tail != LONG || is_same()) {
                return Ok(slot.number);
            }
            if slot.key.tail == 0 {
                return Err(index);
            }
            index = (index + 1) & mask;
        }
    }

    #[inline(always)]
    fn reserve(&mut self, additional: usize) -> Result<()> {
        let n_terms = self.len() + additional;
        if 2 * n_terms <= self.slots.len() { Ok(()) } else { self.grow(n_terms) }
    }

    #[cold]
    fn grow(&mut self, n_terms: usize) -> Result<()> {
        require(n_terms <= MAX_TERMS, "the number of terms", "below 2^31", n_terms)?;
        let n_slots = (2 * n_terms).next_power_of_two();
        let advice = "Use shorter n-grams, or give a vocabulary.";
        let mut slots: Vec<Slot> = memory::matrix_of_zeros(n_slots, 1, "The vocabulary", advice)?;
        for slot in self.slots.iter().filter(|slot| slot.key.tail != 0) {
            let mut index = self.hash(slot.key) & (n_slots - 1);
            while slots[index].key.tail != 0 {
                index = (index + 1) & (n_slots - 1);
            }
            slots[index] = *slot;
        }
        self.slots = slots;
        Ok(())
    }
}

/// The first 16 bytes of `text`, padded with zeros if it is shorter.
#[inline(always)]
pub(super) fn first_bytes(text: &[u8]) -> [u8; 16] {
    text.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..text.len()].copy_from_slice(text);
        padded
    })
}
