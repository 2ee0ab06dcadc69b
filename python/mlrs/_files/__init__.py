"""Model files: one zip of a JSON header and `.npy` arrays. docs/files.md gives the format."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

from mlrs._files import archive, values

__all__ = ["load", "save"]


def save(model: Any, file: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write an mlrs estimator or `KDTree` to a path or a binary file.

    A path is replaced at once or not at all. What the format cannot hold, such as a function or
    another library's object, is a `TypeError`, and nothing is written.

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
    path = Path(file).resolve()
    draft = path.with_name(f".{token_hex(8)}.part")
    try:
        with draft.open("xb") as out:
            archive.write(out, header, writer.arrays)
            out.flush()
            os.fsync(out.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
            return values.Reader(source.array).model(source.model())
    except Exception as error:
        # Whatever a parser or a constructor makes of bad contents, it is the file that is at fault.
        why = error if type(error) is ValueError else repr(error)
        raise ValueError(f"Cannot load this as an mlrs model: {why}") from error
