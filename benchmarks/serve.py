"""`tinyml serve` on simulated rooms: messages a second, delay, memory and writes."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import tinyml

HOME = Path(__file__).parents[1] / "examples" / "home.csv"
STEP = 900  # Seconds.


def read_count(process: subprocess.Popen, file: str, name: str) -> int:
    lines = Path(f"/proc/{process.pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(name))


def start(*arguments: object) -> subprocess.Popen:
    command = [sys.executable, "-m", "tinyml", "serve", *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def send(process: subprocess.Popen, text: str) -> None:
    process.stdin.write(text)
    process.stdin.flush()


def rooms_at_once(rooms: int, folder: Path, steps: int) -> None:
    """Each room has a month of history, and then reports every 10 seconds."""
    log = tinyml.read_log(HOME, timezone="UTC")[["indoor", "outdoor"]]
    model = tinyml.Forecaster("indoor").fit(log)
    fleet = tinyml.fit_many(model, {}, n_jobs=1)
    fleet.update({f"room{number}": model for number in range(rooms)})
    fleet.save(folder / "fleet")
    seed = pd.DataFrame({"outdoor": log["outdoor"]} | {f"{r} indoor": log["indoor"] for r in fleet})
    seed.to_csv(folder / "seed.csv")
    now, (indoor, outdoor) = log.index[-1].timestamp(), log.iloc[-1]

    def messages(seconds: float) -> str:
        value = indoor + seconds % 70 / 1000
        return "".join(
            json.dumps({"time": seconds, f"{room} indoor": value, "outdoor": outdoor}) + "\n"
            for room in fleet
        )

    rates, delays = [], []
    with start(folder / "fleet", "--state", folder / "state", "--seed", folder / "seed.csv") as it:
        for step in range(steps + 1):
            between = "".join(messages(now + 10 * tick) for tick in range(1, 90))
            last, now = messages(now + STEP), now + STEP
            began = time.perf_counter()
            send(it, between)
            if waits := step % 2:  # For the delay alone, let it catch up first.
                time.sleep(0.02 + rooms / 400)
                began = time.perf_counter()
            send(it, last)
            assert all(json.loads(it.stdout.readline())["forecast"] for _ in fleet)
            took = time.perf_counter() - began
            if step:
                (delays if waits else rates).append(took if waits else 90 * rooms / took)
        it.stdin.close()
    print(
        f"{rooms} rooms: {statistics.median(rates):,.0f} messages a second; "
        f"{1000 * statistics.median(delays):.1f} ms from a step's readings to its last line"
    )


def year(folder: Path, days: int = 365) -> None:
    """One room from nothing, with its daily refits. The month of the log is repeated."""
    log = tinyml.read_log(HOME)[["indoor", "outdoor"]].dropna()
    rows = log.to_dict("records")
    with start("--target", "indoor", "--state", folder / "year") as process:
        for step in range(96 * days):
            send(
                process,
                json.dumps({"time": STEP * step + 1.7e9 // STEP * STEP, **rows[step % len(rows)]})
                + "\n",
            )
            process.stdout.readline()
            if (day := (step + 1) / 96) in (40, 100, 200, days):
                memory, peak = (
                    read_count(process, "status", it) / 1024 for it in ("VmRSS", "VmHWM")
                )
                written = read_count(process, "io", "write_bytes") / day / 1e6
                print(
                    f"day {day:.0f}: {memory:.0f} MB, at most {peak:.0f}; wrote {written:.1f}/day",
                    flush=True,
                )
        process.stdin.close()


def run() -> None:
    for rooms, steps in (1, 40), (100, 6):
        with tempfile.TemporaryDirectory() as folder:
            rooms_at_once(rooms, Path(folder), steps)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        year(Path(name))
