"""What a user does with a model that has loaded. A refusal ends one use and not the rest."""

import contextlib
import functools

import numpy as np

import tinyml
from tools.fuzz.verdict import ROOT, as_file, is_deliberate


@functools.cache
def home_log():
    return tinyml.read_log(ROOT / "examples/home.csv", warn=False)


@functools.cache
def chiller_table():
    return tinyml.read_table(ROOT / "examples/chiller.csv", text=["step"], warn=False)


@functools.cache
def plant_log():
    return tinyml.read_log(ROOT / "examples/plant-later.csv", warn=False).iloc[:20]


@contextlib.contextmanager
def may_refuse():
    try:
        yield
    except (ValueError, TypeError) as error:
        if not is_deliberate(error):
            raise


def use(model):
    repr(model), model._summary()
    with as_file(b"", "again.tinyml") as path, may_refuse():
        model.save(path)
    if isinstance(model, tinyml.Forecaster):
        with may_refuse():
            model.predict(home_log().iloc[:300])
        with may_refuse():
            stream = model.stream()
            for time, row in home_log().iloc[:3].iterrows():
                stream.update(time, row.to_dict())
    elif isinstance(model, tinyml.TableClassifier):
        with may_refuse():
            model.predict(chiller_table().iloc[:5])
        with may_refuse():
            model.evaluate(plant_log())
        with may_refuse():
            stream = model.stream()
            for time, row in plant_log().iterrows():
                stream.update(time, row.to_dict())
    elif width := getattr(model, "input_size", None) or getattr(model, "n_features_in_", None):
        for shape in (
            (2, 3, width),
            (2, min(getattr(model, "window", 0) or 1, 99), width),
            (2, width),
        ):
            with may_refuse():
                getattr(model, "predict", model)(np.ones(shape))
        if hasattr(model, "stream"):
            with may_refuse():
                model.stream().step(np.ones(width))
