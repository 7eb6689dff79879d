"""Both jobs with NumPy alone, and models that travel between machines.

both_jobs.py save FOLDER    fit both, check that they learned, and save them with their answers
both_jobs.py load FOLDER    load what any machine saved, and check that it gives those answers
"""

import sys
from pathlib import Path

import numpy as np

import tinyml

DTYPES = {"float64": 1e-11, "float32": 1e-4}


def save(folder: Path) -> None:
    rng = np.random.default_rng(0)
    sensors, loads = rng.normal(size=(256, 6, 5)), rng.normal(size=(200, 3))
    temperature, step = sensors[:, -2:, 0].sum(axis=1), np.digitize(loads @ [2, 1, 0], [-1, 1])
    chiller = tinyml.SoftmaxRegression().fit(loads, step)
    assert chiller.score(loads, step) > 0.95
    chiller.save(folder / "chiller.tinyml")
    answers = {"loads": loads, "sensors": sensors, "chiller": chiller.predict_proba(loads)}
    for dtype in DTYPES:
        home = tinyml.SequenceRegressor(
            hidden_size=11, batch_size=16, max_epochs=25, dtype=dtype, random_state=0
        )
        assert home.fit(sensors, temperature).score(sensors, temperature) > 0.9
        home.save(folder / f"home-{dtype}.tinyml")
        answers[dtype] = home.predict(sensors)
    np.savez(folder / "answers.npz", **answers)


def load(folder: Path) -> None:
    answers = np.load(folder / "answers.npz")
    found = tinyml.load(folder / "chiller.tinyml").predict_proba(answers["loads"])
    np.testing.assert_allclose(found, answers["chiller"], rtol=0, atol=DTYPES["float64"])
    for dtype, tolerance in DTYPES.items():
        found = tinyml.load(folder / f"home-{dtype}.tinyml").predict(answers["sensors"])
        np.testing.assert_allclose(found, answers[dtype], rtol=0, atol=tolerance)


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("save", "load"):
        sys.exit(__doc__)
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    (save if sys.argv[1] == "save" else load)(folder)
    print(f"{sys.argv[1]} {folder.name}: passed")
