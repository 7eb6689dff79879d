"""From a sensor log to a forecast.

    logs, history, stream, plans   what a caller gives, as cells of a grid
    survey, timing, selection      what a log decides: the step, the look-back and the inputs
    windows, calendar              what a model sees from one origin
    members/                       the models, which predict the change from the last value
    ensemble, blend                their list; their weights, their record and the interval
    training, weighing             rolling folds, and the weights and widths that those give
    response/, known               the effect of known columns, which the members do not see
    planning/                      the cheapest schedule under that effect
    fitted                         all of that together, and the forecast

`forecaster` is the public class, `backtest` scores it and `fleet` fits one for each room. Only
`frames` and `backtest` need pandas.
"""
