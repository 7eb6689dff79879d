"""`tinyml.load`, and then the use of whatever loads."""

import io
import json
import zipfile

import numpy as np

import tinyml
from tinyml.runtime.model_file import container
from tools.fuzz.trees import change_tree, changed_array
from tools.fuzz.use import home_log, use
from tools.fuzz.verdict import ROOT, as_file

RAW_SHARE, MOST_BYTES = 0.1, 1 << 18


def seeds():
    for path in sorted(ROOT.glob("tests/cases/models/*/*.tinyml")):
        yield path.read_bytes()
    with as_file(b"", "seed.tinyml") as path:  # One that takes the log which `use` gives it.
        tinyml.Forecaster("indoor", "1h", lookback="2h", hidden_size=2).fit(home_log()[:400]).save(
            path
        )
        yield path.read_bytes()


def mutate(data, rng):
    """Change the header or an array, behind valid checksums."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        del members[container.CHECKSUM]
        if rng.random() < 0.6:
            change_tree(header := json.loads(members[container.HEADER]), rng)
            members[container.HEADER] = json.dumps(header).encode()
        else:
            name = rng.choice([name for name in members if name.endswith(".npy")])
            np.save(array := io.BytesIO(), changed_array(np.load(io.BytesIO(members[name])), rng))
            members[name] = array.getvalue()
    except Exception:  # An earlier mutation has broken it already.
        return None
    members[container.CHECKSUM] = container._checksum(members)
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return out.getvalue()


def check(data):
    with as_file(data, "model.tinyml") as path:
        use(tinyml.load(path))
