"""The core finds the terms that this Python does, in any script and with any pattern."""

import re
import sys
import unicodedata
import warnings

import numpy as np
import pytest
from mlrs import CountVectorizer, _core

from tests.feature_extraction.oracle import assert_agrees, noise

EVERY = "".join(map(chr, range(sys.maxunicode + 1)))


def in_documents(characters, separator):
    return [separator.join(characters[i : i + 512]) for i in range(0, len(characters), 512)]


def assert_finds(pattern, documents, lowercase):
    model = CountVectorizer(token_pattern=pattern, lowercase=lowercase)
    counts = model.fit_transform(documents)
    words = [re.findall(pattern, text.lower() if lowercase else text) for text in documents]
    assert model.get_feature_names_out().tolist() == sorted(set().union(*words))
    assert counts.sum(axis=1).ravel().tolist() == [list(map(len, words))]


@pytest.mark.parametrize("pattern", [r"\w+", r"\W+", r"\d+", r"\S+"])
def test_classes_and_lower_case_over_all_of_unicode(pattern):
    assert_finds(pattern, in_documents(EVERY, ""), lowercase=True)


def test_lowering_a_second_time_changes_nothing():
    """A document with a capital sigma is lowered by Python, and then again by the core."""
    assert EVERY.lower().lower() == EVERY.lower()


@pytest.mark.parametrize("accents", ["unicode", "ascii"])
def test_stripping_accents_over_all_that_decomposes_or_combines(accents):
    changing = [*filter(unicodedata.decomposition, EVERY), *filter(unicodedata.combining, EVERY)]
    assert_agrees(in_documents([*changing, *"가힣"], "a"), strip_accents=accents)


@pytest.mark.parametrize("folding", [{}, {"lowercase": False}, {"strip_accents": "unicode"}])
@pytest.mark.parametrize("lengths", [(1, 1), (1, 3), (4, 5), (0, 2)])
@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_awkward_characters_in_any_order(analyzer, lengths, folding):
    documents = [*noise(100), *noise(5, max_len=400), *noise(30, "aB_ \x1c\t.", max_len=140)]
    assert_agrees(documents, noise(30, seed=1), analyzer=analyzer, ngram_range=lengths, **folding)


@pytest.mark.parametrize(
    ("pattern", "is_native"),
    [
        *((p, True) for p in [r"\b[a-z]{2,}\b", r"[\w'-]+", r"#?(\w+)", r"\w+a|\w+b", r"(a)|b"]),
        *((p, True) for p in [r"[^\s\d]+", r"\b[^\d\W]+\b", r"[]a]", r".\s?", r"\w+?1", r"[a&b~]"]),
        *((p, False) for p in [r"\w*", r"\w++a?", r"(?i)ß", r"[é-猫]+", r"a$", r"(?<=a)\w"]),
        *((p, False) for p in [r"(a|b)+", r"a{,2}b", r"(?a)\w+", r"\Ba", r"(a)\1", r"(?:a?)+b"]),
        (r"a(b){0}", False),
    ],
)
def test_a_pattern_is_read_as_python_reads_it(pattern, is_native):
    assert _core.text.reads_pattern(pattern) == is_native
    assert_agrees(noise(600), noise(20, seed=1), token_pattern=pattern, ngram_range=(1, 2))


def test_random_patterns():
    atoms = r"a b 1 - . _ \. \w \W \d \s \S \b [ab] [^a]"
    parts = (atoms + " [ ] ( (?: ) ) | | + * ? {2} {1,2}").split()
    documents = noise(40, "aaabb1 -._é٣\u0301\x1c\xa0\n")
    rng = np.random.default_rng(0)
    n_compared = 0
    for size in rng.integers(1, 9, size=2000):
        pattern = "".join(rng.choice(parts, size))
        try:
            with warnings.catch_warnings(action="error"):
                finds_words = any(map(re.compile(pattern).search, documents))
        except (re.error, FutureWarning):
            continue
        if finds_words and _core.text.reads_pattern(pattern):
            assert_finds(pattern, documents, lowercase=True)
            n_compared += 1
    assert n_compared > 100
