"""Least squares, ridge regression and logistic regression."""

from mlrs.linear_model._least_squares import LinearRegression, Ridge
from mlrs.linear_model._logistic import LogisticRegression
from mlrs.linear_model._summary import Summary

__all__ = ["LinearRegression", "LogisticRegression", "Ridge", "Summary"]
