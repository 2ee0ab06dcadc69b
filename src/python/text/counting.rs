//! Counting terms: those that the core cuts out of text, and objects that Python has produced.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyList};

use super::analyzer::{Analyzer, Documents};
use super::matrix::Counts;
use super::strings::PackedTerms;
use crate::error::require;
use crate::python::callbacks::Callbacks;
use crate::python::convert::Array;
use crate::python::runner::Runner;
use crate::text::{self, Block, Frequency, Learner, RowCounter, Selection, Shard};
use crate::{Context, Result, memory};

/// The entries in a block of objects' counts. It is a heuristic, as for the blocks of text.
const BLOCK_SIZE: usize = 1 << 14;

/// The table in which terms are looked up.
#[pyclass(frozen, module = "mlrs._core.text")]
pub(super) struct Vocabulary(text::Vocabulary);

#[pymethods]
impl Vocabulary {
    #[new]
    fn new(py: Python, terms: PackedTerms) -> PyResult<Self> {
        Ok(Self(py.detach(|| text::Vocabulary::new(&terms.into_texts()?))?))
    }
}

/// A float is a fraction, and an int a count.
impl FromPyObject<'_, '_> for Frequency {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyFloat>() {
            object.extract().map(Self::Fraction)
        } else {
            object.extract().map(Self::Count)
        }
    }
}

/// A [`Selection`] as Python passes it.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SelectionParams {
    min_df: Frequency,
    max_df: Frequency,
    max_features: Option<usize>,
    /// A callable that does the work of a [`text::Ranking`] on arrays.
    ranking: Py<PyAny>,
    binary: bool,
}

impl SelectionParams {
    /// Runs a `job` that selects terms, without the GIL.
    fn run<R: Send>(
        self,
        py: Python,
        runner: Runner,
        job: impl FnOnce(&Selection, Context) -> Result<R> + Send,
    ) -> PyResult<R> {
        let Self { min_df, max_df, max_features, ranking, binary } = self;
        let callbacks = Callbacks::default();
        let ranking = &|counts| {
            callbacks.attach(|py| {
                Ok(ranking.bind(py).call1((Array(counts),))?.extract::<Array<u32>>()?.0)
            })
        };
        let selection = Selection { min_df, max_df, max_features, ranking, binary };
        callbacks.finish(py, runner.run(py, |ctx| job(&selection, ctx)))
    }
}

/// The selected terms of some documents, in order, and their counts.
#[pyfunction]
pub(super) fn learn_terms(
    documents: Documents,
    analyzer: &Analyzer,
    selection: SelectionParams,
    runner: &Bound<PyAny>,
) -> PyResult<(PackedTerms, Counts)> {
    let mut learner = Learner::default();
    analyzer.for_each_batch(&documents, runner, |analyzer, batch, ctx| {
        learner.add(analyzer, batch, ctx)
    })?;
    let (terms, counts) = selection
        .run(runner.py(), runner.extract()?, |selection, ctx| learner.finish(selection, ctx))?;
    Ok((terms.into(), counts.into()))
}

/// The counts of known terms in some documents.
#[pyfunction]
pub(super) fn count_terms(
    documents: Documents,
    analyzer: &Analyzer,
    vocabulary: &Vocabulary,
    runner: &Bound<PyAny>,
) -> PyResult<Counts> {
    let mut counts = text::Counts::new(vocabulary.0.len());
    analyzer.for_each_batch(&documents, runner, |analyzer, batch, ctx| {
        counts.add(analyzer, &vocabulary.0, batch, ctx)
    })?;
    Ok(counts.into())
}

/// As [`learn_terms`], where each document is an iterable of hashable objects that can be sorted.
#[pyfunction]
pub(super) fn learn_objects<'py>(
    documents: &Bound<'py, PyAny>,
    selection: SelectionParams,
    runner: Runner,
) -> PyResult<(Bound<'py, PyList>, Counts)> {
    let py = documents.py();
    let numbers = PyDict::new(py);
    let blocks = blocks_of(documents, |term, counter| {
        let number = match numbers.get_item(&term)? {
            Some(number) => number.extract()?,
            None => {
                let number = numbers.len();
                numbers.set_item(term, number)?;
                counter.track(number + 1)?;
                i32::try_from(number)? as u32
            }
        };
        Ok(counter.count(number)?)
    })?;

    let sorted = numbers.keys();
    sorted.sort()?;
    let mut ranks: Vec<u32> = memory::zeros(sorted.len())?;
    for (rank, term) in sorted.iter().enumerate() {
        ranks[numbers.as_any().get_item(term)?.extract::<usize>()?] = rank as u32;
    }
    let n_terms = ranks.len();
    let shards = vec![Shard { blocks, ranks }];
    let (kept, counts) =
        selection.run(py, runner, |selection, ctx| selection.apply(shards, n_terms, ctx))?;
    let terms = PyList::empty(py);
    kept.into_iter().try_for_each(|rank| terms.append(sorted.get_item(rank as usize)?))?;
    Ok((terms, counts.into()))
}

/// As [`count_terms`], where each document is an iterable of objects, and a dict gives the columns.
#[pyfunction]
pub(super) fn count_objects(
    documents: &Bound<PyAny>,
    columns: &Bound<PyDict>,
    runner: Runner,
) -> PyResult<Counts> {
    let n_cols = columns.len();
    let blocks = blocks_of(documents, |term, counter| {
        if let Some(column) = columns.get_item(term)? {
            let column: usize = column.extract()?;
            require(column < n_cols, "an index in vocabulary_", "below its size", column)?;
            counter.count(column as u32)?;
        }
        Ok(())
    })?;
    Ok(runner.run(documents.py(), |ctx| text::Counts::from_blocks(blocks, n_cols, ctx))?.into())
}

/// Calls `count` on each term of each document.
fn blocks_of<'py>(
    documents: &Bound<'py, PyAny>,
    mut count: impl FnMut(Bound<'py, PyAny>, &mut RowCounter) -> PyResult<()>,
) -> PyResult<Vec<Block>> {
    let mut blocks = Vec::new();
    let mut counter = RowCounter::default();
    let mut first_row = 0;
    for (row, document) in documents.try_iter()?.enumerate() {
        documents.py().check_signals()?;
        document?.try_iter()?.try_for_each(|term| count(term?, &mut counter))?;
        counter.end_row()?;
        if counter.size() >= BLOCK_SIZE {
            memory::push(&mut blocks, counter.take_block(first_row)?)?;
            first_row = row + 1;
        }
    }
    memory::push(&mut blocks, counter.take_block(first_row)?)?;
    Ok(blocks)
}
