//! A sparse problem without its empty columns.
//!
//! Hashed text has far more columns than it uses. Where a column is zero in every row and initial
//! centre, it stays zero in every centre and adds nothing to any distance. So a fit drops such
//! columns first, in O(d / 64) and O(1) for each stored value, and puts them back at the end.

use super::params::{Init, Params};
use super::problem::zero_centers;
use super::sparse::search::SparseSearch;
use crate::data::{ColumnRanks, typed};
use crate::{Context, Csr, CsrView, Data, Float, Matrix, OwnedData, Result, Rows, memory};

/// With more stored values than this for each column, the width is too little of a fit's time to
/// pay for a copy of the rows. It is a heuristic.
const MAX_VALUES_PER_COLUMN: usize = 4;

/// Rows and parameters that give the same clusters as some wider ones.
pub(super) struct Narrowed {
    pub x: OwnedData,
    pub params: Params,
    /// The original index of each column.
    columns: Vec<u32>,
    original_width: usize,
}

impl Narrowed {
    /// The narrower problem, if at least half of the columns are empty and dropping them pays. The
    /// `params` must have been checked.
    pub fn new(x: Data, params: &Params, ctx: Context) -> Result<Option<Self>> {
        let d = x.n_cols();
        let is_wide = x.n_rows() * x.row_cost() <= MAX_VALUES_PER_COLUMN * d;
        if !is_wide || !SparseSearch::supports(x, params.metric) {
            return Ok(None);
        }
        // An error must name the original column.
        x.check_finite("X", ctx)?;

        let used = typed!(x, x => match x {
            Rows::Sparse(x) => used_columns(x, &params.init)?,
            Rows::Dense(_) => return Ok(None),
        });
        let columns = used.indices()?;
        if 2 * columns.len() > d {
            return Ok(None);
        }
        let x = match x {
            Data::F32(Rows::Sparse(x)) => OwnedData::SparseF32(renumber(x, &used)?),
            Data::F64(Rows::Sparse(x)) => OwnedData::SparseF64(renumber(x, &used)?),
            _ => unreachable!("dense rows have been refused"),
        };

        let narrow = |start: &Matrix<f64>| {
            Matrix::from_fn(start.n_rows(), columns.len(), |j, i| start.row(j)[columns[i] as usize])
        };
        let init = match &params.init {
            Init::Given(starts) => Init::Given(starts.iter().map(narrow).collect()),
            drawn => drawn.clone(),
        };
        // The tolerance is relative to a mean over all the columns.
        let tol = params.tol * (columns.len() as f64 / d as f64);
        Ok(Some(Self { x, params: Params { init, tol, ..*params }, columns, original_width: d }))
    }

    /// Some `centers` of this problem, as those of the original.
    pub fn widen(&self, centers: &Matrix<f64>, ctx: Context) -> Result<Matrix<f64>> {
        let mut wide = zero_centers(centers.n_rows(), self.original_width)?;
        let ctx = ctx.for_work(wide.values().len());
        ctx.for_each(centers.view().rows().zip(wide.chunks_mut(1)), |(center, wide)| {
            for (&column, &value) in self.columns.iter().zip(center) {
                wide[column as usize] = value;
            }
            Ok(())
        })?;
        Ok(wide)
    }
}

/// The columns in which a row of `x` stores a value, or a given centre is not zero.
fn used_columns<T>(x: CsrView<T>, init: &Init) -> Result<ColumnRanks> {
    let starts = if let Init::Given(starts) = init { &starts[..] } else { &[] };
    let centers = starts.iter().flat_map(|start| start.view().rows());
    let of_centers = centers.flat_map(|center| (0..center.len()).filter(|&j| center[j] != 0.0));
    // Even a matrix of zeros keeps one column.
    ColumnRanks::new(x, of_centers.chain([0]))
}

/// A copy of `x` that has only the `used` columns.
fn renumber<T: Float>(x: CsrView<T>, used: &ColumnRanks) -> Result<Csr<T>> {
    let starts = memory::copy(x.starts())?;
    Ok(Csr::from_parts(starts, used.of_values(x)?, memory::copy(x.values())?, used.n_used()))
}
