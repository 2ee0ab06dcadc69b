//! The categories of each feature, and the index that each has among those of all features.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::data::{Row, Weights, typed};
use crate::error::require_size;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::set_bits;
use crate::{Context, Data, Error, Float, Result, Rows, memory};

/// Roughly the most tasks that look for categories. It bounds the memory that their sets take.
const MAX_TASKS: usize = 64;

/// The categories of all features, listed feature after feature, each feature's in ascending order.
/// The *index* of a category is its position in that list.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Categories {
    values: Vec<f64>,
    /// The index of each feature's first category, and then the total.
    starts: Vec<usize>,
    /// Whether each feature has the codes 0, 1, 2 and so on, which `values` does not list.
    are_codes: bool,
}

impl Categories {
    /// From the list of all categories, and the number that each feature has.
    pub fn new(values: Vec<f64>, counts: &[usize]) -> Result<Self> {
        let starts = starts_of(counts)?;
        require_size("the number of categories", values.len(), starts[counts.len()])?;
        Ok(Self { values, starts, are_codes: false })
    }

    /// The categories 0, 1, 2 and so on, from the number that each feature has.
    #[cfg(feature = "python")]
    pub fn of_codes(counts: &[usize]) -> Result<Self> {
        Ok(Self { values: Vec::new(), starts: starts_of(counts)?, are_codes: true })
    }

    /// The values that occur in the rows of `x` of positive weight.
    pub fn find(x: Data, weights: Weights, ctx: Context) -> Result<Self> {
        require_dense(x)?;
        let n_rows = x.n_rows();
        let n_features = x.n_cols();
        let tasks = chunks(n_rows, rows_per_task(n_features).max(n_rows / MAX_TASKS));
        let partials = ctx.for_work(4 * n_rows * n_features).map(tasks, |rows| {
            x.check_rows_allowing_nan(rows.clone())?;
            typed!(x, x => DistinctValues::find(x, n_features, rows, weights))
        })?;

        let mut by_feature = memory::filled(Vec::new(), n_features)?;
        for (j, values) in by_feature.iter_mut().enumerate() {
            let codes = partials.iter().fold(0, |all, partial| all | partial.small_codes[j]);
            memory::extend(values, set_bits(codes).map(|code| code as f64))?;
        }
        for &(j, bits) in partials.iter().flat_map(|partial| &partial.others) {
            memory::push(&mut by_feature[j], f64::from_bits(bits))?;
        }
        for values in &mut by_feature {
            values.sort_unstable_by(f64::total_cmp);
            values.dedup();
        }

        let counts = memory::collect(by_feature.iter().map(Vec::len))?;
        Self::new(memory::concat(&by_feature)?, &counts)
    }

    /// The categories of one feature, unless they are codes.
    pub fn of_feature(&self, feature: usize) -> &[f64] {
        &self.values[self.indices(feature)]
    }

    /// The list of all categories, and the number that each feature has.
    #[cfg(feature = "python")]
    pub fn into_parts(self) -> Result<(Vec<f64>, Vec<usize>)> {
        Ok((self.values, memory::collect(self.starts.windows(2).map(|ends| ends[1] - ends[0]))?))
    }

    pub fn n_features(&self) -> usize {
        self.starts.len() - 1
    }

    /// The number of categories of all features together.
    pub(super) fn len(&self) -> usize {
        self.starts[self.n_features()]
    }

    /// The indices of the categories of one feature.
    pub(super) fn indices(&self, feature: usize) -> Range<usize> {
        self.starts[feature]..self.starts[feature + 1]
    }

    /// The feature of the category with this `index`, and its position among that feature's.
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let feature = self.starts.partition_point(|&start| start <= index) - 1;
        (feature, index - self.starts[feature])
    }

    /// Calls `visit` with the index of each category in row `i` of `x`, in ascending order. A value
    /// that is missing or unknown is skipped.
    #[inline(always)]
    pub(super) fn for_each_in_row(&self, x: Data, i: usize, mut visit: impl FnMut(usize)) {
        typed!(x, x => self.for_each_in(x.row(i), &mut visit));
    }

    #[inline(always)]
    fn for_each_in<T: Float>(&self, row: Row<T>, visit: &mut impl FnMut(usize)) {
        row.for_each(
            #[inline(always)]
            |feature, value| {
                if let Some(position) = self.position(feature, value) {
                    visit(self.starts[feature] + position);
                }
            },
        );
    }

    /// The position of a `value` among the categories of a feature, if it is one.
    #[inline(always)]
    fn position(&self, feature: usize, value: f64) -> Option<usize> {
        let code = value as u32;
        if self.are_codes {
            let is_known =
                f64::from(code) == value && (code as usize) < self.indices(feature).len();
            return is_known.then_some(code as usize);
        }
        // Listed categories too are most often the codes, which need no search.
        let known = self.of_feature(feature);
        if known.get(code as usize) == Some(&value) {
            return Some(code as usize);
        }
        let position = known.partition_point(|&category| category < value);
        (known.get(position) == Some(&value)).then_some(position)
    }
}

/// The index of each feature's first category and then the total, from the number that each has.
fn starts_of(counts: &[usize]) -> Result<Vec<usize>> {
    let mut starts = memory::with_capacity(counts.len() + 1)?;
    let mut total = 0usize;
    starts.push(total);
    for &count in counts {
        total = total.saturating_add(count);
        starts.push(total);
    }
    Ok(starts)
}

/// Fails if `x` is sparse, where the zeros that are not stored would be taken as missing.
pub(super) fn require_dense(x: Data) -> Result<()> {
    if x.is_sparse() { Err(Error::Input("Categorical data must be dense.".into())) } else { Ok(()) }
}

/// The distinct values of each feature in some rows.
struct DistinctValues {
    /// For each feature, a bit for each whole number below 64. Most categories are such codes.
    small_codes: Vec<u64>,
    /// The feature and the bits of every other value.
    others: BTreeSet<(usize, u64)>,
}

impl DistinctValues {
    fn find<T: Float>(
        x: Rows<T>,
        n_features: usize,
        rows: Range<usize>,
        weights: Weights,
    ) -> Result<Self> {
        let mut small_codes = memory::zeros::<u64>(n_features)?;
        let mut others = BTreeSet::new();
        for i in rows.filter(|&i| weights.get(i) > 0.0) {
            x.row(i).for_each(|feature, value| {
                let code = value as u32;
                if code < u64::BITS && f64::from(code) == value {
                    small_codes[feature] |= 1 << code;
                } else if !value.is_nan() {
                    others.insert((feature, value.to_bits()));
                }
            });
            // The set grows by small allocations, which only the headroom can cover.
            memory::check_headroom()?;
        }
        Ok(Self { small_codes, others })
    }
}
