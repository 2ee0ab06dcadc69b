"""Least squares, ridge regression, the lasso and logistic regression."""

from mlrs import _borrowed
from mlrs.linear_model._elastic_net import ElasticNet, Lasso
from mlrs.linear_model._elastic_net_cv import ElasticNetCV, LassoCV
from mlrs.linear_model._least_squares import LinearRegression, Ridge
from mlrs.linear_model._logistic import LogisticRegression
from mlrs.linear_model._logistic_cv import LogisticRegressionCV
from mlrs.linear_model._path import enet_path, lasso_path
from mlrs.linear_model._ridge_classifier import RidgeClassifier
from mlrs.linear_model._ridge_cv import RidgeCV
from mlrs.linear_model._summary import Summary

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "Summary",
    "enet_path",
    "lasso_path",
]

__getattr__ = _borrowed.attributes(__name__)
