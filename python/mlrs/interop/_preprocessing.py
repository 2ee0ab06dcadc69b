"""The classes of `mlrs.preprocessing` as scikit-learn's."""

COUNTERPARTS = ()
