"""The steps from a document to its terms, and which of them the core takes over.

Each step is a public method that a subclass may override. With none overridden and no callable,
the core does them all. Python decodes and preprocesses for it where it must. If Python must also
find the words, it runs the whole analyzer, and the core only counts.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count, filterfalse
from typing import TYPE_CHECKING, Any

from mlrs import _core
from mlrs._checks import warn
from mlrs.feature_extraction._characters import ACCENT_STRIPPERS, alphabet, fold
from mlrs.feature_extraction._documents import require_text

if TYPE_CHECKING:
    from mlrs._core.text import Documents

DEFAULT_PATTERN = r"(?u)\b\w\w+\b"

_SPACES = re.compile(r"\s{2,}")

#: The methods that find the terms of a text. Subclasses of scikit-learn's classes override the
#: private ones too, so those have the same names here.
_FINDING_TERMS = frozenset(
    ["build_analyzer", "build_tokenizer", "_word_ngrams", "_char_ngrams", "_char_wb_ngrams"]
)
_STEPS = _FINDING_TERMS | {"decode", "build_preprocessor"}


def english_stop_words() -> frozenset[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return frozenset(ENGLISH_STOP_WORDS)


def _in_turn(steps: list[Callable[[Any], Any]], document: Any) -> Any:
    for step in steps:
        document = step(document)
    return document


def _word_finder(pattern: str | None) -> Callable[[str], list[str]]:
    if pattern is None:
        raise TypeError("token_pattern is None, so analyzer='word' needs a tokenizer.")
    compiled = re.compile(pattern)
    if compiled.groups > 1:
        raise ValueError(
            "More than 1 capturing group in token pattern. Write the others as (?:...)."
        )
    return compiled.findall


@lru_cache(maxsize=32)
def _compile(
    unit: str,
    folding: tuple[bool, str | None],
    pattern: str,
    stop_words: frozenset[Any],
    lengths: tuple[int, int],
) -> _core.text.Analyzer | None:
    """The core's analyzer, unless it would find other terms than Python does."""
    min_n, max_n = (min(int(n), sys.maxsize) for n in lengths)
    packed = _core.text.pack(stop_words)
    if min_n < 1 or packed is None:
        return None
    if unit == "word":
        # The core is asked only about patterns that Python accepts.
        _word_finder(pattern)
        if not _core.text.reads_pattern(pattern):
            return None
    return _core.text.Analyzer(
        {
            "alphabet": alphabet(*folding),
            "unit": unit,
            "pattern": pattern,
            "stop_words": packed if stop_words else None,
            "min_n": min_n,
            "max_n": max_n,
        }
    )


