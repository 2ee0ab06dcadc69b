//! What each character is, and what it is folded to before a document is cut into terms.
//!
//! Which characters are letters, and what their lower case is, changes with each version of
//! Unicode. Python, Rust and each crate have a version of their own. So this file knows only ASCII,
//! and asks its caller about the rest, a page of code points at a time as documents first use them.
//!
//! Folding goes character by character. That is exact for stripping accents: normalisation looks at
//! its context only to reorder combining marks, which are then all dropped. It is exact for lower
//! case too, but for the capital sigma, so the caller lowers a document that has one beforehand.

use once_cell::race::OnceBox;

use super::texts::Texts;
use crate::{Error, Result, memory};

const PAGE_LEN: usize = 128;
const N_PAGES: usize = 0x11_0000 / PAGE_LEN;

/// A folded character of up to this many bytes is copied by one move of a fixed size.
const SHORT_COPY: usize = 8;

// Each byte of a folded document has these flags.
pub(super) const WORD: u8 = 1;
pub(super) const DIGIT: u8 = 2;
pub(super) const SPACE: u8 = 4;
/// The byte is not the first of its character.
pub(super) const CONTINUATION: u8 = 8;

/// The kinds of character that tokenising tells apart.
#[derive(Debug, Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum CharClass {
    /// One that `\w` matches, and `\d` does not.
    Letter = WORD,
    /// One that `\d` matches.
    Digit = WORD | DIGIT,
    /// One that `\s` matches.
    Space = SPACE,
    /// Any other.
    Other = 0,
}

#[inline(always)]
fn ascii_flags(byte: u8) -> u8 {
    let is_digit = byte.is_ascii_digit();
    let is_word = is_digit | byte.is_ascii_alphabetic() | (byte == b'_');
    // Python counts the four separators before the space as white space.
    let is_space = matches!(byte, 0x09..=0x0d | 0x1c..=0x20);
    (u8::from(is_word) * WORD) | (u8::from(is_digit) * DIGIT) | (u8::from(is_space) * SPACE)
}

/// A document after folding, with the flags of each byte.
#[derive(Default)]
pub(super) struct Folded {
    pub bytes: Vec<u8>,
    pub flags: Vec<u8>,
}

impl Folded {
    #[inline(always)]
    fn reserve(&mut self, additional: usize) -> Result<()> {
        memory::reserve(&mut self.bytes, additional)?;
        memory::reserve(&mut self.flags, additional)
    }

    fn resize(&mut self, len: usize) -> Result<()> {
        memory::resize(&mut self.bytes, len, 0)?;
        memory::resize(&mut self.flags, len, 0)
    }

    /// Overwrites `len` bytes from `at` with those of `source` from `start`.
    #[inline(always)]
    fn copy_from(&mut self, at: usize, source: &Self, start: usize, len: usize) {
        self.bytes[at..at + len].copy_from_slice(&source.bytes[start..start + len]);
        self.flags[at..at + len].copy_from_slice(&source.flags[start..start + len]);
    }

    fn push(&mut self, code_point: u32, class: CharClass) {
        let (len, lead) = match code_point {
            ..0x80 => (1, 0),
            0x80..0x800 => (2, 0xc0),
            0x800..0x1_0000 => (3, 0xe0),
            _ => (4, 0xf0),
        };
        self.bytes.push(lead | (code_point >> (6 * (len - 1))) as u8);
        self.flags.push(class as u8);
        for later in (0..len - 1).rev() {
            self.bytes.push(0x80 | (code_point >> (6 * later)) as u8 & 0x3f);
            self.flags.push(class as u8 | CONTINUATION);
        }
    }
}

/// The code point at the start of `text`, and its length in bytes.
#[inline(always)]
fn first_code_point(text: &[u8]) -> (usize, usize) {
    let lead = usize::from(text[0]);
    let tail = |i: usize| usize::from(text[i] & 0x3f);
    match lead {
        ..0x80 => (lead, 1),
        0x80..0xe0 => ((lead & 0x1f) << 6 | tail(1), 2),
        0xe0..0xf0 => ((lead & 0x0f) << 12 | tail(1) << 6 | tail(2), 3),
        _ => ((lead & 0x07) << 18 | tail(1) << 12 | tail(2) << 6 | tail(3), 4),
    }
}

