"""Shapley values from their definition, as sums over all the subsets of the features."""

from math import factorial

import numpy as np


def coalitions(n_features):
    """A mask of features for each coalition, whose members are the bits of its index."""
    return (np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1).astype(bool)


def shapley_index(worths, players):
    """The interaction index of some players, which for one player is the Shapley value."""
    masks = coalitions(len(worths).bit_length() - 1)
    n_others = masks.shape[1] - len(players)
    sizes = np.delete(masks, players, axis=1).sum(axis=1)
    weights = [factorial(size) * factorial(n_others - size) for size in sizes]
    signs = (-1) ** (~masks[:, players]).sum(axis=1)
    return (signs * weights) @ worths / factorial(n_others + 1)


def values(worths):
    return np.array([shapley_index(worths, [i]) for i in range(len(worths).bit_length() - 1)])


def interactions(worths):
    totals = values(worths)
    matrix = np.zeros((len(totals), *totals.shape))
    for i, total in enumerate(totals):
        for j in set(range(len(totals))) - {i}:
            matrix[i, j] = shapley_index(worths, [i, j]) / 2
        matrix[i, i] = total - matrix[i].sum(axis=0)
    return matrix


def interventional_worths(output, row, background):
    """The mean `output` over the background, with each coalition's columns taken from `row`."""
    masks = coalitions(background.shape[1])
    mixed = background.iloc[np.tile(np.arange(len(background)), len(masks))].copy()
    for name, is_known in zip(mixed.columns, masks.repeat(len(background), axis=0).T, strict=True):
        mixed.loc[is_known, name] = row[name]
    outputs = output(mixed)
    return outputs.reshape(len(masks), len(background), *outputs.shape[1:]).mean(axis=1)
