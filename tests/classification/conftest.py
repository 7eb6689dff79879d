from pathlib import Path

import pytest

import tinyml

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="session")
def plant_model():
    with pytest.warns(UserWarning, match="-127"):
        return tinyml.TableClassifier("setpoint", steps=True).fit(EXAMPLES / "plant.csv")


@pytest.fixture(scope="session")
def chiller_model():
    with pytest.warns(UserWarning, match="row numbers"):
        return tinyml.TableClassifier("step").fit(EXAMPLES / "chiller.csv")
