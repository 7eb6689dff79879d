"""Small Keras models, written in the ways that users write them. Each takes (7, 3)."""

from functools import reduce

SEQUENCE = {"return_sequences": True}


def chain(layers):
    return lambda keras, k, x: reduce(lambda y, layer: layer(y), layers(k), x)


def handed_state(keras, k, x):
    _, h, c = k.LSTM(5, return_state=True)(x)
    return k.LSTM(5, **SEQUENCE)(k.RepeatVector(4)(h), initial_state=[h, c])


def residual(keras, k, x):
    y = k.GRU(3, **SEQUENCE)(k.Conv1D(4, 3, padding="causal", dilation_rate=2)(x))
    return k.GlobalAveragePooling1D()(k.LayerNormalization()(k.Add()([x, y])))


def side_by_side(keras, k, x):
    y = k.Bidirectional(k.GRU(2, return_state=True, **SEQUENCE))(x)
    across = k.GlobalMaxPooling1D()(k.Conv1D(2, 2)(k.Permute((2, 1))(x)))
    joined = k.concatenate([k.concatenate(y[1:]), k.GlobalMaxPooling1D()(y[0]), across])
    return [k.Dense(1)(joined), k.Dense(2, "softmax")(joined), y[0], y[2]]


def stacked_cells(keras, k, x):
    y, first, second = k.RNN([k.LSTMCell(4), k.LSTMCell(5)], return_state=True)(x)
    return [y, *first, *second]


def nested(keras, k, x):
    layers = [k.BatchNormalization(), k.GRU(4), k.Dense(4, trainable=False), k.Dense(4)]
    code, twice = keras.Input((4,)), k.Dense(4, "tanh")
    decoder = keras.Model(code, k.SimpleRNN(3, **SEQUENCE)(k.RepeatVector(2)(code)))
    return decoder(twice(twice(keras.Sequential([keras.Input((7, 3)), *layers])(x))))


MODELS = {
    "autoencoder": chain(
        lambda k: [
            k.Bidirectional(k.LSTM(2)),
            k.PReLU(),
            k.RepeatVector(7),
            k.LSTM(4, go_backwards=True, **SEQUENCE),
            k.TimeDistributed(k.Dense(3)),
        ]
    ),
    "convolutions": chain(
        lambda k: [
            k.ZeroPadding1D((1, 2)),
            k.SeparableConv1D(4, 3, depth_multiplier=2, activation="relu"),
            k.MaxPooling1D(2, 1, "same"),
            k.Conv1D(6, 2, 2, "same", groups=2),
            k.UpSampling1D(2),
            k.Conv1DTranspose(2, 5, 3),
            k.AveragePooling1D(3, 2, "same"),
            k.Cropping1D((1, 2)),
            k.Flatten(),
            k.Dense(6),
            k.Reshape((-1, 2)),
        ]
    ),
    "masked": chain(lambda k: [k.Masking(), k.Dense(3), k.GRU(4, **SEQUENCE), k.LSTM(2)]),
    "masked two-way": chain(lambda k: [k.Masking(), k.Bidirectional(k.LSTM(3, **SEQUENCE))]),
    "masked average": chain(lambda k: [k.Masking(), k.Dense(2), k.GlobalAveragePooling1D()]),
    "last steps": lambda keras, k, x: k.Dense(2)(k.GRU(4, **SEQUENCE)(x[..., 1:])[:, -3:]) * 2 + 1,
    "handed state": handed_state,
    "residual": residual,
    "side by side": side_by_side,
    "stacked cells": stacked_cells,
    "nested": nested,
}
