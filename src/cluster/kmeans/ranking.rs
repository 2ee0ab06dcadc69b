//! Choosing the rows with the largest keys: the farthest rows, or a weighted random sample.

use std::cmp::Ordering;

use crate::rng::Rng;

/// A row, and the key that ranks it.
#[derive(Clone, Copy)]
pub(super) struct RankedRow {
    pub key: f64,
    pub row: usize,
}

/// Keeps the `count` rows with the largest keys, largest first and on a tie in row order.
pub(super) fn keep_top(rows: &mut Vec<RankedRow>, count: usize) {
    if rows.len() > count {
        rows.select_nth_unstable_by(count, by_rank);
        rows.truncate(count);
    }
    rows.sort_unstable_by(by_rank);
}

fn by_rank(a: &RankedRow, b: &RankedRow) -> Ordering {
    b.key.total_cmp(&a.key).then(a.row.cmp(&b.row))
}

/// A random key for a row of positive `weight`. The rows with the largest such keys are a sample
/// without replacement, in proportion to weight (Efraimidis and Spirakis, 2006). No total of the
/// weights is needed, so each partition of the rows can draw its keys alone.
pub(super) fn sampling_key(weight: f64, rng: &mut Rng) -> f64 {
    (1.0 - rng.uniform()).ln() / weight
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_go_to_the_earlier_row() {
        let keys = [1.0, 3.0, 2.0, 3.0, 2.0];
        let mut rows = keys.into_iter().zip(0..).map(|(key, row)| RankedRow { key, row }).collect();
        keep_top(&mut rows, 3);
        assert_eq!(rows.iter().map(|ranked| ranked.row).collect::<Vec<_>>(), [1, 3, 2]);
    }

    #[test]
    fn a_row_has_the_largest_key_in_proportion_to_its_weight() {
        let mut rng = Rng::new(0);
        let wins = (0..4000).filter(|_| sampling_key(3.0, &mut rng) > sampling_key(1.0, &mut rng));
        assert!((2900..3100).contains(&wins.count()));
    }
}
