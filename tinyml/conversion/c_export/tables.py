"""A table classifier as the tables that include/classifier.h reads, and its functions.

`fitted` is the classifier's `Fitted`. It is plain data, read by attribute, since subjects do not
import each other.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tinyml.conversion.c_export.header import Header, kilobytes
from tinyml.conversion.c_export.matrices import float_matrix
from tinyml.conversion.c_export.spelling import call, float_literal, in_comment, is_too_coarse
from tinyml.conversion.c_export.zones import SECOND, YEARS, offset_changes
from tinyml.readings.clock import spell_duration
from tinyml.readings.faults import ERROR_CODES, without_placeholders
from tinyml.readings.labels import meaning
from tinyml.readings.limits import Limits
from tinyml.readings.log import CONFIRMING_ROWS, LONGEST_LEAP
from tinyml.readings.report import Report, quoted
from tinyml.runtime.arrays import Floats

# On a 32-bit processor. tools/c_export/cortex_m4.py holds them to real builds.
_COLUMN_BYTES, _TERM_BYTES, _MEMORY_BYTES, _CLOCK_BYTES, _FRAME_BYTES = 88, 16, 48, 32, 640
_VALUE_LIMITS = (
    *("low", "high", "usual_low", "usual_high", "jump", "usual_move", "floor", "ceiling"),
    *("trusted_low", "trusted_high"),
)


class TableExport:
    def __init__(self, header: Header, fitted: Any) -> None:
        self._header, self._fitted, self._recipe = header, fitted, fitted.recipe
        self._inputs, self._history = fitted.recipe.inputs, fitted.recipe.history
        self._terms = self._history.terms if self._history else ()
        self.uses_clock = bool(self._history and self._history.uses_clock)
        self._labels = list(dict.fromkeys([*fitted.classes, fitted.no_change or fitted.classes[0]]))
        self._cell_counts = [self._cell_count(place) for place in range(len(self._inputs))]

    def _bridge(self, place: int) -> int:
        """For how many cells an input's last reading stands in."""
        history = self._history
        return history.reach([self._inputs[place]]) - history.cells if history else 0

    def _cell_count(self, place: int) -> int:
        sizes = [term.size for term in self._terms if term.input == place]
        return 1 + max(sizes) + self._bridge(place) if sizes else 0

    def write(self) -> str:
        """Gives the RAM that the functions need, in words."""
        header, inputs, classes = self._header, len(self._inputs), len(self._fitted.classes)
        header.define("INPUTS", inputs, "Floats in a row of x.")
        header.define("OUTPUTS", classes, "Floats in a row of y.")
        header.define("STEP_OUTPUTS", classes, "Floats that a step writes to y.")
        cells = max(sum(self._cell_counts), 1)
        members = ["tinyml_clock clock;", f"tinyml_memory memory[{inputs}];"]
        header.add_struct("state", [*members, f"float cells[{cells}];"])
        self._write_names()
        self._write_decide()
        self._write_step()
        self._write_predict()
        state = _CLOCK_BYTES + _MEMORY_BYTES * inputs + 8 * math.ceil(cells / 2)
        stack = _FRAME_BYTES + 4 * (inputs + len(self._recipe.features) + classes)
        return (
            f"under {kilobytes(stack)} of stack, and {state:,} bytes a state, "
            f"which {header.name}_predict also puts on the stack"
        )

    def _write_names(self) -> None:
        header, listing, lookups = self._header, [], []
        for place, each in enumerate(self._inputs):
            sensor, limits = each.sensor, each.sensor.limits
            notes = [in_comment(sensor.name)]
            notes += [f"in {in_comment(sensor.unit)}"] if sensor.unit else []
            if not sensor.categories and limits.least > -math.inf:
                notes.append(f"{limits.spell_range()} in training")
            notes += ["its state as last reported"] if sensor.held else []
            listing.append(f"x[{place}]  {', '.join(notes)}")
            listing += [f"        {n}: {in_comment(it)}" for n, it in enumerate(sensor.categories)]
            if sensor.categories:
                table = header.strings(f"input{place}_categories", sensor.categories)
                lookups += [
                    f"    for (int i = 0; input == {place} && i < {sensor.width}; i++) {{",
                    f"        if (!strcmp(text, {table}[i])) return (float)i;",
                    "    }",
                ]
        text = f"A row of x has raw readings, with NAN for a missing one. {header.name}_input(i) "
        text += "is an input's name."
        header.lookup("input", [each.name for each in self._inputs])
        if lookups:
            declaration = f"float {header.name}_category(int input, const char *text)"
            header.add_function(declaration, [*lookups, "    return NAN;"])
            text += f" A category is its number here, which {header.name}_category(i, text) finds."
        header.describe(text, listing)

        text = f"A row of y is the probability of each label. {header.name}_label(i) is its text"
        header.lookup("label", self._labels)
        meanings = [meaning(label) for label in self._labels]
        if not any(rest.startswith("~") for _, rest in meanings):
            table = header.constant("label_values", [value for value, _ in meanings])
            header.add_function(
                f"float {header.name}_label_value(int label)",
                [f"    return label >= 0 && label < {len(meanings)} ? {table}[label] : NAN;"],
            )
            text += f", and {header.name}_label_value(i) its number"
        classes = enumerate(self._fitted.classes)
        header.describe(f"{text}.", [f"y[{n}]  {in_comment(it)}" for n, it in classes])

    def _columns(self) -> str:
        items, feature, cell = [], 0, 0
        for place, (each, cells) in enumerate(zip(self._inputs, self._cell_counts, strict=True)):
            sensor, matters = each.sensor, self._fitted.matters[place]
            numbers = [len(sensor.categories), feature, each.flags_missing, matters]
            numbers += [sensor.patience, self._bridge(place), cell, cells]
            own = ", ".join(str(int(it)) for it in numbers)
            items.append(f"{{{_limits(sensor.limits)},\n     {own}}}")
            feature, cell = feature + len(each.features), cell + cells
        return self._header.table("columns", "tinyml_column", items, _COLUMN_BYTES * len(items))

    def _weights(self) -> list[str]:
        """The usual values, the matrix and the bias."""
        header, coef, bias = self._header, self._fitted.coef, self._fitted.intercept
        if len(coef) == 1:
            coef, bias = np.vstack([0 * coef, coef]), np.append(0, bias)
        usual = [it for each in self._inputs for it in (*each.usual, *[0] * each.flags_missing)]
        means = [self._inputs[it.input].usual[0] * (it.kind == "mean") for it in self._terms]
        # As C has them, so that their rounding cancels.
        centres = np.array(usual + means).astype(np.float32).astype(float)
        sizes = np.abs(coef - coef.mean(0)).max(0) * np.abs(centres)
        if is_too_coarse(sizes):
            raise ValueError(
                f"{quoted(self._recipe.features[sizes.argmax()])} varies so little beside its size "
                "that a C float is too coarse for it: subtract an offset from it, and fit again"
            )
        return [
            header.constant("usual", centres[: len(usual)]),
            float_matrix(header, "weights", coef),
            header.constant("bias", bias + coef @ centres),
        ]

    def _zone(self) -> str:
        if not self.uses_clock:
            return "{NULL, NULL, 0}"
        header, (changes, offsets) = self._header, offset_changes(self._recipe.clock)
        times = header.constant("clock_changes", changes.astype("u4")) if len(changes) else "NULL"
        return _braced([times, header.constant("offsets", offsets.astype("i4")), len(changes)])

    def _model(self) -> list[str]:
        """The statement that fills in a `tinyml_classifier`."""
        header, history, no_change = self._header, self._history, self._fitted.no_change
        items = [
            _braced([f"TINYML_{it.kind.upper()}", it.size, it.input, it.offset])
            for it in self._terms
        ]
        size = _TERM_BYTES * len(items)
        terms = header.table("terms", "tinyml_term", items, size) if items else "NULL"
        header.define("FALLBACK", self._labels.index(no_change) if no_change else "(-1)")
        codes = [
            _braced([header.constant(name, values), len(values)])
            for name, values in {
                "error_codes": ERROR_CODES,
                "placeholders": _placeholders(),
            }.items()
        ]
        rows: dict[str, list[Any]] = {
            "Columns and terms": [self._columns(), terms, len(self._inputs), len(items)],
            "": self._weights(),
            "The fallback": [f"{header.name}_FALLBACK"],
            "The rule for faults": [*codes, int(self._recipe.is_series)],
            "Cells": [history.step, history.phase, history.earliness] if history else [0, 0, 0],
            "A clock that goes wrong": [LONGEST_LEAP, CONFIRMING_ROWS],
            "The zone": [self._zone()],
        }
        lines = [
            f"        {', '.join(map(str, row))}," + f" /* {text}. */" * bool(text)
            for text, row in rows.items()
        ]
        return ["    const tinyml_classifier model = {", *lines, "    };"]

    def _write_decide(self) -> None:
        header, name, fitted = self._header, self._header.name, self._fitted
        reset = f"void {name}_reset({name}_state *state)"
        header.add_function(reset, [
            "    memset(state, 0, sizeof *state);",
            f"    state->clock.next_seconds = {'(double)NAN' if self.uses_clock else 0};",
        ])  # fmt: skip
        parameters = f"{name}_state *state, double seconds, const float *x, float min_confidence"
        arguments = "&model", "past", "seconds", "min_confidence", "readings", "features", "y"
        pace = (self._recipe.pace or SECOND) / SECOND
        header.add_function(f"tinyml_decision {name}_run({parameters}, float *y)", [
            *self._model(),
            "    const tinyml_past past = {&state->clock, state->memory, state->cells};",
            f"    float readings[{name}_INPUTS], features[{len(self._recipe.features)}];",
            f"    tinyml_copy(readings, x, {name}_INPUTS);",
            f"    state->clock.next_seconds = seconds + {pace!r};",
            *call("return tinyml_classify", arguments),
        ])  # fmt: skip
        decide = f"tinyml_decision {name}_decide({parameters})"
        header.add_function(decide, [
            f"    float y[{name}_OUTPUTS];",
            f"    return {name}_run(state, seconds, x, min_confidence, y);",
        ])  # fmt: skip
        header.declare(reset, decide)
        fallback = (
            f"no change, label {self._labels.index(fitted.no_change)}" if fitted.no_change else "-1"
        )
        header.describe(
            f"Reset once, and then give each row in order of time. {self._words_for_time()} The "
            "decision has a label, a confidence and a reason. Unless the reason is TINYML_DECIDED, "
            f"the label is {name}_FALLBACK: {fallback}."
        )

    def _words_for_time(self) -> str:
        zone = self._recipe.clock.zone
        if not self._recipe.is_series:
            return "This model takes each row alone, and ignores `seconds`."
        if not self.uses_clock:
            return "`seconds` may count from any start, but must not wrap around."
        if zone is None:
            return "`seconds` counts from 1970 on the local clock, as the training log's times did."
        return (
            f"`seconds` counts from 1970 in UTC. The header knows the time of day in "
            f"{in_comment(zone)} from {YEARS[0]} to {YEARS[1]}, by today's rules."
        )

    def _write_step(self) -> None:
        header, name, pace = self._header, self._header.name, self._recipe.pace
        step = f"void {name}_step({name}_state *state, const float *x, float *y)"
        set_time = f"void {name}_set_time({name}_state *state, double seconds)"
        header.add_function(set_time, ["    state->clock.next_seconds = seconds;"])
        body = [f"    {name}_run(state, state->clock.next_seconds, x, 0, y);"]
        if self.uses_clock:
            body[:0] = self._if_clock_is_defined(
                f"    {name}_set_time(state, (double)({name}_NOW));"
            )
        header.add_function(step, body)
        header.declare(set_time, step)
        text = "The probabilities instead of a decision, even if an input that matters is missing."
        if pace:
            text += (
                f" A row comes at the time that is set, or {spell_duration(pace)} after the last."
            )
        if self.uses_clock:
            text += (
                f" This model reads the time of day, so y is NaN until a time is set. "
                f"If {name}_NOW is defined, it gives each row's time."
            )
        header.describe(text)

    def _write_predict(self) -> None:
        header, name = self._header, self._header.name
        parameters = "const float *x, int steps, float *y"
        predict = f"void {name}_predict({parameters})"
        text = "y gets a row for each of the `steps` rows of x"
        text += ", as from a reset and so many steps." if self._terms else ", each taken alone."
        time = "state.clock.next_seconds" if self._terms else "(double)NAN"
        start = [f"    {name}_state state;", f"    {name}_reset(&state);"]
        loop = [
            f"    for (; steps > 0; steps--, x += {name}_INPUTS, y += {name}_OUTPUTS) {{",
            f"        {name}_run(&state, {time}, x, 0, y);",
            "    }",
        ]
        if not self.uses_clock:
            header.add_function(predict, start + loop)
            header.declare(predict)
            header.describe(text)
            return
        predict_at = f"void {name}_predict_at(double seconds, {parameters})"
        header.add_function(predict_at, [*start, f"    {name}_set_time(&state, seconds);", *loop])
        first = f"(double)({name}_NOW) - (steps - 1) * {self._recipe.pace / SECOND!r}"
        header.add_function(predict, [
            "    double first = (double)NAN;",
            *self._if_clock_is_defined(f"    first = {first};"),
            f"    {name}_predict_at(first, x, steps, y);",
        ])  # fmt: skip
        header.declare(predict_at, predict)
        header.describe(
            f"{text} `seconds` is the time of the first. {name}_predict takes the last row to be "
            f"from {name}_NOW. Define that before including this file, as an expression such as "
            "time(NULL), or y is NaN."
        )

    def _if_clock_is_defined(self, statement: str) -> list[str]:
        return [f"#ifdef {self._header.name}_NOW", statement, "#endif"]


def _placeholders() -> Floats:
    """The error codes that Python reads as no reading at all."""
    alone = [without_placeholders(np.array([it]), Report())[0] for it in ERROR_CODES]
    return np.asarray(ERROR_CODES[np.isnan(alone)])


def _braced(items: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def _limits(limits: Limits) -> str:
    """A `tinyml_limits`."""
    times = (repr(min(it, 1e300)) for it in (limits.pace, limits.stuck_after))
    values = (getattr(limits, name) for name in _VALUE_LIMITS)
    return _braced([*times, *map(float_literal, values)])
