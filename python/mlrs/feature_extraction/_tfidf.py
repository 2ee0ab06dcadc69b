"""Documents as TF-IDF weights of their terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.exceptions import NotFittedError

from mlrs._checks import warn
from mlrs._estimator.state import Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.feature_extraction._analysis import DEFAULT_PATTERN
from mlrs.feature_extraction._count import CountVectorizer
from mlrs.feature_extraction._weighting import WEIGHTING_RULES, to_sparse, weighting

if TYPE_CHECKING:
    from mlrs._core.text import Counts


class TfidfVectorizer(CountVectorizer):
    r"""Turn documents into a sparse matrix of TF-IDF weights.

    The result is that of `CountVectorizer` and then `TfidfTransformer`, with no matrix between.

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
    analyzer : str or callable, default="word"
        What n-grams are made of: "word", "char", or "char_wb" for the characters of one word with a
        space at each end. A callable takes a decoded document and returns its terms.
    stop_words : "english", list or None, default=None
        Words that are dropped before n-grams are made. "english" is scikit-learn's list.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        A regular expression of Python's. A word is a match, or its one capturing group. The default
        takes two or more letters, digits or underscores.
    ngram_range : tuple of (int, int), default=(1, 1)
        The fewest and the most words, or characters, in a term.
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
    dtype : dtype, default=np.float64
        The type of the weights: float64 or float32.
    norm : {"l2", "l1", None}, default="l2"
        The length that is made 1 in each row: Euclidean, or the sum of magnitudes.
    use_idf : bool, default=True
        Whether to multiply by ``1 + ln(n / df)``, for a term in `df` of `n` training documents.
    smooth_idf : bool, default=True
        Whether to add 1 to `n` and to `df`, so that a term in no document has a finite weight.
    sublinear_tf : bool, default=False
        Whether a count `c` is first replaced by ``1 + ln(c)``.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each term. Learned terms are in the order of their code points.
    fixed_vocabulary_ : bool
        Whether the terms were given, and not learned.
    idf_ : ndarray of shape (n_terms,)
        The inverse document frequencies. Only with `use_idf`.

    Examples
    --------
    >>> from mlrs.feature_extraction.text import TfidfVectorizer
    >>> TfidfVectorizer().fit_transform(["red fish", "fish"]).toarray().round(2).tolist()
    [[0.58, 0.81], [1.0, 0.0]]
    """

    _rules: ClassVar = CountVectorizer._rules | WEIGHTING_RULES
    _saved = (Field("idf", source="_idf"),)  # type: ignore[assignment]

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
        analyzer: str | Callable[[Any], Any] = "word",
        stop_words: str | list[str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        max_df: float = 1.0,
        min_df: float = 1,
        max_features: int | None = None,
        vocabulary: Iterable[Any] | None = None,
        binary: bool = False,
        dtype: Any = np.float64,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        self._store(locals())

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        idf = vars(self).get("_idf")
        require(idf is None or idf.shape == (sizes["n_terms"],), "idf_")

    @property
    def idf_(self) -> Array:
        """The inverse document frequencies. With a `vocabulary`, setting them replaces a fit.

        Returns
        -------
        idf : ndarray of shape (n_terms,)
            The factor of each column.
        """
        idf: Array | None = vars(self).get("_idf")
        if idf is None:
            raise NotFittedError(f"{type(self).__name__} is not fitted yet with use_idf=True.")
        return idf

    @idf_.setter
    def idf_(self, idf: Array) -> None:
        if not self.use_idf:
            raise ValueError("`idf_` cannot be set when `use_idf=False`.")
        has_terms = self.vocabulary is not None or "_terms" in vars(self)
        if has_terms and len(idf) != (n_terms := len(self._known_terms())):
            raise ValueError(
                f"idf length = {len(idf)} must be equal to vocabulary size = {n_terms}"
            )
        self._idf = np.asarray(idf)

    def _float_type(self) -> type[np.floating[Any]]:
        return np.float32 if np.dtype(self.dtype) == np.float32 else np.float64

    def _learn(self, raw_documents: Iterable[Any]) -> tuple[dict[str, Any], Counts]:
        fitted, counts = super()._learn(raw_documents)
        if np.dtype(self.dtype) != self._float_type():
            warn(
                f"Only a float32 or float64 'dtype' should be used. {self.dtype} 'dtype' will be "
                "converted to np.float64.",
                UserWarning,
            )
        idf = counts.idf(bool(self.smooth_idf), runner()) if self.use_idf else None
        fitted["_idf"] = None if idf is None else idf.astype(self._float_type(), copy=False)
        return fitted, counts

    def _matrix(self, counts: Counts, fitted: dict[str, Any]) -> Table:
        if self.use_idf and "_idf" not in fitted:
            raise NotFittedError("The TF-IDF vectorizer is not fitted")
        dtype = self._float_type()
        params = weighting(self, fitted.get("_idf"), dtype)
        is_binary = bool(self.binary) or np.dtype(self.dtype).kind == "b"
        return to_sparse(counts.take_weights(is_binary, params, dtype is np.float32, runner()))
