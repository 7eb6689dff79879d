"""The simulated home as messages, and the service run on them."""

import csv
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = [sys.executable, "-m", "tinyml", "serve"]


@cache
def _rows():
    with open(EXAMPLES / "home.csv") as file:
        return list(csv.DictReader(file))


def messages(first=0, end=None, names=("indoor", "outdoor"), zone="Z"):
    return [
        {"time": row["time"].replace(" ", "T") + ":00" + zone}
        | {name: float(row[name]) if row[name] else None for name in names}
        for row in _rows()[first:end]
    ]


def as_lines(items):
    return "".join(f"{item if isinstance(item, str) else json.dumps(item)}\n" for item in items)


def served(cli, items, *arguments):
    status, stdout, stderr = cli("serve", *arguments, stdin=as_lines(items))
    assert status == 0, stderr
    return [json.loads(line) for line in stdout.splitlines()], stderr


def started(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *map(str, arguments)], text=True, **pipes, **options)


def values(line):
    return [point["value"] for point in line["forecast"]]
