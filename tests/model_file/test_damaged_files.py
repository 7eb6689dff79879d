import hashlib
import io
import json
import os
import pickle
import stat
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import tinyml
from tinyml.runtime.model_file import container
from tinyml.runtime.model_file.errors import ModelFileError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def path(tmp_path):
    tinyml.Dense(2, 3, "relu", random_state=0).save(path := tmp_path / "model.tinyml")
    return path


def rewrite(path, change, resign=True, compression=zipfile.ZIP_STORED):
    """`change(header, members)`, and then checksums as docs/model-file.md specifies them."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header, checksums = json.loads(members.pop("header.json")), members.pop("sha256.txt")
    change(header, members)
    members.setdefault("header.json", json.dumps(header).encode())
    lines = [f"{hashlib.sha256(members[name]).hexdigest()}  {name}\n" for name in sorted(members)]
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (
            members | {"sha256.txt": "".join(lines) if resign else checksums}
        ).items():
            archive.writestr(name, content)
    return path


def npy(array=None, **header):
    stream = io.BytesIO()
    if array is None:
        np.lib.format.write_array_header_1_0(stream, {"fortran_order": False, **header})
    else:
        np.save(stream, array)
    return stream.getvalue()


def fields(**changes):
    return lambda header, _: header["model"]["$model"]["fields"].update(changes)


def member(content, name="0.npy"):
    return lambda _, members: members.update({name: content})


def test_numpy_alone_reads_the_file_and_others_can_write_it(path):
    with np.load(path, allow_pickle=False) as archive:
        saved = json.loads(archive["header.json"])["model"]["$model"]["fields"]
        np.testing.assert_array_equal(archive[saved["bias"]["$array"]], tinyml.load(path).bias)
    assert tinyml.load(rewrite(path, fields(activation="tanh"))).activation == "tanh"


def test_a_file_cut_anywhere_is_refused(path):
    content = path.read_bytes()
    for size in range(len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(ModelFileError, match=r"model\.tinyml is (damaged|not a tinyml)"):
            tinyml.load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    content, refused = path.read_bytes(), 0
    expected = repr(tinyml.load(path)._to_fields())
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            assert repr(tinyml.load(path)._to_fields()) == expected  # A member's date, say.
        except ModelFileError:
            refused += 1
    assert refused > 0.8 * len(content)


@pytest.mark.parametrize("change", [fields(activation="tanh"), member(npy(np.ones((3, 2))))])
def test_an_edit_that_leaves_a_valid_zip_is_refused(path, change):
    with pytest.raises(ModelFileError, match="altered after it was saved"):
        tinyml.load(rewrite(path, change, resign=False))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, _: header.update(version=3), "version 3.*needs a newer tinyml"),
        (lambda header, _: header["model"]["$model"].update(kind="os.system"), "needs a newer"),
        (lambda header, _: header.update(model=3), "holds no model"),
        (fields(gain=2), "Dense's field 'gain'.*needs a newer tinyml"),
        (fields(alpha={"$eval": "1"}), r"the type '\$eval'"),
        (fields(activation=3), "'activation' cannot be of type int"),
        (fields(bias={"$array": "0"}), "the array '0' is missing"),
        (member(npy(np.ones(2)), "9.npy"), "nothing uses its array '9'"),
        (member(npy(np.ones((2, 2)))), r"bias must have shape \(2,\)"),
        (member(npy(np.full((3, 2), np.nan))), "contains NaN"),
        (member(npy(np.array([print], object))), "holds object"),
        (member(pickle.dumps(print)), "damaged"),
        (member(npy(descr="<f8", shape=(10**9, 10**9))), "items that it claims"),
        (member(b"[" * 10**5, "header.json"), "damaged"),
    ],
)
def test_what_a_file_claims_is_checked(path, change, message):
    with pytest.raises(ModelFileError, match=message):
        tinyml.load(rewrite(path, change))


def test_nothing_is_decompressed(path):
    with pytest.raises(ModelFileError, match="compressed"):
        tinyml.load(rewrite(path, fields(), compression=zipfile.ZIP_DEFLATED))


def test_the_size_limit_holds_both_ways(path, monkeypatch):
    model = tinyml.load(path)
    monkeypatch.setattr(container, "MOST_BYTES", 500)
    with pytest.raises(ModelFileError, match="too large"):
        tinyml.load(path)
    with pytest.raises(ValueError, match="too large to save"):
        model.save(path)


@posix
@pytest.mark.parametrize("reaction", ["SIG_DFL", "SIG_IGN"], ids=["killed", "disk full"])
def test_a_save_that_stops_midway_leaves_the_old_file(path, reaction):
    old = path.read_bytes()
    program = f"""
import resource, signal, tinyml
layer = tinyml.LSTM(64, 64)
signal.signal(signal.SIGXFSZ, signal.{reaction})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
layer.save({str(path)!r})
"""
    run = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert path.read_bytes() == old
    if reaction == "SIG_DFL":
        assert run.returncode < 0
    else:
        assert f"File too large: '{path}'" in run.stderr
        assert list(path.parent.iterdir()) == [path]


@posix
def test_saving_keeps_a_files_permissions_and_links_to_it(path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    tinyml.GRU(1, 1).save(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert isinstance(tinyml.load(path), tinyml.GRU)
