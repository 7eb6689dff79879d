"""The two containers: a .keras zip and a legacy .h5."""

from __future__ import annotations

import io
import json
import zipfile
from typing import Any

import numpy as np

from tinyml.conversion.keras_import.weights import ByName, ByPlace, Weights
from tinyml.conversion.refusals import ConversionError, require_within_limit, room_for
from tinyml.runtime.arrays import Floats, as_floats
from tinyml.runtime.extras import needs
from tinyml.runtime.model_file.container import MOST_HEADER_BYTES

with needs("convert"):
    import h5py

HDF5_SIGNATURE = b"\x89HDF"


class KerasFile:
    """A model's configuration and its weights."""

    config: dict[str, Any]
    version: str
    weights: Weights
    _file: h5py.File

    def __init__(self, content: bytes) -> None:
        self._bytes_read, self._room = 0, room_for(len(content))
        self.unused: set[str] = set()  # The names of the weights that no layer has read.

    def close(self) -> None:
        """HDF5 crashes the interpreter as it exits, if it then closes a file that is in memory."""
        self._file.close()

    def array(self, dataset: h5py.Dataset) -> Floats:
        self.unused.discard(dataset.name)
        if dataset.external or dataset.is_virtual:
            raise ConversionError(f"{dataset.name} is stored in another file")
        self._bytes_read += dataset.size * max(dataset.dtype.itemsize, 4)
        require_within_limit(self._bytes_read, "the weights", self._room)
        # HDF5 would make up zeros for whatever was never written.
        if dataset.compression is None and dataset.id.get_storage_size() < dataset.nbytes:
            raise ConversionError(f"{dataset.name} has no data")
        array = dataset[()]
        if dataset.attrs.get("dtype") == "bfloat16":  # The upper half of a float32.
            array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        return as_floats(array.astype(np.float32) if array.itemsize == 2 else array, dataset.name)


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """By path. This visit follows no link, so it never leaves the file."""
    found = {}

    def note(path: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            found[path.replace("\\", "/")] = item  # Some versions wrote Windows paths.

    group.visititems(note)
    return found


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class _Legacy(KerasFile):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._file = h5py.File(io.BytesIO(content))
        if "model_config" not in self._file.attrs:
            raise ConversionError("it holds no architecture: use model.save, not save_weights")
        self.config = json.loads(self._file.attrs["model_config"])
        self.version = _text(self._file.attrs["keras_version"])
        datasets = _datasets(self._file).items()
        self._stored = {path: it for path, it in datasets if path.startswith("model_weights/")}
        self.unused = {dataset.name for dataset in self._stored.values()}
        self.weights = ByName(self.array, self._listed)

    def _listed(self, layer: str) -> list[tuple[str, h5py.Dataset]]:
        path = "model_weights"
        for part in ["", *layer.split("/")]:
            path = f"{path}/{part}".rstrip("/")
            if not isinstance(self._file.get(path, getlink=True), h5py.HardLink):
                return []
        names = map(_text, self._file[path].attrs["weight_names"])
        return [(name, self._stored[f"{path}/{name}"]) for name in names]


class _Zipped(KerasFile):
    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        with zipfile.ZipFile(io.BytesIO(content)) as archive:

            def member(name: str, most: int) -> bytes:
                if name not in archive.namelist():
                    raise ConversionError(f"it is not a Keras model: it has no {name}")
                require_within_limit(size := archive.getinfo(name).file_size, name, most)
                with archive.open(name) as file:
                    return file.read(size + 1)

            self.config = json.loads(member("config.json", MOST_HEADER_BYTES))
            self.version = json.loads(member("metadata.json", MOST_HEADER_BYTES))["keras_version"]
            self._file = h5py.File(io.BytesIO(member("model.weights.h5", self._room)))
        datasets = {
            path.replace("_layer_checkpoint_dependencies", "layers"): dataset  # Keras 2.13.
            for path, dataset in _datasets(self._file).items()
            if "seed_generator" not in path
        }
        datasets = {path: it for path, it in datasets.items() if path.startswith("layers/")}
        self.unused = {dataset.name for dataset in datasets.values()}
        self.weights = ByPlace(self.array, [(path.split("/"), it) for path, it in datasets.items()])


def open_keras(content: bytes) -> KerasFile:
    if content.startswith(HDF5_SIGNATURE):
        return _Legacy(content)
    if content.startswith(b"PK"):
        return _Zipped(content)
    raise ConversionError("it is neither a .keras nor an .h5 file")
