//! Distances between rows read as truth values, where any value but zero is true.
//!
//! Each is a function of the 2 × 2 contingency table of two rows. For rows of zeros and ones, that
//! table follows from their dot product and their squared norms. So these metrics run on the
//! kernels for dot products, dense or sparse, and every count is exact. The formulas are surveyed
//! by Choi, Cha and Tappert, "A survey of binary similarity and distance measures" (2010).

/// A distance between two rows of truth values.
///
/// Of the d features, t are true in both rows, f in neither, a in the first alone and b in the
/// second alone. Where a formula gives 0 / 0, the distance is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BooleanMetric {
    /// (a + b) / (a + b + t).
    Jaccard,
    /// (a + b) / (a + b + 2 t).
    Dice,
    /// 2 (a + b) / (a + b + d).
    RogersTanimoto,
    /// (d - t) / d. A row is not at 0 from itself, unless it is all true.
    RussellRao,
    /// 2 (a + b) / (2 (a + b) + t).
    SokalSneath,
    /// 2 a b / (a b + t f).
    Yule,
}

impl BooleanMetric {
    /// Turns a row of dot products into distances. The query has `query_count` true features out of
    /// `n_features`, and the references have `reference_counts`.
    pub(super) fn distances_from_dot_products(
        self,
        query_count: f64,
        reference_counts: &[f64],
        n_features: usize,
        row: &mut [f64],
    ) {
        for (value, reference_count) in row.iter_mut().zip(reference_counts) {
            let both = *value;
            let only = [query_count - both, reference_count - both];
            *value = self.distance(both, only, n_features as f64);
        }
    }

    /// The distance, from the numbers of features that are true in `both` rows and in `only` one.
    #[inline(always)]
    fn distance(self, both: f64, only: [f64; 2], n_features: f64) -> f64 {
        let unequal = only[0] + only[1];
        let (numerator, denominator) = match self {
            Self::Jaccard => (unequal, unequal + both),
            Self::Dice => (unequal, unequal + 2.0 * both),
            Self::RogersTanimoto => (2.0 * unequal, unequal + n_features),
            Self::RussellRao => (n_features - both, n_features),
            Self::SokalSneath => (2.0 * unequal, 2.0 * unequal + both),
            Self::Yule => {
                let neither = n_features - unequal - both;
                let discordant = only[0] * only[1];
                (2.0 * discordant, discordant + both * neither)
            }
        };
        // The denominator is a whole number, and is zero only if the numerator is.
        numerator / denominator.max(1.0)
    }
}
