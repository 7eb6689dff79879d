"""`tinyml serve`: forecasters and classifiers that run for months.

    config             what to run, and where readings come from
    serving            puts the parts below together
    json_lines, mqtt/  messages in and lines out
    service            takes messages, and asks each model for its line at each step
    timeline           which messages' times to believe
    site               what is known of the building: `history`, `expected` and `times`
    runner             what the service asks of a model
    forecasts          a forecaster's line, with `refits` and its `scoreboard`
    decisions          a classifier's line
    store              the state folder

A line depends only on the messages before it, so a replay and a restart give the same ones.
"""
