"""The classes of `mlrs.impute` as scikit-learn's."""

COUNTERPARTS = ()
