"""Documents as counts of their terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, metadata_routing

from mlrs import _core
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.state import Codec, Field, Sizes
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.feature_extraction._analysis import DEFAULT_PATTERN, TextAnalysis
from mlrs.feature_extraction._documents import open_documents
from mlrs.feature_extraction._terms import Terms
from mlrs.feature_extraction._weighting import to_sparse

if TYPE_CHECKING:
    from mlrs._core.text import Counts, SelectionParams


def _is_numeric_dtype(value: Any) -> bool:
    try:
        return np.dtype(value).kind in "biufc"
    except TypeError:
        return False


def _is_pair_of_ints(value: Any) -> bool:
    return isinstance(value, tuple) and [isinstance(n, Integral) for n in value] == [True, True]


_STRING = rules.instance(str, "an instance of 'str'")
_FREQUENCY = rules.integer(1) | rules.Rule(
    lambda v: not isinstance(v, Integral) and rules.real(0, 1, "[]").allows(v),
    "a float in the range [0.0, 1.0]",
)


class CountVectorizer(TextAnalysis, Estimator):
    r"""Turn documents into a sparse matrix of the counts of their terms.

    A term is a word, or an n-gram of words or characters. Text is cut up and counted on all cores.
    A `tokenizer` or an `analyzer` of your own is run by Python, on one.

    Parameters
    ----------
    input : {"content", "filename", "file"}, default="content"
        Whether a document is the text itself, the path of a file, or an object with `read`.
    encoding : str, default="utf-8"
        How documents that are bytes or files are decoded.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        What becomes of bytes that are not valid in that encoding.
    strip_accents : str, callable or None, default=None
        With "unicode", characters are decomposed and lose their combining marks. With "ascii", they
        lose all that is not ASCII. A callable takes a text and returns another.
    lowercase : bool, default=True
        Whether the text is first put in lower case.
    preprocessor : callable or None, default=None
        Takes a document and returns its text, in place of `lowercase` and `strip_accents`.
    tokenizer : callable or None, default=None
        Takes a text and returns its words, in place of `token_pattern`.
    stop_words : "english", list or None, default=None
        Words that are dropped before n-grams are made. "english" is scikit-learn's list.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        A regular expression of Python's. A word is a match, or its one capturing group. The default
        takes two or more letters, digits or underscores.
    ngram_range : tuple of (int, int), default=(1, 1)
        The fewest and the most words, or characters, in a term.
    analyzer : str or callable, default="word"
        What n-grams are made of: "word", "char", or "char_wb" for the characters of one word with a
        space at each end. A callable takes a decoded document and returns its terms.
    max_df : int or float, default=1.0
        A term in more documents than this is dropped. A float is a fraction of the documents.
    min_df : int or float, default=1
        A term in fewer documents than this is dropped. A float is a fraction of the documents.
    max_features : int or None, default=None
        Keeps only this many of the commonest terms. Ties fall as they do in scikit-learn.
    vocabulary : mapping, iterable or None, default=None
        The terms to count, in order or mapped to their columns. Then none is learned or dropped.
    binary : bool, default=False
        Whether a term counts only once in a document.
    dtype : dtype, default=np.int64
        The type of the counts.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term. Learned terms are in the order of their code points.
    fixed_vocabulary_ : bool
        Whether the terms were given, and not learned.

    Examples
    --------
    >>> from mlrs.feature_extraction.text import CountVectorizer
    >>> vectorizer = CountVectorizer()
    >>> vectorizer.fit_transform(["To be or not to be", "Not I"]).toarray().tolist()
    [[2, 1, 1, 2], [0, 1, 0, 0]]
    >>> vectorizer.vocabulary_
    {'be': 0, 'not': 1, 'or': 2, 'to': 3}
    """

    _rules: ClassVar = {
        "input": rules.one_of("content", "filename", "file"),
        "encoding": _STRING,
        "decode_error": rules.one_of("strict", "ignore", "replace"),
        "strip_accents": rules.one_of("ascii", "unicode") | rules.CALLABLE | rules.NONE,
        "lowercase": rules.BOOL,
        "preprocessor": rules.CALLABLE | rules.NONE,
        "tokenizer": rules.CALLABLE | rules.NONE,
        "stop_words": rules.one_of("english")
        | rules.instance((list, tuple, set, frozenset), "a list")
        | rules.NONE,
        "token_pattern": _STRING | rules.NONE,
        "ngram_range": rules.Rule(_is_pair_of_ints, "a tuple of two ints"),
        "analyzer": rules.one_of("word", "char", "char_wb") | rules.CALLABLE,
        "max_df": _FREQUENCY,
        "min_df": _FREQUENCY,
        "max_features": rules.integer(1) | rules.NONE,
        "vocabulary": rules.instance(Iterable, "a mapping or an iterable") | rules.NONE,
        "binary": rules.BOOL,
        "dtype": rules.Rule(_is_numeric_dtype, "a numeric dtype"),
    }
    _saved = (
        Field("terms", source="_terms", codec=Codec(Terms.to_plain, Terms.from_plain)),
        Field("fixed_vocabulary"),
    )

    # The documents are the data, though they are not named X.
    __metadata_request__fit: ClassVar = {"raw_documents": metadata_routing.UNUSED}
    __metadata_request__transform: ClassVar = {"raw_documents": metadata_routing.UNUSED}

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | Callable[[str], str] | None = None,
        lowercase: bool = True,
        preprocessor: Callable[[Any], Any] | None = None,
        tokenizer: Callable[[Any], Any] | None = None,
        stop_words: str | list[str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | Callable[[Any], Any] = "word",
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Iterable[Any] | None = None,
        binary: bool = False,
        dtype: Any = np.int64,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        return tags

    def _known_sizes(self) -> Sizes:
        return Sizes(n_terms=len(self._terms))

    def _check_prediction(self) -> None:
        self._terms.table()

    @property
    def vocabulary_(self) -> dict[Any, int]:
        """The column of each term. The dict is made when it is first asked for.

        Returns
        -------
        vocabulary : dict
            Terms and their columns.
        """
        if "_terms" not in vars(self):
            raise NotFittedError("Vocabulary not fitted or provided")
        return self._terms.columns()

    @vocabulary_.setter
    def vocabulary_(self, vocabulary: dict[Any, int]) -> None:
        self._terms = Terms.of(vocabulary)
        self.__dict__.setdefault("fixed_vocabulary_", self.vocabulary is not None)

    def fit(self, raw_documents: Iterable[Any], y: Any = None) -> Self:
        """Learn the terms of some documents.

        Parameters
        ----------
        raw_documents : iterable
            The documents, as `input` says: a list, a column or a generator, which is read once.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            The fitted vectoriser.
        """
        self.__dict__.update(self._learn(raw_documents)[0])
        return self

    def fit_transform(self, raw_documents: Iterable[Any], y: Any = None) -> Table:
        """Learn the terms of some documents and return their rows, in one pass.

        Parameters
        ----------
        raw_documents : iterable
            The documents, as `input` says: a list, a column or a generator, which is read once.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        X : sparse matrix of shape (n_documents, n_terms)
            A row for each document, in CSR form.
        """
        fitted, counts = self._learn(raw_documents)
        matrix = self._matrix(counts, fitted)
        self.__dict__.update(fitted)
        return matrix

    def transform(self, raw_documents: Iterable[Any]) -> Table:
        """Turn documents into rows. Terms that are not in the vocabulary are ignored.

        Parameters
        ----------
        raw_documents : iterable
            The documents, as `input` says: a list, a column or a generator, which is read once.

        Returns
        -------
        X : sparse matrix of shape (n_documents, n_terms)
            A row for each document, in CSR form.
        """
        items = open_documents(raw_documents)
        return self._matrix(self._count(items, self._known_terms()), self.__dict__)

    def inverse_transform(self, X: Table) -> list[Array]:
        """List the terms that each row holds.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_terms)
            Rows as `transform` returns them.

        Returns
        -------
        terms : list of ndarray
            For each row, the terms whose values are not zero, in the order of their columns.
        """
        terms = self._known_terms()
        X = check_array(X, accept_sparse="csr")
        if X.shape[1] != len(terms):
            raise ValueError(f"X has {X.shape[1]} features, but there are {len(terms)} terms.")
        rows = X if sparse.issparse(X) else sparse.csr_array(X != 0)
        if not (rows.has_canonical_format and rows.data.all()):
            rows = (rows.copy() != 0).sorted_indices()
        found = terms.at(rows.indices)
        return [found[start:end] for start, end in pairwise(rows.indptr.tolist())]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Get the term of each column.

        Parameters
        ----------
        input_features : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        terms : ndarray of shape (n_terms,)
            The terms, as objects.
        """
        terms = self._known_terms().to_list()
        return np.fromiter(terms, object, len(terms))

    def _given_terms(self) -> Terms:
        terms = Terms.of(self.vocabulary)
        if not terms:
            raise ValueError("empty vocabulary passed to fit")
        return terms

    def _known_terms(self) -> Terms:
        """The fitted terms. A given `vocabulary` needs no fit."""
        if "_terms" not in vars(self):
            if self.vocabulary is None:
                raise NotFittedError("Vocabulary not fitted or provided")
            self._check_params()
            self.__dict__.update(_terms=self._given_terms(), fixed_vocabulary_=True)
        if not self._terms:
            raise ValueError("Vocabulary is empty")
        return self._terms

    def _learn(self, raw_documents: Iterable[Any]) -> tuple[dict[str, Any], Counts]:
        """The attributes that a fit sets, and the counts. Sets nothing, as the fit may yet fail."""
        self._check_params()
        items = open_documents(raw_documents)
        self._check_analysis()
        if self.vocabulary is not None:
            terms = self._given_terms()
            words = (term for term in terms.columns() if isinstance(term, str))
            if self.lowercase and any(map(str.isupper, "".join(words))):
                warn(
                    "Upper case characters found in vocabulary while 'lowercase' is True. Such "
                    "terms never match.",
                    UserWarning,
                )
            counts = self._count(items, terms)
        elif for_core := self._for_core(items):
            packed, counts = _core.text.learn_terms(*for_core, self._selection(), runner())
            terms = Terms(packed)
        else:
            analyzed = map(self.build_analyzer(), items)
            objects, counts = _core.text.learn_objects(analyzed, self._selection(), runner())
            terms = Terms.of(objects)
        return {"_terms": terms, "fixed_vocabulary_": self.vocabulary is not None}, counts

    def _selection(self) -> SelectionParams:
        min_df, max_df = (
            int(df) if isinstance(df, Integral) else float(df) for df in (self.min_df, self.max_df)
        )
        return {
            "min_df": min_df,
            "max_df": max_df,
            "max_features": self.max_features,
            "ranking": self._rank_terms,
            "binary": bool(self.binary),
        }

    def _rank_terms(self, counts: Array) -> Array:
        """The indices of some terms, from the commonest down.

        The limit of `max_features` almost always falls among ties, whose order in `argsort` depends
        on the processor and the dtype. Only the same sort gives scikit-learn's vocabulary.
        """
        dtype = self.dtype if np.dtype(self.dtype).kind == "f" else np.int64
        return np.argsort(-counts.astype(dtype)).astype(np.uint32)

    def _count(self, items: Iterable[Any], terms: Terms) -> Counts:
        if (for_core := self._for_core(items)) and (table := terms.table()):
            return _core.text.count_terms(*for_core, table, runner())
        analyzed = map(self.build_analyzer(), items)
        return _core.text.count_objects(analyzed, terms.columns(), runner())

    def _matrix(self, counts: Counts, fitted: dict[str, Any]) -> Table:
        """The result for some counts, given the `fitted` attributes."""
        arrays = counts.take_matrix(bool(self.binary), runner())
        dtype: np.dtype[Any] = np.dtype(self.dtype)
        if dtype != np.int64:
            largest = arrays["data"].max(initial=0)
            if dtype.kind in "iu" and largest > np.iinfo(dtype).max:
                raise ValueError(f"A term occurs {largest} times, which dtype={dtype} cannot hold.")
            arrays["data"] = arrays["data"].astype(dtype)
        return to_sparse(arrays)
