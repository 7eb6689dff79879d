"""The simulated examples as DataFrames, and a stream's answers for a frame's rows."""

from pathlib import Path

import numpy as np
import pandas as pd

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    return pd.read_csv(
        EXAMPLES / f"{name}.csv", index_col="time", parse_dates=True, dtype={"step": str}
    )


def streamed(stream, log):
    """The decisions as a DataFrame, and the probabilities."""
    decisions, probabilities = [], []
    for time, row in zip(log.index, log.to_dict("records"), strict=True):
        decisions.append(stream.update(time, row))
        probabilities.append(stream.probabilities)
    return pd.DataFrame(decisions, log.index), np.array(probabilities)
