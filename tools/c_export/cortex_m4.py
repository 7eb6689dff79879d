"""Run exported models on an emulated Cortex-M4: `python tools/c_export/cortex_m4.py`.

Checks their answers against Python's, and the flash and RAM against what each header says. Prints
the table of docs/c-export.md. Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and
qemu-system-arm.
"""

import re
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tinyml

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"
COMPILE = [
    *("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os"),
    *("-std=gnu99", "-Wall", "-Wextra", "-Werror", "-ffunction-sections", "-fdata-sections"),
    *("-nostartfiles", "--specs=nano.specs", "-Wl,--gc-sections", "-T", HERE / "board.ld"),
]
EMULATE = ["qemu-system-arm", "-M", "mps2-an386", "-icount", "shift=0", "-semihosting"]
EMULATE += ["-display", "none", "-monitor", "none", "-serial", "none", "-nic", "none", "-kernel"]


class Job(NamedTuple):
    title: str
    model: object
    options: dict
    rows: np.ndarray  # Doubles, of which a classifier's first is the time.
    call: str
    expected: np.ndarray
    tolerance: float = 1e-4


def network_jobs():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(48, 5))).astype(float)

    def job(title, network, window, tolerance=1e-4):
        stream = network.stream(window=window)
        expected = np.array([stream.step(row) for row in x])
        call = "m_step(&state, readings[i], answers + i);"
        return Job(title, network, {"window": window}, x, call, expected, tolerance)

    def lstm(units, **options):
        layer = tinyml.LSTM(5, units, random_state=0, **options)
        head = tinyml.Dense(layer.output_size, 1, random_state=0)
        return tinyml.Network([tinyml.Rescale(5, factor=0.5), layer, head])

    yield job("LSTM, 16 units, window of 24", lstm(16), 24)
    yield job("LSTM, 16 units, carried", lstm(16), None)
    yield job("LSTM, 64 units, carried", lstm(64), None)
    yield job("The same in `int8`", lstm(64).quantize("int8"), None, 2e-3)
    two_way = lstm(8, num_layers=2, bidirectional=True)
    yield job("Two bidirectional LSTMs, 8 units, window of 24", two_way, 24)


def classifier_job():
    model = tinyml.TableClassifier("setpoint", steps=True).fit(EXAMPLES / "plant.csv")
    log = tinyml.read_log(EXAMPLES / "plant.csv")[-200:].copy()
    log.iloc[[40, 150], 3] = 85, np.nan
    decided = model.decide(log)
    labels = [list(model.classes_).index(it) for it in decided["label"]]
    names = [it.name for it in model._fitted.recipe.inputs]
    seconds = log.index.to_numpy("datetime64[s]").astype(float)
    call = """const tinyml_decision it = m_decide(&state, times[i], readings[i], 0);
        answers[2 * i] = (float)it.label, answers[2 * i + 1] = it.confidence;"""
    recipe = model._fitted.recipe
    title = f"Chiller classifier: {len(names)} inputs, {len(recipe.features)} features, "
    title += f"{len(model.classes_)} steps"
    expected = np.column_stack([labels, decided["confidence"]])
    return Job(title, model, {}, np.column_stack([seconds, log[names]]), call, expected)


def initialiser(array):
    return str(array.tolist()).replace("[", "{").replace("]", "}").replace("nan", "NAN")


def build(folder, source):
    """The image's bytes of flash."""
    (folder / "job.h").write_text(source)
    subprocess.run(
        [*COMPILE, "-I", folder, HERE / "board.c", "-o", folder / "elf", "-lm"], check=True
    )
    sizes = subprocess.check_output(["arm-none-eabi-size", "-A", folder / "elf"], text=True)
    return sum(map(int, re.findall(r"^\.(?:text|data) +(\d+)", sizes, re.MULTILINE)))


def claims(header):
    """Bytes of flash, of stack and of a state."""
    text = header[: header.index("*/")].replace("\n *", "").replace(",", "")
    constants, code, stack, state = re.search(
        r"Flash: (\d+) bytes.* under ([\d.]+) kB of code.* under ([\d.]+) kB.* (\d+) bytes a", text
    ).groups()
    return int(constants) + 1000 * float(code), 1000 * float(stack), int(state)


def check(job, folder, empty_flash):
    tinyml.to_c(job.model, folder / "m.h", **job.options)
    timed = isinstance(job.model, tinyml.TableClassifier)
    readings, apart = job.rows[:, timed:], '__attribute__((section(".readings"), unused))'
    flash = build(
        folder,
        f"""#include "m.h"
        enum {{ CALLS = {len(readings)} }};
        {apart} static const float readings[][m_INPUTS] = {initialiser(readings)};
        {apart} static const double times[] = {initialiser(job.rows[:, 0])};
        static m_state state;
        static float answers[{job.expected.size}];
        static void start(void) {{ m_reset(&state); }}
        __attribute__((noinline)) static void call(int i) {{ {job.call} }}
        """,
    )
    ran = subprocess.run([*EMULATE, folder / "elf"], capture_output=True, text=True, timeout=120)
    words = [int(it, 16) for it in re.findall(r"^[0-9a-f]{8}$", ran.stderr, re.MULTILINE)]
    assert ran.returncode == 0 and words, ran.stderr
    rate, ticks, stack, state = words[:4]
    answers = np.array(words[4:], np.uint32).view(np.float32)
    np.testing.assert_allclose(answers, job.expected.ravel(), atol=job.tolerance, rtol=0)
    flash -= empty_flash
    most_flash, most_stack, said_state = said = claims((folder / "m.h").read_text())
    assert flash <= most_flash and stack <= most_stack and state == said_state, (
        f"{job.title}: the header says {said}, and it takes {flash, stack, state}"
    )
    instructions = int(float(f"{ticks * 1e6 / rate / (len(readings) // 2):.3g}"))
    print(f"| {job.title} | {flash:,} | {stack:,} | {state:,} | {instructions:,} |", flush=True)


def main():
    warnings.simplefilter("ignore", tinyml.ReadingWarning)
    print("| Model | Flash, bytes | Stack | State | Instructions a step |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        nothing = """enum { CALLS = 2 };
            static volatile float state;
            static float answers[1];
            static void start(void) {}
            __attribute__((noinline)) static void call(int i) { answers[0] = state + (float)i; }
        """
        empty_flash = build(folder := Path(name), nothing)
        for job in (classifier_job(), *network_jobs()):
            check(job, folder, empty_flash)


if __name__ == "__main__":
    main()
