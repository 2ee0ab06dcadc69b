"""How the promise suite is to run one estimator."""

from copy import deepcopy
from dataclasses import dataclass, field

import mlrs

WEIGHTS_ARE_NOT_COPIES = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "As in scikit-learn, a weight is not exactly a repeated row: "
    "random draws, gamma='scale' and stopping points differ.",
)


@dataclass
class Entry:
    name: str
    #: Settings under which a fit is repeatable, and converges on `problem`.
    params: dict = field(default_factory=dict)
    #: Settings and a shape of noise on which a fit takes many seconds.
    slow: tuple[dict, tuple[int, int]] | None = None
    #: Whether that time goes on queries, and not on the fit.
    is_lazy: bool = False
    #: Whether numbers are categories too, so that X is encoded and not borrowed.
    encodes_numbers: bool = False
    #: Whether an infinity in X is an ordinary value.
    takes_infinities: bool = False
    #: Whether it hands columns to other estimators, finds them by name, and reports each part.
    has_parts: bool = False
    #: Rows of `problem` enough to use the thread pool.
    threaded_rows: int = 20_000
    expected_failures: dict = field(default_factory=dict)
    #: Parameters whose default is not scikit-learn's. docs/migrating.md says why.
    other_defaults: tuple = ()

    def make(self, **params):
        return getattr(mlrs, self.name)(**deepcopy(self.params) | params)

    def __str__(self):
        return self.name
