import io
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tinyml

EXAMPLES = Path(__file__).parents[2] / "examples"
CHILLER, TODAY = EXAMPLES / "chiller.csv", EXAMPLES / "chiller-today.csv"
STEPS = ["-1", "-0.5", "hold", "+0.5", "+1"]


def as_frame(text):
    return pd.read_csv(io.StringIO(text), dtype={0: str})


@pytest.fixture
def model(cli, tmp_path):
    assert cli("classify", CHILLER, "--target", "step", "--save", tmp_path / "model").status == 0
    return tmp_path / "model"


def test_examples_come_from_their_script(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(tmp_path)])
    runpy.run_path(EXAMPLES / "simulate_chiller.py", run_name="__main__")
    for path in (CHILLER, TODAY):
        assert (tmp_path / path.name).read_text() == path.read_text()


def test_accuracy_is_that_of_scikit_learn_on_the_latest_rows(cli, write_file):
    sklearn = pytest.importorskip("sklearn.linear_model")
    table = pd.read_csv(CHILLER, dtype={"step": str}).drop(columns="humidity")
    X = pd.get_dummies(table.drop(columns=["record", "time", "step"]), dtype=float)
    X = (X - X[:480].mean()) / X[:480].std(ddof=0)
    reference = sklearn.LogisticRegression(tol=1e-8, max_iter=1000).fit(X[:480], table.step[:480])
    shuffled = write_file(table.sample(frac=1, random_state=0).to_csv(index=False))

    status, stdout, stderr = cli("classify", shuffled, "--target", "STEP")
    assert status == 0
    accuracy = reference.score(X[480:], table.step[480:])
    assert f"Accuracy {accuracy:.1%} on 120 held-out rows, the latest" in stdout
    assert f"hold: {(table.step[480:] == 'hold').mean():.1%}" in stdout
    counts = pd.crosstab(table.step[480:].to_numpy(), reference.predict(X[480:])).loc[STEPS, STEPS]
    for step, row in counts.iterrows():
        assert [step, *map(str, row)] in [line.split()[:6] for line in stdout.splitlines()]
    assert re.search(r"-1  rack_inlet_temp \(\+.*\+1  rack_inlet_temp \(-", stdout, re.DOTALL)
    assert "left out 'record': row numbers" in stderr


def test_predictions_match_columns_by_name(cli, model, write_file):
    direct = cli("classify", CHILLER, "--target", "step", "--predict", TODAY)
    assert "Accuracy" in direct.stderr
    table = as_frame(direct.stdout)
    assert list(table) == ["step", *(f"p({step})" for step in STEPS)]
    assert list(table["step"]) == [STEPS[best] for best in table.iloc[:, 1:].to_numpy().argmax(1)]
    np.testing.assert_allclose(table.iloc[:, 1:].sum(axis=1), np.ones(6), atol=1e-5)

    other = pd.read_csv(TODAY).iloc[:, ::-1].rename(columns=str.upper).assign(TIME="01/02/2024")
    path = write_file(other.to_csv(sep=";", decimal=",", index=False))
    assert cli("predict", model, path).stdout == direct.stdout
    assert len(as_frame(cli("predict", model, path, TODAY).stdout)) == 12


def test_every_row_gets_a_prediction(cli, model, write_file):
    header = "load_kw,outside_temp,humidity,rack_inlet_temp,mode\n"
    rows = "600,20,60,23,mixed\n,,,,\n600,#VALUE!,,23,turbo\n600,20,60,23,mixed\n,,,,\n"
    _, stdout, stderr = cli("predict", model, write_file(header + rows))
    assert len(as_frame(stdout).dropna()) == 4
    assert "'turbo'" in stderr
    assert "'humidity': 2 missing cells taken as the training median" in stderr


def test_evaluate(cli, model, write_file):
    table = pd.read_csv(CHILLER, dtype=str)
    right = as_frame(cli("predict", model, CHILLER).stdout)["step"] == table["step"]
    respelt = table.replace({"step": {"+0.5": "0,50", "hold": "HOLD"}})
    scores = json.loads(
        cli("evaluate", model, write_file(respelt.to_csv()), "--json", "--other-room").stdout
    )
    assert scores["accuracy"] == right.mean()
    assert scores["baseline_accuracy"] == (table["step"] == "hold").mean()
    assert scores["classes"] == STEPS

    table.loc[:9, "step"], table.loc[10:14, "step"] = "stop", ""
    _, stdout, stderr = cli("evaluate", model, write_file(table.to_csv()), "--other-room")
    assert f"Accuracy {right[15:].sum() / 595:.1%} on 595 rows" in stdout
    assert "'stop' count as wrong" in stderr
    assert "5 rows with no label" in stderr


