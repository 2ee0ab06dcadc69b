//! The bins that all partitions of a table share, chosen as they would be for the whole table.

use super::binned::{MAX_QUANTILE_ROWS, choose_layout};
use super::binning::{Bins, MAX_BYTE_BINS};
use super::layout::{Feature, Layout};
use super::params::HistogramParams;
use crate::data::Weights;
use crate::error::require;
use crate::{Context, Data, Result, memory};

/// What decides the bins of one column.
pub(crate) enum ColumnBins {
    /// No tree could split the column.
    Unused,
    /// The [`thresholds`] of a numeric column.
    Thresholds(Vec<f64>),
    /// For each category, its number of training rows.
    Counts(Vec<u32>),
}

/// Of `n_rows` rows of positive weight, the ranks of those whose quantiles are the thresholds.
pub(crate) fn quantile_ranks(n_rows: usize) -> Vec<u32> {
    Weights::UNIT.representative_rows(n_rows, MAX_QUANTILE_ROWS)
}

/// The thresholds of each column of `sample`, or `None` for one that it gives no way to split.
pub(crate) fn thresholds(
    sample: Data,
    weights: Option<&[f64]>,
    params: &HistogramParams,
    ctx: Context,
) -> Result<Vec<Option<Vec<f64>>>> {
    sample.check_size()?;
    params.check(sample.n_cols(), &[])?;
    let layout = choose_layout(sample, Weights::new(weights, sample.n_rows())?, params, ctx)?;
    let mut columns = memory::filled(None, sample.n_cols())?;
    for feature in layout.blocks.into_iter().flat_map(|block| block.features) {
        if let Bins::Numeric { thresholds } = feature.bins {
            columns[feature.column] = Some(thresholds);
        }
    }
    Ok(columns)
}

pub(super) fn layout_of(columns: &[ColumnBins]) -> Result<Layout> {
    let mut features = Vec::new();
    for (column, own) in columns.iter().enumerate() {
        let bins = match own {
            ColumnBins::Unused => continue,
            ColumnBins::Thresholds(own) => {
                let fits = own.len() + 2 <= MAX_BYTE_BINS;
                require(fits, "the number of thresholds", "at most 254", own.len())?;
                Bins::Numeric { thresholds: memory::copy(own)? }
            }
            ColumnBins::Counts(counts) => Bins::categorical(counts)?,
        };
        if bins.len() > 1 {
            memory::push(&mut features, Feature { column, bins })?;
        }
    }
    Layout::new(features, columns.len())
}
