//! The statistics that an imputer fills with.

use pyo3::prelude::*;

use crate::memory;
use crate::preprocessing::grid::Grid;
use crate::preprocessing::imputation::{self, Statistic};
use crate::python::convert::{Array, NumpyData};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;

/// What is learnt of the columns, with an item for each in both arrays.
#[derive(IntoPyObject)]
pub(super) struct ColumnSummaries {
    statistics: Array<f64>,
    n_missing: Array<usize>,
    has_infinity: bool,
}

/// Summarises the columns of a table. If it `is_by_column`, as a sparse one must be, `x` is its
/// transpose.
#[pyfunction]
#[pyo3(signature = (x, statistic, runner, *, is_by_column))]
pub(super) fn summarize_columns(
    py: Python,
    x: NumpyData,
    statistic: &str,
    runner: Runner,
    is_by_column: bool,
) -> PyResult<ColumnSummaries> {
    let statistic = match statistic {
        "mean" => Statistic::Mean,
        "median" => Statistic::Median,
        "most_frequent" => Statistic::Mode,
        _ => Err(unknown_option("statistic", statistic))?,
    };
    let x = x.data()?;
    let summaries = runner.run(py, |ctx| {
        if x.is_sparse() && is_by_column {
            imputation::of_sparse(x, statistic, ctx)
        } else {
            imputation::of_dense(Grid::new(x, is_by_column)?, statistic, ctx)
        }
    })?;
    Ok(ColumnSummaries {
        statistics: Array(memory::collect(summaries.iter().map(|column| column.value))?),
        n_missing: Array(memory::collect(summaries.iter().map(|column| column.n_missing))?),
        has_infinity: summaries.iter().any(|column| column.has_infinity),
    })
}
