"""`tinyml.Network`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from tinyml.models.layers import quantization
from tinyml.models.layers.network.predictor import UNKNOWN, Predictor, checked_window
from tinyml.models.layers.network.quantizing import quantized
from tinyml.models.layers.network.replay import ReplayStream
from tinyml.models.layers.network.signature import FEATURES, STEPS, Signature
from tinyml.models.layers.network.stream import NetworkStream, steps_singly
from tinyml.models.layers.residual import Layer, Residual
from tinyml.runtime.arrays import whole_number
from tinyml.runtime.model_file.fields import Fields, Savable

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence


class Network(Predictor, Savable):
    """Layers applied in turn.

    `output` says what is given of the sequence that they leave:

    - "final": its last step, but each direction's final output if it comes from a bidirectional
      layer, as Keras gives without `return_sequences`;
    - "last": its last step, as `y[:, -1]`;
    - "sequence": every step.

    `window` is the number of steps that it was trained on: None if it carries its state for ever,
    or "unknown" to make `stream` ask. `batch_first` overrides the layers' own. `initial_state` has
    one entry for each recurrent layer: None for zeros, the layer's state for one sequence, or the
    number of an earlier one whose final state it starts from.
    """

    _kind = "Network"

    def _with(self, **fields: Any) -> Network:
        """The same network, but for these of its fields."""
        return self._from_fields(Fields(self._to_fields() | fields))

    def _with_window(self, window: int | str | None) -> Network:
        return self._with(window=window)

    def quantize(self, precision: str) -> Network:
        """A faster, smaller copy, whose weights are "int16" or "int8". It computes in float32.

        Weights that would not gain, or not be safe, stay in float32: `tinyml info` says which.
        """
        return self._with(layers=quantized(self.layers, quantization.checked(precision)))

    def stream(
        self, batch_size: int | None = None, window: int | str | None = "auto"
    ) -> NetworkStream | ReplayStream:
        """An object that takes readings one at a time, for one sequence or `batch_size`.

        Each step gives what `predict` gives on the latest `window` readings. "auto" is the
        network's own window, and None carries the state for ever.
        """
        steps = self._window_for(window, "stream(window={})")
        rows = 1 if batch_size is None else whole_number(batch_size, "batch_size")
        if steps is None or (self._only_steps in (None, 1) and steps_singly(self, steps, rows)):
            return NetworkStream(self, batch_size, steps)
        return ReplayStream(self, batch_size, steps)

    def _window_for(self, window: int | str | None, spelling: str) -> int | None:
        """`spelling` is how the user would give one."""
        if isinstance(window, str) and window == "auto":
            if self._window == UNKNOWN:
                raise ValueError(
                    "this model was trained on windows, but its file does not say how long: give "
                    f"their number of steps, as in {spelling.format(24)}, or "
                    f"{spelling.format(None)} to carry the state for ever"
                )
            window = self.window
        steps = None if window is None else checked_window(window)
        # A graph of one step that hands on its state is made to be called for each reading.
        if (only := self._only_steps) and not (only == 1 and steps is self._window is None):
            self.signature.require_steps(steps, None)
        return steps

    def _to_fields(self) -> dict[str, Any]:
        return {
            "layers": list(self.layers),
            "output": self.output,
            "window": self._window,
            "batch_first": self.batch_first,
            "initial_state": list(self.initial_state),
            "signature": self._signature and self._signature.to_fields(),
        }

    @classmethod
    def _from_fields(cls, fields: Fields) -> Self:
        network = cls(
            fields.take("layers", list),
            fields.take("output", str),
            window=fields.take("window", int | str | None),
            batch_first=fields.take("batch_first", bool),
            initial_state=fields.take("initial_state", list),
        )
        if (signature := fields.take("signature", dict | None)) is not None:
            network._adopt(Signature.from_fields(fields.group(signature)))
        return network

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._from_fields, (Fields(self._to_fields()),)

    def _summary(self) -> dict[str, object]:
        signature = self.signature
        takes = [_shape(signature.input_axes, [self.input_size] * 3)]
        takes += [f"{it.name} {_shape(it.axes, it.columns.shape)}" for it in signature.state_inputs]
        window = "none: a stream carries its state" if self._window is None else self._window
        lines: dict[str, object] = {
            "model": f"Network, output={self.output!r}",
            "takes": takes,
            "gives": [_shape(it.axes, it.columns.shape) for it in signature.outputs],
            "window": f"{window}, and no other length" if signature.steps else window,
        }
        if signature.input_axes.count(STEPS) == 0:
            del lines["window"]
        return lines | dict(_numbered(self.layers, "layer "))

    def __repr__(self) -> str:
        options = "" if self._window is None else f", window={self._window!r}"
        options += "" if self.batch_first else ", batch_first=False"
        return f"Network({list(self.layers)}, output={self.output!r}{options})"


def _shape(axes: Sequence[str], sizes: Sequence[int]) -> str:
    names = (str(n) if axis == FEATURES else axis for axis, n in zip(axes, sizes, strict=False))
    return f"({', '.join(names)})"


def _numbered(layers: Sequence[Layer], prefix: str) -> Iterator[tuple[str, object]]:
    for number, layer in enumerate(layers, 1):
        if isinstance(layer, Residual):
            yield f"{prefix}{number}", "Residual"
            yield from _numbered(layer.layers, f"{prefix}{number}.")
            yield from _numbered(layer.shortcut, f"{prefix}{number} shortcut ")
        else:
            yield f"{prefix}{number}", layer
            if done := getattr(layer, "quantization", None):
                yield f"{prefix}{number} weights", done.describe()
