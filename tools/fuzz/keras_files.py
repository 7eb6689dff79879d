"""`from_keras`, on files with a changed configuration or changed weights."""

import io
import json
import zipfile

import h5py

import tinyml
from tools.fuzz.trees import change_tree, changed_array
from tools.fuzz.use import use
from tools.fuzz.verdict import ROOT, as_file

# Raw changes would test the HDF5 library, which is not this project's parser.
RAW_SHARE, MOST_BYTES = 0, 1 << 17


def seeds():
    for pattern in "*.keras", "*.h5":
        for path in sorted(ROOT.glob(f"tests/cases/*/{pattern}")):
            yield path.read_bytes()


def mutate(data, rng):
    try:
        if not data.startswith(b"PK"):
            return changed_hdf5(data, rng)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        if rng.random() < 0.7:
            members["config.json"] = changed_json(members["config.json"], rng)
        else:
            members["model.weights.h5"] = changed_hdf5(members["model.weights.h5"], rng)
    except Exception:  # An earlier mutation has broken it already.
        return data
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return out.getvalue()


def changed_json(text, rng):
    change_tree(tree := json.loads(text), rng)
    return json.dumps(tree)


def changed_hdf5(data, rng):
    with h5py.File(out := io.BytesIO(data), "r+") as file:
        if "model_config" in file.attrs and rng.random() < 0.7:
            file.attrs["model_config"] = changed_json(file.attrs["model_config"], rng)
        else:
            file.visit((names := []).append)
            old = file.pop(name := rng.choice(names))
            if isinstance(old, h5py.Dataset):
                file[name] = changed_array(old[()], rng)
    return out.getvalue()


def check(data):
    with as_file(data, "model.keras" if data.startswith(b"PK") else "model.h5") as path:
        use(tinyml.from_keras(path))
