"""The classes of `mlrs.compose` as scikit-learn's."""

COUNTERPARTS = ()
