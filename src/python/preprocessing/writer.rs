//! Lazy columns as Python describes them, and the call that writes them out.

use pyo3::intern;
use pyo3::prelude::*;

use crate::error::require_size;
use crate::preprocessing::block::{Block, Numbers, Operation};
use crate::preprocessing::grid::Grid;
use crate::preprocessing::writer;
use crate::python::convert::{NumpyData, NumpyVector, optional_values, values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{OwnedData, memory};

/// A result with fewer cells is written in microseconds, so the GIL is kept.
const MAX_BRIEF_CELLS: usize = 10_000;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct NumbersBlock<'py> {
    /// The table, or its transpose if it `is_by_column`.
    values: NumpyData<'py>,
    is_by_column: bool,
    /// The name and the operand of each operation.
    operations: Vec<(String, Option<NumpyVector<'py, f64>>)>,
    allows_nan: bool,
    allows_infinity: bool,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LookupBlock<'py> {
    codes: Vec<NumpyVector<'py, u32>>,
    tables: Vec<Vec<f64>>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct IndicatorsBlock<'py> {
    codes: Vec<NumpyVector<'py, u32>>,
    positions: Vec<Vec<i64>>,
    widths: Vec<usize>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SparseBlock<'py> {
    matrix: NumpyData<'py>,
}

/// Any of the blocks, told apart by the item `kind`.
pub(super) enum AnyBlock<'py> {
    Numbers(NumbersBlock<'py>),
    Lookup(LookupBlock<'py>),
    Indicators(IndicatorsBlock<'py>),
    Sparse(SparseBlock<'py>),
}

impl<'py> FromPyObject<'_, 'py> for AnyBlock<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.get_item(intern!(object.py(), "kind"))?.extract()? {
            "numbers" => object.extract().map(Self::Numbers),
            "lookup" => object.extract().map(Self::Lookup),
            "indicators" => object.extract().map(Self::Indicators),
            "sparse" => object.extract().map(Self::Sparse),
            kind => Err(unknown_option("kind", kind))?,
        }
    }
}

impl AnyBlock<'_> {
    /// Adds this to `blocks`, in which each column of categories is a block of its own.
    fn lend<'a>(&'a self, blocks: &mut Vec<Block<'a>>) -> PyResult<()> {
        match self {
            Self::Numbers(numbers) => memory::push(blocks, Block::Numbers(numbers.view()?))?,
            Self::Lookup(LookupBlock { codes, tables }) => {
                require_size("the number of tables", tables.len(), codes.len())?;
                for (codes, table) in codes.iter().zip(tables) {
                    memory::push(blocks, Block::Lookup { codes: values(codes)?, table })?;
                }
            }
            Self::Indicators(IndicatorsBlock { codes, positions, widths }) => {
                require_size("the number of lists of positions", positions.len(), codes.len())?;
                require_size("the number of widths", widths.len(), codes.len())?;
                for ((codes, positions), &width) in codes.iter().zip(positions).zip(widths) {
                    let codes = values(codes)?;
                    memory::push(blocks, Block::Indicators { codes, positions, width })?;
                }
            }
            Self::Sparse(sparse) => memory::push(blocks, Block::Sparse(sparse.matrix.data()?))?,
        }
        Ok(())
    }
}

impl NumbersBlock<'_> {
    pub(super) fn view(&self) -> PyResult<Numbers<'_>> {
        let operations = (self.operations.iter())
            .map(|(name, operand)| named_operation(name, optional_values(operand)?));
        Ok(Numbers {
            grid: Grid::new(self.values.data()?, self.is_by_column)?,
            operations: operations.collect::<PyResult<_>>()?,
            allows_nan: self.allows_nan,
            allows_infinity: self.allows_infinity,
        })
    }
}

fn named_operation<'a>(name: &str, operand: Option<&'a [f64]>) -> PyResult<Operation<'a>> {
    Ok(match (name, operand) {
        ("mark", Some(operand)) => Operation::Mark(operand),
        ("fill", Some(operand)) => Operation::Fill(operand),
        ("subtract", Some(operand)) => Operation::Subtract(operand),
        ("divide", Some(operand)) => Operation::Divide(operand),
        ("multiply", Some(operand)) => Operation::Multiply(operand),
        ("add", Some(operand)) => Operation::Add(operand),
        ("at_least", Some(operand)) => Operation::AtLeast(operand),
        ("at_most", Some(operand)) => Operation::AtMost(operand),
        ("is_nan", None) => Operation::IsNan,
        ("round", None) => Operation::Round,
        _ => Err(unknown_option("operation", name))?,
    })
}

/// The blocks side by side in one matrix.
#[pyfunction]
#[pyo3(signature = (blocks, n_rows, runner, *, is_sparse, is_f32))]
pub(super) fn write_blocks(
    py: Python,
    blocks: Vec<AnyBlock>,
    n_rows: usize,
    runner: Runner,
    is_sparse: bool,
    is_f32: bool,
) -> PyResult<OwnedData> {
    let mut lent = Vec::new();
    for block in &blocks {
        block.lend(&mut lent)?;
    }
    if is_f32 && !is_sparse {
        // Storing a value rounds it.
        for block in &mut lent {
            if let Block::Numbers(numbers) = block {
                numbers.operations.pop_if(|last| matches!(last, Operation::Round));
            }
        }
    }
    let n_cols: usize = lent.iter().map(Block::width).sum();
    let is_brief = n_rows.saturating_mul(n_cols) <= MAX_BRIEF_CELLS;
    runner.run_unless_brief(py, is_brief, |ctx| match (is_sparse, is_f32) {
        (false, false) => writer::dense(&lent, n_rows, ctx).map(OwnedData::DenseF64),
        (false, true) => writer::dense(&lent, n_rows, ctx).map(OwnedData::DenseF32),
        (true, false) => writer::sparse(&lent, n_rows, ctx).map(OwnedData::SparseF64),
        (true, true) => writer::sparse(&lent, n_rows, ctx).map(OwnedData::SparseF32),
    })
}
