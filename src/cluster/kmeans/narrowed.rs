//! A sparse problem without its empty columns.
//!
//! Hashed text has far more columns than it uses. Where a column is zero in every row and initial
//! centre, it stays zero in every centre and adds nothing to any distance. So a fit drops such
//! columns first, in O(d / 64) and O(1) for each stored value, and puts them back at the end.

use super::params::{Init, Params};
use super::problem::zero_centers;
use super::sparse::search::SparseSearch;
use crate::data::typed;
use crate::simd::set_bits;
use crate::{Context, Csr, CsrView, Data, Float, Matrix, OwnedData, Result, Rows, memory};

/// With more stored values than this for each column, the width is too little of a fit's time to
/// pay for a copy of the rows. It is a heuristic.
const MAX_VALUES_PER_COLUMN: usize = 4;

const WORD_BITS: usize = u64::BITS as usize;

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

        let used = UsedColumns::new(x, &params.init)?;
        let columns = used.indices()?;
        if 2 * columns.len() > d {
            return Ok(None);
        }
        let x = match x {
            Data::F32(Rows::Sparse(x)) => OwnedData::SparseF32(used.renumber(x, columns.len())?),
            Data::F64(Rows::Sparse(x)) => OwnedData::SparseF64(used.renumber(x, columns.len())?),
            _ => unreachable!("`supports` refuses dense rows"),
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

/// The columns in which a row stores a value, or a given centre is not zero.
struct UsedColumns {
    /// A bit for each column.
    words: Vec<u64>,
    /// The number of set bits before each word.
    ranks: Vec<u32>,
}

impl UsedColumns {
    fn new(x: Data, init: &Init) -> Result<Self> {
        let mut words = memory::zeros::<u64>(x.n_cols().div_ceil(WORD_BITS))?;
        let mut mark = |column: usize| words[column / WORD_BITS] |= 1 << (column % WORD_BITS);
        // Even a matrix of zeros keeps one column.
        mark(0);
        for i in 0..x.n_rows() {
            typed!(x, x => x.row(i).for_each(|column, _| mark(column)));
        }
        if let Init::Given(starts) = init {
            for center in starts.iter().flat_map(|start| start.view().rows()) {
                (0..center.len()).filter(|&column| center[column] != 0.0).for_each(&mut mark);
            }
        }

        let mut n_used = 0;
        let ranks = memory::collect(words.iter().map(|word| {
            n_used += word.count_ones();
            n_used - word.count_ones()
        }))?;
        Ok(Self { words, ranks })
    }

    fn indices(&self) -> Result<Vec<u32>> {
        memory::collect(self.words.iter().enumerate().flat_map(|(index, &word)| {
            set_bits(word).map(move |bit| (index * WORD_BITS + bit) as u32)
        }))
    }

    /// The number of used columns before this one.
    fn rank(&self, column: usize) -> u32 {
        let below = self.words[column / WORD_BITS] & ((1 << (column % WORD_BITS)) - 1);
        self.ranks[column / WORD_BITS] + below.count_ones()
    }

    /// A copy of `x` that has only the `n_used` columns.
    fn renumber<T: Float>(&self, x: CsrView<T>, n_used: usize) -> Result<Csr<T>> {
        let mut starts = memory::with_capacity(x.n_rows() + 1)?;
        let mut columns = memory::with_capacity(x.values().len())?;
        starts.push(0);
        for i in 0..x.n_rows() {
            columns.extend(x.row(i).0.iter().map(|&column| self.rank(column as usize)));
            starts.push(columns.len());
        }
        Ok(Csr::from_parts(starts, columns, memory::copy(x.values())?, n_used))
    }
}
