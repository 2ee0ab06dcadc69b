"""Models as format 1 held them, for tests of cases that the committed files do not have."""

from mlrs._estimator import saving
from mlrs._files import format1


def as_format_1(model, **private):
    """What opens from a file of format 1 with a model's public attributes and some `private`."""
    params = model.get_params()
    public = {name: value for name, value in vars(model).items() if name.endswith("_")}
    saved = format1.upgrade(type(model).__name__, params, public | private)
    return saving.rebuild(type(model), saved)
