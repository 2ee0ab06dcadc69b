"""Who earns over $50,000? Tunes three classifiers on a raw table, and asks what the best uses."""

import sys

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

people = pd.read_csv(sys.stdin)
is_rich = people.pop("target").str.startswith(">")
train, test, y_train, y_test = train_test_split(people, is_rich, stratify=is_rich, random_state=0)

encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
features = make_column_transformer(
    (
        make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
        make_column_selector(dtype_include="number"),
    ),
    (
        make_pipeline(SimpleImputer(strategy="most_frequent"), encoder),
        make_column_selector(dtype_exclude="number"),
    ),
)
candidates = [
    (LogisticRegression(max_iter=1000), "C", [0.1, 1]),
    (RandomForestClassifier(n_jobs=-1, random_state=0), "min_samples_leaf", [2, 8]),
    (HistGradientBoostingClassifier(random_state=0), "learning_rate", [0.05, 0.1]),
]
search = GridSearchCV(
    Pipeline([("features", features), ("classifier", LogisticRegression())]),
    [{"classifier": [model], f"classifier__{key}": values} for model, key, values in candidates],
    scoring="roc_auc",
    cv=5,
)
search.fit(train, y_train)

drops = permutation_importance(search, test, y_test, n_repeats=3, random_state=0).importances_mean
print("Most useful columns:", *people.columns[drops.argsort()[::-1][:3]])
print("Area under the ROC curve:", search.score(test, y_test))
