"""`tinyml.Network`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tinyml.models.layers import quantization
from tinyml.models.layers.batches import Batch, unpack_state
from tinyml.models.layers.network import states
from tinyml.models.layers.network.operations import operations_of
from tinyml.models.layers.network.plan import Plan
from tinyml.models.layers.network.quantizing import quantized
from tinyml.models.layers.network.replay import ReplayStream
from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.models.layers.network.stages import Start
from tinyml.models.layers.network.stream import NetworkStream, steps_singly
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import MOST_STEPS, LastStep
from tinyml.models.layers.residual import Layer, Residual, chain_of, leaves
from tinyml.models.layers.sequences import StepsError
from tinyml.runtime.arrays import FLOAT64, FloatType, as_floats, whole_number
from tinyml.runtime.model_file.fields import Fields, Savable

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence

    from numpy.typing import ArrayLike

OUTPUTS = "final", "last", "sequence"
UNKNOWN = "unknown"


class Network(Savable):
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

    def __init__(
        self,
        layers: Iterable[Layer],
        output: str = "final",
        *,
        window: int | str | None = None,
        batch_first: bool = True,
        initial_state: Sequence[Any] | None = None,
    ) -> None:
        self.layers = chain_of(layers)
        if not self.layers:
            raise ValueError("a network needs at least one layer")
        if output not in OUTPUTS:
            raise ValueError(f"output must be 'final', 'last' or 'sequence', got {output!r}")
        self.output, self.batch_first = output, bool(batch_first)
        self._window = window if window in (None, UNKNOWN) else _checked_window(window)
        self._operations = operations = operations_of(self.layers, output)
        self.input_size, self.output_size = operations[0].inputs, operations[-1].outputs
        dtypes = (it.dtype for it in leaves(self.layers) if it.dtype is not None)
        self.dtype: FloatType = next(dtypes, FLOAT64)
        self._recurrent = [it for it in leaves(self.layers) if isinstance(it, Recurrent)]
        self._starts = states.initial_starts(initial_state, self._recurrent)
        self._gives_steps = output == "sequence"
        self._takes_rows = isinstance(operations[0].layer, LastStep)
        self._signature: Signature | None = None
        self._plan = Plan(operations, self.dtype, self._gives_steps and self.batch_first)

    def _adopt(self, signature: Signature) -> None:
        """Take and give another program's shapes."""
        width = sum(layer._state_rows * layer.hidden_size for layer in self._recurrent)
        signature.require_fit(self.output_size, width, self._gives_steps)
        self._signature, self.batch_first = signature, signature.batch_first

    def _with(self, **fields: Any) -> Network:
        """The same network, but for these of its fields."""
        return self._from_fields(Fields(self._to_fields() | fields))

    def quantize(self, precision: str) -> Network:
        """A faster, smaller copy, whose weights are "int16" or "int8". It computes in float32.

        Weights that would not gain, or not be safe, stay in float32: `tinyml info` says which.
        """
        return self._with(layers=quantized(self.layers, quantization.checked(precision)))

    @property
    def _too_large(self) -> str | None:
        reasons = (quantization.too_large(layer.quantization) for layer in self._recurrent)
        return next(filter(None, reasons), None)

    @property
    def window(self) -> int | None:
        """The number of steps that it was trained on, or None."""
        return self._window if isinstance(self._window, int) else None

    @property
    def signature(self) -> Signature:
        """The axes of what `predict` takes and gives."""
        if self._signature:
            return self._signature
        sequence = (BATCH, STEPS, FEATURES) if self.batch_first else (STEPS, BATCH, FEATURES)
        takes = (BATCH, FEATURES) if self._takes_rows else sequence
        gives = sequence if self._gives_steps else (BATCH, FEATURES)
        columns = np.arange(self.output_size).reshape(*[1] * (len(gives) - 1), -1)
        return Signature(takes, [Output("y", False, gives, columns)])

    @property
    def initial_state(self) -> tuple[Any, ...]:
        """For each recurrent layer, a copy of what it starts from, as the constructor takes it."""
        return tuple(
            unpack_state(start.copy(), layer._state_parts, False)
            if isinstance(start, np.ndarray)
            else start
            for layer, start in zip(self._recurrent, self._starts, strict=True)
        )

    def predict(
        self,
        x: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        state: Any = None,
        return_state: bool = False,
    ) -> Any:
        """(N, K) for `x` of shape (N, T, D), or (N, T, K) if `output` is "sequence".

        A 2-D `x` is one sequence, or N rows if the network starts from vectors. Past a row's length
        its input is ignored and its output is zero. `state` has an entry for each recurrent layer,
        and `return_state` gives the pair (result, state).

        An imported network has its source's shapes instead. If that takes states, `state` lists
        them in its order or by name, or `x` is a list of all its inputs.
        """
        signature = self._signature
        if signature and signature.state_inputs:
            x, state = signature.split_inputs(x, state)
        given = as_floats(x, "x", self.dtype)
        if signature:
            given = signature.arrange_input(given, self.input_size)
        elif self._takes_rows and given.ndim == 2 and given.shape[1] == self.input_size:
            given = given[:, None] if self.batch_first else given[None]

        batched = given.ndim == 3
        if batched and lengths is None and given.flags.c_contiguous:
            if given.shape[2] != self.input_size:
                self._batch(given, None)
            by_step, ragged = given.swapaxes(0, 1) if self.batch_first else given, None
        else:
            batch = self._batch(given, lengths)
            by_step, ragged = batch.x, batch.lengths
        starts = self._starts
        if state is not None:
            starts = self._starts_from(state, by_step.shape[1] if batched else None)
        if signature and signature.steps:
            signature.require_steps(len(by_step), ragged)
        try:
            y, finals = self._plan.run(by_step, ragged, starts)
        except StepsError:
            raise
        except (ValueError, FloatingPointError):
            rows_only = not signature and np.ndim(x) < given.ndim
            batch = self._batch(x if rows_only else given, None if rows_only else lengths)
            batch.too_large = self._too_large
            raise batch.not_finite_error() from None

        if not self._gives_steps:
            y = y[0] if batched else y[0, 0]
        elif not batched:
            y = y[:, 0]
        elif self.batch_first or signature:
            y = y.swapaxes(0, 1)
        if signature:
            y = signature.arrange_outputs(
                y, states.as_matrix(finals) if signature.wants_states else y
            )
        elif return_state or self._plan.may_give_view or not y.flags.c_contiguous:
            y = y.copy()
        if not return_state:
            return y
        if signature and signature.state_inputs:
            raise ValueError("this network gives its states among its outputs")
        return y, tuple(it if batched else _first_row(it) for it in finals)

    def _batch(self, x: Any, lengths: Any) -> Batch:
        return Batch(x, lengths, self.input_size, self.dtype, self.batch_first)

    def _starts_from(self, state: Any, rows: int | None) -> list[Start]:
        if self._signature and self._signature.state_inputs:
            values, columns = self._signature.arrange_states(state, rows or 1)
            return states.starts_with(values, columns, self._recurrent, self._starts)
        return states.given_starts(state, self._recurrent, self._starts, rows)

    def stream(
        self, batch_size: int | None = None, window: int | str | None = "auto"
    ) -> NetworkStream | ReplayStream:
        """An object that takes readings one at a time, for one sequence or `batch_size`.

        Each step gives what `predict` gives on the latest `window` readings. "auto" is the
        network's own window, and None carries the state for ever.
        """
        steps = self._window_for(window, "stream(window={})")
        if steps is None or (self.signature.steps in (None, 1) and steps_singly(self, steps)):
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
        steps = None if window is None else _checked_window(window)
        # A graph of one step that hands on its state is made to be called for each reading.
        if (only := self.signature.steps) and not (only == 1 and steps is self._window is None):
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


def _checked_window(window: Any) -> int:
    return whole_number(window, "window", most=MOST_STEPS)


def _first_row(state: Any) -> Any:
    return tuple(map(_first_row, state)) if type(state) is tuple else state[:, 0]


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
