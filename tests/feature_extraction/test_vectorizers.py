"""The settings, methods and inputs of the vectorisers."""

import io
import pickle
import re
from itertools import pairwise

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from mlrs import CountVectorizer, TfidfTransformer, TfidfVectorizer
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text

from tests.feature_extraction.oracle import assert_agrees, assert_same_matrix, noise

DOCUMENTS = noise(300, "aAnitoé   ", max_len=60)
QUERIES = noise(20, "aAnitoéx   ", max_len=60, seed=1)


def pairs(document):
    return list(pairwise(document))


@pytest.mark.parametrize("kind", ["CountVectorizer", "TfidfVectorizer"])
@pytest.mark.parametrize(
    "params",
    [
        {"min_df": 3, "max_df": 0.05},
        {"min_df": 0.01, "max_df": 20, "binary": True},
        {"max_features": 100},
        {"max_features": 30, "min_df": 2, "binary": True, "dtype": np.float32},
        {"max_features": 300, "analyzer": str.split, "dtype": np.uint16},
        {"stop_words": "english", "ngram_range": (1, 2)},
        {"stop_words": ["aa", "é"], "token_pattern": r"\S+", "ngram_range": (2, 2)},
        {"vocabulary": ["to", "in it", "absent"], "ngram_range": (1, 2)},
        {"vocabulary": {"to": 1, "aa": 0, ("a", "n"): 2}},
        {"vocabulary": {"to", "an"}, "min_df": 1000},
        {"dtype": np.float32},
        {"dtype": np.int16},
        {"preprocessor": str.upper},
        {"strip_accents": str.title},
        {"tokenizer": re.compile("a").split, "ngram_range": (1, 2), "stop_words": ["n"]},
        {"analyzer": str.split, "min_df": 2},
        {"analyzer": pairs},
    ],
)
def test_settings_agree_with_scikit_learn(kind, params):
    assert_agrees(DOCUMENTS, QUERIES, kind, **params)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"norm": "l1", "smooth_idf": False},
        {"norm": None, "sublinear_tf": True},
        {"use_idf": False},
    ],
)
def test_weights_agree_with_scikit_learn(params):
    assert_agrees(DOCUMENTS, QUERIES, "TfidfVectorizer", analyzer="char", **params)
    counts = CountVectorizer(analyzer="char").fit_transform(DOCUMENTS)
    for X in counts, counts.astype(np.float32), counts.toarray():
        expected = text.TfidfTransformer(**params).fit_transform(X)
        assert_same_matrix(TfidfTransformer(**params).fit_transform(X), expected)


def test_many_terms_in_several_batches_on_several_threads(set_cores):
    set_cores(4)
    documents = [f"{'a' * (i % 20)}{i * i % 30011} {i % 7}0{' ' * 500}" for i in range(18_000)]
    assert_agrees(documents, kind="TfidfVectorizer", ngram_range=(1, 2), min_df=2)
    model = CountVectorizer()
    assert_same_matrix(model.fit_transform(documents), model.transform(documents))


@pytest.mark.parametrize("analyzer", ["word", str.split])
@pytest.mark.parametrize(("binary", "kept"), [(False, ["bb", "zz"]), (True, ["bb", "cc"])])
def test_max_features_keeps_the_commonest(analyzer, binary, kept):
    model = CountVectorizer(analyzer=analyzer, max_features=2, binary=binary)
    model.fit(["zz zz zz cc bb aa", "cc bb bb"])
    assert list(model.vocabulary_) == kept


@pytest.mark.parametrize(
    "container",
    [
        iter,
        tuple,
        np.array,
        pl.Series,
        pa.array,
        pd.Categorical,
        lambda documents: pa.chunked_array([documents[:7], documents[7:]]),
        lambda documents: pd.Series(documents, index=np.arange(len(documents))[::-1] / 2),
        lambda documents: (document.encode() for document in documents),
    ],
)
def test_any_collection_gives_the_same_matrix(container):
    documents = DOCUMENTS * 15
    expected = TfidfVectorizer().fit_transform(documents)
    assert_same_matrix(TfidfVectorizer().fit_transform(container(documents)), expected)


def test_files_and_encodings(tmp_path):
    raw = "Café olé".encode("latin-1")
    (tmp_path / "a").write_bytes(raw)
    for kind, item in ("filename", tmp_path / "a"), ("file", io.BytesIO(raw)), ("content", raw):
        model = CountVectorizer(input=kind, encoding="latin-1").fit([item])
        assert list(model.vocabulary_) == ["café", "olé"]
    assert list(CountVectorizer(decode_error="ignore").fit([raw]).vocabulary_) == ["caf", "ol"]
    with pytest.raises(UnicodeDecodeError):
        CountVectorizer().fit([raw])


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("decode", lambda self, document: document[::-1]),
        ("build_preprocessor", lambda self: str.swapcase),
        ("build_tokenizer", lambda self: str.split),
        ("build_analyzer", lambda self: list),
        ("get_stop_words", lambda self: ["an", "to"]),
        ("_word_ngrams", lambda self, tokens, stop_words=None: tokens[:2]),
    ],
)
def test_a_subclass_may_override_a_step(name, method):
    ours, theirs = (
        type("Own", (base,), {name: method})() for base in (TfidfVectorizer, text.TfidfVectorizer)
    )
    assert_same_matrix(ours.fit_transform(DOCUMENTS), theirs.fit_transform(DOCUMENTS))
    assert_same_matrix(ours.transform(QUERIES), theirs.transform(QUERIES))


