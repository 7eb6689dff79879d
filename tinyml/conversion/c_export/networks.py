"""A network's functions: `NAME_predict`, `NAME_reset` and `NAME_step`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinyml.conversion.c_export.header import Header, kilobytes
from tinyml.conversion.c_export.layers import CWriter
from tinyml.conversion.c_export.matrices import layer_matrix
from tinyml.conversion.c_export.sequences import Rereading, Sequences, Value
from tinyml.conversion.c_export.spelling import LINE_WIDTH, call, in_comment
from tinyml.conversion.c_export.states import States
from tinyml.conversion.walk import walk
from tinyml.models.layers.dense import Dense
from tinyml.models.layers.network import Network
from tinyml.models.layers.network.operations import Operations
from tinyml.models.layers.network.signature import STEPS, Output
from tinyml.models.layers.network.stream import streamed_operations
from tinyml.runtime.arrays import Floats

# Rings hold so many steps of a network that has no window.
USUAL_STEPS = 128


class _Run(NamedTuple):
    """A C function that runs the network."""

    name: str
    outputs: list[Value]
    members: dict[str, Floats]
    stack_bytes: int


class NetworkExport:
    """`window` and `buffer_steps` are as in `to_c`."""

    def __init__(
        self,
        header: Header,
        network: Network,
        window: int | str | None,
        buffer_steps: int | None,
    ) -> None:
        self._header, self._network, self._buffer_steps = header, network, buffer_steps
        self._signature = network.signature
        self._window: int | None = None
        self.can_step = True
        try:
            self._window = network.stream(window=window).window
        except ValueError:
            if window != "auto":
                raise
            self.can_step = network._takes_rows
            self._window = 1 if self.can_step else None
        self._usual_steps = self._window or buffer_steps or USUAL_STEPS
        self._runs: dict[tuple[str, ...], str] = {}  # The function that has each body.

    def write(self) -> str:
        """Gives the RAM that the functions need, in words."""
        header, network = self._header, self._network
        header.define("INPUTS", network.input_size, "Floats in a row of x.")
        stack = self._write_predict()
        if not self.can_step:
            header.describe(
                f"There is no {header.name}_step: it needs a window, and the model does not say "
                "how long that is. Export it again with --window STEPS, or window= in Python."
            )
            header.define("state", f"{header.name}_has_no_step_until_exported_with_a_window")
            return f"under {kilobytes(stack)} of stack"
        state, step_stack = self._write_windowed() if self._window else self._write_carried()
        return f"under {kilobytes(max(stack, step_stack))} of stack, and {state:,} bytes a state"

    def _write_run(
        self,
        name: str,
        operations: Operations,
        outputs: Sequence[Output] = (),
        *,
        only_steps: int | None = None,
        carries: bool = False,
        takes_states: bool = False,
    ) -> _Run:
        """With no `outputs`, it gives the last layer's. `only_steps` is all that it is given."""
        header, network, exact = self._header, self._network, self._signature.steps
        sequences = Sequences(header, self._buffer_steps)
        states, body = States(network, sequences, carries), sequences.body
        known, width = only_steps or exact, network.input_size
        given = body.make(
            "array", "input", "checked", "x", 1 if carries else "steps", width, exact or 0
        )
        x = Value(given, width, known or self._usual_steps, Rereading.FREE, not known)
        if takes_states:
            states.take(self._signature.state_inputs)
        y = walk(operations, CWriter(sequences, states, x), x)
        results = [
            states.final_columns(f"output{number}", it.columns)
            if it.of_states
            else sequences.selected(f"output{number}", y, it.columns)
            for number, it in enumerate(outputs, 1)
        ] or [y]
        lines, name = body.lines([str(it) for it in results]), f"{header.name}_{name}"
        parameters = ["const float *x", "int steps", "float *y"]
        if takes_states:
            parameters.insert(0, "const float *states")
        if carries:
            parameters = [f"{header.name}_state *state", "const float *x", "float *y"]
            members = [f"float {key}[{len(it)}];" for key, it in states.members.items()]
            header.add_struct("state", members or ["char nothing; /* Each step stands alone. */"])
            lines = lines if members else ["    (void)state;", *lines]
        if self._runs.setdefault(tuple(lines), name) == name:
            header.add_function(f"tinyml_status {name}({', '.join(parameters)})", lines)
        return _Run(self._runs[tuple(lines)], results, states.members, body.stack_bytes)

    def _write_predict(self) -> int:
        header, network, signature = self._header, self._network, self._signature
        only = 1 if network._takes_rows else None
        run = self._write_run("run", network._operations, signature.outputs, only_steps=only)
        width = sum(it.width for it in run.outputs)
        header.define("OUTPUTS", width, "Floats in a row of y.")
        body = [f"    {run.name}(x, steps, y);"]
        if network._takes_rows:
            size = sum(it.width * it.steps for it in run.outputs)
            body = [
                f"    for (; steps > 0; steps--, x += {network.input_size}, y += {size}) {{",
                *(self._softmax_regression(size) or [f"        {run.name}(x, 1, y);"]),
                "    }",
            ]
        declaration = f"void {header.name}_predict(const float *x, int steps, float *y)"
        header.add_function(declaration, body)
        header.declare(declaration)
        header.describe(*self._words_for_predict(run))
        if not signature.state_inputs:
            return run.stack_bytes
        run = self._write_run("run_from", network._operations, signature.outputs, takes_states=True)
        sizes = [it.columns.size for it in signature.state_inputs]
        header.define("STATE_INPUTS", sum(sizes), "Floats in `states`.")
        parameters = "const float *states, const float *x, int steps, float *y"
        declaration = f"void {header.name}_predict_from({parameters})"
        header.add_function(declaration, [f"    {run.name}(states, x, steps, y);"])
        header.declare(declaration)
        header.describe(
            "The same, from the states that the source model takes, one after another:",
            [f"{in_comment(it.name)}: {it.columns.size} floats" for it in signature.state_inputs],
        )
        return run.stack_bytes

    def _softmax_regression(self, size: int) -> list[str]:
        """The statements for a row, if the model is a softmax layer alone that gives all of y."""
        layers = [it.layer for it in self._network._operations if it.layer._kind != "LastStep"]
        layer, outputs = layers[0] if len(layers) == 1 else None, self._signature.outputs
        if not (isinstance(layer, Dense) and layer.activation == "softmax" and len(outputs) == 1):
            return []
        if size != layer.output_size or np.ravel(outputs[0].columns).tolist() != [*range(size)]:
            return []
        header = self._header
        weights = layer_matrix(header, "weights", layer, "weight", layer.weight, slice(None))
        arguments = weights, header.constant("bias", layer.bias), "x", "scores", "y"
        lines = [f"    float scores[{size}];"]
        lines += call("tinyml_softmax_regression", arguments, width=LINE_WIDTH - 4)
        return [f"    {it}" for it in lines]

    def _words_for_predict(self, run: _Run) -> tuple[str, list[str]]:
        network, signature = self._network, self._signature
        text = f"x is `steps` rows of {network.input_size} floats, in the units that Python takes. "
        if signature.steps:
            text += f"`steps` must be {signature.steps}. "
        text += "If x is not finite, or its length does not suit the model, y is NaN. "
        text += "For each row of x, y gets" if network._takes_rows else "y gets"
        shapes = [
            self._shape(value, STEPS in output.axes)
            for value, output in zip(run.outputs, signature.outputs, strict=True)
        ]
        if len(shapes) == 1:
            return f"{text} {shapes[0]}.", []
        names = (in_comment(it.name) for it in signature.outputs)
        listing = [f"{name}: {shape}" for name, shape in zip(names, shapes, strict=True)]
        return f"{text} these, one after another:", listing

    def _shape(self, y: Value, has_steps: bool) -> str:
        floats = f"{y.width} float{'s' * (y.width > 1)}"
        if not has_steps:
            return floats
        if not y.follows_input:
            return f"{y.steps} rows of {floats}"
        if all(it.keeps_steps for it in self._network._operations):
            return f"`steps` rows of {floats}"
        return f"as many rows of {floats} as in Python: {y.steps} for {self._usual_steps} steps"

    def _write_windowed(self) -> tuple[int, int]:
        """Gives the bytes of a state and of the stack, as `_write_carried` does."""
        header, network, window = self._header, self._network, self._window or 0
        run = self._write_run("run_window", streamed_operations(network))
        floats = (window + 1) * network.input_size
        header.define("WINDOW", window, "The readings that a step looks at.")
        header.add_struct("state", [f"float readings[{floats}];", "uint32_t count;"])
        sizes = (f"{header.name}_{it}" for it in ("WINDOW", "INPUTS", "STEP_OUTPUTS"))
        slide = call(
            "tinyml_slide", [run.name, *sizes, "state->readings", "&state->count", "x", "y"]
        )
        basis = f"on the latest {window} readings, or at first on fewer (NaN if too few)"
        self._write_stream(run, [], slide, basis)
        return 4 * floats + 4, run.stack_bytes

    def _write_carried(self) -> tuple[int, int]:
        header = self._header
        operations = streamed_operations(self._network)
        run = self._write_run("advance", operations, only_steps=1, carries=True)
        starts = [
            f"    tinyml_copy(state->{key}, {header.constant(f'{key}_start', it)}, {len(it)});"
            for key, it in run.members.items()
            if it.any()
        ]
        advance = [
            f"    {header.name}_state next = *state;",
            f"    if ({run.name}(&next, x, y) == TINYML_DONE) *state = next;",
        ]
        size = 4 * sum(map(len, run.members.values()))
        self._write_stream(run, starts, advance, "since the reset" if size else "alone")
        return size or 1, run.stack_bytes + size

    def _write_stream(self, run: _Run, starts: list[str], advance: list[str], basis: str) -> None:
        header, (y,) = self._header, run.outputs
        reset = f"void {header.name}_reset({header.name}_state *state)"
        step = f"void {header.name}_step({header.name}_state *state, const float *x, float *y)"
        header.define("STEP_OUTPUTS", y.steps * y.width, "Floats that a step writes to y.")
        header.add_function(reset, ["    memset(state, 0, sizeof *state);", *starts])
        header.add_function(step, advance)
        header.declare(reset, step)
        shape = self._shape(y._replace(follows_input=False), y.steps > 1)
        header.describe(
            f"Reset once, and then give one row at a time. y gets {shape}: what Python's stream "
            f"gives {basis}. A reading that is not finite gives NaN and leaves the state as it was."
        )
