import numpy as np
import pandas as pd
import pytest
from forecast_logs import home, linear, plain_model, planning_model

LOG = home(25)
HISTORY, PLAN = LOG[:-12], LOG[-12:][["outdoor", "ac_power"]]


def forecast(plan):
    return planning_model().predict(HISTORY, plan)["forecast"].to_numpy()


def test_past_and_planned_inputs_go_together_and_the_plan_helps():
    assert planning_model().inputs_ == ["outdoor", "ac_power", "window", "people"]
    unplanned = linear().fit(home(20)).backtest(home())["model"].mean()
    assert planning_model().backtest(home())["model"].mean() < 0.8 * unplanned


def test_more_cooling_gives_a_cooler_forecast_and_only_once_it_starts():
    off = forecast(PLAN.assign(ac_power=0))
    on = forecast(PLAN.assign(ac_power=np.repeat([0, 1000], 6)))
    np.testing.assert_allclose(on[:6], off[:6], atol=1e-6)
    assert (on[6:] < off[6:] - 0.15).all()


def test_one_sheet_may_hold_the_history_and_then_the_plan():
    sheet = pd.concat([HISTORY, PLAN])
    np.testing.assert_array_equal(
        planning_model().predict(sheet, sheet)["forecast"], forecast(PLAN)
    )
    with (
        pytest.warns(UserWarning, match="'indoor' ends 3h before the log"),
        pytest.raises(ValueError, match="the plan has no 'outdoor' for 2024-07-25 21:00"),
    ):
        planning_model().predict(sheet, home()[len(LOG) :])


def test_a_plan_may_be_longer_finer_coarser_or_a_dict():
    hourly = PLAN[::4]
    # A row is the step that ends at its time, and an hourly value holds from its time on.
    steps = pd.concat([HISTORY[PLAN.columns], hourly.reindex(PLAN.index).ffill()]).shift()[-12:]
    finer = steps.reindex(pd.date_range(end=PLAN.index[-1], periods=36, freq="5min")).bfill()
    longer = pd.concat([HISTORY, steps, home()[len(LOG) :]])
    timed = {"time": list(hourly.index), **hourly.to_dict("list")}
    for plan in (hourly, finer, longer, steps.to_dict("list"), timed):
        np.testing.assert_allclose(forecast(plan), forecast(steps))
    np.testing.assert_array_equal(
        forecast({"outdoor": 30, "AC power": 0}), forecast(PLAN.assign(outdoor=30, ac_power=0))
    )


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (None, "plan is needed .* 'outdoor', 'ac_power' every 15min from 2024-07-25 21:00:00 to"),
        (PLAN.shift(1, "15min"), "no 'outdoor' for 2024-07-25 21:00:00"),
        (PLAN.shift(-1, "15min"), "no 'outdoor' for 2024-07-25 23:45:00"),
        (PLAN.drop(PLAN.index[4]), "no 'outdoor' for 2024-07-25 22:00:00"),
        (PLAN.assign(ac_power=np.nan), "no 'ac_power' for 2024-07-25 21:00:00"),
        (PLAN.shift(400, "D"), "no 'outdoor' for 2024-07-25 21:00:00"),
        (PLAN[["outdoor"]], "no column 'ac_power'"),
        (PLAN[1:].to_dict("list"), "11 values of 'outdoor'; 12 are needed"),
        (PLAN.tz_localize("UTC"), "has a time zone"),
        (PLAN.assign(ac_power="lots"), "should hold numbers"),
    ],
)
def test_a_plan_that_does_not_cover_the_horizon_names_what_was_expected(plan, message):
    with pytest.raises(ValueError, match=message):
        forecast(plan)


def test_a_plan_that_would_be_ignored_is_refused():
    with pytest.raises(ValueError, match="takes no plan"):
        plain_model().predict(HISTORY, PLAN)


def test_a_planned_mode_is_text():
    log = home(15).rename(columns={"ac_power": "mode"})
    log["mode"] = np.where(log["mode"] > 0, "cool", "idle")
    model = linear(known="mode").fit(log)
    cool, idle = (model.predict(log, {"mode": mode})["forecast"] for mode in ("Cool", "idle"))
    assert (cool < idle).all()
    with pytest.raises(ValueError, match="never 'heat' in training; it can be 'idle', 'cool'"):
        model.predict(log, {"mode": "heat"})