def test_labels_stay_text(cli, write_file, tmp_path):
    matplotlib = pytest.importorskip("matplotlib")
    labels = ["=1+1", "$x$", r"$\bad{$", "+0.5", "\x9b[2J"]
    rows = "".join(f"{n % 5 + n / 1000},{labels[n % 5]}\n" for n in range(100))
    path, plot = write_file("$a$,=y\n" + rows), tmp_path / "plot.svg"
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        _, stdout, stderr = cli(
            "classify", path, "--target", "=y", "--predict", path, "--plot", plot
        )
    assert list(as_frame(stdout)["'=y"][:4]) == ["'=1+1", "$x$", r"$\bad{$", "+0.5"]
    assert {"$x$", "$a$", "=1+1"} <= set(re.findall(r">([^<]*)</text>", plot.read_text("utf-8")))
    assert "\x9b" not in stderr


def test_evaluate_draws(cli, model, tmp_path):
    pytest.importorskip("matplotlib")
    assert cli("evaluate", model, CHILLER, "--plot", tmp_path / "scores.png").status == 0
    assert (tmp_path / "scores.png").read_bytes().startswith(b"\x89PNG")


def test_rows_without_times_are_held_out_from_every_class(cli, write_file):
    rows = "".join(f"{n // 50 + n % 50 / 80},{'abc'[n // 50]}\n" for n in range(150))
    stdout = cli("classify", write_file("x,y\n" + rows), "--target", "y").stdout
    assert "Accuracy 100.0% on 30 held-out rows, chosen at random" in stdout
    assert "a: 33.3%" in stdout


@pytest.mark.parametrize(("later", "status"), [("01/02/2024", 0), ("02/01/2024", 2)])
def test_ambiguous_dates_matter_only_if_they_change_the_order(cli, write_file, later, status):
    days = ["01/02/2024"] * 10 + [later] * 10
    rows = "".join(f"{day} {n:02}:00,{n % 2 + n / 99},{n % 2}\n" for n, day in enumerate(days))
    assert cli("classify", write_file("time,x,y\n" + rows), "--target", "y").status == status


def test_plain_softmax_regression(cli, tmp_path, write_file):
    table = pd.read_csv(CHILLER)
    X = table[["rack_inlet_temp", "load_kw"]]
    plain = tinyml.SoftmaxRegression().fit(X, table["step"])
    plain.save(path := tmp_path / "plain")
    predicted = as_frame(cli("predict", path, CHILLER).stdout)
    assert list(predicted["label"]) == list(plain.predict(X))
    scores = json.loads(cli("evaluate", path, CHILLER, "--target", "step", "--json").stdout)
    assert scores["accuracy"] == plain.score(X, table["step"])
    assert "--target" in cli("evaluate", path, CHILLER).stderr
    gap = write_file("load_kw,rack_inlet_temp\n1,2\n3,\n")
    assert "'rack_inlet_temp' is missing in row 2" in cli("predict", path, gap).stderr
    plain.fit(X.to_numpy(), table["step"]).save(path)
    assert "no column names" in cli("predict", path, CHILLER).stderr


def test_refusals(cli, model, tmp_path, write_file):
    tinyml.LSTM(2, 2).save(tmp_path / "lstm")
    copy = write_file(CHILLER.read_bytes())
    classify = ("classify", copy, "--target")
    words = write_file(TODAY.read_text().splitlines()[0] + "\n2024-01-01,high,1,1,1,mixed\n")
    for arguments, message in [
        ((*classify, "stpe"), "the nearest: 'step'"),
        ((*classify, "step", "--inputs", "lod_kw"), "the nearest: 'load_kw'"),
        ((*classify, "step", "--inputs", "step"), "is the target"),
        ((*classify, "step", "--inputs", "time"), "holds times"),
        ((*classify, "load_kw"), "like a measurement"),
        ((*classify, "outside_temp"), "like a measurement"),
        ((*classify, "step", "--save", copy), "would be overwritten"),
        ((*classify, "step", "--save", tmp_path), "is a folder"),
        ((*classify, "step", "--plot", tmp_path / "none" / "a.png"), "no such folder"),
        (("classify", write_file("x,y\n1,a\n5,a\n"), "--target", "y"), "only 'a'"),
        (
            ("predict", model, write_file("load_kw,mode\n1,a\n")),
            "no column is named 'outside_temp'",
        ),
        (("predict", model, words), "'load_kw' should hold numbers, but has 'high'"),
        (("predict", model, TODAY, "--future", TODAY), "for forecasters"),
        (("predict", tmp_path / "lstm", TODAY), "kind LSTM"),
        (("evaluate", model, TODAY), "no column is named 'step'"),
    ]:
        status, stdout, stderr = cli(*arguments)
        assert (status, stdout, stderr.count("\n")) == (2, "", 1), message
        assert message in stderr
    assert copy.read_bytes() == CHILLER.read_bytes()


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("dry-bean/Dry_Bean_Dataset.csv", "Class", 91),
        ("letter/letter-recognition.data", "Letter", 75),
        ("occupancy/datatraining.txt", "Occupancy", 95),
    ],
)
def test_public_tables(cli, data_dir, name, target, least):
    stdout = cli("classify", data_dir / name, "--target", target).stdout
    assert float(re.match(r"Accuracy ([\d.]+)%", stdout)[1]) > least