/// What the code points of one page are folded to, one after another.
struct Page {
    folded: Folded,
    offsets: [usize; PAGE_LEN + 1],
}

/// The folding and the classes of characters. It starts with ASCII, and is taught the others.
pub struct Alphabet {
    lowercase: bool,
    pages: Vec<OnceBox<Page>>,
}

impl Alphabet {
    /// An alphabet that folds ASCII letters to lower case, or leaves them.
    pub fn new(lowercase: bool) -> Self {
        Self { lowercase, pages: (0..N_PAGES).map(|_| OnceBox::new()).collect() }
    }

    /// Whether letters are folded to lower case.
    pub fn is_lowercase(&self) -> bool {
        self.lowercase
    }

    /// Learns each character of `documents` that is new, and its neighbours in Unicode.
    ///
    /// `describe` gives the code points that one is folded to, each with its class.
    pub fn learn<E>(
        &self,
        documents: &Texts,
        mut describe: impl FnMut(u32) -> std::result::Result<Vec<(u32, CharClass)>, E>,
    ) -> std::result::Result<(), E> {
        // Most bytes need no decoding: those that continue a character, and those that start one of
        // up to two bytes, and so settle its page, once they have been seen.
        let mut is_settled: [bool; 256] = std::array::from_fn(|byte| (0x80..0xc0).contains(&byte));
        for text in (0..documents.len()).map(|i| documents.get(i)).filter(|t| !t.is_ascii()) {
            for (i, &byte) in text.iter().enumerate() {
                if !is_settled[usize::from(byte)] {
                    let (code_point, len) = first_code_point(&text[i..]);
                    let number = code_point / PAGE_LEN;
                    self.pages[number].get_or_try_init(|| Page::new(number, &mut describe))?;
                    is_settled[usize::from(byte)] = len <= 2;
                }
            }
        }
        Ok(())
    }

    /// Folds a document into `out`.
    pub(super) fn fold(&self, mut text: &[u8], out: &mut Folded) -> Result<()> {
        out.bytes.clear();
        out.flags.clear();
        if text.is_ascii() {
            out.reserve(text.len())?;
            out.bytes.extend_from_slice(text);
            out.flags.extend(text.iter().map(|&byte| ascii_flags(byte)));
            if self.lowercase {
                out.bytes.make_ascii_lowercase();
            }
            return Ok(());
        }
        let mut end = 0;
        while !text.is_empty() {
            let (code_point, len) = first_code_point(text);
            let Some(page) = self.pages[code_point / PAGE_LEN].get() else {
                let message = format!("The alphabet has not learned U+{code_point:04X}.");
                return Err(Error::Input(message));
            };
            let start = page.offsets[code_point % PAGE_LEN];
            let folded_len = page.offsets[code_point % PAGE_LEN + 1] - start;
            if end + folded_len + SHORT_COPY > out.bytes.len() {
                out.resize(end + folded_len + SHORT_COPY + text.len())?;
            }
            if folded_len <= SHORT_COPY {
                out.copy_from(end, &page.folded, start, SHORT_COPY);
            } else {
                out.copy_from(end, &page.folded, start, folded_len);
            }
            end += folded_len;
            text = &text[len..];
        }
        out.resize(end)
    }
}

impl Page {
    #[cold]
    fn new<E>(
        number: usize,
        describe: &mut impl FnMut(u32) -> std::result::Result<Vec<(u32, CharClass)>, E>,
    ) -> std::result::Result<Box<Self>, E> {
        let mut folded = Folded::default();
        let mut offsets = [0; PAGE_LEN + 1];
        for i in 0..PAGE_LEN {
            for (code_point, class) in describe((number * PAGE_LEN + i) as u32)? {
                folded.push(code_point, class);
            }
            offsets[i + 1] = folded.bytes.len();
        }
        folded.bytes.extend([0; SHORT_COPY]);
        folded.flags.extend([0; SHORT_COPY]);
        Ok(Box::new(Self { folded, offsets }))
    }
}
