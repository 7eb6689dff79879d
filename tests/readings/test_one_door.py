"""However a faulty log comes in, the forecast is that of the readings that can be true."""

import io
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laid_faults import with_faults

import tinyml

pytestmark = pytest.mark.filterwarnings("ignore::tinyml.readings.report.ReadingWarning")

# A file, and its columns of temperatures, the target first.
PUBLIC_LOGS = {
    "sml2010/NEW-DATA-1.T15.txt": [
        "3:Temperature_Comedor_Sensor",
        "22:Temperature_Exterior_Sensor",
    ],
    "robod/combined_Room1.csv": ["air_temperature", "dry_bulb_temp"],
    "building-trends/S-7_ZN-T.csv": ["Value (°F)"],
    "buildings/canteen.csv": ["indoor", "outdoor"],
    "buildings/link.csv": ["indoor", "outdoor"],
    "buildings/livingston.csv": ["indoor", "humidity"],
    "buildings/vav-room.csv": ["indoor", "outdoor"],
}


@cache
def home():
    return tinyml.read_log(Path(__file__).parents[2] / "examples" / "home.csv")[:960]


@cache
def model():
    return tinyml.Forecaster("indoor", networks=0).fit(home()[:700])


def as_dict(log):
    return {"time": log.index.to_numpy(), **{name: log[name].to_numpy() for name in log}}


@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_file_frame_dict_and_stream_agree(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    faulty, holed = with_faults(home(), ["indoor", "outdoor"], rng, share=0.02)
    faulty.to_csv(path := tmp_path_factory.mktemp("logs") / "faulty.csv")
    text = pd.read_csv(path, dtype=str).sample(frac=1, random_state=0).to_dict("list")
    stream = model().stream()
    for time, row in zip(faulty.index, faulty.to_dict("records"), strict=True):
        stream.add(time, row)
    expected = model().predict(holed)["forecast"]
    for history in (path, faulty, as_dict(faulty), text):
        np.testing.assert_allclose(model().predict(history)["forecast"], expected, rtol=1e-9)
    np.testing.assert_allclose(stream.forecast().forecast, expected, rtol=1e-9)


def test_file_frame_and_dict_train_the_same_model(tmp_path):
    faulty, holed = with_faults(home(), ["indoor", "outdoor"], np.random.default_rng(0))
    faulty.to_csv(path := tmp_path / "faulty.csv")
    text = pd.read_csv(path, dtype=str).to_dict("list")
    first, *others = (
        tinyml.Forecaster("indoor", inputs=["outdoor"], networks=0).fit(log).predict(home())
        for log in (holed, path, faulty, as_dict(faulty), text)
    )
    for other in others:
        np.testing.assert_allclose(other, first, rtol=1e-9)


@pytest.mark.parametrize("name", PUBLIC_LOGS)
def test_the_command_gives_its_clean_answer_on_a_faulty_public_log(name, data_dir, tmp_path, cli):
    columns = PUBLIC_LOGS[name]
    log = tinyml.read_log(data_dir / name)[columns].dropna()[-2000:]
    faulty, holed = with_faults(log, columns, np.random.default_rng(len(name)))

    def answers(frame, tail=""):
        (path := tmp_path / "log.csv").write_text(frame.to_csv() + tail, "utf-8")
        options = "--target", columns[0], "--save", tmp_path / "model"
        status, stdout, stderr = cli("forecast", path, *options)
        assert status == 0, stderr
        log.to_csv(path)
        scores = json.loads(cli("evaluate", tmp_path / "model", path, "--other-room", "--json")[1])
        return pd.read_csv(io.StringIO(stdout), index_col=0), scores["mean"]["model"]

    half_written = str(log.index[-1])[:13]
    (found, error), (expected, clean_error) = answers(faulty, half_written), answers(holed)
    assert found.index.equals(expected.index)
    np.testing.assert_allclose(found["forecast"], expected["forecast"], atol=clean_error / 2)
    assert error == pytest.approx(clean_error, rel=0.05)
