import pytest
from live_logs import EXAMPLES

import tinyml


@pytest.fixture(scope="session")
def home():
    return tinyml.read_log(EXAMPLES / "home.csv")[["indoor", "outdoor"]].tz_localize("UTC")


@pytest.fixture(scope="session")
def saved(home, tmp_path_factory):
    """A forecaster of the first ten days."""
    path = tmp_path_factory.mktemp("models") / "home.tinyml"
    tinyml.Forecaster("indoor", networks=0).fit(home[:960]).save(path)
    return path
