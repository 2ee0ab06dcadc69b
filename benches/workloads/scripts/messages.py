"""Which messages are spam? Tries four classifiers on five ways of counting terms."""

import sys

import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import LinearSVC

messages = pd.read_csv(sys.stdin, header=0, names=["text", "is_spam"], keep_default_na=False)

classifiers = [
    MultinomialNB(alpha=0.1),
    LinearSVC(),
    LogisticRegression(C=100),
    make_pipeline(TruncatedSVD(50, random_state=0), LogisticRegression(C=100)),
]
by_words = {"terms__ngram_range": [(1, 1), (1, 2)], "terms__min_df": [1, 2]}
by_letters = {"terms__ngram_range": [(2, 4)], "terms__analyzer": ["char_wb"]}
search = GridSearchCV(
    Pipeline([("terms", TfidfVectorizer(sublinear_tf=True)), ("classifier", LinearSVC())]),
    [terms | {"classifier": classifiers} for terms in (by_words, by_letters)],
    cv=5,
)
search.fit(messages.text, messages.is_spam)
print("Best settings:", search.best_params_)
print("Accuracy:", search.best_score_)
