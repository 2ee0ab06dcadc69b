"""The zip, its header and its arrays. Nothing larger than the file itself is allocated."""

from __future__ import annotations

import json
import math
import sys
from typing import IO, Any
from zipfile import ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy

from mlrs._core import __version__
from mlrs._input import Array

FORMAT_VERSION = 2
MAX_HEADER_BYTES = 2**26
#: Numbers, strings and dates: all but objects and records.
ARRAY_KINDS = "biufSUmM"

_HEADER = "model.json"


def _member(number: int) -> str:
    return f"arrays/{number}.npy"


def is_readable(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bool:
    """Whether a file may hold such an array. An empty one may not have huge axes."""
    is_bounded = 0 not in shape or math.prod(filter(None, shape)) <= 2**26
    return dtype.kind in ARRAY_KINDS and dtype.itemsize > 0 and is_bounded


def header(model: dict[str, Any]) -> bytes:
    fields = {"format": "mlrs", "format_version": FORMAT_VERSION, "mlrs_version": __version__}
    text = json.dumps(fields | model, allow_nan=False, separators=(",", ":")).encode()
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError("This model's header would be over 64 MiB. Save it with joblib.")
    return text


def write(file: IO[bytes], header: bytes, arrays: list[Array]) -> None:
    # ZipInfo's default timestamp is fixed, so equal models make equal files.
    with ZipFile(file, "w") as archive:
        archive.writestr(ZipInfo(_HEADER), header)
        for number, array in enumerate(arrays):
            is_large = array.nbytes > 2**30
            with archive.open(ZipInfo(_member(number)), "w", force_zip64=is_large) as out:
                npy.write_array(out, array, version=(1, 0), allow_pickle=False)


class Archive(ZipFile):
    """A model file of `size` bytes, open for reading."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        super().__init__(file)
        members = self.infolist()
        if any(member.compress_type != ZIP_STORED for member in members):
            raise ValueError("its members are compressed, and have to be stored.")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ValueError("its members claim more bytes than it has.")
        self._unread = {member.filename: member for member in members}

    def _take(self, name: str) -> ZipInfo:
        """Hands out each member only once, so that a small file cannot expand to a large model."""
        if name not in self._unread:
            raise ValueError(f"{name} is missing, or is used twice.")
        return self._unread.pop(name)

    def model(self) -> dict[str, Any]:
        member = self._take(_HEADER)
        if member.file_size > MAX_HEADER_BYTES:
            raise ValueError("its header is over 64 MiB.")
        fields: dict[str, Any] = json.loads(self.read(member))
        version = fields["format_version"] if fields["format"] == "mlrs" else None
        if type(version) is not int or version < 1:
            raise ValueError("it is of another format.")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"it has format version {version}, and this mlrs reads up to {FORMAT_VERSION}. "
                f"Upgrade to mlrs {fields.get('mlrs_version')} or later."
            )
        return fields

    def array(self, number: int) -> Array:
        member = self._take(_member(number))
        with self.open(member) as stream:
            if npy.read_magic(stream) != (1, 0):
                raise ValueError(f"{member.filename} is not of .npy version 1.0.")
            shape, _, dtype = npy.read_array_header_1_0(stream)
            if not is_readable(dtype, shape):
                raise ValueError(
                    f"{member.filename} holds {dtype} {shape}, which a model file may not."
                )
            if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
                raise ValueError(f"{member.filename} does not have the size that it claims.")
            stream.seek(0)
            array = npy.read_array(stream, allow_pickle=False)
        array = array.astype(dtype.newbyteorder("="), copy=False)
        if dtype.kind == "U" and (array.ravel().view(np.uint32) > sys.maxunicode).any():
            raise ValueError(f"{member.filename} holds text that is not Unicode.")
        return array
