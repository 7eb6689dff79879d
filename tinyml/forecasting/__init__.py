"""From a sensor log to a forecast.

Readings pass through these modules in order:

    frames, stream     a DataFrame, or one reading at a time, as arrays; `plans` for planned inputs
    sensors            a named column as one or more channels of numbers
    grid               readings to even cells; short gaps bridged, long ones marked
    windows            what a model sees from one origin, with `calendar` features
    linear, networks   the models, which predict the change from the last value
    blend              their weights, their recent record and the interval

`survey` prepares a log for training, with `timing` for the step and the look-back and `selection`
for the inputs. `ensemble` trains on rolling folds, and `fitted` holds the result and forecasts.
`forecaster` is the public class, `backtest` scores it and `fleet` fits one for each room. `clock`
holds durations and zones. Only `frames` and `backtest` need pandas.
"""
