"""Time the shapes on which mlrs has been far slower than the job needs, so that none comes back.

    python benches/cliffs.py                     all of them
    python benches/cliffs.py --threads 2 Ridge   those whose names contain a pattern

They run on one thread by default, since some of scikit-learn's solvers are slower on more, which
would hide a cliff. The exit status is 1 if a step falls short of its cliff's least lead, or raises.
POSIX only.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from typing import Any, NamedTuple

from sklearn.neighbors import kneighbors_graph
from trials.contest import add_options, open_contest
from trials.data import Shape
from trials.trial import Trial


class Cliff(NamedTuple):
    trial: Trial
    least_lead: float = 1
    #: If given, the peer is mlrs itself on this kind of data, which poses the same problem.
    easy_kind: str | None = None

    @property
    def baseline(self) -> Trial | None:
        if self.easy_kind is None:
            return None
        return replace(self.trial, shape=replace(self.trial.shape, kind=self.easy_kind))


def nearest_ten(X: Any) -> Any:
    return kneighbors_graph(X, 10)


PREDICT = ("predict",)
SEARCH = ("kneighbors",)
VERY_WIDE = Shape(100, 200_000, classes=2)
TEXT = Shape(5_000, 2**18, "hashed", classes=2)
WIDEST_TEXT = Shape(2_000, 2**20, "hashed", classes=2)

# fmt: off
CLIFFS = [
    # Work that grew with the columns of sparse data, and not with its values.
    Cliff(Trial("DecisionTreeClassifier", Shape(2_000, 2**19, "hashed", classes=2)),
          least_lead=1 / 3, easy_kind="hashed-compacted"),
    Cliff(Trial("PCA", TEXT, {"n_components": 10})),
    Cliff(Trial("MiniBatchKMeans", TEXT, {"n_clusters": 20, "max_iter": 3})),
    Cliff(Trial("KMeans", WIDEST_TEXT, {"n_clusters": 8, "max_iter": 5}, PREDICT)),
    Cliff(Trial("BernoulliNB", WIDEST_TEXT, {}, PREDICT)),

    # Far more dense columns than rows.
    Cliff(Trial("Ridge", VERY_WIDE)),
    Cliff(Trial("KMeans", VERY_WIDE, {"n_clusters": 8})),
    Cliff(Trial("RandomForestClassifier", VERY_WIDE, {"n_estimators": 20})),
    Cliff(Trial("KNeighborsClassifier", VERY_WIDE, {}, PREDICT)),

    # Linear problems that are large in another way, or badly conditioned.
    Cliff(Trial("Ridge", Shape(3_000, 30, "many-targets", targets=3_000))),
    Cliff(Trial("LinearRegression", Shape(1_500, 1_500))),

    # mlrs loses here: the Gram matrix, which it keeps for `partial_fit`, outlasts the peer's fit.
    Cliff(Trial("Ridge", Shape(5_000, 1_000), {"positive": True}), least_lead=1 / 3),

    # Here scikit-learn stops far from the optimum, so mlrs may take longer. Its logistic fits end
    # at 17, 31 and 7,000 times the least objective.
    Cliff(Trial("LogisticRegression", VERY_WIDE), least_lead=1 / 3),
    Cliff(Trial("LogisticRegression", Shape(3_000, 1_000, classes=2), {"C": 1e4}),
          least_lead=1 / 12),
    Cliff(Trial("LogisticRegression", Shape(3_000, 1_000, classes=2), {"C": 1e4, "tol": 1e-2}),
          least_lead=1 / 12),
    Cliff(Trial("LinearSVC", Shape(350, 70, "timestamps", classes=2),
                {"penalty": "l1", "C": 1e-3, "max_iter": 100}), least_lead=1 / 2),

    # Tens of thousands of tiny problems, one for each pair of classes.
    Cliff(Trial("NuSVC", Shape(1_500, 1, "many-classes", classes=245))),

    # Searches that ties, order or a graph can defeat.
    Cliff(Trial("NearestNeighbors", Shape(100_000, 40, "identical"), {}, SEARCH, queries=500)),
    Cliff(Trial("NearestNeighbors", Shape(15_000, 1, "sorted"), {"algorithm": "brute"}, SEARCH)),
    Cliff(Trial("AgglomerativeClustering", Shape(10_000, 30),
                {"linkage": "single", "connectivity": nearest_ten})),

    # Columns that are costly to read. scikit-learn takes no column of strings.
    Cliff(Trial("DecisionTreeClassifier", Shape(4_000, 4, "frame-with-id", classes=500)),
          least_lead=1 / 20, easy_kind="frame"),
    Cliff(Trial("DecisionTreeClassifier", Shape(30_000, 20, "objects", classes=2),
                {"max_depth": 3})),
    Cliff(Trial("CategoricalNB", Shape(1_000, 2, "large-codes", classes=2), {}, PREDICT)),
]
# fmt: on


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_options(parser, limit=10, threads=1)
    options = parser.parse_args()
    cliffs = [one for one in CLIFFS if any(part in str(one.trial) for part in options.patterns)]
    if not cliffs:
        parser.error("no cliff's name contains any of these patterns")

    failures = 0
    with open_contest(options) as contest:
        for cliff in cliffs:
            outcome = contest.run(cliff.trial, cliff.baseline)
            failed = outcome.errors or outcome.obstacle or outcome.worst.lead < cliff.least_lead
            failures += bool(failed)
            peer = f", beside mlrs on {cliff.easy_kind}" if cliff.easy_kind else ""
            print(f"{'FAILS' if failed else 'holds'} {outcome}{peer}", flush=True)
    print(f"{failures} of {len(cliffs)} cliffs fall short.")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
