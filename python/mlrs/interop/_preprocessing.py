"""The classes of `mlrs.preprocessing` as scikit-learn's, and the reverse."""

from mlrs.interop import _encoders, _scalers

COUNTERPARTS = (*_encoders.COUNTERPARTS, *_scalers.COUNTERPARTS)
