"""The public tables for softmax regression, from the folder that TINYML_DATA names."""

from pathlib import Path

import numpy as np

# File, feature columns and label column.
TABLES = {
    "dry-bean": ("dry-bean/Dry_Bean_Dataset.csv", range(16), 16),
    "letter": ("letter/letter-recognition.data", range(1, 17), 0),
    "occupancy": ("occupancy/datatraining.txt", range(2, 7), 7),
    "room-occupancy": ("room-occupancy/Occupancy_Estimation.csv", range(2, 18), 18),
}


def read_table(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Raw features, and labels as they are written: whole numbers or text."""
    file, features, label = TABLES[name]
    options = {"delimiter": ",", "skiprows": 1, "encoding": "utf-8"}
    X = np.loadtxt(folder / file, usecols=features, **options)
    y = np.loadtxt(folder / file, str, usecols=label, **options)
    return X, y.astype(int) if y[0].isdigit() else y
