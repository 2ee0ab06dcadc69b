//! Bags of words: from documents to a sparse matrix of counts or TF-IDF weights.
//!
//! An [`Analyzer`] cuts a document into terms. A [`Learner`] takes documents in batches, and gives
//! the terms that they hold and their [`Counts`]. A [`Vocabulary`] of those terms counts others.
//!
//! ```
//! use mlrs::Context;
//! use mlrs::text::{Alphabet, Analyzer, Learner, Selection, Texts, Tokenizer, Unit};
//!
//! let ctx = Context::default();
//! let documents = Texts::from_strings(["To be or not to be", "Not at all"])?;
//! let unit = Unit::Word { tokenizer: Tokenizer::WordRuns { min_chars: 2 }, stop_words: None };
//! let analyzer = Analyzer::new(Alphabet::new(true).into(), unit, 1..=1)?;
//!
//! let mut learner = Learner::default();
//! learner.add(&analyzer, &documents, ctx)?;
//! let (terms, counts) = learner.finish(&Selection::default(), ctx)?;
//! assert_eq!(terms.get(2), b"be");
//! assert_eq!(counts.into_matrix(false, ctx)?.values, [2, 1, 1, 2, 1, 1, 1]);
//! # Ok::<(), mlrs::Error>(())
//! ```
//!
//! | file | job |
//! | --- | --- |
//! | `texts` | many strings in one buffer |
//! | `alphabet` | what each character is, and what it is folded to |
//! | `tokenizer`, `pattern` | finding words, by runs of letters or by a regular expression |
//! | `analyzer` | n-grams of words and of characters |
//! | `vocabulary` | the hash table from a term to its number |
//! | `block`, `counts`, `matrix` | the counts of some documents, and of all, and the matrix made of them |
//! | `learner`, `merge`, `selection` | counting new terms, sorting them, and choosing among them |
//! | `tfidf`, `weighting` | inverse document frequencies, and the weights of a row |

mod alphabet;
mod analyzer;
mod block;
mod counts;
mod learner;
mod matrix;
mod merge;
mod pattern;
mod selection;
#[cfg(test)]
mod tests;
mod texts;
pub mod tfidf;
mod tokenizer;
mod vocabulary;
mod weighting;

pub use alphabet::{Alphabet, CharClass};
pub use analyzer::{Analyzer, Unit};
pub(crate) use block::{Block, RowCounter};
pub use counts::Counts;
pub use learner::Learner;
pub use matrix::TermMatrix;
pub use pattern::Pattern;
pub(crate) use selection::Shard;
pub use selection::{Frequency, Ranking, Selection};
pub use texts::Texts;
pub use tokenizer::Tokenizer;
pub use vocabulary::Vocabulary;
