"""The objectives of linear classifiers and regressors, and slow oracles for their minima.

An oracle returns coefficients, and a test compares objectives. So an oracle that falls short can
hide a fault, but can never invent one. They work in long doubles, with no origin or preconditioner.
"""

import numpy as np
from scipy import optimize

LONG = np.longdouble


def with_ones(X):
    return np.c_[X, np.ones(len(X))].astype(LONG)


def coefficients(model):
    """A row for each column of `with_ones`, and a column for each score."""
    coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    return np.c_[coef, np.broadcast_to(model.intercept_, len(coef))].T.astype(LONG)


def solve_normal_equation(A, b):
    """The x of AᵀA x = b, by Gram-Schmidt QR. It is zero for a column that adds nothing."""
    Q = np.zeros(A.shape, LONG)
    R = np.zeros((len(b), len(b)), LONG)
    for j, column in enumerate(A.T):
        size = np.sqrt(column @ column)
        for _ in range(2):
            overlaps = Q.T @ column
            R[:, j] += overlaps
            column = column - Q @ overlaps
        if (length := np.sqrt(column @ column)) > 1e-13 * size:
            Q[:, j] = column / length
            R[j, j] = length
    used = np.flatnonzero(R.diagonal())
    y, x = np.zeros((2, len(b)), LONG)
    for j in used:
        y[j] = (b[j] - R[:, j] @ y) / R[j, j]
    for j in used[::-1]:
        x[j] = (y[j] - R[j] @ x) / R[j, j]
    return x


def piecewise_linear(A, offsets, groups, costs, l2, quadratic=False):
    """Minimises l2·w² / 2 + Σ cost t, or cost t², where a group's t >= offset - a·w in its rows.

    The method is a logarithmic barrier. Each t is eliminated, so a step is a least squares problem.
    """
    n_groups = len(costs)

    def total(values):
        sums = np.zeros((n_groups, *values.shape[1:]), LONG)
        np.add.at(sums, groups, values)
        return sums

    w = np.zeros(A.shape[1], LONG)
    t = np.full(n_groups, abs(offsets).max() + 1, LONG)
    slack = t[groups] - offsets
    dual = costs[groups] / np.bincount(groups)[groups]
    curvature = 2 * costs * quadratic
    for _ in range(200):
        mean = slack @ dual / len(slack)
        if mean < 1e-11 * costs.mean():
            break
        ratio = dual / slack
        aim = 0.2 * mean / slack
        stiffness = total(ratio) + curvature
        centres = total(ratio[:, None] * A) / stiffness[:, None]
        t_pull = total(aim) - np.where(curvature > 0, curvature * t, costs)
        rows = [np.sqrt(ratio)[:, None] * (A - centres[groups]), np.diag(np.sqrt(l2))]
        rows.append(np.sqrt(curvature)[:, None] * centres)
        dw = solve_normal_equation(np.vstack(rows), aim @ A - l2 * w - t_pull @ centres)
        dt = t_pull / stiffness - centres @ dw
        d_slack = dt[groups] + A @ dw
        d_dual = aim - dual - ratio * d_slack
        step = 1 / max(1, (-d_slack / slack).max() / 0.95, (-d_dual / dual).max() / 0.95)
        w = w + step * dw
        t = t + step * dt
        slack = slack + step * d_slack
        dual = dual + step * d_dual
    return w


class Hinge:
    """l1·|w| + l2·w² / 2 + Σ cost loss(y - a·w), for a loss that is zero on one side or in a tube.

    Without `epsilon`, y is ±1 and the loss is the hinge. `l1` is one number for every weight.
    """

    def __init__(self, A, y, costs, l2, l1=0.0, squared=False, epsilon=None):
        self.A = A
        self.y = y.astype(LONG)
        self.costs = costs.astype(LONG)
        self.l1 = l1
        self.l2 = np.broadcast_to(l2, A.shape[1]).astype(LONG)
        self.squared = squared
        self.epsilon = epsilon

    def value(self, w):
        w = w.ravel()
        residuals = self.y - self.A @ w
        losses = self.y * residuals if self.epsilon is None else abs(residuals) - self.epsilon
        penalty = self.l1 * abs(w).sum() + self.l2 @ w**2 / 2
        return penalty + self.costs @ losses.clip(0) ** (1 + self.squared)

    def optimum(self):
        n_rows, width = self.A.shape
        each = np.arange(n_rows)
        sides = [(0 * self.A, np.zeros(n_rows), each)]
        if self.epsilon is None:
            sides.append((self.y[:, None] * self.A, np.ones(n_rows), each))
        else:
            sides += [(s * self.A, s * self.y - self.epsilon, each) for s in (1, -1)]
        costs = self.costs
        quadratic = np.full(n_rows, self.squared)
        if self.l1:
            own = n_rows + np.arange(width)
            sides += [(s * np.eye(width), np.zeros(width), own) for s in (1, -1)]
            costs = np.r_[costs, np.full(width, self.l1)]
            quadratic = np.r_[quadratic, np.zeros(width)]
        A, offsets, groups = map(np.concatenate, zip(*sides, strict=True))
        return piecewise_linear(A, offsets, groups, costs, self.l2, quadratic)


