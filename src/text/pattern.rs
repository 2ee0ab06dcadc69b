//! Python's regular expressions, where the regex crate can be made to read them alike.
//!
//! The two differ in syntax, in how they treat empty matches, and in which characters `\w`, `\d`,
//! `\s` and `\b` know. So only a plain subset is accepted: ASCII literals and sets, those classes,
//! groups, alternatives and repeats, of which none can match the empty string.
//!
//! Such a pattern can tell characters beyond ASCII apart only by their class. It is therefore run
//! on a stand-in for the document, where each is replaced by one whose class is beyond dispute.

use std::iter::Peekable;
use std::ops::Range;
use std::str::Chars;

use regex::bytes::Regex;
use regex_syntax::hir::{Hir, HirKind};

use super::alphabet::{CONTINUATION, DIGIT, Folded, SPACE, WORD};
use crate::{Result, memory};

/// A compiled pattern. A word is its match, or its one capturing group if it has one.
#[derive(Clone)]
pub struct Pattern(Regex);

/// The stand-in for a document, and for each of its bytes the offset in the document.
#[derive(Default)]
pub(super) struct StandIn {
    bytes: Vec<u8>,
    offsets: Vec<u32>,
}

impl Pattern {
    /// Compiles a pattern that is valid in Python, unless it might be read differently here.
    pub fn from_python(pattern: &str) -> Option<Self> {
        let translated = translate(pattern)?;
        let tree = regex_syntax::parse(&translated).ok()?;
        // The crate drops a group that is repeated no times, where Python still captures it.
        let n_groups = translated.matches('(').count() - translated.matches("(?:").count();
        let is_plain = !can_be_empty(&tree)
            && has_plain_repeats(&tree)
            && tree.properties().explicit_captures_len() == n_groups
            && n_groups <= 1;
        is_plain.then(|| Regex::new(&translated).ok().map(Self))?
    }

    pub(super) fn for_each_match(
        &self,
        document: &Folded,
        stand_in: &mut StandIn,
        mut visit: impl FnMut(Range<usize>) -> Result<()>,
    ) -> Result<()> {
        if document.bytes.is_ascii() {
            return self.search(&document.bytes, visit);
        }
        stand_in.fill(document)?;
        let offset = |i: usize| stand_in.offsets[i] as usize;
        self.search(&stand_in.bytes, |found| visit(offset(found.start)..offset(found.end)))
    }

    fn search(&self, text: &[u8], mut visit: impl FnMut(Range<usize>) -> Result<()>) -> Result<()> {
        if self.0.captures_len() == 1 {
            return self.0.find_iter(text).try_for_each(|found| visit(found.range()));
        }
        // A group that takes no part in a match gives the empty word.
        let mut matches = self.0.captures_iter(text);
        matches.try_for_each(|groups| visit(groups.get(1).map_or(0..0, |group| group.range())))
    }
}

impl StandIn {
    fn fill(&mut self, document: &Folded) -> Result<()> {
        let len = document.bytes.len();
        self.bytes.clear();
        self.offsets.clear();
        // No stand-in is longer than its character.
        memory::reserve(&mut self.bytes, len)?;
        memory::reserve(&mut self.offsets, len + 1)?;
        for (offset, (&byte, &flags)) in document.bytes.iter().zip(&document.flags).enumerate() {
            if byte.is_ascii() {
                self.bytes.push(byte);
            } else if flags & CONTINUATION == 0 {
                self.bytes.extend_from_slice(stand_in_for(flags).as_bytes());
            }
            self.offsets.resize(self.bytes.len(), offset as u32);
        }
        self.offsets.push(len as u32);
        Ok(())
    }
}

fn stand_in_for(flags: u8) -> &'static str {
    match flags {
        _ if flags & DIGIT != 0 => "\u{660}",
        _ if flags & WORD != 0 => "é",
        _ if flags & SPACE != 0 => "\u{a0}",
        _ => "¡",
    }
}

/// The pattern in the crate's syntax, if it is in the subset.
fn translate(pattern: &str) -> Option<String> {
    let mut out = String::new();
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.next_if_eq(&'b').is_some() => out.push_str(r"\b"),
            '\\' => out += &escape(chars.next()?)?,
            '[' => out += &set(&mut chars)?,
            '(' if chars.next_if_eq(&'?').is_some() => {
                chars.next_if_eq(&':')?;
                out.push_str("(?:");
            }
            '(' | ')' | '.' => out.push(c),
            // The crate factors out a prefix that all alternatives share, which changes the one
            // preferred in `\w+a|\w+b`. An alternative that never matches shares none.
            '|' => out.push_str(r"|[^\s\S]|"),
            '*' | '+' | '?' | '{' => {
                out.push(c);
                if c == '{' {
                    out.push(chars.next_if(char::is_ascii_digit)?);
                    while let Some(next) = chars.next_if(|&c| c.is_ascii_digit() || c == ',') {
                        out.push(next);
                    }
                    out.push(chars.next_if_eq(&'}')?);
                }
                // In Python, a further plus makes the repeat possessive.
                if chars.peek() == Some(&'+') {
                    return None;
                }
            }
            '^' | '$' => return None,
            _ => out += &literal(c)?,
        }
    }
    Some(out)
}

/// Translates a set of characters, whose opening bracket has been read.
fn set(chars: &mut Peekable<Chars>) -> Option<String> {
    let mut out = String::from(if chars.next_if_eq(&'^').is_some() { "[^" } else { "[" });
    let item = |chars: &mut Peekable<Chars>| match chars.next()? {
        '\\' => escape(chars.next()?),
        '[' => None,
        c => literal(c),
    };
    loop {
        out += &item(chars)?;
        if chars.next_if_eq(&'-').is_some() {
            let is_range = chars.peek() != Some(&']');
            out += &if is_range { format!("-{}", item(chars)?) } else { literal('-')? };
        }
        if chars.next_if_eq(&']').is_some() {
            return Some(out + "]");
        }
    }
}

/// Translates what follows a backslash.
fn escape(c: char) -> Option<String> {
    match c {
        'w' | 'W' | 'd' | 'D' | 'n' | 'r' | 't' => Some(format!(r"\{c}")),
        's' => Some(r"[\s\x1c-\x1f]".into()),
        'S' => Some(r"[^\s\x1c-\x1f]".into()),
        _ if c.is_ascii_alphanumeric() => None,
        _ => literal(c),
    }
}

fn literal(c: char) -> Option<String> {
    c.is_ascii().then(|| format!(r"\x{:02x}", c as u8))
}

fn can_be_empty(tree: &Hir) -> bool {
    match tree.kind() {
        HirKind::Empty | HirKind::Look(_) => true,
        HirKind::Literal(_) | HirKind::Class(_) => false,
        HirKind::Repetition(repeat) => repeat.min == 0 || can_be_empty(&repeat.sub),
        HirKind::Capture(group) => can_be_empty(&group.sub),
        HirKind::Concat(parts) => parts.iter().all(can_be_empty),
        HirKind::Alternation(parts) => parts.iter().any(can_be_empty),
    }
}

/// Whether nothing that is repeated can be empty or captures.
fn has_plain_repeats(tree: &Hir) -> bool {
    let is_plain = match tree.kind() {
        HirKind::Repetition(repeat) => {
            !can_be_empty(&repeat.sub) && repeat.sub.properties().explicit_captures_len() == 0
        }
        _ => true,
    };
    is_plain && tree.kind().subs().iter().all(has_plain_repeats)
}
