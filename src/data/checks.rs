//! What input must satisfy, and the errors that name where it does not.

use std::ops::Range;

use super::typed;
use crate::error::{require, same_size};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Result, Rows};

/// Rows and columns are numbered in 32 bits, which halves the traffic of every index list.
const MOST_ROWS: usize = i32::MAX as usize;

impl<T: Float> Rows<'_, T> {
    fn all_finite(&self, rows: Range<usize>) -> bool {
        vectorized!(_simd => self.values(rows).iter().fold(true, |all, v| all & v.is_finite()))
    }

    /// Fails at the first value of `rows` that is infinite, or is NaN unless that `may_be_missing`.
    fn check_values(
        &self,
        name: &'static str,
        rows: Range<usize>,
        may_be_missing: bool,
    ) -> Result<()> {
        if self.all_finite(rows.clone()) {
            return Ok(());
        }
        let mut found = None;
        for row in rows {
            self.row(row).for_each(|column, value| {
                if value.is_infinite() | (value.is_nan() & !may_be_missing) {
                    found.get_or_insert(Error::NotFinite { name, value, row, column });
                }
            });
        }
        found.map_or(Ok(()), Err)
    }
}

impl Data<'_> {
    /// Whether every value of `rows` is finite.
    pub(crate) fn all_finite(&self, rows: Range<usize>) -> bool {
        typed!(self, x => x.all_finite(rows))
    }

    /// Fails if a value of `rows` is infinite.
    pub(crate) fn check_rows_allowing_nan(&self, rows: Range<usize>) -> Result<()> {
        typed!(self, x => x.check_values("X", rows, true))
    }

    /// As [`Data::check`], where NaN is a missing value.
    pub(crate) fn check_allowing_nan(&self, ctx: Context) -> Result<()> {
        self.check_all("X", true, ctx)
    }

    /// Fails unless there are some rows and columns, and few enough to number.
    pub(crate) fn check_size(&self) -> Result<()> {
        let n = self.n_rows();
        let d = self.n_cols();
        let allowed = "between 1 and 2147483647";
        require((1..=MOST_ROWS).contains(&n), "the number of rows", allowed, n)?;
        require((1..=MOST_ROWS).contains(&d), "the number of columns", allowed, d)
    }

    /// Fails unless the size is in range and every value is finite.
    pub(crate) fn check(&self, name: &'static str, ctx: Context) -> Result<()> {
        self.check_all(name, false, ctx)
    }

    fn check_all(&self, name: &'static str, may_be_missing: bool, ctx: Context) -> Result<()> {
        self.check_size()?;
        let n = self.n_rows();
        let cost = self.row_cost();
        ctx.for_work(n * cost).for_each(
            chunks(n, rows_per_task(cost)),
            |part| typed!(self, rows => rows.check_values(name, part, may_be_missing)),
        )
    }

    /// Fails if the values are so small that their squares vanish, and all rows would seem equal.
    pub(crate) fn check_scale(&self) -> Result<()> {
        const LEAST: f64 = 1e-140;
        let mut greatest = 0f64;
        for i in 0..self.n_rows() {
            typed!(self, rows => rows.row(i).for_each(|_, value| greatest = greatest.max(value.abs())));
            if greatest >= LEAST {
                break;
            }
        }
        let allowed = "0 or at least 1e-140, or their squares vanish; rescale the data";
        require(
            greatest == 0.0 || greatest >= LEAST,
            "the largest value of X",
            allowed,
            format!("{greatest:e}"),
        )
    }

    /// Fails if a row is all zeros, which has no direction and so no cosine.
    pub(crate) fn check_directions(&self, name: &str) -> Result<()> {
        let is_zero =
            |&i: &usize| typed!(self, rows => rows.row(i).values().iter().all(|&v| v == 0.0));
        (0..self.n_rows()).find(is_zero).map_or(Ok(()), |row| {
            let why = "Cosine distance is undefined for zero vectors";
            Err(Error::Input(format!("{why}, and row {row} of {name} is all zeros.")))
        })
    }

    /// Fails unless every value could be a distance, or is within `slack` below zero.
    pub(crate) fn check_distances(&self, slack: f64, ctx: Context) -> Result<()> {
        self.check("X", ctx)?;
        let has_negative = |&i: &usize| typed!(self, rows => rows.row(i).values().iter().fold(false, |any, &v| any | (v.f64() < -slack)));
        (0..self.n_rows()).find(has_negative).map_or(Ok(()), |row| {
            Err(Error::Input(format!("Negative values in data passed as distances, in row {row}.")))
        })
    }

    /// Fails unless these rows can be put to a model of `n_cols` features.
    pub(crate) fn check_queries(&self, n_cols: usize, ctx: Context) -> Result<()> {
        same_size("the number of features of X", self.n_cols(), n_cols)?;
        self.check("X", ctx)
    }
}
