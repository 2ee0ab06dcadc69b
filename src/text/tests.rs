//! Counting against a naive version. The Python tests compare the analyzers over all of Unicode.

use std::collections::BTreeMap;

use super::{Alphabet, Analyzer, Learner, Selection, Texts, Tokenizer, Unit};
use crate::Context;

#[test]
fn counts_equal_those_of_a_sorted_map_at_any_thread_count() {
    // Terms share prefixes that are longer than a slot and than a sort key.
    let word = |i: usize| format!("{}{}", "x".repeat(i % 23), i * i % 1009);
    let words = |row: usize| (0..row % 17).map(|i| word(row * 7 + i % 11)).collect::<Vec<_>>();
    let documents = Texts::from_strings((0..9000).map(|row| words(row).join(", "))).unwrap();
    let unit = Unit::Word { tokenizer: Tokenizer::WordRuns { min_chars: 1 }, stop_words: None };
    let analyzer = Analyzer::new(Alphabet::new(true).into(), unit, 1..=2).unwrap();

    for ctx in [1, 4].map(Context::with_exactly) {
        let mut learner = Learner::default();
        learner.add(&analyzer, &documents, ctx).unwrap();
        let (terms, counts) = learner.finish(&Selection::default(), ctx).unwrap();
        let matrix = counts.into_matrix(false, ctx).unwrap();
        assert!((1..terms.len()).all(|i| terms.get(i - 1) < terms.get(i)));
        for row in 0..documents.len() {
            let mut expected = BTreeMap::new();
            let words = words(row);
            for ngram in words.windows(1).chain(words.windows(2)) {
                *expected.entry(ngram.join(" ").into_bytes()).or_insert(0) += 1;
            }
            let found = (matrix.starts[row]..matrix.starts[row + 1])
                .map(|i| (terms.get(matrix.columns[i] as usize).to_vec(), matrix.values[i]));
            assert!(found.eq(expected));
        }
    }
}
