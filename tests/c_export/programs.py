"""Exported headers, compiled into one program that the tests call."""

import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest

import tinyml

STRICT = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-Wshadow", "-Wconversion", "-Wvla"]
STRICT += ["-Wdouble-promotion"]
C99, CPP = ["cc", "-std=c99", *STRICT], ["c++", "-x", "c++", "-std=c++11", *STRICT]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

# x and y have exactly their sizes, so that the sanitizer sees a step past either.
_MAIN = r"""
#include <stdio.h>
#include <stdlib.h>
%s
int main(int count, char **words) {
    const int steps = atoi(words[2]);
    const size_t inputs = (size_t)atoi(words[3]), outputs = (size_t)atoi(words[4]);
    float *x = (float *)malloc(inputs * sizeof *x), *y = (float *)malloc(outputs * sizeof *y);
    if (count != 5 || fread(x, sizeof *x, inputs, stdin) != inputs) return 2;
    for (size_t i = 0; i < outputs; i++) y[i] = 12345;
%s
    fwrite(y, sizeof *y, outputs, stdout);
    free(x);
    free(y);
    return 0;
}
"""
_CALLS = {
    "predict": "NAME_predict(x, steps, y);",
    "predict_from": "NAME_predict_from(x, x + NAME_STATE_INPUTS, steps, y);",
    "step": """NAME_state state;
        memset(&state, 0x7f, sizeof state);
        NAME_reset(&state);
        for (int t = 0; t < steps; t++) {
            NAME_step(&state, x + t * NAME_INPUTS, y + t * NAME_STEP_OUTPUTS);
        }""",
    # x is the least confidence, and then each row's time, as a double, and its readings.
    "decide": """NAME_state state;
        memset(&state, 0x7f, sizeof state);
        NAME_reset(&state);
        for (int t = 0; t < steps; t++) {
            const float *row = x + 1 + t * (2 + NAME_INPUTS);
            double seconds;
            memcpy(&seconds, row, sizeof seconds);
            const tinyml_decision it = NAME_decide(&state, seconds, row + 2, x[0]);
            y[4 * t] = (float)it.label, y[4 * t + 1] = it.confidence;
            y[4 * t + 2] = (float)it.reason, y[4 * t + 3] = (float)it.input;
        }""",
}


def run(*command, stdin=b""):
    result = subprocess.run([str(it) for it in command], input=stdin, capture_output=True)
    assert result.returncode == 0 and not result.stderr, result.stderr.decode()[:4000]
    return result.stdout


def compiled(folder, source, compiler=(*C99, *SANITIZED)):
    (main := Path(folder) / "main.c").write_text(source, "utf-8")
    run(*compiler, main, "-o", main.with_suffix(""), "-lm")
    return main.with_suffix("")


class Program:
    """`models` has each model by its name, or a pair of it and the options of `to_c`."""

    def __init__(self, folder, models, compiler=(*C99, *SANITIZED)):
        self.folder, self._names, includes, calls = Path(folder), {}, [], []
        for key, model in models.items():
            model, options = model if isinstance(model, tuple) else (model, {})
            self._names[key] = name = f"m{len(self._names)}"
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*_step is left out|.*the time of day")
                tinyml.to_c(model, self.folder / f"{name}.h", **options)
            includes.append(f'#include "{name}.h"')
            text = self.text(key)
            for function, call in _CALLS.items():
                if f" {name}_{function}(" in text:
                    test = f'if (!strcmp(words[1], "{name}_{function}"))'
                    calls.append(f"    {test} {{ {call.replace('NAME', name)} }}")
        source = _MAIN % ("\n".join(includes), "\n".join(calls))
        self._path = compiled(folder, source, compiler)

    def text(self, key):
        return (self.folder / f"{self._names[key]}.h").read_text("utf-8")

    def _call(self, key, function, steps, x, shape):
        x, name = np.asarray(x, np.float32), f"{self._names[key]}_{function}"
        data = run(self._path, name, steps, x.size, int(np.prod(shape)), stdin=x.tobytes())
        return np.frombuffer(data, np.float32).reshape(shape)

    def predict(self, key, x, shape):
        return self._call(key, "predict", len(x), x, shape)

    def predict_from(self, key, states, x, shape):
        return self._call(key, "predict_from", len(x), flat([*states, x]), shape)

    def stream(self, key, x, shape):
        return self._call(key, "step", len(x), x, (len(x), *shape))

    def decide(self, key, seconds, x, min_confidence):
        """A label, a confidence, a reason and an input for each row."""
        rows = np.hstack([np.float64(seconds)[:, None].view(np.float32), np.float32(x)])
        return self._call(
            key, "decide", len(x), np.append(np.float32(min_confidence), rows), (len(x), 4)
        )


def flat(arrays):
    return np.concatenate([np.ravel(it) for it in arrays])


def streamed(stream, x):
    """Python's answers, with NaN where it has none or a shorter one, and their shape."""
    answers = []
    for row in x:
        try:
            answers.append(stream.step(row))
        except ValueError:
            answers.append(None)
    shape = max((it.shape for it in answers if it is not None), key=np.prod)
    rows = np.full((len(x), int(np.prod(shape))), np.nan)
    for row, answer in zip(rows, answers, strict=True):
        if answer is not None:
            row[: answer.size] = answer.ravel()
    return rows.reshape(-1, *shape), shape


def assert_close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
