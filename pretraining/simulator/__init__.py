"""Simulated sensor logs. Arrays are (time, buildings), so one pass simulates a whole batch.

    chance      random constants, drifts and events
    weather     outdoor temperature, sun, wind and moisture
    habits      when people are in, and what they ask of the plant
    rooms       the fabric, the plant and its control
    quantities  what else is measured: humidity, CO₂, load and so on
    patterns    series with no physics, so that the network expects the unexpected
    sensors     lag, noise, rounding and gaps
    logs        all of that together

The ranges of the constants are judgements of what buildings can be like. None is fitted to a log.
"""
