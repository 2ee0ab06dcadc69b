"""Writing to a path, so that it is replaced atomically and keeps its permissions."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import IO


@contextmanager
def replacing(given: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file whose contents become those of the path when the block ends without an error."""
    old = None
    with suppress(FileNotFoundError):
        old = Path(given).stat()
    if old is not None and not stat.S_ISREG(old.st_mode):
        # A pipe or a device has no contents to replace.
        with Path(given).open("wb") as stream:
            yield stream
        return
    path = Path(given).resolve()
    temporary = path.with_name(f".{token_hex(8)}.part")
    # Until it has the permissions of the old file, nobody else may open the new one.
    mode = 0o666 if old is None else 0o600
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as out:
            if old is not None:
                _copy_permissions(path, old, temporary)
            yield out
            out.flush()
            os.fsync(out.fileno())
        temporary.replace(path)
    except OSError as error:
        if str(error.filename) != str(temporary):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(given)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _copy_permissions(path: Path, old: os.stat_result, temporary: Path) -> None:
    if hasattr(os, "chown"):
        # Only a privileged user may give a file away, but any member may give it to a group.
        with suppress(OSError):
            os.chown(temporary, -1, old.st_gid)
            os.chown(temporary, old.st_uid, -1)
    if temporary.stat().st_gid == old.st_gid:
        shutil.copystat(path, temporary)
    else:
        # What the old group was allowed must not pass to another.
        temporary.chmod(stat.S_IMODE(old.st_mode) & ~stat.S_IRWXG)