def test_an_edit_to_the_vocabulary_takes_effect():
    model = CountVectorizer().fit(["aa bb"])
    assert model.transform(["aa cc cc"]).toarray().tolist() == [[1, 0]]
    model.vocabulary_["cc"] = 2
    assert model.transform(["aa cc cc"]).toarray().tolist() == [[1, 0, 2]]
    assert type(pickle.loads(pickle.dumps(model.vocabulary_))) is dict


def test_a_model_can_be_put_together_from_its_attributes():
    fitted = TfidfVectorizer().fit(DOCUMENTS)
    model = TfidfVectorizer(vocabulary=fitted.vocabulary_)
    with pytest.raises(NotFittedError):
        model.transform(QUERIES)
    with pytest.raises(ValueError, match="idf length"):
        model.idf_ = fitted.idf_[1:]
    model.idf_ = fitted.idf_
    assert_same_matrix(model.transform(QUERIES), fitted.transform(QUERIES))


def test_inverse_transform():
    model = CountVectorizer()
    X = model.fit_transform(["bb aa bb", "", "cc"])
    for form in X, X.toarray(), X.tocsc():
        assert [list(row) for row in model.inverse_transform(form)] == [["aa", "bb"], [], ["cc"]]


def test_terms_of_any_kind_survive_a_model_file(tmp_path):
    documents = noise(50)
    for model in TfidfVectorizer(analyzer="char"), CountVectorizer(vocabulary=["ab", (1, 2)]):
        mlrs.save(model.fit(documents), tmp_path / "model")
        copy = mlrs.load(tmp_path / "model")
        assert copy.vocabulary_ == model.vocabulary_
        assert_same_matrix(copy.transform(documents), model.transform(documents))


@pytest.mark.parametrize(
    ("params", "documents", "phrase"),
    [
        ({}, "one text", "string object received"),
        ({}, pd.DataFrame({"text": ["aa"]}), "data frame received"),
        ({}, ["aa", None], "Document 1 is an invalid document"),
        ({}, ["aa", np.nan], "np.nan is an invalid document"),
        ({}, [], "empty vocabulary"),
        ({"stop_words": "english"}, ["to be"], "empty vocabulary"),
        ({"min_df": 2}, ["aa", "bb"], "no terms remain"),
        ({"min_df": 2, "max_df": 1}, ["aa"], "max_df corresponds to <"),
        ({"ngram_range": (2, 1)}, ["aa"], "lower boundary larger"),
        ({"token_pattern": "(a)(a)"}, ["aa"], "More than 1 capturing group"),
        ({"vocabulary": ["aa", "aa"]}, ["aa"], "Duplicate term"),
        ({"vocabulary": {"aa": 0, "bb": 0}}, ["aa"], "repeated indices"),
        ({"vocabulary": {"aa": 1}}, ["aa"], "doesn't contain index 0"),
        ({"dtype": np.int8}, ["aa " * 200], "cannot hold"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_model(params, documents, phrase):
    model = CountVectorizer(**params)
    with pytest.raises(ValueError, match=phrase):
        model.fit_transform(documents)
    assert not hasattr(model, "vocabulary_")


@pytest.mark.parametrize(
    ("params", "phrase"),
    [
        ({"stop_words": ["you've"]}, r"inconsistent.*\['ve', 'you'\]"),
        ({"vocabulary": ["Aa"]}, "Upper case"),
        ({"tokenizer": str.split}, "'token_pattern' will not be used"),
        ({"analyzer": "char", "stop_words": "english"}, "'stop_words' will not be used"),
        ({"dtype": int}, "will be converted"),
    ],
)
def test_a_doubtful_setting_gives_a_warning(params, phrase):
    with pytest.warns(UserWarning, match=phrase):
        TfidfVectorizer(**params).fit(["aa"])


def test_a_stored_zero_is_no_count():
    X = sparse.csr_matrix(([2.0, 0.0, 1.0], [0, 1, 1], [0, 2, 3]))
    model = TfidfTransformer(sublinear_tf=True)
    assert_same_matrix(model.fit_transform(X), model.fit_transform(X.toarray()))
    assert model.idf_[0] == model.idf_[1]


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e300])
def test_rows_of_any_scale_get_unit_length(scale):
    assert_allclose(TfidfTransformer().fit_transform([[3 * scale, 4 * scale]]).data, [0.6, 0.8])


def test_weights_that_do_not_exist_are_refused():
    with pytest.raises(ValueError, match="Negative values"):
        TfidfTransformer(sublinear_tf=True).fit_transform([[-1, 1]])
    with pytest.raises(ValueError, match="column 1 is infinity"):
        TfidfTransformer(smooth_idf=False).fit([[1, 0]]).transform([[1, 1]])


def test_the_terms_of_a_row_follow_an_edit_and_skip_entries_that_cancel():
    vectorizer = CountVectorizer().fit(["aa bb cc dd"])
    row = sparse.csr_array(([1, 1, 0, 1, -1], [3, 0, 1, 2, 2], [0, 5]), shape=(1, 4))
    assert vectorizer.inverse_transform(row)[0].tolist() == ["aa", "dd"]
    vectorizer.vocabulary_["zz"] = vectorizer.vocabulary_.pop("aa")
    assert vectorizer.inverse_transform(row)[0].tolist() == ["zz", "dd"]
