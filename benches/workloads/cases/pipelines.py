"""The preparation of raw data, and whole programs."""

from functools import partial

from workloads import datasets as sets
from workloads import quality as q
from workloads import synthetic
from workloads.cases.case import INTELEX, SKLEARN, Case
from workloads.jobs.common import fit_transform
from workloads.jobs.pipelines import preparation, script, serving

# fmt: off
CASES = [
    Case("prepare/table", "impute, scale and one-hot encode 32,561 x 14", sets.adult_strings,
         preparation, {q.checksum: 1e-6}, [SKLEARN], []),
    Case("prepare/tfidf", "words and pairs of 111,480 messages", partial(sets.sms_texts, copies=20),
         partial(fit_transform, "feature_extraction.text.TfidfVectorizer", ngram_range=(1, 2)),
         {q.checksum: 1e-6}, [SKLEARN], []),
    Case("prepare/scale", "StandardScaler, 1,000,000 x 100", synthetic.plane,
         partial(fit_transform, "preprocessing.StandardScaler"), {q.checksum: 1e-6}, [SKLEARN], []),
    Case("prepare/predict-row", "300 one-row frames through a table pipeline and a logistic model",
         sets.adult_strings, serving, {q.accuracy: 5e-3}, [SKLEARN], []),

    Case("script/census", "tune three classifiers on a raw table",
         partial(sets.unsplit, name="adult"),
         partial(script, "census"), {q.score: 2e-3}, [SKLEARN], [INTELEX]),
    Case("script/housing", "cross-validate six regressors",
         partial(sets.unsplit, name="california"),
         partial(script, "housing"), {q.score: 3e-3}, [INTELEX], [SKLEARN]),
    Case("script/messages", "tune a spam filter from raw text", sets.sms_texts,
         partial(script, "messages"), {q.score: 1e-3}, [SKLEARN], [INTELEX]),
    # The libraries draw different starts for K-means, and the best silhouette varies with them.
    Case("script/segments", "cluster, find outliers and embed",
         partial(sets.unsplit, name="letter", n=8_000),
         partial(script, "segments"), {q.score: 0.05}, [INTELEX], [SKLEARN]),
]
# fmt: on
