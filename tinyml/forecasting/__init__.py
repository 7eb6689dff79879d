"""From a sensor log to a forecast.

Readings pass through these modules in order:

    logs, history      a caller's log, and the cells at its end; `plans` for planned inputs
    stream             the same, one reading at a time
    windows            what a model sees from one origin, with `calendar` features
    linear, networks   the models, which predict the change from the last value
    blend              their weights, their recent record and the interval

`survey` prepares a log for training, with `timing` for the step and the look-back and `selection`
for the inputs. `ensemble` trains on rolling folds, and `fitted` holds the result and forecasts.
`forecaster` is the public class, `backtest` scores it and `fleet` fits one for each room.
Only `frames` and `backtest` need pandas.
"""
