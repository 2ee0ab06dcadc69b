"""The classes of `mlrs.preprocessing` as scikit-learn's."""

from mlrs.interop import _encoders

COUNTERPARTS = (*_encoders.COUNTERPARTS,)
