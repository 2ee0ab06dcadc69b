//! The analyzer as a Python object, and reading documents for it.

use std::sync::Arc;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::strings::{PackedTerms, encode};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::text::{self, CharClass, Texts, Tokenizer, Unit, Vocabulary};
use crate::{Context, Result};

/// The bytes of documents that are copied out of Python before they are counted. It is a heuristic:
/// a batch has items for many threads, and is read well within the time allowed for Ctrl-C.
const BATCH_BYTES: usize = 1 << 23;

/// A batch below this size is counted in microseconds, without releasing the GIL.
const BRIEF_BYTES: usize = 2048;

const CAPITAL_SIGMA: &[u8] = "Σ".as_bytes();

/// An alphabet that learns its characters from a Python function.
#[pyclass(frozen, module = "mlrs._core.text")]
pub(super) struct Alphabet {
    inner: Arc<text::Alphabet>,
    describe: Py<PyAny>,
}

#[pymethods]
impl Alphabet {
    /// `describe` takes a code point, and lists those that it is folded to, with their classes.
    #[new]
    fn new(lowercase: bool, describe: Py<PyAny>) -> Self {
        Self { inner: Arc::new(text::Alphabet::new(lowercase)), describe }
    }
}

impl FromPyObject<'_, '_> for CharClass {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(match object.cast::<PyString>()?.to_str()? {
            "letter" => Self::Letter,
            "digit" => Self::Digit,
            "space" => Self::Space,
            "other" => Self::Other,
            name => Err(unknown_option("class", name))?,
        })
    }
}

/// Whether the core finds the words that Python does with this pattern.
#[pyfunction]
pub(super) fn reads_pattern(pattern: &Bound<PyString>) -> bool {
    pattern.to_str().ok().and_then(Tokenizer::from_python_pattern).is_some()
}

/// The settings of an [`Analyzer`]. Only words have a pattern and stop words.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct AnalyzerParams {
    alphabet: Py<Alphabet>,
    unit: String,
    pattern: String,
    stop_words: Option<PackedTerms>,
    min_n: usize,
    max_n: usize,
}

/// Cuts documents into terms.
#[pyclass(frozen, module = "mlrs._core.text")]
pub(super) struct Analyzer {
    inner: text::Analyzer,
    alphabet: Py<Alphabet>,
}

#[pymethods]
impl Analyzer {
    #[new]
    fn new(params: AnalyzerParams) -> PyResult<Self> {
        let AnalyzerParams { alphabet, unit, pattern, stop_words, min_n, max_n } = params;
        let unit = match unit.as_str() {
            "word" => Unit::Word {
                tokenizer: Tokenizer::from_python_pattern(&pattern)
                    .ok_or_else(|| unknown_option("token_pattern", &pattern))?,
                stop_words: stop_words.map(|w| Vocabulary::new(&w.into_texts()?)).transpose()?,
            },
            "char" => Unit::Char,
            "char_wb" => Unit::CharInWord,
            name => Err(unknown_option("analyzer", name))?,
        };
        let inner = text::Analyzer::new(alphabet.get().inner.clone(), unit, min_n..=max_n)?;
        Ok(Self { inner, alphabet })
    }
}

/// Documents as Python passes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Documents<'py> {
    /// Any iterable.
    items: Bound<'py, PyAny>,
    /// A callable that makes a string of an item that is not one, given it and its index.
    to_text: Bound<'py, PyAny>,
}

impl Analyzer {
    /// Reads the documents in batches, and calls `count` on each without the GIL.
    pub fn for_each_batch(
        &self,
        documents: &Documents,
        runner: &Bound<PyAny>,
        mut count: impl FnMut(&text::Analyzer, &Texts, Context) -> Result<()> + Send,
    ) -> PyResult<()> {
        let py = runner.py();
        let Alphabet { inner: alphabet, describe } = self.alphabet.get();
        let mut flush = |batch: &mut Texts| -> PyResult<()> {
            py.check_signals()?;
            alphabet
                .learn(batch, |code_point| describe.bind(py).call1((code_point,))?.extract())?;
            let is_brief = batch.size() < BRIEF_BYTES;
            let runner: Runner = runner.extract()?;
            runner.run_unless_brief(py, is_brief, |ctx| count(&self.inner, batch, ctx))?;
            batch.clear();
            Ok(())
        };

        let mut batch = Texts::default();
        for (index, item) in documents.items.try_iter()?.enumerate() {
            let mut item = item?;
            if !item.is_instance_of::<PyString>() {
                item = documents.to_text.call1((item, index))?;
            }
            let mut bytes = encode(item.cast()?)?;
            // The lower case of this letter alone depends on its neighbours.
            if alphabet.is_lowercase() && has_capital_sigma(bytes.as_bytes()) {
                bytes = encode(item.call_method0(intern!(py, "lower"))?.cast()?)?;
            }
            batch.push(bytes.as_bytes())?;
            if batch.size() >= BATCH_BYTES {
                flush(&mut batch)?;
            }
        }
        flush(&mut batch)
    }
}

fn has_capital_sigma(text: &[u8]) -> bool {
    text.contains(&CAPITAL_SIGMA[0]) && text.windows(2).any(|pair| pair == CAPITAL_SIGMA)
}
