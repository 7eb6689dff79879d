"""neuralforecast's LSTM at its default size, on one thread, under the forecasting protocol."""

import logging
import warnings

import numpy as np
import pandas as pd
import torch
from neuralforecast import NeuralForecast
from neuralforecast.models import LSTM

from benchmarks.forecasting_protocol import Case


class Peer:
    def __init__(self, case: Case) -> None:
        torch.set_num_threads(1)
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning")
        for name in ("pytorch_lightning", "lightning_fabric", "lightning.pytorch"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self.case, self.inputs = case, [f"x{i}" for i in range(1, case.values.shape[1])]
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        model = LSTM(h=case.leads, input_size=case.lookback, hist_exog_list=self.inputs, **quiet)
        self.forecaster = NeuralForecast([model], freq=1)

    def _table(self, rows: np.ndarray, series: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(self.case.values[rows], columns=["y", *self.inputs])
        return table.assign(unique_id=series, ds=rows)

    def fit(self) -> None:
        """It takes no gaps, so each unbroken run that holds a window is a series."""
        case = self.case
        rows = np.unique(case.training[:, None] + np.arange(1 - case.lookback, case.leads + 1))
        self.forecaster.fit(self._table(rows, np.cumsum(np.diff(rows, prepend=rows[0]) > 1)))

    def histories(self, origins: np.ndarray) -> pd.DataFrame:
        rows = origins[:, None] + np.arange(1 - self.case.lookback, 1)
        return self._table(rows.ravel(), origins.repeat(self.case.lookback))

    def predict(self, histories: pd.DataFrame) -> np.ndarray:
        table = self.forecaster.predict(histories).sort_values(["unique_id", "ds"])
        return table["LSTM"].to_numpy().reshape(-1, self.case.leads)