class CrammerSinger:
    """|W|² / 2 + Σ cost times the hinge of the worst wrong class."""

    def __init__(self, A, labels, costs):
        eye = np.eye(labels.max() + 1)
        leads = eye[labels][:, None] - eye
        self.margins = (A[:, None, :, None] * leads[:, :, None]).reshape(len(A), len(eye), -1)
        self.offsets = 1 - eye[labels]
        self.costs = costs.astype(LONG)

    def value(self, w):
        w = w.ravel()
        return w @ w / 2 + self.costs @ (self.offsets - self.margins @ w).max(axis=1)

    def optimum(self):
        n_rows, k, size = self.margins.shape
        groups = np.repeat(np.arange(n_rows), k)
        A = self.margins.reshape(-1, size)
        return piecewise_linear(A, self.offsets.ravel(), groups, self.costs, np.ones(size, LONG))


class Logistic:
    """The weighted cross-entropy plus an elastic net, with a free intercept last."""

    def __init__(self, A, labels, weights, l1, l2):
        self.A = A
        self.weights = weights.astype(LONG)
        self.truth = np.eye(labels.max() + 1, dtype=bool)[labels]
        self.k = 1 if labels.max() == 1 else labels.max() + 1
        is_penalised = np.repeat(np.arange(A.shape[1]) < A.shape[1] - 1, self.k)
        self.l1 = l1 * is_penalised
        self.l2 = l2 * is_penalised

    def log_probabilities(self, w):
        scores = self.A @ w.reshape(-1, self.k)
        scores = np.c_[0 * scores, scores] if self.k == 1 else scores
        scores = scores - scores.max(axis=1, keepdims=True)
        return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))

    def value(self, w, smoothing=0):
        w = w.ravel()
        penalty = self.l1 @ np.hypot(w, smoothing) + self.l2 @ w**2 / 2
        return penalty - self.weights @ self.log_probabilities(w)[self.truth]

    def optimum(self):
        """Many steps of Newton's method, with |w| rounded off less and less at zero."""
        w = np.zeros(self.A.shape[1] * self.k, LONG)
        for smoothing in np.r_[0.7 ** np.arange(50), np.full(20, 1e-8)]:
            p = np.exp(self.log_probabilities(w))
            wrong = np.where(self.truth, 0, p)
            residuals = wrong - self.truth * wrong.sum(axis=1, keepdims=True)
            size = np.hypot(w, smoothing)
            gradient = (self.A.T * self.weights @ residuals[:, -self.k :]).ravel()
            gradient += self.l2 * w + self.l1 * w / size
            # The Hessian of a row is the covariance of its classes' indicators.
            spread = np.sqrt(self.weights[:, None] * p)[..., None] * (
                np.eye(p.shape[1]) - p[:, None]
            )
            rows = self.A[:, None, :, None] * spread[:, :, None, -self.k :]
            ridge = np.diag(np.sqrt(self.l2 + self.l1 * smoothing**2 / size**3))
            step = solve_normal_equation(np.vstack([rows.reshape(-1, len(w)), ridge]), -gradient)
            limit = self.value(w, smoothing) * (1 + 1e-15)
            trials = (w + 0.5**halvings * step for halvings in range(50))
            w = next((trial for trial in trials if self.value(trial, smoothing) <= limit), w)
        return w


def is_separable(X, labels):
    """By a linear programme: whether some weights favour no wrong class, and some right one."""
    A = np.c_[X, np.ones(len(X))]
    eye = np.eye(labels.max() + 1)
    leads = eye[labels][:, None] - eye
    margins = (A[:, None, :, None] * leads[:, :, None]).reshape(len(X) * len(eye), -1)
    found = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return -found.fun > 1e-6
