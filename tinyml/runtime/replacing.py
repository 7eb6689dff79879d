"""Writing a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    path = os.fspath(path)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device must stay one.
        with open(path, "wb") as stream:
            yield stream
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".tinyml-{os.urandom(8).hex()}.part")
    try:
        if not os.path.basename(path):
            raise OSError(errno.EINVAL, "a file name is needed")
        old = os.stat(target) if os.path.exists(target) else None
        if old and not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        mode = stat.S_IMODE(old.st_mode) if old else 0o666
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old:
                with suppress(OSError, AttributeError):  # Not every user or file system can.
                    os.chmod(draft, mode)
                    os.chown(draft, -1, old.st_gid)
                    os.chown(draft, old.st_uid, -1)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, draft):
            raise
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with suppress(OSError):
            os.remove(draft)
