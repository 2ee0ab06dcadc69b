"""Model files: one zip of a JSON header and `.npy` arrays. docs/files.md gives the format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any

from mlrs._files import archive, destination, values

__all__ = ["load", "save"]


def save(model: Any, file: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write an mlrs estimator or `KDTree` to a path or a binary file.

    A file is replaced at once or not at all, and keeps its owner and permissions. What `load` could
    not give back, such as a function or another library's object, is a `TypeError`, and nothing
    is written.

    Examples
    --------
    >>> import io, mlrs
    >>> file = io.BytesIO()
    >>> mlrs.save(mlrs.SVC().fit([[0], [1]], ["no", "yes"]), file)
    >>> mlrs.load(file).predict([[0.9]]).tolist()
    ['yes']
    """
    writer = values.Writer()
    header = archive.header(writer.model(model))
    if not isinstance(file, str | os.PathLike):
        return archive.write(file, header, writer.arrays)
    with destination.replacing(file) as out:
        archive.write(out, header, writer.arrays)


def load(file: str | os.PathLike[str] | IO[bytes]) -> Any:
    """Read what `save` wrote, from a path or a seekable binary file. It runs no code from the file.

    A file that is damaged, inconsistent, oversized or from a newer format is a `ValueError`.
    """
    if isinstance(file, str | os.PathLike):
        with Path(file).open("rb") as opened:
            return load(opened)
    size = file.seek(0, os.SEEK_END)
    try:
        with archive.Archive(file, size) as source:
            fields = source.model()
            return values.Reader(source.array, fields["format_version"]).model(fields)
    except MemoryError:
        raise
    except Exception as error:
        # Whatever a parser or a constructor makes of bad contents, it is the file that is at fault.
        why = error if type(error) is ValueError else repr(error)
        raise ValueError(f"Cannot load this as an mlrs model: {why}") from error
