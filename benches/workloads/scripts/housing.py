"""What is a house worth? Cross-validates six regressors."""

import sys

import numpy as np
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVR


def scaled(*steps):
    return make_pipeline(StandardScaler(), *steps)


districts = np.loadtxt(sys.stdin, delimiter=",", skiprows=1)
X = districts[:, :-1].copy()
price = districts[:, -1] / 100_000

scores = []
for model in (
    scaled(RidgeCV()),
    scaled(PolynomialFeatures(2), LassoCV(max_iter=10_000)),
    scaled(KNeighborsRegressor(10)),
    scaled(SVR()),
    RandomForestRegressor(n_jobs=-1, random_state=0),
    GradientBoostingRegressor(random_state=0),
):
    scores.append(cross_val_score(model, X, price, cv=KFold(3, shuffle=True, random_state=0)))
print("R2 of each model:", np.mean(scores, axis=1).round(3))
print("Their mean:", np.mean(scores))
