"""Model files in memory."""

import io

import mlrs


def saved(model):
    mlrs.save(model, file := io.BytesIO())
    return file
