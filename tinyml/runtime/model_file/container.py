"""The bytes of a model file: an uncompressed .npz with a JSON header and a checksum.

Nothing is compressed and no size in a file is trusted, so reading takes memory in proportion to the
file's real length.
"""

import hashlib
import io
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from tinyml import __version__
from tinyml.runtime.model_file.errors import ModelFileError
from tinyml.runtime.reading import read_at_most
from tinyml.runtime.replacing import replacing

Arrays: TypeAlias = "dict[str, np.ndarray[Any, Any]]"

FORMAT, VERSION = "tinyml model", 2
HEADER, CHECKSUM = "header.json", "sha256.txt"
# Enough for a fleet of about ten thousand forecasters.
MOST_BYTES, MOST_HEADER_BYTES, MOST_ARRAYS = 2**30, 2**26, 500_000
# Booleans, numbers, text of fixed width and times: NumPy stores these without pickle.
PLAIN_KINDS = "biufSUmM"

# The last bytes of a zip: its signature, and the size of the list of members.
_END_RECORD = struct.Struct("<4s8xI6x")


def write(path: str | os.PathLike[str], model: Any, arrays: Arrays) -> None:
    header = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": model}
    members = {HEADER: json.dumps(header, allow_nan=False).encode()}
    for name, array in arrays.items():
        portable = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        np.lib.format.write_array(data := io.BytesIO(), portable, (1, 0), allow_pickle=False)
        members[f"{name}.npy"] = data.getvalue()
    members[CHECKSUM] = _checksum(members)
    # What could not be read back is not written. Zip adds under 128 bytes to a member.
    size = sum(len(content) + 128 for content in members.values())
    if excess := _past_limits(size, len(members[HEADER]), len(arrays)):
        raise ValueError(f"this model is too large to save: {excess}")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # Undated: one model, one file.


def _checksum(members: dict[str, bytes]) -> bytes:
    lines = (f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members))
    return "".join(lines).encode()


def _past_limits(size: int, header_size: int = 0, arrays: int = 0) -> str | None:
    for found, most, what in (
        (size, MOST_BYTES, "bytes"),
        (header_size, MOST_HEADER_BYTES, "bytes of header"),
        (arrays, MOST_ARRAYS, "arrays"),
    ):
        if found > most:
            return f"a model file holds at most {most:,} {what}"
    return None


@contextmanager
def reporting_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Whatever a parser raises on a file's content becomes one error that names the file."""
    try:
        yield
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)} {error}") from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{os.fspath(path)} is damaged: {reason}") from error


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Arrays]:
    """A file's header and arrays, once its version and checksums are found right."""
    with open(os.fspath(path), "rb") as file, reporting_damage(path):
        members = _members(file if file.seekable() else _in_memory(file))
        header = json.loads(members[HEADER])
        if header["format"] != FORMAT:
            raise ModelFileError("is not a tinyml model file")
        if header["version"] > VERSION:
            raise ModelFileError(
                f"has format version {header['version']}, and tinyml {__version__} reads up to "
                f"version {VERSION}: it needs a newer tinyml"
            )
        if members.pop(CHECKSUM) != _checksum(members):
            raise ValueError("its checksums do not match, so it was altered after it was saved")
        del members[HEADER]
        return header, {name[:-4]: _array(name, members.pop(name)) for name in list(members)}


def _in_memory(pipe: BinaryIO) -> BinaryIO:
    data = read_at_most(pipe, MOST_BYTES)
    _require_within_limits(MOST_BYTES + 1 if data is None else len(data))
    return io.BytesIO(data or b"")


def _members(file: BinaryIO) -> dict[str, bytes]:
    foreign = ModelFileError(
        "is not a tinyml model file ('tinyml convert' makes one from Keras or ONNX)"
    )
    if file.read(2) != b"PK":
        raise foreign if file.tell() else ValueError("it is empty")
    size = file.seek(0, os.SEEK_END)
    _require_within_limits(size)
    file.seek(max(0, size - _END_RECORD.size))
    signature, listing_size = _END_RECORD.unpack(file.read().ljust(_END_RECORD.size))
    if signature != b"PK\5\6":
        raise ValueError("it is truncated, or its end was altered")
    _require_within_limits(size, arrays=listing_size // 64)
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if HEADER not in archive.namelist():
            raise foreign
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("it has compressed members, which tinyml never writes")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size:
            raise ValueError("its members claim more bytes than it has")
        _require_within_limits(size, archive.getinfo(HEADER).file_size, len(entries) - 2)
        return {entry.filename: archive.read(entry) for entry in entries}


def _require_within_limits(size: int, header_size: int = 0, arrays: int = 0) -> None:
    if excess := _past_limits(size, header_size, arrays):
        raise ModelFileError(f"is too large: {excess}")


def _array(name: str, content: bytes) -> np.ndarray[Any, Any]:
    """np.load would allocate the shape that the member claims before it read any of it."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError(f"{name} is not a version 1.0 .npy array")
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in PLAIN_KINDS or not dtype.itemsize:
        raise ValueError(f"{name} holds {dtype}, which a model file never does")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"{name} does not hold the {shape} items that it claims")
    array = np.frombuffer(content, dtype, offset=stream.tell())
    return array.reshape(shape, order="F" if fortran_order else "C").astype(dtype.newbyteorder("="))
