"""Model files: one zip of a JSON header and `.npy` arrays. docs/files.md gives the format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO, Any

from mlrs._files import archive, destination, values

__all__ = ["load", "save"]


def save(model: Any, file: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write a model to a file that holds no pickle, and that later releases will open.

    The parameters and the fitted state are saved, including what `partial_fit` and `warm_start`
    need. A file at the path is replaced atomically, and keeps its permissions. A neighbours model
    contains its training samples, and an SVM some of them, so share those files as you would the
    data.

    Parameters
    ----------
    model : estimator, Pipeline or KDTree
        An instance of an mlrs class, fitted or not, or a scikit-learn `Pipeline` of them. Pipelines
        and mlrs's `ColumnTransformer` may be nested to any depth.
    file : str, path-like or binary file
        Where to write the model.

    Raises
    ------
    TypeError
        If the model is of your own subclass, or holds something that `load` could not give back,
        such as a function or another library's object. The message names the step at fault, and any
        mlrs class to use in its place. Nothing is written.
    ValueError
        If the model has over 2**26 features, or a header of over 64 MiB.

    See Also
    --------
    load : Read the model back.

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
    """Read a model that `save` wrote, in this release or an earlier one.

    No code from the file is run, and the model is checked for consistency before it is returned.

    Parameters
    ----------
    file : str, path-like or binary file
        The file to read. An open file must be seekable.

    Returns
    -------
    model : estimator, Pipeline or KDTree
        A model that predicts exactly as the saved one did.

    Raises
    ------
    ValueError
        If the file is damaged, inconsistent, over a limit of the format, or of a newer format.
    MemoryError
        If the file is sound, but the model does not fit in memory.

    See Also
    --------
    save : Write a model file.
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
        # Bad contents can make a parser or a constructor raise anything, so blame the file.
        why = error if type(error) is ValueError else repr(error)
        raise ValueError(f"Cannot load this as an mlrs model: {why}") from error