class TextAnalysis:
    """The part of a vectoriser that cuts a document into terms."""

    input: str
    encoding: str
    decode_error: str
    strip_accents: Any
    lowercase: bool
    preprocessor: Callable[[Any], Any] | None
    tokenizer: Callable[[Any], Any] | None
    stop_words: Any
    token_pattern: str | None
    ngram_range: tuple[int, int]
    analyzer: Any

    def decode(self, doc: Any) -> Any:
        """Read one document as `input` says, and decode it if it is bytes.

        Parameters
        ----------
        doc : str, bytes, path or file
            The document.

        Returns
        -------
        text : str
            Its text.
        """
        if self.input == "filename":
            with open(doc, "rb") as file:
                doc = file.read()
        elif self.input == "file":
            doc = doc.read()
        if isinstance(doc, bytes):
            return doc.decode(self.encoding, self.decode_error)
        if isinstance(doc, float) and doc != doc:
            raise ValueError(
                "np.nan is an invalid document. Replace missing values, for example by the empty "
                "string."
            )
        return doc

    def build_preprocessor(self) -> Callable[[Any], Any]:
        """Make the function that prepares a text before it is cut up.

        Returns
        -------
        preprocess : callable
            `preprocessor`, or else one that applies `lowercase` and then `strip_accents`.
        """
        if self.preprocessor is not None:
            return self.preprocessor
        strip = self.strip_accents
        if strip and not callable(strip):
            if strip not in ACCENT_STRIPPERS:
                raise ValueError(f'Invalid value for "strip_accents": {strip}')
            strip = ACCENT_STRIPPERS[strip]
        return partial(fold, lowercase=self.lowercase, strip_accents=strip)

    def build_tokenizer(self) -> Callable[[Any], Any]:
        """Make the function that lists the words of a preprocessed text.

        Returns
        -------
        tokenize : callable
            `tokenizer`, or else one that finds the matches of `token_pattern`.
        """
        return _word_finder(self.token_pattern) if self.tokenizer is None else self.tokenizer

    def get_stop_words(self) -> Collection[str] | None:
        """Get the words that are dropped before n-grams are made.

        Returns
        -------
        stop_words : frozenset or None
            The words that `stop_words` lists or names.
        """
        if not isinstance(self.stop_words, str):
            return None if self.stop_words is None else frozenset(self.stop_words)
        if self.stop_words != "english":
            raise ValueError(f"not a built-in stop list: {self.stop_words}")
        return english_stop_words()

    def build_analyzer(self) -> Callable[[Any], Any]:
        """Make the function that lists the terms of one raw document.

        Returns
        -------
        analyze : callable
            It decodes and preprocesses a document, and lists its n-grams, with repeats.
        """
        if callable(self.analyzer):
            return partial(_in_turn, [self.decode, self.analyzer])
        steps = [self.decode, self.build_preprocessor()]
        if self.analyzer == "word":
            stop_words = self.get_stop_words()
            steps += [self.build_tokenizer(), partial(self._word_ngrams, stop_words=stop_words)]
        elif self.analyzer in ("char", "char_wb"):
            steps += [self._char_ngrams if self.analyzer == "char" else self._char_wb_ngrams]
        else:
            raise ValueError(f"{self.analyzer} is not a valid tokenization scheme/analyzer")
        return partial(_in_turn, steps)

    def _windows(self, units: Any) -> list[Any]:
        """The slices of a sequence that have the lengths in `ngram_range`, shortest first."""
        min_n, max_n = self.ngram_range
        lengths = range(min_n, min(max_n, len(units)) + 1)
        return [units[i : i + n] for n in lengths for i in range(len(units) - n + 1)]

    def _word_ngrams(self, tokens: Any, stop_words: Collection[str] | None = None) -> Any:
        if stop_words is not None:
            tokens = list(filterfalse(stop_words.__contains__, tokens))
        if self.ngram_range[1] == 1:
            return tokens
        return list(map(" ".join, self._windows(list(tokens))))

    def _char_ngrams(self, text: str) -> list[str]:
        return self._windows(_SPACES.sub(" ", text))

    def _char_wb_ngrams(self, text: str) -> list[str]:
        padded = (f" {word} " for word in text.split())
        return [ngram for word in padded for ngram in self._windows(word) or [word]]

    def _overridden_steps(self) -> set[str]:
        cls = type(self)
        by_class = {name for name in _STEPS if getattr(cls, name) is not vars(TextAnalysis)[name]}
        return by_class | (vars(self).keys() & _STEPS)

    def _for_core(self, items: Iterable[Any]) -> tuple[Documents, _core.text.Analyzer] | None:
        """The documents and an analyzer for the core, unless Python has to find the terms."""
        overridden = self._overridden_steps()
        is_word = self.analyzer == "word"
        has_tokenizer = is_word and self.tokenizer is not None
        if callable(self.analyzer) or has_tokenizer or overridden & _FINDING_TERMS:
            return None
        core_folds = (
            self.preprocessor is None
            and self.strip_accents in (None, *ACCENT_STRIPPERS)
            and "build_preprocessor" not in overridden
        )
        analyzer = _compile(
            self.analyzer,
            (bool(self.lowercase), self.strip_accents) if core_folds else (False, None),
            self.token_pattern if is_word else "",
            frozenset((is_word and self.get_stop_words()) or ()),
            tuple(self.ngram_range),
        )
        if analyzer is None:
            return None
        if core_folds and self.input == "content" and "decode" not in overridden:
            return {"items": items, "to_text": self._decode_to_text}, analyzer
        items = map(self.decode, items)
        if not core_folds:
            if self.preprocessor is None and "build_preprocessor" not in overridden:
                items = map(require_text, items, count())
            items = map(self.build_preprocessor(), items)
        return {"items": items, "to_text": require_text}, analyzer

    def _decode_to_text(self, document: Any, index: int) -> str:
        return require_text(self.decode(document), index)

    def _check_analysis(self) -> None:
        """Refuses an empty `ngram_range`, and warns of settings that do not do what they seem."""
        if self.ngram_range[0] > self.ngram_range[1]:
            raise ValueError(
                f"Invalid value for ngram_range={self.ngram_range} lower boundary larger than the "
                "upper boundary."
            )
        for name, reason in self._unused_params():
            warn(f"The parameter {name!r} will not be used since {reason}", UserWarning)
        if self.analyzer == "word" and (missed := self._words_that_escape_the_stop_list()):
            warn(
                "Your stop_words may be inconsistent with your preprocessing. Tokenizing the stop "
                f"words generated tokens {missed!r} not in stop_words.",
                UserWarning,
            )

    def _unused_params(self) -> Iterable[tuple[str, str]]:
        if self.tokenizer is not None and self.token_pattern is not None:
            yield "token_pattern", "'tokenizer' is not None"
        if callable(self.analyzer):
            if self.preprocessor is not None:
                yield "preprocessor", "'analyzer' is callable"
            if self.ngram_range != (1, 1):
                yield "ngram_range", "'analyzer' is callable"
        if self.analyzer != "word":
            if self.stop_words is not None:
                yield "stop_words", "'analyzer' != 'word'"
            if self.token_pattern not in (None, DEFAULT_PATTERN):
                yield "token_pattern", "'analyzer' != 'word'"
            if self.tokenizer is not None:
                yield "tokenizer", "'analyzer' != 'word'"

    def _words_that_escape_the_stop_list(self) -> list[str]:
        """What the stop words become in a document, where that is not a stop word."""
        if stop_words := self.get_stop_words():
            # A user's functions may expect documents that are not plain strings.
            with suppress(Exception):
                words = map(self.build_tokenizer(), map(self.build_preprocessor(), stop_words))
                return sorted(set().union(*words).difference(stop_words))
        return []
