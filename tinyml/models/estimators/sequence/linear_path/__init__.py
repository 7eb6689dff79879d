"""A linear model of the latest steps, to whose outputs a network adds its own.

Sensor readings are mostly linear in their past, and a recurrent cell copies a level badly: it
saturates outside the range that it was trained on. So the linear part is solved first, exactly,
and the network learns what is left. Validation chooses its lags and its penalty.
"""
