import os

import joblib
import numpy as np
import pandas as pd
import pytest
from forecast_logs import EXAMPLES, home, linear, small

import tinyml
from tinyml.forecasting.fleet import for_each

ROOMS = {"hall": home(3), "stuck": home(3).assign(indoor=20.0), 101: home()[300:600]}


def check_fleet():
    model = small()
    with pytest.warns(UserWarning, match="1 of 3 could not be fitted.*\n'stuck': .* is constant"):
        fleet = tinyml.fit_many(model, ROOMS)
    assert (list(fleet), list(fleet.errors)) == (["hall", 101], ["stuck"])
    assert not hasattr(model, "report_")
    for name, fitted in fleet.items():
        expected = small().fit(ROOMS[name]).predict(ROOMS[name])
        pd.testing.assert_frame_equal(fitted.predict(ROOMS[name]), expected, atol=1e-4)
    return fleet


def test_one_bad_room_does_not_lose_the_others(tmp_path):
    with joblib.parallel_config("threading", n_jobs=2):
        check_fleet().save(tmp_path / "fleet")
    fleet = tinyml.load(tmp_path / "fleet")
    assert len(fleet[101].predict(ROOMS[101])) == 12
    with pytest.raises(KeyError, match=r"stuck was not fitted: .* is constant"):
        fleet["stuck"]


def test_on_joblibs_own_processes():
    with joblib.parallel_config(n_jobs=2):
        check_fleet()


def test_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Without a dashboard the scheduler would still serve HTTP, on every interface.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **loopback
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config("dask"),
    ):
        check_fleet()
        places, _ = for_each(lambda _: os.getpid(), dict.fromkeys(range(4)))
        assert set(places.values()) <= set(client.run(os.getpid).values())


def test_items_may_be_paths_or_an_estimators_arguments(tmp_path):
    paths = {"home": EXAMPLES / "home.csv", "lost": tmp_path / "lost.csv"}
    with pytest.warns(UserWarning, match="lost.csv"):
        assert list(tinyml.fit_many(linear(), paths, n_jobs=1)) == ["home"]
    x = np.arange(20.0)[:, None]
    data = {"up": (x, x[:, 0] > 9), "down": (x, x[:, 0] < 9)}
    fleet = tinyml.fit_many(tinyml.SoftmaxRegression(), data, n_jobs=1)
    assert [model.predict([[18]])[0] for model in fleet.values()] == [True, False]
