"""Chronos-2 on one thread, under the forecasting protocol. Its weights come from Hugging Face."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.forecasting_protocol import LEVELS, Case

CONTEXT = 1344  # Rows: two weeks at 15 minutes.
# A forecast takes the peer about a second, and never changes.
SAVED = Path(tempfile.gettempdir()) / "tinyml-chronos-2"


@cache
def _pipeline():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def predict(history: pd.DataFrame, leads: int) -> np.ndarray:
    """(leads, `LEVELS`) for the first column, with the others as past covariates."""
    target, *others = history[-CONTEXT:].to_numpy(np.float32).T.copy()
    task = {"target": target, "past_covariates": {str(i): each for i, each in enumerate(others)}}
    quantiles, _ = _pipeline().predict_quantiles([task], leads, quantile_levels=LEVELS.tolist())
    return quantiles[0][0].numpy()


def forecasts(case: Case, horizon: str) -> np.ndarray:
    leads = case.leads(horizon)
    question = case.log.to_numpy().tobytes() + case.origins.tobytes()
    path = SAVED / f"{hashlib.sha256(question).hexdigest()[:16]}-{leads}.npy"
    if not path.exists():
        answers = [predict(case.log[: origin + 1], leads) for origin in case.origins]
        SAVED.mkdir(exist_ok=True)
        np.save(path, answers)
    return np.load(path)
