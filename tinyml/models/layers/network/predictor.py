"""A network's layers, shapes and states, and a batch's way through them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tinyml.models.layers import quantization
from tinyml.models.layers.batches import Batch, unpack_state
from tinyml.models.layers.network.operations import operations_of
from tinyml.models.layers.network.plan import Plan
from tinyml.models.layers.network.signature import BATCH, FEATURES, STEPS, Output, Signature
from tinyml.models.layers.network.stages import Start
from tinyml.models.layers.network.states import as_matrix, given_starts, initial_starts, starts_with
from tinyml.models.layers.recurrent import Recurrent
from tinyml.models.layers.reshaping import MOST_STEPS, LastStep
from tinyml.models.layers.residual import Layer, chain_of, leaves
from tinyml.models.layers.sequences import StepsError
from tinyml.runtime.arrays import FLOAT64, FloatType, as_floats, whole_number

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from numpy.typing import ArrayLike

OUTPUTS = "final", "last", "sequence"
UNKNOWN = "unknown"


class Predictor:
    """What a `Network` is before it streams, is quantised or is saved."""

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
        is_unknown = isinstance(window, str) and window == UNKNOWN
        self._window = window if window is None or is_unknown else checked_window(window)
        self._operations = operations = operations_of(self.layers, output)
        self.input_size, self.output_size = operations[0].inputs, operations[-1].outputs
        dtypes = (it.dtype for it in leaves(self.layers) if it.dtype is not None)
        self.dtype: FloatType = next(dtypes, FLOAT64)
        self._recurrent = [it for it in leaves(self.layers) if isinstance(it, Recurrent)]
        self._starts = initial_starts(initial_state, self._recurrent)
        self._gives_steps = output == "sequence"
        self._takes_rows = isinstance(operations[0].layer, LastStep)
        self._signature: Signature | None = None
        self._plan = Plan(operations, self.dtype, self._gives_steps and self.batch_first)

    def _adopt(self, signature: Signature) -> None:
        """Take and give another program's shapes."""
        signature.require_fit(self.output_size, self._state_width, self._gives_steps)
        self._signature, self.batch_first = signature, signature.batch_first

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
            y = signature.arrange_outputs(y, as_matrix(finals) if signature.wants_states else y)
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
            return starts_with(values, columns, self._recurrent, self._starts)
        return given_starts(state, self._recurrent, self._starts, rows)

    @property
    def _state_width(self) -> int:
        """The numbers in all of one sequence's states."""
        return sum(layer._state_rows * layer.hidden_size for layer in self._recurrent)

    @property
    def _only_steps(self) -> int | None:
        """The one length at which an import is known to be right, if it has one."""
        return self._signature.steps if self._signature else None

    @property
    def _too_large(self) -> str | None:
        reasons = (quantization.too_large(layer.quantization) for layer in self._recurrent)
        return next(filter(None, reasons), None)


def checked_window(window: Any) -> int:
    return whole_number(window, "window", most=MOST_STEPS)


def _first_row(state: Any) -> Any:
    return tuple(map(_first_row, state)) if type(state) is tuple else state[:, 0]
