//! The distances among one set of rows, however the caller has them.

use super::pairwise::{Scratch, Targets};
use crate::data::{RowSelection, typed};
use crate::error::same_size;
use crate::parallel::chunks;
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Measure, Metric, Result};

/// The distances among n rows.
#[derive(Debug, Clone, Copy)]
pub enum Distances<'a> {
    /// To be computed from the rows themselves.
    Between(Data<'a>, Measure<'a>),
    /// A dense, symmetric n by n matrix.
    Square(Data<'a>),
    /// The n (n - 1) / 2 values above that matrix's diagonal, row after row.
    Condensed(&'a [f64]),
}

/// Where row `i` starts among the condensed distances of `n` rows.
#[inline(always)]
pub(crate) fn condensed_start(n: usize, i: usize) -> usize {
    i * (2 * n - i - 1) / 2
}

/// How far from zero a given distance, such as 1 - cos, may be and still count as zero.
pub(crate) fn rounding(x: Data) -> f64 {
    100.0 * x.epsilon()
}

impl Distances<'_> {
    /// n.
    pub fn n_rows(&self) -> usize {
        match self {
            Self::Between(x, _) | Self::Square(x) => x.n_rows(),
            Self::Condensed(values) => (2 * values.len()).isqrt() + 1,
        }
    }

    /// About how many multiply-adds one distance takes.
    pub(crate) fn cost(&self) -> usize {
        if let Self::Between(x, _) = self { 4 + x.row_cost() / 2 } else { 4 }
    }

    /// How many columns to ask [`Distances::visit`] for at once.
    pub(crate) fn batch(&self) -> usize {
        if let Self::Between(x, _) = self { Targets::batch(*x) } else { 256 }
    }

    pub(crate) fn check(&self, ctx: Context) -> Result<()> {
        let n = self.n_rows();
        match *self {
            Self::Between(x, measure) => {
                x.check("X", ctx)?;
                x.check_scale()?;
                measure.check(x)
            }
            Self::Square(x) if x.is_sparse() || n != x.n_cols() => Err(Error::Input(format!(
                "Distance matrix should be square and dense, got matrix of shape ({n}, {}).",
                x.n_cols()
            ))),
            Self::Square(x) => x.check_distances(rounding(x), ctx),
            Self::Condensed(values) => {
                same_size("the length of the condensed matrix", values.len(), n * (n - 1) / 2)?;
                let is_distance = |value: f64| (0.0..f64::INFINITY).contains(&value);
                values.iter().position(|&value| !is_distance(value)).map_or(Ok(()), |place| {
                    let why = "Distances must be finite and not negative";
                    Err(Error::Input(format!(
                        "{why}, but entry {place} of the condensed matrix is {}.",
                        values[place]
                    )))
                })
            }
        }
    }

    /// Calls `each` with the place of every one of `rows`, in order, and its distances to `columns`.
    pub(crate) fn visit(
        &self,
        rows: &RowSelection,
        columns: &RowSelection,
        scratch: &mut Scratch,
        ctx: Context,
        each: &mut dyn FnMut(usize, &[f64]),
    ) -> Result<()> {
        let n = self.n_rows();
        let targets = match *self {
            Self::Between(x, measure) => {
                Some((x, measure.metric, Targets::new(measure, x, columns, x)))
            }
            _ => None,
        };
        let mut values = vec![0.0; columns.len()];
        let height =
            targets.as_ref().map_or(960, |(x, _, targets)| targets.rows_between_checks(*x, 960));
        for part in chunks(rows.len(), height) {
            ctx.check()?;
            if let Some((x, metric, targets)) = &targets {
                targets.measure(*x, &rows.slice(part.clone()), scratch, |place, values| {
                    match metric {
                        Metric::Euclidean => {
                            vectorized!(_simd => values.iter_mut().for_each(|v| *v = v.sqrt()))
                        }
                        _ => values.iter_mut().for_each(|v| *v = metric.distance(*v, x.n_cols())),
                    }
                    each(part.start + place, values);
                });
                continue;
            }
            for place in part {
                let i = rows.get(place);
                let cells = values.iter_mut().enumerate().map(|(c, value)| (columns.get(c), value));
                match *self {
                    Self::Condensed(all) => cells.for_each(|(j, value)| {
                        *value = if i == j {
                            0.0
                        } else {
                            all[condensed_start(n, i.min(j)) + i.abs_diff(j) - 1]
                        };
                    }),
                    Self::Square(x) | Self::Between(x, _) => typed!(x, table => {
                        let row = table.row(i).values();
                        cells.for_each(|(j, value)| *value = row[j].f64().max(0.0));
                    }),
                }
                each(place, &values);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn condensed_places_reach_past_32_bits() {
        let n = 200_000;
        assert_eq!(super::condensed_start(n, n - 2), 19_999_899_999);
    }
}
